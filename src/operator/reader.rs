use std::{fmt, mem};

use super::channel::{Channel, To};
use super::error::{Error, TaskName};
use super::member::Member;
use super::outbox::Outbox;
use super::source::Source;
use crate::Timestamp;
use crate::sync::{Arc, Mutex, lock};

/// One part of a source, such as a file or a partition, with its own watermark, offset and idleness.
///
/// [Send](Self::send) what you have read, again and again, and then [finish](Self::finish).
/// Checkpoints need nothing of it, so it may wait for input for as long as it likes, and one task
/// may drive many. Dropping it before it has finished fails its query.
///
/// The source's watermark is the least among the readers that are not idle or, if all are idle, the
/// highest. It never goes back.
#[must_use = "dropping a reader before it has finished fails its query"]
pub struct SourceReader<T> {
    source: Arc<Mutex<Source>>,
    outbox: Outbox<T>,
    offset: u64,
    /// Empty between calls, and kept for its memory.
    batches: Vec<(To, T)>,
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
        Self { source, outbox, offset, batches: Vec::new(), has_finished: false }
    }

    /// What it is called.
    pub fn name(&self) -> &str {
        self.outbox.name.reader().unwrap_or_default()
    }

    /// Where to go on reading: the last offset that it was given, before a restore too. It starts
    /// at 0.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The channels that it writes.
    pub fn outputs(&self) -> &[Channel<T>] {
        &self.outbox.channels
    }

    /// Sends each of `batches` to its place, and [advances](Self::advance). A checkpoint has all of
    /// that or none. The future is ready when the receivers have room for more.
    ///
    /// # Errors
    ///
    /// As `advance`, and if there is no such output or subtask. Nothing is then sent.
    ///
    /// # Cancel safety
    ///
    /// The call itself sends, as [`Subtask::send`](super::Subtask::send) does.
    pub fn send(
        &mut self,
        batches: impl IntoIterator<Item = (impl Into<To>, T)>,
        watermark: Timestamp,
        offset: u64,
    ) -> impl Future<Output = Result<(), Error>>
    where
        T: Clone + Send + 'static,
    {
        // The caller's iterator may take its time, and a checkpoint must not wait for that.
        let mut gathered = mem::take(&mut self.batches);
        gathered.extend(batches.into_iter().map(|(to, batch)| (to.into(), batch)));
        let sent = self.send_all(&mut gathered, watermark, offset);
        gathered.clear();
        self.batches = gathered;
        self.outbox.when_room(sent)
    }

    fn send_all(
        &mut self,
        batches: &mut Vec<(To, T)>,
        watermark: Timestamp,
        offset: u64,
    ) -> Result<(), Error>
    where
        T: Clone + Send + 'static,
    {
        self.check_advance(watermark)?;
        for (to, _) in batches.iter() {
            self.outbox.resolve(*to)?;
        }
        let sending = lock(&self.source).begin_sending(self.outbox.task.number)?;
        self.outbox.passed = sending.passed;
        if sending.has_woken_source {
            self.outbox.member.shared.driver.request_step();
        }
        self.outbox.send(batches.drain(..), sending.watermark)?;
        self.advance(watermark, offset)
    }

    /// Says that no event earlier than `watermark` will follow, and that a restore is to go on
    /// reading from `offset`. A watermark that has not risen changes nothing. This wakes an idle
    /// reader.
    ///
    /// The offset is yours to define, and any number will do if you take no checkpoints.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or `watermark` is the end of time.
    pub fn advance(&mut self, watermark: Timestamp, offset: u64) -> Result<(), Error> {
        self.check_advance(watermark)?;
        let mut source = lock(&self.source);
        let has_moved = source.advance(self.outbox.task.number, watermark, offset)?;
        let has_passed_barrier = source.has_passed_barrier();
        drop(source);
        self.offset = offset;
        if has_passed_barrier {
            let member = &self.outbox.member;
            member.shared.change(|registry| registry.pass_if_aligned(member.id));
        }
        if has_moved {
            self.propagate();
        }
        Ok(())
    }

    fn check_advance(&mut self, watermark: Timestamp) -> Result<(), Error> {
        self.outbox.check()?;
        if watermark == Timestamp::MAX {
            return Err(self
                .outbox
                .out_of_turn("advanced to the end of time; call `finish` instead"));
        }
        Ok(())
    }

    /// Stops holding the watermark back, until it next sends or advances. What it sends then may be
    /// late. Call it when there is nothing to read, and never because sending is slow.
    ///
    /// # Errors
    ///
    /// If the query has stopped.
    pub fn idle(&mut self) -> Result<(), Error> {
        self.outbox.check()?;
        let has_moved = lock(&self.source).idle(self.outbox.task.number)?;
        if has_moved {
            self.propagate();
        }
        Ok(())
    }

    /// Adds readers to the same source, each at offset 0, and moves this one to `offset`. A
    /// checkpoint has both or neither, and a restore gives the new readers back. This one stays idle
    /// if it was.
    ///
    /// The source's watermark stays where it is until each newcomer passes it, idles or finishes.
    ///
    /// # Errors
    ///
    /// If the query has stopped, or a name is taken. None is then added.
    pub fn add_readers(
        &mut self,
        names: impl IntoIterator<Item = impl ToString>,
        offset: u64,
    ) -> Result<Vec<Self>, Error> {
        self.outbox.check()?;
        let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
        let numbers = lock(&self.source).add(self.outbox.task.number, &names, offset)?;
        self.offset = offset;
        self.propagate();
        let reader = |(number, name): (usize, &String)| {
            Self::new(self.outbox.member.clone(), self.source.clone(), number, name, 0)
        };
        Ok(numbers.into_iter().zip(&names).map(reader).collect())
    }

    /// Says that it has sent all it ever will. The source ends with its last reader.
    ///
    /// # Errors
    ///
    /// If the query has stopped.
    pub fn finish(mut self) -> Result<(), Error> {
        self.outbox.check()?;
        let (member, number) = (&self.outbox.member, self.outbox.task.number);
        member.shared.change(|registry| {
            member.check()?;
            registry.finish_reader(member.id, number)
        })?;
        self.has_finished = true;
        self.propagate();
        Ok(())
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
            let problem = "was dropped with no call of `finish`";
            member.shared.change(|registry| registry.fail(member.id, name.clone(), problem));
        }
    }
}

impl<T> fmt::Debug for SourceReader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SourceReader").field(&self.outbox.name).finish()
    }
}
