//! The executor, through its public API.

mod flights;
mod support;
