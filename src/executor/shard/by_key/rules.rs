//! The built-in enforcements.

use std::fmt;
use std::time::Duration;

use super::{Call, Enforcement, Outcome, Transform};
use crate::executor::{BoxError, Event};
use crate::window::Window;

/// Refuses an output that is earlier than its input, or than its timer's output, by more than a
/// skew. Such an output may be late where its input was on time.
///
/// ```
/// use std::time::Duration;
/// use waterline::executor::{Enforcement, MaxSkew, TimelyHolds, Transform};
///
/// fn strict<X: Transform>() -> Vec<Box<dyn Enforcement<X>>> {
///     vec![Box::new(MaxSkew::new(Duration::ZERO)), Box::new(TimelyHolds::new())]
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MaxSkew(Duration);

impl MaxSkew {
    /// Allows an output to be up to `skew` earlier.
    pub fn new(skew: Duration) -> Self {
        Self(skew)
    }
}

impl<X: Transform> Enforcement<X> for MaxSkew {
    fn rule(&self) -> &str {
        "no output earlier than its input"
    }

    fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
        let input = call.event().map(Event::at).or_else(|| call.timer()?.output());
        match input.zip(call.outputs().iter().map(Event::at).min()) {
            Some((input, output)) if output < input - self.0 => Err(format!(
                "key {:?} emitted at {output} for an input at {input}, and the allowed skew is {:?}",
                call.key(),
                self.0
            ).into()),
            _ => Ok(()),
        }
    }
}

/// Refuses a hold behind the output watermark, which cannot keep anything on time and only stops
/// the watermark. [`MaxSkew`] has an example.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimelyHolds(());

impl TimelyHolds {
    /// The enforcement.
    pub fn new() -> Self {
        Self(())
    }
}

impl<X: Transform> Enforcement<X> for TimelyHolds {
    fn rule(&self) -> &str {
        "no hold behind the output watermark"
    }

    fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
        // What the event carries plays no part: a hold at or after this still has an effect.
        let (key, watermark) = (call.key(), call.watermarks.input.min(call.watermarks.restraint));
        call.hold().filter(|hold| *hold < watermark).map_or(Ok(()), |hold| {
            Err(format!(
                "key {key:?} set a hold at {hold} with the output watermark at {watermark}; check \
                 `lateness` first"
            )
            .into())
        })
    }
}

/// Refuses an output whose timestamp is past the end of its window.
///
/// ```
/// use waterline::executor::{Enforcement, Transform, WithinWindow};
/// use waterline::window::IntervalWindow;
///
/// fn windowed<X: Transform<Output = (IntervalWindow, u64)>>() -> Box<dyn Enforcement<X>> {
///     Box::new(WithinWindow::new(|row: &(IntervalWindow, u64)| row.0))
/// }
/// ```
#[derive(Clone)]
pub struct WithinWindow<F>(F);

impl<F> WithinWindow<F> {
    /// Asks `window_of` which window each output belongs to.
    pub fn new(window_of: F) -> Self {
        Self(window_of)
    }
}

impl<X: Transform, W: Window, F: FnMut(&X::Output) -> W> Enforcement<X> for WithinWindow<F> {
    fn rule(&self) -> &str {
        "no output past the end of its window"
    }

    fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
        call.outputs().iter().try_for_each(|output| {
            let (key, at, window) = (call.key(), output.at(), (self.0)(output.value()));
            let last = window.max_timestamp();
            if at <= last {
                return Ok(());
            }
            Err(format!(
                "key {key:?} emitted at {at} in {window:?}, whose last timestamp is {last}"
            )
            .into())
        })
    }
}

impl<F> fmt::Debug for WithinWindow<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithinWindow").finish_non_exhaustive()
    }
}

/// Refuses a change to an input through interior mutability, in its own call or a later one of the
/// bundle. Inputs are shared with other consumers and with retries.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use waterline::executor::{Enforcement, Transform, UnchangedInput};
///
/// fn frozen<X: Transform<Input = AtomicU64>>() -> Box<dyn Enforcement<X>> {
///     Box::new(UnchangedInput::new(|input: &AtomicU64| input.load(Ordering::Relaxed)))
/// }
/// ```
pub struct UnchangedInput<F, V> {
    fingerprint: F,
    before: Vec<V>,
}

impl<F, V> UnchangedInput<F, V> {
    /// Compares what `fingerprint` makes of each input, a copy or a hash say, before and after.
    pub fn new<T>(fingerprint: F) -> Self
    where
        F: Fn(&T) -> V,
    {
        Self { fingerprint, before: Vec::new() }
    }

    fn compare<T>(&self, event: &Event<T>, before: &V) -> Result<(), BoxError>
    where
        F: Fn(&T) -> V,
        V: PartialEq + fmt::Debug,
    {
        let after = (self.fingerprint)(event.value());
        if after == *before {
            return Ok(());
        }
        Err(format!("the input at {} changed from {before:?} to {after:?}", event.at()).into())
    }
}

impl<X, F, V> Enforcement<X> for UnchangedInput<F, V>
where
    X: Transform,
    F: Fn(&X::Input) -> V,
    V: PartialEq + fmt::Debug,
{
    fn rule(&self) -> &str {
        "no change to an input"
    }

    fn before_event(&mut self, event: &Event<X::Input>) -> Result<(), BoxError> {
        self.before.push((self.fingerprint)(event.value()));
        Ok(())
    }

    fn after_call(&mut self, call: &Call<'_, X>) -> Result<(), BoxError> {
        let pair = call.event().zip(self.before.last());
        pair.map_or(Ok(()), |(event, before)| self.compare(event, before))
    }

    fn after_finish(&mut self, outcome: &Outcome<'_, X>) -> Result<(), BoxError> {
        outcome
            .inputs()
            .zip(&self.before)
            .try_for_each(|(event, before)| self.compare(event, before))
    }
}

impl<F, V> fmt::Debug for UnchangedInput<F, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnchangedInput").finish_non_exhaustive()
    }
}
