use crate::Timestamp;
use crate::executor::{BoxError, Event};

/// The end of a stream. It is called on one worker at a time, and an error from it stops the job.
///
/// The events of different keys come in no set order. [`in_order`](crate::executor::Job::in_order)
/// gives them one. So does keeping them until the watermark has passed what they carry:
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
///
/// A job with checkpoints refuses that sink, since a crash would lose what it keeps. There, make it a
/// `recovery::TwoPhaseSink`, and return the kept events from its `prepare`.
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
    /// Every later event carries `watermark` or more, unless its source has been idle.
    ///
    /// # Errors
    ///
    /// Any error stops the job.
    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        let _ = watermark;
        Ok(())
    }

    /// Hears that a checkpoint is being taken. A job that is restored from it does not write the
    /// events so far again, so a sink that buffers must flush them here. One that keeps nothing
    /// returns `Ok(())`. It is not called after [`finish`](Self::finish).
    ///
    /// A job with checkpoints calls this once as it starts, and does not start if it has been left
    /// out. Only a `recovery::TwoPhaseSink` may leave it out, and does not get that first call.
    ///
    /// # Errors
    ///
    /// Any error stops the job.
    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        Err(NothingSaid.into())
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

#[derive(Debug, thiserror::Error)]
#[error(
    "the job takes checkpoints, and the sink has no `on_checkpoint`; flush there what it has been \
     given, or return `Ok(())` if it keeps nothing"
)]
pub(super) struct NothingSaid;
