//! The engine, through its public API.

mod explaining;
mod model;
mod properties;
mod run;
mod support;
