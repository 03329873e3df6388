use std::fmt;

use super::channel::To;
use super::checkpoint::SavedReader;
use super::error::{Error, TaskName};
use super::member::Member;
use super::outbox::Outbox;
use super::source::Source;
use crate::Timestamp;
use crate::sync::{Arc, Mutex, lock};

/// One part of a source, such as a file or a partition, with its own watermark, offset and idleness.
///
/// [Send](Self::send) what you have read, [advance](Self::advance), and repeat until you
/// [finish](Self::finish). That is all that checkpoints need of it, so it may wait for input for as
/// long as it likes. Dropping it before it has finished fails its query.
///
/// The source's watermark is the least among the readers that are not idle or, if all are idle, the
/// highest. It never goes back.
#[must_use = "dropping a reader before it has finished fails its query"]
pub struct SourceReader<T> {
    source: Arc<Mutex<Source>>,
    outbox: Outbox<T>,
    offset: u64,
    /// The watermark that goes with its batches, from its first send until it advances.
    sending_at: Option<Timestamp>,
    has_finished: bool,
}

impl<T> SourceReader<T> {
    pub(super) fn new(
        member: Arc<Member>,
        source: Arc<Mutex<Source>>,
        number: usize,
        name: &str,
        offset: u64,
    ) -> Self {
        let name = TaskName::of_reader(&member.name, name);
        let outbox = Outbox::new(member, number, name, 0);
        Self { source, outbox, offset, sending_at: None, has_finished: false }
    }

    /// What it is called.
    pub fn name(&self) -> &str {
        self.outbox.name.reader().unwrap_or_default()
    }

    /// Where to go on reading: the last offset that it [advanced](Self::advance) to, before a
    /// restore too. It starts at 0.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Sends `batch`, as [`Subtask::send`](super::Subtask::send) does. This wakes an idle reader.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or there is no such output or subtask.
    pub fn send(&mut self, to: impl Into<To>, batch: T) -> impl Future<Output = Result<(), Error>>
    where
        T: Clone + Send + 'static,
    {
        let sent = self.begin_sending().and_then(|at| self.outbox.send(to.into(), batch, at));
        self.outbox.when_room(sent)
    }

    /// Says that all the input before `offset` has been sent, and that no event earlier than
    /// `watermark` will follow. A watermark that has not risen changes nothing. This wakes an idle
    /// reader.
    ///
    /// A checkpoint saves the reader only as of such a call, so make one after each round of sends.
    /// The offset is yours to define, and any number will do if you take no checkpoints.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or `watermark` is the end of time.
    pub fn advance(&mut self, watermark: Timestamp, offset: u64) -> Result<(), Error> {
        let member = &self.outbox.member;
        member.check()?;
        if watermark == Timestamp::MAX {
            return Err(self
                .outbox
                .out_of_turn("advanced to the end of time; call `finish` instead"));
        }
        let mut source = lock(&self.source);
        let has_moved =
            source.advance(self.outbox.task.number, SavedReader { offset, watermark })?;
        let has_passed_barrier = source.has_passed_barrier();
        drop(source);
        self.offset = offset;
        self.sending_at = None;
        if has_passed_barrier {
            member.shared.change(|registry| registry.pass_if_aligned(member.id));
        }
        if has_moved {
            self.propagate();
        }
        Ok(())
    }

    /// Stops holding the watermark back, until it next sends or advances. What it sends then may be
    /// late. Call it when there is nothing to read, and never because sending is slow.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or it has not advanced since it last sent or added a reader.
    pub fn idle(&mut self) -> Result<(), Error> {
        self.outbox.member.check()?;
        if self.sending_at.is_some() {
            return Err(self
                .outbox
                .out_of_turn("went idle with its offset behind; `advance` first"));
        }
        let has_moved = lock(&self.source).idle(self.outbox.task.number)?;
        if has_moved {
            self.propagate();
        }
        Ok(())
    }

    /// Adds a reader to the same source, at offset 0. The source's watermark stays where it is until
    /// the newcomer passes it, idles or finishes.
    ///
    /// Adding counts as sending, so advance afterwards. A checkpoint then has the new reader exactly
    /// when it has that offset, and a restore gives you the reader back.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or the name is taken.
    pub fn add_reader(&mut self, name: &str) -> Result<Self, Error> {
        self.begin_sending()?;
        let number = lock(&self.source).add(self.outbox.task.number, name);
        let number = number.ok_or_else(|| Error::DuplicateName { name: name.into() })?;
        Ok(Self::new(self.outbox.member.clone(), self.source.clone(), number, name, 0))
    }

    /// Says that it has sent all it ever will. The source ends with its last reader.
    ///
    /// # Errors
    ///
    /// If the query has stopped.
    pub fn finish(mut self) -> Result<(), Error> {
        let (member, number) = (&self.outbox.member, self.outbox.task.number);
        member.shared.change(|registry| {
            member.check()?;
            registry.finish_reader(member.id, number)
        })?;
        self.has_finished = true;
        self.propagate();
        Ok(())
    }

    fn begin_sending(&mut self) -> Result<Timestamp, Error> {
        if let Some(watermark) = self.sending_at {
            return Ok(watermark);
        }
        self.outbox.member.check()?;
        let sending = lock(&self.source).begin_sending(self.outbox.task.number)?;
        if sending.has_woken_source {
            self.outbox.member.shared.driver.request_step();
        }
        self.outbox.passed = sending.passed;
        Ok(*self.sending_at.insert(sending.watermark))
    }

    fn propagate(&self) {
        let driver = &self.outbox.member.shared.driver;
        driver.request_step();
        driver.step_if_worthwhile();
    }
}

impl<T> Drop for SourceReader<T> {
    fn drop(&mut self) {
        if !self.has_finished {
            let Outbox { member, name, .. } = &self.outbox;
            member.shared.change(|registry| registry.fail(member.id, name.clone()));
        }
    }
}

impl<T> fmt::Debug for SourceReader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SourceReader").field(&self.outbox.name).finish()
    }
}
