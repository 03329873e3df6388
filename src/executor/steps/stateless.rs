//! Steps with no key and no state.

use std::marker::PhantomData;
use std::mem;
use std::ops::ControlFlow::{Break, Continue};

use crate::Bundle;
use crate::executor::flow::{Activity, Outbox, Outlet, Position, Segment, Stage, Stamp, Stretch};
use crate::executor::job::Kind;
use crate::executor::settings::Settings;
use crate::executor::{BoxError, Event, Job, JobError, Stream};
use crate::sync::{Arc, Mutex, lock};

/// Steps with no key and no state. Each runs on all the workers, a bundle at a time, and keeps the
/// order of its input.
impl Job {
    /// Turns each event into another with the same timestamp. [`Stream`] has an example.
    pub fn map<T, U>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&T) -> U + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Send + Sync + 'static,
        U: Send + Sync + 'static,
    {
        self.flat_map(name, input, move |value| [function(value)])
    }

    /// Turns each event into any number with the same timestamp. Return an `Option` to filter.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream};
    ///
    /// fn numbers(job: &mut Job, lines: &Stream<String>) -> Stream<u32> {
    ///     job.flat_map("parse", lines, |line| line.parse().ok())
    /// }
    /// ```
    pub fn flat_map<T, I>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        T: Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        self.try_flat_map(name, input, move |event| Ok(function(event.value())))
    }

    /// As [`map`](Self::map), but `function` sees the whole event, and an error from it fails the job.
    ///
    /// ```
    /// use waterline::Timestamp;
    /// use waterline::executor::{Job, Stream};
    ///
    /// fn readings(job: &mut Job, lines: &Stream<String>) -> Stream<(Timestamp, f64)> {
    ///     job.try_map("parse", lines, |line| Ok((line.at(), line.value().parse()?)))
    /// }
    /// ```
    pub fn try_map<T, U>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&Event<T>) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Send + Sync + 'static,
        U: Send + Sync + 'static,
    {
        self.try_flat_map(name, input, move |event| Ok([function(event)?]))
    }

    /// As [`flat_map`](Self::flat_map), but `function` sees the whole event, and an error from it fails
    /// the job.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream};
    ///
    /// fn on_time(job: &mut Job, numbers: &Stream<u32>) -> Stream<u32> {
    ///     job.try_flat_map("on time", numbers, |it| Ok((!it.is_late()).then_some(*it.value())))
    /// }
    /// ```
    pub fn try_flat_map<T, I>(
        &mut self,
        name: &str,
        input: &Stream<T>,
        function: impl Fn(&Event<T>) -> Result<I, BoxError> + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        T: Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        self.stateless(name, Kind::Stateless, input, function)
    }

    /// Passes `input` on in the one order of an [ordered](Stream) stream, for a sink that needs it.
    /// Without this step a sink has different keys' events as they come. It changes nothing in a
    /// stream that is not ordered.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream};
    ///
    /// fn print_repeatably(job: &mut Job, lines: &Stream<String>) {
    ///     let lines = job.in_order("order", lines);
    ///     job.for_each("print", &lines, |line| Ok(println!("{}", line.value())));
    /// }
    /// ```
    pub fn in_order<T>(&mut self, name: &str, input: &Stream<T>) -> Stream<T>
    where
        T: Clone + Send + Sync + 'static,
    {
        self.stateless(name, Kind::Ordering, input, |event| Ok([event.value().clone()]))
    }

    fn stateless<T: 'static, I: IntoIterator<Item: Send + Sync + 'static> + 'static>(
        &mut self,
        name: &str,
        kind: Kind,
        input: &Stream<T>,
        function: impl Fn(&Event<T>) -> Result<I, BoxError> + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let node = self.step(name, kind, input, |mut setup| {
            let outlet = Outlet::new(setup.shards.remove(0).edges.remove(0));
            let (function, outlet) = (Arc::new(function), Arc::new(Mutex::new(outlet)));
            Ok(setup.lanes.tasks(setup.inlet, || Stateless {
                function: function.clone(),
                settings: setup.settings.clone(),
                outlet: outlet.clone(),
                outputs: Vec::new(),
                made: Vec::new(),
                segments_done: 0,
                events_done: 0,
                input: PhantomData,
            }))
        });
        self.stream(node, 0)
    }
}

/// One lane of a stateless step.
struct Stateless<T, U, F> {
    function: Arc<F>,
    settings: Settings,
    outlet: Arc<Mutex<Outlet<U>>>,
    /// What it has yet to hand on, with the segments that these come from. Their ends count outputs.
    outputs: Vec<Event<U>>,
    made: Vec<Segment>,
    /// How far it has got in its stretch.
    segments_done: usize,
    events_done: usize,
    input: PhantomData<fn(&T)>,
}

impl<T: 'static, I, F> Stage for Stateless<T, I::Item, F>
where
    I: IntoIterator<Item: Send + Sync + 'static>,
    F: Fn(&Event<T>) -> Result<I, BoxError> + Send + Sync + 'static,
{
    fn has_room(&self) -> bool {
        lock(&self.outlet).has_room()
    }

    fn work(&mut self, stretch: &Stretch) -> Result<(), JobError> {
        let (events, function) = (stretch.events::<T>(), &*self.function);
        let (mut outputs, bundle_size) = (Vec::new(), self.settings.bundle_size);
        if stretch.len() > 0 {
            outputs = lock(&self.outlet).spares().take();
        }
        for segment in &stretch.segments[self.segments_done..] {
            let stop = events.try_for_each(self.events_done..segment.end, |offset, event| {
                if outputs.len() >= bundle_size {
                    return Break(Ok(offset));
                }
                match function(event) {
                    Ok(values) => {
                        for value in values {
                            outputs.push(Event::new(value, event.at(), event.watermark()));
                        }
                        Continue(())
                    }
                    Err(error) => Break(Err(JobError::failed(&self.settings.name, error))),
                }
            });
            let mut made = Segment { end: outputs.len(), ..*segment };
            if let Break(offset) = stop {
                self.events_done = offset?;
                if !self.settings.order.keeps_stamps {
                    // The segment's stamp is that of its end, and the watermark is only here.
                    let carried = events.get(self.events_done).watermark();
                    made.stamp = Stamp::between(carried.min(made.stamp.watermark), 0);
                }
                self.made.push(made);
                break;
            }
            self.made.push(made);
            self.events_done = segment.end;
            self.segments_done += 1;
        }
        self.outputs = outputs;
        Ok(())
    }

    fn hand_on(
        &mut self,
        stretch: &Arc<Stretch>,
        tokens: &mut Vec<Bundle>,
        outbox: &mut Outbox,
    ) -> Result<bool, JobError> {
        let is_finished = self.segments_done == stretch.segments.len();
        let outlet = &mut *lock(&self.outlet);
        outlet.events = mem::take(&mut self.outputs);
        let mut start = 0;
        for Segment { end, stamp, cap } in self.made.drain(..) {
            outlet.hold_from(start, Position::at(stamp), cap);
            outlet.mark_to(end, Position::at(stamp), cap);
            start = end;
        }
        let activity = if is_finished { stretch.activity } else { Activity::Active };
        outlet.pack(activity, &stretch.epochs, outbox);
        if is_finished {
            outbox.complete(mem::take(tokens));
            self.segments_done = 0;
            self.events_done = 0;
        }
        outbox.send(self.settings.id)?;
        Ok(is_finished)
    }

    fn send_barrier(&self) {
        lock(&self.outlet).send_barrier();
    }
}
