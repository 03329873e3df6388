//! `--checkpoint-dir`, with processes that are really killed.

use std::fs;
use std::process::Stdio;

use crate::support::{Folder, Started, assert_has, flights, gzip, wait_until};

const JOB: &str = "--time scheduled --key carrier --sum distance --out-of-orderness 15m";
const HOURS: &str = "--window tumbling:1h --format csv";
const SAVED: &str = "--output out --late late --checkpoint-dir saved --checkpoint-every 1ms";

fn length(folder: &Folder, name: &str) -> u64 {
    fs::metadata(folder.path(name)).map_or(0, |file| file.len())
}

/// Starts the command, and returns once it has added to its output or has ended.
fn under_way<'a>(folder: &'a Folder, arguments: &str) -> Started<'a> {
    let (before, mut run) = (length(folder, "out"), folder.start(arguments, Stdio::null()));
    wait_until("the output grows", || {
        length(folder, "out") > before || run.child.try_wait().unwrap().is_some()
    });
    run
}

/// Calls `attempt` from scratch until it has stopped a run in the middle. A run may get to its end
/// while the test is waiting for a core.
fn until_stopped(folder: &Folder, mut attempt: impl FnMut() -> bool) {
    wait_until("a run is stopped in the middle", || {
        let _ = fs::remove_dir_all(folder.path("saved"));
        ["out", "late"].into_iter().for_each(|name| folder.write(name, ""));
        attempt()
    });
}

/// Kills the run again and again, on changing numbers of threads, until it gets to its end.
fn survives(folder: &Folder, job: &str) {
    let whole = folder.run(&format!("run {job} --output whole --late whole-late")).succeeds();
    let read = |names: [&str; 2]| names.map(|name| fs::read(folder.path(name)).unwrap());
    let (expected, mut random) = (read(["whole", "whole-late"]), fastrand::Rng::with_seed(7));
    until_stopped(folder, || {
        let mut resumed = false;
        loop {
            let arguments = format!("run {job} {SAVED} --threads {}", random.usize(1..6));
            let mut run = under_way(folder, &arguments);
            // So that the kill falls on any step of a checkpoint.
            (0..random.u32(..2000)).for_each(|_| _ = length(folder, "out"));
            run.child.kill().unwrap();
            let (outcome, written) = (run.ends(), read(["out", "late"]));
            resumed |= outcome.stderr.starts_with("Going on from checkpoint");
            assert!(expected.iter().zip(&written).all(|(whole, part)| whole.starts_with(part)));
            if outcome.code.is_some() {
                assert!(outcome.succeeds().stderr.ends_with(&whole.stderr), "{job}");
                assert!(written == expected, "{job}");
                return resumed;
            }
        }
    });
}

/// The week, and again in later years, so that a run is long enough to be killed.
fn years() -> String {
    let week = flights("flights-week");
    let (header, rows) = week.split_once('\n').unwrap();
    (2013..2016)
        .fold(format!("{header}\n"), |log, year| log + &rows.replace("2013-", &format!("{year}-")))
}

#[test]
fn each_kind_of_window_survives_being_killed() {
    for flags in [
        HOURS,
        "--window sliding:5h/30m --format jsonl --min distance --mean distance",
        "--window session:20m --allowed-lateness 1h --changes",
        "--window calendar:day --timezone America/New_York --partition-by origin --max-jump 1d",
    ] {
        survives(&Folder::with_log(years()), &format!("log {JOB} {flags}"));
    }
}

#[test]
fn what_was_learnt_of_a_log_survives() {
    // Only the first row shows the order of dates and the decimal mark.
    let row = |n: u32| {
        let (minute, amount) = (
            n.saturating_sub(n * 7919 % 90),
            ["1,234", "", "oops"][(n % 50).saturating_sub(47) as usize],
        );
        format!(
            "{:02}/02/2024 {}:{:02};\"k\r\n{}\";{amount}\r\n",
            1 + minute / 1440,
            minute / 60 % 24,
            minute % 60,
            "é".repeat(n as usize / 900)
        )
    };
    let log = format!(
        "A title\r\nt;k;n\r\n31/01/2024 0:00;a;0,5\r\n{}",
        (0..15_000).map(row).collect::<String>()
    );
    let utf16: Vec<_> =
        format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<_> = log.chars().map(|c| c as u8).collect();
    for bytes in [windows_1252, gzip(log.as_bytes()), utf16] {
        let job =
            "log --time t --key k --sum n --window tumbling:30m --adaptive 20% --skip-bad-rows";
        survives(&Folder::with_log(bytes), job);
    }
}

#[test]
fn several_files_survive_though_one_has_ended() {
    let folder = Folder::with_log("");
    for (name, step, count) in [("a", 7, 9000), ("b", 5, 100), ("c", 9, 9000)] {
        let row = |n: u64| {
            format!("{{\"T\":{},\"k\":{}}}\n", 1_700_000_000 + n * step - n * 7919 % 200, n % 3)
        };
        folder.write(name, (0..count).map(row).collect::<String>());
    }
    survives(&folder, "a b c --time t --key k --window tumbling:1m --out-of-orderness 10s");
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_a_checkpoint_and_a_second_process_is_refused() {
    let folder =
        Folder::with_log(years() + &years().replace(",201", ",202").replace("\n201", "\n202"));
    let (job, whole) =
        (format!("run log {JOB} {HOURS} {SAVED}"), folder.run(&format!("run log {JOB} {HOURS}")));
    until_stopped(&folder, || {
        let mut run = under_way(&folder, &job);
        if run.child.try_wait().unwrap().is_some() {
            return false;
        }
        run.signal(libc::SIGSTOP);
        let second = folder.run(&job);
        run.signal(libc::SIGINT);
        run.signal(libc::SIGCONT);
        let interrupted = run.ends().code == Some(130);
        interrupted.then(|| second.refuses(&["saved is in use"])).is_some()
    });
    assert_has(
        &folder.run(&job.replace("1ms", "1h")).succeeds().stderr,
        &["Going on", &whole.stderr],
    );
    assert!(folder.read("out") == whole.stdout);
}

#[cfg(target_os = "linux")]
#[test]
fn a_plain_file_is_not_read_again() {
    let folder = Folder::with_log(years());
    // A shell's count of bytes includes those of the children that it has waited for.
    let line = format!("\"$0\" run log {JOB} {HOURS} {SAVED} && cat /proc/$$/io");
    let [first, again] = [(); 2].map(|()| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_waterline")]).current_dir(folder.path(""));
        let counts = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    });
    assert!(
        again < length(&folder, "log") / 2 && first > length(&folder, "log"),
        "{first}, {again}"
    );
}

