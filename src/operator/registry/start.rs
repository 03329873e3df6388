//! Checking queries, and adding them to the running engine: all of them, or none.

use std::collections::{HashMap, HashSet};

use super::{Body, Operator, Passage, QueryStatus, Registry};
use crate::alignment::Alignment;
use crate::operator::channel::ChannelId;
use crate::operator::checkpoint::{Checkpoint, SavedOperator};
use crate::operator::error::{Error, TaskName};
use crate::operator::holder::Holder;
use crate::operator::mailbox::AnyMailboxes;
use crate::operator::source::Source;
use crate::sync::{Arc, Mutex, OnceLock, lock};
use crate::{Bundle, CollectionId, Timestamp, TransformId};

const MOST_SUBTASKS: usize = 1 << 16;

/// A query as it was declared.
pub(in crate::operator) struct Plan {
    pub(in crate::operator) name: String,
    pub(in crate::operator) operators: Vec<Declaration>,
}

pub(in crate::operator) struct Declaration {
    pub(in crate::operator) name: String,
    pub(in crate::operator) inputs: Vec<ChannelId>,
    pub(in crate::operator) outputs: Vec<ChannelId>,
    pub(in crate::operator) role: Role,
}

pub(in crate::operator) enum Role {
    Source { readers: Vec<String> },
    Subtasks { new_mailboxes: NewMailboxes },
}

/// `Mailboxes::new`, for the type of the operator's batches.
type NewMailboxes = fn(usize, u64, u64, Timestamp) -> Arc<dyn AnyMailboxes>;

/// All that an operator's tasks are made from.
pub(in crate::operator) struct Launch {
    pub(in crate::operator) id: TransformId,
    pub(in crate::operator) name: String,
    pub(in crate::operator) query: Arc<QueryStatus>,
    pub(in crate::operator) outputs: Vec<(ChannelId, CollectionId)>,
    pub(in crate::operator) barrier: u64,
    pub(in crate::operator) source: Option<Arc<Mutex<Source>>>,
    pub(in crate::operator) mailboxes: Option<Arc<dyn AnyMailboxes>>,
    /// By subtask.
    pub(in crate::operator) restored: Vec<SavedOperator>,
}

impl Declaration {
    fn miswired(&self, problem: impl Into<String>) -> Error {
        Error::Wiring { operator: self.name.clone(), problem: problem.into() }
    }

    /// Checks all that does not depend on other operators.
    fn check(&self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for channel in self.inputs.iter().chain(&self.outputs) {
            if !(1..=MOST_SUBTASKS).contains(&channel.subtasks) {
                return Err(self.miswired(format!(
                    "has a channel into {} subtasks; choose from 1 to {MOST_SUBTASKS}",
                    channel.subtasks
                )));
            }
            if !seen.insert(channel) {
                return Err(self.miswired("lists a channel twice; list each once"));
            }
        }
        if let Role::Source { readers } = &self.role {
            let mut names = HashSet::new();
            return match readers.iter().find(|name| !names.insert(*name)) {
                Some(name) => Err(Error::DuplicateName { name: name.clone() }),
                None => Ok(()),
            };
        }
        let Some(first) = self.inputs.first() else {
            return Err(self.miswired("has no input; give it one, or make it a source"));
        };
        match self.inputs.iter().find(|other| other.subtasks != first.subtasks) {
            Some(other) => Err(self.miswired(format!(
                "reads channels into {} and {} subtasks; give all its inputs the same number",
                first.subtasks, other.subtasks
            ))),
            None => Ok(()),
        }
    }

    /// Whether it has nothing more to do, going by `checkpoint`.
    fn has_ended_in(&self, checkpoint: &Checkpoint) -> bool {
        match &self.role {
            Role::Source { readers } => checkpoint.sources.get(&self.name).is_some_and(|saved| {
                saved.readers.is_empty() && readers.iter().all(|it| saved.finished.contains(it))
            }),
            Role::Subtasks { .. } => {
                checkpoint.operators.get(&self.name).is_some_and(|saved| saved.has_ended)
            }
        }
    }
}

