//! The senders' runs in order of position. It waits for any sender that could still send an earlier one.

use super::head::{Head, Tournament};
use super::senders::Senders;
use crate::executor::flow::batch::{Activity, Message, Run};
use crate::executor::flow::position::{Position, Stamp};
use crate::executor::flow::stretch::{Place, Segment, Stretch};
use crate::{Bundle, Timestamp};

/// Puts about `bundle_size` events and runs at most in `stretch`, and returns the tokens that it ends.
pub(super) fn fill(
    stretch: &mut Stretch,
    senders: &mut Senders,
    keeps_stamps: bool,
    bundle_size: usize,
) -> Vec<Bundle> {
    let (mut tokens, mut room) = (Vec::new(), bundle_size);
    // By sender, where its first batch is among those of the stretch.
    let mut batches = vec![None; senders.len()];
    while room > 0 {
        for (index, batch) in batches.iter_mut().enumerate() {
            if batch.is_none()
                && let Some(message) = senders.peek(index)
            {
                let (first, queue) = (message.batch.clone(), &senders[index].queue);
                *batch = Some(stretch.add_batch(first, queue.input, queue.role));
            }
        }
        let mut cursors: Vec<_> =
            (0..senders.len()).map(|index| Cursor::new(senders, index, batches[index])).collect();
        let stop = take_runs(&mut cursors, stretch, keeps_stamps, &mut room);
        let left: Vec<_> = cursors.iter().map(|cursor| cursor.runs.len()).collect();
        for (index, left) in left.into_iter().enumerate() {
            note_progress(senders, index, left);
        }
        match stop {
            Stop::BatchEnded { sender } => {
                tokens.extend(senders.pop(sender).tokens);
                batches[sender] = None;
            }
            Stop::Awaiting { input, stamp } => {
                make_room(senders, input, stamp);
                break;
            }
            Stop::Full => {}
        }
    }
    tokens
}

/// A sender's place in its first batch.
struct Cursor<'a> {
    /// Those that are left, which are none if the sender is awaited.
    runs: &'a [Run],
    /// Where the events of the first begin.
    next: Place,
    /// The hold from before them.
    hold: Timestamp,
    input: usize,
    /// The least position that an awaited run can have.
    least: Position,
}

impl<'a> Cursor<'a> {
    fn new(senders: &'a Senders, index: usize, batch: Option<u32>) -> Self {
        let sender = &senders[index];
        let first = sender.taken.front();
        let start = if sender.runs_done == 0 { 0 } else { sender.last.end };
        let is_stopped = senders.is_stopped(index);
        Self {
            runs: first.map_or(&[], |message| &message.batch.runs[sender.runs_done..]),
            next: Place { batch: batch.unwrap_or(0), index: start as u32 },
            hold: sender.last.hold,
            input: sender.queue.input,
            least: if is_stopped { Position::at(Stamp::END) } else { sender.last.position },
        }
    }

    fn head(&self) -> Head {
        let position = self.runs.first().map_or(self.least, |run| run.position);
        Head::new(position, self.input, self.runs.is_empty())
    }
}

enum Stop {
    BatchEnded {
        sender: usize,
    },
    /// A sender of `input` may yet send a run with `stamp`.
    Awaiting {
        input: usize,
        stamp: Stamp,
    },
    Full,
}

/// Moves runs from `cursors` to `stretch`, least first. Each takes up `room` for its events, or for one.
fn take_runs(
    cursors: &mut [Cursor<'_>],
    stretch: &mut Stretch,
    keeps_stamps: bool,
    room: &mut usize,
) -> Stop {
    let least_hold = |all: &[Cursor<'_>]| all.iter().fold(Timestamp::MAX, |h, it| h.min(it.hold));
    let mut cap = least_hold(cursors);
    let mut heads = Tournament::new(cursors.len(), |sender| cursors[sender].head());
    let mut sender = heads.winner();
    let mut last_stamp = None;
    let stop = loop {
        let cursor = &mut cursors[sender];
        let Some((run, rest)) = cursor.runs.split_first() else {
            break Stop::Awaiting { input: cursor.input, stamp: cursor.least.stamp };
        };
        cursor.runs = rest;
        *room = room.saturating_sub((run.end - cursor.next.index as usize).max(1));
        while (cursor.next.index as usize) < run.end {
            stretch.places.push(cursor.next);
            cursor.next.index += 1;
        }

        let (end, stamp) = (stretch.places.len(), run.position.stamp);
        last_stamp = Some(stamp);
        if run.hold != cursor.hold {
            cursor.hold = run.hold;
            stretch.push(Segment { end, stamp, cap }, keeps_stamps);
            cap = least_hold(cursors);
        }
        if keeps_stamps {
            stretch.push(Segment { end, stamp, cap }, keeps_stamps);
        }

        let Some(next) = rest.first() else { break Stop::BatchEnded { sender } };
        if *room == 0 {
            break Stop::Full;
        }
        sender = heads.update(sender, next.position.stamp, |sender| cursors[sender].head());
    };
    if let Some(stamp) = last_stamp {
        stretch.push(Segment { end: stretch.places.len(), stamp, cap }, keeps_stamps);
    }
    stop
}

/// Notes that so many runs are `left` in the first batch of the sender at `index`.
fn note_progress(senders: &mut Senders, index: usize, left: usize) {
    let sender = &mut senders[index];
    if let Some(Message { batch, .. }) = sender.taken.front()
        && batch.runs.len() - left > sender.runs_done
    {
        sender.runs_done = batch.runs.len() - left;
        sender.last = batch.runs[sender.runs_done - 1];
        sender.activity = Activity::Active;
    }
}

/// Empties the queues of the inputs other than the `awaited` of all up to `stamp`. If one stayed full,
/// it could stop a step that feeds both inputs before that had finished with the stamp.
fn make_room(senders: &mut Senders, awaited: usize, stamp: Stamp) {
    let is_within = |last: &Message| last.batch.last_run().position.stamp <= stamp;
    for other in 0..senders.len() {
        if senders[other].queue.input != awaited {
            while senders[other].taken.back().is_none_or(is_within) && senders.receive(other) {}
        }
    }
}
