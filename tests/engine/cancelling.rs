//! Cancelling a query whose tasks have died.

use waterline::{Commit, Error, GraphError, RestraintKind, Timer};

use crate::support::{Job, WAYS, ms};

const QUERY: &[&str] = &["source", "work: source", "sink: work"];

fn names(job: &Job) -> Vec<String> {
    job.engine.flush().unwrap();
    let graph = job.engine.graph();
    graph.transforms().iter().map(|&id| graph.transform_name(id).unwrap().into()).collect()
}

#[test]
fn one_call_gives_up_every_kind_of_work_and_reports_it() {
    for way in WAYS {
        let mut job = Job::with(QUERY, way, |builder| builder);
        let query = [job.id("work"), job.id("sink")];
        job.set("work", "queued", Timer::event(ms(5)));
        job.set("work", "dropped", Timer::event(ms(6)));
        job.set("work", "armed", Timer::event(ms(500)));
        job.set("sink", "clock", Timer::processing(ms(500)));
        _ = job.commit(job.at("work", "held").hold(ms(70)));
        job.advance("source", 10);
        let [queued, dropped] = job.take();
        drop(queued);
        assert!(job.engine.reclaim().unwrap().is_empty());
        drop((dropped, job.emit("source", 20)));

        let given_up = job.engine.cancel(query).wait().unwrap();
        let mut keys = Vec::from_iter(given_up.iter().map(|work| work.key().copied()));
        keys.sort();
        let expected = ["armed", "clock", "dropped", "held", "queued"].map(Some);
        assert_eq!((keys[0], &keys[1..]), (None, &expected[..]));
        assert_eq!(names(&job), ["source"]);
        assert!(job.engine.reclaim().unwrap().is_empty());
        let [] = job.take();
        job.close("source");
        assert!(job.engine.is_done());
    }
}

#[test]
fn a_token_that_is_still_alive_may_be_committed_or_dropped() {
    let mut job = Job::new(QUERY);
    let (query, results) = ([job.id("work"), job.id("sink")], job.collection("work"));
    job.set("work", "k", Timer::event(ms(5)));
    job.advance("source", 10);
    let ([delivery], bundle) = (job.take(), job.emit("source", 20));
    assert_eq!(job.engine.cancel(query).wait().unwrap().len(), 2);

    let commit = Commit::completing(bundle).key("new").hold(ms(20)).set_timer(Timer::event(ms(30)));
    let outputs = job.commit(commit.output(results, ms(20)));
    let [] = job.take();
    assert_eq!(names(&job).len(), 3);
    drop((delivery, outputs));
    assert_eq!(names(&job), ["source"]);
}

#[test]
fn it_ends_a_drain_that_is_stuck() {
    let job = Job::new(QUERY);
    let query = [job.id("work"), job.id("sink")];
    drop(job.emit("source", 20));
    let mut change = job.engine.change_graph();
    query.into_iter().for_each(|id| change.drain(id));
    change.apply().wait().unwrap();
    assert_eq!(names(&job).len(), 3);

    let given_up = job.engine.cancel(query).wait().unwrap();
    assert_eq!((given_up.len(), given_up[0].kind()), (1, RestraintKind::Bundle));
    assert_eq!(names(&job), ["source"]);
}

#[test]
fn it_is_refused_whole_while_a_reader_stays() {
    let job = Job::new(QUERY);
    job.set("work", "k", Timer::event(ms(5)));
    let refusal = job.engine.cancel([job.id("work")]).wait().unwrap_err();
    assert!(matches!(refusal, Error::Graph(GraphError::StillRead { .. })), "{refusal}");
    assert_eq!(job.engine.transform_stats(job.id("work")).unwrap().timers, 1);
}

#[cfg(feature = "serde")]
#[test]
fn a_checkpoint_restores_even_while_a_token_is_left() {
    let mut job =
        Job::with(QUERY, crate::support::Way::Inline, |it: waterline::EngineBuilder<u8>| it);
    job.advance("source", 10);
    let _alive = job.emit("source", 20);
    job.engine.cancel([job.id("work"), job.id("sink")]).wait().unwrap();
    let checkpoint = job.engine.checkpoint().wait().unwrap();
    let (_, pending) = waterline::Engine::restore(job.engine.graph(), checkpoint).unwrap();
    assert_eq!(Vec::from_iter(pending.iter().map(|bundle| bundle.earliest())), [ms(10)]);
}
