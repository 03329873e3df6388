use std::io::{self, Write};
use std::path::PathBuf;

use super::{Rolling, Staged, StagedFile, TwoPhaseSink};
use crate::Timestamp;
use crate::executor::control::Control;
use crate::executor::{BoxError, Event, Job, Sink, Stream};
use crate::sync::Arc;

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
        let sink = FileSink::new(self, StagedFile::new(path), format);
        self.saved_sink(name, input, sink);
    }

    /// As [`file_sink`](Self::file_sink), in a series of files that each have whole rows. Each row is
    /// in exactly one of them, whatever crashes.
    ///
    /// The file at `path`, such as `out.csv`, is the one that grows. When `rolling` says so, and at the
    /// end of the job, it is finished. The next checkpoint then renames it `out.000001.csv`, and so on,
    /// and puts an empty one in its place. A numbered file may be moved or deleted at any time.
    ///
    /// ```
    /// use std::fs::read_to_string;
    /// use std::time::Duration;
    /// use waterline::executor::recovery::{Checkpoints, Rolling};
    /// use waterline::executor::{Job, SourceOptions};
    /// use waterline::source::BoundedOutOfOrderness;
    /// use waterline::{Shutdown, Timestamp};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// let path = |name| directory.path().join(name);
    /// let mut job = Job::with_checkpoints(Checkpoints::open(path("state"))?);
    /// let (mut feed, users) = job.saved_source("users", BoundedOutOfOrderness::ascending(), SourceOptions::new());
    /// let rolling = Rolling::new().every(Duration::from_secs(3600)).at_size(12).header("user\n");
    /// job.rolling_file_sink("write", &users, path("out.csv"), rolling, |user, out| writeln!(out, "{}", user.value()));
    ///
    /// let running = job.start()?;
    /// for (next, user) in (1..).zip(["ann", "bob", "cy"]) {
    ///     feed.push_at(user, Timestamp::from_secs(next), next)?;
    /// }
    /// feed.close();
    /// running.join(Shutdown::Wait)?;
    /// assert_eq!(read_to_string(path("out.000001.csv"))?, "user\nann\nbob\n");
    /// assert_eq!(read_to_string(path("out.000002.csv"))?, "user\ncy\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// A sink may change between this and `file_sink` from one run to the next. With no checkpoint to
    /// go on from, the job does not start if numbered files are there. A job that takes no checkpoints
    /// shows each file as it is finished, and looks at its age only when events or a watermark come.
    pub fn rolling_file_sink<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        path: impl Into<PathBuf>,
        rolling: Rolling,
        format: impl FnMut(&Event<T>, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) {
        let sink = FileSink::new(self, StagedFile::new(path).rolling(rolling), format);
        self.saved_sink(name, input, FileSink { is_rolling: true, ..sink });
    }
}

struct FileSink<F> {
    file: StagedFile,
    format: F,
    is_rolling: bool,
    control: Arc<Control>,
}

impl<F> FileSink<F> {
    fn new(job: &Job, mut file: StagedFile, format: F) -> Self {
        if !job.control.checkpointing.is_enabled() {
            file = file.replacing();
        }
        Self { file, format, is_rolling: false, control: job.control.clone() }
    }

    fn now(&self) -> Timestamp {
        self.control.engine().clock().now()
    }

    fn roll_if_due(&mut self, now: Timestamp) -> io::Result<()> {
        // With no checkpoints, nothing else would be published before the end of the job.
        if self.file.roll_if_due(now)? && !self.control.checkpointing.is_enabled() {
            let staged = self.file.prepare()?;
            self.file.publish(&staged)?;
        }
        Ok(())
    }
}

impl<T, F> Sink<T> for FileSink<F>
where
    F: FnMut(&Event<T>, &mut dyn Write) -> io::Result<()> + Send + 'static,
{
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        let now = self.now();
        self.roll_if_due(now)?;
        for event in events {
            (self.format)(event, &mut self.file)?;
            self.roll_if_due(now)?;
        }
        Ok(())
    }

    fn advance(&mut self, _: Timestamp) -> Result<(), BoxError> {
        Ok(self.roll_if_due(self.now())?)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        if self.is_rolling {
            self.file.roll()?;
        }
        Ok(())
    }
}

impl<T, F> TwoPhaseSink<T> for FileSink<F>
where
    Self: Sink<T>,
{
    type Prepared = Staged;

    fn prepare(&mut self) -> Result<Staged, BoxError> {
        self.roll_if_due(self.now())?;
        Ok(self.file.prepare()?)
    }

    fn publish(&mut self, prepared: &Staged) -> Result<(), BoxError> {
        Ok(self.file.publish(prepared)?)
    }

    fn resume(&mut self, last: Option<Staged>) -> Result<(), BoxError> {
        Ok(self.file.resume(last.as_ref())?)
    }
}
