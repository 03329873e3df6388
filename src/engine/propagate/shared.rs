//! What the propagator and every handle to its engine have in common.

use super::mailbox::Mailbox;
use crate::engine::allocator::Allocator;
use crate::engine::error::Stopped;
use crate::engine::explain::{Abandoned, Diagnose};
use crate::engine::lane::Entrance;
#[cfg(feature = "serde")]
use crate::engine::lineage::Lineage;
use crate::engine::publish::Published;
use crate::sync::{Arc, OnceLock};
use crate::time::ProcessingClock;
use crate::tracker::Key;

pub(crate) struct Shared<K: Key> {
    pub(crate) clock: ProcessingClock,
    pub(crate) timer_shards: usize,
    pub(crate) is_recorded: bool,
    pub(crate) diagnose: Option<Diagnose<K>>,
    pub(crate) entrance: Arc<Entrance<K>>,
    pub(crate) allocator: Arc<Allocator>,
    pub(crate) mailbox: Arc<Mailbox<K>>,
    pub(crate) published: Arc<Published>,
    pub(crate) ending: Ending<K>,
    #[cfg(feature = "serde")]
    pub(crate) lineage: Lineage,
}

/// How the engine stopped, once it has.
pub(crate) struct Ending<K> {
    reason: OnceLock<Stopped>,
    abandoned: OnceLock<Abandoned<K>>,
}

impl<K> Default for Ending<K> {
    fn default() -> Self {
        Self { reason: OnceLock::new(), abandoned: OnceLock::new() }
    }
}

impl<K: Key> Shared<K> {
    /// The number that this engine's tokens carry.
    pub(crate) fn engine(&self) -> u32 {
        self.mailbox.engine
    }

    /// Why the engine has stopped, if it has.
    pub(crate) fn stopped(&self) -> Option<Stopped> {
        if self.entrance.is_stopped() { self.ending.reason.get().cloned() } else { None }
    }

    /// Refuses commits from now on. The first reason given stands.
    pub(crate) fn close(&self, reason: Stopped) {
        self.ending.reason.get_or_init(|| reason);
        self.entrance.stop();
        self.mailbox.notifier.wake_all();
    }

    /// Whether it has stopped by a shutdown that saw the graph done.
    pub(crate) fn is_finished(&self) -> bool {
        self.stopped() == Some(Stopped::ShutDown) && self.published.is_done()
    }

    pub(crate) fn abandoned(&self) -> Option<Abandoned<K>> {
        self.ending.abandoned.get().cloned()
    }

    pub(super) fn set_abandoned(&self, abandoned: Abandoned<K>) {
        self.ending.abandoned.get_or_init(|| abandoned);
    }
}
