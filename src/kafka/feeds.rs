//! The partitions of a job's source, as the consumer drives them.

use super::consumer::{Standing, Taken, Watermarks};
use super::error::Result;
use super::position::Position;
use super::{KafkaError, Status, TopicPartition, Undecodable};
use crate::Timestamp;
use crate::executor::{Feed, FeedError, Source};
use crate::source::{Generator, SourceError};

/// Makes an event of an undecodable record.
type Reject<T> = fn(Box<Undecodable>) -> T;

pub(super) struct Feeds<T, G: Generator<T>> {
    pub(super) source: Source<T, G, Position>,
    /// As of the last push.
    pub(super) has_room: bool,
    /// `None` for a partition that has finished.
    feeds: Vec<Option<Feed<T, G, Position>>>,
    generator: G,
    reject: Option<Reject<T>>,
}

impl<T, G: Generator<T>> Feeds<T, G> {
    pub(super) fn new(
        source: Source<T, G, Position>,
        generator: G,
        reject: Option<Reject<T>>,
    ) -> Self {
        Self { source, has_room: true, feeds: Vec::new(), generator, reject }
    }

    pub(super) fn close(self) {
        self.feeds.into_iter().flatten().for_each(Feed::close);
        self.source.close();
    }
}

impl<T, G: Generator<T> + Clone> Watermarks<T> for Feeds<T, G> {
    fn add(&mut self, partition: &TopicPartition) -> Result<Option<Position>> {
        let ended_at = |last: Position| Ok(Some(Position { stop: Some(last.next), ..last }));
        let mut feed = match self.source.add(&partition.to_string(), self.generator.clone()) {
            // The checkpoint is of a job that had ended, and the partition is newer.
            Err(FeedError::Partition(SourceError::Closed)) => {
                self.feeds.push(None);
                return ended_at(Position::new(0, None));
            }
            added => added?,
        };
        let saved = feed.position();
        if feed.is_finished() {
            feed.close();
            self.feeds.push(None);
            return ended_at(saved.unwrap_or(Position::new(0, None)));
        }
        feed.set_backlogged(true)?;
        self.feeds.push(Some(feed));
        Ok(saved)
    }

    fn left_over(&self) -> Option<String> {
        self.source.saved_partitions().first().map(|name| name.to_string())
    }

    #[inline]
    fn push(&mut self, index: usize, record: Taken<T>, position: Position) -> Result<Standing> {
        let feed = self.feeds[index].as_mut().ok_or(SourceError::Finished)?;
        let event = match (record, self.reject) {
            (Ok(Some((value, at))), _) => (value, Some(at)),
            (Ok(None), _) => {
                feed.set_position(position);
                return Ok(feed.standing());
            }
            (Err(record), Some(reject)) => (reject(record), None),
            (Err(record), None) => return Err(KafkaError::Undecodable(record)),
        };
        let standing;
        (standing, self.has_room) = feed.push_now(event, position)?;
        Ok(standing)
    }

    fn update(&mut self, index: usize, status: Status, position: Position) -> Result<()> {
        let Some(feed) = &mut self.feeds[index] else { return Ok(()) };
        feed.set_position(position);
        match status {
            Status::Lagging => feed.set_backlogged(true)?,
            Status::CaughtUp => feed.set_backlogged(false)?,
            Status::Idle => feed.set_idle(true)?,
            Status::Finished => self.feeds[index].take().into_iter().for_each(Feed::close),
        }
        Ok(())
    }

    fn standing(&mut self, index: usize) -> Standing {
        self.feeds[index].as_ref().map_or((Timestamp::MIN, false), Feed::standing)
    }
}
