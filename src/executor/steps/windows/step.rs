//! What all the shards and lanes of a window step share.

use std::marker::PhantomData;

use crate::Key;
use crate::Timestamp;
use crate::executor::shard::{DROPPED, Effects};
use crate::executor::{Event, Pane, SideOutput};
use crate::window::{Aggregate, Assigner, Effect, Placement, Rules, Window, Windowing};

/// A key function and a [`Windowing`], so that the backends have one type parameter and not six.
pub(in crate::executor) trait Step: Send + Sync + 'static {
    type Input: Clone + Send + Sync + 'static;
    type Key: Key;
    type Window: Window + Send + Sync + 'static;
    type Accumulator: Clone + Send + Sync + 'static;
    type Assigner: Assigner<Window = Self::Window>;
    type Aggregate: Aggregate<Self::Input, Accumulator = Self::Accumulator>;

    fn key(&self, input: &Self::Input) -> Self::Key;

    fn windowing(&self) -> &Windowing<Self::Assigner, Self::Aggregate>;

    #[inline(always)]
    fn assigner(&self) -> &Self::Assigner {
        self.windowing().assigner()
    }

    #[inline(always)]
    fn aggregate(&self) -> &Self::Aggregate {
        self.windowing().aggregate()
    }

    #[inline(always)]
    fn rules(&self) -> &Rules {
        self.windowing().rules()
    }

    #[inline(always)]
    fn tracks_panes(&self) -> bool {
        self.windowing().tracks_panes()
    }

    /// The accumulator of one event.
    #[inline(always)]
    fn accumulate(&self, input: &Self::Input) -> Self::Accumulator {
        let mut accumulator = self.aggregate().empty();
        self.aggregate().add(&mut accumulator, input);
        accumulator
    }

    /// Adds everything from `other` to `accumulator`.
    #[inline(always)]
    fn merge(&self, accumulator: &mut Self::Accumulator, other: &Self::Accumulator) {
        match self.aggregate().unordered_merge() {
            Some(merge) => merge(accumulator, other),
            None => self.aggregate().merge(accumulator, other.clone()),
        }
    }

    /// Processing time, which is read only if a trigger waits for it.
    fn clock<O: Send + Sync + 'static>(&self, effects: &Effects<O>) -> Timestamp {
        if self.rules().needs_clock { effects.processing_time() } else { Timestamp::MIN }
    }

    /// Whether events that are on time can be added up before the exchange with no change to any
    /// result.
    fn can_combine(&self) -> bool {
        let aggregate = self.aggregate();
        aggregate.is_exact() && !aggregate.takes_retractions() && !self.rules().sees_each_event
    }
}

pub(super) struct Windows<T, F, S, G> {
    key: F,
    windowing: Windowing<S, G>,
    input: PhantomData<fn(&T)>,
}

impl<T, F, S, G> Windows<T, F, S, G> {
    pub(super) fn new(key: F, windowing: Windowing<S, G>) -> Self {
        Self { key, windowing, input: PhantomData }
    }
}

impl<T, K, F, S, G> Step for Windows<T, F, S, G>
where
    T: Clone + Send + Sync + 'static,
    K: Key,
    F: Fn(&T) -> K + Send + Sync + 'static,
    S: Assigner<Window: Send + Sync> + Send + Sync + 'static,
    G: Aggregate<T, Accumulator: Send + Sync> + Send + Sync + 'static,
{
    type Input = T;
    type Key = K;
    type Window = S::Window;
    type Accumulator = G::Accumulator;
    type Assigner = S;
    type Aggregate = G;

    #[inline(always)]
    fn key(&self, input: &T) -> K {
        (self.key)(input)
    }

    #[inline(always)]
    fn windowing(&self) -> &Windowing<S, G> {
        &self.windowing
    }
}

pub(super) type PaneOf<X> = Pane<<X as Step>::Key, <X as Step>::Window, <X as Step>::Accumulator>;
pub(super) type PaneEffects<X> = Effects<PaneOf<X>>;

/// Emits the pane or retraction that `effect` reports, if it is one. It carries `watermark`.
#[inline(always)]
pub(super) fn emit_pane<K: Key, W, A>(
    effect: Effect<'_, W, A>,
    key: &K,
    watermark: Timestamp,
    effects: &mut Effects<Pane<K, W, A>>,
) where
    W: Clone + Send + Sync + 'static,
    A: Clone + Send + Sync + 'static,
{
    let (window, accumulator, timing, at, info) = match effect {
        Effect::Fired { window, accumulator, timing, at, info } => {
            (window, accumulator, timing, at, info)
        }
        Effect::Retracted { window, accumulator, timing, at, info } => {
            (window, accumulator, timing, at, Some(info))
        }
        _ => return,
    };
    let pane = Pane::new(key.clone(), window.clone(), accumulator.clone(), timing);
    effects.emit(Event::new(pane.with_info(info), at, watermark));
}

/// What became of an event.
#[derive(Clone, Copy)]
pub(super) struct Fate {
    pub(super) placement: Placement,
    /// A trigger had closed one of its windows.
    pub(super) met_closed_window: bool,
}

impl Fate {
    pub(super) const fn new(placement: Placement) -> Self {
        Self { placement, met_closed_window: false }
    }

    /// Counts and returns `event`, unless all went well.
    #[inline]
    pub(super) fn report<T: Clone + 'static, O: Send + Sync + 'static>(
        self,
        event: &Event<T>,
        effects: &mut Effects<O>,
    ) {
        if self.placement == Placement::Unassigned {
            effects.count("unassigned", 1);
        } else if self.placement == Placement::Dropped || self.met_closed_window {
            effects.drop_event(&SideOutput::new(DROPPED), || event.clone());
        }
        if self.met_closed_window {
            effects.count("closed", 1);
        }
    }
}
