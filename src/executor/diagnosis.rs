//! What a job adds to the engine's explanations: backpressure, and deferred events.

use super::AnyKey;
use super::control::{Control, Deferral, Step};
use crate::engine::Diagnosis;
use crate::sync::{Weak, lock};
use crate::{Restraint, RestraintKind, Timestamp, TransformId};

pub(super) fn diagnose(control: &Weak<Control>, cause: &Restraint<AnyKey>) -> Diagnosis<AnyKey> {
    let control = control.upgrade();
    let Some(started) = control.as_ref().and_then(|control| control.started.get()) else {
        return Diagnosis { blocked_by: None, deferred: None };
    };
    let step = &started.steps[cause.transform().index()];
    let deferred = deferred_event(step, cause);
    let blocked_by = deferred.is_none().then(|| blocker(&started.steps, step)).flatten();
    Diagnosis { blocked_by, deferred }
}

/// Follows full queues down from `step`, to a step that has room for its own output.
fn blocker(steps: &[Step], step: &Step) -> Option<TransformId> {
    let full_consumer = |step: &Step| {
        let queues = lock(&step.queues);
        queues.iter().find(|(_, queue)| !queue.has_room()).map(|(consumer, _)| *consumer)
    };
    std::iter::successors(full_consumer(step), |id| full_consumer(&steps[id.index()])).last()
}

fn deferred_event(step: &Step, cause: &Restraint<AnyKey>) -> Option<(AnyKey, Timestamp)> {
    let is_the_cause = |deferral: &Deferral| match cause.kind() {
        RestraintKind::Bundle => deferral.token_at <= cause.at(),
        RestraintKind::Hold => cause.key() == Some(&deferral.key),
        _ => false,
    };
    let mut deferrals = step.shards.iter().filter_map(|shard| lock(shard).deferral.clone());
    deferrals.find(is_the_cause).map(|deferral| (deferral.key, deferral.event_at))
}
