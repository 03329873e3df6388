//! An event and a tick in one, for a reader that ticks after every event.
//!
//! An event is *usual* if no clock, jump, idleness or other partition has a part in those two calls.
//! They then come down to the generator's two.

use std::fmt::Debug;
use std::hash::Hash;

use super::{Arrival, Member, Partition, Partitions};
use crate::Timestamp;
use crate::source::guard::Settled;
use crate::source::{Generator, Output};

/// Why a stretch of usual events ended before its events did.
enum Unusual<I> {
    /// It has not been taken.
    Event(I),
    /// What the generator said of the last event, which has yet to have its periodic call.
    OnEvent(Output),
    OnTick(Output),
}

/// What a stretch of one partition's events changes or needs, in a form that can stay in registers.
struct Stretch {
    guard: Settled,
    latest: Timestamp,
    /// The partition's watermark.
    own: Timestamp,
    /// The least among the other partitions that count.
    others: Timestamp,
    /// The source's, before the stretch.
    floor: Timestamp,
}

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// The same as [`event`](Self::event) and then [`tick`](Self::tick).
    #[cfg(feature = "kafka")]
    #[inline(always)]
    pub(crate) fn event_and_tick(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Arrival, crate::source::SourceError> {
        self.see_clock(now);
        if let Some(arrival) = self.usual_event_and_tick(partition, event, at) {
            return Ok(arrival);
        }
        let arrival = self.event(partition, event, at, now)?;
        self.tick(now);
        Ok(arrival)
    }

    /// For a usual event, the same as [`event`](Self::event) and then [`tick`](Self::tick) while the
    /// clock stands still. For any other it does nothing.
    #[inline(always)]
    pub(crate) fn usual_event_and_tick(
        &mut self,
        partition: Partition,
        event: &E,
        at: Timestamp,
    ) -> Option<Arrival> {
        let arrival = Arrival::new(at, self.watermark, None);
        let member = self.usual_member(partition)?;
        if !member.passes_guard(at) {
            return None;
        }
        let mut output = Output::new();
        member.generator.on_event(event, at, None, &mut output);
        if output != Output::new() {
            self.heed_and_tick(partition, output);
            return Some(arrival);
        }
        member.generator.on_tick(None, &mut output);
        if !only_raises(output) {
            self.heed(partition, output);
        } else if let Some(watermark) = output.watermark.filter(|it| *it > member.watermark) {
            self.raise(partition.slot, watermark);
        }
        Some(arrival)
    }

    /// As [`usual_event_and_tick`](Self::usual_event_and_tick) for each of `events`, which `view`
    /// shows, and `take` gets with the watermark from before it. The partition is ranked only once,
    /// so this stops after a call that does more than raise its watermark.
    ///
    /// It also stops at an event that is a jump, or is after `latest`, and gives that back.
    #[inline(always)]
    pub(crate) fn usual_events_and_ticks<I>(
        &mut self,
        partition: Partition,
        latest: Timestamp,
        events: impl Iterator<Item = I>,
        view: impl Fn(&I) -> (&E, Timestamp),
        take: impl FnMut(I, Timestamp),
    ) -> Option<I> {
        let member = self.usual_member(partition)?;
        let (guard, own) = (member.settled_guard()?, member.watermark);
        let others = self.least_but(partition.slot, own);
        let mut stretch = Stretch { guard, latest, own, others, floor: self.watermark };

        let member = self.slots[partition.slot].as_mut()?;
        let unusual = stretch.run(&mut member.generator, events, view, take);
        member.update_guard(stretch.guard);
        if stretch.own > own {
            self.raise(partition.slot, stretch.own);
        }
        match unusual? {
            Unusual::Event(event) => return Some(event),
            Unusual::OnEvent(output) => self.heed_and_tick(partition, output),
            Unusual::OnTick(output) => self.heed(partition, output),
        }
        None
    }

    /// The partition, if only its guard could make its next event unusual.
    #[inline(always)]
    fn usual_member(&mut self, partition: Partition) -> Option<&mut Member<P, G>> {
        // A partition that follows the clock is always listed.
        if !self.listed.is_empty() || self.overdue().is_some() {
            return None;
        }
        let member = Self::member_mut(&mut self.slots, partition).ok()?;
        let has_been_heard = self.idle_timeout.is_none() || member.is_undated;
        (has_been_heard && !member.idle).then_some(member)
    }

    #[inline(never)]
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

    #[inline(never)]
    fn heed(&mut self, partition: Partition, output: Output) {
        self.apply(partition.slot, output);
        self.settle();
    }
}

