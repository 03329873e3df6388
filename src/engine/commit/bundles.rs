use std::iter::FusedIterator;

use super::encoder::Tokens;
use super::extras::Extras;
use crate::engine::token::Bundle;

/// The bundles that one commit made.
///
/// It yields the outputs: one for each consumer of each output's collection, in the order of the
/// outputs and then of [`Graph::consumers`](crate::Graph::consumers). It never yields the
/// remainder, since completing that by mistake would end a source. Call
/// [`take_remainder`](Self::take_remainder) first. Whatever is not taken is dropped, and holds its watermark
/// until it is [reclaimed](crate::Engine::reclaim).
///
/// ```
/// # use waterline::{Commit, Engine, Graph, Timestamp};
/// # let mut graph = Graph::builder();
/// # let lines = graph.collection("lines");
/// # let read = graph.transform("read", &[], &[lines]);
/// # let print = graph.transform("print", &[lines], &[]);
/// # let mut engine = Engine::<()>::builder(graph.build()?);
/// # let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// # let engine = engine.start()?;
/// # let mut committer = engine.committer();
/// let mut times = [10, 20, 30].map(Timestamp::from_millis).into_iter();
/// let mut next = Some(position);
/// while let Some(position) = next {
///     let mut bundles = committer.commit(match times.next() {
///         Some(time) => Commit::completing(position).output(lines, time).remainder(time),
///         None => Commit::completing(position),
///     })?;
///     next = bundles.take_remainder();
///     for line in bundles {
///         assert_eq!(line.transform(), print);
///         _ = committer.commit(Commit::completing(line))?;
///     }
/// }
/// engine.flush()?;
/// assert!(engine.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The compiler warns of bundles that are ignored:
///
/// ```compile_fail
/// # use waterline::{Commit, Committer};
/// #[deny(unused_must_use)]
/// fn send(committer: &mut Committer<()>, commit: Commit<()>) {
///     committer.commit(commit).unwrap();
/// }
/// ```
#[derive(Debug)]
#[must_use = "a bundle that is ignored holds its watermark; write `_ =` if the commit makes none"]
pub struct Bundles {
    first: Option<Bundle>,
    /// Last first, so that each comes off the end.
    others: Extras,
    remainder: Option<Bundle>,
}

impl Bundles {
    /// Takes the bundle for the commit's [`remainder`](crate::Commit::remainder), if it left one.
    #[inline]
    pub fn take_remainder(&mut self) -> Option<Bundle> {
        self.remainder.take()
    }
}

impl Bundles {
    #[inline]
    pub(super) fn of(first: Option<Bundle>) -> Self {
        Self { first, others: Extras::default(), remainder: None }
    }

    /// Call it once all have been added.
    #[inline(always)]
    pub(super) fn in_order(mut self) -> Self {
        if let Some(others) = self.others.get_mut() {
            others.bundles.reverse();
        }
        self
    }
}

impl Tokens for Bundles {
    #[inline(always)]
    fn output(&mut self, bundle: Bundle) {
        match self.first {
            None => self.first = Some(bundle),
            Some(_) => self.others.make().bundles.push(bundle),
        }
    }

    #[inline]
    fn remainder(&mut self, bundle: Bundle) {
        self.remainder = Some(bundle);
    }

    fn undo(&mut self) {
        for mut bundle in self.take_remainder().into_iter().chain(self) {
            bundle.spend();
        }
    }
}

impl Iterator for Bundles {
    type Item = Bundle;

    #[inline]
    fn next(&mut self) -> Option<Bundle> {
        self.first.take().or_else(|| self.others.get_mut()?.bundles.pop())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.first.iter().len() + self.others.get().map_or(0, |it| it.bundles.len());
        (len, Some(len))
    }
}

impl ExactSizeIterator for Bundles {}

impl FusedIterator for Bundles {}
