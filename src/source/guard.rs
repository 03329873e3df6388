//! Keeps one wild timestamp from making every later event late.

use std::time::Duration;

use super::units::{Span, Version};
use crate::Timestamp;

const DEFAULT_CONFIRMATIONS: u32 = 16;
const DEFAULT_JUMP: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Keeps far-future timestamps away from a generator. It drops nothing: an outlier is still an
/// event, and only loses its say in the watermark.
///
/// The default, which a job's sources have, is a [`max_jump`](Self::max_jump) of 30 days.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timestamp;
/// use waterline::source::{BoundedOutOfOrderness, Guard, Partitions};
///
/// let (ms, now) = (Timestamp::from_millis, Timestamp::from_millis(10_000));
/// let mut source = Partitions::new().with_guard(Guard::max_skew(Duration::from_secs(1)));
/// let only = source.add("only", BoundedOutOfOrderness::ascending(), now)?;
/// assert_eq!(source.event(only, &(), ms(9900), now)?.outlier(), None);
/// assert_eq!(source.event(only, &(), ms(7_210_000), now)?.outlier(), Some(ms(7_210_000)));
/// source.tick(now);
/// assert_eq!((source.watermark(), source.outliers()), (ms(9900), 1));
/// # Ok::<(), waterline::source::SourceError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Guard {
    version: Version,
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
enum Rule {
    Skew(Span),
    Jump {
        limit: Span,
        confirmations: u32,
        #[cfg_attr(feature = "serde", serde(deserialize_with = "Trust::load"))]
        trust: Trust,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
enum Trust {
    Nothing,
    /// One event, and nothing to compare it with.
    First(Timestamp),
    /// Timestamps up to here are sound.
    Highest(Timestamp),
    /// Events beyond the limit outnumber the others by `lead`; `least` is the earliest of them.
    Contested {
        highest: Timestamp,
        least: Timestamp,
        lead: u32,
    },
}

/// What a [`Guard`] made of an event.
#[derive(Default)]
pub(crate) struct Screening {
    /// The timestamp of the partition's first event, if this one has just borne it out.
    pub(crate) confirmed: Option<Timestamp>,
    /// The timestamp to show the generator: the event's own, or the start of a gap that this event
    /// has confirmed and is itself too far beyond.
    pub(crate) trusted: Option<Timestamp>,
    /// The event's own timestamp, or the first event's when the second shows it up.
    pub(super) outlier: Option<Timestamp>,
}

impl Screening {
    pub(super) fn pass(at: Timestamp) -> Self {
        Self { trusted: Some(at), ..Self::default() }
    }

    fn outlier(at: Timestamp) -> Self {
        Self { outlier: Some(at), ..Self::default() }
    }
}

/// What else an event can be compared with, apart from the events of its own partition.
pub(super) struct Evidence {
    /// The wall clock.
    pub(super) now: Timestamp,
    /// Whether the partition's generator is following that clock.
    pub(super) is_live: bool,
    /// The partition's watermark, or its source's if that is later.
    pub(super) watermark: Timestamp,
    /// Where another partition of the source has got to.
    pub(super) witness: Option<Timestamp>,
}

impl Evidence {
    /// Whether a partition's first event can be trusted without waiting for its second.
    fn bears_out(&self, at: Timestamp, limit: Span) -> bool {
        let is_near = |other: Timestamp| are_near(at, other, limit);
        // Such times count from the start of a recording.
        let is_relative = (0..=limit.millis()).contains(&at.as_millis());
        is_relative
            || (self.watermark > Timestamp::MIN && at <= limit.after(self.watermark))
            || (self.is_live && is_near(self.now))
            || self.witness.is_some_and(is_near)
    }
}

fn are_near(one: Timestamp, other: Timestamp, limit: Span) -> bool {
    one.max(other) <= limit.after(one.min(other))
}

/// A guard by jump that has nothing in doubt, in a form that a loop can keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    highest: Timestamp,
    limit: Span,
}

impl Settled {
    /// Stands for no guard.
    pub(super) const OPEN: Self = Self { highest: Timestamp::MAX, limit: Span::ZERO };

    /// Trusts `at` if it is no jump, and says whether it did.
    #[inline(always)]
    pub(super) fn passes(&mut self, at: Timestamp) -> bool {
        let passes = at.as_millis() - self.highest.as_millis() <= self.limit.millis();
        if passes {
            self.trust(at);
        }
        passes
    }

    /// The latest timestamp that is no jump.
    #[inline]
    pub(super) fn ceiling(self) -> Timestamp {
        self.limit.after(self.highest)
    }

    #[inline(always)]
    pub(super) fn trust(&mut self, at: Timestamp) {
        self.highest = self.highest.max(at);
    }
}

impl Default for Guard {
    fn default() -> Self {
        Self::max_jump(DEFAULT_JUMP)
    }
}

impl Guard {
    /// For live streams: an outlier is more than `skew` ahead of the clock.
    pub fn max_skew(skew: Duration) -> Self {
        Self { version: Version, rule: Rule::Skew(skew.into()) }
    }

    /// For replays as well as live streams: an outlier is more than `jump` ahead of both the highest
    /// trusted timestamp and the watermark.
    ///
    /// A jump is accepted as a real gap once the events beyond it outnumber the others by
    /// [16](Self::with_confirmations); those before that count as outliers.
    ///
    /// A partition's first event is trusted once it is within `jump` of something else: the next
    /// event, the watermark, the events of the source's oldest partition, or the clock if the
    /// generator follows it. So is one that is up to `jump` after the epoch.
    pub fn max_jump(jump: Duration) -> Self {
        let (limit, confirmations) = (jump.into(), DEFAULT_CONFIRMATIONS);
        let rule = Rule::Jump { limit, confirmations, trust: Trust::Nothing };
        Self { version: Version, rule }
    }

