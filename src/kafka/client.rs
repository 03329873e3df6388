//! One librdkafka consumer, and the questions that it puts to the brokers.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::context::{Context, Secrets};
use super::error::Result;
use super::position::TopicId;
use super::{KafkaError, Offsets, TopicPartition, Topics};
use crate::sync::{Arc, Instant, Mutex, lock, thread};

/// How long to wait before a question that failed at the start is put again.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Client {
    pub(super) consumer: Arc<BaseConsumer<Context>>,
    pub(super) timeout: Duration,
    brokers: String,
    has_group: bool,
    /// Held while events are served, so that a thread which finds none knows that all have had effect.
    serving: Arc<Mutex<()>>,
}

impl Client {
    pub(super) fn new(topics: &Topics, config: &ClientConfig) -> Result<Self> {
        let secrets = Secrets::of(topics);
        let consumer =
            config.create_with_context(Context::new(secrets.clone())).map_err(|error| {
                // The error's own text would add the value, which may be a secret under a misspelt key.
                KafkaError::Settings(secrets.redact(&match error {
                    ClientError::ClientConfig(_, reason, key, _) => {
                        format!("the Kafka setting `{key}` was refused: {}", reason.trim())
                    }
                    ClientError::ClientCreation(reason) => {
                        format!("the Kafka settings were refused: {reason}")
                    }
                    _ => "a Kafka setting has a NUL character in it".into(),
                }))
            })?;
        Ok(Self {
            consumer: Arc::new(consumer),
            timeout: topics.timeout,
            brokers: topics.brokers.clone(),
            has_group: topics.settings.contains_key("group.id"),
            serving: Arc::default(),
        })
    }

