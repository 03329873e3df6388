//! What a job adds to its engine's metrics. Steps count once for each bundle, and all is read only
//! when the engine exports.

use super::control::{Control, Step};
use super::shard::DROPPED;
use crate::engine::{Sample, Value};
use crate::sync::{Weak, lock};

pub(super) fn samples(control: &Weak<Control>) -> Vec<Sample> {
    let mut samples = Vec::new();
    let Some(control) = control.upgrade() else { return samples };
    let Some(started) = control.started.get() else { return samples };
    for step in &started.steps {
        let of_step = |(name, value)| Sample { transform: Some(step.id), name, value };
        samples.extend(step_values(&control, step).map(of_step));
    }
    if control.checkpointing.is_enabled() {
        let of_job = |(name, value)| Sample { transform: None, name, value };
        samples.extend(checkpoint_values(&control).into_iter().map(of_job));
    }
    samples
}

fn step_values(control: &Control, step: &Step) -> [(&'static str, Value); 5] {
    let dropped = control.counters(step.id).get(DROPPED).copied().unwrap_or(0);
    let keys: usize = step.shards.iter().map(|shard| lock(shard).keys).sum();
    let has_full_queue = lock(&step.queues).iter().any(|(_, queue)| !queue.has_room());
    let has_shut_gate = step.shards.iter().any(|shard| lock(shard).shut);
    [
        ("waterline_events_in_total", Value::Total(step.events_in.get())),
        ("waterline_events_out_total", Value::Total(step.events_out.get())),
        ("waterline_dropped_events_total", Value::Total(dropped)),
        ("waterline_live_keys", Value::Level(keys as f64)),
        ("waterline_backpressured", Value::Level(f64::from(has_full_queue || has_shut_gate))),
    ]
}

fn checkpoint_values(control: &Control) -> Vec<(&'static str, Value)> {
    let history = control.checkpointing.history();
    let mut values = vec![
        ("waterline_checkpoints_total", Value::Total(history.completed)),
        ("waterline_checkpoint_failures_total", Value::Total(history.failed)),
    ];
    if let Some(newest) = history.newest {
        let age = control.engine().clock().steady().saturating_duration_since(newest.at);
        values.extend([
            ("waterline_checkpoint_bytes", Value::Level(newest.bytes as f64)),
            ("waterline_checkpoint_duration_seconds", Value::Level(newest.took.as_secs_f64())),
            ("waterline_checkpoint_age_seconds", Value::Level(age.as_secs_f64())),
        ]);
    }
    values
}
