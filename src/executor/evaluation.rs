//! One attempt at one bundle of a keyed transform. It changes only its own copies.

use std::mem;

use smallvec::SmallVec;

use super::context::{Effects, Timeline};
use super::control::Control;
use super::stream::Events;
use super::{AnyKey, BoxError, Call, Context, Enforcement, Event, JobError, Outcome, Transform};
use crate::{BundleId, Engine, TimeDomain, Timer, Timestamp, Watermarks};

/// Everything that is kept for a key.
pub(super) struct Entry<X: Transform> {
    pub(super) state: Option<X::State>,
    pub(super) timeline: Timeline,
    pub(super) deferred: Vec<Deferred<X::Input>>,
    /// The key as the engine has it, once it has had a timer or a hold.
    pub(super) alias: Option<AnyKey>,
}

impl<X: Transform> Entry<X> {
    pub(super) fn is_empty(&self) -> bool {
        let Timeline { timers, hold, .. } = &self.timeline;
        self.state.is_none()
            && timers.is_empty()
            && *hold == Timestamp::MAX
            && self.deferred.is_empty()
    }
}

impl<X: Transform> Default for Entry<X> {
    fn default() -> Self {
        Self { state: None, timeline: Timeline::default(), deferred: Vec::new(), alias: None }
    }
}

impl<X: Transform> Clone for Entry<X> {
    fn clone(&self) -> Self {
        Self {
            state: self.state.clone(),
            timeline: self.timeline.clone(),
            deferred: self.deferred.clone(),
            alias: self.alias.clone(),
        }
    }
}

/// An event, where it lies in the bundle that brought it.
pub(super) struct Deferred<T> {
    batch: Events<T>,
    index: u32,
    bundle: BundleId,
}

impl<T> Deferred<T> {
    pub(super) fn event(&self) -> &Event<T> {
        &self.batch[self.index as usize]
    }
}

impl<T> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self { batch: self.batch.clone(), ..*self }
    }
}

/// What a bundle made of one key.
pub(super) struct Change<X: Transform> {
    pub(super) key: X::Key,
    pub(super) hash: u64,
    pub(super) entry: Entry<X>,
    pub(super) hold: Option<Timestamp>,
    pub(super) deleted: SmallVec<[Timer; 1]>,
    pub(super) set: SmallVec<[Timer; 1]>,
}

pub(super) struct Evaluation<'a, X: Transform> {
    transform: &'a X,
    name: &'a str,
    control: &'a Control,
    engine: &'a Engine<AnyKey>,
    marks: Watermarks,
    enforcements: Vec<Box<dyn Enforcement<X>>>,
    /// The events that the enforcements have been shown.
    shown: Vec<Deferred<X::Input>>,
    pub(super) effects: Effects<X>,
    pub(super) changes: Vec<Change<X>>,
    /// This bundle's events that it deferred, though some may have been processed since.
    pub(super) deferred: Vec<Deferred<X::Input>>,
    /// The bundle of each deferred event that has now been processed.
    pub(super) resolved: Vec<BundleId>,
    pub(super) late: u64,
}

impl<'a, X: Transform> Evaluation<'a, X> {
    pub(super) fn new(
        transform: &'a X,
        name: &'a str,
        control: &'a Control,
        marks: Watermarks,
        keeps_dropped: bool,
    ) -> Self {
        Self {
            transform,
            name,
            control,
            engine: control.started(),
            marks,
            enforcements: transform.enforcements(),
            shown: Vec::new(),
            effects: Effects {
                outputs: Vec::new(),
                counters: Vec::new(),
                set: Vec::new(),
                deleted: Vec::new(),
                dropped: keeps_dropped.then(Vec::new),
            },
            changes: Vec::new(),
            deferred: Vec::new(),
            resolved: Vec::new(),
            late: 0,
        }
    }

