//! Counts, sums, extremes and means.

use std::any::Any;
use std::ops::{AddAssign, SubAssign};

use super::{Aggregate, Retract};

/// How many events there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count;

impl<E: ?Sized> Aggregate<E> for Count {
    type Accumulator = u64;

    fn empty(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &E) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, later: u64) {
        *count += later;
    }

    fn unordered_merge(&self) -> Option<fn(&mut u64, &u64)> {
        Some(|count, other| *count += other)
    }
}

impl<E: ?Sized> Retract<E> for Count {
    fn retract(&self, count: &mut u64, _: &E) {
        *count = count.saturating_sub(1);
    }
}

/// The sum of a number from each event. [`Windowing`](crate::window::Windowing) has an example.
///
/// A sum of floats can differ in its last digits with the order of the events.
///
/// # Panics
///
/// If a sum of integers does not fit their type, in a release build too. That fails a job. Return a
/// wider type, or [`Wrapping`](std::num::Wrapping) if that is meant.
#[derive(Clone, Copy)]
pub struct Sum<F>(F);

impl<F> Sum<F> {
    /// Adds up what `value` returns.
    pub fn new<E: ?Sized, V>(value: F) -> Self
    where
        F: Fn(&E) -> V,
    {
        Self(value)
    }
}

impl<E: ?Sized, V: Clone + Default + AddAssign + 'static, F: Fn(&E) -> V> Aggregate<E> for Sum<F> {
    type Accumulator = V;

    fn empty(&self) -> V {
        V::default()
    }

    fn add(&self, sum: &mut V, event: &E) {
        add(sum, self.0(event));
    }

    fn merge(&self, sum: &mut V, later: V) {
        add(sum, later);
    }

    fn unordered_merge(&self) -> Option<fn(&mut V, &V)> {
        Some(|sum, other| add(sum, other.clone()))
    }
}

impl<E: ?Sized, V, F: Fn(&E) -> V> Retract<E> for Sum<F>
where
    V: Clone + Default + AddAssign + SubAssign + 'static,
{
    fn retract(&self, sum: &mut V, event: &E) {
        subtract(sum, self.0(event));
    }
}

/// Defines a function that applies `$operator`, and checks it if the type is one of the integers. The
/// compiler knows which it is, and keeps only that case.
macro_rules! checked {
    ($name:ident: $bound:ident, $operator:tt, $method:ident) => {
        checked!($name: $bound, $operator, $method; u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    };
    ($name:ident: $bound:ident, $operator:tt, $method:ident; $($integer:ty)+) => {
        #[inline]
        fn $name<V: $bound + 'static>(sum: &mut V, value: V) {
            $(if let Some(sum) = (sum as &mut dyn Any).downcast_mut::<$integer>()
                && let Some(value) = (&value as &dyn Any).downcast_ref::<$integer>()
            {
                *sum = sum.$method(*value).unwrap_or_else(|| overflow(stringify!($integer)));
                return;
            })+
            *sum $operator value;
        }
    };
}

checked!(add: AddAssign, +=, checked_add);
checked!(subtract: SubAssign, -=, checked_sub);

#[cold]
fn overflow(integer: &str) -> ! {
    panic!("a sum does not fit in `{integer}`; give `Sum` a wider type")
}

macro_rules! extreme {
    ($name:ident, $which:literal, $beats:tt) => {
        #[doc = concat!("The ", $which, " of a value from each event, or `None` if there is none.")]
        /// A value that is not equal to itself, such as NaN, is left out.
        #[derive(Clone, Copy)]
        pub struct $name<F>(F);

        impl<F> $name<F> {
            #[doc = concat!("Keeps the ", $which, " of what `value` returns.")]
            pub fn new<E: ?Sized, V>(value: F) -> Self
            where
                F: Fn(&E) -> V,
            {
                Self(value)
            }

            fn offer<V: PartialOrd>(best: &mut Option<V>, other: Option<V>) {
                let beats = |value: &V| match best {
                    Some(best) => value $beats best,
                    None => value.partial_cmp(value).is_some(),
                };
                if other.as_ref().is_some_and(beats) {
                    *best = other;
                }
            }
        }

        impl<E: ?Sized, V: Clone + PartialOrd, F: Fn(&E) -> V> Aggregate<E> for $name<F> {
            type Accumulator = Option<V>;

            fn empty(&self) -> Option<V> {
                None
            }

            fn add(&self, best: &mut Option<V>, event: &E) {
                Self::offer(best, Some(self.0(event)));
            }

            fn merge(&self, best: &mut Option<V>, later: Option<V>) {
                Self::offer(best, later);
            }

            fn unordered_merge(&self) -> Option<fn(&mut Option<V>, &Option<V>)> {
                Some(|best, other| Self::offer(best, other.clone()))
            }
        }
    };
}

extreme!(Min, "least", <);
extreme!(Max, "greatest", >);

/// The mean of a number from each event.
#[derive(Clone, Copy)]
pub struct Mean<F>(F);

/// The accumulator of [`Mean`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Average {
    /// The sum of the numbers.
    pub sum: f64,
    /// How many there are.
    pub count: u64,
}

impl Average {
    /// The mean, unless there is no number.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    fn absorb(&mut self, other: &Self) {
        *self = Self { sum: self.sum + other.sum, count: self.count + other.count };
    }
}

impl<F> Mean<F> {
    /// Averages what `value` returns.
    pub fn new<E: ?Sized>(value: F) -> Self
    where
        F: Fn(&E) -> f64,
    {
        Self(value)
    }
}

impl<E: ?Sized, F: Fn(&E) -> f64> Aggregate<E> for Mean<F> {
    type Accumulator = Average;

    fn empty(&self) -> Average {
        Average::default()
    }

    fn add(&self, average: &mut Average, event: &E) {
        average.absorb(&Average { sum: self.0(event), count: 1 });
    }

    fn merge(&self, average: &mut Average, later: Average) {
        average.absorb(&later);
    }

    fn unordered_merge(&self) -> Option<fn(&mut Average, &Average)> {
        Some(Average::absorb)
    }
}

impl<E: ?Sized, F: Fn(&E) -> f64> Retract<E> for Mean<F> {
    fn retract(&self, average: &mut Average, event: &E) {
        average.sum -= self.0(event);
        average.count = average.count.saturating_sub(1);
    }
}
