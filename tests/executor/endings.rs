//! Shutdowns, failures and mistakes.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use waterline::executor::{BoxError, Event, FeedError, Job, JobError, Sink, Stream};
use waterline::{RestraintKind, Shutdown, Timer, Timestamp};

use crate::support::{Call, Item, Rig, Script, ascending, marks, ms, next, row, span, totals};

/// A processing timer at 5000 holds 70, and sets itself again until the clock is past 10,000.
fn heartbeat() -> Rig<i64> {
    let script = Script::new(|call, _, cx| {
        if let Call::Timer(timer) = call {
            cx.emit(timer.at().as_millis(), ms(70));
        }
        if cx.processing_time() <= ms(10_000) {
            cx.set_timer(Timer::processing(cx.processing_time() + span(5000)).with_output(ms(70)));
        }
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 70)]);
    rig
}

#[test]
fn shutdown_waits_for_the_clock() {
    let rig = heartbeat();
    rig.await_timers(1);
    rig.feed.close();
    let joined = thread::spawn(|| rig.running.join(Shutdown::Wait));
    for (now, timer) in [(5001, 5000), (10_002, 10_001)] {
        assert!(!joined.is_finished());
        rig.clock.set(ms(now));
        assert_eq!(next(&rig.outputs).into_value(), timer);
    }
    assert!(joined.join().unwrap().unwrap().abandoned().is_empty());
}

#[test]
fn shutdown_fires_once_or_cancels_and_reports_what_it_dropped() {
    for (how, fired) in [(Shutdown::FireOnce, vec![5000]), (Shutdown::Cancel, vec![])] {
        let (report, outputs) = heartbeat().end(how);
        let report = report.unwrap();
        let [dropped] = report.abandoned() else { panic!("{report:?}") };
        assert_eq!((dropped.kind(), dropped.at()), (RestraintKind::Timer, ms(70)));
        assert_eq!(dropped.key().unwrap().downcast_ref(), Some(&1_u32));
        assert_eq!(outputs, fired);
    }
    assert!(matches!(heartbeat().end(Shutdown::Abort).0, Err(JobError::Aborted)));
}

#[test]
fn a_job_that_can_never_finish_ends_with_the_explanation() {
    let held = || {
        let mut rig = Rig::new(
            Job::new(),
            Script::<()>::new(|_, _, cx| {
                cx.hold(ms(120));
                Ok(())
            }),
        );
        rig.push(&[(7, 0, 0)]);
        rig
    };
    let error = held().end(Shutdown::Wait).0.unwrap_err();
    let JobError::Stuck { explanation: why, .. } = &error else { panic!("{error}") };
    assert_eq!((why.cause().kind(), why.watermark()), (RestraintKind::Hold, ms(120)));
    assert!(error.to_string().contains("a hold for key 7 in `script`"), "{error}");
    assert_eq!(held().end(Shutdown::Cancel).0.unwrap().abandoned().len(), 1);
}

#[test]
fn a_synchronized_timer_behind_a_deferred_event_is_not_waited_for() {
    let script = Script::<()>::new(|_, _, cx| {
        cx.set_timer(Timer::synchronized(ms(10)));
        cx.defer();
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 0)]);
    rig.await_timers(1);
    rig.clock.set(ms(99));
    assert!(matches!(rig.end(Shutdown::Wait).0, Err(JobError::Stuck { .. })));
}

/// Fails a job by way of `add`, while its source is open and a window is unfinished.
fn failure(add: impl FnOnce(&mut Job, &Stream<Item>)) -> JobError {
    let mut job = Job::new().threads(3);
    let (mut feed, items) = ascending(&mut job, "source");
    let panes = totals(&mut job, &items, 10);
    add(&mut job, &items);
    let running = job.start().unwrap();
    feed.push((1, 1), ms(0)).unwrap();
    let error = running.join(Shutdown::Wait).unwrap_err();
    assert_eq!(feed.push((1, 1), ms(1)), Err(FeedError::Stopped));
    feed.close();
    // This ends only because the sink has been dropped, with the threads that shared it.
    assert_eq!(panes.iter().count(), 0);
    error
}

#[test]
fn errors_and_panics_name_the_transform() {
    let script = |body: fn(Call<'_>) -> Result<Option<Timer>, BoxError>| {
        failure(|job, items| {
            let script = Script::<()>::new(move |call, _, cx| {
                body(call).map(|timer| timer.into_iter().for_each(|timer| cx.set_timer(timer)))
            });
            job.transform("mine", items, script);
        })
    };
    let errors = [
        script(|_| Err("boom".into())),
        failure(|job, items| job.for_each("mine", items, |_| Err("boom".into()))),
    ];
    for error in errors {
        assert_eq!(error.to_string(), "`mine` failed: boom");
    }
    let panics = [
        script(|_| panic!("boom")),
        script(|call| match call {
            Call::Event(_) => Ok(Some(Timer::event(ms(-1)))),
            Call::Timer(_) => panic!("boom"),
        }),
        failure(|job, items| drop(job.map("mine", items, |_| -> u8 { panic!("boom") }))),
        failure(|job, items| job.for_each("mine", items, |_| panic!("{}", String::from("boom")))),
        failure(|job, items| {
            job.window("mine", items, |_| -> u8 { panic!("boom") }, crate::support::tumbling(1));
        }),
    ];
    for error in panics {
        assert_eq!(error.to_string(), "`mine` panicked: boom");
    }
    let endless = script(|_| Ok(Some(Timer::event(Timestamp::MAX)))).to_string();
    assert!(endless.starts_with("`mine` failed") && endless.contains("end of time"), "{endless}");
}

