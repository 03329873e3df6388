//! Sources that are saved in checkpoints, with a position for each partition.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::intake::{Intake, State, Tally};
use super::positions::{Origins, Positions};
use super::{Feed, Source, SourceOptions};
use crate::Timestamp;
use crate::executor::checkpointing::{OnComplete, Section};
use crate::executor::codec::layout::{StoredOrigins, StoredSource};
use crate::executor::codec::{Decoder, Encoder, StepKind, fingerprint, mismatch};
use crate::executor::control::Step;
use crate::executor::error::guarded;
use crate::executor::{BoxError, FeedError, Job, Stream};
use crate::source::{Arrival, Generator, Partition, PartitionState, Partitions};
use crate::sync::Arc;

/// Sources that are saved in checkpoints.
impl Job {
    /// As [`source`](Self::source), for a job [with checkpoints](Self::with_checkpoints). Each event
    /// is pushed with a position `P` of yours, and [`Feed::position`] says where to go on.
    /// The [module](crate::executor::recovery) has an example.
    ///
    /// A restored source goes on with its saved generator if `generator` is as it was in the last run.
    /// If not, `generator` takes over from the saved watermark. One that follows the clock
    /// [starts backlogged](Partitions::restore).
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
        let (source, stream) = self.saved_intake(name, options, false);
        let feed = source.add(name, generator).unwrap_or_else(|error| {
            self.mistake.get_or_insert(format!("`{name}`: {}", mismatch(error)));
            source.intake.lock().handles += 1;
            source.feed(Partition::FINISHED, usize::MAX)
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
        self.saved_intake(name, options, true)
    }

    fn saved_intake<T, G, P>(
        &mut self,
        name: &str,
        options: SourceOptions,
        names_partitions: bool,
    ) -> (Source<T, G, P>, Stream<T>)
    where
        T: Send + Sync + 'static,
        G: Generator<T> + Clone + Serialize + DeserializeOwned + Send + 'static,
        P: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        let times_out = options.idle_timeout.is_some();
        let (source, stream) = self.intake(name, options, names_partitions);
        let mut state = source.intake.lock();
        state.positions = Some(Positions::restore(Vec::new()));
        state.origins = Some(Origins {
            by_partition: HashMap::new(),
            copy: G::clone,
            are_alike: |one, other| fingerprint(one).ok() == fingerprint(other).ok(),
        });
        state.save = Some(save);
        if let Some(section) = self.claim(name).first()
            && let Err(error) = load(&mut state, section, times_out)
        {
            self.mistake.get_or_insert(format!("`{name}`: {error}"));
        }
        drop(state);
        (source, stream)
    }
}

fn save<T, G, P>(state: &State<T, G, P>, step: &Step) -> Result<Section, BoxError>
where
    G: Generator<T> + Clone + Serialize + DeserializeOwned,
    P: Clone + Serialize + DeserializeOwned + Send + 'static,
{
    let Positions { list, listener, .. } = state.positions.as_ref().ok_or("it has no positions")?;
    let counts = [state.tally.late, state.tally.outliers, state.unticked];
    let positions: Vec<_> = list.iter().map(|(name, at)| (name, at.as_slice())).collect();
    let origins: Vec<_> = state.origins.iter().flat_map(|it| &it.by_partition).collect();
    let mut encoder = Encoder::new(StepKind::Source);
    let stored = (state.partitions.save(), positions, counts, step.last_watermark.get());
    encoder.put::<StoredSource<G, P>>(&stored)?;
    encoder.put::<StoredOrigins<G>>(&origins)?;

    let on_complete = listener.clone().map(|listener| {
        let known = list.iter().filter_map(|(name, at)| Some((name.clone(), at.clone()?)));
        let (known, name): (Vec<_>, _) = (known.collect(), step.name.clone());
        let tell = move || {
            listener(&known);
            Ok(())
        };
        Box::new(move |_: &_| guarded(&name, tell)) as OnComplete
    });
    Ok(Section { step: step.id, state: Some(encoder.finish()), on_complete })
}

