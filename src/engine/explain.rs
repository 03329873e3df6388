//! Pending work as users are shown it: why a watermark is stuck, and what a shutdown gave up.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use crate::graph::{Graph, TransformId};
use crate::sync::Arc;
use crate::time::{Reading, TimeDomain, Timer, Timestamp};
use crate::tracker::{BundleId, Item, Key, TimerState, Tracker, Watermarks};

/// Why a transform's output watermark is where it is, from [`Engine::explain`](crate::Engine::explain).
///
/// It displays as one sentence, such as:
///
/// ```text
/// `sink` is held at 1970-01-01T00:00:00.120Z by a hold for key "k7" in `aggregate` at
/// 1970-01-01T00:00:00.120Z, there for 30s (aggregate -> sink)
/// ```
#[derive(Clone, Debug)]
pub struct Explanation<K> {
    cause: Restraint<K>,
    graph: Graph,
    path: Vec<TransformId>,
    watermark: Timestamp,
    idle_source: Option<TransformId>,
    blocked_by: Option<TransformId>,
}

/// What an executor knows of a cause, and the engine does not.
pub(crate) struct Diagnosis<K> {
    /// The last of the consumers that keep the cause's transform from sending.
    pub(crate) blocked_by: Option<TransformId>,
    /// The cause stands for an event that this key has deferred, at this time.
    pub(crate) deferred: Option<(K, Timestamp)>,
}

/// It runs on the propagator, and must not wait for it.
pub(crate) type Diagnose<K> = Arc<dyn Fn(&Restraint<K>) -> Diagnosis<K> + Send + Sync>;

impl<K: Key> Explanation<K> {
    pub(crate) fn find(
        tracker: &mut Tracker<K>,
        transform: TransformId,
        diagnose: Option<&Diagnose<K>>,
    ) -> Option<Self> {
        // It may have left the graph since it was asked about, and was then done.
        let (item, path) =
            tracker.graph().contains(transform).then(|| tracker.explain(transform))??;
        let mut cause = Restraint::new(Site::in_tracker(tracker, *path.first()?), item);
        let diagnosis = match diagnose {
            Some(diagnose) => diagnose(&cause),
            None => Diagnosis { blocked_by: None, deferred: None },
        };
        cause.deferred = diagnosis.deferred.map(Box::new);
        let idle_source =
            tracker.idle_source_above(cause.transform()).filter(|_| cause.waits_for_input());
        let watermark = tracker.watermarks(transform).output();
        Some(Self {
            cause,
            graph: tracker.graph().clone(),
            path,
            watermark,
            idle_source,
            blocked_by: diagnosis.blocked_by,
        })
    }

    /// Calls the bundle that is the cause by the id that a trace gave it.
    #[cfg(feature = "trace")]
    pub(crate) fn rename_bundle(&mut self, id: BundleId) {
        if let Item::Bundle(bundle) = &mut self.cause.item {
            bundle.id = id;
        }
    }

    /// What must go, or move on, before the watermark can, or before the transform is done.
    pub fn cause(&self) -> &Restraint<K> {
        &self.cause
    }

    /// The transforms from the cause's down to the one that was asked about, both included.
    pub fn path(&self) -> &[TransformId] {
        &self.path
    }

    /// The output watermark of the transform that was asked about.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The idle source that the cause waits for, if that is a hold or timer with only idle input.
    pub fn idle_source(&self) -> Option<TransformId> {
        self.idle_source
    }

    /// In a job, the step or sink whose backpressure keeps the cause's transform from going on.
    pub fn blocked_by(&self) -> Option<TransformId> {
        self.blocked_by
    }
}

impl<K: Key> fmt::Display for Explanation<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ENDS_SHOWN: usize = 8;
        let mut names: Vec<_> = self.path.iter().map(|&id| self.graph.label(id)).collect();
        let asked = names.last().copied().unwrap_or_default();
        match self.watermark {
            Timestamp::MAX => {
                write!(f, "`{asked}` is at the end of time, and kept from being done")?
            }
            watermark => write!(f, "`{asked}` is held at {}", Moment(watermark))?,
        }
        write!(f, " by {}", self.cause)?;
        if let Some(blocker) = self.blocked_by {
            let (blocked, blocker) = (self.cause.transform_name(), self.graph.label(blocker));
            write!(f, "; `{blocked}` cannot send, because `{blocker}` is not keeping up")?;
        } else if let Some(source) = self.idle_source {
            let source = self.graph.label(source);
            write!(
                f,
                "; its source `{source}` is idle, so give that a generator that follows the clock"
            )?;
        }
        if names.len() > 2 * ENDS_SHOWN + 1 {
            names.splice(ENDS_SHOWN..names.len() - ENDS_SHOWN, ["..."]);
        }
        if names.len() > 1 {
            write!(f, " ({})", names.join(" -> "))?;
        }
        Ok(())
    }
}

