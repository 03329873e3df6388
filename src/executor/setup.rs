//! What a step learns when its job starts.

use std::any::TypeId;
use std::task::Waker;

use super::control::{Control, Status};
use super::flow::{AnyOutlet, Edge, Inlet, Lanes};
use super::settings::Settings;
use crate::Bundle;
use crate::sync::{Arc, Mutex};

/// A step's tasks are its lanes, if it has any, and then its shards, unless it is stateless.
pub(crate) struct Setup<'a> {
    pub(crate) settings: Settings,
    pub(crate) control: &'a Arc<Control>,
    pub(crate) inlet: Inlet,
    pub(crate) lanes: Lanes,
    /// A step that is not keyed has one.
    pub(crate) shards: Vec<ShardSetup>,
    /// Of each queue.
    pub(crate) capacity: usize,
    pub(crate) sides: Vec<Side>,
}

pub(crate) struct ShardSetup {
    pub(crate) waker: Waker,
    pub(crate) status: Arc<Mutex<Status>>,
    /// By output. The main one is first, and the side outputs follow.
    pub(crate) edges: Vec<Vec<Edge>>,
    /// If the job is restored and the step is keyed, a token that holds the step back.
    pub(crate) restoring: Option<Bundle>,
}

/// A side output of a keyed step.
pub(crate) struct Side {
    pub(crate) name: &'static str,
    pub(crate) events: TypeId,
    pub(crate) outlet: fn(Vec<Edge>) -> Box<dyn AnyOutlet>,
}
