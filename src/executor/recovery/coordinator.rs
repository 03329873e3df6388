//! The thread that takes checkpoints, one at a time.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::files::{Circumstances, Files, Summary};
use crate::Timestamp;
use crate::executor::JobError;
use crate::executor::checkpointing::{Completed, Encoded, Requests};
use crate::executor::control::Control;
use crate::executor::error::{CheckpointError, guarded};
use crate::executor::job::Start;
use crate::executor::life::{Change, Phase};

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
    /// Returns once the job has stopped.
    pub(super) fn run(&mut self, control: &Control, start: Start) {
        if let Err(error) = guarded("the checkpoints", || self.checkpoints(control, start)) {
            control.fail(error);
        }
        control.checkpointing.refuse_requests();
    }

    fn checkpoints(&mut self, control: &Control, start: Start) -> Result<(), JobError> {
        let Start { is_whole, at: started_at } = start;
        let clock = control.engine().clock();
        let mut number = self.newest.as_ref().map_or(0, Summary::number);
        // A job that had finished has nothing more to save.
        let had_finished = is_whole && self.newest.as_ref().is_some_and(Summary::is_finished);
        let every = self.every.filter(|_| !had_finished);
        let (mut last, mut failures) = (started_at, 0);
        loop {
            let due_at = every.map(|every| last + every);
            let Some(Due { is_finished, requests }) = wait_until_due(control, due_at) else {
                return Ok(());
            };

            let mut result = Ok(number);
            if !had_finished {
                number += 1;
                let summary = Summary { number, is_finished, note: self.note.clone() };
                result = self.checkpoint(control, summary)?.map(|()| number);
            }
            // Before anyone hears of it, and so moves a manual clock.
            last = clock.steady();
            for mut waiter in requests.checkpoint_waiters {
                waiter.send(result.clone());
            }
            failures = if result.is_ok() { 0 } else { failures + 1 };
            match result {
                Ok(_) if is_finished => control.change(Change::Finish),
                Ok(_) | Err(CheckpointError::Stopped) => {}
                Err(error) if is_finished || failures > self.tolerable_failures => {
                    return Err(JobError::Checkpoint(error));
                }
                Err(error) => tracing::warn!(checkpoint = number, "{error}; the job goes on"),
            }
            for mut waiter in requests.catch_up_waiters {
                waiter.send(());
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
        let clock = control.engine().clock();
        let begun = clock.steady();
        shared.want_barrier();
        control.supervisor.raise();
        let sections = wait_for(control, || shared.take_sections(expected));
        let read = wait_for(control, || (!shared.waits_for_reader()).then_some(()));
        // Once the job has failed, a feeder may close a partition that it has not read to the end.
        let Some(sections) = read.and(sections).filter(|_| !control.is_refusing()) else {
            return Ok(Err(CheckpointError::Stopped));
        };

        let (mut states, mut listeners) = (Vec::new(), Vec::new());
        for section in sections {
            let name = &steps[section.step.index()].name;
            if let Some(Encoded(verify)) = section.state {
                let verify = || verify().map_err(|error| JobError::failed(name, error));
                states.push((name.to_string(), guarded(name, verify)?));
            }
            listeners.extend(section.on_complete);
        }
        let processing_time = Some(control.engine().processing_time());
        let circumstances = Circumstances { processing_time, versions: self.versions.clone() };
        let bytes = states.iter().flat_map(|(_, pieces)| pieces).map(Vec::len).sum();
        if let Err(error) = self.files.add(summary, &circumstances, states) {
            shared.note_failed();
            return Ok(Err(error));
        }
        let at = clock.steady();
        shared.note_completed(Completed { at, took: at.saturating_duration_since(begun), bytes });
        listeners.into_iter().try_for_each(|listener| listener(shared))?;
        self.files.keep_only(number);
        let published = wait_for(control, || shared.is_published().then_some(()));
        Ok(published.ok_or(CheckpointError::Stopped))
    }
}

/// A checkpoint that is to be taken now.
struct Due {
    /// It is the job's last.
    is_finished: bool,
    requests: Requests,
}

/// Waits for a request, the end of the job, or the steady clock to reach `due_at`. It returns `None`
/// if the job stops first.
fn wait_until_due(control: &Control, due_at: Option<Timestamp>) -> Option<Due> {
    let (shared, clock) = (&control.checkpointing, control.engine().clock());
    shared.signal.watch(|| {
        let requests = shared.take_requests();
        let is_finished = match control.phase() {
            Phase::Finished | Phase::Failed => return Break(None),
            Phase::Draining => return Continue(None),
            phase => phase == Phase::Saving,
        };
        let left = due_at.map(|at| at.saturating_duration_since(clock.steady()));
        if is_finished || requests.wants_checkpoint || left == Some(Duration::ZERO) {
            return Break(Some(Due { is_finished, requests }));
        }
        for mut waiter in requests.catch_up_waiters {
            waiter.send(());
        }
        Continue(left.map(|left| left.min(CLOCK_POLL)))
    })
}

/// Waits for `find` to give something. It returns `None` if the job stops first.
fn wait_for<T>(control: &Control, find: impl Fn() -> Option<T>) -> Option<T> {
    control.checkpointing.signal.watch(|| match find() {
        None if !control.is_stopped() => Continue(None),
        found => Break(found),
    })
}
