//! All the inputs of one step, as one stream.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::{Merged, Message, Position, Queued, Segment, Stamp};
use crate::alignment::Alignment;
use crate::executor::schedule::Receiver;
use crate::{Bundle, Timestamp};

/// In what order a step has its input, and where its watermark comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Batches as they come. The watermark is the engine's.
    Arrival,
    /// One source's events, with no union to come. Each carries the watermark, and has no stamp.
    Source,
    /// By position. The watermark is the stamp's, or the senders' least hold.
    Position,
}

pub(crate) struct Inlet {
    order: Order,
    /// Whether the step passes an order on, and so needs the stamp of each event.
    needs_stamps: bool,
    senders: Vec<Upstream>,
    /// What follows a sender's barrier waits until all the others have sent theirs.
    alignment: Alignment,
    /// How many events and runs to merge at a time.
    limit: usize,
    /// How many events the step has had.
    pub(crate) events: u64,
    /// The sender that was served last.
    turn: usize,
}

/// One shard of one input.
struct Upstream {
    /// Its place among the senders.
    index: usize,
    input: usize,
    receiver: Receiver<Queued<Message>>,
    taken: VecDeque<Message>,
    /// The next run of the first message, and where its batch is in the `Merged` being made.
    run: usize,
    batch: Option<u32>,
    /// Of the last run that was merged.
    position: Position,
    hold: Timestamp,
}

/// A sender's next run, or the least that it can be. The last field but one says which.
type Head = Reverse<(Stamp, usize, Position, bool, usize)>;

impl Upstream {
    fn receive(&mut self, alignment: &mut Alignment) -> Option<Message> {
        if !alignment.has_arrived(self.index) {
            match self.receiver.take()? {
                Queued::Work(message) => return Some(message),
                Queued::Barrier => alignment.arrive(self.index),
            }
        }
        None
    }

    /// Runs of one stamp go input by input, except that nothing between events waits for a tie.
    #[inline]
    fn head(&mut self, alignment: &mut Alignment) -> Head {
        if self.taken.is_empty()
            && let Some(message) = self.receive(alignment)
        {
            self.taken.push_back(message);
        }
        let next = self.taken.front().map(|message| message.batch.runs[self.run].position);
        let is_at_barrier = alignment.has_arrived(self.index);
        let least = if is_at_barrier { Position::at(Stamp::END) } else { self.position };
        let position @ Position { stamp, .. } = next.unwrap_or(least);
        let (input, position) =
            if stamp.is_between() { (0, Position::at(stamp)) } else { (self.input, position) };
        Reverse((stamp, input, position, next.is_none(), self.index))
    }

    /// Empties the queue of all that has `stamp` or less. If it stayed full, it could stop a step
    /// that also feeds the input which is awaited, before that step had finished with `stamp`.
    fn take_through(&mut self, stamp: Stamp, alignment: &mut Alignment) {
        let ends = |message: &Message| message.batch.runs.last().map(|run| run.position.stamp);
        while self.taken.back().is_none_or(|last| ends(last) <= Some(stamp))
            && let Some(message) = self.receive(alignment)
        {
            self.taken.push_back(message);
        }
    }
}

impl Inlet {
    /// Takes each queue with the number of the input that it belongs to.
    pub(crate) fn new(
        (order, needs_stamps): (Order, bool),
        queues: Vec<(usize, Receiver<Queued<Message>>)>,
        limit: usize,
    ) -> Self {
        let upstream = |(index, (input, receiver))| Upstream {
            index,
            input,
            receiver,
            taken: VecDeque::new(),
            run: 0,
            batch: None,
            position: Position::START,
            hold: Timestamp::MAX,
        };
        Self {
            order,
            needs_stamps,
            alignment: Alignment::new(queues.len()),
            senders: queues.into_iter().enumerate().map(upstream).collect(),
            limit,
            events: 0,
            turn: 0,
        }
    }

    /// What can be processed now, and the tokens of the batches that end in it.
    pub(crate) fn next(&mut self) -> Option<(Merged, Vec<Bundle>)> {
        if self.order == Order::Position {
            return self.merge();
        }
        let Message { batch, tokens } = (0..self.senders.len()).find_map(|_| {
            self.turn = (self.turn + 1) % self.senders.len();
            self.senders[self.turn].receive(&mut self.alignment)
        })?;
        let stamp = batch.runs.last().map_or(Position::START, |run| run.position).stamp;
        let (end, first) = (batch.len, self.events);
        self.events += end as u64;
        let stamp = Stamp::between(stamp.watermark, self.events);
        let segments = vec![Segment { end, stamp, hold: Timestamp::MAX }];
        Some((Merged { batches: vec![batch], places: Vec::new(), first, segments }, tokens))
    }

    /// Says whether every sender has come to a barrier, and if so lets them go on. Ask when there
    /// is nothing [next](Self::next).
    pub(crate) fn take_barrier(&mut self) -> bool {
        self.senders.iter().all(|sender| sender.taken.is_empty()) && self.alignment.take_aligned()
    }

    fn merge(&mut self) -> Option<(Merged, Vec<Bundle>)> {
        let mut merged = Merged { first: self.events, ..Merged::default() };
        let (senders, mut tokens, mut size) = (&mut self.senders, Vec::new(), 0);
        senders.iter_mut().for_each(|sender| sender.batch = None);
        let heads = senders.iter_mut().map(|sender| sender.head(&mut self.alignment));
        let mut heads: BinaryHeap<_> = heads.collect();
        let least_hold = |all: &[Upstream]| all.iter().fold(Timestamp::MAX, |h, s| h.min(s.hold));
        let (mut hold, mut joins) = (least_hold(senders), false);

        while size < self.limit {
            let mut head = heads.peek_mut()?;
            let Reverse((stamp, input, _, awaited, index)) = *head;
            if awaited {
                let others = senders.iter_mut().filter(|sender| sender.input != input);
                others.for_each(|sender| sender.take_through(stamp, &mut self.alignment));
                break;
            }
            let sender = &mut senders[index];
            let batch = &sender.taken[0].batch;
            let (run, start) = (batch.runs[sender.run], batch.runs[..sender.run].last());
            let range = start.map_or(0, |run| run.end)..run.end;
            let place = *sender.batch.get_or_insert_with(|| {
                merged.batches.push(batch.clone());
                merged.batches.len() as u32 - 1
            });
            (sender.run, sender.position) = (sender.run + 1, run.position);
            if sender.run == batch.runs.len() {
                tokens.extend(sender.taken.pop_front().into_iter().flat_map(|done| done.tokens));
                (sender.run, sender.batch) = (0, None);
            }
            *head = sender.head(&mut self.alignment);

            let before = hold;
            if std::mem::replace(&mut sender.hold, run.hold) != run.hold {
                hold = least_hold(senders);
            }
            self.events += range.len() as u64;
            size += range.len().max(1);
            range.for_each(|index| merged.places.push((place, index as u32)));
            let is_alike = |last: Stamp| {
                if self.needs_stamps { last == stamp } else { last.watermark == stamp.watermark }
            };
            let end = merged.places.len();
            match merged.segments.last_mut() {
                Some(last) if joins && is_alike(last.stamp) => (last.end, last.hold) = (end, hold),
                _ => merged.segments.push(Segment { end, stamp, hold }),
            }
            joins = hold == before;
        }
        (size > 0).then_some((merged, tokens))
    }
}
