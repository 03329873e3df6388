use std::any::Any;
use std::fmt;

use super::channel::{Channel, ChannelId};
use super::error::Error;
use super::mailbox::Mailboxes;
use super::member::{Member, Shared};
use super::reader::SourceReader;
use super::registry::{Declaration, Launch, Plan, Role};
use super::subtask::Subtask;
use crate::sync::{Arc, Mutex, lock};

/// Sources and operators that [start](super::Dataflow::start), fail and are
/// [cancelled](super::Dataflow::cancel) together. Declare them in any order.
///
/// An operator may read a channel that another query writes. It gets what is sent from when it
/// starts. Operators' names must differ across the whole dataflow, and say whose state is whose in
/// a checkpoint.
#[must_use = "a query does nothing until it is given to `Dataflow::start`"]
pub struct Query {
    pub(super) plan: Plan,
    /// For each operator, what makes its tasks.
    pub(super) launchers: Vec<Launcher>,
}

type Launcher = Box<dyn FnOnce(&Arc<Shared>, Launch) + Send>;

/// The readers of a source or the subtasks of an operator, to [`take`](Self::take) once their query
/// has started.
#[must_use = "an operator's tasks must be taken and run"]
pub struct Tasks<T> {
    operator: String,
    slot: Arc<Mutex<Option<Vec<T>>>>,
}

impl Query {
    /// A query with nothing in it yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { plan: Plan { name: name.into(), operators: Vec::new() }, launchers: Vec::new() }
    }

    /// Declares a source, with a reader for each of the names in `readers`.
    ///
    /// After a restore, its tasks leave out the readers that had finished, and end with those that
    /// had been [added](SourceReader::add_readers). So tell them apart by [name](SourceReader::name).
    pub fn source<O: Send + 'static>(
        &mut self,
        name: impl Into<String>,
        readers: impl IntoIterator<Item = impl ToString>,
        outputs: &[Channel<O>],
    ) -> Tasks<SourceReader<O>> {
        let readers = readers.into_iter().map(|reader| reader.to_string()).collect();
        let role = Role::Source { readers };
        let declaration =
            Declaration { name: name.into(), inputs: Vec::new(), outputs: ids(outputs), role };
        self.declare(declaration, make_readers)
    }

    /// Declares an operator. It has as many subtasks as its `inputs` say, which must agree. For
    /// inputs or outputs of several types, make the batch an enum.
    pub fn operator<I: Send + 'static, O: Send + 'static>(
        &mut self,
        name: impl Into<String>,
        inputs: &[Channel<I>],
        outputs: &[Channel<O>],
    ) -> Tasks<Subtask<I, O>> {
        let role = Role::Subtasks {
            new_mailboxes: |subtasks, capacity, barrier, watermark| {
                Arc::new(Mailboxes::<I>::new(subtasks, capacity, barrier, watermark))
            },
        };
        let declaration =
            Declaration { name: name.into(), inputs: ids(inputs), outputs: ids(outputs), role };
        self.declare(declaration, make_subtasks)
    }

    /// Declares an operator with no outputs.
    pub fn sink<I: Send + 'static>(
        &mut self,
        name: impl Into<String>,
        inputs: &[Channel<I>],
    ) -> Tasks<Subtask<I>> {
        self.operator(name, inputs, &[])
    }

    fn declare<T: Send + 'static>(
        &mut self,
        declaration: Declaration,
        make_tasks: fn(Arc<Member>, Launch) -> Vec<T>,
    ) -> Tasks<T> {
        let slot = Arc::new(Mutex::new(None));
        let tasks = Tasks { operator: declaration.name.clone(), slot: slot.clone() };
        self.plan.operators.push(declaration);
        self.launchers.push(Box::new(move |shared, launch| {
            let member = Member {
                shared: shared.clone(),
                id: launch.id,
                name: launch.name.clone(),
                query: launch.query.clone(),
                outputs: launch.outputs.clone(),
            };
            let tasks = make_tasks(Arc::new(member), launch);
            *lock(&slot) = Some(tasks);
        }));
        tasks
    }
}

fn make_readers<O>(member: Arc<Member>, launch: Launch) -> Vec<SourceReader<O>> {
    let source = launch.source.expect("a source is launched as one");
    let reader = |(number, name, offset): (usize, &str, u64)| {
        SourceReader::new(member.clone(), source.clone(), number, name, offset)
    };
    lock(&source).readers().map(reader).collect()
}

fn make_subtasks<I: Send + 'static, O>(member: Arc<Member>, launch: Launch) -> Vec<Subtask<I, O>> {
    let mailboxes: Arc<dyn Any + Send + Sync> = launch.mailboxes.expect("it has inputs");
    let mailboxes: Arc<Mailboxes<I>> = mailboxes.downcast().expect("they were made for `I`");
    let subtask = |(index, restored)| {
        Subtask::new(member.clone(), mailboxes.clone(), index, launch.barrier, restored)
    };
    launch.restored.into_iter().enumerate().map(subtask).collect()
}

fn ids<T>(channels: &[Channel<T>]) -> Vec<ChannelId> {
    channels.iter().map(|channel| channel.id).collect()
}

impl<T> Tasks<T> {
    /// Gives the tasks, in order. Run each of them to its end.
    ///
    /// # Errors
    ///
    /// If the query has not started.
    pub fn take(self) -> Result<Vec<T>, Error> {
        let tasks = lock(&self.slot).take();
        tasks.ok_or(Error::NotStarted { operator: self.operator })
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.plan.name).finish()
    }
}

impl<T> fmt::Debug for Tasks<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tasks").field(&self.operator).finish()
    }
}
