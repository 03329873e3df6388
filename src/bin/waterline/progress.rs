//! A progress bar on standard error, if that is a terminal and the input takes a while.

use std::io::{self, IsTerminal, Read};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Short input shows no bar at all.
const QUIET_FOR: Duration = Duration::from_millis(500);

/// Suspend it to print on the same screen, and clear it before the last words.
pub static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

pub fn start(length: Option<u64>) {
    let template = match length.inspect(|&length| BAR.set_length(length)) {
        Some(_) => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        None => "{spinner} {bytes} read",
    };
    BAR.set_style(ProgressStyle::with_template(template).expect("the template is fixed"));
    if io::stderr().is_terminal() {
        // Without the thread there is no bar, which is no reason to stop.
        let _ = thread::Builder::new().spawn(|| {
            thread::sleep(QUIET_FOR);
            BAR.set_draw_target(ProgressDrawTarget::stderr_with_hz(10));
        });
    }
}

/// `stream`, which starts `from` bytes into its file, moving the bar as it is read.
pub fn watch(stream: impl Read + Send + 'static, from: u64) -> Box<dyn Read + Send> {
    BAR.inc(from);
    Box::new(BAR.wrap_read(stream))
}
