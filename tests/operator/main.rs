//! Operators and channels, through their public API.

mod barriers;
mod explaining;
mod flow;
mod mistakes;
mod random;
mod readers;
mod restoring;
mod stopping;
mod support;
mod timers;
