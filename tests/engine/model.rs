//! The rules of time, written the slow and obvious way: every walk recomputes everything.

use std::collections::BTreeMap;

use waterline::{BundleId, TimeDomain, Timer, Timestamp};

const MIN: Timestamp = Timestamp::MIN;
const MAX: Timestamp = Timestamp::MAX;

pub type Key = Option<u32>;

#[derive(Clone, Debug)]
pub struct Pending {
    pub earliest: Timestamp,
    pub stamp: Timestamp,
    pub idle: bool,
    pub partition: Option<String>,
    pub dropped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Held,
    Dropped,
    /// To be delivered again.
    Reclaimed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marks {
    pub input: Timestamp,
    pub output: Timestamp,
    pub sync_input: Timestamp,
    pub sync_output: Timestamp,
    pub idle: bool,
    pub done: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// One for each input edge.
    pub producers: Vec<usize>,
    pub bundles: BTreeMap<BundleId, Pending>,
    pub holds: BTreeMap<Key, Timestamp>,
    pub armed: BTreeMap<(Key, TimeDomain, i64, u32), Timer>,
    pub deliveries: BTreeMap<Key, (Vec<Timer>, Token)>,
    pub marks: Marks,
    /// Whether it is being retired, or has left the graph.
    pub retired: bool,
    limit_in: Timestamp,
    limit_out: Timestamp,
    /// How far it lets a consumer go: its output or, while it is idle, the work on the idle path.
    allows: Timestamp,
}

impl Node {
    pub fn new(producers: Vec<usize>) -> Self {
        let (input, output, sync_input, sync_output) = (MIN, MIN, MIN, MIN);
        Self {
            producers,
            bundles: BTreeMap::new(),
            holds: BTreeMap::new(),
            armed: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            marks: Marks { input, output, sync_input, sync_output, idle: false, done: false },
            retired: false,
            limit_in: MIN,
            limit_out: MIN,
            allows: MIN,
        }
    }

    pub fn hold(&mut self, key: Key, at: Timestamp) {
        match at {
            MAX => self.holds.remove(&key),
            _ => self.holds.insert(key, at),
        };
    }

    pub fn set(&mut self, key: Key, timer: Timer) {
        self.armed.insert((key, timer.domain(), timer.namespace(), timer.id()), timer);
    }

    pub fn delete(&mut self, key: Key, timer: Timer) {
        self.armed.remove(&(key, timer.domain(), timer.namespace(), timer.id()));
    }

    /// Those that are armed, or fired and not yet done.
    pub fn live_timers(&self) -> impl Iterator<Item = &Timer> {
        self.armed.values().chain(self.deliveries.values().flat_map(|(timers, _)| timers))
    }

    pub fn dropped_tokens(&self) -> usize {
        self.bundles.values().filter(|bundle| bundle.dropped).count()
            + self.deliveries.values().filter(|(_, token)| *token == Token::Dropped).count()
    }

    pub fn clear(&mut self) {
        self.retired = false;
        self.bundles.clear();
        self.holds.clear();
        self.armed.clear();
        self.deliveries.clear();
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub now: Timestamp,
    /// Producers come before their consumers.
    pub nodes: Vec<Node>,
}

fn least(times: impl IntoIterator<Item = Timestamp>) -> Timestamp {
    times.into_iter().min().unwrap_or(MAX)
}

impl Model {
    pub fn walk(&mut self, clock: Timestamp) {
        self.now = self.now.max(clock);
        for index in 0..self.nodes.len() {
            let (before, rest) = self.nodes.split_at_mut(index);
            let node = &mut rest[0];
            let upstream: Vec<&Node> = node.producers.iter().map(|&p| &before[p]).collect();
            let has_work = !node.bundles.is_empty() || node.live_timers().next().is_some();
            if node.retired && !has_work && upstream.iter().all(|producer| producer.marks.done) {
                node.holds.clear();
            }
            event_time(node, &upstream);
            synchronized_time(node, &upstream, self.now);
            node.marks.done = node.marks.output == MAX
                && node.bundles.is_empty()
                && node.holds.is_empty()
                && node.live_timers().next().is_none()
                && upstream.iter().all(|producer| producer.marks.done);
        }
    }

    /// The groups that a take with no limit would hand out for the first time.
    pub fn due(&self) -> BTreeMap<(usize, Key), Vec<Timer>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for (&(key, ..), &timer) in &node.armed {
                let time = match timer.domain() {
                    TimeDomain::Event => node.marks.input,
                    TimeDomain::Processing => self.now,
                    TimeDomain::Synchronized => self.now.min(node.limit_in),
                };
                if timer.at() < time && !node.deliveries.contains_key(&key) {
                    groups.entry((index, key)).or_default().push(timer);
                }
            }
        }
        for timers in groups.values_mut() {
            timers.sort_by_key(|t| (t.domain(), t.at(), restraint(t), t.id(), t.namespace()));
        }
        groups
    }

    pub fn fire(&mut self, index: usize, key: Key, timers: Vec<Timer>) {
        let node = &mut self.nodes[index];
        timers.iter().for_each(|&timer| node.delete(key, timer));
        node.deliveries.insert(key, (timers, Token::Held));
    }
}

pub fn restraint(timer: &Timer) -> Timestamp {
    timer.output().unwrap_or(MAX)
}

fn event_time(node: &mut Node, upstream: &[&Node]) {
    let unfinished = || upstream.iter().filter(|producer| producer.marks.output < MAX);
    let times =
        |idle| node.bundles.values().filter(move |it| it.idle == idle).map(|it| it.earliest);
    let highest_idle = times(true).filter(|&at| at < MAX).max();
    let idle = match upstream {
        [] => least(times(false)) == MAX && times(true).next().is_some(),
        _ => unfinished().count() > 0 && unfinished().all(|producer| producer.marks.idle),
    };
    let allowed = least(upstream.iter().map(|producer| producer.allows));
    let highest = unfinished().map(|producer| producer.marks.output).max();
    let ceiling = highest.filter(|_| idle).unwrap_or(MAX);
    let bundles = highest_idle.filter(|_| idle).unwrap_or(least(times(false)));
    let keyed = least(node.holds.values().copied().chain(node.live_timers().map(restraint)));

    let marks = &mut node.marks;
    marks.input = marks.input.max(least([allowed, ceiling, bundles]));
    marks.output = marks.output.max(marks.input.min(keyed));
    marks.idle = idle && marks.output < MAX;

    // A source's bundles are its position, and any other transform's are data. Work that is behind
    // the output freezes a consumer there, as it would with no idleness.
    let data = if upstream.is_empty() { MAX } else { bundles };
    let work = least([allowed, data, keyed]).max(marks.output);
    node.allows = if marks.idle { work } else { marks.output };
}

fn synchronized_time(node: &mut Node, upstream: &[&Node], now: Timestamp) {
    let stamps = node.bundles.values().map(|bundle| bundle.stamp);
    node.limit_in = least(upstream.iter().map(|producer| producer.limit_out).chain(stamps));
    let clock_timers = node.live_timers().filter(|timer| timer.domain() != TimeDomain::Event);
    node.limit_out = node.limit_in.min(least(clock_timers.map(Timer::at)));
    node.marks.sync_input = node.marks.sync_input.max(now.min(node.limit_in));
    node.marks.sync_output = node.marks.sync_output.max(now.min(node.limit_out));
}