fn load<T, G, P>(
    state: &mut State<T, G, P>,
    section: &[u8],
    times_out: bool,
) -> Result<(), BoxError>
where
    G: Generator<T> + DeserializeOwned,
    P: DeserializeOwned,
{
    let (stored, origins): (StoredSource<G, P>, Option<StoredOrigins<G>>) =
        Decoder::read(section, StepKind::Source, |it| Ok((it.take()?, it.take_added()?)))?;
    let (saved, list, [late, outliers, unticked], last_watermark) = stored;
    let list = list.into_iter().map(|(name, at)| (name, at.into_iter().next())).collect();
    if let Some(own) = &mut state.origins {
        own.by_partition.extend(origins.unwrap_or_default());
    }
    let now = Timestamp::MIN;
    let mut partitions = Partitions::restore(saved.with_settings_of(&state.partitions), now)?;
    partitions.set_all_paused(true, now);
    // Events may have gathered while the job was down, so silence is timed afresh.
    let timed = partitions.iter().filter(|_| times_out).map(|(partition, _)| partition);
    Vec::from_iter(timed).into_iter().try_for_each(|it| partitions.set_idle(it, false, now))?;
    // A restored partition is owed a periodic call, and this one has had it.
    if unticked == 0 {
        partitions.tick(now);
    }
    (state.partitions, state.positions) = (partitions, Some(Positions::restore(list)));
    (state.tally, state.unticked) = (Tally { late, outliers }, unticked);
    state.last_watermark = last_watermark;
    Ok(())
}

/// For a source that is saved in checkpoints.
impl<T, G: Generator<T>, P: Serialize> Source<T, G, P> {
    /// The partitions of the checkpoint that have not been [added](Self::add) yet, in order of name.
    ///
    /// Those that were open hold the watermark, and closing the source with any of them left fails
    /// the job. To give one up, add it and close its feed.
    pub fn saved_partitions(&self) -> Vec<Arc<str>> {
        self.intake.lock().positions.iter().flat_map(|it| it.unclaimed.iter().cloned()).collect()
    }

    /// Has `listener` called with the partitions' positions in each checkpoint, once that is
    /// complete. Input up to there is not needed again. The next checkpoint waits for the call.
    pub fn on_checkpoint(&self, listener: impl Fn(&[(Arc<str>, P)]) + Send + Sync + 'static) {
        if let Some(positions) = &mut self.intake.lock().positions {
            positions.listener = Some(Arc::new(listener));
        }
    }
}

/// For a source that is saved in checkpoints. A checkpoint has an event and its position, or neither.
impl<T, G: Generator<T>, P: Clone + Serialize> Feed<T, G, P> {
    /// The last position that was given, in this run or before the checkpoint. Read on from there,
    /// or from the start if there is none. It is known before the job starts.
    pub fn position(&self) -> Option<P> {
        self.source.intake.lock().positions.as_ref()?.list.get(self.place)?.1.clone()
    }

    /// Whether the partition takes no more events, as when it was closed before the checkpoint.
    /// The feed must still be closed.
    pub fn is_finished(&self) -> bool {
        self.source.intake.lock().partitions.state(self.partition) == PartitionState::Finished
    }

    /// As [`push`](Feed::push). `position` is where reading would go on after this event.
    ///
    /// # Errors
    ///
    /// If the job has not started or has stopped, or the partition is finished.
    pub fn push_at(&mut self, value: T, at: Timestamp, position: P) -> Result<Arrival, FeedError> {
        let intake = &*self.source.intake;
        let (mut state, now) = intake.admit()?;
        let arrival = intake.take(&mut state, self.partition, &mut self.units, (value, at), now)?;
        intake.taken(&mut state)?;
        intake.move_to(&mut state, self.place, position).map(|()| arrival)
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
        let mut events = Vec::from_iter(events).into_iter();
        let intake = &*self.source.intake;
        let (mut state, now) = intake.admit()?;
        while events.len() > 0 {
            let filled = intake.fill(&mut state, self.partition, &mut self.units, &mut events, now);
            intake.taken(&mut state)?;
            filled?;
        }
        intake.move_to(&mut state, self.place, position)
    }

    /// Moves the position with no event, as for input that is skipped. It does not wait for room,
    /// and works before the job starts.
    pub fn set_position(&mut self, position: P) {
        let intake = &*self.source.intake;
        // A failure stops the job, which the next push reports.
        let _ = intake.move_to(&mut intake.lock(), self.place, position);
    }
}

impl<T, G: Generator<T>, P> Intake<T, G, P> {
    /// A busy feeder rarely leaves the lock to the supervisor, so it sends a pending barrier itself.
    pub(super) fn move_to(
        &self,
        state: &mut State<T, G, P>,
        place: usize,
        position: P,
    ) -> Result<(), FeedError> {
        if let Some((_, last)) = state.positions.as_mut().and_then(|it| it.list.get_mut(place)) {
            *last = Some(position);
        }
        self.send_barrier(state).map_err(|error| self.fail(error))
    }
}
