//! Writing down what the propagator does, on its thread and in its order.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use super::format::{
    Change, CommitLine, Group, Initial, Line, NamedTimer, Output, Time, Transform, Unprocessed,
    VERSION,
};
use super::keys::KeyNames;
use crate::engine::observer::{Event, Observer};
use crate::engine::{Bundle, Delivery, EngineBuilder, Step};
use crate::graph::{CollectionId, Edit, Graph, TransformId};
use crate::sync::{Arc, OnceLock};
use crate::time::{Timer, Timestamp};
use crate::tracker::{self, BundleId, Item, Key, Op, TimerChange, Tracker};

/// A larger take is written as several, to keep lines short.
const GROUPS_PER_LINE: usize = 4096;

/// Tells whether a trace was written whole. [`EngineBuilder::record`] has an example.
#[derive(Clone, Debug)]
#[must_use = "`result` is how a failed write is reported"]
pub struct Recording(Arc<OnceLock<io::Result<()>>>);

impl Recording {
    /// How the recording went. Ask once the engine has been dropped and, if a thread of yours
    /// [runs](crate::Propagator::run) the propagator, that call has returned.
    ///
    /// # Errors
    ///
    /// The write that failed, from the moment that it does. Otherwise, while the engine still runs,
    /// an error of the kind [`WouldBlock`](io::ErrorKind::WouldBlock).
    pub fn result(&self) -> io::Result<()> {
        match self.0.get() {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Err(io::Error::new(
                io::ErrorKind::WouldBlock,
                "the engine is still recording; drop it first",
            )),
        }
    }
}

impl<K: Key> EngineBuilder<K> {
    /// Writes all that the engine applies and answers to `writer`, as a trace that
    /// [`Replay`](super::Replay) can run.
    ///
    /// The propagator does the writing, through a buffer that it flushes whenever it
    /// publishes, so a slow writer slows the engine. If a write fails, the recording ends and the engine
    /// goes on. Keys are written as `Debug` shows them, with a suffix where two look alike.
    ///
    /// ```
    /// use std::fs::{self, File};
    /// use waterline::trace::Replay;
    /// use waterline::{Commit, Engine, Graph, Timestamp};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("job.jsonl");
    /// let mut graph = Graph::builder();
    /// let read = graph.transform("read", &[], &[]);
    /// let mut engine = Engine::<()>::builder(graph.build()?);
    /// let position = engine.initial_bundle(read, Timestamp::MIN)?;
    /// let recording = engine.record(File::create(&path)?)?;
    /// let engine = engine.start()?;
    ///
    /// _ = engine.committer().commit(Commit::completing(position))?;
    /// drop(engine);
    /// recording.result()?;
    /// assert!(Replay::run(&fs::read(&path)?[..])?.snapshot().is_done());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the engine was [restored](crate::Engine::restore): a trace starts from the beginning.
    pub fn record(&mut self, writer: impl Write + Send + 'static) -> io::Result<Recording> {
        if self.is_restored() {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "an engine that was restored from a checkpoint cannot be recorded, because a trace \
                 starts from the beginning; record a run that has no checkpoint",
            ));
        }
        let recording = Recording(Arc::default());
        self.add_recorder(Recorder {
            writer: Some(BufWriter::with_capacity(1 << 16, Box::new(writer))),
            recording: recording.clone(),
            interrupted: false,
            clock: Timestamp::MIN,
            stale: false,
            keys: KeyNames::new(),
            graph: None,
            commit: None,
            copies: HashMap::new(),
            open: HashMap::new(),
        });
        Ok(recording)
    }
}

struct Recorder<K> {
    /// Gone once a write has failed.
    writer: Option<BufWriter<Box<dyn Write + Send>>>,
    recording: Recording,
    /// Set while writing, so that a panic in the writer or in a key's `Debug` is not a success.
    interrupted: bool,
    /// The last reading that was written.
    clock: Timestamp,
    /// Whether a walk would change anything.
    stale: bool,
    keys: KeyNames<K>,
    /// The graph as of the last change, which has the names that the next one retires.
    graph: Option<Graph>,
    commit: Option<OpenCommit>,
    /// An output is a bundle for each consumer, and goes by the first one's id. These are the rest.
    copies: HashMap<BundleId, u64>,
    /// The timers of each open delivery, for the `done` that repeats them.
    open: HashMap<(TransformId, Option<String>), Vec<NamedTimer>>,
}

