//! The backend that gives each key an entry, with its own state, timers and hold, and calls a
//! [`Transform`] for it.

mod agenda;
mod attempt;
mod caller;
mod calls;
mod context;
mod enforcement;
mod entry;
mod journal;
mod keys;
mod looping;
mod rules;
#[cfg(feature = "recovery")]
mod saved;
mod table;
mod transform;
mod watermarks;

use std::mem;

pub(crate) use self::agenda::Agenda;
pub use self::context::{Context, Lateness};
pub use self::enforcement::{Call, Enforcement, Outcome};
pub use self::rules::{MaxSkew, TimelyHolds, UnchangedInput, WithinWindow};
pub(crate) use self::table::Table;
pub use self::transform::Transform;

use self::attempt::Attempt;
use self::journal::Journal;
use self::keys::Keys;
use self::looping::LoopGuard;
use super::backend::{Backend, Calls, Counts, Pending};
use super::router::{Route, Shares};
use crate::executor::flow::Stretch;
use crate::executor::settings::Settings;
use crate::sync::Arc;
use crate::{TimeDomain, Timer, Timestamp};

pub(crate) struct ByKey<X: Transform> {
    transform: Arc<X>,
    keys: Keys<X>,
    journal: Journal<X>,
    loops: LoopGuard,
    retries: u32,
    /// A timer may be left over from retrying an event that has been processed since.
    may_have_deferred: bool,
    /// Only while the engine is recorded. See [`Backend::take_changed_timers`].
    changed_timers: Option<Vec<(X::Key, Vec<Timer>)>>,
}

impl<X: Transform> ByKey<X> {
    pub(crate) fn new(transform: Arc<X>, settings: &Settings) -> Self {
        Self {
            transform,
            keys: Keys::new(settings.order.keeps_stamps),
            journal: Journal::new(),
            loops: LoopGuard::new(settings.timers_after_end),
            retries: settings.retries,
            may_have_deferred: false,
            changed_timers: settings.is_recorded.then(Vec::new),
        }
    }
}

impl<X: Transform> Backend for ByKey<X> {
    type Key = X::Key;
    type Input = X::Input;
    type Output = X::Output;
    type Combined = ();
    type Router = KeyRouter<X>;

    fn router(&self) -> KeyRouter<X> {
        KeyRouter(self.transform.clone())
    }

    fn attempt(&mut self, may_undo: bool) -> impl Calls<Self> {
        Attempt::new(self, may_undo)
    }

    fn retries(&self) -> u32 {
        self.retries
    }

    fn earliest(&mut self) -> Vec<(X::Key, Pending)> {
        let mut earliest = Vec::new();
        for domain in TimeDomain::ALL {
            if let Some((slot, timer)) = self.keys.first(domain) {
                earliest.push((self.keys[slot].key.clone(), Pending::Timer(timer)));
            }
        }
        if let Some(entry) = self.keys.most_held() {
            earliest.push((entry.key.clone(), entry.what_holds()));
        }
        earliest
    }

    fn counts(&self) -> Counts {
        Counts { keys: self.keys.len(), ..self.journal.counts }
    }

    fn abandon(&mut self) -> Vec<(X::Key, Pending)> {
        let mut abandoned = Vec::new();
        for entry in self.keys.take_all() {
            let timers = entry.timers.iter().map(|(timer, ())| Pending::Timer(timer));
            let hold = (entry.hold() < Timestamp::MAX).then_some(Pending::Hold(entry.hold()));
            let deferred = entry.deferred().iter().map(|it| Pending::Hold(it.watermark));
            abandoned.extend(timers.chain(hold).chain(deferred).map(|it| (entry.key.clone(), it)));
            if let Some(changed) = &mut self.changed_timers {
                changed.push((entry.key, Vec::new()));
            }
        }
        self.journal = Journal::new();
        abandoned
    }

    fn is_sparse(&self) -> bool {
        self.keys.is_sparse()
    }

    fn shrink(&mut self) {
        self.keys.shrink();
        self.journal.shrink();
    }

    fn take_changed_timers(&mut self) -> Option<Vec<(X::Key, Vec<Timer>)>> {
        self.changed_timers.as_mut().map(mem::take)
    }

    fn first_deferred(&self) -> Option<(X::Key, Timestamp)> {
        let entry = self.keys.most_held()?;
        let deferred = entry.least_deferred()?;
        Some((entry.key.clone(), deferred.event.pin().event().at()))
    }
}

/// Gives each event to the shard that owns its key.
pub(crate) struct KeyRouter<X>(Arc<X>);

impl<X: Transform> Route<X::Key, ()> for KeyRouter<X> {
    fn route(&mut self, stretch: &Stretch, shares: &mut Shares<X::Key, ()>) {
        let transform = &*self.0;
        shares.add_all(stretch, |input| transform.key(input));
    }
}
