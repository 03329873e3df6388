//! Sharing events out, after [adding up](super::super::combining) those that make one session.
//!
//! A session that an event on time overlaps ends after that event's watermark. So it is still open
//! when the event comes, and the two merge whether the event is added then or sooner.

use std::mem;

use crate::Timestamp;
use crate::executor::flow::Stretch;
use crate::executor::shard::{Item, Owner, Route, Shares};
use crate::executor::steps::windows::combining::{Combined, Gauge, Partial, for_each_with_horizon};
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
    /// Each key's latest session in this stretch.
    sessions: Rows<X::Key, (Place<X>, X::Accumulator)>,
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
        Self { step, gauge: Gauge::new(combines), sessions: Rows::default() }
    }

    fn combine(&mut self, stretch: &Stretch, shares: &mut Shares<X::Key, Sessions<X>>) {
        let (step, sessions, placement) =
            (&*self.step, &mut self.sessions, shares.placement.clone());
        for_each_with_horizon(
            stretch,
            #[inline(always)]
            |offset, event, horizon| {
                let (key, at) = (step.key(event.value()), event.at());
                let Owner { shard, hash } = placement.owner(&key);
                let Some(own) = step.assigner().assign(at).next().filter(|_| at >= horizon) else {
                    return shares.items[shard].push(Item { key, hash, offset: offset as u32 });
                };
                let rank = stretch.first + offset as u64 + 1;
                let Some(found) = sessions.find(&key, hash) else {
                    let accumulator = ((own, at), step.accumulate(event.value()));
                    sessions.push(Row { key, accumulator, rank, hash, quiet: 0 });
                    return;
                };
                let ((window, _), accumulator) = &mut sessions[found].accumulator;
                if let Some(grown) = step.assigner().merge(&own, window) {
                    *window = grown;
                    step.aggregate().add(accumulator, event.value());
                } else {
                    let new = ((own, at), step.accumulate(event.value()));
                    let (place, accumulator) = mem::replace(&mut sessions[found].accumulator, new);
                    let earlier = Partial { key, hash, rank, place, accumulator };
                    shares.combined[shard].partials.push(earlier);
                }
            },
        );
        let mut list = sessions.take_list();
        for Row { key, accumulator: (place, accumulator), rank, hash, .. } in list.drain(..) {
            let share = &mut shares.combined[placement.owner(&key).shard];
            share.partials.push(Partial { key, hash, rank, place, accumulator });
        }
        sessions.give_back(list);
    }
}
