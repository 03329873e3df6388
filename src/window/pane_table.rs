//! The pane states of one key, indexed so that no call has to look at them all.

use super::Window;
use super::kinds::ByEnd;
use super::pane_state::{PaneState, Waits};
use super::shared_map::SharedMap;
use crate::Timestamp;

#[derive(Clone)]
pub(super) struct PaneTable<W, A> {
    /// One for each open window.
    states: SharedMap<ByEnd<W>, PaneState<W, A>>,
    index: Index<W>,
    /// Windows whose trigger has finished. They refuse events until they expire.
    pub(super) closed: SharedMap<ByEnd<W>, ()>,
    /// The time of the processing timer last asked for.
    pub(super) timer: Option<Timestamp>,
    /// Whether an event has come since the table was made or loaded.
    pub(super) has_seen_aggregate: bool,
}

/// The windows that have a hold, and those that have a deadline, each in order of that time.
#[derive(Clone)]
struct Index<W> {
    holds: ByTime<W>,
    deadlines: ByTime<W>,
}

type ByTime<W> = SharedMap<(Timestamp, W), ()>;

impl<W: Window> Index<W> {
    fn change(&mut self, window: &W, before: Waits, after: Waits) {
        refile(&mut self.holds, window, before.hold, after.hold);
        refile(&mut self.deadlines, window, before.deadline, after.deadline);
    }
}

fn refile<W: Window>(
    index: &mut ByTime<W>,
    window: &W,
    before: Option<Timestamp>,
    after: Option<Timestamp>,
) {
    if before == after {
        return;
    }
    if let Some(time) = before {
        index.remove(&(time, window.clone()));
    }
    if let Some(time) = after {
        index.insert((time, window.clone()), ());
    }
}

impl<W, A> PaneTable<W, A> {
    pub(super) fn new() -> Self {
        let index = Index { holds: SharedMap::new(), deadlines: SharedMap::new() };
        let (states, closed) = (SharedMap::new(), SharedMap::new());
        Self { states, index, closed, timer: None, has_seen_aggregate: false }
    }

    pub(super) fn earliest_hold(&self) -> Option<Timestamp> {
        self.index.holds.first().map(|((hold, _), ())| *hold)
    }

    pub(super) fn earliest_deadline(&self) -> Option<&(Timestamp, W)> {
        self.index.deadlines.first().map(|(first, ())| first)
    }

    #[cfg(feature = "serde")]
    pub(super) fn states(&self) -> &SharedMap<ByEnd<W>, PaneState<W, A>> {
        &self.states
    }
}

impl<W: Window, A: Clone> PaneTable<W, A> {
    /// Changes a window's state, which starts as the default.
    pub(super) fn update<R>(
        &mut self,
        key: &ByEnd<W>,
        change: impl FnOnce(&mut PaneState<W, A>) -> R,
    ) -> R {
        let Some(state) = self.states.get_mut(key) else {
            let mut state = PaneState::default();
            let result = change(&mut state);
            self.index.change(&key.0, Waits::default(), state.waits());
            self.states.insert(key.clone(), state);
            return result;
        };
        let before = state.waits();
        let result = change(state);
        self.index.change(&key.0, before, state.waits());
        result
    }

    pub(super) fn remove(&mut self, key: &ByEnd<W>) -> Option<PaneState<W, A>> {
        let state = self.states.remove(key)?;
        self.index.change(&key.0, state.waits(), Waits::default());
        Some(state)
    }
}
