//! The file that readers see. One writer has it, and adds only to what it has published itself.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::checksum::Checksum;
use super::record::Span;
use crate::executor::recovery::storage::{if_found, sync_parent};

/// The way out of any change that was made to the file by another hand.
const PUT_BACK: &str = "put it back as it was, with any hidden `.staged` file beside it, or remove \
                        it and the checkpoint directory to start again";

#[derive(Debug)]
pub(super) struct Published {
    path: PathBuf,
    file: File,
    /// Of the start of the file, so that no byte is read twice. It holds while the file's time is
    /// still `modified`.
    summed: Checksum,
    modified: Option<SystemTime>,
}

impl Published {
    /// Opens the file for a job that has published nothing, and creates it if need be.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let published = Self::lock(path, File::options().create(true))?;
        published.file.sync_all()?;
        sync_parent(path)?;
        Ok(published)
    }

    /// Opens the file that an earlier run has created.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        if_found(Self::lock(path, &mut File::options()))?.ok_or_else(|| changed("it is missing"))
    }

    fn lock(path: &Path, options: &mut fs::OpenOptions) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("only a regular file can be resumed after a crash"));
        }
        // A lock on Windows would keep readers out too, so there the file is shared with them and
        // with the rename that finishes it.
        #[cfg(windows)]
        std::os::windows::fs::OpenOptionsExt::share_mode(
            options,
            1 | 4, /* FILE_SHARE_READ | FILE_SHARE_DELETE */
        );
        let file = options.read(true).write(true).open(path)?;
        if cfg!(not(windows)) {
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::new(
                    ErrorKind::ResourceBusy,
                    "another job or sink is writing it; give each a file of its own",
                ),
                TryLockError::Error(error) => error,
            })?;
        }
        Ok(Self { path: path.into(), file, summed: Checksum::default(), modified: None })
    }

    pub(super) fn metadata(&self) -> io::Result<fs::Metadata> {
        self.file.metadata()
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.summed = Checksum::default();
        self.file.set_len(0)?;
        self.file.sync_all()
    }

    /// Checks that the file is all that was published up to the end of `last`, and nothing more.
    pub(super) fn check_ends_with(&mut self, last: Span) -> io::Result<Checksum> {
        self.check_length(last.end(), last.end()..=last.end())?;
        let expected = self.check_before(last)?.followed_by(last.checksum());
        if self.checksum_up_to(last.end())? != expected {
            return Err(other_bytes());
        }
        Ok(expected)
    }

    /// Checks that the file has not lost the bytes of `span`, which were appended earlier.
    pub(super) fn check_has(&self, span: Span) -> io::Result<()> {
        self.check_length(span.end(), span.end()..)
    }

    /// Writes `stage` in its place. All of it is written, whatever a crash has left there.
    pub(super) fn append(&mut self, span: Span, mut stage: File) -> io::Result<()> {
        self.check_length(span.start(), span.start()..)?;
        self.check_before(span)?;

        // A power cut can leave a length with zeros behind it. Any other byte is somebody else's.
        self.file.seek(SeekFrom::Start(span.start()))?;
        stage.rewind()?;
        for (found, ours) in BufReader::new(&self.file).bytes().zip(BufReader::new(&stage).bytes())
        {
            if ![ours?, 0].contains(&found?) {
                return Err(other_bytes());
            }
        }

        self.file.seek(SeekFrom::Start(span.start()))?;
        stage.rewind()?;
        io::copy(&mut stage, &mut self.file)?;
        self.file.sync_all()?;
        self.modified = self.file.metadata()?.modified().ok();
        Ok(())
    }

    /// Renames the file to `finished`, which must not exist, after checking that it ends with `last`.
    pub(super) fn finish(&mut self, last: Span, finished: &Path) -> io::Result<()> {
        self.check_ends_with(last)?;
        if if_found(fs::symlink_metadata(finished))?.is_some() {
            let problem = format!(
                "it is to become {}, which is there already; move that away, and start the job again",
                finished.display()
            );
            return Err(io::Error::new(ErrorKind::AlreadyExists, problem));
        }
        self.rename(finished)
    }

    /// After a power cut, the rename has happened only if all earlier changes to the directory have.
    pub(super) fn rename(&mut self, path: &Path) -> io::Result<()> {
        sync_parent(path)?;
        fs::rename(&self.path, path)?;
        self.path = path.into();
        Ok(())
    }

    /// Checks that the path still leads to this file, and that its length is `allowed`.
    fn check_length(&self, expected: u64, allowed: impl RangeBounds<u64>) -> io::Result<()> {
        let found = if_found(fs::metadata(&self.path))?.ok_or_else(|| changed("it is missing"))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let ours = self.file.metadata()?;
            if (found.dev(), found.ino()) != (ours.dev(), ours.ino()) {
                return Err(changed("another file has taken its place"));
            }
        }
        if !allowed.contains(&found.len()) {
            let length = found.len();
            return Err(changed(&format!(
                "it has {length} bytes, and the checkpoint has {expected} for it"
            )));
        }
        Ok(())
    }

    fn check_before(&mut self, span: Span) -> io::Result<Checksum> {
        let before = self.checksum_up_to(span.start())?;
        if span.follows(before) { Ok(before) } else { Err(other_bytes()) }
    }

    fn checksum_up_to(&mut self, length: u64) -> io::Result<Checksum> {
        let modified = self.file.metadata()?.modified().ok();
        if modified != self.modified || length < self.summed.length {
            (self.summed, self.modified) = (Checksum::default(), modified);
        }
        self.file.seek(SeekFrom::Start(self.summed.length))?;
        let unread = Checksum::of((&self.file).take(length - self.summed.length))?;
        self.summed = self.summed.followed_by(unread);
        Ok(self.summed)
    }
}

impl Drop for Published {
    /// A child that another thread is starting has a copy of the file, and would keep it locked.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn other_bytes() -> io::Error {
    changed("it has other bytes than the job published")
}

fn changed(how: &str) -> io::Error {
    io::Error::other(format!("{how}; {PUT_BACK}"))
}
