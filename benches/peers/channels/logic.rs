//! The input, the operators' own logic and the records of time, which both executors share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

/// Two for each of two sources. The last has a tenth of the pages, and is then idle.
pub const READERS: usize = 4;
pub const IDLE_READER: usize = READERS - 1;
pub const CAPACITY: usize = 32;
pub const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);
pub const FIRST_WINDOW: i64 = 1000;
pub const SECOND_WINDOW: i64 = 10_000;

const PAGE_MILLIS: i64 = 10;
const DISORDER: i64 = 20;
const USERS: u64 = 1024;
const REGIONS: u64 = 128;

#[derive(Clone, Default)]
pub struct Rows {
    times: Vec<i64>,
    keys: Vec<u64>,
    amounts: Vec<u64>,
}

impl Rows {
    fn with_capacity(rows: usize) -> Self {
        Self {
            times: Vec::with_capacity(rows),
            keys: Vec::with_capacity(rows),
            amounts: Vec::with_capacity(rows),
        }
    }

    fn push(&mut self, time: i64, key: u64, amount: u64) {
        self.times.push(time);
        self.keys.push(key);
        self.amounts.push(amount);
    }

    fn iter(&self) -> impl Iterator<Item = (i64, u64, u64)> {
        let columns = self.times.iter().zip(&self.keys).zip(&self.amounts);
        columns.map(|((&time, &key), &amount)| (time, key, amount))
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The rows for each subtask, of which there is a power of two.
    pub fn shuffle(&self, subtasks: usize) -> Vec<Self> {
        let owner = |key: u64| key as usize & (subtasks - 1);
        let mut sizes = vec![0; subtasks];
        for &key in &self.keys {
            sizes[owner(key)] += 1;
        }
        let mut parts = Vec::from_iter(sizes.into_iter().map(Self::with_capacity));
        for (time, key, amount) in self.iter() {
            parts[owner(key)].push(time, key, amount);
        }
        parts
    }
}

/// Sums by key in tumbling windows.
#[derive(PartialEq)]
pub struct Windows {
    millis: i64,
    /// By the window's last millisecond.
    open: BTreeMap<i64, HashMap<u64, u64, FixedState>>,
}

impl Windows {
    pub fn new(millis: i64) -> Self {
        Self { millis, open: BTreeMap::new() }
    }

    pub fn add(&mut self, rows: &Rows) {
        let mut rows = rows.iter().peekable();
        while let Some(&(time, ..)) = rows.peek() {
            let start = time - time.rem_euclid(self.millis);
            let sums = self.open.entry(start + self.millis - 1).or_default();
            let times = start..start + self.millis;
            while let Some((_, key, amount)) = rows.next_if(|row| times.contains(&row.0)) {
                *sums.entry(key).or_default() += amount;
            }
        }
    }

    /// The sums that `watermark` has passed, keyed by region, for each subtask. With none, no parts.
    pub fn close(&mut self, watermark: i64, subtasks: usize) -> Vec<Rows> {
        let mut closed = Rows::default();
        while let Some(window) = self.open.first_entry().filter(|it| *it.key() < watermark) {
            let (last, sums) = window.remove_entry();
            for (key, sum) in sums {
                closed.push(last, key / 8 % REGIONS, sum);
            }
        }
        if closed.is_empty() { Vec::new() } else { closed.shuffle(subtasks) }
    }

    pub fn save(&self) -> Vec<u8> {
        bincode::serialize(&self.open).unwrap()
    }
}

pub struct Input {
    pub subtasks: usize,
    /// By reader. Each page raises its reader's watermark.
    pub pages: [Vec<Rows>; READERS],
    /// The pause before each page, if the readers do not go as fast as they can.
    pub pace: Option<Duration>,
}

impl Input {
    pub fn new(subtasks: usize, rows: usize, pages: usize, pace: Option<Duration>) -> Arc<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut page = |number: usize| {
            let (start, mut page) = (number as i64 * PAGE_MILLIS, Rows::with_capacity(rows));
            for _ in 0..rows {
                let time = start + random.i64(-DISORDER..PAGE_MILLIS);
                page.push(time, random.u64(..USERS), random.u64(1..100));
            }
            page
        };
        let pages = std::array::from_fn(|reader| {
            let count = if reader == IDLE_READER { pages / 10 } else { pages };
            (0..count).map(&mut page).collect()
        });
        Arc::new(Self { subtasks, pages, pace })
    }

    pub fn rows(&self) -> usize {
        self.pages.iter().flatten().map(|page| page.keys.len()).sum()
    }

    /// Waits until page `number` is there.
    pub async fn arrival(&self, began: Instant, number: usize) {
        if let Some(pace) = self.pace {
            tokio::time::sleep_until((began + pace * number as u32).into()).await;
        }
    }
}

pub fn watermark_after(page: usize) -> i64 {
    (page as i64 + 1) * PAGE_MILLIS - DISORDER
}

pub struct Outcome {
    pub totals: Windows,
    /// By reader and page, when it began to send that page and its watermark.
    pub advanced: Vec<Vec<Instant>>,
    /// Each watermark that the sink had, and when.
    pub heard: Vec<(i64, Instant)>,
}

impl Outcome {
    /// For each page, the µs from when the last reader had passed it until the sink had.
    pub fn delays(&self) -> Vec<f64> {
        let delay = |page: usize| {
            let passed = self.advanced.iter().filter_map(|reader| reader.get(page)).max().unwrap();
            let heard =
                self.heard.partition_point(|(watermark, _)| *watermark < watermark_after(page));
            self.heard[heard].1.duration_since(*passed).as_secs_f64() * 1e6
        };
        (0..self.advanced[0].len()).map(delay).collect()
    }
}
