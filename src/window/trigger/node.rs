//! A checked trigger as a tree, and what can be told from its shape.

use std::fmt;
use std::ops::Range;

use crate::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Default,
    EndOfWindow,
    Never,
    Count(u64),
    After {
        delay: i64,
        period: i64,
        origin: Timestamp,
    },
    First,
    All,
    Repeatedly,
    Each,
    OrFinally,
    /// Its two parts are the early and the late trigger.
    EarlyLate {
        finishes: bool,
    },
}

/// A trigger and its parts. A window keeps one cell for each node, in preorder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::window) struct Node {
    pub(super) kind: Kind,
    /// Each with where its cells are among this node's.
    pub(super) parts: Vec<(Node, Range<usize>)>,
}

impl Default for Node {
    fn default() -> Self {
        Self::new(Kind::Default, Vec::new())
    }
}

impl Node {
    pub(super) fn new(kind: Kind, parts: Vec<Self>) -> Self {
        let mut node = Self { kind, parts: Vec::with_capacity(parts.len()) };
        for part in parts {
            let cells = node.cells()..node.cells() + part.cells();
            node.parts.push((part, cells));
        }
        node
    }

    pub(super) fn cells(&self) -> usize {
        self.parts.last().map_or(1, |(_, cells)| cells.end)
    }

    fn any_part(&self, test: fn(&Self) -> bool) -> bool {
        self.parts.iter().any(|(part, _)| test(part))
    }

    pub(in crate::window) fn may_finish(&self) -> bool {
        match self.kind {
            Kind::Default | Kind::Never | Kind::Repeatedly => false,
            Kind::EndOfWindow | Kind::Count(_) | Kind::After { .. } => true,
            Kind::First | Kind::All => true,
            Kind::Each => self.parts.iter().all(|(part, _)| part.may_finish()),
            Kind::OrFinally => self.any_part(Self::may_finish),
            Kind::EarlyLate { finishes } => finishes,
        }
    }

    /// Whether it fires at the window's end whatever it has seen, and goes on.
    pub(in crate::window) fn always_fires_at_end(&self) -> bool {
        matches!(self.kind, Kind::Default | Kind::EarlyLate { finishes: false })
    }

    pub(in crate::window) fn needs_clock(&self) -> bool {
        matches!(self.kind, Kind::After { .. }) || self.any_part(Self::needs_clock)
    }

    /// Whether it counts events before the window's end.
    pub(in crate::window) fn counts_early(&self) -> bool {
        match self.kind {
            Kind::Count(_) => true,
            Kind::EarlyLate { .. } => self.parts[0].0.counts_early(),
            _ => self.any_part(Self::counts_early),
        }
    }

    /// Whether it might fire before the window's end.
    #[cfg(not(waterline_loom))]
    pub(in crate::window) fn may_fire_early(&self) -> bool {
        match self.kind {
            Kind::Count(_) | Kind::After { .. } => true,
            Kind::EarlyLate { .. } => self.parts[0].0.may_fire_early(),
            _ => self.any_part(Self::may_fire_early),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts.iter().map(|(part, _)| part.to_string()).collect();
        match self.kind {
            Kind::Default => write!(f, "at_watermark()"),
            Kind::EndOfWindow => write!(f, "end_of_window()"),
            Kind::Never => write!(f, "never()"),
            Kind::Count(events) => write!(f, "count({events})"),
            Kind::After { delay, period: 1, .. } => write!(f, "after({delay} ms)"),
            Kind::After { delay, period, .. } => {
                write!(f, "after_aligned({delay} ms, {period} ms)")
            }
            Kind::First => write!(f, "first({})", parts.join(", ")),
            Kind::All => write!(f, "all({})", parts.join(", ")),
            Kind::Repeatedly => write!(f, "repeatedly({})", parts[0]),
            Kind::Each => write!(f, "each({})", parts.join(", ")),
            Kind::OrFinally => write!(f, "{}.or_finally({})", parts[0], parts[1]),
            Kind::EarlyLate { finishes: true } => {
                write!(f, "at_watermark().early({}).then_finish()", parts[0])
            }
            Kind::EarlyLate { .. } => {
                write!(f, "at_watermark().early({}).late({})", parts[0], parts[1])
            }
        }
    }
}