/// One piece of unfinished work.
#[derive(Clone, Debug)]
pub struct Restraint<K> {
    site: Arc<Site>,
    item: Item<K>,
    /// The key and time of a deferred event that it stands for.
    deferred: Option<Box<(K, Timestamp)>>,
}

/// A transform at one moment, as far as describing its work needs.
#[derive(Debug)]
pub(crate) struct Site {
    pub(crate) transform: TransformId,
    pub(crate) name: String,
    pub(crate) is_source: bool,
    pub(crate) is_idle: bool,
    pub(crate) input: Timestamp,
    pub(crate) now: Reading,
}

impl Site {
    pub(crate) fn new(
        graph: &Graph,
        transform: TransformId,
        marks: Watermarks,
        now: Reading,
    ) -> Arc<Self> {
        Arc::new(Self {
            transform,
            name: graph.label(transform).into(),
            is_source: graph.inputs(transform).is_empty(),
            is_idle: marks.is_idle(),
            input: marks.input(),
            now,
        })
    }

    pub(super) fn in_tracker<K: Key>(tracker: &Tracker<K>, transform: TransformId) -> Arc<Self> {
        let now = Reading { processing: tracker.now(), steady: tracker.steady() };
        Self::new(tracker.graph(), transform, tracker.watermarks(transform), now)
    }
}

/// What sort of thing a [`Restraint`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RestraintKind {
    /// A pending bundle: data to process, or a source's position.
    Bundle,
    /// A key's hold.
    Hold,
    /// A timer that is armed, or handed out and not yet done.
    Timer,
    /// A source's position, for which the source has named its slowest partition.
    Partition,
}

impl fmt::Display for RestraintKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bundle => "bundle",
            Self::Hold => "hold",
            Self::Timer => "timer",
            Self::Partition => "partition",
        })
    }
}

impl<K: Key> Restraint<K> {
    pub(crate) fn new(site: Arc<Site>, item: Item<K>) -> Self {
        Self { site, item, deferred: None }
    }

    /// Whether it is likely to stay until the input watermark moves.
    fn waits_for_input(&self) -> bool {
        match &self.item {
            _ if self.site.is_source || self.deferred.is_some() => false,
            Item::Bundle(_) => false,
            Item::Hold { .. } => true,
            Item::Timer { timer, .. } => {
                timer.domain() == TimeDomain::Event && timer.at() >= self.site.input
            }
        }
    }

    /// What a shutdown has given up since this was last asked.
    pub(crate) fn abandoned(tracker: &mut Tracker<K>) -> impl Iterator<Item = Self> {
        let mut sites = HashMap::new();
        tracker.take_abandoned().into_iter().map(move |(at, item)| {
            let site = sites.entry(at).or_insert_with(|| Site::in_tracker(tracker, at));
            Self::new(site.clone(), item)
        })
    }

    /// What sort of thing it is.
    pub fn kind(&self) -> RestraintKind {
        match &self.item {
            Item::Bundle(_) if self.partition().is_some() => RestraintKind::Partition,
            Item::Bundle(_) => RestraintKind::Bundle,
            Item::Hold { .. } => RestraintKind::Hold,
            Item::Timer { .. } => RestraintKind::Timer,
        }
    }

    /// Where it is.
    pub fn transform(&self) -> TransformId {
        self.site.transform
    }

    /// What that transform is called.
    pub fn transform_name(&self) -> &str {
        &self.site.name
    }

    /// The event time at which it holds the watermark. For a timer that is its output, or
    /// [`Timestamp::MAX`] if it has none.
    pub fn at(&self) -> Timestamp {
        self.item.restraint()
    }

    /// How long it has been at that time, by the engine's [steady](crate::Clock::steady) clock.
    pub fn age(&self) -> Duration {
        self.site.now.steady.saturating_duration_since(match &self.item {
            Item::Bundle(bundle) => bundle.since,
            Item::Hold { since, .. } | Item::Timer { since, .. } => *since,
        })
    }

