//! Random jobs with several sources, deferred events, holds, both kinds of timer and crashes. Their
//! results depend on timing, so what is checked is the rule of time, at every step, and that each
//! event comes out once.

use std::sync::mpsc::channel;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use waterline::executor::{BoxError, Context, Event, Job, SourceOptions, Stream, Transform};
use waterline::source::BoundedOutOfOrderness;
use waterline::{ManualClock, Shutdown, TimeDomain, Timer, Timestamp};

use super::support::{Memory, Published, crash};
use crate::random::seeds;
use crate::support::{ms, span};
use crate::unions::Vigilant;

const EVENTS: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Parcel {
    id: u32,
    /// As its source found it.
    was_on_time: bool,
}

/// Passes each event on once: at once, after deferring it, or from a timer of either domain.
struct Delay {
    salt: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Waiting {
    /// The key's input watermark at its last call.
    input: Option<Timestamp>,
    /// These have been deferred, and may pass once a processing timer has run.
    deferred: Vec<(u32, bool)>,
    /// By the id of their timer.
    kept: Vec<(u32, Parcel, Timestamp)>,
    timers: u32,
}

impl Waiting {
    fn see(&mut self, input: Timestamp) {
        assert!(self.input <= Some(input), "the watermark went back from {:?}", self.input);
        self.input = Some(input);
    }
}

impl Transform for Delay {
    type Key = u64;
    type Input = Parcel;
    type Output = Parcel;
    type State = Waiting;

    fn key(&self, parcel: &Parcel) -> u64 {
        Rng::with_seed(self.salt ^ u64::from(parcel.id)).u64(..6)
    }

