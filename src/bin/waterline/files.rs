//! Files that the command writes, none of which may be the one that it reads.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::failure::{Failure, Result};

/// The files in use so far. They are compared by identity, so a link or a redirection hides none.
#[derive(Debug, Default)]
pub struct Files(Vec<(Handle, String)>);

impl Files {
    /// For a command that reads `input`, or standard input if that is `None`.
    pub fn reading(input: Option<&Path>) -> Result<Self> {
        let mut files = Self::default();
        let handle = input.map_or_else(|| regular(Handle::stdin()), existing);
        files.claim(handle, "the input".into())?;
        files.claim(regular(Handle::stdout()), "standard output".into())?;
        Ok(files)
    }

    /// Creates the file that `flag` names, if it was given.
    pub fn create(&mut self, flag: &str, path: Option<&Path>) -> Result<Option<OutputFile>> {
        let Some(path) = path else { return Ok(None) };
        let role = format!("`{flag} {}`", path.display());
        if path.as_os_str() == "-" {
            return Err(Failure::usage(format!("{role}: standard output is taken; name a file")));
        }
        self.refuse_if_taken(existing(path).as_ref(), &role)?;
        let file = File::create(path)
            .map_err(|error| Failure::usage(format!("cannot create {role}: {error}")))?;
        self.claim(existing(path), role)?;
        Ok(Some(OutputFile { writer: BufWriter::new(file), path: path.to_owned() }))
    }

    fn claim(&mut self, handle: Option<Handle>, role: String) -> Result<()> {
        self.refuse_if_taken(handle.as_ref(), &role)?;
        self.0.extend(handle.map(|handle| (handle, role)));
        Ok(())
    }

    fn refuse_if_taken(&self, handle: Option<&Handle>, role: &str) -> Result<()> {
        match self.0.iter().find(|(taken, _)| Some(taken) == handle) {
            Some((_, other)) => {
                Err(Failure::usage(format!("{role} is the same file as {other}; choose another")))
            }
            None => Ok(()),
        }
    }
}

/// Only a regular file can be overwritten, and opening a named pipe to look at it would block.
fn existing(path: &Path) -> Option<Handle> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).and_then(|_| Handle::from_path(path).ok())
}

fn regular(handle: io::Result<Handle>) -> Option<Handle> {
    handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|m| m.is_file()))
}

/// A buffered file whose errors name it.
#[derive(Debug)]
pub struct OutputFile {
    writer: BufWriter<File>,
    path: PathBuf,
}

impl OutputFile {
    pub fn write_line(&mut self, line: &[u8]) -> Result<()> {
        self.write_all(line).and_then(|()| self.write_all(b"\n")).map_err(Failure::run)
    }

    pub fn save(&mut self) -> Result<()> {
        self.flush().map_err(Failure::run)
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
    }
}
