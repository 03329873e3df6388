//! However the propagator is run and however it stops, everyone hears and nobody hangs.

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::{self, ThreadId};

use waterline::{
    Batch, Commit, Committer, Error, Key, Shutdown, Stopped, Timer, TransformId, Wait,
};

use crate::support::{Job, MAX, WAYS, Way, ms, without_hanging};

const PAIR: &[&str] = &["source", "work: source"];

/// A key whose `Hash` runs a test's code on the propagator.
#[derive(Clone)]
struct Trap(Arc<dyn Fn() + Send + Sync>);

impl Hash for Trap {
    fn hash<H: Hasher>(&self, _: &mut H) {
        (self.0)();
    }
}

impl PartialEq for Trap {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Trap {}

impl std::fmt::Debug for Trap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Trap")
    }
}

fn trap(code: impl Fn() + Send + Sync + 'static) -> Trap {
    Trap(Arc::new(code))
}

/// Threads that wait for every sort of thing, or commit into a tiny queue, until they get an error.
fn bystanders<K: Key>(job: &Job<K>) -> Vec<thread::JoinHandle<Error>> {
    let (engine, work) = (&job.engine, job.id("work"));
    let waits: [Wait; 4] = [
        engine.when_done(),
        engine.when_timers_due(),
        engine.when_input_passes(work, ms(1000)),
        engine.when_output_passes(work, ms(1000)),
    ];
    let flood = move |mut committer: Committer<K>| loop {
        if let Err(refused) = committer.commit(Commit::on(work)) {
            return refused.error().clone();
        }
    };
    let committers = [(); 3].map(|()| engine.committer());
    let waiters = waits.map(|wait| thread::spawn(|| wait.wait().unwrap_err()));
    waiters.into_iter().chain(committers.map(|c| thread::spawn(move || flood(c)))).collect()
}

fn assert_all_told(bystanders: Vec<thread::JoinHandle<Error>>, why: &Stopped) {
    for thread in bystanders {
        assert_eq!(thread.join().unwrap(), Error::Stopped(why.clone()));
    }
}

#[test]
fn a_panicking_hash_gives_everyone_its_message() {
    without_hanging(|| {
        for way in WAYS.repeat(5) {
            let mut job = Job::with(PAIR, way, |builder| builder.queue_capacity(1));
            job.advance("source", 7);
            let (bystanders, shutdown) = (bystanders(&job), job.engine.shutdown(Shutdown::Wait));
            // Unlike `panic!`, this does not print.
            let key = trap(|| std::panic::resume_unwind(Box::new("bad hash")));
            _ = job.committer.commit(job.at("work", key).hold(ms(9))).unwrap();

            let why = Stopped::Panicked("bad hash".into());
            assert_all_told(bystanders, &why);
            let position = job.position("source");
            let refused = job.committer.commit(Commit::completing(position)).unwrap_err();
            let errors = [
                Some(refused.error().clone()),
                shutdown.wait().err(),
                job.engine.flush().err(),
                job.committer.when_room().wait().err(),
                job.engine.take_timers(1).err(),
                job.engine.reclaim().err(),
                job.engine.explain(job.id("work")).wait().err(),
            ];
            let error = Error::from(why);
            assert_eq!(errors.to_vec(), vec![Some(error.clone()); 7]);
            assert_eq!(refused.into_commit().into_bundle().unwrap().earliest(), ms(7));
            assert_eq!(job.output("work"), ms(7), "the last watermarks can still be read");
            job.propagator.iter().for_each(|inline| assert_eq!(inline.step(), Err(error.clone())));
            job.thread.into_iter().for_each(|t| assert_eq!(t.join().unwrap(), Err(error.clone())));
        }
    });
}

