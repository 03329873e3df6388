//! How logs are read, seen through windows of a millisecond that keep every event.

use proptest::prelude::*;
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

#[test]
fn every_spelling_gives_the_clean_rows() {
    for (name, bytes) in spellings() {
        assert_eq!(read(bytes, ""), Ok(clean_rows()), "{name}");
    }
    assert_eq!(read(CLEAN.trim_end(), ""), Ok(clean_rows()));
    assert_eq!(read(format!("\"A title with a stray quote\n{CLEAN}"), ""), Ok(clean_rows()));
}

#[cfg(unix)]
#[test]
fn no_row_waits_for_input_after_its_own_line() {
    for (name, bytes) in spellings() {
        for step in [1, 3, 1000] {
            let folder = Folder::with_log(&bytes);
            let (run, socket) = trickle(&folder, "--out-of-orderness 0s", step);
            // Only the last row can fire the one before it.
            run.wait_for("stdout", "café");
            socket.send(b"").unwrap();
            assert_eq!(
                parsed(run.ends().succeeds()).0,
                clean_rows(),
                "{name}, {step} bytes a read"
            );
        }
    }
}

#[test]
fn gzip_that_is_still_being_written_gives_all_that_was_flushed() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    let rows = "2013-01-01,a,1\n".repeat(30_000);
    std::io::Write::write_all(&mut encoder, format!("t,k,n\n{rows}2013-01-02,b,1\n").as_bytes())
        .unwrap();
    std::io::Write::flush(&mut encoder).unwrap();
    let folder = Folder::with_log(encoder.get_ref());
    let run = folder.live(&format!("run - {FLAGS} --out-of-orderness 0s"));
    run.wait_for("stdout", "\"count\":30000");
    run.close().refuses(&["gzip data is cut short"]);
}

#[test]
fn gzip_is_read_to_its_last_byte_or_refused() {
    let (first, rest) = CLEAN.split_at(CLEAN.rfind("2013").unwrap());
    let mut damaged = gzip(rest.as_bytes());
    damaged[1] ^= 1;
    for tail in [&damaged[..], b"a signature", b"x", &[0; 100]] {
        let log = Folder::with_log([&gzip(first.as_bytes()), tail].concat());
        for command in [&format!("run log {FLAGS} --out-of-orderness 0s"), "lateness log --time t"]
        {
            let outcome = log.run(&format!("{command} --skip-bad-rows"));
            outcome.refuses(&["log", "gzip data is cut short or damaged", "zcat"]);
        }
    }
}

#[test]
fn a_missing_column_is_reported_from_an_open_stream() {
    let folder = Folder::with_log(format!("when,k,n\n{}", "2013-01-01,a,1\n".repeat(3)));
    let outcome = folder.live(&format!("run - {FLAGS} --out-of-orderness 0s")).ends();
    outcome.refuses(&["<stdin>:1", "no column `t` (for `--time`)", "`when`, `k`, `n`"]);
}

#[test]
fn numbers() {
    let cases: [(char, &[&str], &str, &[&str]); 8] = [
        (
            ',',
            &["1.234", "1,234", "-0.50", "1E+3", "+.5"],
            "",
            &["1.234", "1234", "-0.5", "1000", "0.5"],
        ),
        (',', &["1,234,567", "1,234"], "", &["1234567", "1234"]),
        (';', &["12,5", "1,234", "1.234"], "", &["12.5", "1.234", "1234"]),
        (';', &["0,123", "1\u{a0}234,5", "\u{2212}7"], "", &["0.123", "1234.5", "-7"]),
        (';', &["12.5", "1.234"], "", &["12.5", "1.234"]),
        (',', &["1,234"], "--decimal point", &["1234"]),
        (',', &["1,234"], "--decimal comma", &["1.234"]),
        (',', &["18446744073709551617"], "", &["18446744073709551617"]),
    ];
    for (delimiter, values, flags, expected) in cases {
        assert_eq!(amounts(delimiter, values, flags).unwrap(), expected);
    }
    for (delimiter, values) in
        [(',', &["1,234"][..]), (';', &["1,234"]), (';', &["1.234"]), ('\t', &["1.234", "2,5"])]
    {
        assert_stops(amounts(delimiter, values, "--skip-bad-rows"), &["column `n`", "--decimal"]);
    }
    for value in ["NaN", "inf", "1,23,4", "1 2", ".", "-", "1e", "$5", "0x10"] {
        assert_stops(amounts(',', &[value], ""), &[value, "not a number"]);
    }
    for value in ["1e400", "1e-401", &"9".repeat(401)] {
        assert_stops(amounts(',', &[value], ""), &["400 digits"]);
    }
}

