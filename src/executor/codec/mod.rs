//! A step's section of a checkpoint: a byte for its kind, and then its values.
//!
//! Version 2 has the values in MessagePack, with the names of fields and variants, and sets the top
//! bit of that byte. Version 1 had them in postcard, which has neither names nor types, and is only
//! read. `layout` says which values each kind of step has.

mod fingerprint;
pub(super) mod layout;
mod strict;

use std::fmt::{Debug, Display};
use std::mem;

use rmp_serde::config::{DefaultConfig, HumanReadableConfig, StructMapConfig};
use rmp_serde::decode::ReadRefReader;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

pub(super) use self::fingerprint::fingerprint;
use super::BoxError;
use super::checkpointing::Encoded;

const SINCE_VERSION_2: u8 = 0x80;

// Serde reads `flatten` and tagged enums from a buffer that calls itself human-readable. A type such
// as `IpAddr` can be read from there only if it was written in that way too.
type Writer = rmp_serde::Serializer<Vec<u8>, HumanReadableConfig<StructMapConfig<DefaultConfig>>>;
type Reader<'a> =
    rmp_serde::Deserializer<ReadRefReader<'a, [u8]>, HumanReadableConfig<DefaultConfig>>;

#[derive(Clone, Copy, Debug)]
pub(super) enum StepKind {
    Source = 0,
    Transform = 1,
    Window = 2,
    Join = 3,
    Sink = 4,
    OuterJoin = 5,
    Lookup = 6,
    Sort = 7,
}

impl StepKind {
    pub(super) fn is_of(self, section: &[u8]) -> bool {
        section.first().is_some_and(|first| first & !SINCE_VERSION_2 == self as u8)
    }

    fn name(byte: u8) -> &'static str {
        let names = [
            "a source",
            "a transform",
            "a window",
            "a join",
            "a sink",
            "an outer join",
            "an as-of join or side input",
            "a sort",
        ];
        names.get(usize::from(byte)).unwrap_or(&"no known kind of step")
    }
}

/// A piece ends with the value that brings it to this many bytes.
const PIECE: usize = 256 << 10;

