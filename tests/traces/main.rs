//! Replaying and recording traces.

#![cfg(feature = "trace")]

mod data;
mod illegal;
mod job;
mod plain;
mod recorded;
