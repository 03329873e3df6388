//! Keeps a warning that every event could cause from flooding the log.

use std::time::Duration;

use crate::sync::Instant;

const QUIET: Duration = Duration::from_secs(60);

/// Lets the first warning through, and then one a minute.
#[derive(Default)]
pub(super) struct RateLimit {
    last: Option<Instant>,
}

impl RateLimit {
    pub(super) fn allows(&mut self) -> bool {
        let allows = self.last.is_none_or(|last| last.elapsed() >= QUIET);
        if allows {
            self.last = Some(Instant::now());
        }
        allows
    }
}
