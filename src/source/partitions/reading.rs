//! The clock, and the reading time in which silence is measured.
//!
//! Reading a real clock costs more than the rest of an event. So a reader whose only use for it is
//! the idle timeout may leave events undated. They count as having come at its next reading, which
//! can make a partition idle later than it would be, and never sooner.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Partition, Partitions};
use crate::source::{Generator, Guard};
use crate::{Clock, Timestamp};

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// The `now` to pass to the other calls: the [steady](Clock::steady) reading of `clock`, so that
    /// setting the clock idles no partition and keeps none from idling. It also notes what the
    /// clock itself reads, for the guard and the generators that compare that with timestamps.
    pub fn read_clock(&mut self, clock: &Clock) -> Timestamp {
        let (wall, steady) = clock.read();
        self.now.stepped = wall.as_millis() - steady.as_millis();
        self.reads_real_clock = clock.is_real();
        let has_moved = steady > self.now.steady;
        self.see_clock(steady);
        if has_moved {
            self.date_events();
        }
        if self.ids.is_empty() {
            self.empty_since.get_or_insert(self.reading);
        }
        steady
    }

    pub(super) fn see_clock(&mut self, now: Timestamp) {
        if now > self.now.steady {
            if !self.all_paused {
                self.reading += now.as_millis() - self.now.steady.as_millis();
            }
            self.now.steady = now;
        }
    }

    /// Whether [`read_clock`](Self::read_clock) must come before each event. A manual clock is
    /// cheap to read, and a test may move it far between two readings.
    #[inline(always)]
    pub(crate) fn needs_time_of_events(&self) -> bool {
        self.follows_clock()
            || self.guard.as_ref().is_some_and(Guard::needs_clock)
            || (self.idle_timeout.is_some() && !self.reads_real_clock)
    }

    /// Says that `partition` has had an event, for which the clock may not have been read.
    pub(crate) fn date_at_next_reading(&mut self, partition: Partition) {
        if self.idle_timeout.is_some()
            && let Ok(member) = Self::member_mut(&mut self.slots, partition)
            && !member.is_undated
        {
            member.is_undated = true;
            self.undated.push(partition);
        }
    }

    fn date_events(&mut self) {
        while let Some(partition) = self.undated.pop() {
            let Ok(member) = Self::member_mut(&mut self.slots, partition) else { continue };
            member.is_undated = false;
            if self.reads_real_clock {
                member.restart_silence(self.reading);
                self.rank(partition.slot);
            }
        }
        self.rankings.silent.least();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::source::{External, PartitionState};

    #[test]
    fn an_undated_event_counts_as_having_come_at_the_next_reading() {
        let (clock, timeout) = (Clock::system(), Duration::from_millis(1));
        let mut source: Partitions<_, _> = Partitions::new().with_idle_timeout(timeout);
        let start = source.read_clock(&clock);
        let both = ["heard", "silent"].map(|name| source.add(name, External, start).unwrap());
        assert!(!source.needs_time_of_events());
        source.event(both[0], &(), start, start).unwrap();
        source.date_at_next_reading(both[0]);

        while clock.steady() <= start + timeout {
            std::thread::yield_now();
        }
        let now = source.read_clock(&clock);
        source.tick(now);
        assert_eq!(both.map(|it| source.state(it)), [PartitionState::Active, PartitionState::Idle]);
        assert_eq!(source.next_deadline(), Some(now + 2 * timeout));
    }
}
