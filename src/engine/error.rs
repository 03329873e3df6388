use crate::graph::{Graph, GraphError, TransformId};
use crate::time::Timer;

/// Why the engine did not do what was asked. In every case nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The engine has stopped for good. Its last watermarks can still be read.
    #[error(transparent)]
    Stopped(#[from] Stopped),
    /// The committer's queue has no room, or thousands of committers are waiting to be first heard.
    #[error("the commit queue is full; try again after `when_room`, or use the call that waits")]
    Full,
    /// A wait ran out of time.
    #[error("the wait timed out; `explain` says what holds a watermark back")]
    TimedOut,
    /// The token is from another engine.
    #[error("the token belongs to another engine; commit it to the one that issued it")]
    ForeignToken,
    /// The transform or collection is from another graph, or has left this one.
    #[error(
        "the id belongs to another graph or was retired; use the ids of the graph that this engine runs"
    )]
    ForeignId,
    /// An output is on a collection that the committing transform does not produce.
    #[error(
        "`{transform}` cannot output to `{collection}`, which `{producer}` produces; use one of \
         the outputs that `{transform}` declared"
    )]
    #[non_exhaustive]
    NotProducer {
        /// The transform that committed.
        transform: String,
        /// The collection.
        collection: String,
        /// The transform that does produce it.
        producer: String,
    },
    /// A timer is set at [`Timestamp::MAX`](crate::Timestamp::MAX), which nothing can pass.
    #[error(
        "`{transform}` set a timer ({} time, namespace {}, id {}) at the end of time, where it \
         could never fire; use `Timestamp::END_OF_GLOBAL_WINDOW` to run at the end of the input",
        .timer.domain(), .timer.namespace(), .timer.id()
    )]
    #[non_exhaustive]
    TimerAtEndOfTime {
        /// The transform that committed.
        transform: String,
        /// The timer.
        timer: Timer,
    },
    /// A commit names two keys, or finishes the delivery of one and names another.
    #[error(
        "`{transform}` has both key {first} and key {second} in one commit; give each key its own \
         commit, in one batch if they must go together"
    )]
    #[non_exhaustive]
    TwoKeys {
        /// The transform that committed.
        transform: String,
        /// The delivery's key or the first that was named, as `Debug` shows it.
        first: String,
        /// The other.
        second: String,
    },
    /// A commit leaves a remainder but completes no bundle.
    #[error("`{transform}` leaves a remainder of no bundle; start with `Commit::completing`")]
    #[non_exhaustive]
    NoBundle {
        /// The transform that committed.
        transform: String,
    },
    /// A commit says `idle` or names a partition, but leaves no remainder to say it of.
    #[error("`{transform}` is idle or names a partition but has no position; add a `remainder`")]
    #[non_exhaustive]
    NoRemainder {
        /// The transform that committed.
        transform: String,
    },
    /// Something that only a source can have was asked of a transform with inputs.
    #[error(
        "`{transform}` has inputs, and only a source can have initial bundles, be idle or name a \
         partition"
    )]
    #[non_exhaustive]
    NotSource {
        /// The transform.
        transform: String,
    },
    /// An initial bundle was asked for in an engine that goes on from a checkpoint.
    #[error("`{transform}` goes on from a checkpoint; use the position that `restore` returned")]
    #[non_exhaustive]
    Restored {
        /// The source.
        transform: String,
    },
    /// An initial bundle was asked for in a change that does not add its source.
    #[error(
        "`{transform}` is running already; give initial bundles only to the sources that a change adds"
    )]
    #[non_exhaustive]
    NotNew {
        /// The source.
        transform: String,
    },
    /// A change would not leave a valid graph.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// A transform to [`retire`](crate::GraphChange::retire) has work.
    #[error("a transform cannot be retired while it has work: {work}; finish that, or use `drain`")]
    #[non_exhaustive]
    Unfinished {
        /// One piece of it, in words.
        work: String,
    },
    /// A commit with no token is for a transform that is being retired.
    #[error("`{transform}` is being retired, and takes only the commits that have its tokens")]
    #[non_exhaustive]
    Retiring {
        /// The transform.
        transform: String,
    },
    /// The timers were to have no shard, or absurdly many.
    #[error("{shards} shards of timers are not possible; choose from 1 to {most}")]
    #[non_exhaustive]
    Shards {
        /// What was asked for.
        shards: usize,
        /// The limit.
        most: usize,
    },
    /// A wait for timers was to take none, which would look like the end of the job.
    #[error("a limit of 0 would never take a timer; ask for at least 1")]
    ZeroLimit,
    /// Timers were asked for from a shard that does not exist.
    #[error(
        "there is no shard {shard} of timers among {shards}; they count from 0, and `shard_timers` sets how many"
    )]
    #[non_exhaustive]
    NoShard {
        /// What was asked for.
        shard: usize,
        /// How many there are.
        shards: usize,
    },
    /// The queue's capacity is zero or absurd.
    #[error("a queue of {capacity} is not possible; choose from 1 to {most}")]
    #[non_exhaustive]
    Capacity {
        /// What was asked for.
        capacity: usize,
        /// The limit.
        most: usize,
    },
    /// The operating system would not start a thread, or give it a way to sleep.
    #[error("could not start the propagator ({reason}); `inline` needs no thread")]
    #[non_exhaustive]
    Spawn {
        /// What the system said.
        reason: String,
    },
}

/// Refuses a transform that cannot be given an initial bundle.
pub(super) fn check_source(graph: &Graph, transform: TransformId) -> Result<(), Error> {
    if !graph.contains(transform) {
        Err(Error::ForeignId)
    } else if !graph.inputs(transform).is_empty() {
        Err(Error::NotSource { transform: graph.label(transform).into() })
    } else {
        Ok(())
    }
}

/// Why an engine has stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stopped {
    /// The [`Engine`](super::Engine) was dropped.
    #[error("the engine was dropped; keep it alive for as long as work is committed")]
    Dropped,
    /// A [`shutdown`](super::Engine::shutdown) has finished.
    #[error("the engine was shut down")]
    ShutDown,
    /// The propagator panicked, most likely in a key's `Hash`, `Eq` or `Clone`. This is the message.
    #[error("the propagator panicked: {0}")]
    Panicked(String),
}
