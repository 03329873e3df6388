//! A file that grows by what has been published, and by nothing else.

mod checksum;
mod published;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub use self::checksum::Staged;
use self::checksum::{BUFFER, Checksum, Summed};
use self::published::Published;
use super::storage::{if_found, parent, private_file, sync_parent};

const SUFFIX: &str = ".staged";

/// An output file for a [`TwoPhaseSink`](super::TwoPhaseSink) of your own: write to it, and pass on
/// the calls of the same names. [`Job::file_sink`](crate::executor::Job::file_sink) does just that.
///
/// What is written waits in a hidden file beside it, `.NAME.OFFSET.staged`, which has the same
/// permissions, and is appended when it is published. So the file is at all times the start of what
/// it will be, and may end in the middle of a line while it is being appended to.
///
/// From its first use until it is dropped, it keeps other jobs and sinks from writing the file.
/// Each error names the file.
#[derive(Debug)]
pub struct StagedFile {
    path: PathBuf,
    replaces: bool,
    published: Option<Published>,
    /// Of all that comes before the bytes that are being written, once it has been resumed.
    prepared: Option<Checksum>,
    stage: Option<BufWriter<Summed<File>>>,
}

impl StagedFile {
    /// The file at `path`. Nothing is touched before it is [resumed](Self::resume).
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), replaces: false, published: None, prepared: None, stage: None }
    }

    /// Lets [`resume`](Self::resume) empty the file when there is nothing to go on from. This is for
    /// a job without checkpoints. With them, a misspelt directory would erase what was published.
    #[must_use]
    pub fn replacing(mut self) -> Self {
        self.replaces = true;
        self
    }

    /// Goes on after `last`, which must have been published, and reads the file once to check it.
    /// With none, it creates the file. Either way, it removes what an earlier run had staged.
    ///
    /// # Errors
    ///
    /// If the file is not exactly what was published, which with no `last` means that it is not
    /// empty. If another job or sink is writing it, or it is not a regular file.
    pub fn resume(&mut self, last: Option<&Staged>) -> io::Result<()> {
        let checked = match last {
            Some(last) => self.published().and_then(|file| file.check_ends_with(last)),
            None => self.begin().map(|()| Checksum::default()),
        };
        let prepared = checked.map_err(|error| named(&self.path, &error))?;
        self.stage = None;
        self.remove_stages().map_err(|error| named(&self.path, &error))?;
        self.prepared = Some(prepared);
        Ok(())
    }

    /// Makes durable what has been written since the last call.
    ///
    /// # Errors
    ///
    /// If it cannot be written, or the file has not been resumed.
    pub fn prepare(&mut self) -> io::Result<Staged> {
        let before = self.prepared()?;
        let path = self.stage_path(before.length);
        let Some(stage) = &mut self.stage else {
            return Ok(Staged::new(before, Checksum::default()));
        };
        let synced = stage.flush().and_then(|()| stage.get_ref().get_ref().sync_all());
        synced.and_then(|()| sync_parent(&path)).map_err(|error| named(&path, &error))?;
        let written = stage.get_ref().checksum();
        self.stage = None;
        self.prepared = Some(before.followed_by(written));
        Ok(Staged::new(before, written))
    }

    /// Appends `staged`, unless that has been done. It works before [`resume`](Self::resume).
    ///
    /// # Errors
    ///
    /// If the file or what was staged has been changed or removed, another job or sink is writing
    /// it, or the disk is full.
    pub fn publish(&mut self, staged: &Staged) -> io::Result<()> {
        let (path, stage_path) = (self.path.clone(), self.stage_path(staged.start()));
        // The lock comes first, since the stages belong to whoever has it.
        let file = self.published().map_err(|error| named(&path, &error))?;
        match open_stage(&stage_path, staged).map_err(|error| named(&stage_path, &error))? {
            Some(stage) => {
                file.append(staged, stage).map_err(|error| named(&path, &error))?;
                fs::remove_file(&stage_path).map_err(|error| named(&stage_path, &error))
            }
            None => file.check_has(staged).map_err(|error| named(&path, &error)),
        }
    }

    fn begin(&mut self) -> io::Result<()> {
        // A lock of its own would refuse it.
        self.published = None;
        let mut file = Published::create(&self.path)?;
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

    fn stage_path(&self, start: u64) -> PathBuf {
        let mut name = OsString::from(".");
        name.push(self.path.file_name().unwrap_or_default());
        name.push(format!(".{start}{SUFFIX}"));
        self.path.with_file_name(name)
    }

    fn create_stage(&mut self, path: &Path) -> io::Result<File> {
        let stage = private_file().write(true).create_new(true).open(path)?;
        #[cfg(unix)]
        share_like(&stage, &self.published()?.metadata()?);
        Ok(stage)
    }

    fn remove_stages(&self) -> io::Result<()> {
        for entry in fs::read_dir(parent(&self.path))? {
            let name = entry?.file_name();
            let text = name.to_string_lossy();
            let start =
                text.strip_suffix(SUFFIX).and_then(|it| it.rsplit('.').next()?.parse().ok());
            if let Some(stage) = start.map(|start| self.stage_path(start))
                && stage.file_name() == Some(&name)
            {
                fs::remove_file(stage)?;
            }
        }
        Ok(())
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stage = match &mut self.stage {
            Some(stage) => stage,
            None if bytes.is_empty() => return Ok(0),
            None => {
                let path = self.stage_path(self.prepared()?.length);
                let file = self.create_stage(&path).map_err(|error| named(&path, &error))?;
                self.stage.insert(BufWriter::with_capacity(BUFFER, Summed::new(file)))
            }
        };
        stage.write(bytes).map_err(|error| named(&self.path, &error))
    }

    /// Does nothing, since nobody sees the bytes before they are published.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The file in which `staged` waits, unless it has been published.
fn open_stage(path: &Path, staged: &Staged) -> io::Result<Option<File>> {
    // An empty one has no file, and the next has its name.
    if staged.start() == staged.end() {
        return Ok(None);
    }
    let Some(stage) = if_found(File::open(path))? else { return Ok(None) };
    if Checksum::of(&stage)? != staged.checksum() {
        return Err(io::Error::other(
            "it is damaged; restore it from a copy, or remove the output and the checkpoint \
             directory to start again",
        ));
    }
    Ok(Some(stage))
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
