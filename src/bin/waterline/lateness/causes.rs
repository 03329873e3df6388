//! What makes a log seem to need a long bound, where a long bound is not the cure.

use std::collections::VecDeque;
use std::time::Duration;

use waterline::Timestamp;

use super::histogram::Histogram;
use crate::input::Event;
use crate::partitions::Tally;
use crate::text::{self, Utc, shortened};

/// How many times around a jump are kept, to tell a wild time from a real gap.
const WITNESSES: usize = 32;
/// A time is wild if it is this many times further from its neighbours than they are from each other.
const WILD: u32 = 20;
/// The least spread that neighbours are taken to have.
const SPREAD: Duration = Duration::from_mins(1);
/// How many wild times are kept.
const MOST_WILD: usize = 1000;

#[derive(Default)]
pub struct Causes {
    /// For each input that has had an event.
    trends: Vec<Option<Trend>>,
    /// First events and long jumps that have yet to get all their witnesses, oldest first.
    suspects: VecDeque<Suspect>,
    wild: Vec<Suspect>,
}

/// Which way the times of one log go.
struct Trend {
    name: String,
    events: u64,
    /// The lowest time and the highest, and how often each has been outdone.
    range: [(Timestamp, u64); 2],
}

struct Suspect {
    time: Timestamp,
    location: String,
    /// The time that it jumped from, and those that came next.
    around: Vec<Timestamp>,
}

impl Causes {
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        let Event { time, ref origin, .. } = *event;
        self.suspects.iter_mut().for_each(|suspect| suspect.around.push(time));
        while let Some(suspect) = self.suspects.pop_front_if(|it| it.around.len() >= WITNESSES) {
            if self.wild.len() < MOST_WILD && suspect.far_from().is_some() {
                self.wild.push(suspect);
            }
        }
        if self.trends.len() <= origin.input {
            self.trends.resize_with(origin.input + 1, || None);
        }
        let around = match &mut self.trends[origin.input] {
            Some(trend) => match trend.observe(time) {
                Some(from) if apart(from, time) > SPREAD * WILD => vec![from],
                _ => return,
            },
            first => {
                *first = Some(Trend { name: origin.log.clone(), events: 1, range: [(time, 0); 2] });
                Vec::new()
            }
        };
        self.suspects.push_back(Suspect { time, location: event.location(), around });
    }

    /// Why the log needs a `bound` that long, unless it is simply out of order.
    pub fn explain(&self, bound: Duration, histogram: &Histogram, tally: &Tally) -> Option<String> {
        let mut trends = self.trends.iter().flatten();
        let lowest = trends.clone().map(|it| it.range[0].0).min().filter(|_| !bound.is_zero())?;
        let wild = self.wild.iter().chain(&self.suspects).find_map(|it| it.explain(bound, lowest));
        let behind = histogram.behind(Duration::ZERO);
        let reversed = trends.find(|it| it.is_falling(bound) && behind * 2 > it.events).map(|it| {
            format!(
                "{} is newest first, so that bound is only its length. Reverse its rows, as `tac` \
                 does, or sort them by when they arrived, and try again.",
                if self.trends.len() > 1 { &it.name } else { "The log" }
            )
        });
        wild.or(reversed).or_else(|| late_partition(bound, tally))
    }
}

impl Trend {
    /// Returns the lowest or highest time so far, if `time` outdoes it.
    fn observe(&mut self, time: Timestamp) -> Option<Timestamp> {
        self.events += 1;
        let (extreme, outdone) = match &mut self.range {
            [_, highest] if time > highest.0 => highest,
            [lowest, _] if time < lowest.0 => lowest,
            _ => return None,
        };
        *outdone += 1;
        Some(std::mem::replace(extreme, time))
    }

    fn is_falling(&self, bound: Duration) -> bool {
        let [(lowest, lows), (highest, highs)] = self.range;
        // By chance, a shuffled log has a few more of one than of the other.
        lows > 4 * highs + 1 && (lows > 30 || bound * 4 > apart(lowest, highest))
    }
}

impl Suspect {
    /// The nearest of its neighbours' usual times, if it is wild.
    fn far_from(&self) -> Option<Timestamp> {
        let mut around = self.around.clone();
        around.sort_unstable();
        // Neighbours may be wild too, so take the middle half of those that are not close to it.
        let close = apart(self.time, *around.get(around.len() / 2)?) / WILD;
        around.retain(|&time| apart(time, self.time) >= close);
        let quarter = around.len().checked_sub(2).map(|_| around.len() / 4)?;
        let (low, high) = (around[quarter], around[around.len() - 1 - quarter]);
        let nearest = self.time.clamp(low, high);
        (apart(self.time, nearest) > apart(low, high).max(SPREAD) * WILD).then_some(nearest)
    }

    fn explain(&self, bound: Duration, lowest: Timestamp) -> Option<String> {
        let usual = self.far_from().filter(|&usual| self.time > usual || self.time == lowest)?;
        let distance = apart(self.time, usual);
        if !(distance / 2..distance * 3).contains(&bound) {
            return None;
        }
        let (time, location) = (Utc(self.time), &self.location);
        let cause = format!("That bound is due to {time} at {location}, which is far");
        let mut limits = [24 * 60, 60, 10].map(Duration::from_mins).into_iter();
        Some(match self.time > usual {
            true => format!(
                "{cause} ahead of the rest. Try again with `--max-jump {}`, which keeps such a time \
                 from moving the watermark.",
                text::duration(limits.find(|&limit| limit * 2 <= distance)?)
            ),
            false => format!(
                "{cause} behind the rest. Remove the rows with such times, or raise `--target` to \
                 let them be late."
            ),
        })
    }
}

/// `word` as a shell needs it.
fn shell_quoted(word: String) -> String {
    let plain = word.chars().all(|c| c.is_alphanumeric() || ",.:/_-".contains(c));
    if plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn late_partition(bound: Duration, tally: &Tally) -> Option<String> {
    let latest = tally.members.iter().max_by_key(|member| member.late_start)?;
    let names = text::first_of(tally.members.iter().map(|it| shortened(&it.name)), ",");
    (latest.late_start >= bound / 2).then(|| {
        format!(
            "Partition `{}` starts late: its first event came {} behind the watermark. Try again \
             with `--partitions {}`, which waits for each from the start.",
            shortened(&latest.name),
            text::duration(latest.late_start),
            shell_quoted(names)
        )
    })
}

fn apart(a: Timestamp, b: Timestamp) -> Duration {
    a.max(b).saturating_duration_since(a.min(b))
}
