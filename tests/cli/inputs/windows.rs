//! Where windows fall, and which rows `--changes` withdraws.

use super::{CSV, hours, run};
use crate::support::{Folder, assert_has};

#[test]
fn changes_withdraw_a_row_that_fires_again() {
    let outcome =
        hours(&Folder::with_input("refired.csv"), "--sum amount --allowed-lateness 1h --changes");
    assert!(outcome.stdout.starts_with("change,key,start,end,count,sum\n"));
    assert_has(&outcome.stderr, &["4 rows (1 from late events, 1 to withdraw another)"]);
    let rows =
        ["+,,10:00,11:00,1,1", "-,,10:00,11:00,1,1", "+,,10:00,11:00,2,5", "+,,11:00,12:00,1,2"];
    assert_eq!(outcome.rows(), rows);
}

#[test]
fn changes_withdraw_the_sessions_that_merge() {
    let flags = format!(
        "--time ts --sum amount --window session:10m {CSV} --allowed-lateness 1h --changes"
    );
    let rows = [
        "+,,10:00,10:10,1,1",
        "+,,10:15,10:25,1,2",
        "-,,10:00,10:10,1,1",
        "-,,10:15,10:25,1,2",
        "+,,10:00,10:25,3,11",
        "+,,10:40,10:50,1,4",
    ];
    assert_eq!(run("merged.csv", &flags).rows(), rows);
}

#[test]
fn calendar_windows_follow_the_zone() {
    let rows = |period| {
        let flags = format!("--time ts --timezone Europe/Berlin --window calendar:{period} {CSV}");
        run("local-days.csv", &flags).rows().join(" ").replace("2024-", "").replace(":00:00Z", "")
    };
    assert_eq!(rows("day"), ",03-29T23,03-30T23,1, ,03-30T23,03-31T22,2, ,03-31T22,04-01T22,1,");
    assert_eq!(rows("week"), ",03-24T23,03-31T22,3, ,03-31T22,04-07T22,1,");
    assert_eq!(rows("month"), ",02-29T23,03-31T22,3, ,03-31T22,04-30T22,1,");

    // Midnight was skipped there on that day.
    let (log, days) = (
        Folder::with_log("ts\n1541340000\n"),
        format!("run log --time ts --window calendar:day {CSV}"),
    );
    assert_eq!(log.run(&days).rows(), [",2018-11-04T00:00:00Z,2018-11-05T00:00:00Z,1,"]);
    let rows = log.run(&format!("{days} --timezone America/Sao_Paulo")).rows();
    assert_eq!(rows, [",2018-11-04T03:00:00Z,2018-11-05T02:00:00Z,1,"]);
}

#[test]
fn windows_can_start_later() {
    for window in ["tumbling:1d", "sliding:1d/1d"] {
        let rows =
            run("shifts.csv", &format!("--time ts --window {window} --window-offset 6h {CSV}"))
                .rows();
        assert_eq!(
            rows,
            [
                ",2024-05-05T06:00:00Z,2024-05-06T06:00:00Z,1,",
                ",2024-05-06T06:00:00Z,2024-05-07T06:00:00Z,2,"
            ]
        );
    }
}

#[test]
fn a_device_with_a_slow_clock_loses_nothing_and_delays_no_other() {
    let log = Folder::with_input("clocks.csv");
    let hours = "--time ts --key device --window tumbling:1h --format csv";
    let shared = log.run(&format!("run log {hours} --out-of-orderness 0s")).succeeds();
    assert!(shared.stderr.contains("dropped 6 "), "{}", shared.stderr);

    let own = format!("{hours} --out-of-orderness 3h --key-out-of-orderness 0s --late late");
    let mut run = log.live(&format!("run - {own} --threads 3"));
    run.wait_for("stdout", "pump,2024-05-06T13:00:00Z");
    // This is late by its key's watermark alone.
    let late = "2024-05-06T13:59:00Z,pump\n";
    run.send(late);
    let outcome = run.close();
    assert_eq!(log.read("late"), format!("ts,device\n{late}"));
    assert!(outcome.stderr.contains("dropped 1 "), "{}", outcome.stderr);
    log.write("log", log.read("log") + late);
    assert_eq!(outcome.stdout, log.run(&format!("run log {own} --threads 1")).succeeds().stdout);
    let rows = outcome.rows();
    assert!(rows.len() == 6 && rows.iter().all(|row| row.ends_with(",2,")), "{rows:?}");

    let useless = format!("run log {hours} --out-of-orderness 0s --key-out-of-orderness 3h");
    log.run(&useless).refuses(&["would change nothing"]);
}
