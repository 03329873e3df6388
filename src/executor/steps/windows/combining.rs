//! Adding events up before the exchange: what the routers of both backends have in common.
//!
//! A router adds up those events of a stretch whose windows have not ended when they come. The shard
//! takes the partial results in before anything else in the stretch. That changes no pane, since none
//! of those windows fires before the event's own turn. Any other event is sent as it is.

use std::ops::Range;

use crate::Timestamp;
use crate::executor::flow::Stretch;
use crate::executor::shard::Shares;

/// A stretch with fewer events has little to add up, and tells little.
const FEWEST_EVENTS: usize = 16;
/// How many stretches go uncombined after a first try that gained nothing, and after many.
const SHORTEST_PAUSE: u32 = 8;
const LONGEST_PAUSE: u32 = 256;

/// The events of one key that have the same windows, or make one session.
pub(in crate::executor) struct Partial<K, P, A> {
    pub(super) key: K,
    pub(super) hash: u32,
    /// One more than the number of the first.
    pub(super) rank: u64,
    /// A timestamp that has those windows, or the session.
    pub(super) place: P,
    pub(super) accumulator: A,
}

/// What one shard gets for a stretch.
pub(in crate::executor) struct Combined<K, P, A> {
    pub(super) partials: Vec<Partial<K, P, A>>,
    /// How many events that were behind the watermark it is to count.
    pub(super) late: u64,
}

impl<K, P, A> Default for Combined<K, P, A> {
    fn default() -> Self {
        Self { partials: Vec::new(), late: 0 }
    }
}

/// Turns combining off while it gains nothing, and now and then tries again.
pub(super) struct Gauge {
    is_allowed: bool,
    stretches_to_skip: u32,
    next_pause: u32,
}

impl Gauge {
    pub(super) fn new(is_allowed: bool) -> Self {
        Self { is_allowed, stretches_to_skip: 0, next_pause: SHORTEST_PAUSE }
    }

    /// Whether to combine the next stretch, which has so many `events`.
    pub(super) fn should_combine(&mut self, events: usize) -> bool {
        if !self.is_allowed || events < FEWEST_EVENTS {
            return false;
        }
        let is_paused = self.stretches_to_skip > 0;
        self.stretches_to_skip -= u32::from(is_paused);
        !is_paused
    }

    /// Notes what combining has made of so many `events`.
    pub(super) fn note_shares<K, P, A>(
        &mut self,
        events: usize,
        shares: &Shares<K, Combined<K, P, A>>,
    ) {
        let partials: usize = shares.combined.iter().map(|share| share.partials.len()).sum();
        let items: usize = shares.items.iter().map(Vec::len).sum();
        self.note(events, partials + items);
    }

    fn note(&mut self, events: usize, sent: usize) {
        if 2 * sent <= events {
            self.next_pause = SHORTEST_PAUSE;
        } else {
            self.stretches_to_skip = self.next_pause;
            self.next_pause = LONGEST_PAUSE.min(4 * self.next_pause);
        }
    }
}

/// The offsets of each segment's events, with the step's watermark before them. An event's windows
/// have ended by that, or by the watermark that it carries if that is later.
pub(super) fn segments(stretch: &Stretch) -> impl Iterator<Item = (Range<usize>, Timestamp)> {
    let (mut start, mut input) = (0, stretch.watermark_before);
    stretch.segments.iter().map(move |segment| {
        let before = (start..segment.end, input);
        (start, input) = (segment.end, input.max(segment.limit()));
        before
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_tries_ever_less_often_while_nothing_is_gained_and_comes_back() {
        let mut gauge = Gauge::new(true);
        let mut tries = |stretches, sent| {
            let mut tries = 0;
            for _ in 0..stretches {
                if gauge.should_combine(1000) {
                    gauge.note(1000, sent);
                    tries += 1;
                }
            }
            tries
        };
        assert_eq!(tries(100, 10), 100);
        assert!(tries(10_000, 990) < 50);
        assert!(tries(1000, 10) >= 1000 - LONGEST_PAUSE);
    }
}
