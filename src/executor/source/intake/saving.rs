//! A source's section of a checkpoint.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Locked, State};
use crate::Timestamp;
use crate::executor::BoxError;
use crate::executor::checkpointing::{OnComplete, Section};
use crate::executor::codec::layout::{StoredOrigins, StoredSource};
use crate::executor::codec::{Decoder, Encoder, StepKind, fingerprint};
use crate::executor::control::Step;
use crate::executor::error::guarded;
use crate::executor::source::link::Tally;
use crate::executor::source::positions::{Origins, Positions};
use crate::source::{Generator, Partitions};

impl<T, G, P> Locked<'_, T, G, P>
where
    G: Generator<T> + Clone + Serialize + DeserializeOwned,
    P: Clone + Serialize + DeserializeOwned + Send + 'static,
{
    /// Makes it a source that is saved. It must have no partitions yet.
    pub(crate) fn start_saving(&mut self) {
        let are_alike = |one: &G, other: &G| fingerprint(one).ok() == fingerprint(other).ok();
        self.state.origins = Some(Origins::new(are_alike));
        self.state.save = Some(save);
    }

    /// Goes on from `section`. The source `times_out` if it has an idle timeout.
    pub(crate) fn load(&mut self, section: &[u8], times_out: bool) -> Result<(), BoxError> {
        let state = &mut *self.state;
        let (stored, origins): (StoredSource<G, P>, Option<StoredOrigins<G>>) =
            Decoder::read(section, StepKind::Source, |it| Ok((it.take()?, it.take_added()?)))?;
        let (saved, list, [late, outliers, unticked], last_watermark) = stored;
        if let Some(own) = &mut state.origins {
            own.restore(origins.unwrap_or_default());
        }

        let now = Timestamp::MIN;
        let mut partitions = Partitions::restore(saved.with_settings_of(&state.partitions), now)?;
        partitions.set_all_paused(true, now);
        if times_out {
            // Events may have gathered while the job was down, so silence is timed afresh.
            let all: Vec<_> = partitions.iter().map(|(partition, _)| partition).collect();
            for partition in all {
                partitions.set_idle(partition, false, now)?;
            }
        }
        // A restored partition is owed a periodic call, and this one has had it.
        if unticked == 0 {
            partitions.tick(now);
        }

        let list = list.into_iter().map(|(name, at)| (name, at.into_iter().next())).collect();
        state.partitions = partitions;
        state.positions = Positions::restore(list);
        state.tally = Tally { late, outliers };
        state.unticked = unticked;
        state.last_watermark = last_watermark;
        Ok(())
    }
}

fn save<T, G, P>(state: &State<T, G, P>, step: &Step) -> Result<Section, BoxError>
where
    G: Generator<T> + Clone + Serialize + DeserializeOwned,
    P: Clone + Serialize + DeserializeOwned + Send + 'static,
{
    let list = state.positions.list();
    let counts = [state.tally.late, state.tally.outliers, state.unticked];
    let positions: Vec<_> = list.iter().map(|(name, at)| (name, at.as_slice())).collect();
    let origins: Vec<_> = state.origins.iter().flat_map(Origins::iter).collect();
    let mut encoder = Encoder::new(StepKind::Source);
    let stored = (state.partitions.save(), positions, counts, step.last_watermark.get());
    encoder.put::<StoredSource<G, P>>(&stored)?;
    encoder.put::<StoredOrigins<G>>(&origins)?;

    let on_complete = state.positions.listener().map(|listener| {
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
