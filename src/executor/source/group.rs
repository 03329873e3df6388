//! Sources that are aligned with each other, each as one partition of the job.

use std::time::Duration;

use crate::source::{External, Partition, Partitions};
use crate::sync::{Arc, Mutex, lock};
use crate::{Timestamp, TransformId};

/// No clock has a part in alignment.
const NEVER: Timestamp = Timestamp::MIN;

#[derive(Clone)]
pub(crate) struct Group(Arc<Mutex<Partitions<TransformId, External>>>);

/// A source's place in its [`Group`].
pub(crate) struct Membership {
    group: Group,
    own: Partition,
}

impl Group {
    pub(crate) fn new(max_drift: Duration) -> Self {
        Self(Arc::new(Mutex::new(Partitions::new().with_max_drift(max_drift))))
    }

    /// All sources must join before any reports.
    pub(crate) fn join(&self, source: TransformId) -> Membership {
        let own = lock(&self.0).add(source, External, NEVER).expect("a source joins once");
        Membership { group: self.clone(), own }
    }
}

impl Membership {
    /// Tells the others what the source has sent.
    pub(super) fn report(&self, watermark: Timestamp, is_idle: bool) {
        let mut sources = lock(&self.group.0);
        // Both are refused only once the source has ended, when there is nothing to say.
        let _ = sources.advance(self.own, watermark, NEVER);
        let _ = sources.set_idle(self.own, is_idle, NEVER);
    }

    /// Whether a source at `watermark` is too far ahead of the slowest that has reported.
    pub(super) fn is_ahead(&self, watermark: Timestamp) -> bool {
        watermark > lock(&self.group.0).drift_limit()
    }
}
