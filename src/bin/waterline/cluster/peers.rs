//! What the processes know of each other, from what they broadcast on a timely channel.
//!
//! Each says its terms, then that it is alive, and at last that it is done or has given up. Once
//! it has heard that all are done it says that it is leaving, and it exits when all have said so or
//! gone. Every process therefore knows of success before any connection closes, and a connection
//! that closes earlier is a failure.

use std::net::TcpStream;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use timely::Bincode;
use timely::communication::{Pull, Push};
use timely::worker::Worker;

use super::Cluster;
use super::wire::{self, Loss};
use crate::failure::{Failure, Result};
use crate::text;

/// How often a process tells the others that it is alive.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// Flags, and their values if they were given.
type Terms = Vec<(String, Option<String>)>;

#[derive(Clone, Serialize, Deserialize)]
enum Status {
    Terms(Terms),
    Alive,
    Done,
    Leaving,
    /// With the reason, which may be another's failure.
    GaveUp(String),
}

type Message = Bincode<(usize, Status)>;

/// How far a process has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// It has given up or been lost. It sorts first, so that it has reached no other stage.
    Gone,
    Connected,
    Agreed,
    Done,
    Leaving,
}

pub struct Peers<'a> {
    pub worker: &'static mut Worker,
    cluster: &'a Cluster,
    terms: Terms,
    sender: Box<dyn Push<Message>>,
    receiver: Box<dyn Pull<Message>>,
    losses: Receiver<Loss>,
    spoke_at: Instant,
    /// Of this process too, which hears itself in its next step.
    stages: Vec<Stage>,
    disagreement: Option<String>,
    /// The first failure that was heard of or seen.
    trouble: Option<String>,
}

impl<'a> Peers<'a> {
    /// Says this process's terms. Every process must do so before it builds a dataflow.
    pub fn new(
        cluster: &'a Cluster,
        sockets: Vec<Option<TcpStream>>,
        flags: Vec<(&str, Option<String>)>,
    ) -> Result<Self> {
        let version = ("version", Some(env!("CARGO_PKG_VERSION").into()));
        let terms = [version, ("cluster", Some(cluster.addresses.join(",")))].into_iter();
        let terms = terms.chain(flags).map(|(flag, value)| (flag.into(), value)).collect();
        let (worker, losses) = wire::worker(cluster, sockets).map_err(|error| {
            Failure::run(format!("cannot set up the cluster's connections: {error}"))
        })?;
        // The address is that of no dataflow: a status wakes the worker, and nothing else.
        let (sender, receiver) = worker.broadcast(worker.new_identifier(), [usize::MAX].into());
        let mut peers = Self {
            worker,
            cluster,
            terms,
            sender,
            receiver,
            losses,
            spoke_at: Instant::now(),
            stages: vec![Stage::Connected; cluster.addresses.len()],
            disagreement: None,
            trouble: None,
        };
        peers.say(Status::Terms(peers.terms.clone()));
        Ok(peers)
    }

    /// Steps the worker, or waits briefly for something to happen.
    pub fn step(&mut self) {
        if self.spoke_at.elapsed() >= HEARTBEAT {
            self.say(Status::Alive);
        }
        self.worker.step_or_park(Some(HEARTBEAT.saturating_sub(self.spoke_at.elapsed())));
        // Losses are taken first and judged last, after the last messages of those who were lost.
        let losses: Vec<_> = self.losses.try_iter().collect();
        self.worker.step();
        while let Some(Bincode { payload: (peer, status) }) = self.receiver.recv() {
            self.hear(peer, status);
        }
        losses.into_iter().for_each(|loss| self.lose(loss));
    }

    fn say(&mut self, status: Status) {
        self.sender.send((self.cluster.own, status).into());
        self.sender.done();
        self.spoke_at = Instant::now();
    }

    fn hear(&mut self, peer: usize, status: Status) {
        match status {
            Status::Terms(terms) => match self.difference(peer, &terms) {
                Some(difference) => _ = self.disagreement.get_or_insert(difference),
                None => self.stages[peer] = Stage::Agreed,
            },
            Status::Alive => {}
            Status::Done => self.stages[peer] = Stage::Done,
            Status::Leaving => self.stages[peer] = Stage::Leaving,
            Status::GaveUp(why) => {
                self.stages[peer] = Stage::Gone;
                self.trouble.get_or_insert(why);
            }
        }
    }

    fn difference(&self, peer: usize, theirs: &Terms) -> Option<String> {
        let (ours, theirs) = self.terms.iter().zip(theirs).find(|(ours, theirs)| ours != theirs)?;
        let [ours, theirs] = [ours, theirs].map(|(flag, value)| match value {
            Some(value) => format!("`--{flag} {value}`"),
            None => format!("no `--{flag}`"),
        });
        let (peer, own) = (self.cluster.name(peer), self.cluster.own);
        Some(format!("{peer} has {theirs}, and process {own} has {ours}; they must be the same"))
    }

    fn lose(&mut self, Loss { peer, timed_out }: Loss) {
        self.stages[peer] = Stage::Gone;
        let (name, timeout) = (self.cluster.name(peer), text::duration(self.cluster.timeout));
        self.trouble.get_or_insert(if timed_out {
            format!("lost {name}: it has been silent for {timeout}, which is `--peer-timeout`")
        } else {
            format!("lost {name}: its connection closed before the job was done")
        });
    }

    pub fn all_reached(&self, stage: Stage) -> bool {
        self.stages.iter().all(|&reached| reached >= stage)
    }

    pub fn all_gone(&self) -> bool {
        self.stages.iter().all(|&stage| stage == Stage::Gone)
    }

    /// Why the cluster is broken, if it is.
    pub fn failure(&self) -> Option<Failure> {
        let incomplete = |why| Failure::run(format!("{why}\nthe results are incomplete"));
        (self.disagreement.as_ref().map(Failure::usage)).or(self.trouble.as_ref().map(incomplete))
    }

    /// Says, once, that this process's work is done.
    pub fn done(&mut self) {
        if self.stages[self.cluster.own] == Stage::Agreed {
            self.say(Status::Done);
        }
    }

    /// Says, once, why this process gives up, if that is known yet.
    pub fn give_up(&mut self, own: Option<&Failure>) {
        let own = own.map(|own| format!("{} failed: {own}", self.cluster.name(self.cluster.own)));
        if let Some(why) = own.or_else(|| self.disagreement.clone().or(self.trouble.clone()))
            && self.stages[self.cluster.own] != Stage::Gone
        {
            self.say(Status::GaveUp(why));
        }
    }

    /// Returns when the others no longer need this process. All must be done.
    pub fn leave(mut self) {
        self.say(Status::Leaving);
        while self.stages.contains(&Stage::Done) {
            self.step();
        }
    }
}
