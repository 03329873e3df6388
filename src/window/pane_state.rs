//! What one window remembers between its panes.

#[cfg(feature = "recovery")]
use super::pieces::Piece;
use super::pieces::Pieces;
use super::rules::Rules;
use super::standing::{Standing, StandingPanes};
use super::trigger::TriggerState;
use super::{Accumulation, Arrival, Effect, PaneInfo, TimestampCombiner, Timing, Window};
use crate::Timestamp;

#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(crate) struct PaneState<W, A> {
    trigger: TriggerState,
    /// Whether an event has joined since the last firing.
    changed: bool,
    /// Events less retractions. The events of a shared slice count as one.
    net_events: i64,
    /// The event time of the next pane, if an on-time event has set one. It is a hold too.
    timestamp: Option<Timestamp>,
    /// The hold for what will be late: late events, a promised last pane and retractions.
    late_hold: Option<Timestamp>,
    panes: u64,
    non_speculative_panes: u64,
    /// When discarding, what the accumulator starts again from. A timer has no aggregate to ask.
    empty: Vec<A>,
    /// When retracting, the panes that the next one replaces.
    standing: StandingPanes<W, A>,
    /// In a session that takes retractions, its events in order of timestamp.
    pub(super) pieces: Pieces<A>,
}

/// The times by which a window's state is filed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waits {
    /// Where it holds the output watermark.
    pub(crate) hold: Option<Timestamp>,
    /// The processing time that its trigger waits for.
    pub(crate) deadline: Option<Timestamp>,
}

/// Where the watermark stands when a window asks its trigger.
#[derive(Clone, Copy)]
pub(crate) struct Phase {
    pub(crate) has_ended: bool,
    /// It has only just ended, or merged from a session that owed an on-time pane.
    pub(crate) is_on_time: bool,
    pub(crate) has_expired: bool,
}

/// A pane that is to come out.
#[derive(Clone, Copy)]
pub(crate) struct Firing {
    timing: Timing,
    /// The window expires or closes with it.
    pub(crate) is_last: bool,
}

fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

impl<W, A> Default for PaneState<W, A> {
    fn default() -> Self {
        Self {
            trigger: TriggerState::default(),
            changed: false,
            net_events: 0,
            timestamp: None,
            late_hold: None,
            panes: 0,
            non_speculative_panes: 0,
            empty: Vec::new(),
            standing: StandingPanes::default(),
            pieces: Pieces::default(),
        }
    }
}

impl<W, A> PaneState<W, A> {
    pub(crate) fn hold(&self) -> Option<Timestamp> {
        earlier(self.timestamp, self.late_hold)
    }

    pub(crate) fn waits(&self) -> Waits {
        Waits { hold: self.hold(), deadline: self.trigger.deadline() }
    }

    pub(super) fn net_events(&self) -> i64 {
        self.net_events
    }

    /// Converts every accumulator in the state of `window`.
    #[cfg(feature = "recovery")]
    pub(crate) fn convert<B>(
        mut self,
        window: &W,
        convert: impl Fn(&W, A) -> B,
    ) -> PaneState<W, B> {
        let standing = |Standing { window, accumulator, timing, at, info }| {
            let accumulator = convert(&window, accumulator);
            Standing { window, accumulator, timing, at, info }
        };
        let piece = |Piece { at, net_events, accumulator }| Piece {
            at,
            net_events,
            accumulator: convert(window, accumulator),
        };
        PaneState {
            trigger: self.trigger,
            changed: self.changed,
            net_events: self.net_events,
            timestamp: self.timestamp,
            late_hold: self.late_hold,
            panes: self.panes,
            non_speculative_panes: self.non_speculative_panes,
            empty: self.empty.into_iter().map(|empty| convert(window, empty)).collect(),
            standing: self.standing.drain().map(standing).collect(),
            pieces: self.pieces.into_values().map(piece).collect(),
        }
    }

    /// Whether it has on-time events that no pane has had.
    pub(super) fn owes_on_time_pane(&self) -> bool {
        self.timestamp.is_some()
    }
}