/// The commit whose steps are being applied. It is written when anything else happens.
struct OpenCommit {
    transform: TransformId,
    line: CommitLine,
    /// The collection of the next output, unless that is a copy of the last.
    route: Option<CollectionId>,
}

impl<K: Key> Observer<K> for Recorder<K> {
    fn observe(&mut self, event: &Event<'_, K>, tracker: &mut Tracker<K>) {
        if self.writer.is_none() {
            return;
        }
        self.interrupted = true;
        if let Err(error) = self.record(event, tracker) {
            tracing::error!("the recording has ended, because a write failed: {error}");
            self.end(Err(error));
        }
        self.interrupted = false;
    }
}

impl<K> Recorder<K> {
    fn write(&mut self, line: &Line) -> io::Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        serde_json::to_writer(&mut *writer, line)?;
        writer.write_all(b"\n")
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.writer {
            Some(writer) if !writer.buffer().is_empty() => writer.flush(),
            _ => Ok(()),
        }
    }

    /// Closes the writer, without trying again what it has refused, and only then tells the user.
    fn end(&mut self, result: io::Result<()>) {
        drop(self.writer.take().map(BufWriter::into_parts));
        self.recording.0.get_or_init(|| result);
    }
}

impl<K> Drop for Recorder<K> {
    fn drop(&mut self) {
        let result = match self.interrupted {
            true => Err(io::Error::other("the writer or a key panicked during the recording")),
            false => self.flush(),
        };
        self.end(result);
    }
}

impl<K: Key> Recorder<K> {
    fn record(&mut self, event: &Event<'_, K>, tracker: &Tracker<K>) -> io::Result<()> {
        let name = |id| tracker.graph().label(id).to_owned();
        if let Event::Applying(step) = event {
            return self.step(step, tracker);
        }
        self.finish_commit()?;
        match *event {
            Event::Started(_) => self.start(tracker)?,
            Event::Applying(_) => {}
            Event::Walked(_) => self.walked(tracker)?,
            Event::Took { limit, deliveries } => self.took(limit, deliveries, tracker)?,
            Event::BundleDropped(at, id) => {
                self.stale |= tracker.is_cancelled(at);
                let bundle = Some(self.copies.get(&id).copied().unwrap_or(id.0));
                self.write(&Line::Drop { transform: name(at), bundle, key: None })?;
            }
            Event::DeliveryDropped(at, key) => {
                self.stale |= tracker.is_cancelled(at);
                let key = self.keys.name(key.as_ref());
                self.write(&Line::Drop { transform: name(at), bundle: None, key })?;
            }
            Event::Unclaimed { at, key, redelivery } => {
                self.stale = true;
                let key = self.keys.name(key.as_ref());
                self.write(&Line::Unclaimed { transform: name(at), key, redelivery })?;
            }
            Event::Changed(edit, positions) => self.changed(edit, positions, tracker.graph())?,
            Event::Settled(cancelled) => {
                self.stale = true;
                self.write(&Line::Settle {
                    cancel: cancelled.iter().copied().map(name).collect(),
                })?;
            }
            Event::Reclaimed => self.write(&Line::Reclaim {})?,
            Event::ShuttingDown(how) => {
                self.stale = true;
                self.write(&Line::Shutdown { how })?;
            }
        }
        // So that the trace of a job that is stuck can be read while it is.
        self.flush()
    }

