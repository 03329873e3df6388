//! JSON Lines: picks fields out of an object by dotted path, without building it in memory.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JiterResult, JsonErrorType, Peek};

use super::Flaw;
use super::columns::{Column, RECORD_KEY, Role, are_alike, listed, positions};
use crate::limits::JSON_DEPTH;
use crate::text::shell_quoted;

/// Each path repeats its prefix, so without these a long name could multiply into gigabytes.
const MOST_FIELDS: usize = 10_000;
const LONGEST_PREFIX: usize = 1000;

/// How often a path occurs in a line, and where its last value is. Numbers stay text, so none is
/// rounded to a float.
#[derive(Clone, Default)]
pub struct Hit {
    count: usize,
    value: Range<usize>,
}

impl Hit {
    /// The value as it is written. One that is not there is `null`.
    #[inline]
    pub fn value_in<'a>(&self, line: &'a str) -> &'a str {
        if self.count == 0 { "null" } else { &line[self.value.clone()] }
    }
}

/// For each path.
pub type Found = Vec<Hit>;

/// What the rows so far have shown of their fields.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Json {
    /// The wanted columns as the user typed them, then the first other spelling of each that a row
    /// has had. It is empty until a row has been read.
    paths: Vec<(usize, String)>,
    /// The keys and amounts that no row has had, each with what to say if none does.
    pub absent: Vec<(usize, String)>,
}

/// Paths are only added, and absent columns only removed, so their numbers tell them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    paths: usize,
    absent: usize,
}

impl Json {
    pub fn guesses(&self) -> Guesses {
        Guesses { paths: self.paths.len(), absent: self.absent.len() }
    }

    /// Finds the values of `columns`, in their order. The first row that has those that it must
    /// resolves them. [`RECORD_KEY`] is not looked for if the line is `in_topic`.
    #[inline]
    pub fn pick(
        &mut self,
        line: &str,
        columns: &mut Vec<Column>,
        in_topic: bool,
        found: &mut Found,
    ) -> Result<(), Flaw> {
        if self.paths.is_empty() {
            self.pick_first(line, columns, in_topic, found)
        } else {
            self.pick_known(line, columns, in_topic, found)
        }
    }

    #[cold]
    fn pick_first(
        &mut self,
        line: &str,
        columns: &mut Vec<Column>,
        in_topic: bool,
        found: &mut Found,
    ) -> Result<(), Flaw> {
        let names = names(line);
        // Later rows may have the parts of a key that this one lacks.
        let resolve = |column: &Column| match positions(&names, &column.name)[..] {
            [] => column.parts(),
            _ => vec![column.clone()],
        };
        let resolved: Vec<_> = columns.iter().flat_map(resolve).collect();
        let paths = resolved.iter().map(|column| column.name.clone()).enumerate().collect();
        let absent = resolved.iter().map(|column| lacks(column, &names)).enumerate().collect();
        let mut first = Self { paths, absent };
        let picked = first.pick_known(line, &resolved, in_topic, found);
        picked.map_err(|flaw| wrapped_events(line, &resolved).unwrap_or(flaw))?;
        (*self, *columns) = (first, resolved);
        Ok(())
    }

    /// A name as it was typed wins in every row.
    #[inline]
    fn pick_known(
        &mut self,
        line: &str,
        columns: &[Column],
        in_topic: bool,
        found: &mut Found,
    ) -> Result<(), Flaw> {
        if let Err(error) = self.search_line(line, found) {
            let legible = without_surrogates(line);
            if legible == line {
                return Err(not_an_object(line, &error));
            }
            self.search_line(&legible, found).map_err(|error| not_an_object(line, &error))?;
        }
        for (index, column) in columns.iter().enumerate() {
            if in_topic && column.name == RECORD_KEY {
                found[index].count = 1;
            } else if found[index].count == 0 {
                found[index] = self.respell(line, index, column, found);
            }
            match (found[index].count, column.role) {
                (1, _) if self.absent.is_empty() => {}
                (1, _) => self.absent.retain(|absent| absent.0 != index),
                (0, Role::Key | Role::Amount(_)) => {}
                (0, _) => return Err(Flaw::bad(lacks(column, &names(line)))),
                _ => return Err(Flaw::bad(format!("has more than one field `{}`", column.name))),
            }
        }
        Ok(())
    }