    /// The key of a hold or timer, if it has one. In a job, also the key that has deferred an event.
    pub fn key(&self) -> Option<&K> {
        match &self.item {
            Item::Bundle(_) => self.deferred.as_deref().map(|(key, _)| key),
            Item::Hold { key, .. } | Item::Timer { key, .. } => key.as_ref(),
        }
    }

    /// The name of a partition.
    pub fn partition(&self) -> Option<&str> {
        let Item::Bundle(bundle) = &self.item else { return None };
        bundle.note.partition.as_deref()
    }

    /// The id of a bundle, or of the position that a partition holds.
    pub fn bundle(&self) -> Option<BundleId> {
        let Item::Bundle(bundle) = &self.item else { return None };
        Some(bundle.id)
    }

    /// The timer, if it is one.
    pub fn timer(&self) -> Option<Timer> {
        let Item::Timer { timer, .. } = &self.item else { return None };
        Some(*timer)
    }

    /// Whether its token was dropped, so that only [`reclaim`](crate::Engine::reclaim) can move it.
    pub fn is_dropped(&self) -> bool {
        match &self.item {
            Item::Bundle(bundle) => bundle.dropped,
            Item::Hold { .. } => false,
            Item::Timer { state, .. } => *state == TimerState::Dropped,
        }
    }

    /// What it is waiting for, where that is not plain from its kind.
    fn remark(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, at)) = self.deferred.as_deref() {
            return write!(f, "; that key has deferred an event at {at}");
        }
        match &self.item {
            _ if self.is_dropped() => f.write_str("; its token was dropped, so call `reclaim`"),
            Item::Bundle(_) if self.site.is_source && self.site.is_idle => {
                f.write_str("; the source is idle")
            }
            Item::Timer { state: TimerState::Fired, .. } => {
                f.write_str("; it has been handed out, and not yet finished")
            }
            Item::Timer { timer, .. } => {
                let (what, now) = match timer.domain() {
                    TimeDomain::Event => ("the input watermark", Some(self.site.input)),
                    TimeDomain::Processing => ("the clock", Some(self.site.now.processing)),
                    TimeDomain::Synchronized => ("synchronized time", None),
                };
                match now {
                    Some(now) if timer.at() < now => f.write_str("; it is due, and not yet taken"),
                    Some(now) => {
                        write!(
                            f,
                            "; it waits for {what}, at {}, to pass {}",
                            Moment(now),
                            timer.at()
                        )
                    }
                    None => write!(f, "; it fires once {what} passes {}", timer.at()),
                }
            }
            Item::Bundle(_) | Item::Hold { .. } => Ok(()),
        }
    }
}

impl<K: Key> fmt::Display for Restraint<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.item, self.partition()) {
            (_, Some(partition)) => write!(f, "partition {partition:?}")?,
            (Item::Bundle(bundle), _) if self.site.is_source => {
                write!(f, "the position (bundle {})", bundle.id)?
            }
            (Item::Bundle(bundle), _) => write!(f, "bundle {}", bundle.id)?,
            (Item::Hold { .. }, _) => f.write_str("a hold")?,
            (Item::Timer { timer, .. }, _) => write!(f, "a timer in {} time", timer.domain())?,
        }
        if let Some(key) = self.key() {
            write!(f, " for key {key:?}")?;
        }
        write!(f, " in `{}`", self.site.name)?;
        if self.at() != Timestamp::MAX {
            write!(f, " at {}", Moment(self.at()))?;
        }
        write!(f, ", there for {:?}", self.age())?;
        self.remark(f)
    }
}

/// A timestamp in a sentence.
struct Moment(Timestamp);

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Timestamp::MIN => f.write_str("the start of time"),
            time => time.fmt(f),
        }
    }
}

/// The work that a [`shutdown`](crate::Engine::shutdown) or a [`cancel`](crate::Engine::cancel) gave
/// up. It derefs to a slice.
#[derive(Clone, Debug)]
pub struct Abandoned<K>(Arc<[Restraint<K>]>);

impl<K: Key> Abandoned<K> {
    pub(crate) fn new(work: impl Iterator<Item = Restraint<K>>) -> Self {
        Self(work.collect())
    }
}

impl<K> std::ops::Deref for Abandoned<K> {
    type Target = [Restraint<K>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, K> IntoIterator for &'a Abandoned<K> {
    type Item = &'a Restraint<K>;
    type IntoIter = std::slice::Iter<'a, Restraint<K>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
