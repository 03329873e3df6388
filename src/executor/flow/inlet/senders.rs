//! The queues into a step, and what it knows of those who send to them.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use crate::Timestamp;
use crate::alignment::Alignment;
use crate::executor::flow::batch::{Activity, Message, Queued, Run};
use crate::executor::flow::idleness::IdleEpochs;
use crate::executor::flow::role::Role;
use crate::executor::schedule::Receiver;

/// The queue from one shard of one input.
pub(crate) struct Queue {
    /// Which of the step's inputs that is.
    pub(crate) input: usize,
    pub(crate) role: Role,
    pub(crate) receiver: Receiver<Queued<Message>>,
}

/// What a step knows of one sender.
pub(super) struct Upstream {
    pub(super) queue: Queue,
    /// Messages that are out of the queue, and not yet wholly in a stretch.
    pub(super) taken: VecDeque<Message>,
    /// How many runs of the first of those are.
    pub(super) runs_done: usize,
    /// The last run that went into a stretch.
    pub(super) last: Run,
    pub(super) activity: Activity,
    /// Those of its last message.
    epochs: IdleEpochs,
}

impl Upstream {
    /// Whether it has a part in the step's watermark.
    pub(super) fn is_timed(&self) -> bool {
        self.queue.role != Role::Untimed
    }

    /// A sender is not idle if another has told of later batches from one of its sources.
    fn check_idleness(&mut self, latest: &IdleEpochs) {
        if self.activity == Activity::Idle && self.epochs.is_behind(latest) {
            self.activity = Activity::Active;
        }
    }
}

pub(super) struct Senders {
    list: Vec<Upstream>,
    /// What follows a sender's barrier waits until all the others have sent theirs.
    alignment: Alignment,
    /// The sender that was served last, when they are served in turn.
    served: usize,
    /// The latest that any message has had.
    epochs: IdleEpochs,
}

impl Senders {
    pub(super) fn new(queues: Vec<Queue>) -> Self {
        let sender = |queue| Upstream {
            queue,
            taken: VecDeque::new(),
            runs_done: 0,
            last: Run::START,
            activity: Activity::Active,
            epochs: IdleEpochs::default(),
        };
        let alignment = Alignment::new(queues.len());
        Self {
            list: queues.into_iter().map(sender).collect(),
            alignment,
            served: 0,
            epochs: IdleEpochs::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Upstream> {
        self.list.iter()
    }

    /// Moves the sender's next message to those that are taken, and says whether there was one.
    pub(super) fn receive(&mut self, sender: usize) -> bool {
        if self.alignment.has_arrived(sender) {
            return false;
        }
        match self.list[sender].queue.receiver.take() {
            Some(Queued::Work(message)) => {
                if self.epochs.learn(&message.batch.epochs) {
                    self.list.iter_mut().for_each(|sender| sender.check_idleness(&self.epochs));
                }
                self.list[sender].taken.push_back(message);
                return true;
            }
            Some(Queued::Barrier) => self.alignment.arrive(sender),
            None => {}
        }
        false
    }

    /// The sender's first message, if there is one before its barrier.
    #[inline]
    pub(super) fn peek(&mut self, sender: usize) -> Option<&Message> {
        if self.list[sender].taken.is_empty() {
            self.receive(sender);
        }
        self.list[sender].taken.front()
    }

    /// Takes the message that [`peek`](Self::peek) gave, which has all gone into a stretch.
    pub(super) fn pop(&mut self, sender: usize) -> Message {
        let sender = &mut self.list[sender];
        let message = sender.taken.pop_front().expect("the message has been looked at");
        sender.runs_done = 0;
        sender.last = message.batch.last_run();
        sender.activity = message.batch.activity;
        sender.epochs = message.batch.epochs.clone();
        sender.check_idleness(&self.epochs);
        message
    }

    /// The next sender in turn that has a message.
    pub(super) fn next_in_turn(&mut self) -> Option<usize> {
        for _ in 0..self.len() {
            self.served = (self.served + 1) % self.len();
            if self.peek(self.served).is_some() {
                return Some(self.served);
            }
        }
        None
    }

    /// Whether no more will come from the sender until the barrier has been taken, or ever.
    pub(super) fn is_stopped(&self, sender: usize) -> bool {
        self.alignment.has_arrived(sender) || self.list[sender].activity == Activity::Ended
    }

    pub(super) fn epochs(&self) -> &IdleEpochs {
        &self.epochs
    }

    /// That of all the senders together. One that is at the end of time is neither idle nor active.
    pub(super) fn activity(&self) -> Activity {
        let is_active = |sender: &Upstream| {
            sender.activity == Activity::Active && sender.last.watermark() < Timestamp::MAX
        };
        let timed = || self.iter().filter(|sender| sender.is_timed());
        if self.iter().all(|sender| sender.activity == Activity::Ended) {
            Activity::Ended
        } else if timed().any(|sender| sender.activity == Activity::Idle) && !timed().any(is_active)
        {
            Activity::Idle
        } else {
            Activity::Active
        }
    }

    pub(super) fn take_barrier(&mut self) -> bool {
        self.iter().all(|sender| sender.taken.is_empty()) && self.alignment.take_aligned()
    }

    pub(super) fn may_have_more(&self) -> bool {
        let has_more =
            |sender: &Upstream| !sender.taken.is_empty() || !sender.queue.receiver.is_empty();
        self.alignment.is_aligned() || self.iter().any(has_more)
    }
}

impl Index<usize> for Senders {
    type Output = Upstream;

    fn index(&self, sender: usize) -> &Upstream {
        &self.list[sender]
    }
}

impl IndexMut<usize> for Senders {
    fn index_mut(&mut self, sender: usize) -> &mut Upstream {
        &mut self.list[sender]
    }
}
