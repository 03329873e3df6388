//! Where checkpoints are kept.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::executor::error::CheckpointError;

/// A flat set of named files that outlives the process, such as a [`Directory`] or a prefix in an
/// object store. Only one job may use it at a time, and seeing to that is the implementation's part.
pub trait Storage: Send + 'static {
    /// The whole of the file called `name`, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    fn read(&mut self, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// Creates or replaces a file, durably. After an error or a crash it must be as it was before,
    /// or have all of `bytes`.
    ///
    /// # Errors
    ///
    /// If it is not known to be stored.
    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// As [`write`](Self::write), for the file that is all of `pieces` in turn. Checkpoints are
    /// written with this. By default it joins them, freeing each as it goes, and calls `write`.
    ///
    /// # Errors
    ///
    /// As `write`.
    fn write_pieces(&mut self, name: &str, pieces: Vec<Vec<u8>>) -> io::Result<()> {
        self.write(name, &joined(pieces))
    }

    /// Removes a file that [`list`](Self::list) named.
    ///
    /// # Errors
    ///
    /// If it cannot be removed. That is logged, and tried again after the next checkpoint.
    fn remove(&mut self, name: &str) -> io::Result<()>;

    /// The names of all the files.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    fn list(&mut self) -> io::Result<Vec<String>>;

    /// What an error calls the file, such as its path.
    fn describe(&self, name: &str) -> String {
        name.into()
    }
}

/// What is being written. A crash may leave it, and the next job removes it.
const TEMPORARY: &str = "waterline.tmp";
const LOCK: &str = "waterline.lock";

/// A directory that this job has locked. The system frees the lock when the process dies. On Unix,
/// only their owner can read its files.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be, and locks it.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::InUse`] if another job has it, in this process or another.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        let (path, directory) = (path.as_ref(), path.as_ref().display().to_string());
        let failed = |error| CheckpointError::storage("open the directory", &directory, error);
        create_directories(path, &mut sync_parent).map_err(failed)?;
        let path = path.canonicalize().map_err(failed)?;
        let lock = private_file().create(true).append(true).open(path.join(LOCK));
        let lock = lock.map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(CheckpointError::InUse { directory }),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
        }
        if_found(fs::remove_file(path.join(TEMPORARY))).map_err(failed)?;
        // The last job may have died between a rename and its sync, and this one will publish.
        sync_parent(&path.join(LOCK)).map_err(failed)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Storage for Directory {
    fn read(&mut self, name: &str) -> io::Result<Option<Vec<u8>>> {
        if_found(fs::read(self.path.join(name)))
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write_pieces(name, vec![bytes.into()])
    }

    fn write_pieces(&mut self, name: &str, pieces: Vec<Vec<u8>>) -> io::Result<()> {
        let (temporary, path) = (self.path.join(TEMPORARY), self.path.join(name));
        let write = || {
            let mut file =
                private_file().write(true).create(true).truncate(true).open(&temporary)?;
            for piece in pieces {
                file.write_all(&piece)?;
            }
            file.sync_all()?;
            fs::rename(&temporary, &path)
        };
        // On a full disk, the part that was written would keep it full.
        write().inspect_err(|_| _ = fs::remove_file(&temporary))?;
        sync_parent(&path)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn list(&mut self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    fn describe(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

/// The system gives the result its pages as they are written, while the pieces give theirs back.
pub(super) fn joined(pieces: Vec<Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(pieces.iter().map(Vec::len).sum());
    for piece in pieces {
        bytes.extend_from_slice(&piece);
    }
    bytes
}

/// Creates `path` and those above it that are missing, and has `sync_parent` make each one durable.
fn create_directories(
    path: &Path,
    sync_parent: &mut impl FnMut(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.is_dir();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    fs::create_dir_all(path)?;
    for directory in missing {
        match sync_parent(directory) {
            // A directory that may be written and not listed cannot be opened for a sync.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            synced => synced?,
        }
    }
    Ok(())
}

/// Options under which a new file can be opened only by its owner.
pub(super) fn private_file() -> fs::OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the name of a new file durable. Only Unix can open a directory for that.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(parent(path))?.sync_all() } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parent_of_each_new_directory_is_synced_and_no_other() {
        let root = tempfile::tempdir().unwrap();
        let synced = |path: &str| {
            let mut synced = Vec::new();
            let mut record = |new: &Path| {
                synced.push(parent(new).to_owned());
                Ok(())
            };
            create_directories(&root.path().join(path), &mut record).unwrap();
            assert!(root.path().join(path).is_dir());
            synced
        };
        let under = |path| root.path().join(path);
        assert_eq!(synced("a/b/c"), [under("a/b"), under("a"), under("")]);
        assert_eq!(synced("a/b/d"), [under("a/b")]);
        assert!(synced("a/b/c").is_empty());
    }

    #[test]
    fn a_failed_sync_is_an_error_unless_the_parent_cannot_be_listed() {
        let root = tempfile::tempdir().unwrap();
        let create = |name, kind: ErrorKind| {
            create_directories(&root.path().join(name), &mut |_| Err(kind.into()))
        };
        assert!(create("a", ErrorKind::PermissionDenied).is_ok());
        assert!(create("b", ErrorKind::StorageFull).is_err());
    }
}