    /// Sets how many events it takes to confirm a gap. Fewer than two would guard nothing, and
    /// counts as two. A guard by skew has no use for it.
    #[must_use]
    pub fn with_confirmations(mut self, events: u32) -> Self {
        if let Rule::Jump { confirmations, .. } = &mut self.rule {
            *confirmations = events;
        }
        self
    }

    /// Whether [`check`](Self::check) looks at `now`.
    pub(super) fn needs_clock(&self) -> bool {
        matches!(self.rule, Rule::Skew(_))
    }

    /// Judges an event with timestamp `at`.
    pub(super) fn check(&mut self, at: Timestamp, evidence: &Evidence) -> Screening {
        match &mut self.rule {
            Rule::Skew(skew) if at <= skew.after(evidence.now) => Screening::pass(at),
            Rule::Skew(_) => Screening::outlier(at),
            Rule::Jump { limit, confirmations, trust } => {
                trust.check(at, evidence, *limit, *confirmations)
            }
        }
    }

    /// As [`check`](Self::check), for a guard by jump whose only other evidence is `watermark`.
    #[inline]
    pub(crate) fn check_alone(&mut self, at: Timestamp, watermark: Timestamp) -> Screening {
        if let Some(mut settled) = self.settled()
            && settled.passes(at)
        {
            self.update(settled);
            return Screening::pass(at);
        }
        self.check(at, &Evidence { now: Timestamp::MIN, is_live: false, watermark, witness: None })
    }

    /// The timestamp that it can offer as a witness to other partitions.
    pub(super) fn testimony(&self) -> Option<Timestamp> {
        match self.rule {
            Rule::Skew(_) | Rule::Jump { trust: Trust::Nothing, .. } => None,
            Rule::Jump {
                trust: Trust::First(at) | Trust::Highest(at) | Trust::Contested { highest: at, .. },
                ..
            } => Some(at),
        }
    }

    /// Trusts a first event that is in doubt if `other`, from another partition, is near it.
    /// Returns its timestamp if so.
    pub(super) fn confirm_by(&mut self, other: Timestamp) -> Option<Timestamp> {
        let Rule::Jump { limit, trust, .. } = &mut self.rule else { return None };
        match *trust {
            Trust::First(first) if are_near(first, other, *limit) => {
                *trust = Trust::Highest(first);
                Some(first)
            }
            _ => None,
        }
    }

    /// All of its state, if it has nothing in doubt and needs no clock.
    #[inline(always)]
    pub(super) fn settled(&self) -> Option<Settled> {
        match self.rule {
            Rule::Jump { limit, trust: Trust::Highest(highest), .. } => {
                Some(Settled { highest, limit })
            }
            _ => None,
        }
    }

    /// Takes back what [`settled`](Self::settled) gave.
    #[inline(always)]
    pub(super) fn update(&mut self, settled: Settled) {
        if let Rule::Jump { trust: Trust::Highest(highest), .. } = &mut self.rule {
            *highest = settled.highest;
        }
    }
}

impl Trust {
    #[cfg(feature = "serde")]
    fn load<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde::Deserialize::deserialize(deserializer)? {
            Self::Contested { highest, least, lead } if least <= highest || lead == 0 => {
                Err(serde::de::Error::custom(super::SourceError::Inconsistent(format!(
                    "a guard has {lead} votes for a jump from {highest} to {least}"
                ))))
            }
            trust => Ok(trust),
        }
    }

    fn check(
        &mut self,
        at: Timestamp,
        evidence: &Evidence,
        limit: Span,
        confirmations: u32,
    ) -> Screening {
        let (highest, least, lead) = match *self {
            Self::Nothing if evidence.bears_out(at, limit) => {
                *self = Self::Highest(at);
                return Screening::pass(at);
            }
            Self::Nothing => {
                *self = Self::First(at);
                return Screening::default();
            }
            Self::First(first) => return self.compare_first_two(first, at, limit),
            Self::Highest(highest) => (highest, Timestamp::MAX, 0),
            Self::Contested { highest, least, lead } => (highest, least, lead),
        };
        if at <= limit.after(highest.max(evidence.watermark)) {
            // A straggler takes back one vote, not all: a real gap has stragglers too.
            let highest = highest.max(at);
            *self = match lead {
                2.. if least > highest => Self::Contested { highest, least, lead: lead - 1 },
                _ => Self::Highest(highest),
            };
            return Screening::pass(at);
        }
        let (least, lead) = (least.min(at), lead.saturating_add(1));
        if lead < confirmations.max(2) {
            *self = Self::Contested { highest, least, lead };
            Screening::outlier(at)
        } else if are_near(least, at, limit) {
            *self = Self::Highest(at);
            Screening::pass(at)
        } else {
            *self = Self::Highest(least);
            Screening { trusted: Some(least), ..Screening::outlier(at) }
        }
    }

    /// Trusts the earlier, and the later too if it is near enough.
    fn compare_first_two(&mut self, first: Timestamp, second: Timestamp, limit: Span) -> Screening {
        if are_near(first, second, limit) {
            *self = Self::Highest(first.max(second));
            Screening { confirmed: Some(first), ..Screening::pass(second) }
        } else if first < second {
            *self = Self::Highest(first);
            Screening { confirmed: Some(first), ..Screening::outlier(second) }
        } else {
            *self = Self::Highest(second);
            Screening { outlier: Some(first), ..Screening::pass(second) }
        }
    }
}
