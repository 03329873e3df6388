//! The senders' runs in order of position. It waits for any sender that could still send an earlier one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::senders::Senders;
use crate::executor::flow::batch::{Activity, Message};
use crate::executor::flow::position::{Position, Stamp};
use crate::executor::flow::stretch::{Place, Segment, Stretch};
use crate::{Bundle, Timestamp};

/// A sender's next run, or the least that it can be. The order of the fields is that of the merge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    stamp: Stamp,
    /// Runs of one stamp go input by input.
    input: usize,
    events: u64,
    due: Timestamp,
    rank: u64,
    /// The run has yet to come.
    is_awaited: bool,
    sender: usize,
}

impl Head {
    #[inline(always)]
    fn new(position: Position, input: usize, sender: usize) -> Self {
        // Between events there is no order to keep, so nothing there waits for a tie.
        let (input, Position { stamp, events, due, rank }) = match position.stamp.is_between() {
            true => (0, Position::at(position.stamp)),
            false => (input, position),
        };
        Self { stamp, input, events, due, rank, is_awaited: false, sender }
    }

    fn of(senders: &mut Senders, index: usize) -> Self {
        let runs_done = senders[index].runs_done;
        let next = senders.peek(index).map(|message| message.batch.runs[runs_done].position);
        let sender = &senders[index];
        let least =
            if senders.is_stopped(index) { Position::at(Stamp::END) } else { sender.last.position };
        let head = Self::new(next.unwrap_or(least), sender.queue.input, index);
        Self { is_awaited: next.is_none(), ..head }
    }
}

/// Puts about `bundle_size` events and runs at most in `stretch`, and returns the tokens that it ends.
pub(super) fn fill(
    stretch: &mut Stretch,
    senders: &mut Senders,
    keeps_stamps: bool,
    bundle_size: usize,
) -> Vec<Bundle> {
    let mut heads: BinaryHeap<_> =
        (0..senders.len()).map(|sender| Reverse(Head::of(senders, sender))).collect();
    let mut merge = Merge {
        cap: senders.least_hold(),
        batches: vec![None; senders.len()],
        tokens: Vec::new(),
        stretch,
        senders,
        keeps_stamps,
    };
    let mut size = 0;
    while size < bundle_size
        && let Some(mut first) = heads.peek_mut()
    {
        let Reverse(head) = &mut *first;
        if head.is_awaited {
            merge.make_room(*head);
            break;
        }
        size += merge.take_run(head).max(1);
    }
    merge.tokens
}

struct Merge<'a> {
    stretch: &'a mut Stretch,
    senders: &'a mut Senders,
    keeps_stamps: bool,
    /// The senders' least hold.
    cap: Timestamp,
    /// By sender, where its first batch is among those of the stretch.
    batches: Vec<Option<u32>>,
    tokens: Vec<Bundle>,
}

impl Merge<'_> {
    /// Moves the run at `head` to the stretch, and `head` to the next. Returns how many events it had.
    #[inline(always)]
    fn take_run(&mut self, head: &mut Head) -> usize {
        let (index, sender) = (head.sender, &mut self.senders[head.sender]);
        let batch = &sender.taken[0].batch;
        let run = batch.runs[sender.runs_done];
        let start = if sender.runs_done == 0 { 0 } else { sender.last.end };
        let place = *self.batches[index].get_or_insert_with(|| {
            self.stretch.batches.push(batch.clone());
            self.stretch.batches.len() as u32 - 1
        });
        for index in start..run.end {
            self.stretch.places.push(Place { batch: place, index: index as u32 });
        }
        let changes_hold = run.hold != sender.last.hold;
        sender.last = run;
        sender.runs_done += 1;
        sender.activity = Activity::Active;
        if let Some(next) = batch.runs.get(sender.runs_done) {
            *head = Head::new(next.position, sender.queue.input, index);
        } else {
            self.tokens.extend(self.senders.pop(index).tokens);
            self.batches[index] = None;
            *head = Head::of(self.senders, index);
        }

        let (end, stamp) = (self.stretch.places.len(), run.position.stamp);
        self.stretch.push(Segment { end, stamp, cap: self.cap }, self.keeps_stamps);
        if changes_hold {
            self.cap = self.senders.least_hold();
            self.stretch.push(Segment { end, stamp, cap: self.cap }, self.keeps_stamps);
        }
        run.end - start
    }

    /// Empties the queues of the other inputs of all up to the stamp that is `awaited`. If one stayed
    /// full, it could stop a step that feeds both inputs before that had finished with the stamp.
    fn make_room(&mut self, awaited: Head) {
        let is_within = |last: &Message| last.batch.last_run().position.stamp <= awaited.stamp;
        for other in 0..self.senders.len() {
            if self.senders[other].queue.input != awaited.input {
                while self.senders[other].taken.back().is_none_or(is_within)
                    && self.senders.receive(other)
                {}
            }
        }
    }
}