#[test]
fn a_finished_run_changes_nothing_and_another_job_is_refused() {
    let log = "scheduled,carrier,distance\n2013-01-02,a,1\n2013-01-01,b,2\n";
    let (folder, job) = (Folder::with_log(log), format!("run log {JOB} {HOURS} {SAVED}"));
    let first = folder.run(&job).succeeds();
    let files = || {
        let saved = fs::read_dir(folder.path("saved")).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> =
            saved.chain(["out", "late"].map(|name| folder.path(name))).collect();
        paths.sort();
        paths
            .into_iter()
            .map(|it| (fs::read(&it).unwrap(), it.metadata().unwrap().modified().unwrap(), it))
            .collect::<Vec<_>>()
    };
    let before = files();
    folder.write("copy", log);
    for again in [format!("{job} --threads 3"), job.replace("log", "copy")] {
        assert_has(&folder.run(&again).succeeds().stderr, &["already finished", &first.stderr]);
    }

    folder
        .run(&job.replace("15m", "20m"))
        .refuses(&["`--out-of-orderness 15m`", "`--out-of-orderness 20m`"]);
    folder.run(&format!("{job} --changes")).refuses(&["no `--changes`"]);
    folder.run(&job.replace(" --late late", "")).refuses(&["`--late late`"]);
    folder.run(&job.replace("log", "log copy")).refuses(&["one file", "`log copy`"]);
    for other in [log.replace(",b,", ",c,"), format!("{log}2013-01-03,a,1\n")] {
        folder.write("other", other);
        folder.run(&job.replace("log", "other")).refuses(&["different input than other"]);
    }
    assert!(files() == before);

    fs::remove_file(folder.path("out")).unwrap();
    let outcome = folder.run(&job);
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("out: it has 0 bytes"),
        "{outcome:?}"
    );
    folder.write("saved/manifest", "damaged");
    folder.run(&job).refuses(&["manifest"]);
}

#[test]
fn a_compressed_log_that_ends_before_its_saved_place_is_refused() {
    let log = flights("flights-week");
    let (folder, job) =
        (Folder::with_log(gzip(log.as_bytes())), format!("run log {JOB} {HOURS} {SAVED}"));
    folder.run(&job).succeeds();
    let (before, written) = (fs::metadata(folder.path("log")).unwrap(), folder.read("out"));

    // With the same length and time, the checksum is not looked at. Zeros after gzip are padding.
    folder.write("log", gzip(&log.as_bytes()[..1000]));
    let file = fs::File::options().write(true).open(folder.path("log")).unwrap();
    file.set_len(before.len()).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
    folder.run(&job).refuses(&["cannot read log: it ends before", "empty `--checkpoint-dir`"]);
    assert!(folder.read("out") == written);
}

#[test]
fn what_cannot_be_resumed_is_refused_with_the_reason() {
    let (folder, job) = (
        Folder::with_log("scheduled,carrier,distance\n"),
        format!("run log {JOB} {HOURS} {SAVED}"),
    );
    let cases = [
        (job.replace("log", "-"), "standard input: only a regular file"),
        (format!("{job} --cluster 127.0.0.1:2101 --process 0"), "`--cluster`: its processes"),
        (format!("{job} --plot p.svg"), "`--plot`: a picture"),
        (format!("{job} --trace t"), "`--trace`: a recording"),
        (format!("{job} --early 1s"), "`--early`: its rows depend on the clock"),
        (format!("{job} --max-skew 1s"), "`--max-skew`: it judges"),
        (format!("{job} --idle-timeout 1s"), "`--idle-timeout` on a file"),
        (job.replace("--output out", ""), "--output"),
        (job.replace("--checkpoint-dir saved", ""), "--checkpoint-dir"),
    ];
    for (command, reason) in cases {
        folder.run(&command).refuses(&[reason]);
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1, "{command}");
    }
}

#[test]
fn a_checkpoint_of_the_first_layout_still_resumes() {
    let folder = Folder::with_log(flights("flights-week"));
    let stored = format!("{}/tests/data/checkpoints/command-v1", env!("CARGO_MANIFEST_DIR"));
    fs::create_dir(folder.path("saved")).unwrap();
    for entry in fs::read_dir(stored).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let place = if ["out", "late"].contains(&&*name) { name } else { format!("saved/{name}") };
        folder.write(&place, fs::read(entry.path()).unwrap());
    }
    let job = format!(
        "run log {JOB} --window session:20m --allowed-lateness 1h --changes --mean distance --partition-by origin"
    );
    let whole = folder.run(&format!("{job} --late whole-late")).succeeds();
    assert_has(
        &folder.run(&format!("{job} {SAVED}")).succeeds().stderr,
        &["Going on", &whole.stderr],
    );
    assert!(folder.read("out") == whole.stdout && folder.read("late") == folder.read("whole-late"));
}
