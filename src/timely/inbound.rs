use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::{fmt, mem};

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::frontier::MutableAntichain;
use timely::scheduling::SyncActivator;

use super::link::{Addressed, Link, Note, blame, recipient};
use crate::Timestamp;
use crate::executor::{Event, FeedError, Job, Relay, Stream};
use crate::sync::{Arc, AtomicBool, Ordering};

/// Timely's messages are small, so they are gathered into bundles of up to about this many events.
const BUNDLE: usize = 8192;

/// The bridge from timely to a job: a source whose watermark is a timely stream's frontier, and
/// which ends when that stream does. The [module](super) has an example.
///
/// Events are counted before the frontier that passes them. [Windows](Job::window) fire by the
/// frontier, and drop an event by the watermark that it carries from its sender.
///
/// Dropping the bridge or its dataflow before the stream has ended fails the job.
#[must_use = "a bridge that is dropped without being connected fails its job"]
pub struct Inbound<T> {
    name: String,
    relay: Relay<T>,
}

impl<T: Send + Sync + 'static> Inbound<T> {
    /// Adds a source called `name` to `job`. The bridge may then move to the timely worker.
    pub fn new(job: &mut Job, name: &str) -> (Self, Stream<T>) {
        let (relay, stream) = job.relay(name);
        (Self { name: name.into(), relay }, stream)
    }

    /// Feeds the source from a stream that does not come from a job. Start the job before the
    /// worker steps the dataflow, or it fails.
    ///
    /// Nothing slows that stream down, and if the job stops, the rest of it is discarded. For one
    /// that does come from a job, use [`Outbound::connect`](super::Outbound::connect).
    ///
    /// ```
    /// use timely::dataflow::InputHandleVec;
    /// use waterline::executor::{Event, Job};
    /// use waterline::timely::Inbound;
    /// use waterline::{Shutdown, Timestamp};
    ///
    /// timely::execute_directly(|worker| {
    ///     let mut job = Job::new();
    ///     let (inbound, words) = Inbound::new(&mut job, "receive");
    ///     job.for_each("print", &words, |word| Ok(println!("{}", word.value())));
    ///     let running = job.start().unwrap();
    ///
    ///     let mut input = InputHandleVec::new();
    ///     worker.dataflow(|scope| inbound.read(input.to_stream(scope)));
    ///     input.send(Event::new("hello", Timestamp::from_millis(12), Timestamp::MIN));
    ///     input.advance_to(20);
    ///
    ///     let handle = running.handle();
    ///     let print = handle.graph().transform("print").unwrap();
    ///     worker.step_while(|| handle.watermarks(print).unwrap().input().as_millis() < 20);
    ///     input.close();
    ///     while worker.step() {}
    ///     running.join(Shutdown::Wait).unwrap();
    /// });
    /// ```
    pub fn read(self, stream: StreamVec<'_, i64, Event<T>>) {
        self.operator(stream, None, Link::new(0));
    }

    /// Returns the replies to `notes`.
    pub(super) fn operator<'scope>(
        self,
        events: StreamVec<'scope, i64, Event<T>>,
        notes: Option<StreamVec<'scope, i64, Addressed>>,
        link: Rc<RefCell<Link>>,
    ) -> StreamVec<'scope, i64, Addressed> {
        let scope = events.scope();
        let (own, workers) = (scope.index(), scope.peers());
        let mut builder = OperatorBuilder::new(self.name, scope);
        let address = builder.operator_info().address;
        let activator = Arc::new(scope.worker().sync_activator_for(address.to_vec()));
        link.borrow_mut().inbound = Some(scope.activator_for(address));
        let mut events = builder.new_input(events, Pipeline);
        let mut notes = notes.map(|notes| builder.new_input(notes, Exchange::new(recipient)));
        // Replies have no time, so that they cost no progress traffic.
        let (mut replies_out, reply_stream) = builder.new_output_connection([]);
        let mut feeder = Feeder {
            relay: Some(self.relay),
            bundle: Vec::new(),
            backlog: VecDeque::new(),
            watermark: Timestamp::MIN,
            activator,
            refusal: None,
        };

        builder.build(|mut capabilities| {
            move |frontiers| {
                let mut link = link.borrow_mut();
                events.for_each(|_, events| feeder.gather(events));
                feeder.send();
                if let Some(notes) = &mut notes {
                    notes.for_each(|_, notes| {
                        notes.drain(..).for_each(|(_, note)| match note {
                            Note::Ticket { from, ticket } => {
                                let reply = (from, Note::Ticket { from: own, ticket });
                                feeder.backlog.push_back(Waiting::Reply(reply));
                            }
                            Note::Failed { culprit } => link.fail(culprit),
                        });
                    });
                    // Unlike the events' frontier, no operator of the caller's holds this one back.
                    let slowest = least(&frontiers[1..]).unwrap_or(i64::MAX);
                    link.credit(|ledger| ledger.set_slowest(slowest));
                }

                let frontier = least(frontiers);
                if link.culprit().is_none() {
                    feeder.advance(frontier);
                }
                if feeder.refusal.is_some() {
                    link.fail(own);
                }
                let mut replies = feeder.replies();
                if let Some(culprit) = link.culprit()
                    && let Some(relay) = feeder.relay.take()
                {
                    relay.fail(feeder.refusal.as_ref().map_or(blame(culprit), ToString::to_string));
                    replies = Note::Failed { culprit }.for_all(workers);
                }
                if let Some(capability) = capabilities.first() {
                    replies_out.activate().give(capability, &mut replies);
                }
                if frontier.is_none() {
                    capabilities.clear();
                }
            }
        });
        reply_stream
    }
}

