//! The greatest few values.

use std::fmt;

use super::{Aggregate, Retract};
use crate::window::shared_map::SharedMap;

/// The `n` greatest of a value from each event. [`Net`](super::Net) has an example.
///
/// To rank things by a score, return `(score, thing)`. For the least, return
/// [`Reverse`](std::cmp::Reverse) of the value. It keeps `n` values, but under `Net` all of them,
/// since any may come to the top when others are retracted.
#[derive(Clone, Copy)]
pub struct TopN<F> {
    n: usize,
    value: F,
}

impl<F> TopN<F> {
    /// Keeps the `n` greatest of what `value` returns, repeats included.
    pub fn new<E: ?Sized, V: Ord>(n: usize, value: F) -> Self
    where
        F: Fn(&E) -> V,
    {
        Self { n, value }
    }
}

/// The accumulator of [`TopN`]. A clone is cheap however many values it keeps. Two are equal if
/// they show the same values.
#[derive(Clone)]
pub struct Top<V> {
    n: usize,
    keeps_all: bool,
    /// Each value, with how often it came.
    values: SharedMap<V, usize>,
    kept: usize,
}

impl<V: Ord> Top<V> {
    fn new(n: usize, keeps_all: bool) -> Self {
        Self { n, keeps_all, values: SharedMap::new(), kept: 0 }
    }

    /// The `n` greatest values, or as many as there are, greatest first.
    pub fn iter(&self) -> impl Iterator<Item = &V> {
        let lower = |(value, _): &&(V, usize)| self.values.last(&|other| other < value);
        std::iter::successors(self.values.last(&|_| true), lower)
            .flat_map(|(value, repeats)| std::iter::repeat_n(value, *repeats))
            .take(self.n)
    }
}

impl<V: Ord + Clone> Top<V> {
    fn insert(&mut self, value: V, repeats: usize) {
        let is_full = !self.keeps_all && self.kept >= self.n;
        if repeats == 0 || is_full && self.values.first().is_none_or(|(least, _)| value <= *least) {
            return;
        }
        match self.values.get_mut(&value) {
            Some(count) => *count = count.saturating_add(repeats),
            None => self.values.insert(value, repeats),
        }
        self.kept = self.kept.saturating_add(repeats);
        while !self.keeps_all
            && self.kept > self.n
            && let Some((least, _)) = self.values.first()
        {
            self.remove(&least.clone(), self.kept - self.n);
        }
    }

    fn remove(&mut self, value: &V, at_most: usize) {
        let Some(count) = self.values.get_mut(value) else { return };
        let removed = at_most.min(*count);
        (*count, self.kept) = (*count - removed, self.kept.saturating_sub(removed));
        if *count == 0 {
            self.values.remove(value);
        }
    }

    fn absorb(&mut self, other: &Self) {
        other.values.iter().for_each(|(value, repeats)| self.insert(value.clone(), *repeats));
    }
}

impl<V: Ord> PartialEq for Top<V> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<V: Ord> Eq for Top<V> {}

impl<V: Ord + fmt::Debug> fmt::Debug for Top<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<E: ?Sized, V: Ord + Clone, F: Fn(&E) -> V> Aggregate<E> for TopN<F> {
    type Accumulator = Top<V>;

    fn empty(&self) -> Top<V> {
        Top::new(self.n, false)
    }

    fn add(&self, top: &mut Top<V>, event: &E) {
        top.insert((self.value)(event), 1);
    }

    fn merge(&self, top: &mut Top<V>, mut later: Top<V>) {
        // Only the fewer values are moved, or a session that grows backwards would pay for all.
        if top.keeps_all && later.keeps_all && later.kept > top.kept {
            std::mem::swap(top, &mut later);
        }
        top.absorb(&later);
    }

    fn unordered_merge(&self) -> Option<fn(&mut Top<V>, &Top<V>)> {
        Some(Top::absorb)
    }

    fn describe(&self) -> String {
        format!("TopN({})", self.n)
    }
}

impl<E: ?Sized, V: Ord + Clone, F: Fn(&E) -> V> Retract<E> for TopN<F> {
    fn retract(&self, top: &mut Top<V>, event: &E) {
        top.remove(&(self.value)(event), 1);
    }

    fn empty_retractable(&self) -> Top<V> {
        Top::new(self.n, true)
    }
}

#[cfg(feature = "serde")]
mod saved {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Top;

    #[derive(Serialize, Deserialize)]
    #[serde(rename = "Top", deny_unknown_fields)]
    struct Saved<V> {
        n: usize,
        keeps_all: bool,
        values: Vec<(V, usize)>,
    }

    impl<V: Ord + Serialize> Serialize for Top<V> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let values = self.values.iter().map(|(value, repeats)| (value, *repeats)).collect();
            Saved { n: self.n, keeps_all: self.keeps_all, values }.serialize(serializer)
        }
    }

    impl<'de, V: Ord + Clone + Deserialize<'de>> Deserialize<'de> for Top<V> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let Saved { n, keeps_all, values } = Saved::deserialize(deserializer)?;
            let mut top = Self::new(n, keeps_all);
            values.into_iter().for_each(|(value, repeats)| top.insert(value, repeats));
            Ok(top)
        }
    }
}
