//! The Kafka source, on librdkafka's mock cluster. Those in `broker` need a real one: see `.ci/kafka`.

#![cfg(feature = "kafka")]

mod broker;
#[cfg(feature = "cli")]
#[path = "../cli/support.rs"]
#[allow(dead_code, reason = "the command's own tests use the rest")]
mod cli;
#[cfg(feature = "cli")]
mod command;
mod flights;
mod job;
mod log;
#[cfg(feature = "cli")]
mod long_runs;
mod mistakes;
mod reader;
mod stored;
mod support;
mod timestamps;
mod wording;
