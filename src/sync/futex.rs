//! A word on which one thread can sleep, and which any other can wake without a lock.

use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

#[cfg(not(target_vendor = "apple"))]
use self::address::Bell;
#[cfg(target_vendor = "apple")]
use self::socket::Bell;

pub(crate) struct Futex {
    word: AtomicU32,
    bell: Bell,
}

impl Futex {
    pub(crate) fn new(value: u32) -> Self {
        Self { word: AtomicU32::new(value), bell: Bell::new() }
    }

    /// Fails if the system refused what sleeping needs.
    pub(crate) fn check(&self) -> io::Result<()> {
        self.bell.check()
    }

    /// Sleeps unless the word has changed from `value`. It may return for no reason.
    pub(crate) fn wait(&self, value: u32, timeout: Option<Duration>) {
        self.bell.wait(&self.word, value, timeout);
    }

    /// Change the word first.
    pub(crate) fn wake(&self) {
        self.bell.ring(&self.word);
    }
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

#[cfg(not(target_vendor = "apple"))]
mod address {
    use wait_on_address::AtomicWait;

    use super::{AtomicU32, Duration, io};

    pub(super) struct Bell;

    impl Bell {
        pub(super) fn new() -> Self {
            Self
        }

        pub(super) fn check(&self) -> io::Result<()> {
            Ok(())
        }

        pub(super) fn wait(&self, word: &AtomicU32, value: u32, timeout: Option<Duration>) {
            match timeout {
                Some(timeout) => word.wait_timeout(value, timeout),
                None => word.wait(value),
            }
        }

        pub(super) fn ring(&self, word: &AtomicU32) {
            word.notify_one();
        }
    }
}

/// On Apple's systems `wait_on_address` 0.1.6 names a clock that the system refuses, so each of its
/// timed waits returns at once. A byte sent to a socket wakes a thread as well, and takes no lock.
#[cfg(any(target_vendor = "apple", all(unix, test)))]
mod socket {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::sync::atomic::Ordering;

    use super::{AtomicU32, Duration, io};

    pub(super) struct Bell(io::Result<Ends>);

    struct Ends {
        sleeper: UnixStream,
        waker: UnixStream,
    }

    impl Bell {
        pub(super) fn new() -> Self {
            Self(UnixStream::pair().and_then(|(sleeper, waker)| {
                waker.set_nonblocking(true)?;
                Ok(Ends { sleeper, waker })
            }))
        }

        pub(super) fn check(&self) -> io::Result<()> {
            match &self.0 {
                Ok(_) => Ok(()),
                Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
            }
        }

        pub(super) fn wait(&self, word: &AtomicU32, value: u32, timeout: Option<Duration>) {
            // A timeout of zero is refused, and then there is no time to sleep.
            if let Ok(Ends { sleeper, .. }) = &self.0
                && word.load(Ordering::Relaxed) == value
                && sleeper.set_read_timeout(timeout).is_ok()
            {
                _ = (&*sleeper).read(&mut [0; 64]);
            }
        }

        /// If the socket is full, the sleeper has bytes enough to wake it.
        pub(super) fn ring(&self, _: &AtomicU32) {
            if let Ok(Ends { waker, .. }) = &self.0 {
                _ = (&*waker).write(&[0]);
            }
        }
    }

    #[cfg(test)]
    mod tests {
        #[test]
        fn a_socket_sleeps_out_its_timeout_and_keeps_a_wake_that_came_first() {
            use super::{AtomicU32, Bell, Duration};

            let (bell, word) = (Bell::new(), AtomicU32::new(0));
            bell.check().unwrap();
            let began = std::time::Instant::now();
            bell.wait(&word, 0, Some(Duration::from_millis(20)));
            assert!(began.elapsed() >= Duration::from_millis(10), "it did not sleep");

            // Each of these would otherwise never return.
            bell.wait(&word, 1, None);
            bell.wait(&word, 0, Some(Duration::ZERO));
            (0..100_000).for_each(|_| bell.ring(&word));
            bell.wait(&word, 0, None);
        }
    }
}
