//! Random jobs give the result of a naive run on one thread, whatever the threads, bundles and queues.

use std::sync::mpsc::Receiver;
use std::thread;

use fastrand::Rng;
use waterline::Shutdown;
use waterline::executor::{Context, Event, Job, SideOutput, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Assigner, IntervalWindow, Sessions, Sliding, Tumbling, Windowing};

use crate::naive::{self, Action, Fold, Plan, Step, Windows, copies, decide};
use crate::support::{Call, Item, Script, Total, collect, ms, span};

const SIDE: SideOutput<Item> = SideOutput::new("side");

fn script(salt: Option<i64>) -> Script<Item> {
    Script::new(move |call, state, cx: &mut Context<'_, Script<Item>>| {
        let (at, amount) = match call {
            Call::Event(event) => (event.at(), event.value().1),
            Call::Timer(timer) => (timer.at(), -1 - i64::from(timer.id())),
        };
        let watermarks = [cx.input_watermark(), cx.output_watermark()];
        for action in decide(salt, state, (*cx.key(), amount), at, watermarks) {
            match action {
                Action::Emit(0, item, at) => cx.emit(item, at),
                Action::Emit(_, item, at) => cx.emit_to(&SIDE, item, at),
                Action::Set(timer) => cx.set_timer(timer),
                Action::Delete(timer) => cx.delete_timer(timer),
                Action::Hold(at) => cx.hold(at),
            }
        }
        Ok(())
    })
}

fn window<S>(
    job: &mut Job,
    name: &str,
    input: &Stream<Item>,
    (assigner, saved): (S, bool),
    step: Windows,
) -> [Stream<Item>; 2]
where
    S: Assigner<Window = IntervalWindow> + Send + Sync + 'static,
{
    let windowing =
        Windowing::new(assigner, Fold(step.by_order)).with_allowed_lateness(span(step.lateness));
    // The naive model recounts too.
    let windowing = windowing.allow_recounting();
    let key = move |item: &Item| item.0 % step.keys;
    let (panes, dropped) = match saved {
        #[cfg(feature = "recovery")]
        true => job.saved_window(name, input, key, windowing),
        _ => job.window(name, input, key, windowing),
    };
    let item = |pane: &Total| naive::item_of(pane.key, pane.accumulator);
    [job.map(&format!("{name} panes"), &panes, item), dropped]
}

/// Steps over random earlier outputs. If not `ordered`, only steps whose output does not depend on
/// the order of their input are read, and of sessions and late firings only what they drop.
fn plan(random: &mut Rng, sources: usize, ordered: bool) -> Plan {
    let mut readable: Vec<_> = (0..sources).map(|source| (source, 0)).collect();
    let mut steps: Vec<_> = (0..sources).map(|_| (Step::Source, Vec::new())).collect();
    for index in sources..sources + 7 {
        let count = [1, 1, 1, 1, 2, 2, 3][random.usize(..7)];
        let inputs = (0..count).map(|_| readable[random.usize(..readable.len())]).collect();
        let (size, lateness) =
            (random.u64(5..60), if random.bool() { random.u64(..50) } else { 0 });
        let slide = [Some(size), Some(random.u64(10..40)), None][random.usize(..3)];
        let windows = Windows { size, slide, lateness, keys: random.u32(1..12), by_order: ordered };
        let (step, outputs) = match random.u8(..6) {
            0 => (Step::Copies, 0..1),
            1 => (Step::Script(None), 0..1),
            2 | 3 if ordered => (Step::Script(Some(random.i64(..))), 0..2),
            _ => (
                Step::Windows(windows),
                usize::from(!ordered && (lateness > 0 || slide.is_none()))..2,
            ),
        };
        readable.extend(outputs.map(|output| (index, output)));
        steps.push((step, inputs));
    }
    let log = |_| {
        let event = |now| {
            let at = 2 * now - if random.u8(..4) == 0 { random.i64(0..120) } else { 0 };
            ((random.u32(..12), random.i64(0..100)), ms(at))
        };
        (0..240 / sources as i64).map(event).collect()
    };
    let logs = (0..sources).map(log).collect();
    Plan { steps, readable, logs, bound: random.u64(..30) }
}

/// A plan and its naive result. Unions of copies can multiply events, and such plans are passed over.
pub fn small_plan(seed: u64, sources: usize, ordered: bool) -> (Plan, Vec<Vec<Event<Item>>>) {
    let mut random = Rng::with_seed(seed);
    loop {
        let plan = plan(&mut random, sources, ordered);
        if let Some(expected) = naive::run(&plan, ordered || sources > 1) {
            return (plan, expected);
        }
    }
}

/// What comes out of each readable output.
fn run(plan: &Plan, job: Job) -> Vec<Vec<Event<Item>>> {
    run_from(plan, job, |job| job.start().unwrap())
}

