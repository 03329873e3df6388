//! Exact decimal numbers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::num::NonZero;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

/// Most numbers fit a machine word. With `BigDecimal` for those too, reading epoch times took a
/// sixth longer.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Decimal {
    /// Units, and how many of their digits are the fraction.
    Small(i64, u8),
    Big(Box<BigDecimal>),
}

impl Decimal {
    fn big(&self) -> Cow<'_, BigDecimal> {
        match self {
            Self::Small(units, scale) => Cow::Owned((*units, i64::from(*scale)).into()),
            Self::Big(big) => Cow::Borrowed(big),
        }
    }

    /// Both in the same units, and their scale, if they are small enough.
    fn aligned(&self, other: &Self) -> Option<(i64, i64, u8)> {
        let (&Self::Small(a, of_a), &Self::Small(b, of_b)) = (self, other) else { return None };
        let scale = of_a.max(of_b);
        let units = |n: i64, of: u8| n.checked_mul(10_i64.checked_pow((scale - of).into())?);
        Some((units(a, of_a)?, units(b, of_b)?, scale))
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        if let (Self::Small(units, scale), Self::Small(more, of_more)) = (&mut *self, other)
            && scale == of_more
            && let Some(sum) = units.checked_add(*more)
        {
            *units = sum;
        } else {
            self.add_unlike(other);
        }
    }

    fn add_unlike(&mut self, other: &Self) {
        *self = match self.aligned(other).map(|(a, b, scale)| (a.checked_add(b), scale)) {
            Some((Some(units), scale)) => Self::Small(units, scale),
            _ => Self::Big(Box::new(&*self.big() + &*other.big())),
        };
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.aligned(other).map_or_else(|| self.big().cmp(&other.big()), |(a, b, _)| a.cmp(&b))
    }

    /// Rounded to 16 significant digits, or to as many as `self` has.
    pub fn divided_by(&self, count: u64) -> Self {
        let whole = self.big().normalized();
        let (units, scale) =
            whole.with_scale(whole.fractional_digit_count() + 40).into_bigint_and_scale();
        let digits = NonZero::new(whole.digits().max(16)).expect("it is at least 16");
        // Not `with_prec`, which cuts a negative number short.
        let quotient = BigDecimal::new(units / count, scale);
        Self::Big(Box::new(quotient.with_precision_round(digits, RoundingMode::HalfUp)))
    }

    /// `self × 10^exponent`, rounded down to a whole number, if that fits.
    #[inline]
    pub fn floor_scaled(&self, exponent: i32) -> Option<i64> {
        if let Self::Small(units, scale) = *self
            && let shift = exponent - i32::from(scale)
            && let Some(power) = 10_i64.checked_pow(shift.unsigned_abs())
        {
            return if shift < 0 {
                Some(units.div_euclid(power))
            } else {
                units.checked_mul(power)
            };
        }
        let rounded = self.big().with_scale_round(exponent.into(), RoundingMode::Floor);
        rounded.into_bigint_and_scale().0.to_i64()
    }
}

/// Plain digits with no zeros at the end of the fraction, so equal sums look the same.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self::Small(mut units, mut scale) = self else {
            return self.big().normalized().write_plain_string(f);
        };
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        let mut buffer = itoa::Buffer::new();
        let (digits, scale) = (buffer.format(units.unsigned_abs()), usize::from(scale));
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if units < 0 {
            f.write_str("-")?;
        }
        f.write_str(if whole.is_empty() { "0" } else { whole })?;
        if scale > 0 {
            f.write_str(".")?;
            (fraction.len()..scale).try_for_each(|_| f.write_str("0"))?;
            f.write_str(fraction)?;
        }
        Ok(())
    }
}
