//! The job that `run` and `demo` give the executor:
//!
//! ```text
//! read → window → rows → order → print
//! ```
//!
//! In a cluster, a record goes from `read` to the process that owns its key. If it is dropped there,
//! it goes back to the process that read it, whose header and count it belongs under.

use std::thread;

use waterline::Shutdown;
use waterline::executor::{Job, Stream};

use super::order::Printer;
use super::output::Output;
use super::record::{Outcome, Record};
use super::source::Input;
use super::summary::Summary;
use super::windows;
use crate::cluster::{self, Link};
use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::progress;

/// Streams `input` through `job` into `output`, until it ends.
pub fn run(
    mut job: Job,
    input: Input,
    mut output: Output,
    mut link: Option<Link>,
) -> Result<Summary> {
    let (mut trace, mut recording) = (output.trace.take(), None);
    output.input = (input.name, if output.late.is_some() { input.header? } else { None });
    let printer = add_steps(&mut job, &input.records, output, link.as_mut())?;

    trace.iter_mut().try_for_each(OutputFile::begin)?;
    let running = job.start_with(|mut engine| {
        recording = trace.map(|file| engine.record(file)).transpose()?;
        Ok(engine)
    })?;
    let in_cluster = link.map(Link::start).is_some();
    let (handle, theirs) = (running.handle().clone(), running.handle().clone());
    let reader = thread::Builder::new().name("waterline-read".into());
    let reader = reader.spawn(move || (input.reader)(&theirs)).map_err(Failure::no_thread)?;

    let ended = running.join(Shutdown::Wait).map_err(cluster::blame);
    progress::BAR.finish_and_clear();
    let (sink, interrupted) = (&mut *printer.lock(), matches!(ended, Err(Failure::Interrupted)));
    match (ended, sink.output.finish()) {
        // Ctrl-C also ends whoever reads our output.
        (Err(Failure::Interrupted), Err(Failure::ClosedPipe)) => {}
        (Ok(_) | Err(Failure::Interrupted), finished) => finished?,
        (Err(failure), _) => return Err(failure),
    }
    let seen = reader.join().map_err(|_| Failure::run("the reader failed"))?;
    recording.map_or(Ok(()), |recording| recording.result()).map_err(Failure::run)?;
    let [dropped, unassigned] =
        ["dropped", "unassigned"].map(|it| handle.counter(windows::STEP, it));
    let dropped = if in_cluster { sink.returned } else { dropped };
    let (rows, history) = (sink.output.printed.rows, sink.output.history.take());
    Ok(Summary { seen, rows, dropped, unassigned, interrupted, history })
}

fn add_steps(
    job: &mut Job,
    records: &Stream<Record>,
    output: Output,
    mut link: Option<&mut Link>,
) -> Result<Printer> {
    let (style, points, late) =
        (output.style().clone(), output.wants_points(), output.late.is_some());
    let printer = Printer::new(output);
    // CRC-32 is the same on every machine.
    let owner = |record: &Record| crc32fast::hash(record.key.as_bytes());
    let ours = link.as_mut().map(|link| link.exchange(job, cluster::FORTH, records, owner));
    let (mut outcomes, dropped) = style.windows.add(job, ours.as_ref().unwrap_or(records))?;
    if let Some(link) = link {
        let returned = link.exchange(job, cluster::BACK, &dropped, |record| record.process.into());
        job.sink("late", &returned, printer.clone());
    } else {
        if points {
            outcomes = job.map("points", records, |_| Outcome::Read).union(&outcomes);
        }
        if points || late {
            let text = |record: &Record| Outcome::Dropped(record.text().map(Box::from));
            outcomes = job.map("dropped", &dropped, text).union(&outcomes);
        }
        if style.needs_room() {
            let room = |record: &Record| record.room().map(Outcome::Room);
            outcomes = job.flat_map("room", records, room).union(&outcomes);
        }
    }
    let outcomes = job.in_order("order", &outcomes);
    job.saved_sink("print", &outcomes, printer.clone());
    Ok(printer)
}
