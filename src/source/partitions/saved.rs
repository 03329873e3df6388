//! Saving and restoring a source. No clock reading is saved, only lengths of silence, so time spent
//! down counts for nothing.

use std::fmt::Debug;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::Partitions;
use crate::Timestamp;
use crate::source::units::{Span, Version};
use crate::source::{Generator, Guard, SourceError};

/// The settings and state of [`Partitions`], in a versioned form for any serde format.
///
/// ```
/// use waterline::Timestamp;
/// use waterline::source::{BoundedOutOfOrderness, Partitions};
///
/// type Source = Partitions<u32, BoundedOutOfOrderness>;
///
/// let ms = Timestamp::from_millis;
/// let mut source = Source::new();
/// let only = source.add(7, BoundedOutOfOrderness::ascending(), ms(0))?;
/// source.event(only, &(), ms(100), ms(0))?;
/// source.tick(ms(0));
/// let json = serde_json::to_string(&source.save())?;
///
/// let source = Source::restore(serde_json::from_str(&json)?, ms(60_000))?;
/// assert_eq!(source.watermark(), ms(100));
/// assert!(source.get(&7).is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPartitions<P, G> {
    version: Version,
    source: SavedSource,
    partitions: Vec<(P, SavedMember, G)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedSource {
    idle_timeout: Option<Span>,
    max_drift: Option<Span>,
    guard: Option<Guard>,
    watermark: Timestamp,
    idle: bool,
    outliers: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedMember {
    watermark: Timestamp,
    idle: bool,
    paused: bool,
    backlogged: bool,
    silence: Span,
    guard: Option<Guard>,
}

impl<P, G> SavedPartitions<P, G> {
    /// Replaces each generator. A generator that holds a closure cannot be serialized: map it to
    /// `()` before saving, and back before restoring.
    pub fn map_generators<H>(self, mut map: impl FnMut(&P, G) -> H) -> SavedPartitions<P, H> {
        let partitions = self.partitions.into_iter().map(|(id, member, generator)| {
            let generator = map(&id, generator);
            (id, member, generator)
        });
        SavedPartitions { version: Version, source: self.source, partitions: partitions.collect() }
    }

    /// Takes the timeout, drift and guard of `source` in place of the saved ones.
    #[cfg(feature = "recovery")]
    pub(crate) fn with_settings_of<E: ?Sized>(mut self, source: &Partitions<P, G, E>) -> Self {
        (self.source.idle_timeout, self.source.max_drift) = (source.idle_timeout, source.max_drift);
        if self.source.guard != source.guard {
            self.source.guard.clone_from(&source.guard);
            self.partitions.iter_mut().for_each(|it| it.1.guard.clone_from(&source.guard));
        }
        self
    }
}

impl<P: Clone + Eq + Hash + Debug, G: Generator<E>, E: ?Sized> Partitions<P, G, E> {
    /// A copy of everything but the pause of the whole source, which ends with its reader.
    /// [`SavedPartitions`] has an example.
    pub fn save(&self) -> SavedPartitions<P, G>
    where
        G: Clone,
    {
        let partitions = self.slots.iter().flatten().map(|member| {
            let until = member.blocked_since.unwrap_or(self.reading);
            let saved = SavedMember {
                watermark: member.watermark,
                idle: member.idle,
                paused: member.paused,
                backlogged: member.backlogged,
                silence: Span::clamped(until - member.silent_since),
                guard: member.guard.clone(),
            };
            (member.id.clone(), saved, member.generator.clone())
        });
        let source = SavedSource {
            idle_timeout: self.idle_timeout.or(self.delegated_timeout),
            max_drift: self.max_drift,
            guard: self.guard.clone(),
            watermark: self.watermark,
            idle: self.idle,
            outliers: self.outliers,
        };
        SavedPartitions { version: Version, source, partitions: partitions.collect() }
    }

    /// Goes on from `saved` at `now`, which is [`Clock::steady`](crate::Clock::steady) if you use
    /// [`read_clock`](Self::read_clock). Handles do not carry over: get new ones from
    /// [`get`](Self::get) or [`iter`](Self::iter). Alignment reports its pauses afresh.
    ///
    /// Events may have gathered meanwhile, so a partition whose generator follows the clock starts
    /// backlogged. That ends with an event within a second of the clock, with silence for the idle
    /// timeout or else a minute, or when you call [`set_backlogged`](Self::set_backlogged).
    ///
    /// # Errors
    ///
    /// [`SourceError::Inconsistent`] if no source could have been in that state.
    pub fn restore(saved: SavedPartitions<P, G>, now: Timestamp) -> Result<Self, SourceError> {
        let SavedPartitions { source, partitions, .. } = saved;
        let SavedSource { idle_timeout, max_drift, guard, watermark, idle, outliers } = source;
        let mut restored = Self { idle, outliers, watermark, guard, ..Self::default() };
        restored.now.steady = now;
        let mut members = Vec::with_capacity(partitions.len());
        // All join at the start of time before any takes its place, so that none lifts the source.
        for (id, saved, generator) in partitions {
            let fault = if restored.is_closed() {
                Some("belongs to a closed source")
            } else if restored.ids.contains_key(&id) {
                Some("appears twice")
            } else {
                saved.fault(restored.guard.as_ref())
            };
            if let Some(fault) = fault {
                return Err(SourceError::Inconsistent(format!("partition {id:?} {fault}")));
            }
            members.push((restored.add(id, generator, now)?, saved));
        }
        for (partition, saved) in members {
            let member = Self::member_mut(&mut restored.slots, partition)?;
            member.watermark = saved.watermark;
            member.idle = saved.idle;
            member.paused = saved.paused;
            member.backlogged = saved.backlogged;
            member.catching_up = member.follows_clock && !saved.backlogged;
            member.silent_since = -saved.silence.millis();
            member.guard = saved.guard;
            member.interrupted = true;
            restored.list_witness(partition.slot);
        }
        (restored.idle_timeout, restored.max_drift) = (idle_timeout, max_drift);
        restored.rank_all();
        if (restored.watermark, restored.idle) != (watermark, idle && !restored.is_closed()) {
            return Err(SourceError::Inconsistent(format!(
                "it is at {watermark} (idle: {idle}), but its partitions put it at {} (idle: {})",
                restored.watermark,
                restored.idle && !restored.is_closed(),
            )));
        }
        Ok(restored)
    }
}

impl SavedMember {
    fn fault(&self, guard: Option<&Guard>) -> Option<&'static str> {
        if self.watermark == Timestamp::MAX {
            Some("is at the end of time, yet has not finished")
        } else if self.idle && self.backlogged {
            Some("is both idle and backlogged")
        } else if self.guard.as_ref().map(Guard::needs_clock) != guard.map(Guard::needs_clock) {
            Some("has a different guard from its source")
        } else {
            None
        }
    }
}
