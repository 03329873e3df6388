use smallvec::SmallVec;

use super::{Bundle, Delivery};
use crate::graph::{CollectionId, TransformId};
use crate::sync::Arc;
use crate::time::{Timer, Timestamp};
use crate::tracker::{Key, Note, TimerChange};

/// One result of one transform, which readers see whole or not at all.
///
/// Start from what was done: [`completing`](Self::completing) a bundle,
/// [`finishing`](Self::finishing) a delivery of timers, or neither ([`at`](Self::at)). Then add what
/// came of it, and give it to a [`Committer`](super::Committer). What it does not mention stays as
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
    pub(super) subject: Subject<K>,
    pub(super) outputs: SmallVec<[(CollectionId, Timestamp); 2]>,
    pub(super) remainder: Option<Timestamp>,
    pub(super) note: Option<Box<Note>>,
    pub(super) key: Option<K>,
    pub(super) hold: Option<Timestamp>,
    pub(super) timers: SmallVec<[TimerChange; 1]>,
}

#[derive(Debug)]
pub(super) enum Subject<K: Key> {
    Bundle(Bundle),
    Delivery(Delivery<K>),
    Transform(TransformId),
}

impl<K: Key> Commit<K> {
    #[inline]
    fn new(subject: Subject<K>) -> Self {
        Self {
            subject,
            outputs: SmallVec::new(),
            remainder: None,
            note: None,
            key: None,
            hold: None,
            timers: SmallVec::new(),
        }
    }

    /// The result of processing `bundle`.
    #[inline]
    pub fn completing(bundle: Bundle) -> Self {
        Self::new(Subject::Bundle(bundle))
    }

    /// The result of running the timers of `delivery`, whose key it takes. A timer that was set
    /// again since the delivery, or is by this commit, stays armed.
    #[inline]
    pub fn finishing(delivery: Delivery<K>) -> Self {
        Self::new(Subject::Delivery(delivery))
    }

    /// A change at `transform` that completes nothing.
    ///
    /// No token holds the watermark for it, so it may have moved on by the time this is applied. To
    /// change several keys for one bundle, put these in one batch with the commit that completes it.
    #[inline]
    pub fn at(transform: TransformId) -> Self {
        Self::new(Subject::Transform(transform))
    }

    /// Adds an output bundle on `collection`, whose least timestamp is `earliest`. An empty bundle
    /// has [`Timestamp::MAX`].
    #[inline]
    pub fn output(mut self, collection: CollectionId, earliest: Timestamp) -> Self {
        self.outputs.push((collection, earliest));
        self
    }

    /// Leaves part of the completed bundle pending, from `earliest` on.
    ///
    /// This is how a source advances: the remainder is all that it has yet to read, so `earliest` is
    /// its watermark. Completing its last bundle with no remainder ends the source.
    #[inline]
    pub fn remainder(mut self, earliest: Timestamp) -> Self {
        self.remainder = Some(earliest);
        self
    }

    /// Marks a source's remainder as idle, until the commit that completes it.
    ///
    /// While all its bundles are idle, a source's position does not hold back a consumer that has
    /// an active input. What it emits on waking may therefore be late.
    pub fn idle(mut self) -> Self {
        self.note.get_or_insert_default().idle = true;
        self
    }

    /// Names the partition that keeps a source's remainder where it is, for
    /// [`explain`](super::Engine::explain).
    pub fn partition(mut self, name: impl Into<Arc<str>>) -> Self {
        self.note.get_or_insert_default().partition = Some(name.into());
        self
    }

    /// Says whose hold and timers this commit changes. Commits with no key share one set of them.
    #[inline]
    pub fn key(mut self, key: K) -> Self {
        self.key = Some(key);
        self
    }

    /// Holds the transform's output watermark at `at`, in place of the key's earlier hold.
    ///
    /// A hold behind the watermark does not move it back, but keeps it where it is.
    #[inline]
    pub fn hold(mut self, at: Timestamp) -> Self {
        self.hold = Some(at);
        self
    }

    /// Releases the key's hold, if it has one.
    #[inline]
    pub fn release_hold(self) -> Self {
        self.hold(Timestamp::MAX)
    }

    /// Arms `timer`, in place of the key's timer with the same domain, namespace and id. Of several
    /// calls for one timer, the last wins.
    #[inline]
    pub fn set_timer(mut self, timer: Timer) -> Self {
        self.timers.push(TimerChange::Set(timer));
        self
    }

    /// Disarms the key's timer that has the domain, namespace and id of `timer`, whatever its times.
    /// A timer that has been handed out already stays in its delivery.
    #[inline]
    pub fn delete_timer(mut self, timer: Timer) -> Self {
        self.timers.push(TimerChange::Delete(timer));
        self
    }

    /// Gives up the commit, and returns the bundle that it would have completed.
    ///
    /// # Errors
    ///
    /// Returns the commit if it completes no bundle.
    pub fn into_bundle(self) -> Result<Bundle, Box<Self>> {
        match self.subject {
            Subject::Bundle(bundle) => Ok(bundle),
            _ => Err(Box::new(self)),
        }
    }

    /// Gives up the commit, and returns the delivery that it would have finished.
    ///
    /// # Errors
    ///
    /// Returns the commit if it finishes no delivery.
    pub fn into_delivery(self) -> Result<Delivery<K>, Box<Self>> {
        match self.subject {
            Subject::Delivery(delivery) => Ok(delivery),
            _ => Err(Box::new(self)),
        }
    }
}
