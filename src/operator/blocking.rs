use std::pin::pin;
use std::task::{Context, Poll, Wake, Waker};

use crate::sync::{Arc, thread};

/// Lets a plain thread write `.wait()` wherever a task would write `.await`.
pub trait Blocking: Future + Sized {
    /// Blocks the thread until the future is ready.
    fn wait(self) -> Self::Output {
        let waker = Waker::from(Arc::new(Unparker(thread::current())));
        let mut future = pin!(self);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<F: Future> Blocking for F {}

struct Unparker(thread::Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
