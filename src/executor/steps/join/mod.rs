//! Steps that read two streams.
//!
//! Both backends keep a [`Series`](series::Series) for each key, and one
//! [`Timeline`](super::timeline::Timeline) of what the watermark is to release or free.

mod interval;
mod lookup;
#[cfg(feature = "recovery")]
mod saved;
mod series;
mod table;

use std::time::Duration;

pub use self::interval::Joined;
pub use self::table::{Table, TableView};

use self::interval::{Inner, IntervalJoin, Join, Outer, Rules};
use self::lookup::{AsOf, Look, Lookup, SideInput};
use crate::Key;
use crate::executor::flow::Role;
use crate::executor::job::{Kind, OutputOrder};
use crate::executor::shard::Saving;
use crate::executor::{Job, SideOutput, Stream};
use crate::sync::Arc;

/// What a stream's events must be to be kept by a join.
trait Value: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> Value for T {}

type KeyOf<T, K> = Box<dyn Fn(&T) -> K + Send + Sync>;

/// The side outputs for the late events of the first input, and of the second.
const LATE_FIRST: &str = "left";
const LATE_SECOND: &str = "right";

/// Joins. Each returns its results, and the events of each input that were late. Those join nothing.
/// The counter `dropped` counts them, and they are logged if their stream is not read.
impl Job {
    /// Calls `join` for each pair of a left and a right event that have one key, if the right one is
    /// at most `before` earlier and at most `after` later. Its result has the later timestamp.
    ///
    /// Returns the results, and the left and right events that were late. An event is kept until the
    /// watermark has passed the last time that could match it.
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
        let rules = Rules::new(left.1, right.1, before, after, Inner(join));
        self.interval_step(name, left.0, right.0, rules, None)
    }

    /// As [`interval_join`](Self::interval_join), but `join` is also given each event that has matched
    /// nothing, once the watermark has passed its last chance. That is the time of its result: `after`
    /// later than a left event, or `before` later than a right one.
    ///
    /// `join` returns any number of results, as in [`flat_map`](Self::flat_map), and so chooses between
    /// a left, right, full or anti join.
    ///
    /// ```
    /// use std::time::Duration;
    /// use waterline::executor::{Job, Joined, Stream};
    ///
    /// /// The orders that no payment follows within an hour.
    /// fn unpaid(job: &mut Job, orders: &Stream<u32>, payments: &Stream<(u32, u64)>) -> Stream<u32> {
    ///     let (unpaid, _late_orders, _late_payments) = job.outer_interval_join(
    ///         "unpaid",
    ///         (orders, |order: &u32| *order),
    ///         (payments, |payment: &(u32, u64)| payment.0),
    ///         Duration::ZERO,
    ///         Duration::from_secs(3600),
    ///         |joined| match joined {
    ///             Joined::Left(order) => Some(*order),
    ///             Joined::Both(..) | Joined::Right(_) => None,
    ///         },
    ///     );
    ///     unpaid
    /// }
    /// ```
    pub fn outer_interval_join<K, L, R, I>(
        &mut self,
        name: &str,
        left: (&Stream<L>, impl Fn(&L) -> K + Send + Sync + 'static),
        right: (&Stream<R>, impl Fn(&R) -> K + Send + Sync + 'static),
        before: Duration,
        after: Duration,
        join: impl Fn(Joined<&L, &R>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<L>, Stream<R>)
    where
        K: Key,
        L: Clone + Send + Sync + 'static,
        R: Clone + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        let rules = Rules::new(left.1, right.1, before, after, Outer(join));
        self.interval_step(name, left.0, right.0, rules, None)
    }

    /// Calls `join` for each event, with the version that its key had in `table` at the event's time,
    /// if any. It returns any number of results, which have the event's time.
    ///
    /// An event waits until the table's watermark has passed it. Each worker has only its own keys of
    /// the table, so that may be large. Returns the results, which are not [ordered](Stream), and the
    /// events and versions that were late.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream, Table};
    ///
    /// /// A currency, with an amount or with its rate.
    /// type Priced = (&'static str, f64);
    ///
    /// fn in_euros(job: &mut Job, orders: &Stream<Priced>, rates: &Stream<Priced>) -> Stream<f64> {
    ///     let (euros, _late_orders, _late_rates) = job.as_of_join(
    ///         "convert",
    ///         (orders, |order: &Priced| order.0),
    ///         Table::new(rates, |rate: &Priced| rate.0),
    ///         |order, rate| Some(order.1 * rate?.1),
    ///     );
    ///     euros
    /// }
    /// ```
    pub fn as_of_join<K, T, V, I>(
        &mut self,
        name: &str,
        events: (&Stream<T>, impl Fn(&T) -> K + Send + Sync + 'static),
        table: Table<K, V>,
        join: impl Fn(&T, Option<&V>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<T>, Stream<V>)
    where
        K: Key,
        T: Clone + Send + Sync + 'static,
        V: Clone + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        self.lookup_step(name, events, table, AsOf(join), None)
    }

    /// Calls `function` for each event, with the whole of `table` as it was at the event's time. It
    /// returns any number of results, which have the event's time.
    ///
    /// An event waits until the table's watermark has passed it. Every worker has a copy of the table,
    /// so that should be small. The events' key only shares them out among the workers. Returns the
    /// results, which are not [ordered](Stream), and the events and versions that were late.
    ///
    /// ```
    /// use waterline::executor::{Job, Stream, Table};
    ///
    /// /// An account and an amount.
    /// type Payment = (u64, u64);
    /// /// Its name, and the greatest amount that it allows.
    /// type Rule = (&'static str, u64);
    ///
    /// fn broken(job: &mut Job, payments: &Stream<Payment>, rules: &Stream<Rule>) -> Stream<Rule> {
    ///     let (broken, _late_payments, _late_rules) = job.side_input(
    ///         "check",
    ///         (payments, |payment: &Payment| payment.0),
    ///         Table::new(rules, |rule: &Rule| rule.0),
    ///         |payment, rules| Vec::from_iter(rules.values().filter(|rule| payment.1 > rule.1).copied()),
    ///     );
    ///     broken
    /// }
    /// ```
    pub fn side_input<K, T, Q, V, I>(
        &mut self,
        name: &str,
        events: (&Stream<T>, impl Fn(&T) -> K + Send + Sync + 'static),
        table: Table<Q, V>,
        function: impl Fn(&T, TableView<'_, Q, V>) -> I + Send + Sync + 'static,
    ) -> (Stream<I::Item>, Stream<T>, Stream<V>)
    where
        K: Key,
        T: Clone + Send + Sync + 'static,
        Q: Key,
        V: Clone + Send + Sync + 'static,
        I: IntoIterator<Item: Send + Sync + 'static> + 'static,
    {
        self.lookup_step(name, events, table, SideInput(function), None)
    }

    fn interval_step<K: Key, L: Value, R: Value, J: Join<L, R>>(
        &mut self,
        name: &str,
        left: &Stream<L>,
        right: &Stream<R>,
        rules: Rules<K, L, R, J>,
        saving: Option<Saving<IntervalJoin<K, L, R, J>>>,
    ) -> (Stream<J::Output>, Stream<L>, Stream<R>) {
        let rules = Arc::new(rules);
        let backend = move |_: &_| IntervalJoin::new(rules.clone());
        let results =
            self.keyed_step(name, Kind::Keyed { needs_order: true }, left, backend, saving);
        self.add_input(&results, right, Role::Second);
        let overlaps = self.overlapping_panes(right);
        self.change_overlaps(&results, |all| all.extend(overlaps));
        self.note_dropping_late_panes(&results);
        self.with_late_events(results)
    }

    #[allow(clippy::type_complexity)]
    fn lookup_step<K: Key, T: Value, Q: Key, V: Value, F: Look<K, T, Q, V>>(
        &mut self,
        name: &str,
        (events, key): (&Stream<T>, impl Fn(&T) -> K + Send + Sync + 'static),
        table: Table<Q, V>,
        look: F,
        saving: Option<Saving<Lookup<K, T, Q, V, F>>>,
    ) -> (Stream<F::Output>, Stream<T>, Stream<V>) {
        let (versions, is_timed) = (table.versions().clone(), table.is_timed());
        let rules = Arc::new(lookup::Rules { key: Box::new(key), table, look });
        let backend = move |_: &_| Lookup::new(rules.clone());
        let kind = Kind::Keyed { needs_order: false };
        let results = self.keyed_step(name, kind, events, backend, saving);
        self.set_output_order(&results, OutputOrder::Lost);
        if is_timed {
            self.add_input(&results, &versions, Role::Second);
            self.note_dropping_late_panes(&results);
        } else {
            self.add_input(&results, &versions, Role::Untimed);
        }
        self.with_late_events(results)
    }

    fn with_late_events<O, A: Value, B: Value>(
        &mut self,
        results: Stream<O>,
    ) -> (Stream<O>, Stream<A>, Stream<B>) {
        let first = self.side_output(&results, &SideOutput::new(LATE_FIRST));
        let second = self.side_output(&results, &SideOutput::new(LATE_SECOND));
        (results, first, second)
    }
}
