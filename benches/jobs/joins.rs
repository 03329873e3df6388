//! Steps that read two sources. One thread gives each source a chunk in turn, and a loop reads them in
//! the same order.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;
use waterline::Shutdown;
use waterline::executor::{Job, Joined, Stream, Table};

use crate::bench::Bench;
use crate::input::{CHUNK, Input, Sale, digest_rows, key, millis, source, stamped};
use crate::jobs::{BOUND, Digest, MINUTE, digested};
use crate::sources::dealt_in_two;

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub fn cases(bench: &mut Bench) {
    bench.against_loop_on("interval_join", dealt_in_two, &inner_join, &plain_join::<false>);
    bench.against_loop_on("outer_join", dealt_in_two, &outer_join, &plain_join::<true>);
    bench.against_loop_on("as_of_join", dealt_in_two, &as_of_join, &plain_as_of_join);
    bench.against_loop_on("side_input", dealt_in_two, &side_input, &plain_side_input);
    bench.against_loop_on("sort", dealt_in_two, &sort, &plain_sort);
}

/// Each chunk with its side.
fn chunks(input: &Input) -> impl Iterator<Item = (usize, &[(Sale, i64)])> {
    let (left, right) = input.events.split_at(input.events.len() / 2);
    let turns = left.chunks(CHUNK).zip(right.chunks(CHUNK));
    turns.flat_map(|(left, right)| [(LEFT, left), (RIGHT, right)])
}

/// `steps` adds the steps and the sink.
fn run(
    input: &Input,
    steps: impl FnOnce(&mut Job, &Stream<Sale>, &Stream<Sale>) -> Receiver<Digest>,
) -> Digest {
    let mut job = Job::new();
    let ((left_feed, left), (right_feed, right)) =
        (source(&mut job, "left"), source(&mut job, "right"));
    let digest = steps(&mut job, &left, &right);
    let (running, mut feeds) = (job.start().unwrap(), [left_feed, right_feed]);
    for (side, chunk) in chunks(input) {
        feeds[side].push_all(stamped(chunk)).unwrap();
    }
    for feed in feeds {
        feed.close();
    }
    running.join(Shutdown::Wait).unwrap();
    digest.recv().unwrap()
}

fn joining(
    input: &Input,
    steps: impl FnOnce(&mut Job, &Stream<Sale>, &Stream<Sale>) -> Stream<[u64; 3]>,
) -> Digest {
    run(input, |job, left, right| {
        let rows = steps(job, left, right);
        digest_rows(job, &rows)
    })
}

fn row(joined: Joined<&Sale, &Sale>) -> [u64; 3] {
    let fields = match joined {
        Joined::Both(left, right) => [left.key, left.value, right.value],
        Joined::Left(left) => [left.key, left.value, u32::MAX],
        Joined::Right(right) => [right.key, u32::MAX, right.value],
    };
    fields.map(u64::from)
}

/// How much later a right event may be: enough for about one match, but at most a minute.
fn reach(input: &Input) -> i64 {
    (i64::from(input.keys) / 5).min(MINUTE)
}

fn inner_join(input: &Input) -> Digest {
    let (before, after) = (Duration::ZERO, millis(reach(input)));
    let pair = |left: &Sale, right: &Sale| row(Joined::Both(left, right));
    joining(input, |job, left, right| {
        job.interval_join("join", (left, key), (right, key), before, after, pair).0
    })
}

fn outer_join(input: &Input) -> Digest {
    let (before, after) = (Duration::ZERO, millis(reach(input)));
    joining(input, |job, left, right| {
        job.outer_interval_join("join", (left, key), (right, key), before, after, |it| [row(it)]).0
    })
}

struct Kept {
    at: i64,
    sale: Sale,
    is_matched: bool,
}