/// Reads one value back, and returns its fingerprint.
type ReadBack = fn(&mut Decoder<'_>) -> Result<u64, BoxError>;

/// Values of one type that follow each other in one piece.
struct Run {
    read_back: ReadBack,
    values: usize,
    /// The sum of their fingerprints as they were written.
    fingerprint: u64,
}

/// Some whole values of a section.
struct Piece {
    bytes: Vec<u8>,
    runs: Vec<Run>,
}

pub(super) struct Encoder {
    kind: StepKind,
    pieces: Vec<Piece>,
    /// The piece that is being written.
    writer: Writer,
    runs: Vec<Run>,
}

impl Encoder {
    pub(super) fn new(kind: StepKind) -> Self {
        let writer = rmp_serde::Serializer::new(Vec::new()).with_struct_map().with_human_readable();
        Self { kind, pieces: Vec::new(), writer, runs: Vec::new() }
    }

    pub(super) fn kind(&self) -> StepKind {
        self.kind
    }

    /// Writes `value`, which is to be read as an `R`.
    pub(super) fn put<R: Serialize + DeserializeOwned>(
        &mut self,
        value: &impl Serialize,
    ) -> Result<(), BoxError> {
        self.put_each::<R>([value]).map(drop)
    }

    /// Writes `len` values, which are each to be read as an `R`.
    pub(super) fn put_all<R: Serialize + DeserializeOwned>(
        &mut self,
        len: usize,
        values: impl IntoIterator<Item: Serialize>,
    ) -> Result<(), BoxError> {
        self.put::<usize>(&len)?;
        if self.put_each::<R>(values)? != len {
            return Err(unsaved("it has another number of values than it said"));
        }
        Ok(())
    }

    /// Returns how many values there were.
    fn put_each<R: Serialize + DeserializeOwned>(
        &mut self,
        values: impl IntoIterator<Item: Serialize>,
    ) -> Result<usize, BoxError> {
        let read_back: ReadBack = |decoder| fingerprint(&decoder.value::<R>()?);
        let new_run = || Run { read_back, values: 0, fingerprint: 0 };
        let (mut run, mut count) = (new_run(), 0);
        for value in values {
            value.serialize(&mut self.writer).map_err(unsaved)?;
            run.fingerprint = run.fingerprint.wrapping_add(fingerprint(&value).map_err(unsaved)?);
            run.values += 1;
            count += 1;
            if self.writer.get_ref().len() >= PIECE {
                self.runs.push(mem::replace(&mut run, new_run()));
                self.end_piece();
            }
        }
        self.runs.push(run);
        Ok(count)
    }

    fn end_piece(&mut self) {
        let mut bytes = mem::take(self.writer.get_mut());
        bytes.shrink_to_fit();
        self.pieces.push(Piece { bytes, runs: mem::take(&mut self.runs) });
    }

    /// The section is yet to be read back. A value that comes back changed, or not at all, must not
    /// come to light only after a crash.
    pub(super) fn finish(mut self) -> Encoded {
        self.end_piece();
        let Self { kind, pieces, .. } = self;
        Encoded(Box::new(move || {
            let mut section = vec![vec![kind as u8 | SINCE_VERSION_2]];
            for piece in pieces {
                piece.read_back().map_err(unsaved)?;
                section.push(piece.bytes);
            }
            Ok(section)
        }))
    }
}

impl Piece {
    fn read_back(&self) -> Result<(), BoxError> {
        let mut decoder = Decoder::version_2(&self.bytes);
        for run in &self.runs {
            let mut read = 0_u64;
            for _ in 0..run.values {
                read = read.wrapping_add((run.read_back)(&mut decoder)?);
            }
            if read != run.fingerprint {
                return Err(CHANGED.into());
            }
        }
        Ok(())
    }
}

const CHANGED: &str = "a value would come back as another, as `Some(None)` and `Some(())` do, or an \
                       `untagged` variant that looks like an earlier one; use a plain enum there";

fn unsaved(problem: impl Display) -> BoxError {
    format!("its state cannot be saved and read again: {problem}").into()
}

pub(super) enum Decoder<'a> {
    Version1(&'a [u8]),
    Version2(Reader<'a>),
}

impl<'a> Decoder<'a> {
    pub(super) fn new(section: &'a [u8], kind: StepKind) -> Result<Self, BoxError> {
        let (&first, values) = section.split_first().ok_or_else(|| mismatch("it is empty"))?;
        let saved = first & !SINCE_VERSION_2;
        if saved != kind as u8 {
            let (was, is) = (StepKind::name(saved), StepKind::name(kind as u8));
            return Err(format!(
                "it was {was} and is {is}; give it a new name, and give the old name to \
                 `Checkpoints::discard`"
            )
            .into());
        }
        Ok(if first == saved { Self::Version1(values) } else { Self::version_2(values) })
    }

    fn version_2(values: &'a [u8]) -> Self {
        Self::Version2(rmp_serde::Deserializer::from_read_ref(values).with_human_readable())
    }

    /// Has `read` read the whole of `section`.
    pub(super) fn read<T>(
        section: &'a [u8],
        kind: StepKind,
        read: impl FnOnce(&mut Self) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let mut decoder = Self::new(section, kind)?;
        let value = read(&mut decoder)?;
        let is_at_end = match &mut decoder {
            Self::Version1(rest) => rest.is_empty(),
            Self::Version2(reader) => IgnoredAny::deserialize(reader).is_err(),
        };
        if is_at_end { Ok(value) } else { Err(mismatch("bytes are left over")) }
    }

    pub(super) fn take<R: DeserializeOwned>(&mut self) -> Result<R, BoxError> {
        self.value().map_err(mismatch)
    }

    /// Takes a value that version 1 does not have.
    pub(super) fn take_added<R: DeserializeOwned>(&mut self) -> Result<Option<R>, BoxError> {
        match self {
            Self::Version1(_) => Ok(None),
            Self::Version2(_) => self.take().map(Some),
        }
    }

    pub(super) fn take_all<R: DeserializeOwned>(
        &mut self,
        mut each: impl FnMut(R) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        (0..self.take::<usize>()?).try_for_each(|_| each(self.take()?))
    }

    fn value<R: DeserializeOwned>(&mut self) -> Result<R, BoxError> {
        match self {
            Self::Version1(rest) => {
                let value;
                (value, *rest) = postcard::take_from_bytes(rest)?;
                Ok(value)
            }
            Self::Version2(reader) => Ok(strict::deserialize(reader)?),
        }
    }
}

pub(super) fn mismatch(problem: impl Display) -> BoxError {
    format!(
        "its state in the checkpoint is not of its types ({problem}); go back to the types that \
         saved it, or convert it with `Checkpoints::upgrade`"
    )
    .into()
}

pub(super) fn same_key(key: &impl Debug) -> BoxError {
    mismatch(format!("two keys are read as {key:?}"))
}
