//! Fired windows as lines of a table, CSV or JSON. A key stays text in each.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use waterline::window::Timing;

use super::record::{Figure, Room, Row, Total};
use super::windows::Windows;
use crate::flags::Format;
use crate::text::{Utc, needs_apostrophe, printable, quoted, unsafe_to_print};

/// One freak key should not push every later row off the screen.
pub const WIDEST: usize = 100;

#[derive(Clone)]
pub struct RowStyle {
    pub format: Format,
    pub terminal: bool,
    pub windows: Windows,
}

/// The columns of a table: key, times, count, and the figures. Rows come out as windows fire, so
/// they cannot be fitted to those still to come. They widen when they must, and stay that wide.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Widths([usize; 7]);

impl Widths {
    pub fn new(millis: bool) -> Self {
        let mut widths = Self([8, "2013-01-01T10:00:00Z".len(), 7, 12, 12, 12, 12]);
        widths.make(Room { key: 0, millis });
        widths
    }

    pub fn make(&mut self, room: Room) {
        let times = if room.millis { "2013-01-01T10:00:00.000Z".len() } else { 0 };
        self.widen([room.key.into(), times]);
    }

    pub fn fit(&mut self, Row { key, window, total, .. }: &Row) {
        let millis = [window.start(), window.end()].iter().any(|time| time.as_millis() % 1000 != 0);
        self.make(Room { key: 0, millis });
        let figures = total.figures.iter().map(|figure| text(figure, "").len());
        let digits = total.count.max(1).ilog10() as usize + 1;
        self.widen([printable(key).width(), 0, digits].into_iter().chain(figures));
    }

    fn widen(&mut self, needed: impl IntoIterator<Item = usize>) {
        for (width, needed) in self.0.iter_mut().zip(needed) {
            *width = needed.clamp(*width, WIDEST);
        }
    }
}

impl RowStyle {
    /// Whether the widths depend on the events, so that the source must say how much room they need.
    pub fn needs_room(&self) -> bool {
        let Windows { key, shape, .. } = &self.windows;
        self.format == Format::Table && (key.is_some() || shape.is_sessions())
    }

    pub fn header(&self, out: &mut Vec<u8>, widths: &Widths) -> io::Result<()> {
        let names = self.windows.measures().map(|measure| measure.name().to_owned());
        match self.format {
            Format::Table => {
                self.table_line(out, widths, ["change", "key", "start", "end", "count"], names)?
            }
            Format::Csv => {
                let change = if self.windows.changes { "change," } else { "" };
                write!(out, "{change}key,start,end,count,sum")?;
                names.filter(|name| name != "sum").try_for_each(|name| write!(out, ",{name}"))?;
            }
            Format::Jsonl => return Ok(()),
        }
        writeln!(out)
    }

    pub fn row(&self, out: &mut Vec<u8>, widths: &Widths, row: &Row) -> io::Result<()> {
        let Row { key, window, total: Total { count, figures }, timing, withdrawn } = row;
        let (start, end) = (Utc(window.start()), Utc(window.end()));
        let (change, texts) =
            (if *withdrawn { "-" } else { "+" }, figures.iter().map(|it| text(it, "")));
        let (late, early) = (*timing == Timing::Late, *timing == Timing::Early);
        match self.format {
            Format::Table => {
                let (start, end, count) = (start.to_string(), end.to_string(), count.to_string());
                self.table_line(
                    out,
                    widths,
                    [change, &printable(key), &start, &end, &count],
                    texts,
                )?;
                if late || early {
                    write!(out, "  {}", if late { "late" } else { "early" })?;
                }
            }
            Format::Csv => {
                let key = if self.terminal { printable(key) } else { key.as_str().into() };
                if self.windows.changes {
                    write!(out, "{change},")?;
                }
                write!(out, "{},{start},{end},{count}", csv_cell(&key))?;
                // CSV and JSON always have a place for the sum.
                out.extend(self.windows.sum.is_none().then_some(b','));
                texts.into_iter().try_for_each(|text| write!(out, ",{text}"))?;
            }
            Format::Jsonl => {
                out.push(b'{');
                if self.windows.changes {
                    write!(out, r#""change":"{change}","#)?;
                }
                let key = if self.windows.key.is_some() { json_string(key) } else { "null".into() };
                write!(out, r#""key":{key},"start":"{start}","end":"{end}","count":{count},"#)?;
                if self.windows.sum.is_none() {
                    write!(out, r#""sum":null,"#)?;
                }
                for figure in figures {
                    write!(out, r#""{}":{},"#, figure.measure.name(), text(figure, "null"))?;
                }
                if self.windows.early.is_some() {
                    write!(out, r#""early":{early},"#)?;
                }
                write!(out, r#""late":{late}}}"#)?;
            }
        }
        writeln!(out)
    }

    fn table_line(
        &self,
        out: &mut Vec<u8>,
        Widths([keys, times, counts, others @ ..]): &Widths,
        [change, key, start, end, count]: [&str; 5],
        figures: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        if self.windows.changes {
            write!(out, "{change:8}")?;
        }
        if self.windows.key.is_some() {
            write!(out, "{key}{:1$}  ", "", keys.saturating_sub(key.width()))?;
        }
        write!(out, "{start:times$}  {end:times$}  {count:>counts$}")?;
        figures.zip(others).try_for_each(|(figure, width)| write!(out, "  {figure:>width$}"))
    }
}

fn text(figure: &Figure, absent: &str) -> String {
    figure.result().map_or_else(|| absent.into(), |number| number.to_string())
}

/// Semicolons and tabs are quoted too, since a spreadsheet may start a new cell at either.
fn csv_cell(text: &str) -> Cow<'_, str> {
    let text = if needs_apostrophe(text) { format!("'{text}").into() } else { Cow::from(text) };
    let needed = text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim().len() < text.len();
    quoted(text, needed)
}

/// JSON allows some control codes to go unescaped, which a terminal would obey.
fn json_string(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let escaped =
        |c: char| if unsafe_to_print(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    if json.contains(unsafe_to_print) { json.chars().map(escaped).collect() } else { json }
}
