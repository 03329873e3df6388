//! What a job should give, worked out on one thread with no shards, bundles or engine.
//!
//! The source's watermark rises one millisecond at a time. After each rise and each event, every step
//! in turn takes all that its inputs have made, one input after another. Watermarks travel among the
//! events, and each step finds its own by looking at all its keys.

use std::collections::BTreeMap;

use fastrand::Rng;
use waterline::executor::Event;
use waterline::window::{
    Aggregate, Assigner, Effect, IntervalWindow, OpenWindows, Placement, Sessions, Sliding, Window,
    Windowing,
};
use waterline::{Timer, Timestamp};

use crate::support::{Item, ms, span};

pub struct Plan {
    /// Each with the steps and outputs that it reads. The sources come first.
    pub steps: Vec<(Step, Vec<(usize, usize)>)>,
    pub readable: Vec<(usize, usize)>,
    pub logs: Vec<Vec<(Item, Timestamp)>>,
    pub bound: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Source,
    Copies,
    /// See [`decide`].
    Script(Option<i64>),
    Windows(Windows),
}

/// Sessions, if there is no slide.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub size: u64,
    pub slide: Option<u64>,
    pub lateness: u64,
    pub keys: u32,
    pub by_order: bool,
}

pub fn copies(item: &Item) -> Vec<Item> {
    vec![*item; item.1.rem_euclid(3) as usize]
}

/// A count and a sum, which depends on the order of the events if that is set.
pub struct Fold(pub bool);

impl Aggregate<Item> for Fold {
    type Accumulator = [i64; 2];

    fn empty(&self) -> [i64; 2] {
        [0, 0]
    }

    fn add(&self, totals: &mut [i64; 2], item: &Item) {
        self.merge(totals, [1, item.1]);
    }

    fn merge(&self, totals: &mut [i64; 2], later: [i64; 2]) {
        let weight = if self.0 { 31 } else { 1 };
        *totals = [totals[0] + later[0], (totals[1] * weight + later[1]) % 1_000_003];
    }
}

pub fn item_of(key: u32, [count, sum]: [i64; 2]) -> Item {
    (key + sum as u32 % 3, count + sum)
}

pub enum Action {
    /// To the main output or the side one.
    Emit(usize, Item, Timestamp),
    Set(Timer),
    Delete(Timer),
    Hold(Timestamp),
}

/// With no salt, passes the event on. With one, acts at random on all that the key has seen. A timer
/// comes as a negative amount.
pub fn decide(
    salt: Option<i64>,
    state: &mut Option<i64>,
    item: Item,
    at: Timestamp,
    seen: [Timestamp; 2],
) -> Vec<Action> {
    let Some(salt) = salt else { return vec![Action::Emit(0, item, at)] };
    let seen = [item.1, at.as_millis(), seen[0].as_millis(), seen[1].as_millis()];
    let mix = |digest: i64, seen| digest.wrapping_mul(1_000_003).wrapping_add(seen);
    let digest = seen.into_iter().fold(state.unwrap_or(salt), mix);
    let mut random = Rng::with_seed(digest as u64);

    // Many timers share a time, some are in the past, and some hold the output elsewhere.
    let timer =
        Timer::event(ms((at.as_millis() + random.i64(-8..40)) / 4 * 4)).with_id(random.u32(..3));
    let mut actions = match random.u8(..10) {
        0 => vec![Action::Delete(timer)],
        1 => vec![Action::Set(timer.with_output([at, Timestamp::MAX][random.usize(..2)]))],
        2 => vec![Action::Hold(at), Action::Set(timer.with_id(3))],
        3..6 => vec![Action::Set(timer)],
        _ => vec![],
    };
    // A key that forgot and also set a timer could repeat itself for ever.
    *state = (!actions.is_empty() || random.bool()).then_some(digest);
    if item.1 == -4 {
        actions.insert(0, Action::Hold(Timestamp::MAX));
    }
    if random.u8(..4) > 0 {
        let output = usize::from(random.u8(..3) == 0);
        actions.push(Action::Emit(output, (random.u32(..12), random.i64(0..1000)), at));
    }
    actions
}

#[derive(Clone, Copy)]
enum Message {
    Event(usize, Event<Item>),
    Watermark(Timestamp),
}

/// A key and, if its windows never merge, one of them: each then goes as a key of its own.
type Id = (u32, Option<IntervalWindow>);

struct Key {
    state: Option<i64>,
    windows: OpenWindows<IntervalWindow, [i64; 2]>,
    timers: BTreeMap<u32, Timer>,
    hold: Timestamp,
    output: Timestamp,
    /// Orders timers of one time. It is the number of the key's latest event, or of the window's first.
    rank: usize,
}

impl Key {
    fn restraint(&self) -> Timestamp {
        self.timers.values().filter_map(Timer::output).fold(self.hold, Ord::min).max(self.output)
    }
}

