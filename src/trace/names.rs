//! Between a trace's names for timers and the engine's numbers.

use std::collections::HashMap;

use super::format::NamedTimer;
use crate::time::Timer;

#[derive(Debug)]
pub(super) struct TimerNames {
    namespaces: Numbering,
    ids: Numbering,
}

impl TimerNames {
    pub(super) fn new() -> Self {
        Self { namespaces: Numbering::from(1 << 62), ids: Numbering::from(1 << 31) }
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

/// A name that is a number from zero up to `first` stands for itself, so a recording's windows take
/// no memory here. Other names are numbered from `first`.
#[derive(Debug)]
struct Numbering {
    first: i64,
    numbers: HashMap<String, i64>,
    names: Vec<String>,
}

impl From<i64> for Numbering {
    fn from(first: i64) -> Self {
        Self { first, numbers: HashMap::new(), names: Vec::new() }
    }
}

impl Numbering {
    fn number(&mut self, name: &str) -> i64 {
        if let Ok(number) = name.parse::<i64>()
            && (0..self.first).contains(&number)
            && number.to_string() == name
        {
            return number;
        }
        *self.numbers.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            self.first + self.names.len() as i64 - 1
        })
    }

    fn name(&self, number: i64) -> String {
        match usize::try_from(number - self.first) {
            Ok(index) => self.names[index].clone(),
            Err(_) => number.to_string(),
        }
    }
}
