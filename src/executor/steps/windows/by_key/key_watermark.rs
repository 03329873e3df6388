//! A watermark of a key's own.

use crate::Timestamp;
use crate::executor::Event;
use crate::source::{Generator, Guard, Output};

/// What a key keeps beside its windows, to tell how far its own events have got.
pub(in crate::executor) trait KeyWatermark<T>: Clone + Send + 'static {
    /// Whether it ever moves.
    const IS_USED: bool;

    fn get(&self) -> Timestamp;

    /// Is called after `event` has been added or dropped.
    fn observe(&mut self, event: &Event<T>);
}

/// Keys go by the step's watermark alone.
#[derive(Clone)]
pub(in crate::executor) struct Unused;

impl<T> KeyWatermark<T> for Unused {
    const IS_USED: bool = false;

    #[inline(always)]
    fn get(&self) -> Timestamp {
        Timestamp::MIN
    }

    #[inline(always)]
    fn observe(&mut self, _: &Event<T>) {}
}

/// A generator behind a guard, as a source's partition has.
#[derive(Clone)]
pub(in crate::executor) struct Generated<G> {
    pub(in crate::executor::steps::windows) watermark: Timestamp,
    pub(in crate::executor::steps::windows) generator: G,
    pub(in crate::executor::steps::windows) guard: Guard,
}

impl<G> Generated<G> {
    pub(in crate::executor::steps::windows) fn new(generator: G) -> Self {
        Self { watermark: Timestamp::MIN, generator, guard: Guard::default() }
    }
}

impl<T, G: Generator<T> + Clone + Send + 'static> KeyWatermark<T> for Generated<G> {
    const IS_USED: bool = true;

    #[inline(always)]
    fn get(&self) -> Timestamp {
        self.watermark
    }

    #[inline(always)]
    fn observe(&mut self, event: &Event<T>) {
        let screening = self.guard.check_alone(event.at(), event.watermark().max(self.watermark));
        let mut output = Output::new();
        if let Some(first) = screening.confirmed {
            self.generator.on_confirmed(first, None, &mut output);
        }
        if let Some(at) = screening.trusted {
            self.generator.on_event(event.value(), at, None, &mut output);
        }
        self.generator.on_tick(None, &mut output);
        self.watermark = self.watermark.max(output.watermark().unwrap_or(Timestamp::MIN));
    }
}
