use super::encoder::Tokens;
use super::result::Commit;
use crate::engine::token::Bundle;
use crate::tracker::Key;

/// Commits to [send as one](crate::Committer::commit_batch), and the bundles that came of those
/// sent before. Use it again, and sending allocates nothing.
///
/// Readers see a whole batch or none of it, so this is also how one bundle changes many keys.
///
/// ```
/// use waterline::{Batch, Commit, Engine, Graph, Timestamp};
///
/// let mut graph = Graph::builder();
/// let lines = graph.collection("lines");
/// let read = graph.transform("read", &[], &[lines]);
/// let print = graph.transform("print", &[lines], &[]);
/// let mut engine = Engine::<()>::builder(graph.build()?);
/// let position = engine.initial_bundle(read, Timestamp::MIN)?;
/// let engine = engine.start()?;
///
/// let (mut committer, mut batch) = (engine.committer(), Batch::new());
/// let [early, late] = [10, 20].map(Timestamp::from_millis);
/// batch.commits.push(Commit::completing(position).output(lines, early).remainder(late));
/// committer.commit_batch(&mut batch)?;
///
/// batch.commits.extend(batch.outputs.drain(..).map(Commit::completing));
/// committer.commit_batch(&mut batch)?;
/// engine.flush()?;
/// assert_eq!(engine.watermarks(print)?.input(), batch.remainders[0].earliest());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
// The fields are public so that one can be drained into another.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<K: Key> {
    /// What to send, in order. Sending empties it, and a refusal leaves it as it was.
    pub commits: Vec<Commit<K>>,
    /// Sending appends the bundles for the outputs: commit by commit, in the order of
    /// [`Bundles`](crate::Bundles).
    pub outputs: Vec<Bundle>,
    /// Sending appends a bundle for each commit that left a [remainder](Commit::remainder).
    pub remainders: Vec<Bundle>,
}

impl<K: Key> Batch<K> {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<K: Key> Default for Batch<K> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<K: Key> FromIterator<Commit<K>> for Batch<K> {
    fn from_iter<I: IntoIterator<Item = Commit<K>>>(commits: I) -> Self {
        Self { commits: Vec::from_iter(commits), outputs: Vec::new(), remainders: Vec::new() }
    }
}

/// Adds tokens to the lists of a batch, after those that were there.
pub(super) struct BatchTokens<'a> {
    outputs: &'a mut Vec<Bundle>,
    remainders: &'a mut Vec<Bundle>,
    outputs_before: usize,
    remainders_before: usize,
}

impl<K: Key> Batch<K> {
    /// Drops its commits, which have been sent.
    pub(super) fn spend(&mut self) {
        self.commits.iter_mut().for_each(Commit::spend);
        self.commits.clear();
    }

    pub(super) fn split(&mut self) -> (&mut [Commit<K>], BatchTokens<'_>) {
        let Self { commits, outputs, remainders } = self;
        let (outputs_before, remainders_before) = (outputs.len(), remainders.len());
        (commits, BatchTokens { outputs, remainders, outputs_before, remainders_before })
    }
}

impl Tokens for BatchTokens<'_> {
    #[inline]
    fn output(&mut self, bundle: Bundle) {
        self.outputs.push(bundle);
    }

    #[inline]
    fn remainder(&mut self, bundle: Bundle) {
        self.remainders.push(bundle);
    }

    fn undo(&mut self) {
        let outputs = self.outputs.drain(self.outputs_before..);
        for mut bundle in outputs.chain(self.remainders.drain(self.remainders_before..)) {
            bundle.spend();
        }
    }
}
