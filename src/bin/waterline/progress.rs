//! A progress bar on standard error, if that is a terminal and the input takes a while.

use std::io::{self, IsTerminal, Read};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Short input shows no bar at all.
const QUIET_FOR: Duration = Duration::from_millis(500);

/// Cleared from the screen when any clone is dropped, so that no message lands beside it.
#[derive(Clone, Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        Self(ProgressBar::hidden())
    }

    /// `stream`, moving the bar as it is read.
    pub fn watch(&self, stream: Box<dyn Read + Send>, length: Option<u64>) -> Box<dyn Read + Send> {
        let typed = length.is_none() && io::stdin().is_terminal();
        if !io::stderr().is_terminal() || typed {
            return stream;
        }
        let template = match length {
            Some(_) => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "{spinner} {bytes} read",
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("the template is fixed"));
        self.0.set_length(length.unwrap_or(u64::MAX));
        Box::new(Watched { stream, bar: self.0.clone(), hidden_since: Some(Instant::now()) })
    }

    /// Takes the bar off the screen while `print` writes to it.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

struct Watched {
    stream: Box<dyn Read + Send>,
    bar: ProgressBar,
    hidden_since: Option<Instant>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer)?;
        if self.hidden_since.take_if(|since| since.elapsed() > QUIET_FOR).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(10));
        }
        self.bar.inc(read as u64);
        Ok(read)
    }
}
