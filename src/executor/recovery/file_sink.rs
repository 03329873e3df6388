use std::io::{self, Write};
use std::path::PathBuf;

use super::{Staged, StagedFile, TwoPhaseSink};
use crate::executor::{BoxError, Event, Job, Sink, Stream};

/// A file as a sink.
impl Job {
    /// Ends `input` in the file at `path`, which gets what `format` writes for each event exactly
    /// once. The [module](crate::executor::recovery) has an example.
    ///
    /// The file grows after each checkpoint, as [`StagedFile`] describes. For the same bytes in every
    /// run, put [`in_order`](Self::in_order) before it.
    ///
    /// The job does not start if another job or sink is writing the file, or if the file is not what
    /// the checkpoint has published. With no checkpoint yet, it must be empty or absent. Only a job
    /// that takes no checkpoints replaces it.
    pub fn file_sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        path: impl Into<PathBuf>,
        format: impl FnMut(&Event<T>, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) {
        let mut file = StagedFile::new(path);
        if !self.control.checkpointing.is_enabled() {
            file = file.replacing();
        }
        self.saved_sink(name, input, FileSink { file, format });
    }
}

struct FileSink<F> {
    file: StagedFile,
    format: F,
}

impl<T, F> Sink<T> for FileSink<F>
where
    F: FnMut(&Event<T>, &mut dyn Write) -> io::Result<()> + Send + 'static,
{
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        Ok(events.iter().try_for_each(|event| (self.format)(event, &mut self.file))?)
    }
}

impl<T, F> TwoPhaseSink<T> for FileSink<F>
where
    Self: Sink<T>,
{
    type Prepared = Staged;

    fn prepare(&mut self) -> Result<Staged, BoxError> {
        Ok(self.file.prepare()?)
    }

    fn publish(&mut self, prepared: &Staged) -> Result<(), BoxError> {
        Ok(self.file.publish(prepared)?)
    }

    fn resume(&mut self, last: Option<Staged>) -> Result<(), BoxError> {
        Ok(self.file.resume(last.as_ref())?)
    }
}
