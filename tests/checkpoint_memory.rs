//! A checkpoint takes no more memory than the state that it saves. The heap is the whole program's,
//! so this is apart from the other tests.

#![cfg(feature = "recovery")]

#[path = "../benches/support/heap.rs"]
mod heap;

use std::path::Path;
use std::thread;

use waterline::Timestamp;
use waterline::executor::recovery::Checkpoints;
use waterline::executor::{BoxError, Context, Event, Feed, Job, Running, SourceOptions, Transform};
use waterline::source::BoundedOutOfOrderness;

const MB: isize = 1 << 20;
const KEYS: u32 = 10_000;
const BYTES_A_KEY: usize = 10_000;
/// For the buffers of each shard, which do not grow with the state.
const SLACK: isize = 2 * MB;

/// Its state takes as much room in a checkpoint as in memory.
struct Hoard;

impl Transform for Hoard {
    type Key = u32;
    type Input = u32;
    type Output = ();
    type State = String;

    fn key(&self, key: &u32) -> u32 {
        *key
    }

    fn on_event(
        &self,
        _: &Event<u32>,
        state: &mut Option<String>,
        _: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        *state = Some("x".repeat(BYTES_A_KEY));
        Ok(())
    }
}

fn start(directory: &Path) -> (Feed<u32, BoundedOutOfOrderness, u32>, Running) {
    let checkpoints = Checkpoints::open(directory).unwrap().only_on_request();
    let mut job = Job::with_checkpoints(checkpoints).threads(2);
    let generator = BoundedOutOfOrderness::ascending();
    let (feed, keys) = job.saved_source("read", generator, SourceOptions::new());
    job.saved_transform("hoard", &keys, Hoard);
    (feed, job.start().unwrap())
}

/// The most that is seen on the heap while `action` runs.
fn peak<T: Send>(action: impl FnOnce() -> T + Send) -> (T, isize) {
    thread::scope(|scope| {
        let (action, mut peak) = (scope.spawn(action), 0);
        while !action.is_finished() {
            peak = peak.max(heap::live_bytes());
            thread::yield_now();
        }
        (action.join().unwrap(), peak)
    })
}

#[test]
fn saving_and_restoring_take_twice_the_state_at_most() {
    let (directory, before) = (tempfile::tempdir().unwrap(), heap::live_bytes());
    let (mut feed, running) = start(directory.path());
    for key in 0..KEYS {
        feed.push_at(key, Timestamp::from_millis(0), key + 1).unwrap();
    }
    running.handle().settle().unwrap();
    let state = heap::live_bytes() - before;
    assert!(state > KEYS as isize * BYTES_A_KEY as isize);

    let (_, saving) = peak(|| running.handle().checkpoint().unwrap());
    drop((running, feed));
    let ((feed, _running), restoring) = peak(|| start(directory.path()));
    assert_eq!(feed.position(), Some(KEYS));

    let [saving, restoring] = [saving - before, restoring - before];
    println!("{} MB of state, {} saving, {} restoring", state / MB, saving / MB, restoring / MB);
    assert!(saving > state + state / 2, "the peak was missed");
    assert!(saving <= 2 * state + SLACK && restoring <= 2 * state + SLACK);
}
