//! Adding transforms to a running engine, and retiring them.

use std::sync::Arc;
use std::task::Poll;

use waterline::{Batch, Commit, Error, GraphChange, GraphError, Timer, TransformId};

use crate::heap::{thread_allocations, thread_live_bytes};
use crate::support::{Job, MAX, WAYS, Wakes, ms};

const PAIR: &[&str] = &["source", "work: source"];

/// `name` reads the source and feeds `name sink`.
fn add_query(job: &Job, name: &str) -> [TransformId; 2] {
    let mut change = job.engine.change_graph();
    let output = change.collection(name);
    let query = change.transform(name, &[job.collection("source")], &[output]);
    let sink = change.transform(format!("{name} sink"), &[output], &[]);
    change.apply().wait().unwrap();
    [query, sink]
}

fn change(job: &Job, make: impl FnOnce(&mut GraphChange<&'static str>)) -> Result<(), Error> {
    let mut change = job.engine.change_graph();
    make(&mut change);
    change.apply().wait().map(drop)
}

#[test]
fn a_new_consumer_starts_at_its_producer_and_sees_later_commits() {
    for way in WAYS {
        let mut job = Job::with(PAIR, way, |builder| builder);
        let (earlier, mut reader) =
            (job.emit("source", 60), job.engine.reader(job.id("work")).unwrap());
        job.advance("source", 50);
        let (before, [query, sink]) = (job.engine.snapshot(), add_query(&job, "query"));
        assert_eq!(job.engine.watermarks(sink).unwrap().input(), ms(50));
        assert_eq!(before.watermarks(sink), Err(Error::ForeignId));

        let commit =
            Commit::completing(job.position("source")).output(job.collection("source"), ms(70));
        let made = Vec::from_iter(job.committer.commit(commit).unwrap());
        assert!(made.iter().map(|it| it.transform()).eq([job.id("work"), query]));
        drop(job.commit(Commit::completing(earlier)));
        assert_eq!(
            [reader.get().input(), job.engine.watermarks(sink).unwrap().input()],
            [ms(70); 2]
        );
    }
}

#[test]
fn a_change_that_cannot_be_is_refused_whole() {
    let job = Job::new(PAIR);
    let ([query, sink], source) = (add_query(&job, "query"), job.collection("source"));
    drop(job.commit(Commit::on(sink).key("k").hold(ms(1))));
    let names = || format!("{:?}", job.engine.snapshot());
    let before = names();
    type Make<'a> = &'a dyn Fn(&mut GraphChange<&'static str>);
    let cases: [(Make<'_>, &str); 7] = [
        (
            &|it| {
                let [a, b] = ["a", "b"].map(|name| it.collection(name));
                it.transform("a", &[source, b], &[a]);
                it.transform("b", &[a], &[b]);
            },
            "`a` -> `b` -> `a`",
        ),
        (&|it| _ = it.transform("work", &[source], &[]), "two transforms are called `work`"),
        (&|it| _ = it.transform("twin", &[], &[source]), "produced by both `source` and `twin`"),
        (&|it| it.retire(query), "while `query sink` reads `query`"),
        (
            &|it| [query, sink].into_iter().for_each(|id| it.retire(id)),
            "a hold for key \"k\" in `query sink`",
        ),
        (&|it| it.initial_bundle(job.id("source"), ms(0)), "`source` is running already"),
        (&|it| it.initial_bundle(sink, ms(0)), "`query sink` has inputs"),
    ];
    for (make, reason) in cases {
        let error = change(&job, |it| {
            it.transform("harmless", &[source], &[]);
            make(it);
        });
        let error = error.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(names(), before);
    }
}

#[test]
fn a_drained_query_finishes_its_work_and_leaves() {
    let mut job = Job::new(PAIR);
    let [query, sink] = add_query(&job, "query");
    let (output, mut reader) =
        (job.engine.graph().outputs(query)[0], job.engine.reader(sink).unwrap());
    let commit = Commit::on(job.id("source")).output(job.collection("source"), ms(5));
    let [_work, bundle] = Vec::from_iter(job.commit(commit)).try_into().unwrap();
    let ended = job.engine.when_output_passes(sink, MAX);
    change(&job, |it| [query, sink].into_iter().for_each(|id| it.drain(id))).unwrap();

    let [again, _] = add_query(&job, "query");
    assert_eq!(job.engine.graph().transform("query"), Some(again), "the name is free");
    assert_eq!(change(&job, |it| it.drain(query)), Err(GraphError::NoSuchTransform.into()));
    let set = || Commit::on(query).key("k").hold(ms(7)).set_timer(Timer::event(ms(900)));
    assert!(matches!(job.committer.commit(set()).unwrap_err().error(), Error::Retiring { .. }));
    job.committer.commit_batch(&mut Batch::from_iter([set(), Commit::completing(bundle)])).unwrap();

    let [delivery] = job.take();
    let result = job.commit(Commit::finishing(delivery).output(output, ms(900))).next().unwrap();
    assert_eq!(reader.get().input(), ms(900), "the hold that was left has been released");
    drop(job.commit(Commit::completing(result)));
    ended.wait().unwrap();
    assert!(reader.get().is_done());
    assert_eq!(job.engine.watermarks(query), Err(Error::ForeignId));
    assert_eq!(job.engine.committer().commit(set()).unwrap_err().error(), &Error::ForeignId);
}

#[test]
fn a_drain_ends_only_with_its_last_processing_timer() {
    for way in WAYS {
        let job = Job::with(PAIR, way, |builder| builder);
        let (work, wakes) = (job.id("work"), Arc::new(Wakes::default()));
        job.set("work", "k", Timer::processing(ms(900)));
        let mut ended = job.engine.when_transform_done(work);
        change(&job, |it| it.drain(work)).unwrap();
        assert_eq!((job.output("work"), wakes.poll(&mut ended)), (MAX, Poll::Pending));
        job.set_clock(901);
        job.fire();
        assert_eq!(wakes.poll(&mut ended), Poll::Ready(Ok(())));
        assert_eq!(job.engine.watermarks(work), Err(Error::ForeignId));
    }
}

#[test]
fn a_loop_goes_on_under_a_drain_by_its_remainder() {
    let mut job = Job::new(PAIR);
    let (work, mut turn) = (job.id("work"), job.emit("source", 5));
    job.set("work", "k", Timer::event(ms(6)));
    change(&job, |it| it.drain(work)).unwrap();
    let refused = job.committer.commit(Commit::on(work)).unwrap_err();
    assert!(matches!(refused.error(), Error::Retiring { .. }));
    for (at, fired) in [(6, 0), (7, 1)] {
        turn = job.commit(Commit::completing(turn).remainder(ms(at))).take_remainder().unwrap();
        assert_eq!((job.marks("work").input(), job.fire().len()), (ms(at), fired));
    }
    _ = job.commit(Commit::completing(turn));
    assert_eq!(job.engine.watermarks(work), Err(Error::ForeignId));
}

#[test]
fn a_shutdown_names_a_drained_transform_whose_timer_it_gave_up() {
    let mut job = Job::new(PAIR);
    job.set("work", "k", Timer::processing(ms(900)));
    change(&job, |it| it.drain(job.id("work"))).unwrap();
    job.close("source");
    let abandoned = job.engine.shutdown(waterline::Shutdown::Cancel).wait().unwrap();
    assert_eq!(abandoned[0].transform_name(), "work (retired 1)");
}

#[test]
fn the_position_of_a_change_that_nobody_waited_for_can_be_reclaimed() {
    let job = Job::new(PAIR);
    let mut change = job.engine.change_graph();
    let source = change.transform("new", &[], &[]);
    change.initial_bundle(source, ms(3));
    drop(change.apply());
    let [position] = job.engine.next_reclaimed().wait().unwrap().try_into().unwrap();
    assert_eq!((position.transform(), position.earliest()), (source, ms(3)));
}

/// Adds a query with a source of its own, uses it, and retires it. Another change is abandoned.
fn come_and_go(job: &Job) {
    let mut change = job.engine.change_graph();
    let events = change.collection("events");
    let source = change.transform("other", &[], &[events]);
    let join = change.transform("join", &[events, job.collection("source")], &[]);
    change.initial_bundle(source, ms(0));
    let position = change.apply().wait().unwrap().remove(0);
    let bundle = job.commit(Commit::completing(position).output(events, ms(1))).next().unwrap();
    drop(job.commit(Commit::completing(bundle).key("k").release_hold()));
    self::change(job, |it| [source, join].into_iter().for_each(|id| it.retire(id))).unwrap();
    job.engine.change_graph().transform("never", &[], &[]);
}

#[test]
fn queries_that_come_and_go_leave_nothing_behind() {
    let (job, rounds) =
        (Job::new(PAIR), |job: &Job, count| (0..count).for_each(|_| come_and_go(job)));
    rounds(&job, 1000);
    let warm = thread_live_bytes();
    rounds(&job, 5000);
    assert!(thread_live_bytes() - warm < 16_384, "{warm} bytes grew to {}", thread_live_bytes());
    assert_eq!(job.engine.snapshot().iter().count(), 2);
}

#[test]
fn a_change_copies_little_of_a_large_graph() {
    let allocations = |size: usize| {
        let names = Vec::from_iter((0..size).map(|index| format!("quiet{index}")));
        let job =
            Job::new(&Vec::from_iter(names.iter().map(String::as_str).chain(PAIR.iter().copied())));
        (0..10).for_each(|_| come_and_go(&job));
        let before = thread_allocations();
        come_and_go(&job);
        thread_allocations() - before
    };
    let (small, large) = (allocations(20), allocations(20_000));
    assert!(large < 2 * small, "{small} allocations grew to {large}");
}
