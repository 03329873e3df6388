//! What makes a log seem to need a long bound, where a long bound is not the cure.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;
use waterline::Timestamp;

use super::histogram::Histogram;
use crate::input::Origin;
use crate::partitions::{MaxJump, PartitionOptions, Tally};
use crate::text::{self, Utc, shell_quoted, shortened};

/// A shorter step of time, up or down, is ordinary disorder.
const LEAST_STEP: Duration = Duration::from_mins(20);
/// For how many events a rise can be blamed for a fall.
const RECENT: u64 = 32;
/// How many events after a fall show what kind it is.
const FOLLOWERS: usize = 8;

#[derive(Default)]
pub struct Causes {
    /// For each input that has had an event.
    trends: Vec<Option<Trend>>,
    events: u64,
    last: Option<Timestamp>,
    /// The long steps up among the latest events, each with its event's number.
    rises: VecDeque<(u64, Step)>,
    /// The first that is at least half as deep as any.
    fall: Option<Fall>,
}

/// Which way the times of one log go.
struct Trend {
    name: String,
    events: u64,
    /// The lowest time and the highest, and how often each has been outdone.
    range: [(Timestamp, u64); 2],
}

/// An event whose time is far from those before it.
#[derive(Clone)]
struct Step {
    time: Timestamp,
    length: Duration,
    location: String,
}

/// An event that came far behind the watermark.
struct Fall {
    step: Step,
    /// The event that had just taken the watermark up there, if one had.
    rise: Option<Step>,
    followers: Vec<Timestamp>,
}

impl Causes {
    /// `watermark` is the one that the event met, with no bound.
    #[inline]
    pub fn observe(&mut self, time: Timestamp, watermark: Timestamp, origin: &Origin<'_>) {
        if self.trends.len() <= origin.input {
            self.trends.resize_with(origin.input + 1, || None);
        }
        let new = || Trend { name: origin.name.into(), events: 0, range: [(time, 0); 2] };
        self.trends[origin.input].get_or_insert_with(new).observe(time);
        self.events += 1;
        if let Some(fall) = self.fall.as_mut().filter(|fall| fall.followers.len() < FOLLOWERS) {
            fall.followers.push(time);
        }
        let before = self.last.replace(time).map_or(watermark, |last| last.max(watermark));
        let step = |length| Step { time, length, location: origin.location() };
        if time >= before + LEAST_STEP {
            self.forget_old_rises();
            self.rises.push_back((self.events, step(apart(time, before))));
        } else if time + LEAST_STEP <= watermark {
            let length = apart(time, watermark);
            if self.fall.as_ref().is_none_or(|fall| length / 2 > fall.step.length) {
                self.note_fall(step(length));
            }
        }
    }

    fn forget_old_rises(&mut self) {
        while self.rises.pop_front_if(|(number, _)| *number + RECENT < self.events).is_some() {}
    }

    fn note_fall(&mut self, step: Step) {
        self.forget_old_rises();
        let half = step.length / 2;
        let mut rises = self.rises.iter().map(|(_, rise)| rise);
        // One that is above the watermark was kept from moving it.
        let times = step.time + half..=step.time + step.length;
        let rise = rises.find(|rise| rise.length >= half && times.contains(&rise.time)).cloned();
        self.fall = Some(Fall { step, rise, followers: Vec::new() });
    }

    /// Why the log needs a `bound` that long, unless it is simply out of order. The cure is never a
    /// flag that is among the `options` already.
    pub fn explain(
        &self,
        bound: Duration,
        histogram: &Histogram,
        tally: &Tally,
        options: &PartitionOptions,
    ) -> Option<String> {
        if bound.is_zero() {
            return None;
        }
        let behind = histogram.behind(Duration::ZERO);
        let mut trends = self.trends.iter().flatten();
        let reversed = trends.find(|it| it.is_falling(bound) && behind * 2 > it.events).map(|it| {
            format!(
                "{} is newest first, so that bound is only its length. Reverse its rows, as `tac` \
                 does, or sort them by when they arrived, and try again.",
                if self.trends.len() > 1 { &it.name } else { "The log" }
            )
        });
        let fall = self.fall.as_ref().filter(|fall| bound >= fall.step.length / 2);
        reversed
            .or_else(|| late_partition(bound, tally, options))
            .or_else(|| fall?.explain(options, tally.members.len() > 1))
    }
}

