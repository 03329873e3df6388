//! A checksum of a checkpoint's values, the same in every serde format and on every platform.
//!
//! It catches damage that leaves a possible state, such as a lost timer. Stored checkpoints fix how
//! it is computed, so no crate can take its place. Keys are checked by their copies instead.

use super::saved::{Saved, SavedBundle, SavedHold, SavedKey, SavedMarks};
use crate::engine::lineage::Run;
use crate::time::{TimeDomain, Timestamp};

pub(super) fn checksum<K>(saved: &Saved<K>) -> u32 {
    let mut sum = Sum(0);
    sum.times([saved.now]).word(saved.next_id);
    sum.list(&saved.applied, |sum, &count| sum.word(count));
    sum.list(&saved.transforms, |sum, transform| {
        let SavedMarks { input, output, synchronized_input, synchronized_output } = transform.marks;
        sum.text(&transform.name).times([input, output, synchronized_input, synchronized_output]);
        sum.list(&transform.bundles, |sum, bundle| {
            let SavedBundle { id, earliest, stamp, since, idle, partition } = bundle;
            sum.word(id.0).times([*earliest, *stamp, *since]).word((*idle).into());
            sum.list(partition.as_slice(), |sum, name| sum.text(name))
        });
        sum.list(&transform.holds, |sum, SavedHold { key, at, since }| {
            sum.key(key).times([*at, *since])
        });
        sum.list(&transform.timers, |sum, timer| {
            sum.key(&timer.key).word(match timer.domain {
                TimeDomain::Event => 0,
                TimeDomain::Processing => 1,
                TimeDomain::Synchronized => 2,
            });
            sum.word(timer.namespace.cast_unsigned()).word(timer.id.into());
            sum.times([timer.at, timer.output, timer.since]).word(timer.fired.into())
        })
    });
    if let Some(added) = &saved.since_2 {
        sum.list(&added.runs, |sum, Run { engine, end, missing }| {
            sum.word((*engine).into()).word(*end).list(missing, |sum, &ticket| sum.word(ticket))
        });
        let edges = saved.transforms.iter().flat_map(|it| [&it.inputs, &it.outputs]);
        for names in edges.chain([&added.retiring]) {
            sum.list(names, |sum, name| sum.text(name));
        }
    }
    // Half of it, which every format can hold exactly.
    (sum.0 >> 32) as u32
}

struct Sum(u64);

impl Sum {
    /// The multiplier is 2^64 divided by the golden ratio.
    fn word(&mut self, word: u64) -> &mut Self {
        let mixed = (self.0 ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = mixed ^ mixed >> 29;
        self
    }

    fn times<const N: usize>(&mut self, times: [Timestamp; N]) -> &mut Self {
        times.into_iter().fold(self, |sum, time| sum.word(time.as_millis().cast_unsigned()))
    }

    fn key<K>(&mut self, key: &SavedKey<K>) -> &mut Self {
        self.word(matches!(key, SavedKey::Key(_)).into())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.list(text.as_bytes(), |sum, &byte| sum.word(byte.into()))
    }

    fn list<T>(
        &mut self,
        items: &[T],
        add: impl for<'a> FnMut(&'a mut Self, &T) -> &'a mut Self,
    ) -> &mut Self {
        items.iter().fold(self.word(items.len() as u64), add)
    }
}
