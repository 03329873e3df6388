//! Where the results of `run` go: standard output or `--output`, `--late` and `--plot`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use waterline::executor::recovery::StagedFile;
use waterline::window::Timing;

use super::Args;
use super::record::Row;
use super::rows::{RowStyle, RowWriter, Widths};
use super::summary::{History, Written};
use crate::failure::{Failure, Result, note};
use crate::files::{Files, OutputFile};
use crate::flags::Format;
use crate::plot::{Point, Timeline};
use crate::progress;

/// Rows gather until there are no more for now, or this many bytes of them.
const BUFFER: usize = 64 << 10;

pub struct Output {
    writer: RowWriter,
    /// Whole lines only, so that the progress bar is never drawn inside one.
    buffer: Vec<u8>,
    pub printed: Printed,
    pub to_stdout: bool,
    /// Files are being written, which must be completed even if nobody reads the rows.
    has_files: bool,
    /// If the files roll. Each then gets its header with its first row, so that none has only that.
    roll_every: Option<Duration>,
    file: Option<OutputFile>,
    pub late: Option<OutputFile>,
    pub trace: Option<OutputFile>,
    /// With how its title describes the job.
    plot: Option<(OutputFile, Timeline, String)>,
    /// The name of the input, and what `--late` starts with.
    pub input: (String, Option<Vec<u8>>),
    pub history: Option<History>,
}

/// What the rows so far leave for the rest.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Printed {
    header: bool,
    pub widths: Widths,
    pub rows: Written,
}

impl Output {
    pub fn open(args: &Args) -> Result<Self> {
        let (mut files, style) = (Files::reading(&args.input.files)?, args.style());
        let (widths, rows) = (Widths::new(style.windows.shape.millis), Written::default());
        Ok(Self {
            writer: RowWriter::new(style),
            buffer: Vec::new(),
            printed: Printed { header: false, widths, rows },
            to_stdout: args.output.is_none(),
            has_files: args.late.is_some() || args.plot.is_some() || args.trace.is_some(),
            roll_every: args.checkpoints.roll_every,
            file: files.open("--output", &args.output)?,
            late: files.open("--late", &args.late)?,
            plot: files
                .open("--plot", &args.plot)?
                .map(|it| (it, Timeline::default(), args.title())),
            trace: files.open("--trace", &args.trace)?,
            input: Default::default(),
            history: None,
        })
    }

    pub fn style(&self) -> &RowStyle {
        &self.writer.style
    }

    /// Makes the rows and the dropped rows wait for the checkpoints in `directory`.
    pub fn stage(&mut self, directory: &Path, has_checkpoint: bool) -> Result<()> {
        let roll_every = self.roll_every;
        self.files().try_for_each(|file| file.stage(directory, has_checkpoint, roll_every))
    }

    fn files(&mut self) -> impl Iterator<Item = &mut OutputFile> {
        self.file.iter_mut().chain(&mut self.late)
    }

    /// The files that grow only at checkpoints.
    pub fn staged(&mut self) -> impl Iterator<Item = &mut StagedFile> {
        self.files().filter_map(OutputFile::staged)
    }

    /// The files that `--roll-every` applies to.
    pub fn rolling(&mut self) -> impl Iterator<Item = &mut StagedFile> {
        let rolls = self.roll_every.is_some();
        self.staged().filter(move |_| rolls)
    }

    /// Starts the files, and writes the headers. A table's waits, to be fitted to its first rows.
    pub fn begin(&mut self) -> Result<()> {
        self.files().try_for_each(OutputFile::begin)?;
        if self.roll_every.is_some() {
            return Ok(());
        }
        if let (Some(late), Some(header)) = (&mut self.late, &self.input.1) {
            late.write_line(header)?;
        }
        if self.style().format != Format::Table {
            self.header()?;
        }
        self.flush()
    }

    fn header(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.printed.header, true) {
            return Ok(());
        }
        self.writer.header(&mut self.buffer, &self.printed.widths).map_err(Failure::run)
    }

    /// Rows that fired together.
    pub fn rows(&mut self, rows: &[Arc<Row>]) -> Result<()> {
        if self.style().format == Format::Table {
            rows.iter().for_each(|row| self.printed.widths.fit(row));
        }
        if self.buffer.is_empty() && self.file.as_mut().is_some_and(OutputFile::is_new) {
            self.printed.header = false;
        }
        self.header()?;
        self.history.iter_mut().for_each(|history| history.rows.extend_from_slice(rows));
        for row in rows {
            let Written { all, late, early, withdrawn } = &mut self.printed.rows;
            *all += 1;
            *withdrawn += u64::from(row.withdrawn);
            *late += u64::from(!row.withdrawn && row.timing == Timing::Late);
            *early += u64::from(!row.withdrawn && row.timing == Timing::Early);
            self.writer.row(&mut self.buffer, &self.printed.widths, row).map_err(Failure::run)?;
            if self.buffer.len() >= BUFFER {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn wants_points(&self) -> bool {
        self.plot.is_some() || self.history.is_some()
    }

    /// What became of a record. It comes before the rows that the record fires.
    pub fn point(&mut self, point: Point) {
        self.plot.iter_mut().for_each(|(_, timeline, _)| timeline.record(point));
        self.history.iter_mut().for_each(|it| it.points.push((point, it.rows.len())));
    }

    /// A dropped record, as it was written.
    pub fn dropped(&mut self, text: &[u8]) -> Result<()> {
        let Some(late) = &mut self.late else { return Ok(()) };
        if let Some(header) = self.input.1.as_ref().filter(|_| late.is_new()) {
            late.write_line(header)?;
        }
        late.write_line(text)
    }

    /// There is no more for now.
    pub fn flush(&mut self) -> Result<()> {
        let written = self.write_buffer();
        // Also after a failure, or `finish` would write the same rows again.
        self.buffer.clear();
        written
    }

    fn write_buffer(&mut self) -> Result<()> {
        self.file.iter_mut().try_for_each(|it| it.write_all(&self.buffer)).map_err(Failure::run)?;
        self.files().try_for_each(OutputFile::save)?;
        if self.buffer.is_empty() || !self.to_stdout {
            return Ok(());
        }
        let print = || io::stdout().write_all(&self.buffer).and_then(|()| io::stdout().flush());
        let printed = if self.style().terminal { progress::BAR.suspend(print) } else { print() };
        match printed.map_err(Failure::stdout) {
            Err(Failure::ClosedPipe) if self.has_files => {
                note("Standard output was closed. Reading on, to complete the files.");
                self.to_stdout = false;
                Ok(())
            }
            printed => printed,
        }
    }

    /// There will be no more. A second call does nothing.
    pub fn finish(&mut self) -> Result<()> {
        let drawn = self.plot.take().map_or(Ok(()), |(mut file, timeline, job)| {
            file.replace(&timeline.draw(&self.input.0, &job)?)
        });
        let headed = if self.roll_every.is_some() { Ok(()) } else { self.header() };
        headed.and_then(|()| self.flush()).and(drawn)
    }
}
