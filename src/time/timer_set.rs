use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{iter, mem, slice};

use foldhash::fast::RandomState;

use super::{TimeDomain, Timer, TimerName, Timestamp};

/// Up to here a scan of a sorted vector beats the trees.
const FEW: usize = 32;

/// The armed timers of one key, in delivery order, each with a note `N`.
///
/// Most keys have one timer, which takes no allocation. A key with very many still pays only a
/// logarithm for each operation.
#[derive(Clone, Debug)]
pub(crate) enum TimerSet<N> {
    One((Timer, N)),
    Few(Vec<(Timer, N)>),
    Many(Box<Many<N>>),
}

#[derive(Clone, Debug)]
pub(crate) struct Many<N> {
    /// The event timers that hold the output at their own time, as most do. One order serves for both.
    plain: BTreeMap<Timer, N>,
    others: BTreeMap<Timer, N>,
    others_by_restraint: BTreeSet<(Timestamp, Timer)>,
    by_name: HashMap<TimerName, (Timer, N), RandomState>,
}

impl<N> Default for TimerSet<N> {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<N: Copy> TimerSet<N> {
    fn as_slice(&self) -> Result<&[(Timer, N)], &Many<N>> {
        match self {
            Self::One(one) => Ok(slice::from_ref(one)),
            Self::Few(few) => Ok(few),
            Self::Many(many) => Err(many),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.as_slice().map_or_else(|many| many.by_name.len(), <[_]>::len)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The armed timer called `name`.
    pub(crate) fn get(&self, name: TimerName) -> Option<(Timer, N)> {
        match self.as_slice() {
            Ok(few) => few.iter().find(|(timer, _)| timer.name() == name).copied(),
            Err(many) => many.by_name.get(&name).copied(),
        }
    }

    /// Arms `timer`, and returns the timer of the same identity that it replaces.
    #[inline(always)]
    pub(crate) fn set(&mut self, timer: Timer, note: N) -> Option<(Timer, N)> {
        match self {
            Self::One(one) if one.0.name() == timer.name() => {
                Some(mem::replace(one, (timer, note)))
            }
            Self::Few(few) if few.capacity() == 0 => {
                // It owns nothing, and dropping it would be a call.
                mem::forget(mem::replace(self, Self::One((timer, note))));
                None
            }
            Self::Many(many) => many.set(timer, note),
            _ => self.set_among_others(timer, note),
        }
    }

    fn set_among_others(&mut self, timer: Timer, note: N) -> Option<(Timer, N)> {
        let replaced = self.delete(timer.name());
        match self {
            Self::One(one) => {
                let mut few = vec![*one, (timer, note)];
                few.sort_unstable_by_key(|entry| entry.0);
                *self = Self::Few(few);
            }
            Self::Few(few) if few.len() < FEW => {
                few.insert(few.partition_point(|entry| entry.0 < timer), (timer, note));
            }
            Self::Few(few) => {
                let mut many = Many {
                    plain: BTreeMap::new(),
                    others: BTreeMap::new(),
                    others_by_restraint: BTreeSet::new(),
                    by_name: HashMap::default(),
                };
                for (timer, note) in few.drain(..).chain([(timer, note)]) {
                    many.set(timer, note);
                }
                *self = Self::Many(Box::new(many));
            }
            Self::Many(many) => drop(many.set(timer, note)),
        }
        replaced
    }

    /// Disarms the timer called `name`, and returns it.
    #[inline(always)]
    pub(crate) fn delete(&mut self, name: TimerName) -> Option<(Timer, N)> {
        match *self {
            Self::One(one) if one.0.name() == name => self.take_only(),
            _ => self.delete_among_others(name),
        }
    }

    fn delete_among_others(&mut self, name: TimerName) -> Option<(Timer, N)> {
        match self {
            Self::One(_) => None,
            Self::Few(few) => {
                let found = few.iter().position(|(timer, _)| timer.name() == name)?;
                Some(few.remove(found))
            }
            Self::Many(many) => {
                let deleted = many.remove(name);
                if many.by_name.len() <= FEW / 2 {
                    *self = Self::Few(many.iter().collect());
                }
                deleted
            }
        }
    }

    /// Disarms and returns the timer, if it is the only one and is stored in place.
    #[inline(always)]
    pub(crate) fn take_only(&mut self) -> Option<(Timer, N)> {
        let Self::One(one) = *self else { return None };
        mem::forget(mem::take(self));
        Some(one)
    }

    /// The earliest timer of `domain`.
    pub(crate) fn first(&self, domain: TimeDomain) -> Option<Timer> {
        match self.as_slice() {
            Ok(few) => few.iter().map(|entry| entry.0).find(|timer| timer.domain() == domain),
            Err(many) => many.first(domain),
        }
    }

    /// Disarms and returns the earliest timer of `domain`, if `now` is past it.
    pub(crate) fn pop_due(&mut self, domain: TimeDomain, now: Timestamp) -> Option<(Timer, N)> {
        let due = self.first(domain).filter(|timer| timer.at() < now)?;
        self.delete(due.name())
    }

    /// The timer that holds the output watermark furthest back.
    #[inline]
    pub(crate) fn least_restraint(&self) -> Option<(Timer, N)> {
        match self.as_slice() {
            Ok(few) => few.iter().min_by_key(|(timer, _)| timer.restraint()).copied(),
            Err(many) => many.least_restraint(),
        }
    }

    /// Every timer, in delivery order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Timer, N)> {
        let (few, many) = (self.as_slice().ok(), self.as_slice().err());
        few.into_iter().flatten().copied().chain(many.into_iter().flat_map(Many::iter))
    }
}

fn is_plain(timer: Timer) -> bool {
    timer.domain() == TimeDomain::Event && timer.restraint() == timer.at()
}

impl<N: Copy> Many<N> {
    fn set(&mut self, timer: Timer, note: N) -> Option<(Timer, N)> {
        let replaced = self.by_name.insert(timer.name(), (timer, note));
        if let Some((old, _)) = replaced.filter(|(old, _)| *old != timer) {
            self.unlist(old);
        }
        if is_plain(timer) {
            self.plain.insert(timer, note);
        } else {
            self.others.insert(timer, note);
            self.others_by_restraint.insert((timer.restraint(), timer));
        }
        replaced
    }

