use std::fmt;
use std::io::BufRead;
use std::ops::Not;

use serde::Serialize;

use super::ReplayError;
use super::error::Fault;
use super::format::{Line, NamedTimer, Time, json};
use super::lines::Lines;
use super::player::{Player, build_graph};
use crate::engine::{Error, Explanation, Snapshot};
use crate::graph::{Graph, TransformId};
use crate::tracker::BundleId;

/// An engine that has been driven through a whole trace, and has given every answer expected of it.
///
/// ```
/// use waterline::trace::Replay;
///
/// let trace = r#"
///     {"op":"graph","transforms":[{"name":"read"}],"clock":0}
///     {"op":"initialize","bundles":[{"id":1,"transform":"read","min":900,"sync":"max"}]}
///     {"op":"check","expect":{"read":{"out":900}}}
/// "#;
/// let replay = Replay::run(trace.as_bytes())?;
/// assert_eq!(replay.compared(), 1);
///
/// let read = replay.graph().transform("read").unwrap();
/// assert_eq!(
///     replay.explain_json(read)?,
///     r#"{"cause":{"kind":"bundle","transform":"read","id":1,"at":900,"age_ms":0},"path":["read"]}"#
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Replay(Player);

#[derive(Default, Serialize)]
struct Answer<'a> {
    cause: Option<Cause<'a>>,
    path: Vec<&'a str>,
}

#[derive(Serialize)]
struct Cause<'a> {
    kind: String,
    transform: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timer: Option<NamedTimer>,
    at: Time,
    age_ms: u128,
    #[serde(skip_serializing_if = "Not::not")]
    dropped: bool,
}

impl Replay {
    /// Runs `trace` on a new threaded engine with a manual clock, reading it a line at a time.
    ///
    /// # Errors
    ///
    /// At the first line that cannot be read, is not legal, or expects another answer.
    pub fn run(trace: impl BufRead) -> Result<Self, ReplayError> {
        let mut lines = Lines::new(trace);
        play(&mut lines).map(Self).map_err(|fault| fault.at(lines.number))
    }

    /// How many expectations the trace had, counting each time, flag and firing as one.
    pub fn compared(&self) -> u64 {
        self.0.compared
    }

    /// The trace's graph, after the last line.
    pub fn graph(&self) -> &Graph {
        &self.0.work.graph
    }

    /// The watermarks after the last line.
    pub fn snapshot(&self) -> Snapshot {
        self.0.engine.snapshot()
    }

    /// As [`Engine::explain`](crate::Engine::explain), after the last line. A bundle has the id
    /// that the trace gave it.
    ///
    /// # Errors
    ///
    /// If `transform` is not of [this graph](Self::graph).
    pub fn explain(&self, transform: TransformId) -> Result<Option<Explanation<String>>, Error> {
        let mut found = self.0.engine.explain(transform).wait()?;
        if let Some(found) = &mut found
            && let Some(id) = found.cause().bundle().and_then(|id| self.0.work.id_in_trace(id))
        {
            found.rename_bundle(BundleId(id));
        }
        Ok(found)
    }

    /// [`explain`](Self::explain) as one JSON object, with names and times as the trace has them.
    /// Its `cause` is null if the transform is done.
    ///
    /// # Errors
    ///
    /// If `transform` is not of [this graph](Self::graph).
    pub fn explain_json(&self, transform: TransformId) -> Result<String, Error> {
        let Some(found) = self.explain(transform)? else { return Ok(json(&Answer::default())) };
        let (cause, graph) = (found.cause(), self.graph());
        let id = cause.bundle().map(u64::from);
        let cause = Cause {
            kind: cause.kind().to_string(),
            transform: graph.label(cause.transform()),
            id,
            key: cause.key().map(String::as_str).or_else(|| self.0.work.key(id?)),
            partition: cause.partition(),
            timer: cause.timer().map(|timer| self.0.timers.name(timer)),
            at: Time(cause.at()),
            age_ms: cause.age().as_millis(),
            dropped: cause.is_dropped(),
        };
        let path = found.path().iter().map(|&id| graph.label(id)).collect();
        Ok(json(&Answer { cause: Some(cause), path }))
    }
}

fn play(lines: &mut Lines<impl BufRead>) -> Result<Player, Fault> {
    let (version, transforms, clock) = match lines.next()? {
        Some(Line::Graph { version, transforms, clock }) => (version, transforms, clock),
        Some(_) => return Err(Fault::illegal("the first line must be a `graph`")),
        None => return Err(Fault::illegal("the trace is empty; it must start with a `graph`")),
    };
    let graph = build_graph(&transforms, version.is_some())?;
    let Some(Line::Initialize { bundles }) = lines.next()? else {
        return Err(Fault::illegal("the second line must be an `initialize`"));
    };
    let mut player = Player::start(graph, clock.0, version, bundles)?;
    while let Some(line) = lines.next()? {
        player.play(line)?;
    }
    player.walk()?;
    Ok(player)
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("graph", self.graph())
            .field("compared", &self.compared())
            .finish_non_exhaustive()
    }
}
