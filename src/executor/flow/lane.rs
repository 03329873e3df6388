//! Work with no state, done on several workers at once and still in order.
//!
//! Each lane takes the next stretch when it is its turn, works on it alongside the others, and hands
//! the result on when that is its turn. A lane that must wait for a turn gives up its worker.

use std::task::Waker;

use super::inlet::{Inlet, Input};
use super::outbox::{Outbox, Task};
use super::stretch::Stretch;
use crate::Bundle;
use crate::executor::JobError;
use crate::executor::schedule::Turn;
use crate::sync::{Arc, Mutex, lock};

/// What one lane does with a stretch.
pub(crate) trait Stage: Send + 'static {
    /// Whether the queues that it sends to have room.
    fn has_room(&self) -> bool;

    /// Works on `stretch`, or on as much of what is left as makes one batch.
    fn work(&mut self, stretch: &Stretch) -> Result<(), JobError>;

    /// Sends what `work` made. If that was the last of the stretch, it takes the `tokens` and says so.
    fn hand_on(
        &mut self,
        stretch: &Arc<Stretch>,
        tokens: &mut Vec<Bundle>,
        outbox: &mut Outbox,
    ) -> Result<bool, JobError>;

    fn send_barrier(&self);
}

/// The two turns of a step's lanes.
#[derive(Clone)]
pub(crate) struct Lanes {
    count: usize,
    taking: Arc<Turn>,
    handing_on: Arc<Turn>,
}

impl Lanes {
    /// Takes a waker for each lane.
    pub(crate) fn new(wakers: &[Waker]) -> Self {
        let turn = || Arc::new(Turn::new(wakers.to_vec()));
        Self { count: wakers.len(), taking: turn(), handing_on: turn() }
    }

    /// For a queue that the lanes read.
    pub(crate) fn input_waker(&self) -> Waker {
        self.taking.clone().into()
    }

    /// For a queue that the lanes send to.
    pub(crate) fn room_waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }

    /// A task for each lane, with a stage of its own.
    pub(crate) fn tasks<S: Stage>(
        &self,
        inlet: Inlet,
        mut stage: impl FnMut() -> S,
    ) -> Vec<Box<dyn Task>> {
        let inlet = Arc::new(Mutex::new(inlet));
        let lane = |index| {
            let (lanes, inlet) = (self.clone(), inlet.clone());
            Box::new(Lane { index, lanes, inlet, stage: stage(), held: None }) as Box<dyn Task>
        };
        (0..self.count).map(lane).collect()
    }
}

/// Room lets one lane hand on, and another take more.
impl std::task::Wake for Lanes {
    fn wake(self: Arc<Self>) {
        self.handing_on.wake_holder();
        self.taking.wake_holder();
    }
}

struct Lane<S> {
    index: usize,
    lanes: Lanes,
    /// Only the lane whose turn it is to take locks it.
    inlet: Arc<Mutex<Inlet>>,
    stage: S,
    held: Option<Held>,
}

enum Held {
    Barrier,
    Work { stretch: Arc<Stretch>, tokens: Vec<Bundle>, is_ready: bool },
}

impl<S: Stage> Lane<S> {
    fn take(&mut self) -> Option<Held> {
        let taking = &self.lanes.taking;
        if !taking.is_with(self.index) || !self.stage.has_room() {
            return None;
        }
        let mut inlet = lock(&self.inlet);
        let held = match inlet.next() {
            Some(Input { stretch, tokens }) => {
                Held::Work { stretch: Arc::new(stretch), tokens, is_ready: false }
            }
            None if inlet.take_barrier() => Held::Barrier,
            None => return None,
        };
        taking.pass_and_wake_if(|| self.lanes.count > 1 && inlet.may_have_more());
        Some(held)
    }
}

impl<S: Stage> Task for Lane<S> {
    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError> {
        if self.held.is_none() {
            self.held = self.take();
        }
        let Some(held) = &mut self.held else { return Ok(false) };
        if let Held::Work { stretch, is_ready: is_ready @ false, .. } = held {
            self.stage.work(stretch)?;
            *is_ready = true;
        }
        if !self.lanes.handing_on.ask(self.index) || !self.stage.has_room() {
            return Ok(false);
        }
        match held {
            Held::Barrier => self.stage.send_barrier(),
            Held::Work { stretch, tokens, is_ready } => {
                if !self.stage.hand_on(stretch, tokens, outbox)? {
                    *is_ready = false;
                    return Ok(true);
                }
            }
        }
        self.held = None;
        self.lanes.handing_on.pass();
        Ok(self.lanes.taking.is_with(self.index) && lock(&self.inlet).may_have_more())
    }
}
