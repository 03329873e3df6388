//! Joins two streams with a timer: each order meets its payment, or is reported unpaid.
//!
//! ```sh
//! cargo run --example join
//! ```
//!
//! The streams are read on two threads, so either side may come first. The key's state keeps both,
//! and a timer decides once the watermarks of both streams have passed the order's deadline.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use waterline::executor::{BoxError, Context, Event, Job, SourceOptions, Transform};
use waterline::source::BoundedOutOfOrderness;
use waterline::{Shutdown, Timer, Timestamp};

const TIME_TO_PAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Side {
    Order,
    Payment,
}

#[derive(Clone, Default)]
struct Seen {
    order: Option<Timestamp>,
    payment: Option<Timestamp>,
}

struct Join;

impl Transform for Join {
    type Key = u32;
    type Input = (u32, Side);
    type Output = String;
    type State = Seen;

    fn key(&self, (order, _): &(u32, Side)) -> u32 {
        *order
    }

    fn on_event(
        &self,
        event: &Event<(u32, Side)>,
        seen: &mut Option<Seen>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let seen = seen.get_or_insert_default();
        match event.value().1 {
            Side::Order => seen.order = Some(event.at()),
            Side::Payment => seen.payment = Some(event.at()),
        }
        // The key has one timer, which this moves. It goes by the order once that is here.
        cx.set_timer(Timer::event(seen.order.unwrap_or(event.at()) + TIME_TO_PAY));
        Ok(())
    }

    fn on_timer(
        &self,
        deadline: Timer,
        seen: &mut Option<Seen>,
        cx: &mut Context<'_, Self>,
    ) -> Result<(), BoxError> {
        let Seen { order, payment } = seen.take().unwrap_or_default();
        let unmatched = |at: Timestamp| Seen { order: None, payment: Some(at) };
        let verdict = match (order, payment) {
            (Some(order), Some(paid)) if paid <= deadline.at() => {
                format!("paid after {:?}", paid.saturating_duration_since(order))
            }
            (Some(_), too_late) => {
                // The faster stream may have brought it early. It gets a verdict of its own.
                if let Some(paid) = too_late {
                    *seen = Some(unmatched(paid));
                    cx.set_timer(Timer::event(paid + TIME_TO_PAY));
                }
                "unpaid".into()
            }
            (None, _) => "a payment with no open order".into(),
        };
        cx.emit(format!("order {}: {verdict}", cx.key()), deadline.at());
        Ok(())
    }
}

fn run() -> Result<Vec<String>, BoxError> {
    let mut job = Job::new();
    let generator = BoundedOutOfOrderness::new(Duration::from_secs(5));
    let (order_feed, orders) = job.source("orders", generator.clone(), SourceOptions::new());
    let (payment_feed, payments) = job.source("payments", generator, SourceOptions::new());
    let orders = job.map("tag orders", &orders, |order: &u32| (*order, Side::Order));
    let payments = job.map("tag payments", &payments, |order: &u32| (*order, Side::Payment));
    let verdicts = job.transform("join", &orders.union(&payments), Join);
    let (sender, lines) = mpsc::channel();
    job.for_each("collect", &verdicts, move |line| Ok(sender.send(line.value().clone())?));
    let running = job.start()?;

    // Orders, and the second at which each was placed or paid.
    let placed = [(1, 0), (3, 12), (2, 10), (4, 50)];
    let paid = [(1, 4), (3, 40), (9, 38), (4, 95)];
    for (mut feed, events) in [(order_feed, placed), (payment_feed, paid)] {
        thread::spawn(move || {
            let events =
                events.map(|(order, second)| (order, Timestamp::from_millis(1000 * second)));
            if feed.push_all(events).is_ok() {
                feed.close();
            }
        });
    }
    running.join(Shutdown::Wait)?;
    let mut lines: Vec<_> = lines.iter().collect();
    lines.sort();
    Ok(lines)
}

fn main() -> Result<(), BoxError> {
    run()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

#[test]
fn every_order_and_payment_has_its_verdict() {
    let expected = [
        "order 1: paid after 4s",
        "order 2: unpaid",
        "order 3: paid after 28s",
        "order 4: a payment with no open order",
        "order 4: unpaid",
        "order 9: a payment with no open order",
    ];
    for _ in 0..20 {
        assert_eq!(run().unwrap(), expected);
    }
}
