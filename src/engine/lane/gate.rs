//! Where lanes are announced, and how the propagator draws an exact line between commits.
//!
//! A lane belongs to one *gate*. A commit is accepted if its lane is active, or can be announced at
//! that gate. To stop, to settle a change to the graph or to take a checkpoint, the propagator:
//!
//! 1. raises the number of the newest gate, which every commit looks at first;
//! 2. puts a new gate in place, unless the line is drawn to stop;
//! 3. closes the old gate;
//! 4. reads the old gate's lanes until it has deactivated them all.
//!
//! A committer that finds the number raised takes a new lane at the new gate, so an old lane gets
//! one more commit at most, and step 4 ends without waiting for anybody. A committer that was
//! stopped halfway finds its lane inactive and its gate closed. Nobody has seen its commit, so it
//! takes that back, and tries again at the new gate or is refused.
//!
//! The number is raised before the gate is there. So once a commit has passed through the new gate,
//! no commit that begins later goes through the old.

use super::order::KeyOrder;
use super::reader::Lane;
use super::spares::{Returns, Spares};
use crate::engine::stack::{Node, Stack};
use crate::sync::{Arc, ArcSwap, AtomicU64, CachePadded, Counter, Ordering};

/// In place of the newest gate's number, once there will be no other.
const STOPPED: u64 = u64::MAX;

/// No committer has room while this many lanes wait to be taken. That bounds the memory of a
/// program that makes a committer for each commit.
const MOST_UNSEEN: u64 = 4096;

pub(crate) struct Gate<K> {
    number: u64,
    /// How many checkpoints were taken before it. The next includes exactly the commits so far, and
    /// those of the gates with this count.
    checkpoints: u64,
    /// The lanes that have become active since the propagator last looked, and how many they are.
    announced: Stack<Lane<K>>,
    unseen: Counter,
}

impl<K> Gate<K> {
    fn new(number: u64, checkpoints: u64) -> Arc<Self> {
        Arc::new(Self { number, checkpoints, announced: Stack::new(), unseen: Counter::new(0) })
    }

    #[cfg(feature = "serde")]
    pub(crate) fn checkpoints(&self) -> u64 {
        self.checkpoints
    }

    /// Succeeds unless the gate is closed.
    #[cold]
    pub(super) fn announce(&self, lane: &Arc<Node<Lane<K>>>) -> bool {
        self.unseen.add(1);
        self.announced.push(lane)
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.unseen.get() >= MOST_UNSEEN
    }

    pub(super) fn has_announced(&self) -> bool {
        !self.announced.is_empty()
    }

    pub(super) fn take_announced(&self) -> impl Iterator<Item = Arc<Node<Lane<K>>>> {
        self.announced.take().inspect(|_| self.unseen.subtract(1))
    }

    /// Returns the last lanes to be announced.
    pub(super) fn close(&self) -> impl Iterator<Item = Arc<Node<Lane<K>>>> + use<K> {
        self.announced.close(Lane::unused())
    }
}

/// What all of an engine's committers share.
pub(crate) struct Entrance<K> {
    signals: CachePadded<Signals>,
    gate: ArcSwap<Gate<K>>,
    pub(super) key_order: KeyOrder,
    pub(super) spares: Spares<K>,
    /// Gives each cell a number, by which a commit is told from others.
    pub(super) next_serial: Counter,
    /// How many commits one committer may have waiting.
    pub(super) capacity: u64,
}

/// Every commit reads these, and no committer writes them.
struct Signals {
    epoch: AtomicU64,
    newest_gate: AtomicU64,
}

impl<K> Entrance<K> {
    pub(super) fn new(capacity: usize) -> (Self, Returns<K>) {
        let (spares, recycler) = Spares::new();
        let signals = Signals { epoch: AtomicU64::new(0), newest_gate: AtomicU64::new(0) };
        let entrance = Self {
            signals: CachePadded::new(signals),
            gate: ArcSwap::new(Gate::new(0, 0)),
            key_order: KeyOrder::new(),
            spares,
            next_serial: Counter::new(0),
            capacity: capacity as u64,
        };
        (entrance, recycler)
    }

    /// `merge` says what orders this load.
    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.signals.epoch.load(Ordering::Relaxed)
    }

    pub(super) fn start_epoch(&self, epoch: u64) {
        self.signals.epoch.store(epoch, Ordering::Relaxed);
    }

    pub(crate) fn gate(&self) -> Arc<Gate<K>> {
        self.gate.load_full()
    }

    #[inline]
    pub(crate) fn is_newest(&self, gate: &Gate<K>) -> bool {
        self.signals.newest_gate.load(Ordering::Acquire) == gate.number
    }

    /// Step 1.
    pub(super) fn outdate(&self, gate: &Gate<K>) {
        self.signals.newest_gate.fetch_max(gate.number + 1, Ordering::Release);
    }

    /// Step 2. The last requests are answered after a stop, and a committer that has not yet seen the
    /// stop can find the gate that one of them leaves. So that is closed from the start.
    pub(super) fn replace(&self, gate: &Gate<K>, is_checkpoint: bool) -> Arc<Gate<K>> {
        let next = Gate::new(gate.number + 1, gate.checkpoints + u64::from(is_checkpoint));
        if self.is_stopped() {
            drop(next.close());
        }
        self.gate.store(next.clone());
        next
    }

    /// Step 1 of stopping, which any thread may take. Commits that begin later are refused.
    pub(crate) fn stop(&self) {
        self.signals.newest_gate.fetch_max(STOPPED, Ordering::Release);
    }

    /// Pairs with `stop`, which makes the reason visible.
    pub(crate) fn is_stopped(&self) -> bool {
        self.signals.newest_gate.load(Ordering::Acquire) == STOPPED
    }
}
