//! Sinks that publish only what a complete checkpoint has.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Sink;
use super::sink::NothingSaid;
use super::sink_task::{Output, SinkProgress};
use crate::executor::checkpointing::Encoded;
use crate::executor::codec::layout::StoredSink;
use crate::executor::codec::{Decoder, Encoder, StepKind};
use crate::executor::{BoxError, Job, Stream};

/// A sink whose output appears exactly once. It keeps what it is given out of sight, makes that
/// durable at a checkpoint, and shows it once the checkpoint is complete.
///
/// [`Job::file_sink`] is one. This one stands for a database with transactions that outlive their
/// connection:
///
/// ```
/// use waterline::executor::recovery::TwoPhaseSink;
/// use waterline::executor::{BoxError, Event, Sink};
///
/// trait Database: Send + 'static {
///     fn insert(&mut self, row: &str) -> Result<(), BoxError>;
///     fn prepare_transaction(&mut self) -> Result<u64, BoxError>;
///     fn commit_unless_committed(&mut self, transaction: u64) -> Result<(), BoxError>;
///     fn roll_back_all_prepared(&mut self) -> Result<(), BoxError>;
/// }
///
/// struct Table<D>(D);
///
/// impl<D: Database> Sink<String> for Table<D> {
///     fn write(&mut self, events: &[Event<String>]) -> Result<(), BoxError> {
///         events.iter().try_for_each(|event| self.0.insert(event.value()))
///     }
/// }
///
/// impl<D: Database> TwoPhaseSink<String> for Table<D> {
///     type Prepared = u64;
///
///     fn prepare(&mut self) -> Result<u64, BoxError> {
///         self.0.prepare_transaction()
///     }
///
///     fn publish(&mut self, transaction: &u64) -> Result<(), BoxError> {
///         self.0.commit_unless_committed(*transaction)
///     }
///
///     fn resume(&mut self, _: Option<u64>) -> Result<(), BoxError> {
///         self.0.roll_back_all_prepared()
///     }
/// }
/// ```
pub trait TwoPhaseSink<T>: Sink<T> {
    /// What a checkpoint keeps for it: enough to publish from another process, and any state of its
    /// own, such as events that it has yet to write.
    type Prepared: Serialize + DeserializeOwned + Send + 'static;

    /// Makes durable what has been written since the last call. The last call is after
    /// [`finish`](Sink::finish).
    ///
    /// # Errors
    ///
    /// Any error stops the job.
    fn prepare(&mut self) -> Result<Self::Prepared, BoxError>;

    /// Shows what was prepared, once its checkpoint or a later one is complete. Values come in the
    /// order that they were prepared, and later events may have been written meanwhile.
    ///
    /// A restored job calls this again for the values in its checkpoint, before
    /// [`resume`](Self::resume). It must then finish what a crash cut short, and repeat nothing.
    ///
    /// # Errors
    ///
    /// Any error stops the job.
    fn publish(&mut self, prepared: &Self::Prepared) -> Result<(), BoxError>;

    /// Is called as the job starts, before any event, with the last value in the checkpoint. There
    /// is none if the job starts from nothing, or the sink's name is new. Whatever an earlier run
    /// wrote or prepared after that value must be thrown away.
    ///
    /// # Errors
    ///
    /// Any error keeps the job from starting.
    fn resume(&mut self, last: Option<Self::Prepared>) -> Result<(), BoxError>;
}

/// Sinks that are saved in checkpoints.
impl Job {
    /// Ends `input` in `sink`, which publishes after each checkpoint. A restored sink is not told a
    /// watermark or the end of the job again.
    ///
    /// Without [checkpoints](Self::with_checkpoints) it prepares and publishes once, at the end.
    pub fn saved_sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        sink: impl TwoPhaseSink<T>,
    ) {
        let section = self.claim(name).pop();
        self.sink_node(name, input, Box::new(TwoPhase { sink, section, unpublished: Vec::new() }));
    }
}

struct TwoPhase<S, P> {
    sink: S,
    section: Option<Vec<u8>>,
    /// More than one after a checkpoint has failed.
    unpublished: Vec<P>,
}

impl<T: 'static, S: TwoPhaseSink<T>> Output<T> for TwoPhase<S, S::Prepared> {
    fn sink(&mut self) -> &mut dyn Sink<T> {
        &mut self.sink
    }

    /// `prepare` says what to do, so the sink need not.
    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        match self.sink.on_checkpoint() {
            Err(error) if error.is::<NothingSaid>() => Ok(()),
            result => result,
        }
    }

    fn open(&mut self) -> Result<Option<SinkProgress>, BoxError> {
        let Some(section) = self.section.take() else {
            return self.sink.resume(None).map(|()| None);
        };
        let (watermark, finished, mut prepared): StoredSink<S::Prepared> =
            Decoder::read(&section, StepKind::Sink, Decoder::take)?;
        prepared.iter().try_for_each(|prepared| self.sink.publish(prepared))?;
        self.sink.resume(prepared.pop())?;
        Ok(Some(SinkProgress { watermark, finished }))
    }

    fn save(&mut self, progress: SinkProgress) -> Result<Option<Encoded>, BoxError> {
        let SinkProgress { watermark, finished } = progress;
        self.unpublished.push(self.sink.prepare()?);
        let mut encoder = Encoder::new(StepKind::Sink);
        encoder.put::<StoredSink<S::Prepared>>(&(watermark, finished, &self.unpublished))?;
        Ok(Some(encoder.finish()))
    }

    fn publish(&mut self) -> Result<(), BoxError> {
        self.unpublished.drain(..).try_for_each(|prepared| self.sink.publish(&prepared))
    }
}
