//! Pending work as plain values, for explaining, reporting, saving and restoring it.

use super::BundleId;
use crate::sync::Arc;
use crate::time::{Timer, Timestamp};

/// Something that keeps a transform from being done. `since` is when it got to where it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item<K> {
    Bundle(PendingBundle),
    Hold { key: Option<K>, at: Timestamp, since: Timestamp },
    Timer { key: Option<K>, timer: Timer, since: Timestamp, state: TimerState },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PendingBundle {
    pub(crate) id: BundleId,
    pub(crate) earliest: Timestamp,
    pub(crate) stamp: Timestamp,
    pub(crate) since: Timestamp,
    pub(crate) dropped: bool,
    pub(crate) note: Note,
}

/// What a source has said about a position.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Note {
    pub(crate) idle: bool,
    pub(crate) partition: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimerState {
    Armed,
    /// Fired, and waiting to be handed out again.
    Queued,
    /// Handed out and not yet done.
    Fired,
    /// Handed out, and its token dropped.
    Dropped,
}

impl<K> Item<K> {
    /// The event time at which it holds a watermark.
    pub(crate) fn restraint(&self) -> Timestamp {
        match self {
            Self::Bundle(bundle) => bundle.earliest,
            Self::Hold { at, .. } => *at,
            Self::Timer { timer, .. } => timer.restraint(),
        }
    }
}
