//! The queue into each subtask, which all its senders share.
//!
//! One lock guards everything that can wake the subtask, so it cannot miss any of it: a batch, a
//! watermark, a barrier, an alarm, the end, or a stop.
//!
//! A sender always puts its batch in, and **then** waits until the batch is near enough to the
//! front. So a send that is cancelled loses nothing, and senders get room in the order they came.
//!
//! A batch from a sender that has passed a barrier is set aside until the barrier has come from all
//! the others. The barrier then joins the queue, with those batches behind it.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::token::Token;
use crate::sync::{CachePadded, Counter, Mutex, lock};
use crate::{BundleId, Timer, Timestamp, TransformId};

/// A subtask or a reader, by its number in its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId {
    pub(super) operator: TransformId,
    pub(super) number: usize,
}

/// What must not be done under a lock, since it runs the user's code.
#[derive(Default)]
pub(super) struct Deferred {
    pub(super) wakers: Vec<Waker>,
    pub(super) garbage: Vec<Box<dyn Send>>,
}

impl Deferred {
    pub(super) fn run(self) {
        self.wakers.into_iter().for_each(Waker::wake);
    }
}

pub(super) struct Message<T> {
    pub(super) token: Token,
    pub(super) input: usize,
    pub(super) batch: T,
}

enum Entry<T> {
    Message(Message<T>),
    Barrier(u64),
}

/// Where a batch went, if its sender must wait before it sends another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Backlog {
    /// So many entries had ever been queued, this one included.
    Queued(u64),
    BehindBarrier(u64),
}

/// What a subtask says when it looks for work.
pub(super) struct Interest {
    /// It has something to do once the watermark is past this.
    pub(super) watermark_past: Timestamp,
    /// Its timer that holds the watermark furthest back, for explanations.
    pub(super) timer: Option<(u64, Timer)>,
}

pub(super) enum Received<T> {
    Watermark,
    Alarm,
    Message(Message<T>),
    Barrier(u64),
    End,
    Stopped,
    /// The waker is registered. `is_last` if every other subtask of the operator is asleep too.
    Nothing {
        is_last: bool,
    },
}

/// Where a subtask has a batch.
pub(super) enum Whereabouts {
    QueuedOrInHand,
    BehindBarrier,
    Kept,
}

/// What a subtask is doing, for explanations.
pub(super) struct Activity {
    pub(super) is_asleep: bool,
    pub(super) keeps_batches: bool,
    pub(super) timer: Option<(u64, Timer)>,
}

/// What a subtask has in its own hands. Only it writes these.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) batches: Counter,
    pub(super) timers: Counter,
}

/// The mailboxes of one operator, by subtask.
pub(super) struct Mailboxes<T> {
    mailboxes: Box<[CachePadded<Mutex<Mailbox<T>>>]>,
    tallies: Box<[CachePadded<Tally>]>,
    capacity: u64,
    /// How many have a waker registered. It only tells a good moment to move the watermarks.
    sleepers: CachePadded<Counter>,
}

struct Mailbox<T> {
    queue: VecDeque<Entry<T>>,
    /// How many entries have ever left the queue.
    taken: u64,
    /// The last barrier that has joined the queue, and what waits for the next.
    barrier: u64,
    behind_barrier: Vec<Message<T>>,
    receiver: Option<Waker>,
    /// The senders that wait, in order.
    senders: VecDeque<(Backlog, TaskId, Waker)>,

    /// The operator's input watermark.
    watermark: Timestamp,
    interest: Interest,
    has_alarm: bool,
    has_ended: bool,
    is_stopped: bool,

    last_taken: Option<BundleId>,
    /// How many batches it has kept with a share in each token.
    kept: BTreeMap<BundleId, usize>,
    /// How many batches were thrown away because it had stopped.
    discarded: usize,
}

