//! Looking at a running engine: explanations and statistics.

use super::error::Error;
use super::explain::Explanation;
use super::handle::Engine;
use super::publish::{Gauges, Stats, TransformStats};
use super::wait::Wait;
use crate::graph::TransformId;
use crate::tracker::Key;

/// Observing.
impl<K: Key> Engine<K> {
    /// Finds what holds the output watermark of `transform` back, there or upstream. Once that is at
    /// the end of time, it finds what keeps the transform from being [done](crate::Watermarks::is_done),
    /// and after that there is nothing to find.
    ///
    /// It [flushes](Self::flush) first. While the watermark is short of the end of time, the search
    /// costs as much as the path, however many keys and bundles there are. Waiting for it fails if
    /// `transform` is of another graph, or the engine has stopped.
    ///
    /// ```
    /// # use waterline::{Engine, Graph, Timestamp};
    /// # let mut graph = Graph::builder();
    /// # let read = graph.transform("read", &[], &[]);
    /// # let mut engine = Engine::<()>::builder(graph.build()?);
    /// let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// let engine = engine.start()?;
    /// let why = engine.explain(read).wait()?.expect("the source has not ended");
    /// assert_eq!(why.cause().bundle(), Some(position.id()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(&self, transform: TransformId) -> Wait<Option<Explanation<K>>> {
        let diagnose = self.shared().diagnose.clone();
        match self.watermarks(transform) {
            Ok(_) => self.client().call(
                |it| it.clone(),
                move |state| Explanation::find(&mut state.tracker, transform, diagnose.as_ref()),
            ),
            Err(error) => Wait::failed(error),
        }
    }

    /// Counts for the whole engine, read without a lock.
    pub fn stats(&self) -> Stats {
        self.shared().published.stats()
    }

    /// Counts for `transform`, read without a lock.
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn transform_stats(&self, transform: TransformId) -> Result<TransformStats, Error> {
        self.shared()
            .published
            .transform_stats(transform, self.processing_time())
            .ok_or(Error::ForeignId)
    }

    /// Adds to the [`late_events`](TransformStats::late_events) of `transform`. The engine sees
    /// only bundles, so counting events is up to the caller.
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn count_late(&self, transform: TransformId, events: u64) -> Result<(), Error> {
        self.count(transform, |gauges| _ = gauges.late_events.add(events))
    }

    /// Adds to the [`outliers`](TransformStats::outliers) of `transform`: events whose timestamps
    /// were too far ahead to be believed.
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn count_outliers(&self, transform: TransformId, events: u64) -> Result<(), Error> {
        self.count(transform, |gauges| _ = gauges.outliers.add(events))
    }

    /// Adds to the [`holds`](TransformStats::holds) and [`timers`](TransformStats::timers) of
    /// `transform`, or takes from them. The executor keeps those itself, and commits only the earliest.
    pub(crate) fn count_outside(
        &self,
        transform: TransformId,
        holds: i64,
        timers: i64,
    ) -> Result<(), Error> {
        self.count(transform, |gauges| {
            gauges.outside_holds.add(holds.cast_unsigned());
            gauges.outside_timers.add(timers.cast_unsigned());
        })
    }

    fn count(&self, transform: TransformId, count: impl FnOnce(&Gauges)) -> Result<(), Error> {
        self.shared().published.with_gauges(transform, count).ok_or(Error::ForeignId)
    }
}
