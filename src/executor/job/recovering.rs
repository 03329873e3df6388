//! Matching the steps of a job with what a checkpoint has for them.

use std::collections::BTreeMap;

use super::{Job, Kind};
use crate::Timestamp;
use crate::executor::BoxError;
use crate::executor::control::Control;
use crate::sync::Arc;

/// Runs on a thread of its own until the job stops, and returns what must outlive the workers.
pub(crate) type Coordinator = Box<dyn FnOnce(&Control, Start) -> Box<dyn Send> + Send>;

/// What the coordinator learns when its job starts.
pub(crate) struct Start {
    /// Whether the checkpoint had every saved step.
    pub(crate) is_whole: bool,
    /// By the steady clock. The coordinator's thread may begin after a manual clock has been moved.
    pub(crate) at: Timestamp,
}

pub(crate) struct Recovering {
    /// Whether there is a checkpoint to go on from.
    pub(crate) is_restored: bool,
    /// What the engine's processing time was then.
    pub(crate) processing_time: Option<Timestamp>,
    /// By step, the checkpoint's sections that the job has no step for so far.
    pub(crate) unclaimed: BTreeMap<String, Vec<Vec<u8>>>,
    pub(crate) discarded: Vec<String>,
    /// The steps that have been given a version.
    pub(crate) versioned: Vec<String>,
    /// By step, why its sections could not be brought to its version.
    pub(crate) not_upgraded: BTreeMap<String, BoxError>,
    pub(crate) has_new_step: bool,
    pub(crate) coordinator: Coordinator,
}

impl Job {
    pub(in crate::executor) fn recovering(recovering: Recovering) -> Self {
        let control = Arc::new(Control::with_checkpoints());
        Self { control, recovering: Some(recovering), ..Self::default() }
    }

    /// Notes that the step called `name` is saved, and returns the sections that it goes on from.
    pub(in crate::executor) fn claim(&mut self, name: &str) -> Vec<Vec<u8>> {
        self.saved.push(name.into());
        let Some(recovering) = &mut self.recovering else { return Vec::new() };
        let sections = recovering.unclaimed.remove(name);
        recovering.has_new_step |= sections.is_none();
        if let Some(error) = recovering.not_upgraded.get(name) {
            self.mistake.get_or_insert(format!("`{name}`: {error}"));
        }
        sections.unwrap_or_default()
    }

    /// Why a checkpoint would lose part of the job, or the job part of its checkpoint.
    pub(super) fn recovery_mistake(&self) -> Option<String> {
        let Recovering { unclaimed, discarded, versioned, .. } = self.recovering.as_ref()?;
        if let Some(name) =
            versioned.iter().find(|name| !self.saved.iter().any(|it| **it == ***name))
        {
            return Some(format!(
                "`{name}` has an upgrade, and the job saves no step of that name"
            ));
        }
        let unsaved = self.nodes.iter().filter(|node| !self.saved.contains(&node.name));
        let refusal = |name: &str, way_out| {
            format!("`{name}` cannot be saved, and the job takes checkpoints; {way_out}")
        };
        let mut unsaved = unsaved.filter_map(|node| match &node.kind {
            Kind::Source(_) => {
                Some(refusal(&node.name, "use `saved_source` or `saved_partitioned_source`"))
            }
            Kind::Keyed { .. } => Some(refusal(
                &node.name,
                "use its saved form, such as `saved_transform`, `saved_window` or `saved_interval_join`",
            )),
            _ => None,
        });
        unsaved.next().or_else(|| {
            let name = unclaimed.keys().find(|name| !discarded.contains(name))?;
            Some(format!(
                "the checkpoint has state for `{name}`, and the job saves no step of that name; \
                 put the step back, pass its state on with `Checkpoints::rename`, or give it up with \
                 `Checkpoints::discard({name:?})`"
            ))
        })
    }
}
