//! From bytes to [`Line`]s.

use std::io::{BufRead, Read};

use serde::Deserialize;

use super::error::Fault;
use super::format::{Line, VERSION};

/// Room for a graph of a million transforms. It keeps a file with no line ends out of memory.
const LONGEST_LINE: u64 = 256 << 20;

pub(super) struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    /// The line that was read last; at the end of the input, the one that would have come next.
    pub(super) number: u64,
    started: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), number: 0, started: false }
    }

    /// The next line that is not blank.
    pub(super) fn next(&mut self) -> Result<Option<Line>, Fault> {
        loop {
            self.number += 1;
            self.buffer.clear();
            let mut input = self.input.by_ref().take(LONGEST_LINE + 1);
            match input.read_until(b'\n', &mut self.buffer).map_err(Fault::Read)? as u64 {
                0 => return Ok(None),
                1..=LONGEST_LINE => {}
                _ => return Err(Fault::illegal("it is over 256 MiB; is this a trace?")),
            }
            let text = self.buffer.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.buffer);
            match text.trim_ascii().first() {
                None => continue,
                Some(b'{') => {}
                Some(_) => return Err(Fault::illegal("not a JSON object; a trace has one a line")),
            }
            if !std::mem::replace(&mut self.started, true) {
                check_version(text)?;
            }
            return parse(text).map(Some);
        }
    }
}

/// Looks at the version alone, since a newer format may differ in anything else.
fn check_version(text: &[u8]) -> Result<(), Fault> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<u64>,
    }

    match parse::<Header>(text)?.version {
        None | Some(1..=VERSION) => Ok(()),
        Some(found) => Err(Fault::Illegal(format!(
            "the trace is in format version {found} and this release reads up to version {VERSION}; \
             replay it with the release that recorded it, or a newer one"
        ))),
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, Fault> {
    serde_json::from_slice(text.trim_ascii_end()).map_err(|error| {
        // The parser saw one line, so its own line number would mislead.
        let message = error.to_string();
        let place = format!(" at line {} column {}", error.line(), error.column());
        let cause = message.strip_suffix(&place).unwrap_or(&message);
        Fault::Illegal(match error.is_data() {
            true => cause.into(),
            false => format!("bad JSON at column {}: {cause}", error.column()),
        })
    })
}
