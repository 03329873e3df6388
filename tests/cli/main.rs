//! The `waterline` command, run as a process.

#![cfg(feature = "cli")]

mod flights;
mod inputs;
mod lateness;
mod measures;
mod reading;
mod replay;
mod resuming;
mod rolling;
mod run;
mod several;
mod stored;
mod streaming;
mod support;
mod times;
