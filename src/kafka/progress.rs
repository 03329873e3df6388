//! Whether a partition lags, has caught up or is idle. There is no clock or client here.
//!
//! A consumer that gets no records cannot tell a silent partition from a lost connection, and an
//! end-of-partition event comes only once. So a partition lags unless the broker has lately given an
//! end offset that the reader has reached. It is idle only if it has caught up, and has had no event
//! for longer than the idle timeout, during which the broker answered each time it was asked. Records
//! that make no event, such as tombstones, do not break that silence.

use std::time::Duration;

use super::position::{Position, RecordId};
use crate::Timestamp;

/// How a partition stands with its broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It has unread records or an open transaction, or may have: the brokers have not answered
    /// lately, or the job has no room. It holds the watermark, and its generator sees no clock.
    Lagging,
    /// All that the broker had at the last check has been read.
    CaughtUp,
    /// It has caught up, and has had no event for longer than the idle timeout.
    Idle,
    /// It has been read up to the offset at which the source stops.
    Finished,
}

/// A partition's end offset, as the broker last gave it.
#[derive(Clone, Copy, Debug)]
pub(super) struct End {
    pub(super) offset: i64,
    /// When it was first given, unless a question has gone unanswered since.
    since: Option<Timestamp>,
    /// When any offset was first given, likewise.
    answering_since: Option<Timestamp>,
    /// When it was last asked for. Silence runs up to this, so it is never overstated.
    asked: Timestamp,
}

impl End {
    pub(super) fn new(offset: i64) -> Self {
        Self { offset, since: None, answering_since: None, asked: Timestamp::MIN }
    }

    pub(super) fn hear(&mut self, offset: i64, asked: Timestamp, answered: Timestamp) {
        let since = self.since.filter(|_| offset == self.offset).or(Some(answered));
        *self =
            Self { offset, since, answering_since: self.answering_since.or(Some(answered)), asked };
    }

    /// Producers may have been unable to write too, so the silence starts again.
    pub(super) fn miss(&mut self) {
        (self.since, self.answering_since) = (None, None);
    }
}

#[derive(Debug)]
pub(super) struct Progress {
    pub(super) position: Position,
    end: End,
    /// The consumer has reported the end of the partition since its last record.
    drained: bool,
    /// The offset after the last event.
    after_event: i64,
    /// When the broker first gave an end offset that covers that event, if it has.
    quiet_since: Option<Timestamp>,
    /// `end.asked` as of that event. A transaction's records come long after they were written.
    last_read: Timestamp,
}

impl Progress {
    pub(super) fn new(position: Position, end: End) -> Self {
        let (after_event, quiet_since) = (i64::MIN, end.since);
        Self { position, end, drained: false, after_event, quiet_since, last_read: Timestamp::MIN }
    }

    pub(super) fn hear(&mut self, end: End) {
        self.end = end;
        if self.quiet_since.is_none() && end.offset >= self.after_event {
            self.quiet_since = end.since;
        }
    }

    /// The record that was just taken has made an event, so the silence starts again.
    #[inline]
    pub(super) fn note_event(&mut self) {
        (self.after_event, self.last_read) = (self.position.next, self.end.asked);
        self.quiet_since = self.end.since.filter(|_| self.end.offset >= self.after_event);
    }

    /// Moves past `record`, and says whether it comes before the stop.
    #[inline]
    pub(super) fn take(&mut self, record: RecordId) -> bool {
        let stop = self.position.stop.unwrap_or(i64::MAX);
        (self.position.next, self.drained) = ((record.offset + 1).min(stop), false);
        let is_before_stop = record.offset < stop;
        if is_before_stop {
            self.position.marks.last = Some(record);
        }
        is_before_stop
    }

    /// Moves past the transaction markers, aborted records and gaps before an end-of-partition event
    /// at `offset`. That is short of the stop if a transaction is open.
    pub(super) fn reach_end(&mut self, offset: i64) {
        let reached = offset.min(self.position.stop.unwrap_or(i64::MAX));
        (self.position.next, self.drained) = (self.position.next.max(reached), true);
    }

    /// Whether the broker has no more to give, although the stop is still ahead.
    pub(super) fn awaits_transaction(&self) -> bool {
        self.drained && self.position.stop.is_some_and(|stop| self.position.next < stop)
    }

    /// The stop, if it is still to be reached and the partition now ends before it.
    pub(super) fn lost_stop(&self) -> Option<i64> {
        self.position.stop.filter(|&stop| stop > self.end.offset.max(self.position.next))
    }

    /// How many offsets are unread.
    pub(super) fn lag(&self) -> usize {
        usize::try_from(self.end.offset - self.position.next).unwrap_or(0)
    }

    /// Whether a record or an end-of-partition event is sure to come, with nothing more written.
    pub(super) fn expects_more(&self) -> bool {
        self.position.stop.is_some() || (!self.drained && self.position.next < self.end.offset)
    }

