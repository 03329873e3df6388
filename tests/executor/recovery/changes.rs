//! Jobs that cannot be saved, and jobs that are not the one which was.

use serde::{Deserialize, Serialize};
use waterline::Shutdown;
use waterline::executor::{Job, SourceOptions, Stream};
use waterline::source::BoundedOutOfOrderness;
use waterline::window::{Count, Timing, Trigger, Tumbling, Windowing};

use super::support::{Memory, Published, Row, crash, push, refusal, rows, source};
use crate::support::{Item, Script, Total, ascending, ms, span, tumbling};

const LOG: [(u32, i64, i64); 4] = [(1, 1, 1), (2, 2, 2), (1, 4, 3), (1, 8, 12)];

#[test]
fn a_step_that_cannot_be_saved_is_refused_at_the_start() {
    type Add = fn(&mut Job, &Stream<Item>);
    let cases: [(Add, _); 5] = [
        (|job, _| ascending(job, "plain").0.close(), "saved_source"),
        (|job, _| job.relay::<u8>("plain").0.close(), "saved_source"),
        (|job, it| _ = job.window("plain", it, |item| item.0, tumbling(10)), "saved_window"),
        (|job, it| _ = job.transform("plain", it, Script::<u8>::new(|_, _, _| Ok(()))), "saved_"),
        (
            |job, it| {
                let side = (it, |item: &Item| item.0);
                job.interval_join("plain", side, side, span(0), span(0), |_, _| ());
            },
            "saved_interval_join",
        ),
    ];
    for (add, way_out) in cases {
        let mut job = Memory::default().job(1);
        let (_feed, items) = source(&mut job, "read");
        add(&mut job, &items);
        let refusal = refusal(job);
        assert!(refusal.contains("`plain` cannot be saved") && refusal.contains(way_out));
    }
}

/// A checkpoint of `steps` after the first two events.
fn saved(steps: impl FnOnce(&mut Job, &Stream<Item>)) -> Memory {
    let storage = Memory::default();
    let mut job = storage.job(2);
    let (mut feed, items) = source(&mut job, "read");
    steps(&mut job, &items);
    let running = job.start().unwrap();
    push(&mut feed, &LOG[..2]).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);
    storage
}

fn rest(mut job: Job, steps: impl FnOnce(&mut Job, &Stream<Item>) -> Stream<Row>) -> Vec<Row> {
    let ((mut feed, items), output) = (source(&mut job, "read"), Published::new());
    let rows = steps(&mut job, &items);
    output.attach(&mut job, "new sink", &rows);
    let running = job.start().unwrap();
    push(&mut feed, &LOG).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    let mut rows = output.values();
    rows.sort_unstable();
    rows
}

const WHOLE: [Row; 3] = [(1, 0, [2, 5]), (1, 10, [1, 8]), (2, 0, [1, 2])];

#[test]
fn a_new_step_starts_empty_and_an_old_one_is_dropped_only_by_choice() {
    let storage = saved(|job, items| _ = rows(job, "old", items));
    let mut job = storage.job(1);
    let (_feed, items) = source(&mut job, "read");
    rows(&mut job, "new", &items);
    assert!(refusal(job).contains("`Checkpoints::discard(\"old\")`"));

    let job = Job::with_checkpoints(storage.open().discard("old"));
    assert_eq!(rest(job, |job, it| rows(job, "new", it)), [(1, 0, [1, 4]), (1, 10, [1, 8])]);
}

#[test]
fn discarding_a_step_that_is_still_there_loses_nothing() {
    let storage = saved(|job, items| _ = rows(job, "windows", items));
    let job = Job::with_checkpoints(storage.open().discard("windows"));
    assert_eq!(rest(job, |job, items| rows(job, "windows", items)), WHOLE);
}

#[test]
fn windows_are_restored_whatever_comes_after_them() {
    type Steps = fn(&mut Job, &Stream<Item>) -> Stream<Row>;
    let plain: Steps = |job, items| rows(job, "windows", items);
    let ordered: Steps = |job, items| {
        let rows = rows(job, "windows", items);
        job.in_order("order", &rows)
    };
    let lenient: Steps = |job, items| {
        let windowing = tumbling(10).with_allowed_lateness(span(100));
        let (panes, _) = job.saved_window("windows", items, |item| item.0, windowing);
        job.map("rows", &panes, |it: &Total| {
            (it.key, it.window.start().as_millis(), it.accumulator)
        })
    };
    for before in [plain, ordered, lenient] {
        for after in [plain, ordered, lenient] {
            let storage = saved(|job, items| _ = before(job, items));
            assert_eq!(rest(storage.job(3), after), WHOLE);
        }
    }
}

