//! An ordered map whose clones share what neither has changed.
//!
//! It is a B-tree with the root held inline, so a small map is a plain sorted list, and a clone or
//! a change copies O(log n) nodes. Nodes are dropped when empty rather than rebalanced: windows
//! leave from the front, or merge into a neighbour.
//!
//! A key with one window takes 72 bytes in all this way. In `imbl`'s `OrdMap`, which starts with a
//! full-sized node, it measured about 1,570. A `BTreeMap` copies every window when it is cloned.

// Only a count of owners, and no part of the engine's protocol, so loom has no need to see it.
use crate::sync::Arc;

const WIDTH: usize = 16;

#[derive(Clone)]
pub(super) enum SharedMap<K, V> {
    /// Most keys have one window, and it needs no allocation.
    One((K, V)),
    Leaf(Vec<(K, V)>),
    /// No child is empty. Each but the first holds keys from its own up to the next child's.
    Branch(Vec<(K, Arc<Self>)>),
}

fn child_for<K: Ord, T>(children: &[(K, T)], key: &K) -> usize {
    children[1..].partition_point(|(least, _)| least <= key)
}

/// The upper half of an overfull node, and its least key.
fn split<K: Clone, T>(entries: &mut Vec<(K, T)>) -> Option<(K, Vec<(K, T)>)> {
    (entries.len() > WIDTH).then(|| {
        let upper = entries.split_off(entries.len() / 2);
        entries.shrink_to_fit();
        (upper[0].0.clone(), upper)
    })
}

impl<K, V> SharedMap<K, V> {
    pub(super) const fn new() -> Self {
        Self::Leaf(Vec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::One(_) => false,
            Self::Leaf(entries) => entries.is_empty(),
            Self::Branch(children) => children.is_empty(),
        }
    }

    /// Empties a map that is `One`.
    pub(super) fn take_only(&mut self) -> Option<(K, V)> {
        match std::mem::replace(self, Self::new()) {
            Self::One(entry) => Some(entry),
            _ => None,
        }
    }

    pub(super) fn first(&self) -> Option<&(K, V)> {
        self.first_not(&|_| false)
    }

    /// The first entry that is not `before`, which must hold for a prefix of the keys.
    #[inline(always)]
    pub(super) fn first_not(&self, before: &impl Fn(&K) -> bool) -> Option<&(K, V)> {
        match self {
            Self::One(entry) => Some(entry).filter(|(key, _)| !before(key)),
            Self::Leaf(entries) => entries.iter().find(|(key, _)| !before(key)),
            Self::Branch(children) => Self::first_not_among(children, before),
        }
    }

    /// Apart, so that the usual case of one leaf is not a recursive call.
    fn first_not_among<'a>(
        children: &'a [(K, Arc<Self>)],
        before: &impl Fn(&K) -> bool,
    ) -> Option<&'a (K, V)> {
        let from = children[1..].partition_point(|(least, _)| before(least));
        children[from..].iter().find_map(|(_, child)| child.first_not(before))
    }

    /// The last entry that is `before`, which must hold for a prefix of the keys.
    pub(super) fn last(&self, before: &impl Fn(&K) -> bool) -> Option<&(K, V)> {
        match self {
            Self::One(entry) => Some(entry).filter(|(key, _)| before(key)),
            Self::Leaf(entries) => entries.iter().rfind(|(key, _)| before(key)),
            Self::Branch(children) => Self::last_among(children, before),
        }
    }

    fn last_among<'a>(
        children: &'a [(K, Arc<Self>)],
        before: &impl Fn(&K) -> bool,
    ) -> Option<&'a (K, V)> {
        let to = children[1..].partition_point(|(least, _)| before(least));
        children[..=to].iter().rev().find_map(|(_, child)| child.last(before))
    }
}

