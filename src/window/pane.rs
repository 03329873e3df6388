//! What is said about a pane, which is one result of one window, and the choices that shape it.

/// Where the watermark stood against a window's end when it fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Timing {
    /// The watermark has just passed its last timestamp, or the pane is the first to have all the
    /// events that came before then.
    OnTime,
    /// It fired after that.
    Late,
    /// A [trigger](super::Trigger) fired it before the watermark passed its last timestamp.
    Early,
}

/// A pane's place among those of its window.
///
/// Counting takes memory for each window, so panes are numbered only if the
/// [`Windowing`](super::Windowing) has a trigger or a setting for panes that is not the default,
/// takes retractions, or is [told to](super::Windowing::numbering_panes). A session whose bounds
/// change counts from 0 again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PaneInfo {
    /// How many panes came before it.
    pub index: u64,
    /// How many of those were not early. `None` if it is early itself.
    pub non_speculative_index: Option<u64>,
    /// Whether the window expired or closed with it. To be sure of such a pane, ask for an
    /// [empty one](EmptyPanes).
    pub is_last: bool,
    /// Whether this withdraws the pane that it describes.
    pub is_retraction: bool,
}

impl PaneInfo {
    /// Of a pane that is neither the last nor a retraction. A test can set those fields afterwards.
    ///
    /// ```
    /// use waterline::window::PaneInfo;
    ///
    /// assert!(PaneInfo::new(0, None).is_first());
    /// ```
    pub const fn new(index: u64, non_speculative_index: Option<u64>) -> Self {
        Self { index, non_speculative_index, is_last: false, is_retraction: false }
    }

    /// Whether no pane came before it.
    pub fn is_first(&self) -> bool {
        self.index == 0
    }
}

/// How a pane relates to the earlier panes of its window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulation {
    /// It has all the window's events so far. For a consumer that overwrites.
    #[default]
    Accumulating,
    /// It has only the events since the last pane. For a consumer that adds up.
    Discarding,
    /// It has all the events so far, and comes after a retraction of each pane that it replaces:
    /// the window's last, or those of the sessions that merged into it. For a consumer that groups
    /// the panes again, with a [`Net`](super::Net) aggregate.
    ///
    /// A retraction has the event time of the pane that it withdraws. The key's timer holds the
    /// output watermark so that it is never later than the allowed lateness.
    Retracting,
}

/// The event time to give a pane.
///
/// The output watermark is held there until the pane fires. So only events that were not yet behind
/// the watermark count, and a pane with none has its window's last timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimestampCombiner {
    /// The window's last timestamp.
    #[default]
    EndOfWindow,
    /// The earliest timestamp among the events since the last pane.
    Earliest,
    /// The latest timestamp among the events since the last pane.
    Latest,
}

/// Which panes come out even if no event has joined since the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EmptyPanes {
    /// None of them.
    Never,
    /// The on-time pane, if the trigger fires then. Beam's default too.
    #[default]
    OnTime,
    /// The last pane, when the window expires or closes.
    Last,
    /// Both.
    OnTimeAndLast,
}

impl EmptyPanes {
    pub(super) fn on_time(self) -> bool {
        matches!(self, Self::OnTime | Self::OnTimeAndLast)
    }

    pub(super) fn last(self) -> bool {
        matches!(self, Self::Last | Self::OnTimeAndLast)
    }
}