impl<W: Window, A: Clone> PaneState<W, A> {
    /// The state of a window that has had none, and so has fired as under the default trigger.
    pub(crate) fn implied(rules: &Rules, window: &W, accumulator: &A, ended: bool) -> Self {
        let mut state = Self { changed: true, net_events: 1, ..Self::default() };
        if ended {
            let reported = &mut |_: Effect<'_, W, A>| {};
            let firing = Firing { timing: Timing::OnTime, is_last: false };
            state.fire(rules, window, &mut accumulator.clone(), firing, reported);
        } else {
            state.timestamp = Some(window.max_timestamp());
        }
        state
    }

    /// The state of the session that `parts` merge into.
    pub(super) fn merged(rules: &Rules, window: &W, parts: &mut [(W, Self)], ended: bool) -> Self {
        let mut state = Self::default();
        if let Some((_, same)) = parts.iter().find(|(bounds, _)| bounds == window) {
            state.trigger = same.trigger.clone();
            (state.panes, state.non_speculative_panes) = (same.panes, same.non_speculative_panes);
            state.late_hold = same.late_hold;
        }
        let triggers = parts.iter_mut().map(|(_, part)| &mut part.trigger);
        state.trigger.merge(&rules.trigger, triggers, ended);
        for (_, part) in parts {
            state.changed |= part.changed;
            state.net_events = state.net_events.saturating_add(part.net_events);
            state.standing.append(std::mem::take(&mut part.standing));
            state.pieces.absorb(std::mem::take(&mut part.pieces));
            if let Some(at) = part.timestamp
                && rules.combiner != TimestampCombiner::EndOfWindow
            {
                state.combine(rules, at);
            }
        }
        state.hold_for_retractions(rules);
        state
    }

    /// The state of a session that ends with `last`, and is what `pieces` leave of this one.
    pub(super) fn part(
        &mut self,
        rules: &Rules,
        last: Timestamp,
        pieces: Pieces<A>,
        net_events: i64,
        watermark: Timestamp,
    ) -> Self {
        let mut part = Self { empty: self.empty.clone(), ..Self::default() };
        part.trigger.merge(&rules.trigger, [&mut self.trigger].into_iter(), last < watermark);
        // Only these can give the pane its time or its hold.
        let telling = [
            pieces.first_from(Timestamp::MIN),
            pieces.first_from(watermark),
            pieces.last_before(Timestamp::MAX),
        ];
        for at in telling.into_iter().flatten() {
            part.on_events(rules, last, at, 0, watermark);
        }
        Self { pieces, net_events, ..part }
    }

    /// Readies a window to discard its panes, if it is to. If it was not ready, and so could not
    /// discard its last one, this returns what its accumulator should be.
    pub(crate) fn keep_empty(&mut self, rules: &Rules, empty: impl FnOnce() -> A) -> Option<&A> {
        if rules.accumulation != Accumulation::Discarding || !self.empty.is_empty() {
            return None;
        }
        self.empty = vec![empty()];
        self.empty.first().filter(|_| !self.changed)
    }

    /// Notes `events` with timestamp `at`, of which a retraction counts as minus one.
    fn on_events(
        &mut self,
        rules: &Rules,
        last: Timestamp,
        at: Timestamp,
        events: i64,
        watermark: Timestamp,
    ) {
        self.changed = true;
        self.net_events = self.net_events.saturating_add(events);
        let at = if rules.combiner == TimestampCombiner::EndOfWindow { last } else { at };
        // The output watermark has not passed the input watermark, nor what is held already.
        if watermark <= last && earlier(Some(watermark), self.timestamp) <= Some(at) {
            self.combine(rules, at);
        } else {
            self.late_hold = earlier(self.late_hold, Some(rules.lateness.after(last)));
        }
    }

    /// Shows it and its trigger an event with timestamp `at`, which is about to be added to the window
    /// that ends with `last`.
    pub(crate) fn on_event(
        &mut self,
        rules: &Rules,
        last: Timestamp,
        at: Timestamp,
        is_retraction: bool,
        arrival: Arrival,
        merging: bool,
    ) {
        self.on_events(rules, last, at, if is_retraction { -1 } else { 1 }, arrival.horizon());
        self.trigger.on_events(&rules.trigger, 1, arrival.clock, merging);
    }

