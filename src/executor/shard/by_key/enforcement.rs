use std::fmt;

use super::entry::Entry;
use super::journal::Journal;
use super::keys::Keys;
use super::transform::Transform;
use super::watermarks::Watermarks;
use crate::executor::flow::Kept;
use crate::executor::settings::Settings;
use crate::executor::shard::effects::Effects;
use crate::executor::{BoxError, Event, JobError};
use crate::{Timer, Timestamp};

/// Checks that a transform keeps a rule. [`Transform::enforcements`] makes new ones for each bundle.
///
/// A hook that finds the rule broken returns what it saw. The job then stops with
/// [`JobError::Violation`](crate::executor::JobError::Violation), and the bundle leaves no trace.
///
/// ```
/// use waterline::executor::{BoxError, Call, Enforcement, Transform};
///
/// struct OneOutput;
///
/// impl<X: Transform> Enforcement<X> for OneOutput {
///     fn rule(&self) -> &str {
///         "at most one output a call"
///     }
///
///     fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
///         match call.outputs().len() {
///             0 | 1 => Ok(()),
///             count => Err(format!("key {:?} emitted {count}", call.key()).into()),
///         }
///     }
/// }
/// ```
#[allow(clippy::missing_errors_doc)]
pub trait Enforcement<X: Transform> {
    /// The rule's name, for the error.
    fn rule(&self) -> &str;

    /// Called before an event is offered to the transform.
    fn before_event(&mut self, event: &Event<X::Input>) -> Result<(), BoxError> {
        let _ = event;
        Ok(())
    }

    /// Called after the transform has had an event or run a timer.
    fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
        let _ = call;
        Ok(())
    }

    /// Called when the bundle is finished, before any of it is committed.
    fn after_finish(&mut self, outcome: &Outcome<'_, X>) -> Result<(), BoxError> {
        let _ = outcome;
        Ok(())
    }
}

/// The checks of one bundle.
pub(super) struct Enforcements<X: Transform> {
    list: Vec<Box<dyn Enforcement<X>>>,
    /// The events that they have been shown.
    shown: Vec<Kept<X::Input>>,
}

impl<X: Transform> Enforcements<X> {
    pub(super) fn new(list: Vec<Box<dyn Enforcement<X>>>) -> Self {
        Self { list, shown: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn any(&self) -> bool {
        !self.list.is_empty()
    }

    #[inline(never)]
    pub(super) fn before_event(
        &mut self,
        event: Kept<X::Input>,
        settings: &Settings,
    ) -> Result<(), JobError> {
        enforce(&mut self.list, settings, |rule| rule.before_event(event.pin().event()))?;
        self.shown.push(event);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn after_call(
        &mut self,
        call: &Call<'_, X>,
        settings: &Settings,
    ) -> Result<(), JobError> {
        enforce(&mut self.list, settings, |rule| rule.after_call(call))
    }

    /// Runs the last hook, if there was any call.
    pub(super) fn after_finish(
        &mut self,
        keys: &Keys<X>,
        journal: &Journal<X>,
        effects: &Effects<X::Output>,
    ) -> Result<(), JobError> {
        if !self.any() || journal.touched().next().is_none() {
            return Ok(());
        }
        let deferred = journal.touched().flat_map(|slot| keys[slot].deferred());
        let deferred: Vec<_> = deferred.map(|deferred| deferred.event.pin()).collect();
        let inputs: Vec<_> = self.shown.iter().map(Kept::pin).collect();
        let outcome = Outcome {
            inputs: inputs.iter().map(|pinned| pinned.event()).collect(),
            deferred: deferred.iter().map(|pinned| pinned.event()).collect(),
            effects,
            keys,
            journal,
        };
        enforce(&mut self.list, &effects.settings, |rule| rule.after_finish(&outcome))
    }
}

fn enforce<X: Transform>(
    list: &mut [Box<dyn Enforcement<X>>],
    settings: &Settings,
    mut hook: impl FnMut(&mut dyn Enforcement<X>) -> Result<(), BoxError>,
) -> Result<(), JobError> {
    for enforcement in list {
        hook(&mut **enforcement).map_err(|error| JobError::Violation {
            transform: settings.name.to_string(),
            rule: enforcement.rule().into(),
            error,
        })?;
    }
    Ok(())
}

/// What a call of a transform is for.
pub(super) enum Cause<'a, T> {
    Event(&'a Event<T>),
    Timer(Timer),
}

impl<'a, T> Cause<'a, T> {
    #[inline(always)]
    pub(super) fn event(&self) -> Option<&'a Event<T>> {
        match self {
            Self::Event(event) => Some(event),
            Self::Timer(_) => None,
        }
    }
}

/// One call of a transform, for an event or a timer, as an [`Enforcement`] sees it afterwards.
pub struct Call<'a, X: Transform> {
    pub(super) key: &'a X::Key,
    pub(super) cause: Cause<'a, X::Input>,
    pub(super) outputs: &'a [Event<X::Output>],
    pub(super) hold: Option<Timestamp>,
    pub(super) watermarks: Watermarks,
}

impl<X: Transform> Call<'_, X> {
    /// The key that it was for.
    pub fn key(&self) -> &X::Key {
        self.key
    }