    /// Looks for the `index`th column under any other spelling, and keeps the first for later rows.
    #[inline(never)]
    fn respell(&mut self, line: &str, index: usize, column: &Column, found: &Found) -> Hit {
        // Of several columns with one name, only the first is searched for.
        if let Some(first) =
            (0..index).find(|&at| self.paths[at].1 == column.name && found[at].count > 0)
        {
            return found[first].clone();
        }
        let known = (index + 1..found.len()).find(|&at| self.paths[at].0 == index);
        if let Some(at) = known.filter(|&at| found[at].count > 0) {
            return found[at].clone();
        }
        let (mut exact, mut hit, mut spelling) = (Hit::default(), Hit::default(), String::new());
        visit_fields(line, |path, value| {
            if path == column.name {
                exact = Hit { count: exact.count + 1, value };
            } else if are_alike(path, &column.name) {
                hit = Hit { count: hit.count + 1, value };
                path.clone_into(&mut spelling);
            }
        });
        if exact.count > 0 {
            return exact;
        }
        if hit.count == 1 && known.is_none() {
            self.paths.push((index, spelling));
        }
        hit
    }

    #[inline]
    fn search_line(&self, line: &str, found: &mut Found) -> JiterResult<()> {
        found.clear();
        found.resize(self.paths.len(), Hit::default());
        let mut parser = parser(line);
        self.search(&mut parser, &[], found)?;
        parser.finish()
    }

    /// Goes through the object that `parser` is at, whose path is `prefix`. A name may itself contain
    /// dots, so each is tried as the start of what follows the prefix.
    fn search(&self, parser: &mut Jiter<'_>, prefix: &[u8], found: &mut [Hit]) -> JiterResult<()> {
        // A name with an escape matches nothing here, and is found as another spelling.
        let mut next = parser.next_object_bytes()?;
        while let Some(name) = next {
            let (length, mut hit, mut inner) = (prefix.len() + name.len(), None, None);
            for (index, (_, path)) in self.paths.iter().enumerate() {
                let path = path.as_bytes();
                let is_whole = path.len() == length;
                if (is_whole || path.get(length) == Some(&b'.'))
                    && path[prefix.len()..length] == *name
                    && (prefix.is_empty() || path.starts_with(prefix))
                {
                    if is_whole {
                        hit.get_or_insert(index);
                    } else {
                        inner = Some(&path[..=length]);
                    }
                }
            }
            let (peek, start) = (parser.peek()?, parser.current_index());
            match inner {
                Some(prefix) if peek == Peek::Object => self.search(parser, prefix, found)?,
                _ if peek == Peek::String => _ = parser.known_bytes()?,
                _ => parser.known_skip(peek)?,
            }
            if let Some(index) = hit {
                let count = found[index].count + 1;
                found[index] = Hit { count, value: start..parser.current_index() };
            }
            next = parser.next_key_bytes()?;
        }
        Ok(())
    }
}

/// It takes `NaN` and `Infinity`, which Python writes.
fn parser(line: &str) -> Jiter<'_> {
    Jiter::new(line.as_bytes()).with_allow_inf_nan()
}

/// `line` with each escape of half a character made harmless, and every value in the same place.
/// JavaScript writes those when it cuts a string short, and the parser refuses them even in a value
/// that nobody wants.
fn without_surrogates(line: &str) -> String {
    let mut legible = line.to_owned();
    for (at, _) in line.match_indices("\\u") {
        if let Some([b'd' | b'D', b'8'..=b'9' | b'a'..=b'f' | b'A'..=b'F']) =
            line.as_bytes().get(at + 2..at + 4)
        {
            legible.replace_range(at + 2..at + 3, "0");
        }
    }
    legible
}

