//! The columns that a job reads, and how their names are matched.

use unicode_normalization::UnicodeNormalization;

use crate::text::shortened;

/// What a column is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Key,
    Sum,
    Partition,
}

impl Role {
    pub const COUNT: usize = 4;

    pub fn flag(self) -> &'static str {
        match self {
            Self::Time => "--time",
            Self::Key => "--key",
            Self::Sum => "--sum",
            Self::Partition => "--partition-by",
        }
    }
}

/// A column as the user named it.
#[derive(Clone, Debug)]
pub struct Column {
    pub role: Role,
    pub name: String,
}

/// A name without what varies between exports: letter case, spaces, `_`, `-` and a leading `#`.
pub fn folded(name: &str) -> String {
    let kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-');
    name.trim_start_matches('#').nfkc().filter(kept).flat_map(char::to_lowercase).collect()
}

/// Where `wanted` is among `names`. A loose match counts only if there is no exact one.
pub fn positions(names: &[String], wanted: &str) -> Vec<usize> {
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| matches(&names[index])).collect()
    };
    let exact = matching(&|name| name == wanted.trim());
    let loose = folded(wanted);
    if exact.is_empty() && !loose.is_empty() {
        matching(&|name| folded(name) == loose)
    } else {
        exact
    }
}

/// `names` for a message.
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 60;
    let named = || names.iter().filter(|name| !name.is_empty());
    let mut list: Vec<_> = named().take(SHOWN).map(|n| format!("`{}`", shortened(n))).collect();
    match named().count() {
        0 => list.push("none".into()),
        count if count > SHOWN => list.push(format!("and {} more", count - SHOWN)),
        _ => {}
    }
    list.join(", ")
}