#[test]
fn a_source_that_fails_or_is_dropped_fires_the_finished_windows_and_no_others() {
    for dropped in [false, true] {
        let mut job = Job::new();
        let (mut feed, items) = ascending(&mut job, "source");
        let panes = totals(&mut job, &items, 10);
        let running = job.start().unwrap();
        feed.push_all([((1, 1), ms(0)), ((2, 2), ms(12))]).unwrap();
        if dropped {
            drop(feed);
        } else {
            feed.fail(io::Error::from(io::ErrorKind::BrokenPipe));
        }
        match running.join(Shutdown::FireOnce).unwrap_err() {
            JobError::Unclosed { transform, .. } if dropped => assert_eq!(transform, "source"),
            JobError::Failed { error, .. } if !dropped => {
                assert_eq!(
                    error.downcast::<io::Error>().unwrap().kind(),
                    io::ErrorKind::BrokenPipe
                );
            }
            other => panic!("{other}"),
        }
        assert_eq!(panes.iter().map(row).collect::<Vec<_>>(), [(1, 0, [1, 1])]);
    }
}

#[test]
fn a_failed_job_does_not_wait_for_a_feeder_that_is_blocked_in_its_iterator() {
    let mut job = Job::new();
    let ((mut blocked, _), (broken, _)) = (ascending(&mut job, "a"), ascending(&mut job, "b"));
    let running = job.start().unwrap();
    let ((sender, events), (entered, inside)) = (channel(), channel());
    let feeder = thread::spawn(move || {
        blocked.push_all(std::iter::from_fn(|| {
            entered.send(()).ok().and_then(|()| events.recv().ok())
        }))
    });
    sender.send(((1, 1), ms(0))).unwrap();
    next(&inside);
    broken.fail("boom");
    assert_eq!(running.join(Shutdown::Wait).unwrap_err().to_string(), "`b` failed: boom");
    drop(sender);
    feeder.join().unwrap().unwrap();
}

#[test]
fn cancelling_ends_even_a_timer_that_keeps_setting_itself() {
    let (sender, spinning) = channel();
    let script = Script::<()>::new(move |call, runs, cx| {
        if matches!(call, Call::Timer(_)) && runs.replace(1).is_none() {
            sender.send(())?;
        }
        cx.set_timer(Timer::event(ms(-1)));
        Ok(())
    });
    let mut rig = Rig::new(Job::new(), script);
    rig.push(&[(1, 0, 0)]);
    next(&spinning);
    rig.running.handle().abort();
    assert!(matches!(rig.end(Shutdown::Wait).0, Err(JobError::Aborted)));
}

#[test]
fn dropping_a_running_job_stops_its_threads_and_keeps_its_watermarks_readable() {
    let mut job = Job::new().threads(8);
    let (mut feed, items) = ascending(&mut job, "source");
    let panes = totals(&mut job, &items, 10);
    let running = job.start().unwrap();
    feed.push((1, 1), ms(5)).unwrap();
    running.handle().settle().unwrap();
    let (handle, before) = (running.handle().clone(), marks(&running, "windows").input());
    drop(running);
    assert_eq!(panes.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
    assert!(handle.flush().is_err());
    assert_eq!(before, ms(5));
    assert!(handle.snapshot().iter().all(|(_, marks)| marks.input() == before));
}

#[test]
fn a_sink_finishes_only_when_the_job_does() {
    struct Log(Arc<Mutex<Vec<String>>>);
    impl Sink<Item> for Log {
        fn write(&mut self, _: &[Event<Item>]) -> Result<(), BoxError> {
            Ok(())
        }
        fn advance(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
            self.0.lock().unwrap().push(format!("{}", watermark == Timestamp::MAX));
            Ok(())
        }
        fn finish(&mut self) -> Result<(), BoxError> {
            self.0.lock().unwrap().push("finish".into());
            Err("the disk is full".into())
        }
    }
    let (mut job, log) = (Job::new(), Arc::default());
    let (feed, items) = ascending(&mut job, "source");
    job.sink("log", &items, Log(Arc::clone(&log)));
    let running = job.start().unwrap();
    feed.close();
    running.handle().settle().unwrap();
    assert_eq!(*log.lock().unwrap(), ["true"]);
    let error = running.join(Shutdown::Wait).unwrap_err();
    assert_eq!(error.to_string(), "`log` failed: the disk is full");
    assert_eq!(*log.lock().unwrap(), ["true", "finish"]);
}

#[test]
fn mistakes_in_a_job_are_refused_at_the_start() {
    let refusal = |job: Job| job.start().unwrap_err().to_string();
    assert!(refusal(Job::new().threads(0)).starts_with("the job cannot start: 0 threads"));
    assert!(refusal(Job::new().threads(usize::MAX)).contains("choose from 1 to 1024"));
    assert!(refusal(Job::new().queue_capacity(0)).contains("capacity of 0"));
    assert!(refusal(Job::new().bundle_size(0)).contains("bundle of 0"));
    let unrecorded = Job::new().start_with(|_| Err("no such file".into())).unwrap_err();
    assert_eq!(unrecorded.to_string(), "the job cannot start: no such file");

    let (mut job, mut other) = (Job::new(), Job::new());
    let (mut feed, items) = ascending(&mut job, "twice");
    other.for_each("stranger", &items, |_| Ok(()));
    assert!(
        refusal(other)
            .starts_with("the job cannot start: `stranger` reads a stream of another job")
    );
    job.for_each("twice", &items, |_| Ok(()));
    assert_eq!(feed.push((1, 1), ms(0)), Err(FeedError::NotStarted));
    assert!(refusal(job).contains("twice"));
    assert_eq!(feed.push((1, 1), ms(0)), Err(FeedError::Stopped));
    Job::new().start().unwrap().join(Shutdown::Wait).unwrap();
}
