//! How far behind the events of a log came, in memory that does not grow with the log.

use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;

use crate::millis::{DAY, HOUR, MINUTE, SECOND};

/// Up to each length, the step to which lateness is rounded up.
const STEPS: [(u64, u64); 5] = [
    (10 * SECOND, 1),
    (3 * HOUR, SECOND),
    (7 * DAY, MINUTE),
    (400 * DAY, HOUR),
    (10_000 * DAY, DAY),
];

/// The bounds that people choose.
const ROUND: [(u64, &[u64]); 5] = [
    (1, &[1, 2, 5, 10, 20, 50, 100, 200, 500]),
    (SECOND, &[1, 2, 5, 15, 30]),
    (MINUTE, &[1, 2, 5, 15, 30]),
    (HOUR, &[1, 2, 4, 8, 12]),
    (DAY, &[1, 2, 4, 7, 14, 30, 90, 180, 365]),
];

/// An event is behind under bound B if its lateness exceeds B. Rounding lateness up to the next
/// step or listed bound changes no such answer, so the counts are exact at all of those.
#[derive(Debug)]
pub struct Histogram {
    listed: Vec<u64>,
    /// Events by rounded lateness in milliseconds, except those with none.
    counts: HashMap<u64, u64>,
    pub events: u64,
}

impl Histogram {
    pub fn new(listed: &[Duration]) -> Self {
        let listed = listed.iter().copied().map(millis).sorted().collect();
        Self { listed, counts: HashMap::default(), events: 0 }
    }

    pub fn record(&mut self, lateness: Duration) {
        self.events += 1;
        if !lateness.is_zero() {
            let lateness = millis(lateness);
            let stepped = match STEPS.iter().find(|&&(longest, _)| lateness <= longest) {
                Some(&(_, step)) => lateness.next_multiple_of(step),
                None => lateness.div_ceil(DAY).next_power_of_two() * DAY,
            };
            let listed = self.listed.get(self.listed.partition_point(|&bound| bound < lateness));
            let rounded = listed.map_or(stepped, |&bound| bound.min(stepped));
            *self.counts.entry(rounded).or_default() += 1;
        }
    }

    /// How many events fall behind the watermark under `bound`.
    pub fn behind(&self, bound: Duration) -> u64 {
        self.counts.iter().filter(|it| *it.0 > millis(bound)).map(|(_, count)| count).sum()
    }

    /// The smallest bound that leaves at most `allowed` events behind.
    pub fn smallest_bound(&self, allowed: u64) -> Duration {
        self.curve().find(|&(_, behind)| behind <= allowed).map_or(Duration::ZERO, |step| step.0)
    }

    /// Zero, and up to ten round bounds: from one that most stragglers miss to one that all meet.
    pub fn round_bounds(&self) -> Vec<Duration> {
        let stragglers = self.behind(Duration::ZERO);
        let (low, high) = (self.smallest_bound(stragglers * 3 / 4), self.smallest_bound(0));
        let round = ROUND.iter().flat_map(|(unit, counts)| counts.iter().map(move |n| n * unit));
        let round: Vec<_> = round.map(Duration::from_millis).collect();
        let first = round.partition_point(|&bound| bound <= low).saturating_sub(1);
        let last = round.partition_point(|&bound| bound < high).min(round.len() - 1);
        let useful = if stragglers == 0 { &[] } else { &round[first..=last] };
        let mut bounds = vec![Duration::ZERO];
        bounds.extend(useful.iter().rev().step_by(useful.len().div_ceil(10).max(1)).rev());
        bounds
    }

    /// Each bound at which the count behind drops, with that count, starting from zero.
    pub fn curve(&self) -> impl Iterator<Item = (Duration, u64)> {
        let steps = self.counts.iter().chain([(&0, &0)]).sorted();
        steps.scan(self.behind(Duration::ZERO), |behind, (&lateness, count)| {
            *behind -= count;
            Some((Duration::from_millis(lateness), *behind))
        })
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lengths() -> impl Strategy<Value = Vec<Duration>> {
        let length = (0..54_u32).prop_flat_map(|bits| 0..=1_u64 << bits);
        prop::collection::vec(length.prop_map(Duration::from_millis), 0..40)
    }

    proptest! {
        #[test]
        fn counts_are_exact_at_every_bound_shown(all in lengths(), listed in lengths(), allowed in 0..9_u64) {
            let mut histogram = Histogram::new(&listed);
            all.iter().for_each(|&lateness| histogram.record(lateness));
            let behind = |bound| all.iter().filter(|&&lateness| lateness > bound).count() as u64;
            let smallest = histogram.smallest_bound(allowed);
            for bound in [listed, histogram.round_bounds(), vec![smallest]].concat() {
                prop_assert_eq!(histogram.behind(bound), behind(bound));
                prop_assert_eq!(behind(bound) <= allowed, bound >= smallest);
            }
        }
    }
}
