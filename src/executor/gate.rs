use super::control::Control;
use super::{BoxError, Job, JobError, Sink, Stream};
use crate::sync::Arc;

/// Lets a sink wait without holding a worker, which the work that it waits for may need.
///
/// While the gate is shut the sink is not called, so its queue fills and its sources wait. A job
/// that has failed ignores it.
pub(crate) struct Gate {
    control: Arc<Control>,
    node: usize,
    name: String,
}

impl Gate {
    pub(crate) fn set_shut(&self, shut: bool) {
        self.control.scheduler.set_shut(self.node, shut);
    }

    /// Fails the job in the sink's name, as [`Feed::fail`](super::Feed::fail) does.
    pub(crate) fn fail(&self, error: impl Into<BoxError>) {
        self.control.fail_input(JobError::failed(&self.name, error));
    }
}

impl Job {
    /// As [`sink`](Self::sink), with a gate before it that is open at first.
    pub(crate) fn gated_sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        sink: impl Sink<T>,
    ) -> Gate {
        self.sink(name, input, sink);
        let node = *self.sinks.last().expect("a sink was just added");
        Gate { control: self.control.clone(), node, name: name.into() }
    }
}
