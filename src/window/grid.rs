//! Evenly spaced times, on which fixed windows start or end.

use crate::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    period: u64,
    /// The last point at or before the start of time, so that no distance from it is negative.
    first: i64,
    /// 2^64 / `period`, a little under. Every event is placed on a grid, and a division is slow.
    reciprocal: u64,
}

impl Grid {
    /// The times that are a whole number of `period`s, which must be positive, from `origin`.
    pub(super) fn new(origin: i64, period: i64) -> Self {
        let start = Timestamp::MIN.as_millis();
        let (first, period) = (start - (start - origin).rem_euclid(period), period.unsigned_abs());
        Self { period, first, reciprocal: u64::MAX / period }
    }

    pub(super) fn period(self) -> i64 {
        self.period.cast_signed()
    }

    /// The latest point at or before `at`.
    #[inline]
    pub(super) fn floor(self, at: Timestamp) -> i64 {
        let distance = (at.as_millis() - self.first).cast_unsigned();
        // Distances are far below 2^63, so this is the quotient or one less.
        let periods = ((u128::from(distance) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = distance - periods * self.period;
        at.as_millis() - rest.min(rest.wrapping_sub(self.period)).cast_signed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_division() {
        let mut rng = fastrand::Rng::with_seed(1);
        let limit = Timestamp::MAX.as_millis();
        for _ in 0..100_000 {
            let period = (rng.i64(1..=limit) >> rng.u32(..54)).max(1);
            let origin = rng.i64(-limit..=2 * limit);
            let grid = Grid::new(origin, period);
            let point = grid.floor(Timestamp::from_millis(rng.i64(-limit..=limit)));
            for at in [-limit, limit, point - 1, point, point + 1].map(Timestamp::from_millis) {
                let expected = at.as_millis() - (at.as_millis() - origin).rem_euclid(period);
                assert_eq!(grid.floor(at), expected, "{at} on {period} ms from {origin}");
            }
        }
    }
}
