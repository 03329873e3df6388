//! Sources that the workers read, in splits.
//!
//! The caller's thread puts splits in a queue. Each lane takes one in turn, reads it in parallel with
//! the others, and then, in a second turn, runs the generators over its events and sends them.

mod block;
mod feeds;
mod handle;
mod lane;
mod queue;

pub use block::Block;
pub use feeds::Feeds;
pub use handle::Splits;

use self::feeds::Reader;
use self::lane::Stages;
use self::queue::Queue;
use super::{Feed, NoPosition, Source};
use crate::executor::{BoxError, Job};
use crate::source::Generator;
use crate::sync::Arc;

/// What [`Job::read_splits`] made of one split.
struct Read<T, P> {
    block: Block<T>,
    position: Option<P>,
    error: Option<BoxError>,
}

impl<T, P> Default for Read<T, P> {
    fn default() -> Self {
        Self { block: Block::default(), position: None, error: None }
    }
}

/// Sources that the workers read.
impl Job {
    /// Has the workers make the events of `feed`. You hand over *splits*, such as ranges of a file or
    /// blocks of bytes, and `read` turns several into events at a time. The generator then sees the
    /// events in the order of the splits, so the job has the result that pushing them would give.
    /// [`Splits`] has an example.
    ///
    /// Each split is sent as one bundle, whatever the [`bundle_size`](Self::bundle_size), so aim for
    /// 10,000 events or so. An error from `read` fails the job as [`Feed::fail`] does, after the
    /// events before it.
    pub fn read_splits<S, T, G, P>(
        &mut self,
        feed: Feed<T, G, P>,
        read: impl Fn(S, &mut Block<T>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Splits<S, P>
    where
        S: Send + 'static,
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
        P: Send + 'static,
    {
        let (reader, partition) = Reader::of_feed(feed);
        let intake = reader.intake().clone();
        let read = move |split, position, made: &mut Read<T, P>| {
            if made.block.events().capacity() == 0 {
                *made.block.events() = intake.spare_list();
            }
            made.position = position;
            made.error = read(split, &mut made.block).err();
        };
        let take = move |made: &mut Read<T, P>, feeds: &mut Feeds<'_, T, G, P>| {
            feeds.take_block(partition, &mut made.block, true)?;
            if let Some(error) = made.error.take() {
                return Err(error);
            }
            if let Some(position) = made.position.take() {
                feeds.move_to(partition, position);
            }
            Ok(())
        };
        self.add_lanes(reader, read, take)
    }

    /// As [`read_splits`](Self::read_splits), for input that needs a step in order: to choose each
    /// event's partition, to number lines, or to see how events arrived. [`Feeds`] has an example.
    ///
    /// `read` turns a split into a `B` of yours, in parallel. `take` then gets each in the order of
    /// the splits, and pushes its events. A `B` is used again as `take` left it, so that its memory
    /// can be. An error from `take` fails the job as [`Feed::fail`] does.
    ///
    /// `take` runs under the source's lock, so it must not use another handle of the same source.
    pub fn read_partitioned_splits<S, B, T, G, P>(
        &mut self,
        source: Source<T, G, P>,
        read: impl Fn(S, &mut B) + Send + Sync + 'static,
        take: impl FnMut(&mut B, &mut Feeds<'_, T, G, P>) -> Result<(), BoxError> + Send + 'static,
    ) -> Splits<S>
    where
        S: Send + 'static,
        B: Default + Send + 'static,
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
        P: Send + 'static,
    {
        let read = move |split, _: Option<NoPosition>, made: &mut B| read(split, made);
        self.add_lanes(Reader::of_source(source), read, take)
    }

    fn add_lanes<S, Q, B, T, G, P>(
        &mut self,
        reader: Reader<T, G, P>,
        read: impl Fn(S, Option<Q>, &mut B) + Send + Sync + 'static,
        take: impl FnMut(&mut B, &mut Feeds<'_, T, G, P>) -> Result<(), BoxError> + Send + 'static,
    ) -> Splits<S, Q>
    where
        S: Send + 'static,
        Q: Send + 'static,
        B: Default + Send + 'static,
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
        P: Send + 'static,
    {
        let intake = reader.intake().clone();
        let queue = Arc::new(Queue::new(intake.control().feeders.clone()));
        let stages = Stages::new(queue.clone(), reader, Box::new(read), Box::new(take));
        self.add_reader(&*intake, Box::new(|wakers, capacity| stages.into_lanes(wakers, capacity)));
        Splits::new(queue, intake)
    }
}
