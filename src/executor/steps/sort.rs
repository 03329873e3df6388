//! Sorting by event time.

use super::timeline::Timeline;
use crate::executor::flow::Stretch;
use crate::executor::job::{Kind, OutputOrder};
use crate::executor::shard::{
    Backend, Calls, Counts, DROPPED, Effects, Events, Item, Pending, Route, Saving, Shares,
};
use crate::executor::{Event, Job, JobError, SideOutput, Stream};
use crate::sync::Arc;
use crate::{Timer, Timestamp};

/// Sorting.
impl Job {
    /// Releases the events of `input` in order of time, each once the watermark has passed it. Returns
    /// them, and the events that were late, which the counter `dropped` counts.
    ///
    /// Events of one time come out in order of `rank`, then of the inputs of a union, and then in the
    /// order of their own input. `|_| ()` is enough if each input is [ordered](Stream). If one is not, or
    /// several threads feed one source, give a rank that tells its events apart.
    ///
    /// The result is ordered, whatever `input` stems from, and each event carries its own time as its
    /// watermark. The step runs on one worker at a time. For an ordered input that comes from a keyed
    /// step, it adds the transform `{name}/{n}`, where `n` counts the inputs from 0.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream};
    ///
    /// /// One log from two, with the server's lines first among those of one millisecond.
    /// fn merge(job: &mut Job, server: &Stream<String>, client: &Stream<String>) -> Stream<String> {
    ///     let (lines, _late) = job.sort_by_time("merge", &server.union(client), |_| ());
    ///     lines
    /// }
    /// ```
    pub fn sort_by_time<T, R>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        rank: impl Fn(&T) -> R + Send + Sync + 'static,
    ) -> (Stream<T>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        R: Ord,
    {
        self.sort_step(name, input, rank, None)
    }

    fn sort_step<T, R, F>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        rank: F,
        saving: Option<Saving<Sort<T, F>>>,
    ) -> (Stream<T>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        R: Ord,
        F: Fn(&T) -> R + Send + Sync + 'static,
    {
        let rank = Arc::new(rank);
        let sort = move |_: &_| Sort { rank: rank.clone(), waiting: Timeline::new(), ranked: None };
        let input = self.each_in_order(name, input);
        let sorted =
            self.keyed_step(name, Kind::Keyed { needs_order: false }, &input, sort, saving);
        self.set_output_order(&sorted, OutputOrder::Made);
        self.note_dropping_late_panes(&sorted);
        let late = self.side_output(&sorted, &SideOutput::new(DROPPED));
        (sorted, late)
    }

    /// The same union, in which each input that is ordered arrives in its order.
    fn each_in_order<T: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        union: &Stream<T>,
    ) -> Stream<T> {
        let inputs = union.inputs().enumerate().map(|(place, input)| {
            if self.needs_merging(&input) {
                self.in_order(&format!("{name}/{place}"), &input)
            } else {
                input
            }
        });
        inputs.reduce(|all, input| all.union(&input)).unwrap_or_else(|| union.clone())
    }
}

struct Sort<T, F> {
    rank: Arc<F>,
    waiting: Timeline<Waiting<T>>,
    /// The time whose events have been put in order of rank. It may take several bundles to release them.
    ranked: Option<Timestamp>,
}

struct Waiting<T> {
    /// Its place in the union.
    input: usize,
    value: T,
}

impl<T, R, F> Backend for Sort<T, F>
where
    T: Clone + Send + Sync + 'static,
    R: Ord,
    F: Fn(&T) -> R + Send + Sync + 'static,
{
    type Key = ();
    type Input = T;
    type Output = T;
    type Combined = ();
    type Router = ToTheOnlyShard;

    fn router(&self) -> ToTheOnlyShard {
        ToTheOnlyShard
    }

    fn attempt(&mut self, _: bool) -> impl Calls<Self> {
        self
    }

    fn earliest(&mut self) -> Vec<((), Pending)> {
        let timer = Pending::Timer(Timer::event(self.waiting.due()));
        Vec::from_iter(self.waiting.first().map(|_| ((), timer)))
    }

    fn counts(&self) -> Counts {
        Counts::of_event_timers(usize::from(self.waiting.len() > 0), self.waiting.len())
    }

    fn abandon(&mut self) -> Vec<((), Pending)> {
        let mut abandoned = Vec::new();
        while let Some((at, _)) = self.waiting.pop_before(Timestamp::MAX) {
            abandoned.push(((), Pending::Timer(Timer::event(at))));
        }
        abandoned
    }

    fn is_sparse(&self) -> bool {
        false
    }

    fn shrink(&mut self) {}
}

