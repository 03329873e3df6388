//! A query that fails or is cancelled, and every query that reads it.

use std::collections::BTreeSet;

use super::{Body, Registry};
use crate::operator::error::{Error, TaskName};
use crate::operator::holder::Holder;
use crate::sync::lock;
use crate::{Timestamp, TransformId};

/// What one operator had not finished when its query was [cancelled](crate::operator::Dataflow::cancel).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GivenUp {
    /// The operator or source.
    pub operator: String,
    /// Its output watermark. All that it had to send from before this was sent.
    pub watermark: Timestamp,
    /// The batches that were sent to it and not finished.
    pub batches: usize,
    /// Its timers that had not fired.
    pub timers: usize,
}

impl Registry {
    /// Stops the query of `id`, whose `task` is gone. Its watermarks never move again, so from now
    /// on anyone may complete its tokens.
    pub(in crate::operator) fn fail(
        &mut self,
        id: TransformId,
        task: TaskName,
        problem: &'static str,
    ) {
        let Some(operator) = self.running(id) else { return };
        let query = operator.query.name.clone();
        let queries = self.with_dependents(&query);
        let failure = Error::Failed { query, task, problem };
        self.stop(&self.operators_of(&queries), &failure);
    }

    pub(in crate::operator) fn cancel(&mut self, query: &str) -> Result<Vec<GivenUp>, Error> {
        if !self.queries.contains_key(query) {
            return Err(Error::UnknownName { name: query.into() });
        }
        let queries = self.with_dependents(query);
        let operators = self.operators_of(&queries);
        self.stop(&operators, &Error::Cancelled { query: query.into() });
        self.driver.engine.flush()?;
        let report = operators.iter().map(|&id| self.given_up(id)).collect();

        let cancelled = self.driver.engine.cancel(operators.iter().copied()).wait();
        for id in operators {
            self.remove(id);
        }
        for query in &queries {
            self.queries.remove(query);
        }
        cancelled?;
        report
    }

    /// `query`, and the queries that read it, however indirectly.
    fn with_dependents(&self, query: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::from([query.to_owned()]);
        let mut unvisited = vec![query];
        while let Some(query) = unvisited.pop() {
            let consumers = self.queries[query].iter().flat_map(|id| &self.operators[id].consumers);
            for (consumer, _) in consumers {
                let dependent = &self.operators[consumer].query.name;
                if found.insert(dependent.clone()) {
                    unvisited.push(dependent);
                }
            }
        }
        found
    }

    fn operators_of(&self, queries: &BTreeSet<String>) -> Vec<TransformId> {
        queries.iter().flat_map(|query| &self.queries[query]).copied().collect()
    }

    fn stop(&mut self, operators: &[TransformId], reason: &Error) {
        self.fail_checkpoint(reason);
        // Every hold comes first. A task that sees the status may let go of its tokens.
        for &id in operators {
            if !self.operators[&id].has_ended {
                self.hold(id, Holder::Failure, Timestamp::MIN);
            }
            self.driver.forget(id);
        }
        for id in operators {
            self.operators[id].query.stopped.get_or_init(|| reason.clone());
        }
        for &id in operators {
            if let Some(mailboxes) = self.operators[&id].mailboxes() {
                let tokens = mailboxes.stop(&mut self.later);
                self.release(tokens);
            }
            self.leave_checkpoint(id);
        }
        self.finish_if_complete();
    }

    fn given_up(&self, id: TransformId) -> Result<GivenUp, Error> {
        let operator = &self.operators[&id];
        let (batches, timers) = operator.mailboxes().map_or((0, 0), |it| it.unfinished());
        let watermark = self.driver.engine.watermarks(id)?.output();
        Ok(GivenUp { operator: operator.name.clone(), watermark, batches, timers })
    }

    /// Forgets the operator. It leaves the engine's graph once its tasks have let go of their tokens.
    fn remove(&mut self, id: TransformId) {
        let Some(operator) = self.operators.remove(&id) else { return };
        self.names.remove(&operator.name);
        for (channel, _) in &operator.outputs {
            self.producers.remove(channel);
        }
        for (_, producer) in &operator.inputs {
            if let Some(producer) = self.operators.get_mut(producer) {
                producer.consumers.retain(|(consumer, _)| *consumer != id);
            }
        }
        if let Body::Source(source) = &operator.body {
            let position = lock(source).take_position();
            self.complete(position);
        }
    }
}
