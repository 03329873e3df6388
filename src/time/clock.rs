use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use super::Timestamp;
use crate::sync::{Arc, AtomicI64, Counter, LazyLock, Mutex, Ordering, Weak, lock};

/// Where processing time comes from: the system's clock, or a [`ManualClock`].
///
/// A clock may step either way. The engine's [processing time](crate::Engine::processing_time)
/// neither goes back nor stops, and lengths of time are measured on the [steady](Self::steady) clock,
/// which does not step.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual: Option<ManualClock>,
}

impl Clock {
    /// The system's wall clock. This is the default.
    pub fn system() -> Self {
        Self::default()
    }

    /// What the clock reads.
    pub fn now(&self) -> Timestamp {
        match &self.manual {
            Some(manual) => manual.now(),
            // No real clock is 290,000 years out. If one is, the least harm is to fire nothing.
            None => SystemTime::now().try_into().unwrap_or(Timestamp::MIN),
        }
    }

    /// A reading that starts at [`now`](Self::now) and moves only as time passes, whatever the
    /// clock is set to. Measure lengths of time with it. It means nothing to another process.
    pub fn steady(&self) -> Timestamp {
        static START: LazyLock<(Timestamp, Instant)> =
            LazyLock::new(|| (Clock::system().now(), Instant::now()));
        match &self.manual {
            Some(manual) => manual.read().1,
            None => START.0 + START.1.elapsed(),
        }
    }

    /// [`now`](Self::now) and [`steady`](Self::steady). A manual clock gives both as of one moment,
    /// so that ages come out the same in a replay, which has only the first.
    pub(crate) fn read(&self) -> (Timestamp, Timestamp) {
        self.manual.as_ref().map_or_else(|| (self.now(), self.steady()), ManualClock::read)
    }

    /// Whether it moves by itself, so that sleeping brings a deadline nearer.
    pub(crate) fn is_real(&self) -> bool {
        self.manual.is_none()
    }

    /// Tells `watcher` each time a manual clock is set, for as long as the watcher lives.
    pub(crate) fn watch(&self, watcher: Weak<dyn ClockWatcher>) {
        if let Some(manual) = &self.manual {
            let mut watchers = lock(&manual.0.watchers);
            watchers.retain(|watcher| watcher.strong_count() > 0);
            watchers.push(watcher);
        }
    }
}

impl From<ManualClock> for Clock {
    fn from(manual: ManualClock) -> Self {
        Self { manual: Some(manual) }
    }
}

/// Something that sleeps until a deadline, and so must hear when a manual clock jumps.
pub(crate) trait ClockWatcher: Send + Sync {
    fn clock_changed(&self);
}

/// A clock that moves only when told to, for tests and replays. Clones share one reading.
///
/// Moving it wakes every engine that uses it. Call `flush` on an engine to wait for the effect.
///
/// ```
/// use std::time::Duration;
/// use waterline::{ManualClock, Timestamp};
///
/// let clock = ManualClock::new(Timestamp::from_millis(1000));
/// clock.advance(Duration::from_millis(500));
/// assert_eq!(clock.now(), Timestamp::from_millis(1500));
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Manual>);

struct Manual {
    /// In milliseconds. Each change writes only this or only `stepped`, so none is seen half made.
    steady: AtomicI64,
    /// What the steps add up to, wrapping.
    stepped: Counter,
    /// Also orders writers, so that two calls of `advance` add up.
    watchers: Mutex<Vec<Weak<dyn ClockWatcher>>>,
}

impl ManualClock {
    /// A clock that reads `now`.
    pub fn new(now: Timestamp) -> Self {
        Self(Arc::new(Manual {
            steady: AtomicI64::new(now.as_millis()),
            stepped: Counter::new(0),
            watchers: Mutex::new(Vec::new()),
        }))
    }

    /// What the clock reads.
    pub fn now(&self) -> Timestamp {
        self.read().0
    }

    fn read(&self) -> (Timestamp, Timestamp) {
        // In this order the sum is never later than the clock has been.
        let steady = self.0.steady.load(Ordering::Acquire);
        let now = steady.wrapping_add(self.0.stepped.get().cast_signed());
        (Timestamp::from_millis(now), Timestamp::from_millis(steady))
    }

    /// Sets the clock. Forwards, that much time passes. Back, it is a [`step`](Self::step).
    pub fn set(&self, now: Timestamp) {
        self.change(|_| now, true);
    }

    /// Sets the clock with no time passing, as an operator or a time server does:
    /// [`Clock::steady`] stays where it is.
    pub fn step(&self, now: Timestamp) {
        self.change(|_| now, false);
    }

    /// Moves the clock forwards.
    pub fn advance(&self, by: Duration) {
        self.change(|now| now + by, true);
    }

    fn change(&self, to: impl FnOnce(Timestamp) -> Timestamp, may_pass: bool) {
        let watchers: Vec<_> = {
            let (watchers, now) = (lock(&self.0.watchers), self.now());
            let by = to(now).as_millis() - now.as_millis();
            if may_pass && by >= 0 {
                let steady = self.0.steady.load(Ordering::Relaxed);
                self.0.steady.store(steady.wrapping_add(by), Ordering::Release);
            } else {
                self.0.stepped.set(self.0.stepped.get().wrapping_add(by.cast_unsigned()));
            }
            watchers.iter().filter_map(Weak::upgrade).collect()
        };
        for watcher in watchers {
            watcher.clock_changed();
        }
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_readings_of_a_manual_clock_are_of_one_moment() {
        let manual = ManualClock::new(Timestamp::from_millis(7));
        let clock = Clock::from(manual.clone());
        std::thread::scope(|scope| {
            let advance = || (0..100_000).for_each(|_| manual.advance(Duration::from_millis(1)));
            let mover = scope.spawn(advance);
            while !mover.is_finished() {
                let (now, steady) = clock.read();
                assert_eq!(now, steady);
            }
        });
    }
}
