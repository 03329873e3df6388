//! The command on real topics.

use std::fs;
use std::process::Stdio;

use rdkafka::producer::Producer;

use super::support::{ANY_TIMESTAMP, Real, path, setting};
use crate::cli::Folder;
use crate::command::{MINUTES, at, check_the_flights, url};
use crate::support::*;

#[test]
#[ignore = "needs a broker"]
fn the_flights_by_origin_agree_with_a_plain_group_by_over_tls() {
    let real = Real::new(3, &[]);
    let login = format!(
        "security.protocol=SASL_SSL\nssl.ca.location={}\nsasl.username=reader\nsasl.password = {}\n",
        path("ca.pem"),
        setting("password")
    );
    let folder = Folder::with_log(login);
    let settings =
        format!("--kafka @{} --kafka sasl.mechanism=SCRAM-SHA-256", folder.path("log").display());
    check_the_flights(
        &real,
        &settings,
        &format!("kafka://{}/{}", setting("secure-address"), real.name),
    );
}

#[test]
#[ignore = "needs a broker"]
fn a_run_that_is_killed_again_and_again_writes_each_row_once() {
    let (real, mut random) = (Real::new(4, &[]), fastrand::Rng::with_seed(1));
    let mut record = |number: u64| {
        let (time, user) =
            (1_700_000_000_000 + 100 * number + random.u64(..9000), random.u64(..20));
        // Keys grow longer, so the widths of the table depend on what has been read.
        let user = "u".repeat(1 + number as usize / 10_000) + &user.to_string();
        match random.u8(..100) {
            0 => "bad".into(),
            1 => format!(r#"{{"t":{time},"user":"{user}"}}"#),
            amount => format!(r#"{{"t":{time},"user":"{user}","amount":{amount}}}"#),
        }
    };
    for (partition, step) in [(0, 1), (1, 1), (2, 50)] {
        real.write(partition, (0..100_000).step_by(step).map(&mut record));
    }
    let job = format!(
        "run {} --until-end --time t --key user --sum amount --window tumbling:1m --skip-bad-rows \
         --out-of-orderness 1s --output out --late late",
        url(&real)
    );
    let whole = Folder::with_log("");
    let summary = whole.run(&job).succeeds().stderr;
    let expected = ["out", "late"].map(|name| whole.read(name));
    assert!(expected.iter().all(|file| file.lines().count() > 1000));

    let (folder, mut kills) = (Folder::with_log(""), 0);
    let job = format!("{job} --checkpoint-dir state --checkpoint-every 20ms");
    let length = || fs::metadata(folder.path("out")).map_or(0, |it| it.len() as usize);
    while length() < expected[0].len() * 9 / 10 {
        let goal = length() + random.usize(1..expected[0].len() / 10);
        let started = folder.start(&format!("{job} --threads {}", 1 + kills % 3), Stdio::null());
        wait_until(|| length() >= goal);
        drop(started);
        assert!(expected[0].starts_with(&folder.read("out")));
        // These come after the end offsets, which the checkpoint has.
        real.write(kills % 4, [r#"{"t":1700000000000,"user":"after"}"#]);
        kills += 1;
    }
    assert!(kills >= 5, "it was killed only {kills} times");
    assert_has(folder.run(&job).succeeds().stderr, &[&summary, " newer records are unread"]);
    assert_has(folder.run(&job).succeeds().stderr, &["already finished", &summary]);
    assert!(["out", "late"].map(|name| folder.read(name)) == expected);
}

#[test]
#[ignore = "needs a broker"]
fn an_empty_value_is_a_bad_row() {
    let (real, folder) = (Real::new(1, &[]), Folder::with_log(""));
    real.write(0, [at(1), String::new(), " \n".into(), at(2)]);
    let input = format!("{} --until-end --time t", url(&real));
    for command in [format!("run {input} {MINUTES}"), format!("lateness {input}")] {
        folder.run(&command).refuses(&["offset 1 of", "--skip-bad-rows"]);
        let outcome = folder.run(&format!("{command} --skip-bad-rows")).succeeds();
        assert_has(outcome.stderr, &["Skipped 2 bad rows"]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_record_that_is_stamped_in_nanoseconds_is_a_bad_row() {
    let (real, folder) = (Real::new(1, &[ANY_TIMESTAMP]), Folder::with_log(""));
    let ten = 1_714_989_600_000;
    for stamp in [ten, ten * 1_000_000, ten + 1, ten + 2] {
        real.send(real.record(0).payload("{}").timestamp(stamp));
    }
    real.flush();
    let job = format!("run {} --until-end --record-time {MINUTES}", url(&real));
    folder.run(&job).refuses(&["offset 1 of", "not in milliseconds", "--skip-bad-rows"]);
    assert_eq!(folder.run(&format!("{job} --skip-bad-rows")).rows(), [",10:00,10:01,3,"]);
}

#[test]
#[ignore = "needs a broker"]
fn until_end_waits_for_an_open_transaction_and_says_so() {
    let real = Real::new(1, &[]);
    real.write(0, [at(1), at(2)]);
    let writer = real.transaction();
    writer.write(0, [at(3)]);
    real.write(0, [at(4), at(5), at(6)]);

    let input = format!("{} --until-end --time t", url(&real));
    let folders = [(); 2].map(|()| Folder::with_log(""));
    let run = folders[0].start(&format!("run {input} {MINUTES}"), Stdio::null());
    let survey = folders[1].start(&format!("lateness {input}"), Stdio::null());
    for started in [&run, &survey] {
        started.wait_for("stderr", "Waiting for the open transaction at offset 2 of");
    }
    writer.producer.commit_transaction(PATIENCE).unwrap();
    assert_eq!(run.ends().rows(), [",10:00,10:01,6,"]);
    assert_has(survey.ends().succeeds().stdout, &["6 events"]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs a broker"]
fn a_topic_that_was_made_again_is_refused_until_the_loss_is_accepted() {
    let (real, folder) = (Real::new(1, &[]), Folder::with_log(""));
    let saved = "--output out --checkpoint-dir state --checkpoint-every 20ms";
    let job = format!("run {} --time t {MINUTES} {saved}", url(&real));
    let run_until = |flags: &str, row: &str| {
        let live = folder.start(&format!("{job} {flags}"), Stdio::null());
        live.wait_for("out", row);
        live.signal(libc::SIGINT);
        live.ends().stderr
    };
    real.write(0, [at(1), at(61)]);
    run_until("", "10:01:00Z,1");
    real.make_again().write(0, [at(62), at(63), at(121)]);

    let refused = folder.run(&job);
    assert_eq!(refused.code, Some(1));
    assert_has(refused.stderr, &["is not the topic that was being read", "`--after-loss`"]);
    let notes = run_until("--after-loss earliest", "10:02:00Z,3");
    assert_has(notes, &["After a loss", "goes on from offset 0, and was at 2"]);
}

#[test]
#[ignore = "needs a broker"]
fn reading_starts_at_a_time() {
    let starts =
        [("2024-05-06T11:00Z", 2), ("2024-05-06T12:30 --timezone +01:00", 1), ("2025-01-01", 0)];
    crate::long_runs::check_starts(&Real::new(1, &[ANY_TIMESTAMP]), &starts);
}
