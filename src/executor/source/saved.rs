//! Sources that are saved in checkpoints, with a position for each partition.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::intake::{Form, OpenPartition};
use super::{Feed, Source, SourceOptions};
use crate::Timestamp;
use crate::executor::codec::mismatch;
use crate::executor::{FeedError, Job, Stream};
use crate::source::{Arrival, Generator};
use crate::sync::Arc;

/// Sources that are saved in checkpoints.
impl Job {
    /// As [`source`](Self::source), for a job [with checkpoints](Self::with_checkpoints). Each event
    /// is pushed with a position `P` of yours, and [`Feed::position`] says where to go on.
    /// The [module](crate::executor::recovery) has an example.
    ///
    /// A restored source goes on with its saved generator if `generator` is as it was in the last run.
    /// If not, `generator` takes over from the saved watermark. One that follows the clock
    /// [starts backlogged](crate::source::Partitions::restore).
    pub fn saved_source<T, G, P>(
        &mut self,
        name: &str,
        generator: G,
        options: SourceOptions,
    ) -> (Feed<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
        P: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let (source, stream) = self.saved_intake(name, options, Form::Single);
        let feed = source.add(name, generator).unwrap_or_else(|error| {
            self.mistake.get_or_insert(format!("`{name}`: {}", mismatch(error)));
            source.intake.lock().add_handle();
            source.feed(OpenPartition::absent())
        });
        source.close();
        (feed, stream)
    }

    /// As [`partitioned_source`](Self::partitioned_source), with positions as in
    /// [`saved_source`](Self::saved_source).
    ///
    /// A partition is matched with the checkpoint by its name. The name and last position of one that
    /// is closed are kept for good, and adding it again gives a feed that
    /// [is finished](Feed::is_finished).
    pub fn saved_partitioned_source<T, G, P>(
        &mut self,
        name: &str,
        options: SourceOptions,
    ) -> (Source<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
        P: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        self.saved_intake(name, options, Form::Partitioned)
    }

    fn saved_intake<T, G, P>(
        &mut self,
        name: &str,
        options: SourceOptions,
        form: Form,
    ) -> (Source<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
        P: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let times_out = options.has_idle_timeout();
        let (source, stream) = self.intake(name, options, form);
        let mut intake = source.intake.lock();
        intake.start_saving();
        if let Some(section) = self.claim(name).first()
            && let Err(error) = intake.load(section, times_out)
        {
            self.mistake.get_or_insert(format!("`{name}`: {error}"));
        }
        drop(intake);
        (source, stream)
    }
}

/// For a source that is saved in checkpoints.
impl<T, G: Generator<T>, P: Serialize> Source<T, G, P> {
    /// The partitions of the checkpoint that have not been [added](Self::add) yet, in order of name.
    ///
    /// Those that were open hold the watermark, and closing the source with any of them left fails
    /// the job. To give one up, add it and close its feed.
    pub fn saved_partitions(&self) -> Vec<Arc<str>> {
        self.intake.lock().positions().unclaimed().cloned().collect()
    }

    /// The last position of the partition called `name`, as [`Feed::position`] gives it.
    pub fn position(&self, name: &str) -> Option<P>
    where
        P: Clone,
    {
        let mut intake = self.intake.lock();
        let positions = intake.positions();
        positions.get(positions.place(name)?).cloned()
    }

    /// Has `listener` called with the partitions' positions in each checkpoint, once that is
    /// complete. Input up to there is not needed again. The next checkpoint waits for the call.
    pub fn on_checkpoint(&self, listener: impl Fn(&[(Arc<str>, P)]) + Send + Sync + 'static) {
        self.intake.lock().positions().set_listener(Arc::new(listener));
    }
}

/// For a source that is saved in checkpoints. A checkpoint has an event and its position, or neither.
impl<T, G: Generator<T>, P: Clone + Serialize> Feed<T, G, P> {
    /// The last position that was given, in this run or before the checkpoint. Read on from there,
    /// or from the start if there is none. It is known before the job starts.
    pub fn position(&self) -> Option<P> {
        self.intake().lock().position(self.partition()).cloned()
    }

    /// Whether the partition takes no more events, as when it was closed before the checkpoint.
    /// The feed must still be closed.
    pub fn is_finished(&self) -> bool {
        self.intake().lock().is_finished(self.partition())
    }

    /// As [`push`](Feed::push). `position` is where reading would go on after this event.
    ///
    /// # Errors
    ///
    /// If the job has not started or has stopped, or the partition is finished.
    #[inline]
    pub fn push_at(&mut self, value: T, at: Timestamp, position: P) -> Result<Arrival, FeedError> {
        let (intake, partition) = self.parts();
        intake.wait_for_room()?.take_at(partition, value, at, position)
    }

    /// Pushes `events`, which have one position after them all. They are gathered first and wait
    /// for room only once, so give it thousands at a time and not the whole input.
    ///
    /// # Errors
    ///
    /// As [`push_at`](Self::push_at).
    pub fn push_all_at(
        &mut self,
        events: impl IntoIterator<Item = (T, Timestamp)>,
        position: P,
    ) -> Result<(), FeedError> {
        // An iterator that blocked under the source's lock would hold up checkpoints.
        let events = Vec::from_iter(events);
        let (intake, partition) = self.parts();
        let mut intake = intake.wait_for_room()?;
        let taken = intake.take_all(partition, events).inspect_err(|_| intake.mark_torn());
        intake.send_if_due()?;
        taken?;
        intake.set_position(partition, position);
        intake.send_barrier_if_pending()
    }

    /// Moves the position with no event, as for input that is skipped. It does not wait for room,
    /// and works before the job starts.
    pub fn set_position(&mut self, position: P) {
        let mut intake = self.intake().lock();
        intake.set_position(self.partition(), position);
        // A failure stops the job, which the next push reports.
        let _ = intake.send_barrier_if_pending();
    }
}
