//! Giving a job checkpoints, and asking for one.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::coordinator::Coordinator;
use super::files::{Circumstances, Files, Saved, Sections, Summary};
use super::upgrade::Upgrades;
use super::{CheckpointError, Directory, Storage, Upgrade};
use crate::executor::answer::block_on;
use crate::executor::job::Recovering;
use crate::executor::{Handle, Job};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// Where and when a job takes checkpoints, with the newest that it has. Give it to
/// [`Job::with_checkpoints`]. The [module](super) has an example.
#[must_use]
pub struct Checkpoints {
    coordinator: Coordinator,
    circumstances: Circumstances,
    sections: Sections,
    upgrades: Upgrades,
    discarded: Vec<String>,
}

impl Checkpoints {
    /// Opens a [`Directory`], and reads its newest complete checkpoint.
    ///
    /// # Errors
    ///
    /// If another job is using it, or as [`in_storage`](Self::in_storage).
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        Self::in_storage(Directory::open(directory)?)
    }

    /// Reads the newest complete checkpoint in `storage`. One that a crash cut short is removed.
    ///
    /// # Errors
    ///
    /// If that checkpoint is damaged, is from a later release or cannot be read.
    pub fn in_storage(storage: impl Storage) -> Result<Self, CheckpointError> {
        let mut files = Files(Box::new(storage));
        let (newest, circumstances, sections) = match files.open()? {
            Some(Saved { summary, circumstances, sections }) => {
                (Some(summary), circumstances, sections)
            }
            None => Default::default(),
        };
        let coordinator = Coordinator {
            files,
            every: Some(DEFAULT_INTERVAL),
            note: String::new(),
            tolerable_failures: 3,
            newest,
            versions: BTreeMap::new(),
        };
        Ok(Self {
            coordinator,
            circumstances,
            sections,
            upgrades: Upgrades::default(),
            discarded: Vec::new(),
        })
    }

    /// The checkpoint that the job will go on from, if there is one.
    pub fn newest(&self) -> Option<&Summary> {
        self.coordinator.newest.as_ref()
    }

    /// Begins a checkpoint this long after the one before has ended, by the engine's clock. The
    /// default is 10 seconds.
    pub fn every(mut self, interval: Duration) -> Self {
        self.coordinator.every = Some(interval);
        self
    }

    /// Takes checkpoints only [on request](Handle::checkpoint) and at the end of the job.
    pub fn only_on_request(mut self) -> Self {
        self.coordinator.every = None;
        self
    }

    /// Says that `step` has reached `version`, and that `upgrade` converts its state from the version
    /// before. A step starts at version 0. [`Upgrade`] has an example.
    ///
    /// The upgrade runs only on a checkpoint from before `version`, so it can stay in the program. Call
    /// this for each version that a checkpoint may have to pass, and keep the call for the latest.
    pub fn upgrade(mut self, step: &str, version: u32, upgrade: Upgrade) -> Self {
        self.upgrades.add(step, version, upgrade);
        self
    }

    /// Gives the state and version of the step that was called `old` to the one called `new`. It does
    /// nothing if the checkpoint has state for `new`, so it can stay in the program.
    pub fn rename(mut self, old: &str, new: &str) -> Self {
        if !self.sections.contains_key(new)
            && let Some(sections) = self.sections.remove(old)
        {
            self.sections.insert(new.into(), sections);
            if let Some(version) = self.circumstances.versions.remove(old) {
                self.circumstances.versions.insert(new.into(), version);
            }
        }
        self
    }

    /// Stores `note` in each checkpoint, for the next run to [read](Summary::note) before it
    /// describes its job. Use it for settings that must not change between runs.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.coordinator.note = note.into();
        self
    }

    /// Sets how many checkpoints in a row the storage may fail before the job fails too. Each is
    /// logged, and its output waits for the next. The default is 3. The last one may never fail.
    pub fn tolerable_failures(mut self, failures: u32) -> Self {
        self.coordinator.tolerable_failures = failures;
        self
    }

    /// Lets the job start although it saves no step called `step` and the checkpoint has state for
    /// one. That state is lost. A step that the job does save is restored all the same.
    pub fn discard(mut self, step: &str) -> Self {
        self.discarded.push(step.into());
        self
    }
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoints").field("newest", &self.newest()).finish_non_exhaustive()
    }
}

/// Checkpoints.
impl Job {
    /// An empty job that takes checkpoints, and goes on from the newest. Its sources and keyed steps
    /// must be the `saved_` kinds. The [module](crate::executor::recovery) has an example.
    pub fn with_checkpoints(checkpoints: Checkpoints) -> Self {
        let Checkpoints { mut coordinator, circumstances, mut sections, upgrades, discarded } =
            checkpoints;
        coordinator.versions = upgrades.versions();
        let not_upgraded = upgrades.apply(&mut sections, &circumstances.versions);
        Self::recovering(Recovering {
            is_restored: coordinator.newest.is_some(),
            processing_time: circumstances.processing_time,
            unclaimed: sections,
            discarded,
            versioned: coordinator.versions.keys().cloned().collect(),
            not_upgraded,
            has_new_step: false,
            coordinator: Box::new(move |control, start| {
                coordinator.run(control, start);
                Box::new(coordinator)
            }),
        })
    }
}

/// Checkpoints.
impl Handle {
    /// Takes a checkpoint with all that has been pushed so far, and returns its number once it is
    /// complete and the sinks have published.
    ///
    /// To stop a job and go on later, call this and then [`abort`](Self::abort).
    ///
    /// # Errors
    ///
    /// If the storage fails, the job stops first or takes no checkpoints, or the caller is one of its
    /// own steps or sinks.
    pub fn checkpoint(&self) -> Result<u64, CheckpointError> {
        block_on(self.checkpoint_async())
    }

    /// As [`checkpoint`](Self::checkpoint), for async code on any runtime.
    ///
    /// # Errors
    ///
    /// As `checkpoint`.
    ///
    /// # Cancel safety
    ///
    /// Dropping it loses nothing. Once it has been polled, the checkpoint may be taken all the same.
    pub async fn checkpoint_async(&self) -> Result<u64, CheckpointError> {
        let checkpointing = &self.control.checkpointing;
        if !checkpointing.is_enabled() {
            return Err(CheckpointError::NotEnabled);
        }
        if self.control.owns_this_thread() {
            return Err(CheckpointError::WouldDeadlock);
        }
        checkpointing.request_and_wait().get().await.unwrap_or(Err(CheckpointError::Stopped))
    }

    /// As [`checkpoint`](Self::checkpoint), without waiting. In a job that takes no checkpoints it
    /// does nothing.
    pub fn request_checkpoint(&self) {
        self.control.checkpointing.request();
    }
}
