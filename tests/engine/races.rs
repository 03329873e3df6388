//! A commit is applied or refused, whatever it races with, and the queue is one for all committers.

use std::thread;

use waterline::{Commit, Engine, Error, Shutdown};

use crate::support::{Job, Way, ms, without_hanging};

const SOURCES: &[&str] = &["a", "b", "c", "d"];

fn until_some_are_applied(engine: &Engine<i64>) {
    while engine.stats().commits < 50 {
        thread::yield_now();
    }
}

#[test]
fn each_source_ends_at_its_last_accepted_position_when_the_engine_is_dropped() {
    without_hanging(|| {
        for _ in 0..40 {
            let mut job = Job::with(SOURCES, Way::OwnThread, |it| it.queue_capacity(65_536));
            let threads = Vec::from_iter(SOURCES.iter().map(|source| {
                let reader = job.engine.reader(job.id(source)).unwrap();
                let (mut committer, mut position) = (job.engine.committer(), job.position(source));
                thread::spawn(move || {
                    for next in 0.. {
                        let accepted = position.earliest();
                        match committer.commit(Commit::completing(position).remainder(ms(next))) {
                            Ok(mut made) => position = made.take_remainder().unwrap(),
                            Err(_) => return (reader, accepted),
                        }
                    }
                    unreachable!()
                })
            }));
            until_some_are_applied(&job.engine);
            drop(job.engine);
            for (mut reader, accepted) in threads.into_iter().map(|it| it.join().unwrap()) {
                assert_eq!(reader.get().output(), accepted);
            }
        }
    });
}

#[test]
fn an_abort_lists_exactly_the_holds_that_were_accepted() {
    without_hanging(|| {
        for _ in 0..40 {
            let job = Job::<i64>::with(&["a"], Way::OwnThread, |builder| builder);
            let (at, mut committer) = (job.id("a"), job.engine.committer());
            let hold =
                move |key: &i64| committer.commit(Commit::on(at).key(*key).hold(ms(1))).is_ok();
            let accepted = thread::spawn(|| Vec::from_iter((0..).take_while(hold)));
            until_some_are_applied(&job.engine);
            let abandoned = job.engine.shutdown(Shutdown::Abort).wait().unwrap();
            let listed = Vec::from_iter(abandoned.iter().filter_map(|it| it.key().copied()));
            assert_eq!(listed, accepted.join().unwrap());
        }
    });
}

#[test]
fn each_committer_has_the_capacity_to_itself() {
    let job = Job::<()>::with(&["a"], Way::Inline, |builder| builder.queue_capacity(100));
    for mut committer in [(); 3].map(|()| job.engine.committer()) {
        let mut commit = || committer.try_commit(Commit::on(job.id("a")));
        (0..100).for_each(|_| drop(commit().unwrap()));
        assert_eq!(commit().unwrap_err().error(), &Error::Full);
    }
    job.engine.flush().unwrap();
    assert_eq!((job.engine.stats().commits, job.engine.stats().queue_depth), (300, 100));
}

#[test]
fn a_committer_for_each_commit_runs_out_of_room_too() {
    let job = Job::new(&["a"]);
    let commit = || job.engine.committer().try_commit(Commit::on(job.id("a")));
    assert_eq!((0..10_000).take_while(|_| commit().is_ok()).count(), 4096);
    job.engine.flush().unwrap();
    drop(commit().unwrap());
}

#[test]
fn a_long_backlog_that_is_never_read_is_freed_without_overflowing_the_stack() {
    use std::hash::{Hash, Hasher};

    #[derive(Clone, Debug, PartialEq, Eq)]
    struct Fatal;

    impl Hash for Fatal {
        fn hash<H: Hasher>(&self, _: &mut H) {
            std::panic::resume_unwind(Box::new("bad hash"));
        }
    }

    let run = || {
        let mut job = Job::with(&["a"], Way::Inline, |builder| builder.queue_capacity(1 << 24));
        let at = job.id("a");
        let keyed = (0..200).map(|_| Commit::on(at).key(Fatal).hold(ms(1)));
        for commit in keyed.chain((0..1_000_000).map(|_| Commit::on(at))) {
            drop(job.committer.try_commit(commit).unwrap());
        }
        assert!(matches!(job.engine.flush(), Err(Error::Stopped(_))));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn commits_of_several_committers_are_applied_in_the_order_in_which_they_were_made() {
    let (job, mut rng) = (Job::new(&["a"]), fastrand::Rng::with_seed(1));
    let mut committers = Vec::from_iter((0..9).map(|_| job.engine.committer()));
    let mut position = { job.positions }.remove(0).unwrap();
    for at in 0..5000 {
        let commit = Commit::completing(position).remainder(ms(at));
        position = committers[rng.usize(..9)].commit(commit).unwrap().take_remainder().unwrap();
        if rng.u8(..) == 0 {
            let why = job.engine.explain(position.transform()).wait().unwrap().unwrap();
            assert_eq!((why.watermark(), why.cause().bundle()), (ms(at), Some(position.id())));
        }
    }
}
