//! The committer's end of a lane.

use std::mem;

use super::draft::Draft;
use super::entry::{Cell, Entry, Label};
use super::gate::{Entrance, Gate};
use super::order::Order;
use super::page::{Page, Parcel, Space};
use super::reader::Lane;
use crate::engine::stack::Node;
use crate::sync::Arc;
use crate::tracker::Op;

const SHORT_DRAFT: usize = 16;

/// What came of appending a draft.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
pub(crate) enum Appended {
    /// It will be applied.
    Accepted,
    /// It will be applied, once the propagator is woken. Do that before the call returns, since `merge`
    /// relies on the fence in waking.
    Announced,
    /// The gate has closed, and this writer is of no more use. The draft is as it was.
    TakenBack,
}

pub(crate) struct Writer<K> {
    gate: Arc<Gate<K>>,
    lane: Arc<Node<Lane<K>>>,
    page: Arc<Page<K>>,
    /// How far the page is written, and what is left of it.
    offset: usize,
    left: Space,
    /// The number of the page's first cell, among those of all the engine's pages.
    serial: u64,
    /// How many cells and commits have been appended, in all pages.
    cells: u64,
    commits: u64,
    /// The number of the last cell that was accepted.
    last_serial: u64,
    /// There is room while `commits` is less. The true limit may have risen since.
    room_until: u64,
    /// That of the last commit.
    label: Label,
    /// The last order that it took for keys.
    key_order: Option<Order>,
}

impl<K> Writer<K> {
    pub(crate) fn new(entrance: &Entrance<K>, gate: Arc<Gate<K>>) -> Self {
        let page = entrance.spares.first_page();
        Self {
            gate,
            lane: Node::new(Lane::starting_at(page.clone())),
            offset: 0,
            left: page.space(),
            serial: entrance.next_serial.add(page.space().cells as u64),
            page,
            cells: 0,
            commits: 0,
            last_serial: 0,
            room_until: 0,
            label: Label::default(),
            key_order: None,
        }
    }

    #[inline]
    pub(crate) fn gate(&self) -> &Arc<Gate<K>> {
        &self.gate
    }

    /// A number that tells the last commit from all others, unless there has been none.
    #[cfg(feature = "serde")]
    pub(crate) fn last_serial(&self) -> Option<u64> {
        (self.commits > 0).then_some(self.last_serial)
    }

    pub(crate) fn has_room(&self, entrance: &Entrance<K>) -> bool {
        self.commits < self.room_until || self.commits < self.true_room(entrance)
    }

    /// As [`has_room`](Self::has_room), and it remembers what it finds.
    #[inline]
    pub(crate) fn find_room(&mut self, entrance: &Entrance<K>) -> bool {
        if self.commits >= self.room_until {
            self.room_until = self.true_room(entrance);
        }
        self.commits < self.room_until
    }

    #[cold]
    fn true_room(&self, entrance: &Entrance<K>) -> u64 {
        if self.gate.is_crowded() { 0 } else { self.lane.applied() + entrance.capacity }
    }

    /// The order of its last commit.
    #[inline]
    pub(crate) fn order(&self) -> Order {
        self.label.order
    }

    /// The order for a commit that changes keys, and whose tokens call for `least`.
    #[inline]
    pub(crate) fn order_for_keys(&mut self, entrance: &Entrance<K>, least: Order) -> Order {
        if self.key_order == Some(least) && entrance.key_order.is_at(least) {
            return least;
        }
        *self.key_order.insert(entrance.key_order.take(least))
    }

    /// Appends a draft of so many `commits`, and empties it.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        entrance: &Entrance<K>,
        draft: &mut Draft<K>,
        commits: usize,
        order: Order,
    ) -> Appended {
        let needed = draft.space();
        self.begin(entrance, order, needed);
        self.write(&draft.cells);
        if needed.parcels > 0 {
            self.send(entrance, draft);
        }
        let appended = self.publish(commits as u64);
        match appended {
            Appended::Accepted | Appended::Announced => draft.cells.clear(),
            Appended::TakenBack => self.take_back(draft, needed),
        }
        appended
    }

    /// Appends a commit that is only `op`.
    #[inline(always)]
    pub(crate) fn append_op(&mut self, entrance: &Entrance<K>, op: Op, order: Order) -> Appended {
        self.begin(entrance, order, Space { cells: 1, parcels: 0 });
        Entry::Op(op).write(|cell| self.write(&[cell]));
        self.publish(1)
    }

    #[inline(always)]
    fn begin(&mut self, entrance: &Entrance<K>, order: Order, needed: Space) {
        let label = Label { epoch: entrance.epoch(), order };
        if label != self.label || !self.left.has_room_for(needed) {
            self.prepare(entrance, label, needed);
        }
    }

    #[inline(always)]
    fn publish(&mut self, commits: u64) -> Appended {
        let appended = if self.lane.length.publish(self.cells) {
            Appended::Accepted
        } else if self.gate.announce(&self.lane) {
            Appended::Announced
        } else {
            return Appended::TakenBack;
        };
        self.commits += commits;
        self.last_serial = self.serial + self.offset as u64;
        appended
    }

    #[inline(always)]
    fn write(&mut self, cells: &[Cell]) {
        self.page.write(self.offset, cells);
        self.offset += cells.len();
        self.left.cells -= cells.len();
        self.cells += cells.len() as u64;
    }

    #[inline(always)]
    fn send(&mut self, entrance: &Entrance<K>, draft: &mut Draft<K>) {
        self.left.parcels -= 1;
        if draft.sack.keys.len() == 1
            && draft.sack.partitions.is_empty()
            && let Some(key) = draft.sack.keys.pop_front()
        {
            self.page.send(Parcel::Key(key));
        } else {
            let mut sack = entrance.spares.sack();
            mem::swap(&mut *sack, &mut draft.sack);
            self.page.send(Parcel::Sack(sack));
        }
    }

    /// Writes `label`, in a page that has room for what is `needed` after it.
    #[inline(never)]
    fn prepare(&mut self, entrance: &Entrance<K>, label: Label, needed: Space) {
        let needed = Space { cells: needed.cells + 1, ..needed };
        if !self.left.has_room_for(needed) {
            let next = entrance.spares.next_page(needed, self.commits - self.lane.applied());
            // A batch writes many lines at once by itself.
            if needed.cells < SHORT_DRAFT {
                next.warm();
            }
            Entry::NextPage.write(|cell| self.write(&[cell]));
            self.page.send(Parcel::Page(next.clone()));
            self.serial = entrance.next_serial.add(next.space().cells as u64);
            self.offset = 0;
            self.left = next.space();
            self.page = next;
        }
        if label != self.label {
            Entry::Label(label).write(|cell| self.write(&[cell]));
            self.label = label;
        }
    }

    /// The lane was inactive, so all earlier parcels have been received.
    #[cold]
    fn take_back(&mut self, draft: &mut Draft<K>, sent: Space) {
        if sent.parcels > 0 {
            match self.page.receive() {
                Parcel::Key(key) => draft.attach_key(key),
                Parcel::Sack(sack) => draft.sack = *sack,
                Parcel::Page(_) => unreachable!("a page is sent in the page before it"),
            }
        }
    }
}
