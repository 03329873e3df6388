//! What a lane holds, and how each entry is packed into cells of two words.
//!
//! The first word has a tag in its low byte and, above that, a number of up to 56 bits. Every
//! timestamp fits there.

use super::order::Order;
use crate::time::{TimeDomain, Timer, Timestamp};
use crate::tracker::{BundleId, DeliveryId, Op, Output, Slot, TimerChange};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entry {
    Op(Op),
    /// What a source says of the position in `slot`. A partition's name is in a parcel.
    Note {
        slot: Slot,
        idle: bool,
        has_partition: bool,
    },
    /// It belongs to the next `Key`.
    Timer(TimerChange),
    /// The key itself is in a parcel.
    Key {
        transform: u32,
        has_key: bool,
        hold: Option<Timestamp>,
        done: Option<DeliveryId>,
    },
    /// For a recording only: the collection of the next outputs, and the graph that they went by.
    Route {
        collection: u32,
        graph_version: u64,
    },
    /// The bundles that are made from here on count from this id.
    Ids(BundleId),
    /// The commits from here on have this label.
    Label(Label),
    /// The lane goes on in the page that is in a parcel.
    NextPage,
}

/// Which cut a commit is in at the earliest, and where in that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Label {
    pub(super) epoch: u64,
    pub(super) order: Order,
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) head: u64,
    pub(super) tail: u64,
}

const PASS: u8 = 0;
const OUTPUT: u8 = 1;
const COMPLETE: u8 = 2;
const CONTINUE: u8 = 3;
const BARE: u8 = 4;
const NOTE: u8 = 5;
const SET_TIMER: u8 = 6;
const DELETE_TIMER: u8 = 7;
const ROUTE: u8 = 8;
const IDS: u8 = 9;
const LABEL: u8 = 10;
const NEXT_PAGE: u8 = 11;
/// With any of the three bits below.
const KEY: u8 = 16;
const HAS_KEY: u8 = 1;
const HAS_HOLD: u8 = 2;
const HAS_DONE: u8 = 4;

impl Cell {
    #[inline(always)]
    fn new(tag: u8, number: i64, tail: u64) -> Self {
        Self { head: (number << 8).cast_unsigned() | u64::from(tag), tail }
    }

    #[inline(always)]
    fn pair(tag: u8, number: i64, low: u32, high: u32) -> Self {
        Self::new(tag, number, u64::from(high) << 32 | u64::from(low))
    }

    #[inline(always)]
    fn of_output(tag: u8, output: Output) -> Self {
        Self::pair(tag, output.earliest.as_millis(), output.slot.0, output.consumer)
    }

    #[inline(always)]
    fn tag(self) -> u8 {
        self.head as u8
    }

    #[inline(always)]
    fn number(self) -> i64 {
        self.head.cast_signed() >> 8
    }

    #[inline(always)]
    fn time(self) -> Timestamp {
        Timestamp::from_valid_millis(self.number())
    }

    #[inline(always)]
    fn low(self) -> u32 {
        self.tail as u32
    }

    #[inline(always)]
    fn high(self) -> u32 {
        (self.tail >> 32) as u32
    }

    /// What `Entry::read` would find, if that is a `Pass`.
    #[inline(always)]
    pub(super) fn as_pass(self) -> Option<Output> {
        (self.tag() == PASS).then(|| self.output())
    }

    #[inline(always)]
    fn output(self) -> Output {
        Output { consumer: self.high(), slot: Slot(self.low()), earliest: self.time() }
    }
}

impl Entry {
    /// A timer takes two cells, and anything else one.
    #[inline(always)]
    pub(super) fn write(self, mut put: impl FnMut(Cell)) {
        let cell = match self {
            Self::Op(Op::Pass(output)) => Cell::of_output(PASS, output),
            Self::Op(Op::Output(output)) => Cell::of_output(OUTPUT, output),
            Self::Op(Op::Complete { slot }) => Cell::pair(COMPLETE, 0, slot.0, 0),
            Self::Op(Op::Continue { slot, earliest }) => {
                Cell::pair(CONTINUE, earliest.as_millis(), slot.0, 0)
            }
            Self::Op(Op::Bare { transform }) => Cell::pair(BARE, 0, transform, 0),
            Self::Note { slot, idle, has_partition } => {
                Cell::pair(NOTE, idle.into(), slot.0, has_partition.into())
            }
            Self::Timer(change) => {
                let (tag, timer) = match change {
                    TimerChange::Set(timer) => (SET_TIMER, timer),
                    TimerChange::Delete(timer) => (DELETE_TIMER, timer),
                };
                put(Cell::pair(tag, timer.at().as_millis(), timer.id(), timer.domain() as u32));
                Cell::new(tag, timer.restraint().as_millis(), timer.namespace().cast_unsigned())
            }
            Self::Key { transform, has_key, hold, done } => {
                let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
                let has = bit(has_key, HAS_KEY)
                    | bit(hold.is_some(), HAS_HOLD)
                    | bit(done.is_some(), HAS_DONE);
                let hold = hold.map_or(0, Timestamp::as_millis);
                Cell::pair(KEY | has, hold, transform, done.map_or(0, |id| id.0))
            }
            Self::Route { collection, graph_version } => {
                Cell::new(ROUTE, collection.into(), graph_version)
            }
            Self::Ids(first) => Cell::new(IDS, 0, first.0),
            Self::Label(Label { epoch, order }) => Cell::new(LABEL, epoch.cast_signed(), order.0),
            Self::NextPage => Cell::new(NEXT_PAGE, 0, 0),
        };
        put(cell);
    }

