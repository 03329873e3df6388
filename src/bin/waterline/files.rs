//! Files that the command writes, none of which may be one that it reads.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use waterline::executor::recovery::StagedFile;

use crate::failure::{Failure, Result};
use crate::input::file;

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

    /// Opens the file that `flag` names, if it was given. What it holds stays until it is
    /// [begun](OutputFile::begin), so that a misspelt column does not empty an earlier run's.
    pub fn open(&mut self, flag: &str, path: &Option<PathBuf>) -> Result<Option<OutputFile>> {
        let Some(path) = path else { return Ok(None) };
        let role = format!("`{flag} {}`", path.display());
        if path.as_os_str() == "-" {
            return Err(Failure::usage(format!("{role}: standard output is taken; name a file")));
        }
        let unused = fs::symlink_metadata(path).is_err();
        let file = File::options().write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|why| Failure::usage(format!("cannot create {role}: {why}")))?;
        let file =
            OutputFile { writer: BufWriter::new(file), path: path.into(), unused, staged: None };
        if let Some(input) = self.missing.iter().find(|input| file::length(input).is_some()) {
            return Err(file::unreadable(&file::name(input), io::ErrorKind::NotFound.into()));
        }
        self.claim(existing(path), role).map(|()| Some(file))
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
    writer: BufWriter<File>,
    path: PathBuf,
    /// It was created, and has yet to be begun.
    unused: bool,
    /// Takes the bytes in place of `writer`, in a run with checkpoints.
    pub staged: Option<StagedFile>,
}

impl OutputFile {
    /// Makes it grow only at checkpoints.
    pub fn stage(&mut self) -> Result<()> {
        if file::length(&self.path).is_none() {
            let name = self.path.display();
            return Err(Failure::usage(format!(
                "`--checkpoint-dir` needs a regular file, and {name} is not one"
            )));
        }
        self.staged = Some(StagedFile::new(&self.path));
        Ok(())
    }

    /// Empties the file.
    pub fn begin(&mut self) -> Result<()> {
        self.unused = false;
        if let Some(staged) = &mut self.staged {
            return staged.resume(None).map_err(Failure::run);
        }
        let emptied = file::length(&self.path).map_or(Ok(()), |_| self.writer.get_ref().set_len(0));
        emptied.map_err(|error| Failure::run(self.named(error)))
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

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.staged {
            Some(staged) => staged.write(bytes),
            None => self.writer.write(bytes).map_err(|error| self.named(error)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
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
