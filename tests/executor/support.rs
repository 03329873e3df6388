use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use waterline::Timestamp;
use waterline::executor::{Event, Job, Stream};
use waterline::window::Aggregate;

pub fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn span(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The count and the sum of the amounts.
pub struct Totals;

impl<K> Aggregate<(K, i64)> for Totals {
    type Accumulator = [i64; 2];

    fn empty(&self) -> [i64; 2] {
        [0, 0]
    }

    fn add(&self, totals: &mut [i64; 2], item: &(K, i64)) {
        Aggregate::<(K, i64)>::merge(self, totals, [1, item.1]);
    }

    fn merge(&self, totals: &mut [i64; 2], later: [i64; 2]) {
        *totals = [totals[0] + later[0], totals[1] + later[1]];
    }
}

/// Ends `stream` in a channel.
pub fn collect<T>(job: &mut Job, name: &str, stream: &Stream<T>) -> Receiver<Event<T>>
where
    T: Clone + Send + Sync + 'static,
{
    let (sender, receiver) = channel();
    job.for_each(name, stream, move |event| Ok(sender.send(event.clone())?));
    receiver
}
