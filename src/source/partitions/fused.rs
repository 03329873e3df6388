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

/// What came of a stretch of events.
pub(crate) struct Stretched<I> {
    /// How many of those that were taken were late.
    pub(crate) late: u64,
    /// The event that ended it, which has not been taken.
    pub(crate) unusual: Option<I>,
}

/// What a stretch of one partition's events needs and changes, in a form that can stay in registers.
#[derive(Clone, Copy)]
struct Stretch {
    guard: Settled,
    latest: Timestamp,
    /// The least watermark among the other partitions that count.
    others: Timestamp,
    /// The partition's watermark.
    own: Timestamp,
    /// The source's.
    carried: Timestamp,
    late: u64,
}

/// Why a stretch ended.
enum Ending<I> {
    NoMoreEvents,
    Event(I),
    /// What the generator said of the last event, which has yet to have its periodic call.
    OnEvent(Output),
    OnTick(Output),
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
        if !only_raises(output.watermark, output.idle) {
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
        events: &mut impl Iterator<Item = I>,
        view: impl Fn(&I) -> (&E, Timestamp),
        take: impl FnMut(I, Timestamp),
    ) -> Stretched<I> {
        let mut stretched = Stretched { late: 0, unusual: None };
        let Some(stretch) = self.begin_stretch(partition, latest) else { return stretched };
        let Some(member) = &mut self.slots[partition.slot] else { return stretched };
        let (stretch, ending) = stretch.run(&mut member.generator, events, view, take);
        member.update_guard(stretch.guard);
        if stretch.own > member.watermark {
            self.raise(partition.slot, stretch.own);
        }
        stretched.late = stretch.late;
        match ending {
            Ending::NoMoreEvents => {}
            Ending::Event(event) => stretched.unusual = Some(event),
            Ending::OnEvent(output) => self.heed_and_tick(partition, output),
            Ending::OnTick(output) => self.heed(partition, output),
        }
        stretched
    }

    fn begin_stretch(&mut self, partition: Partition, latest: Timestamp) -> Option<Stretch> {
        let member = self.usual_member(partition)?;
        let (guard, own) = (member.settled_guard()?, member.watermark);
        let others = self.least_but(partition.slot, own);
        Some(Stretch { guard, latest, others, own, carried: self.watermark, late: 0 })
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
    /// It is a function of its own so that the compiler knows that nothing else reaches the generator.
    #[inline(never)]
    fn run<E: ?Sized, I>(
        self,
        generator: &mut impl Generator<E>,
        events: &mut impl Iterator<Item = I>,
        view: impl Fn(&I) -> (&E, Timestamp),
        mut take: impl FnMut(I, Timestamp),
    ) -> (Self, Ending<I>) {
        let mut stretch = self;
        // It only rises, so it is worked out again only for an event that is beyond it.
        let mut ceiling = Timestamp::MIN;
        for event in events {
            let (value, at) = view(&event);
            if at > ceiling {
                std::hint::cold_path();
                ceiling = stretch.guard.ceiling().min(stretch.latest);
                if at > ceiling {
                    return (stretch, Ending::Event(event));
                }
            }
            stretch.guard.trust(at);

            let mut output = Output::new();
            generator.on_event(value, at, None, &mut output);
            take(event, stretch.carried);
            stretch.late += u64::from(at < stretch.carried);
            let Output { watermark, idle } = output;
            if !stretch.raise(watermark, idle) {
                return (stretch, Ending::OnEvent(Output { watermark, idle }));
            }

            let mut output = Output::new();
            generator.on_tick(None, &mut output);
            let Output { watermark, idle } = output;
            if !stretch.raise(watermark, idle) {
                return (stretch, Ending::OnTick(Output { watermark, idle }));
            }
        }
        (stretch, Ending::NoMoreEvents)
    }

    /// Heeds what the generator said if that only raises its watermark, and says whether it did.
    #[inline(always)]
    fn raise(&mut self, watermark: Option<Timestamp>, idle: Option<bool>) -> bool {
        if !only_raises(watermark, idle) {
            return false;
        }
        if let Some(watermark) = watermark {
            self.own = self.own.max(watermark);
            self.carried = self.carried.max(watermark.min(self.others));
        }
        true
    }
}

#[inline(always)]
fn only_raises(watermark: Option<Timestamp>, idle: Option<bool>) -> bool {
    idle.is_none() && watermark != Some(Timestamp::MAX)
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