impl<K: Ord, V> SharedMap<K, V> {
    pub(super) fn contains(&self, key: &K) -> bool {
        self.first_not(&|other| other < key).is_some_and(|(found, _)| found == key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        std::iter::successors(self.first(), |(key, _)| self.first_not(&|other| other <= key))
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    #[inline(always)]
    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match self {
            Self::One((only, value)) => (only == key).then_some(value),
            // Events mostly join the newest window.
            Self::Leaf(entries) => {
                entries.iter_mut().rfind(|(other, _)| other == key).map(|(_, value)| value)
            }
            Self::Branch(children) => Self::get_mut_among(children, key),
        }
    }

    fn get_mut_among<'a>(children: &'a mut [(K, Arc<Self>)], key: &K) -> Option<&'a mut V> {
        let place = child_for(children, key);
        Arc::make_mut(&mut children[place].1).get_mut(key)
    }

    /// Visits the values of the keys from `first` to `last`.
    pub(super) fn for_each_mut(&mut self, first: &K, last: &K, visit: &mut impl FnMut(&mut V)) {
        let entries = match self {
            Self::One(entry) => std::slice::from_mut(entry),
            Self::Leaf(entries) => entries,
            Self::Branch(children) => {
                for place in child_for(children, first)..=child_for(children, last) {
                    Arc::make_mut(&mut children[place].1).for_each_mut(first, last, visit);
                }
                return;
            }
        };
        let from = entries.iter().take_while(|(key, _)| key < first).count();
        let beyond = entries[from..].iter().rev().take_while(|(key, _)| key > last).count();
        let to = entries.len() - beyond;
        entries[from..to].iter_mut().for_each(|(_, value)| visit(value));
    }

    /// Adds a key that is not in the map.
    pub(super) fn insert(&mut self, key: K, value: V) {
        match self {
            Self::Leaf(entries) if entries.capacity() == 0 => *self = Self::One((key, value)),
            Self::Leaf(entries)
                if entries.len() < entries.capacity().min(WIDTH)
                    && entries.last().is_none_or(|(last, _)| *last < key) =>
            {
                entries.push((key, value));
            }
            _ => self.insert_among(key, value),
        }
    }

    fn insert_among(&mut self, key: K, value: V) {
        if let Some((least, upper)) = self.insert_below(key, value) {
            let lower = std::mem::replace(self, Self::new());
            *self = Self::Branch(vec![(least.clone(), Arc::new(lower)), (least, Arc::new(upper))]);
        }
    }

    fn insert_below(&mut self, key: K, value: V) -> Option<(K, Self)> {
        match self {
            Self::One(_) => {
                // `Vec` would make room for four.
                let mut entries = Vec::with_capacity(2);
                entries.extend(self.take_only());
                *self = Self::Leaf(entries);
                self.insert_below(key, value)
            }
            Self::Leaf(entries) => {
                entries.insert(entries.partition_point(|(other, _)| *other < key), (key, value));
                split(entries).map(|(least, upper)| (least, Self::Leaf(upper)))
            }
            Self::Branch(children) => {
                let place = child_for(children, &key);
                let (least, upper) =
                    Arc::make_mut(&mut children[place].1).insert_below(key, value)?;
                children.insert(place + 1, (least, Arc::new(upper)));
                split(children).map(|(least, upper)| (least, Self::Branch(upper)))
            }
        }
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        match self {
            Self::One((only, _)) if only == key => self.take_only().map(|(_, value)| value),
            Self::One(_) => None,
            Self::Leaf(entries) => {
                let place = entries.iter().position(|(other, _)| other == key)?;
                // By swaps, since a call to move one or two entries costs more than they do.
                (place + 1..entries.len()).for_each(|later| entries.swap(later - 1, later));
                entries.pop().map(|(_, value)| value)
            }
            Self::Branch(_) => self.remove_among(key),
        }
    }

    fn remove_among(&mut self, key: &K) -> Option<V> {
        let value = self.remove_below(key);
        while let Self::Branch(children) = self
            && children.len() <= 1
        {
            *self = children.pop().map_or(Self::new(), |(_, only)| Arc::unwrap_or_clone(only));
        }
        value
    }

    fn remove_below(&mut self, key: &K) -> Option<V> {
        let Self::Branch(children) = self else { return self.remove(key) };
        let place = child_for(children, key);
        let value = Arc::make_mut(&mut children[place].1).remove_below(key);
        if children[place].1.is_empty() {
            children.remove(place);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_btree_map_and_leaves_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut versions = vec![(SharedMap::new(), BTreeMap::new())];
        for round in 0..40 {
            let (mut map, mut model) = versions[round].clone();
            for _ in 0..1000 {
                let key = random.u32(..1500);
                if round % 20 >= 8 || random.u8(..4) == 0 {
                    assert_eq!(map.remove(&key), model.remove(&key));
                } else if model.insert(key, round).is_some() {
                    *map.get_mut(&key).unwrap() = round;
                } else {
                    map.insert(key, round);
                }
            }
            let (first, last) = (random.u32(..700), random.u32(700..1500));
            map.for_each_mut(&first, &last, &mut |value| *value += 100);
            model.range_mut(first..=last).for_each(|(_, value)| *value += 100);
            versions.push((map, model));
        }
        for (map, model) in &versions {
            for key in 0..1500 {
                let (before, copied) = (|other: &u32| *other < key, |(&k, &v)| (k, v));
                assert_eq!(map.first_not(&before).copied(), model.range(key..).next().map(copied));
                assert_eq!(map.last(&before).copied(), model.range(..key).next_back().map(copied));
            }
        }
    }
}
