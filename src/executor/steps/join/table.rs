//! A stream of versions, seen as a table that changes with time.

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;

use foldhash::HashMap;

use super::KeyOf;
use super::series::Series;
use crate::executor::Stream;
use crate::executor::steps::timeline::Timeline;
use crate::tracker::is_sparse;
use crate::{Key, Timestamp};

/// A stream in which each event is a new version of its key, for
/// [`as_of_join`](crate::executor::Job::as_of_join) or [`side_input`](crate::executor::Job::side_input).
///
/// A version holds from its own time until the key's next. Of two at one time, the one that comes later
/// holds. A version is freed once the watermark has passed the next, and a key's last is kept for good.
///
/// ```
/// use waterline::executor::{Stream, Table};
///
/// /// A product, and its price if it is still sold.
/// type Price = (u32, Option<u64>);
///
/// fn catalogue(prices: &Stream<Price>) -> Table<u32, Price> {
///     Table::new(prices, |price: &Price| price.0).removing(|price| price.1.is_none()).untimed()
/// }
/// ```
#[must_use]
pub struct Table<K, V> {
    versions: Stream<V>,
    key: KeyOf<V, K>,
    is_removal: KeyOf<V, bool>,
    is_timed: bool,
}

impl<K, V> Table<K, V> {
    /// The table that has the latest of `versions` for each `key`.
    pub fn new(versions: &Stream<V>, key: impl Fn(&V) -> K + Send + Sync + 'static) -> Self {
        let (key, is_removal) = (Box::new(key), Box::new(|_: &V| false));
        Self { versions: versions.clone(), key, is_removal, is_timed: true }
    }

    /// Has each version for which `is_removal` is true take its key out of the table.
    pub fn removing(self, is_removal: impl Fn(&V) -> bool + Send + Sync + 'static) -> Self {
        Self { is_removal: Box::new(is_removal), ..self }
    }

    /// Has the table never hold time back, however seldom it changes. Its timestamps and watermark are
    /// ignored: an event is given the versions that have arrived so far, and nothing waits or is late.
    ///
    /// Which version an event sees then depends on timing, and the first events may see none.
    pub fn untimed(self) -> Self {
        Self { is_timed: false, ..self }
    }

    pub(super) fn versions(&self) -> &Stream<V> {
        &self.versions
    }

    pub(super) fn is_timed(&self) -> bool {
        self.is_timed
    }

    pub(super) fn key(&self, version: &V) -> K {
        (self.key)(version)
    }

    /// What the table has for the key from then on.
    pub(super) fn value(&self, version: V) -> Option<V> {
        (!(self.is_removal)(&version)).then_some(version)
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("is_timed", &self.is_timed).finish_non_exhaustive()
    }
}

/// One key's versions.
struct History<V> {
    /// `None` is a removal.
    versions: Series<Option<V>>,
    /// Where the key is in the queue of those that have something to free, or the end of time. Any
    /// other place that it has there is out of date.
    listed: Timestamp,
}

impl<V> Default for History<V> {
    fn default() -> Self {
        Self { versions: Series::default(), listed: Timestamp::MAX }
    }
}

impl<V> History<V> {
    #[inline]
    fn as_of(&self, at: Timestamp) -> Option<&V> {
        self.versions.as_of(at)?.as_ref()
    }

    /// Returns the time from which the first version is not needed, if the key must now be listed there.
    #[inline]
    fn relist(&mut self) -> Option<Timestamp> {
        let mut versions = self.versions.iter();
        let needed_until = match versions.next()? {
            (removed, None) => *removed,
            (_, Some(_)) => versions.next()?.0,
        };
        (needed_until < self.listed).then(|| {
            self.listed = needed_until;
            needed_until
        })
    }

    fn free(&mut self, watermark: Timestamp) {
        self.versions.remove_outdated(watermark);
        if self.versions.iter().next().is_some_and(|(at, value)| *at < watermark && value.is_none())
        {
            self.versions.remove_first_from(Timestamp::MIN);
        }
        self.listed = Timestamp::MAX;
    }
}

