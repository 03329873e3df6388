use super::holder::Holder;
use crate::sync::Arc;
use crate::{Bundle, BundleId, Commit, TransformId};

/// A share in one of the engine's tokens. The batches that one call sends to one operator have one
/// between them, so a shuffle costs the engine no more than a single batch does.
#[derive(Clone)]
pub(super) struct Token(Arc<Bundle>);

impl Token {
    #[inline]
    pub(super) fn new(bundle: Bundle) -> Self {
        Self(Arc::new(bundle))
    }

    #[inline]
    pub(super) fn id(&self) -> BundleId {
        self.0.id()
    }

    #[inline]
    pub(super) fn consumer(&self) -> TransformId {
        self.0.transform()
    }

    /// Gives up this share. If it was the last, returns the commit that completes the token.
    #[must_use]
    #[inline]
    pub(super) fn release(self) -> Option<Commit<Holder>> {
        Arc::into_inner(self.0).map(Commit::completing)
    }
}