    /// The event, unless it was for a timer.
    pub fn event(&self) -> Option<&Event<X::Input>> {
        self.cause.event()
    }

    /// The timer, unless it was for an event.
    pub fn timer(&self) -> Option<Timer> {
        let Cause::Timer(timer) = self.cause else { return None };
        Some(timer)
    }

    /// What it emitted, side outputs apart.
    pub fn outputs(&self) -> &[Event<X::Output>] {
        self.outputs
    }

    /// The hold that it set and left in place, if any.
    pub fn hold(&self) -> Option<Timestamp> {
        self.hold.filter(|hold| *hold != Timestamp::MAX)
    }

    /// The [output watermark](super::Context::output_watermark) during the call.
    pub fn output_watermark(&self) -> Timestamp {
        self.watermarks.output()
    }
}

impl<X: Transform> fmt::Debug for Call<'_, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("key", self.key).finish_non_exhaustive()
    }
}

/// The result of a bundle, as an [`Enforcement`] sees it before the commit.
pub struct Outcome<'a, X: Transform> {
    inputs: Vec<&'a Event<X::Input>>,
    deferred: Vec<&'a Event<X::Input>>,
    effects: &'a Effects<X::Output>,
    keys: &'a Keys<X>,
    journal: &'a Journal<X>,
}

impl<X: Transform> Outcome<'_, X> {
    fn entries(&self) -> impl Iterator<Item = &Entry<X>> {
        self.journal.touched().map(|slot| &self.keys[slot])
    }

    /// The events, once for each time that they were offered, and in that order.
    pub fn inputs(&self) -> impl Iterator<Item = &Event<X::Input>> {
        self.inputs.iter().copied()
    }

    /// What was emitted, side outputs apart.
    pub fn outputs(&self) -> &[Event<X::Output>] {
        self.effects.outputs()
    }

    /// The events that the bundle's keys are left with [deferred](super::Context::defer).
    pub fn deferred(&self) -> impl Iterator<Item = &Event<X::Input>> {
        self.deferred.iter().copied()
    }

    /// What is to be added to each counter.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.effects.totals.counters.iter().copied()
    }

    /// Each of the bundle's keys, with the state that it is left with.
    pub fn states(&self) -> impl Iterator<Item = (&X::Key, Option<&X::State>)> {
        self.entries().map(|entry| (&entry.key, entry.state.as_ref()))
    }

    /// The holds that the bundle's keys are left with.
    pub fn holds(&self) -> impl Iterator<Item = (&X::Key, Timestamp)> {
        let holds = self.entries().map(|entry| (&entry.key, entry.hold()));
        holds.filter(|(_, hold)| *hold != Timestamp::MAX)
    }

    /// The timers that the bundle's keys are left with, those of earlier bundles included.
    pub fn timers(&self) -> impl Iterator<Item = (&X::Key, Timer)> {
        self.entries().flat_map(|entry| entry.timers.iter().map(|(timer, _)| (&entry.key, timer)))
    }

    /// Each timer that the bundle has changed, as it was before and as it is now. One that was set
    /// has no before, and one that ran or was deleted has no now.
    pub fn timer_changes(&self) -> impl Iterator<Item = (&X::Key, Option<Timer>, Option<Timer>)> {
        self.journal.timers_before().filter_map(|(slot, name, before)| {
            let entry = &self.keys[slot];
            let now = entry.timers.get(name).map(|(timer, ())| timer);
            (now != before).then_some((&entry.key, before, now))
        })
    }
}

impl<X: Transform> fmt::Debug for Outcome<'_, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("inputs", &self.inputs.len())
            .field("outputs", &self.outputs().len())
            .finish_non_exhaustive()
    }
}
