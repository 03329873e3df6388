//! Which instant a time in a log is read as, and which times are refused.

use crate::reading::{FIRST, assert_stops, read_all, times};

#[test]
fn a_pattern_reads_the_whole_time_by_the_usual_rules() {
    for pattern in ["%s.%f", "%s%.f"] {
        let flags = format!("--time-format {pattern}");
        assert_eq!(
            times(&["1357035300.75", "-1.25", "-0.5"], &flags),
            Ok(vec![FIRST + 750, -1250, -500])
        );
    }
    assert_eq!(
        times(&["1970-01-01T01:00PM"], "--time-format %FT%H:%M%p"),
        Ok(vec![13 * 3_600_000])
    );
    assert_stops(times(&["13-01-01"], "--time-format %Y-%m-%d"), &["two digits", "%y"]);

    let zoned = |time: &str, flags: &str| {
        times(&[&format!("{time}[America/New_York]")], &format!("--time-format %FT%R[%Q] {flags}"))
    };
    assert_eq!(zoned("2013-01-01T05:15", "--timezone Asia/Tokyo"), Ok(vec![FIRST]));
    assert_stops(zoned("2013-03-10T02:30", ""), &["never happens"]);
    assert_stops(zoned("2013-11-03T01:30", ""), &["--repeated-hour"]);
    assert_eq!(
        zoned("2013-11-03T01:30", "--repeated-hour later"),
        times(&["2013-11-03T06:30Z"], "")
    );
}

#[test]
fn numbers_with_nothing_between_them_need_all_their_digits() {
    for (pattern, short, whole) in [
        ("%Y%m%d-%H%M", "20130101-115", "20130101-1015"),
        ("%FT%H%M%S", "2013-01-01T11500", "2013-01-01T101500"),
        ("%Y%m%dT%R", "2013111T10:15", "20130101T10:15"),
        ("%Y%m%d%H%M%S%.f", "2013010111500.0", "20130101101500.0"),
        ("%d/%m/%Y_%H%M", "1/1/2013_115", "1/1/2013_1015"),
        ("%FT%-H%M", "2013-01-01T115", "2013-01-01T1015"),
        ("%FT%k%M", "2013-01-01T115", "2013-01-01T1015"),
        ("%FT%H%M%S%.f", "2013-01-01T11500.000000", "2013-01-01T101500.000000"),
        ("20%y%m%dT%R", "2013111T10:15", "20130101T10:15"),
    ] {
        let flags = format!("--time-format {pattern}");
        assert_stops(times(&[short], &flags), &[short, "leading zeros"]);
        assert_eq!(times(&[whole], &flags), Ok(vec![FIRST]));
    }
}

#[test]
fn a_lost_zero_is_no_fault_where_only_one_reading_is_a_time() {
    for (pattern, text, expected) in [
        ("%Y%m%d", "2013071", "2013-07-01"),
        ("%Y%m%d%H", "201301015", "2013-01-01T05:00"),
        ("%Y%j", "201345", "2013-02-14"),
        ("%Y%m%-d", "2013115", "2013-11-05"),
        ("%Y%m%e", "201311 5", "2013-11-05"),
        ("%Y%m%d%H%M", "20131111 1015", "2013-11-11T10:15"),
        ("%FT%H%M", "2013-01-01T160", "2013-01-01T16:00"),
    ] {
        let read = times(&[text], &format!("--time-format {pattern}"));
        assert_eq!(read, Ok(times(&[expected], "").unwrap()), "{text}");
    }
}

#[test]
fn a_time_that_contradicts_itself_is_a_bad_row() {
    for (pattern, wrong, right, cause) in [
        (
            "%F_%H:%M%t%p",
            "2013-01-01_13:00 AM",
            "2013-01-01_10:15 AM",
            "AM with an hour after noon",
        ),
        ("%F_%P%T", "2013-01-01_am22:15:00", "2013-01-01_am10:15:00", "AM with an hour after noon"),
        ("%FT%R/%j", "2013-01-01T10:15/002", "2013-01-01T10:15/001", "disagree"),
        ("%FT%R/%V", "2013-01-01T10:15/02", "2013-01-01T10:15/01", "disagree"),
        ("%Y-%m/%jT%R", "2013-02/001T10:15", "2013-01/001T10:15", "disagree"),
        ("%s/%F", "1357035300/2014-01-01", "1357035300/2013-01-01", "disagree"),
        (
            "%s/%FT%R%z",
            "1357035300/2013-01-01T10:15+0100",
            "1357035300/2013-01-01T11:15+0100",
            "disagree",
        ),
        ("%s%z[%Q]", "1357035300+0100[Asia/Tokyo]", "1357035300+0900[Asia/Tokyo]", "offset"),
        ("%FT%R%z[%Q]", "2013-01-01T11:15+0100[UTC]", "2013-01-01T10:15+0000[UTC]", "offset"),
        ("%a%FT%R", "Mon2013-01-01T10:15", "Tue2013-01-01T10:15", "weekday"),
        ("", "Mon, 1 Jan 2013 10:15", "Tuesday, 1 Jan 2013 10:15", "weekday"),
        ("", "2013-01-01 11:15 +0100 UTC", "2013-01-01 10:15 +0000 UTC", "not a time"),
        ("", "2013-01-01 13:00 AM", "2013-01-01 10:15 AM", "not a time"),
    ] {
        let flags =
            if pattern.is_empty() { String::new() } else { format!("--time-format {pattern}") };
        assert_stops(times(&[wrong], &flags), &[wrong, cause]);
        assert_eq!(times(&[wrong, right], &format!("{flags} --skip-bad-rows")), Ok(vec![FIRST]));
    }
    let agreeing = ["00:00AM", "12:00AM", "00:00PM", "12:00PM", "13:00PM"]
        .map(|it| format!("1970-01-01T{it}"));
    assert_eq!(
        times(&agreeing.each_ref().map(String::as_str), "--time-format %FT%R%p"),
        Ok([0, 0, 12, 12, 13].map(|hour| hour * 3_600_000).into())
    );
    assert_eq!(times(&["1968-01-01"], "--time-format %C%y-%m-%d"), times(&["1968-01-01"], ""));
}

