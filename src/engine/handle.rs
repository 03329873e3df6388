use std::{fmt, mem};

use super::client::Client;
use super::commit::Committer;
use super::error::{Error, Stopped};
use super::explain::Abandoned;
use super::propagate::{Goal, Request, Shared, Side, State};
use super::publish::{Reader, Snapshot};
use super::token::{Bundle, Delivery};
use super::wait::Wait;
use crate::graph::{CollectionId, Graph, TransformId};
use crate::sync::{Arc, thread};
use crate::time::Timestamp;
use crate::tracker::{Key, Shutdown, Watermarks};

/// Tracks how far event time has got at each transform of a graph, and which timers are due.
///
/// Workers report results through a [`Committer`]. One propagator applies them and publishes the
/// watermarks, which any thread can read without a lock. `K` is the type of the keys that holds and
/// timers belong to.
///
/// Share it by reference or in an `Arc`. Dropping it publishes every commit that was accepted, joins the
/// propagator's thread, and gives every committer and waiter an error. If the propagator
/// [runs](super::Propagator::run) on a thread of yours, that is so once `run` has returned.
///
/// ```
/// use waterline::{Commit, Engine, Graph, Timer, Timestamp};
///
/// let mut graph = Graph::builder();
/// let read = graph.transform("read", &[], &[]);
/// let mut engine = Engine::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
///
/// let mut committer = engine.committer();
/// let alarm = Timer::event(Timestamp::from_millis(100));
/// _ = committer.commit(Commit::completing(position).key("alice").set_timer(alarm))?;
///
/// for delivery in engine.take_timers(16)? {
///     assert_eq!((delivery.key(), delivery.timers()), (Some(&"alice"), &[alarm][..]));
///     _ = committer.commit(Commit::finishing(delivery))?;
/// }
/// engine.when_done().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine<K: Key> {
    client: Arc<Client<K>>,
    /// The propagator's, unless it is inline.
    thread: Option<thread::JoinHandle<()>>,
}

/// Committing, and taking timers.
impl<K: Key> Engine<K> {
    pub(super) fn new(client: Arc<Client<K>>, thread: Option<thread::JoinHandle<()>>) -> Self {
        Self { client, thread }
    }

    pub(super) fn client(&self) -> &Arc<Client<K>> {
        &self.client
    }

    #[inline]
    pub(super) fn shared(&self) -> &Shared<K> {
        self.client.shared()
    }

    /// The graph as it is now, with every [change](Self::change_graph) so far.
    pub fn graph(&self) -> Graph {
        self.shared().published.graph()
    }

    /// A committer, for one thread.
    pub fn committer(&self) -> Committer<K> {
        Committer::new(self.client.clone())
    }

    /// Blocks until every commit that has returned so far, on any thread, is visible to readers, as
    /// is the clock's present reading. It is [`when_flushed`](Self::when_flushed), waited for.
    ///
    /// # Errors
    ///
    /// If the engine has stopped.
    pub fn flush(&self) -> Result<(), Error> {
        self.when_flushed().wait()
    }

    /// Takes the due timers of up to `limit` keys, earliest first. Each key's come as one
    /// [`Delivery`], and it gets no other until that one is finished.
    ///
    /// It [flushes](Self::flush) first: a timer that was deleted before the call does not fire, and
    /// readers can see the watermark that made each one due. It blocks only for that, and returns
    /// nothing if nothing is due. It takes from every shard. [`next_timers`](Self::next_timers)
    /// waits for some, and suits async code too.
    ///
    /// # Errors
    ///
    /// If the engine has stopped, unless that was by a shutdown that saw the graph done. A loop
    /// that takes timers until then must not fail because it lost a race with the end.
    pub fn take_timers(&self, limit: usize) -> Result<Vec<Delivery<K>>, Error> {
        match self.client.call(Delivery::claim, move |state| state.take_timers(None, limit)).wait()
        {
            Err(_) if self.shared().is_finished() => Ok(Vec::new()),
            taken => taken,
        }
    }

