//! What comes next in a shard: its events and event timers in their one order, until the bundle is
//! full.

use super::backend::{Backend, Calls, EffectsOf, Events};
use super::router::Item;
use crate::Timestamp;
use crate::executor::JobError;
use crate::executor::flow::{Stamp, Stretch};

/// Where a shard is in a part. A bundle can end after any call, and the next goes on from here.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    segment: usize,
    item: usize,
}

/// Why a walk stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// Nothing is left, and no event timer is due.
    Finished,
    BundleIsFull,
}

/// Goes on through the shard's `items` of `stretch`, and the timers that are due among them.
pub(super) fn through<B: Backend>(
    stretch: &Stretch,
    items: &[Item<B::Key>],
    cursor: &mut Cursor,
    calls: &mut impl Calls<B>,
    effects: &mut EffectsOf<B>,
) -> Result<Stop, JobError> {
    let by_offset = stretch.events();
    while let Some(&segment) = stretch.segments.get(cursor.segment) {
        if effects.progress.enter(&segment) {
            // The segment has another cap, which the consumers must have before its events' outputs.
            let start = stretch.segments[..cursor.segment].last().map_or(0, |before| before.end);
            effects.progress.move_past(stretch.first + start as u64);
            effects.mark(calls.hold());
        }

        let end = if segment.end == stretch.len() {
            items.len()
        } else {
            let is_within = |item: &&Item<_>| (item.offset as usize) < segment.end;
            cursor.item + items[cursor.item..].iter().take_while(is_within).count()
        };
        while cursor.item < end {
            let range = cursor.item..end;
            let events = Events { range, items, by_offset: &by_offset, stretch, segment };
            let watermark = calls.carried(&events, &items[cursor.item]).min(segment.limit());
            if advance(watermark, calls, effects)? == Stop::BundleIsFull || effects.is_full() {
                return Ok(Stop::BundleIsFull);
            }
            cursor.item += calls.take_events(&events, effects)?;
        }

        if advance(segment.limit(), calls, effects)? == Stop::BundleIsFull {
            return Ok(Stop::BundleIsFull);
        }
        cursor.segment += 1;
    }
    effects.progress.move_past(stretch.first + stretch.len() as u64);
    Ok(Stop::Finished)
}

/// Raises the input watermark to `watermark`, by way of each event timer that is earlier.
#[inline]
pub(super) fn advance<B: Backend>(
    watermark: Timestamp,
    calls: &mut impl Calls<B>,
    effects: &mut EffectsOf<B>,
) -> Result<Stop, JobError> {
    let watermark = watermark.max(effects.progress.input());
    while calls.first_event_timer() < watermark {
        if effects.is_full() {
            return Ok(Stop::BundleIsFull);
        }
        effects.progress.raise_input(Stamp::passing(calls.first_event_timer()).watermark);
        calls.fire_event_timers(effects)?;
    }
    effects.progress.raise_input(watermark);
    Ok(Stop::Finished)
}
