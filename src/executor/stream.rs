//! Streams, and how their events find their consumers.

use std::fmt;

use super::error::guarded;
use super::event::least_watermark;
use super::outbox::{Outbox, Parcel};
use super::scheduler::{Address, Payload, Work};
use super::{Event, JobError};
use crate::sync::{Arc, Mutex, lock};
use crate::{CollectionId, TimeDomain, Timestamp};

/// The events of a source or transform, as a name to give to the next step of a
/// [`Job`](super::Job). Any number of steps may read one stream, and they share its events.
///
/// A stream is **ordered** if it comes from one source by way of nothing but
/// [`map`](super::Job::map) and [`flat_map`](super::Job::flat_map). Its carried watermarks then
/// never go back, and a transform that reads it gives the same result whatever the timing.
///
/// ```
/// use waterline::executor::{Job, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
///
/// let mut job = Job::new();
/// let generator = BoundedOutOfOrderness::ascending();
/// let (_feed, numbers) = job.source::<i32, _>("numbers", generator, SourceOptions::new());
/// let negated = job.map("negate", &numbers, |number| -number);
/// job.for_each("print", &numbers.union(&negated), |event| Ok(println!("{}", event.value())));
/// ```
pub struct Stream<T> {
    pub(super) ports: Vec<Arc<Port<T>>>,
    pub(super) ordered: bool,
}

impl<T> Stream<T> {
    /// The events of both streams, in no set order. A step that reads it has two inputs.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self { ports: self.ports.iter().chain(&other.ports).cloned().collect(), ordered: false }
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self { ports: self.ports.clone(), ordered: self.ordered }
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("ordered", &self.ordered).finish_non_exhaustive()
    }
}

/// Events as their consumers share them.
pub(super) type Events<T> = Arc<Vec<Event<T>>>;

/// How a consumer wants a batch split among its shards.
pub(super) trait Route<T>: Send + Sync {
    /// Calls `send` with a shard, where its part holds the watermark, and the part.
    fn route(&self, batch: &Events<T>, send: &mut dyn FnMut(usize, Timestamp, Payload));
}

/// For a consumer with one shard.
pub(super) struct Whole;

impl<T: Send + Sync + 'static> Route<T> for Whole {
    fn route(&self, batch: &Events<T>, send: &mut dyn FnMut(usize, Timestamp, Payload)) {
        send(0, least_watermark(batch), Box::new(batch.clone()));
    }
}

/// Takes back what the consumer's own [`Route`] made.
pub(super) fn unpack<P: 'static>(payload: Payload) -> P {
    *payload.downcast().expect("a stage is sent what its own route made")
}

/// A transform or sink, ready to run.
pub(super) trait Stage: Send + Sync {
    fn run(&self, work: Work, outbox: &mut Outbox) -> Result<(), JobError>;

    /// Whether it has set a timer in `domain` that has yet to run.
    fn has_timers(&self, _domain: TimeDomain) -> bool {
        false
    }
}

/// One output of one transform, while the job is being described.
pub(super) struct Port<T> {
    pub(super) job: u32,
    pub(super) node: usize,
    pub(super) edges: Mutex<Vec<Edge<T>>>,
}

/// Each has a collection of its own, since consumers split a batch in different ways.
pub(super) struct Edge<T> {
    pub(super) collection: CollectionId,
    pub(super) node: usize,
    pub(super) name: Arc<str>,
    pub(super) route: Arc<dyn Route<T>>,
}

impl<T> Port<T> {
    pub(super) fn outlet(&self) -> Outlet<T> {
        Outlet(std::mem::take(&mut lock(&self.edges)))
    }
}

/// One output of one transform, once all its consumers are known.
pub(super) struct Outlet<T>(Vec<Edge<T>>);

impl<T> Outlet<T> {
    pub(super) fn is_read(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn pack(&self, events: Vec<Event<T>>, outbox: &mut Outbox) -> Result<(), JobError> {
        if events.is_empty() {
            return Ok(());
        }
        let batch = Arc::new(events);
        self.0.iter().try_for_each(|Edge { collection, node, name, route }| {
            // Finding keys runs the consumer's code on the producer's thread.
            guarded(name, || {
                route.route(&batch, &mut |shard, earliest, payload| {
                    let to = Address { node: *node, shard };
                    outbox.parcels.push(Parcel { to, collection: *collection, earliest, payload });
                });
                Ok(())
            })
        })
    }
}
