//! Sessions over a stream with retractions. Withdrawing an event can shrink its session or cut it
//! in two, so such a session also keeps an accumulator for each timestamp.
//!
//! Only a cut looks at all of them. Anything else costs a logarithm of their number.

use super::firing::Tracked;
use super::kinds::ByEnd;
use super::pieces::Pieces;
use super::{Aggregate, Assigner, Effect, Window};
use crate::Timestamp;

/// What retractions have done to a session's bounds.
pub(super) enum Damage<W> {
    Nothing,
    /// It is still one session, and its accumulator is right.
    ShrunkTo(W),
    /// It must be worked out again from its pieces.
    Broken,
}

impl<W: Window, A: Clone> Tracked<'_, W, A> {
    /// Files events that a session has taken under their timestamps.
    pub(super) fn note_pieces<'e, E: ?Sized + 'e>(
        &mut self,
        assigner: &impl Assigner<Window = W>,
        aggregate: &impl Aggregate<E, Accumulator = A>,
        key: &ByEnd<W>,
        events: impl Iterator<Item = (&'e E, Timestamp)> + Clone,
    ) -> Damage<W> {
        let Some(table) = &mut self.open.panes else { return Damage::Nothing };
        table.update(key, |state| {
            for (event, at) in events.clone() {
                let piece = state.pieces.get_or_open(at, || aggregate.empty());
                let change = if aggregate.is_retraction(event) { -1 } else { 1 };
                piece.net_events = piece.net_events.saturating_add(change);
                aggregate.add(&mut piece.accumulator, event);
            }
            let mut damage = Damage::Nothing;
            for (_, at) in events {
                let Some(piece) = state.pieces.remove_if_withdrawn(at) else { continue };
                if piece.net_events < 0 || matches!(damage, Damage::Broken) {
                    damage = Damage::Broken;
                } else if let Some(window) = bounds_without(assigner, &state.pieces, at) {
                    damage =
                        if window == key.0 { Damage::Nothing } else { Damage::ShrunkTo(window) };
                } else {
                    damage = Damage::Broken;
                }
            }
            damage
        })
    }

    /// Replaces a session by those that its remaining events make, and returns them.
    pub(super) fn split<E: ?Sized>(
        &mut self,
        assigner: &impl Assigner<Window = W>,
        aggregate: &impl Aggregate<E, Accumulator = A>,
        key: &ByEnd<W>,
        damage: Damage<W>,
    ) -> Vec<ByEnd<W>> {
        let Self { rules, open, report, .. } = self;
        let Some(table) = &mut open.panes else { return Vec::new() };
        let (shrunk, cut) = match damage {
            Damage::Nothing => return vec![key.clone()],
            Damage::ShrunkTo(window) => (Some(ByEnd(window)), Vec::new()),
            Damage::Broken => (None, table.update(key, |state| sessions(assigner, &state.pieces))),
        };
        if matches!(&cut[..], [(only, _)] if only == key) {
            return vec![key.clone()];
        }
        let (Some(mut whole), Some(accumulator)) = (table.remove(key), open.windows.remove(key))
        else {
            return Vec::new();
        };
        whole.retract_standing(*report);

        let pieces = std::mem::take(&mut whole.pieces);
        let mut parts = Vec::new();
        if let Some(session) = shrunk {
            parts.push((session, accumulator, whole.net_events(), pieces));
        } else {
            let mut rest = pieces.into_values();
            for (session, length) in cut {
                let pieces: Pieces<A> = rest.by_ref().take(length).collect();
                let (mut accumulator, mut net_events) = (aggregate.empty(), 0_i64);
                for piece in pieces.iter() {
                    aggregate.merge(&mut accumulator, piece.accumulator.clone());
                    net_events = net_events.saturating_add(piece.net_events);
                }
                parts.push((session, accumulator, net_events, pieces));
            }
        }
        if parts.is_empty() {
            report(Effect::Expired(&key.0));
        }
        let mut left = Vec::new();
        for (session, accumulator, net_events, pieces) in parts {
            let part = whole.part(rules, session.last(), pieces, net_events, open.watermark);
            table.closed.remove(&session);
            table.update(&session, |state| *state = part);
            open.windows.insert(session.clone(), accumulator);
            report(Effect::Split { from: &key.0, into: &session.0 });
            left.push(session);
        }
        left
    }
}

/// The session that `pieces` make now that the one at `removed` has gone, if they still make one
/// and the assigner can tell its bounds from its ends.
fn bounds_without<S: Assigner, A>(
    assigner: &S,
    pieces: &Pieces<A>,
    removed: Timestamp,
) -> Option<S::Window> {
    let own = |at| assigner.assign(at).next();
    if let Some(before) = pieces.last_before(removed)
        && let Some(after) = pieces.first_from(removed)
    {
        assigner.merge(&own(before)?, &own(after)?)?;
    }
    let (first, last) = (pieces.iter().next()?, pieces.iter().next_back()?);
    assigner.span(&own(first.at)?, &own(last.at)?)
}

/// The sessions that `pieces` make, each with how many of them it has.
fn sessions<S: Assigner, A>(assigner: &S, pieces: &Pieces<A>) -> Vec<(ByEnd<S::Window>, usize)> {
    let mut sessions: Vec<(ByEnd<S::Window>, usize)> = Vec::new();
    for window in pieces.iter().filter_map(|piece| assigner.assign(piece.at).next()) {
        let (mut window, mut length) = (window, 1);
        while let Some((earlier, earlier_length)) = sessions.last()
            && let Some(both) = assigner.merge(&window, &earlier.0)
        {
            (window, length) = (both, length + earlier_length);
            sessions.pop();
        }
        sessions.push((ByEnd(window), length));
    }
    sessions
}