impl Trend {
    #[inline]
    fn observe(&mut self, time: Timestamp) {
        self.events += 1;
        let (extreme, outdone) = match &mut self.range {
            [_, highest] if time > highest.0 => highest,
            [lowest, _] if time < lowest.0 => lowest,
            _ => return,
        };
        (*extreme, *outdone) = (time, *outdone + 1);
    }

    fn is_falling(&self, bound: Duration) -> bool {
        let [(lowest, lows), (highest, highs)] = self.range;
        // By chance, a shuffled log has a few more of one than of the other.
        lows > 4 * highs + 1 && (lows > 30 || bound * 4 > apart(lowest, highest))
    }
}

impl Fall {
    /// Time either goes on from the fall, or goes back to where it was. If it does neither, the log
    /// is only out of order.
    fn explain(&self, options: &PartitionOptions, has_partitions: bool) -> Option<String> {
        let Self { step, rise, followers } = self;
        let times = || [step.time].into_iter().chain(followers.iter().copied());
        let near = step.length / 4;
        let goes_on =
            followers.len() > 1 && times().tuple_windows().all(|(a, b)| apart(a, b) < near);
        let goes_back = followers.iter().all(|&time| time + near > step.time + step.length);
        match rise {
            Some(rise) if goes_on => Some(far_ahead(rise, step.length, options)),
            None if goes_on => {
                let cure = if has_partitions || options.partition_by.is_some() {
                    "Sort the rows by when they arrived, and try again."
                } else {
                    "If the log has the events of one source and then those of another, try again \
                     with `--partition-by` and the column that tells them apart."
                };
                let (location, length) = (&step.location, text::duration(step.length));
                Some(format!(
                    "Time starts again at {location}, where it goes back {length}. {cure}"
                ))
            }
            _ if goes_back && followers.len() > 1 => Some(format!(
                "{} behind the rest. Remove the rows with such times, or let them be late.",
                due_to(step)
            )),
            _ => None,
        }
    }
}

fn due_to(step: &Step) -> String {
    format!("That bound is due to {} at {}, which is far", Utc(step.time), step.location)
}

fn far_ahead(rise: &Step, distance: Duration, options: &PartitionOptions) -> String {
    let has_guard = matches!(options.max_jump, Some(MaxJump::Of(_))) || options.max_skew.is_some();
    let mut limits = [24 * 60, 60, 10].map(Duration::from_mins).into_iter();
    let cure = match limits.find(|&limit| limit * 2 <= distance) {
        Some(limit) if !has_guard => format!(
            "Try again with `--max-jump {}`, which keeps such a time from moving the watermark.",
            text::duration(limit)
        ),
        _ => "Remove the rows with such times, or allow a shorter jump.".into(),
    };
    format!("{} ahead of the rest. {cure}", due_to(rise))
}

fn late_partition(bound: Duration, tally: &Tally, options: &PartitionOptions) -> Option<String> {
    let latest = tally.members.iter().max_by_key(|member| member.late_start)?;
    if latest.late_start < bound / 2 || options.partition_by.is_none() {
        return None;
    }
    let cure = if options.partitions.is_empty() {
        let names = tally.members.iter().map(|it| shell_quoted(&shortened(&it.name)));
        let names = text::first_of(names, ",");
        format!("Try again with `--partitions {names}`, which waits for each from the start.")
    } else {
        "Add it to those that are waited for from the start.".into()
    };
    Some(format!(
        "Partition `{}` starts late: its first event came {} behind the watermark. {cure}",
        shortened(&latest.name),
        text::duration(latest.late_start),
    ))
}

fn apart(a: Timestamp, b: Timestamp) -> Duration {
    a.max(b).saturating_duration_since(a.min(b))
}
