//! A transform with a rule of its own, and a bundle that breaks it.
//!
//! ```sh
//! cargo run --example enforcement
//! ```
//!
//! The ledger keeps each account's balance. The rule looks at a bundle's result before it is
//! committed, so the overdraft never reaches the sink, the state or the counter.

use std::sync::mpsc;
use std::time::Duration;

use waterline::executor::{
    BoxError, Context, Enforcement, Event, Job, MaxSkew, Outcome, SourceOptions, Transform,
};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timestamp};

/// An account, and an amount or a balance.
type Entry = (&'static str, i64);

struct Ledger;

impl Transform for Ledger {
    type Key = &'static str;
    type Input = Entry;
    type Output = Entry;
    type State = i64;

    fn key(&self, (account, _): &Entry) -> &'static str {
        account
    }

    fn on_event(
        &self,
        event: &Event<Entry>,
        balance: &mut Option<i64>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let (account, amount) = *event.value();
        let balance = balance.get_or_insert(0);
        *balance += amount;
        cx.emit((account, *balance), event.at());
        cx.count("entries", 1);
        Ok(())
    }

    fn enforcements(&self) -> Vec<Box<dyn Enforcement<Self>>> {
        vec![Box::new(MaxSkew::new(Duration::ZERO)), Box::new(NoOverdraft)]
    }
}

struct NoOverdraft;

impl Enforcement<Ledger> for NoOverdraft {
    fn rule(&self) -> &str {
        "no overdraft"
    }

    fn after_finish(&mut self, outcome: &Outcome<'_, Ledger>) -> Result<(), BoxError> {
        match outcome.outputs().iter().map(Event::value).find(|(_, balance)| *balance < 0) {
            Some((account, balance)) => Err(format!("{account} would have {balance}").into()),
            None => Ok(()),
        }
    }
}

fn run() -> Result<Vec<String>, BoxError> {
    let mut job = Job::new().bundle_size(1);
    let generator = BoundedOutOfOrderness::ascending();
    let (mut feed, entries) = job.source("entries", generator, SourceOptions::new());
    let balances = job.transform("ledger", &entries, Ledger);
    let (sender, balances_seen) = mpsc::channel();
    job.for_each("report", &balances, move |event| Ok(sender.send(*event.value())?));
    let running = job.start()?;
    let handle = running.handle().clone();

    let mut lines = Vec::new();
    for (at, amount) in [(1, 100), (2, -30)] {
        feed.push(("alice", amount), Timestamp::from_millis(at))?;
        let (account, balance) = balances_seen.recv()?;
        lines.push(format!("{account} has {balance}"));
    }
    feed.push(("alice", -90), Timestamp::from_millis(3))?;
    feed.close();

    lines.extend(running.join(Shutdown::Wait).err().map(|error| error.to_string()));
    lines.extend(balances_seen.iter().map(|(account, balance)| format!("{account} has {balance}")));
    lines.push(format!("{} entries were committed", handle.counter("ledger", "entries")));
    Ok(lines)
}

fn main() -> Result<(), BoxError> {
    run()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

#[test]
fn the_overdraft_leaves_no_trace() {
    let expected = [
        "alice has 100",
        "alice has 70",
        "`ledger` broke the rule \"no overdraft\": alice would have -20",
        "2 entries were committed",
    ];
    assert_eq!(run().unwrap(), expected);
}