struct Node {
    step: Step,
    /// The watermark of each input, and the node's own.
    inputs: Vec<Timestamp>,
    input: Timestamp,
    keys: BTreeMap<Id, Key>,
    events: usize,
    made: Vec<Message>,
    /// Sessions are to drop an event by its own window alone, as on a stream that is not ordered.
    unordered: bool,
}

impl Node {
    fn take(&mut self, input: usize, message: Message) {
        match (message, self.step) {
            (Message::Watermark(watermark), _) => {
                self.inputs[input] = self.inputs[input].max(watermark)
            }
            (Message::Event(_, event), Step::Source | Step::Copies) => {
                let copy =
                    |item| Message::Event(0, Event::new(item, event.at(), event.watermark()));
                self.made.extend(copies(event.value()).into_iter().map(copy));
            }
            (Message::Event(_, event), step) => {
                let key =
                    event.value().0 % if let Step::Windows(it) = step { it.keys } else { u32::MAX };
                self.events += 1;
                let Some(ids) = self.ids(key, event) else {
                    return self.made.push(Message::Event(1, event));
                };
                for id in ids {
                    let (state, windows, timers) = Default::default();
                    let (hold, output, rank) = (Timestamp::MAX, Timestamp::MIN, self.events);
                    let new = Key { state, windows, timers, hold, output, rank };
                    let key = self.keys.entry(id).or_insert(new);
                    if id.1.is_none() {
                        key.rank = rank;
                    }
                    self.call(id, Ok(event));
                }
            }
        }
        let watermark = *self.inputs.iter().min().unwrap();
        loop {
            let timers = self.keys.iter().flat_map(|(&key, it)| {
                it.timers.values().map(move |&timer| (timer.at(), it.rank, timer, key))
            });
            let next = timers.min().filter(|next| next.0 < watermark);
            let output = self.keys.values().map(Key::restraint).fold(watermark, Ord::min);
            self.made.push(Message::Watermark(next.map_or(output, |next| next.0.min(output))));
            let Some((at, _, timer, key)) = next else { break };
            self.input = self.input.max(ms(at.as_millis() + 1));
            self.call(key, Err(timer));
        }
        self.input = watermark;
    }

    /// What an event of `key` is given to, or `None` if all its windows have expired.
    fn ids(&self, key: u32, event: Event<Item>) -> Option<Vec<Id>> {
        let Step::Windows(Windows { size, slide: Some(slide), lateness, .. }) = self.step else {
            return Some(vec![(key, None)]);
        };
        let windows =
            Vec::from_iter(Sliding::new(span(size), span(slide)).unwrap().assign(event.at()));
        let limit = event.watermark().max(self.input) - span(lateness);
        let live = windows.iter().filter(|window| window.max_timestamp() >= limit);
        let ids = Vec::from_iter(live.map(|&window| (key, Some(window))));
        (windows.is_empty() || !ids.is_empty()).then_some(ids)
    }

    fn call(&mut self, (id, window): Id, cause: Result<Event<Item>, Timer>) {
        let (key, input) = (self.keys.get_mut(&(id, window)).unwrap(), self.input);
        let output = key.restraint().min(cause.map_or(input, |event| event.watermark().max(input)));
        key.output = key.restraint().min(input);
        let (item, at) = match cause {
            Ok(event) => (*event.value(), event.at()),
            Err(timer) => {
                ((id, -1 - i64::from(key.timers.remove(&timer.id()).unwrap().id())), timer.at())
            }
        };
        let actions = match self.step {
            Step::Windows(it @ Windows { slide: Some(_), .. }) => {
                windows(Only(window.unwrap()), it, (id, key), cause, input)
            }
            Step::Windows(it @ Windows { size, lateness, .. }) => match cause {
                Ok(event) if self.unordered && at + span(size + lateness) <= event.watermark() => {
                    None
                }
                _ => windows(Sessions::new(span(size)).unwrap(), it, (id, key), cause, input),
            },
            Step::Script(salt) => Some(decide(salt, &mut key.state, item, at, [input, output])),
            Step::Source | Step::Copies => unreachable!(),
        };
        let Some(actions) = actions else {
            return self.made.push(Message::Event(1, cause.unwrap()));
        };
        for action in actions {
            match action {
                Action::Emit(to, item, at) => {
                    self.made.push(Message::Event(to, Event::new(item, at, output)))
                }
                Action::Set(timer) => drop(key.timers.insert(timer.id(), timer)),
                Action::Delete(timer) => drop(key.timers.remove(&timer.id())),
                Action::Hold(at) => key.hold = at,
            }
        }
    }
}

