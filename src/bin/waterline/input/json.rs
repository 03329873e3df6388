//! JSON Lines: picks fields out of an object by dotted path, without building it in memory.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Flaw;
use super::columns::{Column, Role, listed, positions};
use crate::limits::JSON_DEPTH;

/// A value as it is written in the line. Numbers stay text, so none is rounded to a float.
type Raw<'a> = &'a str;

pub struct Json {
    /// Each wanted column's path: as the user typed it, until a row shows how the file spells it.
    paths: Vec<String>,
    confirmed: Vec<bool>,
}

/// The contents of a field.
pub enum Scalar<'a> {
    Text(Cow<'a, str>),
    /// A number, `true` or `false`.
    Literal(&'a str),
    Null,
}

impl Json {
    pub fn new(columns: &[Column]) -> Self {
        let paths: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        Self { confirmed: vec![false; paths.len()], paths }
    }

    /// The values of `columns`, in their order.
    pub fn pick<'a>(
        &mut self,
        line: &'a str,
        columns: &[Column],
    ) -> Result<[Raw<'a>; Role::COUNT], Flaw> {
        if too_deep(line) {
            return Err(Flaw::bad(format!("is nested deeper than the limit of {JSON_DEPTH}")));
        }
        let mut found = self.search(line)?;
        for (index, column) in columns.iter().enumerate() {
            if found[index].0 == 0 {
                let mut paths = Vec::new();
                list_paths(line, "", &mut paths);
                match positions(&paths, &column.name)[..] {
                    [only] if !self.confirmed[index] => self.paths[index] = paths.swap_remove(only),
                    _ => {
                        let (name, flag, paths) =
                            (&column.name, column.role.flag(), listed(&paths));
                        let flaw =
                            format!("has no `{name}` (for `{flag}`); its fields are {paths}");
                        return Err(Flaw::bad(flaw));
                    }
                }
                found = self.search(line)?;
            }
            if found[index].0 != 1 {
                return Err(Flaw::bad(format!("has more than one field `{}`", self.paths[index])));
            }
            self.confirmed[index] = true;
        }
        Ok(found.map(|(_, raw)| raw))
    }

    /// For each path, how often it occurs and its last value.
    fn search<'a>(&self, line: &'a str) -> Result<[(usize, Raw<'a>); Role::COUNT], Flaw> {
        let mut paths = [None; Role::COUNT];
        for (slot, path) in paths.iter_mut().zip(&self.paths) {
            *slot = Some(path.as_str());
        }
        let mut found = [(0, ""); Role::COUNT];
        search(line, paths, &mut found).map_err(|error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let indented = line.trim() == "{";
            let hint =
                if indented { "; put each on a line of its own, as `jq -c .` does" } else { "" };
            Flaw::bad(format!("is not one JSON object: {cause} at byte {}{hint}", error.column()))
        })?;
        Ok(found)
    }
}

/// A name may itself contain dots, so each is tried as a prefix of what is left of a path.
fn search<'a>(
    object: Raw<'a>,
    paths: [Option<&str>; Role::COUNT],
    found: &mut [(usize, Raw<'a>); Role::COUNT],
) -> serde_json::Result<()> {
    let mut inner_result = Ok(());
    members(object, |name, value| {
        let rests = paths.map(|path| path?.strip_prefix(name));
        for (rest, found) in rests.iter().zip(found.iter_mut()) {
            if *rest == Some("") {
                *found = (found.0 + 1, value);
            }
        }
        let inner = rests.map(|rest| rest?.strip_prefix('.'));
        if value.starts_with('{') && inner.iter().any(Option::is_some) && inner_result.is_ok() {
            inner_result = search(value, inner, found);
        }
    })?;
    inner_result
}

fn list_paths(object: Raw, prefix: &str, paths: &mut Vec<String>) {
    // Each path repeats its prefix, so without these a long name could multiply into gigabytes.
    const MOST_PATHS: usize = 10_000;
    const LONGEST_PREFIX: usize = 1000;
    // What cannot be parsed has no fields to offer.
    let _ = members(object, |name, value| {
        if paths.len() >= MOST_PATHS {
        } else if value.starts_with('{') && prefix.len() + name.len() < LONGEST_PREFIX {
            list_paths(value, &format!("{prefix}{name}."), paths);
        } else {
            paths.push(format!("{prefix}{name}"));
        }
    });
}

pub fn scalar(raw: Raw<'_>) -> Result<Scalar<'_>, Flaw> {
    match raw.as_bytes().first() {
        Some(b'{' | b'[') => Err(Flaw::bad("is not a single value; name a field inside it")),
        Some(b'n') => Ok(Scalar::Null),
        Some(b'"') if !raw.contains('\\') => Ok(Scalar::Text(raw[1..raw.len() - 1].into())),
        Some(b'"') => match serde_json::from_str::<String>(raw) {
            Ok(text) => Ok(Scalar::Text(text.into())),
            Err(_) => Err(Flaw::bad("has an escape that stands for no character")),
        },
        _ => Ok(Scalar::Literal(raw)),
    }
}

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
