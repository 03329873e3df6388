//! An event and a tick in one, for a reader that ticks after every event.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Arrival, Partition, Partitions};
use crate::Timestamp;
use crate::source::{Generator, Output, SourceError};

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// The same as [`event`](Self::event) and then [`tick`](Self::tick). Where no clock, jump or
    /// other partition has a part in that, it comes down to the generator's two calls.
    #[inline(always)]
    pub(crate) fn event_and_tick(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Arrival, SourceError> {
        let plain = self.is_plain();
        let member = Self::member_mut(&mut self.slots, partition)?;
        if !plain || member.idle || now > self.now.steady || !member.passes_guard(at) {
            return self.event_then_tick(partition, event, at, now);
        }
        let arrival =
            Arrival { watermark: self.watermark, late: at < self.watermark, outlier: None };
        let mut output = Output::new();
        member.generator.on_event(event, at, None, &mut output);
        self.heed_and_tick(partition, output);
        Ok(arrival)
    }

    /// As [`event_and_tick`](Self::event_and_tick) for each of `events`, which `take` gets with the
    /// watermark from before it. The partition is ranked only once, so this stops after a call that
    /// does more than raise its watermark, and takes nothing if a clock has a part.
    ///
    /// It also stops at an event that is a jump, or is after `latest`, and gives that back.
    #[inline(always)]
    pub(crate) fn events_and_ticks(
        &mut self,
        partition: Partition,
        events: impl Iterator<Item = (E, Timestamp)>,
        latest: Timestamp,
        mut take: impl FnMut(E, Timestamp, Timestamp),
    ) -> Option<(E, Timestamp)>
    where
        E: Sized,
    {
        let plain = self.is_plain();
        let member = Self::member_mut(&mut self.slots, partition);
        let member = member.ok().filter(|member| plain && !member.idle)?;
        let mut guard = member.settled_guard()?;
        let mut declined = None;
        let (counted, mut own) = (&mut self.rankings.counted, member.watermark);
        counted.set(partition.slot, None);
        let others =
            counted.least().map_or(Timestamp::MAX, |least| Timestamp::from_millis(least.0));
        counted.set(partition.slot, Some(own.as_millis()));

        let (floor, mut unusual) = (self.watermark, [None; 2]);
        let is_usual =
            |output: Output| output.idle.is_none() && output.watermark != Some(Timestamp::MAX);
        for (event, at) in events {
            if at > latest || !guard.passes(at) {
                declined = Some((event, at));
                break;
            }
            let (mut first, mut second) = (Output::new(), Output::new());
            member.generator.on_event(&event, at, None, &mut first);
            take(event, at, own.min(others).max(floor));
            if !is_usual(first) {
                unusual[0] = Some(first);
                break;
            }
            own = own.max(first.watermark.unwrap_or(own));
            member.generator.on_tick(None, &mut second);
            if !is_usual(second) {
                unusual[1] = Some(second);
                break;
            }
            own = own.max(second.watermark.unwrap_or(own));
        }
        member.update_guard(guard);
        self.heed(partition, Output { watermark: Some(own), idle: None });
        unusual[0].into_iter().for_each(|output| self.heed_and_tick(partition, output));
        unusual[1].into_iter().for_each(|output| self.heed(partition, output));
        declined
    }

    /// A partition that follows the clock is always listed.
    fn is_plain(&self) -> bool {
        self.listed.is_empty() && self.idle_timeout.is_none()
    }

    fn heed_and_tick(&mut self, partition: Partition, output: Output) {
        self.heed(partition, output);
        if let Ok(member) = Self::member_mut(&mut self.slots, partition) {
            let mut output = Output::new();
            member.generator.on_tick(None, &mut output);
            if output.watermark > Some(member.watermark) || output.idle.is_some() {
                self.heed(partition, output);
            }
        }
    }

    fn event_then_tick(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Arrival, SourceError> {
        self.event(partition, event, at, now).inspect(|_| self.tick(now))
    }

    #[inline(always)]
    fn heed(&mut self, partition: Partition, output: Output) {
        if output != Output::new() {
            self.apply(partition.slot, output);
            self.settle();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Says something at random in both calls, now and then even that it is finished.
    struct Fickle(fastrand::Rng, Timestamp);

    impl Generator for Fickle {
        fn on_event(&mut self, (): &(), at: Timestamp, now: Option<Timestamp>, out: &mut Output) {
            self.1 = at;
            self.on_tick(now, out);
        }

        fn on_tick(&mut self, _: Option<Timestamp>, out: &mut Output) {
            match self.0.u32(..400) {
                0 => out.emit(Timestamp::MAX),
                1..40 => out.mark_idle(),
                40..60 => out.mark_active(),
                60..250 => out.emit(self.1 - Duration::from_millis(self.0.u64(..20))),
                _ => {}
            }
        }
    }

    #[test]
    fn a_stretch_of_events_agrees_with_single_ones() {
        for seed in 0..50 {
            let [stretched, single] = [true, false].map(|stretched| {
                let (mut random, now) = (fastrand::Rng::with_seed(seed), Timestamp::MIN);
                let mut source = Partitions::new().with_max_drift(Duration::from_millis(10));
                let all = [0, 1].map(|id| source.add(id, Fickle(random.fork(), now), now).unwrap());
                let (mut carried, mut states) = (Vec::new(), Vec::new());
                for from in (0..300).step_by(10) {
                    let one = all[random.usize(..2)];
                    let mut events = (from..from + 10).map(|at| ((), Timestamp::from_millis(at)));
                    while let Some(((), at)) = events.next() {
                        carried.extend(
                            source.event_and_tick(one, &(), at, now).map(|it| it.watermark),
                        );
                        if stretched {
                            source.events_and_ticks(
                                one,
                                events.by_ref(),
                                Timestamp::MAX,
                                |(), _, it| carried.push(it),
                            );
                        }
                    }
                    states.push((
                        source.watermark(),
                        source.is_idle(),
                        all.map(|p| source.state(p)),
                    ));
                }
                (carried, states)
            });
            assert_eq!(stretched, single, "seed {seed}");
        }
    }

    #[test]
    fn agrees_with_the_two_calls() {
        for seed in 0..50 {
            let [fused, apart] = [true, false].map(|fused| {
                let (mut random, now) = (fastrand::Rng::with_seed(seed), Timestamp::MIN);
                let mut source = Partitions::new().with_max_drift(Duration::from_millis(10));
                let all =
                    [0, 1, 2].map(|id| source.add(id, Fickle(random.fork(), now), now).unwrap());
                let step = |at| {
                    let (one, at) = (all[random.usize(..3)], Timestamp::from_millis(at));
                    let arrival = match fused {
                        true => source.event_and_tick(one, &(), at, now),
                        false => source.event_then_tick(one, &(), at, now),
                    };
                    (arrival, source.watermark(), source.is_idle(), all.map(|p| source.state(p)))
                };
                (0..300).map(step).collect::<Vec<_>>()
            });
            assert_eq!(fused, apart, "seed {seed}");
        }
    }
}
