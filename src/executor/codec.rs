//! A step's section of a checkpoint: its kind, and then values in postcard's encoding.

use postcard::ser_flavors::{AllocVec, Flavor};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::BoxError;
use super::checkpointing::{Check, Encoded};

/// The first byte of a section.
#[derive(Clone, Copy, Debug)]
pub(super) enum StepKind {
    Source = 0,
    Transform = 1,
    Window = 2,
    Join = 3,
    Sink = 4,
}

pub(super) struct Encoder {
    serializer: postcard::Serializer<AllocVec>,
    checks: Vec<Check>,
}

impl Encoder {
    pub(super) fn new(kind: StepKind) -> Result<Self, BoxError> {
        let mut encoder =
            Self { serializer: postcard::Serializer { output: AllocVec::new() }, checks: vec![] };
        encoder.put::<u8>(&(kind as u8)).map(|()| encoder)
    }

    /// Writes `value`, which is to be read as an `R`.
    pub(super) fn put<R: DeserializeOwned>(
        &mut self,
        value: &impl Serialize,
    ) -> Result<(), BoxError> {
        self.checks.push(|bytes| {
            let mut decoder = Decoder(bytes);
            decoder.take::<R>().ok().map(|_| decoder.0)
        });
        value.serialize(&mut self.serializer).map_err(|_| UNSUPPORTED.into())
    }

    /// Writes `len` values, which are each to be read as an `R`.
    pub(super) fn put_all<R: DeserializeOwned>(
        &mut self,
        len: usize,
        values: impl IntoIterator<Item: Serialize>,
    ) -> Result<(), BoxError> {
        self.checks.push(|bytes| {
            let mut decoder = Decoder(bytes);
            decoder.take_all(|_: R| Ok(())).ok().map(|()| decoder.0)
        });
        len.serialize(&mut self.serializer)?;
        let put = |value| Serialize::serialize(&value, &mut self.serializer);
        values.into_iter().try_for_each(put).map_err(|_| UNSUPPORTED.into())
    }

    pub(super) fn finish(self) -> Result<Encoded, BoxError> {
        Ok(Encoded { bytes: self.serializer.output.finalize()?, checks: self.checks })
    }
}

const UNSUPPORTED: &str = "its state cannot be saved and read again; a checkpoint does not \
                           describe its values, so use types without serde's `untagged`, `tag`, \
                           `flatten` or `skip_serializing_if`";

/// Reads all of a section back. Postcard writes some values that it cannot read, and that must not
/// come to light only after a crash.
pub(super) fn verified(Encoded { bytes, checks }: Encoded) -> Result<Vec<u8>, BoxError> {
    match checks.iter().try_fold(&bytes[..], |rest, check| check(rest)) {
        Some([]) => Ok(bytes),
        _ => Err(UNSUPPORTED.into()),
    }
}

pub(super) struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    /// Has `read` read the whole of `section`.
    pub(super) fn read<T>(
        section: &'a [u8],
        kind: StepKind,
        read: impl FnOnce(&mut Self) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let Some(values) = section.strip_prefix(&[kind as u8]) else {
            return Err(mismatch("it was another kind of step"));
        };
        let mut decoder = Self(values);
        let value = read(&mut decoder)?;
        if decoder.0.is_empty() { Ok(value) } else { Err(mismatch("bytes are left over")) }
    }

    pub(super) fn take<R: DeserializeOwned>(&mut self) -> Result<R, BoxError> {
        let value;
        (value, self.0) = postcard::take_from_bytes(self.0).map_err(mismatch)?;
        Ok(value)
    }

    pub(super) fn take_all<R: DeserializeOwned>(
        &mut self,
        mut each: impl FnMut(R) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        (0..self.take::<usize>()?).try_for_each(|_| each(self.take()?))
    }
}

pub(super) fn mismatch(problem: impl std::fmt::Display) -> BoxError {
    format!(
        "its state in the checkpoint is not of its types ({problem}); go back to the types that \
         saved it, or rename the step and give the old name to `Checkpoints::discard`"
    )
    .into()
}
