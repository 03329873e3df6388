//! `waterline run --cluster`: one job in each of several processes, joined by timely dataflow.
//!
//! The main thread is the process's one timely worker, and watches the other processes. The job is
//! run from a second thread, so that input or output that blocks cannot keep a failed run alive.

mod connect;
mod job;
mod options;
mod roll;
mod wire;

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use timely::worker::Worker;

use self::job::Dataflow;
pub use self::job::Link;
pub use self::options::ClusterOptions;
use self::options::Plan;
use self::roll::Roll;
use crate::failure::{Failure, Result};

/// How often a process tells the others that it is alive.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long a process that must fail waits for its job to stop and the others to hear why.
const GRACE: Duration = Duration::from_secs(2);

/// Joins the cluster and runs `work`. It succeeds only if the work of every process does, and they
/// were all given the same `terms`.
pub fn run<T: Send + 'static>(
    plan: &Plan,
    terms: Vec<(&str, Option<String>)>,
    work: impl FnOnce(Link) -> Result<T> + Send + 'static,
) -> Result<T> {
    let listener = connect::listen(plan)?;
    let (link, dataflow) = Link::new(plan.own);
    let mut work = Work::spawn(|| work(link))?;

    // Bad input should not wait for processes that may never come, but those on their way are told.
    let mut failed_at = None;
    let sockets = connect::connect(plan, listener, || match work.outcome() {
        Some(Err(own)) if failed_at.get_or_insert_with(Instant::now).elapsed() > GRACE => {
            Err(own.clone())
        }
        _ => Ok(()),
    });
    let sockets = sockets.map_err(|failure| work.failure().unwrap_or(failure))?;
    let (worker, losses) = wire::worker(plan, sockets)?;
    let mut roll = Roll::call(plan, worker, losses, terms);

    if cooperate(worker, &mut roll, &mut work, dataflow) {
        roll.leave(worker);
        return work.outcome.expect("the work has succeeded");
    }
    // Nothing more is said of watermarks, so no process takes this for the end of our input.
    worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
    let deadline = Instant::now() + GRACE;
    loop {
        let (stopped, own) = (work.outcome().is_some(), work.failure());
        roll.give_up(own.as_ref());
        // A process can give up before it knows that the fault is its own, and say why only later.
        // So the others wait for a reason, and it waits for them to have gone with it.
        let heard = stopped && roll.all_gave_up() && roll.failure().is_some();
        let settled = if own.is_some() { roll.is_alone() } else { heard };
        if settled || Instant::now() > deadline {
            return Err(own.or_else(|| roll.failure()).unwrap_or_else(job::peer_failed));
        }
        roll.step(worker);
    }
}

/// Steps the worker until every process has done its work, or one cannot. Says which.
fn cooperate<T: Send + 'static>(
    worker: &mut Worker,
    roll: &mut Roll<'_>,
    work: &mut Work<T>,
    dataflow: Receiver<Dataflow>,
) -> bool {
    while !roll.all_done() {
        if roll.is_broken() || matches!(work.outcome(), Some(Err(_))) {
            return false;
        }
        if roll.all_agree()
            && let Ok(build) = dataflow.try_recv()
        {
            worker.dataflow(build);
        }
        if matches!(work.outcome(), Some(Ok(_))) && !worker.has_dataflows() {
            roll.done();
        }
        roll.step(worker);
    }
    true
}

/// The thread that runs this process's job.
struct Work<T> {
    thread: JoinHandle<()>,
    result: Receiver<Result<T>>,
    outcome: Option<Result<T>>,
}

impl<T: Send + 'static> Work<T> {
    fn spawn(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let ((sender, result), main) = (mpsc::channel(), thread::current());
        let thread = thread::Builder::new().name("waterline-run".into()).spawn(move || {
            drop(sender.send(work()));
            main.unpark();
        });
        let thread = thread.map_err(Failure::no_thread)?;
        Ok(Self { thread, result, outcome: None })
    }

    fn outcome(&mut self) -> Option<&Result<T>> {
        if self.outcome.is_none() {
            let panicked = self.thread.is_finished().then(|| Err(Failure::run("the job panicked")));
            self.outcome = self.result.try_recv().ok().or(panicked);
        }
        self.outcome.as_ref()
    }

    /// A failure that began in this process.
    fn failure(&mut self) -> Option<Failure> {
        self.outcome()?.as_ref().err().filter(|own| **own != job::peer_failed()).cloned()
    }
}