impl<T> fmt::Debug for Inbound<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbound").field("name", &self.name).finish_non_exhaustive()
    }
}

/// `None` once all the streams have ended.
fn least(frontiers: &[MutableAntichain<i64>]) -> Option<i64> {
    frontiers.iter().filter_map(|frontier| frontier.frontier().first().copied()).min()
}

enum Waiting {
    /// Set once the job has processed it.
    Bundle(Arc<AtomicBool>),
    Reply(Addressed),
}

struct Feeder<T> {
    /// `None` once the source has ended or failed.
    relay: Option<Relay<T>>,
    bundle: Vec<Event<T>>,
    /// In order of arrival, so that a reply waits for the bundles before it.
    backlog: VecDeque<Waiting>,
    watermark: Timestamp,
    activator: Arc<SyncActivator>,
    refusal: Option<FeedError>,
}

impl<T> Feeder<T> {
    fn gather(&mut self, events: &mut Vec<Event<T>>) {
        self.bundle.append(events);
        if self.bundle.len() >= BUNDLE {
            self.send();
        }
    }

    fn send(&mut self) {
        let events = mem::take(&mut self.bundle);
        let Some(relay) = self.relay.as_mut().filter(|_| !events.is_empty()) else { return };
        let (done, activator) = (Arc::new(AtomicBool::new(false)), self.activator.clone());
        self.backlog.push_back(Waiting::Bundle(done.clone()));
        let receipt = move || {
            done.store(true, Ordering::Release);
            // A worker that has gone has no credits to return.
            let _ = activator.activate();
        };
        if let Err(refusal) = relay.send(events, receipt) {
            self.refusal = Some(refusal);
        }
    }

    fn advance(&mut self, frontier: Option<i64>) {
        // The frontier may pass events that were refused.
        let Some(relay) = self.relay.as_mut().filter(|_| self.refusal.is_none()) else { return };
        match frontier.map(Timestamp::from_millis) {
            None => self.relay.take().into_iter().for_each(Relay::close),
            Some(watermark) if watermark > self.watermark => {
                self.watermark = watermark;
                self.refusal = relay.advance(watermark).err();
            }
            Some(_) => {}
        }
    }

    fn replies(&mut self) -> Vec<Addressed> {
        let mut replies = Vec::new();
        while let Some(first) = self.backlog.front() {
            match first {
                Waiting::Bundle(done) if !done.load(Ordering::Acquire) => break,
                Waiting::Bundle(_) => {}
                Waiting::Reply(reply) => replies.push(*reply),
            }
            self.backlog.pop_front();
        }
        replies
    }
}
