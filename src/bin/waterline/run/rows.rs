//! Fired windows as lines of a table, or in one of the other [formats](super::formats).

use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::value::RawValue;
use unicode_width::UnicodeWidthStr;
use waterline::window::{IntervalWindow, Timing};

use super::formats::{Csv, JsonRow};
use super::record::{Figure, Room, Row, Total};
use super::windows::Windows;
use crate::flags::Format;
use crate::input::Measure;
use crate::text::{Utc, printable};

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
        let figures = total.figures.iter().map(|figure| text(figure).len());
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

/// Writes rows in a style.
pub struct RowWriter {
    pub style: RowStyle,
    csv: Csv,
    /// The last row's window, with its start and end. Most rows share it with the one before.
    bounds: Option<(IntervalWindow, [String; 2])>,
    number: String,
}

impl RowWriter {
    pub fn new(style: RowStyle) -> Self {
        Self { style, csv: Csv::default(), bounds: None, number: String::new() }
    }

    pub fn header(&mut self, out: &mut Vec<u8>, widths: &Widths) -> io::Result<()> {
        let RowStyle { format, windows, .. } = &self.style;
        let (names, first) =
            (windows.measures().map(Measure::name), ["change", "key", "start", "end", "count"]);
        match format {
            Format::Table => {
                self.style.table_line(out, widths, first, names.map(String::from))?;
                writeln!(out)
            }
            Format::Csv => {
                let first = first.into_iter().skip(usize::from(!windows.changes));
                for name in first.chain(["sum"]).chain(names.filter(|&name| name != "sum")) {
                    self.csv.cell(out, name);
                }
                self.csv.end(out);
                Ok(())
            }
            Format::Jsonl => Ok(()),
        }
    }

    pub fn row(&mut self, out: &mut Vec<u8>, widths: &Widths, row: &Row) -> io::Result<()> {
        let Self { style, csv, bounds, number } = self;
        let Row { key, window, total: Total { count, figures }, timing, withdrawn } = row;
        bounds.take_if(|(last, _)| last != window);
        let (_, [start, end]) = bounds.get_or_insert_with(|| {
            (*window, [window.start(), window.end()].map(|time| Utc(time).to_string()))
        });
        let (change, windows) = (if *withdrawn { "-" } else { "+" }, &style.windows);
        match style.format {
            Format::Table => {
                let first = [change, &printable(key), start, end, &count.to_string()];
                style.table_line(out, widths, first, figures.iter().map(text))?;
                match timing {
                    Timing::Late => writeln!(out, "  late"),
                    Timing::Early => writeln!(out, "  early"),
                    _ => writeln!(out),
                }
            }
            Format::Csv => {
                if windows.changes {
                    csv.cell(out, change);
                }
                csv.text(out, &if style.terminal { printable(key) } else { key.as_str().into() });
                csv.cell(out, start);
                csv.cell(out, end);
                csv.cell(out, itoa::Buffer::new().format(*count));
                // CSV and JSON always have a place for the sum.
                if windows.sum.is_none() {
                    csv.cell(out, "");
                }
                for figure in figures {
                    csv.cell(out, written(number, figure));
                }
                csv.end(out);
                Ok(())
            }
            Format::Jsonl => {
                let figure = |measure| {
                    let result = figures.iter().find(|figure| figure.measure == measure)?.result();
                    Some(result.and_then(|it| RawValue::from_string(it.to_string()).ok()))
                };
                let row = JsonRow {
                    change: windows.changes.then_some(change),
                    key: windows.key.is_some().then_some(key),
                    start,
                    end,
                    count: *count,
                    sum: figure(Measure::Sum).flatten(),
                    min: figure(Measure::Min),
                    max: figure(Measure::Max),
                    mean: figure(Measure::Mean),
                    early: windows.early.map(|_| *timing == Timing::Early),
                    late: *timing == Timing::Late,
                };
                row.write(out)
            }
        }
    }
}

fn text(figure: &Figure) -> String {
    figure.result().map_or_else(String::new, |number| number.to_string())
}

/// As [`text`], in a `buffer` that is reused.
fn written<'a>(buffer: &'a mut String, figure: &Figure) -> &'a str {
    buffer.clear();
    if let Some(number) = figure.result() {
        write!(buffer, "{number}").expect("a string takes anything");
    }
    buffer
}
