use crate::executor::flow::{AnyOutlet, Outlet};
use crate::executor::job::Kind;
use crate::executor::settings::Settings;
use crate::executor::setup::Side;
use crate::executor::shard::{Backend, ByKey, Saving, Shards};
use crate::executor::{Job, SideOutput, Stream, Transform};
use crate::sync::Arc;

/// Keyed steps.
impl Job {
    /// Runs `transform` on `input`, with different keys in parallel.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream, Transform};
    ///
    /// fn twice<X>(job: &mut Job, input: &Stream<u32>, first: X, second: X) -> Stream<u32>
    /// where
    ///     X: Transform<Input = u32, Output = u32>,
    /// {
    ///     let middle = job.transform("first", input, first);
    ///     job.transform("second", &middle, second)
    /// }
    /// ```
    pub fn transform<X: Transform>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        transform: X,
    ) -> Stream<X::Output> {
        self.transform_step(name, input, transform, None)
    }

    pub(super) fn transform_step<X: Transform>(
        &mut self,
        name: &str,
        input: &Stream<X::Input>,
        transform: X,
        saving: Option<Saving<ByKey<X>>>,
    ) -> Stream<X::Output> {
        let transform = Arc::new(transform);
        let backend = move |settings: &Settings| ByKey::new(transform.clone(), settings);
        self.keyed_step(name, Kind::Keyed { needs_order: true }, input, backend, saving)
    }

    /// Adds a step whose shards each have a `backend`.
    pub(super) fn keyed_step<B: Backend>(
        &mut self,
        name: &str,
        kind: Kind,
        input: &Stream<B::Input>,
        backend: impl Fn(&Settings) -> B + Send + 'static,
        saving: Option<Saving<B>>,
    ) -> Stream<B::Output> {
        let node = self.step(name, kind, input, move |setup| Shards::tasks(setup, backend, saving));
        self.stream(node, 0)
    }

    /// The events that a transform [emits to](crate::executor::Context::emit_to) `side`. `output` is
    /// the stream that [`transform`](Self::transform) returned for it.
    ///
    /// ```
    /// use waterline::executor::{BoxError, Context, Event, Job, SideOutput, Stream, Transform};
    ///
    /// const REJECTED: SideOutput<String> = SideOutput::new("rejected");
    ///
    /// struct Parse;
    ///
    /// impl Transform for Parse {
    ///     type Key = ();
    ///     type Input = String;
    ///     type Output = u32;
    ///     type State = ();
    ///
    ///     fn key(&self, _: &String) {}
    ///
    ///     fn on_event(
    ///         &self,
    ///         line: &Event<String>,
    ///         _: &mut Option<()>,
    ///         cx: &mut Context<'_, Self>,
    ///     ) -> Result<(), BoxError> {
    ///         match line.value().parse() {
    ///             Ok(number) => cx.emit(number, line.at()),
    ///             Err(_) => cx.emit_to(&REJECTED, line.value().clone(), line.at()),
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fn parse(job: &mut Job, lines: &Stream<String>) -> (Stream<u32>, Stream<String>) {
    ///     let numbers = job.transform("parse", lines, Parse);
    ///     let rejected = job.side_output(&numbers, &REJECTED);
    ///     (numbers, rejected)
    /// }
    /// ```
    pub fn side_output<T, U: Send + Sync + 'static>(
        &mut self,
        output: &Stream<T>,
        side: &SideOutput<U>,
    ) -> Stream<U> {
        let outlet = |edges| Box::new(Outlet::<U>::new(edges)) as Box<dyn AnyOutlet>;
        self.side(output, Side { name: side.name, events: std::any::TypeId::of::<U>(), outlet })
    }
}
