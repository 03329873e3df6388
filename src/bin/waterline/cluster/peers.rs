//! What the processes know of each other, from what they broadcast on a timely channel.
//!
//! Each says its terms, then that it is alive, and at last that it is done or has given up. Once
//! it has heard that all are done it says that it is leaving, and it exits when all have said so or
//! gone. Every process therefore knows of success before any connection closes, and a connection
//! that closes earlier is a failure.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use timely::Bincode;
use timely::communication::{Pull, Push};
use timely::worker::Worker;

use super::HEARTBEAT;
use super::options::Plan;
use super::wire::Loss;
use crate::failure::Failure;
use crate::text;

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

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Connected,
    Agreed,
    Done,
    Leaving,
}

#[derive(Clone, Copy, Default)]
struct Member {
    stage: Stage,
    gave_up: bool,
    lost: bool,
}

pub struct Peers<'a> {
    plan: &'a Plan,
    terms: Terms,
    sender: Box<dyn Push<Message>>,
    receiver: Box<dyn Pull<Message>>,
    losses: Receiver<Loss>,
    spoke_at: Instant,
    /// This process too, which hears itself.
    members: Vec<Member>,
    said_done: bool,
    said_why: bool,
    disagreement: Option<String>,
    /// The first failure that was heard of or seen.
    trouble: Option<String>,
}

impl<'a> Peers<'a> {
    /// Says this process's terms. Every process must do so before it builds a dataflow.
    pub fn new(
        plan: &'a Plan,
        worker: &Worker,
        losses: Receiver<Loss>,
        flags: Vec<(&str, Option<String>)>,
    ) -> Self {
        let version = ("version", Some(env!("CARGO_PKG_VERSION").into()));
        let terms = [version, ("cluster", Some(plan.addresses.join(",")))].into_iter();
        let terms = terms.chain(flags).map(|(flag, value)| (flag.into(), value)).collect();
        // The address is that of no dataflow: a status wakes the worker, and nothing else.
        let (sender, receiver) = worker.broadcast(worker.new_identifier(), [usize::MAX].into());
        let mut peers = Self {
            plan,
            terms,
            sender,
            receiver,
            losses,
            spoke_at: Instant::now(),
            members: vec![Member::default(); plan.addresses.len()],
            said_done: false,
            said_why: false,
            disagreement: None,
            trouble: None,
        };
        peers.say(Status::Terms(peers.terms.clone()));
        peers
    }

    /// Steps the worker, or waits briefly for something to happen.
    pub fn step(&mut self, worker: &mut Worker) {
        if self.spoke_at.elapsed() >= HEARTBEAT {
            self.say(Status::Alive);
        }
        worker.step_or_park(Some(HEARTBEAT.saturating_sub(self.spoke_at.elapsed())));
        // Losses are taken first and judged last, after the last messages of those who were lost.
        let losses: Vec<_> = self.losses.try_iter().collect();
        worker.step();
        while let Some(Bincode { payload: (peer, status) }) = self.receiver.recv() {
            self.hear(peer, status);
        }
        losses.into_iter().for_each(|loss| self.lose(loss));
    }

    fn say(&mut self, status: Status) {
        self.sender.send((self.plan.own, status).into());
        self.sender.done();
        self.spoke_at = Instant::now();
    }

    fn hear(&mut self, peer: usize, status: Status) {
        match status {
            Status::Terms(terms) => match self.difference(peer, &terms) {
                Some(difference) => _ = self.disagreement.get_or_insert(difference),
                None => self.members[peer].stage = Stage::Agreed,
            },
            Status::Alive => {}
            Status::Done => self.members[peer].stage = Stage::Done,
            Status::Leaving => self.members[peer].stage = Stage::Leaving,
            Status::GaveUp(why) => {
                self.members[peer].gave_up = true;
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
        let (peer, own) = (self.plan.name(peer), self.plan.own);
        Some(format!("{peer} has {theirs}, and process {own} has {ours}; they must be the same"))
    }

    fn lose(&mut self, Loss { peer, timed_out }: Loss) {
        self.members[peer].lost = true;
        if self.members[peer].gave_up {
            return;
        }
        let (name, timeout) = (self.plan.name(peer), text::duration(self.plan.timeout));
        self.trouble.get_or_insert(if timed_out {
            format!("lost {name}: it has been silent for {timeout}, which is `--peer-timeout`")
        } else {
            format!("lost {name}: its connection closed before the job was done")
        });
    }

    pub fn all_agree(&self) -> bool {
        self.members.iter().all(|member| member.stage >= Stage::Agreed)
    }

    pub fn all_done(&self) -> bool {
        self.members.iter().all(|member| member.stage >= Stage::Done)
    }

    pub fn all_gave_up(&self) -> bool {
        self.members.iter().all(|member| member.gave_up || member.lost)
    }

    pub fn is_broken(&self) -> bool {
        self.disagreement.is_some() || self.members.iter().any(|one| one.gave_up || one.lost)
    }

    /// Why the cluster is broken, if that is known yet.
    pub fn failure(&self) -> Option<Failure> {
        let incomplete = |why| Failure::run(format!("{why}\nthe results are incomplete"));
        (self.disagreement.as_ref().map(Failure::usage)).or(self.trouble.as_ref().map(incomplete))
    }

    /// Says, once, that this process's work is done.
    pub fn done(&mut self) {
        if !std::mem::replace(&mut self.said_done, true) {
            self.say(Status::Done);
        }
    }

    /// Says, once, why this process gives up, if that is known yet.
    pub fn give_up(&mut self, own: Option<&Failure>) {
        let own = own.map(|own| format!("{} failed: {own}", self.plan.name(self.plan.own)));
        if let Some(why) = own.or_else(|| self.disagreement.clone().or(self.trouble.clone()))
            && !std::mem::replace(&mut self.said_why, true)
        {
            self.say(Status::GaveUp(why));
        }
    }

    /// Returns when the others no longer need this process. All must be done.
    pub fn leave(mut self, worker: &mut Worker) {
        self.say(Status::Leaving);
        while !self.members.iter().all(|one| one.stage == Stage::Leaving || one.gave_up || one.lost)
        {
            self.step(worker);
        }
    }
}