    /// `is_recent` says whether the end offset can be relied on.
    pub(super) fn status(&self, is_recent: bool, idle_timeout: Option<Duration>) -> Status {
        let (Position { next, stop, .. }, End { offset, asked, .. }) = (self.position, self.end);
        let silence = || {
            let since = self.quiet_since?.max(self.end.answering_since?).max(self.last_read);
            Some(asked.saturating_duration_since(since))
        };
        if self.position.is_finished() {
            Status::Finished
        } else if !is_recent || stop.is_some() || next < offset {
            Status::Lagging
        } else if idle_timeout.is_some_and(|timeout| silence() > Some(timeout)) {
            Status::Idle
        } else {
            Status::CaughtUp
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum Step {
        Record(i64),
        Tombstone(i64),
        Eof(i64),
        /// The end offset, and the seconds at which it was asked for and given.
        Answer(i64, i64, i64),
        NoAnswer,
    }
    use Step::*;

    fn record_at(offset: i64) -> RecordId {
        RecordId { offset, checksum: 0 }
    }

    fn after(stop: Option<i64>, steps: &[Step]) -> Progress {
        let mut progress = Progress::new(Position::new(0, stop), End::new(0));
        for &step in steps {
            match step {
                Record(offset) => {
                    progress.take(record_at(offset));
                    progress.note_event();
                }
                Tombstone(offset) => _ = progress.take(record_at(offset)),
                Eof(offset) => progress.reach_end(offset),
                Answer(end, asked, given) => {
                    progress.end.hear(
                        end,
                        Timestamp::from_secs(asked),
                        Timestamp::from_secs(given),
                    );
                }
                NoAnswer => progress.end.miss(),
            }
            progress.hear(progress.end);
        }
        progress
    }

    #[test]
    fn idle_only_when_caught_up_and_silent() {
        let silent = |end| [Answer(end, 0, 0), Answer(end, 11, 11)];
        let cases: [(_, &[Step], &[Step], _, _); _] = [
            ("empty", &silent(0), &[], Idle, false),
            ("exactly the timeout", &[Answer(0, 0, 0), Answer(0, 10, 10)], &[], CaughtUp, false),
            ("slow answers", &[Answer(0, 0, 5), Answer(0, 15, 30)], &[], CaughtUp, false),
            ("unread", &silent(2), &[Record(0)], Lagging, true),
            ("just read", &silent(2), &[Record(0), Record(1)], CaughtUp, false),
            ("read", &silent(2), &[Record(0), Record(1), Answer(2, 22, 22)], Idle, false),
            (
                "a marker or gap at the end",
                &silent(9),
                &[Record(0), Eof(9), Answer(9, 22, 22)],
                Idle,
                false,
            ),
            (
                "an open transaction",
                &silent(9),
                &[Record(0), Eof(1), Answer(9, 22, 22)],
                Lagging,
                false,
            ),
            (
                "a record since the answer",
                &silent(0),
                &[Record(0), Answer(0, 22, 22)],
                CaughtUp,
                false,
            ),
            ("written meanwhile", &silent(0), &[Answer(1, 99, 99), Record(0)], CaughtUp, false),
            ("a tombstone since the answer", &silent(0), &[Tombstone(0)], Idle, false),
            (
                "only tombstones",
                &[Answer(1, 0, 0), Record(0), Tombstone(1), Answer(2, 6, 6)],
                &[Tombstone(2), Answer(3, 11, 11)],
                Idle,
                false,
            ),
            (
                "an event among tombstones",
                &[Answer(1, 0, 0), Tombstone(0), Record(1), Answer(2, 6, 6)],
                &[Tombstone(2), Answer(3, 11, 11)],
                CaughtUp,
                false,
            ),
            ("an outage", &silent(0), &[NoAnswer, Answer(0, 99, 99)], CaughtUp, false),
            ("a new backlog", &silent(0), &[Eof(0), Record(0), Answer(9, 12, 12)], Lagging, true),
        ];
        let timeout = Some(Duration::from_secs(10));
        for (name, first, then, status, expects_more) in cases {
            let progress = after(None, &[first, then].concat());
            assert_eq!(progress.status(true, timeout), status, "{name}");
            assert_eq!(progress.expects_more(), expects_more, "{name}");
            assert_eq!(progress.status(false, timeout), Lagging, "{name}");
            assert_ne!(progress.status(true, None), Idle, "{name}");
        }
    }

    #[test]
    fn stops_at_the_stop_whatever_comes_before_it() {
        for steps in [&[Record(4)][..], &[Record(1), Eof(5)], &[Eof(8)], &[Record(1), Record(7)]] {
            let progress = after(Some(5), steps);
            assert_eq!((progress.status(false, None), progress.position.next), (Finished, 5));
        }
        let short = after(Some(5), &[Answer(5, 0, 0), Record(1), Eof(3)]);
        assert_eq!((short.status(true, None), short.position.next), (Lagging, 3));
        assert_eq!((short.expects_more(), short.lost_stop()), (true, None));
        assert_eq!(after(Some(5), &[Answer(4, 0, 0)]).lost_stop(), Some(5));
        assert!(after(Some(5), &[]).take(record_at(4)));
        assert!(!after(Some(5), &[]).take(record_at(5)));
    }
}
