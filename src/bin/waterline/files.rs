//! Files that the command writes, none of which may be one that it reads or another run writes.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;
use waterline::executor::recovery::{Rolling, StagedFile};

use crate::failure::{Failure, Result};
use crate::input::file;

#[cfg(windows)]
const SHARE_READ_AND_DELETE: u32 = 0b101;

/// The files in use so far. They are compared by identity, so a link or a redirection hides none.
#[derive(Default)]
pub struct Files {
    taken: Vec<(Handle, String)>,
    /// Inputs that do not exist, which an output must not bring into being.
    missing: Vec<PathBuf>,
}

impl Files {
    pub fn reading(inputs: &[PathBuf]) -> Result<Self> {
        let mut files = Self::default();
        for input in inputs {
            let handle = file::path(input).map_or_else(|| regular(Handle::stdin()), existing);
            files.missing.extend(handle.is_none().then(|| input.clone()));
            files.claim(handle, format!("the input {}", file::name(input)))?;
        }
        files.claim(regular(Handle::stdout()), "standard output".into())?;
        Ok(files)
    }

    /// Opens and locks the file that `flag` names, if it was given. What it holds stays until it is
    /// [begun](OutputFile::begin), so that a misspelt column does not empty an earlier run's.
    pub fn open(&mut self, flag: &str, path: &Option<PathBuf>) -> Result<Option<OutputFile>> {
        let Some(path) = path else { return Ok(None) };
        let role = format!("`{flag} {}`", path.display());
        if path.as_os_str() == "-" {
            return Err(Failure::usage(format!("{role}: standard output is taken; name a file")));
        }
        let unused = fs::symlink_metadata(path).is_err();
        let mut options = File::options();
        // A lock on Windows would keep readers out too, so there the file is only not shared with
        // writers.
        #[cfg(windows)]
        std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, SHARE_READ_AND_DELETE);
        let file = options.write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|why| Failure::usage(format!("cannot create {role}: {why}")))?;
        // Any number of runs may write to a device or a pipe. A file system with no locks is used
        // without one.
        let is_busy = cfg!(not(windows))
            && file::length(path).is_some()
            && matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let file = OutputFile {
            writer: Writer::Direct(BufWriter::new(file)),
            path: path.into(),
            unused: unused && !is_busy,
            has_checkpoints: false,
            roll_every: None,
        };
        if let Some(input) = self.missing.iter().find(|input| file::length(input).is_some()) {
            return Err(file::unreadable(&file::name(input), io::ErrorKind::NotFound.into()));
        }
        self.claim(existing(path), role.clone())?;
        if is_busy {
            return Err(Failure::usage(format!(
                "{role} is being written by another run; wait for that to end, or choose another"
            )));
        }
        Ok(Some(file))
    }

    fn claim(&mut self, handle: Option<Handle>, role: String) -> Result<()> {
        if let Some((_, other)) = self.taken.iter().find(|it| Some(&it.0) == handle.as_ref()) {
            return Err(Failure::usage(format!(
                "{role} is the same file as {other}; choose another"
            )));
        }
        self.taken.extend(handle.map(|handle| (handle, role)));
        Ok(())
    }
}

/// Only a regular file can be overwritten, and opening a named pipe to look at it would block.
fn existing(path: &Path) -> Option<Handle> {
    file::length(path).and_then(|_| Handle::from_path(path).ok())
}

fn regular(handle: io::Result<Handle>) -> Option<Handle> {
    handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|m| m.is_file()))
}

/// A buffered file whose errors name it.
#[derive(Debug)]
pub struct OutputFile {
    writer: Writer,
    path: PathBuf,
    /// It was created, and has yet to be begun.
    unused: bool,
    has_checkpoints: bool,
    roll_every: Option<Duration>,
}

/// Each holds the file's lock.
#[derive(Debug)]
enum Writer {
    Direct(BufWriter<File>),
    Staged(Box<StagedFile>),
}

impl OutputFile {
    /// Makes it grow only at the checkpoints in `directory`. If that has none yet, whatever the file
    /// holds is another run's.
    pub fn stage(
        &mut self,
        directory: &Path,
        has_checkpoint: bool,
        roll_every: Option<Duration>,
    ) -> Result<()> {
        let (name, directory) = (self.path.display(), directory.display());
        match file::length(&self.path) {
            None => Err(Failure::usage(format!(
                "`--checkpoint-dir` needs a regular file, and {name} is not one"
            ))),
            Some(1..) if !has_checkpoint => Err(Failure::usage(format!(
                "{name} is not empty, and {directory} has no checkpoint to go on from; give the \
                 `--checkpoint-dir` that it was written with, or remove {name} to start again"
            ))),
            Some(_) => {
                (self.has_checkpoints, self.roll_every) = (true, roll_every);
                // After a roll an empty file is in order, so one that was missing is kept.
                self.unused &= !(has_checkpoint && roll_every.is_some());
                Ok(())
            }
        }
    }

    /// The file, if it grows only at checkpoints. The first call hands the lock over.
    pub fn staged(&mut self) -> Option<&mut StagedFile> {
        if self.has_checkpoints && matches!(self.writer, Writer::Direct(_)) {
            let file = StagedFile::new(&self.path);
            self.writer = Writer::Staged(Box::new(match self.roll_every {
                Some(age) => file.rolling(Rolling::new().every(age)),
                None => file,
            }));
        }
        match &mut self.writer {
            Writer::Staged(staged) => Some(staged),
            Writer::Direct(_) => None,
        }
    }

    /// Whether it grows at checkpoints and has nothing yet, as after it has rolled.
    pub fn is_new(&mut self) -> bool {
        self.staged().is_some_and(|file| file.is_empty())
    }

    /// Starts the file from nothing.
    pub fn begin(&mut self) -> Result<()> {
        self.unused = false;
        if let Some(staged) = self.staged() {
            return staged.resume(None).map_err(Failure::run);
        }
        if let Writer::Direct(writer) = &self.writer
            && file::length(&self.path).is_some()
        {
            writer.get_ref().set_len(0).map_err(|error| Failure::run(named(&self.path, error)))?;
        }
        Ok(())
    }

    pub fn write_line(&mut self, line: &[u8]) -> Result<()> {
        self.write_all(line).and_then(|()| self.write_all(b"\n")).map_err(Failure::run)
    }

    pub fn save(&mut self) -> Result<()> {
        self.flush().map_err(Failure::run)
    }

    /// Makes `text` the whole of the file.
    pub fn replace(&mut self, text: &str) -> Result<()> {
        self.begin().and_then(|()| self.write_line(text.as_bytes())).and_then(|()| self.save())
    }
}

fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.writer {
            Writer::Direct(writer) => writer.write(bytes).map_err(|error| named(&self.path, error)),
            Writer::Staged(staged) => staged.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.writer {
            Writer::Direct(writer) => writer.flush().map_err(|error| named(&self.path, error)),
            Writer::Staged(_) => Ok(()),
        }
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        // A resumed run publishes to it without beginning it.
        if self.unused && file::length(&self.path) == Some(0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
