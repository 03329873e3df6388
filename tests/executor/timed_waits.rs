//! What sorting and the joins wait for, and when they free what they have kept.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use waterline::executor::{Event, Feed, Job, Joined, Running, SourceOptions, Stream, Table};
use waterline::source::{BoundedOutOfOrderness, External};
use waterline::{Shutdown, Timestamp};

use crate::support::{Item, collect, id, marks, ms, span, tumbling, values};

/// Two sources whose watermarks move only when they are told to, and the steps that read them.
struct Rig<T, O> {
    left: Feed<T, External>,
    right: Feed<T, External>,
    running: Running,
    outputs: Receiver<Event<O>>,
}

impl<T: Send + Sync + 'static, O: Clone + Send + Sync + 'static> Rig<T, O> {
    fn new(job: Job, steps: impl FnOnce(&mut Job, &Stream<T>, &Stream<T>) -> Stream<O>) -> Self {
        let (mut job, options) =
            (job.threads(3), SourceOptions::new().unguarded().allow_any_time());
        let (left, lefts) = job.source("left", External, options.clone());
        let (right, rights) = job.source("right", External, options);
        let outputs = steps(&mut job, &lefts, &rights);
        let outputs = collect(&mut job, "sink", &outputs);
        Self { left, right, running: job.start().unwrap(), outputs }
    }

    /// What has come out since the last call, once the job has done all that it can.
    fn news(&self) -> Vec<O> {
        self.running.handle().settle().unwrap();
        values(&self.outputs)
    }

    fn advance(&mut self, left: i64, right: i64) -> Vec<O> {
        self.left.advance(ms(left)).and(self.right.advance(ms(right))).unwrap();
        self.news()
    }

    fn timers(&self) -> u64 {
        self.running.handle().transform_stats(id(&self.running, "step")).unwrap().timers
    }

    fn explanation(&self) -> String {
        let explanation = self.running.handle().explain(id(&self.running, "sink"));
        explanation.wait().unwrap().unwrap().to_string()
    }

    fn finish(self) -> Vec<O> {
        self.left.close();
        self.right.close();
        self.running.join(Shutdown::Wait).unwrap();
        values(&self.outputs)
    }
}

fn key(item: &Item) -> u32 {
    item.0
}

fn sort(job: &mut Job, left: &Stream<Item>, right: &Stream<Item>) -> Stream<Item> {
    job.sort_by_time("step", &left.union(right), |_| ()).0
}

fn outer(job: &mut Job, left: &Stream<Item>, right: &Stream<Item>) -> Stream<Joined<i64, i64>> {
    let amounts = |joined: Joined<&Item, &Item>| match joined {
        Joined::Both(left, right) => [Joined::Both(left.1, right.1)],
        Joined::Left(left) => [Joined::Left(left.1)],
        Joined::Right(right) => [Joined::Right(right.1)],
    };
    job.outer_interval_join("step", (left, key), (right, key), span(5), span(30), amounts).0
}

/// Each event's key, and the amount of its version or else zero.
fn as_of(job: &mut Job, events: &Stream<Item>, table: Table<u32, Item>) -> Stream<Item> {
    let join = |event: &Item, version: Option<&Item>| [(event.0, version.map_or(0, |it| it.1))];
    job.as_of_join("step", (events, key), table, join).0
}

fn side_input(job: &mut Job, events: &Stream<Item>, table: Table<u32, Item>) -> Stream<Item> {
    job.side_input("step", (events, key), table, |event, table| {
        [(event.0, table.get(&event.0).map_or(0, |it| it.1))]
    })
    .0
}

type Lookup = fn(&mut Job, &Stream<Item>, Table<u32, Item>) -> Stream<Item>;
const LOOKUPS: [Lookup; 2] = [as_of, side_input];

#[test]
fn a_sort_releases_an_event_once_every_input_has_passed_it() {
    let mut rig = Rig::new(Job::new(), sort);
    rig.right.push((2, 10), ms(10)).unwrap();
    rig.left.push_all([((1, 20), ms(20)), ((1, 10), ms(10))]).unwrap();
    assert_eq!(rig.advance(100, 10), []);
    assert_eq!(rig.timers(), 3);
    assert!(rig.explanation().contains("`right`"), "{}", rig.explanation());
    assert_eq!(rig.advance(100, 11), [(1, 10), (2, 10)]);
    assert_eq!(marks(&rig.running, "sink").input(), ms(11));
    assert_eq!(rig.finish(), [(1, 20)]);
}

