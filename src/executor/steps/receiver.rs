//! A stream's events, for async code to read.
//!
//! The sink and the reader share one list, which the reader takes whole. The sink never blocks: when
//! the list is full it shuts its gate. The reader has *dealt with* all that it took once it comes back
//! for more, and a checkpoint is not stored before it has dealt with the events before the barrier.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::Sink;
use super::sink_task::{Gate, Output, SinkProgress};
use crate::executor::control::Control;
use crate::executor::{BoxError, Event, Job, RecvError, Stream};
use crate::sync::{Arc, Mutex, MutexGuard, lock};

/// The gate shuts after the write that brings the list to this many events.
const CAPACITY: usize = 1024;

const DROPPED: &str = "its receiver was dropped before it had read every event; read it to its end";

/// Output for async code.
impl Job {
    /// Ends `input` in a [`Receiver`], which async code on any runtime reads it from. That type has
    /// an example.
    pub fn receiver<T: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        input: &Stream<T>,
    ) -> Receiver<T> {
        let state = Arc::new(Mutex::new(State {
            events: VecDeque::new(),
            written: 0,
            dealt_with: 0,
            checkpoint_needs: None,
            progress: Progress::Open,
            reader: None,
            gate: None,
        }));
        let control = self.control.clone();
        let sender = Sender { state: state.clone(), control: control.clone() };
        let gate = Gate::before(self, name, input, Box::new(sender));
        lock(&state).gate = Some(gate);
        Receiver { state, control, taken: VecDeque::new() }
    }
}

struct State<T> {
    events: VecDeque<Event<T>>,
    written: u64,
    dealt_with: u64,
    /// A checkpoint waits until this many have been dealt with.
    checkpoint_needs: Option<u64>,
    progress: Progress,
    reader: Option<Waker>,
    /// `None` once the receiver has been dropped.
    gate: Option<Gate>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Open,
    /// The job has stopped before the end of the stream, and the reader has yet to hear of it.
    CutShort,
    Ended,
}

/// The events of a stream, as a futures [`Stream`](futures_core::Stream). [`Job::receiver`] makes one.
///
/// It ends once the sources are closed and nothing more can come. If the job stops before that, its
/// last item is an error. While it is not read, the job's queues fill and its feeds wait, but no
/// worker does. So read it at the same time as you push and join.
///
/// ```
/// use waterline::executor::{BoxError, Job, SourceOptions};
/// use waterline::source::BoundedOutOfOrderness;
/// use waterline::{Shutdown, Timestamp};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let mut job = Job::new();
/// let (mut feed, numbers) = job.source("numbers", BoundedOutOfOrderness::ascending(), SourceOptions::new());
/// let doubled = job.map("double", &numbers, |number: &i64| 2 * number);
/// let mut doubled = job.receiver("doubled", &doubled);
/// let running = job.start()?;
///
/// tokio::spawn(async move {
///     for number in 1..=3 {
///         feed.push_async(number, Timestamp::from_secs(number)).await?;
///     }
///     feed.close();
///     Ok::<(), BoxError>(())
/// });
/// let mut sum = 0;
/// while let Some(event) = doubled.recv().await {
///     sum += event?.into_value();
/// }
/// running.join_async(Shutdown::Wait).await?;
/// assert_eq!(sum, 12);
/// # Ok(())
/// # }
/// ```
///
/// # Checkpoints
///
/// An event counts as dealt with once you ask for the next. A checkpoint waits for that, so a crash
/// loses none, and those since the last checkpoint come again. An adapter that reads ahead, such as
/// `buffered`, asks before it has dealt with them.
///
/// So the loop that reads must not itself wait for a checkpoint, which would be waiting for the loop.
/// Call `Handle::request_checkpoint` there.
///
/// # Dropping
///
/// The job fails if an event is left unread, or comes later. With checkpoints it also fails if the
/// last event was not dealt with.
#[must_use = "a job waits for its receiver to be read, and fails if it is dropped"]
pub struct Receiver<T> {
    state: Arc<Mutex<State<T>>>,
    control: Arc<Control>,
    taken: VecDeque<Event<T>>,
}