#[test]
fn a_dropped_engine_gives_everyone_an_error() {
    without_hanging(|| {
        for way in WAYS.repeat(10) {
            let mut job = Job::<()>::with(PAIR, way, |builder| builder.queue_capacity(1));
            let (bystanders, mut reader) =
                (bystanders(&job), job.engine.reader(job.id("work")).unwrap());
            let commit = Commit::completing(job.position("source")).remainder(ms(7));
            let position = job.committer.commit(commit).unwrap().take_remainder().unwrap();
            drop(job.engine);

            assert_all_told(bystanders, &Stopped::Dropped);
            job.thread.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
            assert_eq!(reader.get().output(), ms(7), "what was committed is published");
            let mut batch = Batch::from_iter([Commit::completing(position)]);
            let refused = job.committer.commit_batch(&mut batch).unwrap_err();
            assert_eq!((refused.error(), batch.commits.len()), (&Stopped::Dropped.into(), 1));
        }
    });
}

#[test]
fn an_abort_gives_everyone_an_error() {
    without_hanging(|| {
        for way in WAYS.repeat(10) {
            let job = Job::<()>::with(PAIR, way, |builder| builder.queue_capacity(1));
            let bystanders = bystanders(&job);
            assert_eq!(job.engine.shutdown(Shutdown::Abort).wait().unwrap().len(), 1);
            assert_all_told(bystanders, &Stopped::ShutDown);
        }
    });
}

#[test]
fn reading_dropping_and_trying_never_wait_for_a_stalled_propagator() {
    without_hanging(|| {
        let mut job = Job::with(PAIR, Way::OwnThread, |builder| builder.queue_capacity(1));
        let (work, bundle, gate) =
            (job.id("work"), job.emit("source", 1), Arc::new(Barrier::new(2)));
        let once = Mutex::new(Some(gate.clone()));
        let key =
            trap(move || once.lock().unwrap().take().iter().for_each(|g| _ = (g.wait(), g.wait())));
        _ = job.committer.commit(job.at("work", key).hold(ms(9))).unwrap();
        gate.wait();

        _ = job.committer.try_commit(Commit::on(work)).unwrap();
        assert_eq!(job.committer.try_commit(Commit::on(work)).unwrap_err().error(), &Error::Full);
        drop(bundle);
        assert_eq!(job.engine.snapshot().watermarks(work), job.engine.watermarks(work));
        assert_eq!(job.counts("work"), [1, 0, 0]);
        let mut room = job.committer.when_room();
        assert_eq!(room.wait_timeout(std::time::Duration::ZERO), Err(Error::TimedOut));

        gate.wait();
        room.wait().unwrap();
        assert_eq!(job.engine.reclaim().unwrap().len(), 1);
    });
}

#[test]
fn a_worker_that_panics_loses_no_work() {
    let mut job = Job::new(PAIR);
    let bundle = job.emit("source", 10);
    job.close("source");
    let worker = AssertUnwindSafe(|| {
        let _half_built = job.at("work", "k").hold(ms(1));
        let _held = Commit::<&str>::completing(bundle);
        std::panic::resume_unwind(Box::new(()))
    });
    catch_unwind(worker).unwrap_err();
    for bundle in job.engine.reclaim().unwrap() {
        assert_eq!(job.output("work"), ms(10));
        _ = job.commit(Commit::completing(bundle));
    }
    assert_eq!(job.output("work"), MAX);
}

/// Finds the thread that applies commits, and has `on_exit` dropped when that thread ends.
fn propagators_thread(job: &Job<Trap>, work: TransformId, on_exit: Arc<()>) -> ThreadId {
    thread_local!(static KEPT: std::cell::Cell<Option<Arc<()>>> = const { std::cell::Cell::new(None) });
    let (sender, receiver) = std::sync::mpsc::channel();
    let once = Mutex::new(Some((sender, on_exit)));
    let key = trap(move || {
        if let Some((sender, on_exit)) = once.lock().unwrap().take() {
            KEPT.set(Some(on_exit));
            sender.send(thread::current().id()).unwrap();
        }
    });
    _ = job.engine.committer().commit(Commit::on(work).key(key).hold(ms(1))).unwrap();
    job.propagator.iter().for_each(|propagator| _ = propagator.step().unwrap());
    receiver.recv().unwrap()
}