/// A [`Table`] as it was at the time of one event.
///
/// ```
/// use waterline::executor::TableView;
///
/// fn is_blocked(address: &str, blocked: TableView<'_, String, String>) -> bool {
///     blocked.get(address).is_some() || blocked.values().any(|it| address.ends_with(it))
/// }
/// ```
pub struct TableView<'a, K, V> {
    by_key: &'a HashMap<K, History<V>>,
    at: Timestamp,
}

impl<'a, K: Hash + Eq, V> TableView<'a, K, V> {
    /// The version that `key` had, if any.
    #[inline]
    pub fn get<Q: Hash + Eq + ?Sized>(self, key: &Q) -> Option<&'a V>
    where
        K: Borrow<Q>,
    {
        self.by_key.get(key)?.as_of(self.at)
    }

    /// The version of each key that had one, in an order that differs from run to run.
    pub fn values(self) -> impl Iterator<Item = &'a V> {
        self.by_key.values().filter_map(move |history| history.as_of(self.at))
    }
}

impl<K, V> Clone for TableView<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for TableView<'_, K, V> {}

impl<K, V> fmt::Debug for TableView<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableView").field("at", &self.at).finish_non_exhaustive()
    }
}

/// The versions of a table that an event could still be given.
pub(super) struct Versions<K, V> {
    by_key: HashMap<K, History<V>>,
    /// Keys, by when they have a version to free.
    outdated: Timeline<K>,
}

impl<K: Key, V> Versions<K, V> {
    pub(super) fn new() -> Self {
        Self { by_key: HashMap::default(), outdated: Timeline::new() }
    }

    pub(super) fn keys(&self) -> usize {
        self.by_key.len()
    }

    #[inline]
    pub(super) fn view(&self, at: Timestamp) -> TableView<'_, K, V> {
        TableView { by_key: &self.by_key, at }
    }

    /// Adds a version that is no earlier than any watermark that [`free`](Self::free) has had.
    #[inline]
    pub(super) fn insert(&mut self, key: K, at: Timestamp, value: Option<V>) {
        let mut entry = match self.by_key.entry(key) {
            Entry::Occupied(known) => known,
            Entry::Vacant(new) => new.insert_entry(History::default()),
        };
        let history = entry.get_mut();
        history.versions.insert(at, value);
        if at < history.listed
            && let Some(needed_until) = history.relist()
        {
            self.outdated.push(needed_until, entry.key().clone());
        }
    }

    /// Gives `key` this one version for all time.
    pub(super) fn replace(&mut self, key: K, value: Option<V>) {
        if value.is_some() {
            let mut only = History::default();
            only.versions.insert(Timestamp::MIN, value);
            self.by_key.insert(key, only);
        } else {
            self.by_key.remove(&key);
        }
    }

    /// Frees the versions that no event at `watermark` or later could be given.
    pub(super) fn free(&mut self, watermark: Timestamp) {
        while let Some((listed, key)) = self.outdated.pop_before(watermark) {
            if let Entry::Occupied(mut entry) = self.by_key.entry(key)
                && entry.get().listed == listed
            {
                entry.get_mut().free(watermark);
                if entry.get().versions.is_empty() {
                    entry.remove();
                } else if let Some(needed_until) = entry.get_mut().relist() {
                    self.outdated.push(needed_until, entry.key().clone());
                }
            }
        }
    }

    /// Each key's are in order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, Timestamp, &Option<V>)> {
        let all = self.by_key.iter();
        all.flat_map(|(key, it)| it.versions.iter().map(move |(at, value)| (key, *at, value)))
    }

    pub(super) fn is_sparse(&self) -> bool {
        is_sparse(self.by_key.len(), self.by_key.capacity())
    }

    pub(super) fn shrink(&mut self) {
        self.by_key.shrink_to_fit();
    }
}
