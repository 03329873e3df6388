use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, vec};

use futures_core::Stream;

use super::channel::{Channel, To, owner};
use super::checkpoint::{SavedOperator, SavedTimer};
use super::error::{Error, TaskName};
use super::holder::Holder;
use super::kept::Kept;
use super::mailbox::{Interest, Mailboxes, Message, Received};
use super::member::Member;
use super::outbox::Outbox;
use super::timers::Timers;
use super::token::Token;
use crate::sync::Arc;
use crate::{Commit, TimeDomain, Timer, Timestamp};

/// After the end of the input every timer is due at once, so one that sets itself would never stop.
/// This many may be set then, and a few more for each that was left.
const MOST_TIMERS_AFTER_END: usize = 1 << 21;

/// What a [`Subtask`] is to deal with next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item<T> {
    /// A batch. Those of one sender come in the order in which they were sent.
    Data {
        /// Which of the operator's inputs it came on, counted from 0.
        input: usize,
        /// What was sent.
        batch: T,
    },
    /// Nothing earlier than this is still to come. Each is higher than the last, and some may be
    /// skipped. The last is [`Timestamp::MAX`].
    Watermark(Timestamp),
    /// A timer is due. Event timers come in order, and before the watermark that passes them.
    Timer {
        /// The key that it was set for.
        key: u64,
        /// The timer.
        timer: Timer,
    },
    /// The checkpoint with this number has come from every input. [Save](Subtask::save) your state.
    Barrier(u64),
    /// A piece of state from the checkpoint that is being restored. These come before all else.
    Restored {
        /// The key that it was saved under.
        key: Option<u64>,
        /// What was saved.
        state: Vec<u8>,
    },
}

/// One parallel part of an operator, which reads batches of type `I` and sends those of type `O`.
///
/// Take each [`next`](Self::next) item, deal with it, and [`send`](Self::send) what comes of it.
/// **Asking for the next item says that the last is finished.** Only then does a watermark go on
/// downstream, so whatever waits in your state for that watermark is never late.
///
/// It is also a [`Stream`], which ends after its first error. Do not put an adapter that reads
/// ahead on it, such as `buffered`, since that asks for the next item too soon.
///
/// Dropping it before its end, as a panic does, fails its query. No watermark passes it.
#[must_use = "dropping a subtask before its end fails its query"]
pub struct Subtask<I, O = ()> {
    index: usize,
    subtasks: usize,
    mailboxes: Arc<Mailboxes<I>>,
    outbox: Outbox<O>,
    phase: Phase,
    restored: vec::IntoIter<(Option<u64>, Vec<u8>)>,
    /// The item that is being dealt with, where that matters.
    current: Option<Current>,
    kept: u64,

    /// The operator's input watermark, and the last that the user has been told.
    input: Timestamp,
    told: Timestamp,
    wants_watermarks: bool,
    /// Where the engine has its hold.
    hold: Timestamp,

    timers: Timers,
    /// The time of the alarm that the driver has for it, or the end of time.
    alarm: Timestamp,
    /// Whether the clock may have passed a timer.
    must_read_clock: bool,
    /// How many more it may set once the input has ended.
    timers_allowed: usize,
    has_streamed_error: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The input has ended, and the last timers and watermark are being given out.
    Ending,
    Ended,
}

enum Current {
    Batch(Token),
    /// With the reason, if its state was refused.
    Barrier(u64, Option<Box<Error>>),
    ProcessingTimer,
}

