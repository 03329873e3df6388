//! Calling the transform for one entry, under the eyes of the journal and the enforcements.

use super::context::{Asked, Context};
use super::enforcement::{Call, Cause, Enforcements};
use super::entry::Entry;
use super::journal::Journal;
use super::transform::Transform;
use crate::executor::flow::Kept;
use crate::executor::shard::effects::Effects;
use crate::executor::{Event, JobError};

pub(super) struct Caller<'a, X: Transform> {
    pub(super) transform: &'a X,
    pub(super) journal: &'a mut Journal<X>,
    pub(super) enforcements: Enforcements<X>,
}

impl<X: Transform> Caller<'_, X> {
    /// Calls `on_event`. The enforcements may want to `keep` the event.
    #[inline(always)]
    pub(super) fn offer(
        &mut self,
        entry: &mut Entry<X>,
        event: &Event<X::Input>,
        keep: impl Fn() -> Kept<X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<Asked, JobError> {
        if self.enforcements.any() {
            self.enforcements.before_event(keep(), &effects.settings)?;
        }
        self.call(entry, Cause::Event(event), effects)
    }

    /// Makes one call. What it asked for of the key's hold and agendas is left to do.
    #[inline(always)]
    pub(super) fn call(
        &mut self,
        entry: &mut Entry<X>,
        cause: Cause<'_, X::Input>,
        effects: &mut Effects<X::Output>,
    ) -> Result<Asked, JobError> {
        let (input, emitted) = (effects.progress.input(), effects.outputs().len());
        let watermarks = entry.watermarks(input, cause.event(), effects.settings.order.exists);
        let mut cx = Context::new(&entry.key, &mut entry.timers, watermarks, self.journal, effects);
        let result = match cause {
            Cause::Event(event) => self.transform.on_event(event, &mut entry.state, &mut cx),
            Cause::Timer(timer) => self.transform.on_timer(timer, &mut entry.state, &mut cx),
        };
        let asked = cx.asked;
        result.map_err(|error| JobError::failed(&effects.settings.name, error))?;
        if asked.may_be_mistaken
            && let Some(mistake) = effects.totals.mistake.take()
        {
            return Err(JobError::failed(&effects.settings.name, mistake));
        }
        if self.enforcements.any() {
            let outputs = &effects.outputs()[emitted..];
            let call = Call { key: &entry.key, cause, outputs, hold: asked.hold, watermarks };
            self.enforcements.after_call(&call, &effects.settings)?;
        }
        Ok(asked)
    }
}