#[test]
fn a_step_of_another_kind_or_type_is_refused_and_the_checkpoint_is_kept() {
    let storage = saved(|job, items| _ = rows(job, "windows", items));
    type Add = fn(&mut Job, &Stream<Item>);
    let changes: [Add; 2] = [
        |job, it| _ = job.saved_transform("windows", it, Script::<u8>::new(|_, _, _| Ok(()))),
        |job, it| {
            let counts = Windowing::new(Tumbling::new(span(10)).unwrap(), Count);
            job.saved_window("windows", it, |item| item.0, counts);
        },
    ];
    let reasons = ["was a window and is a transform", r#"was "Totals" and is "Count""#];
    for (change, wanted) in changes.into_iter().zip(reasons) {
        let mut job = storage.job(1);
        let (_feed, items) = source(&mut job, "read");
        change(&mut job, &items);
        let refusal = refusal(job);
        assert!(refusal.contains("`windows`") && refusal.contains(wanted), "{refusal}");
    }

    let mut job = storage.job(1);
    let generator = BoundedOutOfOrderness::ascending();
    let (feed, _) = job.saved_source::<Item, _, [u64; 9]>("read", generator, SourceOptions::new());
    assert!(feed.position().is_none() && refusal(job).contains("`read`: its state"));
    assert_eq!(rest(storage.job(1), |job, items| rows(job, "windows", items)), WHOLE);
}

#[test]
fn a_value_that_could_not_be_read_again_fails_the_job_before_it_is_relied_on() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Key(u32, #[serde(skip_serializing_if = "Option::is_none")] Option<u32>);

    let storage = Memory::default();
    let mut job = storage.job(1);
    let (mut feed, items) = source(&mut job, "read");
    job.saved_window("windows", &items, |it| Key(it.0, it.0.checked_sub(2)), tumbling(10));
    let running = job.start().unwrap();
    feed.push_at((2, 1), ms(1), 1).unwrap();
    running.handle().checkpoint().unwrap();
    feed.push_at((1, 1), ms(1), 2).unwrap();
    assert!(running.handle().checkpoint().is_err());
    let error = running.join(Shutdown::Wait).unwrap_err().to_string();
    assert!(error.contains("`windows`") && error.contains("cannot be saved"), "{error}");
    assert_eq!(storage.open().newest().unwrap().number(), 1);
}

#[test]
fn a_new_file_sink_does_not_replace_what_has_been_published() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let sink = |job: &mut Job, name, items: &Stream<Item>| {
        job.file_sink(name, items, file.path(), |item, out| write!(out, "{}", item.value().1));
    };
    let storage = saved(|job, items| sink(job, "old", items));
    let mut job = Job::with_checkpoints(storage.open().discard("old"));
    let (_feed, items) = source(&mut job, "read");
    sink(&mut job, "new", &items);
    assert!(refusal(job).contains("give the sink its old name"));
    assert_eq!(std::fs::read(file.path()).unwrap(), b"12");
}

#[test]
fn a_new_source_may_not_feed_what_has_ended() {
    let steps: [fn(&mut Job, &Stream<Item>); 2] = [
        |job, items| _ = rows(job, "ended", items),
        |job, items| Published::new().attach(job, "ended", items),
    ];
    for step in steps {
        let storage = Memory::default();
        let mut job = storage.job(1);
        let (feed, items) = source(&mut job, "old");
        step(&mut job, &items);
        feed.close();
        job.start().unwrap().join(Shutdown::Wait).unwrap();

        let mut job = storage.job(1);
        let [(_old, old), (_new, new)] = ["old", "new"].map(|name| source(&mut job, name));
        step(&mut job, &old.union(&new));
        assert!(refusal(job).contains("`ended` failed: its input had ended"));
    }
}

#[test]
fn a_trigger_that_is_added_sees_the_next_event_of_a_restored_window() {
    let tens = || Windowing::new(Tumbling::new(span(10)).unwrap(), Count);
    let key = |item: &Item| item.0;
    let storage = saved(|job, items| _ = job.saved_window("count", items, key, tens()));
    let found = rest(storage.job(2), |job, items| {
        let each = tens().with_trigger(Trigger::repeatedly(Trigger::count(1))).unwrap();
        let (panes, _) = job.saved_window("count", items, key, each);
        job.map("rows", &panes, |pane| {
            let early = i64::from(pane.timing == Timing::Early);
            (pane.key, pane.window.start().as_millis(), [pane.accumulator as i64, early])
        })
    });
    assert_eq!(
        found,
        [(1, 0, [2, 0]), (1, 0, [2, 1]), (1, 10, [1, 0]), (1, 10, [1, 1]), (2, 0, [1, 0])]
    );
}
