//! Output files, which no mistake may empty, share or show to others.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use waterline::Shutdown;
use waterline::executor::recovery::{Checkpoints, Staged, StagedFile};
use waterline::executor::{Job, JobError, Running};

use super::support::{Counted, Memory, crash, push, refusal, source};

const LOG: [(u32, i64, i64); 3] = [(0, 1, 1), (0, 2, 2), (0, 3, 3)];

/// Starts a job that writes the amount of each event to `output`.
fn start(mut job: Job, output: &Path) -> Result<(Counted, Running), JobError> {
    let (feed, items) = source(&mut job, "read");
    job.file_sink("write", &items, output, |item, out| write!(out, "{}", item.value().1));
    Ok((feed, job.start()?))
}

/// Publishes the first `events` of the log, each in a checkpoint of its own, and crashes.
fn publish(storage: &Memory, output: &Path, events: usize) {
    let (mut feed, running) = start(storage.job(1), output).unwrap();
    for count in 1..=events {
        push(&mut feed, &LOG[..count]).unwrap();
        running.handle().checkpoint().unwrap();
    }
    crash(running, feed);
}

fn finish((mut feed, running): (Counted, Running), output: &Path) -> String {
    push(&mut feed, &LOG).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    fs::read_to_string(output).unwrap()
}

#[track_caller]
fn assert_refused(job: Job, output: &Path, cause: &str) {
    let before = fs::read(output).unwrap();
    let error = start(job, output).map(drop).unwrap_err().to_string();
    assert!(error.contains(cause) && error.contains(output.to_str().unwrap()), "{error}");
    assert_eq!(fs::read(output).unwrap(), before);
}

#[test]
fn a_job_with_the_wrong_checkpoints_leaves_the_output_alone() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    let output = directory.path().join("out");
    publish(&storage, &output, 1);
    assert_refused(Memory::default().job(1), &output, "not empty");
    assert_eq!(finish(start(storage.job(1), &output).unwrap(), &output), "123");
}

