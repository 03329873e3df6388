//! What reaches files, tables and the terminal.

use std::process::Stdio;

use super::{CSV, HOURS, hours};
use crate::support::Folder;

#[test]
fn no_cell_of_a_late_row_is_a_formula() {
    let log = Folder::with_input("formulas.csv");
    hours(&log, "--key shop --late late").succeeds();
    assert_eq!(log.read("late"), "ts,shop,note,amount\n2024-05-06T10:00:00Z,a,'=1+1,-3\n");

    log.write("log", "ts;=h;b;c;d\n2024-05-07;;;;\n2024-05-06; \"@x;\";-1,5e3;+3;-A1\n");
    hours(&log, "--late late").succeeds();
    assert_eq!(log.read("late"), "ts;'=h;b;c;d\n2024-05-06; \"'@x;\";-1,5e3;+3;'-A1\n");
}

#[test]
fn files_are_completed_after_the_output_is_closed() {
    let log = Folder::with_input("head.csv");
    let flags =
        format!("run log --time ts --window sliding:2h/1s {CSV} --late late --plot plot.svg");
    log.run(&flags).succeeds();
    let whole = (log.read("late"), log.read("plot.svg"));
    assert_eq!(whole.0, "ts\n2024-05-06T10:05:00Z\n2024-05-06T10:10:00Z\n");

    log.write("plot.svg", "");
    let mut child =
        log.command(&flags).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert!((log.read("late"), log.read("plot.svg")) == whole);
}

#[test]
fn rows_that_fire_together_line_up() {
    let lined_up = |log: &Folder, flags: &str, rows: usize| {
        let table = log.run(&format!("run log --time ts {flags}")).succeeds().stdout;
        let widths: Vec<_> = table.lines().map(|line| line.replace("東京", "wide").len()).collect();
        assert_eq!(widths, vec![widths[0]; 1 + rows], "{table}");
    };
    lined_up(
        &Folder::with_input("wide-keys.csv"),
        "--key shop --window tumbling:1h --out-of-orderness 0s",
        3,
    );
    lined_up(
        &Folder::with_input("residue.csv"),
        "--key amount --sum amount --window tumbling:1d --out-of-orderness 0s",
        4,
    );
    let log =
        Folder::with_log("ts,k\n2024-05-06 10:00,a\n2024-05-06 11:00:00.250,harbour-road-north\n");
    for window in ["tumbling:1h", "session:1m", "tumbling:1500ms"] {
        lined_up(&log, &format!("--key k --window {window} --out-of-orderness 1d"), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_how_much_has_been_read_and_is_cleared_for_the_summary() {
    use std::io::{Read, Write};
    use std::os::fd::{FromRawFd, OwnedFd};
    use std::ptr::{null, null_mut};

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the call fills in two descriptors, which nothing else then owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        (std::fs::File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    let log = Folder::with_log("");
    let mut command = log.command(&format!("run - --time ts {HOURS}"));
    command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(terminal);
    let mut child = command.spawn().unwrap();
    let (mut stdin, (sender, chunks)) = (child.stdin.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = screen.read(&mut buffer) {
            let _ = sender.send(String::from_utf8_lossy(&buffer[..read]).into_owned());
        }
    });
    let mut shown = String::new();
    let mut shows = |text: &str| {
        shown.extend(chunks.try_iter());
        shown.contains(text)
    };
    stdin.write_all(b"ts\n").unwrap();
    crate::support::wait_until("the bar shows", || {
        stdin.write_all(b"2024-05-06\n").is_ok() && shows("B read")
    });
    drop(stdin);
    crate::support::wait_until("the summary shows", || shows("too late"));
    assert!(child.wait().unwrap().success());
    assert!(shown.contains("\x1b[2KRead "), "{shown:?}");
}
