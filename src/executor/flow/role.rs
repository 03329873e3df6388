//! Steps whose inputs are of two types.

use crate::Timestamp;
use crate::executor::Event;

/// What an input is to its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main,
    /// Its events are of another type, as on the right of a join.
    Second,
    /// The same, and it has no part in the step's watermark.
    Untimed,
}

/// An event of a main input, or of any other.
pub(crate) enum Either<'a, A, B> {
    Main(&'a Event<A>),
    Second(&'a Event<B>),
}

impl<A, B> Either<'_, A, B> {
    #[inline]
    pub(crate) fn at(&self) -> Timestamp {
        match self {
            Self::Main(event) => event.at(),
            Self::Second(event) => event.at(),
        }
    }

    #[inline]
    pub(crate) fn watermark(&self) -> Timestamp {
        match self {
            Self::Main(event) => event.watermark(),
            Self::Second(event) => event.watermark(),
        }
    }
}
