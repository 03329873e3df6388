//! What a job's checkpoint says of its windows, so that they are not taken for others.

use serde::{Deserialize, Serialize};

use super::lateness::AllowedLateness;
use super::{Accumulation, Aggregate, Assigner, Windowing};
use crate::Timestamp;

/// Each part is `None` if it is not known, or may change. The words are a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meaning {
    windows: Option<String>,
    aggregate: Option<String>,
    /// Only if a window's state depends on it.
    accumulation: Option<String>,
    lateness: Option<AllowedLateness>,
}

impl Meaning {
    pub(crate) fn allow_other_aggregate(&mut self) {
        self.aggregate = None;
    }

    pub(crate) fn allow_other_windows(&mut self) {
        (self.windows, self.accumulation) = (None, None);
    }
}

impl<S: Assigner, G> Windowing<S, G> {
    pub(crate) fn meaning<E>(&self) -> Meaning
    where
        G: Aggregate<E>,
    {
        Meaning {
            windows: Some(self.assigner.describe()),
            aggregate: Some(self.aggregate.describe()),
            accumulation: (self.tracks_panes() && self.fires_again()).then(|| self.accumulation()),
            lateness: Some(self.rules.lateness),
        }
    }

    fn accumulation(&self) -> String {
        match self.rules.accumulation {
            Accumulation::Accumulating => "accumulating".into(),
            Accumulation::Discarding => "discarding".into(),
            Accumulation::Retracting => "retracting".into(),
        }
    }

    /// Goes on from windows that were `saved` at `watermark`, unless they meant something else.
    pub(crate) fn resume<E>(&mut self, saved: &Meaning, watermark: Timestamp) -> Result<(), String>
    where
        G: Aggregate<E>,
    {
        const KEEP_WINDOWS: &str = "let the open windows go on under the new rules, with \
                                    `Checkpoints::upgrade` and `Upgrade::keeping_open_windows`";
        const CONVERT: &str = "convert the accumulators with `Checkpoints::upgrade`";
        let parts = [
            ("assigner", &saved.windows, self.assigner.describe(), KEEP_WINDOWS),
            ("aggregate", &saved.aggregate, self.aggregate.describe(), CONVERT),
            ("accumulation", &saved.accumulation, self.accumulation(), KEEP_WINDOWS),
        ];
        for (part, was, is, way_out) in parts {
            if let Some(was) = was.as_ref().filter(|was| **was != is) {
                return Err(format!(
                    "its {part} was \"{was}\" and is \"{is}\"; change it back, or {way_out}"
                ));
            }
        }
        if let Some(lateness) = saved.lateness {
            self.rules.lateness.resume(lateness, watermark);
        }
        Ok(())
    }
}
