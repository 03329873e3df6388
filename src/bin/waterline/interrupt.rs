//! Ctrl-C and SIGTERM. Each sets a flag, which ends the input; what has been read then runs its course.
//!
//! The flag is set in the signal's handler itself, as `ctrlc` does not. In a pipeline the writer
//! dies of the same signal, and its end must not be taken for the end of the log.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::{Failure, Result};

/// The number of the signal that has come, or zero.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn catch() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)
            .map_err(|error| Failure::run(format!("cannot catch signal {signal}: {error}")))?;
    }
    Ok(())
}

pub fn requested() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// As shells report a process that the signal has ended: 130 for Ctrl-C, and 143 for SIGTERM.
pub fn exit_code() -> u8 {
    128 + SIGNAL.load(Ordering::Relaxed) as u8
}

/// Whether the command has had `seconds` to end in.
pub fn waited(seconds: u64) -> bool {
    static NOTICED: OnceLock<Instant> = OnceLock::new();
    requested() && NOTICED.get_or_init(Instant::now).elapsed() > Duration::from_secs(seconds)
}
