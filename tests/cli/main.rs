//! The `waterline` command, run as a process.

#![cfg(feature = "cli")]

mod flights;
mod lateness;
mod replay;
mod run;
mod streaming;
mod support;
