//! An ordered map whose clones share what neither has changed.
//!
//! It is a B-tree with the root held inline, so a small map is a plain sorted list, and a clone or
//! a change copies O(log n) nodes. Nodes are dropped when empty rather than rebalanced: windows
//! leave from the front, or merge into a neighbour.

// Only a count of owners, and no part of the engine's protocol, so loom has no need to see it.
use crate::sync::Arc;

const WIDTH: usize = 16;

#[derive(Clone)]
pub(super) enum SharedMap<K, V> {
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
            Self::Leaf(entries) => entries.is_empty(),
            Self::Branch(children) => children.is_empty(),
        }
    }

    /// The first entry that is not `before`, which must hold for a prefix of the keys.
    #[inline(always)]
    pub(super) fn first_not(&self, before: &impl Fn(&K) -> bool) -> Option<&(K, V)> {
        match self {
            Self::Leaf(entries) => entries.iter().find(|(key, _)| !before(key)),
            Self::Branch(children) => Self::first_not_among(children, before),
        }
    }

    /// Apart, so that the usual case of one leaf is not a recursive call.
    #[inline(never)]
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
            Self::Leaf(entries) => {
                entries[..entries.partition_point(|(key, _)| before(key))].last()
            }
            Self::Branch(children) => {
                let to = children[1..].partition_point(|(least, _)| before(least));
                children[..=to].iter().rev().find_map(|(_, child)| child.last(before))
            }
        }
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    #[inline]
    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(entries) => {
                    // Events mostly join the newest window.
                    let found = entries.iter_mut().rfind(|(other, _)| other == key);
                    return found.map(|(_, value)| value);
                }
                Self::Branch(children) => {
                    let place = child_for(children, key);
                    node = Arc::make_mut(&mut children[place].1);
                }
            }
        }
    }

    /// Adds a key that is not in the map.
    #[inline]
    pub(super) fn insert(&mut self, key: K, value: V) {
        if let Self::Leaf(entries) = self
            && entries.len() < entries.capacity().min(WIDTH)
            && entries.last().is_none_or(|(last, _)| *last < key)
        {
            return entries.push((key, value));
        }
        if let Some((least, upper)) = self.insert_below(key, value) {
            let lower = std::mem::replace(self, Self::new());
            *self = Self::Branch(vec![(least.clone(), Arc::new(lower)), (least, Arc::new(upper))]);
        }
    }

    fn insert_below(&mut self, key: K, value: V) -> Option<(K, Self)> {
        match self {
            Self::Leaf(entries) => {
                // Most keys have one window open, and `Vec` would make room for four.
                if entries.is_empty() {
                    entries.reserve_exact(1);
                }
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

    #[inline]
    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        if let Self::Leaf(entries) = self {
            let place = entries.iter().position(|(other, _)| other == key)?;
            // By swaps, since a call to move one or two entries costs more than they do.
            (place + 1..entries.len()).for_each(|later| entries.swap(later - 1, later));
            return entries.pop().map(|(_, value)| value);
        }
        self.remove_among(key)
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
        match self {
            Self::Leaf(entries) => {
                let place = entries.iter().position(|(other, _)| other == key)?;
                Some(entries.remove(place).1)
            }
            Self::Branch(children) => {
                let place = child_for(children, key);
                let value = Arc::make_mut(&mut children[place].1).remove_below(key);
                if children[place].1.is_empty() {
                    children.remove(place);
                }
                value
            }
        }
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
