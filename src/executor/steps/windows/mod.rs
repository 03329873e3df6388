//! Window steps. Windows that never merge are kept [by window](by_window). Sessions, and windows under
//! a watermark for each key, are kept [by key](by_key).

mod by_key;
mod by_window;
mod combining;
mod rows;
#[cfg(feature = "recovery")]
mod saved;
mod step;
mod waiting;

use self::by_key::{Generated, KeyWatermark, Unused, WindowsByKey};
use self::by_window::ByWindow;
use self::step::{PaneOf, Step, Windows};
use crate::Key;
use crate::executor::job::Kind;
use crate::executor::settings::Settings;
use crate::executor::shard::{DROPPED, Saving};
use crate::executor::{Job, Pane, SideOutput, Stream};
use crate::source::Generator;
use crate::sync::Arc;
use crate::window::{Aggregate, Assigner, Overlap, Windowing};

/// Whether `$step` merges the windows of its assigner `$S`. The constants come first, since code that
/// they rule out is never compiled.
macro_rules! goes_by_key {
    ($S:ty, $step:expr) => {
        const { matches!(<$S>::MERGES, Some(true)) }
        || const { <$S>::MERGES.is_none() } && $step.assigner().merges()
    };
}
#[cfg(feature = "recovery")]
use goes_by_key;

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
    /// there does not take in an event whose own window has expired. A late event whose source is ahead
    /// joins its windows once the step has caught up with it.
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
        let step = Windows::new(key, self.fit_to_input(name, input, windowing));
        if goes_by_key!(S, step) {
            self.windows_by_key(name, input, step, Unused, None)
        } else {
            self.windows_by_window(name, input, step, None)
        }
    }

    /// As [`window`](Self::window), with a copy of `generator` for each key. A key's windows go by the
    /// later of its own watermark and the step's. So a prompt key fires at once, and a slow one is waited
    /// for as long as the source's watermark allows.
    ///
    /// The generator sees each event of its key after that has been added or dropped, and then gets
    /// its periodic call. It is behind a default [`Guard`](crate::source::Guard), and must not follow
    /// the clock. A key with no window is forgotten once the step's watermark has reached its own.
    ///
    /// ```
    /// use std::sync::mpsc;
    /// use std::time::Duration;
    /// use waterline::executor::{Job, SourceOptions};
    /// use waterline::source::BoundedOutOfOrderness;
    /// use waterline::window::{Count, Tumbling, Windowing};
    /// use waterline::{Shutdown, Timestamp};
    ///
    /// let minutes = |n: u64| Duration::from_secs(60 * n);
    /// let mut job = Job::new();
    /// let slowest_clock = BoundedOutOfOrderness::new(minutes(180));
    /// let (mut feed, readings) = job.source("readings", slowest_clock, SourceOptions::new());
    /// let (counts, _dropped) = job.window_with_key_watermarks(
    ///     "count",
    ///     &readings,
    ///     |device: &&str| *device,
    ///     BoundedOutOfOrderness::new(minutes(1)),
    ///     Windowing::new(Tumbling::new(minutes(10))?, Count),
    /// );
    /// let (sender, results) = mpsc::channel();
    /// job.for_each("send", &counts, move |pane| {
    ///     Ok(sender.send((pane.value().key, pane.value().accumulator))?)
    /// });
    ///
    /// let running = job.start()?;
    /// for (device, minute) in [("prompt", 121), ("slow", 1), ("prompt", 132), ("slow", 2)] {
    ///     feed.push(device, Timestamp::from_secs(60 * minute))?;
    /// }
    /// assert_eq!(results.recv()?, ("prompt", 1)); // It does not wait three hours.
    /// feed.close();
    /// running.join(Shutdown::Wait)?;
    /// assert!(results.iter().any(|count| count == ("slow", 2)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[allow(clippy::type_complexity)]
    pub fn window_with_key_watermarks<T, K, S, G>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        generator: impl Generator<T> + Clone + Send + 'static,
        windowing: Windowing<S, G>,
    ) -> (Stream<Pane<K, S::Window, G::Accumulator>>, Stream<T>)
    where
        T: Clone + Send + Sync + 'static,
        K: Key,
        S: Assigner<Window: Send + Sync> + Send + Sync + 'static,
        G: Aggregate<T, Accumulator: Send + Sync> + Send + Sync + 'static,
    {
        let step = Windows::new(key, self.fit_to_input(name, input, windowing));
        let watermark = self.key_watermark(name, generator);
        self.windows_by_key(name, input, step, watermark, None)
    }

    fn key_watermark<T, P: Generator<T>>(&mut self, name: &str, generator: P) -> Generated<P> {
        if generator.follows_clock() {
            self.mistake.get_or_insert(format!(
                "`{name}` has a generator for its keys that follows the clock, and a key's generator \
                 sees only events; give that one to the source, whose watermark closes silent keys"
            ));
        }
        Generated::new(generator)
    }

    /// Readies `windowing` for the panes that `input` stems from.
    fn fit_to_input<T, S: Assigner, G: Aggregate<T>>(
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

    fn windows_by_window<X: Step>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        step: X,
        saving: Option<Saving<ByWindow<X>>>,
    ) -> (Stream<PaneOf<X>>, Stream<X::Input>) {
        // With one pane for each window, all that could tell of the order is the aggregate.
        let overlap = step.windowing().overlap();
        let needs_order = !step.can_combine() || step.windowing().fires_again();
        let step = Arc::new(step);
        let backend = move |settings: &Settings| ByWindow::new(step.clone(), settings);
        let panes = self.keyed_step(name, Kind::Keyed { needs_order }, input, backend, saving);
        self.window_outputs(name, panes, overlap)
    }

    fn windows_by_key<X: Step, M: KeyWatermark<X::Input>>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        step: X,
        watermark: M,
        saving: Option<Saving<WindowsByKey<X, M>>>,
    ) -> (Stream<PaneOf<X>>, Stream<X::Input>) {
        let (overlap, step) = (step.windowing().overlap(), Arc::new(step));
        let backend =
            move |settings: &Settings| WindowsByKey::new(step.clone(), watermark.clone(), settings);
        let panes =
            self.keyed_step(name, Kind::Keyed { needs_order: true }, input, backend, saving);
        self.window_outputs(name, panes, overlap)
    }

    /// Notes how `panes` can overlap, and adds the stream of dropped events.
    fn window_outputs<P, T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        panes: Stream<P>,
        overlap: Option<Overlap>,
    ) -> (Stream<P>, Stream<T>) {
        self.change_overlaps(&panes, |overlaps| {
            *overlaps = Vec::from_iter(overlap.map(|overlap| (name.into(), overlap)));
        });
        let dropped = self.side_output(&panes, &SideOutput::new(DROPPED));
        (panes, dropped)
    }
}
