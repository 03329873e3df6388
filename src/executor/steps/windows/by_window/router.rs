//! Sharing events out, after [adding up](super::super::combining) those of each key and span.

use super::assigning::{Shortcut, Shortcuts, Span};
use crate::Timestamp;
use crate::executor::flow::Stretch;
use crate::executor::shard::{Item, Owner, Route, Shares};
use crate::executor::steps::windows::combining::{Combined, Gauge, Partial, for_each_with_horizon};
use crate::executor::steps::windows::rows::{Row, Rows};
use crate::executor::steps::windows::step::Step;
use crate::sync::Arc;
use crate::window::{Aggregate, Assigner, Window};

/// How many spans are added up at a time.
const MOST_SPANS: usize = 8;

type SharesOf<X> =
    Shares<<X as Step>::Key, Combined<<X as Step>::Key, Timestamp, <X as Step>::Accumulator>>;

pub(in crate::executor) struct Router<X: Step> {
    step: Arc<X>,
    gauge: Gauge,
    /// The spans of this stretch so far, each with one of its timestamps.
    spans: Vec<(Shortcut, Timestamp)>,
    tables: [Rows<X::Key, X::Accumulator>; MOST_SPANS],
}

impl<X: Step> Route<X::Key, Combined<X::Key, Timestamp, X::Accumulator>> for Router<X> {
    fn route(&mut self, stretch: &Stretch, shares: &mut SharesOf<X>) {
        if !self.gauge.should_combine(stretch.len()) {
            return shares.add_all(stretch, |input| self.step.key(input));
        }
        self.combine(stretch, shares);
        self.gauge.note_shares(stretch.len(), shares);
    }
}

impl<X: Step> Router<X> {
    pub(super) fn new(step: Arc<X>) -> Self {
        let gauge = Gauge::new(step.can_combine());
        Self { step, gauge, spans: Vec::new(), tables: Default::default() }
    }

    fn combine(&mut self, stretch: &Stretch, shares: &mut SharesOf<X>) {
        let (step, placement) = (self.step.clone(), shares.placement.clone());
        let (step, first) = (&*step, stretch.first);
        let (mut shortcuts, mut late) = (Shortcuts::default(), 0);
        for_each_with_horizon(
            stretch,
            #[inline(always)]
            |offset, event, horizon| {
                let (key, at) = (step.key(event.value()), event.at());
                let Owner { shard, hash } = placement.owner(&key);
                let table = match shortcuts.find(at) {
                    Some(known) => (horizon <= known.last).then_some(known.table),
                    None => self.table_for(at, horizon, &mut shortcuts, shares),
                };
                let Some(table) = table else {
                    return shares.items[shard].push(Item { key, hash, offset: offset as u32 });
                };
                late += u64::from(at < horizon);
                let rows = &mut self.tables[table % MOST_SPANS];
                if let Some(place) = rows.find(&key, hash) {
                    step.aggregate().add(&mut rows[place].accumulator, event.value());
                } else {
                    let (accumulator, rank) =
                        (step.accumulate(event.value()), first + offset as u64 + 1);
                    rows.push(Row { key, accumulator, rank, hash, quiet: 0 });
                }
            },
        );
        self.send_partials(shares);
        shares.combined[0].late = late;
    }

    /// The table for an event at `at`, unless it has no window or one has ended by `horizon`.
    #[cold]
    fn table_for(
        &mut self,
        at: Timestamp,
        horizon: Timestamp,
        shortcuts: &mut Shortcuts,
        shares: &mut SharesOf<X>,
    ) -> Option<usize> {
        if let Some(&(known, _)) = self.spans.iter().find(|(it, _)| it.span.covers(at)) {
            return (horizon <= known.last).then(|| {
                shortcuts.add(known);
                known.table
            });
        }
        let assigner = self.step.assigner();
        let mut lasts = assigner.assign(at).map(|window| window.max_timestamp());
        // Windows that share slices come in order.
        let last = if assigner.slice(at).is_some() { lasts.next() } else { lasts.by_ref().min() };
        drop(lasts);
        let (last, span) = (last.filter(|last| horizon <= *last)?, Span::around(at, assigner));
        if self.spans.len() == MOST_SPANS {
            self.send_partials(shares);
            *shortcuts = Shortcuts::default();
        }
        let new = Shortcut { span, last, table: self.spans.len() };
        self.spans.push((new, at));
        shortcuts.add(new);
        Some(new.table)
    }

    fn send_partials(&mut self, shares: &mut SharesOf<X>) {
        for ((_, at), rows) in self.spans.drain(..).zip(&mut self.tables) {
            let mut list = rows.take_list();
            let expected = list.len() / shares.combined.len();
            for share in &mut shares.combined {
                share.partials.reserve(expected + expected / 8);
            }
            for Row { key, accumulator, rank, hash, .. } in list.drain(..) {
                let share = &mut shares.combined[shares.placement.owner(&key).shard];
                share.partials.push(Partial { key, hash, rank, place: at, accumulator });
            }
            rows.give_back(list);
        }
    }
}
