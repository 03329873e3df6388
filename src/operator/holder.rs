/// The engine's key: who has a hold at an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Subtask(usize),
    /// A barrier that only some of the operator's tasks have passed.
    Barrier,
    /// The operator's query has failed, so its watermark must never move again.
    Failure,
}
