//! A key's watermarks during one call.

use crate::Timestamp;

#[derive(Clone, Copy)]
pub(super) struct Watermarks {
    /// The key's input watermark.
    pub(super) input: Timestamp,
    /// That, or what the call's event carries if that is later.
    pub(super) judged_by: Timestamp,
    /// The key's when the call began.
    pub(super) restraint: Timestamp,
    /// The time of the call's event, if it is late and only timers that its own watermark has passed
    /// could excuse that. On a stream with no order, whether those have run depends on timing, so an
    /// output at this time is late either way. Otherwise it is the end of time.
    pub(super) stays_late: Timestamp,
}

impl Watermarks {
    #[inline(always)]
    pub(super) fn output(&self) -> Timestamp {
        self.judged_by.min(self.restraint)
    }

    /// What an output with timestamp `at` carries.
    #[inline(always)]
    pub(super) fn carried_at(&self, at: Timestamp) -> Timestamp {
        if at == self.stays_late && at < Timestamp::MAX { self.judged_by } else { self.output() }
    }
}
