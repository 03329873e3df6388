//! The flags that say where a log is and how it is written.

use std::borrow::Cow;
use std::path::PathBuf;

use encoding_rs::Encoding;

use super::number::Mark;
use super::time::TimeOptions;
use super::version_1;

#[derive(Clone, Debug, clap::Args)]
pub struct InputOptions {
    /// The log: CSV, TSV or JSON Lines, gzipped or not; `-` for standard input. Several files are
    /// merged by time, each as a partition. kafka://HOST:PORT/TOPIC reads a topic of JSON
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// The column with each event's time, or two as in date,time. In JSON Lines, a dotted path
    #[arg(long, value_name = "COL", required_unless_present = "record_time")]
    pub time: Option<String>,

    #[arg(long = "where", alias = "filter", hide = true, value_parser = filter)]
    filter: Option<String>,
}

/// How a log is written, where it does not show.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the log")]
pub struct Syntax {
    /// Count bad rows and go on, rather than stop at the first
    #[arg(long)]
    pub skip_bad_rows: bool,

    /// The first row is data, and the columns are named 1, 2, 3 and so on
    #[arg(long)]
    pub no_header: bool,

    /// What divides fields: one character, or `tab` [default: whichever of , ; tab | fits]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,

    /// The decimal mark, which settles numbers like 1,234: point as in 1,234.5, comma as in 1.234,5
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Mark>,

    /// The encoding, such as windows-1252 or shift_jis [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,

    #[command(flatten)]
    pub times: TimeOptions,

    /// The run goes on from a checkpoint of version 1, or from one that followed it.
    #[arg(skip)]
    pub began_in_version_1: bool,
}

impl Syntax {
    /// Bytes that need not be legal text, such as the name of a column that nobody asked for.
    pub fn lossy<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        if self.began_in_version_1 {
            version_1::text(bytes)
        } else {
            String::from_utf8_lossy(bytes)
        }
    }
}

fn filter(_: &str) -> Result<String, &'static str> {
    Err("there are no filters; use `awk -F, 'NR == 1 || $2 == \"a\"' FILE | waterline run - ...`, \
         or for JSON Lines `jq -c 'select(.shop == \"a\")' FILE | waterline run - ...`")
}

pub fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte)
}

pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if can_delimit(byte) => Ok(byte),
        _ => Err("use `tab`, or one ASCII character that is not a letter, a digit or a quote"),
    }
}

pub fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("use a name such as utf-8, utf-16le, windows-1252, shift_jis or gbk")
}
