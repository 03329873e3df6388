//! A file that grows by what has been published, and by nothing else.
//!
//! Publishing may be repeated after a crash, when finished files may have been moved away. So what is
//! still to be done is told from hidden files alone. Bytes are to be appended while their stage
//! exists. A roll is to be made while its *successor* exists, which is the empty file that it renames
//! to the output's name as its last step.

mod checksum;
mod names;
mod published;
mod record;
mod rolling;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::mem;
use std::path::{Path, PathBuf};

use self::checksum::{BUFFER, Checksum, Summed};
use self::published::Published;
pub use self::record::Staged;
use self::record::{Rolls, Span};
pub use self::rolling::Rolling;
use super::storage::{private_file, sync_parent};
use crate::Timestamp;

/// An output file for a [`TwoPhaseSink`](super::TwoPhaseSink) of your own: write to it, and pass on
/// the calls of the same names. [`Job::file_sink`](crate::executor::Job::file_sink) does just that.
///
/// What is written waits in a hidden file beside it, `.NAME.OFFSET.staged`, which has the same
/// permissions, and is appended when it is published. So the file is at all times the start of what
/// it will be, and may end in the middle of a line while it is being appended to.
///
/// From its first use until it is dropped, it keeps other jobs and sinks from writing the file.
/// Each error names the file.
///
/// ```
/// use std::fs::read_to_string;
/// use std::io::Write;
/// use waterline::Timestamp;
/// use waterline::executor::recovery::{Rolling, StagedFile};
///
/// # let directory = tempfile::tempdir()?;
/// let path = |name| directory.path().join(name);
/// let mut file = StagedFile::new(path("out.txt")).replacing().rolling(Rolling::new().at_size(8));
/// file.resume(None)?;
/// for row in ["one", "two", "three"] {
///     writeln!(file, "{row}")?;
///     file.roll_if_due(Timestamp::from_secs(0))?;
/// }
/// let staged = file.prepare()?;
/// assert_eq!(read_to_string(path("out.txt"))?, "");
///
/// file.publish(&staged)?;
/// assert_eq!(read_to_string(path("out.000001.txt"))?, "one\ntwo\n");
/// assert_eq!(read_to_string(path("out.txt"))?, "three\n");
///
/// file.roll()?;
/// assert!(file.is_empty());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct StagedFile {
    path: PathBuf,
    replaces: bool,
    rolling: Option<Rolling>,
    published: Option<Published>,
    /// Of all in the present file that comes before the stage, once it has been resumed.
    prepared: Option<Checksum>,
    stage: Option<BufWriter<Summed<File>>>,
    /// As of what has been written.
    rolls: Rolls,
    /// How many rolls have been published, once it has been resumed.
    published_rolls: Option<u64>,
}

