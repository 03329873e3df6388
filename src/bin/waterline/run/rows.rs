//! Fired windows as lines of a table, CSV or JSON. A key stays text in each.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use waterline::window::Timing;

use super::record::Row;
use crate::decimal::Decimal;
use crate::flags::Format;
use crate::text::{Utc, printable, unsafe_to_print};

#[derive(Clone, Copy, Debug)]
pub struct RowStyle {
    pub format: Format,
    pub keyed: bool,
    pub summed: bool,
    pub terminal: bool,
}

/// Rows come out as windows fire, so a table cannot be fitted to those still to come. Its columns
/// widen when they must, and stay that wide.
#[derive(Debug)]
pub struct RowWriter<W> {
    out: W,
    style: RowStyle,
    /// Of key, times, count and sum.
    widths: [usize; 4],
}

impl<W: Write> RowWriter<W> {
    pub fn new(out: W, style: RowStyle) -> Self {
        Self { out, style, widths: [8, "2013-01-01T10:00:00Z".len(), 7, 12] }
    }

    pub fn header(&mut self) -> io::Result<()> {
        match self.style.format {
            Format::Table => self.table_line(["key", "start", "end", "count", "sum"], ""),
            Format::Csv => self.out.write_all(b"key,start,end,count,sum\n"),
            Format::Jsonl => Ok(()),
        }
    }

    pub fn row(&mut self, row: &Row, sum: Decimal) -> io::Result<()> {
        let RowStyle { format, keyed, summed, terminal } = self.style;
        let (start, end) = (Utc(row.window.start()), Utc(row.window.end()));
        let Row { key, count, .. } = row;
        let late = row.timing == Timing::Late;
        match format {
            Format::Table => {
                let cells =
                    [start.to_string(), end.to_string(), count.to_string(), sum.to_string()];
                let [start, end, count, sum] = cells.each_ref().map(String::as_str);
                let remark = if late { "  late" } else { "" };
                self.table_line([&printable(key), start, end, count, sum], remark)
            }
            Format::Csv => {
                let key = if terminal { printable(key) } else { key.as_str().into() };
                write!(self.out, "{},{start},{end},{count},", csv_cell(&key))?;
                if summed { writeln!(self.out, "{sum}") } else { writeln!(self.out) }
            }
            Format::Jsonl => {
                let key = if keyed { json_string(key) } else { "null".into() };
                let sum = if summed { sum.to_string() } else { "null".into() };
                write!(self.out, r#"{{"key":{key},"start":"{start}","end":"{end}","#)?;
                writeln!(self.out, r#""count":{count},"sum":{sum},"late":{late}}}"#)
            }
        }
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    fn table_line(
        &mut self,
        [key, start, end, count, sum]: [&str; 5],
        remark: &str,
    ) -> io::Result<()> {
        /// One freak key should not push every later row off the screen.
        const WIDEST: usize = 40;
        let needed = [key.width(), start.len().max(end.len()), count.len(), sum.len()];
        self.widths = std::array::from_fn(|i| self.widths[i].max(needed[i].min(WIDEST)));
        let [keys, times, counts, sums] = self.widths;
        if self.style.keyed {
            write!(self.out, "{key}{:1$}  ", "", keys.saturating_sub(needed[0]))?;
        }
        write!(self.out, "{start:times$}  {end:times$}  {count:>counts$}")?;
        if self.style.summed {
            write!(self.out, "  {sum:>sums$}")?;
        }
        writeln!(self.out, "{remark}")
    }
}

/// Whether a spreadsheet needs an apostrophe before `text` not to take it for a formula. Text that
/// already has some gets one more, so that two keys never come out the same.
pub fn needs_apostrophe(text: &str) -> bool {
    let negative_number = text.strip_prefix('-').is_some_and(|rest| {
        !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    });
    let start = text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace() || c.is_control());
    !negative_number && start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Semicolons and tabs are quoted too, since a spreadsheet may start a new cell at either.
fn csv_cell(text: &str) -> Cow<'_, str> {
    let text = if needs_apostrophe(text) { format!("'{text}").into() } else { Cow::from(text) };
    if text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim().len() < text.len() {
        return format!("\"{}\"", text.replace('"', "\"\"")).into();
    }
    text
}

/// JSON allows some control codes to go unescaped, which a terminal would obey.
fn json_string(text: &str) -> String {
    let mut escaped = String::new();
    for c in serde_json::Value::from(text).to_string().chars() {
        if unsafe_to_print(c) {
            escaped += &format!("\\u{:04x}", c as u32)
        } else {
            escaped.push(c)
        }
    }
    escaped
}
