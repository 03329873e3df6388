//! How far one window's trigger has got. The rules are Beam's, down to their corners, and
//! `tests/triggers.rs` holds them to cases recorded from it.

use std::ops::Range;

use super::node::{Kind, Node};
use crate::Timestamp;

/// What one node has gathered since it last started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
enum Progress {
    // The order is that of how soon a delay is over, so a merge takes the least.
    /// The clock has passed its deadline.
    Elapsed,
    Deadline(Timestamp),
    #[default]
    Nothing,
    Count(u64),
    /// It has fired at the watermark, and follows its late part.
    Late,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
struct Cell {
    finished: bool,
    progress: Progress,
}

impl Cell {
    fn count(self) -> u64 {
        if let Progress::Count(events) = self.progress { events } else { 0 }
    }

    fn is_late(self) -> bool {
        self.progress == Progress::Late
    }
}

/// One cell for each node of the trigger, in preorder.
///
/// Where a call takes `merging`, that says whether the window is a session. A later part may then
/// get its turn through a merge, so it sees the events before its turn too.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub(in crate::window) struct TriggerState(Box<[Cell]>);

impl TriggerState {
    /// A new state has no cells yet. One that was saved under another trigger starts afresh.
    fn cells(&mut self, trigger: &Node) -> &mut [Cell] {
        if self.0.len() != trigger.cells() {
            self.0 = vec![Cell::default(); trigger.cells()].into();
        }
        &mut self.0
    }

    pub(in crate::window) fn on_events(
        &mut self,
        trigger: &Node,
        events: u64,
        clock: Timestamp,
        merging: bool,
    ) {
        trigger.see_events(self.cells(trigger), events, clock, merging);
    }

    /// How many more events can join a window that has not ended and never merges, without making the
    /// trigger ready or starting a delay.
    pub(in crate::window) fn quiet_events(&mut self, trigger: &Node) -> u64 {
        let cells = self.cells(trigger);
        if trigger.is_ready(cells, false) { 0 } else { trigger.quiet_events(cells) }
    }

    pub(in crate::window) fn on_clock(&mut self, clock: Timestamp) {
        for cell in &mut self.0 {
            if matches!(cell.progress, Progress::Deadline(deadline) if deadline < clock) {
                cell.progress = Progress::Elapsed;
            }
        }
    }

    /// The earliest deadline that the clock has yet to pass.
    pub(in crate::window) fn deadline(&self) -> Option<Timestamp> {
        let deadlines = self.0.iter().filter_map(|cell| match cell.progress {
            Progress::Deadline(deadline) => Some(deadline),
            _ => None,
        });
        deadlines.min()
    }

    /// Fires if the trigger is ready, and then says whether it has finished.
    pub(in crate::window) fn try_fire(
        &mut self,
        trigger: &Node,
        ended: bool,
        merging: bool,
    ) -> Option<bool> {
        let cells = self.cells(trigger);
        trigger.is_ready(cells, ended).then(|| {
            trigger.fire(cells, ended, merging);
            cells[0].finished
        })
    }

    /// Takes over from the sessions that merged, of which there may be none.
    pub(in crate::window) fn merge<'a>(
        &mut self,
        trigger: &Node,
        sessions: impl Iterator<Item = &'a mut Self>,
        ended: bool,
    ) {
        let sessions: Sessions<'_> = sessions.map(|state| &*state.cells(trigger)).collect();
        trigger.merge(self.cells(trigger), &sessions, ended);
    }
}

type Sessions<'a> = smallvec::SmallVec<[&'a [Cell]; 2]>;

fn restart(cells: &mut [Cell]) {
    cells.fill(Cell::default());
}

/// Unlike a restart, this leaves what has finished as it is.
fn clear_counts_and_deadlines(cells: &mut [Cell]) {
    for cell in cells.iter_mut().filter(|cell| !cell.is_late()) {
        cell.progress = Progress::Nothing;
    }
}

// In each call, `cells` starts with the node's own cell and ends with that of its last descendant.
impl Node {
    fn part(&self, index: usize) -> (&Self, Range<usize>) {
        let (part, span) = &self.parts[index];
        (part, span.clone())
    }

    fn each_part(&self) -> impl Iterator<Item = (&Self, Range<usize>)> {
        (0..self.parts.len()).map(|index| self.part(index))
    }

    /// The part that a node follows for now, if it follows one at a time.
    fn turn(&self, cells: &[Cell]) -> Option<(&Self, Range<usize>)> {
        match self.kind {
            Kind::Repeatedly => Some(self.part(0)),
            Kind::EarlyLate { .. } => Some(self.part(cells[0].is_late().into())),
            Kind::Each => self.each_part().find(|(_, span)| !cells[span.start].finished),
            _ => None,
        }
    }

    fn see_events(&self, cells: &mut [Cell], events: u64, clock: Timestamp, merging: bool) {
        match self.kind {
            Kind::Count(_) => {
                cells[0].progress = Progress::Count(cells[0].count().saturating_add(events));
            }
            // A cell that was saved under another trigger may have anything else in it.
            Kind::After { delay, period, origin }
                if !matches!(cells[0].progress, Progress::Deadline(_) | Progress::Elapsed) =>
            {
                let due = clock.as_millis() + delay;
                let aligned = due + (origin.as_millis() - due).rem_euclid(period);
                // A timer at the end of time is refused.
                let deadline = aligned.min(Timestamp::MAX.as_millis() - 1);
                cells[0].progress = Progress::Deadline(Timestamp::from_millis(deadline));
            }
            _ => match self.turn(cells) {
                Some((part, span)) if !merging => {
                    part.see_events(&mut cells[span], events, clock, merging)
                }
                _ => {
                    for (part, span) in self.each_part() {
                        if self.kind != Kind::All || !cells[span.start].finished {
                            part.see_events(&mut cells[span], events, clock, merging);
                        }
                    }
                }
            },
        }
    }

