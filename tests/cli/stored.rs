//! Checkpoints that were stored by each version of the command, which must go on exactly.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use crate::support::{Folder, assert_has, flights};

const SAVED: &str = "--output out --late late --checkpoint-dir saved --checkpoint-every 1ms";
const HOURS: &str = "run log --time t --sum n --window tumbling:1h --out-of-orderness 1m";

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/checkpoints").join(name)
}

fn unzip(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let copy = to.join(path.file_stem().unwrap());
        if path.is_dir() {
            unzip(&path, &copy);
        } else {
            let mut unzipped = GzDecoder::new(File::open(&path).unwrap());
            io::copy(&mut unzipped, &mut File::create(copy).unwrap()).unwrap();
        }
    }
}

/// A run that was stopped, and in `whole-*` what its version wrote when it was not. After the stop,
/// its log has one time that is 18 years ahead.
fn stopped(name: &str) -> Folder {
    let folder = Folder::with_log("");
    unzip(&stored(name), &folder.path(""));
    folder
}

fn assert_goes_on(name: &str, job: &str) {
    let folder = stopped(name);
    let read = |name: &str| fs::read(folder.path(name)).unwrap();
    // The second run opens a checkpoint that the first has written.
    for start in ["Going on", "already finished"] {
        let outcome = folder.run(&format!("{job} {SAVED}")).succeeds();
        assert_has(&outcome.stderr, &[start, &folder.read("whole-summary")]);
        assert!(read("out") == read("whole-out") && read("late") == read("whole-late"), "{name}");
    }
}

#[test]
fn version_1_keeps_its_guesses_at_the_encoding() {
    assert_goes_on("command-v1-windows-1252", &format!("{HOURS} --key Größe"));
    assert_goes_on("command-v1-undecided", &format!("{HOURS} --key k"));
    assert_goes_on("command-v1-utf-16", &format!("{HOURS} --key k"));
}

#[test]
fn version_1_keeps_the_guard_that_it_was_given() {
    assert_goes_on("command-v1-max-jump", &format!("{HOURS} --key k --max-jump 24h"));
}

#[test]
fn version_1_goes_on_with_sessions_and_partitions() {
    let folder = Folder::with_log(flights("flights-week"));
    fs::create_dir(folder.path("saved")).unwrap();
    for entry in fs::read_dir(stored("command-v1")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let place = if ["out", "late"].contains(&&*name) { name } else { format!("saved/{name}") };
        folder.write(&place, fs::read(entry.path()).unwrap());
    }
    let job = "run log --time scheduled --key carrier --sum distance --out-of-orderness 15m \
               --window session:20m --allowed-lateness 1h --changes --mean distance \
               --partition-by origin";
    let whole = folder.run(&format!("{job} --late whole-late")).succeeds();
    assert_has(
        &folder.run(&format!("{job} {SAVED}")).succeeds().stderr,
        &["Going on", &whole.stderr],
    );
    assert!(folder.read("out") == whole.stdout && folder.read("late") == folder.read("whole-late"));
}

#[test]
fn version_1_can_be_given_a_guard_and_then_keeps_it() {
    let (folder, job) = (stopped("command-v1-utf-16"), format!("{HOURS} --key k {SAVED}"));
    let outcome = folder.run(&format!("{job} --max-jump 30d")).succeeds();
    assert_has(&outcome.stderr, &["Going on", "dropped 92 ", "1 outlier"]);
    folder.run(&job).refuses(&["was made with `--max-jump 30d`"]);
    stopped("command-v1-max-jump").run(&job).refuses(&["was made with `--max-jump 24h`"]);
}

#[test]
fn version_2_goes_on_under_the_default_guard() {
    let sessions = HOURS.replace("tumbling:1h", "session:1m");
    let job = format!("{sessions} --key k --mean n --allowed-lateness 10m --changes");
    assert_goes_on("command-v2-sessions", &job);
}
