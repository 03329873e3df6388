//! `waterline run --cluster`: one job in each of several processes, joined by timely dataflow.
//!
//! The main thread is the process's one timely worker, and watches the other processes. The job is
//! run from a second thread, so that input or output that blocks cannot keep a failed run alive.

mod connect;
mod link;
mod options;
mod peers;
mod wire;

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use timely::worker::Worker;

use self::link::Route;
pub use self::link::{BACK, FORTH, Link, blame};
pub use self::options::ClusterOptions;
use self::options::Plan;
use self::peers::Peers;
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
    let (link, routes) = Link::new();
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
    let mut peers = Peers::new(plan, worker, losses, terms);

    if cooperate(worker, &mut peers, &mut work, routes) {
        peers.leave(worker);
        return work.outcome.expect("the work has succeeded");
    }
    // Nothing more is said of watermarks, so no process takes this for the end of our input.
    worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
    let deadline = Instant::now() + GRACE;
    loop {
        let (stopped, own) = (work.outcome().is_some(), work.failure());
        peers.give_up(own.as_ref());
        // Once all have given up or gone, all know a reason.
        if stopped && peers.all_gave_up() || Instant::now() > deadline {
            return Err(own.or_else(|| peers.failure()).unwrap_or_else(link::peer_failed));
        }
        peers.step(worker);
    }
}

/// Steps the worker until every process has done its work, or one cannot. Says which.
fn cooperate<T: Send + 'static>(
    worker: &mut Worker,
    peers: &mut Peers<'_>,
    work: &mut Work<T>,
    routes: Receiver<Vec<Route>>,
) -> bool {
    while !peers.all_done() {
        if peers.is_broken() || matches!(work.outcome(), Some(Err(_))) {
            return false;
        }
        if peers.all_agree()
            && let Ok(routes) = routes.try_recv()
        {
            worker.dataflow(|scope| routes.into_iter().for_each(|route| route(scope)));
        }
        if matches!(work.outcome(), Some(Ok(_))) && !worker.has_dataflows() {
            peers.done();
        }
        peers.step(worker);
    }
    true
}

/// The thread that runs this process's job.
struct Work<T> {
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
        thread.map(|_| Self { result, outcome: None }).map_err(Failure::no_thread)
    }

    fn outcome(&mut self) -> Option<&Result<T>> {
        self.outcome = self.outcome.take().or_else(|| match self.result.try_recv() {
            Err(TryRecvError::Disconnected) => Some(Err(Failure::run("the job panicked"))),
            received => received.ok(),
        });
        self.outcome.as_ref()
    }

    /// A failure that began in this process.
    fn failure(&mut self) -> Option<Failure> {
        self.outcome()?.as_ref().err().filter(|own| **own != link::peer_failed()).cloned()
    }
}
