//! A thread that asks the brokers for new partitions and end offsets, so that a broker which does
//! not answer never blocks the reading of others.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use rdkafka::Offset;

use super::client::Client;
use super::error::Result;
use super::handle::{Entry, Shared};
use super::{KafkaError, TopicPartition};
use crate::Clock;
use crate::sync::{Arc, Instant, Sender, bounded, thread};

#[derive(Clone)]
pub(super) struct Monitor {
    pub(super) client: Client,
    pub(super) fetching: Client,
    pub(super) shared: Arc<Shared>,
    pub(super) topics: BTreeSet<String>,
    /// In the order of their entries.
    pub(super) partitions: Vec<TopicPartition>,
    pub(super) discovers: bool,
    pub(super) interval: Duration,
}

/// Dropping it ends the thread, after any question that is waiting for its answer.
pub(super) struct Running(Option<(Sender<Infallible>, thread::JoinHandle<()>)>);

impl Monitor {
    pub(super) fn spawn(mut self, clock: Clock) -> Result<Running> {
        let (stop, stopped) = bounded(0);
        let run = move || {
            let mut missing_since = None;
            loop {
                let outcome = self.check(&clock);
                let is_missing = matches!(
                    outcome,
                    Err(KafkaError::UnknownTopic(_) | KafkaError::UnknownPartition(_))
                );
                missing_since = is_missing.then(|| missing_since.unwrap_or_else(Instant::now));
                if let Err(error) = outcome {
                    // One broker may not know of a topic yet, but it soon will if the topic exists.
                    let is_gone =
                        missing_since.is_some_and(|it| it.elapsed() > self.client.timeout);
                    self.report(error, is_gone);
                }
                if stopped.recv_timeout(self.interval) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("waterline-kafka".into()).spawn(run);
        let thread = thread.map_err(|error| KafkaError::Read {
            subject: "from Kafka".into(),
            reason: format!("could not start a thread ({error})"),
        })?;
        Ok(Running(Some((stop, thread))))
    }

    fn check(&mut self, clock: &Clock) -> Result<()> {
        self.fetching.check_topics()?;
        // A refused login is an outage like any other, since credentials and brokers can be mended.
        let cause = self.client.serve_events()?;
        self.ask(clock).map_err(|error| match (error, cause) {
            (KafkaError::Connection { .. }, Some(cause)) => self.client.no_connection(cause),
            (error, _) => error,
        })
    }

    fn ask(&mut self, clock: &Clock) -> Result<()> {
        self.discover()?;
        let (checked, asked) = (Instant::now(), clock.steady());
        let ends = self.client.bounds(&self.partitions, Offset::End, self.client.timeout)?;
        let (answered, mut outage) = (clock.steady(), None);
        self.shared.change(|state| {
            let entries = state.partitions.iter_mut().zip(ends);
            entries.for_each(|(entry, end)| entry.end.hear(end, asked, answered));
            (state.checked, outage) = (Some(checked), state.problem.take());
        });
        if outage.is_some() {
            tracing::info!("Kafka answers again");
        }
        Ok(())
    }

    fn discover(&mut self) -> Result<()> {
        let mut found = self.client.partitions(&self.topics, self.client.timeout)?;
        if self.discovers && found.len() > self.partitions.len() {
            // The fetching client must know of a partition before it is assigned.
            found = self.fetching.partitions(&self.topics, self.client.timeout)?;
        }
        let mut new = BTreeSet::from_iter(found);
        if let Some(gone) = self.partitions.iter().find(|known| !new.remove(known)) {
            return Err(KafkaError::UnknownPartition(gone.to_string()));
        }
        if self.discovers && !new.is_empty() {
            self.partitions.extend(new.iter().cloned());
            self.shared.change(|state| {
                // It is taken to have a record until its end offset is known, so that it lags.
                state.partitions.extend(new.into_iter().map(|it| Entry::new(it, 0, 1)));
            });
        }
        Ok(())
    }

    fn report(&self, error: KafkaError, is_gone: bool) {
        let (text, mut before) = (error.to_string(), None);
        self.shared.change(|state| {
            state.partitions.iter_mut().for_each(|entry| entry.end.miss());
            (state.checked, before) = (None, state.problem.replace(text.clone()));
            if is_gone || matches!(error, KafkaError::Read { .. } | KafkaError::TopicReplaced(_)) {
                state.failure.get_or_insert(error);
            }
        });
        if before.is_none() {
            tracing::warn!("{text}; holding the watermark, and trying again");
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has been printed, and has left every partition lagging.
            drop(thread.join());
        }
    }
}
