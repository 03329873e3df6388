//! Sharing events out, after [adding up](super::super::combining) those of each key and span.

use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};

use foldhash::fast::RandomState;

use super::assigning::{Shortcut, Span};
use crate::Timestamp;
use crate::executor::flow::{ByOffset, Stretch};
use crate::executor::shard::{Owner, Route, Shares};
use crate::executor::steps::windows::combining::{Combined, Gauge, Partial, segments};
use crate::executor::steps::windows::rows::{Row, Rows};
use crate::executor::steps::windows::step::Step;
use crate::sync::Arc;
use crate::window::{Aggregate, Assigner, Window};

/// How many spans are added up at a time.
const MOST_SPANS: usize = 8;
/// How many windows a stretch's partial results may open. They all open before any of them can fire.
const MOST_WINDOWS: usize = 4096;

type SharesOf<X> =
    Shares<<X as Step>::Key, Combined<<X as Step>::Key, Timestamp, <X as Step>::Accumulator>>;

pub(in crate::executor) struct Router<X: Step> {
    step: Arc<X>,
    gauge: Gauge,
    /// For its own tables. It is quicker than the one that places keys.
    hasher: RandomState,
    /// The spans of this stretch so far, each with one of its timestamps.
    spans: Vec<(Shortcut, Timestamp)>,
    tables: [Rows<X::Key, X::Accumulator>; MOST_SPANS],
    /// How many more windows the spans of this stretch may have.
    windows_left: usize,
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
        Self {
            step,
            gauge,
            hasher: RandomState::default(),
            spans: Vec::new(),
            tables: Default::default(),
            windows_left: 0,
        }
    }

    fn combine(&mut self, stretch: &Stretch, shares: &mut SharesOf<X>) {
        let events = stretch.events::<X::Input>();
        self.windows_left = MOST_WINDOWS;
        for (mut offsets, input) in segments(stretch) {
            while !offsets.is_empty() {
                let event = events.get(offsets.start);
                let Some(shortcut) =
                    self.shortcut(event.at(), input.max(event.watermark()), shares)
                else {
                    let key = self.step.key(event.value());
                    shares.add(key, offsets.start);
                    offsets.start += 1;
                    continue;
                };
                let run = Run { events: &events, first: stretch.first, input, shortcut };
                let rows = &mut self.tables[shortcut.table];
                let (end, late) = run.add_up(offsets.clone(), &*self.step, &self.hasher, rows);
                shares.combined[0].late += late;
                offsets.start = end;
            }
        }
        self.send_partials(shares);
    }

    /// The span and table of an event at `at`, unless it has no window or too many, or one has ended by
    /// `horizon`.
    fn shortcut(
        &mut self,
        at: Timestamp,
        horizon: Timestamp,
        shares: &mut SharesOf<X>,
    ) -> Option<Shortcut> {
        if let Some(&(known, _)) = self.spans.iter().find(|(it, _)| it.span.covers(at)) {
            return (horizon <= known.last).then_some(known);
        }
        if self.windows_left == 0 {
            return None;
        }
        let assigner = self.step.assigner();
        let mut lasts = assigner.assign(at).map(|window| window.max_timestamp());
        // Windows that share slices come in order.
        let last = if assigner.slice(at).is_some() { lasts.next() } else { lasts.by_ref().min() };
        drop(lasts);
        let (last, span) = (last.filter(|last| horizon <= *last)?, Span::around(at, assigner));
        self.windows_left -= assigner.assign(at).take(self.windows_left).count();
        if self.windows_left == 0 {
            return None;
        }
        if self.spans.len() == MOST_SPANS {
            self.send_partials(shares);
        }
        let new = Shortcut { span, last, table: self.spans.len() };
        self.spans.push((new, at));
        Some(new)
    }

    fn send_partials(&mut self, shares: &mut SharesOf<X>) {
        for ((_, at), rows) in self.spans.drain(..).zip(&mut self.tables) {
            let mut list = rows.take_list();
            let expected = list.len() / shares.combined.len();
            for share in &mut shares.combined {
                share.partials.reserve(expected + expected / 8);
            }
            for Row { key, accumulator, rank, .. } in list.drain(..) {
                let Owner { shard, hash } = shares.placement.owner(&key);
                shares.combined[shard].partials.push(Partial {
                    key,
                    hash,
                    rank,
                    place: at,
                    accumulator,
                });
            }
            rows.give_back(list);
        }
    }
}

/// Events in a row that go to one table.
struct Run<'a, T> {
    events: &'a ByOffset<'a, T>,
    /// How many events the step has had before the stretch.
    first: u64,
    /// The step's watermark before the segment.
    input: Timestamp,
    shortcut: Shortcut,
}

impl<T> Run<'_, T> {
    /// Returns the offset of the first event that is not in the run, and how many before it were behind
    /// the watermark. It is a function of its own, so that all that it needs stays in registers.
    #[inline(never)]
    fn add_up<X: Step<Input = T>>(
        self,
        offsets: Range<usize>,
        step: &X,
        hasher: &RandomState,
        rows: &mut Rows<X::Key, X::Accumulator>,
    ) -> (usize, u64) {
        let Self { events, first, input, shortcut: Shortcut { span, last, .. } } = self;
        let (end, mut late) = (offsets.end, 0);
        let stop = events.try_for_each(
            offsets,
            #[inline(always)]
            |offset, event| {
                if !span.covers(event.at()) || event.watermark() > last {
                    return ControlFlow::Break(offset);
                }
                late += u64::from(event.at() < input.max(event.watermark()));
                let key = step.key(event.value());
                let hash = hasher.hash_one(&key) as u32;
                if let Some(place) = rows.find(&key, hash) {
                    step.aggregate().add(&mut rows[place].accumulator, event.value());
                } else {
                    let (accumulator, rank) =
                        (step.accumulate(event.value()), first + offset as u64 + 1);
                    rows.push(Row { key, accumulator, rank, hash, quiet: 0 });
                }
                ControlFlow::Continue(())
            },
        );
        (stop.break_value().unwrap_or(end), late)
    }
}
