//! The columns that a job reads, and how their names are matched.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::text::shortened;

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
    let parts = |column: &Column| {
        let (role, name) = (column.role, &column.name);
        if !matches!(role, Role::Time | Role::Key) || has(name) || !name.split(',').any(has) {
            return vec![column.clone()];
        }
        let last = name.matches(',').count();
        let part = |(i, name): (_, &str)| (name.trim().into(), Some(i == last));
        name.split(',')
            .enumerate()
            .map(part)
            .map(|(name, part)| Column { role, name, part })
            .collect()
    };
    columns.iter().flat_map(parts).collect()
}

/// A name without what varies between exports: letter case, spaces, `_`, `-` and a leading `#`.
pub fn folded(name: &str) -> String {
    let kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-');
    name.trim_start_matches('#').nfkc().filter(kept).flat_map(char::to_lowercase).collect()
}

/// Where `wanted` is among `names`. A loose match counts only if there is no exact one.
pub fn positions(names: &[String], wanted: &str) -> Vec<usize> {
    let exact: Vec<_> = names.iter().positions(|name| name == wanted.trim()).collect();
    match folded(wanted) {
        loose if loose.is_empty() || !exact.is_empty() => exact,
        loose => names.iter().positions(|name| folded(name) == loose).collect(),
    }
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