impl<T> Receiver<T> {
    /// The next event, or `None` at the end of the stream.
    ///
    /// # Cancel safety
    ///
    /// Dropping it loses no event.
    pub async fn recv(&mut self) -> Option<Result<Event<T>, RecvError>> {
        poll_fn(|context| self.poll_recv(context.waker())).await
    }

    fn poll_recv(&mut self, waker: &Waker) -> Poll<Option<Result<Event<T>, RecvError>>> {
        if let Some(event) = self.taken.pop_front() {
            return Poll::Ready(Some(Ok(event)));
        }
        let state = &mut *lock(&self.state);
        state.dealt_with = state.written - state.events.len() as u64;
        if state.checkpoint_needs.take_if(|needed| *needed <= state.dealt_with).is_some() {
            self.control.checkpointing.release_for_reader();
        }

        mem::swap(&mut self.taken, &mut state.events);
        if self.taken.len() >= CAPACITY
            && let Some(gate) = &state.gate
        {
            gate.set_shut(false);
        }
        if let Some(event) = self.taken.pop_front() {
            return Poll::Ready(Some(Ok(event)));
        }
        match state.progress {
            Progress::Open => {
                state.reader = Some(waker.clone());
                Poll::Pending
            }
            Progress::CutShort => {
                state.progress = Progress::Ended;
                Poll::Ready(Some(Err(RecvError)))
            }
            Progress::Ended => Poll::Ready(None),
        }
    }
}

impl<T> Unpin for Receiver<T> {}

impl<T> futures_core::Stream for Receiver<T> {
    type Item = Result<Event<T>, RecvError>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_recv(context.waker())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        let is_unread = !self.taken.is_empty() || !state.events.is_empty();
        let is_unsafe_to_save =
            self.control.checkpointing.is_enabled() && state.dealt_with < state.written;
        let gate = state.gate.take();
        drop(state);
        if let Some(gate) = gate.filter(|_| is_unread || is_unsafe_to_save) {
            gate.fail(DROPPED);
        }
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

/// The job's end.
struct Sender<T> {
    state: Arc<Mutex<State<T>>>,
    control: Arc<Control>,
}

impl<T> Sender<T> {
    /// Keeps the next checkpoint from being stored until all so far has been dealt with.
    fn hold_checkpoint(&self) {
        let (state, checkpointing) = (&mut *lock(&self.state), &self.control.checkpointing);
        if checkpointing.is_enabled()
            && state.dealt_with < state.written
            && state.checkpoint_needs.replace(state.written).is_none()
        {
            checkpointing.hold_for_reader();
            // Whoever settles the job must stop waiting for that checkpoint.
            self.control.supervisor.raise();
        }
    }

    fn close(&self, how: Progress) {
        let mut state = lock(&self.state);
        if state.progress == Progress::Open {
            state.progress = how;
            wake_reader(state);
        }
    }
}

/// A waker runs another's code, so that happens outside the lock.
fn wake_reader<T>(mut state: MutexGuard<'_, State<T>>) {
    let reader = state.reader.take();
    drop(state);
    if let Some(reader) = reader {
        reader.wake();
    }
}

impl<T: Clone + Send + 'static> Sink<T> for Sender<T> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let Some(gate) = &state.gate else {
            // A job that has failed must still bring its other sinks up to date.
            return if self.control.is_refusing() { Ok(()) } else { Err(DROPPED.into()) };
        };
        for event in events {
            state.events.push_back(event.clone());
            state.written += 1;
        }
        if state.events.len() >= CAPACITY {
            gate.set_shut(true);
        }
        wake_reader(guard);
        Ok(())
    }

    fn on_checkpoint(&mut self) -> Result<(), BoxError> {
        self.hold_checkpoint();
        Ok(())
    }

    /// The last checkpoint comes with no call of `on_checkpoint`.
    fn finish(&mut self) -> Result<(), BoxError> {
        self.hold_checkpoint();
        self.close(Progress::Ended);
        Ok(())
    }
}

impl<T: Clone + Send + 'static> Output<T> for Sender<T> {
    fn sink(&mut self) -> &mut dyn Sink<T> {
        self
    }

    fn open(&mut self) -> Result<Option<SinkProgress>, BoxError> {
        Ok(None)
    }

    fn on_input_ended(&mut self) {
        self.close(Progress::Ended);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.close(Progress::CutShort);
    }
}