impl<T> Mailbox<T> {
    /// Nothing that follows may come before the kept batches are finished: a checkpoint would miss
    /// them, and so would the last watermark.
    fn take(&mut self) -> Option<Received<T>> {
        let may_pass = self.kept.is_empty();
        let is_ready = |entry: &mut Entry<T>| may_pass || matches!(entry, Entry::Message(_));
        let Some(entry) = self.queue.pop_front_if(is_ready) else {
            return (self.has_ended && may_pass).then_some(Received::End);
        };
        self.taken += 1;
        Some(match entry {
            Entry::Barrier(barrier) => Received::Barrier(barrier),
            Entry::Message(message) => {
                self.last_taken = Some(message.token.id());
                Received::Message(message)
            }
        })
    }

    /// A sender goes on only when half the room is free, so that it is not woken for each batch.
    fn has_cleared(&self, backlog: Backlog, capacity: u64) -> bool {
        match backlog {
            _ if self.is_stopped => true,
            Backlog::Queued(place) => place <= self.taken + capacity / 2,
            Backlog::BehindBarrier(barrier) => barrier <= self.barrier,
        }
    }

    fn find(&self, token: BundleId, tally: &Tally) -> Option<Whereabouts> {
        let has_one_in_hand = tally.batches.get() > self.kept.values().sum::<usize>() as u64;
        let has_it = |message: &Message<T>| message.token.id() == token;
        let is_queued = |entry: &Entry<T>| matches!(entry, Entry::Message(it) if has_it(it));
        if self.kept.contains_key(&token) {
            Some(Whereabouts::Kept)
        } else if self.behind_barrier.iter().any(has_it) {
            Some(Whereabouts::BehindBarrier)
        } else if (has_one_in_hand && self.last_taken == Some(token))
            || self.queue.iter().any(is_queued)
        {
            Some(Whereabouts::QueuedOrInHand)
        } else {
            None
        }
    }
}

impl<T> Mailboxes<T> {
    /// `barrier` is the last one that these subtasks will never see.
    pub(super) fn new(subtasks: usize, capacity: u64, barrier: u64, watermark: Timestamp) -> Self {
        let mailbox = |_| {
            CachePadded::new(Mutex::new(Mailbox {
                queue: VecDeque::new(),
                taken: 0,
                barrier,
                behind_barrier: Vec::new(),
                receiver: None,
                senders: VecDeque::new(),
                watermark,
                interest: Interest { watermark_past: Timestamp::MAX, timer: None },
                has_alarm: false,
                has_ended: false,
                is_stopped: false,
                last_taken: None,
                kept: BTreeMap::new(),
                discarded: 0,
            }))
        };
        Self {
            mailboxes: (0..subtasks).map(mailbox).collect(),
            tallies: (0..subtasks).map(|_| CachePadded::default()).collect(),
            capacity,
            sleepers: CachePadded::default(),
        }
    }

    /// Adds a message from a sender whose last barrier was `passed`. A mailbox that has stopped
    /// gives it back.
    pub(super) fn send(
        &self,
        subtask: usize,
        message: Message<T>,
        passed: u64,
    ) -> Result<Option<Backlog>, Message<T>> {
        let mut mailbox = lock(&self.mailboxes[subtask]);
        if mailbox.is_stopped {
            mailbox.discarded += 1;
            return Err(message);
        }
        if passed > mailbox.barrier {
            mailbox.behind_barrier.push(message);
            return Ok(Some(Backlog::BehindBarrier(passed)));
        }
        mailbox.queue.push_back(Entry::Message(message));
        let length = mailbox.queue.len() as u64;
        let backlog = (length > self.capacity).then(|| Backlog::Queued(mailbox.taken + length));
        let receiver = self.take_receiver(&mut mailbox);
        drop(mailbox);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
        Ok(backlog)
    }

