//! Names for a recording's keys.
//!
//! `Debug` gives every key a text, but not always one of its own, so each key keeps the name that it
//! was first given and a newcomer with the same text gets a suffix. A name is free again once its
//! key has no hold or timer anywhere, when nothing can tell it from a new key.

use std::collections::{HashMap, HashSet};

use crate::tracker::{Item, Key, Tracker};

const FEWEST_TO_SWEEP: usize = 4096;

pub(super) struct KeyNames<K> {
    names: HashMap<K, String>,
    taken: HashSet<String>,
    suffixes: u64,
    sweep_at: usize,
}

impl<K: Key> KeyNames<K> {
    pub(super) fn new() -> Self {
        Self {
            names: HashMap::new(),
            taken: HashSet::new(),
            suffixes: 0,
            sweep_at: FEWEST_TO_SWEEP,
        }
    }

    pub(super) fn name(&mut self, key: Option<&K>) -> Option<String> {
        let key = key?;
        if let Some(name) = self.names.get(key) {
            return Some(name.clone());
        }
        let text = format!("{key:?}");
        let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(&text);
        let mut name = text.to_owned();
        while !self.taken.insert(name.clone()) {
            self.suffixes += 1;
            name = format!("{text}#{}", self.suffixes);
        }
        self.names.insert(key.clone(), name.clone());
        Some(name)
    }

    /// Forgets the keys that are no longer live, if there are enough new ones to pay for looking.
    pub(super) fn sweep(&mut self, tracker: &Tracker<K>) {
        if self.names.len() < self.sweep_at {
            return;
        }
        let transforms = tracker.graph().transforms();
        let (mut live, mut cost) = (HashMap::new(), transforms.len());
        for item in transforms.iter().flat_map(|&id| tracker.items(id)) {
            cost += 1;
            if let Item::Hold { key: Some(key), .. } | Item::Timer { key: Some(key), .. } = item {
                live.extend(self.names.remove_entry(&key));
            }
        }
        self.taken = live.values().cloned().collect();
        self.names = live;
        self.sweep_at = FEWEST_TO_SWEEP.max(2 * cost);
    }
}
