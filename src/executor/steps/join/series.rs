//! One key's values, in order of time.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::Timestamp;

/// A chunk that grows longer is split, so that no change moves many values.
const LONGEST_CHUNK: usize = 64;

type Chunk<T> = SmallVec<[(Timestamp, T); 1]>;

/// Values of one time are in the order in which they came. Most keys have one, which is kept inline.
pub(super) struct Series<T> {
    /// None of them is empty.
    #[allow(
        clippy::box_collection,
        reason = "few keys have any, and a pointer keeps the rest small"
    )]
    earlier: Option<Box<VecDeque<Chunk<T>>>>,
    /// It is empty only if the whole series is.
    last: Chunk<T>,
}

impl<T> Default for Series<T> {
    fn default() -> Self {
        Self { earlier: None, last: Chunk::new() }
    }
}

impl<T> Series<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.last.is_empty()
    }

    /// Chunks are numbered from the earliest.
    #[inline]
    fn chunk(&self, number: usize) -> &Chunk<T> {
        self.earlier.as_ref().and_then(|earlier| earlier.get(number)).unwrap_or(&self.last)
    }

    #[inline]
    fn chunk_mut(&mut self, number: usize) -> &mut Chunk<T> {
        self.earlier.as_mut().and_then(|earlier| earlier.get_mut(number)).unwrap_or(&mut self.last)
    }

    fn last_number(&self) -> usize {
        self.earlier.as_ref().map_or(0, |earlier| earlier.len())
    }

    /// The chunk and index of the first value whose time is not `is_before`, or of the end.
    #[inline]
    fn find(&self, is_before: impl Fn(Timestamp) -> bool) -> (usize, usize) {
        let is_wholly_before = |chunk: &Chunk<T>| chunk.last().is_some_and(|it| is_before(it.0));
        let number = self.earlier.as_ref().map_or(0, |it| it.partition_point(is_wholly_before));
        (number, self.chunk(number).partition_point(|(at, _)| is_before(*at)))
    }

    #[inline]
    pub(super) fn insert(&mut self, at: Timestamp, value: T) {
        let (number, index) = self.find(|other| other <= at);
        let chunk = self.chunk_mut(number);
        chunk.insert(index, (at, value));
        if chunk.len() > LONGEST_CHUNK {
            self.split(number);
        }
    }

    fn split(&mut self, number: usize) {
        let first_half = self.chunk_mut(number).drain(..LONGEST_CHUNK / 2).collect();
        self.earlier.get_or_insert_default().insert(number, first_half);
    }

    /// Takes out the first value that is at `at` or later. There must be one.
    #[inline]
    pub(super) fn remove_first_from(&mut self, at: Timestamp) -> T {
        let is_at_front = self.chunk(0)[0].0 >= at;
        let (number, index) = if is_at_front { (0, 0) } else { self.find(|other| other < at) };
        let (_, value) = self.chunk_mut(number).remove(index);
        if self.chunk(number).is_empty() {
            self.remove_chunk(number);
        }
        value
    }

    /// Takes out the values before `time`, but for the last of them.
    pub(super) fn remove_outdated(&mut self, time: Timestamp) {
        let (number, index) = match self.find(|at| at < time) {
            (0, 0) => return,
            (number, 0) => (number - 1, self.chunk(number - 1).len() - 1),
            (number, index) => (number, index - 1),
        };
        self.chunk_mut(number).drain(..index);
        for _ in 0..number {
            self.remove_chunk(0);
        }
    }

    fn remove_chunk(&mut self, number: usize) {
        let Some(mut earlier) = self.earlier.take() else {
            drop(mem::take(&mut self.last));
            return;
        };
        if earlier.remove(number).is_none() {
            self.last = earlier.pop_back().unwrap_or_default();
        }
        self.earlier = (!earlier.is_empty()).then_some(earlier);
    }

    #[inline]
    pub(super) fn for_each_within(
        &mut self,
        times: RangeInclusive<Timestamp>,
        mut visit: impl FnMut(Timestamp, &mut T),
    ) {
        let (first, mut start) = self.find(|at| at < *times.start());
        for number in first..=self.last_number() {
            for (at, value) in &mut self.chunk_mut(number)[mem::take(&mut start)..] {
                if *at > *times.end() {
                    return;
                }
                visit(*at, value);
            }
        }
    }

    /// The last value that is at `at` or earlier.
    #[inline]
    pub(super) fn as_of(&self, at: Timestamp) -> Option<&T> {
        let found = match self.find(|other| other <= at) {
            (0, 0) => None,
            (number, 0) => self.chunk(number - 1).last(),
            (number, index) => self.chunk(number).get(index - 1),
        };
        found.map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &(Timestamp, T)> {
        (0..=self.last_number()).flat_map(|number| self.chunk(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_sorted_list_as_it_grows_and_empties() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut series, mut model) = (Series::default(), Vec::<(Timestamp, u32)>::new());
        for step in 0..12_000 {
            let [at, other] = [(); 2].map(|()| Timestamp::from_millis(random.i64(0..120)));
            let up_to = model.partition_point(|it| it.0 <= at);
            assert_eq!(series.as_of(at), model[..up_to].last().map(|it| &it.1));
            let mut within = Vec::new();
            series.for_each_within(at..=other, |at, value| within.push((at, *value)));
            assert!(within.iter().eq(model.iter().filter(|it| (at..=other).contains(&it.0))));

            if step / 500 % 3 == 0 {
                series.insert(at, step);
                model.insert(up_to, (at, step));
            } else if step % 200 == 0 {
                series.remove_outdated(at);
                model.drain(..model.partition_point(|it| it.0 < at).saturating_sub(1));
            } else if let Some(&(last, _)) = model.last() {
                let index = model.partition_point(|it| it.0 < at.min(last));
                assert_eq!(series.remove_first_from(at.min(last)), model.remove(index).1);
            }
            assert!(series.iter().eq(&model) && series.is_empty() == model.is_empty());
        }
    }
}
