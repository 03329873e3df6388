//! The interval join.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use smallvec::SmallVec;

use crate::executor::shard::{ByKey, Saving};
use crate::executor::{BoxError, Context, Event, Job, Lateness, SideOutput, Stream, Transform};
use crate::{Key, Timer, Timestamp};

/// Joins.
impl Job {
    /// Calls `join` for each pair of a left and a right event that have one key, if the right one is
    /// at most `before` earlier and at most `after` later. Its result has the later timestamp.
    ///
    /// Returns the results, and the left and right events that were late. Those join nothing, and the
    /// counter `dropped` counts them, and they are logged if their stream is not read. An event is kept until the watermark has passed the last time
    /// that could match it. The step also adds the transforms `{name}/left` and `{name}/right`.
    ///
    /// ```
    /// use std::time::Duration;
    /// use waterline::executor::{Job, Stream};
    ///
    /// /// Each order with the payments that follow it within a minute.
    /// fn paid(job: &mut Job, orders: &Stream<u32>, payments: &Stream<(u32, u64)>) -> Stream<(u32, u64)> {
    ///     let (paid, _late_orders, _late_payments) = job.interval_join(
    ///         "paid",
    ///         (orders, |order: &u32| *order),
    ///         (payments, |payment: &(u32, u64)| payment.0),
    ///         Duration::ZERO,
    ///         Duration::from_secs(60),
    ///         |order, payment| (*order, payment.1),
    ///     );
    ///     paid
    /// }
    /// ```
    pub fn interval_join<K, L, R, O>(
        &mut self,
        name: &str,
        left: (&Stream<L>, impl Fn(&L) -> K + Send + Sync + 'static),
        right: (&Stream<R>, impl Fn(&R) -> K + Send + Sync + 'static),
        before: Duration,
        after: Duration,
        join: impl Fn(&L, &R) -> O + Send + Sync + 'static,
    ) -> (Stream<O>, Stream<L>, Stream<R>)
    where
        K: Key,
        L: Clone + Send + Sync + 'static,
        R: Clone + Send + Sync + 'static,
        O: Send + Sync + 'static,
    {
        self.join_step(name, left, right, (before, after, join), None)
    }

    pub(super) fn join_step<K, L, R, O, F>(
        &mut self,
        name: &str,
        (left, left_key): (&Stream<L>, impl Fn(&L) -> K + Send + Sync + 'static),
        (right, right_key): (&Stream<R>, impl Fn(&R) -> K + Send + Sync + 'static),
        (before, after, join): (Duration, Duration, F),
        saving: Option<Saving<ByKey<IntervalJoin<K, L, R, F>>>>,
    ) -> (Stream<O>, Stream<L>, Stream<R>)
    where
        K: Key,
        L: Clone + Send + Sync + 'static,
        R: Clone + Send + Sync + 'static,
        O: Send + Sync + 'static,
        F: Fn(&L, &R) -> O + Send + Sync + 'static,
    {
        let left = self
            .map(&format!("{name}/left"), left, move |it| (left_key(it), Side::Left(it.clone())));
        let right = self.map(&format!("{name}/right"), right, move |it| {
            (right_key(it), Side::Right(it.clone()))
        });
        // Times differ by whole milliseconds, and subtracting a fraction would round it up.
        let [before, after] =
            [before, after].map(|it| Duration::new(it.as_secs(), it.subsec_millis() * 1_000_000));
        let step = IntervalJoin { before, after, join, types: PhantomData };
        let pairs = self.built_in_step(name, &left.union(&right), step, saving);
        self.change_overlaps(&pairs, |overlaps| {
            overlaps.iter_mut().for_each(|(_, overlap)| *overlap = overlap.without_late_panes());
        });
        let late_left = self.side_output(&pairs, &SideOutput::new("left"));
        let late_right = self.side_output(&pairs, &SideOutput::new("right"));
        (pairs, late_left, late_right)
    }
}

pub(super) enum Side<L, R> {
    Left(L),
    Right(R),
}

/// One key's events of one side.
pub(in crate::executor) type Buffer<T> = BTreeMap<Timestamp, SmallVec<[T; 1]>>;

pub(super) struct IntervalJoin<K, L, R, F> {
    before: Duration,
    after: Duration,
    join: F,
    types: PhantomData<fn(K, L, R)>,
}

/// When the first event of `buffer` can match no more, but short of the end of time.
fn expiry<T>(buffer: &Buffer<T>, reach: Duration) -> Option<Timestamp> {
    let last = Timestamp::from_millis(Timestamp::MAX.as_millis() - 1);
    buffer.first_key_value().map(|(&at, _)| (at + reach).min(last))
}

impl<K, L, R, F> IntervalJoin<K, L, R, F> {
    /// Nothing is emitted when an event expires, so the timer holds no watermark. Its id says that
    /// it is the executor's own, and stops by itself.
    fn next_timer(&self, (lefts, rights): &(Buffer<L>, Buffer<R>)) -> Option<Timer> {
        let first = expiry(lefts, self.after).into_iter().chain(expiry(rights, self.before)).min();
        first.map(|at| Timer::event(at).with_id(u32::MAX).with_output(Timestamp::MAX))
    }
}

impl<K, L, R, O, F> Transform for IntervalJoin<K, L, R, F>
where
    K: Key,
    L: Clone + Send + Sync + 'static,
    R: Clone + Send + Sync + 'static,
    O: Send + Sync + 'static,
    F: Fn(&L, &R) -> O + Send + Sync + 'static,
{
    type Key = K;
    type Input = (K, Side<L, R>);
    type Output = O;
    type State = (Buffer<L>, Buffer<R>);

    fn key(&self, input: &Self::Input) -> K {
        input.0.clone()
    }

    fn on_event(
        &self,
        event: &Event<Self::Input>,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (at, side, carried) = (event.at(), &event.value().1, event.watermark());
        if cx.lateness(at) != Lateness::OnTime {
            match side {
                Side::Left(it) => {
                    cx.drop_event(&SideOutput::new("left"), || Event::new(it.clone(), at, carried))
                }
                Side::Right(it) => {
                    cx.drop_event(&SideOutput::new("right"), || Event::new(it.clone(), at, carried))
                }
            }
            return Ok(());
        }
        let buffers = state.get_or_insert_default();
        match side {
            Side::Left(left) => {
                for (&other, rights) in buffers.1.range(at - self.before..=at + self.after) {
                    rights
                        .iter()
                        .for_each(|right| cx.emit((self.join)(left, right), at.max(other)));
                }
                buffers.0.entry(at).or_default().push(left.clone());
            }
            Side::Right(right) => {
                for (&other, lefts) in buffers.0.range(at - self.after..=at + self.before) {
                    lefts.iter().for_each(|left| cx.emit((self.join)(left, right), at.max(other)));
                }
                buffers.1.entry(at).or_default().push(right.clone());
            }
        }
        self.next_timer(buffers).into_iter().for_each(|timer| cx.set_timer(timer));
        Ok(())
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let Some(buffers) = state else { return Ok(()) };
        while expiry(&buffers.0, self.after).is_some_and(|at| at <= timer.at()) {
            buffers.0.pop_first();
        }
        while expiry(&buffers.1, self.before).is_some_and(|at| at <= timer.at()) {
            buffers.1.pop_first();
        }
        match self.next_timer(buffers) {
            Some(next) => cx.set_timer(next),
            None => *state = None,
        }
        Ok(())
    }
}
