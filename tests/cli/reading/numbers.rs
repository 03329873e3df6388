//! Amounts, as people write them.

use super::*;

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
    for value in ["NaNa", "inf", "1,23,4", "1 2", ".", "-", "1e", "$5", "0x10"] {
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
