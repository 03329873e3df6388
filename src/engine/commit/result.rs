use std::fmt;

use super::extras::{Extras, Parts};
use crate::engine::token::{Bundle, Delivery, DeliveryToken};
use crate::graph::{CollectionId, TransformId};
use crate::sync::Arc;
use crate::time::{Timer, Timestamp};
use crate::tracker::{Key, TimerChange};

/// One result of one transform, which readers see whole or not at all.
///
/// Start from what was done: [`completing`](Self::completing) a bundle,
/// [`finishing`](Self::finishing) a delivery of timers, or neither ([`on`](Self::on)). Then add what
/// came of it, and give it to a [`Committer`](crate::Committer). What it does not mention stays as
/// it is.
///
/// ```
/// # use waterline::{Bundle, CollectionId, Commit, Timer, Timestamp};
/// fn open_window(bundle: Bundle, echoes: CollectionId) -> Commit<&'static str> {
///     let earliest = bundle.earliest();
///     Commit::completing(bundle)
///         .output(echoes, earliest)
///         .key("alice")
///         .hold(earliest)
///         .set_timer(Timer::event(Timestamp::from_millis(59_999)))
/// }
/// ```
#[derive(Debug)]
#[must_use = "a commit does nothing until it is given to a committer"]
pub struct Commit<K: Key> {
    /// Blank, with only its transform set, if the commit completes no bundle.
    pub(super) bundle: Bundle,
    /// The first output.
    pub(super) output: Option<(CollectionId, Timestamp)>,
    pub(super) remainder: MaybeTime,
    pub(super) key: Option<K>,
    pub(super) hold: MaybeTime,
    extras: Extras,
}

/// An `Option<Timestamp>` in half the space, since a commit is moved several times.
#[derive(Clone, Copy)]
pub(super) struct MaybeTime(i64);

impl MaybeTime {
    /// No timestamp is this low.
    const NONE: Self = Self(i64::MIN);

    #[inline(always)]
    pub(super) fn get(self) -> Option<Timestamp> {
        (self.0 != Self::NONE.0).then(|| Timestamp::from_valid_millis(self.0))
    }
}

impl From<Timestamp> for MaybeTime {
    #[inline(always)]
    fn from(time: Timestamp) -> Self {
        Self(time.as_millis())
    }
}

impl fmt::Debug for MaybeTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl<K: Key> Commit<K> {
    #[inline]
    pub(super) fn parts(&self) -> Option<&Parts> {
        self.extras.get()
    }

    #[inline]
    pub(super) fn delivery(&self) -> Option<&DeliveryToken> {
        self.parts()?.delivery.as_ref()
    }

    pub(super) fn has_token(&self) -> bool {
        !self.bundle.is_blank() || self.delivery().is_some()
    }

    /// Whether it changes a hold or a timer.
    #[inline]
    pub(super) fn changes_key(&self) -> bool {
        self.hold.get().is_some()
            || self
                .parts()
                .is_some_and(|parts| parts.delivery.is_some() || !parts.timers.is_empty())
    }

    /// Call it once the commit has been sent, so that dropping its token is no loss. Dropping its key
    /// may panic, so call it on all that were sent, and issue their tokens, before any is dropped.
    #[inline(always)]
    pub(super) fn spend(&mut self) {
        self.bundle.spend();
        if let Some(token) = self.extras.get_mut().and_then(|parts| parts.delivery.as_mut()) {
            token.spend();
        }
    }

    /// The result of processing `bundle`.
    #[inline(always)]
    pub fn completing(bundle: Bundle) -> Self {
        Self {
            bundle,
            output: None,
            remainder: MaybeTime::NONE,
            key: None,
            hold: MaybeTime::NONE,
            extras: Extras::default(),
        }
    }

    /// The result of running the timers of `delivery`, whose key it takes. A timer that was set
    /// again since the delivery, or is by this commit, stays armed.
    #[inline(always)]
    pub fn finishing(delivery: Delivery<K>) -> Self {
        let mut commit = Self::on(delivery.transform());
        let (token, key) = delivery.into_parts();
        commit.key = key;
        commit.extras.make().delivery = Some(token);
        commit
    }

    /// A change at `transform` that completes nothing.
    ///
    /// No token holds the watermark for it, so it may have moved on by the time this is applied. To
    /// change several keys for one bundle, put these in one batch with the commit that completes it.
    #[inline(always)]
    pub fn on(transform: TransformId) -> Self {
        Self::completing(Bundle::blank(transform))
    }

