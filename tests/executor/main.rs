//! The executor, through its public API.

mod awaiting_room;
mod backlog;
mod chained;
mod contract;
mod deferring;
mod endings;
mod enforcement;
mod explaining;
mod failing;
mod flights;
mod flow;
mod joins;
mod looping;
mod maps;
#[cfg(feature = "metrics")]
mod metrics;
mod mistakes;
mod naive;
mod random;
mod receiving;
#[cfg(feature = "recovery")]
mod recovery;
mod settling;
mod shards;
mod sources;
mod splits;
mod support;
mod timed_waits;
mod timers;
mod timestamps;
mod triggers;
mod unions;
mod warnings;
mod windows;
