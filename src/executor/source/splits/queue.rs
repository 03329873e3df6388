//! The splits that wait for a lane.

use std::collections::VecDeque;

use crate::executor::JobError;
use crate::executor::schedule::Turn;
use crate::executor::source::Feeders;
use crate::sync::{Arc, Mutex, OnceLock, lock};

pub(super) enum Item<S, P> {
    Split(S, Option<P>),
    End(End),
}

pub(super) enum End {
    Close,
    Fail(JobError),
}

pub(super) struct Queue<S, P> {
    state: Mutex<State<S, P>>,
    /// Whose turn it is to take an item. It is there once the job has started.
    turn: OnceLock<Turn>,
    feeders: Arc<Feeders>,
}

struct State<S, P> {
    items: VecDeque<Item<S, P>>,
    capacity: usize,
    /// Items that have been added, and have yet to go through both stages.
    unfinished: usize,
    /// The feeder is to be woken once no more than this many are.
    wake_at: Option<usize>,
}

impl<S, P> Queue<S, P> {
    pub(super) fn new(feeders: Arc<Feeders>) -> Self {
        let state = State { items: VecDeque::new(), capacity: 0, unfinished: 0, wake_at: None };
        Self { state: Mutex::new(state), turn: OnceLock::new(), feeders }
    }

    pub(super) fn start(&self, turn: Turn, capacity: usize) {
        lock(&self.state).capacity = capacity;
        self.turn.get_or_init(|| turn);
    }

    pub(super) fn capacity(&self) -> usize {
        lock(&self.state).capacity
    }

    pub(super) fn unfinished(&self) -> usize {
        lock(&self.state).unfinished
    }

    /// Whether more than `level` items are unfinished. If so, the feeder is woken when that ends.
    pub(super) fn is_above(&self, level: usize) -> bool {
        let mut state = lock(&self.state);
        state.wake_at = (state.unfinished > level).then_some(level);
        state.wake_at.is_some()
    }

    pub(super) fn add(&self, items: impl ExactSizeIterator<Item = Item<S, P>>) {
        let mut state = lock(&self.state);
        state.unfinished += items.len();
        state.items.extend(items);
        drop(state);
        if let Some(turn) = self.turn.get() {
            turn.wake_holder();
        }
    }

    /// The next item, if it is the turn of `lane`. A split also needs `has_room`.
    pub(super) fn take(&self, lane: usize, has_room: impl FnOnce() -> bool) -> Option<Item<S, P>> {
        let turn = self.turn.get().filter(|turn| turn.is_with(lane))?;
        let is_split = matches!(lock(&self.state).items.front()?, Item::Split(..));
        if is_split && !has_room() {
            return None;
        }
        let item = lock(&self.state).items.pop_front();
        turn.pass_and_wake_if(|| !lock(&self.state).items.is_empty());
        item
    }

    /// Says that an item has gone through both stages.
    pub(super) fn finish(&self) {
        let mut state = lock(&self.state);
        state.unfinished -= 1;
        let unfinished = state.unfinished;
        let is_awaited = state.wake_at.take_if(|level| unfinished <= *level).is_some();
        drop(state);
        if is_awaited {
            self.feeders.raise();
        }
    }
}
