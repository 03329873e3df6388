use std::fmt;
use std::marker::PhantomData;

/// The events of a source or transform, as a name to give to the next step of a
/// [`Job`](crate::executor::Job). Any number of steps may read one stream, and they share its events.
///
/// A stream is **ordered** if all its events stem from one source or one
/// [sort](crate::executor::Job::sort_by_time), by way of unions and any steps but those that read a
/// [`Table`](crate::executor::Table).
/// Each key of a transform that reads it then has the same calls in the same order, with the same
/// watermarks, whatever the timing. [`Job::keep_order`](crate::executor::Job::keep_order) narrows
/// this.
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
    pub(super) ports: Vec<Port>,
    pub(super) events: PhantomData<fn() -> T>,
}

/// One output of one step. The main output is number 0, and side outputs follow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    pub(super) job: u32,
    pub(super) node: usize,
    pub(super) output: usize,
}

impl<T> Stream<T> {
    /// The events of both streams. A step that reads it has two inputs.
    ///
    /// If it is ordered, they come in the order of the source's events that caused them, and this
    /// stream's first among those with one cause.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self { ports: [&self.ports[..], &other.ports].concat(), events: PhantomData }
    }
}

impl<T> Stream<T> {
    /// Each input of a union, as a stream of its own.
    pub(in crate::executor) fn inputs(&self) -> impl Iterator<Item = Self> {
        self.ports.iter().map(|port| Self { ports: vec![*port], events: PhantomData })
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self { ports: self.ports.clone(), events: PhantomData }
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("inputs", &self.ports.len()).finish_non_exhaustive()
    }
}
