//! The opt-in report of watermarks that stand still.

use std::time::Duration;

use super::Explanation;
use super::observer::{Event, Observer};
use crate::time::Timestamp;
use crate::tracker::{Key, Tracker};

pub(super) struct StallReport {
    patience: Duration,
    /// By the transform's index.
    seen: Vec<Seen>,
    /// No stall can be reported before the clock is past this.
    next_check: Option<Timestamp>,
}

#[derive(Clone)]
struct Seen {
    output: Timestamp,
    /// The last clock reading at which it is not yet stalled. `None` once reported or finished.
    grace: Option<Timestamp>,
}

impl StallReport {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, seen: Vec::new(), next_check: None }
    }

    fn moved(&mut self, output: Timestamp, now: Timestamp) -> Seen {
        let grace = now + self.patience.saturating_sub(Duration::from_millis(1));
        let grace = (output != Timestamp::MAX).then_some(grace);
        self.next_check = self.next_check.or(grace);
        Seen { output, grace }
    }

    /// Goes from the sinks up, so that one report covers a whole path.
    fn check<K: Key>(&mut self, tracker: &mut Tracker<K>) {
        let (graph, now) = (tracker.graph().clone(), tracker.now());
        for &id in graph.transforms().iter().rev() {
            if self.seen[id.index()].grace.is_some_and(|grace| grace < now)
                && let Some(explanation) = Explanation::find(tracker, id)
            {
                let cause = explanation.cause();
                tracing::warn!(
                    transform = graph.label(id),
                    cause.kind = %cause.kind(),
                    cause.transform = graph.label(cause.transform()),
                    "a watermark has stood still for {:?}: {explanation}",
                    self.patience,
                );
                for id in explanation.path() {
                    self.seen[id.index()].grace.take_if(|grace| *grace < now);
                }
            }
        }
        self.next_check = self.seen.iter().filter_map(|seen| seen.grace).min().map(|g| g.max(now));
    }
}

impl<K: Key> Observer<K> for StallReport {
    fn observe(&mut self, event: Event<'_, K>, tracker: &mut Tracker<K>) {
        let now = tracker.now();
        let output = |index: usize| tracker.progress(index).at(now).output();
        match event {
            Event::Started => {
                let all = 0..tracker.graph().transforms().len();
                self.seen = all.map(|index| self.moved(output(index), now)).collect();
            }
            Event::Walked { .. } => {
                for index in tracker.changed().iter().map(|&index| index as usize) {
                    if output(index) != self.seen[index].output {
                        self.seen[index] = self.moved(output(index), now);
                    }
                }
                if self.next_check.is_some_and(|check| check < now) {
                    self.check(tracker);
                }
            }
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.next_check
    }
}
