//! Steps that read two sources. One thread gives each source a chunk in turn, and a loop reads them in
//! the same order.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;
use waterline::executor::{Job, Stream};

use crate::bench::Bench;
use crate::input::{CHUNK, Input, Sale, finish, key, millis, source, stamped};
use crate::jobs::{BOUND, Digest, MINUTE};
use crate::sources::dealt_in_two;

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub fn cases(bench: &mut Bench) {
    bench.against_loop_on("interval_join", dealt_in_two, &interval_join, &plain_interval_join);
}

/// Each chunk with its side.
fn chunks(input: &Input) -> impl Iterator<Item = (usize, &[(Sale, i64)])> {
    let (left, right) = input.events.split_at(input.events.len() / 2);
    let turns = left.chunks(CHUNK).zip(right.chunks(CHUNK));
    turns.flat_map(|(left, right)| [(LEFT, left), (RIGHT, right)])
}

fn joining(
    input: &Input,
    steps: impl FnOnce(&mut Job, &Stream<Sale>, &Stream<Sale>) -> Stream<[u64; 3]>,
) -> Digest {
    let mut job = Job::new();
    let ((left_feed, left), (right_feed, right)) =
        (source(&mut job, "left"), source(&mut job, "right"));
    let output = steps(&mut job, &left, &right);
    finish(job, &output, || {
        let mut feeds = [left_feed, right_feed];
        for (side, chunk) in chunks(input) {
            feeds[side].push_all(stamped(chunk)).unwrap();
        }
        for feed in feeds {
            feed.close();
        }
    })
}

fn pair(left: &Sale, right: &Sale) -> [u64; 3] {
    [left.key, left.value, right.value].map(u64::from)
}

/// How much later a right event may be: enough for about one match, but at most a minute.
fn reach(input: &Input) -> i64 {
    (i64::from(input.keys) / 5).min(MINUTE)
}

fn interval_join(input: &Input) -> Digest {
    let after = millis(reach(input));
    joining(input, |job, left, right| {
        job.interval_join("join", (left, key), (right, key), Duration::ZERO, after, pair).0
    })
}

/// Each key has its events in order of time, inline while they are few. A queue says which keys each
/// chunk touched, and they are trimmed once all of that chunk has expired.
fn plain_interval_join(input: &Input) -> Digest {
    type Kept = [SmallVec<[(i64, Sale); 1]>; 2];
    let (mut keys, mut rows) = (HashMap::<u32, Kept>::default(), Digest::default());
    let mut touched: [VecDeque<(i64, Vec<u32>)>; 2] = Default::default();
    let (mut watermarks, reach) = ([i64::MIN; 2], reach(input));
    // How much earlier and later than an event of each side the other side's may be.
    let (earlier, later) = ([0, reach], [reach, 0]);
    for (side, chunk) in chunks(input) {
        let mut chunk_keys = Vec::with_capacity(chunk.len());
        for &(sale, at) in chunk {
            if at < watermarks[side] {
                continue;
            }
            watermarks[side] = watermarks[side].max(at - BOUND);
            let kept = keys.entry(sale.key).or_default();
            let others = &kept[1 - side];
            let first = others.partition_point(|other| other.0 < at - earlier[side]);
            for (_, other) in others[first..].iter().take_while(|it| it.0 <= at + later[side]) {
                rows.add(if side == LEFT { pair(&sale, other) } else { pair(other, &sale) });
            }
            kept[side].insert(kept[side].partition_point(|other| other.0 <= at), (at, sale));
            chunk_keys.push(sale.key);
        }
        touched[side].push_back((watermarks[side] + BOUND, chunk_keys));
        let watermark = watermarks[LEFT].min(watermarks[RIGHT]);
        let has_expired = |at: i64| at + later[side] < watermark;
        while let Some((_, expired)) = touched[side].pop_front_if(|chunk| has_expired(chunk.0)) {
            for key in expired {
                let Entry::Occupied(mut kept) = keys.entry(key) else { continue };
                let events = &mut kept.get_mut()[side];
                if events.first().is_some_and(|first| has_expired(first.0)) {
                    events.drain(..events.partition_point(|event| has_expired(event.0)));
                }
                if kept.get().iter().all(SmallVec::is_empty) {
                    kept.remove();
                }
            }
        }
    }
    rows
}