impl Registry {
    /// Returns a launch for each operator, in the order in which they were declared.
    pub(in crate::operator) fn start(&mut self, plans: &[Plan]) -> Result<Vec<Launch>, Error> {
        let declarations = Vec::from_iter(plans.iter().flat_map(|plan| &plan.operators));
        self.check_names(plans)?;
        self.check_wiring(&declarations)?;
        if let Some(restored) = &self.restored {
            check_restore(&declarations, restored)?;
        }
        let (ids, mut positions) = self.change_graph(&declarations)?;

        let mut restored = self.restored.take().unwrap_or_else(|| Checkpoint::new(0));
        let mut unplaced = ids.iter().copied();
        let mut launches = Vec::new();
        for plan in plans {
            let query = Arc::new(QueryStatus { name: plan.name.clone(), stopped: OnceLock::new() });
            let members = Vec::from_iter(unplaced.by_ref().take(plan.operators.len()));
            for (declaration, &id) in plan.operators.iter().zip(&members) {
                launches.push(self.add(
                    id,
                    declaration,
                    &query,
                    positions.remove(&id),
                    &mut restored,
                ));
            }
            self.queries.insert(plan.name.clone(), members);
        }
        for &id in &ids {
            self.connect(id);
        }
        // The sources move last, once every subtask has its hold.
        for &id in &ids {
            if let Body::Source(source) = &self.operators[&id].body {
                lock(source).publish()?;
            }
        }
        Ok(launches)
    }

    fn check_names(&self, plans: &[Plan]) -> Result<(), Error> {
        let (mut queries, mut operators) = (HashSet::new(), HashSet::new());
        for Plan { name, operators: declarations } in plans {
            if self.queries.contains_key(name) || !queries.insert(name) {
                return Err(Error::DuplicateName { name: name.clone() });
            }
            for Declaration { name, .. } in declarations {
                if self.names.contains_key(name) || !operators.insert(name) {
                    return Err(Error::DuplicateName { name: name.clone() });
                }
            }
        }
        Ok(())
    }

    fn check_wiring(&self, declarations: &[&Declaration]) -> Result<(), Error> {
        let mut written = HashSet::new();
        for declaration in declarations {
            declaration.check()?;
            for output in &declaration.outputs {
                if self.producers.contains_key(output) || !written.insert(output) {
                    return Err(declaration.miswired(
                        "writes a channel that another operator writes; give each its own, and \
                         let the consumer read both",
                    ));
                }
            }
        }
        for declaration in declarations {
            for input in declaration.inputs.iter().filter(|input| !written.contains(input)) {
                let Some((producer, _)) = self.producers.get(input) else {
                    return Err(declaration.miswired(
                        "reads a channel that nothing writes; list it among an operator's outputs",
                    ));
                };
                if let Some(failure) = self.operators[producer].query.stopped.get() {
                    return Err(failure.clone());
                }
            }
        }
        Ok(())
    }

    /// Returns each operator's transform, and each source's position at the start of time.
    fn change_graph(
        &mut self,
        declarations: &[&Declaration],
    ) -> Result<(Vec<TransformId>, HashMap<TransformId, Bundle>), Error> {
        let mut change = self.driver.engine.change_graph();
        let mut collections = HashMap::new();
        for declaration in declarations {
            for (number, output) in declaration.outputs.iter().enumerate() {
                let name = format!("{} (output {number})", declaration.name);
                collections.insert(*output, change.collection(name));
            }
        }
        let collection = |channel: &ChannelId| match collections.get(channel) {
            Some(&new) => new,
            None => self.producers[channel].1,
        };
        let mut ids = Vec::new();
        for declaration in declarations {
            let inputs = Vec::from_iter(declaration.inputs.iter().map(collection));
            let outputs = Vec::from_iter(declaration.outputs.iter().map(collection));
            let id = change.transform(&declaration.name, &inputs, &outputs);
            if inputs.is_empty() {
                change.initial_bundle(id, Timestamp::MIN);
            }
            ids.push(id);
        }
        let positions = change.apply().wait()?;

        for (declaration, &id) in declarations.iter().zip(&ids) {
            self.producers
                .extend(declaration.outputs.iter().map(|it| (*it, (id, collections[it]))));
        }
        Ok((ids, positions.into_iter().map(|position| (position.transform(), position)).collect()))
    }

