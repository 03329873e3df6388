//! Waiting for one of the job's threads to answer, in a task or by blocking.

use std::future::poll_fn;
use std::ops::ControlFlow::{Break, Continue};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::life::{Mailbox, Request};
use super::schedule::Signal;
use crate::engine::{Reply, Responder, reply};
use crate::sync::Arc;

/// Those who wait for a `T` from one thread.
pub(super) type Questions<T> = Mailbox<Responder<T>>;

impl<T> Request for Responder<T> {
    fn is_abandoned(&self) -> bool {
        self.is_abandoned()
    }
}

/// Gives `None` if the thread ends without answering.
pub(super) struct Answer<T>(Reply<T>);

impl<T> Answer<T> {
    /// The caller must then wake the thread.
    pub(super) fn ask(questions: &Questions<T>) -> Self {
        let (responder, reply) = reply();
        questions.post(responder);
        Self(reply)
    }

    /// It is ready only once.
    pub(super) fn poll(&self, waker: &Waker) -> Poll<Option<T>> {
        self.0.poll(waker).map(Result::ok)
    }

    pub(super) async fn get(self) -> Option<T> {
        poll_fn(move |context| self.poll(context.waker())).await
    }
}

/// Runs `future` on this thread.
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(signal.clone());
    let mut future = pin!(future);
    signal.watch(|| match future.as_mut().poll(&mut Context::from_waker(&waker)) {
        Poll::Ready(output) => Break(output),
        Poll::Pending => Continue(None),
    })
}