    /// Waits until timers are due in `shard`, and takes them as [`take_timers`](Self::take_timers)
    /// does. Block on it or `.await` it; it is safe to cancel. It gives nothing once the graph is
    /// done, so a loop can end on that.
    ///
    /// There is one shard, 0, unless you [divide the timers](crate::EngineBuilder::shard_timers). Several
    /// who wait on one are served in turn. Waiting fails if there is no such shard, if `limit` is 0,
    /// or if the engine stops before the graph is done.
    ///
    /// The answer takes a moment to come. In a `select!` loop, **keep one wait until it answers**: a
    /// new one in each turn loses to any branch that is always ready, and no timer fires.
    ///
    /// ```
    /// # use waterline::{Batch, Commit, Engine, Error};
    /// async fn run_timers(engine: &Engine<u64>) -> Result<(), Error> {
    ///     let (mut committer, mut batch) = (engine.committer(), Batch::new());
    ///     while let due = engine.next_timers(0, 64).await? && !due.is_empty() {
    ///         batch.commits.extend(due.into_iter().map(Commit::finishing));
    ///         committer.commit_async(&mut batch).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn next_timers(&self, shard: usize, limit: usize) -> Wait<Vec<Delivery<K>>> {
        if shard >= self.shared().timer_shards {
            return Wait::failed(Error::NoShard { shard, shards: self.shared().timer_shards });
        } else if limit == 0 {
            return Wait::failed(Error::ZeroLimit);
        }
        let take = move |state: &mut State<K>| Some(state.take_timers(Some(shard), limit));
        self.client.when(Goal::Timers(shard), Delivery::claim, take)
    }

    /// Recovers from tokens that were dropped without a commit, such as by a worker that panicked.
    ///
    /// Returns a new token for each dropped bundle, under its old id. Each dropped delivery becomes
    /// due again. Until then they hold their watermarks, since losing data is worse than stalling.
    ///
    /// A source's position may be among them, and completing that with no remainder ends the source.
    /// Go by each bundle's [`transform`](Bundle::transform).
    ///
    /// ```
    /// # use waterline::{Engine, Graph, Timestamp};
    /// # let mut graph = Graph::builder();
    /// # let read = graph.transform("read", &[], &[]);
    /// # let mut engine = Engine::<()>::builder(graph.build()?);
    /// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// # let engine = engine.start()?;
    /// let id = position.id();
    /// drop(position);
    /// assert_eq!(engine.reclaim()?[0].id(), id);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the engine has stopped.
    pub fn reclaim(&self) -> Result<Vec<Bundle>, Error> {
        self.client.call(mem::take, |state| state.reclaim()).wait()
    }

    /// [Reclaims](Self::reclaim) each token as it is dropped, until there is a bundle to give. Block
    /// on it or `.await` it; it is safe to cancel. It gives nothing once the graph is done, and
    /// waiting fails if the engine stops before that.
    pub fn next_reclaimed(&self) -> Wait<Vec<Bundle>> {
        self.client.when(Goal::Dropped, mem::take, |state| {
            Some(state.reclaim()).filter(|bundles| !bundles.is_empty() || state.tracker.is_done())
        })
    }

    /// Stops the engine once the graph is done, and reports what was abandoned on the way.
    ///
    /// The shutdown goes ahead whether or not you wait for it, and [`abandoned`](Self::abandoned)
    /// has the report afterwards. A later call can make it more
    /// forceful. The propagator's thread then ends, and dropping the engine joins it. Waiting fails
    /// if the engine has stopped already, or does so in another way first.
    ///
    /// ```
    /// # use waterline::{Commit, Engine, Graph, Shutdown, Timestamp};
    /// # let mut graph = Graph::builder();
    /// # let read = graph.transform("read", &[], &[]);
    /// # let mut engine = Engine::<()>::builder(graph.build()?);
    /// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// # let engine = engine.start()?;
    /// let forgotten = Timestamp::from_millis(70);
    /// _ = engine.committer().commit(Commit::completing(position).hold(forgotten))?;
    /// let abandoned = engine.shutdown(Shutdown::Cancel).wait()?;
    /// assert_eq!(abandoned[0].at(), forgotten);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shutdown(&self, how: Shutdown) -> Wait<Abandoned<K>> {
        self.client.order(|it: &mut Abandoned<K>| it.clone(), |to| Request::Shutdown(how, to))
    }

    /// What a [shutdown](Self::shutdown) gave up, once it has finished.
    pub fn abandoned(&self) -> Option<Abandoned<K>> {
        self.shared().abandoned()
    }
}