impl StagedFile {
    /// The file at `path`. Nothing is touched before it is [resumed](Self::resume).
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            replaces: false,
            rolling: None,
            published: None,
            prepared: None,
            stage: None,
            rolls: Rolls::default(),
            published_rolls: None,
        }
    }

    /// Lets [`resume`](Self::resume) empty the file when there is nothing to go on from. This is for
    /// a job without checkpoints. With them, a misspelt directory would erase what was published.
    #[must_use]
    pub fn replacing(mut self) -> Self {
        self.replaces = true;
        self
    }

    /// Says when [`roll_if_due`](Self::roll_if_due) rolls. It may differ from one run to the next.
    #[must_use]
    pub fn rolling(mut self, rolling: Rolling) -> Self {
        self.rolling = Some(rolling);
        self
    }

    /// Goes on after `last`, which must have been published, and reads the file once to check it.
    /// With none, it creates the file. Either way, it removes what an earlier run had staged.
    ///
    /// # Errors
    ///
    /// If the file is not exactly what was published. With no `last`, that means that it is not
    /// empty, or that it rolls and has finished files beside it. If another job or sink is writing
    /// it, or it is not a regular file.
    pub fn resume(&mut self, last: Option<&Staged>) -> io::Result<()> {
        let checked = match last {
            Some(last) => self.go_on(last),
            None => self.begin().map(|()| Checksum::default()),
        };
        let prepared = checked.map_err(|error| named(&self.path, &error))?;
        self.stage = None;
        self.remove_hidden().map_err(|error| named(&self.path, &error))?;
        self.prepared = Some(prepared);
        self.rolls = last.map(Staged::rolls).cloned().unwrap_or_default();
        self.rolls.finished.clear();
        self.published_rolls = Some(self.rolls.count);
        Ok(())
    }

    /// Whether the present file has no bytes, published or not. That is the time to write a header.
    pub fn is_empty(&self) -> bool {
        self.length() == 0
    }

    /// [Rolls](Self::roll) if the file has the age or size that [`rolling`](Self::rolling) set, and
    /// says whether it did. Call it between rows, and before each [`prepare`](Self::prepare).
    ///
    /// `now` is the time by the wall clock. A file's age counts from the first call that finds bytes
    /// in it.
    ///
    /// # Errors
    ///
    /// As `roll`.
    pub fn roll_if_due(&mut self, now: Timestamp) -> io::Result<bool> {
        let size = self.length();
        let Some(rolling) = self.rolling.as_ref().filter(|_| size > 0) else { return Ok(false) };
        // A clock that has been set back must not keep the file open until it has caught up.
        let begun = self.rolls.begun.map_or(now, |begun| begun.min(now));
        self.rolls.begun = Some(begun);
        let is_due = rolling.is_due(now.saturating_duration_since(begun), size);
        if is_due {
            self.roll()?;
        }
        Ok(is_due)
    }

    /// Finishes the present file, unless it is empty. What is written next goes to a new one.
    ///
    /// When this is published, `out.csv` is renamed `out.000001.csv`, or whichever number is next,
    /// and an empty `out.csv` takes its place. A numbered file may be moved or deleted at any time.
    ///
    /// # Errors
    ///
    /// If what was written cannot be made durable.
    pub fn roll(&mut self) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let successor = names::successor(&self.path, self.rolls.count + 1);
        let created = self.create_hidden(&successor).and_then(|file| file.sync_all());
        created.and_then(|()| sync_parent(&successor)).map_err(|it| named(&successor, &it))?;
        let last = self.seal_stage()?;
        self.rolls.finished.push(last);
        self.rolls.count += 1;
        self.rolls.begun = None;
        self.prepared = Some(Checksum::default());
        Ok(())
    }

    /// Makes durable what has been written since the last call.
    ///
    /// # Errors
    ///
    /// If it cannot be written, or the file has not been resumed.
    pub fn prepare(&mut self) -> io::Result<Staged> {
        let span = self.seal_stage()?;
        let finished = mem::take(&mut self.rolls.finished);
        Ok(Staged::new(span, Rolls { finished, ..self.rolls }))
    }

    /// Appends `staged` and makes its rolls, unless that has been done. It works before
    /// [`resume`](Self::resume).
    ///
    /// # Errors
    ///
    /// If the file or what was staged has been changed or removed, another job or sink is writing
    /// it, a finished file's name is taken, or the disk is full.
    pub fn publish(&mut self, staged: &Staged) -> io::Result<()> {
        let Rolls { count, finished, .. } = staged.rolls();
        let first = count.saturating_sub(finished.len() as u64);
        for (rolls, &last) in (first..).zip(finished) {
            self.append(rolls, last)?;
            self.publish_roll(rolls + 1, last).map_err(|error| named(&self.path, &error))?;
        }
        self.append(*count, staged.span())
    }

    fn length(&self) -> u64 {
        let staged = self.stage.as_ref().map(|it| it.get_ref().length() + it.buffer().len() as u64);
        self.prepared.map_or(0, |prepared| prepared.length) + staged.unwrap_or(0)
    }

    /// Makes the stage durable, and says what it has. Later bytes get a new one.
    fn seal_stage(&mut self) -> io::Result<Span> {
        let before = self.prepared()?;
        let Some(stage) = &mut self.stage else {
            return Ok(Span::new(before, Checksum::default()));
        };
        let path = names::stage(&self.path, self.rolls.count, before.length);
        let synced = stage.flush().and_then(|()| stage.get_ref().get_ref().sync_all());
        synced.and_then(|()| sync_parent(&path)).map_err(|error| named(&path, &error))?;
        let written = stage.get_ref().checksum();
        self.stage = None;
        self.prepared = Some(before.followed_by(written));
        Ok(Span::new(before, written))
    }

    /// Appends `span` to the file that follows so many `rolls`, unless that has been done.
    fn append(&mut self, rolls: u64, span: Span) -> io::Result<()> {
        let (path, stage_path) = (self.path.clone(), names::stage(&self.path, rolls, span.start()));
        let in_file = |error| named(&path, &error);
        let in_stage = |error| named(&stage_path, &error);
        // An empty span has no stage, and the next has its name.
        if span.start() < span.end() && fs::exists(&stage_path).map_err(in_stage)? {
            // The lock comes first, since the stages belong to whoever has it.
            let file = self.published().map_err(in_file)?;
            let stage = open_stage(&stage_path, span).map_err(in_stage)?;
            file.append(span, stage).map_err(in_file)?;
            fs::remove_file(&stage_path).map_err(in_stage)
        } else if self.published_rolls == Some(rolls) {
            self.published().and_then(|file| file.check_has(span)).map_err(in_file)
        } else {
            // The file has been finished, or `resume` is about to check it.
            Ok(())
        }
    }

    /// Gives the file that ends with `last` the number `roll`, unless that has been done.
    fn publish_roll(&mut self, roll: u64, last: Span) -> io::Result<()> {
        let successor = names::successor(&self.path, roll);
        let is_done = match self.published_rolls {
            Some(published) => published >= roll,
            None => !fs::exists(&successor)?,
        };
        if is_done {
            return Ok(());
        }
        let mut next = Published::open(&successor).map_err(|error| named(&successor, &error))?;
        // The output is missing if a crash came between the two renames, or empty if the caller has
        // opened it since. No file that rolls is empty.
        let has_bytes = fs::exists(&self.path)? && fs::metadata(&self.path)?.len() > 0;
        if self.published.is_some() || has_bytes {
            let finished = names::finished(&self.path, roll);
            self.published()?.finish(last, &finished)?;
        }
        next.rename(&self.path)?;
        self.published = Some(next);
        self.published_rolls = self.published_rolls.map(|_| roll);
        sync_parent(&self.path)
    }

    fn go_on(&mut self, last: &Staged) -> io::Result<Checksum> {
        // Whoever takes the finished files away may take the empty one too.
        if last.rolls().count > 0 && last.span().end() == 0 && self.published.is_none() {
            self.published = Some(Published::create(&self.path)?);
        }
        self.published()?.check_ends_with(last.span())
    }

    fn begin(&mut self) -> io::Result<()> {
        // A lock of its own would refuse it.
        self.published = None;
        let mut file = Published::create(&self.path)?;
        if self.rolling.is_some()
            && let Some(finished) = names::all_finished(&self.path)?.into_iter().min()
        {
            let problem = format!(
                "an earlier run has finished {}, and no checkpoint has that run; to go on with it, \
                 use its checkpoint directory and give the sink its old name, or to start again, \
                 move its files away",
                finished.display()
            );
            return Err(io::Error::new(ErrorKind::AlreadyExists, problem));
        }
        if self.replaces {
            file.clear()?;
        } else if file.metadata()?.len() > 0 {
            return Err(io::Error::new(
                ErrorKind::AlreadyExists,
                "it is not empty, and no checkpoint has it; to go on with it, use the checkpoint \
                 directory that it was written with and give the sink its old name, or to start \
                 again, remove the file",
            ));
        }
        self.published = Some(file);
        Ok(())
    }

    fn published(&mut self) -> io::Result<&mut Published> {
        let file = match self.published.take() {
            Some(file) => file,
            None => Published::open(&self.path)?,
        };
        Ok(self.published.insert(file))
    }

    fn prepared(&self) -> io::Result<Checksum> {
        let unready =
            || io::Error::other("it has not been resumed; add its sink with `saved_sink`");
        self.prepared.ok_or_else(|| named(&self.path, &unready()))
    }

    #[cold]
    fn begin_stage(&mut self) -> io::Result<BufWriter<Summed<File>>> {
        let start = self.prepared()?.length;
        let path = names::stage(&self.path, self.rolls.count, start);
        let file = self.create_hidden(&path).map_err(|error| named(&path, &error))?;
        let mut stage = BufWriter::with_capacity(BUFFER, Summed::new(file));
        if let Some(rolling) = self.rolling.as_ref().filter(|_| start == 0) {
            stage.write_all(rolling.header_bytes()).map_err(|error| named(&path, &error))?;
        }
        Ok(stage)
    }

    fn create_hidden(&mut self, path: &Path) -> io::Result<File> {
        let file = private_file().write(true).create_new(true).open(path)?;
        #[cfg(unix)]
        share_like(&file, &self.published()?.metadata()?);
        Ok(file)
    }

    fn remove_hidden(&self) -> io::Result<()> {
        names::all_hidden(&self.path)?.into_iter().try_for_each(fs::remove_file)
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stage = match &mut self.stage {
            Some(stage) => stage,
            None if bytes.is_empty() => return Ok(0),
            None => {
                let stage = self.begin_stage()?;
                self.stage.insert(stage)
            }
        };
        stage.write(bytes).map_err(|error| named(&self.path, &error))
    }

    /// Does nothing, since nobody sees the bytes before they are published.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open_stage(path: &Path, span: Span) -> io::Result<File> {
    let stage = File::open(path)?;
    if Checksum::of(&stage)? != span.checksum() {
        return Err(io::Error::other(
            "it is damaged; restore it from a copy, or remove the output and the checkpoint \
             directory to start again",
        ));
    }
    Ok(stage)
}

/// Gives `stage` the mode of `output`. That means the same only under the same group, so where the
/// group or the mode cannot be set, the stage stays private.
#[cfg(unix)]
fn share_like(stage: &File, output: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    if fchown(stage, None, Some(output.gid())).is_ok() {
        let _ = stage.set_permissions(fs::Permissions::from_mode(output.mode() & 0o777));
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
