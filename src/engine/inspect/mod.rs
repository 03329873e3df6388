//! Optional reports, which watch the propagator.

#[cfg(feature = "metrics")]
pub(super) mod export;
pub(super) mod stalls;
