//! The engine, through its public API.

mod cancelling;
mod cases;
mod changing;
mod explaining;
mod faults;
mod graphs;
#[path = "../../benches/support/heap.rs"]
mod heap;
mod memory;
mod misuse;
mod model;
mod observing;
mod properties;
mod quirks;
mod races;
mod random_changes;
mod run;
mod support;
mod taking;
mod traits;
mod waiting;
