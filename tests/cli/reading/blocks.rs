//! Logs of many blocks, which the workers parse ahead of their turn.

use super::*;

const ROWS: i64 = 12_000;

/// A log with its rows, and the lines of its bad ones. Most of its bytes are in cells of several
/// lines, so most blocks start inside one, and each such cell has a line that is a good row alone.
fn awkward_log(line_end: &str) -> (String, Vec<Row>, Vec<usize>) {
    let (mut log, mut rows, mut bad) = (String::from("x,t,k,n\n"), Vec::new(), Vec::new());
    let (mut random, mut line) = (fastrand::Rng::with_seed(3), 2);
    for n in 0..ROWS {
        // Only from the middle on do the amounts show their decimal mark.
        let amount = if n < ROWS / 2 { "7" } else { "7.5" };
        let row = format!("{},k{},{amount}", FIRST + n, n % 7);
        let text = match random.u8(..20) {
            0 if n > 0 => {
                bad.push(line);
                format!("x,{row}x\n")
            }
            1 => format!("\nx,t,k,n\n\u{feff}x,{row}\n"),
            2..6 => {
                format!(
                    "\"a\n{}\nx,{FIRST},inside,1\nb,c\",{row}\n",
                    "c".repeat(random.usize(..600))
                )
            }
            _ => format!("x,{row}\n"),
        };
        if bad.last() != Some(&line) {
            rows.push((FIRST + n, format!("k{}", n % 7), amount.into()));
        }
        line += text.matches('\n').count();
        log += &text;
    }
    (log.replace('\n', line_end), rows, bad)
}

#[test]
fn rows_and_line_numbers_are_the_same_on_any_number_of_threads() {
    for (line_end, threads) in [("\n", 1), ("\r\n", 2), ("\r", 5)] {
        let (log, expected, bad) = awkward_log(line_end);
        let (rows, notes) = read_all(&log, &format!("--skip-bad-rows --threads {threads}"));
        assert!(rows == expected, "{line_end:?}");
        let skipped = format!("Skipped {} bad rows. The first is log:{}:", bad.len(), bad[0]);
        assert!(notes.unwrap().iter().any(|note| note.starts_with(&skipped)), "{line_end:?}");

        // A doubt stops the run at its own line, though a later block may be parsed before it.
        let last = log.matches(line_end).count() + 1;
        let doubt = format!("x,{FIRST},k,\"1,5\"{line_end}");
        let log = format!("{log}{doubt}{log}{doubt}");
        let place = format!("log:{last}: \"1,5\"");
        assert_stops(read(&log, &format!("--skip-bad-rows --threads {threads}")), &[&place]);
        Folder::with_log(log)
            .run("run log --time t --sum n --window tumbling:1h --adaptive 1%")
            .refuses(&[&format!("log:{}:", bad[0])]);
    }
}

#[test]
fn a_guess_that_is_made_in_one_block_holds_in_the_next() {
    // Alone, each `1.234` would be a little over one.
    let rows = |count: i64, amount: &str| format!("{FIRST}\tk\t{amount}\n").repeat(count as usize);
    let log = format!("t\tk\tn\n{}{}{}", rows(ROWS, "0"), rows(1, "0,5"), rows(2 * ROWS, "1.234"));
    assert_eq!(read(log, "").unwrap()[0].2, format!("{}.5", 2 * ROWS * 1234));
}

#[test]
fn dropped_rows_and_outliers_are_found_in_any_block() {
    let time = |n: i64| match n {
        9_000 => FIRST * 2,
        _ if n % 1000 == 999 => FIRST,
        _ => FIRST + n * 1000,
    };
    let row = |n| format!("{{\"t\":{},\"n\":{n},\"x\":\"{}\"}}\r\n", time(n), "x".repeat(40));
    let log = Folder::with_log((0..ROWS).map(row).collect::<String>());
    let job = "run log --time t --window tumbling:1m --out-of-orderness 0s --late late";
    for command in [job, "lateness log --time t"] {
        let stderr = log.run(command).succeeds().stderr;
        assert!(stderr.contains("Kept 1 outlier") && stderr.contains("at line 9001."), "{stderr}");
    }
    let dropped: String = (999..ROWS).step_by(1000).map(row).collect();
    assert_eq!(log.read("late"), dropped.replace('\r', ""));
}

#[test]
fn blank_lines_are_limited_above_the_header_and_below_it() {
    let blank = |count| "\n".repeat(count);
    let (header, row) = ("t,k,n\n", "2013-01-01,a,1\n");
    let most = blank(1_000_000);
    assert_eq!(read(format!("{header}{most}{row}\n{row}"), "").unwrap()[0].2, "2");
    for (log, line) in [(format!("{header}{most} \n"), 1_000_002), (most + "\n", 1_000_001)] {
        let parts = [&format!("log:{line}:"), "limit of 1,000,000 blank lines"];
        assert_stops(read(log, "--skip-bad-rows"), &parts);
    }
}
