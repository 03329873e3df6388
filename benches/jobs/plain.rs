//! What the plain loops share.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::HashMap;

use crate::input::Input;
use crate::jobs::{BOUND, Digest, MINUTE};

/// A table for each tumbling window of `SIZE` milliseconds that has not expired. An event finds its
/// table by one division by a constant, and the tables' memory is used again.
pub struct Tables<K, A, const SIZE: i64> {
    /// Of the first that is open.
    start: i64,
    open: VecDeque<HashMap<K, A>>,
    spare: Vec<HashMap<K, A>>,
}

impl<K, A, const SIZE: i64> Tables<K, A, SIZE> {
    /// No input has an event before the epoch.
    pub fn new() -> Self {
        Self { start: 0, open: VecDeque::new(), spare: Vec::new() }
    }

    /// The table of the window that has `at`, unless that has expired.
    #[inline]
    pub fn at(&mut self, at: i64) -> Option<&mut HashMap<K, A>> {
        let index = (u64::try_from(at - self.start).ok()? / SIZE as u64) as usize;
        while self.open.len() <= index {
            self.open.push_back(self.spare.pop().unwrap_or_default());
        }
        Some(&mut self.open[index])
    }

    /// Expires the windows that end by `watermark`, and gives `each` their ends and contents.
    #[inline]
    pub fn expire(&mut self, watermark: i64, mut each: impl FnMut(i64, K, A)) {
        while self.start + SIZE <= watermark
            && let Some(mut table) = self.open.pop_front()
        {
            self.start += SIZE;
            for (key, accumulator) in table.drain() {
                each(self.start, key, accumulator);
            }
            self.spare.push(table);
        }
    }
}

/// Keeps an `A` for each key and minute. Takes each event's key, value and time, and the watermark
/// that follows it. `add` and `fire` are given the window's end, and where to put their rows.
#[inline]
pub fn by_minute<K: Hash + Eq, V, A: Default>(
    events: impl Iterator<Item = (K, V, i64, i64)>,
    add: impl Fn(&mut A, V, i64, &mut Digest),
    fire: impl Fn(K, A, i64, &mut Digest),
) -> Digest {
    let (mut tables, mut rows) = (Tables::<K, A, MINUTE>::new(), Digest::default());
    for (key, value, at, watermark) in events {
        if let Some(table) = tables.at(at) {
            add(table.entry(key).or_default(), value, end_of_minute(at), &mut rows);
        }
        tables.expire(watermark, |end, key, all| fire(key, all, end, &mut rows));
    }
    tables.expire(i64::MAX, |end, key, all| fire(key, all, end, &mut rows));
    rows
}

pub fn end_of_minute(at: i64) -> i64 {
    (at / MINUTE + 1) * MINUTE
}

/// Takes each event's key and time, and the watermark that follows it.
#[inline]
pub fn count_keys(events: impl Iterator<Item = (u32, i64, i64)>) -> Digest {
    by_minute(
        events.map(|(key, at, watermark)| (key, (), at, watermark)),
        |count: &mut u64, (), _, _| *count += 1,
        |key, count, end, rows| rows.add([key.into(), end as u64, count]),
    )
}

/// A window that has expired stays so, so this needs no highest time.
pub fn count_by_minute(input: &Input) -> Digest {
    count_keys(input.events.iter().map(|&(sale, at)| (sale.key, at, at - BOUND)))
}