/// Adds the plan's steps, with the sources that `source` adds, and returns its readable outputs.
pub fn describe(
    (plan, saved): (&Plan, bool),
    job: &mut Job,
    mut source: impl FnMut(&mut Job, &str, BoundedOutOfOrderness) -> Stream<Item>,
) -> Vec<Stream<Item>> {
    let mut streams = Vec::<Vec<Stream<Item>>>::new();
    for (index, (step, inputs)) in plan.steps.iter().enumerate() {
        let inputs = inputs.iter().map(|&(step, output)| streams[step][output].clone());
        let name = &index.to_string();
        streams.push(match (*step, &inputs.reduce(|a, b| a.union(&b))) {
            (Step::Source, _) | (_, None) => {
                vec![source(job, name, BoundedOutOfOrderness::new(span(plan.bound)))]
            }
            (Step::Copies, Some(input)) => vec![job.flat_map(name, input, copies)],
            (Step::Script(salt), Some(input)) => {
                let main = match saved {
                    #[cfg(feature = "recovery")]
                    true => job.saved_transform(name, input, script(salt)),
                    _ => job.transform(name, input, script(salt)),
                };
                vec![main.clone(), job.side_output(&main, &SIDE)]
            }
            (Step::Windows(step @ Windows { size, slide, .. }), Some(input)) => match slide {
                None => window(job, name, input, (Sessions::new(span(size)).unwrap(), saved), step),
                Some(slide) if slide == size => {
                    window(job, name, input, (Tumbling::new(span(size)).unwrap(), saved), step)
                }
                Some(slide) => window(
                    job,
                    name,
                    input,
                    (Sliding::new(span(size), span(slide)).unwrap(), saved),
                    step,
                ),
            }
            .into(),
        });
    }
    // Every other output is left in no order, so that both kinds of consumer are tried.
    let watch = |(place, &(step, output)): (usize, &(usize, usize))| {
        let stream = &streams[step][output];
        if place % 2 == 1 {
            job.in_order(&format!("order {place}"), stream)
        } else {
            stream.clone()
        }
    };
    plan.readable.iter().enumerate().map(watch).collect()
}

fn run_from(
    plan: &Plan,
    mut job: Job,
    start: impl FnOnce(Job) -> waterline::executor::Running,
) -> Vec<Vec<Event<Item>>> {
    let mut feeds = Vec::new();
    let outputs = describe((plan, false), &mut job, |job, name, generator| {
        let (feed, items) = job.source(name, generator, SourceOptions::new());
        feeds.push(feed);
        items
    });
    let watch = |(place, stream)| collect(&mut job, &format!("sink {place}"), stream);
    let sinks: Vec<Receiver<_>> = outputs.iter().enumerate().map(watch).collect();

    let running = start(job);
    thread::scope(|scope| {
        for (mut feed, log) in feeds.into_iter().zip(&plan.logs) {
            scope.spawn(move || {
                feed.push_all(log.iter().copied()).unwrap();
                feed.close();
            });
        }
    });
    running.join(Shutdown::Wait).unwrap();
    sinks.iter().map(|sink| sink.iter().collect()).collect()
}

fn jobs() -> [Job; 5] {
    [(1, 16_384, 4, 0), (1, 3, 1, 0), (2, 50, 2, 1), (5, 11, 1, 0), (9, 200, 8, 0)].map(
        |(threads, size, capacity, retries)| {
            Job::new().threads(threads).bundle_size(size).queue_capacity(capacity).retries(retries)
        },
    )
}

/// Set `WATERLINE_SEEDS` to try more. In plan 167 a hold rises between two timers set in the past.
pub fn seeds() -> impl Iterator<Item = u64> {
    let count = std::env::var("WATERLINE_SEEDS").map_or(20, |count| count.parse().unwrap());
    [167].into_iter().chain(0..count)
}

pub fn check(
    what: (u64, &Plan, usize),
    got: &[Event<Item>],
    wanted: &[Event<Item>],
    same_order: bool,
) {
    let [got, wanted] = [got, wanted].map(|events| {
        let plain = |e: &Event<Item>| (*e.value(), e.at(), e.watermark());
        let mut events: Vec<_> = events.iter().map(plain).collect();
        if !same_order {
            events.sort_unstable();
        }
        events
    });
    let difference = got.iter().zip(&wanted).enumerate().find(|(_, (got, wanted))| got != wanted);
    let ((seed, plan, place), counts) = (what, [got.len(), wanted.len()]);
    let (output, steps) = (plan.readable[place], &plan.steps);
    assert!(got == wanted, "seed {seed}: {counts:?} from {output:?}, {difference:?}, in {steps:?}");
}

#[test]
fn with_one_source_every_call_and_output_comes_in_one_order() {
    for seed in seeds() {
        let (plan, expected) = small_plan(seed, 1, true);
        assert!(expected[1..].iter().any(|events| !events.is_empty()));
        for job in jobs() {
            for (place, (got, wanted)) in run(&plan, job).iter().zip(&expected).enumerate() {
                check((seed, &plan, place), got, wanted, place % 2 == 1);
            }
        }
    }
}

#[test]
fn with_several_sources_or_no_order_the_same_events_are_dropped() {
    let mut dropped = 0;
    for seed in seeds() {
        let sources = 1 + seed as usize % 3;
        let (plan, expected) = small_plan(seed, sources, false);
        for job in jobs() {
            let outputs = run(&plan, job.keep_order(sources > 1));
            for (place, (got, wanted)) in outputs.iter().zip(&expected).enumerate() {
                check((seed, &plan, place), got, wanted, false);
                dropped += got.len() * plan.readable[place].1;
            }
        }
    }
    assert!(dropped > 1000, "{dropped}");
}

#[cfg(feature = "trace")]
#[test]
fn a_recorded_job_gives_the_same_results_and_its_recording_replays() {
    let mut done = 0;
    for seed in 0..6 {
        let ((plan, expected), file) =
            (small_plan(seed, 1, true), tempfile::NamedTempFile::new().unwrap());
        let start = |job: Job| {
            job.start_with(|mut engine| Ok(engine.record(file.reopen()?).map(|_| engine)?)).unwrap()
        };
        let outputs = run_from(&plan, Job::new().threads(2).bundle_size(16), start);
        for (place, (got, wanted)) in outputs.iter().zip(&expected).enumerate() {
            check((seed, &plan, place), got, wanted, place % 2 == 1);
        }
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(waterline::trace::Replay::run(text.as_bytes()).unwrap().snapshot().is_done());
        done += text.matches("\"done\":[").count();
    }
    assert!(done > 100, "only {done} timers were recorded as done");
}
