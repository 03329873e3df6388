//! The thread that takes checkpoints, one at a time.

use std::collections::BTreeMap;
use std::mem;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::files::{Circumstances, Files, Summary};
use crate::Timestamp;
use crate::executor::JobError;
use crate::executor::checkpointing::{Encoded, Requests};
use crate::executor::control::Control;
use crate::executor::error::{CheckpointError, guarded};
use crate::sync::{Ordering, lock};

/// How long it sleeps at most while it waits for an interval. The clock may be a manual one.
const CLOCK_POLL: Duration = Duration::from_millis(50);

pub(super) struct Coordinator {
    pub(super) files: Files,
    pub(super) every: Option<Duration>,
    pub(super) note: String,
    pub(super) tolerable_failures: u32,
    pub(super) newest: Option<Summary>,
    /// Each step's, unless it is 0.
    pub(super) versions: BTreeMap<String, u32>,
}

impl Coordinator {
    /// Returns once the job has stopped. `is_whole` says that the checkpoint had every saved step.
    pub(super) fn run(&mut self, control: &Control, is_whole: bool) {
        if let Err(error) = guarded("the checkpoints", || self.checkpoints(control, is_whole)) {
            control.fail(error);
        }
        // Whoever still waits hears that the job has stopped.
        lock(&control.checkpointing.requests).replies.clear();
    }

    fn checkpoints(&mut self, control: &Control, is_whole: bool) -> Result<(), JobError> {
        let (shared, clock) = (&control.checkpointing, control.engine().clock());
        let mut number = self.newest.as_ref().map_or(0, Summary::number);
        // A job that had finished has nothing more to save.
        let is_settled = is_whole && self.newest.as_ref().is_some_and(Summary::is_finished);
        let every = self.every.filter(|_| !is_settled);
        let (mut last, mut failures): (Timestamp, _) = (clock.steady(), 0);
        loop {
            let due = shared.signal.watch(|| {
                if control.is_stopped() {
                    return Break(None);
                }
                let is_finished = shared.job_is_done.load(Ordering::Acquire);
                let Requests { any, replies } = mem::take(&mut *lock(&shared.requests));
                let left = every.map(|it| (last + it).saturating_duration_since(clock.steady()));
                if control.is_refusing() {
                    Continue(None)
                } else if is_finished || any || left == Some(Duration::ZERO) {
                    Break(Some((is_finished, replies)))
                } else {
                    Continue(left.map(|left| left.min(CLOCK_POLL)))
                }
            });
            let Some((is_finished, replies)) = due else { return Ok(()) };

            let mut result = Ok(number);
            if !is_settled {
                number += 1;
                let summary = Summary { number, is_finished, note: self.note.clone() };
                result = self.checkpoint(control, summary)?.map(|()| number);
            }
            replies.iter().for_each(|reply| _ = reply.send(result.clone()));
            (last, failures) = (clock.steady(), if result.is_ok() { 0 } else { failures + 1 });
            match result {
                Ok(_) if is_finished => control.stop(),
                Ok(_) | Err(CheckpointError::Stopped) => {}
                Err(error) if is_finished || failures > self.tolerable_failures => {
                    return Err(JobError::Checkpoint(error));
                }
                Err(error) => tracing::warn!(checkpoint = number, "{error}; the job goes on"),
            }
        }
    }

    /// The outer error fails the job, and the inner one only this checkpoint.
    fn checkpoint(
        &mut self,
        control: &Control,
        summary: Summary,
    ) -> Result<Result<(), CheckpointError>, JobError> {
        let (shared, steps, number) =
            (&control.checkpointing, &control.started().steps, summary.number);
        let expected: usize = steps.iter().map(|step| step.sections).sum();
        shared.wanted.fetch_add(1, Ordering::AcqRel);
        control.supervisor.raise();
        // Once the job has failed, a feeder may close a partition that it has not read to the end.
        if !wait_until(control, || lock(&shared.sections).len() == expected)
            || control.is_refusing()
        {
            return Ok(Err(CheckpointError::Stopped));
        }

        let (mut states, mut listeners) = (Vec::new(), Vec::new());
        for section in mem::take(&mut *lock(&shared.sections)) {
            let name = &steps[section.step.index()].name;
            if let Some(Encoded(verify)) = section.state {
                let verify = || verify().map_err(|error| JobError::failed(name, error));
                states.push((name.to_string(), guarded(name, verify)?));
            }
            listeners.extend(section.on_complete);
        }
        let processing_time = Some(control.engine().processing_time());
        let circumstances = Circumstances { processing_time, versions: self.versions.clone() };
        if let Err(error) = self.files.add(summary, &circumstances, states) {
            return Ok(Err(error));
        }
        listeners.into_iter().try_for_each(|listener| listener(shared))?;
        self.files.keep_only(number);
        let published = wait_until(control, || shared.publishing.load(Ordering::Acquire) == 0);
        Ok(if published { Ok(()) } else { Err(CheckpointError::Stopped) })
    }
}

/// Says whether `condition` came true before the job stopped.
fn wait_until(control: &Control, condition: impl Fn() -> bool) -> bool {
    control.checkpointing.signal.watch(|| {
        if condition() || control.is_stopped() { Break(condition()) } else { Continue(None) }
    })
}