impl<T, R, F> Calls<Sort<T, F>> for &mut Sort<T, F>
where
    T: Clone + Send + Sync + 'static,
    R: Ord,
    F: Fn(&T) -> R + Send + Sync + 'static,
{
    fn take_events(
        &mut self,
        events: &Events<'_, (), T>,
        effects: &mut Effects<T>,
    ) -> Result<usize, JobError> {
        let items = &events.items[events.range.clone()];
        // The step takes batches as they come, so a stretch is all of one input.
        let input = events.stretch.input(items[0].offset as usize);
        for (taken, item) in items.iter().enumerate() {
            let event = events.event(item);
            if !effects.admits(events.watermark_at(event), self.waiting.due()) {
                return Ok(taken);
            }
            if !effects.drop_if_late(event, &SideOutput::new(DROPPED)) {
                self.waiting.push(event.at(), Waiting { input, value: event.value().clone() });
            }
            effects.mark_event(events.number(item), self.hold());
        }
        Ok(items.len())
    }

    fn first_event_timer(&self) -> Timestamp {
        self.waiting.due()
    }

    fn fire_event_timers(&mut self, effects: &mut Effects<T>) -> Result<(), JobError> {
        let Sort { rank, waiting, ranked } = self;
        let due = waiting.due();
        let firsts = waiting.firsts_mut();
        let at = firsts[0].0;
        if ranked.replace(at) != Some(at) {
            firsts.sort_by_key(|(_, it)| (rank(&it.value), it.input));
        }
        waiting.release_firsts(effects.room(), |firsts| {
            effects.emit_all(firsts.map(|(at, it)| Event::new(it.value, at, due)));
        });
        effects.mark_timer(due, 0, waiting.due());
        Ok(())
    }

    fn hold(&self) -> Timestamp {
        self.waiting.due()
    }
}

struct ToTheOnlyShard;

impl Route<(), ()> for ToTheOnlyShard {
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<(), ()>) {
        let offsets = 0..stretch.len() as u32;
        shares.items[0].extend(offsets.map(|offset| Item { key: (), hash: 1, offset }));
    }
}

#[cfg(feature = "recovery")]
mod saved {
    use serde::Serialize;
    use serde::de::DeserializeOwned;

    use super::{Sort, Waiting};
    use crate::executor::codec::layout::{Header, StoredUnsorted};
    use crate::executor::codec::{Encoder, StepKind};
    use crate::executor::shard::Saving;
    use crate::executor::{Job, Stream};

    impl Job {
        /// As [`sort_by_time`](Self::sort_by_time). A checkpoint has the events that wait, and its
        /// counter.
        pub fn saved_sort_by_time<T, R>(
            &mut self,
            name: &str,
            input: &Stream<T>,
            rank: impl Fn(&T) -> R + Send + Sync + 'static,
        ) -> (Stream<T>, Stream<T>)
        where
            T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
            R: Ord,
        {
            let saving = Saving::<Sort<T, _>>::of_sections(
                StepKind::Sort,
                self.claim(name),
                |shard| {
                    let mut encoder = Encoder::new(StepKind::Sort);
                    shard.header().write(&mut encoder)?;
                    let waiting = &shard.backend.waiting;
                    let stored = waiting.iter().map(|(at, it)| (at, it.input, &it.value));
                    encoder.put_all::<StoredUnsorted<T>>(waiting.len(), stored)?;
                    Ok(encoder.finish())
                },
                |shards, decoder| {
                    shards.resume(&Header::read(decoder)?)?;
                    decoder.take_all(|(at, input, value): StoredUnsorted<T>| {
                        shards.backend(0).waiting.push(at, Waiting { input, value });
                        Ok(())
                    })
                },
            );
            self.sort_step(name, input, rank, Some(saving))
        }
    }
}