#[test]
fn an_event_from_a_source_that_was_idle_does_not_break_the_order() {
    let mut rig = Rig::new(Job::new(), sort);
    rig.right.set_idle(true).unwrap();
    rig.left.push((1, 20), ms(20)).unwrap();
    rig.left.advance(ms(21)).unwrap();
    assert_eq!(rig.news(), [(1, 20)]);
    rig.right.push_all([((2, 20), ms(20)), ((2, 21), ms(21))]).unwrap();
    assert_eq!(rig.news(), []);
    assert_eq!(rig.running.handle().counter("step", "dropped"), 1);
    assert_eq!(rig.finish(), [(2, 21)]);
}

#[test]
fn an_unmatched_event_comes_out_when_the_watermark_passes_its_last_chance() {
    let mut rig = Rig::new(Job::new(), outer);
    rig.left.push_all([((1, 1), ms(100)), ((2, 2), ms(100))]).unwrap();
    rig.right.push_all([((2, 3), ms(130)), ((3, 4), ms(100))]).unwrap();
    assert_eq!(rig.advance(105, 105), [Joined::Both(2, 3)]);
    assert_eq!(rig.advance(106, 106), [Joined::Right(4)]);
    assert_eq!(rig.advance(131, 130), []);
    assert_eq!(rig.advance(131, 131), [Joined::Left(1)]);
    assert_eq!((rig.timers(), rig.advance(136, 136), rig.timers()), (1, vec![], 0));
    assert_eq!(rig.finish(), []);
}

#[test]
fn an_event_waits_for_the_tables_watermark_and_not_for_its_own() {
    for lookup in LOOKUPS {
        let mut rig = Rig::new(Job::new().bundle_size(2), |job, events, versions| {
            lookup(job, events, Table::new(versions, key))
        });
        rig.left.push_all([((1, 0), ms(20)); 7]).unwrap();
        rig.right.push_all([((1, 5), ms(5)), ((1, 30), ms(30))]).unwrap();
        assert_eq!(rig.advance(0, 20), []);
        assert_eq!(rig.timers(), 7);
        rig.right.push((1, 20), ms(20)).unwrap();
        assert_eq!(rig.advance(0, 21), [(1, 20); 7]);
        assert_eq!(rig.advance(0, 1000), []);
        rig.left.push_all([4, 5, 30].map(|at| ((1, 0), ms(at)))).unwrap();
        assert_eq!(rig.news(), [(1, 0), (1, 5), (1, 30)]);
        rig.left.push((1, 0), ms(1000)).unwrap();
        assert_eq!(rig.advance(5000, 1000), []);
        assert!(rig.explanation().contains("`right`"), "{}", rig.explanation());
        assert_eq!(rig.finish(), [(1, 30)]);
    }
}

#[test]
fn while_a_table_is_idle_events_wait_for_their_own_watermark() {
    for lookup in LOOKUPS {
        let mut rig =
            Rig::new(Job::new(), |job, events, it| lookup(job, events, Table::new(it, key)));
        rig.right.push((1, 5), ms(5)).unwrap();
        rig.right.set_idle(true).unwrap();
        rig.left.push((1, 0), ms(20)).unwrap();
        assert_eq!(rig.news(), []);
        rig.left.advance(ms(21)).unwrap();
        assert_eq!(rig.news(), [(1, 5)]);
        rig.right.push((1, 20), ms(20)).unwrap();
        assert_eq!(rig.news(), []);
        assert_eq!(rig.running.handle().counter("step", "dropped"), 1);
        assert_eq!(rig.finish(), []);
    }
}

#[test]
fn an_untimed_table_holds_no_window_back() {
    for lookup in LOOKUPS {
        let mut rig = Rig::new(Job::new(), |job, events, versions| {
            let items = lookup(job, events, Table::new(versions, key).untimed());
            let (panes, _) = job.window("sum", &items, key, tumbling(10));
            job.map("sums", &panes, |pane| pane.accumulator[1])
        });
        for (amount, version_at, start) in [(3, 9000, 0), (7, -9000, 10)] {
            rig.right.push((1, amount), ms(version_at)).unwrap();
            assert_eq!(rig.news(), [0; 0]);
            rig.left.push_all([((1, 0), ms(start)); 2]).unwrap();
            rig.left.advance(ms(start + 10)).unwrap();
            assert_eq!(rig.news(), [2 * amount]);
            assert_eq!(marks(&rig.running, "sink").input(), ms(start + 10));
        }
        assert!(rig.explanation().contains("`left`"), "{}", rig.explanation());
        assert_eq!(rig.finish(), [0; 0]);
    }
}

