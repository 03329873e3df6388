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
        if !io::stderr().is_terminal() {
            return stream;
        }
        Box::new(self.draw_on(ProgressDrawTarget::stderr_with_hz(10), QUIET_FOR, stream, length))
    }

    fn draw_on<R>(
        &self,
        screen: ProgressDrawTarget,
        quiet_for: Duration,
        stream: R,
        length: Option<u64>,
    ) -> Watched<R> {
        let template = match length {
            Some(_) => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "{spinner} {bytes} read",
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("the template is fixed"));
        self.0.set_length(length.unwrap_or(u64::MAX));
        Watched {
            stream,
            bar: self.0.clone(),
            screen: Some(screen),
            shown_from: Instant::now() + quiet_for,
        }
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

struct Watched<R> {
    stream: R,
    bar: ProgressBar,
    /// Until the bar is given it.
    screen: Option<ProgressDrawTarget>,
    shown_from: Instant,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer)?;
        if let Some(screen) = self.screen.take_if(|_| Instant::now() >= self.shown_from) {
            self.bar.set_draw_target(screen);
        }
        self.bar.inc(read as u64);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use indicatif::TermLike;

    use super::*;

    /// A terminal of one line.
    #[derive(Clone, Debug, Default)]
    struct Screen(Arc<Mutex<String>>);

    impl Screen {
        fn text(&self) -> String {
            self.0.lock().unwrap().trim().into()
        }
    }

    impl TermLike for Screen {
        fn width(&self) -> u16 {
            80
        }

        fn write_str(&self, text: &str) -> io::Result<()> {
            self.0.lock().unwrap().push_str(text);
            Ok(())
        }

        fn write_line(&self, text: &str) -> io::Result<()> {
            self.write_str(text)
        }

        fn clear_line(&self) -> io::Result<()> {
            self.0.lock().unwrap().clear();
            Ok(())
        }

        fn move_cursor_up(&self, _: usize) -> io::Result<()> {
            Ok(())
        }

        fn move_cursor_down(&self, _: usize) -> io::Result<()> {
            Ok(())
        }

        fn move_cursor_right(&self, _: usize) -> io::Result<()> {
            Ok(())
        }

        fn move_cursor_left(&self, _: usize) -> io::Result<()> {
            Ok(())
        }

        fn flush(&self) -> io::Result<()> {
            Ok(())
        }
    }

    /// After four bytes have been read.
    fn bar(quiet_for: Duration, length: Option<u64>) -> (Progress, Screen) {
        let (progress, screen, mut read) = (Progress::new(), Screen::default(), [0; 4]);
        let target = ProgressDrawTarget::term_like(Box::new(screen.clone()));
        progress
            .draw_on(target, quiet_for, &b"0123456789"[..], length)
            .read_exact(&mut read)
            .unwrap();
        assert_eq!(&read, b"0123");
        (progress, screen)
    }

    #[test]
    fn it_says_how_much_has_been_read() {
        for (length, text) in [(Some(10), "4 B of 10 B"), (None, "4 B read")] {
            let (_progress, screen) = bar(Duration::ZERO, length);
            assert!(screen.text().contains(text), "{screen:?}");
        }
    }

    #[test]
    fn short_input_shows_nothing() {
        let (_progress, screen) = bar(Duration::from_hours(24), Some(10));
        assert_eq!(screen.text(), "");
    }

    #[test]
    fn it_makes_way_for_rows_and_for_the_summary() {
        let (progress, screen) = bar(Duration::ZERO, Some(10));
        assert_eq!(progress.suspend(|| screen.text()), "");
        assert_ne!(screen.text(), "");
        drop(progress.clone());
        assert_eq!(screen.text(), "");
    }
}
