//! From the work that the engine blames to the task that has it, and on to those that it waits for.

use super::{Body, Operator, Registry};
use crate::operator::error::{Error, TaskName};
use crate::operator::explanation::{Explanation, Reason};
use crate::operator::holder::Holder;
use crate::operator::mailbox::{Backlog, TaskId, Whereabouts};
use crate::sync::lock;
use crate::{Restraint, TransformId};

/// A task, and what it is doing unless it turns out to wait for another.
type Suspect = (TaskId, Reason);

impl Registry {
    pub(in crate::operator) fn explain(&self, name: &str) -> Result<Option<Explanation>, Error> {
        let id = self.find(name)?;
        let Some(found) = self.driver.engine.explain(id).wait()? else { return Ok(None) };
        let cause = found.cause();
        let (tasks, reason) = match self.operators[&id].query.stopped.get() {
            Some(Error::Failed { task, .. }) => (vec![task.clone()], Reason::Failed),
            _ => self.follow(self.holder_of(cause), cause),
        };
        let (watermark, age) = (found.watermark(), cause.age());
        Ok(Some(Explanation { operator: name.into(), watermark, age, tasks, reason }))
    }

    fn holder_of(&self, cause: &Restraint<Holder>) -> Suspect {
        let id = cause.transform();
        let task = |number| TaskId { operator: id, number };
        let operator = &self.operators[&id];
        let is_barrier = operator.passage.tokens.iter().any(|it| Some(it.id()) == cause.bundle());
        match (&operator.body, cause.key()) {
            (_, Some(&Holder::Subtask(subtask))) => (task(subtask), Reason::Busy),
            (_, Some(Holder::Barrier)) => self.awaited_at(id),
            _ if is_barrier => self.awaited_at(id),
            (Body::Source(source), _) => {
                let source = lock(source);
                let reason = if source.is_idle() { Reason::Idle } else { Reason::Behind };
                (task(source.slowest().unwrap_or(0)), reason)
            }
            // A batch that is not found has just been finished, and any subtask will do.
            (Body::Subtasks(mailboxes), _) => {
                match cause.bundle().and_then(|it| mailboxes.find(it)) {
                    Some((subtask, Whereabouts::Kept)) => (task(subtask), Reason::Kept),
                    Some((_, Whereabouts::BehindBarrier)) => self.awaited_at(id),
                    found => (task(found.map_or(0, |(subtask, _)| subtask)), Reason::Busy),
                }
            }
        }
    }

    /// A task that keeps the barrier from passing `id`, there or upstream.
    fn awaited_at(&self, mut id: TransformId) -> Suspect {
        loop {
            let operator = &self.operators[&id];
            let task = |number: Option<usize>| TaskId { operator: id, number: number.unwrap_or(0) };
            if let Body::Source(source) = &operator.body {
                return (task(lock(source).awaited()), Reason::Busy);
            }
            match operator.open_inputs.awaited().filter(|_| !operator.passage.is_admitted) {
                Some(input) => id = operator.inputs[input].1,
                None => return (task(operator.open_subtasks.awaited()), Reason::Busy),
            }
        }
    }

    fn follow(&self, holder: Suspect, cause: &Restraint<Holder>) -> (Vec<TaskName>, Reason) {
        let (mut task, mut reason) = holder;
        let mut tasks = vec![task];
        // The tasks run on meanwhile, so what is seen of them could seem to go round in a circle.
        while let Some(next) = self.blocker_of(task).filter(|(next, _)| !tasks.contains(next)) {
            (task, reason) = next;
            tasks.push(task);
        }

        // A subtask that is asleep is not busy, and holds the watermark for some other reason.
        if let Some(mailboxes) = self.operators[&task.operator].mailboxes()
            && let activity = mailboxes.activity(task.number)
            && activity.is_asleep
        {
            let has_the_hold = tasks.len() == 1 && matches!(cause.key(), Some(Holder::Subtask(_)));
            let timer = activity.timer.filter(|(_, timer)| timer.output() == Some(cause.at()));
            let idle_reader = self.idle_reader_above(task.operator);
            match (timer, idle_reader) {
                (Some((key, timer)), None) if has_the_hold => reason = Reason::Timer { key, timer },
                (_, Some(reader)) if has_the_hold => {
                    tasks.push(reader);
                    reason = Reason::Idle;
                }
                _ if activity.keeps_batches => reason = Reason::Kept,
                _ => {}
            }
        }
        (tasks.into_iter().map(|task| self.name_of(task)).collect(), reason)
    }

    /// The task that `sender` waits for before it can send more.
    fn blocker_of(&self, sender: TaskId) -> Option<Suspect> {
        self.operators[&sender.operator].consumers.iter().find_map(|&(consumer, _)| {
            Some(match self.operators[&consumer].mailboxes()?.blocker_of(sender)? {
                (number, Backlog::Queued(_)) => {
                    (TaskId { operator: consumer, number }, Reason::Busy)
                }
                (_, Backlog::BehindBarrier(_)) => self.awaited_at(consumer),
            })
        })
    }

    /// A reader that feeds `id`, if all that do are idle.
    fn idle_reader_above(&self, mut id: TransformId) -> Option<TaskId> {
        let is_idle = |id| self.driver.engine.watermarks(id).is_ok_and(|it| it.is_idle());
        loop {
            let Operator { body, inputs, .. } = self.operators.get(&id).filter(|_| is_idle(id))?;
            if let Body::Source(source) = body {
                return Some(TaskId { operator: id, number: lock(source).slowest()? });
            }
            id =
                inputs.iter().map(|&(_, producer)| producer).find(|&producer| is_idle(producer))?;
        }
    }

    fn name_of(&self, task: TaskId) -> TaskName {
        let operator = &self.operators[&task.operator];
        match &operator.body {
            Body::Subtasks(_) => TaskName::of_subtask(&operator.name, task.number),
            Body::Source(source) => {
                TaskName::of_reader(&operator.name, lock(source).name_of(task.number).unwrap_or(""))
            }
        }
    }
}