#[test]
fn sums_are_exact() {
    let cases: [(&[&str], &str); 5] = [
        (&["0.1", "0.2"], "0.3"),
        (&["0.25", "-1.25"], "-1"),
        (&["9223372036854775807", "1", "1e-9"], "9223372036854775808.000000001"),
        (&["1e30", "-1e30"], "0"),
        (&["-1e20", "-0.5"], "-100000000000000000000.5"),
    ];
    for (values, sum) in cases {
        let rows: String = values.iter().map(|value| format!("2013-01-01,a,{value}\n")).collect();
        assert_eq!(read(format!("t,k,n\n{rows}"), "").unwrap()[0].2, sum);
    }
}

#[test]
fn bad_rows_name_their_line_and_are_skipped_one_at_a_time() {
    let cases = [
        ("2013-01-01,a", "stops before column `n`"),
        ("2013-01-01,a,1,234", "4 fields where the header has 3"),
        ("2013-01-01,a,1,", "4 fields where the header has 3"),
        ("2013-01-01,\"a,1", "quote in column `k`"),
        ("2013-01-01,a,n/a", "\"n/a\" in column `n`"),
    ];
    for line_end in ["\n", "\r\n", "\r"] {
        for (row, cause) in cases {
            let text = format!("t,k,n\n2013-01-01,\"x\ny\",1\n\n{row}\n2013-01-01,\"z\",1\n");
            let text = text.replace('\n', line_end);
            assert_stops(read(&text, ""), &["log:5:", cause]);
            let (rows, notes) = read_all(&text, "--skip-bad-rows");
            let keys: Vec<_> = rows.into_iter().map(|row| row.1).collect();
            assert_eq!(keys, [format!("x{line_end}y"), "z".into()]);
            assert!(notes.unwrap()[0].starts_with("Skipped 1 bad row. The first is log:5:"));
        }
    }
    assert_stops(read("t,k,n\nx,a,1\n", "--skip-bad-rows"), &["every row is bad", "log:2"]);
}

