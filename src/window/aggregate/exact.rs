//! Telling from a type that its values have no rounding and no hidden ties.

/// The paths that such a type's name may be made of.
const EXACT: &[&str] = &[
    "u8",
    "u16",
    "u32",
    "u64",
    "u128",
    "usize",
    "i8",
    "i16",
    "i32",
    "i64",
    "i128",
    "isize",
    "bool",
    "char",
    "str",
    "alloc::string::String",
    "core::cmp::Reverse",
    "core::num::wrapping::Wrapping",
    "core::option::Option",
    "core::time::Duration",
    "waterline::time::timestamp::Timestamp",
    "waterline::window::aggregate::top::Top",
    "waterline::window::kinds::IntervalWindow",
];

/// Whether `T` is made only of integers, text and times, in tuples, arrays and options. Two such
/// values that are equal are the same.
///
/// It goes by the name, since the compiler offers nothing else for any tuple. A name that it does not
/// know costs only speed.
pub(super) fn is_exact<T>() -> bool {
    let is_separator = |letter: char| "()[]<>,;& ".contains(letter);
    let is_length = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    std::any::type_name::<T>()
        .split(is_separator)
        .all(|word| is_length(word) || EXACT.contains(&word))
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::num::Wrapping;
    use std::time::Duration;

    use super::*;
    use crate::Timestamp;
    use crate::window::{Average, IntervalWindow, Top};

    #[test]
    fn floats_and_unknown_types_are_not_exact() {
        assert!(is_exact::<Option<(u64, Reverse<String>, [Wrapping<i8>; 3], &str, ())>>());
        assert!(is_exact::<Top<(Duration, Timestamp, IntervalWindow)>>());
        #[allow(non_camel_case_types)]
        struct u32;
        assert!(!is_exact::<u32>() && !is_exact::<(u8, f64)>() && !is_exact::<Average>());
    }
}
