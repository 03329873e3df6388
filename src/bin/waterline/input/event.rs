//! What is read from a row, and who takes it.

use compact_str::CompactString;
use smallvec::SmallVec;
use waterline::Timestamp;

use crate::decimal::Decimal;
use crate::failure::Result;

/// In the order of their columns.
pub type Amounts = SmallVec<[Option<Decimal>; 1]>;

/// One row of a log. Columns that were not asked for are empty.
pub struct Event {
    pub time: Timestamp,
    pub key: CompactString,
    pub amounts: Amounts,
    /// The value of `--partition-by`.
    pub partition: CompactString,
}

impl Default for Event {
    #[inline]
    fn default() -> Self {
        Self {
            time: Timestamp::MIN,
            key: CompactString::default(),
            amounts: Amounts::new(),
            partition: CompactString::default(),
        }
    }
}

/// Where a line is in its block, without its line end.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub(super) start: u32,
    pub(super) length: u32,
}

/// An event that a worker has read.
#[derive(Default)]
pub struct Row {
    pub event: Event,
    pub span: Span,
    /// The row before it is on the line above.
    pub(super) follows: bool,
}

/// Where an event was read.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// The name of its log, if there are several, or of its topic's partition.
    pub name: &'a str,
    /// Its log's place among the inputs.
    pub input: usize,
    /// Its line, or in a topic its offset.
    pub number: u64,
    pub in_topic: bool,
    /// No column names the event's partition, so `name` does.
    pub is_partition: bool,
}

impl<'a> Origin<'a> {
    /// That of the event this many `lines` further down.
    #[inline]
    pub fn below(&self, lines: usize) -> Self {
        Self { number: self.number + lines as u64, ..*self }
    }

    pub fn location(&self) -> String {
        let Self { name, number, .. } = self;
        if self.in_topic {
            format!("offset {number} of {name}")
        } else if name.is_empty() {
            format!("line {number}")
        } else {
            format!("line {number} of {name}")
        }
    }

    #[inline]
    pub fn partition_of(&self, event: &'a Event) -> &'a str {
        if self.is_partition { self.name } else { &event.partition }
    }
}

/// Takes the events of the input, in order.
pub trait Consumer {
    /// It may take the event's parts. `written` gives the row as `--late` has it.
    fn event(
        &mut self,
        event: &mut Event,
        origin: &Origin<'_>,
        written: impl FnOnce() -> Vec<u8>,
    ) -> Result<()>;

    /// Takes the `rows` of lines that follow one another from `origin`.
    #[inline]
    fn rows(
        &mut self,
        rows: &mut [Row],
        origin: &Origin<'_>,
        written: impl Fn(Span) -> Vec<u8>,
    ) -> Result<()> {
        for (index, Row { event, span, .. }) in rows.iter_mut().enumerate() {
            self.event(event, &origin.below(index), || written(*span))?;
        }
        Ok(())
    }

    /// The partition has no more events.
    fn close(&mut self, partition: &str) -> Result<()>;
}
