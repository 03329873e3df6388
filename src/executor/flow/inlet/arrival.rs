//! Batches as they come, one to a stretch. The watermark is the least of the senders', with idleness
//! as in the engine.

use super::senders::{Senders, Upstream};
use crate::executor::flow::batch::{Activity, Message, Run};
use crate::executor::flow::position::Stamp;
use crate::executor::flow::role::Role;
use crate::executor::flow::stretch::{Segment, Stretch};
use crate::{Bundle, Timestamp};

/// How many messages with no events one sender may add to a stretch of another's.
const MOST_WITHOUT_EVENTS: usize = 16;

/// Puts the next batch in `stretch`, if there is one, and returns the tokens that it ends.
pub(super) fn fill(
    stretch: &mut Stretch,
    senders: &mut Senders,
    keeps_stamps: bool,
) -> Vec<Bundle> {
    let Some(sender) = senders.next_in_turn() else { return Vec::new() };
    let mut tokens = hear_from_others(senders, sender);
    let others = senders.iter().enumerate().filter(|(other, _)| *other != sender);
    let others = Standing::of(others.map(|(_, other)| other));

    let mut hold = senders[sender].last.hold;
    let Message { batch, tokens: own_tokens } = senders.pop(sender);
    let runs = if senders[sender].is_timed() { &batch.runs[..] } else { &[] };
    for run in runs {
        let stamp = others.stamp_beside(run);
        // The events are under the hold from before them.
        for hold in [hold, run.hold] {
            stretch
                .push(Segment { end: run.end, stamp, cap: others.cap().min(hold) }, keeps_stamps);
        }
        hold = run.hold;
    }
    if senders.len() > 1 {
        // If the sender has gone idle, the others alone now set the watermark.
        let (all, so_far) = (Standing::of(senders.iter()), stretch.watermark_after);
        let stamp = Stamp::between(all.watermark().max(so_far), 0);
        stretch
            .push(Segment { end: batch.len, stamp, cap: all.least_hold.max(so_far) }, keeps_stamps);

        let second = Standing::of(senders.iter().filter(|it| it.queue.role == Role::Second));
        stretch.second_watermark = second.watermark().min(second.least_hold);
    }
    let queue = &senders[sender].queue;
    stretch.add_batch(batch, queue.input, queue.role);
    tokens.extend(own_tokens);
    tokens
}

/// Takes the watermarks that wait at the front of the other queues, since they may make timers due
/// before the events of `sender`. Returns their tokens.
fn hear_from_others(senders: &mut Senders, sender: usize) -> Vec<Bundle> {
    let mut tokens = Vec::new();
    for other in (0..senders.len()).filter(|other| *other != sender) {
        for _ in 0..MOST_WITHOUT_EVENTS {
            if senders.peek(other).is_none_or(|message| message.batch.len > 0) {
                break;
            }
            tokens.extend(senders.pop(other).tokens);
        }
    }
    tokens
}

/// Where some senders stand. One that is at the end of time is neither active nor idle.
struct Standing {
    least_active: Option<Timestamp>,
    highest_idle: Option<Timestamp>,
    /// Holds count even behind an idle source.
    least_hold: Timestamp,
}

impl Standing {
    fn of<'a>(senders: impl Iterator<Item = &'a Upstream>) -> Self {
        let mut all = Self { least_active: None, highest_idle: None, least_hold: Timestamp::MAX };
        for Upstream { last, activity, .. } in senders.filter(|sender| sender.is_timed()) {
            all.least_hold = all.least_hold.min(last.hold);
            let watermark = last.watermark();
            if *activity == Activity::Idle {
                all.highest_idle = all.highest_idle.max(Some(last.position.stamp.watermark));
            } else if watermark < all.least_active.unwrap_or(Timestamp::MAX) {
                all.least_active = Some(watermark);
            }
        }
        all
    }

    /// The watermark of a step that has only these senders, but for their holds.
    fn watermark(&self) -> Timestamp {
        self.least_active.or(self.highest_idle).unwrap_or(Timestamp::MAX)
    }

    /// How far one more active sender can take the watermark.
    fn cap(&self) -> Timestamp {
        self.least_hold.min(self.least_active.unwrap_or(Timestamp::MAX))
    }

    /// The stamp of one more sender's `run`. Its end must not be the end of time for idle senders.
    fn stamp_beside(&self, run: &Run) -> Stamp {
        if self.highest_idle.is_some() && run.watermark() == Timestamp::MAX {
            Stamp::between(self.watermark(), 0)
        } else {
            run.position.stamp
        }
    }
}
