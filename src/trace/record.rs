//! Writing down what the propagator does, on its thread and in its order.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufWriter, Write};

use super::format::{
    Change, CommitLine, Group, Initial, Line, NamedTimer, Output, Time, Transform, Unprocessed,
    VERSION,
};
use super::keys::KeyNames;
use crate::engine::observer::{Event, Observer};
use crate::engine::{Bundle, Delivery, EngineBuilder};
use crate::graph::{CollectionId, Edit, Graph, TransformId};
use crate::sync::{Arc, OnceLock};
use crate::time::{Timer, Timestamp};
use crate::tracker::{self, BundleId, Changes, Item, Key, KeyChange, Op, TimerChange, Tracker};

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
    /// The propagator does the writing, through a buffer that it flushes whenever its queue is
    /// empty, so a slow writer slows the engine. If a write fails, the recording ends and the engine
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
        if !self.restored.is_empty() {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "an engine that was restored from a checkpoint cannot be recorded, because a trace \
                 starts from the beginning; record a run that has no checkpoint",
            ));
        }
        let recording = Recording(Arc::default());
        self.recorded = true;
        self.observers.push(Box::new(Recorder {
            writer: Some(BufWriter::with_capacity(1 << 16, Box::new(writer))),
            recording: recording.clone(),
            interrupted: false,
            clock: Timestamp::MIN,
            stale: false,
            keys: KeyNames::new(),
            graphs: VecDeque::new(),
            copies: HashMap::new(),
            open: HashMap::new(),
        }));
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
    /// The versions that commits may still go by, newest first.
    graphs: VecDeque<Graph>,
    /// An output is a bundle for each consumer, and goes by the first one's id. These are the rest.
    copies: HashMap<BundleId, u64>,
    /// The timers of each open delivery, for the `done` that repeats them.
    open: HashMap<(TransformId, Option<String>), Vec<NamedTimer>>,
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
        match *event {
            Event::Started(_) => self.start(tracker)?,
            Event::Applying { ops, buffer, first_id, graph } => {
                self.read_clock(tracker)?;
                self.stale = true;
                let nothing = Changes::default();
                return self.commits(ops, buffer.unwrap_or(&nothing), first_id, graph, tracker);
            }
            Event::Walked(shared) => {
                self.walked(tracker)?;
                if shared.tickets.depth() > 0 {
                    return Ok(());
                }
            }
            Event::Took { limit, deliveries } => self.took(limit, deliveries, tracker)?,
            Event::BundleDropped(at, id) => {
                let bundle = Some(self.copies.get(&id).copied().unwrap_or(id.0));
                self.write(&Line::Drop { transform: name(at), bundle, key: None })?;
            }
            Event::DeliveryDropped(at, key) => {
                let key = self.keys.name(key.as_ref());
                self.write(&Line::Drop { transform: name(at), bundle: None, key })?;
            }
            Event::Unclaimed { at, key, redelivery } => {
                self.stale = true;
                let key = self.keys.name(key.as_ref());
                self.write(&Line::Unclaimed { transform: name(at), key, redelivery })?;
            }
            Event::Changed(edit, positions) => self.changed(edit, positions, tracker.graph())?,
            Event::Settled => {
                self.stale = true;
                self.graphs.pop_back();
                self.write(&Line::Settle {})?;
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
        self.graphs.push_front(graph.clone());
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
        let retire = edit.retired.iter().map(|&id| self.graphs[0].label(id).into()).collect();
        let add = edit.transforms().map(|id| declaration(graph, id)).collect();
        let bundles = positions.iter().map(|bundle| Initial {
            id: bundle.id().0,
            transform: graph.label(bundle.transform()).into(),
            min: Time(bundle.earliest()),
            sync: Time(Timestamp::MAX),
            key: None,
        });
        self.stale = true;
        self.graphs.push_front(graph.clone());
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

    /// Writes a line for each commit. None has been applied yet, and none can complete a bundle that
    /// another of them makes.
    fn commits(
        &mut self,
        ops: &[Op],
        changes: &Changes<K>,
        first_id: BundleId,
        version: u64,
        tracker: &Tracker<K>,
    ) -> io::Result<()> {
        let graph = tracker.graph();
        let behind = (graph.version() - version) as usize;
        let went_by = self.graphs.get(behind).unwrap_or(graph).clone();
        let mut keys = changes.keys.iter().peekable();
        let mut notes = changes.notes.iter().peekable();
        let (mut next_id, mut index) = (first_id.0, 0);
        for ops in ops.chunk_by(|_, next| matches!(next, Op::Output(_))) {
            let (at, completed) = match ops[0] {
                Op::Bare { transform } => (transform as usize, None),
                Op::Complete { slot }
                | Op::Continue { slot, .. }
                | Op::Pass(tracker::Output { slot, .. })
                | Op::Output(tracker::Output { slot, .. }) => {
                    (tracker.owner(slot), Some(tracker.bundle_id(slot)))
                }
            };
            let at = graph.transform_at(at);
            let mut line = CommitLine { transform: graph.label(at).into(), ..Default::default() };
            line.behind = (behind > 0).then_some(behind);
            line.completed = completed.map(|id| self.copies.remove(&id).unwrap_or(id.0));
            if let Op::Continue { slot, earliest } = ops[0] {
                let note = notes.next_if(|(noted, _)| *noted == slot).map(|(_, note)| note);
                line.unprocessed = Some(Unprocessed {
                    id: next_id,
                    min: Time(earliest),
                    idle: note.is_some_and(|note| note.idle),
                    partition: note.and_then(|note| note.partition.as_deref()).map(String::from),
                });
                next_id += 1;
            }
            let mut outputs = &ops[usize::from(!matches!(ops[0], Op::Pass { .. }))..];
            while let [Op::Output(output) | Op::Pass(output), ..] = *outputs {
                let tracker::Output { collection, earliest, .. } = output;
                let collection = graph.collection_at(collection as usize);
                let (id, copies) = (next_id, went_by.consumers(collection).len());
                (next_id, outputs) = (id + copies as u64, &outputs[copies..]);
                self.copies.extend((id + 1..next_id).map(|copy| (BundleId(copy), id)));
                line.outputs.push(Output {
                    id,
                    collection: graph.collection_name(collection).unwrap_or_default().into(),
                    min: Time(earliest),
                    sync: Some(Time(tracker.watermarks(at).synchronized_output())),
                    key: None,
                });
            }
            if let Some(change) = keys.next_if(|change| change.commit == index) {
                let timers = change.timers.start as usize..change.timers.end as usize;
                self.add_key(at, change, &changes.timers[timers], &mut line);
            }
            index += 1;
            self.write(&Line::Commit(Box::new(line)))?;
        }
        Ok(())
    }

    fn add_key(
        &mut self,
        at: TransformId,
        change: &KeyChange<K>,
        timers: &[TimerChange],
        line: &mut CommitLine,
    ) {
        line.key = self.keys.name(change.key.as_ref());
        line.hold = change.hold.map(Time);
        for &timer in timers {
            let in_order = line.then.is_empty();
            match timer {
                TimerChange::Set(timer) if line.delete.is_empty() => line.set.push(named(timer)),
                TimerChange::Set(timer) => line.then.push(Change::Set(named(timer))),
                TimerChange::Delete(timer) if in_order => line.delete.push(named(timer)),
                TimerChange::Delete(timer) => line.then.push(Change::Delete(named(timer))),
            }
        }
        if change.done.is_some() {
            line.done = self.open.remove(&(at, line.key.clone())).unwrap_or_default();
        }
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
