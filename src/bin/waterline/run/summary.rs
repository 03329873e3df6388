//! What `run` says on standard error when it has ended.

use std::sync::Arc;

use itertools::Itertools;

use super::record::Row;
use super::source::Seen;
use crate::failure::{Failure, Result, note};
use crate::plot::Point;
use crate::text::{percent, plainly_counted, share};

/// How many rows there were, and how many of them were of each unusual kind.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Written {
    pub all: u64,
    pub late: u64,
    pub early: u64,
    pub withdrawn: u64,
}

/// All that happened, which only the demo keeps.
#[derive(Clone, Default)]
pub struct History {
    /// Each event, and how many rows came before it.
    pub points: Vec<(Point, usize)>,
    pub rows: Vec<Arc<Row>>,
}

#[derive(Clone)]
pub struct Summary {
    pub seen: Seen,
    pub rows: Written,
    pub dropped: u64,
    pub unassigned: u64,
    pub interrupted: bool,
    pub history: Option<History>,
}

impl Summary {
    pub fn print(self) -> Result<()> {
        let Self { seen: Seen { events, behind, notes }, rows, dropped, unassigned, .. } = self;
        let kinds = [rows.late, rows.early, rows.withdrawn].into_iter();
        let kinds = kinds.zip(["from late events", "early", "to withdraw another"]);
        let kinds = kinds.filter(|it| it.0 > 0).map(|(n, kind)| format!("{n} {kind}")).join(", ");
        let kinds = if kinds.is_empty() { kinds } else { format!(" ({kinds})") };
        let (read, wrote) = (plainly_counted(events, "event"), plainly_counted(rows.all, "row"));
        note(format_args!("Read {read} and wrote {wrote}{kinds}."));
        let [behind, dropped] =
            [behind, dropped].map(|n| format!("{n} ({})", percent(share(n, events))));
        note(format_args!(
            "Found {behind} behind the watermark and dropped {dropped} as too late."
        ));
        if unassigned > 0 {
            note(format_args!("{} fell between windows.", plainly_counted(unassigned, "event")));
        }
        notes.into_iter().for_each(note);
        if self.interrupted { Err(Failure::Interrupted) } else { Ok(()) }
    }
}
