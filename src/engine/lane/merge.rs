//! Reading all the lanes, one cut at a time.
//!
//! A committer labels each commit with the epoch, and then publishes its lane's length. For a cut
//! the propagator starts a new epoch, **then** scans the lanes, and applies what it finds of earlier
//! epochs. Say commit A returned before B began, and B is in the cut:
//!
//! - A loaded the epoch before B did, so its label is no later.
//! - The scan found A. Otherwise A's exchange came after the scan's and saw the new epoch started, or
//!   A announced its lane too late and fenced after our fence. Either way B has the new epoch.
//!
//! So A is in this cut or an earlier one. A commit of an earlier epoch that the scan does not find
//! has not returned. Nothing can depend on it, so it goes in the cut that finds it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

use super::gate::{Entrance, Gate};
use super::order::Order;
use super::reader::{Lane, LaneReader, Step};
use super::spares::Returns;
use crate::engine::stack::Node;
use crate::sync::{Arc, Ordering, fence};

/// A lane that this many scans have found empty is deactivated.
const IDLE_SCANS: u32 = if cfg!(waterline_loom) { 2 } else { 16 };

/// Room for more lanes than this is given back when all are inactive.
const LANES_KEPT: usize = 64;

pub(crate) struct Merge<K> {
    entrance: Arc<Entrance<K>>,
    gate: Arc<Gate<K>>,
    epoch: u64,
    active: Vec<Active<K>>,
    /// Empty, and kept so that sorting out the active lanes allocates nothing.
    scratch: Vec<Active<K>>,
    /// The order of each lane's next run, with the lane's place in `active`.
    runs: BinaryHeap<Reverse<(Order, usize)>>,
    returns: Returns<K>,
}

struct Active<K> {
    reader: LaneReader<K>,
    idle_scans: u32,
}

/// How many commits were applied.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) commits: u64,
    /// The most from any one lane in one cut.
    pub(crate) deepest: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, other: Self) {
        self.commits += other.commits;
        self.deepest = self.deepest.max(other.deepest);
    }
}

impl<K> Merge<K> {
    /// Each committer may have `capacity` commits waiting.
    pub(crate) fn new(capacity: usize) -> Self {
        let (entrance, returns) = Entrance::new(capacity);
        Self {
            gate: entrance.gate(),
            entrance: Arc::new(entrance),
            epoch: 0,
            active: Vec::new(),
            scratch: Vec::new(),
            runs: BinaryHeap::new(),
            returns,
        }
    }

    pub(crate) fn entrance(&self) -> &Arc<Entrance<K>> {
        &self.entrance
    }

    /// Applies a cut that has every commit which has returned.
    pub(crate) fn cut(&mut self, mut apply: impl FnMut(Step<K>)) -> Tally {
        self.start_epoch();
        self.active.extend(self.gate.take_announced().map(Active::new));
        let mut tally = Tally::default();
        self.read(&mut tally, &mut apply);
        if self.active.iter().any(|lane| lane.idle_scans >= IDLE_SCANS) {
            self.deactivate(|lane| lane.idle_scans >= IDLE_SCANS);
        }
        tally
    }

    fn start_epoch(&mut self) {
        self.epoch += 1;
        self.entrance.start_epoch(self.epoch);
        // Pairs with the fence by which a committer wakes us after announcing. Without it, a cut could
        // miss that lane and have a commit that depends on it.
        fence(Ordering::SeqCst);
    }

    fn read(&mut self, tally: &mut Tally, apply: &mut impl FnMut(Step<K>)) {
        for (place, lane) in self.active.iter_mut().enumerate() {
            lane.idle_scans = if lane.reader.scan() { 0 } else { lane.idle_scans + 1 };
            self.runs.extend(lane.reader.next_run(self.epoch).map(|order| Reverse((order, place))));
        }
        while let Some(Reverse((_, place))) = self.runs.pop() {
            let reader = &mut self.active[place].reader;
            reader.read_run(&self.returns, apply);
            self.runs.extend(reader.next_run(self.epoch).map(|order| Reverse((order, place))));
        }
        for lane in &mut self.active {
            let commits = lane.reader.release_room();
            tally.add(Tally { commits, deepest: commits });
        }
    }

    /// Whether a cut would find something.
    pub(crate) fn has_work(&self) -> bool {
        self.active.iter().any(|lane| lane.reader.has_news()) || self.gate.has_announced()
    }

    /// Deactivates every lane that has been read to its end, and says whether all had. From then on,
    /// whoever commits wakes the propagator.
    pub(crate) fn deactivate_all(&mut self) -> bool {
        self.deactivate(|_| true);
        if self.active.is_empty() {
            self.active.shrink_to(LANES_KEPT);
            self.scratch.shrink_to(LANES_KEPT);
            self.runs.shrink_to(LANES_KEPT);
        }
        self.active.is_empty()
    }

    fn deactivate(&mut self, is_wanted: impl Fn(&Active<K>) -> bool) {
        mem::swap(&mut self.active, &mut self.scratch);
        for lane in self.scratch.drain(..) {
            if !is_wanted(&lane) {
                self.active.push(lane);
            } else if let Some(reader) = lane.reader.deactivate() {
                self.active.push(Active { reader, idle_scans: 0 });
            }
        }
    }

    /// Has committers look for a new gate, and so a new graph. Call [`seal`](Self::seal) next.
    pub(crate) fn outdate_gate(&self) {
        self.entrance.outdate(&self.gate);
    }

    /// Applies every commit that the present gate will ever accept, and no other.
    pub(crate) fn seal(&mut self, reason: Seal, mut apply: impl FnMut(Step<K>)) -> Tally {
        let old = self.gate.clone();
        if reason != Seal::Stop {
            self.outdate_gate();
            self.gate = self.entrance.replace(&old, reason == Seal::Checkpoint);
        }
        self.active.extend(old.close().map(Active::new));
        let mut tally = Tally::default();
        loop {
            self.start_epoch();
            self.read(&mut tally, &mut apply);
            if self.deactivate_all() {
                return tally;
            }
        }
    }
}

/// Why a gate is closed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Seal {
    Change,
    Checkpoint,
    /// The entrance has been stopped.
    Stop,
}

impl<K> Active<K> {
    fn new(lane: Arc<Node<Lane<K>>>) -> Self {
        Self { reader: LaneReader::activate(lane), idle_scans: 0 }
    }
}
