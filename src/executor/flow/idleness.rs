//! Keeps a sender from counting as idle once its source is known to have moved on.
//!
//! One source can reach a step by several ways, such as the shards of a step in between. When it
//! resumes, its events may come by one way while the last word by another is still that it is idle.
//! The watermark would then pass events that are on their way.

use std::collections::BTreeMap;

use crate::TransformId;
use crate::sync::Arc;

/// For each source that has ever been idle, how far it is known to have got. Its *epoch* rises with
/// each batch that it sends while idle, or on becoming or ceasing to be so.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct IdleEpochs(Option<Arc<BTreeMap<TransformId, u64>>>);

impl IdleEpochs {
    pub(crate) fn raise(&mut self, source: TransformId) {
        *self.make_mut().entry(source).or_default() += 1;
    }

    /// Learns what `other` knows, and says whether any of that was new.
    pub(super) fn learn(&mut self, other: &Self) -> bool {
        let mut has_learnt = false;
        for (source, epoch) in other.iter() {
            if self.of(source) < epoch {
                self.make_mut().insert(source, epoch);
                has_learnt = true;
            }
        }
        has_learnt
    }

    /// Whether any of its sources has got further in `latest`.
    pub(super) fn is_behind(&self, latest: &Self) -> bool {
        self.iter().any(|(source, epoch)| epoch < latest.of(source))
    }

    fn of(&self, source: TransformId) -> u64 {
        self.0.as_ref().and_then(|all| all.get(&source)).copied().unwrap_or(0)
    }

    fn iter(&self) -> impl Iterator<Item = (TransformId, u64)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(source, epoch)| (*source, *epoch))
    }

    fn make_mut(&mut self) -> &mut BTreeMap<TransformId, u64> {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}
