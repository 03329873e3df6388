use super::batch::Batch;
use super::stretch::Stretch;
use crate::executor::Event;
use crate::sync::{Arc, OnceLock, Weak, lock};

/// One event that does not keep its batch alive. It cannot be cloned or taken while others read the
/// batch, so whoever drops the batch moves it here.
pub(crate) struct Kept<T> {
    batch: Weak<Batch>,
    index: usize,
    moved: Arc<OnceLock<Event<T>>>,
}

/// A kept event, which stays where it is for as long as this lives.
pub(crate) struct Pinned<'a, T> {
    kept: &'a Kept<T>,
    batch: Option<Arc<Batch>>,
}

impl<T: 'static> Kept<T> {
    pub(crate) fn new(stretch: &Stretch, offset: usize) -> Self {
        let (batch, index) = stretch.place(offset);
        let moved = lock(&batch.typed().kept).entry(index).or_default().clone();
        Self { batch: Arc::downgrade(batch), index, moved }
    }

    /// An event that was never in a batch.
    pub(crate) fn alone(event: Event<T>) -> Self {
        Self { batch: Weak::new(), index: 0, moved: Arc::new(event.into()) }
    }

    pub(crate) fn pin(&self) -> Pinned<'_, T> {
        Pinned { kept: self, batch: self.batch.upgrade() }
    }
}

impl<T: 'static> Pinned<'_, T> {
    pub(crate) fn event(&self) -> &Event<T> {
        match &self.batch {
            Some(batch) => &batch.events()[self.kept.index],
            // It has been moved, or another thread is about to move it.
            None => self.kept.moved.wait(),
        }
    }
}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        Self { batch: self.batch.clone(), index: self.index, moved: self.moved.clone() }
    }
}
