use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{Scope, StreamVec};

use super::Inbound;
use super::handover::{Handover, Parcel};
use super::link::{Addressed, Link, Note, blame, recipient};
use crate::Timestamp;
use crate::executor::{Event, Job, Stream};

/// The bridge from a job to timely. The [module](super) has an example.
///
/// Events are sent in batches at the time of the worker's capability, which follows the stream's
/// watermark. Each keeps its own time and the watermark that it carries, so late ones go too.
///
/// A stream that is idle still holds its capability, and so every worker's frontier. Dropping the
/// bridge or its dataflow before the stream has ended fails the job.
#[must_use = "a bridge that is dropped without being connected fails its job"]
pub struct Outbound<T> {
    name: String,
    handover: Handover<T>,
}

impl<T: Clone + Send + Sync + 'static> Outbound<T> {
    /// Ends `input` in a sink of `job` called `name`. The bridge may then move to the timely worker.
    pub fn new(job: &mut Job, name: &str, input: &Stream<T>) -> Self {
        Self { name: name.into(), handover: Handover::new(job, name, input) }
    }

    /// Sends the events through `route`, which is usually an exchange by key, and into `inbound`.
    /// Every worker must do the same, and start its job before it steps the dataflow.
    ///
    /// - **Memory is bounded.** The job's sources wait while any worker has yet to process about
    ///   32,768 of the events sent, and while this one is about 262,144 events ahead of the slowest
    ///   sender's watermark. So feed the job on a thread that neither steps the worker nor feeds
    ///   another worker's job. `route` may drop events or make more.
    /// - **Failure spreads.** If a job stops early, the jobs that are still sending or receiving
    ///   fail, and the dataflow ends. No watermark passes the events that were never sent.
    pub fn connect<'scope, U: Send + Sync + 'static>(
        self,
        scope: Scope<'scope, i64>,
        route: impl FnOnce(StreamVec<'scope, i64, Event<T>>) -> StreamVec<'scope, i64, Event<U>>,
        inbound: Inbound<U>,
    ) {
        let link = Link::new(scope.peers());
        let (events, notes) = self.operator(scope, link.clone(), true);
        let replies = inbound.operator(route(events), Some(notes), link.clone());

        let mut builder = OperatorBuilder::new("Credits".into(), scope);
        let mut replies = builder.new_input(replies, Exchange::new(recipient));
        builder.build(|_| {
            move |_| {
                let mut link = link.borrow_mut();
                replies.for_each(|_, replies| {
                    replies.drain(..).for_each(|(_, reply)| match reply {
                        Note::Ticket { from, ticket } => {
                            link.credit(|ledger| ledger.ticket_returned(from, ticket));
                        }
                        Note::Failed { culprit } => link.fail(culprit),
                    });
                });
            }
        });
    }

    /// The events as a stream for a dataflow that does not lead back into a job. With nobody to
    /// return credits, the job waits only for this worker to step.
    ///
    /// ```
    /// use timely::dataflow::operators::capture::{Capture, Extract};
    /// use timely::dataflow::operators::vec::Map;
    /// use waterline::executor::{Job, SourceOptions};
    /// use waterline::source::BoundedOutOfOrderness;
    /// use waterline::timely::Outbound;
    /// use waterline::{Shutdown, Timestamp};
    ///
    /// let mut job = Job::new();
    /// let generator = BoundedOutOfOrderness::ascending();
    /// let (mut feed, words) = job.source("read", generator, SourceOptions::new());
    /// let outbound = Outbound::new(&mut job, "send", &words);
    /// let running = job.start()?;
    /// feed.push("prompt", Timestamp::from_millis(20))?;
    /// feed.push("tardy", Timestamp::from_millis(10))?;
    /// feed.close();
    /// running.join(Shutdown::Wait)?;
    ///
    /// let captured = timely::execute_directly(|worker| {
    ///     worker.dataflow(|scope| outbound.into_stream(scope).map(|word| word.is_late()).capture())
    /// });
    /// assert_eq!(captured.extract()[0].1, [false, true]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    ///
    /// The worker panics if the job stops before the stream has ended. That is how a timely
    /// computation fails: to end the stream would tell it that it has seen every event.
    pub fn into_stream(self, scope: Scope<'_, i64>) -> StreamVec<'_, i64, Event<T>> {
        self.operator(scope, Link::new(0), false).0
    }

    fn operator<'scope>(
        self,
        scope: Scope<'scope, i64>,
        link: Rc<RefCell<Link>>,
        connected: bool,
    ) -> (StreamVec<'scope, i64, Event<T>>, StreamVec<'scope, i64, Addressed>) {
        let (Self { name, handover }, own, workers) = (self, scope.index(), scope.peers());
        let mut builder = OperatorBuilder::new(name, scope);
        let address = builder.operator_info().address;
        handover.wake_with(scope.worker().sync_activator_for(address.to_vec()));
        link.borrow_mut().outbound = Some(scope.activator_for(address));
        let (mut events_out, event_stream) = builder.new_output();
        let (mut notes_out, note_stream) = builder.new_output();

        builder.build(|mut capabilities| {
            move |_| {
                let [for_events, for_notes] = &mut capabilities[..] else { return };
                let mut tell_all =
                    |note: Note| notes_out.activate().give(for_notes, &mut note.for_all(workers));
                let mut link = link.borrow_mut();
                let Parcel { mut events, watermark, cut_short } = handover.take();
                if cut_short {
                    assert!(connected, "{}", blame(own));
                    link.fail(own);
                }
                if let Some(culprit) = link.culprit() {
                    // Sent under the capability, so no frontier moves on before it is read.
                    tell_all(Note::Failed { culprit });
                    handover.hang_up(&blame(culprit));
                    return capabilities.clear();
                }

                let ticket = link.ledger.send(events.len());
                // The events go before the watermark that passes them.
                events_out.activate().give(for_events, &mut events);
                if let Some(ticket) = ticket.filter(|_| connected) {
                    tell_all(Note::Ticket { from: own, ticket });
                }
                if watermark == Timestamp::MAX {
                    return capabilities.clear();
                }
                let time = watermark.as_millis();
                if watermark > Timestamp::MIN && time > *for_events.time() {
                    for_events.downgrade(&time);
                    for_notes.downgrade(&time);
                    if connected {
                        link.ledger.advance(time);
                    }
                }
                handover.allow(link.ledger.allowance());
            }
        });
        (event_stream, note_stream)
    }
}

impl<T> fmt::Debug for Outbound<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbound").field("name", &self.name).finish_non_exhaustive()
    }
}
