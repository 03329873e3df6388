//! Works out where each partition starts and stops.

use std::collections::BTreeSet;

use rdkafka::Offset;

use super::client::Client;
use super::error::Result;
use super::position::Position;
use super::{KafkaError, Start, TopicPartition, Topics};

/// The offsets that a partition has at the start.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) earliest: i64,
    /// The end by the fetching client's isolation level, which stops short of open transactions.
    pub(super) readable: i64,
    pub(super) end: i64,
}

/// Where a partition is to be read from. The broker may not have that place any more.
pub(super) struct Planned {
    pub(super) partition: TopicPartition,
    pub(super) position: Position,
    pub(super) extent: Extent,
    /// It was read to its stop before the checkpoint, or is newer than the stops.
    pub(super) is_over: bool,
    /// What has been lost, if the position has been moved because of it.
    pub(super) loss: Option<String>,
}

/// Plans each of `partitions`, given what a checkpoint has `saved` of it.
pub(super) fn plan(
    topics: &Topics,
    fetching: &Client,
    monitoring: &Client,
    partitions: &[TopicPartition],
    mut saved: Vec<Option<Position>>,
) -> Result<Vec<Planned>> {
    let bounds = |client: &Client, at| client.retrying(|time| client.bounds(partitions, at, time));
    let earliest = bounds(monitoring, Offset::Beginning)?;
    // Before the search by time, so that no record is written between the two and passed over.
    let readable = bounds(fetching, Offset::End)?;
    let chosen = match &topics.start {
        Start::Earliest => earliest.clone(),
        Start::Latest => readable.clone(),
        Start::Time(time) => {
            let at = Offset::Offset(time.as_millis().max(0));
            let found = fetching.retrying(|time| fetching.offsets_at(partitions, at, time))?;
            found.iter().zip(&readable).map(|(found, end)| found.unwrap_or(*end)).collect()
        }
        Start::Offsets(given) => {
            if let Some(unknown) = given.keys().find(|it| partitions.binary_search(it).is_err()) {
                return Err(KafkaError::UnknownPartition(unknown.to_string()));
            }
            if saved.iter().all(Option::is_none) {
                saved = partitions.iter().map(|partition| given.saved(partition)).collect();
            }
            let or_earliest = |(partition, earliest)| *given.get(partition).unwrap_or(earliest);
            partitions.iter().zip(&earliest).map(or_earliest).collect()
        }
    };
    let ends = bounds(monitoring, Offset::End)?;

    let had_stops = saved.iter().flatten().any(|saved| saved.stop.is_some());
    if had_stops && !topics.until_end && !saved.iter().flatten().all(|it| it.is_finished()) {
        return Err(KafkaError::Settings(
            "the checkpoint is of a source that stops at its end offsets; stop there again, or \
             start without the checkpoint"
                .into(),
        ));
    }
    let begun = partitions.iter().zip(&saved).filter(|(_, saved)| saved.is_some());
    let begun: BTreeSet<_> = begun.map(|(partition, _)| partition.topic()).collect();
    let plan = |(index, partition): (usize, &TopicPartition)| {
        let extent =
            Extent { earliest: earliest[index], readable: readable[index], end: ends[index] };
        let stop = topics.until_end.then_some(extent.end);
        let position = match saved[index] {
            Some(saved) => Position { stop: saved.stop.or(stop), ..saved },
            None if !begun.contains(partition.topic()) => Position::new(chosen[index], stop),
            // It was created after the checkpoint, and so after any stops were chosen.
            None if had_stops => Position::new(0, Some(0)),
            None => Position::new(0, stop),
        };
        let is_over =
            position.is_finished() && saved[index].map_or(had_stops, Position::is_finished);
        Planned { partition: partition.clone(), position, extent, is_over, loss: None }
    };
    Ok(partitions.iter().enumerate().map(plan).collect())
}
