//! The job's window step: counts and sums for each key and window, fired by the engine's timers.
//!
//! It differs from the executor's own window step in giving a verdict on single records, which is
//! what lets the sink put late results in order without waiting for the watermark to move.

use std::time::Duration;

use compact_str::CompactString;
use waterline::Timer;
use waterline::executor::{BoxError, Context, Event, Job, Report, Stream, Transform};
use waterline::window::{
    Assigner, Effect, IntervalWindow, OpenWindows, Placement, Timing, Windowing,
};

use super::record::{Outcome, Record, Row, Verdict};
use super::shape::{Kind, Shape};
use super::summary::Counts;
use super::total::{CountAndSum, Total};
use crate::plot::{Fate, Point};

const NAME: &str = "window";
const ON_TIME_ROWS: &str = "on-time rows";
const LATE_ROWS: &str = "late rows";
const DROPPED: &str = "dropped";
const UNASSIGNED: &str = "unassigned";

/// Adds the step to `job`. `records` must be an ordered stream, on which a key's input watermark is
/// the one that each record carries.
pub fn add(
    job: &mut Job,
    records: &Stream<Record>,
    shape: Shape,
    lateness: Duration,
) -> Stream<Outcome> {
    fn step<S: Assigner>(assigner: S, lateness: Duration) -> Windows<S> {
        Windows(Windowing::new(assigner, CountAndSum).with_allowed_lateness(lateness))
    }
    match shape.assigner {
        Kind::Tumbling(assigner) => job.transform(NAME, records, step(assigner, lateness)),
        Kind::Sliding(assigner) => job.transform(NAME, records, step(assigner, lateness)),
        Kind::Sessions(assigner) => job.transform(NAME, records, step(assigner, lateness)),
    }
}

pub fn counts(report: &Report) -> Counts {
    let [on_time_rows, late_rows, dropped, unassigned] =
        [ON_TIME_ROWS, LATE_ROWS, DROPPED, UNASSIGNED].map(|name| report.counter(NAME, name));
    Counts { on_time_rows, late_rows, dropped, unassigned }
}

struct Windows<S>(Windowing<S, CountAndSum>);

impl<S: Assigner<Window = IntervalWindow> + Send + Sync + 'static> Transform for Windows<S> {
    type Key = CompactString;
    type Input = Record;
    type Output = Outcome;
    type State = OpenWindows<IntervalWindow, Total>;

    fn key(&self, record: &Record) -> CompactString {
        record.key.clone()
    }

    fn on_event(
        &self,
        event: &Event<Record>,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (record, time, mut rows) = (event.value(), event.at(), Vec::new());
        let (open, watermark) = (state.get_or_insert_default(), cx.input_watermark());
        let report = |effect: Effect<'_, _, _>| apply(effect, cx, &mut rows);
        let placement = self.0.on_event(open, record, time, watermark, report);
        state.take_if(|open| open.is_empty());

        match placement {
            Placement::Joined => {}
            Placement::Unassigned => cx.count(UNASSIGNED, 1),
            Placement::Dropped => cx.count(DROPPED, 1),
        }
        let fate = match placement {
            Placement::Dropped => Fate::Dropped,
            _ if event.is_late() => Fate::Behind,
            _ => Fate::OnTime,
        };
        let dropped = if fate == Fate::Dropped { record.text.clone() } else { None };
        if record.turn.is_some() || dropped.is_some() || !rows.is_empty() {
            let point = Point { time, watermark: event.watermark(), fate };
            cx.emit(Outcome::Judged(Verdict { turn: record.turn, point, rows, dropped }), time);
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        if let Some(open) = state {
            self.0.on_timer(open, timer, |effect| apply(effect, cx, &mut Vec::new()));
        }
        state.take_if(|open| open.is_empty());
        Ok(())
    }
}

/// Late firings, which only an event can cause, go to `late_rows` for its verdict.
fn apply<X: Transform<Key = CompactString, Output = Outcome>>(
    effect: Effect<'_, IntervalWindow, Total>,
    cx: &mut Context<'_, X>,
    late_rows: &mut Vec<Row>,
) {
    match effect {
        Effect::Fired { window: &window, accumulator: &Total { count, sum }, timing, .. } => {
            let row = Row { key: cx.key().clone(), window, count, sum, timing };
            if timing == Timing::Late {
                cx.count(LATE_ROWS, 1);
                late_rows.push(row);
            } else {
                let last = row.last();
                cx.count(ON_TIME_ROWS, 1);
                cx.emit(Outcome::Fired(row), last);
            }
        }
        Effect::SetTimer(timer) => cx.set_timer(timer),
        Effect::DeleteTimer(timer) => cx.delete_timer(timer),
        _ => {}
    }
}
