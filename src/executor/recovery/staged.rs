//! A file that grows by what has been published, and by nothing else.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use super::storage::{if_found, parent, sync_parent};

const SUFFIX: &str = ".staged";
const BUFFER: usize = 1 << 16;

/// Bytes of a [`StagedFile`] that are ready to be published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    /// Where in the file they belong.
    start: u64,
    end: u64,
    checksum: u32,
}

/// An output file for a [`TwoPhaseSink`](super::TwoPhaseSink) of your own: write to it, and pass on
/// the calls of the same names. [`Job::file_sink`](crate::executor::Job::file_sink) does just that.
///
/// What is written waits in a hidden file beside it, `.NAME.OFFSET.staged`, and is appended when it
/// is published. So the file is at all times the start of what it will be, and may end in the middle
/// of a line while it is being appended to. Each error names the file.
#[derive(Debug)]
pub struct StagedFile {
    path: PathBuf,
    /// Where the bytes that are being written belong, once it has been resumed.
    start: Option<u64>,
    stage: Option<BufWriter<Summed<File>>>,
}

/// Counts and sums the bytes that pass through it.
#[derive(Debug)]
struct Summed<W> {
    inner: W,
    length: u64,
    hasher: Hasher,
}

impl<W: Write> Summed<W> {
    fn new(inner: W) -> Self {
        Self { inner, length: 0, hasher: Hasher::new() }
    }

    fn placed_at(&self, start: u64) -> Staged {
        Staged { start, end: start + self.length, checksum: self.hasher.clone().finalize() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl StagedFile {
    /// The file at `path`. Nothing is touched before it is [resumed](Self::resume).
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), start: None, stage: None }
    }

    /// Goes on after `last`, which must have been published. With none, it creates or empties the
    /// file. Either way, it removes what an earlier run had staged.
    ///
    /// # Errors
    ///
    /// If the file is not as long as it was published, or is not a regular file.
    pub fn resume(&mut self, last: Option<&Staged>) -> io::Result<()> {
        let path = &self.path;
        let resume = || {
            match last {
                Some(last) => self.check_length(last.end, last.end)?,
                None if fs::metadata(path).is_ok_and(|found| !found.is_file()) => {
                    return Err(io::Error::other(
                        "only a regular file can be resumed after a crash",
                    ));
                }
                None => File::create(path)?.sync_all().and_then(|()| sync_parent(path))?,
            }
            for entry in fs::read_dir(parent(path))? {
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
        };
        resume().map_err(|error| named(path, &error))?;
        (self.start, self.stage) = (Some(last.map_or(0, |last| last.end)), None);
        Ok(())
    }

    /// Makes durable what has been written since the last call.
    ///
    /// # Errors
    ///
    /// If it cannot be written, or the file has not been resumed.
    pub fn prepare(&mut self) -> io::Result<Staged> {
        let start = self.start()?;
        let path = self.stage_path(start);
        let Some(stage) = &mut self.stage else {
            return Ok(Staged { start, end: start, checksum: 0 });
        };
        let synced = stage.flush().and_then(|()| stage.get_ref().inner.sync_all());
        synced.and_then(|()| sync_parent(&path)).map_err(|error| named(&path, &error))?;
        let staged = stage.get_ref().placed_at(start);
        (self.start, self.stage) = (Some(staged.end), None);
        Ok(staged)
    }

    /// Appends `staged`, unless that has been done. It works before [`resume`](Self::resume).
    ///
    /// # Errors
    ///
    /// If the file or what was staged has been changed or removed, or the disk is full.
    pub fn publish(&mut self, staged: &Staged) -> io::Result<()> {
        let path = self.stage_path(staged.start);
        // An empty one has no file, and the next has its name.
        let stage = if staged.start < staged.end { if_found(File::open(&path)) } else { Ok(None) };
        let Some(mut stage) = stage.map_err(|error| named(&path, &error))? else {
            return self.check_length(staged.end, u64::MAX).map_err(|it| named(&self.path, &it));
        };
        verify(&mut stage, staged).map_err(|error| named(&path, &error))?;
        // All of it is written again, since a power cut can leave a length with no bytes behind it.
        let mut append = || {
            self.check_length(staged.start, u64::MAX)?;
            let mut file = File::options().write(true).open(&self.path)?;
            file.seek(SeekFrom::Start(staged.start))?;
            io::copy(&mut stage, &mut file)?;
            file.sync_all()
        };
        append().map_err(|error| named(&self.path, &error))?;
        fs::remove_file(&path).map_err(|error| named(&path, &error))
    }

    fn check_length(&self, least: u64, most: u64) -> io::Result<()> {
        let found = match if_found(fs::metadata(&self.path))?.map(|found| found.len()) {
            Some(length) if (least..=most).contains(&length) => return Ok(()),
            Some(length) => format!("it has {length} bytes"),
            None => "it is missing".into(),
        };
        Err(io::Error::other(format!(
            "{found}, and the checkpoint has {least} for it; put it back as it was, with any hidden \
             `{SUFFIX}` file beside it, or empty the checkpoint directory to start again"
        )))
    }

    fn start(&self) -> io::Result<u64> {
        let unready =
            || io::Error::other("it has not been resumed; add its sink with `saved_sink`");
        self.start.ok_or_else(|| named(&self.path, &unready()))
    }

    fn stage_path(&self, start: u64) -> PathBuf {
        let mut name = OsString::from(".");
        name.push(self.path.file_name().unwrap_or_default());
        name.push(format!(".{start}{SUFFIX}"));
        self.path.with_file_name(name)
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stage = match &mut self.stage {
            Some(stage) => stage,
            None if bytes.is_empty() => return Ok(0),
            None => {
                let path = self.stage_path(self.start()?);
                let file = File::create(&path).map_err(|error| named(&path, &error))?;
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

fn verify(stage: &mut (impl Read + Seek), staged: &Staged) -> io::Result<()> {
    let mut summed = Summed::new(io::sink());
    io::copy(&mut io::BufReader::with_capacity(BUFFER, &mut *stage), &mut summed)?;
    if summed.placed_at(staged.start) != *staged {
        return Err(io::Error::other(
            "it is damaged; restore it from a copy, or empty the checkpoint directory to start again",
        ));
    }
    stage.rewind()
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
