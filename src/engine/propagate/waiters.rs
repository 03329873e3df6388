//! Those who wait for a watermark, for tokens or for the end. The propagator owns this list, so it
//! needs no lock, and each waiter is woken only by its own condition.
//!
//! One who waits for tokens may give up at any moment, even once its answer is on the way. Deliveries
//! that it never claimed then come back by themselves, and bundles count as dropped again.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use super::state::State;
use crate::engine::reply::Responder;
use crate::graph::TransformId;
use crate::time::Timestamp;
use crate::tracker::{Key, Watermarks};

/// Somebody whose answer is made from the propagator's state.
pub(crate) trait Waiter<K: Key>: Send {
    fn is_abandoned(&self) -> bool;
    /// Says whether there was an answer to give.
    fn answer(&mut self, state: &mut State<K>) -> bool;
}

impl<K: Key, T: Send, F: FnMut(&mut State<K>) -> Option<T> + Send> Waiter<K> for (Responder<T>, F) {
    fn is_abandoned(&self) -> bool {
        self.0.is_abandoned()
    }

    fn answer(&mut self, state: &mut State<K>) -> bool {
        (self.1)(state).map(|answer| self.0.send(answer)).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Goal {
    Passed(TransformId, Side, Timestamp),
    /// Tokens to reclaim. It comes before the timers, since reclaiming makes them due.
    Dropped,
    /// Timers to take from one shard.
    Timers(usize),
    TimersDue,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    Input,
    Output,
    /// The transform is done, whatever the time.
    End,
}

impl Side {
    /// Nothing is past the end of time, so there it is enough to have arrived.
    pub(crate) fn has_passed(self, watermarks: Watermarks, time: Timestamp) -> bool {
        let watermark = match self {
            Self::Input => watermarks.input(),
            Self::Output => watermarks.output(),
            Self::End => return watermarks.is_done(),
        };
        watermark > time || watermark == Timestamp::MAX
    }
}

impl Goal {
    fn is_met<K: Key>(self, state: &mut State<K>) -> bool {
        let tracker = &mut state.tracker;
        match self {
            // A transform leaves the graph only once it is done.
            Self::Passed(id, ..) if !tracker.graph().contains(id) => true,
            Self::Passed(id, side, time) => side.has_passed(tracker.watermarks(id), time),
            // Once the graph is done there will be no more tokens, and a loop that takes them must end.
            _ if tracker.is_done() => true,
            Self::Dropped => state.has_dropped(),
            Self::Timers(shard) => tracker.timers_due(Some(shard)),
            Self::TimersDue => tracker.timers_due(None),
            Self::Done => false,
        }
    }
}

pub(crate) struct Waiters<K: Key> {
    /// In order of goal, and then of arrival.
    waiting: BTreeMap<(Goal, u64), Box<dyn Waiter<K>>>,
    arrivals: u64,
}

impl<K: Key> Waiters<K> {
    pub(crate) fn new() -> Self {
        Self { waiting: BTreeMap::new(), arrivals: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn add(&mut self, goal: Goal, waiter: Box<dyn Waiter<K>>, state: &mut State<K>) {
        self.arrivals += 1;
        self.waiting.insert((goal, self.arrivals), waiter);
        if !matches!(goal, Goal::Dropped | Goal::Timers(_)) {
            self.wake_between(goal, goal, state);
        }
    }

    pub(crate) fn forget_abandoned(&mut self) {
        self.waiting.retain(|_, waiter| !waiter.is_abandoned());
    }

    /// Wakes those whom the last walk has satisfied. Call it once that walk is published.
    pub(crate) fn wake(&mut self, state: &mut State<K>) {
        if matches!(self.waiting.first_key_value(), Some(((Goal::Passed(..), _), _))) {
            for changed in 0..state.tracker.changed().len() {
                let index = state.tracker.changed()[changed] as usize;
                let id = state.tracker.graph().transform_at(index);
                for side in [Side::Input, Side::Output, Side::End] {
                    let goal = |time| Goal::Passed(id, side, time);
                    self.wake_between(goal(Timestamp::MIN), goal(Timestamp::MAX), state);
                }
            }
        }
        self.wake_between(Goal::TimersDue, Goal::Done, state);
    }

    /// Gives tokens to those who wait for them. Call it once the last walk is published.
    pub(crate) fn hand_out(&mut self, state: &mut State<K>) {
        self.wake_between(Goal::Dropped, Goal::TimersDue, state);
    }

    /// A waiter stays in the list while its answer is made, so that it hears the reason for a panic.
    fn wake_between(&mut self, first: Goal, last: Goal, state: &mut State<K>) {
        let (mut from, to) = (Included((first, 0)), Included((last, u64::MAX)));
        while let Some((&(goal, arrival), waiter)) = self.waiting.range_mut((from, to)).next() {
            if goal.is_met(state) && (waiter.is_abandoned() || waiter.answer(state)) {
                self.waiting.remove(&(goal, arrival));
            } else if let Goal::Passed(..) = goal {
                // The rest wait for later times.
                return;
            } else {
                from = Excluded((goal, u64::MAX));
            }
        }
    }
}
