//! Output files that roll.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use waterline::executor::recovery::{Checkpoints, Rolling, Staged, StagedFile, Storage};
use waterline::executor::{Job, JobError, Running};
use waterline::{ManualClock, Shutdown};

use super::support::{Counted, Memory, crash, source};
use crate::support::{ms, span};

/// Writes the numbers from 0 to `out.txt`, one on each line.
struct Numbers {
    feed: Counted,
    running: Running,
}

impl Numbers {
    fn start(
        mut job: Job,
        directory: &Path,
        rolling: Option<Rolling>,
        clock: &ManualClock,
    ) -> Result<Self, JobError> {
        let ((feed, items), path) = (source(&mut job, "read"), directory.join("out.txt"));
        match rolling {
            Some(rolling) => job.rolling_file_sink("write", &items, path, rolling, |item, out| {
                writeln!(out, "{}", item.value().1)
            }),
            None => job
                .file_sink("write", &items, path, |item, out| writeln!(out, "{}", item.value().1)),
        }
        Ok(Self { feed, running: job.start_with(|engine| Ok(engine.clock(clock.clone())))? })
    }

    fn by_size(job: Job, directory: &Path, bytes: u64) -> Result<Self, JobError> {
        let rolling = Some(Rolling::new().at_size(bytes));
        Self::start(job, directory, rolling, &ManualClock::new(ms(0)))
    }

    fn push_up_to(&mut self, end: usize) {
        for number in self.feed.position().unwrap_or(0)..end {
            self.feed.push_at((0, number as i64), ms(number as i64), number + 1).unwrap();
        }
    }

    fn publish_up_to(&mut self, end: usize) {
        self.push_up_to(end);
        self.running.handle().checkpoint().unwrap();
    }

    fn finish(mut self, end: usize) -> Result<(), JobError> {
        self.push_up_to(end);
        self.feed.close();
        self.running.join(Shutdown::Wait).map(drop)
    }

    fn crash(self) {
        crash(self.running, self.feed);
    }
}

/// The text of each file, by its name.
fn files(directory: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let read = |it: fs::DirEntry| {
        (it.file_name().into_string().unwrap(), fs::read_to_string(it.path()).unwrap())
    };
    entries.map(read).collect()
}

#[track_caller]
fn assert_files(directory: &Path, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|(name, text)| (name.to_string(), text.to_string()));
    assert_eq!(files(directory), expected.collect());
}

#[test]
fn a_file_is_finished_by_the_row_that_fills_it_and_each_has_the_header() {
    for job in [Job::new(), Memory::default().job(1)] {
        let directory = tempfile::tempdir().unwrap();
        let rolling = Some(Rolling::new().at_size(5).header("n\n"));
        let numbers = Numbers::start(job, directory.path(), rolling, &ManualClock::new(ms(0)));
        numbers.unwrap().finish(5).unwrap();
        assert_files(
            directory.path(),
            &[
                ("out.000001.txt", "n\n0\n1\n"),
                ("out.000002.txt", "n\n2\n3\n"),
                ("out.000003.txt", "n\n4\n"),
                ("out.txt", ""),
            ],
        );
    }
}

#[test]
fn a_job_without_checkpoints_shows_each_file_as_it_is_finished() {
    let directory = tempfile::tempdir().unwrap();
    let mut numbers = Numbers::by_size(Job::new(), directory.path(), 4).unwrap();
    numbers.push_up_to(2);
    numbers.running.handle().settle().unwrap();
    assert_files(directory.path(), &[("out.000001.txt", "0\n1\n"), ("out.txt", "")]);
}

#[test]
fn age_counts_from_the_first_row_and_through_restarts_and_no_file_is_empty() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    let (directory, clock) = (directory.path(), ManualClock::new(ms(0)));
    let start = || {
        let job = Job::with_checkpoints(storage.open().only_on_request());
        Numbers::start(job, directory, Some(Rolling::new().every(span(1000))), &clock).unwrap()
    };
    let mut numbers = start();
    clock.set(ms(5000));
    numbers.publish_up_to(1);
    numbers.crash();

    clock.set(ms(5999));
    let mut numbers = start();
    numbers.publish_up_to(2);
    assert_files(directory, &[("out.txt", "0\n1\n")]);
    for now in [6000, 60_000] {
        clock.set(ms(now));
        numbers.publish_up_to(2);
        assert_files(directory, &[("out.000001.txt", "0\n1\n"), ("out.txt", "")]);
    }

    // A row that comes after a file's time is up goes to the next, even before a checkpoint.
    numbers.publish_up_to(3);
    clock.set(ms(61_000));
    numbers.publish_up_to(4);
    assert_eq!(files(directory)["out.000002.txt"], "2\n");

    // The clock is set back, and the file's age counts from then.
    for now in [0, 1000] {
        clock.set(ms(now));
        numbers.publish_up_to(4);
    }
    assert_eq!(files(directory)["out.000003.txt"], "3\n");
}

