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

pub(crate) struct Export {
    name: Arc<str>,
    every: Duration,
    /// The next export comes once the steady clock is past this.
    next: Timestamp,
    was_done: bool,
    /// The totals at the last export. Counters are raised by the difference, so that they go on
    /// rising when another engine takes these names.
    exported: HashMap<(Option<TransformId>, &'static str), u64>,
}

impl Export {
    pub(crate) fn new(name: Arc<str>, every: Duration) -> Self {
        Self { name, every, next: Timestamp::MIN, was_done: false, exported: HashMap::new() }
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
    }
}

impl<K: Key> Observer<K> for Export {
    fn observe(&mut self, event: &Event<'_, K>, tracker: &mut Tracker<K>) {
        // The end of a job is exported at once, since the engine may be gone by the next interval.
        let due = self.next < tracker.steady() || tracker.is_done() != self.was_done;
        match event {
            Event::Started(published) => self.export(tracker, published),
            Event::Walked(published) if due => self.export(tracker, published),
            _ => {}
        }
    }

    fn deadline(&mut self) -> Option<Timestamp> {
        Some(self.next)
    }
}
