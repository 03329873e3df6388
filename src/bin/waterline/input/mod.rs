//! The one place that reads a log: bytes, then lines, then fields, then times and numbers.
//!
//! Nothing here looks ahead. Each guess (the delimiter, the epoch's unit, the decimal
//! mark, day or month first) is made from the first value that needs it, and only if that value can
//! be read one way. Later rows are held to it. So a stream gives the same events as a file, each as
//! soon as its line is complete, and what is in doubt stops the run and names a flag.

pub mod bytes;
mod calendar;
mod charset;
mod columns;
mod decoder;
mod epoch;
mod fields;
pub mod file;
mod flaw;
mod header;
mod json;
mod layout;
mod lines;
mod live;
mod log;
mod merge;
mod number;
mod options;
mod pattern;
mod table;
mod time;
mod version_1;
mod zone;

pub use self::charset::composed;
pub use self::columns::{Column, Measure, Role};
pub use self::decoder::Event;
#[cfg(feature = "kafka")]
pub use self::decoder::{Decoder, Learnt};
pub use self::flaw::Flaw;
pub use self::log::{Log, Position};
pub use self::merge::{Logs, Next};
pub use self::options::{InputOptions, Syntax};
