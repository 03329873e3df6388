//! Reads the rest of a log whose checkpoint is of version 1, which guessed at the encoding.
//!
//! Its offsets count the bytes that it saw, and its `--late` file has them as they were. So such a
//! run keeps its guesses to its end. No other run uses any of this.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use super::Flaw;

/// What version 1 took the text for. It stored the place of the variant, so the order is fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Guess {
    #[default]
    Undecided,
    DeclaredUtf8,
    Transcoded,
    Utf8,
    Windows1252,
}

impl Guess {
    /// The first value that is not ASCII decides, and later ones are held to it.
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Result<Cow<'a, str>, Flaw> {
        if !bytes.is_ascii() {
            let here = if str::from_utf8(bytes).is_ok() { Self::Utf8 } else { Self::Windows1252 };
            if *self == Self::Undecided {
                *self = here;
            } else if *self != here {
                return Err(Flaw::ambiguous(
                    "is not in the same encoding as the rows above; name the right one with \
                     `--encoding`",
                ));
            }
        }
        Ok(text(bytes))
    }

    pub fn note(self) -> Option<String> {
        (self == Self::Windows1252)
            .then(|| "Text was read as Windows-1252; `--encoding` names another.".into())
    }
}

/// UTF-8, or else Windows-1252.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => WINDOWS_1252.decode_without_bom_handling(bytes).0,
    }
}

/// The encoding of a file that starts with `head`, if it is UTF-16 with no byte-order mark.
pub fn unmarked_utf_16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [1..=255, 0, _, _, ..] => Some(UTF_16LE),
        [0, 1..=255, _, _, ..] => Some(UTF_16BE),
        _ => None,
    }
}