/// Each key has its events in order of time, inline while they are few. A queue says which keys each
/// chunk touched, and they are trimmed once all of that chunk has expired.
fn plain_join<const IS_OUTER: bool>(input: &Input) -> Digest {
    let mut keys = HashMap::<u32, [SmallVec<[Kept; 1]>; 2]>::default();
    let mut touched: [VecDeque<(i64, Vec<u32>)>; 2] = Default::default();
    let (mut watermarks, reach, mut rows) = ([i64::MIN; 2], reach(input), Digest::default());
    // How much earlier and later than an event of each side the other side's may be.
    let (earlier, later) = ([0, reach], [reach, 0]);
    let expire = |side: usize, Kept { sale, is_matched, .. }, rows: &mut Digest| {
        if IS_OUTER && !is_matched {
            rows.add(row(if side == LEFT { Joined::Left(&sale) } else { Joined::Right(&sale) }));
        }
    };
    for (side, chunk) in chunks(input) {
        let mut chunk_keys = Vec::with_capacity(chunk.len());
        for &(sale, at) in chunk {
            if at < watermarks[side] {
                continue;
            }
            watermarks[side] = watermarks[side].max(at - BOUND);
            let (kept, mut is_matched) = (keys.entry(sale.key).or_default(), false);
            let others = &mut kept[1 - side];
            let first = others.partition_point(|other| other.at < at - earlier[side]);
            for other in others[first..].iter_mut().take_while(|it| it.at <= at + later[side]) {
                is_matched = true;
                other.is_matched = true;
                let (left, right) =
                    if side == LEFT { (sale, other.sale) } else { (other.sale, sale) };
                rows.add(row(Joined::Both(&left, &right)));
            }
            let place = kept[side].partition_point(|other| other.at <= at);
            kept[side].insert(place, Kept { at, sale, is_matched });
            chunk_keys.push(sale.key);
        }
        touched[side].push_back((watermarks[side] + BOUND, chunk_keys));
        let watermark = watermarks[LEFT].min(watermarks[RIGHT]);
        let has_expired = |at: i64| at + later[side] < watermark;
        while let Some((_, expired)) = touched[side].pop_front_if(|chunk| has_expired(chunk.0)) {
            for key in expired {
                let Entry::Occupied(mut kept) = keys.entry(key) else { continue };
                let events = &mut kept.get_mut()[side];
                if events.first().is_some_and(|first| has_expired(first.at)) {
                    for event in events.drain(..events.partition_point(|it| has_expired(it.at))) {
                        expire(side, event, &mut rows);
                    }
                }
                if kept.get().iter().all(SmallVec::is_empty) {
                    kept.remove();
                }
            }
        }
    }
    for (side, events) in keys.into_values().flat_map(|kept| kept.into_iter().enumerate()) {
        for event in events {
            expire(side, event, &mut rows);
        }
    }
    rows
}

fn looked_up(sale: &Sale, version: Option<&Sale>) -> [u64; 3] {
    row(version.map_or(Joined::Left(sale), |version| Joined::Both(sale, version)))
}

/// Every right event is a version.
fn as_of_join(input: &Input) -> Digest {
    joining(input, |job, left, right| {
        job.as_of_join("join", (left, key), Table::new(right, key), |sale, it| {
            [looked_up(sale, it)]
        })
        .0
    })
}

fn plain_as_of_join(input: &Input) -> Digest {
    plain_lookup(input, key, |_| true)
}

fn category(sale: &Sale) -> u32 {
    sale.key % 256
}

fn is_rare(sale: &Sale) -> bool {
    sale.value.is_multiple_of(100)
}

/// One right event in a hundred is a version, of at most 256 keys.
fn side_input(input: &Input) -> Digest {
    joining(input, |job, left, right| {
        let versions = job.flat_map("rare", right, |sale| is_rare(sale).then_some(*sale));
        let table = Table::new(&versions, category);
        job.side_input("look", (left, key), table, |sale, it| {
            [looked_up(sale, it.get(&category(sale)))]
        })
        .0
    })
}

fn plain_side_input(input: &Input) -> Digest {
    plain_lookup(input, category, is_rare)
}

