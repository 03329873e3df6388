//! Adding a sink to a job, and calling it.

use std::mem;
use std::task::Waker;

use super::Sink;
use crate::executor::checkpointing::{Checkpointing, Encoded, OnComplete, Section};
use crate::executor::control::{Control, Status};
use crate::executor::flow::{Activity, Inlet, Input, Outbox, Task};
use crate::executor::job::Kind;
use crate::executor::settings::Settings;
use crate::executor::setup::ShardSetup;
use crate::executor::{BoxError, Event, Job, JobError, Stream};
use crate::sync::{Arc, Mutex, lock};
use crate::{Bundle, Timestamp};

/// Sinks.
impl Job {
    /// Ends `input` in `sink`. [`Sink`] has an example.
    pub fn sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        sink: impl Sink<T>,
    ) {
        let output = Ordinary::new(self, sink);
        self.sink_node(name, input, Box::new(output));
    }

    pub(super) fn sink_node<T: 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        output: Box<dyn Output<T>>,
    ) -> usize {
        self.step(name, Kind::Sink, input, |mut setup| {
            let ShardSetup { waker, status, .. } = setup.shards.remove(0);
            Ok(vec![Box::new(SinkTask {
                settings: setup.settings,
                status,
                waker,
                inlet: setup.inlet,
                output,
                progress: SinkProgress { watermark: Timestamp::MIN, finished: false },
                written: None,
            })])
        })
    }

    /// Ends `input` in a sink that calls `function` for each event. [`Stream`] has an example.
    ///
    /// A checkpoint takes an event to be dealt with once the call has returned. For output that is
    /// buffered, use a [`Sink`].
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

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

/// How far a sink has been told that its input has got.
#[derive(Clone, Copy)]
pub(super) struct SinkProgress {
    pub(super) watermark: Timestamp,
    pub(super) finished: bool,
}

/// A sink, and its part in checkpoints. The defaults are for one that has no state.
pub(super) trait Output<T: 'static>: Send {
    fn sink(&mut self) -> &mut dyn Sink<T>;

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        self.sink().on_checkpoint()
    }

    /// Goes on from the checkpoint, and says what the sink had been told by then.
    fn open(&mut self) -> Result<Option<SinkProgress>, BoxError>;

    fn save(&mut self, _: SinkProgress) -> Result<Option<Encoded>, BoxError> {
        Ok(None)
    }

    fn publish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// No more events will come. Unlike `Sink::finish`, this does not wait for the job to be joined.
    fn on_input_ended(&mut self) {}
}

struct Ordinary<S> {
    sink: S,
    takes_checkpoints: bool,
}

impl<S> Ordinary<S> {
    fn new(job: &Job, sink: S) -> Self {
        Self { sink, takes_checkpoints: job.control.checkpointing.is_enabled() }
    }
}

impl<T: 'static, S: Sink<T>> Output<T> for Ordinary<S> {
    fn sink(&mut self) -> &mut dyn Sink<T> {
        &mut self.sink
    }

    /// Only a call can tell whether the sink has said what to do at a checkpoint.
    fn open(&mut self) -> Result<Option<SinkProgress>, BoxError> {
        if self.takes_checkpoints {
            self.sink.on_checkpoint()?;
        }
        Ok(None)
    }
}

struct SinkTask<T> {
    settings: Settings,
    status: Arc<Mutex<Status>>,
    waker: Waker,
    inlet: Inlet,
    output: Box<dyn Output<T>>,
    progress: SinkProgress,
    /// The watermark and the tokens of a stretch whose events it has been given.
    written: Option<(Timestamp, Vec<Bundle>)>,
}

