//! Files and pipes as the input of `lateness`. A job with no steps lends its workers to parse them.

use waterline::Shutdown;
use waterline::executor::{Job, SourceOptions};
use waterline::source::BoundedOutOfOrderness;

use super::survey::Survey;
use crate::failure::{Failure, Result};
use crate::input::{FileReader, Opened};
use crate::reading::{Progress, Reader, read_to_end};

/// The survey of what was read, how the reading ended, and the notes on it.
pub struct Surveyed {
    pub survey: Survey,
    pub ended: Result<()>,
    pub notes: Vec<String>,
}

impl Reader for FileReader<Option<Survey>> {
    fn read_some(&mut self) -> Result<Progress> {
        FileReader::read_some(self)
    }
}

pub fn survey(opened: Opened, mut survey: Survey) -> Result<Surveyed> {
    for partition in opened.logs.partitions() {
        survey.open(partition)?;
    }
    let mut job = Job::new();
    let (source, _) =
        job.partitioned_source::<(), BoundedOutOfOrderness>("read", SourceOptions::new());
    let mut files = opened.attach(&mut job, source, Some(survey), |logs, survey, _| {
        survey.as_mut().map_or(Ok(()), |survey| logs.drain(survey))
    });
    let running = job.start()?;
    // That thread may wait for its input for ever, and a bad row must still end the run.
    let reader = std::thread::Builder::new().name("waterline-read".into()).spawn(move || {
        let ended = read_to_end(&mut files, None);
        files.finish(ended, |logs, survey| (survey.take(), logs.notes()))
    });
    let reader = reader.map_err(Failure::no_thread)?;
    let ended = match running.join(Shutdown::Wait).map_err(Failure::from) {
        Ok(_) => Ok(()),
        Err(Failure::Interrupted) => Err(Failure::Interrupted),
        Err(failure) => return Err(failure),
    };
    match reader.join() {
        Ok((Some(survey), notes)) => Ok(Surveyed { survey, ended, notes }),
        _ => Err(Failure::run("the reader failed")),
    }
}