/// Reading. All of these are lock-free, and whichever you mix, time never goes back.
impl<K: Key> Engine<K> {
    /// The latest watermarks of `transform`. To read them often, use a [`reader`](Self::reader).
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn watermarks(&self, transform: TransformId) -> Result<Watermarks, Error> {
        self.shared().published.watermarks(transform).ok_or(Error::ForeignId)
    }

    /// The latest watermark of `collection`, which is its producer's output watermark.
    ///
    /// # Errors
    ///
    /// If `collection` is of another graph, or has left this one.
    pub fn collection_watermark(&self, collection: CollectionId) -> Result<Timestamp, Error> {
        let snapshot = self.snapshot();
        let producer = snapshot.graph().producer(collection).ok_or(Error::ForeignId)?;
        Ok(snapshot.watermarks(producer)?.output())
    }

    /// A handle that reads the watermarks of `transform`, and borrows nothing.
    ///
    /// # Errors
    ///
    /// If `transform` is of another graph, or has left this one.
    pub fn reader(&self, transform: TransformId) -> Result<Reader, Error> {
        Reader::new(self.shared().published.clone(), transform).ok_or(Error::ForeignId)
    }

    /// Every transform's watermarks at one instant.
    pub fn snapshot(&self) -> Snapshot {
        self.shared().published.snapshot()
    }

    /// Whether every transform [is done](Watermarks::is_done).
    pub fn is_done(&self) -> bool {
        self.shared().published.is_done()
    }

    /// The clock that it was built with.
    pub fn clock(&self) -> &crate::Clock {
        self.shared().clock.clock()
    }

    /// What the clock reads, unless that would be going back. It is past every processing timer that
    /// has been handed out in the ordinary way.
    ///
    /// While the clock is behind it, having been set back or being behind a checkpoint, processing
    /// time goes on at a quarter of the [steady](crate::Clock::steady) clock's speed until they meet.
    pub fn processing_time(&self) -> Timestamp {
        self.shared().clock.read().processing
    }
}

/// Waiting. Each of these returns a [`Wait`] at once, to block on or to `.await`. That fails if the
/// engine stops first, or a transform is of another graph, or has left this one.
impl<K: Key> Engine<K> {
    /// Ready once the input watermark of `transform` is past `time`, or at the end of time.
    pub fn when_input_passes(&self, transform: TransformId, time: Timestamp) -> Wait {
        self.when(Goal::Passed(transform, Side::Input, time))
    }

    /// Ready once the output watermark of `transform` is past `time`, or at the end of time.
    pub fn when_output_passes(&self, transform: TransformId, time: Timestamp) -> Wait {
        self.when(Goal::Passed(transform, Side::Output, time))
    }

    /// Ready once `transform` is [done](Watermarks::is_done). Its output can reach the end of time
    /// before that, since a processing timer need not hold it.
    pub fn when_transform_done(&self, transform: TransformId) -> Wait {
        self.when(Goal::Passed(transform, Side::End, Timestamp::MAX))
    }

    fn when(&self, goal: Goal) -> Wait {
        match goal {
            Goal::Passed(id, ..) if self.watermarks(id).is_err() => Wait::failed(Error::ForeignId),
            _ => self.client.when(goal, |()| (), |_| Some(())),
        }
    }

    /// Ready once [`take_timers`](Self::take_timers) has something to give, or the graph is done
    /// and so it never will. Another thread may take the timers first.
    pub fn when_timers_due(&self) -> Wait {
        self.when(Goal::TimersDue)
    }

    /// Ready once every commit that has returned so far is visible to readers.
    pub fn when_flushed(&self) -> Wait {
        self.client.when_flushed()
    }

    /// Ready once every transform is done.
    pub fn when_done(&self) -> Wait {
        self.when(Goal::Done)
    }
}

impl<K: Key> Drop for Engine<K> {
    fn drop(&mut self) {
        self.shared().close(Stopped::Dropped);
        match self.thread.take() {
            // A waker that the propagator drops may own the last `Arc` of this engine.
            Some(thread) if thread.thread().id() == thread::current().id() => {}
            Some(thread) => drop(thread.join()),
            None => drop(self.client.step()),
        }
    }
}

impl<K: Key> fmt::Debug for Engine<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("graph", &self.graph())
            .field("stats", &self.shared().published.stats())
            .field("stopped", &self.shared().stopped())
            .finish()
    }
}
