//! The flags that give a checkpoint's state its meaning, and how those of two runs are compared.
//!
//! A checkpoint has them as they were typed, and earlier versions also stored flags that are not
//! listed here. So only those listed are compared, and by value.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use clap::{ArgMatches, CommandFactory};
use itertools::Itertools;

use super::{Args, shape};
use crate::input::{composed, parse_delimiter, parse_encoding, parse_zone};
use crate::partitions::MaxJump;
use crate::{flags, text};

/// When a flag may differ from the checkpoint's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Never,
    /// A topic's records cannot be mended, and no offset in it depends on how they are read.
    InTopics,
    /// As that, and it can be added for files: it settles a doubt that no earlier row raised.
    Added,
}

struct Rule {
    flag: &'static str,
    /// One spelling for all that mean the same.
    value: fn(&str) -> Option<String>,
    /// What a run without the flag has. This is part of the stored form, whatever the default becomes.
    absent: Option<&'static str>,
    change: Change,
}

const fn rule(flag: &'static str, value: fn(&str) -> Option<String>) -> Rule {
    Rule { flag, value, absent: None, change: Change::Never }
}

/// Stands for the names of several files, which are those of partitions, or for a topic's.
pub const INPUTS: &str = "files";

const RULES: &[Rule] = &[
    rule(INPUTS, as_typed),
    rule("time", as_typed),
    rule("record-time", as_typed),
    rule("key", as_typed),
    rule("sum", as_typed),
    rule("min", as_typed),
    rule("max", as_typed),
    rule("mean", as_typed),
    rule("window", |text| Some(shape::parse(text).ok()?.name)),
    Rule { absent: Some("0s"), ..rule("window-offset", duration) },
    Rule { absent: Some("0s"), ..rule("allowed-lateness", duration) },
    rule("changes", as_typed),
    rule("out-of-orderness", duration),
    rule("key-out-of-orderness", duration),
    rule("adaptive", |text| Some(flags::share(text).ok()?.to_string())),
    rule("max-jump", |text| Some(text.parse::<MaxJump>().ok()?.to_string())),
    rule("partition-by", as_typed),
    rule("partitions", |text| {
        Some(text.split(',').map(|it| composed(it.trim())).sorted().join(","))
    }),
    Rule { absent: Some("table"), ..rule("format", as_typed) },
    rule("output", path),
    rule("late", path),
    Rule { absent: Some("UTC"), ..rule("timezone", zone) },
    rule("no-header", as_typed),
    rule("delimiter", |text| Some(parse_delimiter(text).ok()?.to_string())),
    Rule { absent: Some("utf-8"), change: Change::InTopics, ..rule("encoding", encoding) },
    Rule { change: Change::Added, ..rule("decimal", as_typed) },
    Rule { change: Change::Added, ..rule("epoch-unit", as_typed) },
    Rule { change: Change::Added, ..rule("date-order", as_typed) },
    Rule { change: Change::Added, ..rule("repeated-hour", as_typed) },
    Rule { change: Change::Added, ..rule("time-format", as_typed) },
];

fn as_typed(text: &str) -> Option<String> {
    Some(text.into())
}

fn duration(text: &str) -> Option<String> {
    flags::duration(text).ok().map(text::duration)
}

fn path(text: &str) -> Option<String> {
    let parts = Path::new(text).components().filter(|part| *part != Component::CurDir);
    Some(parts.collect::<PathBuf>().display().to_string())
}

fn zone(text: &str) -> Option<String> {
    let zone = parse_zone(text).ok()?;
    let offset = zone.to_fixed_offset().ok().map(|offset| offset.to_string());
    offset.or_else(|| zone.iana_name().map(String::from))
}

fn encoding(text: &str) -> Option<String> {
    Some(parse_encoding(text).ok()?.name().into())
}

/// By name, each as in `--window tumbling:1h`.
pub type Typed = BTreeMap<String, String>;

/// Those of the flags in `matches` that have a rule, with their defaults.
pub fn typed(matches: &ArgMatches) -> Typed {
    let mut flags = Typed::new();
    for arg in Args::command().get_arguments() {
        let values = matches.get_raw(arg.get_id().as_str()).into_iter().flatten();
        let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
        let (name, typed) = match (arg.get_long(), arg.get_action().takes_values(), &values[..]) {
            // One file may have moved.
            (None, _, [_, _, ..]) => (INPUTS, values.join(" ")),
            (Some(name), true, [_, ..]) => (name, format!("--{name} {}", values.join(","))),
            (Some(name), false, _) if values == ["true"] => (name, format!("--{name}")),
            _ => continue,
        };
        if RULES.iter().any(|rule| rule.flag == name) {
            flags.insert(name.into(), typed);
        }
    }
    flags
}

/// Why a run with the flags `now` cannot go on from a checkpoint that was made with those `then`.
pub fn difference(then: &Typed, now: &Typed, in_topic: bool) -> Option<String> {
    let Rule { flag, .. } = RULES.iter().find(|rule| {
        let is_free = match rule.change {
            Change::Never => false,
            Change::InTopics => in_topic,
            Change::Added => in_topic || !then.contains_key(rule.flag),
        };
        !is_free && rule.value_in(then) != rule.value_in(now)
    })?;
    let absent = if *flag == INPUTS { "one file".into() } else { format!("no `--{flag}`") };
    let typed = |flags: &Typed| flags.get(*flag).map_or(absent.clone(), |it| format!("`{it}`"));
    Some(format!("was made with {}, and this run has {}", typed(then), typed(now)))
}

impl Rule {
    fn value_in(&self, flags: &Typed) -> Option<String> {
        let text = match flags.get(self.flag) {
            Some(typed) => typed.strip_prefix(&format!("--{} ", self.flag)).unwrap_or(typed),
            None => self.absent?,
        };
        (self.value)(text).or_else(|| as_typed(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A flag that is renamed must keep its stored name, and a new one needs a decision.
    #[test]
    fn every_flag_has_a_rule_or_is_known_to_need_none() {
        let command = Args::command();
        let flags = || command.get_arguments().filter_map(clap::Arg::get_long);
        let has_rule = |flag: &&str| RULES.iter().any(|rule| rule.flag == *flag);
        assert_eq!(flags().filter(has_rule).count(), RULES.len() - 1);
        assert_eq!(
            flags().filter(|flag| !has_rule(flag)).sorted().join(" "),
            "after-loss any-time checkpoint-dir checkpoint-every cluster early idle-timeout kafka \
             max-skew peer-timeout plot process roll-every skip-bad-rows start-at threads trace \
             trusted-network until-end where"
        );
    }
}
