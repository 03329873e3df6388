//! The values of each kind of section, in order. Those marked † are not in version 1. A section
//! may end before those marked ‡.
//!
//! | Kind | Values |
//! | --- | --- |
//! | Source | `StoredSource`, `StoredOrigins`† |
//! | Transform | `Header`, every `StoredEntry`, every `StoredDeferred` |
//! | Window | `Meaning`†, `Header`, every `StoredEntry`, every `StoredPlain`, the tables‡, every `StoredWaiter`‡, every `StoredKeyWatermark`‡ |
//! | Join | `Header`, every `StoredEntry` |
//! | Sink | `StoredSink` |
//! | OuterJoin† | `Header`, every `StoredKept` |
//! | Lookup† | `Header`, every `StoredWaiting`, every `StoredVersion` |
//! | Sort† | `Header`, every `StoredUnsorted` |
//!
//! The tables are their number, and then for each its window with whether that has ended, and every
//! `StoredRow`.

use std::collections::BTreeMap;
use std::num::NonZero;

use smallvec::SmallVec;

use super::{Decoder, Encoder};
use crate::executor::control::Counters;
use crate::executor::{BoxError, Event};
use crate::source::SavedPartitions;
use crate::sync::Arc;
use crate::window::PaneState;
use crate::{TimeDomain, Timestamp};

/// An `Option` of a user's value, as a list of one or none. MessagePack could not tell `Some(())`
/// from `None`, and in postcard the two forms are the same.
pub(crate) type Maybe<T> = SmallVec<[T; 1]>;

/// The partitions, their positions, the counts of late events, of outliers and of the events since
/// the last periodic call, and the watermark from just before the source ended.
pub(crate) type StoredSource<G, P> =
    (SavedPartitions<Arc<str>, G>, Vec<(Arc<str>, Maybe<P>)>, [u64; 3], Option<Timestamp>);

/// Each open partition's generator as it was before any event, which is to say its settings.
pub(crate) type StoredOrigins<G> = Vec<(Arc<str>, G)>;

/// The domain, time, output, namespace and id.
pub(crate) type StoredTimer = (TimeDomain, Timestamp, Option<Timestamp>, i64, u32);

/// The key, its state and timers, its restraint and rank, and its hold and input if it has either.
pub(crate) type StoredEntry<K, S> =
    (K, Maybe<S>, Vec<StoredTimer>, Timestamp, u64, Option<[Timestamp; 2]>);

/// The key, where the event holds its input, and the event.
pub(crate) type StoredDeferred<K, T> = (K, Timestamp, Event<T>);

/// The key, window and accumulator of a window that has not ended. These are only read.
pub(crate) type StoredPlain<K, W, A> = (K, W, A);

/// The key and its rank, its accumulator unless a trigger has closed its window, and its pane state.
pub(crate) type StoredRow<K, W, A> = (K, u64, Maybe<A>, Option<PaneState<W, A>>);

/// A late event that waits for the step: its key, its timestamp, the watermark that it carries, its
/// first window, and an accumulator of it alone.
pub(crate) type StoredWaiter<K, W, A> = (K, Timestamp, Timestamp, W, A);

/// The key and its watermark, the fingerprint of its generator's settings, and its generator and
/// guard. Those are encoded apart, so that an upgrade need not know their types.
pub(crate) type StoredKeyWatermark<K> = (K, Timestamp, u64, Vec<u8>);

/// How many tables of windows follow, unless the section ends here.
pub(in crate::executor) fn take_tables(decoder: &mut Decoder<'_>) -> Option<usize> {
    decoder.take_added().ok().flatten()
}

/// One key's events of one side. The state of a join's `StoredEntry` is a pair of these.
pub(crate) type Buffer<T> = BTreeMap<Timestamp, SmallVec<[T; 1]>>;

/// The key, and its left and right events.
pub(crate) type StoredKept<K, L, R> = (K, StoredSide<L>, StoredSide<R>);

/// Each event's time, its rank if it has matched nothing, and its value.
pub(crate) type StoredSide<T> = Vec<(Timestamp, Option<NonZero<u64>>, T)>;

/// An event that waits for a table.
pub(crate) type StoredWaiting<T> = (Timestamp, T);

/// The key, since when the version holds, and the version unless it is a removal.
pub(crate) type StoredVersion<K, V> = (K, Timestamp, Maybe<V>);

/// The event's time, its input and its value. Those of one time are in the order in which they came.
pub(crate) type StoredUnsorted<T> = (Timestamp, usize, T);

/// The watermark that the sink was told, whether it has finished, and what it has yet to publish.
pub(crate) type StoredSink<P> = (Timestamp, bool, Vec<P>);

/// What a shard has apart from its keys.
pub(crate) struct Header {
    pub(crate) input: Timestamp,
    /// What the input watermark is known to reach.
    pub(crate) reach: Timestamp,
    pub(crate) latest_event: Timestamp,
    pub(crate) late: u64,
    pub(crate) counters: Counters,
    pub(crate) may_have_deferred: bool,
}

type StoredHeader = ([Timestamp; 3], u64, Counters);

impl Header {
    pub(in crate::executor) fn read(decoder: &mut Decoder<'_>) -> Result<Self, BoxError> {
        let ([input, reach, latest_event], late, counters): StoredHeader = decoder.take()?;
        let may_have_deferred = decoder.take_added()?.unwrap_or(true);
        Ok(Self { input, reach, latest_event, late, counters, may_have_deferred })
    }

    pub(in crate::executor) fn write(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        let times = [self.input, self.reach, self.latest_event];
        encoder.put::<StoredHeader>(&(times, self.late, &self.counters))?;
        encoder.put::<bool>(&self.may_have_deferred)
    }
}
