//! The engine, through its public API.

mod model;
mod properties;
mod run;
