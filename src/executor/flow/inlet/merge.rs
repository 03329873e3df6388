//! The senders' runs in order of position. It waits for any sender that could still send an earlier one.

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
}

impl Head {
    #[inline(always)]
    fn new(position: Position, input: usize) -> Self {
        // Between events there is no order to keep, so nothing there waits for a tie.
        let (input, Position { stamp, events, due, rank }) = match position.stamp.is_between() {
            true => (0, Position::at(position.stamp)),
            false => (input, position),
        };
        Self { stamp, input, events, due, rank, is_awaited: false }
    }

    fn of(senders: &mut Senders, index: usize) -> Self {
        let runs_done = senders[index].runs_done;
        let next = senders.peek(index).map(|message| message.batch.runs[runs_done].position);
        let sender = &senders[index];
        let least =
            if senders.is_stopped(index) { Position::at(Stamp::END) } else { sender.last.position };
        let head = Self::new(next.unwrap_or(least), sender.queue.input);
        Self { is_awaited: next.is_none(), ..head }
    }

    /// Stamps nearly always decide, and which is first cannot be predicted.
    #[inline(always)]
    fn is_before(&self, other: &Self) -> bool {
        let (own, others) = (self.stamp.as_number(), other.stamp.as_number());
        if own == others { self < other } else { own < others }
    }
}

/// Finds the sender with the least head.
struct Tournament {
    /// By sender.
    heads: Vec<Head>,
    /// A binary tree from place 1 on, with the senders as its leaves. Each place has its winner.
    winners: Vec<usize>,
}

impl Tournament {
    fn new(heads: Vec<Head>) -> Self {
        let senders = heads.len();
        let mut tournament = Self { heads, winners: (0..senders).chain(0..senders).collect() };
        (1..senders).rev().for_each(|place| tournament.play(place));
        tournament
    }

    #[inline(always)]
    fn winner(&self) -> usize {
        self.winners[1]
    }

    #[inline(always)]
    fn replace(&mut self, sender: usize, head: Head) {
        self.heads[sender] = head;
        let mut place = (self.heads.len() + sender) / 2;
        while place > 0 {
            self.play(place);
            place /= 2;
        }
    }

    #[inline(always)]
    fn play(&mut self, place: usize) {
        let (left, right) = (self.winners[2 * place], self.winners[2 * place + 1]);
        let right_wins = self.heads[right].is_before(&self.heads[left]);
        self.winners[place] = std::hint::select_unpredictable(right_wins, right, left);
    }
}

/// Puts about `bundle_size` events and runs at most in `stretch`, and returns the tokens that it ends.
pub(super) fn fill(
    stretch: &mut Stretch,
    senders: &mut Senders,
    keeps_stamps: bool,
    bundle_size: usize,
) -> Vec<Bundle> {
    let mut heads = Tournament::new((0..senders.len()).map(|it| Head::of(senders, it)).collect());
    let mut merge = Merge {
        cap: senders.least_hold(),
        batches: vec![None; senders.len()],
        tokens: Vec::new(),
        stretch,
        senders,
        keeps_stamps,
    };
    let mut size = 0;
    while size < bundle_size {
        let sender = heads.winner();
        if heads.heads[sender].is_awaited {
            merge.make_room(heads.heads[sender]);
            break;
        }
        size += merge.take_run(sender).max(1);
        heads.replace(sender, merge.next_head(sender));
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
    /// Moves the next run of the sender at `index` to the stretch, and returns how many events it had.
    #[inline(always)]
    fn take_run(&mut self, index: usize) -> usize {
        let sender = &mut self.senders[index];
        let batch = &sender.taken[0].batch;
        let run = batch.runs[sender.runs_done];
        let start = if sender.runs_done == 0 { 0 } else { sender.last.end };
        let place = *self.batches[index].get_or_insert_with(|| {
            self.stretch.add_batch(batch.clone(), sender.queue.input, sender.queue.role)
        });
        for index in start..run.end {
            self.stretch.places.push(Place { batch: place, index: index as u32 });
        }
        let changes_hold = run.hold != sender.last.hold;
        sender.last = run;
        sender.runs_done += 1;
        sender.activity = Activity::Active;

        let (end, stamp) = (self.stretch.places.len(), run.position.stamp);
        self.stretch.push(Segment { end, stamp, cap: self.cap }, self.keeps_stamps);
        if changes_hold {
            self.cap = self.senders.least_hold();
            self.stretch.push(Segment { end, stamp, cap: self.cap }, self.keeps_stamps);
        }
        run.end - start
    }

    /// The head of a sender whose run has just been taken.
    #[inline(always)]
    fn next_head(&mut self, index: usize) -> Head {
        let sender = &self.senders[index];
        if let Some(next) = sender.taken[0].batch.runs.get(sender.runs_done) {
            return Head::new(next.position, sender.queue.input);
        }
        self.tokens.extend(self.senders.pop(index).tokens);
        self.batches[index] = None;
        Head::of(self.senders, index)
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
