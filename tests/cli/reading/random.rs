//! Random input, against another way of reading or writing it.

use proptest::prelude::*;

use super::*;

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
