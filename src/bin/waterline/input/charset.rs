//! Which bytes of a log are text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Flaw;

/// How the stream of a log came to be taken for UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    /// Nothing names an encoding, so other bytes put the whole file in doubt.
    Assumed,
    /// A byte-order mark or `--encoding` says so, and other bytes are one broken value.
    Declared,
    /// It was made from another encoding, with U+FFFD for what is not legal there.
    Transcoded,
}

impl Charset {
    pub fn of(encoding: Option<&'static Encoding>) -> Self {
        match encoding {
            None => Self::Assumed,
            Some(encoding) if encoding == UTF_8 => Self::Declared,
            Some(_) => Self::Transcoded,
        }
    }

    #[inline(always)]
    pub fn text(self, bytes: &[u8]) -> Result<&str, Flaw> {
        str::from_utf8(bytes).map_err(|_| self.flaw())
    }

    /// Refuses a value that was not legal before it was transcoded.
    #[inline(always)]
    pub fn check(self, value: &str) -> Result<(), Flaw> {
        if self == Self::Transcoded && value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.flaw());
        }
        Ok(())
    }

    #[cold]
    pub fn flaw(self) -> Flaw {
        match self {
            Self::Assumed => Flaw::ambiguous(
                "is not UTF-8; name the encoding, as in `--encoding windows-1252`, or with \
                 `--encoding utf-8` take this for a bad row",
            ),
            Self::Declared | Self::Transcoded => Flaw::bad("is not legal in the file's encoding"),
        }
    }
}

/// `text` with its accents composed and its no-break spaces made plain, so that keys which differ
/// only in how they were typed are one.
pub fn composed(text: &str) -> Cow<'_, str> {
    const NO_BREAK_SPACE: char = '\u{a0}';
    if text.is_ascii() || is_nfc(text) && !text.contains(NO_BREAK_SPACE) {
        return text.into();
    }
    text.nfc().map(|c| if c == NO_BREAK_SPACE { ' ' } else { c }).collect()
}
