//! The equations, and the walk that applies them to what has changed.

use std::cmp::Reverse;

use super::progress::Progress;
use super::upstream::Upstream;
use super::{Key, Notice, Shutdown, Tracker};
use crate::time::Timestamp;

impl<K: Key> Tracker<K> {
    /// Brings every watermark up to date, visiting each dirty transform once, producers first.
    pub(crate) fn walk(&mut self) {
        let previous = std::mem::replace(&mut self.walked_at, self.clock);
        self.file_arrivals();
        self.visited.clear();
        self.changed.clear();
        while let Some(index) = self.dirty.pop().map(|Reverse(key)| key as u32) {
            self.nodes[index as usize].dirty = false;
            self.visited.push(index);
            self.refresh(index as usize, previous);
        }
    }

    /// The transforms whose counts the last walk may have changed.
    pub(crate) fn visited(&self) -> &[u32] {
        &self.visited
    }

    /// The transforms whose progress the last walk changed.
    pub(crate) fn changed(&self) -> &[u32] {
        &self.changed
    }

    /// ```text
    /// input  = max(input,  min(upstream, each pending bundle))
    /// output = max(output, min(input, each hold, each live timer's output))
    ///
    /// limit_in  = min(each producer's limit_out, each pending bundle's stamp)
    /// limit_out = min(limit_in, each live processing or synchronized timer's time)
    /// ```
    ///
    /// A source's idle positions count only if it has no active one, and then the highest does.
    ///
    /// `upstream` is the least of the producers' barriers and, if all that are unfinished are idle,
    /// no more than the highest of their outputs. An active transform's barrier is its output. An
    /// idle one's leaves out the sources' positions, and counts only real work:
    ///
    /// ```text
    /// barrier = max(output, min(each producer's barrier, bundle of data, hold and timer output))
    /// ```
    fn refresh(&mut self, index: usize, previous: Timestamp) {
        let upstream = self.nodes[index].upstream.all();
        if self.shutdown != Shutdown::Wait && upstream.done {
            self.wind_down(index);
        }

        if self.nodes[index].cancelled {
            self.give_up_keys(index);
        } else if self.nodes[index].disconnected && upstream.done {
            self.release_last_holds(index);
        }

        let node = &mut self.nodes[index];
        let (old, allowed_before) = (node.progress, node.allows);
        node.pending.compact(&mut self.directory);
        let pending = node.pending.least_time(self.idle_rule);
        let (held, clock_timers, keys_done) = match &mut node.keyed {
            None => (Timestamp::MAX, Timestamp::MAX, true),
            Some(keyed) => (
                keyed.holds.least_time().min(keyed.timers.least_output()),
                keyed.timers.least_clock(),
                keyed.holds.len() + keyed.timers.len() == 0,
            ),
        };

        let allowed = upstream.barrier.min(upstream.idle_at().unwrap_or(Timestamp::MAX));
        let input = old.input.max(allowed.min(pending));
        let output = old.output.max(input.min(held));
        let limit_in = upstream.limit.min(node.pending.least_stamp());
        let limit_out = limit_in.min(clock_timers);

        let (idle, data) = if node.producers.is_empty() {
            (node.pending.is_idle(self.idle_rule), Timestamp::MAX)
        } else {
            (upstream.idle_at().is_some(), pending)
        };
        let idle = idle && output != Timestamp::MAX;
        let barrier = if idle { output.max(upstream.barrier.min(data).min(held)) } else { output };
        let done =
            output == Timestamp::MAX && upstream.done && node.pending.len() == 0 && keys_done;

        let new = Progress {
            input,
            output,
            synchronized_input: old.synchronized_input.limited_to(limit_in, previous),
            synchronized_output: old.synchronized_output.limited_to(limit_out, previous),
            idle,
            done,
        };
        let (allows, has_keys) = (Upstream::of(&new, barrier), node.keyed.is_some());
        (node.progress, node.allows) = (new, allows);

        if old.done && !done && upstream.done {
            node.late_commits += 1;
            self.notices.push((self.graph.transform_at(index), Notice::LateCommit));
        }
        if done && node.disconnected {
            self.retired.push(self.graph.transform_at(index));
        }
        if new != old {
            self.changed.push(index as u32);
            self.unfinished = self.unfinished + usize::from(old.done) - usize::from(done);
        }
        if allows != allowed_before {
            for edge in 0..self.nodes[index].consumers.len() {
                let (consumer, place) = self.nodes[index].consumers[edge];
                self.touch(consumer as usize).upstream.set(place as usize, allows);
            }
        }
        if has_keys {
            (0..self.agendas.len()).for_each(|shard| self.reschedule(index, shard));
        }
    }
}
