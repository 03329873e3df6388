use std::fmt;

use super::checksum::checksum;
use super::saved::Saved;
use crate::engine::handle::Engine;
use crate::engine::lineage::CommitId;
use crate::engine::propagate::{Request, State};
use crate::engine::wait::Wait;
use crate::sync::Arc;
use crate::time::Timestamp;
use crate::tracker::{BundleId, Key};

/// An engine's watermarks, pending bundles, holds and timers at one instant, in a versioned form for
/// any serde format. [`Engine::checkpoint`] takes one, and [`Engine::restore`] has an example.
///
/// Payloads, keyed state and offsets are yours to save. They must have the effects of exactly the
/// commits that it [`includes`](Self::includes).
///
/// Cloning is cheap.
#[derive(Clone)]
pub struct Checkpoint<K>(pub(super) Arc<Saved<K>>);

impl<K> Checkpoint<K> {
    /// Whether the effects of `commit` are in it. A commit of another engine is not, unless this
    /// engine was restored from a checkpoint that had it.
    ///
    /// Every commit that had returned when the checkpoint was asked for is included. If a commit is
    /// included, so is every one that returned before it was sent, on any thread.
    pub fn includes(&self, commit: CommitId) -> bool {
        commit.is_in(&self.0.applied, self.0.runs())
    }

    /// The bundles that are pending, and so need their payloads saved. Sources' positions and
    /// bundles whose tokens were dropped are among them.
    pub fn bundles(&self) -> impl Iterator<Item = BundleId> + '_ {
        self.0.transforms.iter().flat_map(|transform| &transform.bundles).map(|bundle| bundle.id)
    }

    /// The engine's processing time when it was taken. A restored engine's is never less.
    pub fn processing_time(&self) -> Timestamp {
        self.0.now
    }
}

impl<K> fmt::Debug for Checkpoint<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("processing_time", &self.0.now)
            .field("transforms", &self.0.transforms.len())
            .field("bundles", &self.bundles().count())
            .finish_non_exhaustive()
    }
}

/// Checkpoints.
impl<K: Key> Engine<K> {
    /// Takes a [`Checkpoint`], while other threads go on committing. Block on it or `.await` it;
    /// that fails if the engine has stopped. [`restore`](Self::restore) has an example.
    ///
    /// The propagator copies all that is live, and for that long commits queue up and watermarks
    /// stand still. Serializing it is then your own thread's work.
    pub fn checkpoint(&self) -> Wait<Checkpoint<K>> {
        let shared = self.client().shared().clone();
        let copy = move |state: &mut State<K>| {
            // Each id in the cut was drawn before its commit was sent, so this is above them all.
            let next_id = shared.allocator.next_id();
            let (applied, runs) = shared.lineage.until(shared.entrance.gate().checkpoints());
            let mut saved = Saved::new(&state.tracker, applied, runs, next_id);
            saved.checksum = checksum(&saved);
            Some(Checkpoint(Arc::new(saved)))
        };
        self.client().ask(
            |it: &mut Checkpoint<K>| it.clone(),
            |to| Request::Checkpoint(Box::new((to, copy))),
        )
    }
}
