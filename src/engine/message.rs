use crate::tracker::{BundleId, Changes, Op};

/// What travels through the commit channel: one commit, or one batch.
pub(super) struct Message<K> {
    pub(super) lane: u32,
    pub(super) first_id: BundleId,
    pub(super) body: Body<K>,
}

/// The commonest commits fit in the channel's own slot. The rest come in a recycled buffer.
pub(super) enum Body<K> {
    One([Op; 1]),
    Two([Op; 2]),
    Buffer(Box<Changes<K>>),
}
