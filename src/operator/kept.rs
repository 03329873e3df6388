use std::fmt;

use super::error::TaskName;
use super::member::Member;
use super::token::Token;
use crate::sync::Arc;

/// A batch that its subtask has [kept](super::Subtask::keep), to [release](super::Subtask::release)
/// later. It can go to any thread meanwhile. Dropping it fails the query, since its work is lost.
#[must_use = "dropping a kept batch fails its query; give it to `Subtask::release`"]
pub struct Kept {
    /// Gone once it is released.
    pub(super) token: Option<Token>,
    pub(super) member: Arc<Member>,
    pub(super) subtask: usize,
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(token) = self.token.take() {
            let Member { shared, id, name, .. } = &*self.member;
            shared.change(|registry| {
                registry.fail(
                    *id,
                    TaskName::of_subtask(name, self.subtask),
                    "dropped a batch that it had kept",
                );
                registry.release([token]);
            });
        }
    }
}

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kept").field(&TaskName::of_subtask(&self.member.name, self.subtask)).finish()
    }
}
