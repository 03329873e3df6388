use crate::executor::flow::{
    AnyOutlet, Inlet, Merged, Order, Outbox, Outlet, Position, Stamp, Task,
};
use crate::executor::job::Kind;
use crate::executor::shard::Settings;
use crate::executor::{Event, Job, JobError, Stream};
use crate::{Bundle, Timestamp};

/// Steps with no key and no state. Each keeps the order of its input, and so runs on one worker at
/// a time.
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
        self.stateless(name, Kind::Ordering, input, |value: &T| [value.clone()])
    }

    fn stateless<T: 'static, I: IntoIterator<Item: Send + Sync + 'static> + 'static>(
        &mut self,
        name: &str,
        kind: Kind,
        input: &Stream<T>,
        function: impl Fn(&T) -> I + Send + 'static,
    ) -> Stream<I::Item> {
        let node = self.step(name, kind, input, |mut setup| {
            let apply = move |event: &Event<T>, outputs: &mut Vec<Event<I::Item>>| {
                let stamp = |value| Event::new(value, event.at(), event.watermark());
                outputs.extend(function(event.value()).into_iter().map(stamp));
            };
            Ok(vec![Box::new(Stateless {
                outlet: Outlet::new(setup.edges.remove(0).remove(0)),
                settings: setup.settings,
                inlet: setup.inlet,
                apply,
                input: None,
                done: (0, 0),
                hold: Timestamp::MAX,
                types: std::marker::PhantomData,
            })])
        });
        self.stream(node, 0)
    }
}

struct Stateless<T, U, F> {
    settings: Settings,
    inlet: Inlet,
    outlet: Outlet<U>,
    apply: F,
    input: Option<(Merged, Vec<Bundle>)>,
    /// How many segments of `input` are done, and how many events.
    done: (usize, usize),
    /// The senders' least hold.
    hold: Timestamp,
    types: std::marker::PhantomData<fn(&T)>,
}

impl<T: 'static, U: Send + Sync + 'static, F> Task for Stateless<T, U, F>
where
    F: Fn(&Event<T>, &mut Vec<Event<U>>) + Send,
{
    fn run(&mut self, outbox: &mut Outbox) -> Result<bool, JobError> {
        if !self.outlet.has_room() {
            return Ok(false);
        }
        let Some((merged, tokens)) = self.input.take().or_else(|| self.inlet.next()) else {
            return Ok(self.inlet.take_barrier().then(|| self.outlet.send_barrier()).is_some());
        };
        let events = merged.events::<T>();
        while let Some(segment) = merged.segments.get(self.done.0) {
            while self.done.1 < segment.end && self.outlet.events.len() < self.settings.bundle_size
            {
                (self.apply)(&events[self.done.1], &mut self.outlet.events);
                self.done.1 += 1;
            }
            if self.done.1 < segment.end {
                let stamp = match self.settings.order {
                    Order::Source => Stamp::between(events[self.done.1].watermark(), 0),
                    _ => segment.stamp,
                };
                self.outlet.mark(Position::at(stamp), self.hold);
                break;
            }
            (self.done.0, self.hold) = (self.done.0 + 1, segment.hold);
            self.outlet.mark(Position::at(segment.stamp), self.hold);
        }
        if self.done.0 < merged.segments.len() {
            self.input = Some((merged, tokens));
        } else {
            self.done = (0, 0);
            outbox.complete(tokens);
        }
        self.outlet.pack(outbox);
        outbox.send(self.settings.id).map(|()| true)
    }
}
