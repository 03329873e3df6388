use super::control::Control;
use super::outbox::Outbox;
use super::scheduler::Work;
use super::stream::{Events, Stage, Whole, unpack};
use super::{BoxError, Event, Job, JobError, Stream};
use crate::sync::{Arc, Mutex, lock};
use crate::{Commit, Timestamp, TransformId};

/// The end of a stream. It is called on one worker at a time, and an error from it stops the job.
///
/// The events of different keys come in no set order. To give them one, keep them until the
/// watermark has passed what they carry:
///
/// ```
/// use waterline::Timestamp;
/// use waterline::executor::{BoxError, Event, Sink};
///
/// struct Sorted(Vec<(Timestamp, String)>);
///
/// impl Sink<String> for Sorted {
///     fn write(&mut self, events: &[Event<String>]) -> Result<(), BoxError> {
///         self.0.extend(events.iter().map(|event| (event.watermark(), event.value().clone())));
///         Ok(())
///     }
///
///     fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
///         self.0.sort();
///         let passed = self.0.partition_point(|(carried, _)| *carried < watermark);
///         self.0.drain(..passed).for_each(|(_, line)| println!("{line}"));
///         Ok(())
///     }
/// }
/// ```
pub trait Sink<T>: Send + 'static {
    /// Takes the next events.
    ///
    /// # Errors
    ///
    /// Any error stops the job. The call is not tried again.
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError>;

    /// Hears that its input watermark has risen, after the events that it passes. Several rises
    /// may come as one.
    ///
    /// In a job with one source, every later event carries `watermark` or more. With several, a
    /// late event can carry less.
    ///
    /// # Errors
    ///
    /// Any error stops the job.
    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        let _ = watermark;
        Ok(())
    }

    /// Hears that the whole job is done, after advancing to [`Timestamp::MAX`]. A job that fails or
    /// is aborted drops its sinks without this call.
    ///
    /// # Errors
    ///
    /// Any error fails the job.
    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

/// Sinks.
impl Job {
    /// Ends `input` in `sink`. [`Sink`] has an example.
    pub fn sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        sink: impl Sink<T>,
    ) {
        let node = self.consumer(name, input, Arc::new(Whole));
        self.sinks.push(node);
        self.stage(node, 1, move |setup| {
            Box::new(SinkStage {
                id: setup.id,
                name: setup.name.clone(),
                control: setup.control.clone(),
                state: Mutex::new((Box::new(sink), Timestamp::MIN)),
            })
        });
    }

    /// Ends `input` in a sink that calls `function` for each event. [`Stream`] has an example.
    pub fn for_each<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl FnMut(&Event<T>) -> Result<(), BoxError> + Send + 'static,
    ) {
        self.sink(name, input, ForEach(function));
    }
}

struct ForEach<F>(F);

impl<T, F: FnMut(&Event<T>) -> Result<(), BoxError> + Send + 'static> Sink<T> for ForEach<F> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        events.iter().try_for_each(&mut self.0)
    }
}

struct SinkStage<T> {
    id: TransformId,
    name: Arc<str>,
    control: Arc<Control>,
    /// The sink, and the last watermark that it was told.
    state: Mutex<(Box<dyn Sink<T>>, Timestamp)>,
}

impl<T: 'static> Stage for SinkStage<T> {
    fn run(&self, work: Work, outbox: &mut Outbox) -> Result<(), JobError> {
        let (sink, told) = &mut *lock(&self.state);
        let failed = |error| JobError::failed(&self.name, error);
        // The bundles that it has passed were completed here, so their events have been written.
        let input = self.control.started().watermarks(self.id)?.input();
        if input > *told {
            *told = input;
            sink.advance(input).map_err(failed)?;
        }
        match work {
            Work::Events(token, payload) => {
                sink.write(&unpack::<Events<T>>(payload)).map_err(failed)?;
                outbox.batch.commits.push(Commit::completing(token));
                outbox.send(self.id, &self.control).map(drop)
            }
            Work::Finish => sink.finish().map_err(failed),
            Work::Advance | Work::Timers(_) => Ok(()),
        }
    }
}
