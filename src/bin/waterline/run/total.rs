//! What a window keeps of its events.

use std::borrow::Borrow;

use waterline::window::Aggregate;

use super::record::Record;
use crate::decimal::Decimal;

#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub count: u64,
    /// `None` once it has outgrown a [`Decimal`].
    pub sum: Option<Decimal>,
}

impl Total {
    fn add(&mut self, later: Self) {
        self.count += later.count;
        self.sum = self.sum.zip(later.sum).and_then(|(sum, more)| sum.checked_add(more));
    }
}

pub struct CountAndSum;

impl<R: Borrow<Record>> Aggregate<R> for CountAndSum {
    type Accumulator = Total;

    fn empty(&self) -> Total {
        Total { count: 0, sum: Some(Decimal::default()) }
    }

    fn add(&self, total: &mut Total, record: &R) {
        total.add(Total { count: 1, sum: Some(record.borrow().amount) });
    }

    fn merge(&self, total: &mut Total, later: Total) {
        total.add(later);
    }
}
