//! A source's way to the engine and to its consumers.
//!
//! Events and the position that passes them go to the engine in one batch.

use std::mem;

use super::Membership;
use crate::executor::control::Control;
use crate::executor::flow::{Activity, IdleEpochs, Outbox, Outlet, Receipt, Stamper};
use crate::executor::job::Connection;
use crate::executor::spares::Spares;
use crate::executor::{AnyKey, Event, JobError};
use crate::sync::Arc;
use crate::{Bundle, Commit, Timestamp, TransformId};

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) late: u64,
    pub(super) outliers: u64,
}

/// Where a source stands.
#[derive(Clone, PartialEq)]
pub(super) struct Progress {
    /// The end of time ends the source.
    pub(super) watermark: Timestamp,
    pub(super) is_idle: bool,
    /// The partition that explanations name.
    pub(super) slowest: Option<Arc<str>>,
}

pub(super) struct Link<T> {
    id: TransformId,
    outlet: Outlet<T>,
    outbox: Outbox,
    stamper: Stamper,
    epochs: IdleEpochs,
    barriers_sent: u64,
    group: Option<Membership>,
    /// `None` once the source has ended.
    position: Option<Bundle>,
    /// What was last sent. A restored source has none at first, so that it tells its consumers where
    /// it is even if that is the start of time.
    sent: Option<Progress>,
    /// What the engine has been told of the tally.
    counted: Tally,
}

impl<T: Send + Sync + 'static> Link<T> {
    pub(super) fn new(connection: Connection, control: &Arc<Control>, relayed: bool) -> Self {
        let Connection { position, edges, stamped, group, is_restored, .. } = connection;
        let start = Progress { watermark: Timestamp::MIN, is_idle: false, slowest: None };
        Self {
            id: position.transform(),
            outlet: Outlet::new(edges),
            outbox: Outbox::new(control),
            stamper: Stamper::new(stamped, relayed),
            epochs: IdleEpochs::default(),
            barriers_sent: 0,
            group,
            position: Some(position),
            sent: (!is_restored).then_some(start),
            counted: Tally::default(),
        }
    }
}

impl<T> Link<T> {
    pub(super) fn id(&self) -> TransformId {
        self.id
    }

    pub(super) fn has_room(&self) -> bool {
        self.outlet.has_room()
    }

    pub(super) fn spares(&self) -> &Spares<Event<T>> {
        self.outlet.spares()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.position.is_none()
    }

    pub(super) fn sent(&self) -> Option<&Progress> {
        self.sent.as_ref()
    }

    pub(super) fn group(&self) -> Option<&Membership> {
        self.group.as_ref()
    }

    pub(super) fn barriers_sent(&self) -> u64 {
        self.barriers_sent
    }

    pub(super) fn send_barrier(&mut self) {
        self.barriers_sent += 1;
        self.outlet.send_barrier();
    }

    /// Sends `events` and then `progress`, unless there is nothing new. The events' list goes with
    /// them, and comes back to the [`spares`](Self::spares).
    pub(super) fn send(
        &mut self,
        events: &mut Vec<Event<T>>,
        progress: Progress,
        tally: Tally,
        receipt: Option<Arc<Receipt>>,
    ) -> Result<(), JobError> {
        if events.is_empty() && self.sent.as_ref() == Some(&progress) {
            return Ok(());
        }
        // Beside an idle source, the end of this one takes a union no further than its last watermark.
        let step = &self.outbox.control.started().steps[self.id.index()];
        if progress.watermark == Timestamp::MAX
            && let Some(&watermark) = step.last_watermark.get()
            && watermark < Timestamp::MAX
            && self.sent.as_ref().is_some_and(|sent| sent.watermark < watermark)
        {
            self.send(events, Progress { watermark, ..progress.clone() }, tally, None)?;
        }
        let Some(position) = self.position.take() else { return Ok(()) };
        self.count(tally)?;
        self.pack(events, &progress, receipt);
        self.outbox.result.commits.push(commit(position, &progress));
        self.outbox.send(self.id)?;
        self.position = self.outbox.result.remainders.pop();

        if let Some(group) = &self.group {
            group.report(progress.watermark, progress.is_idle);
            // Another source may have been waiting to time its silence, or to be read.
            self.outbox.control.supervisor.raise();
            self.outbox.control.feeders.raise();
        }
        self.sent = Some(progress);
        Ok(())
    }

    fn count(&mut self, tally: Tally) -> Result<(), JobError> {
        let (engine, counted) = (self.outbox.control.engine(), self.counted);
        self.counted = tally;
        engine.count_late(self.id, tally.late - counted.late)?;
        engine.count_outliers(self.id, tally.outliers - counted.outliers)?;
        Ok(())
    }

    fn pack(
        &mut self,
        events: &mut Vec<Event<T>>,
        progress: &Progress,
        receipt: Option<Arc<Receipt>>,
    ) {
        let activity = match progress {
            Progress { watermark: Timestamp::MAX, .. } => Activity::Ended,
            Progress { is_idle: true, .. } => Activity::Idle,
            _ => Activity::Active,
        };
        self.outlet.events = mem::take(events);
        self.outlet.receipt = receipt;
        self.stamper.mark(&mut self.outlet, progress.watermark);
        if progress.is_idle || self.sent.as_ref().is_some_and(|sent| sent.is_idle) {
            self.epochs.raise(self.id);
        }
        self.outlet.pack(activity, &self.epochs, &mut self.outbox);
    }
}

/// Moves the source's `position` in the engine to `progress`.
fn commit(position: Bundle, progress: &Progress) -> Commit<AnyKey> {
    let mut commit = Commit::completing(position);
    if progress.watermark == Timestamp::MAX {
        return commit;
    }
    commit = commit.remainder(progress.watermark);
    if progress.is_idle {
        commit = commit.idle();
    }
    if let Some(name) = &progress.slowest {
        commit = commit.partition(name.clone());
    }
    commit
}
