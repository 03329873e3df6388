//! The queues of work, and who may take from them.
//!
//! Each transform has a fixed number of shards, and each shard a queue. A shard is on one worker at
//! a time, which lets go only after its commit has returned and its outputs are queued. That keeps a
//! key on one worker, and its events in order.
//!
//! Queueing never blocks. Instead, a transform is not given a worker while one of its consumers has
//! a full queue, and a source waits. A sink has no consumers, so something can always run,
//! unless its gate is shut: it then waits for something outside the job, and on no worker.
//!
//! Timers that are due wait in the engine, where no queue counts them. So each timer that events add
//! is a *debt*, which the supervisor pays by taking timers: all of it if the engine has no more that
//! are due, and otherwise one for every two that it takes. While the debt is too high, transforms
//! that have added to it run only their timers, and their queues fill as usual. That never waits for
//! a watermark to move, and timers that are due for ever only slow the events down.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::PoisonError;

use super::AnyKey;
use super::relay::Receipt;
use crate::sync::{Arc, Condvar, Mutex, MutexGuard, lock};
use crate::{Bundle, Delivery};

/// How many deliveries may be queued before no more timers are taken.
const MOST_DELIVERIES: usize = 4096;
/// The debt at which events wait. The supervisor is called at half of it, so that most never do.
const MOST_DEBT: usize = 16_384;

pub(super) type Payload = Box<dyn Any + Send>;

pub(super) enum Work {
    Events(Bundle, Payload),
    Timers(Vec<Delivery<AnyKey>>),
    /// A sink's input watermark has moved.
    Advance,
    /// The job is done.
    Finish,
}

/// A transform, by its index in the graph, and one of its shards.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) node: usize,
    pub(super) shard: usize,
}

pub(super) struct Task {
    pub(super) to: Address,
    pub(super) work: Work,
    pub(super) receipt: Option<Arc<Receipt>>,
}

#[derive(Default)]
pub(super) struct Scheduler {
    queues: Mutex<Queues>,
    workers: Condvar,
    feeders: Condvar,
}

#[derive(Default)]
struct Queues {
    nodes: Vec<Node>,
    capacity: usize,
    /// The shards that have work and no worker, oldest first.
    ready: VecDeque<Address>,
    /// Tasks that are queued or running.
    tasks: usize,
    deliveries: usize,
    debt: usize,
    parked_workers: usize,
    parked_feeders: usize,
    /// The supervisor is to be told when there are no tasks.
    awaits_idle: bool,
    /// The supervisor is to be told when it may take timers again.
    awaits_deliveries: bool,
    /// The job has failed, and its end must not wait for anything outside it.
    ignores_gates: bool,
    closed: bool,
}

struct Node {
    shards: Vec<Shard>,
    full_shards: usize,
    deliveries: usize,
    adds_timers: bool,
    consumers: Vec<usize>,
    shut: bool,
}

#[derive(Default)]
struct Shard {
    tasks: VecDeque<Task>,
    bundles: usize,
    /// It is in `ready`, or on a worker.
    claimed: bool,
}

impl Queues {
    fn has_room(&self, node: usize) -> bool {
        self.nodes[node].consumers.iter().all(|&consumer| self.nodes[consumer].full_shards == 0)
    }

    fn events_wait(&self, node: &Node) -> bool {
        // With others' deliveries in the supervisor's way, the wait could be for this node itself.
        let can_be_paid = self.deliveries < MOST_DELIVERIES || node.deliveries > 0;
        self.debt >= MOST_DEBT && node.adds_timers && can_be_paid
    }

    /// The next task to run: its shard's place in `ready`, and its own in that shard's queue.
    fn runnable(&self) -> Option<(usize, usize)> {
        self.ready.iter().enumerate().find_map(|(place, to)| {
            let node = &self.nodes[to.node];
            if (node.shut && !self.ignores_gates) || !self.has_room(to.node) {
                return None;
            }
            // Timers may overtake events, whose bundles hold the watermark that the timers run by.
            let may_run =
                |task: &Task| !(matches!(task.work, Work::Events(..)) && self.events_wait(node));
            Some((place, node.shards[to.shard].tasks.iter().position(may_run)?))
        })
    }

    fn push(&mut self, task: Task) {
        let (to, node) = (task.to, &mut self.nodes[task.to.node]);
        let shard = &mut node.shards[to.shard];
        match &task.work {
            Work::Events(..) => {
                shard.bundles += 1;
                node.full_shards += usize::from(shard.bundles == self.capacity);
            }
            Work::Timers(deliveries) => {
                self.deliveries += deliveries.len();
                node.deliveries += deliveries.len();
            }
            Work::Advance
                if matches!(shard.tasks.back(), Some(Task { work: Work::Advance, .. })) =>
            {
                return;
            }
            Work::Advance | Work::Finish => {}
        }
        shard.tasks.push_back(task);
        self.tasks += 1;
        if !std::mem::replace(&mut shard.claimed, true) {
            self.ready.push_back(to);
        }
    }

    fn pop(&mut self) -> Option<Task> {
        let (place, turn) = self.runnable()?;
        let to = self.ready.remove(place)?;
        let node = &mut self.nodes[to.node];
        let shard = &mut node.shards[to.shard];
        let task = shard.tasks.remove(turn)?;
        match &task.work {
            Work::Events(..) => {
                node.full_shards -= usize::from(shard.bundles == self.capacity);
                shard.bundles -= 1;
            }
            Work::Timers(deliveries) => {
                self.deliveries -= deliveries.len();
                node.deliveries -= deliveries.len();
            }
            Work::Advance | Work::Finish => {}
        }
        Some(task)
    }
}