    fn on_event(
        &self,
        event: &Event<Parcel>,
        state: &mut Option<Waiting>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (parcel, at, state) = (*event.value(), event.at(), state.get_or_insert_default());
        state.see(cx.input_watermark());
        assert!(event.watermark() >= cx.input_watermark(), "{event:?} came behind the watermark");
        assert!(!parcel.was_on_time || !event.is_late(), "{event:?} has become late");

        let mut random = Rng::with_seed(self.salt.wrapping_mul(31) ^ u64::from(parcel.id));
        let soon = Timer::processing(cx.processing_time() + span(random.u64(..5)));
        let timer = match random.u8(..8) {
            0 => {
                match state.deferred.iter().find(|(id, _)| *id == parcel.id) {
                    Some((_, true)) => cx.emit(parcel, at),
                    Some((_, false)) => cx.defer(),
                    None => {
                        state.deferred.push((parcel.id, false));
                        cx.set_timer(soon);
                        cx.defer();
                    }
                }
                return Ok(());
            }
            1 => soon,
            2 | 3 => Timer::event(at + span(random.u64(..40))),
            _ => {
                cx.emit(parcel, at);
                return Ok(());
            }
        };
        state.timers += 1;
        state.kept.push((state.timers, parcel, at));
        cx.set_timer(timer.with_id(state.timers).with_output(at));
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Waiting>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let state = state.as_mut().expect("a key with a timer has state");
        state.see(cx.input_watermark());
        if timer.domain() == TimeDomain::Event {
            assert!(timer.at() < cx.input_watermark(), "{timer:?} ran early");
        }
        match state.kept.iter().position(|kept| kept.0 == timer.id()) {
            Some(place) => {
                let (_, parcel, at) = state.kept.swap_remove(place);
                cx.emit(parcel, at);
            }
            None => state.deferred.iter_mut().for_each(|(_, may_pass)| *may_pass = true),
        }
        Ok(())
    }
}

/// Adds random steps over `streams`. Each stream comes with how many copies it has of each source.
fn add_steps(
    job: &mut Job,
    mut streams: Vec<(Stream<Parcel>, Vec<usize>)>,
    seed: u64,
) -> Vec<(Stream<Parcel>, Vec<usize>)> {
    let mut random = Rng::with_seed(seed);
    for step in 0..6 {
        let (mut input, mut copies) = streams[random.usize(..streams.len())].clone();
        let (other, other_copies) = &streams[random.usize(..streams.len())];
        if random.u8(..3) > 0 && copies.iter().chain(other_copies).sum::<usize>() <= 4 {
            input = input.union(other);
            copies = copies.iter().zip(other_copies).map(|(one, other)| one + other).collect();
        }
        let name = format!("step {step}");
        let output = match random.u8(..5) {
            0 => job.map(&name, &input, |parcel| *parcel),
            1 => job.in_order(&name, &input),
            _ => job.saved_transform(&name, &input, Delay { salt: random.u64(..) }),
        };
        job.sink(&format!("{name} watched"), &output, Vigilant::new(channel().0));
        streams.push((output, copies));
    }
    streams
}

fn log(source: u32, bound: i64, random: &mut Rng) -> Vec<(Parcel, Timestamp)> {
    let mut watermark = i64::MIN;
    let event = |n| {
        let at = 3 * i64::from(n) - if random.u8(..4) == 0 { random.i64(0..60) } else { 0 };
        let parcel = Parcel { id: source * EVENTS + n, was_on_time: at >= watermark };
        watermark = watermark.max(at - bound);
        (parcel, ms(at))
    };
    (0..EVENTS).map(event).collect()
}

fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let (sources, bound) = (random.usize(1..4), random.u64(..20));
    let logs: Vec<_> = (0..sources).map(|it| log(it as u32, bound as i64, &mut random)).collect();
    let outputs: Vec<_> = (0..6).map(|_| Published::new()).collect();
    let (storage, clock, mut restores) = (Memory::default(), ManualClock::new(ms(0)), 0);
    loop {
        let mut checkpoints = storage.open();
        restores += usize::from(checkpoints.newest().is_some());
        if random.bool() {
            checkpoints = checkpoints.every(Duration::ZERO);
        }
        let mut job = Job::with_checkpoints(checkpoints)
            .threads(random.usize(1..5))
            .bundle_size([1, 5, 16_384][random.usize(..3)])
            .queue_capacity(random.usize(1..4))
            .retries(random.u32(..2));
        let (mut feeds, mut streams) = (Vec::new(), Vec::new());
        for (source, log) in logs.iter().enumerate() {
            let (name, generator) = (source.to_string(), BoundedOutOfOrderness::new(span(bound)));
            let (feed, stream) = job.saved_source(&name, generator, SourceOptions::new());
            feeds.push((feed, log));
            streams
                .push((stream, (0..sources).map(|other| usize::from(other == source)).collect()));
        }
        let streams = add_steps(&mut job, streams, seed).split_off(sources);
        for (place, (output, (stream, _))) in outputs.iter().zip(&streams).enumerate() {
            output.attach(&mut job, &format!("sink {place}"), stream);
        }

        let running = job.start_with(|engine| Ok(engine.clock(clock.clone()))).unwrap();
        for _ in 0..random.usize(..60) {
            let Some(place) = random.choice(0..feeds.len()) else { break };
            let (feed, log) = &mut feeds[place];
            let from = feed.position().unwrap_or(0);
            let to = log.len().min(from + random.usize(..10));
            if feed.push_all_at(log[from..to].iter().copied(), to).is_err() {
                panic!("seed {seed}: {:?}", running.join(Shutdown::Wait));
            }
            if to == log.len() {
                feeds.swap_remove(place).0.close();
            }
            match random.u8(..12) {
                0 => drop(running.handle().checkpoint()),
                1 | 2 => running.handle().request_checkpoint(),
                3 => drop(running.handle().settle()),
                4..8 => clock.advance(span(2)),
                _ => {}
            }
        }
        if !feeds.is_empty() || random.bool() {
            crash(running, feeds);
            continue;
        }

        // Each of the six steps can delay an event once more.
        for _ in 0..20 {
            clock.advance(span(5));
            let _ = running.handle().settle();
        }
        let report =
            running.join(Shutdown::FireOnce).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
        assert_eq!(report.abandoned().len(), 0, "seed {seed}");
        for (output, (_, copies)) in outputs.iter().zip(&streams) {
            let each = |(log, copies): (&Vec<(Parcel, Timestamp)>, &usize)| log.repeat(*copies);
            let mut wanted: Vec<_> = logs.iter().zip(copies).flat_map(each).collect();
            let mut got: Vec<_> = output.events().iter().map(|it| (*it.value(), it.at())).collect();
            wanted.sort_unstable();
            got.sort_unstable();
            assert!(got == wanted, "seed {seed}: {} events of {}", got.len(), wanted.len());
        }
        return restores;
    }
}

#[test]
fn nothing_comes_behind_a_watermark_and_each_event_comes_out_once() {
    let restores: usize = seeds().map(run).sum();
    assert!(restores > 20, "{restores}");
}
