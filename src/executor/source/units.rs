//! Notices a partition whose timestamps are micro- or nanoseconds taken for milliseconds.

use crate::Timestamp;

/// The end of the year 9999. Microseconds since 1978 are beyond it.
pub(crate) const LATEST_PLAUSIBLE: Timestamp = Timestamp::from_millis(253_402_300_799_999);

/// How many implausible times in a row show the unit to be wrong, as a partition's first events and
/// after plausible ones. Fewer may be bad timestamps, which must not stop a job.
const AT_THE_START: u32 = 2;
const LATER: u32 = 16;

/// How many more implausible times in a row it takes to refuse a partition.
pub(super) struct UnitCheck {
    left: u32,
}

impl UnitCheck {
    pub(super) fn new(has_had_events: bool) -> Self {
        Self { left: if has_had_events { LATER } else { AT_THE_START } }
    }

    #[inline(always)]
    pub(super) fn see_plausible(&mut self) {
        self.left = LATER;
    }

    /// Says whether the unit must be wrong.
    pub(super) fn see_implausible(&mut self) -> bool {
        self.left = self.left.saturating_sub(1);
        self.left == 0
    }
}
