//! The sending side of a subtask or a reader.

use std::any::Any;
use std::collections::HashMap;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use foldhash::fast::RandomState;

use super::channel::To;
use super::error::{Error, TaskName};
use super::holder::Holder;
use super::mailbox::{Backlog, Mailboxes, Message, TaskId};
use super::member::Member;
use crate::sync::Arc;
use crate::{Bundle, Commit, Committer, Timestamp, TransformId};

/// A task that never has to wait yields after this many calls, so that its thread runs others too.
const CALLS_PER_TURN: u32 = 128;

pub(super) struct Outbox<T> {
    pub(super) member: Arc<Member>,
    pub(super) task: TaskId,
    pub(super) name: TaskName,
    pub(super) committer: Committer<Holder>,
    /// The last barrier that the task has passed.
    pub(super) passed: u64,
    /// By output and consumer. The engine's tokens say who the consumers are.
    routes: HashMap<(usize, TransformId), Route<T>, RandomState>,
    /// The subtasks that have too much to read.
    backlogs: Vec<(Arc<Mailboxes<T>>, usize, Backlog)>,
    calls: u32,
}

struct Route<T> {
    mailboxes: Arc<Mailboxes<T>>,
    input: usize,
}

impl<T> Outbox<T> {
    pub(super) fn new(member: Arc<Member>, number: usize, name: TaskName, passed: u64) -> Self {
        Self {
            task: TaskId { operator: member.id, number },
            name,
            committer: member.shared.driver.engine.committer(),
            member,
            passed,
            routes: HashMap::default(),
            backlogs: Vec::new(),
            calls: 0,
        }
    }

    pub(super) fn out_of_turn(&self, problem: &'static str) -> Error {
        Error::OutOfTurn { task: self.name.clone(), problem }
    }

    /// Gives the result of a send, once the task may send again.
    pub(super) fn when_room(
        &mut self,
        sent: Result<(), Error>,
    ) -> impl Future<Output = Result<(), Error>> {
        poll_fn(move |context| {
            sent.clone()?;
            self.poll_room(context).map(|()| self.member.check())
        })
    }

    pub(super) fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let Some((mailboxes, subtask, backlog)) = self.backlogs.last() {
            self.calls = 0;
            ready!(mailboxes.poll_cleared(*subtask, *backlog, self.task, context.waker()));
            self.backlogs.pop();
        }
        self.calls += 1;
        if self.calls > CALLS_PER_TURN {
            self.calls = 0;
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// The task has given up its thread for another reason.
    pub(super) fn end_turn(&mut self) {
        self.calls = 0;
    }
}

impl<T: Clone + Send + 'static> Outbox<T> {
    /// Queues `batch` with a token at `watermark`, whether or not there is room.
    pub(super) fn send(&mut self, to: To, batch: T, watermark: Timestamp) -> Result<(), Error> {
        self.member.check()?;
        let (output, outputs) = (to.output, self.member.outputs.len());
        let Some((channel, _)) = self.member.outputs.get(output) else {
            return Err(Error::NoOutput { task: self.name.clone(), output, outputs });
        };
        let subtasks = channel.subtasks;
        match to.subtask {
            Some(subtask) if subtask >= subtasks => {
                Err(Error::NoSubtask { task: self.name.clone(), subtask, subtasks })
            }
            Some(subtask) => self.send_to(output, subtask, batch, watermark),
            None => {
                for (subtask, batch) in std::iter::repeat_n(batch, subtasks).enumerate() {
                    self.send_to(output, subtask, batch, watermark)?;
                }
                Ok(())
            }
        }
    }

    fn send_to(
        &mut self,
        output: usize,
        subtask: usize,
        batch: T,
        watermark: Timestamp,
    ) -> Result<(), Error> {
        let commit = Commit::on(self.member.id).output(self.member.outputs[output].1, watermark);
        let tokens = self.committer.commit(commit).map_err(|it| self.member.refusal(it))?;
        for (batch, token) in std::iter::repeat_n(batch, tokens.len()).zip(tokens) {
            self.deliver(output, subtask, token, batch);
        }
        Ok(())
    }

    fn deliver(&mut self, output: usize, subtask: usize, token: Bundle, batch: T) {
        let key = (output, token.transform());
        let route = match self.routes.get(&key) {
            Some(route) => Some(route),
            None => {
                self.learn_route(output, token.transform());
                self.routes.get(&key)
            }
        };
        let Some(Route { mailboxes, input }) = route else { return self.discard(token) };
        match mailboxes.send(subtask, Message { token, input: *input, batch }, self.passed) {
            Ok(None) => {}
            Ok(Some(backlog)) => self.backlogs.push((mailboxes.clone(), subtask, backlog)),
            Err(refused) => self.discard(refused.token),
        }
    }

    /// Looks up a new consumer, and forgets those that have been cancelled.
    #[cold]
    fn learn_route(&mut self, output: usize, consumer: TransformId) {
        let route = self.member.shared.read(|registry| {
            if self.routes.len() == self.routes.capacity() {
                self.routes.retain(|(_, known), _| registry.contains(*known));
            }
            registry.route(self.member.outputs[output].0, consumer)
        });
        if let Some((mailboxes, input)) = route {
            let mailboxes: Arc<dyn Any + Send + Sync> = mailboxes;
            let mailboxes = mailboxes.downcast().expect("both ends of a channel have its type");
            self.routes.insert((output, consumer), Route { mailboxes, input });
        }
    }

    /// The consumer's query has stopped, and its watermarks with it.
    #[cold]
    fn discard(&mut self, token: Bundle) {
        _ = self.committer.commit(Commit::completing(token));
        self.member.shared.driver.request_step();
    }
}
