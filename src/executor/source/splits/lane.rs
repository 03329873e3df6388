//! The tasks that read splits.

use std::task::Waker;

use super::Feeds;
use super::feeds::Reader;
use super::queue::{End, Item, Queue};
use crate::executor::flow::{Outbox, Task};
use crate::executor::schedule::Turn;
use crate::executor::source::feeders::Listener;
use crate::executor::source::intake::Intake;
use crate::executor::{BoxError, JobError};
use crate::source::Generator;
use crate::sync::{Arc, AtomicBool, Mutex, Ordering, lock};

type ReadFn<S, Q, B> = dyn Fn(S, Option<Q>, &mut B) + Send + Sync;
type TakeFn<B, T, G, P> = dyn FnMut(&mut B, &mut Feeds<'_, T, G, P>) -> Result<(), BoxError> + Send;

/// What the lanes share. A split `S` with a position `Q` is read into a `B`, whose events are then
/// taken by the source.
pub(super) struct Stages<S, Q, B, T, G: Generator<T>, P> {
    queue: Arc<Queue<S, Q>>,
    intake: Arc<Intake<T, G, P>>,
    read: Box<ReadFn<S, Q, B>>,
    /// Only the lane that has the turn locks it. It is `None` once the input has ended.
    taker: Mutex<Option<Taker<B, T, G, P>>>,
    /// Whether the consumers had room after the last split. It spares lanes the source's lock.
    had_room: AtomicBool,
}

struct Taker<B, T, G: Generator<T>, P> {
    reader: Reader<T, G, P>,
    take: Box<TakeFn<B, T, G, P>>,
}

struct Lane<S, Q, B, T, G: Generator<T>, P> {
    stages: Arc<Stages<S, Q, B, T, G, P>>,
    number: usize,
    waker: Waker,
    room: Listener,
    /// Whose turn it is to hand on what it holds.
    turn: Arc<Turn>,
    held: Option<Held>,
    made: B,
}

enum Held {
    /// It is in `made`.
    Split,
    End(End),
}

impl<S, Q, B, T, G, P> Stages<S, Q, B, T, G, P>
where
    S: Send + 'static,
    Q: Send + 'static,
    B: Default + Send + 'static,
    T: Send + Sync + 'static,
    G: Generator<T> + Send + 'static,
    P: Send + 'static,
{
    pub(super) fn new(
        queue: Arc<Queue<S, Q>>,
        reader: Reader<T, G, P>,
        read: Box<ReadFn<S, Q, B>>,
        take: Box<TakeFn<B, T, G, P>>,
    ) -> Self {
        let intake = reader.intake().clone();
        let taker = Mutex::new(Some(Taker { reader, take }));
        Self { queue, intake, read, taker, had_room: AtomicBool::new(true) }
    }

    /// One for each waker. `capacity` splits may wait for each.
    pub(super) fn into_lanes(self, wakers: &[Waker], capacity: usize) -> Vec<Box<dyn Task>> {
        self.queue.start(Turn::new(wakers.to_vec()), capacity.saturating_mul(wakers.len()));
        let (stages, turn) = (Arc::new(self), Arc::new(Turn::new(wakers.to_vec())));
        let lane = |(number, waker): (usize, &Waker)| -> Box<dyn Task> {
            Box::new(Lane {
                stages: stages.clone(),
                number,
                waker: waker.clone(),
                room: Listener::new(&stages.intake.control().feeders),
                turn: turn.clone(),
                held: None,
                made: B::default(),
            })
        };
        wakers.iter().enumerate().map(lane).collect()
    }
}

impl<S, Q, B, T, G: Generator<T>, P> Lane<S, Q, B, T, G, P> {
    /// If there is none, the lane is woken when there may be.
    fn has_room(&self) -> bool {
        if self.stages.had_room.load(Ordering::Relaxed) {
            return true;
        }
        self.room.listen(&self.waker);
        self.stages.intake.lock().look_for_room()
    }

    fn read_next(&mut self) -> Option<Held> {
        Some(match self.stages.queue.take(self.number, || self.has_room())? {
            Item::Split(split, position) => {
                (self.stages.read)(split, position, &mut self.made);
                Held::Split
            }
            Item::End(end) => Held::End(end),
        })
    }

    fn hand_on(&mut self, held: Held) {
        let mut taker = lock(&self.stages.taker);
        match held {
            Held::Split => {
                if let Some(Taker { reader, take }) = &mut *taker {
                    let had_room = reader.take_split(|feeds| take(&mut self.made, feeds));
                    self.stages.had_room.store(had_room, Ordering::Relaxed);
                }
            }
            Held::End(end) => {
                if let Some(Taker { reader, .. }) = taker.take() {
                    reader.end(end);
                }
            }
        }
    }
}

impl<S, Q, B, T, G, P> Task for Lane<S, Q, B, T, G, P>
where
    S: Send,
    Q: Send,
    B: Send,
    T: Send + Sync,
    G: Generator<T> + Send,
    P: Send,
{
    fn run(&mut self, _: &mut Outbox) -> Result<bool, JobError> {
        if self.stages.intake.control().is_refusing() {
            return Ok(false);
        }
        let Some(held) = self.held.take().or_else(|| self.read_next()) else { return Ok(false) };
        if !self.turn.ask(self.number) {
            self.held = Some(held);
            return Ok(false);
        }
        self.hand_on(held);
        self.turn.pass();
        self.stages.queue.finish();
        Ok(true)
    }
}
