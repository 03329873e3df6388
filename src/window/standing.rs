//! The panes that a retracting window has yet to withdraw.

use std::collections::VecDeque;

use super::{PaneInfo, Timing};
use crate::Timestamp;

#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(super) struct Standing<W, A> {
    pub(super) window: W,
    pub(super) accumulator: A,
    pub(super) timing: Timing,
    pub(super) at: Timestamp,
    pub(super) info: PaneInfo,
}

/// One pane, or one for each session that has merged into the window since it fired.
#[derive(Clone)]
pub(super) struct StandingPanes<W, A> {
    panes: VecDeque<Standing<W, A>>,
    /// The least event time among them, or the end of time.
    earliest: Timestamp,
}

impl<W, A> Default for StandingPanes<W, A> {
    fn default() -> Self {
        Self { panes: VecDeque::new(), earliest: Timestamp::MAX }
    }
}

impl<W, A> StandingPanes<W, A> {
    pub(super) fn earliest(&self) -> Option<Timestamp> {
        (!self.panes.is_empty()).then_some(self.earliest)
    }

    pub(super) fn push(&mut self, pane: Standing<W, A>) {
        if self.panes.is_empty() {
            // It would make room for four.
            self.panes.reserve_exact(1);
        }
        self.earliest = self.earliest.min(pane.at);
        self.panes.push_back(pane);
    }

    /// Puts `later` after these. Only the shorter list is moved, so a session that takes in others
    /// one by one does not pay each time for all that it has.
    pub(super) fn append(&mut self, mut later: Self) {
        self.earliest = self.earliest.min(later.earliest);
        if self.panes.len() >= later.panes.len() {
            self.panes.append(&mut later.panes);
            return;
        }
        while let Some(pane) = self.panes.pop_back() {
            later.panes.push_front(pane);
        }
        self.panes = later.panes;
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Standing<W, A>> {
        self.earliest = Timestamp::MAX;
        self.panes.drain(..)
    }
}

impl<W, A> FromIterator<Standing<W, A>> for StandingPanes<W, A> {
    fn from_iter<I: IntoIterator<Item = Standing<W, A>>>(panes: I) -> Self {
        let mut all = Self::default();
        for pane in panes {
            all.push(pane);
        }
        all
    }
}

#[cfg(feature = "serde")]
mod saved {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Standing, StandingPanes};

    impl<W: Serialize, A: Serialize> Serialize for StandingPanes<W, A> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(&self.panes)
        }
    }

    impl<'de, W: Deserialize<'de>, A: Deserialize<'de>> Deserialize<'de> for StandingPanes<W, A> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Vec::<Standing<W, A>>::deserialize(deserializer).map(Self::from_iter)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(at: i64) -> StandingPanes<(), ()> {
        let at = Timestamp::from_millis(at);
        let info = PaneInfo::new(0, Some(0));
        let pane = Standing { window: (), accumulator: (), timing: Timing::OnTime, at, info };
        [pane].into_iter().collect()
    }

    #[test]
    fn a_long_list_stays_where_it_is_when_a_pane_joins_at_either_end() {
        let (mut all, mut moves) = (one(0), 0);
        for distance in 1..=1500 {
            let before = std::ptr::from_ref(&all.panes[all.panes.len() / 2]);
            let mut earlier = one(-distance);
            earlier.append(all);
            earlier.append(one(distance));
            all = earlier;
            moves += u32::from(before != std::ptr::from_ref(&all.panes[all.panes.len() / 2]));
        }
        assert!(moves <= 14, "only doubling its room may move it, and it moved {moves} times");
        assert_eq!(all.earliest(), Some(Timestamp::from_millis(-1500)));
        assert!(all.drain().map(|pane| pane.at.as_millis()).eq(-1500..=1500));
    }
}