    /// Every partition of `topics`, in order.
    pub(super) fn partitions<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a String>,
        timeout: Duration,
    ) -> Result<Vec<TopicPartition>> {
        let mut all = Vec::new();
        for name in topics {
            let metadata = self.consumer.fetch_metadata(Some(name), timeout);
            let metadata = metadata.map_err(|error| self.no_answer(&error))?;
            let topic = metadata.topics().iter().find(|topic| topic.name() == name);
            let count = topic.map_or(0, |topic| topic.partitions().len());
            match topic.and_then(|topic| topic.error()).map(Code::from) {
                None if count > 0 => {
                    all.extend((0..).take(count).map(|number| TopicPartition::new(name, number)));
                }
                None | Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
                    return Err(KafkaError::UnknownTopic(name.clone()));
                }
                Some(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) => {
                    let subject = format!("the topic `{name}`");
                    return Err(KafkaError::Read { subject, reason: code.to_string() });
                }
                Some(code) => return Err(self.no_connection(format!("`{name}`: {code}"))),
            }
        }
        Ok(all)
    }

    /// Each partition's offset at `place`: its beginning, its end or a time. It is `None` where no
    /// record is as late as the time.
    pub(super) fn offsets_at(
        &self,
        partitions: &[TopicPartition],
        place: Offset,
        timeout: Duration,
    ) -> Result<Vec<Option<i64>>> {
        let asked = list(partitions.iter().map(|partition| (partition, place)));
        let answer = self.consumer.offsets_for_times(asked, timeout);
        let answer = answer.map_err(|error| self.no_answer(&error))?;
        // The list is updated in place, so it keeps its order.
        let offsets = answer.elements().into_iter().map(|it| match (it.error(), it.offset()) {
            (Ok(()), Offset::Offset(offset)) => Ok(Some(offset)),
            (Ok(()), _) => Ok(None),
            (Err(error), _) => Err(self.no_answer(&error)),
        });
        offsets.collect()
    }

    /// Each partition's offset at its beginning or its end.
    pub(super) fn bounds(
        &self,
        partitions: &[TopicPartition],
        place: Offset,
        timeout: Duration,
    ) -> Result<Vec<i64>> {
        let offsets = self.offsets_at(partitions, place, timeout)?.into_iter().zip(partitions);
        let missing = |partition| self.no_connection(format!("`{partition}` has no leader"));
        offsets.map(|(offset, partition)| offset.ok_or_else(|| missing(partition))).collect()
    }

    /// Asks `question`, which is given the time that it may take, until it is answered or the
    /// timeout has passed. The first tries are short, so that refused credentials show early.
    pub(super) fn retrying<T>(&self, question: impl Fn(Duration) -> Result<T>) -> Result<T> {
        let (deadline, mut allowed, mut cause) = (Instant::now() + self.timeout, 5 * RETRY, None);
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let reason = match question(allowed.min(left)) {
                Err(KafkaError::Connection { reason, .. }) => reason,
                answer => return answer,
            };
            cause = self.serve_events()?.or(cause);
            if Instant::now() + RETRY >= deadline {
                let (timeout, cause) = (self.timeout, cause.unwrap_or(reason));
                return Err(self.no_connection(format!(
                    "no answer within {timeout:?} ({cause}); check the address and the \
                     `security.protocol` setting"
                )));
            }
            thread::sleep(RETRY);
            allowed = self.timeout.min(2 * allowed);
        }
    }

    /// Logs what the client has to say apart from records, and returns the last reason that it gave
    /// for losing a connection. It fails if the credentials were refused or the client is broken.
    pub(super) fn serve_events(&self) -> Result<Option<String>> {
        let _serving = lock(&self.serving);
        let (context, mut cause) = (self.consumer.context(), None);
        let broken = |reason| Err(KafkaError::Read { subject: "from Kafka".into(), reason });
        loop {
            let seen = context.events.get();
            match self.consumer.poll(Duration::ZERO) {
                None if context.events.get() == seen => return Ok(cause),
                None => {}
                Some(Ok(_)) => return broken("a record missed its partition's queue".into()),
                Some(Err(error)) => match error.rdkafka_error_code() {
                    _ if matches!(error, ClientError::MessageConsumptionFatal(_)) => {
                        return broken(context.describe(&error));
                    }
                    Some(Code::Fatal) => return broken(context.describe(&error)),
                    Some(Code::Authentication) => {
                        return Err(self.no_connection(context.describe(&error)));
                    }
                    Some(Code::AllBrokersDown | Code::GroupAuthorizationFailed) => {}
                    _ => cause = Some(context.describe(&error)),
                },
            }
        }
    }

    /// Fails if the client is broken or a topic has been replaced. Otherwise, whatever it has fetched
    /// so far is of the topics that it first saw.
    pub(super) fn check_topics(&self) -> Result<()> {
        loop {
            match self.serve_events() {
                // The monitor reports an outage.
                Err(KafkaError::Connection { .. }) => {}
                Err(broken) => return Err(broken),
                Ok(_) => break,
            }
        }
        match self.consumer.context().replaced.get() {
            Some(topic) => Err(KafkaError::TopicReplaced(topic.clone())),
            None => Ok(()),
        }
    }

    /// It is known once the fetching client has been asked for the topic's partitions, and checked.
    pub(super) fn topic_id(&self, partition: &TopicPartition) -> Option<TopicId> {
        self.consumer.context().topic_id(partition.topic())
    }

    /// Commits `offsets` in the background if the user has named a group. A failure is only logged.
    pub(super) fn commit(&self, offsets: &Offsets) {
        let offsets = list(offsets.iter().map(|(partition, &at)| (partition, Offset::Offset(at))));
        if self.has_group
            && let Err(error) = self.consumer.commit(&offsets, CommitMode::Async)
        {
            tracing::warn!("offsets were not committed to the group: {}", self.describe(&error));
        }
    }

    pub(super) fn describe(&self, error: &ClientError) -> String {
        self.consumer.context().describe(error)
    }

    fn no_answer(&self, error: &ClientError) -> KafkaError {
        self.no_connection(self.describe(error))
    }

    pub(super) fn no_connection(&self, reason: String) -> KafkaError {
        KafkaError::Connection { brokers: self.brokers.clone(), reason }
    }
}

/// It leaves out negative offsets, which no caller here has.
pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets.into_iter().filter(|it| it.1.to_raw().is_some()) {
        let _ = list.add_partition_offset(partition.topic(), partition.partition(), offset);
    }
    list
}