    /// Ready once the sender of a batch may send another.
    pub(super) fn poll_cleared(
        &self,
        subtask: usize,
        backlog: Backlog,
        sender: TaskId,
        waker: &Waker,
    ) -> Poll<()> {
        let mut mailbox = lock(&self.mailboxes[subtask]);
        if mailbox.has_cleared(backlog, self.capacity) {
            return Poll::Ready(());
        }
        match mailbox.senders.binary_search_by_key(&(backlog, sender), |it| (it.0, it.1)) {
            Ok(place) => mailbox.senders[place].2.clone_from(waker),
            Err(place) => mailbox.senders.insert(place, (backlog, sender, waker.clone())),
        }
        Poll::Pending
    }

    /// What the subtask is to do next, and the operator's input watermark.
    pub(super) fn receive(
        &self,
        subtask: usize,
        interest: Interest,
        waker: &Waker,
    ) -> (Received<T>, Timestamp) {
        let mut mailbox = lock(&self.mailboxes[subtask]);
        let watermark = mailbox.watermark;
        if mailbox.is_stopped {
            return (Received::Stopped, watermark);
        }
        if watermark > interest.watermark_past {
            return (Received::Watermark, watermark);
        }
        if mem::take(&mut mailbox.has_alarm) {
            return (Received::Alarm, watermark);
        }
        let Some(received) = mailbox.take() else {
            mailbox.interest = interest;
            let replaced = mailbox.receiver.replace(waker.clone());
            let newcomers = u64::from(replaced.is_none());
            let is_last = self.sleepers.add(newcomers) + newcomers == self.mailboxes.len() as u64;
            drop(mailbox);
            return (Received::Nothing { is_last }, watermark);
        };

        let mut cleared = SmallVec::<[Waker; 2]>::new();
        while mailbox.senders.front().is_some_and(|it| mailbox.has_cleared(it.0, self.capacity)) {
            cleared.extend(mailbox.senders.pop_front().map(|(_, _, waker)| waker));
        }
        drop(mailbox);
        cleared.into_iter().for_each(Waker::wake);
        (received, watermark)
    }

    pub(super) fn keep(&self, subtask: usize, token: BundleId) {
        *lock(&self.mailboxes[subtask]).kept.entry(token).or_default() += 1;
    }

    pub(super) fn release(&self, subtask: usize, token: BundleId) {
        let mut mailbox = lock(&self.mailboxes[subtask]);
        if let Some(count @ 2..) = mailbox.kept.remove(&token) {
            mailbox.kept.insert(token, count - 1);
        }
        // A barrier or the end may have been waiting for this.
        let receiver = mailbox.kept.is_empty().then(|| self.take_receiver(&mut mailbox));
        drop(mailbox);
        if let Some(Some(receiver)) = receiver {
            receiver.wake();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.mailboxes.len()
    }

    pub(super) fn tally(&self, subtask: usize) -> &Tally {
        &self.tallies[subtask]
    }

    fn take_receiver(&self, mailbox: &mut Mailbox<T>) -> Option<Waker> {
        let receiver = mailbox.receiver.take()?;
        self.sleepers.add(1_u64.wrapping_neg());
        Some(receiver)
    }

    /// Makes a change to each mailbox, and wakes each subtask.
    fn tell_all(
        &self,
        later: &mut Deferred,
        mut change: impl FnMut(&mut Mailbox<T>, &mut Deferred),
    ) {
        for mailbox in &self.mailboxes {
            let mut mailbox = lock(mailbox);
            change(&mut mailbox, later);
            later.wakers.extend(self.take_receiver(&mut mailbox));
        }
    }
}

/// An operator's mailboxes, whatever the type of its batches.
pub(super) trait AnyMailboxes: Any + Send + Sync {
    fn raise_watermark(&self, watermark: Timestamp, later: &mut Deferred);
    fn ring_alarm(&self, subtask: usize, later: &mut Deferred);
    /// Call it once `barrier` has come from every input.
    fn add_barrier(&self, barrier: u64, later: &mut Deferred);
    /// Call it once every input has ended.
    fn end(&self, later: &mut Deferred);
    /// Throws away what is queued and all that comes later, and returns the tokens.
    fn stop(&self, later: &mut Deferred) -> Vec<Token>;

