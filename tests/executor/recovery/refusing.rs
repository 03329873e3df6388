//! A job that does not start, or fails, says why, and nothing else.

use waterline::Shutdown;
use waterline::executor::Job;

use super::support::{Keep, Memory, interrupt, refusal, source};
use crate::support::{ascending, ms};
use crate::warnings;

/// The warnings about either step, each of which is named in only one test.
fn warnings_about(steps: [&str; 2], action: impl FnOnce()) -> Vec<String> {
    let mut heard = warnings::about(steps[0], action);
    heard.extend(warnings::about(steps[1], || ()));
    heard
}

#[test]
fn a_restore_that_is_refused_gives_no_warning() {
    let storage = Memory::default();
    interrupt(storage.job(2), &[(1, 1, 1)], |job, items| {
        job.saved_transform("refused step", items, Keep(Some(String::from("text"))));
    })
    .unwrap();
    let heard = warnings_about(["refused step", "refused source"], || {
        let mut job = storage.job(2);
        let (_feed, items) = source(&mut job, "read");
        let (_other, others) = source(&mut job, "refused source");
        job.saved_transform("refused step", &items.union(&others), Keep(Some(0_u64)));
        assert!(refusal(job).contains("not of its types"));
    });
    assert_eq!(heard, [""; 0]);
}

#[test]
fn a_step_that_panics_gives_no_warning() {
    let heard = warnings_about(["panicking step", "its source"], || {
        let mut job = Job::new();
        let (mut feed, items) = ascending(&mut job, "its source");
        job.for_each("panicking step", &items, |_| panic!("boom"));
        let running = job.start().unwrap();
        feed.push((1, 1), ms(0)).unwrap();
        running.join(Shutdown::Wait).unwrap_err();
    });
    assert_eq!(heard, [""; 0]);
}
