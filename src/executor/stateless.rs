use super::control::Control;
use super::outbox::Outbox;
use super::scheduler::Work;
use super::stream::{Events, Outlet, Stage, Whole, unpack};
use super::{Event, Job, JobError, Stream};
use crate::sync::Arc;
use crate::{Commit, TransformId};

/// Steps with no key and no state. Each keeps the order of its input, and so runs on one worker at
/// a time.
impl Job {
    /// Turns each event into another with the same timestamp. [`Stream`] has an example.
    pub fn map<T, U>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&T) -> U + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Send + Sync + 'static,
        U: Send + Sync + 'static,
    {
        self.flat_map(name, input, move |value| [function(value)])
    }

    /// Turns each event into any number with the same timestamp. Return an `Option` to filter.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream};
    ///
    /// fn numbers(job: &mut Job, lines: &Stream<String>) -> Stream<u32> {
    ///     job.flat_map("parse", lines, |line| line.parse().ok())
    /// }
    /// ```
    pub fn flat_map<T, I>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        T: Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        let node = self.consumer(name, input, Arc::new(Whole));
        let (port, output) = self.port(node, input.ordered);
        self.stage(node, 1, move |setup| {
            let apply = move |events: &[Event<T>]| {
                let mut outputs = Vec::with_capacity(events.len());
                for event in events {
                    let stamp = |value| Event::new(value, event.at(), event.watermark());
                    outputs.extend(function(event.value()).into_iter().map(stamp));
                }
                outputs
            };
            let (control, outlet) = (setup.control.clone(), port.outlet());
            Box::new(Stateless { id: setup.id, control, apply: Box::new(apply), outlet })
        });
        output
    }
}

type Apply<T, U> = dyn Fn(&[Event<T>]) -> Vec<Event<U>> + Send + Sync;

struct Stateless<T, U> {
    id: TransformId,
    control: Arc<Control>,
    apply: Box<Apply<T, U>>,
    outlet: Outlet<U>,
}

impl<T: 'static, U> Stage for Stateless<T, U> {
    fn run(&self, work: Work, outbox: &mut Outbox) -> Result<(), JobError> {
        let Work::Events(token, payload) = work else { return Ok(()) };
        self.outlet.pack((self.apply)(&unpack::<Events<T>>(payload)), outbox)?;
        outbox.batch.commits.push(Commit::completing(token));
        outbox.send(self.id, &self.control).map(drop)
    }
}