    fn quiet_events(&self, cells: &[Cell]) -> u64 {
        let of_part = |(part, span): (&Self, Range<usize>)| part.quiet_events(&cells[span]);
        match (self.kind, cells[0].progress) {
            (Kind::Count(events), _) if cells[0].count() < events => events - cells[0].count() - 1,
            (Kind::After { .. }, Progress::Deadline(_) | Progress::Elapsed) => u64::MAX,
            (Kind::After { .. }, _) => 0,
            _ => match self.turn(cells) {
                Some(part) => of_part(part),
                None => self.each_part().map(of_part).min().unwrap_or(u64::MAX),
            },
        }
    }

    fn is_ready(&self, cells: &[Cell], ended: bool) -> bool {
        let satisfied = |(part, span): (&Self, Range<usize>)| {
            cells[span.start].finished || part.is_ready(&cells[span], ended)
        };
        match self.kind {
            Kind::Default | Kind::EndOfWindow => ended,
            Kind::Never => false,
            Kind::Count(events) => cells[0].count() >= events,
            Kind::After { .. } => cells[0].progress == Progress::Elapsed,
            Kind::First | Kind::OrFinally => self.each_part().any(satisfied),
            Kind::All => self.each_part().all(satisfied),
            Kind::EarlyLate { .. } if ended && !cells[0].is_late() => true,
            // An `each` has no turn left if a merge finished its last part.
            Kind::Repeatedly | Kind::Each | Kind::EarlyLate { .. } => {
                self.turn(cells).is_none_or(|(part, span)| part.is_ready(&cells[span], ended))
            }
        }
    }

    fn fire(&self, cells: &mut [Cell], ended: bool, merging: bool) {
        let fire_part = |cells: &mut [Cell], (part, span): (&Self, Range<usize>)| {
            part.fire(&mut cells[span.clone()], ended, merging);
            cells[span.start].finished
        };
        match self.kind {
            Kind::Default => {}
            Kind::Repeatedly => {
                if fire_part(cells, self.part(0)) {
                    restart(cells);
                }
            }
            Kind::Each => {
                if let Some(part) = self.turn(cells) {
                    fire_part(cells, part);
                }
                if merging {
                    clear_counts_and_deadlines(cells);
                }
                cells[0].finished = cells[self.part(self.parts.len() - 1).1.start].finished;
            }
            Kind::OrFinally => {
                let (until, span) = self.part(1);
                let firing = self.part(until.is_ready(&cells[span], ended).into());
                cells[0].finished = fire_part(cells, firing);
            }
            Kind::EarlyLate { finishes } if ended && !cells[0].is_late() => {
                restart(cells);
                cells[0] = Cell { finished: finishes, progress: Progress::Late };
            }
            Kind::EarlyLate { .. } => {
                let (_, span) = self.part(cells[0].is_late().into());
                restart(&mut cells[span]);
            }
            Kind::EndOfWindow
            | Kind::Never
            | Kind::Count(_)
            | Kind::After { .. }
            | Kind::First
            | Kind::All => {
                for (part, span) in self.each_part() {
                    if part.is_ready(&cells[span.clone()], ended) {
                        fire_part(cells, (part, span));
                    }
                }
                cells[0].finished = true;
            }
        }
    }

    fn merge(&self, cells: &mut [Cell], sessions: &[&[Cell]], ended: bool) {
        let merge_part = |cells: &mut [Cell], (part, span): (&Self, Range<usize>)| {
            let theirs: Sessions<'_> = sessions.iter().map(|all| &all[span.clone()]).collect();
            part.merge(&mut cells[span.clone()], &theirs, ended);
            cells[span.start].finished
        };
        let mut theirs = sessions.iter().map(|cells| cells[0]);
        match self.kind {
            Kind::Default | Kind::Never => {}
            Kind::EndOfWindow => cells[0].finished = ended && theirs.all(|cell| cell.finished),
            Kind::Count(_) => {
                let sum = theirs.clone().map(Cell::count).fold(0, u64::saturating_add);
                let finished = theirs.any(|cell| cell.finished);
                let progress = if finished { Progress::Nothing } else { Progress::Count(sum) };
                cells[0] = Cell { finished, progress };
            }
            Kind::After { .. } => {
                let soonest = theirs.map(|cell| cell.progress).min();
                cells[0].progress = soonest.filter(|_| !cells[0].finished).unwrap_or_default();
            }
            Kind::Repeatedly => _ = merge_part(cells, self.part(0)),
            Kind::First | Kind::OrFinally | Kind::All => {
                let finished = self.each_part().map(|part| merge_part(cells, part));
                let finished = finished.filter(|&finished| finished).count();
                let needed = if self.kind == Kind::All { self.parts.len() } else { 1 };
                cells[0].finished = finished >= needed;
            }
            Kind::Each => {
                let unfinished = self.each_part().find(|part| !merge_part(cells, part.clone()));
                cells[0].finished = unfinished.is_none();
                if let Some((_, span)) = unfinished {
                    clear_counts_and_deadlines(&mut cells[span.end..]);
                }
            }
            Kind::EarlyLate { .. } => {
                let late = ended && theirs.all(Cell::is_late);
                cells[0].progress = if late { Progress::Late } else { Progress::Nothing };
                merge_part(cells, self.part(late.into()));
            }
        }
    }
}
