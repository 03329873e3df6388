//! Headers, fields and bad rows, however a table is laid out.

use super::*;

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
fn a_missing_column_is_reported_from_an_open_stream() {
    let folder = Folder::with_log(format!("when,k,n\n{}", "2013-01-01,a,1\n".repeat(3)));
    let outcome = folder.live(&format!("run - {FLAGS} --out-of-orderness 0s")).ends();
    outcome.refuses(&["<stdin>:1", "no column `t` (for `--time`)", "`when`, `k`, `n`"]);
}

#[test]
fn bad_rows_name_their_line_and_are_skipped_one_at_a_time() {
    let cases = [
        ("2013-01-01,a", "stops before column `n`"),
        ("2013-01-01,a,1,234", "4 fields where the header has 3"),
        ("2013-01-01,a,1,", "4 fields where the header has 3"),
        ("2013-01-01,\"a,1", "quote in column `k`"),
        ("2013-01-01,a,tbd", "\"tbd\" in column `n`"),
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
fn limits() {
    let nested = |depth| {
        let (open, close) = ("[".repeat(depth), "]".repeat(depth));
        read(format!("{{\"t\":1357035300,\"k\":\"{open}\",\"n\":1,\"x\":{open}{close}}}"), "")
    };
    assert_eq!(nested(200).unwrap().len(), 1);
    assert_stops(nested(202), &["limit of 200"]);
    assert_stops(read(format!("t,k,n\n{}", ",".repeat(100_000)), ""), &["limit of 100000 fields"]);
    for endless in ["x", "\n"] {
        let text = format!("t,k,n\n\"{}", endless.repeat(8 << 20));
        assert_stops(read(text, "--skip-bad-rows"), &["log:2", "limit of 8 MiB"]);
    }
}