#[test]
fn rolling_may_be_turned_on_and_off_between_runs() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    let (directory, clock) = (directory.path(), ManualClock::new(ms(0)));
    for (end, size) in [(3, None), (4, Some(4)), (7, None), (7, Some(4))] {
        let rolling = size.map(|size| Rolling::new().at_size(size));
        let mut numbers = Numbers::start(storage.job(1), directory, rolling, &clock).unwrap();
        numbers.publish_up_to(end);
        numbers.crash();
    }
    assert_files(
        directory,
        &[("out.000001.txt", "0\n1\n2\n"), ("out.000002.txt", "3\n4\n5\n6\n"), ("out.txt", "")],
    );
}

#[test]
fn no_finished_file_is_overwritten() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    let directory = directory.path();
    let mut numbers = Numbers::by_size(storage.job(1), directory, 4).unwrap();
    numbers.publish_up_to(2);
    numbers.crash();
    for other in [Job::new(), Memory::default().job(1)] {
        let error = Numbers::by_size(other, directory, 4).map(drop).unwrap_err().to_string();
        assert!(error.contains("an earlier run has finished") && error.contains("out.000001.txt"));
    }

    let intruder = directory.join("out.000002.txt");
    fs::write(&intruder, "mine").unwrap();
    let error = Numbers::by_size(storage.job(1), directory, 4).unwrap().finish(4).unwrap_err();
    assert!(error.to_string().contains("out.000002.txt, which is there already"), "{error}");
    assert_eq!(fs::read_to_string(&intruder).unwrap(), "mine");

    fs::remove_file(&intruder).unwrap();
    Numbers::by_size(storage.job(1), directory, 4).unwrap().finish(4).unwrap();
    assert_eq!(fs::read_to_string(&intruder).unwrap(), "2\n3\n");
}

#[test]
fn a_finished_job_runs_again_when_all_its_files_are_gone() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    Numbers::by_size(storage.job(1), directory.path(), 4).unwrap().finish(3).unwrap();
    for name in files(directory.path()).keys() {
        fs::remove_file(directory.path().join(name)).unwrap();
    }
    Numbers::by_size(storage.job(1), directory.path(), 4).unwrap().finish(3).unwrap();
    assert_files(directory.path(), &[("out.txt", "")]);
}

#[cfg(unix)]
#[test]
fn each_new_file_has_the_mode_and_the_lock_of_the_one_before() {
    use std::os::unix::fs::PermissionsExt;

    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("out.txt");
    fs::File::create(&output).unwrap().set_permissions(fs::Permissions::from_mode(0o640)).unwrap();
    let mut numbers = Numbers::by_size(Memory::default().job(1), directory.path(), 4).unwrap();
    numbers.publish_up_to(5);
    assert_eq!(output.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let error = StagedFile::new(&output).replacing().resume(None).unwrap_err();
    assert!(error.to_string().contains("another job or sink"), "{error}");
}

/// Two values that are yet to be published. The second finishes the first file, and begins another.
fn prepared(directory: &Path) -> [Staged; 2] {
    let mut file = StagedFile::new(directory.join("out"));
    file.resume(None).and_then(|()| file.write_all(b"a")).unwrap();
    let first = file.prepare().unwrap();
    file.write_all(b"b").and_then(|()| file.roll()).and_then(|()| file.write_all(b"c")).unwrap();
    let second = file.prepare().unwrap();
    file.write_all(b"never").and_then(|()| file.roll()).and_then(|()| file.prepare()).unwrap();
    [first, second]
}

#[test]
fn a_roll_that_was_cut_short_at_any_step_is_finished_once() {
    let steps: [fn(&Path) -> io::Result<()>; 8] = [
        |at| fs::write(at.join("out"), "a"),
        |at| fs::remove_file(at.join(".out.0.staged")),
        |at| fs::write(at.join("out"), "ab"),
        |at| fs::remove_file(at.join(".out.1.staged")),
        |at| fs::rename(at.join("out"), at.join("out.000001")),
        |at| fs::rename(at.join(".out.1-next.staged"), at.join("out")),
        |at| fs::write(at.join("out"), "c"),
        |at| fs::remove_file(at.join(".out.1-0.staged")),
    ];
    for done in 0..=steps.len() {
        let directory = tempfile::tempdir().unwrap();
        let (directory, staged) = (directory.path(), prepared(directory.path()));
        steps[..done].iter().try_for_each(|step| step(directory)).unwrap();
        let mut taken = Vec::new();
        for _ in 0..2 {
            taken.extend(take_finished(directory));
            let mut file = StagedFile::new(directory.join("out"));
            staged.iter().try_for_each(|staged| file.publish(staged)).unwrap();
            file.resume(staged.last()).unwrap();
        }
        assert_eq!(taken, [("out.000001".into(), "ab".into())], "after {done} steps");
        assert_files(directory, &[("out", "c")]);
    }
}

#[test]
fn an_empty_output_that_was_made_between_a_rolls_two_renames_is_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, staged) = (directory.path(), prepared(directory.path()));
    fs::write(directory.join("out.000001"), "ab").unwrap();
    for stage in [".out.0.staged", ".out.1.staged"] {
        fs::remove_file(directory.join(stage)).unwrap();
    }
    let mut file = StagedFile::new(directory.join("out"));
    staged.iter().try_for_each(|staged| file.publish(staged)).unwrap();
    file.resume(staged.last()).unwrap();
    assert_files(directory, &[("out", "c"), ("out.000001", "ab")]);
}

