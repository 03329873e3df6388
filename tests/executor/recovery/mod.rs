//! Checkpoints of jobs. Here a crash is an abort, and `benches/stress` kills real processes.

mod changes;
mod failures;
mod files;
mod in_flight;
mod interleaved;
mod liveness;
mod meaning;
mod output;
mod random;
mod refusing;
mod rolling;
mod state;
mod stored;
mod support;
mod timed;
mod upgrades;
mod values;
mod waiting;
mod windows;
