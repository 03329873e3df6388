//! What goes wrong when one window reads the panes of another, and what keeps it right.

use std::time::Duration;

use super::lateness::AllowedLateness;
use super::{Accumulation, Aggregate, Assigner, Windowing};

/// How a window's panes can overlap, for a window that reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Overlap {
    /// Each event is in one pane, which can be up to this late.
    Disjoint(Duration),
    /// One event can be in several panes.
    Repeats,
    /// Panes can be retracted, up to this late.
    Retracts(Duration),
    /// Panes can be retracted, and a step on the way drops the retractions that are late.
    LosesRetractions,
}

impl Overlap {
    /// What is left after a step that drops every late event.
    pub(crate) fn without_late_panes(self) -> Self {
        match self {
            Self::Retracts(lateness) if !lateness.is_zero() => Self::LosesRetractions,
            other => other,
        }
    }
}

impl<S: Assigner, G> Windowing<S, G> {
    /// Whether a window can have more than one pane.
    pub(crate) fn fires_again(&self) -> bool {
        !self.rules.lateness.length().is_zero() || self.rules.trigger.may_fire_early()
    }

    /// `None` if each window has just one pane.
    pub(crate) fn overlap(&self) -> Option<Overlap> {
        let lateness = self.rules.lateness.length();
        match self.rules.accumulation {
            Accumulation::Retracting => Some(Overlap::Retracts(lateness)),
            Accumulation::Accumulating => self.fires_again().then_some(Overlap::Repeats),
            Accumulation::Discarding => Some(Overlap::Disjoint(lateness)),
        }
    }

    /// Gets ready for panes with that `overlap`. If the result may still differ from a batch
    /// computation, the error says how, as the rest of a sentence about the window that makes them.
    pub(crate) fn follow<E>(&mut self, overlap: Overlap) -> Result<(), &'static str>
    where
        G: Aggregate<E>,
    {
        if let Overlap::Disjoint(lateness) | Overlap::Retracts(lateness) = overlap {
            self.rules.lateness = AllowedLateness::new(lateness.max(self.rules.lateness.length()));
        }
        if self.rules.allows_recounting {
            return Ok(());
        }
        match overlap {
            Overlap::Disjoint(_) => Ok(()),
            Overlap::Repeats => Err(
                "can fire again with all its events so far, which are then counted again; give it \
                 `Accumulation::Retracting` and this window a `Net` aggregate, or give it \
                 `Accumulation::Discarding` if its results add up",
            ),
            Overlap::LosesRetractions => Err(
                "retracts panes late, and a join or sort between the two drops what is late; give it \
                 no allowed lateness, or put that step before it",
            ),
            Overlap::Retracts(_) if !self.aggregate.takes_retractions() => Err(
                "retracts panes, and this window adds the retractions too; put its aggregate in `Net`",
            ),
            Overlap::Retracts(_) if self.rules.accumulation == Accumulation::Discarding => Err(
                "retracts panes that this window may have discarded; let it accumulate or retract",
            ),
            Overlap::Retracts(_) if self.assigner.merges() && self.rules.trigger.may_finish() => {
                Err(
                    "retracts panes from sessions that may have closed; use a trigger that cannot finish",
                )
            }
            Overlap::Retracts(_) => Ok(()),
        }
    }
}
