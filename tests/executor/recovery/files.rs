//! What is on the disk, whole or not.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use waterline::executor::recovery::{CheckpointError, Checkpoints};
use waterline::executor::{Job, Running};
use waterline::window::{Sessions, Trigger, Windowing};
use waterline::{Shutdown, Timer};

use super::support::{Counted, Memory, crash, push, rows, source};
use crate::support::{Call, Item, Script, Total, Totals, ms, span, start_at};

const LOG: [(u32, i64, i64); 7] =
    [(1, 1, 1), (2, 2, 12), (1, 3, 14), (3, 4, 2), (1, 5, 15), (2, 6, 18), (3, 7, 40)];

/// Every kind of step and of state, into one file.
fn everything(mut job: Job, output: &Path) -> (Counted, Running) {
    let (feed, items) = source(&mut job, "read");
    let plain = rows(&mut job, "plain", &items);
    let early = Trigger::at_watermark().early(Trigger::count(2));
    let sessions = Windowing::new(Sessions::new(span(5)).unwrap(), Totals).with_trigger(early);
    let (sessions, _) = job.saved_window("sessions", &items, |item| item.0, sessions.unwrap());
    let side = (&items, |item: &Item| item.0);
    let (pairs, ..) =
        job.saved_interval_join("join", side, side, span(0), span(6), |a, b| 10 * a.1 + b.1);
    let script = Script::new(|call, state, cx| {
        match call {
            Call::Event(event) if event.value().1 == 2 && state.is_none() => cx.defer(),
            Call::Event(event) => {
                *state.get_or_insert(0) += event.value().1;
                cx.hold(event.at());
                cx.set_timer(Timer::event(ms(50)).with_id(3));
            }
            Call::Timer(timer) => {
                cx.emit(100 * i64::from(timer.id()) + state.take().unwrap(), timer.at());
                cx.release_hold();
            }
        }
        Ok(())
    });
    let sums = job.saved_transform("script", &items, script);
    let lines = [
        job.map("plain lines", &plain, |row| format!("plain {row:?}")),
        job.map("session lines", &sessions, |it: &Total| format!("session {:?}", it.accumulator)),
        job.map("pair lines", &pairs, |pair| format!("pair {pair}")),
        job.map("sum lines", &sums, |sum| format!("sum {sum}")),
    ];
    let lines = lines.into_iter().reduce(|a, b| a.union(&b)).unwrap();
    job.file_sink("write", &lines, output, |line, out| writeln!(out, "{}", line.value()));
    (feed, start_at(job, 0).0)
}

/// The sorted output of the whole log, and how many events the plain windows dropped.
fn finish(job: Job, output: &Path) -> (Vec<String>, u64) {
    let (mut feed, running) = everything(job, output);
    push(&mut feed, &LOG).unwrap();
    feed.close();
    let dropped = running.join(Shutdown::Wait).unwrap().counter("plain", "dropped");
    let mut lines: Vec<_> = fs::read_to_string(output).unwrap().lines().map(String::from).collect();
    lines.sort();
    (lines, dropped)
}

/// Leaves a checkpoint of the first five events, and the output so far in `out`.
fn interrupted(directory: &Path) {
    let job = Job::with_checkpoints(Checkpoints::open(directory).unwrap().note("five")).threads(2);
    let (mut feed, running) = everything(job, &directory.join("out"));
    push(&mut feed, &LOG[..5]).unwrap();
    running.handle().checkpoint().unwrap();
    crash(running, feed);
}

fn assert_goes_on(directory: &Path) {
    let checkpoints = Checkpoints::open(directory).unwrap();
    assert_eq!(checkpoints.newest().map(|it| (it.number(), it.note())), Some((1, "five")));
    let restored = finish(Job::with_checkpoints(checkpoints).threads(3), &directory.join("out"));
    let uninterrupted = finish(Job::new(), &directory.join("uninterrupted"));
    assert!(uninterrupted.0.len() > 20 && uninterrupted.1 == 1, "{uninterrupted:?}");
    assert_eq!(restored, uninterrupted);
}

#[test]
fn the_stored_checkpoint_of_version_1_is_restored() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["manifest", "checkpoint-1", "out"] {
        let path = format!("{}/tests/data/jobs/v1/{name}.gz", env!("CARGO_MANIFEST_DIR"));
        let mut bytes = Vec::new();
        GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    assert_goes_on(directory.path());
}

#[test]
fn a_write_that_was_cut_short_is_passed_over_and_removed() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    interrupted(directory.path());
    let whole = fs::read(path("checkpoint-1")).unwrap();
    for torn in ["waterline.tmp", "checkpoint-2", "checkpoint-3", "checkpoint-notes"] {
        fs::write(path(torn), &whole[..whole.len() / 2]).unwrap();
    }
    assert_goes_on(directory.path());
    let left =
        ["waterline.tmp", "checkpoint-1", "checkpoint-2", "checkpoint-3", "checkpoint-notes"];
    assert_eq!(left.map(|name| path(name).exists()), [false, false, true, false, true]);
}

#[test]
fn any_damage_to_a_complete_checkpoint_is_an_error_that_names_the_file() {
    let directory = tempfile::tempdir().unwrap();
    interrupted(directory.path());
    for name in ["manifest", "checkpoint-1"] {
        let path = directory.path().canonicalize().unwrap().join(name);
        let whole = fs::read(&path).unwrap();
        let is_refused = || match Checkpoints::open(directory.path()) {
            Err(CheckpointError::Damaged { file, .. }) => Path::new(&file) == path,
            _ => false,
        };
        for place in (0..whole.len()).step_by(1 + whole.len() / 100) {
            let mut flipped = whole.clone();
            flipped[place] ^= 1 << (place % 8);
            for damaged in [&flipped, &whole[..place]] {
                fs::write(&path, damaged).unwrap();
                assert!(is_refused(), "{name} at {place}");
            }
        }
        fs::remove_file(&path).unwrap();
        assert!(is_refused());
        fs::write(&path, whole).unwrap();
    }
    assert_goes_on(directory.path());
}

#[test]
fn a_later_version_is_refused_as_that() {
    let (storage, mut manifest) = (Memory::default(), b"waterline\n\x03\0\0\0\x01".to_vec());
    let mut checksum = flate2::Crc::new();
    checksum.update(&manifest);
    manifest.extend(checksum.sum().to_le_bytes());
    storage.0.lock().unwrap().insert("manifest".into(), manifest);
    let refusal = Checkpoints::in_storage(storage);
    assert!(matches!(refusal, Err(CheckpointError::Newer { version: 3, .. })), "{refusal:?}");
}

#[test]
fn a_directory_is_locked_until_its_job_has_been_joined() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Checkpoints::open(directory.path());
    let running = Job::with_checkpoints(open().unwrap()).start().unwrap();
    running.handle().abort();
    assert!(matches!(open(), Err(CheckpointError::InUse { .. })));
    drop(running);
    assert!(open().is_ok());
}
