//! An aggregate over a stream with retractions.

use super::{Aggregate, Retract};

/// Applies an aggregate to a stream in which some events withdraw earlier ones, such as the panes
/// of a [retracting](crate::window::Accumulation::Retracting) window. The result is that of the
/// events which still stand.
///
/// Its own windows must not discard their panes. If they are sessions, they keep an accumulator for
/// each timestamp, so that a retraction can shrink or split them.
///
/// ```
/// use waterline::window::{Aggregate, Net, TopN};
///
/// let best = Net::new(TopN::new(1, |&(score, _): &(u32, bool)| score), |&(_, undo)| undo);
/// let mut top = best.empty();
/// for change in [(3, false), (9, false), (9, true)] {
///     best.add(&mut top, &change);
/// }
/// assert!(top.iter().eq([&3]));
/// ```
#[derive(Clone, Copy)]
pub struct Net<G, F> {
    aggregate: G,
    is_retraction: F,
}

impl<G, F> Net<G, F> {
    /// Retracts the events of which `is_retraction` holds, and adds the others. For panes, pass
    /// `Pane::is_retraction`.
    pub fn new<E: ?Sized>(aggregate: G, is_retraction: F) -> Self
    where
        G: Retract<E>,
        F: Fn(&E) -> bool,
    {
        Self { aggregate, is_retraction }
    }
}

impl<E: ?Sized, G: Retract<E>, F: Fn(&E) -> bool> Aggregate<E> for Net<G, F> {
    type Accumulator = G::Accumulator;

    fn empty(&self) -> G::Accumulator {
        self.aggregate.empty_retractable()
    }

    fn add(&self, accumulator: &mut G::Accumulator, event: &E) {
        if self.is_retraction(event) {
            self.aggregate.retract(accumulator, event);
        } else {
            self.aggregate.add(accumulator, event);
        }
    }

    fn merge(&self, accumulator: &mut G::Accumulator, later: G::Accumulator) {
        self.aggregate.merge(accumulator, later);
    }

    fn takes_retractions(&self) -> bool {
        true
    }

    fn is_retraction(&self, event: &E) -> bool {
        (self.is_retraction)(event)
    }

    fn describe(&self) -> String {
        format!("Net({})", self.aggregate.describe())
    }
}
