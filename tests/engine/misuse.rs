//! A caller's mistake gets a clear error, changes nothing, and loses no token.

use waterline::{Batch, Bundle, Commit, Engine, Error, Timer};

use crate::support::{Job, MAX, MIN, Way, graph, ms};

const CHAIN: &[&str] = &["source", "work: source", "sink: work"];

type Mistake = fn(Commit<&'static str>, &Job, &Job) -> Commit<&'static str>;

/// All that can be seen of a job, once what has been sent is applied.
fn state(job: &Job) -> String {
    job.engine.flush().unwrap();
    let of = |(id, marks)| (marks, job.engine.transform_stats(id).unwrap());
    format!(
        "{:?} {:?}",
        job.engine.stats(),
        job.engine.snapshot().iter().map(of).collect::<Vec<_>>()
    )
}

/// Tries `bad` singly and in the middle of a batch, both ways, and then hands it back.
#[track_caller]
fn refuse(job: &mut Job, mut bad: Commit<&'static str>, words: &str) -> Commit<&'static str> {
    let (good, work) = ([job.emit("source", 1), job.emit("source", 2)], job.collection("work"));
    let mut batch = Batch::from_iter(
        good.map(|bundle| Commit::completing(bundle).output(work, ms(3)).remainder(ms(3))),
    );
    (batch.outputs, batch.remainders) = (vec![job.emit("work", 4)], vec![job.emit("source", 4)]);
    let before = state(job);
    for waits in [true, false] {
        let committer = &mut job.committer;
        let single = if waits { committer.commit(bad) } else { committer.try_commit(bad) };
        let refused = single.unwrap_err();
        assert!(refused.to_string().contains(words), "{refused}");
        let error = refused.error().clone();

        batch.commits.insert(1, refused.into_commit());
        let refused = match waits {
            true => committer.commit_batch(&mut batch).unwrap_err(),
            false => committer.try_commit_batch(&mut batch).unwrap_err(),
        };
        assert_eq!((refused.error(), refused.index()), (&error, Some(1)));
        assert_eq!((batch.commits.len(), batch.outputs.len(), batch.remainders.len()), (3, 1, 1));
        bad = batch.commits.remove(1);
        assert_eq!(state(job), before);
    }
    job.committer.commit_batch(&mut batch).unwrap();
    assert_eq!((batch.outputs.len(), batch.remainders.len()), (3, 3));
    for bundle in batch.outputs.into_iter().chain(batch.remainders) {
        _ = job.commit(Commit::completing(bundle));
    }
    bad
}

#[track_caller]
fn assert_ends(mut job: Job) {
    job.close("source");
    assert!(job.engine.is_done(), "{}", state(&job));
}

#[test]
fn a_bad_commit_changes_nothing_and_hands_its_bundle_back() {
    let mistakes: [(Mistake, &str); 8] = [
        (|commit, _, _| commit.key("l").hold(ms(50)), r#"both key "k" and key "l""#),
        (
            |commit, job, _| commit.output(job.collection("source"), ms(9)),
            "`work` cannot output to `source`, which `source` produces",
        ),
        (|commit, _, other| commit.output(other.collection("work"), ms(9)), "another graph"),
        (|commit, _, _| commit.set_timer(Timer::event(MAX)), "at the end of time"),
        (|commit, _, _| commit.set_timer(Timer::processing(MAX)), "at the end of time"),
        (|commit, _, _| commit.set_timer(Timer::synchronized(MAX)), "at the end of time"),
        (|commit, _, _| commit.remainder(ms(9)).idle(), "`work` has inputs"),
        (|commit, _, _| commit.remainder(ms(9)).partition("p"), "`work` has inputs"),
    ];
    for (mistake, words) in mistakes {
        let (mut job, other) = (Job::new(CHAIN), Job::new(CHAIN));
        let good_part = (Commit::completing(job.emit("source", 5)).key("k").hold(ms(5)))
            .output(job.collection("work"), ms(5))
            .key("k")
            .set_timer(Timer::event(ms(5)).with_id(1));
        let bad = mistake(good_part, &job, &other);
        let bundle = refuse(&mut job, bad, words).into_bundle().unwrap();
        _ = job.commit(Commit::completing(bundle));
        assert_ends(job);
    }
}

#[test]
fn a_remainder_needs_a_bundle_and_idleness_needs_a_remainder() {
    let mut job = Job::new(CHAIN);
    let bad = Commit::on(job.id("source")).remainder(ms(1));
    assert!(
        refuse(&mut job, bad, "`source` leaves a remainder of no bundle").into_bundle().is_err()
    );
    let bad = Commit::completing(job.position("source")).idle();
    job.positions[0] = refuse(&mut job, bad, "add a `remainder`").into_bundle().ok();
    assert_ends(job);
}

#[test]
fn a_delivery_cannot_be_finished_under_another_key() {
    let mut job = Job::new(CHAIN);
    job.set("work", "a", Timer::processing(ms(-1)));
    let [delivery] = job.take();
    let bad = refuse(&mut job, Commit::finishing(delivery).key("b"), r#"both key "a" and key "b""#);
    _ = job.commit(Commit::finishing(bad.into_delivery().unwrap()));
    assert_ends(job);
}

#[test]
fn a_token_of_another_engine_is_refused_and_still_works_at_home() {
    let (mut job, mut home) = (Job::new(CHAIN), Job::new(CHAIN));
    home.set("work", "a", Timer::processing(ms(-1)));
    let [delivery] = home.take();
    for commit in [Commit::finishing(delivery), Commit::completing(home.position("source"))] {
        _ = home.commit(refuse(&mut job, commit, "the token belongs to another engine"));
    }
    assert!(home.engine.is_done());
    assert_ends(job);
}

#[test]
fn two_engines_on_one_graph_do_not_share_tokens() {
    let graph = graph(&["source"]);
    let [(first, _kept), (_second, token)] = [(); 2].map(|()| {
        let mut builder = Engine::<()>::builder(graph.clone());
        let position = builder.initial_bundle(graph.transforms()[0], MIN).unwrap();
        (builder.inline().unwrap().0, position)
    });
    let refused = first.committer().commit(Commit::completing(token)).unwrap_err();
    assert_eq!(refused.error(), &Error::ForeignToken);
}

#[test]
fn an_id_of_another_graph_is_refused_everywhere() {
    let (mut job, other) = (Job::new(CHAIN), Job::new(CHAIN));
    let (engine, id) = (&job.engine, other.id("source"));
    let errors = [
        engine.watermarks(id).err(),
        engine.collection_watermark(other.collection("work")).err(),
        engine.reader(id).err(),
        engine.snapshot().watermarks(id).err(),
        engine.explain(id).wait().err(),
        engine.transform_stats(id).err(),
        engine.count_late(id, 1).err(),
        engine.count_outliers(id, 1).err(),
        engine.when_input_passes(id, MIN).wait().err(),
        engine.when_output_passes(id, MIN).wait().err(),
        Engine::<()>::builder(graph(CHAIN)).initial_bundle(id, MIN).err(),
    ];
    assert_eq!(errors, [const { Some(Error::ForeignId) }; 11]);
    drop(refuse(&mut job, Commit::on(id).hold(ms(1)), "another graph"));
    assert_ends(job);
}

#[test]
fn a_builder_refuses_what_cannot_work() {
    let graph = graph(CHAIN);
    let builder = || Engine::<()>::builder(graph.clone());
    let error = builder().initial_bundle(graph.transform("work").unwrap(), MIN).unwrap_err();
    assert!(error.to_string().starts_with("`work` has inputs"), "{error}");
    for capacity in [0, usize::MAX] {
        let error = builder().queue_capacity(capacity).start().unwrap_err();
        assert!(error.to_string().starts_with(&format!("a queue of {capacity} ")), "{error}");
    }
}

#[test]
fn a_full_queue_hands_the_commit_back_or_waits() {
    let mut job = Job::with(CHAIN, Way::Inline, |builder| builder.queue_capacity(2));
    let (bundle, work) = (job.emit("source", 1), job.collection("work"));
    for _ in 0..2 {
        _ = job.committer.try_commit(job.at("work", "k").release_hold()).unwrap();
    }
    let commit = Commit::completing(bundle).output(work, ms(1)).key("k").release_hold();
    let refused = job.committer.try_commit(commit).unwrap_err();
    assert_eq!(refused.error(), &Error::Full);

    let mut batch = Batch::from_iter([refused.into_commit()]);
    let refused = job.committer.try_commit_batch(&mut batch).unwrap_err();
    assert_eq!((refused.error(), refused.index()), (&Error::Full, None));
    assert_eq!((batch.commits.len(), batch.outputs.len()), (1, 0));

    job.committer.commit_batch(&mut batch).unwrap();
    let [output] = batch.outputs.try_into().unwrap();
    _ = job.commit(Commit::completing(output));
    assert_ends(job);
}

#[test]
fn a_dropped_bundle_holds_the_watermark_until_it_is_reclaimed() {
    let mut job = Job::<()>::with(CHAIN, Way::Inline, |builder| builder.queue_capacity(1));
    let commit = Commit::on(job.id("source")).output(job.collection("source"), ms(10));
    let bundle = job.committer.commit(commit).unwrap().next().unwrap();
    let id = bundle.id();
    drop(bundle);
    assert_eq!(job.engine.stats().commits, 0, "the drop neither waited for room nor stepped");

    job.close("source");
    let explanation = job.engine.explain(job.id("sink")).wait().unwrap().unwrap();
    assert_eq!((explanation.watermark(), explanation.cause().is_dropped()), (ms(10), true));
    let [bundle]: [Bundle; 1] = job.engine.reclaim().unwrap().try_into().unwrap();
    assert_eq!((bundle.id(), bundle.earliest()), (id, ms(10)));
    assert!(job.engine.reclaim().unwrap().is_empty());
    _ = job.commit(Commit::completing(bundle));
    assert!(job.engine.is_done());
}

#[test]
fn a_dropped_delivery_comes_again_once_reclaimed() {
    let (mut job, timer) = (Job::new(CHAIN), Timer::event(ms(10)));
    job.set("work", "k", timer);
    job.close("source");
    drop(job.take::<1>());
    assert_eq!((job.fire(), job.output("sink")), (vec![], ms(10)));
    let due = job.engine.when_timers_due();
    job.engine.reclaim().unwrap();
    due.wait().unwrap();
    assert_eq!(job.fire(), [timer]);
    assert!(job.engine.is_done());
}
