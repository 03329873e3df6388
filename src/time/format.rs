//! Timestamps as text. Date libraries stop at the year 9999 and ours run to 294247, so the calendar
//! arithmetic is done here.

use std::fmt;

use super::Timestamp;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// The Gregorian year, month and day that lie `days` after 1970-01-01.
fn date(days: i64) -> (i64, usize, i64) {
    // Years are counted from March, which puts each leap day at the very end of its cycle.
    const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;
    const MONTHS_FROM_MARCH: [i64; 12] = [31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29];

    let days = days + DAYS_FROM_MARCH_OF_YEAR_0;
    let mut year = days.div_euclid(146_097) * 400;
    let mut day = days.rem_euclid(146_097);
    for (years, length, most) in [(100, 36_524, 3), (4, 1_461, 24), (1, 365, 3)] {
        let cycles = (day / length).min(most);
        year += cycles * years;
        day -= cycles * length;
    }
    let mut month = 0;
    while day >= MONTHS_FROM_MARCH[month] {
        day -= MONTHS_FROM_MARCH[month];
        month += 1;
    }
    (year + i64::from(month >= 10), (month + 2) % 12 + 1, day + 1)
}

/// RFC 3339 in UTC with milliseconds, followed by Beam's name for each of the three special values.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = date(self.as_millis().div_euclid(MILLIS_PER_DAY));
        let millis = self.as_millis().rem_euclid(MILLIS_PER_DAY);
        let name = match *self {
            Self::MIN => " (TIMESTAMP_MIN_VALUE)",
            Self::MAX => " (TIMESTAMP_MAX_VALUE)",
            Self::END_OF_GLOBAL_WINDOW => " (end of global window)",
            _ => "",
        };
        f.pad(&format!(
            "{}{:04}-{month:02}-{day:02}T{:02}:{:02}:{:02}.{:03}Z{name}",
            if year < 0 { "-" } else { "" },
            year.abs(),
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60,
            millis % 1000,
        ))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::MIN => f.write_str("Timestamp::MIN"),
            Self::MAX => f.write_str("Timestamp::MAX"),
            _ => write!(f, "Timestamp({})", self.as_millis()),
        }
    }
}
