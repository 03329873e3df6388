//! How many more records one sender may send. Two things limit it.
//!
//! **Credits** bound the records that wait at receivers. The sender follows its records with a
//! ticket for every worker, and each returns it once its job has processed all that had reached it.
//! Tickets travel beside the records, so operators on the way may drop records or make more.
//!
//! **The lead** bounds the windows that stay open because another sender is behind. It counts the
//! records sent at times between the slowest sender's watermark and our own, both excluded. The
//! slowest sender thus has no lead and never waits for the frontier, however long its bound is.

use std::collections::VecDeque;

/// Records that may be sent beyond the last ticket that every worker has returned.
pub(super) const CREDITS: u64 = 1 << 15;
const RECORDS_PER_TICKET: u64 = CREDITS / 4;
const LONGEST_LEAD: u64 = 1 << 18;

#[derive(Debug)]
pub(super) struct Ledger {
    sent: u64,
    /// A ticket is the value that `sent` had.
    last_ticket: u64,
    /// The last ticket from each worker.
    returned: Vec<u64>,
    /// Our watermark, and the value that `sent` had when it came.
    current: (i64, u64),
    /// Earlier watermarks that are ahead of `slowest`, and how many records were sent at each.
    ahead: VecDeque<(i64, u64)>,
    lead: u64,
    slowest: i64,
}

impl Ledger {
    pub(super) fn new(workers: usize) -> Self {
        Self {
            sent: 0,
            last_ticket: 0,
            returned: vec![0; workers],
            current: (i64::MIN, 0),
            ahead: VecDeque::new(),
            lead: 0,
            slowest: i64::MIN,
        }
    }

    /// Returns the ticket to send after these records, if one is due.
    pub(super) fn send(&mut self, records: usize) -> Option<u64> {
        self.sent += records as u64;
        (self.sent - self.last_ticket >= RECORDS_PER_TICKET).then(|| {
            self.last_ticket = self.sent;
            self.sent
        })
    }

    pub(super) fn ticket_returned(&mut self, worker: usize, ticket: u64) {
        self.returned[worker] = ticket;
    }

    pub(super) fn advance(&mut self, watermark: i64) {
        let (time, since) = self.current;
        if watermark > time {
            self.current = (watermark, self.sent);
            if time > self.slowest && self.sent > since {
                self.ahead.push_back((time, self.sent - since));
                self.lead += self.sent - since;
            }
        }
    }

    /// Takes the least of all senders' watermarks.
    pub(super) fn set_slowest(&mut self, slowest: i64) {
        self.slowest = slowest;
        while let Some((_, records)) = self.ahead.pop_front_if(|(time, _)| *time <= slowest) {
            self.lead -= records;
        }
    }

    pub(super) fn allowance(&self) -> u64 {
        let unpaid = self.returned.iter().min().map_or(0, |returned| self.sent - returned);
        CREDITS.saturating_sub(unpaid).min(LONGEST_LEAD.saturating_sub(self.lead))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends `records` to one worker that keeps up.
    fn send_paid(ledger: &mut Ledger, records: u64) {
        let ticket = ledger.send(records as usize).unwrap();
        ledger.ticket_returned(0, ticket);
    }

    #[test]
    fn credits_come_back_with_the_slowest_worker() {
        let mut ledger = Ledger::new(2);
        assert_eq!(ledger.send(1), None);
        send_paid(&mut ledger, CREDITS);
        assert_eq!(ledger.allowance(), 0);
        ledger.ticket_returned(1, CREDITS + 1);
        assert_eq!(ledger.allowance(), CREDITS);
    }

    #[test]
    fn a_watermark_that_stands_still_makes_no_lead() {
        let mut ledger = Ledger::new(1);
        ledger.advance(10);
        send_paid(&mut ledger, 10 * LONGEST_LEAD);
        ledger.advance(10);
        assert_eq!(ledger.allowance(), CREDITS);
    }

    #[test]
    fn a_sender_far_ahead_waits_until_the_slowest_catches_up() {
        let mut ledger = Ledger::new(1);
        ledger.advance(10);
        send_paid(&mut ledger, LONGEST_LEAD);
        ledger.advance(20);
        ledger.set_slowest(9);
        assert_eq!(ledger.allowance(), 0);
        ledger.set_slowest(10);
        assert_eq!(ledger.allowance(), CREDITS);
    }
}
