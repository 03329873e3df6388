//! Keeps the reader from outrunning the windows that it has made due.
//!
//! The executor holds a source back for queued events, but not for timers that are due. Where most
//! keys are seen once, firing is slower than reading, and the backlog would grow with the log. So the
//! reader waits until the sink has reached the watermark of some way back. That needs no more input,
//! so long as the reader is the job's only source. In a cluster, the slowest reader needs none.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use waterline::Timestamp;
use waterline::executor::{BoxError, Event, Sink};

/// The reader may be this many strides ahead, which is more than fills the executor's queues.
const STRIDES_AHEAD: usize = 6;
const EVENTS_PER_STRIDE: u64 = 8192;
/// No less than the bridges to timely let one process be ahead of another.
const STRIDES_AHEAD_IN_CLUSTER: usize = 32;

/// Whether other readers hold the sink's watermark too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    Alone,
    Cluster,
}

/// The sink's watermark.
type Reached = Arc<(Mutex<Timestamp>, Condvar)>;

/// The reader's end.
pub struct Pace {
    company: Company,
    reached: Reached,
    events: u64,
    /// The source's watermark at the end of each recent stride.
    strides: VecDeque<Timestamp>,
}

/// A sink that tells the reader how far it has got.
pub struct Pacing<S> {
    sink: S,
    reached: Reached,
}

impl Pace {
    pub fn new<S>(sink: S, company: Company) -> (Self, Pacing<S>) {
        let reached = Arc::new((Mutex::new(Timestamp::MIN), Condvar::new()));
        (
            Self { company, reached: reached.clone(), events: 0, strides: VecDeque::new() },
            Pacing { sink, reached },
        )
    }

    /// Notes an event that met `watermark`, and waits if the sink is too far behind.
    pub fn step(&mut self, watermark: Timestamp) {
        self.events += 1;
        if self.events.is_multiple_of(EVENTS_PER_STRIDE) {
            self.strides.push_back(watermark);
        }
        let alone = self.company == Company::Alone;
        if self.strides.len() > if alone { STRIDES_AHEAD } else { STRIDES_AHEAD_IN_CLUSTER }
            && let Some(due) = self.strides.pop_front()
            // A watermark that stands still makes nothing due, and is no reason to wait for others.
            && (alone || due < watermark)
        {
            let (reached, risen) = &*self.reached;
            let reached = reached.lock().unwrap_or_else(PoisonError::into_inner);
            drop(risen.wait_while(reached, |reached| *reached < due));
        }
    }
}

impl<S> Pacing<S> {
    fn reach(&self, watermark: Timestamp) {
        *self.reached.0.lock().unwrap_or_else(PoisonError::into_inner) = watermark;
        self.reached.1.notify_one();
    }
}

impl<T, S: Sink<T>> Sink<T> for Pacing<S> {
    fn write(&mut self, events: &[Event<T>]) -> Result<(), BoxError> {
        self.sink.write(events)
    }

    fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        self.reach(watermark);
        self.sink.advance(watermark)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.sink.finish()
    }
}

/// Lets the reader go, to find that the job has stopped.
impl<S> Drop for Pacing<S> {
    fn drop(&mut self) {
        self.reach(Timestamp::MAX);
    }
}
