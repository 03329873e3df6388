//! Making a keyed step's shards, and the lanes of its router.

use super::backend::Backend;
use super::effects::{Effects, SideOutlet};
use super::report::Reporter;
use super::router::{Part, Placement, Router};
use super::task::{PartOf, Save, Shard};
use crate::executor::flow::{Inlet, Outlet, Queued, Task};
use crate::executor::schedule::{Sender, channel};
use crate::executor::settings::Settings;
use crate::executor::setup::Setup;
use crate::executor::spares::Spares;
use crate::executor::{BoxError, JobError};
use crate::sync::Arc;

/// How a keyed step gets into a checkpoint, and out of one.
pub(crate) struct Saving<B: Backend> {
    pub(crate) save: Save<B>,
    pub(crate) load: Box<Load<B>>,
}

type Load<B> = dyn FnOnce(&mut Shards<B>) -> Result<(), BoxError> + Send;

/// A keyed step that has not started.
pub(crate) struct Shards<B: Backend> {
    pub(super) list: Vec<Shard<B>>,
    pub(super) placement: Placement,
    pub(super) inlet: Inlet,
}

impl<B: Backend> Shards<B> {
    /// The tasks of the router's lanes, and then of the shards, which each have a `backend`.
    pub(crate) fn tasks(
        setup: Setup<'_>,
        backend: impl Fn(&Settings) -> B,
        saving: Option<Saving<B>>,
    ) -> Result<Vec<Box<dyn Task>>, JobError> {
        let Setup { settings, control, inlet, lanes, shards, capacity, sides } = setup;
        let mut queues = Vec::<Sender<Queued<PartOf<B>>>>::new();
        let mut list = Vec::new();
        for (index, shard) in shards.into_iter().enumerate() {
            let (sender, queue) = channel(capacity, lanes.room_waker(), shard.waker);
            queues.push(sender);
            let mut edges = shard.edges.into_iter();
            let main = Outlet::new(edges.next().unwrap_or_default());
            let sides = sides
                .iter()
                .zip(edges)
                .map(|(side, edges)| SideOutlet { name: side.name, outlet: (side.outlet)(edges) });
            list.push(Shard::new(
                backend(&settings),
                Effects::new(settings.clone(), index, control.clone(), main, sides.collect()),
                Reporter::new(settings.id, index, shard.status),
                queue,
                shard.restoring.map(Part::restoring),
                saving.as_ref().map(|saving| saving.save),
            ));
        }

        let mut shards = Self { placement: Placement::new(list.len()), list, inlet };
        if let Some(Saving { load, .. }) = saving {
            load(&mut shards).map_err(|error| JobError::failed(&settings.name, error))?;
        }
        let Self { list, placement, inlet } = shards;
        let (queues, spares) = (Arc::<[_]>::from(queues), Spares::new());
        let mut tasks = lanes.tasks(inlet, || {
            Router::new(list[0].backend.router(), placement.clone(), spares.clone(), queues.clone())
        });
        tasks.extend(list.into_iter().map(|shard| Box::new(shard) as Box<dyn Task>));
        Ok(tasks)
    }
}
