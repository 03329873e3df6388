//! `waterline run --cluster`: one job in each of several processes, joined by timely dataflow.
//!
//! The main thread is the process's one timely worker, and watches the other processes. The job is
//! run from a second thread, so that input or output that blocks cannot keep a failed run alive.

mod connect;
mod link;
mod options;
mod peers;
mod wire;

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use self::link::Route;
pub use self::link::{BACK, FORTH, Link, blame};
pub use self::options::Cluster;
use self::peers::{Peers, Stage};
use crate::failure::{Failure, Result};

/// How long a process that must fail waits for its job to stop and the others to hear why.
const GRACE: Duration = Duration::from_secs(2);

/// What came of this process's work, once it has ended.
type Outcome<T> = Arc<OnceLock<Result<T>>>;

/// Joins the cluster and runs `work`. It succeeds only if the work of every process does, and they
/// were all given the same `terms`.
pub fn run<T: Clone + Send + Sync + 'static>(
    cluster: &Cluster,
    terms: Vec<(&str, Option<String>)>,
    work: impl FnOnce(Link) -> Result<T> + Send + 'static,
) -> Result<T> {
    let listener = connect::listen(cluster)?;
    let (link, routes) = Link::new();
    let outcome = spawn(|| work(link))?;
    let own_failure = || outcome.get()?.clone().err().filter(|it| *it != link::peer_failed());

    // Bad input should not wait for processes that may never come, but those on their way are told.
    let mut failed_at = None;
    let sockets = connect::connect(cluster, listener, || match own_failure() {
        Some(own) if failed_at.get_or_insert_with(Instant::now).elapsed() > GRACE => Err(own),
        _ => Ok(()),
    });
    let sockets = sockets.map_err(|failure| own_failure().unwrap_or(failure))?;
    let mut peers = Peers::new(cluster, sockets, terms)?;

    if cooperate(&mut peers, &outcome, routes) {
        peers.leave();
        return outcome.wait().clone();
    }
    // Nothing more is said of watermarks, so no process takes this for the end of our input.
    peers.worker.installed_dataflows().into_iter().for_each(|it| peers.worker.drop_dataflow(it));
    let deadline = Instant::now() + GRACE;
    loop {
        let (stopped, own) = (outcome.get().is_some(), own_failure());
        peers.give_up(own.as_ref());
        // Once all have given up or gone, all know a reason.
        if stopped && peers.all_gone() || Instant::now() > deadline {
            return Err(own.or_else(|| peers.failure()).unwrap_or_else(link::peer_failed));
        }
        peers.step();
    }
}

/// Runs `work` on a thread of its own, which wakes this one when it ends.
fn spawn<T: Send + Sync + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Outcome<T>> {
    let outcome = Outcome::default();
    let (theirs, main) = (outcome.clone(), thread::current());
    let thread = thread::Builder::new().name("waterline-run".into()).spawn(move || {
        let ended = panic::catch_unwind(AssertUnwindSafe(work));
        theirs.get_or_init(|| ended.unwrap_or_else(|_| Err(Failure::run("the job panicked"))));
        main.unpark();
    });
    thread.map(|_| outcome).map_err(Failure::no_thread)
}

/// Steps the worker until every process has done its work, or one cannot. Says which.
fn cooperate<T>(peers: &mut Peers<'_>, outcome: &Outcome<T>, routes: Receiver<Vec<Route>>) -> bool {
    while !peers.all_reached(Stage::Done) {
        if peers.failure().is_some() || matches!(outcome.get(), Some(Err(_))) {
            return false;
        }
        if peers.all_reached(Stage::Agreed)
            && let Ok(routes) = routes.try_recv()
        {
            peers.worker.dataflow(|scope| routes.into_iter().for_each(|route| route(scope)));
        }
        if matches!(outcome.get(), Some(Ok(_))) && !peers.worker.has_dataflows() {
            peers.done();
        }
        peers.step();
    }
    true
}