#[test]
fn a_first_run_that_crashed_before_any_checkpoint_runs_again() {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("out");
    let mut crashed = StagedFile::new(&output);
    crashed.resume(None).and_then(|()| crashed.write_all(b"never published")).unwrap();
    crashed.prepare().unwrap();
    drop(crashed);
    assert_eq!(finish(start(Memory::default().job(1), &output).unwrap(), &output), "123");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_job_without_checkpoints_replaces_its_output() {
    let output = tempfile::NamedTempFile::new().unwrap();
    fs::write(&output, "of an earlier run").unwrap();
    assert_eq!(finish(start(Job::new(), output.path()).unwrap(), output.path()), "123");
}

#[cfg(unix)]
#[test]
fn a_second_job_is_refused_under_any_name_for_the_file() {
    let (directory, storage) = (tempfile::tempdir().unwrap(), Memory::default());
    let (output, link) = (directory.path().join("out"), directory.path().join("link"));
    publish(&storage, &output, 1);
    std::os::unix::fs::symlink(&output, &link).unwrap();
    let first = start(storage.job(1), &output).unwrap();
    for path in [&output, &link] {
        for second in [Job::new(), Memory::default().job(1), storage.job(1)] {
            assert_refused(second, path, "another job or sink");
        }
    }
    assert_eq!(finish(first, &output), "123");
}

#[test]
fn two_sinks_of_one_job_cannot_share_a_file() {
    let directory = tempfile::tempdir().unwrap();
    for mut job in [Job::new(), Memory::default().job(1)] {
        let (_feed, items) = source(&mut job, "read");
        for name in ["one", "other"] {
            job.file_sink(name, &items, directory.path().join("out"), |_, out| write!(out, "x"));
        }
        let error = refusal(job);
        assert!(error.contains("another job or sink") || cfg!(windows), "{error}");
    }
}

#[test]
fn other_text_of_the_same_length_is_refused() {
    // After the last checkpoint with output, or after a later one with none.
    for later_checkpoints in [0, 1] {
        let (output, storage) = (tempfile::NamedTempFile::new().unwrap(), Memory::default());
        publish(&storage, output.path(), 2);
        publish(&storage, output.path(), later_checkpoints);
        for other in ["x2", "1x"] {
            fs::write(&output, other).unwrap();
            assert_refused(storage.job(1), output.path(), "other bytes");
        }
        fs::write(&output, "12").unwrap();
        assert_eq!(finish(start(storage.job(1), output.path()).unwrap(), output.path()), "123");
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_is_changed_under_a_running_job_fails_it() {
    let overwrite = |path: &Path| {
        fs::write(path, "x").unwrap();
        // So that the test does not depend on how finely the file system tells time.
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    let remove = |path: &Path| fs::remove_file(path).unwrap();
    let replace = |path: &Path| fs::remove_file(path).and_then(|()| fs::write(path, "x")).unwrap();
    let extend = |path: &Path| fs::write(path, "1x").unwrap();
    let changes: [fn(&Path); 4] = [overwrite, remove, replace, extend];
    let causes = ["other bytes", "missing", "taken its place", "other bytes"];
    for (change, cause) in changes.into_iter().zip(causes) {
        let directory = tempfile::tempdir().unwrap();
        let output = directory.path().join("out");
        let (mut feed, running) = start(Memory::default().job(1), &output).unwrap();
        push(&mut feed, &LOG[..1]).unwrap();
        running.handle().checkpoint().unwrap();
        change(&output);
        let changed = fs::read(&output).ok();
        push(&mut feed, &LOG).unwrap();
        feed.close();
        let error = running.join(Shutdown::Wait).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(fs::read(&output).ok(), changed);
    }
}

#[cfg(unix)]
#[test]
fn staged_bytes_have_the_mode_of_the_output() {
    use std::os::unix::fs::PermissionsExt;

    for mode in [0o600, 0o640, 0o666] {
        let directory = tempfile::tempdir().unwrap();
        let output = directory.path().join("out");
        File::create(&output).unwrap().set_permissions(fs::Permissions::from_mode(mode)).unwrap();
        let mut file = StagedFile::new(&output);
        file.resume(None).and_then(|()| file.write_all(b"secret")).unwrap();
        for name in ["out", ".out.0.staged"] {
            let found = directory.path().join(name).metadata().unwrap().permissions().mode();
            assert_eq!(found & 0o777, mode, "{name}");
        }
    }
}

#[cfg(unix)]
#[test]
fn only_their_owner_can_read_checkpoints() {
    use std::os::unix::fs::PermissionsExt;

    let directory = tempfile::tempdir().unwrap();
    let (saved, output) = (directory.path().join("saved"), directory.path().join("out"));
    // A file that a crash has left must not pass its mode on.
    fs::create_dir(&saved).and_then(|()| fs::write(saved.join("waterline.tmp"), "")).unwrap();
    let job = Job::with_checkpoints(Checkpoints::open(&saved).unwrap());
    finish(start(job, &output).unwrap(), &output);
    let mode = |entry: fs::DirEntry| entry.metadata().unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(saved).unwrap().map(|entry| mode(entry.unwrap())).collect();
    assert_eq!(modes, [0o600; 3]);
}

/// `out` has "one", and "two three" is staged.
fn staged(directory: &Path) -> Staged {
    let mut file = StagedFile::new(directory.join("out"));
    file.resume(None).and_then(|()| file.write_all(b"one ")).unwrap();
    file.prepare().and_then(|first| file.publish(&first)).unwrap();
    file.write_all(b"two three").unwrap();
    let second = file.prepare().unwrap();
    file.write_all(b" unsaved").and_then(|()| file.prepare()).unwrap();
    assert_eq!(fs::read(directory.join("out")).unwrap(), b"one ");
    second
}

fn recover(directory: &Path, staged: &Staged) -> Result<(), String> {
    let mut file = StagedFile::new(directory.join("out"));
    file.publish(staged).and_then(|()| file.resume(Some(staged))).map_err(|it| it.to_string())
}

#[test]
fn an_append_that_was_cut_short_is_finished() {
    for left in ["one ", "one tw", "one two three", "one \0\0\0\0\0"] {
        let directory = tempfile::tempdir().unwrap();
        let (directory, staged) = (directory.path(), staged(directory.path()));
        fs::write(directory.join("out"), left).unwrap();
        fs::write(directory.join(".out.old.4.staged"), "of the file out.old").unwrap();
        recover(directory, &staged).and_then(|()| recover(directory, &staged)).unwrap();
        assert_eq!(fs::read(directory.join("out")).unwrap(), b"one two three");
        assert_eq!(fs::read_dir(directory).unwrap().count(), 2);
    }
}

#[test]
fn output_that_has_been_tampered_with_is_an_error_that_names_the_file() {
    let cases = [
        ("out", None, "out: it is missing"),
        ("out", Some("on"), "out: it has 2 bytes"),
        ("out", Some("one two three four"), "out: it has 18 bytes"),
        ("out", Some("One "), "out: it has other bytes"),
        ("out", Some("One two three"), "out: it has other bytes"),
        ("out", Some("one more"), "out: it has other bytes"),
        (".out.4.staged", None, "out: it has 4 bytes"),
        (".out.4.staged", Some("two thref"), ".out.4.staged: it is damaged"),
    ];
    for (name, content, message) in cases {
        let directory = tempfile::tempdir().unwrap();
        let (path, staged) = (directory.path().join(name), staged(directory.path()));
        content.map_or_else(|| fs::remove_file(&path), |it| fs::write(&path, it)).unwrap();
        let error = recover(directory.path(), &staged).unwrap_err();
        assert!(error.contains(message), "{error}");
        assert_eq!(fs::read_to_string(&path).ok().as_deref(), content);
    }
}