#[test]
fn an_untimed_table_pauses_no_source_and_is_paused_by_none() {
    let mut rig = Rig::new(Job::new().max_drift(span(5)), |job, events, versions| {
        let versions = job.map("copy", versions, |version| *version);
        as_of(job, events, Table::new(&versions, key).untimed())
    });
    for (left, right) in [(1000, 0), (1000, 2000)] {
        rig.advance(left, right);
        assert!(!rig.left.is_paused() && !rig.right.is_paused());
    }
    rig.finish();
}

#[test]
fn a_version_is_freed_once_the_watermark_has_passed_the_next() {
    let mut rig = Rig::<Option<Arc<()>>, ()>::new(Job::new(), |job, events, versions| {
        let table = Table::new(versions, |_| ()).removing(Option::is_none);
        job.as_of_join("step", (events, |_| ()), table, |_, _| None).0
    });
    let versions = [Arc::new(()), Arc::new(())];
    let owners = || versions.each_ref().map(Arc::strong_count);
    rig.right.push(Some(versions[1].clone()), ms(20)).unwrap();
    rig.right.push_all([(None, ms(30)), (Some(versions[0].clone()), ms(10))]).unwrap();
    for (watermark, expected) in [(20, [2, 2]), (21, [1, 2]), (30, [1, 2]), (31, [1, 1])] {
        rig.advance(watermark, 1000);
        assert_eq!(owners(), expected, "at {watermark}");
    }
    rig.finish();
}

#[test]
fn what_waits_behind_idle_sources_holds_later_steps_back_and_is_named() {
    type Steps = fn(&mut Job, &Stream<Item>) -> Stream<Item>;
    let cases: [(Steps, &str); 3] = [
        (|job, items| job.sort_by_time("step", items, |_| ()).0, "for key () in `step`"),
        (|job, items| as_of(job, items, Table::new(items, key)), "for key 7 in `step`"),
        (
            |job, items| {
                let nothing = job.flat_map("nothing", items, |_| None);
                let unmatched = outer(job, items, &nothing);
                job.map("items", &unmatched, |_| (7, 1))
            },
            "for key 7 in `step`",
        ),
    ];
    for (steps, culprit) in cases {
        let mut rig = Rig::new(Job::new(), |job, left, right| steps(job, left).union(right));
        rig.left.push((7, 1), ms(100)).unwrap();
        rig.advance(50, 1000);
        rig.left.set_idle(true).unwrap();
        assert_eq!(rig.news(), []);
        assert!(rig.explanation().contains(culprit), "{}", rig.explanation());
        assert_eq!(rig.finish(), [(7, 1)]);
    }
}

#[test]
fn events_at_the_ends_of_time_come_out() {
    let ends = [((1, 2), Timestamp::MAX), ((1, 1), Timestamp::MIN)];
    let mut rig = Rig::new(Job::new(), sort);
    rig.left.push_all(ends).unwrap();
    assert_eq!(rig.finish(), [(1, 1), (1, 2)]);

    let mut rig = Rig::new(Job::new(), outer);
    rig.left.push_all(ends).unwrap();
    assert_eq!(rig.finish(), [Joined::Left(1), Joined::Left(2)]);

    let mut rig = Rig::new(Job::new(), |job, events, it| as_of(job, events, Table::new(it, key)));
    rig.left.push_all(ends).unwrap();
    rig.right.push_all(ends).unwrap();
    assert_eq!(rig.finish(), [(1, 1), (1, 2)]);

    let mut rig = Rig::new(Job::new(), |job, left, right| {
        let always = Duration::MAX;
        job.interval_join("step", (left, key), (right, key), always, always, |l, r| l.1 + r.1).0
    });
    rig.left.push_all(ends).unwrap();
    rig.right.push((1, 10), ms(0)).unwrap();
    assert_eq!(rig.finish().iter().sum::<i64>(), 23);
}

#[test]
fn a_table_from_another_job_is_refused() {
    let (mut job, mut other) = (Job::new(), Job::new());
    let source = |job: &mut Job| {
        job.source::<Item, _>("read", BoundedOutOfOrderness::ascending(), SourceOptions::new())
    };
    let ((_feed, events), (_other_feed, versions)) = (source(&mut job), source(&mut other));
    as_of(&mut job, &events, Table::new(&versions, key));
    let refusal = job.start().unwrap_err().to_string();
    assert!(refusal.contains("`step` reads a stream of another job"), "{refusal}");
}