    #[inline(always)]
    pub(super) fn read(cell: Cell, rest: &mut impl Iterator<Item = Cell>) -> Self {
        let mut next = || rest.next().expect("entries are written whole");
        match cell.tag() {
            PASS => Self::Op(Op::Pass(cell.output())),
            OUTPUT => Self::Op(Op::Output(cell.output())),
            COMPLETE => Self::Op(Op::Complete { slot: Slot(cell.low()) }),
            CONTINUE => Self::Op(Op::Continue { slot: Slot(cell.low()), earliest: cell.time() }),
            BARE => Self::Op(Op::Bare { transform: cell.low() }),
            NOTE => Self::Note {
                slot: Slot(cell.low()),
                idle: cell.number() != 0,
                has_partition: cell.high() != 0,
            },
            SET_TIMER => Self::Timer(TimerChange::Set(timer(cell, next()))),
            DELETE_TIMER => Self::Timer(TimerChange::Delete(timer(cell, next()))),
            ROUTE => Self::Route { collection: cell.number() as u32, graph_version: cell.tail },
            IDS => Self::Ids(BundleId(cell.tail)),
            LABEL => {
                Self::Label(Label { epoch: cell.number().cast_unsigned(), order: Order(cell.tail) })
            }
            NEXT_PAGE => Self::NextPage,
            key => Self::Key {
                transform: cell.low(),
                has_key: key & HAS_KEY != 0,
                hold: (key & HAS_HOLD != 0).then(|| cell.time()),
                done: (key & HAS_DONE != 0).then(|| DeliveryId(cell.high())),
            },
        }
    }
}

#[inline(always)]
fn timer(first: Cell, second: Cell) -> Timer {
    Timer::new(TimeDomain::ALL[first.high() as usize], first.time())
        .with_id(first.low())
        .with_output(second.time())
        .with_namespace(second.tail.cast_signed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_read_as_it_was_written_at_the_limits_of_its_fields() {
        let (slot, index) = (Slot(u32::MAX), u32::MAX - 1);
        let mut entries = vec![
            Entry::Op(Op::Complete { slot }),
            Entry::Op(Op::Bare { transform: index }),
            Entry::Note { slot, idle: true, has_partition: false },
            Entry::Note { slot, idle: false, has_partition: true },
            Entry::Route { collection: index, graph_version: u64::MAX },
            Entry::Ids(BundleId(u64::MAX)),
            Entry::Label(Label { epoch: (1 << 55) - 1, order: Order(u64::MAX) }),
            Entry::NextPage,
        ];
        let times = [Timestamp::MIN, Timestamp::from_millis(-1), Timestamp::MAX];
        for (earliest, domain) in times.into_iter().zip(TimeDomain::ALL) {
            let output = Output { consumer: index, slot, earliest };
            let timer = Timer::new(domain, earliest).with_id(index).with_namespace(i64::MIN);
            let done = Some(DeliveryId(u32::MAX));
            entries.extend([
                Entry::Op(Op::Pass(output)),
                Entry::Op(Op::Output(output)),
                Entry::Op(Op::Continue { slot, earliest }),
                Entry::Timer(TimerChange::Set(timer)),
                Entry::Timer(TimerChange::Delete(timer.with_output(Timestamp::MIN))),
                Entry::Key { transform: index, has_key: true, hold: Some(earliest), done: None },
                Entry::Key { transform: index, has_key: false, hold: None, done },
            ]);
        }
        let mut cells = Vec::new();
        for entry in &entries {
            entry.write(|cell| cells.push(cell));
        }
        let mut cells = cells.into_iter();
        for entry in entries {
            assert_eq!(Entry::read(cells.next().unwrap(), &mut cells), entry);
        }
        assert!(cells.next().is_none());
    }
}
