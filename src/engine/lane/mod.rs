//! How commits reach the propagator: each committer appends them to a lane of its own.
//!
//! ```text
//! Writer ─ entries, in pages ─────────────────▶ LaneReader ─┐
//!        ─ keys and the next page, by channel ─▶            ├─▶ Merge ──▶ the tracker
//! Writer ─────────────────────────────────────▶ LaneReader ─┘
//! ```
//!
//! | File | Its rule |
//! | --- | --- |
//! | `length` | One exchange shows a whole commit, and says whether the propagator is looking. |
//! | `order` | A commit is applied after those that made its tokens, and after earlier ones for keys. |
//! | `merge` | Each cut has every commit that returned before one in it began. |
//! | `gate` | A commit is applied or refused, whatever it races with, and nobody waits for it. |
//! | `entry`, `draft`, `page`, `spares` | What is written, and where. |
//! | `writer`, `reader` | The two ends of a lane. |

mod draft;
mod entry;
mod gate;
mod length;
mod merge;
mod order;
mod page;
mod reader;
mod spares;
mod writer;

pub(super) use self::draft::Draft;
pub(super) use self::entry::Entry;
pub(super) use self::gate::Entrance;
pub(super) use self::merge::{Merge, Seal, Tally};
pub(super) use self::order::Order;
pub(crate) use self::reader::Step;
pub(super) use self::writer::{Appended, Writer};