impl Stretch {
    #[inline(always)]
    fn run<E: ?Sized, I>(
        &mut self,
        generator: &mut impl Generator<E>,
        events: impl Iterator<Item = I>,
        view: impl Fn(&I) -> (&E, Timestamp),
        mut take: impl FnMut(I, Timestamp),
    ) -> Option<Unusual<I>> {
        let mut carried = self.own.min(self.others).max(self.floor);
        for event in events {
            let (value, at) = view(&event);
            if at > self.latest || !self.guard.passes(at) {
                return Some(Unusual::Event(event));
            }
            let (mut on_event, mut on_tick) = (Output::new(), Output::new());
            generator.on_event(value, at, None, &mut on_event);
            take(event, carried);
            if !only_raises(on_event) {
                return Some(Unusual::OnEvent(on_event));
            }
            self.own = self.own.max(on_event.watermark.unwrap_or(self.own));
            generator.on_tick(None, &mut on_tick);
            if !only_raises(on_tick) {
                return Some(Unusual::OnTick(on_tick));
            }
            self.own = self.own.max(on_tick.watermark.unwrap_or(self.own));
            carried = self.own.min(self.others).max(self.floor);
        }
        None
    }
}

#[inline(always)]
fn only_raises(output: Output) -> bool {
    output.idle.is_none() && output.watermark != Some(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::time::Duration;

    use super::*;
    use crate::{Clock, ManualClock};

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

    type Source = Partitions<u32, Fickle>;

    #[derive(Clone, Copy, PartialEq)]
    enum Way {
        Apart,
        Fused,
        Stretched,
    }

    /// Pushes events at `times`, and returns the watermarks that they carry.
    fn push(source: &mut Source, way: Way, one: Partition, times: Range<i64>) -> Vec<Timestamp> {
        let (mut times, mut carried) = (times.map(Timestamp::from_millis), Vec::new());
        while let Some(at) = times.next() {
            let usual = (way != Way::Apart).then(|| source.usual_event_and_tick(one, &(), at));
            let arrival = usual.flatten().or_else(|| {
                let arrival = source.event(one, &(), at, Timestamp::MIN).ok()?;
                source.date_at_next_reading(one);
                source.tick(Timestamp::MIN);
                Some(arrival)
            });
            carried.extend(arrival.map(|arrival| arrival.watermark()));
            if way == Way::Stretched {
                let take = |_, watermark| carried.push(watermark);
                source.usual_events_and_ticks(
                    one,
                    Timestamp::MAX,
                    &mut times,
                    |at| (&(), *at),
                    take,
                );
            }
        }
        carried
    }

    #[test]
    fn usual_events_and_stretches_agree_with_the_two_calls() {
        for seed in 0..200 {
            let [apart, fused, stretched] = [Way::Apart, Way::Fused, Way::Stretched].map(|way| {
                let mut random = fastrand::Rng::with_seed(seed);
                let manual = ManualClock::new(Timestamp::from_millis(0));
                let (clock, mut source) = (Clock::from(manual.clone()), Source::new());
                if random.bool() {
                    source = source.with_max_drift(Duration::from_millis(10));
                }
                if random.bool() {
                    source = source.with_idle_timeout(Duration::from_millis(4));
                }
                let now = source.read_clock(&clock);
                let mut add = |id| source.add(id, Fickle(random.fork(), now), now).unwrap();
                let all = [add(0), add(1), add(2)];
                let round = |from| {
                    if random.bool() {
                        manual.advance(Duration::from_millis(random.u64(..4)));
                        source.read_clock(&clock);
                    }
                    let carried = push(&mut source, way, all[random.usize(..3)], from..from + 5);
                    (carried, source.watermark(), source.is_idle(), all.map(|it| source.state(it)))
                };
                (0..300).step_by(5).map(round).collect::<Vec<_>>()
            });
            assert_eq!(fused, apart, "seed {seed}");
            assert_eq!(stretched, apart, "seed {seed}");
        }
    }
}
