//! Each built-in rule, on either side of its limit, and the hooks themselves.

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use waterline::executor::{
    BoxError, Context, Enforcement, Event, Job, JobError, MaxSkew, Outcome, SourceOptions,
    TimelyHolds, Transform, UnchangedInput, WithinWindow,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::IntervalWindow;
use waterline::{Shutdown, Timer};

use crate::support::{Call, Item, Rig, Rules, Script, ms, span};

/// Runs `act` with the amount `limit` and then one further, which must break `rule`.
fn check(
    rule: &str,
    rules: Rules<()>,
    [limit, beyond]: [i64; 2],
    act: fn(Call<'_>, &mut Context<'_, Script<()>>),
) {
    let run = |amount| {
        let script = Script::new(move |call, _, cx| {
            cx.count("calls", 1);
            if *cx.key() == 1 {
                act(call, cx);
            }
            Ok(())
        });
        let mut rig = Rig::new(Job::new().threads(1).retries(3), script.enforcing(rules));
        let handle = rig.running.handle().clone();
        rig.push(&[(2, 0, 100), (1, amount, 100), (2, 0, 200), (1, limit, 1000)]);
        let (report, outputs) = rig.end(Shutdown::Cancel);
        (report, outputs.len(), handle.counter("script", "calls"))
    };
    run(limit).0.unwrap();
    let (Err(error), 0, 0) = run(beyond) else { panic!("{rule} left a trace") };
    assert!(matches!(error, JobError::Violation { .. }));
    assert!(
        error.to_string().starts_with(&format!("`script` broke the rule \"{rule}\"")),
        "{error}"
    );
}

fn amount(call: Call<'_>) -> Option<i64> {
    let Call::Event(event) = call else { return None };
    (event.at() == ms(100)).then_some(event.value().1)
}

#[test]
fn an_output_earlier_than_its_input_or_timer() {
    let rules: Rules<()> = || vec![Box::new(MaxSkew::new(span(5)))];
    check("no output earlier than its input", rules, [95, 94], |call, cx| {
        amount(call).into_iter().for_each(|at| cx.emit((), ms(at)));
    });
    check("no output earlier than its input", rules, [145, 144], |call, cx| match call {
        Call::Timer(timer) => cx.emit((), ms(timer.namespace())),
        Call::Event(_) => {
            let timer = |at| Timer::event(ms(150)).with_namespace(at);
            amount(call).into_iter().for_each(|at| cx.set_timer(timer(at)));
        }
    });
}

#[test]
fn an_output_past_the_end_of_its_window() {
    let rules: Rules<()> = || {
        vec![Box::new(WithinWindow::new(|(): &()| IntervalWindow::new(ms(0), ms(120)).unwrap()))]
    };
    check("no output past the end of its window", rules, [119, 120], |call, cx| {
        amount(call).into_iter().for_each(|at| cx.emit((), ms(at)));
    });
}

#[test]
fn a_hold_behind_the_output_watermark() {
    let rules: Rules<()> = || vec![Box::new(TimelyHolds::new())];
    check("no hold behind the output watermark", rules, [100, 99], |call, cx| {
        amount(call).into_iter().for_each(|at| cx.hold(ms(at)));
    });
}

#[test]
fn an_input_changed_in_its_own_call_or_a_later_one() {
    type Cell = Arc<AtomicI64>;
    /// Adds to this event's input, and to the one before.
    struct Meddler([i64; 2]);

    impl Transform for Meddler {
        type Key = ();
        type Input = Cell;
        type Output = ();
        type State = Cell;

        fn key(&self, _: &Cell) {}

        fn on_event(
            &self,
            event: &Event<Cell>,
            last: &mut Option<Cell>,
            _: &mut Context<'_, Self>,
        ) -> Result<(), BoxError> {
            event.value().fetch_add(self.0[0], Ordering::Relaxed);
            last.replace(event.value().clone()).map(|c| c.fetch_add(self.0[1], Ordering::Relaxed));
            Ok(())
        }

        fn enforcements(&self) -> Vec<Box<dyn Enforcement<Self>>> {
            vec![Box::new(UnchangedInput::new(|cell: &Cell| cell.load(Ordering::Relaxed)))]
        }
    }

    let details = [[0, 0], [1, 0], [0, 2]].map(|changes| {
        let mut job = Job::new();
        let generator = BoundedOutOfOrderness::new(Duration::ZERO);
        let (mut feed, cells) = job.source("source", generator, SourceOptions::new());
        job.transform("meddler", &cells, Meddler(changes));
        let running = job.start().unwrap();
        feed.push_all([1, 2].map(|at| (Cell::default(), ms(at)))).unwrap();
        feed.close();
        running.join(Shutdown::Wait).err().map(|error| error.to_string())
    });
    let broken = |to| {
        Some(format!(
            "`meddler` broke the rule \"no change to an input\": the input at {} changed from 0 to {to}",
            ms(1)
        ))
    };
    assert_eq!(details, [None, broken(1), broken(2)]);
}

#[test]
fn the_hooks_see_each_step_and_then_the_whole_result() {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    struct Witness;

    fn see(line: String) -> Result<(), BoxError> {
        SEEN.lock().unwrap().push(line);
        Ok(())
    }

    impl Enforcement<Script<i64>> for Witness {
        fn rule(&self) -> &str {
            "nothing"
        }

        fn before_event(&mut self, event: &Event<Item>) -> Result<(), BoxError> {
            see(format!("before {}", event.value().1))
        }

        fn after_call(
            &mut self,
            call: &waterline::executor::Call<'_, Script<i64>>,
        ) -> Result<(), BoxError> {
            see(format!("after {}", call.outputs().len()))
        }

        fn after_finish(&mut self, result: &Outcome<'_, Script<i64>>) -> Result<(), BoxError> {
            assert!(result.states().eq([(&1, Some(&5))]) && result.counters().eq([("calls", 2)]));
            assert!(result.holds().eq([(&1, ms(3))]));
            assert!(result.timers().eq([(&1, Timer::event(ms(9)))]));
            let counts =
                [result.inputs().count(), result.outputs().len(), result.deferred().count()];
            Err(format!("{counts:?}").into())
        }
    }

    let script = Script::new(|call, state, cx| {
        cx.count("calls", 1);
        if matches!(call, Call::Event(event) if event.value().1 == 6) {
            cx.defer();
        } else {
            *state = Some(5);
            cx.emit(5, ms(3));
            cx.hold(ms(3));
            cx.set_timer(Timer::event(ms(9)));
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script.enforcing(|| vec![Box::new(Witness)]));
    rig.push(&[(1, 5, 0), (1, 6, 0)]);
    let (report, outputs) = rig.end(Shutdown::Wait);
    assert_eq!(report.unwrap_err().to_string(), "`script` broke the rule \"nothing\": [2, 1, 1]");
    assert_eq!(*SEEN.lock().unwrap(), ["before 5", "after 1", "before 6", "after 0"]);
    assert!(outputs.is_empty());
}
