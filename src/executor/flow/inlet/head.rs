//! Which sender's run comes next in a merge.

use std::hint::select_unpredictable;

use crate::Timestamp;
use crate::executor::flow::position::{Position, Stamp};

/// A sender's next run, or the least that it can be. The order of the fields is that of the merge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head {
    stamp: Stamp,
    /// Runs of one stamp go input by input.
    input: usize,
    events: u64,
    due: Timestamp,
    rank: u64,
    /// The run has yet to come.
    is_awaited: bool,
}

impl Head {
    pub(super) fn new(position: Position, input: usize, is_awaited: bool) -> Self {
        // Between events there is no order to keep, so nothing there waits for a tie.
        let (input, Position { stamp, events, due, rank }) = match position.stamp.is_between() {
            true => (0, Position::at(position.stamp)),
            false => (input, position),
        };
        Self { stamp, input, events, due, rank, is_awaited }
    }
}

/// Finds the sender with the least head. Stamps nearly always decide, so it keeps only those, and is
/// given a way to get the whole head of a sender for a tie.
pub(super) struct Tournament {
    /// A binary tree from place 1 on, with the senders as its leaves. Each place has its winner.
    places: Vec<Entrant>,
}

#[derive(Clone, Copy)]
struct Entrant {
    stamp: i128,
    sender: usize,
}

impl Tournament {
    pub(super) fn new(senders: usize, head_of: impl Fn(usize) -> Head) -> Self {
        let entrant = |sender| Entrant { stamp: head_of(sender).stamp.as_number(), sender };
        let mut places: Vec<_> = (0..senders).chain(0..senders).map(entrant).collect();
        for place in (1..senders).rev() {
            places[place] = play(places[2 * place], places[2 * place + 1], &head_of);
        }
        Self { places }
    }

    pub(super) fn winner(&self) -> usize {
        self.places[1].sender
    }

    /// Gives `sender` a new head, which has `stamp`, and returns the winner.
    #[inline(always)]
    pub(super) fn update(
        &mut self,
        sender: usize,
        stamp: Stamp,
        head_of: impl Fn(usize) -> Head,
    ) -> usize {
        let mut place = self.places.len() / 2 + sender;
        let mut winner = Entrant { stamp: stamp.as_number(), sender };
        while place > 1 {
            self.places[place] = winner;
            winner = play(winner, self.places[place ^ 1], &head_of);
            place /= 2;
        }
        self.places[1] = winner;
        winner.sender
    }
}

#[inline(always)]
fn play(one: Entrant, other: Entrant, head_of: impl Fn(usize) -> Head) -> Entrant {
    let other_wins = if one.stamp == other.stamp {
        (head_of(other.sender), other.sender) < (head_of(one.sender), one.sender)
    } else {
        other.stamp < one.stamp
    };
    select_unpredictable(other_wins, other, one)
}
