use std::marker::PhantomData;

use super::Pane;
use crate::executor::shard::{ByKey, DROPPED, Input, Saving};
use crate::executor::{BoxError, Context, Event, Job, SideOutput, Stream, Transform};
use crate::window::{
    Aggregate, Arrival, Assigner, DropReason, Effect, OpenWindows, Placement, Window, Windowing,
};
use crate::{Key, Timer, Timestamp};

/// Windows.
impl Job {
    /// Groups `input` by `key` and window. Returns the panes, and the events that were dropped
    /// because all their windows had expired, or because a trigger had closed one of them. The
    /// [module's example](crate::executor) shows it in use.
    ///
    /// The counter `dropped` counts those events, whether or not their stream is read, `closed`
    /// those of the second kind, and `unassigned` those that belong to no window. A dropped event
    /// keeps the watermark it carried. A trigger is asked after each event, whatever the size of a
    /// bundle, and goes by the engine's clock.
    ///
    /// If nothing reads that stream, drops are logged, at most once a minute.
    ///
    /// If `input` stems from the panes of a window that
    /// [discards or retracts](crate::window::Accumulation), by way of any steps, this one gets at least
    /// that one's allowed lateness. If it would count that window's events more than once, the job does
    /// not start, unless you [allow that](Windowing::allow_recounting).
    ///
    /// On a stream that is not [ordered](Stream), windows fire by the transform's own watermark,
    /// and expire for an event by that or by the one it carries, whichever is later. A session
    /// there does not take in an event whose own window has expired.
    #[allow(clippy::type_complexity)]
    pub fn window<T, K, S, G>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        windowing: Windowing<S, G>,
    ) -> (Stream<Pane<K, S::Window, G::Accumulator>>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        K: Key,
        S: Assigner<Window: Send + Sync> + Send + Sync + 'static,
        G: Aggregate<T, Accumulator: Send + Sync> + Send + Sync + 'static,
    {
        let windowing = self.fit_to_input(name, input, windowing);
        self.window_step(name, input, key, windowing, None)
    }

    /// Readies `windowing` for the panes that `input` stems from.
    pub(super) fn fit_to_input<T, S: Assigner, G: Aggregate<T>>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        mut windowing: Windowing<S, G>,
    ) -> Windowing<S, G> {
        for (upstream, overlap) in self.overlapping_panes(input) {
            if let Err(problem) = windowing.follow(overlap) {
                self.mistake.get_or_insert(format!(
                    "`{name}` reads `{upstream}`, which {problem}; or if the result is right all the \
                     same, say so with `Windowing::allow_recounting` on `{name}`"
                ));
            }
        }
        windowing
    }

    #[allow(clippy::type_complexity)]
    pub(super) fn window_step<T, K, F, S, G>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        key: F,
        windowing: Windowing<S, G>,
        saving: Option<Saving<ByKey<Windows<T, F, S, G>>>>,
    ) -> (Stream<Pane<K, S::Window, G::Accumulator>>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        K: Key,
        F: Fn(&T) -> K + Send + Sync + 'static,
        S: Assigner<Window: Send + Sync> + Send + Sync + 'static,
        G: Aggregate<T, Accumulator: Send + Sync> + Send + Sync + 'static,
    {
        let overlap = windowing.overlap();
        let step = Windows { key, windowing, input: PhantomData };
        let panes = self.built_in_step(name, input, step, saving);
        self.change_overlaps(&panes, |overlaps| {
            *overlaps = Vec::from_iter(overlap.map(|overlap| (name.into(), overlap)));
        });
        let dropped = self.side_output(&panes, &SideOutput::new(DROPPED));
        (panes, dropped)
    }
}

pub(super) const UNASSIGNED: &str = "unassigned";

pub(super) struct Windows<T, F, S, G> {
    key: F,
    pub(super) windowing: Windowing<S, G>,
    input: PhantomData<fn(&T)>,
}

impl<T, K, F, S, G> Transform for Windows<T, F, S, G>
where
    T: Clone + Send + Sync + 'static,
    K: Key,
    F: Fn(&T) -> K + Send + Sync + 'static,
    S: Assigner<Window: Send + Sync> + Send + Sync + 'static,
    G: Aggregate<T, Accumulator: Send + Sync> + Send + Sync + 'static,
{
    type Key = K;
    type Input = T;
    type Output = Pane<K, S::Window, G::Accumulator>;
    type State = OpenWindows<S::Window, G::Accumulator>;

    fn key(&self, input: &T) -> K {
        (self.key)(input)
    }

    #[inline(always)]
    fn try_absorb(&self, event: &Event<T>, open: &mut Self::State, input: Input) -> bool {
        self.windowing.try_add(open, event.value(), event.at(), input.0, event.watermark())
    }

    fn on_event(
        &self,
        event: &Event<T>,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        // Whether a session is there yet to take it in would depend on timing.
        if !cx.is_ordered() && self.windowing.has_expired(event.at(), event.watermark()) {
            cx.drop_event(&SideOutput::new(DROPPED), || event.clone());
            return Ok(());
        }
        let clock =
            if self.windowing.needs_clock() { cx.processing_time() } else { Timestamp::MIN };
        let mut closed = false;
        let placement = self.windowing.on_arrival(
            state.get_or_insert_default(),
            event.value(),
            event.at(),
            Arrival { watermark: cx.input_watermark(), carried: event.watermark(), clock },
            #[inline(always)]
            |effect| match effect {
                Effect::Dropped { reason: DropReason::Closed, .. } => closed = true,
                effect => apply(effect, cx),
            },
        );
        // Even an event that joins can leave the key empty, if it is a retraction.
        state.take_if(|open| open.is_empty());
        if placement == Placement::Joined && !closed {
            return Ok(());
        }
        if placement == Placement::Unassigned {
            cx.count(UNASSIGNED, 1);
        } else {
            cx.drop_event(&SideOutput::new(DROPPED), || event.clone());
        }
        if closed {
            cx.count("closed", 1);
        }
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        if let Some(open) = state {
            self.windowing.on_timer(
                open,
                timer,
                #[inline(always)]
                |effect| apply(effect, cx),
            );
            if open.is_empty() {
                *state = None;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn apply<X, K, W, A>(effect: Effect<'_, W, A>, cx: &mut Context<'_, X>)
where
    X: Transform<Key = K, Output = Pane<K, W, A>>,
    K: Clone,
    W: Window,
    A: Clone,
{
    let (window, accumulator, timing, at, info) = match effect {
        Effect::Fired { window, accumulator, timing, at, info } => {
            (window, accumulator, timing, at, info)
        }
        Effect::Retracted { window, accumulator, timing, at, info } => {
            (window, accumulator, timing, at, Some(info))
        }
        Effect::SetTimer(timer) => return cx.set_timer(timer),
        Effect::DeleteTimer(timer) => return cx.delete_timer(timer),
        _ => return,
    };
    let (key, window, accumulator) = (cx.key().clone(), window.clone(), accumulator.clone());
    cx.emit(Pane::new(key, window, accumulator, timing).with_info(info), at);
}