fn lacks(column: &Column, names: &[String]) -> String {
    format!("has no {}; its fields are {}", column.described(), listed(names))
}

fn not_an_object(line: &str, error: &JiterError) -> Flaw {
    if error.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
        return Flaw::bad(format!("is nested deeper than the limit of {JSON_DEPTH}"));
    }
    let hint =
        if line.trim() == "{" { "; put each on a line of its own, as `jq -c .` does" } else { "" };
    let (cause, byte) = (&error.error_type, (error.index + 1).min(line.len()));
    Flaw::bad(format!("is not one JSON object: {cause} at byte {byte}{hint}"))
}

/// What is wrong with `line`, if it has no time of its own, but an array of objects that do.
fn wrapped_events(line: &str, columns: &[Column]) -> Option<Flaw> {
    let time = columns.iter().find(|column| column.role == Role::Time)?;
    let has_time = |object: &str| !positions(&names(object), &time.name).is_empty();
    let mut wrapper = None;
    visit_fields(line, |path, value| {
        if line[value].strip_prefix('[').is_some_and(has_time) {
            wrapper.get_or_insert_with(|| path.to_owned());
        }
    });
    let path = wrapper.filter(|_| !has_time(line))?;
    let is_word = path.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    let filter = if is_word { format!(".{path}[]") } else { format!(".{path:?}[]") };
    Some(Flaw::ambiguous(format!(
        "has its events in the array `{path}`; put each on a line of its own, as `jq -c {}` does",
        shell_quoted(&filter)
    )))
}

/// The path of every field that is not an object.
fn names(line: &str) -> Vec<String> {
    let mut names = Vec::new();
    visit_fields(line, |path, _| names.push(path.to_owned()));
    names
}

/// Shows `visit` the path of every field that is not an object, and where its value is.
fn visit_fields(line: &str, mut visit: impl FnMut(&str, Range<usize>)) {
    fn list(
        parser: &mut Jiter<'_>,
        path: &mut String,
        room: &mut usize,
        visit: &mut impl FnMut(&str, Range<usize>),
    ) -> JiterResult<()> {
        let (prefix, mut next) = (path.len(), parser.next_object()?);
        while let Some(name) = next.filter(|_| *room > 0) {
            path.truncate(prefix);
            path.push_str(name);
            let (peek, start) = (parser.peek()?, parser.current_index());
            if peek == Peek::Object && path.len() < LONGEST_PREFIX {
                path.push('.');
                list(parser, path, room, visit)?;
            } else {
                parser.known_skip(peek)?;
                visit(path, start..parser.current_index());
                *room -= 1;
            }
            next = parser.next_key()?;
        }
        Ok(())
    }
    let legible =
        if line.contains('\\') { without_surrogates(line).into() } else { Cow::from(line) };
    // What cannot be parsed has no more fields to offer.
    let _ = list(&mut parser(&legible), &mut String::new(), &mut { MOST_FIELDS }, &mut visit);
}

/// What a single value says. It is empty for `null`.
pub fn text(raw: &str) -> Result<Cow<'_, str>, Flaw> {
    match raw.as_bytes().first() {
        Some(b'{' | b'[') => Err(Flaw::bad("is not a single value; name a field inside it")),
        Some(b'n') => Ok("".into()),
        Some(b'"') if !raw.contains('\\') => Ok(raw[1..raw.len() - 1].into()),
        Some(b'"') => match parser(raw).next_str() {
            Ok(text) => Ok(text.to_owned().into()),
            Err(_) => Err(Flaw::bad("has an escape that stands for no character")),
        },
        _ => Ok(raw.into()),
    }
}