/// `None` if the event is dropped. Windows only fire by `input`, but also expire by what is carried.
fn windows<S: Assigner<Window = IntervalWindow> + Copy>(
    assigner: S,
    step: Windows,
    (id, key): (u32, &mut Key),
    cause: Result<Event<Item>, Timer>,
    input: Timestamp,
) -> Option<Vec<Action>> {
    let mut actions = Vec::new();
    let mut report = |effect: Effect<'_, IntervalWindow, [i64; 2]>| match effect {
        Effect::Fired { window, accumulator, .. } => {
            actions.push(Action::Emit(0, item_of(id, *accumulator), window.max_timestamp()));
        }
        Effect::SetTimer(timer) => actions.push(Action::Set(timer)),
        Effect::DeleteTimer(timer) => actions.push(Action::Delete(timer)),
        _ => {}
    };
    let rules = |assigner| {
        Windowing::new(assigner, Fold(step.by_order)).with_allowed_lateness(span(step.lateness))
    };
    let Ok(event) = cause else {
        rules(Unexpired(assigner, Timestamp::MIN)).on_timer(
            &mut key.windows,
            cause.unwrap_err(),
            report,
        );
        return Some(actions);
    };
    let (at, limit) = (event.at(), event.watermark() - span(step.lateness));
    let joins = |window: &IntervalWindow| {
        assigner.merges() && key.windows.iter().any(|(it, _)| it.intersects(window))
    };
    let limit =
        if assigner.assign(at).any(|window| joins(&window)) { Timestamp::MIN } else { limit };
    let placement = rules(Unexpired(assigner, limit)).on_event(
        &mut key.windows,
        event.value(),
        at,
        input,
        &mut report,
    );
    (placement == Placement::Joined || assigner.assign(at).next().is_none()).then_some(actions)
}

/// Puts every event in one window.
#[derive(Clone, Copy)]
struct Only(IntervalWindow);

impl Assigner for Only {
    type Window = IntervalWindow;

    fn assign(&self, _: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        std::iter::once(self.0)
    }
}

/// Leaves out the windows that a time has passed.
struct Unexpired<S>(S, Timestamp);

impl<S: Assigner<Window = IntervalWindow>> Assigner for Unexpired<S> {
    type Window = IntervalWindow;

    fn assign(&self, at: Timestamp) -> impl Iterator<Item = IntervalWindow> {
        self.0.assign(at).filter(|window| window.max_timestamp() >= self.1)
    }

    fn merges(&self) -> bool {
        self.0.merges()
    }

    fn merge(&self, a: &IntervalWindow, b: &IntervalWindow) -> Option<IntervalWindow> {
        self.0.merge(a, b)
    }
}

/// What comes out of each readable output. Several sources are read one after another.
/// It gives up after 6,000 events.
pub fn run(plan: &Plan, keep_order: bool) -> Option<Vec<Vec<Event<Item>>>> {
    // For each step, its one source and whether it is reached with no union or keyed step.
    let (mut nodes, mut origins) = (Vec::new(), Vec::<Option<(usize, bool)>>::new());
    for (index, (step, inputs)) in plan.steps.iter().enumerate() {
        let first = inputs.first().map_or(Some((index, true)), |input| origins[input.0]);
        let same =
            inputs.iter().all(|input| origins[input.0].map(|it| it.0) == first.map(|it| it.0));
        let origin = first.filter(|_| same).map(|it| (it.0, it.1 && inputs.len() <= 1));
        origins.push(origin.map(|it| (it.0, it.1 && matches!(step, Step::Source | Step::Copies))));
        let (keys, made) = Default::default();
        let (inputs, input) = (vec![Timestamp::MIN; inputs.len()], Timestamp::MIN);
        let unordered = !origin.is_some_and(|it| it.1 || keep_order);
        nodes.push(Node { step: *step, inputs, input, keys, events: 0, made, unordered });
    }

    let mut results = vec![Vec::new(); plan.readable.len()];
    let mut send = |source: usize, message| {
        nodes[source].made.push(message);
        for (index, (_, inputs)) in plan.steps.iter().enumerate() {
            for (input, &(step, output)) in inputs.iter().enumerate() {
                for message in nodes[step].made.clone() {
                    if !matches!(message, Message::Event(to, _) if to != output) {
                        nodes[index].take(input, message);
                    }
                }
            }
        }
        for (result, &(step, output)) in results.iter_mut().zip(&plan.readable) {
            result.extend(nodes[step].made.iter().filter_map(|message| match message {
                Message::Event(to, event) if *to == output => Some(*event),
                _ => None,
            }));
        }
        nodes.iter_mut().for_each(|node| node.made.clear());
        (results.iter().map(Vec::len).sum::<usize>() < 6000).then_some(())
    };
    // No event or timer is outside these.
    let (first, last) = (-200, 1500);
    for (source, log) in plan.logs.iter().enumerate() {
        let (mut watermark, mut told) = (Timestamp::MIN, first);
        for &(item, at) in log {
            send(source, Message::Event(0, Event::new(item, at, watermark)))?;
            watermark = watermark.max(at - span(plan.bound));
            (told + 1..=watermark.as_millis())
                .try_for_each(|at| send(source, Message::Watermark(ms(at))))?;
            told = watermark.as_millis();
        }
        (told + 1..last).try_for_each(|at| send(source, Message::Watermark(ms(at))))?;
        send(source, Message::Watermark(Timestamp::MAX))?;
    }
    Some(results)
}
