use std::fmt;

use super::published::{Header, Published};
use crate::graph::TransformId;
use crate::sync::{Arc, Cache, Ordering, fence};
use crate::time::Timestamp;
use crate::tracker::{Progress, Watermarks};

/// The fastest way for one thread to read one transform's watermarks again and again.
///
/// While they are unchanged, a read is two atomic loads and writes nothing, unless it meets a
/// publication. After the engine has stopped, or the transform has been retired, it goes on
/// returning the last that were published.
///
/// ```
/// use waterline::{Commit, Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let read = graph.transform("read", &[], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
///
/// let mut reader = engine.reader(read)?;
/// assert_eq!(reader.get().output(), Timestamp::MIN);
/// _ = engine.committer().commit(Commit::completing(position))?;
/// engine.flush()?;
/// assert_eq!(reader.get().output(), Timestamp::MAX);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Reader {
    published: Arc<Published>,
    transform: TransformId,
    cell: Cache<Option<Progress>>,
    /// What holds while the cell is empty.
    initial: Progress,
}

impl Reader {
    pub(crate) fn new(published: Arc<Published>, transform: TransformId) -> Option<Self> {
        let cut = published.cut.load();
        let cell = cut.cell(transform)?;
        cell.watched.store(true, Ordering::Relaxed);
        // Pairs with the fence in `Publisher::publish`.
        fence(Ordering::SeqCst);
        let initial = *published.cut.load().progress(transform)?;
        Some(Self { cell: Cache::new(cell.progress.clone()), initial, published, transform })
    }

    /// The latest watermarks. This is lock-free.
    #[inline]
    pub fn get(&mut self) -> Watermarks {
        // Pairs with the store that lowers the flag. Without it, a cell could be older than the
        // clock reading, or than a cut that we have seen.
        let header = Header(self.published.header.load(Ordering::Acquire));
        let from_cut;
        let (progress, now) = match header.settled_at() {
            Some(now) => (self.read_cell(), now),
            None => {
                from_cut = self.read_cut();
                (&from_cut.0, from_cut.1)
            }
        };
        // After the two ways have met, or the result goes through memory and takes three times as long.
        progress.at(now)
    }

    #[inline]
    fn read_cell(&mut self) -> &Progress {
        Option::as_ref(self.cell.load()).unwrap_or(&self.initial)
    }

    /// A transform leaves the cut one publication after its cell last changed.
    #[cold]
    fn read_cut(&mut self) -> (Progress, Timestamp) {
        let cut = self.published.cut.load();
        (*cut.progress(self.transform).unwrap_or_else(|| self.read_cell()), cut.now)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("transform", &self.transform).finish_non_exhaustive()
    }
}