#[test]
fn files_that_cannot_be_read_say_why() {
    let zipped = gzip(CLEAN.as_bytes());
    let cases: [(&[u8], &str); 14] = [
        (b"PAR1\x15\x04", "read_parquet('FILE')"),
        (b"BZh11AY&SY", "bzcat"),
        (b"May 6 sshd: accepted\n", "| waterline run - --no-header"),
        (br#"{"t":1357035300,"K":1,"_k":2}"#, "more than one field `k`"),
        (b"t,k,n,t\n", "column 1 or column 4"),
        (b"t k n\n", "--delimiter"),
        (b"2013-01-01,a,1\n", "needs a header line, or `--no-header`"),
        (b"[\n{\"t\":1}]", "jq -c"),
        (b"{\n  \"t\": 1\n}", "jq -c ."),
        (b"PK\x03\x04", "save it as CSV"),
        (&zipped[..zipped.len() - 9], "gzip data is cut short"),
        (b"t,k,n\n2013-01-01,\xc3\xa9,1\n2013-01-01,\xe9,1\n", "--encoding"),
        (
            b"{\"t\":1357035300,\"k\":1,\"m\":{\"x\":1}}",
            "no `n` (for `--sum`); its fields are `t`, `k`, `m.x`",
        ),
        (b"{\"t\":1357035300,\"k\":1,\"n\":1,\"n\":2}", "more than one field `n`"),
    ];
    for (bytes, cause) in cases {
        assert_stops(read(bytes, ""), &[cause]);
    }
}

#[test]
fn a_second_header_with_other_columns_stops_even_when_bad_rows_are_skipped() {
    for header in ["t,n,k", "t,k,x,n", "t,k,m"] {
        let text = format!("t,k,n\n2013-01-01,1,2\n{header}\n2013-01-01,2,1\n");
        assert_stops(read(text, "--skip-bad-rows"), &["log:3", header, "second header"]);
    }
    let with_one_name = "t,k,n\n2013-01-01,a,1\nnever,k,1\n";
    assert_eq!(read(with_one_name, "--skip-bad-rows").unwrap().len(), 1);
}

#[test]
fn an_unquoted_comma_in_the_first_row_is_not_taken_for_padding() {
    let text = "t,k,n,note\n2013-01-01,a,1,234,\n2013-01-01,a,5,\n";
    assert_stops(read(text, ""), &["log:3", "the first row has 5", "needs quotes"]);
}

#[test]
fn lines_above_json_are_bad_rows() {
    let text = "\n[INFO] Starting\n\n\"n\":1}\n{\"t\":\"2013-01-01\",\"k\":\"a\",\"n\":1}\n";
    assert_stops(read(text, ""), &["log:2: this is not JSON, but line 5 is", "--skip-bad-rows"]);
    let (rows, notes) = read_all(text, "--skip-bad-rows");
    assert_eq!(rows.len(), 1);
    assert!(notes.unwrap()[0].starts_with("Skipped 2 bad rows. The first is log:2:"));
}

#[test]
fn rows_above_the_header_are_not_taken_for_titles() {
    for (time, flags, rows) in [("2013-01-01", "", 2), ("130101", "--time-format %y%m%d", 50)] {
        let above = format!("{time},a,1\n").repeat(rows);
        let text = format!("Report,{time},\nA title\n{above}t,k,n\n{time},b,1\n");
        assert_stops(read(&text, flags), &["log:3", "above the header"]);
        let (read, notes) = read_all(&text, &format!("{flags} --skip-bad-rows"));
        assert_eq!(read.len(), 1);
        assert!(notes.unwrap()[0].starts_with(&format!("Skipped {rows} bad rows")));
    }
}

#[test]
fn nothing_at_all_is_a_log_with_no_events() {
    for bytes in [b"".to_vec(), b"\r\n\n".into(), "\u{feff}".into(), b"sep=;\n".into(), gzip(b"")] {
        assert_eq!(read_all(bytes, ""), (vec![], Ok(vec!["log is empty.".into()])));
    }
}

#[test]
fn a_no_break_space_does_not_split_a_key() {
    assert_eq!(read("t,k,n\n2013-01-01,New\u{a0}York,1\n", "").unwrap()[0].1, "New York");
}

#[test]
fn another_encoding_can_be_named() {
    let key = |bytes: &[u8], name| {
        let log = [b"t,k,n\n2013-01-01,", bytes, b",1\n"].concat();
        read(log, &format!("--encoding {name}")).map(|rows| rows[0].1.clone())
    };
    assert_eq!(key(b"\xe4\xe0", "windows-1251").unwrap(), "да");
    assert_eq!(key(b"caf\xe9", "windows-1252").unwrap(), "café");
    assert_eq!(key(b"\x93\x8c\x8b\x9e", "shift_jis").unwrap(), "東京");
    assert_stops(key(b"\x82\xff", "shift_jis"), &["log:2", "not legal in the file's encoding"]);
    assert_eq!(read(format!("\u{feff}{CLEAN}"), "--encoding shift_jis"), Ok(clean_rows()));
}

#[test]
fn bytes_that_are_not_utf_8_are_never_guessed_at() {
    // A character that was cut short, Windows-1252, and Shift-JIS.
    for key in [&b"caf\xc3"[..], b"caf\xe9", b"\x93\x8c\x8b\x9e"] {
        let csv = [b"t,k,n\n2013-01-01,a,1\n2013-01-01,", key, b",1\n"].concat();
        let object = |key: &[u8]| [br#"{"t":"2013-01-01","n":1,"k":""#, key, b"\"}\n"].concat();
        for log in [csv, [object(b"a"), b"\n".into(), object(key)].concat()] {
            for flags in ["", "--skip-bad-rows"] {
                assert_stops(read(&log, flags), &["log:3", "`--encoding windows-1252`"]);
            }
            let (rows, notes) = read_all(&log, "--encoding utf-8 --skip-bad-rows");
            assert_eq!(rows.len(), 1);
            assert!(notes.unwrap()[0].starts_with("Skipped 1 bad row. The first is log:3"));
        }
    }
}

#[test]
fn a_name_that_is_not_utf_8_matters_only_if_it_is_wanted() {
    let log = Folder::with_log(b"t,Gr\xf6\xdfe\n2013-01-01,gro\xdf\n");
    log.run("lateness log --time t").succeeds();
    let wanted = "lateness log --time t --partition-by Größe";
    log.run(wanted).refuses(&["log:1", "`--encoding windows-1252`"]);
    log.run(&format!("{wanted} --encoding windows-1252")).succeeds();
}

#[test]
fn utf_16_needs_its_mark_or_its_name_and_must_be_whole() {
    let json = "{\"t\":1357035300,\"k\":\"a\",\"n\":1}\n";
    for (name, unit) in
        [("utf-16le", u16::to_le_bytes as fn(_) -> _), ("utf-16be", u16::to_be_bytes)]
    {
        for text in [CLEAN, json] {
            let bytes: Vec<_> = text.encode_utf16().flat_map(unit).collect();
            assert_stops(read(&bytes, ""), &["log:1", &format!("`--encoding {name}`")]);
            assert_eq!(read(&bytes, &format!("--encoding {name}")), read(text, ""));
        }
        let mut cut: Vec<_> =
            "\u{feff}t,n,k\n2013-01-01,1,a😀".encode_utf16().flat_map(unit).collect();
        cut.truncate(cut.len() - 2);
        assert_stops(read(cut, ""), &["log:2", "not legal in the file's encoding"]);
    }
}

#[test]
fn json_paths_reach_nested_and_dotted_names() {
    let line = r#"{"a":{"b.c":{"t":1357035300}},"a.k":7,"b":{"a":{"k":8}}}"#;
    let flags = "--time a.b.c.t --key a.k --window tumbling:1m --out-of-orderness 0s --format csv";
    let rows = Folder::with_log(line).run(&format!("run log {flags}")).rows();
    assert_eq!(rows, ["7,2013-01-01T10:15:00Z,2013-01-01T10:16:00Z,1,"]);
}

#[test]
fn beyond_the_limits_on_json_fields_only_an_exact_name_is_found() {
    let find =
        |line: &str, time: &str| Folder::with_log(line).run(&format!("lateness log --time {time}"));
    let wide = |others| format!("{{{}\"t\":1357035300}}", "\"x\":0,".repeat(others));
    find(&wide(9_999), "T").succeeds();
    find(&wide(10_000), "T").refuses(&["has no `T`"]);
    find(&wide(10_000), "t").succeeds();

    let [short, long] = [999, 1000].map(|length| "a".repeat(length));
    let nested = |name| format!("{{\"{name}\":{{\"t\":1357035300}}}}");
    find(&nested(&short), &format!("{short}.T")).succeeds();
    find(&nested(&long), &format!("{long}.T")).refuses(&["has no `aaa"]);
    find(&nested(&long), &format!("{long}.t")).succeeds();
}

#[test]
fn limits() {
    let nested = |depth| {
        let (open, close) = ("[".repeat(depth), "]".repeat(depth));
        read(format!("{{\"t\":1357035300,\"k\":\"{open}\",\"n\":1,\"x\":{open}{close}}}"), "")
    };
    assert_eq!(nested(127).unwrap().len(), 1);
    assert_stops(nested(128), &["limit of 128"]);
    assert_stops(read(format!("t,k,n\n{}", ",".repeat(100_000)), ""), &["limit of 100000 fields"]);
    for endless in ["x", "\n"] {
        let text = format!("t,k,n\n\"{}", endless.repeat(8 << 20));
        assert_stops(read(text, "--skip-bad-rows"), &["log:2", "limit of 8 MiB"]);
    }
}

/// Bytes that get past the first checks: a legal file with pieces cut out and put in.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..4),
        "[\",;\t\r\n{}\\[\\]\\\\.:eE0-9 -]{0,6}".prop_map(String::into_bytes),
    ];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, piece), 0..6);
    (prop::sample::select(spellings()), edits).prop_map(|((_, mut bytes), edits)| {
        for (at, cut, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + cut).min(bytes.len()), piece);
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[cfg(unix)]
    #[test]
    fn any_bytes_read_the_same_however_they_arrive(
        bytes in prop_oneof![1 => prop::collection::vec(any::<u8>(), 0..200), 9 => damaged()],
        step in 1..9_usize,
    ) {
        let folder = Folder::with_log(&bytes);
        let [whole, trickled] = [1000, step].map(|step| {
            let (run, socket) = trickle(&folder, "--out-of-orderness 0s --skip-bad-rows", step);
            let _ = socket.send(b"");
            let mut outcome = run.ends();
            // Whether there is time for a warning depends on the machine.
            let lines = outcome.stderr.split_inclusive('\n');
            outcome.stderr = lines.filter(|line| !line.starts_with("warning")).collect();
            parsed(outcome)
        });
        // How much of a broken gzip stream comes out before the error depends on the reads.
        let zipped = bytes.starts_with(b"\x1f\x8b");
        prop_assert!(whole == trickled || zipped && whole.1.is_err() && trickled.1.is_err());
    }

    #[test]
    fn no_value_panics(
        texts in prop::collection::vec(
            r"\PC{0,30}|[-+0-9.,eE ']{0,45}|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[T ][0-9]{1,2}:[0-9:.+Zapm -]{0,16}",
            30,
        ),
        flags in prop::sample::select(&[
            "", "--epoch-unit s", "--epoch-unit ns", "--timezone Pacific/Apia --date-order dmy",
            "--time-format %s", "--time-format %Y-%m-%dT%H:%M --timezone +23:00",
        ]),
    ) {
        let texts: Vec<_> = texts.iter().map(|text| text.replace('"', "")).collect();
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        // Any exit but 0 or 2 fails in `parsed`.
        let _ = times(&texts, &format!("{flags} --skip-bad-rows"));
        let _ = amounts(';', &texts, "--skip-bad-rows --decimal comma");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5))]

    #[test]
    fn rfc_3339_agrees_with_jiff(texts in prop::collection::vec(
        r"[0-8][0-9]{3}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])",
        300,
    )) {
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        let expected = texts.iter().filter_map(|text| text.parse::<jiff::Timestamp>().ok());
        let expected = expected.map(|time| time.as_nanosecond().div_euclid(1_000_000) as i64);
        prop_assert_eq!(times(&texts, "--skip-bad-rows"), Ok(expected.collect()));
    }

    #[test]
    fn decimals_survive_printing(
        texts in prop::collection::vec(r"-?([1-9][0-9]{0,30}(\.[0-9]{0,30}[1-9])?|0\.0{0,30}[1-9])", 300),
    ) {
        let values: Vec<_> = texts.iter().map(String::as_str).collect();
        prop_assert_eq!(&amounts(',', &values, "--decimal point").unwrap(), &texts);
    }

    #[test]
    fn fields_are_what_the_csv_crate_wrote(values in prop::collection::vec("[a\", \r\n]{0,5}", 300)) {
        let mut writer =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        writer.write_record(["t", "x", "k", "n"]).unwrap();
        for (time, pair) in (FIRST..).zip(values.windows(2)) {
            writer.write_record([&time.to_string(), &pair[0], &pair[1], "1"]).unwrap();
        }
        let rows = read(writer.into_inner().unwrap(), "").unwrap();
        prop_assert_eq!(&rows.into_iter().map(|row| row.1).collect::<Vec<_>>(), &values[1..]);
    }
}
