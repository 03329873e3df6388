//! What to read, and how to connect.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::error::Result;
use super::{KafkaError, Offsets};
use crate::Timestamp;

/// Where to begin in partitions that no checkpoint has an offset for. A partition that is created
/// later is always read from its first record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest record that the broker has.
    #[default]
    Earliest,
    /// At the next record to be written or committed. A job takes a checkpoint at once, so that a
    /// restart does not skip what has been written since.
    Latest,
    /// At the first record whose own timestamp is this or later.
    Time(Timestamp),
    /// At these offsets, and at the earliest in any other partition.
    Offsets(Offsets),
}

/// Where to go on in a partition that no longer has the place where reading stopped: retention has
/// removed unread records, the broker has lost the end of the log, or the topic has been made again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AfterLoss {
    /// Nowhere. It is an error.
    #[default]
    Fail,
    /// At the oldest record that the broker has. This passes over nothing, and reads again whatever
    /// is left of the records that were read before.
    Earliest,
    /// At the same offset, or the nearest that exists. This suits a copy of the topic that has kept
    /// its offsets.
    Nearest,
}

/// The topics to read, where to start and stop, and the client's settings.
///
/// ```
/// use waterline::kafka::{Start, Topics};
///
/// let topics = Topics::new("kafka-1:9093,kafka-2:9093", ["clicks"])
///     .start_at(Start::Latest)
///     .set("security.protocol", "SASL_SSL")
///     .set("sasl.mechanism", "SCRAM-SHA-256")
///     .set("sasl.username", "reports")
///     .set("sasl.password", "swordfish");
/// assert!(!format!("{topics:?}").contains("swordfish"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Topics {
    pub(super) brokers: String,
    pub(super) names: BTreeSet<String>,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) start: Start,
    pub(super) after_loss: AfterLoss,
    pub(super) until_end: bool,
    pub(super) interval: Duration,
    pub(super) timeout: Duration,
}

impl Topics {
    /// Every partition of the topics with these `names`, from the earliest offset and without end.
    /// `brokers` is one or more `HOST:PORT`, with commas between.
    pub fn new(brokers: &str, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            brokers: brokers.into(),
            names: names.into_iter().map(Into::into).collect(),
            settings: BTreeMap::new(),
            start: Start::Earliest,
            after_loss: AfterLoss::Fail,
            until_end: false,
            interval: Duration::from_millis(500),
            timeout: Duration::from_secs(5),
        }
    }

    /// Passes a setting to librdkafka. With a `group.id`, offsets are committed to that group.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Sets where to begin. A checkpoint's offsets come before this.
    pub fn start_at(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Accepts a loss that is found at the start, with a warning for each partition that has one. It
    /// accepts those of later starts too, so set it only until there is a new checkpoint.
    pub fn after_loss(self, after_loss: AfterLoss) -> Self {
        Self { after_loss, ..self }
    }

    /// Ends the input at the offsets that the partitions end at when reading first starts. It
    /// [waits](super::PartitionStats::awaits_transaction) for any transaction that is open then.
    pub fn until_end(self) -> Self {
        Self { until_end: true, ..self }
    }

    /// Sets how often the brokers are asked for new partitions and end offsets. Idleness and lag
    /// are known to within this. The default is 500 ms.
    pub fn check_every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Sets how long the brokers have to answer a question. At the start, silence for this long is
    /// an error. Later the source holds its watermark and asks again. The default is 5 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_legal = |name: &str| {
            let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
            (1..250).contains(&name.len()) && name.bytes().all(legal)
        };
        let limits = Duration::from_millis(1)..=Duration::from_secs(86_400);
        let mistake = if self.brokers.contains('@') {
            "a broker's address takes no user or password; set `sasl.username` and `sasl.password`"
                .into()
        } else if self.brokers.split(',').all(|broker| broker.trim().is_empty()) {
            "no broker was given; name one as HOST:PORT".into()
        } else if self.names.is_empty() {
            "no topic was given; name one or more".into()
        } else if let Some(name) = self.names.iter().find(|name| !is_legal(name)) {
            format!(
                "{name:?} is not a topic's name, which is 1 to 249 letters, digits, `.`, `_` or `-`"
            )
        } else if let Some(time) =
            [self.interval, self.timeout].iter().find(|it| !limits.contains(it))
        {
            format!("an interval or timeout of {time:?} is not possible; choose from 1 ms to a day")
        } else {
            return Ok(());
        };
        Err(KafkaError::Settings(mistake))
    }
}

/// Shows which settings there are, and none of their values.
impl fmt::Debug for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topics")
            .field("brokers", &self.brokers.rsplit('@').next().unwrap_or_default())
            .field("names", &self.names)
            .field("settings", &self.settings.keys())
            .field("start", &self.start)
            .field("after_loss", &self.after_loss)
            .field("until_end", &self.until_end)
            .finish_non_exhaustive()
    }
}