    fn start(&mut self, tracker: &Tracker<K>) -> io::Result<()> {
        let graph = tracker.graph();
        let mut ids = graph.transforms().to_vec();
        ids.sort_unstable_by_key(|id| id.index());
        let ids = || ids.iter().copied();
        let transforms = ids().map(|id| declaration(graph, id));
        self.graph = Some(graph.clone());
        self.clock = tracker.now();
        let (version, clock) = (Some(VERSION), Time(self.clock));
        self.write(&Line::Graph { version, transforms: transforms.collect(), clock })?;

        let mut bundles = Vec::new();
        for at in ids() {
            for item in tracker.items(at) {
                if let Item::Bundle(bundle) = item {
                    let (id, min, sync) = (bundle.id.0, Time(bundle.earliest), Time(bundle.stamp));
                    let transform = graph.label(at).into();
                    bundles.push(Initial { id, transform, min, sync, key: None });
                }
            }
        }
        self.write(&Line::Initialize { bundles })?;
        self.check(ids(), tracker)
    }

    fn changed(&mut self, edit: &Edit, positions: &[Bundle], graph: &Graph) -> io::Result<()> {
        let before = self.graph.replace(graph.clone()).unwrap_or_else(|| graph.clone());
        let retire = edit.retired.iter().map(|&id| before.label(id).into()).collect();
        let add = edit.transforms().map(|id| declaration(graph, id)).collect();
        let bundles = positions.iter().map(|bundle| Initial {
            id: bundle.id().0,
            transform: graph.label(bundle.transform()).into(),
            min: Time(bundle.earliest()),
            sync: Time(Timestamp::MAX),
            key: None,
        });
        self.stale = true;
        self.write(&Line::Change { retire, add, bundles: bundles.collect() })
    }

    fn read_clock(&mut self, tracker: &Tracker<K>) -> io::Result<()> {
        if tracker.clock() == self.clock {
            return Ok(());
        }
        (self.clock, self.stale) = (tracker.clock(), true);
        self.write(&Line::Clock { now: Time(self.clock) })
    }

    fn walked(&mut self, tracker: &Tracker<K>) -> io::Result<()> {
        self.read_clock(tracker)?;
        if !std::mem::take(&mut self.stale) {
            return Ok(());
        }
        self.keys.sweep(tracker);
        self.write(&Line::Walk {})?;
        match tracker.visited() {
            [] => Ok(()),
            visited => {
                let id = |&index: &u32| tracker.graph().transform_at(index as usize);
                // One that has finished retiring leaves the graph with this walk.
                let stays =
                    |&id: &_| !tracker.graph().is_retiring(id) || !tracker.watermarks(id).is_done();
                self.check(visited.iter().map(id).filter(stays), tracker)
            }
        }
    }

    fn check(
        &mut self,
        transforms: impl Iterator<Item = TransformId>,
        tracker: &Tracker<K>,
    ) -> io::Result<()> {
        let marks = |id| (tracker.graph().label(id).into(), tracker.watermarks(id).into());
        self.write(&Line::Check { expect: Some(transforms.map(marks).collect()) })
    }

    fn took(
        &mut self,
        mut limit: usize,
        mut deliveries: &[Delivery<K>],
        tracker: &Tracker<K>,
    ) -> io::Result<()> {
        loop {
            let (now, later) = deliveries.split_at(deliveries.len().min(GROUPS_PER_LINE));
            let mut groups = Vec::new();
            for delivery in now {
                let (at, key) = (delivery.transform(), self.keys.name(delivery.key()));
                let mut timers: Vec<_> = delivery.timers().iter().copied().map(named).collect();
                NamedTimer::order_ties(&mut timers);
                self.open.insert((at, key.clone()), timers.clone());
                groups.push(Group { transform: tracker.graph().label(at).into(), key, timers });
            }
            let asked = if later.is_empty() { limit } else { now.len() };
            // No engine has more keys than this, and not every JSON reader takes a larger number.
            let asked = u32::try_from(asked).ok().map(u64::from);
            self.write(&Line::Fire {
                limit: asked,
                sharded: tracker.shards() > 1,
                expect: Some(groups),
            })?;
            if later.is_empty() {
                return Ok(());
            }
            (limit, deliveries) = (limit - now.len(), later);
        }
    }

