//! Between a trace's names for timers and the engine's numbers.

use std::collections::HashMap;
use std::ops::Range;

use super::format::NamedTimer;
use crate::time::Timer;

#[derive(Debug)]
pub(super) struct TimerNames {
    namespaces: Numbering,
    ids: Numbering,
}

impl TimerNames {
    pub(super) fn new() -> Self {
        Self { namespaces: Numbering::new(i64::MIN..1 << 62), ids: Numbering::new(0..1 << 31) }
    }

    pub(super) fn number(&mut self, timer: &NamedTimer) -> Timer {
        let id = self.ids.number(&timer.id) as u32;
        timer.numbered(self.namespaces.number(&timer.namespace), id)
    }

    pub(super) fn name(&self, timer: Timer) -> NamedTimer {
        let id = self.ids.name(timer.id().into());
        NamedTimer::new(timer, self.namespaces.name(timer.namespace()), id)
    }

    /// The timers of a delivery, in a trace's order.
    pub(super) fn name_all(&self, timers: &[Timer]) -> Vec<NamedTimer> {
        let mut named: Vec<_> = timers.iter().map(|&timer| self.name(timer)).collect();
        NamedTimer::order_ties(&mut named);
        named
    }
}

/// A name that is a number in `plain` stands for itself, so a recording's timers keep their order and
/// take no memory here. Other names are numbered from the end of that range.
#[derive(Debug)]
struct Numbering {
    plain: Range<i64>,
    numbers: HashMap<String, i64>,
    names: Vec<String>,
}

impl Numbering {
    fn new(plain: Range<i64>) -> Self {
        Self { plain, numbers: HashMap::new(), names: Vec::new() }
    }

    fn number(&mut self, name: &str) -> i64 {
        if let Ok(number) = name.parse::<i64>()
            && self.plain.contains(&number)
            && number.to_string() == name
        {
            return number;
        }
        *self.numbers.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            self.plain.end + self.names.len() as i64 - 1
        })
    }

    fn name(&self, number: i64) -> String {
        match usize::try_from(number.saturating_sub(self.plain.end)) {
            Ok(index) => self.names[index].clone(),
            Err(_) => number.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_from_before_1970_keeps_its_number() {
        let mut namespaces = TimerNames::new().namespaces;
        for number in [i64::MIN, -1, 0] {
            assert_eq!(namespaces.number(&number.to_string()), number);
            assert_eq!(namespaces.name(number), number.to_string());
        }
    }
}