#[test]
fn a_date_alone_is_the_first_instant_of_its_day() {
    for (zone, date, first, fault) in [
        ("America/Sao_Paulo", "2018-11-04", "03:00Z", "never happens"),
        ("America/Havana", "2023-11-05", "04:00Z", "happens twice"),
    ] {
        for pattern in ["", "--time-format %F"] {
            let read = times(&[date], &format!("--timezone {zone} {pattern}"));
            assert_eq!(read, times(&[&format!("{date}T{first}")], ""));
        }
        assert_stops(times(&[&format!("{date}T00:00")], &format!("--timezone {zone}")), &[fault]);
    }
}

#[test]
fn mistakes_in_a_pattern_are_named() {
    let cases = [
        ("yyyy-MM-dd", "strptime's directives"),
        ("%Y-%m-%dT%H:%m", "month twice"),
        ("%Y-%M-%dT%T", "minute twice"),
        ("%FT%-I:%M", "needs %p"),
        ("%FT%T%Z", "--timezone"),
        ("%b%eT%T", "no year"),
        ("%é%.", "no year"),
    ];
    for (pattern, cause) in cases {
        assert_stops(times(&[], &format!("--time-format {pattern}")), &[cause]);
    }
    for pattern in ["%s", "%FT%T%.f%:z", "%-m/%-d/%y_%-I:%M%p", "%Y%m%d%%m", "%Y-%j"] {
        assert_eq!(times(&[], &format!("--time-format {pattern}")), Ok(vec![]), "{pattern}");
    }
}

#[test]
fn ways_of_writing_one_instant() {
    let cases = [
        ("2013-01-01t10:15:00.000999z", ""),
        ("2013-01-01 10:15", ""),
        ("2013-01-01 15:45:00+05:30", "--timezone Asia/Tokyo"),
        ("2013-01-01T05:15:00-0500", ""),
        ("2013-01-01 11:15:00,000 +01", ""),
        ("2013-01-01 05:15:00", "--timezone America/New_York"),
        ("2013-01-01 05:15:00", "--timezone -05:00"),
        ("2013/01/01 10:15:00 UTC", ""),
        ("2013-01-01 11:15:00 +0100 CET", ""),
        ("2013-01-01 13:15:00 +0300 +03", ""),
        ("2013-01-01 10:15:00.0001 +0000 UTC m=+0.000012", ""),
        ("Tue Jan 01 2013 11:15:00 GMT+0100 (Central European Standard Time)", ""),
        ("2013-01-01T11:15+01:00[Europe/Paris]", ""),
        ("2013-01-01T05:15-05:00[America/Mexico_City][u-ca=iso8601]", ""),
        ("1/1/2013 10:15 AM", "--date-order mdy"),
        ("01/Jan/2013:10:15:00 +0000", ""),
        ("Tue, 1 Jan 2013 10:15:00 GMT", ""),
        ("January 1, 2013, 10:15", ""),
        ("1357035300", ""),
        ("1357035300.0009", ""),
        ("1.3570353E9", ""),
        ("1357035300000", ""),
        ("1357035300000999", ""),
        ("1357035300000999999", ""),
        ("130101-1115", "--time-format %y%m%d-%H%M --timezone Europe/Paris"),
        ("130101-1115+0100", "--time-format %y%m%d-%H%M%z --timezone Asia/Tokyo"),
    ];
    for (text, flags) in cases {
        assert_eq!(times(&[text], flags), Ok(vec![FIRST]), "{text}");
    }
    assert_eq!(times(&["5", "-1500"], "--epoch-unit us"), Ok(vec![0, -2]));
    assert_eq!(times(&["1970-01-01 12:00 am", "1970-01-01T00:00:60Z"], ""), Ok(vec![0, 59_999]));
    assert_eq!(times(&["1357035300", "0"], ""), Ok(vec![FIRST, 0]));
}

