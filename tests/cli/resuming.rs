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
    let job = "log --time t --key k --sum n --window tumbling:30m --adaptive 20% --skip-bad-rows";
    for (bytes, flags) in
        [(windows_1252, "--encoding windows-1252"), (gzip(log.as_bytes()), ""), (utf16, "")]
    {
        survives(&Folder::with_log(bytes), &format!("{job} {flags}"));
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
fn sigterm_leaves_a_checkpoint_and_a_second_process_is_refused() {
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
        run.signal(libc::SIGTERM);
        run.signal(libc::SIGCONT);
        let interrupted = run.ends().code == Some(143);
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
fn a_plain_file_is_read_again_only_for_its_checksum() {
    let folder = Folder::with_log(years());
    // A shell's count of bytes includes those of the children that it has waited for.
    let line = format!("\"$0\" run log {JOB} {HOURS} {SAVED} && cat /proc/$$/io");
    let [first, again] = [(); 2].map(|()| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_waterline")]).current_dir(folder.path(""));
        let counts = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    });
    let length = length(&folder, "log");
    assert!(again < length * 2 && first > length * 2, "{first}, {again}");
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
    for again in [
        format!("{job} --threads 3 --max-jump 720h --skip-bad-rows --date-order dmy"),
        format!("{job} --allowed-lateness 0 --window-offset 0ms --timezone +00:00 --encoding utf8"),
        job.replace("15m", "900s")
            .replace("tumbling:1h", "Tumbling:60m")
            .replace("--output out", "--output ./out"),
        job.replace("log", "copy"),
    ] {
        assert_has(&folder.run(&again).succeeds().stderr, &["already finished", &first.stderr]);
    }

    folder
        .run(&job.replace("15m", "20m"))
        .refuses(&["`--out-of-orderness 15m`", "`--out-of-orderness 20m`"]);
    folder.run(&format!("{job} --max-jump off")).refuses(&["`--max-jump 30d`"]);
    folder.run(&format!("{job} --timezone Asia/Tokyo")).refuses(&["no `--timezone`"]);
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
fn another_input_of_the_same_length_and_time_is_refused() {
    let log = "scheduled,carrier,distance\n2013-01-02,a,1\n";
    let (folder, job) = (Folder::with_log(log), format!("run log {JOB} {HOURS} {SAVED}"));
    folder.run(&job).succeeds();
    let modified = fs::metadata(folder.path("log")).unwrap().modified().unwrap();
    for name in ["other", "log"] {
        folder.write(name, log.replace(",1", ",2"));
        let file = fs::File::options().write(true).open(folder.path(name)).unwrap();
        file.set_modified(modified).unwrap();
        folder.run(&job.replace("log", name)).refuses(&["different input than", name]);
    }
}

#[test]
fn a_misspelt_directory_leaves_the_files_alone() {
    let folder = Folder::with_log(flights("flights-week"));
    let job = format!("run log {JOB} {HOURS} {SAVED}");
    folder.run(&job).succeeds();
    let written = ["out", "late"].map(|name| folder.read(name));
    let misspelt = job.replace("saved", "savde");
    folder.run(&misspelt).refuses(&["out is not empty", "savde has no checkpoint"]);
    folder.run(&misspelt.replace("--output out", "--output new")).refuses(&["late is not empty"]);
    assert!(!folder.path("new").exists());
    assert!(written == ["out", "late"].map(|name| folder.read(name)));
    assert_has(&folder.run(&job).succeeds().stderr, &["already finished"]);
}

#[test]
fn a_run_that_failed_before_its_first_checkpoint_runs_again() {
    let log = flights("flights-week");
    let folder = Folder::with_log(format!("{log}a bad row\n"));
    let job = format!("run log {JOB} {HOURS} {}", SAVED.replace("1ms", "1h"));
    folder.run(&job).refuses(&["a bad row"]);
    assert_eq!([length(&folder, "out"), length(&folder, "late")], [0, 0]);
    folder.write("log", log);
    folder.run(&job).succeeds();
    assert!(folder.read("out") == folder.run(&format!("run log {JOB} {HOURS}")).stdout);
}

#[test]
fn a_run_goes_on_with_the_flag_that_its_error_advised() {
    let ending = "a bad row\n01/02/2016,,AA,JFK,1\n";
    let log = format!(
        "scheduled,x,carrier,origin,distance\n{}{ending}",
        "2016-01-01,,AA,JFK,1\n".repeat(50_000)
    );
    let (folder, job) = (Folder::with_log(log), format!("run log {JOB} {HOURS} {SAVED}"));
    folder.run(&job).refuses(&["--skip-bad-rows"]);
    let job = format!("{job} --skip-bad-rows");
    folder.run(&job).refuses(&["--date-order dmy"]);
    assert_has(
        &folder.run(&format!("{job} --date-order dmy")).succeeds().stderr,
        &["Read 50001 events"],
    );
    assert_has(&folder.read("out"), &["Z,50000,50000\nAA,2016-02-01T00:00:00Z"]);
    folder.run(&format!("{job} --date-order mdy")).refuses(&["was made with `--date-order dmy`"]);
}

#[test]
fn a_file_with_other_text_of_the_same_length_is_refused() {
    let folder = Folder::with_log(flights("flights-week"));
    let job = format!("run log {JOB} {HOURS} {SAVED}");
    folder.run(&job).succeeds();
    for name in ["out", "late"] {
        let written = folder.read(name);
        folder.write(name, written.replacen("2013", "2014", 1));
        let outcome = folder.run(&job);
        assert_eq!(outcome.code, Some(1));
        assert_has(&outcome.stderr, &[&format!("{name}: it has other bytes")]);
        folder.write(name, written);
    }
}

#[cfg(unix)]
#[test]
fn staged_rows_are_as_private_as_their_files() {
    use std::os::unix::fs::PermissionsExt;

    // The bad row stops the run with its rows still staged.
    let folder = Folder::with_log(flights("flights-week") + "a bad row\n");
    let modes = [("out", 0o600), ("late", 0o640)];
    for (name, mode) in modes {
        folder.write(name, "");
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let job = format!("run log {JOB} {HOURS} {}", SAVED.replace("1ms", "1h"));
    folder.run(&job).refuses(&["a bad row"]);
    let mode_of = |name: &str| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    for (name, mode) in modes {
        assert_eq!(mode_of(&format!(".{name}.0.staged")), mode);
    }
    assert_eq!(mode_of("saved/manifest"), 0o600);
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
