//! The files of a checkpoint, and the order in which they are written.
//!
//! `checkpoint-N` has all the state, and `manifest` has the N of the newest that is complete. So a
//! file that the manifest does not name is a write that was cut short, and one that it names must be
//! whole. A manifest of 0 is written before anything else, so a missing one is damage too.
//!
//! Each file is `waterline\n`, the version, a value in postcard's encoding, and the CRC-32 of all
//! that. The version and the checksum are four bytes each, least significant first. A checkpoint's
//! value is `Contents`, then `Circumstances` from version 2 on, and then the steps' sections.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Storage;
use crate::Timestamp;
use crate::executor::checkpointing::Pieces;
use crate::executor::error::CheckpointError;

const MAGIC: &[u8] = b"waterline\n";
const VERSION: u32 = 2;
const MANIFEST: &str = "manifest";
const PREFIX: &str = "checkpoint-";

/// What is known of a complete checkpoint without its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub(super) number: u64,
    pub(super) is_finished: bool,
    pub(super) note: String,
}

impl Summary {
    /// Checkpoints count from 1, on through restores. One that fails uses up its number.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether it was taken at the end of the job. Start the job all the same, since a crash may
    /// have come before all was published.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// What was given to [`Checkpoints::note`](super::Checkpoints::note) in the run that took it.
    pub fn note(&self) -> &str {
        &self.note
    }
}

/// By the name of the step.
pub(super) type Sections = BTreeMap<String, Vec<Vec<u8>>>;

/// What a restored job needs of the run that saved it, apart from its steps' states.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Circumstances {
    pub(super) processing_time: Option<Timestamp>,
    /// Each step's, unless it is 0.
    pub(super) versions: BTreeMap<String, u32>,
}

/// A complete checkpoint.
pub(super) struct Saved {
    pub(super) summary: Summary,
    pub(super) circumstances: Circumstances,
    pub(super) sections: Sections,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    number: u64,
    is_finished: bool,
    note: String,
    /// Each section's step and length.
    sections: Vec<(String, usize)>,
}

pub(super) struct Files(pub(super) Box<dyn Storage>);

impl Files {
    /// The newest complete checkpoint. Any other is removed, since it could leave no room for the next.
    pub(super) fn open(&mut self) -> Result<Option<Saved>, CheckpointError> {
        let newest = self.newest()?;
        self.keep_only(newest.as_ref().map_or(0, |saved| saved.summary.number));
        Ok(newest)
    }

    fn newest(&mut self) -> Result<Option<Saved>, CheckpointError> {
        let Some(manifest) = self.read(MANIFEST)? else {
            if !self.numbers()?.is_empty() {
                return Err(self.damaged(MANIFEST, "is missing"));
            }
            return self.write(MANIFEST, &0_u64, Vec::new()).map(|()| None);
        };
        let number = postcard::from_bytes(self.body(MANIFEST, &manifest)?.1);
        let number: u64 = number.map_err(|_| self.damaged(MANIFEST, "cannot be decoded"))?;
        if number == 0 {
            return Ok(None);
        }
        let name = format!("{PREFIX}{number}");
        let bytes = self.read(&name)?.ok_or_else(|| self.damaged(&name, "is missing"))?;
        let (version, body) = self.body(&name, &bytes)?;
        let decoded = decode(version, body).filter(|it| it.summary.number == number);
        decoded.map(Some).ok_or_else(|| self.damaged(&name, "is not the checkpoint of that number"))
    }

    /// Writes a checkpoint and makes it the newest. After an error, either it or the one before is.
    pub(super) fn add(
        &mut self,
        Summary { number, is_finished, note }: Summary,
        circumstances: &Circumstances,
        sections: Vec<(String, Pieces)>,
    ) -> Result<(), CheckpointError> {
        let length = |pieces: &Pieces| pieces.iter().map(Vec::len).sum();
        let lengths = sections.iter().map(|(step, it)| (step.clone(), length(it))).collect();
        let contents = Contents { number, is_finished, note, sections: lengths };
        let sections = sections.into_iter().flat_map(|(_, pieces)| pieces).collect();
        self.write(&format!("{PREFIX}{number}"), &(contents, circumstances), sections)?;
        self.write(MANIFEST, &number, Vec::new())
    }

    /// Removes every checkpoint but one, which the manifest must name. A failure is only logged.
    pub(super) fn keep_only(&mut self, number: u64) {
        if let Err(error) = self.remove_others(number) {
            tracing::warn!(checkpoint = number, "{error}");
        }
    }

    fn remove_others(&mut self, number: u64) -> Result<(), CheckpointError> {
        for other in self.numbers()?.into_iter().filter(|other| *other != number) {
            let name = format!("{PREFIX}{other}");
            self.0.remove(&name).map_err(|error| self.failed("remove", &name, error))?;
        }
        Ok(())
    }

    fn numbers(&mut self) -> Result<Vec<u64>, CheckpointError> {
        let names = self.0.list().map_err(|error| self.failed("list", "", error))?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(PREFIX)?.parse().ok()).collect())
    }

    fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, CheckpointError> {
        self.0.read(name).map_err(|error| self.failed("read", name, error))
    }

    fn write(
        &mut self,
        name: &str,
        value: &impl Serialize,
        mut pieces: Pieces,
    ) -> Result<(), CheckpointError> {
        let start = postcard::to_extend(value, [MAGIC, &VERSION.to_le_bytes()].concat());
        pieces.insert(0, start.expect("numbers and text can be encoded"));
        let mut checksum = crc32fast::Hasher::new();
        for piece in &pieces {
            checksum.update(piece);
        }
        pieces.push(checksum.finalize().to_le_bytes().into());
        self.0.write_pieces(name, pieces).map_err(|error| self.failed("write", name, error))
    }

    /// The version, and what is between that and the checksum.
    fn body<'a>(&self, name: &str, bytes: &'a [u8]) -> Result<(u32, &'a [u8]), CheckpointError> {
        let checked = bytes.split_last_chunk().and_then(|(bytes, checksum)| {
            (crc32fast::hash(bytes) == u32::from_le_bytes(*checksum)).then_some(bytes)
        });
        let parts = checked.and_then(|bytes| bytes.strip_prefix(MAGIC)?.split_first_chunk());
        match parts.map(|(version, body)| (u32::from_le_bytes(*version), body)) {
            Some((version @ 1..=VERSION, body)) => Ok((version, body)),
            Some((version, _)) => {
                Err(CheckpointError::Newer { file: self.0.describe(name), version })
            }
            None => Err(self.damaged(name, "is damaged: its checksum is wrong")),
        }
    }

    fn damaged(&self, name: &str, problem: &'static str) -> CheckpointError {
        CheckpointError::Damaged { file: self.0.describe(name), problem }
    }

    fn failed(&self, action: &'static str, name: &str, error: std::io::Error) -> CheckpointError {
        CheckpointError::storage(action, &self.0.describe(name), error)
    }
}

fn decode(version: u32, body: &[u8]) -> Option<Saved> {
    let (Contents { number, is_finished, note, sections }, mut rest) =
        postcard::take_from_bytes(body).ok()?;
    let mut circumstances = Circumstances::default();
    if version >= 2 {
        (circumstances, rest) = postcard::take_from_bytes(rest).ok()?;
    }
    let mut by_step = Sections::new();
    for (step, length) in sections {
        by_step.entry(step).or_default().push(rest.split_off(..length)?.to_vec());
    }
    Some(Saved { summary: Summary { number, is_finished, note }, circumstances, sections: by_step })
}
