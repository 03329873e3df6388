//! Fired windows as lines of CSV or JSON. A key stays text in each.

use std::io::{self, Write};

use csv_core::{QuoteStyle, Writer, WriterBuilder};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::text::{needs_apostrophe, unsafe_to_print};

/// Writes lines of CSV.
pub struct Csv {
    plain: Writer,
    quoting: Writer,
    /// Whether the line has a cell yet, and whether `quoting` wrote its last.
    has_cell: Option<bool>,
}

impl Default for Csv {
    fn default() -> Self {
        let quoting = WriterBuilder::new().quote_style(QuoteStyle::Always).build();
        Self { plain: Writer::new(), quoting, has_cell: None }
    }
}

impl Csv {
    /// Adds a cell of the command's own.
    pub fn cell(&mut self, out: &mut Vec<u8>, text: &str) {
        self.write(out, text, false);
    }

    /// Adds a cell of the user's text. A spreadsheet may start a new cell at a semicolon or a tab,
    /// and may take padding off, so those are quoted too.
    pub fn text(&mut self, out: &mut Vec<u8>, text: &str) {
        let guarded = needs_apostrophe(text).then(|| format!("'{text}"));
        let text = guarded.as_deref().unwrap_or(text);
        self.write(out, text, text.contains([';', '\t']) || text.trim().len() < text.len());
    }

    /// Ends a line of more than one cell.
    pub fn end(&mut self, out: &mut Vec<u8>) {
        let is_quoted = self.has_cell.take() == Some(true);
        append(out, 4, |room| self.writer(is_quoted).terminator(room).1);
    }

    fn write(&mut self, out: &mut Vec<u8>, text: &str, is_quoted: bool) {
        append(out, 2 * text.len() + 4, |room| {
            let before = self.has_cell.replace(is_quoted);
            let at = before.map_or(0, |was_quoted| self.writer(was_quoted).delimiter(room).1);
            at + self.writer(is_quoted).field(text.as_bytes(), &mut room[at..]).2
        });
    }

    fn writer(&mut self, is_quoted: bool) -> &mut Writer {
        if is_quoted { &mut self.quoting } else { &mut self.plain }
    }
}

/// Lets `write` fill up to `most` more bytes. It says how many it has.
fn append(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut [u8]) -> usize) {
    let start = out.len();
    out.resize(start + most, 0);
    let written = write(&mut out[start..]);
    out.truncate(start + written);
}

/// A figure that was asked for. It is `null` if no event had an amount.
pub type JsonFigure = Option<Box<RawValue>>;

#[derive(Serialize)]
pub struct JsonRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<&'a str>,
    pub key: Option<&'a str>,
    pub start: &'a str,
    pub end: &'a str,
    pub count: u64,
    pub sum: JsonFigure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<JsonFigure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<JsonFigure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<JsonFigure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early: Option<bool>,
    pub late: bool,
}

impl JsonRow<'_> {
    pub fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Printable))?;
        writeln!(out)
    }
}

/// JSON allows some control codes to go unescaped, which a terminal would obey.
struct Printable;

impl serde_json::ser::Formatter for Printable {
    fn write_string_fragment<W>(&mut self, out: &mut W, mut text: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        while let Some((at, unsafe_char)) = text.char_indices().find(|it| unsafe_to_print(it.1)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(unsafe_char))?;
            text = &text[at + unsafe_char.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
