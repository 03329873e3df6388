//! Sharing events out, after [adding up](super::super::combining) those that make one session.
//!
//! A session that an event on time overlaps ends after that event's watermark. So it is still open
//! when the event comes, and the two merge whether the event is added then or sooner.

use std::hash::BuildHasher;
use std::mem;
use std::ops::ControlFlow;

use foldhash::fast::RandomState;

use crate::Timestamp;
use crate::executor::flow::Stretch;
use crate::executor::shard::{Owner, Route, Shares};
use crate::executor::steps::windows::combining::{Combined, Gauge, Partial, segments};
use crate::executor::steps::windows::rows::{Row, Rows};
use crate::executor::steps::windows::step::Step;
use crate::sync::Arc;
use crate::window::{Aggregate, Assigner};

/// A session's window, and the timestamp of one of its events.
type Place<X> = (<X as Step>::Window, Timestamp);
pub(super) type Session<X> = Partial<<X as Step>::Key, Place<X>, <X as Step>::Accumulator>;
pub(super) type Sessions<X> = Combined<<X as Step>::Key, Place<X>, <X as Step>::Accumulator>;

pub(in crate::executor) struct Router<X: Step> {
    step: Arc<X>,
    gauge: Gauge,
    /// For its own table. It is quicker than the one that places keys.
    hasher: RandomState,
    /// Each key's latest session in this stretch.
    sessions: Rows<X::Key, Burst<X::Accumulator>>,
}

/// Events that make one session.
struct Burst<A> {
    earliest: Timestamp,
    latest: Timestamp,
    accumulator: A,
}

impl<X: Step> Route<X::Key, Sessions<X>> for Router<X> {
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<X::Key, Sessions<X>>) {
        if !self.gauge.should_combine(stretch.len()) {
            return shares.add_all(stretch, |input| self.step.key(input));
        }
        self.combine(stretch, shares);
        self.gauge.note_shares(stretch.len(), shares);
    }
}

impl<X: Step> Router<X> {
    pub(super) fn new(step: Arc<X>, combines: bool) -> Self {
        Self {
            step,
            gauge: Gauge::new(combines),
            hasher: RandomState::default(),
            sessions: Rows::default(),
        }
    }

    fn combine(&mut self, stretch: &Stretch, shares: &mut Shares<X::Key, Sessions<X>>) {
        let Self { step, hasher, sessions, .. } = self;
        let (step, events) = (&**step, stretch.events::<X::Input>());
        let gap = step.assigner().session_gap().unwrap_or(0);
        for (offsets, input) in segments(stretch) {
            let _: ControlFlow<()> = events.try_for_each(
                offsets,
                #[inline(always)]
                |offset, event| {
                    let (key, at) = (step.key(event.value()), event.at());
                    if at < input.max(event.watermark()) || at == Timestamp::MAX {
                        shares.add(key, offset);
                        return ControlFlow::Continue(());
                    }
                    let hash = hasher.hash_one(&key) as u32;
                    let found = sessions.find(&key, hash);
                    if let Some(burst) = found.map(|place| &mut sessions[place].accumulator)
                        && at.as_millis() - burst.latest.as_millis() < gap
                        && burst.earliest.as_millis() - at.as_millis() < gap
                    {
                        burst.earliest = burst.earliest.min(at);
                        burst.latest = burst.latest.max(at);
                        step.aggregate().add(&mut burst.accumulator, event.value());
                        return ControlFlow::Continue(());
                    }
                    let accumulator = step.accumulate(event.value());
                    let accumulator = Burst { earliest: at, latest: at, accumulator };
                    let rank = stretch.first + offset as u64 + 1;
                    let new = Row { key, accumulator, rank, hash, quiet: 0 };
                    match found {
                        Some(place) => send(step, mem::replace(&mut sessions[place], new), shares),
                        None => _ = sessions.push(new),
                    }
                    ControlFlow::Continue(())
                },
            );
        }
        let mut list = sessions.take_list();
        for row in list.drain(..) {
            send(step, row, shares);
        }
        sessions.give_back(list);
    }
}

#[inline(never)]
fn send<X: Step>(
    step: &X,
    Row { key, accumulator: burst, rank, .. }: Row<X::Key, Burst<X::Accumulator>>,
    shares: &mut Shares<X::Key, Sessions<X>>,
) {
    let own = |at| step.assigner().assign(at).next();
    let ends = own(burst.earliest).zip(own(burst.latest));
    let window = ends.and_then(|(first, last)| step.assigner().span(&first, &last));
    let place = (window.expect("an assigner with a session gap has spans"), burst.latest);
    let Owner { shard, hash } = shares.placement.owner(&key);
    let partial = Partial { key, hash, rank, place, accumulator: burst.accumulator };
    shares.combined[shard].partials.push(partial);
}