    /// Lets `work` loose on a key's `entry`, and notes what the engine has to be told of it.
    #[inline]
    pub(super) fn with_key(
        &mut self,
        key: &X::Key,
        hash: u64,
        mut entry: Entry<X>,
        work: impl FnOnce(&mut Self, &mut Entry<X>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let old_hold = entry.timeline.hold;
        entry.timeline.output = entry.timeline.output.max(self.marks.output());
        entry.timeline.input = entry.timeline.input.max(self.marks.output());
        work(self, &mut entry)?;

        let Timeline { timers, hold, .. } = &mut entry.timeline;
        let mut set = SmallVec::new();
        let mut unsent = timers.len();
        // Newest first, since a key that keeps moving one timer has a long log and one survivor.
        for timer in self.effects.set.drain(..).rev() {
            if unsent == 0 {
                break;
            }
            if timers.get(timer.name()) == Some((timer, false)) {
                timers.set(timer, true);
                set.push(timer);
                unsent -= 1;
            }
        }
        let hold = (*hold != old_hold).then_some(*hold);
        let deleted = self.effects.deleted.drain(..).collect();
        self.changes.push(Change { key: key.clone(), hash, entry, hold, deleted, set });
        Ok(())
    }

    /// Processes the events of one key that are at `indexes` in `batch`.
    #[inline]
    pub(super) fn events(
        &mut self,
        key: &X::Key,
        entry: &mut Entry<X>,
        (batch, bundle): (&Events<X::Input>, BundleId),
        indexes: &[u32],
        ordered: bool,
    ) -> Result<(), JobError> {
        for &index in indexes {
            let event = &batch[index as usize];
            let place = || Deferred { batch: batch.clone(), index, bundle };
            // What an event carries says nothing of other senders, nor of what the key has deferred.
            let mut watermark = self.marks.input();
            if ordered {
                let oldest = entry.deferred.first().map_or(event, Deferred::event);
                watermark = watermark.max(oldest.watermark());
            }
            self.advance(key, entry, watermark)?;
            self.late += u64::from(event.at() < event.watermark().max(watermark));
            if !self.offer(key, entry, event, place)? {
                entry.deferred.push(place());
                self.deferred.push(place());
            } else if !entry.deferred.is_empty() {
                self.retry_deferred(key, entry)?;
            }
        }
        Ok(())
    }

    /// Runs a delivery. The key's own timers have the last word, since it may have changed them
    /// while the delivery was on its way.
    pub(super) fn timers(
        &mut self,
        key: &X::Key,
        entry: &mut Entry<X>,
        delivered: &[Timer],
    ) -> Result<(), JobError> {
        self.advance(key, entry, self.marks.input())?;
        for &timer in delivered.iter().filter(|timer| timer.domain() != TimeDomain::Event) {
            let now = match timer.domain() {
                TimeDomain::Synchronized => self.marks.synchronized_input(),
                _ => self.engine.processing_time(),
            };
            while let Some(first) = entry.timeline.timers.first(timer.domain())
                && first < timer
                && first.at() < now
            {
                self.fire(key, entry, first)?;
            }
            if entry.timeline.timers.get(timer.name()).is_some_and(|(armed, _)| armed == timer) {
                self.fire(key, entry, timer)?;
            }
        }
        Ok(())
    }

    /// Runs the enforcements' last hook.
    pub(super) fn finish(&mut self) -> Result<(), JobError> {
        let outcome = Outcome { inputs: &self.shown, effects: &self.effects, keys: &self.changes };
        enforce(self.name, &mut self.enforcements, |rule| rule.after_finish(&outcome))
    }

    /// Brings the key's input up to `watermark`, through the event timers on the way.
    #[inline]
    fn advance(
        &mut self,
        key: &X::Key,
        entry: &mut Entry<X>,
        watermark: Timestamp,
    ) -> Result<(), JobError> {
        let watermark = watermark.max(entry.timeline.input);
        while let Some(timer) = entry.timeline.timers.first(TimeDomain::Event)
            && timer.at() < watermark
        {
            let past = Timestamp::from_millis(timer.at().as_millis() + 1);
            entry.timeline.input = entry.timeline.input.max(past);
            self.fire(key, entry, timer)?;
        }
        entry.timeline.input = watermark;
        Ok(())
    }

    #[inline]
    fn fire(&mut self, key: &X::Key, entry: &mut Entry<X>, timer: Timer) -> Result<(), JobError> {
        // A timer that keeps setting itself in the past must not keep a job from being aborted.
        if self.control.is_stopped() {
            return Err(JobError::Aborted);
        }
        if let Some((_, true)) = entry.timeline.timers.delete(timer.name()) {
            self.effects.deleted.push(timer);
        }
        self.call(key, entry, Cause::Timer(timer))?;
        if !entry.deferred.is_empty() {
            self.retry_deferred(key, entry)?;
        }
        Ok(())
    }

    /// Says whether the event was processed.
    #[inline]
    fn offer(
        &mut self,
        key: &X::Key,
        entry: &mut Entry<X>,
        event: &Event<X::Input>,
        place: impl Fn() -> Deferred<X::Input>,
    ) -> Result<bool, JobError> {
        if !self.enforcements.is_empty() {
            self.shown.push(place());
            enforce(self.name, &mut self.enforcements, |rule| rule.before_event(event))?;
        }
        self.call(key, entry, Cause::Event(event))
    }

    /// Offers the key's deferred events in order, for as long as any is processed.
    #[cold]
    fn retry_deferred(&mut self, key: &X::Key, entry: &mut Entry<X>) -> Result<(), JobError> {
        loop {
            let before = entry.deferred.len();
            for deferred in mem::take(&mut entry.deferred) {
                if self.offer(key, entry, deferred.event(), || deferred.clone())? {
                    self.resolved.push(deferred.bundle);
                } else {
                    entry.deferred.push(deferred);
                }
            }
            if entry.deferred.len() == before {
                return Ok(());
            }
        }
    }

    /// Makes one call of the transform, and says whether it ended without deferring.
    #[inline(always)]
    fn call(
        &mut self,
        key: &X::Key,
        entry: &mut Entry<X>,
        cause: Cause<'_, X::Input>,
    ) -> Result<bool, JobError> {
        let emitted = self.effects.outputs.len();
        let mut cx = Context {
            key,
            timeline: &mut entry.timeline,
            effects: &mut self.effects,
            engine: self.engine,
            marks: &self.marks,
            firing: Timestamp::MAX,
            settled: false,
            deferred: false,
            held: None,
        };
        let result = match cause {
            Cause::Event(event) => self.transform.on_event(event, &mut entry.state, &mut cx),
            Cause::Timer(timer) => {
                cx.firing = timer.restraint();
                self.transform.on_timer(timer, &mut entry.state, &mut cx)
            }
        };
        result.map_err(|error| JobError::failed(self.name, error))?;
        let processed = !cx.deferred;
        if !self.enforcements.is_empty() {
            let (output_watermark, hold) = (cx.output_watermark(), cx.held);
            let outputs = &self.effects.outputs[emitted..];
            let call = Call { key, cause, outputs, hold, output_watermark };
            enforce(self.name, &mut self.enforcements, |rule| rule.after_call(&call))?;
        }
        Ok(processed)
    }
}

/// What a call of a transform is for.
pub(super) enum Cause<'a, T> {
    Event(&'a Event<T>),
    Timer(Timer),
}

fn enforce<X: Transform>(
    transform: &str,
    enforcements: &mut [Box<dyn Enforcement<X>>],
    mut hook: impl FnMut(&mut dyn Enforcement<X>) -> Result<(), BoxError>,
) -> Result<(), JobError> {
    enforcements.iter_mut().try_for_each(|enforcement| {
        hook(&mut **enforcement).map_err(|error| JobError::Violation {
            transform: transform.into(),
            rule: enforcement.rule().into(),
            error,
        })
    })
}