#[test]
fn times_in_doubt_stop_even_when_bad_rows_are_skipped() {
    let cases: [(&[&str], &str, &str); 10] = [
        (&["01/02/2013"], "", "--date-order"),
        (&["13/01/2013", "01/13/2013"], "", "--date-order"),
        (&["100"], "", "--epoch-unit"),
        (&["41275.43"], "", "--epoch-unit"),
        (&["20130101101500"], "", "--time-format"),
        (&["2013010110"], "", "--time-format"),
        (&["1.35704e+09"], "", "--epoch-unit"),
        (&["1.35704E+12"], "", "--epoch-unit"),
        (&["1357035300", "1357035300000"], "", "--epoch-unit"),
        (&["2013-11-03 01:30"], "--timezone America/New_York", "--repeated-hour"),
    ];
    for (values, flags, way_out) in cases {
        let outcome = times(values, &format!("{flags} --skip-bad-rows"));
        assert!(!outcome.as_ref().unwrap_err().contains("every row"), "{values:?}");
        assert_stops(outcome, &[values[values.len() - 1], "column `t`", way_out]);
    }
}

#[test]
fn doubts_about_times_are_settled() {
    let day = 86_400_000;
    assert_eq!(times(&["13/01/1970", "01/02/1970"], ""), Ok(vec![12 * day, 31 * day]));
    assert_eq!(times(&["01.02.1970"], "--date-order mdy"), Ok(vec![day]));
    for (which, expected) in [("earlier", "2013-11-03T05:30Z"), ("later", "2013-11-03T06:30Z")] {
        let flags = format!("--timezone America/New_York --repeated-hour {which}");
        assert_eq!(times(&["2013-11-03 01:30"], &flags), times(&[expected], ""));
    }
}

#[test]
fn what_is_not_a_time_is_refused() {
    let values = ["2013-02-29", "2013-01-01T24:00", "2013-01-01 10:15 EST", "10:15", "1/1/13", ""];
    for value in values {
        assert_stops(times(&[value], ""), &["log:2", value, "column `t`", "--skip-bad-rows"]);
    }
    assert_stops(times(&["2013-03-10 02:30"], "--timezone America/New_York"), &["never happens"]);
    assert_stops(times(&["99999999999999999999"], "--epoch-unit s"), &["out of range"]);
}

#[test]
fn a_placeholder_among_dates_is_one_bad_row() {
    let values = ["1970-01-02", "0", "1970-01-02"];
    assert_stops(times(&values, ""), &["log:3", "rows above have dates", "--skip-bad-rows"]);
    assert_eq!(times(&values, "--skip-bad-rows"), Ok(vec![86_400_000; 2]));
}

#[test]
fn an_inferred_unit_and_a_given_order_that_looks_wrong_are_named() {
    let notes = |flags| read_all("t,k,n\n1357035300,a,1\n", flags).1.unwrap().concat();
    assert_eq!(notes(""), "Times were read as epoch seconds.");
    assert_eq!(notes("--epoch-unit s"), "");
    assert_stops(times(&["13/01/2013"], "--date-order mdy"), &["check `--date-order`"]);
}

#[test]
fn a_first_time_in_another_unit_than_the_given_one_is_refused() {
    for (value, cause) in [
        ("1357035300", "looks like epoch seconds, not milliseconds"),
        ("1357035300000000", "looks like epoch microseconds, not milliseconds"),
        ("1357035300000000000", "looks like epoch nanoseconds, not milliseconds"),
        ("300000000000000", "after the year 9999"),
    ] {
        let outcome = times(&[value], "--epoch-unit ms --skip-bad-rows");
        assert_stops(outcome, &["log:2", value, cause, "`--any-time`"]);
    }
    assert_eq!(times(&["1357035300"], "--epoch-unit ms --any-time"), Ok(vec![1_357_035_300]));
    let from_zero = [&["0"][..], &["1357035300"; 20]].concat();
    assert_eq!(times(&from_zero, "--epoch-unit ms").map(|times| times.len()), Ok(21));
}

#[test]
fn a_change_of_unit_is_refused_and_a_few_strays_are_not() {
    let sound = "1357035300000";
    for (stray, unit) in [("1357035300", "seconds"), ("1357035300000000", "microseconds")] {
        let few = [&[sound][..], &[stray; 15], &[sound], &[stray; 15]].concat();
        assert_eq!(times(&few, "--epoch-unit ms").map(|times| times.len()), Ok(32));
        let changed = [&[sound][..], &[stray; 16]].concat();
        let outcome = times(&changed, "--epoch-unit ms --skip-bad-rows");
        assert_stops(outcome, &["log:18", &format!("epoch {unit}"), "the 15 before it"]);
    }
}
