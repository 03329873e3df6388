//! How the events of a window become its result.

mod exact;
mod fold;
mod net;
mod numeric;
mod top;

pub use fold::Fold;
pub use net::Net;
pub use numeric::{Average, Count, Max, Mean, Min, Sum};
pub use top::{Top, TopN};

/// Folds the events `E` of a window into an accumulator.
///
/// [`Count`], [`Sum`], [`Min`], [`Max`], [`Mean`] and [`TopN`] are ready made, and [`Fold`] makes
/// one from closures.
///
/// ```
/// use waterline::window::Aggregate;
///
/// struct Letters;
///
/// impl Aggregate<str> for Letters {
///     type Accumulator = usize;
///     fn empty(&self) -> usize { 0 }
///     fn add(&self, letters: &mut usize, word: &str) { *letters += word.len() }
///     fn merge(&self, letters: &mut usize, later: usize) { *letters += later }
///
///     fn unordered_merge(&self) -> Option<fn(&mut usize, &usize)> {
///         Some(|letters, other| *letters += other)
///     }
/// }
///
/// let mut letters = Letters.empty();
/// Letters.add(&mut letters, "water");
/// assert_eq!(letters, 5);
/// ```
pub trait Aggregate<E: ?Sized> {
    /// What a window keeps.
    type Accumulator: Clone;

    /// The accumulator of a window with no events.
    fn empty(&self) -> Self::Accumulator;

    /// Adds one event.
    fn add(&self, accumulator: &mut Self::Accumulator, event: &E);

    /// Adds everything from a `later` window, when the two merge.
    fn merge(&self, accumulator: &mut Self::Accumulator, later: Self::Accumulator);

    /// Declares that the order of events does not matter, by giving a function that adds everything
    /// from one accumulator to another. [`Sliding`](super::Sliding) windows then share slices: an
    /// event is added once, to its slice, and the slice is merged into each of its windows.
    ///
    /// An event still goes to each window that it is late for. It goes to them all if the trigger counts
    /// events before the end or can finish, or if panes take their time from their events.
    ///
    /// This is a plain function, since [`OpenWindows`](super::OpenWindows) must keep it: neither a timer
    /// nor a serializer has the aggregate.
    #[allow(clippy::type_complexity)]
    fn unordered_merge(&self) -> Option<fn(&mut Self::Accumulator, &Self::Accumulator)> {
        None
    }

    /// Whether the accumulator comes out exactly the same however the events are ordered and grouped.
    /// A job then adds events up before it sends them to their key's worker, and need not keep them
    /// in order.
    ///
    /// By default that holds if there is an [`unordered_merge`](Self::unordered_merge), and the
    /// accumulator is made of integers, text and times. Floats round, and values of your own can tie
    /// without being the same. Return `true` for a type of your own that does neither.
    fn is_exact(&self) -> bool {
        self.unordered_merge().is_some() && exact::is_exact::<Self::Accumulator>()
    }

    /// Whether some of its events may be retractions. [`Net`] says so.
    fn takes_retractions(&self) -> bool {
        false
    }

    /// Whether `event` withdraws an earlier one, so that [`add`](Self::add) takes that one out. A
    /// window whose events have all been withdrawn has no result.
    fn is_retraction(&self, event: &E) -> bool {
        let _ = event;
        false
    }

    /// What a job's checkpoints call it. A restored job does not start if this has changed.
    ///
    /// The default is the name of the type. Add any setting that changes what an accumulator means,
    /// and return the old name if you rename the type.
    fn describe(&self) -> String {
        super::short_name::<Self>().into()
    }
}

/// An aggregate that can take an event out again. [`Net`] makes use of it, and has an example.
///
/// ```
/// use waterline::window::{Count, Retract};
///
/// let mut count = 3_u64;
/// Count.retract(&mut count, "a click");
/// assert_eq!(count, 2);
/// ```
#[diagnostic::on_unimplemented(
    note = "for a greatest or least value that can be retracted, use `TopN::new(1, ..)`; for a \
            `Fold`, call `with_retract`"
)]
pub trait Retract<E: ?Sized>: Aggregate<E> {
    /// Takes out an event like one that was added.
    fn retract(&self, accumulator: &mut Self::Accumulator, event: &E);

    /// An empty accumulator that will keep all that [`retract`](Self::retract) needs.
    fn empty_retractable(&self) -> Self::Accumulator {
        self.empty()
    }
}

/// Closures cannot be printed.
macro_rules! debug_by_name {
    ($($name:ident<$($parameter:ident),+>),+) => {$(
        impl<$($parameter),+> std::fmt::Debug for $name<$($parameter),+> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

debug_by_name!(Sum<F>, Min<F>, Max<F>, Mean<F>, TopN<F>, Net<G, F>, Fold<A, F, M, R>);
