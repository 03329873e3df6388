//! The columns that a job reads, and how their names are matched.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::text::shortened;

/// In a topic, the column that is the record's own key.
pub const RECORD_KEY: &str = "@key";

/// What a column is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Time,
    Key,
    Amount(Measure),
    Partition,
}

/// What is made of a column of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    Sum,
    Min,
    Max,
    Mean,
}

impl Measure {
    pub fn name(self) -> &'static str {
        ["sum", "min", "max", "mean"][self as usize]
    }
}

/// A column as the user named it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub role: Role,
    pub name: String,
    /// If it is one of several that make one value: whether it is the last.
    pub part: Option<bool>,
}

impl Column {
    /// Those of `wanted` that were given.
    pub fn all<'a>(wanted: impl IntoIterator<Item = (Role, &'a Option<String>)>) -> Vec<Self> {
        let given =
            |(role, name): (_, &Option<_>)| Some(Self { role, name: name.clone()?, part: None });
        wanted.into_iter().filter_map(given).collect()
    }

    /// The columns that a time or key such as `a,b` names, or else itself.
    pub fn parts(&self) -> Vec<Self> {
        let (role, last) = (self.role, self.name.matches(',').count());
        if last == 0 || !matches!(role, Role::Time | Role::Key) {
            return vec![self.clone()];
        }
        let part =
            |(i, name): (_, &str)| Self { role, name: name.trim().into(), part: Some(i == last) };
        self.name.split(',').enumerate().map(part).collect()
    }

    /// With its flag, for a message.
    pub fn described(&self) -> String {
        let flag = match self.role {
            Role::Time => "time",
            Role::Key => "key",
            Role::Amount(measure) => measure.name(),
            Role::Partition => "partition-by",
        };
        format!("`{}` (for `--{flag}`)", self.name)
    }
}

/// `columns`, with a time or key such as `a,b` taken as several, unless that is one of `names`.
pub fn resolve(columns: &[Column], names: &[String]) -> Vec<Column> {
    let has = |name: &str| !positions(names, name).is_empty();
    let parts = |column: &Column| match &column.name {
        name if has(name) || !name.split(',').any(has) => vec![column.clone()],
        _ => column.parts(),
    };
    columns.iter().flat_map(parts).collect()
}

/// A name without what varies between exports: letter case, spaces, `_`, `-` and a leading `#`.
pub fn folded(name: &str) -> String {
    let kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-');
    name.trim_start_matches('#').nfkc().filter(kept).flat_map(char::to_lowercase).collect()
}

/// Whether two names are the same once [`folded`], and have something left.
pub fn are_alike(one: &str, other: &str) -> bool {
    // It is asked of every field of a row that lacks a column, so ASCII is compared in place.
    fn kept(name: &str) -> impl Iterator<Item = u8> {
        let is_kept = |byte: &u8| !char::from(*byte).is_whitespace() && !b"_-".contains(byte);
        name.trim_start_matches('#').bytes().filter(is_kept).map(|byte| byte.to_ascii_lowercase())
    }
    if one.is_ascii() && other.is_ascii() {
        return kept(one).eq(kept(other)) && kept(one).next().is_some();
    }
    let one = folded(one);
    !one.is_empty() && one == folded(other)
}

/// Where `wanted` is among `names`. A loose match counts only if there is no exact one.
pub fn positions(names: &[String], wanted: &str) -> Vec<usize> {
    let exact: Vec<_> = names.iter().positions(|name| name == wanted.trim()).collect();
    if !exact.is_empty() {
        return exact;
    }
    names.iter().positions(|name| are_alike(name, wanted)).collect()
}

/// `names` for a message.
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 60;
    let mut named = names.iter().filter(|name| !name.is_empty());
    let list = named.by_ref().take(SHOWN).map(|name| format!("`{}`", shortened(name))).join(", ");
    match named.count() {
        0 if list.is_empty() => "none".into(),
        0 => list,
        more => format!("{list}, and {more} more"),
    }
}
