//! Keeps one wild timestamp from making every later event late.

use std::time::Duration;

use super::units::{Span, Version};
use crate::Timestamp;

const DEFAULT_CONFIRMATIONS: u32 = 16;

/// Keeps far-future timestamps away from a generator. It drops nothing: an outlier is still an
/// event, and only loses its say in the watermark.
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
pub(super) struct Screening {
    /// The timestamp to show the generator: the event's own, or that of an earlier event which this
    /// one has just confirmed.
    pub(super) trusted: Option<Timestamp>,
    /// The event's own timestamp, or the first event's when the second shows it up.
    pub(super) outlier: Option<Timestamp>,
}

impl Screening {
    pub(super) fn pass(at: Timestamp) -> Self {
        Self { trusted: Some(at), outlier: None }
    }
}

impl Guard {
    /// For live streams: an outlier is more than `skew` ahead of the clock.
    pub fn max_skew(skew: Duration) -> Self {
        Self { version: Version, rule: Rule::Skew(skew.into()) }
    }

    /// For replays, with no clock: an outlier is more than `jump` ahead of the highest trusted
    /// timestamp.
    ///
    /// A jump is accepted as a real gap once the events beyond it outnumber the others by
    /// [16](Self::with_confirmations); those before that count as outliers. The first event is
    /// trusted only when a second is there to compare it with.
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

    /// Judges an event with timestamp `at` that arrives at clock `now`.
    pub(super) fn check(&mut self, at: Timestamp, now: Timestamp) -> Screening {
        match &mut self.rule {
            Rule::Skew(skew) if at <= skew.after(now) => Screening::pass(at),
            Rule::Skew(_) => Screening { trusted: None, outlier: Some(at) },
            Rule::Jump { limit, confirmations, trust } => trust.check(at, *limit, *confirmations),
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

    fn check(&mut self, at: Timestamp, limit: Span, confirmations: u32) -> Screening {
        let (highest, least, lead) = match *self {
            Self::Nothing => {
                *self = Self::First(at);
                return Screening { trusted: None, outlier: None };
            }
            Self::First(first) => return self.settle(first.min(at), first.max(at), limit),
            Self::Highest(highest) => (highest, Timestamp::MAX, 0),
            Self::Contested { highest, least, lead } => (highest, least, lead),
        };
        if at <= limit.after(highest) {
            // A straggler takes back one vote, not all: a real gap has stragglers too.
            let highest = highest.max(at);
            *self = match lead {
                2.. if least > highest => Self::Contested { highest, least, lead: lead - 1 },
                _ => Self::Highest(highest),
            };
            return Screening::pass(at);
        }
        let (least, lead) = (least.min(at), lead.saturating_add(1));
        if lead >= confirmations.max(2) {
            return self.settle(least, at, limit);
        }
        *self = Self::Contested { highest, least, lead };
        Screening { trusted: None, outlier: Some(at) }
    }

    /// Trusts `low`, and `high` too if it is near enough.
    fn settle(&mut self, low: Timestamp, high: Timestamp, limit: Span) -> Screening {
        let outlier = (high > limit.after(low)).then_some(high);
        let trusted = if outlier.is_some() { low } else { high };
        *self = Self::Highest(trusted);
        Screening { trusted: Some(trusted), outlier }
    }
}
