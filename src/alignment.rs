//! Waiting for a checkpoint's barrier to come from every side.

use slab::Slab;

/// Which of some parties have come to the next barrier. They may be a task's inputs, an operator's
/// subtasks or a source's readers, and may join and leave at any time.
#[derive(Debug, Default)]
pub(crate) struct Alignment {
    /// By party, whether it has arrived.
    parties: Slab<bool>,
    arrivals: usize,
    /// Whether any party has arrived, even one that has left since.
    is_under_way: bool,
}

impl Alignment {
    /// The parties are numbered from 0.
    pub(crate) fn new(parties: usize) -> Self {
        Self { parties: (0..parties).map(|party| (party, false)).collect(), ..Self::default() }
    }

    /// Adds a party that has yet to arrive, and returns its number.
    pub(crate) fn join(&mut self) -> usize {
        self.parties.insert(false)
    }

    /// Stops waiting for `party`, at this barrier and all later ones.
    pub(crate) fn leave(&mut self, party: usize) {
        if self.parties.try_remove(party) == Some(true) {
            self.arrivals -= 1;
        }
    }

    pub(crate) fn arrive(&mut self, party: usize) {
        if !std::mem::replace(&mut self.parties[party], true) {
            self.arrivals += 1;
            self.is_under_way = true;
        }
    }

    #[inline]
    pub(crate) fn has_arrived(&self, party: usize) -> bool {
        self.parties.get(party) == Some(&true)
    }

    /// The first party that has yet to arrive.
    pub(crate) fn awaited(&self) -> Option<usize> {
        self.parties.iter().find(|(_, arrived)| !**arrived).map(|(party, _)| party)
    }

    /// Whether every party has left.
    pub(crate) fn is_deserted(&self) -> bool {
        self.parties.is_empty()
    }

    /// Whether the barrier has come from every party.
    pub(crate) fn is_aligned(&self) -> bool {
        self.is_under_way && self.arrivals == self.parties.len()
    }

    /// Says whether it [is aligned](Self::is_aligned), and if so begins to wait for the next barrier.
    pub(crate) fn take_aligned(&mut self) -> bool {
        if !self.is_aligned() {
            return false;
        }
        for (_, arrived) in &mut self.parties {
            *arrived = false;
        }
        self.arrivals = 0;
        self.is_under_way = false;
        true
    }
}