    fn remove(&mut self, name: TimerName) -> Option<(Timer, N)> {
        let (timer, note) = self.by_name.remove(&name)?;
        if self.by_name.len() < self.by_name.capacity() / 8 {
            self.by_name.shrink_to_fit();
        }
        self.unlist(timer);
        Some((timer, note))
    }

    fn unlist(&mut self, timer: Timer) {
        if !is_plain(timer) {
            self.others.remove(&timer);
            self.others_by_restraint.remove(&(timer.restraint(), timer));
        } else if let Some(first) = self.plain.first_entry().filter(|first| *first.key() == timer) {
            // It is running, and needs no search.
            first.remove();
        } else {
            self.plain.remove(&timer);
        }
    }

    fn first(&self, domain: TimeDomain) -> Option<Timer> {
        let other = self.others.range(Timer::first_of(domain)..).next().map(|(timer, _)| *timer);
        let other = other.filter(|timer| timer.domain() == domain);
        match domain {
            TimeDomain::Event => self.plain.keys().next().copied().into_iter().chain(other).min(),
            _ => other,
        }
    }

    fn least_restraint(&self) -> Option<(Timer, N)> {
        let plain = self.plain.first_key_value().map(|(timer, note)| (*timer, *note));
        let other = self.others_by_restraint.first().map(|(_, timer)| (*timer, self.others[timer]));
        plain.into_iter().chain(other).min_by_key(|(timer, _)| (timer.restraint(), *timer))
    }

    fn iter(&self) -> impl Iterator<Item = (Timer, N)> {
        let (mut plain, mut others) = (self.plain.iter().peekable(), self.others.iter().peekable());
        iter::from_fn(move || {
            let (timer, note) = match (plain.peek(), others.peek()) {
                (Some(one), Some(other)) if other.0 < one.0 => others.next(),
                _ => plain.next().or_else(|| others.next()),
            }?;
            Some((*timer, *note))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_list_as_it_grows_and_shrinks() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut set, mut list) = (TimerSet::default(), Vec::<(Timer, u32)>::new());
        for step in 0..6000 {
            let domain = TimeDomain::ALL[rng.usize(..3)];
            let at = Timestamp::from_millis(rng.i64(-50..50));
            let output = if rng.bool() { at } else { Timestamp::from_millis(rng.i64(-50..50)) };
            let timer = Timer::new(domain, at).with_output(output).with_namespace(rng.i64(-10..10));
            let old = list.iter().position(|entry| entry.0.name() == timer.name());
            let old = old.map(|index| list.remove(index));
            assert_eq!(set.get(timer.name()), old);
            if step / 500 % 2 == 0 {
                assert_eq!(set.set(timer, step), old);
                list.push((timer, step));
                list.sort();
            } else {
                assert_eq!(set.delete(timer.name()), old);
            }
            assert_eq!(set.iter().collect::<Vec<_>>(), list);
            let timers = || list.iter().map(|entry| entry.0);
            assert_eq!(set.first(domain), timers().find(|timer| timer.domain() == domain));
            let least = set.least_restraint().map(|entry| entry.0.restraint());
            assert_eq!(least, timers().map(|timer| timer.restraint()).min());
        }
    }
}
