use super::{Context, Enforcement};
use crate::executor::{BoxError, Event};
use crate::{Key, Timer};

/// Your code for a keyed step of a job, with state and timers for each key.
///
/// One key is on one worker at a time, and sees each sender's events in order. Before an event, the
/// key's event timers that are due under its watermark run, earliest first.
///
/// Calls are grouped in bundles. All that a bundle did (outputs, state, timers, holds, counters and
/// deferred events) takes effect together, or not at all if a call fails. Changes made through
/// `&self` are outside that promise.
///
/// ```
/// use std::time::Duration;
/// use waterline::Timer;
/// use waterline::executor::{BoxError, Context, Event, Transform};
///
/// /// Names each sensor that has been silent for a minute.
/// struct Silence;
///
/// impl Transform for Silence {
///     type Key = u32;
///     type Input = (u32, f64);
///     type Output = u32;
///     type State = Timer;
///
///     fn key(&self, reading: &(u32, f64)) -> u32 {
///         reading.0
///     }
///
///     fn on_event(
///         &self,
///         event: &Event<(u32, f64)>,
///         alarm: &mut Option<Timer>,
///         cx: &mut Context<'_, Self>,
///     ) -> Result<(), BoxError> {
///         let later = Timer::event(event.at() + Duration::from_secs(60));
///         cx.set_timer(*alarm.insert(alarm.map_or(later, |set| set.max(later))));
///         Ok(())
///     }
///
///     fn on_timer(
///         &self,
///         timer: Timer,
///         alarm: &mut Option<Timer>,
///         cx: &mut Context<'_, Self>,
///     ) -> Result<(), BoxError> {
///         *alarm = None;
///         cx.emit(*cx.key(), timer.at());
///         Ok(())
///     }
/// }
/// ```
pub trait Transform: Sized + Send + Sync + 'static {
    /// What events are grouped by.
    type Key: Key;
    /// What it reads. For several kinds, [`map`](crate::executor::Job::map) each to one enum and take their
    /// [`union`](crate::executor::Stream::union).
    type Input: Send + Sync + 'static;
    /// What it emits.
    type Output: Send + Sync + 'static;
    /// What it keeps for a key. It starts as `None`; set it to `None` again to free it.
    ///
    /// A bundle that may be [tried again](crate::executor::Job::retries) works on a clone.
    type State: Clone + Send + Sync + 'static;

    /// The key of an event. It is called once for each, so make the key cheap to build.
    fn key(&self, input: &Self::Input) -> Self::Key;

    /// Processes one event.
    ///
    /// # Errors
    ///
    /// An error fails the bundle, and stops the job once no retry is left.
    fn on_event(
        &self,
        event: &Event<Self::Input>,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError>;

    /// Runs one timer. A timer that this sets or deletes takes its place among those that are due.
    ///
    /// At the end of the input every event timer is due, so one that always sets another would never
    /// let the job end. Stop when [`Context::input_ended`], or the job
    /// [fails](crate::executor::Job::timers_after_end).
    ///
    /// Only a transform whose timers are there to retry [deferred](Context::defer) events may leave
    /// this out. Any other fails the job when its first timer is due.
    ///
    /// # Errors
    ///
    /// As [`on_event`](Self::on_event).
    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let _ = (timer, state);
        cx.asked.no_callback = true;
        Ok(())
    }

    /// Makes the checks for one bundle. [`Enforcement`] has an example.
    ///
    /// Which events the bundle has is known only once it ends: [`Outcome::inputs`](super::Outcome)
    /// gives them.
    fn enforcements(&self) -> Vec<Box<dyn Enforcement<Self>>> {
        Vec::new()
    }
}
