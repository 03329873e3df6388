//! The bridges over which a job's records go to other processes.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};

use timely::ExchangeData;
use timely::dataflow::Scope;
use timely::dataflow::operators::Exchange;
use waterline::executor::{Job, JobError, Stream};
use waterline::timely::{Inbound, Outbound};

use crate::failure::Failure;

/// The names of the steps at the two ends of an exchange.
pub const FORTH: [&str; 2] = ["send", "receive"];
pub const BACK: [&str; 2] = ["send back", "receive back"];

/// Builds the dataflow between two bridges.
pub type Route = Box<dyn FnOnce(Scope<'_, i64>) + Send>;

/// The job's way to the timely worker.
pub struct Link {
    routes: Vec<Route>,
    sender: Sender<Vec<Route>>,
    worker: Thread,
}

impl Link {
    /// For the worker's thread to call.
    pub(super) fn new() -> (Self, Receiver<Vec<Route>>) {
        let (sender, receiver) = mpsc::channel();
        (Self { routes: Vec::new(), sender, worker: thread::current() }, receiver)
    }

    /// Sends each of `values` to its `process`, modulo their number. Returns those that come here.
    pub fn exchange<T: ExchangeData + Clone + Sync>(
        &mut self,
        job: &mut Job,
        [send, receive]: [&str; 2],
        values: &Stream<T>,
        process: fn(&T) -> u32,
    ) -> Stream<T> {
        let (send, (receive, received)) =
            (Outbound::new(job, send, values), Inbound::new(job, receive));
        self.routes.push(Box::new(move |scope| {
            send.connect(scope, |all| all.exchange(move |it| process(it.value()).into()), receive);
        }));
        received
    }

    /// To be called once the job has started.
    pub fn start(self) {
        // If the worker has given up, the bridges are dropped here, which fails the job.
        drop(self.sender.send(self.routes));
        self.worker.unpark();
    }
}

/// What a job that was stopped through its bridges fails with. The peers' messages say more.
pub fn peer_failed() -> Failure {
    Failure::run("another process failed, and its own message says why")
}

/// Words the failure of a job that may have bridges.
pub fn blame(error: JobError) -> Failure {
    match &error {
        JobError::Failed { transform, .. } | JobError::Unclosed { transform, .. }
            if [FORTH, BACK].as_flattened().contains(&transform.as_str()) =>
        {
            peer_failed()
        }
        _ => error.into(),
    }
}
