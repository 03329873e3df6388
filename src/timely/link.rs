//! What the operators of two connected bridges share on their worker, and say to other workers.

use std::cell::RefCell;
use std::rc::Rc;

use timely::scheduling::Activator;

use super::ledger::Ledger;

/// A [`Note`], after the worker that it is for.
pub(super) type Addressed = (usize, Note);

/// Goes from outbound bridges to inbound ones beside the records, and back.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) enum Note {
    Ticket { from: usize, ticket: u64 },
    Failed { culprit: usize },
}

impl Note {
    pub(super) fn for_all(self, workers: usize) -> Vec<Addressed> {
        (0..workers).map(|worker| (worker, self)).collect()
    }
}

pub(super) fn recipient(&(worker, _): &Addressed) -> u64 {
    worker as u64
}

pub(super) fn blame(culprit: usize) -> String {
    format!("the job of timely worker {culprit} stopped early, and its own error says why")
}

pub(super) struct Link {
    pub(super) ledger: Ledger,
    /// The worker whose job failed first, as far as this one knows.
    culprit: Option<usize>,
    pub(super) outbound: Option<Activator>,
    pub(super) inbound: Option<Activator>,
}

impl Link {
    /// For a sender that `workers` return tickets to.
    pub(super) fn new(workers: usize) -> Rc<RefCell<Self>> {
        let ledger = Ledger::new(workers);
        Rc::new(RefCell::new(Self { ledger, culprit: None, outbound: None, inbound: None }))
    }

    pub(super) fn culprit(&self) -> Option<usize> {
        self.culprit
    }

    pub(super) fn fail(&mut self, culprit: usize) {
        if self.culprit.is_none() {
            self.culprit = Some(culprit);
            self.outbound.iter().chain(&self.inbound).for_each(Activator::activate);
        }
    }

    /// Changes the ledger, and wakes the sender if it may now send more.
    pub(super) fn credit(&mut self, change: impl FnOnce(&mut Ledger)) {
        let before = self.ledger.allowance();
        change(&mut self.ledger);
        if self.ledger.allowance() > before {
            self.outbound.iter().for_each(Activator::activate);
        }
    }
}
