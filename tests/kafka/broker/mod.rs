//! Against a real Apache Kafka broker, whose folder `WATERLINE_KAFKA_BROKER` names. `.ci/kafka` starts
//! one and runs these.

#[cfg(feature = "cli")]
mod command;
mod job;
mod losses;
mod reader;
mod support;
