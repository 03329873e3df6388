//! Gzip, and text that is not plain UTF-8.

use super::*;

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
