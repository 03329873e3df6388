//! What `run` says on standard error when it has ended.

use super::reading::Seen;
use crate::text::{self, percent, share};

/// What the window step counted.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub on_time_rows: u64,
    pub late_rows: u64,
    pub dropped: u64,
    pub unassigned: u64,
}

/// Counts are plain digits here, for whoever searches a job's log for them.
pub fn lines(Seen { events, behind, notes }: Seen, counts: Counts) -> Vec<String> {
    let Counts { on_time_rows, late_rows, dropped, unassigned } = counts;
    let plain = |count, noun| text::counted(count, noun).replace(',', "");
    let of_all = |count| format!("{count} ({})", percent(share(count, events)));
    let again =
        if late_rows > 0 { format!(" ({late_rows} from late events)") } else { String::new() };
    let mut lines = vec![
        format!(
            "Read {} and wrote {}{again}.",
            plain(events, "event"),
            plain(on_time_rows + late_rows, "row")
        ),
        format!(
            "Found {} behind the watermark and dropped {} as too late.",
            of_all(behind),
            of_all(dropped)
        ),
    ];
    if unassigned > 0 {
        lines.push(format!("{} fell between windows.", plain(unassigned, "event")));
    }
    [lines, notes].concat()
}
