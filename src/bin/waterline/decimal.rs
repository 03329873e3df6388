//! Exact decimal numbers. Floats round, and so do the decimal crates once they run out of digits.

use std::fmt;

/// `units × 10^-scale`, with up to 38 digits.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
// Events carry one each, and the alignment of an `i128` would pad it from 17 bytes to 32.
#[repr(Rust, packed)]
pub struct Decimal {
    units: i128,
    scale: u8,
}

impl Decimal {
    pub const DIGITS: u8 = 38;

    /// `units × 10^exponent`, if it fits.
    pub fn new(mut units: i128, mut exponent: i32) -> Option<Self> {
        if units == 0 {
            return Some(Self::default());
        }
        while exponent < 0 && units % 10 == 0 {
            (units, exponent) = (units / 10, exponent + 1);
        }
        if exponent > 0 {
            (units, exponent) = (units.checked_mul(power(exponent.unsigned_abs())?)?, 0);
        }
        let scale = u8::try_from(exponent.unsigned_abs()).ok().filter(|&s| s <= Self::DIGITS)?;
        Some(Self { units, scale })
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = |n: Self| match scale - n.scale {
            0 => Some(n.units),
            more => n.units.checked_mul(power(more.into())?),
        };
        Some(Self { units: units(self)?.checked_add(units(other)?)?, scale })
    }

    /// `self × 10^exponent`, rounded down to a whole number, if that fits.
    pub fn floor_scaled(self, exponent: i32) -> Option<i64> {
        let shift = exponent - i32::from(self.scale);
        let scaled = match (shift, power(shift.unsigned_abs())) {
            (0.., factor) => self.units.checked_mul(factor?)?,
            (_, Some(divisor)) => self.units.div_euclid(divisor),
            (_, None) => -i128::from(self.units < 0),
        };
        scaled.try_into().ok()
    }
}

fn power(exponent: u32) -> Option<i128> {
    10_i128.checked_pow(exponent)
}

/// Plain digits with no zeros at the end of the fraction, so equal sums look the same.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { units, scale } = *self;
        if scale == 0 {
            return write!(f, "{units}");
        }
        let scale = usize::from(scale);
        let digits = format!("{:0>width$}", units.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if units < 0 { "-" } else { "" };
        match fraction.trim_end_matches('0') {
            "" => write!(f, "{sign}{whole}"),
            fraction => write!(f, "{sign}{whole}.{fraction}"),
        }
    }
}
