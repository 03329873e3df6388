//! Records as the caller's decoding function sees them.

use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::message::{BorrowedMessage, Header, Headers, Message, OwnedHeaders, OwnedMessage};

use super::TopicPartition;
use super::position::RecordId;
use crate::Timestamp;
use crate::executor::{BoxError, LATEST_PLAUSIBLE};
use crate::sync::Arc;

/// What a decoding function makes of a [`Record`]: an event and its time, or `None` to pass over it.
pub type Decoded<T> = Result<Option<(T, Timestamp)>, BoxError>;

/// A record, borrowed from the client's buffer.
pub struct Record<'a> {
    pub(super) partition: &'a TopicPartition,
    pub(super) message: Held<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Held<'a> {
    Borrowed(&'a BorrowedMessage<'a>),
    Copied(&'a OwnedMessage),
}

/// Calls a method of `Message`, which cannot be a trait object.
macro_rules! either {
    ($held:expr, $method:ident) => {
        match $held {
            Held::Borrowed(message) => message.$method(),
            Held::Copied(message) => message.$method(),
        }
    };
}

impl Record<'_> {
    /// Its topic and partition.
    pub fn partition(&self) -> &TopicPartition {
        self.partition
    }

    /// Its offset.
    pub fn offset(&self) -> i64 {
        either!(self.message, offset)
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&[u8]> {
        either!(self.message, key)
    }

    /// Its value. A tombstone has none.
    pub fn value(&self) -> Option<&[u8]> {
        either!(self.message, payload)
    }

    /// The value of its last header with this name.
    ///
    /// A header whose name is not UTF-8 is passed over. rdkafka panics at such a name, and the panic
    /// is caught here, so the program's panic hook sees it, and `panic = "abort"` would end the program.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let headers = match self.message {
            Held::Borrowed(message) => message.headers(),
            Held::Copied(message) => message.headers().map(OwnedHeaders::as_borrowed),
        }?;
        let mut newest_first = (0..headers.count()).rev().filter_map(|index| {
            catch_unwind(AssertUnwindSafe(|| headers.try_get(index))).ok().flatten()
        });
        newest_first.find(|header| header.key == name && !is_cut_short(header))?.value
    }

    /// The timestamp that its producer or the broker gave it.
    ///
    /// # Errors
    ///
    /// If it has none, or one that cannot be in milliseconds, as it would be after the year 9999.
    #[inline]
    pub fn timestamp(&self) -> Result<Timestamp, BoxError> {
        let raw =
            self.raw_timestamp().ok_or("it has no timestamp; take the time from its value")?;
        match Timestamp::try_from(raw) {
            Ok(at) if at <= LATEST_PLAUSIBLE => Ok(at),
            _ => Err(format!(
                "its timestamp {raw} is not in milliseconds; if its producer uses microseconds or \
                 nanoseconds, convert `Record::raw_timestamp`"
            )
            .into()),
        }
    }

    /// Its timestamp as a bare number, for a producer that does not count in milliseconds.
    #[inline]
    pub fn raw_timestamp(&self) -> Option<i64> {
        either!(self.message, timestamp).to_millis()
    }

    #[inline]
    pub(super) fn id(&self) -> RecordId {
        let (key, value) = (self.key().unwrap_or_default(), self.value().unwrap_or_default());
        RecordId::new(self.offset(), self.raw_timestamp().unwrap_or(-1), key, value)
    }

    #[cold]
    pub(super) fn undecodable(&self, error: BoxError) -> Box<Undecodable> {
        Box::new(Undecodable {
            partition: self.partition.clone(),
            offset: self.offset(),
            key: self.key().map(Vec::from),
            value: self.value().map(Vec::from),
            error: error.into(),
        })
    }
}

/// rdkafka cuts a name short at its first NUL. librdkafka keeps the value right behind the whole name
/// and one NUL, so the distance between the two shows it, unless there is no value to have an address.
fn is_cut_short(header: &Header<'_, &[u8]>) -> bool {
    let after_name = header.key.as_ptr().addr() + header.key.len() + 1;
    header.value.is_some_and(|value| !value.is_empty() && value.as_ptr().addr() != after_name)
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("partition", self.partition)
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}

/// A record for which the decoding function returned an error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Undecodable {
    /// Its topic and partition.
    pub partition: TopicPartition,
    /// Its offset.
    pub offset: i64,
    /// Its key.
    pub key: Option<Vec<u8>>,
    /// Its value.
    pub value: Option<Vec<u8>>,
    /// The error as it was given, to downcast.
    pub error: Arc<dyn Error + Send + Sync>,
}

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, offset, error, .. } = self;
        write!(f, "cannot decode the record at offset {offset} of `{partition}`: {error}")
    }
}

impl Error for Undecodable {}