    /// How many batches were discarded or are unfinished, and how many timers are set.
    fn unfinished(&self) -> (usize, usize);
    /// The subtask that has `token`.
    fn find(&self, token: BundleId) -> Option<(usize, Whereabouts)>;
    /// The subtask that `sender` waits for, and why.
    fn blocker_of(&self, sender: TaskId) -> Option<(usize, Backlog)>;
    fn activity(&self, subtask: usize) -> Activity;
}

impl<T: Send + 'static> AnyMailboxes for Mailboxes<T> {
    fn raise_watermark(&self, watermark: Timestamp, later: &mut Deferred) {
        for mailbox in &self.mailboxes {
            let mut mailbox = lock(mailbox);
            mailbox.watermark = mailbox.watermark.max(watermark);
            if watermark > mailbox.interest.watermark_past {
                later.wakers.extend(self.take_receiver(&mut mailbox));
            }
        }
    }

    fn ring_alarm(&self, subtask: usize, later: &mut Deferred) {
        let mut mailbox = lock(&self.mailboxes[subtask]);
        mailbox.has_alarm = true;
        later.wakers.extend(self.take_receiver(&mut mailbox));
    }

    fn add_barrier(&self, barrier: u64, later: &mut Deferred) {
        self.tell_all(later, |mailbox, later| {
            mailbox.barrier = barrier;
            mailbox.queue.push_back(Entry::Barrier(barrier));
            mailbox.queue.extend(mailbox.behind_barrier.drain(..).map(Entry::Message));
            let in_queue = mailbox.senders.partition_point(|it| matches!(it.0, Backlog::Queued(_)));
            later.wakers.extend(mailbox.senders.drain(in_queue..).map(|(_, _, waker)| waker));
        });
    }

    fn end(&self, later: &mut Deferred) {
        self.tell_all(later, |mailbox, _| mailbox.has_ended = true);
    }

    fn stop(&self, later: &mut Deferred) -> Vec<Token> {
        let mut tokens = Vec::new();
        self.tell_all(later, |mailbox, later| {
            mailbox.is_stopped = true;
            let behind_barrier = mailbox.behind_barrier.drain(..).map(Entry::Message);
            for entry in mem::take(&mut mailbox.queue).into_iter().chain(behind_barrier) {
                if let Entry::Message(Message { token, batch, .. }) = entry {
                    mailbox.discarded += 1;
                    tokens.push(token);
                    later.garbage.push(Box::new(batch));
                }
            }
            later.wakers.extend(mailbox.senders.drain(..).map(|(_, _, waker)| waker));
        });
        tokens
    }

    fn unfinished(&self) -> (usize, usize) {
        let discarded: usize = self.mailboxes.iter().map(|it| lock(it).discarded).sum();
        let in_hand: u64 = self.tallies.iter().map(|tally| tally.batches.get()).sum();
        let timers: u64 = self.tallies.iter().map(|tally| tally.timers.get()).sum();
        (discarded + in_hand as usize, timers as usize)
    }

    fn find(&self, token: BundleId) -> Option<(usize, Whereabouts)> {
        let mut mailboxes = self.mailboxes.iter().enumerate();
        mailboxes.find_map(|(subtask, mailbox)| {
            Some((subtask, lock(mailbox).find(token, &self.tallies[subtask])?))
        })
    }

    fn blocker_of(&self, sender: TaskId) -> Option<(usize, Backlog)> {
        self.mailboxes.iter().enumerate().find_map(|(subtask, mailbox)| {
            let mailbox = lock(mailbox);
            mailbox.senders.iter().find(|it| it.1 == sender).map(|it| (subtask, it.0))
        })
    }

    fn activity(&self, subtask: usize) -> Activity {
        let mailbox = lock(&self.mailboxes[subtask]);
        Activity {
            is_asleep: mailbox.receiver.is_some(),
            keeps_batches: !mailbox.kept.is_empty(),
            timer: mailbox.interest.timer,
        }
    }
}
