//! The bridges to timely dataflow, and `waterline run --cluster` as real processes on loopback.

#![cfg(feature = "timely")]

mod bridges;
#[cfg(feature = "cli")]
mod failures;
#[cfg(feature = "cli")]
mod results;
#[cfg(feature = "cli")]
mod stalls;
#[cfg(feature = "cli")]
mod support;

/// Far longer than any test needs. It only turns a hang into a failure.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);
