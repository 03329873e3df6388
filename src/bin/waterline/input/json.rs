//! JSON Lines: picks fields out of an object by dotted path, without building it in memory.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use super::Flaw;
use super::columns::{Column, Role, listed, positions, resolve};
use crate::limits::JSON_DEPTH;

/// A value as it is written in the line. Numbers stay text, so none is rounded to a float.
type Raw<'a> = &'a str;

/// For each path, how often it occurs in a line, and its last value.
type Found<'a> = SmallVec<[(usize, Raw<'a>); 5]>;

/// What the rows so far have shown of their fields.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Json {
    /// The wanted columns as the user typed them, then other spellings of them that rows have had.
    /// It is empty until a row has been read.
    paths: Vec<(usize, String)>,
    /// The amounts that no row has had, each with what to say if none does.
    pub absent: Vec<(usize, String)>,
}

impl Json {
    /// The values of `columns`, in their order. The first row that has them all resolves them.
    pub fn pick<'a>(
        &mut self,
        line: &'a str,
        columns: &mut Vec<Column>,
    ) -> Result<Found<'a>, Flaw> {
        if too_deep(line) {
            return Err(Flaw::bad(format!("is nested deeper than the limit of {JSON_DEPTH}")));
        } else if !self.paths.is_empty() {
            return self.pick_known(line, columns);
        }
        let (names, _) = fields(line);
        let resolved = resolve(columns, &names);
        let paths = resolved.iter().map(|column| column.name.clone()).enumerate().collect();
        let absent = resolved.iter().map(|column| lacks(column, &names)).enumerate().collect();
        let mut first = Self { paths, absent };
        let found = first.pick_known(line, &resolved)?;
        (*self, *columns) = (first, resolved);
        Ok(found)
    }

    /// A name as it was typed wins in every row. An amount that is not there is `null`.
    fn pick_known<'a>(&mut self, line: &'a str, columns: &[Column]) -> Result<Found<'a>, Flaw> {
        let mut found: Found = smallvec![(0, ""); self.paths.len()];
        self.search(line, "", &mut found).map_err(|error| not_an_object(line, &error))?;
        for (index, column) in columns.iter().enumerate() {
            let known = (index..found.len()).find(|&i| found[i].0 > 0 && self.paths[i].0 == index);
            found[index] = known.map_or_else(|| self.respell(line, index, column), |i| found[i]);
            match (found[index].0, column.role) {
                (1, _) => self.absent.retain(|absent| absent.0 != index),
                (0, Role::Amount(_)) => {}
                (0, _) => return Err(Flaw::bad(lacks(column, &fields(line).0))),
                _ => return Err(Flaw::bad(format!("has more than one field `{}`", column.name))),
            }
        }
        Ok(found)
    }

    /// Looks for the `index`th column under any spelling, and keeps that for the next rows.
    fn respell<'a>(&mut self, line: &'a str, index: usize, column: &Column) -> (usize, Raw<'a>) {
        let (names, values) = fields(line);
        let places = positions(&names, &column.name);
        let [only] = places[..] else { return (places.len(), "null") };
        match self.paths[index + 1..].iter_mut().find(|path| path.0 == index) {
            Some(earlier) => earlier.1.clone_from(&names[only]),
            None => self.paths.push((index, names[only].clone())),
        }
        (1, values[only])
    }

    /// A name may itself contain dots, so each is tried as the start of what follows `prefix`.
    fn search<'a>(
        &self,
        object: Raw<'a>,
        prefix: &str,
        found: &mut Found<'a>,
    ) -> serde_json::Result<()> {
        let mut inner_result = Ok(());
        members(object, |name, value| {
            let mut inner = None;
            for ((_, path), found) in self.paths.iter().zip(found.iter_mut()) {
                let rest =
                    if prefix.is_empty() { Some(&**path) } else { path.strip_prefix(prefix) };
                match rest.and_then(|rest| rest.strip_prefix(name)).map(str::as_bytes) {
                    Some([]) => *found = (found.0 + 1, value),
                    Some([b'.', rest @ ..]) => inner = Some(&path[..path.len() - rest.len()]),
                    _ => {}
                }
            }
            if let Some(prefix) = inner.filter(|_| value.starts_with('{') && inner_result.is_ok()) {
                inner_result = self.search(value, prefix, found);
            }
        })?;
        inner_result
    }
}

fn lacks(column: &Column, names: &[String]) -> String {
    format!("has no {}; its fields are {}", column.described(), listed(names))
}

fn not_an_object(line: &str, error: &serde_json::Error) -> Flaw {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let hint =
        if line.trim() == "{" { "; put each on a line of its own, as `jq -c .` does" } else { "" };
    Flaw::bad(format!("is not one JSON object: {cause} at byte {}{hint}", error.column()))
}

/// The path and the value of every field that is not an object.
fn fields(line: &str) -> (Vec<String>, Vec<Raw<'_>>) {
    fn list<'a>(object: Raw<'a>, prefix: &str, fields: &mut Vec<(String, Raw<'a>)>) {
        // Each path repeats its prefix, so without these a long name could multiply into gigabytes.
        const MOST_FIELDS: usize = 10_000;
        const LONGEST_PREFIX: usize = 1000;
        // What cannot be parsed has no fields to offer.
        let _ = members(object, |name, value| {
            if fields.len() >= MOST_FIELDS {
                return;
            }
            if value.starts_with('{') && prefix.len() + name.len() < LONGEST_PREFIX {
                list(value, &format!("{prefix}{name}."), fields);
            } else {
                fields.push((format!("{prefix}{name}"), value));
            }
        });
    }
    let mut fields = Vec::new();
    list(line, "", &mut fields);
    fields.into_iter().unzip()
}

/// What a single value says. It is empty for `null`.
#[inline]
pub fn text(raw: Raw<'_>) -> Result<Cow<'_, str>, Flaw> {
    match raw.as_bytes().first() {
        Some(b'{' | b'[') => Err(Flaw::bad("is not a single value; name a field inside it")),
        Some(b'n') => Ok("".into()),
        Some(b'"') if !raw.contains('\\') => Ok(raw[1..raw.len() - 1].into()),
        Some(b'"') => serde_json::from_str(raw)
            .map_err(|_| Flaw::bad("has an escape that stands for no character")),
        _ => Ok(raw.into()),
    }
}

/// Collecting the members of each object first made runs on nested rows a tenth slower.
fn members<'a>(object: Raw<'a>, visit: impl FnMut(&str, Raw<'a>)) -> serde_json::Result<()> {
    #[derive(serde::Deserialize)]
    struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Members<F>(F);

    impl<'a, F: FnMut(&str, Raw<'a>)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((name, value)) = map.next_entry::<Name, &RawValue>()? {
                (self.0)(&name.0, value.get());
            }
            Ok(())
        }
    }

    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Members(visit))?;
    parser.end()
}

/// `serde_json` sets no limit on values that it only skips.
fn too_deep(line: &str) -> bool {
    if memchr::memchr2_iter(b'{', b'[', line.as_bytes()).nth(JSON_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, line.bytes());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', true) => drop(bytes.next()),
            (b'"', _) => in_string = !in_string,
            (b'{' | b'[', false) if depth == JSON_DEPTH => return true,
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