    /// Adds an output bundle on `collection`, whose least timestamp is `earliest`. An empty bundle
    /// has [`Timestamp::MAX`].
    #[inline(always)]
    pub fn output(self, collection: CollectionId, earliest: Timestamp) -> Self {
        let Self { bundle, mut output, remainder, key, hold, mut extras } = self;
        match output {
            None => output = Some((collection, earliest)),
            Some(_) => extras = extras.with_output((collection, earliest)),
        }
        Self { bundle, output, remainder, key, hold, extras }
    }

    /// Leaves part of the completed bundle pending, from `earliest` on.
    ///
    /// This is how a source advances: the remainder is all that it has yet to read, so `earliest` is
    /// its watermark. Completing its last bundle with no remainder ends the source. A remainder at
    /// [`Timestamp::MAX`] holds no watermark, but nothing downstream is done until it is completed.
    #[inline(always)]
    pub fn remainder(mut self, earliest: Timestamp) -> Self {
        self.remainder = earliest.into();
        self
    }

    /// Marks a source's remainder as idle, until the commit that completes it.
    ///
    /// An idle position holds back neither a source that has an active one, nor a consumer that has
    /// an active input. What it emits on waking may therefore be late.
    pub fn idle(mut self) -> Self {
        self.extras.make().note.get_or_insert_default().idle = true;
        self
    }

    /// Names the partition that keeps a source's remainder where it is, for
    /// [`explain`](crate::Engine::explain).
    pub fn partition(mut self, name: impl Into<Arc<str>>) -> Self {
        self.extras.make().note.get_or_insert_default().partition = Some(name.into());
        self
    }

    /// Says whose hold and timers this commit changes. Commits with no key share one set of them.
    ///
    /// A commit that names two keys is refused. To change several, send a [`Batch`](crate::Batch).
    #[inline(always)]
    pub fn key(mut self, key: K) -> Self {
        if self.key.is_none() && self.delivery().is_none() {
            self.key = Some(key);
        } else {
            (self.key, self.extras) = key_again(self.key, key, self.extras);
        }
        self
    }

    /// Holds the transform's output watermark at `at`, in place of the key's earlier hold.
    ///
    /// A hold behind the watermark does not move it back, but keeps it where it is.
    #[inline(always)]
    pub fn hold(mut self, at: Timestamp) -> Self {
        self.hold = at.into();
        self
    }

    /// Releases the key's hold, if it has one.
    pub fn release_hold(self) -> Self {
        self.hold(Timestamp::MAX)
    }

    /// Arms `timer`, in place of the key's timer with the same domain, namespace and id. Of several
    /// calls for one timer, the last wins.
    #[inline(always)]
    pub fn set_timer(mut self, timer: Timer) -> Self {
        self.extras = self.extras.with_timer(TimerChange::Set(timer));
        self
    }

    /// Disarms the key's timer that has the domain, namespace and id of `timer`, whatever its times.
    /// A timer that has been handed out already stays in its delivery.
    pub fn delete_timer(mut self, timer: Timer) -> Self {
        self.extras = self.extras.with_timer(TimerChange::Delete(timer));
        self
    }

    /// Gives up the commit, and returns the bundle that it would have completed.
    ///
    /// # Errors
    ///
    /// Returns the commit if it completes no bundle.
    pub fn into_bundle(self) -> Result<Bundle, Self> {
        if self.bundle.is_blank() { Err(self) } else { Ok(self.bundle) }
    }

    /// Gives up the commit, and returns the delivery that it would have finished.
    ///
    /// # Errors
    ///
    /// Returns the commit if it finishes no delivery.
    pub fn into_delivery(mut self) -> Result<Delivery<K>, Self> {
        match self.extras.get_mut().and_then(|parts| parts.delivery.take()) {
            Some(token) => Ok(Delivery::from_parts(token, self.key)),
            None => Err(self),
        }
    }
}

/// Out of line and by value, which lets a commit be built in registers.
#[inline(never)]
fn key_again<K: Key>(first: Option<K>, second: K, mut extras: Extras) -> (Option<K>, Extras) {
    if first.as_ref() != Some(&second) {
        let first = first.as_ref().map_or("(none)".into(), |key| format!("{key:?}"));
        extras.make().two_keys = Some(Box::new([first, format!("{second:?}")]));
    }
    (first, extras)
}