    /// How many more events it need not see as they come, if the window never merges and they are
    /// neither late for it nor retractions. They can be shown [afterwards](Self::on_quiet_events).
    pub(crate) fn quiet_events(&mut self, rules: &Rules) -> u32 {
        if rules.combiner != TimestampCombiner::EndOfWindow {
            return 0;
        }
        u32::try_from(self.trigger.quiet_events(&rules.trigger)).unwrap_or(u32::MAX)
    }

    pub(crate) fn on_quiet_events(&mut self, rules: &Rules, last: Timestamp, events: u32) {
        if events > 0 {
            self.on_events(rules, last, last, events.into(), Timestamp::MIN);
            self.trigger.on_events(&rules.trigger, events.into(), Timestamp::MIN, false);
        }
    }

    pub(crate) fn on_clock(&mut self, clock: Timestamp) {
        self.trigger.on_clock(clock);
    }

    /// If the trigger is ready or the window has expired, says how it must now [`fire`](Self::fire).
    pub(crate) fn ask_trigger(
        &mut self,
        rules: &Rules,
        phase: Phase,
        merging: bool,
    ) -> Option<Firing> {
        let is_last =
            phase.has_expired || self.trigger.try_fire(&rules.trigger, phase.has_ended, merging)?;
        let timing = match phase.has_ended {
            false => Timing::Early,
            true if phase.is_on_time || self.owes_on_time_pane() => Timing::OnTime,
            true => Timing::Late,
        };
        Some(Firing { timing, is_last })
    }

    /// Reports the pane, if there is one to report, and starts on the next.
    pub(crate) fn fire(
        &mut self,
        rules: &Rules,
        window: &W,
        accumulator: &mut A,
        Firing { timing, is_last }: Firing,
        report: &mut dyn FnMut(Effect<'_, W, A>),
    ) {
        let at = self.timestamp.take().unwrap_or(window.max_timestamp());
        let promised = timing == Timing::OnTime && rules.empty_panes.on_time()
            || is_last && rules.empty_panes.last();
        let can_be_empty = rules.accumulation != Accumulation::Discarding || !self.empty.is_empty();
        if std::mem::take(&mut self.changed) || promised && can_be_empty {
            self.retract_standing(report);
            // With all its events retracted it has no result, but may have one to overwrite.
            let retracts = rules.accumulation == Accumulation::Retracting;
            if self.net_events > 0 || self.panes > 0 && !retracts {
                let info = self.number(timing, is_last);
                report(Effect::Fired { window, accumulator, timing, at, info: Some(info) });
                if retracts && !is_last {
                    let (window, accumulator) = (window.clone(), accumulator.clone());
                    self.standing.push(Standing { window, accumulator, timing, at, info });
                }
            }
        }
        if let (Accumulation::Discarding, [empty]) = (rules.accumulation, &self.empty[..]) {
            *accumulator = empty.clone();
        }
        let expiry = rules.lateness.after(window.max_timestamp());
        self.late_hold = rules.empty_panes.last().then_some(expiry);
        self.hold_for_retractions(rules);
    }

    pub(super) fn retract_standing(&mut self, report: &mut dyn FnMut(Effect<'_, W, A>)) {
        for Standing { window, accumulator, timing, at, mut info } in self.standing.drain() {
            let (window, accumulator) = (&window, &accumulator);
            info.is_retraction = true;
            report(Effect::Retracted { window, accumulator, timing, at, info });
        }
    }

    fn number(&mut self, timing: Timing, is_last: bool) -> PaneInfo {
        let next = |count: &mut u64| std::mem::replace(count, count.saturating_add(1));
        let non_speculative_index =
            (timing != Timing::Early).then(|| next(&mut self.non_speculative_panes));
        let index = next(&mut self.panes);
        PaneInfo { index, non_speculative_index, is_last, is_retraction: false }
    }

    fn combine(&mut self, rules: &Rules, at: Timestamp) {
        self.timestamp = match rules.combiner {
            TimestampCombiner::Earliest => earlier(self.timestamp, Some(at)),
            _ => self.timestamp.max(Some(at)),
        };
    }

    /// A consumer with the same lateness then still has each pane's window when it is retracted,
    /// however long a session goes on growing.
    fn hold_for_retractions(&mut self, rules: &Rules) {
        let earliest = self.standing.earliest().map(|at| rules.lateness.after(at));
        self.late_hold = earlier(self.late_hold, earliest);
    }
}
