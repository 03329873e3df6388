//! The same executor with watermarks and barriers in band, on tokio's own channels.
//!
//! A watermark is sent only when it has risen, and rides on a batch where there is one. A subtask
//! takes all that is queued before it looks at its watermark, so under load it skips some too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{mpsc, watch};

use super::logic::*;

/// In place of the watermark of a sender that is idle.
const IDLE: i64 = i64::MAX - 1;
const END: i64 = i64::MAX;

struct Message {
    from: usize,
    body: Body,
}

enum Body {
    /// Rows, perhaps none, and the sender's watermark after them.
    Rows(Rows, i64),
    Barrier,
}

struct Outbox {
    from: usize,
    receivers: Vec<mpsc::Sender<Message>>,
}

impl Outbox {
    /// `parts` has rows for each receiver, or for none.
    async fn send(&self, parts: Vec<Rows>, watermark: i64) {
        let mut parts = parts.into_iter();
        for receiver in &self.receivers {
            let body = Body::Rows(parts.next().unwrap_or_default(), watermark);
            _ = receiver.send(Message { from: self.from, body }).await;
        }
    }

    async fn send_barrier(&self) {
        for receiver in &self.receivers {
            _ = receiver.send(Message { from: self.from, body: Body::Barrier }).await;
        }
    }
}

/// Where tasks hand in their state. The sink's comes last, and says so.
type Store = mpsc::UnboundedSender<(Vec<u8>, bool)>;

async fn read(
    outbox: Outbox,
    input: Arc<Input>,
    began: Instant,
    mut barriers: watch::Receiver<()>,
    store: Store,
    mut others_done: watch::Receiver<bool>,
) -> Vec<Instant> {
    let mut advanced = Vec::new();
    for (offset, page) in input.pages[outbox.from].iter().enumerate() {
        input.arrival(began, offset).await;
        if barriers.has_changed().unwrap_or(false) {
            barriers.mark_unchanged();
            _ = store.send((offset.to_le_bytes().into(), false));
            outbox.send_barrier().await;
        }
        let parts = page.shuffle(input.subtasks);
        advanced.push(Instant::now());
        outbox.send(parts, watermark_after(offset)).await;
    }
    if outbox.from == IDLE_READER {
        outbox.send(Vec::new(), IDLE).await;
        loop {
            tokio::select! {
                Ok(()) = barriers.changed() => outbox.send_barrier().await,
                _ = others_done.changed() => break,
            }
        }
    }
    outbox.send(Vec::new(), END).await;
    advanced
}

/// With no receivers it is the sink, which keeps its windows and notes each watermark.
async fn sum(
    mut inbox: mpsc::Receiver<Message>,
    senders: usize,
    outbox: Outbox,
    mut windows: Windows,
    store: Store,
) -> (Windows, Vec<(i64, Instant)>) {
    let is_sink = outbox.receivers.is_empty();
    let (mut watermarks, mut watermark, mut heard) =
        (vec![i64::MIN; senders], i64::MIN, Vec::new());
    let (mut at_barrier, mut arrivals, mut ended) = (vec![false; senders], 0, 0);
    let (mut taken, mut ready, mut set_aside) = (Vec::new(), VecDeque::new(), Vec::new());
    while watermark != END && inbox.recv_many(&mut taken, CAPACITY).await > 0 {
        ready.extend(taken.drain(..));
        let mut may_have_risen = false;
        while let Some(message) = ready.pop_front() {
            let from = message.from;
            match message.body {
                _ if at_barrier[from] => set_aside.push(message),
                Body::Rows(rows, theirs) => {
                    windows.add(&rows);
                    may_have_risen |= watermarks[from] <= watermark;
                    watermarks[from] = theirs;
                    ended += usize::from(theirs == END);
                }
                Body::Barrier => (at_barrier[from], arrivals) = (true, arrivals + 1),
            }
            if arrivals > 0 && arrivals + ended == senders {
                _ = store.send((windows.save(), is_sink));
                outbox.send_barrier().await;
                at_barrier.fill(false);
                arrivals = 0;
                while let Some(message) = set_aside.pop() {
                    ready.push_front(message);
                }
            }
        }
        let least =
            || watermarks.iter().copied().min().filter(|&least| least > watermark && least != IDLE);
        if may_have_risen || ended > 0 {
            let Some(risen) = least() else { continue };
            watermark = risen;
            if is_sink {
                heard.push((watermark, Instant::now()));
            } else {
                outbox.send(windows.close(watermark, outbox.receivers.len()), watermark).await;
            }
        }
    }
    (windows, heard)
}

pub async fn run(input: Arc<Input>) -> Outcome {
    let subtasks = input.subtasks;
    let channels =
        |count| (0..count).map(|_| mpsc::channel(CAPACITY)).collect::<(Vec<_>, Vec<_>)>();
    let ((to_first, first), (to_second, second)) = (channels(subtasks), channels(subtasks));
    let (to_sink, mut sink) = channels(1);
    let (store, mut stored) = mpsc::unbounded_channel();

    for (from, inbox) in first.into_iter().enumerate() {
        let outbox = Outbox { from, receivers: to_second.clone() };
        tokio::spawn(sum(inbox, READERS, outbox, Windows::new(FIRST_WINDOW), store.clone()));
    }
    for (from, inbox) in second.into_iter().enumerate() {
        let outbox = Outbox { from, receivers: to_sink.clone() };
        tokio::spawn(sum(inbox, subtasks, outbox, Windows::new(SECOND_WINDOW), store.clone()));
    }
    let nowhere = Outbox { from: 0, receivers: Vec::new() };
    let sink = tokio::spawn(sum(
        sink.remove(0),
        subtasks,
        nowhere,
        Windows::new(SECOND_WINDOW),
        store.clone(),
    ));
    let (began, done, barriers) =
        (Instant::now(), watch::Sender::new(false), watch::Sender::new(()));
    let readers = Vec::from_iter((0..READERS).map(|from| {
        let outbox = Outbox { from, receivers: to_first.clone() };
        tokio::spawn(read(
            outbox,
            input.clone(),
            began,
            barriers.subscribe(),
            store.clone(),
            done.subscribe(),
        ))
    }));
    let checkpoints = tokio::spawn(async move {
        loop {
            tokio::time::sleep(CHECKPOINT_EVERY).await;
            barriers.send_replace(());
            while let Some((_, false)) = stored.recv().await {}
        }
    });

    let mut advanced = Vec::new();
    for (number, reader) in readers.into_iter().enumerate() {
        if number == IDLE_READER {
            done.send_replace(true);
        }
        advanced.push(reader.await.unwrap());
    }
    let (totals, heard) = sink.await.unwrap();
    checkpoints.abort();
    Outcome { totals, advanced, heard }
}
