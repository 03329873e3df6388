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
