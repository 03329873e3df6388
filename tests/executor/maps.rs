//! Stateless steps, which run on several workers at once.

use std::num::ParseIntError;
use std::sync::Barrier;
use std::sync::mpsc::channel;

use waterline::Shutdown;
use waterline::executor::{Job, JobError};

use crate::support::{ascending, collect, ms, values};
use crate::unions::Vigilant;

#[test]
fn two_bundles_are_mapped_at_once_and_come_out_in_order() {
    let mut job = Job::new().threads(2).bundle_size(1);
    let (mut feed, items) = ascending(&mut job, "source");
    let both = Barrier::new(2);
    let amounts = job.map("meet", &items, move |item| {
        if item.1 < 2 {
            both.wait();
        }
        item.1
    });
    let amounts = collect(&mut job, "sink", &amounts);
    let running = job.start().unwrap();
    feed.push_all((0..500).map(|n| ((0, n), ms(n)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&amounts), Vec::from_iter(0..500));
}

#[test]
fn the_watermark_stays_behind_the_rest_of_a_bundle_that_has_many_outputs() {
    let mut job = Job::new().threads(2).bundle_size(10);
    let (mut feed, items) = ascending(&mut job, "source");
    let copies = job.flat_map("copy", &items, |item| [*item; 7]);
    let (sender, copies_heard) = channel();
    job.sink("sink", &copies, Vigilant::new(sender));
    let running = job.start().unwrap();
    feed.push_all((0..100).map(|n| ((0, n), ms(n)))).unwrap();
    feed.close();
    running.join(Shutdown::Wait).unwrap();
    assert_eq!(values(&copies_heard).len(), 700);
}

#[test]
fn a_map_sees_its_events_time_and_its_error_fails_the_job() {
    let mut job = Job::new();
    let (mut feed, items) = ascending(&mut job, "source");
    let times = job.try_map("parse", &items, |event| {
        Ok((event.at(), event.value().1.to_string().parse::<u8>()?))
    });
    let times = collect(&mut job, "sink", &times);
    let running = job.start().unwrap();
    feed.push((0, 7), ms(5)).unwrap();
    running.handle().settle().unwrap();
    assert_eq!(values(&times), [(ms(5), 7)]);

    feed.push((0, 256), ms(6)).unwrap();
    feed.close();
    let Err(JobError::Failed { transform, error, .. }) = running.join(Shutdown::Wait) else {
        panic!("it did not fail");
    };
    assert_eq!((&*transform, error.is::<ParseIntError>()), ("parse", true));
}
