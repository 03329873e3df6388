//! The events of a session that takes retractions, by timestamp.

use std::collections::BTreeMap;
use std::mem;

use crate::Timestamp;

/// The events that have one timestamp.
#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(super) struct Piece<A> {
    pub(super) at: Timestamp,
    pub(super) net_events: i64,
    pub(super) accumulator: A,
}

#[derive(Clone)]
pub(super) struct Pieces<A>(BTreeMap<Timestamp, Piece<A>>);

impl<A> Default for Pieces<A> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<A> Pieces<A> {
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Piece<A>> {
        self.0.values()
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = Piece<A>> {
        self.0.into_values()
    }

    pub(super) fn last_before(&self, at: Timestamp) -> Option<Timestamp> {
        self.0.range(..at).next_back().map(|(at, _)| *at)
    }

    pub(super) fn first_from(&self, at: Timestamp) -> Option<Timestamp> {
        self.0.range(at..).next().map(|(at, _)| *at)
    }

    pub(super) fn get_or_open(&mut self, at: Timestamp, empty: impl Fn() -> A) -> &mut Piece<A> {
        self.0.entry(at).or_insert_with(|| Piece { at, net_events: 0, accumulator: empty() })
    }

    /// Takes out the piece at `at` if all its events have been retracted.
    pub(super) fn remove_if_withdrawn(&mut self, at: Timestamp) -> Option<Piece<A>> {
        if self.0.get(&at)?.net_events > 0 { None } else { self.0.remove(&at) }
    }

    /// Takes in those of another session. Only the fewer are moved.
    pub(super) fn absorb(&mut self, mut other: Self) {
        if self.0.len() < other.0.len() {
            mem::swap(self, &mut other);
        }
        self.0.extend(other.0);
    }
}

impl<A> FromIterator<Piece<A>> for Pieces<A> {
    fn from_iter<I: IntoIterator<Item = Piece<A>>>(pieces: I) -> Self {
        Self(pieces.into_iter().map(|piece| (piece.at, piece)).collect())
    }
}

#[cfg(feature = "serde")]
mod saved {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Piece, Pieces};

    impl<A: Serialize> Serialize for Pieces<A> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.values())
        }
    }

    impl<'de, A: Deserialize<'de>> Deserialize<'de> for Pieces<A> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Vec::<Piece<A>>::deserialize(deserializer).map(Self::from_iter)
        }
    }
}