    fn add(
        &mut self,
        id: TransformId,
        declaration: &Declaration,
        query: &Arc<QueryStatus>,
        position: Option<Bundle>,
        checkpoint: &mut Checkpoint,
    ) -> Launch {
        let Declaration { name, inputs, outputs, role } = declaration;
        let subtasks = inputs.first().map_or(0, |input| input.subtasks);
        let mut launch = Launch {
            id,
            name: name.clone(),
            query: query.clone(),
            outputs: outputs.iter().map(|output| (*output, self.producers[output].1)).collect(),
            barrier: self.barrier,
            source: None,
            mailboxes: None,
            restored: Vec::new(),
        };
        let (body, has_ended) = match role {
            Role::Source { readers } => {
                let position = position.expect("each source was given a position");
                let saved = checkpoint.sources.remove(name).unwrap_or_default();
                let committer = self.driver.engine.committer();
                let source = Source::new(position, committer, self.barrier, readers, saved);
                let has_ended = source.has_ended();
                (
                    Body::Source(launch.source.insert(Arc::new(Mutex::new(source))).clone()),
                    has_ended,
                )
            }
            Role::Subtasks { new_mailboxes } => {
                let saved = checkpoint.operators.remove(name).unwrap_or_default();
                let has_ended = saved.has_ended;
                let mailboxes =
                    new_mailboxes(subtasks, self.capacity, self.barrier, saved.watermark);
                launch.restored = saved.split(subtasks);
                launch.mailboxes = Some(mailboxes.clone());
                if !has_ended {
                    for subtask in 0..subtasks {
                        self.hold(id, Holder::Subtask(subtask), Timestamp::MIN);
                    }
                }
                (Body::Subtasks(mailboxes), has_ended)
            }
        };
        let operator = Operator {
            name: name.clone(),
            query: query.clone(),
            body,
            inputs: inputs.iter().map(|input| (*input, self.producers[input].0)).collect(),
            outputs: launch.outputs.clone(),
            consumers: Vec::new(),
            open_inputs: Alignment::new(inputs.len()),
            open_subtasks: Alignment::new(subtasks),
            has_ended,
            passage: Passage::default(),
        };
        self.names.insert(name.clone(), id);
        self.operators.insert(id, operator);
        launch
    }

    /// Lists the operator with its producers, and has it told its watermark.
    fn connect(&mut self, id: TransformId) {
        for (input, (_, producer)) in self.operators[&id].inputs.clone().into_iter().enumerate() {
            let producer = self.operators.get_mut(&producer).expect("the wiring was checked");
            producer.consumers.push((id, input));
            if producer.has_ended {
                self.end_input(id, input);
            }
        }
        let operator = &self.operators[&id];
        if let Some(mailboxes) = operator.mailboxes().filter(|_| !operator.has_ended) {
            self.driver.watch(id, mailboxes.clone());
        }
    }
}

/// Refuses to lose saved state, or to give more input to an operator that has had its last.
fn check_restore(declarations: &[&Declaration], checkpoint: &Checkpoint) -> Result<(), Error> {
    let is_source = |it: &Declaration| matches!(it.role, Role::Source { .. });
    let declared: HashSet<_> = declarations.iter().map(|it| (&it.name, is_source(it))).collect();
    let sources = checkpoint.sources.keys().map(|name| (name, true));
    let operators = checkpoint.operators.keys().map(|name| (name, false));
    if let Some((name, _)) = sources.chain(operators).find(|saved| !declared.contains(saved)) {
        return Err(Error::Unclaimed { operator: name.clone() });
    }

    for Declaration { name, role, .. } in declarations {
        if let (Role::Source { readers }, Some(saved)) = (role, checkpoint.sources.get(name)) {
            let readers: HashSet<_> = readers.iter().collect();
            let mut declared = saved.readers.iter().filter(|(_, reader)| reader.is_declared);
            if let Some((reader, _)) = declared.find(|(reader, _)| !readers.contains(reader)) {
                return Err(Error::UnclaimedReader { reader: TaskName::of_reader(name, reader) });
            }
        }
    }

    let (ended, live): (Vec<&Declaration>, Vec<_>) =
        declarations.iter().partition(|it| it.has_ended_in(checkpoint));
    let live_channels: HashSet<_> = live.iter().flat_map(|it| &it.outputs).collect();
    match ended.iter().find(|it| it.inputs.iter().any(|input| live_channels.contains(input))) {
        Some(ended) => Err(ended.miswired(
            "had ended in the checkpoint, and now has more input; start it afresh with \
             `Checkpoint::discard`",
        )),
        None => Ok(()),
    }
}
