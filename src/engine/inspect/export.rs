//! Statistics, exported through the `metrics` facade.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use metrics::{counter, gauge};

use crate::engine::propagate::observer::{Event, Observer};
use crate::engine::publish::Published;
use crate::graph::TransformId;
use crate::sync::Arc;
use crate::time::Timestamp;
use crate::tracker::{Key, Tracker};

/// Gives the series that the engine's owner has, beside the engine's own.
pub(crate) type Sampler = Arc<dyn Fn() -> Vec<Sample> + Send + Sync>;

pub(crate) struct Sample {
    pub(crate) transform: Option<TransformId>,
    pub(crate) name: &'static str,
    pub(crate) value: Value,
}

#[cfg_attr(not(feature = "executor"), expect(dead_code, reason = "only a job has samples"))]
pub(crate) enum Value {
    /// It never falls.
    Total(u64),
    Level(f64),
}

pub(crate) struct Export {
    name: Arc<str>,
    every: Duration,
    /// The next export comes once the steady clock is past this.
    next: Timestamp,
    was_done: bool,
    /// The totals at the last export. Counters are raised by the difference, so that they go on
    /// rising when another engine takes these names.
    exported: HashMap<(Option<TransformId>, &'static str), u64>,
    sampler: Option<Sampler>,
    /// The same for the sampler's totals.
    sampled: HashMap<(Option<TransformId>, &'static str), u64>,
}

impl Export {
    pub(crate) fn new(name: Arc<str>, every: Duration, sampler: Option<Sampler>) -> Self {
        Self {
            name,
            every,
            next: Timestamp::MIN,
            was_done: false,
            exported: HashMap::new(),
            sampler,
            sampled: HashMap::new(),
        }
    }

    fn export<K: Key>(&mut self, tracker: &Tracker<K>, published: &Published) {
        self.next = tracker.steady() + self.every.saturating_sub(Duration::from_millis(1));
        self.was_done = tracker.is_done();
        let before = mem::take(&mut self.exported);
        let mut rise = |of, name, total: u64| {
            self.exported.insert((of, name), total);
            total - before.get(&(of, name)).unwrap_or(&0)
        };

        let (stats, labels) = (published.stats(), [("engine", self.name.clone())]);
        gauge!("waterline_queue_depth", &labels).set(stats.queue_depth as f64);
        for (name, total) in [
            ("waterline_commits_total", stats.commits),
            ("waterline_publications_total", stats.publications),
        ] {
            counter!(name, &labels).increment(rise(None, name, total));
        }
        for &id in tracker.graph().transforms() {
            let Some(stats) = published.transform_stats(id, tracker.now()) else { continue };
            let labels =
                [("engine", self.name.clone()), ("transform", tracker.graph().label(id).into())];
            if let Some(lag) = stats.lag {
                gauge!("waterline_lag_seconds", &labels).set(lag.as_secs_f64());
            }
            gauge!("waterline_pending_bundles", &labels).set(stats.pending_bundles as f64);
            gauge!("waterline_holds", &labels).set(stats.holds as f64);
            gauge!("waterline_timers", &labels).set(stats.timers as f64);
            gauge!("waterline_dropped_tokens", &labels).set(stats.dropped_tokens as f64);
            for (name, total) in [
                ("waterline_late_bundles_total", stats.late_bundles),
                ("waterline_late_commits_total", stats.late_commits),
                ("waterline_late_events_total", stats.late_events),
                ("waterline_outliers_total", stats.outliers),
            ] {
                counter!(name, &labels).increment(rise(Some(id), name, total));
            }
        }
        self.export_samples(tracker);
    }

    fn export_samples<K: Key>(&mut self, tracker: &Tracker<K>) {
        let Some(sampler) = &self.sampler else { return };
        for Sample { transform, name, value } in sampler() {
            let mut labels = vec![("engine", self.name.clone())];
            labels.extend(transform.map(|id| ("transform", tracker.graph().label(id).into())));
            match value {
                Value::Total(total) => {
                    let before = self.sampled.insert((transform, name), total).unwrap_or(0);
                    counter!(name, &labels).increment(total.saturating_sub(before));
                }
                Value::Level(level) => gauge!(name, &labels).set(level),
            }
        }
    }
}

impl<K: Key> Observer<K> for Export {
    fn observe(&mut self, event: &Event<'_, K>, tracker: &mut Tracker<K>) {
        // The end of a job is exported at once, since the engine may be gone by the next interval.
        let due = self.next < tracker.steady() || tracker.is_done() != self.was_done;
        match event {
            Event::Started(published) => self.export(tracker, published),
            Event::Walked(published) if due => self.export(tracker, published),
            // A job's last checkpoint comes after its graph is done, and one that fails is never done.
            Event::ShuttingDown(_) => self.export_samples(tracker),
            _ => {}
        }
    }

    fn deadline(&mut self) -> Option<Timestamp> {
        Some(self.next)
    }
}