impl Scheduler {
    /// Makes the queues, from each transform's number of shards and its consumers.
    pub(super) fn open(&self, nodes: impl Iterator<Item = (usize, Vec<usize>)>, capacity: usize) {
        let mut queues = lock(&self.queues);
        queues.capacity = capacity;
        queues.nodes.extend(nodes.map(|(shards, consumers)| Node {
            shards: (0..shards).map(|_| Shard::default()).collect(),
            full_shards: 0,
            deliveries: 0,
            adds_timers: false,
            consumers,
            shut: false,
        }));
    }

    /// Keeps workers from `node`, or lets them back.
    #[cfg(feature = "timely")]
    pub(super) fn set_shut(&self, node: usize, shut: bool) {
        let mut queues = lock(&self.queues);
        queues.nodes.get_mut(node).into_iter().for_each(|node| node.shut = shut);
        self.wake_worker(queues);
    }

    pub(super) fn ignore_gates(&self) {
        let mut queues = lock(&self.queues);
        queues.ignores_gates = true;
        self.wake_worker(queues);
    }

    /// Sends workers and feeders away. Queued tasks stay until [`clear`](Self::clear).
    pub(super) fn close(&self) {
        lock(&self.queues).closed = true;
        self.workers.notify_all();
        self.feeders.notify_all();
    }

    /// Drops the tasks of a closed scheduler, outside the lock since they own the user's values.
    pub(super) fn clear(&self) {
        let nodes = std::mem::take(&mut lock(&self.queues).nodes);
        drop(nodes);
    }

    /// Queues and empties `tasks`, and says whether `sender`'s consumers have room for more.
    pub(super) fn submit(&self, sender: usize, tasks: &mut Vec<Task>) -> bool {
        let mut queues = lock(&self.queues);
        if queues.closed {
            drop(queues);
            tasks.clear();
            return false;
        }
        tasks.drain(..).for_each(|task| queues.push(task));
        let has_room = queues.has_room(sender);
        self.wake_worker(queues);
        has_room
    }

    /// One is enough: a worker that takes a task wakes the next.
    fn wake_worker(&self, queues: MutexGuard<'_, Queues>) {
        let wanted = queues.parked_workers > 0 && queues.runnable().is_some();
        drop(queues);
        if wanted {
            self.workers.notify_one();
        }
    }

    /// Blocks until there is a task, or returns `None` once closed.
    pub(super) fn take(&self) -> Option<Task> {
        let mut queues = lock(&self.queues);
        while !queues.closed {
            if let Some(task) = queues.pop() {
                let made_room = queues.nodes[task.to.node].full_shards == 0;
                let feeders = made_room && queues.parked_feeders > 0;
                self.wake_worker(queues);
                if feeders {
                    self.feeders.notify_all();
                }
                return Some(task);
            }
            queues.parked_workers += 1;
            queues = self.workers.wait(queues).unwrap_or_else(PoisonError::into_inner);
            queues.parked_workers -= 1;
        }
        None
    }

    /// Lets go of a shard whose events have added `timers`, and says whether the supervisor is to be
    /// told. The caller goes on to [`take`](Self::take), so no other worker needs waking.
    pub(super) fn release(&self, address: Address, timers: usize) -> bool {
        let queues = &mut *lock(&self.queues);
        let node = &mut queues.nodes[address.node];
        node.adds_timers |= timers > 0;
        queues.debt += timers;
        let shard = &mut node.shards[address.shard];
        shard.claimed = !shard.tasks.is_empty();
        if shard.claimed {
            queues.ready.push_back(address);
        }
        queues.tasks -= 1;
        (queues.tasks == 0 && std::mem::take(&mut queues.awaits_idle))
            | (queues.deliveries < MOST_DELIVERIES && std::mem::take(&mut queues.awaits_deliveries))
            | (timers > 0 && queues.debt >= MOST_DEBT / 2)
    }

    /// The debt, and whether it calls for a take even if no timer is known to be due.
    pub(super) fn debt(&self) -> (usize, bool) {
        let debt = lock(&self.queues).debt;
        (debt, debt >= MOST_DEBT / 2)
    }

    pub(super) fn pay(&self, amount: usize) {
        let mut queues = lock(&self.queues);
        queues.debt = queues.debt.saturating_sub(amount);
        self.wake_worker(queues);
    }

    /// Blocks until the consumers of `source` have room, or the scheduler is closed.
    pub(super) fn wait_for_room(&self, source: usize) {
        let mut queues = lock(&self.queues);
        while !queues.closed && !queues.has_room(source) {
            queues.parked_feeders += 1;
            queues = self.feeders.wait(queues).unwrap_or_else(PoisonError::into_inner);
            queues.parked_feeders -= 1;
        }
    }

    /// Whether no task is queued or running. If one is, the supervisor is told when none is.
    pub(super) fn is_idle(&self) -> bool {
        let mut queues = lock(&self.queues);
        queues.awaits_idle = queues.tasks > 0;
        !queues.awaits_idle
    }

    /// Whether more timers may be taken. If not, the supervisor is told when they may.
    pub(super) fn accepts_timers(&self) -> bool {
        let mut queues = lock(&self.queues);
        queues.awaits_deliveries = queues.deliveries >= MOST_DELIVERIES;
        !queues.awaits_deliveries
    }
}