#[test]
fn the_propagator_runs_where_it_is_told_to() {
    without_hanging(|| {
        for way in WAYS {
            let job = Job::with(PAIR, way, |builder| builder);
            let found = propagators_thread(&job, job.id("work"), Arc::default());
            let callers = job.thread.as_ref().map(|thread| thread.thread().id());
            assert_eq!(found == thread::current().id(), way == Way::Inline);
            assert_eq!(Some(found) == callers, way == Way::CallersThread);
        }
    });
}

#[test]
fn no_thread_is_left_behind() {
    without_hanging(|| {
        let panics = trap(|| std::panic::resume_unwind(Box::new(())));
        for ending in 0..3 {
            let (mut job, alive) =
                (Job::with(PAIR, Way::OwnThread, |builder| builder), Arc::new(()));
            propagators_thread(&job, job.id("work"), alive.clone());
            assert_eq!(Arc::strong_count(&alive), 2);
            match ending {
                0 => drop(job.engine.shutdown(Shutdown::Abort).wait().unwrap()),
                1 => drop(job.committer.commit(job.at("work", panics.clone()).hold(ms(1)))),
                _ => {}
            }
            // A committer and a token outlive the engine.
            drop(job.engine);
            assert_eq!(Arc::strong_count(&alive), 1);
        }
    });
}

#[test]
fn a_job_runs_to_its_end_each_way() {
    without_hanging(|| {
        for way in WAYS {
            let mut job = Job::with(PAIR, way, |builder| builder.queue_capacity(2));
            let (position, work) = (job.position("source"), job.id("work"));
            let mut committer = job.engine.committer();
            let source = thread::spawn(move || {
                for key in 0..300 {
                    let timer = Timer::event(ms(key));
                    _ = committer.commit(Commit::on(work).key(key).set_timer(timer)).unwrap();
                }
                _ = committer.commit(Commit::completing(position)).unwrap();
            });
            let mut fired = Vec::new();
            while !job.engine.is_done() {
                job.engine.when_timers_due().wait().unwrap();
                for delivery in job.engine.take_timers(7).unwrap() {
                    fired.extend(delivery.key().copied());
                    _ = job.committer.commit(Commit::finishing(delivery)).unwrap();
                }
            }
            source.join().unwrap();
            assert!(fired.into_iter().eq(0..300));
        }
    });
}

/// A key that panics when it is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Brittle;

impl Drop for Brittle {
    fn drop(&mut self) {
        if !thread::panicking() {
            std::panic::resume_unwind(Box::new("bad drop"));
        }
    }
}

#[test]
fn a_key_that_panics_as_its_commit_is_dropped_neither_loses_nor_doubles_a_token() {
    for is_batch in [false, true] {
        let mut job = Job::<Brittle>::with(PAIR, Way::Inline, |builder| builder);
        let (source, events, position) =
            (job.id("source"), job.collection("source"), job.position("source"));
        let moved = job.committer.commit(Commit::completing(position).remainder(ms(1)));
        let commit =
            Commit::completing(moved.unwrap().take_remainder().unwrap()).output(events, ms(5));
        let mut batch = Batch::new();
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            if is_batch {
                batch.commits.extend([Commit::on(source).key(Brittle), commit]);
                job.committer.commit_batch(&mut batch).unwrap();
            } else {
                _ = job.committer.commit(commit.key(Brittle));
            }
        }));
        assert!(panicked.is_err());

        batch.outputs.extend(job.engine.reclaim().unwrap());
        let [output] = batch.outputs.try_into().unwrap();
        assert_eq!(job.marks("work").input(), ms(5));
        _ = job.commit(Commit::completing(output));
        assert!(job.engine.is_done());
    }
}
