//! The opt-in report of watermarks that stand still.

use std::cmp::Reverse;
use std::time::Duration;

use crate::engine::explain::{Diagnose, Explanation};
use crate::engine::propagate::observer::{Event, Observer};
use crate::time::MinTree;
use crate::time::Timestamp;
use crate::tracker::{Key, Tracker};

pub(crate) struct StallReport<K> {
    diagnose: Option<Diagnose<K>>,
    patience: Duration,
    /// By the transform's index, its output watermark.
    outputs: Vec<Timestamp>,
    /// Likewise the last steady reading at which it is not yet stalled, until it is reported.
    deadlines: MinTree,
}

impl<K: Key> StallReport<K> {
    pub(crate) fn new(patience: Duration, diagnose: Option<Diagnose<K>>) -> Self {
        Self { diagnose, patience, outputs: Vec::new(), deadlines: MinTree::default() }
    }

    /// Notes which of the transforms that the last walk visited have moved, or are new.
    fn watch(&mut self, tracker: &Tracker<K>) {
        let deadline = tracker.steady() + self.patience.saturating_sub(Duration::from_millis(1));
        for index in tracker.visited().iter().map(|&index| index as usize) {
            let output = tracker.progress(index).at(tracker.now()).output();
            self.outputs.resize(self.outputs.len().max(index + 1), Timestamp::MAX);
            if std::mem::replace(&mut self.outputs[index], output) != output {
                self.deadlines.set(index, if output == Timestamp::MAX { output } else { deadline });
            }
        }
    }

    /// Goes from the sinks up, so that one report covers a whole path.
    fn report(&mut self, tracker: &mut Tracker<K>) {
        let mut stalled = Vec::new();
        while let Some((_, index)) = self.deadlines.least().filter(|(at, _)| *at < tracker.steady())
        {
            self.deadlines.clear(index);
            stalled.push(tracker.graph().transform_at(index));
        }
        stalled.sort_unstable_by_key(|&id| Reverse(tracker.graph().rank(id)));
        let mut covered = std::collections::HashSet::new();
        for id in stalled {
            if !covered.contains(&id)
                && let Some(explanation) = Explanation::find(tracker, id, self.diagnose.as_ref())
            {
                let (cause, graph) = (explanation.cause(), tracker.graph());
                tracing::warn!(
                    transform = graph.label(id),
                    cause.kind = %cause.kind(),
                    cause.transform = graph.label(cause.transform()),
                    "a watermark has stood still for {:?}: {explanation}",
                    self.patience,
                );
                covered.extend(explanation.path().iter().copied());
            }
        }
    }
}

impl<K: Key> Observer<K> for StallReport<K> {
    fn observe(&mut self, event: &Event<'_, K>, tracker: &mut Tracker<K>) {
        if let Event::Started(_) | Event::Walked(_) = event {
            self.watch(tracker);
            self.report(tracker);
        }
    }

    fn deadline(&mut self) -> Option<Timestamp> {
        self.deadlines.least().map(|(at, _)| at)
    }
}