impl<T: 'static> SinkTask<T> {
    fn is_shut(&self, control: &Control) -> bool {
        lock(&self.status).shut && !control.is_refusing()
    }

    fn write(&mut self, Input { stretch, tokens }: Input) -> Result<(), BoxError> {
        let events = stretch.events().as_slice().expect("a sink takes batches as they come");
        if !events.is_empty() {
            self.output.sink().write(events)?;
        }
        if stretch.activity == Activity::Ended {
            self.output.on_input_ended();
        }
        self.written = Some((stretch.watermark_after, tokens));
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        if watermark > self.progress.watermark {
            self.progress.watermark = watermark;
            self.output.sink().advance(watermark)?;
        }
        Ok(())
    }

    fn finish(&mut self, control: &Control) -> Result<(), BoxError> {
        self.progress.finished = true;
        self.output.sink().finish()?;
        if !control.checkpointing.is_enabled() {
            self.output.save(self.progress)?;
            self.output.publish()?;
        }
        Ok(())
    }

    fn pass_barrier(&mut self, control: &Control) -> Result<(), BoxError> {
        if !self.progress.finished {
            self.output.on_checkpoint()?;
        }
        let state = self.output.save(self.progress)?;
        let (status, waker) = (self.status.clone(), self.waker.clone());
        let publish = move |shared: &Checkpointing| {
            shared.expect_publication();
            lock(&status).may_publish = true;
            waker.wake();
            Ok(())
        };
        let on_complete = state.is_some().then(|| Box::new(publish) as OnComplete);
        control.checkpointing.hand_in(Section { step: self.settings.id, state, on_complete });
        Ok(())
    }
}

impl<T: 'static> Task for SinkTask<T> {
    fn open(&mut self) -> Result<(), JobError> {
        let failed = |error| JobError::failed(&self.settings.name, error);
        self.progress = self.output.open().map_err(failed)?.unwrap_or(self.progress);
        self.settings.check_restored(self.progress.watermark).map_err(failed)
    }

    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError> {
        let (control, id, name) = (&outbox.control, self.settings.id, self.settings.name.clone());
        let (failed, checkpointing) = (|it| JobError::failed(&name, it), &control.checkpointing);
        if mem::take(&mut lock(&self.status).may_publish) {
            self.output.publish().map_err(failed)?;
            checkpointing.note_published();
        }
        if self.is_shut(control) {
            return Ok(false);
        }
        if self.written.is_none()
            && let Some(input) = self.inlet.next()
        {
            self.write(input).map_err(failed)?;
            if self.is_shut(control) {
                return Ok(false);
            }
        }
        if let Some((watermark, tokens)) = self.written.take() {
            self.advance(watermark).map_err(failed)?;
            outbox.complete(tokens);
            outbox.send(id)?;
        } else if self.inlet.take_barrier() {
            self.pass_barrier(control).map_err(failed)?;
        } else {
            if control.is_finishing() && !self.progress.finished {
                self.finish(control).map_err(failed)?;
            }
            return Ok(false);
        }
        Ok(self.inlet.may_have_more() || outbox.control.is_finishing())
    }
}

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
    /// As [`Job::sink`], with a gate before it that is open at first.
    #[cfg(feature = "timely")]
    pub(crate) fn new<T: 'static>(
        job: &mut Job,
        name: &str,
        input: &Stream<T>,
        sink: impl Sink<T>,
    ) -> Self {
        let output = Ordinary::new(job, sink);
        Self::before(job, name, input, Box::new(output))
    }

    pub(super) fn before<T: 'static>(
        job: &mut Job,
        name: &str,
        input: &Stream<T>,
        output: Box<dyn Output<T>>,
    ) -> Self {
        let node = job.sink_node(name, input, output);
        Self { control: job.control.clone(), node, name: name.into() }
    }

    pub(crate) fn set_shut(&self, shut: bool) {
        if let Some(started) = self.control.started.get() {
            let step = &started.steps[self.node];
            lock(&step.shards[0]).shut = shut;
            started.scheduler.wake(step.first_task);
        }
    }

    /// Fails the job in the sink's name, as [`Feed::fail`](crate::executor::Feed::fail) does.
    pub(crate) fn fail(&self, error: impl Into<BoxError>) {
        self.control.fail_input(JobError::failed(&self.name, error));
    }
}
