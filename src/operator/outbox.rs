//! The sending side of a subtask or a reader.

use std::any::Any;
use std::collections::HashMap;
use std::future::poll_fn;
use std::iter::repeat_n;
use std::ops::Range;
use std::task::{Context, Poll, ready};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::channel::{Channel, Target, To, owner};
use super::error::{Error, TaskName};
use super::holder::Holder;
use super::mailbox::{Backlog, Mailboxes, Message, TaskId};
use super::member::Member;
use super::token::Token;
use crate::sync::Arc;
use crate::{Commit, Committer, Timestamp, TransformId};

/// A task that never has to wait yields after this many calls, so that its thread runs others too.
const CALLS_PER_TURN: u32 = 128;

pub(super) struct Outbox<T> {
    pub(super) member: Arc<Member>,
    pub(super) task: TaskId,
    pub(super) name: TaskName,
    pub(super) committer: Committer<Holder>,
    /// The last barrier that the task has passed.
    pub(super) passed: u64,
    pub(super) channels: Vec<Channel<T>>,
    /// Why a send was refused, until the task has been told. It may have dropped the future.
    refusal: Option<Error>,
    /// By output and consumer. The engine's tokens say who the consumers are.
    routes: HashMap<(usize, TransformId), Route<T>, RandomState>,
    /// The subtasks that have too much to read.
    backlogs: Vec<(Arc<Mailboxes<T>>, usize, Backlog)>,
    calls: u32,
}

type Tokens = SmallVec<[Token; 1]>;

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
            channels: member.outputs.iter().map(|(id, _)| Channel::with_id(*id)).collect(),
            refusal: None,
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

    /// Fails if the query has stopped, or a batch was refused and the task has not heard.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None => self.member.check(),
        }
    }

    /// Gives the result of a send, once the task may send again.
    pub(super) fn when_room(
        &mut self,
        sent: Result<(), Error>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.refusal = sent.err();
        poll_fn(|context| {
            self.check()?;
            self.poll_room(context).map(|()| self.member.check())
        })
    }

    /// The subtasks that `to` stands for.
    pub(super) fn resolve(&self, to: To) -> Result<Range<usize>, Error> {
        let Some(channel) = self.channels.get(to.output) else {
            let (output, outputs) = (to.output, self.channels.len());
            return Err(Error::NoOutput { task: self.name.clone(), output, outputs });
        };
        let subtasks = channel.subtasks();
        let subtask = match to.target {
            Target::All => return Ok(0..subtasks),
            Target::Key(key) => owner(key, subtasks),
            Target::Subtask(subtask) if subtask < subtasks => subtask,
            Target::Subtask(subtask) => {
                return Err(Error::NoSubtask { task: self.name.clone(), subtask, subtasks });
            }
        };
        Ok(subtask..subtask + 1)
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
    /// Queues `batches` with tokens at `watermark`, whether or not there is room.
    pub(super) fn send(
        &mut self,
        batches: impl IntoIterator<Item = (To, T)>,
        watermark: Timestamp,
    ) -> Result<(), Error> {
        // For each output that has been used, a token for each consumer.
        let mut shared = SmallVec::<[(usize, Tokens); 1]>::new();
        let sent = batches.into_iter().try_for_each(|(to, batch)| {
            let subtasks = self.resolve(to)?;
            let known = shared.iter().position(|(output, _)| *output == to.output);
            if known.is_none() {
                shared.push((to.output, self.make_tokens(to.output, watermark)?));
            }
            let (_, tokens) = &shared[known.unwrap_or(shared.len() - 1)];
            let mut copies = repeat_n(batch, subtasks.len() * tokens.len());
            for subtask in subtasks {
                for (token, batch) in tokens.iter().zip(&mut copies) {
                    self.deliver(to.output, subtask, token.clone(), batch);
                }
            }
            Ok(())
        });
        for token in shared.into_iter().flat_map(|(_, tokens)| tokens) {
            self.release(token);
        }
        sent
    }

    fn make_tokens(&mut self, output: usize, watermark: Timestamp) -> Result<Tokens, Error> {
        let commit = Commit::on(self.member.id).output(self.member.outputs[output].1, watermark);
        let bundles = self.committer.commit(commit).map_err(|it| self.member.refusal(it))?;
        Ok(bundles.map(Token::new).collect())
    }

    fn deliver(&mut self, output: usize, subtask: usize, token: Token, batch: T) {
        let key = (output, token.consumer());
        let route = match self.routes.get(&key) {
            Some(route) => Some(route),
            None => {
                self.learn_route(output, token.consumer());
                self.routes.get(&key)
            }
        };
        let Some(Route { mailboxes, input }) = route else { return self.release(token) };
        match mailboxes.send(subtask, Message { token, input: *input, batch }, self.passed) {
            Ok(None) => {}
            Ok(Some(backlog)) => self.backlogs.push((mailboxes.clone(), subtask, backlog)),
            Err(refused) => self.release(refused.token),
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

    /// It is the last share if the receivers have been quick, or their query has stopped.
    fn release(&mut self, token: Token) {
        if let Some(commit) = token.release() {
            _ = self.committer.commit(commit);
            self.member.shared.driver.request_step();
        }
    }
}
