use smallvec::SmallVec;

use super::{Bundle, Delivery};
use crate::graph::{CollectionId, TransformId};
use crate::sync::Arc;
use crate::time::{Timer, Timestamp};
use crate::tracker::{Key, Note, TimerChange};

/// One result of one transform, which readers see whole or not at all.
///
/// Start from what was done: [`completing`](Self::completing) a bundle,
/// [`finishing`](Self::finishing) a delivery of timers, or neither ([`on`](Self::on)). Then add what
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
    /// Blank, with only its transform set, if the commit completes no bundle.
    pub(super) bundle: Bundle,
    pub(super) output: Option<(CollectionId, Timestamp)>,
    pub(super) remainder: Option<Timestamp>,
    /// Boxed because a commit is moved several times, and with all of this in it, moving one cost
    /// more than everything else that a committer does.
    pub(super) more: Option<Box<More<K>>>,
}

#[derive(Debug)]
pub(super) struct More<K: Key> {
    /// The outputs after the first.
    pub(super) outputs: SmallVec<[(CollectionId, Timestamp); 1]>,
    pub(super) delivery: Option<Delivery<K>>,
    pub(super) note: Option<Note>,
    pub(super) key: Option<K>,
    /// A second key that differs from the first, for which the commit will be refused.
    pub(super) stray_key: Option<Box<K>>,
    pub(super) hold: Option<Timestamp>,
    pub(super) timers: SmallVec<[TimerChange; 1]>,
}

impl<K: Key> More<K> {
    #[inline]
    fn new() -> Box<Self> {
        let (outputs, delivery, note, key, stray_key, hold, timers) = Default::default();
        Box::new(Self { outputs, delivery, note, key, stray_key, hold, timers })
    }

    /// Out of line and by value, which lets a commit with one output be built in registers.
    #[inline(never)]
    fn with_output(more: Option<Box<Self>>, output: (CollectionId, Timestamp)) -> Box<Self> {
        let mut more = more.unwrap_or_else(Self::new);
        more.outputs.push(output);
        more
    }
}

impl<K: Key> Commit<K> {
    #[inline]
    fn more(&mut self) -> &mut More<K> {
        self.more.get_or_insert_with(More::new)
    }

    /// The result of processing `bundle`.
    #[inline]
    pub fn completing(bundle: Bundle) -> Self {
        Self { bundle, output: None, remainder: None, more: None }
    }

    /// The result of running the timers of `delivery`, whose key it takes. A timer that was set
    /// again since the delivery, or is by this commit, stays armed.
    #[inline]
    pub fn finishing(delivery: Delivery<K>) -> Self {
        let mut commit = Self::on(delivery.transform);
        commit.more().delivery = Some(delivery);
        commit
    }

    /// A change at `transform` that completes nothing.
    ///
    /// No token holds the watermark for it, so it may have moved on by the time this is applied. To
    /// change several keys for one bundle, put these in one batch with the commit that completes it.
    #[inline]
    pub fn on(transform: TransformId) -> Self {
        Self::completing(Bundle::blank(transform))
    }

    /// Adds an output bundle on `collection`, whose least timestamp is `earliest`. An empty bundle
    /// has [`Timestamp::MAX`].
    #[inline(always)]
    pub fn output(self, collection: CollectionId, earliest: Timestamp) -> Self {
        let Self { bundle, output, remainder, more } = self;
        match output {
            None => Self { bundle, output: Some((collection, earliest)), remainder, more },
            Some(_) => {
                let more = Some(More::with_output(more, (collection, earliest)));
                Self { bundle, output, remainder, more }
            }
        }
    }

    /// Leaves part of the completed bundle pending, from `earliest` on.
    ///
    /// This is how a source advances: the remainder is all that it has yet to read, so `earliest` is
    /// its watermark. Completing its last bundle with no remainder ends the source. A remainder at
    /// [`Timestamp::MAX`] holds no watermark, but nothing downstream is done until it is completed.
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
        self.more().note.get_or_insert_default().idle = true;
        self
    }

    /// Names the partition that keeps a source's remainder where it is, for
    /// [`explain`](super::Engine::explain).
    pub fn partition(mut self, name: impl Into<Arc<str>>) -> Self {
        self.more().note.get_or_insert_default().partition = Some(name.into());
        self
    }

    /// Says whose hold and timers this commit changes. Commits with no key share one set of them.
    ///
    /// A commit that names two keys is refused. To change several, send a [`Batch`](super::Batch).
    #[inline]
    pub fn key(mut self, key: K) -> Self {
        let more = self.more();
        match &more.key {
            None => more.key = Some(key),
            Some(first) if *first == key => {}
            Some(_) => more.stray_key = Some(Box::new(key)),
        }
        self
    }

    /// Holds the transform's output watermark at `at`, in place of the key's earlier hold.
    ///
    /// A hold behind the watermark does not move it back, but keeps it where it is.
    #[inline]
    pub fn hold(mut self, at: Timestamp) -> Self {
        self.more().hold = Some(at);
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
        self.more().timers.push(TimerChange::Set(timer));
        self
    }

    /// Disarms the key's timer that has the domain, namespace and id of `timer`, whatever its times.
    /// A timer that has been handed out already stays in its delivery.
    #[inline]
    pub fn delete_timer(mut self, timer: Timer) -> Self {
        self.more().timers.push(TimerChange::Delete(timer));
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
        self.more.as_mut().and_then(|more| more.delivery.take()).ok_or(self)
    }
}