/// Removes the numbered files, and returns their names and text.
fn take_finished(directory: &Path) -> Vec<(String, String)> {
    let mut finished = files(directory);
    finished.retain(|name, _| name.starts_with("out.0"));
    finished.keys().try_for_each(|name| fs::remove_file(directory.join(name))).unwrap();
    finished.into_iter().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Manifest {
    Stored,
    Lost,
    /// The checkpoint is complete, and its job does not know it. So nothing is published.
    StoredUnknowingly,
}

#[derive(Clone)]
struct Unreliable<S>(S, Arc<Mutex<Manifest>>);

impl<S: Storage> Storage for Unreliable<S> {
    fn read(&mut self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(name)
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let fate = if name == "manifest" { *self.1.lock().unwrap() } else { Manifest::Stored };
        if fate != Manifest::Lost {
            self.0.write(name, bytes)?;
        }
        if fate == Manifest::Stored { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn list(&mut self) -> io::Result<Vec<String>> {
        self.0.list()
    }
}

#[test]
fn each_row_is_in_one_file_through_crashes_and_failed_checkpoints_while_files_are_taken_away() {
    for seed in 0..12 {
        let (mut random, directory) =
            (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let storage = Unreliable(Memory::default(), Arc::new(Mutex::new(Manifest::Stored)));
        let start = |size| {
            *storage.1.lock().unwrap() = Manifest::Stored;
            let checkpoints = Checkpoints::in_storage(storage.clone()).unwrap();
            let job = Job::with_checkpoints(checkpoints.tolerable_failures(99));
            Numbers::by_size(job, directory.path(), size).unwrap()
        };
        let (mut end, mut taken) = (0, Vec::new());
        for _ in 0..5 {
            let mut numbers = start(random.u64(1..30));
            for _ in 0..random.u32(..4) {
                end += random.usize(..8);
                numbers.push_up_to(end);
                let fates = [Manifest::Stored, Manifest::Lost, Manifest::StoredUnknowingly];
                let fate = random.choice(fates).unwrap();
                *storage.1.lock().unwrap() = fate;
                assert_eq!(numbers.running.handle().checkpoint().is_ok(), fate == Manifest::Stored);
                if random.bool() {
                    taken.extend(take_finished(directory.path()));
                }
            }
            numbers.push_up_to(end + 3);
            numbers.running.handle().settle().unwrap();
            numbers.crash();
            end += 3;
        }
        start(10).finish(end).unwrap();
        taken.extend(take_finished(directory.path()));

        assert_files(directory.path(), &[("out.txt", "")]);
        for ((name, text), number) in taken.iter().zip(1..) {
            assert_eq!(*name, format!("out.{number:06}.txt"), "seed {seed}");
            assert!(text.ends_with('\n'), "seed {seed}");
        }
        let rows = taken.iter().flat_map(|(_, text)| text.lines()).map(|row| row.parse().unwrap());
        assert_eq!(rows.collect::<Vec<usize>>(), Vec::from_iter(0..end), "seed {seed}");
    }
}

/// It was stored after the rows up to 2 had been published, with those up to 6 still to be.
#[test]
fn a_stored_checkpoint_publishes_its_rolls_and_goes_on() {
    let (state, directory) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/jobs/v2-rolling");
    for (folder, copy) in [("state", &state), ("output", &directory)] {
        for entry in fs::read_dir(stored.join(folder)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
    }
    let job = Job::with_checkpoints(Checkpoints::open(state.path()).unwrap());
    let numbers = Numbers::by_size(job, directory.path(), 4).unwrap();
    assert_eq!(numbers.feed.position(), Some(7));
    numbers.finish(8).unwrap();
    let texts: Vec<_> = files(directory.path()).into_values().collect();
    assert_eq!(texts, ["0\n1\n", "2\n3\n", "4\n5\n", "6\n7\n", ""]);
}