    /// Adds a `step` that is about to be applied to its commit's line.
    fn step(&mut self, step: &Step<K>, tracker: &Tracker<K>) -> io::Result<()> {
        if let Step::Op(op, _) = *step
            && op.begins_commit()
        {
            self.finish_commit()?;
            self.read_clock(tracker)?;
            self.begin_commit(op, tracker);
        }
        let Some(OpenCommit { transform, line, route }) = &mut self.commit else { return Ok(()) };
        let graph = tracker.graph();
        match step {
            Step::Op(Op::Bare { .. } | Op::Complete { .. }, _) => {}
            Step::Op(Op::Continue { earliest, .. }, id) => {
                let min = Time(*earliest);
                line.unprocessed =
                    Some(Unprocessed { id: id.0, min, idle: false, partition: None });
            }
            Step::Route { collection, graph_version } => {
                *route = Some(graph.collection_at(*collection as usize));
                let behind = (graph.version() - graph_version) as usize;
                line.behind = (behind > 0).then_some(behind);
            }
            Step::Op(Op::Pass(output) | Op::Output(output), id) => match route.take() {
                Some(collection) => line.outputs.push(Output {
                    id: id.0,
                    collection: graph.collection_name(collection).unwrap_or_default().into(),
                    min: Time(output.earliest),
                    sync: Some(Time(tracker.watermarks(*transform).synchronized_output())),
                    key: None,
                }),
                None => self.copies.extend(line.outputs.last().map(|first| (*id, first.id))),
            },
            Step::Note(_, note) => {
                if let Some(rest) = &mut line.unprocessed {
                    rest.idle = note.idle;
                    rest.partition = note.partition.as_deref().map(String::from);
                }
            }
            Step::Timer(change) => add_timer(line, *change),
            Step::Key(change) => {
                line.key = self.keys.name(change.key.as_ref());
                line.hold = change.hold.map(Time);
                if change.done.is_some() {
                    line.done =
                        self.open.remove(&(*transform, line.key.clone())).unwrap_or_default();
                }
            }
        }
        Ok(())
    }

    fn begin_commit(&mut self, op: Op, tracker: &Tracker<K>) {
        let (index, completed) = match op {
            Op::Bare { transform } => (transform as usize, None),
            Op::Complete { slot }
            | Op::Continue { slot, .. }
            | Op::Pass(tracker::Output { slot, .. })
            | Op::Output(tracker::Output { slot, .. }) => {
                (tracker.owner(slot), Some(tracker.bundle_id(slot)))
            }
        };
        let transform = tracker.graph().transform_at(index);
        let line = CommitLine {
            transform: tracker.graph().label(transform).into(),
            completed: completed.map(|id| self.copies.remove(&id).unwrap_or(id.0)),
            ..CommitLine::default()
        };
        self.commit = Some(OpenCommit { transform, line, route: None });
        self.stale = true;
    }

    fn finish_commit(&mut self) -> io::Result<()> {
        match self.commit.take() {
            Some(commit) => self.write(&Line::Commit(Box::new(commit.line))),
            None => Ok(()),
        }
    }
}

/// A line has its sets, then its deletes, and then whatever does not fit that order.
fn add_timer(line: &mut CommitLine, change: TimerChange) {
    match change {
        TimerChange::Set(timer) if line.delete.is_empty() => line.set.push(named(timer)),
        TimerChange::Set(timer) => line.then.push(Change::Set(named(timer))),
        TimerChange::Delete(timer) if line.then.is_empty() => line.delete.push(named(timer)),
        TimerChange::Delete(timer) => line.then.push(Change::Delete(named(timer))),
    }
}

fn declaration(graph: &Graph, id: TransformId) -> Transform {
    let names = |ids: &[CollectionId]| {
        ids.iter().filter_map(|&id| graph.collection_name(id)).map(String::from).collect()
    };
    let (inputs, outputs) = (names(graph.inputs(id)), names(graph.outputs(id)));
    Transform { name: graph.label(id).into(), inputs, outputs }
}

fn named(timer: Timer) -> NamedTimer {
    NamedTimer::new(timer, timer.namespace().to_string(), timer.id().to_string())
}