impl<I: Send + 'static, O> Subtask<I, O> {
    pub(super) fn new(
        member: Arc<Member>,
        mailboxes: Arc<Mailboxes<I>>,
        index: usize,
        barrier: u64,
        restored: SavedOperator,
    ) -> Self {
        let name = TaskName::of_subtask(&member.name, index);
        let mut subtask = Self {
            index,
            subtasks: mailboxes.len(),
            mailboxes,
            outbox: Outbox::new(member, index, name, barrier),
            phase: if restored.has_ended { Phase::Ended } else { Phase::Running },
            restored: restored.state.into_iter(),
            current: None,
            kept: 0,
            input: restored.watermark,
            told: Timestamp::MIN,
            wants_watermarks: true,
            hold: Timestamp::MIN,
            timers: Timers::default(),
            alarm: Timestamp::MAX,
            must_read_clock: true,
            timers_allowed: 0,
            has_streamed_error: false,
        };
        for saved in restored.timers {
            subtask.timers.set(saved.key, saved.timer());
        }
        subtask.update_tally();
        subtask
    }

    /// Which of the operator's subtasks it is, counted from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The last watermark that it has been given. An event that is earlier than this is late.
    pub fn watermark(&self) -> Timestamp {
        self.told
    }

    /// Whether the input has ended, so that only timers and the last watermark are left. A timer
    /// that sets itself again should stop then.
    pub fn input_has_ended(&self) -> bool {
        self.phase != Phase::Running
    }

    /// The channels that it writes.
    pub fn outputs(&self) -> &[Channel<O>] {
        &self.outbox.channels
    }

    /// The clock that processing timers go by.
    pub fn processing_time(&self) -> Timestamp {
        self.outbox.member.shared.driver.engine.processing_time()
    }

    /// Finishes the last item, and waits for the next. There is none after the end of the input.
    ///
    /// # Errors
    ///
    /// If the query has failed or been cancelled.
    ///
    /// # Cancel safety
    ///
    /// An item is taken only in the poll that returns it, so dropping the future loses nothing.
    #[expect(clippy::should_implement_trait, reason = "it is `Stream`'s `next`, with no import")]
    pub fn next(&mut self) -> impl Future<Output = Result<Option<Item<I>>, Error>> {
        poll_fn(|context| self.poll_item(context))
    }

    /// Sends `batch` to a subtask of each operator that reads the output, or [to all](To::all).
    /// The future is ready when those have room for more.
    ///
    /// # Errors
    ///
    /// If the query has stopped, this subtask has ended, or there is no such output or subtask.
    ///
    /// # Cancel safety
    ///
    /// The call itself queues the batch, and only the wait is left to the future. If you drop that,
    /// even unpolled, the batch arrives all the same, so do not send it again. Any error then comes
    /// from the next call.
    pub fn send(&mut self, to: impl Into<To>, batch: O) -> impl Future<Output = Result<(), Error>>
    where
        O: Clone + Send + 'static,
    {
        let sent = match self.phase {
            Phase::Ended => {
                Err(self.outbox.out_of_turn("sent after its end; send at the last watermark"))
            }
            _ => self
                .outbox
                .check()
                .and_then(|()| self.outbox.send([(to.into(), batch)], self.output_watermark())),
        };
        self.outbox.when_room(sent)
    }

    /// Keeps the batch that was just given unfinished, while you go on to the next items.
    ///
    /// Until it is [released](Self::release), no watermark passes it, and neither a barrier nor the
    /// end comes. So releasing it must not wait for a later item.
    ///
    /// # Errors
    ///
    /// If the last item was not a batch, or has been kept already.
    pub fn keep(&mut self) -> Result<Kept, Error> {
        let is_batch = |current: &mut Current| matches!(current, Current::Batch(_));
        let Some(Current::Batch(token)) = self.current.take_if(is_batch) else {
            return Err(self
                .outbox
                .out_of_turn("has no batch to keep; call `keep` once, on `Item::Data`"));
        };
        self.mailboxes.keep(self.index, token.id());
        self.kept += 1;
        Ok(Kept { token: Some(token), member: self.outbox.member.clone(), subtask: self.index })
    }

    /// Finishes a batch that was kept, in any order. Send its results first.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or another subtask kept it. That one's query then fails.
    pub fn release(&mut self, mut kept: Kept) -> Result<(), Error> {
        self.outbox.check()?;
        let is_ours = Arc::ptr_eq(&kept.member, &self.outbox.member) && kept.subtask == self.index;
        let Some(token) = kept.token.take_if(|_| is_ours) else {
            return Err(self
                .outbox
                .out_of_turn("cannot release a batch that another subtask kept"));
        };
        self.mailboxes.release(self.index, token.id());
        self.kept -= 1;
        // Its timers may lower the hold. Only finishing an item may raise it.
        self.commit(Some(token), self.hold.min(self.timers.hold()))?;
        self.update_tally();
        self.outbox.member.check()
    }

    /// Saves this subtask's state for the checkpoint whose [barrier](Item::Barrier) was just given,
    /// and passes the barrier on, so first send whatever the state leaves out. A subtask with no state need not call it. Timers are saved anyway.
    ///
    /// After a restore, each piece is [given](Item::Restored) to the subtask that its key then
    /// belongs to. A piece with the key `None` is given to every subtask.
    ///
    /// # Errors
    ///
    /// If the last item was not a barrier, or was saved already, or a key is another subtask's.
    /// Unless you then save again, the checkpoint fails too.
    pub fn save<K: Into<Option<u64>>>(
        &mut self,
        state: impl IntoIterator<Item = (K, Vec<u8>)>,
    ) -> Result<(), Error> {
        let Some(Current::Barrier(barrier, _)) = self.current else {
            return Err(self
                .outbox
                .out_of_turn("has no barrier to save for; call `save` once, on `Item::Barrier`"));
        };
        let state = Vec::from_iter(state.into_iter().map(|(key, state)| (key.into(), state)));
        for key in state.iter().filter_map(|(key, _)| *key) {
            if let Err(refusal) = self.check_key(key) {
                self.current = Some(Current::Barrier(barrier, Some(Box::new(refusal.clone()))));
                return Err(refusal);
            }
        }
        self.current = None;
        self.pass_barrier(barrier, state);
        self.outbox.member.check()
    }

    /// Sets a timer in event or processing time, in place of the key's timer with the same identity.
    /// It holds the watermark at [its output](Timer::with_output) until its item is finished.
    ///
    /// Once the [input has ended](Self::input_has_ended), every timer fires at once. So that a ticker
    /// stops, a processing timer that has no output and is set by another is then ignored.
    ///
    /// # Errors
    ///
    /// If `key` is another subtask's, or the timer is in synchronized time or at the end of time.
    /// Also if the subtask has ended, or timers have kept setting timers since its input did.
    pub fn set_timer(&mut self, key: u64, timer: Timer) -> Result<(), Error> {
        self.check_key(key)?;
        if timer.domain() == TimeDomain::Synchronized || timer.at() == Timestamp::MAX {
            return Err(Error::UnusableTimer { task: self.outbox.name.clone(), timer });
        }
        let is_processing = timer.domain() == TimeDomain::Processing;
        if self.input_has_ended() {
            let is_tick = is_processing && matches!(self.current, Some(Current::ProcessingTimer));
            if is_tick && timer.output().is_none() {
                return Ok(());
            }
            self.timers_allowed = self.timers_allowed.checked_sub(1).ok_or_else(|| {
                self.outbox.out_of_turn(
                    "keeps setting timers after its input; stop once `input_has_ended`",
                )
            })?;
        }
        self.timers.set(key, timer);
        self.must_read_clock |= is_processing;
        self.update_tally();
        Ok(())
    }

    /// Deletes the key's timer that has the identity of `timer`. It will not fire, even if it is due.
    pub fn delete_timer(&mut self, key: u64, timer: Timer) {
        if timer.domain() != TimeDomain::Synchronized {
            self.timers.delete(key, timer);
            self.update_tally();
        }
    }

    /// Says that nothing here waits for a watermark but its timers. It is given no more
    /// [`Item::Watermark`], not even the last, and they pass it without waking it.
    ///
    /// Call it before the loop in each subtask of a map or a filter. It also lets idleness through: otherwise a
    /// subtask whose input is idle holds everything downstream, since it may have a window open.
    pub fn ignore_watermarks(&mut self) {
        self.wants_watermarks = false;
    }

    fn poll_item(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Item<I>>, Error>> {
        if self.phase == Phase::Ended {
            return Poll::Ready(Ok(None));
        }
        // First, so that an item whose results were refused is not taken as finished.
        self.outbox.check()?;
        self.finish_item()?;
        ready!(self.outbox.poll_room(context));
        loop {
            self.outbox.member.check()?;
            if let Some(item) = self.take_own_item() {
                return Poll::Ready(Ok(Some(item)));
            }
            if self.phase == Phase::Ending {
                return Poll::Ready(self.end().map(|()| None));
            }
            self.update_alarm();
            let (received, watermark) =
                self.mailboxes.receive(self.index, self.interest(), context.waker());
            self.input = self.input.max(watermark);
            match received {
                Received::Message(Message { token, input, batch }) => {
                    self.current = Some(Current::Batch(token));
                    self.update_tally();
                    if !self.wants_watermarks {
                        self.told = self.input;
                    }
                    return Poll::Ready(Ok(Some(Item::Data { input, batch })));
                }
                Received::Barrier(barrier) => {
                    self.current = Some(Current::Barrier(barrier, None));
                    return Poll::Ready(Ok(Some(Item::Barrier(barrier))));
                }
                Received::Watermark => {}
                Received::Alarm => {
                    self.set_alarm(Timestamp::MAX);
                    self.must_read_clock = true;
                }
                Received::End => {
                    self.phase = Phase::Ending;
                    self.input = Timestamp::MAX;
                    self.timers_allowed = MOST_TIMERS_AFTER_END + 16 * self.timers.len();
                }
                Received::Stopped => {
                    self.outbox.member.check()?;
                    self.outbox.member.shared.driver.engine.flush()?;
                }
                Received::Nothing { is_last } => {
                    self.outbox.end_turn();
                    if is_last {
                        self.outbox.member.shared.driver.step_if_worthwhile();
                    }
                    return Poll::Pending;
                }
            }
        }
    }

    /// An item that does not come from the mailbox.
    fn take_own_item(&mut self) -> Option<Item<I>> {
        if let Some((key, state)) = self.restored.next() {
            return Some(Item::Restored { key, state });
        }
        if let Some((key, timer)) = self.take_due_timer() {
            if timer.domain() == TimeDomain::Processing {
                self.current = Some(Current::ProcessingTimer);
            }
            self.update_tally();
            return Some(Item::Timer { key, timer });
        }
        if self.told < self.input {
            self.told = self.input;
            return self.wants_watermarks.then_some(Item::Watermark(self.told));
        }
        None
    }

    fn take_due_timer(&mut self) -> Option<(u64, Timer)> {
        if let Some(due) = self.timers.take_due(TimeDomain::Event, self.input) {
            return Some(due);
        }
        let now = match self.phase {
            Phase::Running if self.must_read_clock => self.processing_time(),
            Phase::Running => return None,
            Phase::Ending | Phase::Ended => Timestamp::MAX,
        };
        let due = self.timers.take_due(TimeDomain::Processing, now);
        self.must_read_clock = due.is_some();
        due
    }

    fn interest(&self) -> Interest {
        let watermark_past = match self.wants_watermarks {
            true => self.input,
            false => self.timers.earliest(TimeDomain::Event),
        };
        Interest { watermark_past, timer: self.timers.holder() }
    }

    /// Nothing that it sends from now on is earlier than this, unless it is late.
    fn output_watermark(&self) -> Timestamp {
        self.hold.min(self.told).min(self.timers.hold())
    }

    fn finish_item(&mut self) -> Result<(), Error> {
        let token = match self.current.take() {
            Some(Current::Batch(token)) => Some(token),
            Some(Current::Barrier(barrier, refusal)) => {
                if let Some(refusal) = refusal {
                    self.outbox.member.shared.change(|registry| registry.fail_checkpoint(&refusal));
                }
                self.pass_barrier(barrier, Vec::new());
                None
            }
            Some(Current::ProcessingTimer) | None => None,
        };
        let hold = match (self.phase, self.wants_watermarks) {
            // The last watermark is finished only by the end, so that nothing is sent after it.
            (Phase::Ending, _) => self.hold,
            _ if self.restored.len() > 0 => self.hold,
            (_, true) => self.told.min(self.timers.hold()),
            (_, false) => self.timers.hold(),
        };
        if token.is_some() || hold != self.hold {
            self.commit(token, hold)?;
            self.update_tally();
        }
        Ok(())
    }

    /// Releases `token` and moves the hold.
    fn commit(&mut self, token: Option<Token>, hold: Timestamp) -> Result<(), Error> {
        let Outbox { member, committer, .. } = &mut self.outbox;
        let holder = Holder::Subtask(self.index);
        // A peer may complete the token the moment that we let go, so a lower hold must be there first.
        if hold < self.hold {
            let commit = Commit::on(member.id).key(holder).hold(hold);
            _ = committer.commit(commit).map_err(|refused| member.refusal(refused))?;
        }
        let mut commit = token.and_then(Token::release);
        if mem::replace(&mut self.hold, hold) < hold {
            commit = Some(commit.unwrap_or_else(|| Commit::on(member.id)).key(holder).hold(hold));
        }
        let Some(commit) = commit else { return Ok(()) };
        _ = committer.commit(commit).map_err(|refused| member.refusal(refused))?;
        member.shared.driver.request_step();
        Ok(())
    }

    fn pass_barrier(&mut self, barrier: u64, state: Vec<(Option<u64>, Vec<u8>)>) {
        let timers = self.timers.iter().map(|(key, timer)| SavedTimer::new(key, timer)).collect();
        let saved = SavedOperator { has_ended: false, watermark: self.input, state, timers };
        let (member, watermark) = (&self.outbox.member, self.output_watermark());
        member.shared.change(|it| it.pass_subtask(member.id, self.index, watermark, saved));
        self.outbox.passed = barrier;
    }

    fn end(&mut self) -> Result<(), Error> {
        if self.hold != Timestamp::MAX {
            self.commit(None, Timestamp::MAX)?;
        }
        self.set_alarm(Timestamp::MAX);
        let member = &self.outbox.member;
        member.shared.change(|registry| registry.end_subtask(member.id, self.index));
        member.shared.driver.step_if_worthwhile();
        self.phase = Phase::Ended;
        self.timers_allowed = 0;
        Ok(())
    }

    /// An alarm that is too early stays, since putting timers off is common and it only rings in vain.
    fn update_alarm(&mut self) {
        let earliest = self.timers.earliest(TimeDomain::Processing);
        if earliest < self.alarm {
            self.set_alarm(earliest);
        }
    }

    fn set_alarm(&mut self, at: Timestamp) {
        let driver = &self.outbox.member.shared.driver;
        let before = mem::replace(&mut self.alarm, at);
        driver.clear_alarm(self.outbox.task, before);
        if at != Timestamp::MAX {
            driver.set_alarm(self.outbox.task, at, self.mailboxes.clone());
        }
    }

    fn update_tally(&self) {
        let tally = self.mailboxes.tally(self.index);
        tally.batches.set(self.kept + u64::from(matches!(self.current, Some(Current::Batch(_)))));
        tally.timers.set(self.timers.len() as u64);
    }

    fn check_key(&self, key: u64) -> Result<(), Error> {
        match owner(key, self.subtasks) {
            owner if owner == self.index => Ok(()),
            owner => Err(Error::ForeignKey { task: self.outbox.name.clone(), key, owner }),
        }
    }
}

impl<I: Send + 'static, O> Stream for Subtask<I, O> {
    type Item = Result<Item<I>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_streamed_error {
            return Poll::Ready(None);
        }
        let next = ready!(self.poll_item(context));
        self.has_streamed_error = next.is_err();
        Poll::Ready(next.transpose())
    }
}

impl<I, O> Drop for Subtask<I, O> {
    fn drop(&mut self) {
        if self.phase == Phase::Ended {
            return;
        }
        let Outbox { member, name, task, .. } = &self.outbox;
        member.shared.driver.clear_alarm(*task, self.alarm);
        member.shared.change(|registry| {
            // First, so that completing the token lets no watermark pass.
            registry.fail(member.id, name.clone(), "was dropped before `next` gave `None`");
            if let Some(Current::Batch(token)) = self.current.take() {
                registry.release([token]);
            }
        });
    }
}

impl<I, O> fmt::Debug for Subtask<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subtask").field(&self.outbox.name).finish()
    }
}
