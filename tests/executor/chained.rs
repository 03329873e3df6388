//! A window that reads the panes of another, with other steps between them.

use waterline::Shutdown;
use waterline::executor::{BoxError, Context, Event, Job, Pane, SideOutput, Stream, Transform};
use waterline::window::*;

use crate::support::{ascending, collect, ms, span, values};

type Counted = Pane<u32, IntervalWindow, u64>;
type Between = fn(&mut Job, &Stream<Counted>) -> Stream<Counted>;

const COPIES: SideOutput<Counted> = SideOutput::new("copies");

struct PassOn;

impl Transform for PassOn {
    type Key = u32;
    type Input = Counted;
    type Output = Counted;
    type State = ();

    fn key(&self, pane: &Counted) -> u32 {
        pane.key
    }

    fn on_event(
        &self,
        pane: &Event<Counted>,
        _: &mut Option<()>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        cx.emit(pane.value().clone(), pane.at());
        cx.emit_to(&COPIES, pane.value().clone(), pane.at());
        Ok(())
    }
}

const PASSING: [Between; 4] = [
    |_, panes| panes.clone(),
    |job, panes| job.map("map", panes, Counted::clone),
    |job, panes| job.transform("transform", panes, PassOn),
    |job, panes| {
        let first = job.transform("first", panes, PassOn);
        let copies = job.side_output(&first, &COPIES);
        job.transform("second", &copies, PassOn)
    },
];

const JOINING: Between = |job, panes| {
    let side = (panes, |pane: &Counted| pane.key);
    job.interval_join("join", side, side, span(0), span(0), |pane, _| pane.clone()).0
};

fn tens<G>(aggregate: G) -> Windowing<Tumbling, G> {
    Windowing::new(Tumbling::new(span(10)).unwrap(), aggregate)
}

fn late(accumulation: Accumulation) -> Windowing<Tumbling, Count> {
    tens(Count).with_allowed_lateness(span(50)).with_accumulation(accumulation)
}

fn sum() -> impl Retract<Counted, Accumulator = u64> + Send + Sync + 'static {
    Sum::new(|pane: &Counted| pane.accumulator)
}

fn net() -> impl Aggregate<Counted, Accumulator = u64> + Send + Sync + 'static {
    Net::new(sum(), Counted::is_retraction)
}

/// The second step's last result for its first window, from events at 1, 2, 25 and 3.
fn run<S, G>(
    first: Windowing<Tumbling, Count>,
    between: Between,
    second: Windowing<S, G>,
) -> Result<u64, String>
where
    S: Assigner<Window = IntervalWindow> + Send + Sync + 'static,
    G: Aggregate<Counted, Accumulator = u64> + Send + Sync + 'static,
{
    let mut job = Job::new().threads(2);
    let (mut feed, items) = ascending(&mut job, "source");
    let (panes, _) = job.window("hourly", &items, |item| item.0, first);
    let panes = between(&mut job, &panes);
    let (totals, _) = job.window("daily", &panes, |_| (), second);
    let totals = collect(&mut job, "sink", &totals);
    let running = job.start().map_err(|error| error.to_string())?;
    feed.push_all([1, 2, 25, 3].map(|at| ((1, 0), ms(at)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    Ok(values(&totals).iter().rfind(|pane| pane.window.start() == ms(0)).unwrap().accumulator)
}

#[track_caller]
fn assert_refused(result: Result<u64, String>, way_out: &str) {
    let error = result.unwrap_err();
    let parts = ["`daily` reads `hourly`", way_out, "allow_recounting"];
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_job_that_would_count_twice_does_not_start() {
    for between in PASSING {
        let early = tens(Count).with_trigger(Trigger::every(span(5))).unwrap();
        assert_refused(run(early, between, tens(sum())), "Retracting");
        assert_refused(run(late(Accumulation::Accumulating), between, tens(sum())), "Retracting");

        let retracting = || late(Accumulation::Retracting);
        assert_refused(run(retracting(), between, tens(sum())), "`Net`");
        let discarding = tens(net()).with_accumulation(Accumulation::Discarding);
        assert_refused(run(retracting(), between, discarding), "discarded");
        let closing = Windowing::new(Sessions::new(span(10)).unwrap(), net());
        let closing = closing.with_trigger(Trigger::count(2).allow_data_loss()).unwrap();
        assert_refused(run(retracting(), between, closing), "cannot finish");
    }
    assert_refused(run(late(Accumulation::Accumulating), JOINING, tens(sum())), "Retracting");
    assert_refused(run(late(Accumulation::Retracting), JOINING, tens(net())), "join");
}

#[test]
fn a_correction_reaches_the_second_window_through_any_steps() {
    for between in PASSING {
        assert_eq!(run(late(Accumulation::Retracting), between, tens(net())), Ok(3));
        assert_eq!(run(late(Accumulation::Discarding), between, tens(sum())), Ok(3));
        assert_eq!(run(tens(Count), between, tens(sum())), Ok(2));
    }
}

#[test]
fn recounting_can_be_allowed() {
    let second = tens(sum()).with_allowed_lateness(span(50)).allow_recounting();
    assert_eq!(run(late(Accumulation::Accumulating), PASSING[2], second), Ok(2 + 3));
}
