//! The one place that reads a log: bytes, blocks, lines, fields, and then times and numbers.
//!
//! No decision looks ahead. Each guess (the delimiter, the epoch's unit, the decimal mark, day or
//! month first) is made from the first value that needs it, and only if that value can be read one
//! way. Later rows are held to it. So a stream gives the same events as a file, each as soon as its
//! line is complete, and what is in doubt stops the run and names a flag.
//!
//! The workers parse blocks ahead of their turn, which changes no result: see [`parser`].

mod blocks;
pub mod bytes;
mod calendar;
mod charset;
mod columns;
mod decoder;
mod epoch;
mod event;
mod fields;
pub mod file;
mod flaw;
mod header;
mod json;
mod layout;
mod lines;
mod live;
mod log;
mod marks;
mod merge;
mod number;
mod options;
mod parser;
mod pattern;
mod reader;
mod table;
mod time;
#[cfg(feature = "kafka")]
mod value;
mod version_1;
mod zone;

pub use self::charset::composed;
pub use self::columns::{Column, Measure, Role};
#[cfg(feature = "kafka")]
pub use self::decoder::{Decoder, Learnt};
pub use self::event::{Amounts, Consumer, Event, Origin, Row, Span};
pub use self::flaw::Flaw;
#[cfg(feature = "kafka")]
pub use self::live::Doubt;
pub use self::log::Position;
pub use self::merge::Logs;
pub use self::options::{InputOptions, Syntax, parse_delimiter, parse_encoding};
pub use self::reader::{FileReader, Opened};
pub use self::time::TimeOptions;
pub use self::zone::parse as parse_zone;
