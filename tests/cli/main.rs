//! The `waterline` command, run as a process.

#![cfg(feature = "cli")]

mod lateness;
mod replay;
mod support;