/// A list for each millisecond, whose memory is used again.
struct Waiting<T> {
    start: i64,
    lists: VecDeque<Vec<T>>,
    spare: Vec<Vec<T>>,
}

impl<T> Waiting<T> {
    fn new() -> Self {
        Self { start: 0, lists: VecDeque::new(), spare: Vec::new() }
    }

    fn push(&mut self, at: i64, item: T) {
        let index = (at - self.start) as usize;
        while self.lists.len() <= index {
            self.lists.push_back(self.spare.pop().unwrap_or_default());
        }
        self.lists[index].push(item);
    }

    fn release(&mut self, watermark: i64, mut each: impl FnMut(i64, &mut [T])) {
        while self.start < watermark
            && let Some(mut list) = self.lists.pop_front()
        {
            each(self.start, &mut list);
            self.start += 1;
            list.clear();
            self.spare.push(list);
        }
    }
}

/// As in the job, an event waits only for the table's watermark. A key's old versions are freed when it
/// gets a new one.
fn plain_lookup(
    input: &Input,
    key: impl Fn(&Sale) -> u32,
    is_version: impl Fn(&Sale) -> bool,
) -> Digest {
    type Versions = HashMap<u32, SmallVec<[(i64, Sale); 1]>>;
    let (mut table, mut waiting, mut rows) =
        (Versions::default(), Waiting::new(), Digest::default());
    let mut look_up = |table: &Versions, at: i64, sales: &[Sale]| {
        for sale in sales {
            let versions = table.get(&key(sale)).map_or(&[][..], SmallVec::as_slice);
            let version = versions[..versions.partition_point(|it| it.0 <= at)].last();
            rows.add(looked_up(sale, version.map(|it| &it.1)));
        }
    };
    let mut watermarks = [i64::MIN; 2];
    for (side, chunk) in chunks(input) {
        let both_passed = watermarks[LEFT].min(watermarks[RIGHT]);
        for &(sale, at) in chunk {
            if at < watermarks[side] {
                continue;
            }
            watermarks[side] = watermarks[side].max(at - BOUND);
            if side == LEFT && at < watermarks[RIGHT] {
                look_up(&table, at, &[sale]);
            } else if side == LEFT {
                waiting.push(at, sale);
            } else if is_version(&sale) {
                let versions = table.entry(key(&sale)).or_default();
                if versions.get(1).is_some_and(|next| next.0 < both_passed) {
                    versions.drain(..versions.partition_point(|it| it.0 < both_passed) - 1);
                }
                versions.insert(versions.partition_point(|it| it.0 <= at), (at, sale));
            }
        }
        waiting.release(watermarks[RIGHT], |at, sales| look_up(&table, at, sales));
    }
    waiting.release(i64::MAX, |at, sales| look_up(&table, at, sales));
    rows
}

/// The sink numbers the events, so that the digest depends on their order.
fn sort(input: &Input) -> Digest {
    run(input, |job, left, right| {
        let ((sales, _), mut numbers) = (job.sort_by_time("sort", &left.union(right), |_| ()), 0..);
        digested(job, &sales, move |sale| {
            Some([sale.key.into(), sale.value.into(), numbers.next()?])
        })
    })
}

fn plain_sort(input: &Input) -> Digest {
    let (mut waiting, mut watermarks, mut rows) =
        (Waiting::new(), [i64::MIN; 2], Digest::default());
    let mut release = |_, sales: &mut [(usize, Sale)]| {
        sales.sort_by_key(|(side, _)| *side);
        for (_, sale) in sales {
            rows.add([sale.key.into(), sale.value.into(), rows.0]);
        }
    };
    for (side, chunk) in chunks(input) {
        for &(sale, at) in chunk {
            if at >= watermarks[side] {
                watermarks[side] = watermarks[side].max(at - BOUND);
                waiting.push(at, (side, sale));
            }
        }
        waiting.release(watermarks[LEFT].min(watermarks[RIGHT]), &mut release);
    }
    waiting.release(i64::MAX, &mut release);
    rows
}
