//! How logs are read, seen through windows of a millisecond that keep every event.

mod blocks;
mod encodings;
mod json;
mod layouts;
mod numbers;
mod random;

use serde_json::value::RawValue;

use crate::support::{Folder, Outcome, gzip};

const FLAGS: &str = "--time t --key k --sum n --window tumbling:1ms --format jsonl";

/// Milliseconds, key and amount, by time and then key.
pub type Row = (i64, String, String);

fn parsed(outcome: Outcome) -> (Vec<Row>, Result<Vec<String>, String>) {
    #[derive(serde::Deserialize)]
    struct Line {
        key: String,
        start: String,
        sum: Box<RawValue>,
    }
    let row = |line| {
        let Line { key, start, sum } = serde_json::from_str(line).unwrap();
        (start.parse().map_or(i64::MAX, jiff::Timestamp::as_millisecond), key, sum.get().into())
    };
    let rows = outcome.stdout.lines().map(row).collect();
    match outcome.code {
        Some(0) => (rows, Ok(outcome.stderr.lines().skip(2).map(String::from).collect())),
        Some(2) => (rows, Err(outcome.stderr)),
        _ => panic!("bad input must exit with 2: {outcome:?}"),
    }
}

pub fn read_all(bytes: impl AsRef<[u8]>, flags: &str) -> (Vec<Row>, Result<Vec<String>, String>) {
    parsed(
        Folder::with_log(bytes)
            .run(&format!("run log {FLAGS} --out-of-orderness 7000000d {flags}")),
    )
}

fn read(bytes: impl AsRef<[u8]>, flags: &str) -> Result<Vec<Row>, String> {
    let (rows, outcome) = read_all(bytes, flags);
    outcome.map(|_| rows)
}

/// Starts the command on a socket that gives it `step` bytes a read. An empty message ends its input.
#[cfg(unix)]
fn trickle<'a>(
    folder: &'a Folder,
    flags: &str,
    step: usize,
) -> (crate::support::Started<'a>, std::os::unix::net::UnixDatagram) {
    let (ours, theirs) = std::os::unix::net::UnixDatagram::pair().unwrap();
    let started =
        folder.start(&format!("run - {FLAGS} {flags}"), std::os::fd::OwnedFd::from(theirs));
    // It may stop at a bad row.
    let _ = std::fs::read(folder.path("log"))
        .unwrap()
        .chunks(step)
        .try_for_each(|it| ours.send(it).map(drop));
    (started, ours)
}

#[track_caller]
pub fn assert_stops(outcome: Result<impl std::fmt::Debug, String>, parts: &[&str]) {
    let message = outcome.unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not all in: {message}");
}

/// Those of `values` that were read, in their order.
pub fn times(values: &[&str], flags: &str) -> Result<Vec<i64>, String> {
    let rows: String =
        values.iter().enumerate().map(|(i, value)| format!("\"{value}\",{i:05},1\n")).collect();
    let mut rows = read(format!("t,k,n\n{rows}"), flags)?;
    rows.sort_by(|a, b| a.1.cmp(&b.1));
    Ok(rows.into_iter().map(|row| row.0).collect())
}

fn amounts(delimiter: char, values: &[&str], flags: &str) -> Result<Vec<String>, String> {
    let rows: String = values
        .iter()
        .enumerate()
        .map(|(i, value)| format!("2013-01-01|{i:05}|\"{value}\"\n"))
        .collect();
    let text = format!("t|k|n\n{rows}").replace('|', &delimiter.to_string());
    Ok(read(text, flags)?.into_iter().map(|row| row.2).collect())
}

const CLEAN: &str = "t,k,n\n2013-01-01T10:15:00Z,café,1.5\n2013-01-01T10:16:00Z,b,2\n";
pub const FIRST: i64 = 1_357_035_300_000;

fn clean_rows() -> Vec<Row> {
    vec![(FIRST, "café".into(), "1.5".into()), (FIRST + 60_000, "b".into(), "2".into())]
}

fn spellings() -> Vec<(&'static str, Vec<u8>)> {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let marked = format!("\u{feff}{CLEAN}");
    let json = "{\"t\":1357035300,\"k\":\"caf\\u00e9\",\"n\":15e-1,\"x\":[{\"t\":1}]}\n\n\
                {\"n\":\"2\",\"k\":\"b\",\"t\":1357035360}\n";
    let texts = [
        ("clean", CLEAN.to_owned()),
        ("byte-order mark", marked.clone()),
        ("crlf", CLEAN.replace('\n', "\r\n")),
        ("cr", CLEAN.replace('\n', "\r")),
        ("tabs", CLEAN.replace(',', "\t")),
        ("semicolons", CLEAN.replace(',', ";").replace('.', ",")),
        ("sep line", format!("sep=~\n{}", CLEAN.replace(',', "~"))),
        ("title", format!("The \"t\" report; t, by day\n,odd\n\n# At: 2024-01-01\n{CLEAN}")),
        ("empty rows", CLEAN.replace('\n', "\n\n,,\n  \n")),
        ("header case", CLEAN.replace("t,k,n", " T , K,N ")),
        ("header of two lines", CLEAN.replace('\n', ",\"a\nb\"\n")),
        ("padding", CLEAN.replace(',', " , ")),
        (
            "quotes",
            CLEAN
                .replace(',', "\", \"")
                .replace('\n', "\"\n")
                .replace("\n2", "\n\"2")
                .replacen('t', "\"t", 1),
        ),
        ("rows end in a comma", CLEAN.replace("5\n", "5,\n").replace("2\n", "2,\n")),
        ("joined files", CLEAN.replace("5\n", "5\n\u{feff}t,k,n\n")),
        ("joined, header in capitals", CLEAN.replace("5\n", "5\n\"T\", K,N\n")),
        ("markdown fence", format!("```csv\n{CLEAN}```\n")),
        ("decomposed accent", CLEAN.replace('é', "e\u{301}")),
        ("starts like parquet", CLEAN.replace("\n2", "\n,2").replacen("t,", "PAR1,t,", 1)),
        ("starts like bzip2", CLEAN.replace("\n2", "\n,2").replacen("t,", "BZh91,t,", 1)),
        ("json lines", json.to_owned()),
        ("json in capitals", json.replace("\"k\"", "\"K\"")),
    ];
    let binary = [
        ("utf-16le", utf16(&marked, u16::to_le_bytes)),
        ("utf-16be", utf16(&marked, u16::to_be_bytes)),
        ("gzip", gzip(CLEAN.as_bytes())),
        (
            "gzip in two members",
            [gzip(&CLEAN.as_bytes()[..9]), gzip(&CLEAN.as_bytes()[9..])].concat(),
        ),
        ("gzipped utf-16", gzip(&utf16(&marked, u16::to_le_bytes))),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(binary).collect()
}
