//! A source, as the job sees it.

use std::time::Duration;

use crate::Bundle;
use crate::executor::JobError;
use crate::executor::flow::Edge;
use crate::executor::source::Membership;

/// What a job needs of a source, whatever its types.
pub(crate) trait Driven: Send + Sync {
    fn name(&self) -> &str;
    /// A source that is restored after its end is there while its handles are still open.
    fn is_at_end_of_time(&self) -> bool;
    fn connect(&self, connection: Connection);
    /// Does what is due, or with `hurry` all that waits, and says when to come again.
    fn poll(&self, hurry: bool) -> Result<Polled, JobError>;
}

/// What a source learns when its job starts.
pub(crate) struct Connection {
    pub(crate) position: Bundle,
    pub(crate) edges: Vec<Edge>,
    pub(crate) bundle_size: usize,
    /// Whether each event needs a stamp.
    pub(crate) stamped: bool,
    pub(crate) group: Option<Membership>,
    pub(crate) is_restored: bool,
}

#[derive(Default)]
pub(crate) struct Polled {
    /// How soon to poll it again, if it does not say so itself.
    pub(crate) again_in: Option<Duration>,
    /// The engine has been told all that the source has taken.
    pub(crate) sent: bool,
    /// Every handle is closed, so no feeder can fail the job any more, and the engine knows.
    pub(crate) ended: bool,
}
