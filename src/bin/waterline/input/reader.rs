//! Takes files and pipes through a job's split source.
//!
//! ```text
//! the reading thread      any worker           one worker at a time, in order
//! cuts a block ─────────▶ parses its lines ──▶ merges the logs, and hands on their events
//!      ▲                                                     │
//!      └──────────────── asks for more blocks ───────────────┘
//! ```
//!
//! Only the reading thread ever waits for input. It reads a block only when asked, so memory is flat.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use waterline::executor::{Feeds, Job, Source, Splits};
use waterline::source::Generator;

use super::blocks::Blocks;
use super::log::{Log, Position};
use super::marks::Marks;
use super::parser::{Parsed, Parser, Unparsed};
use super::{Column, Logs, Role, Syntax, file};
use crate::failure::{Failure, Result};
use crate::progress;
use crate::reading::{Progress, lock};

/// The bytes in a block, shared among the inputs. With its events it stays in a core's own cache.
const BLOCK: usize = 128 << 10;
const LEAST_BLOCK: usize = 16 << 10;
/// The most blocks that are read ahead of their turn, of one input.
const MOST_AHEAD: usize = 64;
/// How long to wait for a request before returning to the reading loop.
const PATIENCE: Duration = Duration::from_millis(20);

/// The logs, each read as far as its header.
pub struct Opened {
    pub logs: Logs,
    paths: Vec<PathBuf>,
    blocks: Vec<Blocks>,
}

impl Opened {
    pub fn files(paths: &[PathBuf], syntax: &Syntax, columns: &[Column]) -> Result<Self> {
        if paths.iter().filter(|path| file::path(path).is_none()).count() > 1 {
            return Err(Failure::usage("`-` is given twice, and standard input can be read once"));
        }
        progress::start(paths.iter().map(|path| file::length(path)).sum());
        let size = (BLOCK / paths.len()).max(LEAST_BLOCK);
        let open = |path: &PathBuf| {
            let open = |doubt: &_| file::open_log(path, 0, doubt);
            let cut = |stream| Blocks::new(stream, size, file::length(path).is_none());
            Log::new(file::name(path), open, cut, syntax, columns)
        };
        let (logs, blocks) = paths.iter().map(open).collect::<Result<_>>()?;
        let has_partition_column = columns.iter().any(|column| column.role == Role::Partition);
        Ok(Self { logs: Logs::new(logs, has_partition_column), paths: paths.into(), blocks })
    }

    /// A log that is part of the program.
    pub fn built_in(
        name: &str,
        bytes: &'static [u8],
        syntax: &Syntax,
        columns: &[Column],
    ) -> Result<Self> {
        let cut = |stream| Blocks::new(stream, BLOCK, false);
        let (log, blocks) = Log::new(name.into(), |_| Ok(Box::new(bytes)), cut, syntax, columns)?;
        Ok(Self { logs: Logs::new(vec![log], false), paths: Vec::new(), blocks: vec![blocks] })
    }

    pub fn resume(&mut self, positions: Vec<Position>) -> Result<()> {
        let logs = self.logs.logs.iter_mut().zip(&mut self.blocks);
        for ((log, blocks), (path, position)) in logs.zip(self.paths.iter().zip(positions)) {
            let stream = log.resume(path, position);
            let stream = stream.map_err(|error| file::unreadable(&log.lines.name, error))?;
            *blocks = Blocks::new(stream, blocks.size(), false);
        }
        Ok(())
    }

    /// Has the workers of `job` parse the logs. Whenever those may have more events, `take` is called
    /// to [drain](Logs::drain) them into `state`, or into the feeds of `source`.
    pub fn attach<S, T, G, P>(
        self,
        job: &mut Job,
        source: Source<T, G, P>,
        state: S,
        take: impl Fn(&mut Logs, &mut S, &mut Feeds<'_, T, G, P>) -> Result<()> + Send + 'static,
    ) -> FileReader<S>
    where
        S: Send + 'static,
        T: Send + Sync + 'static,
        G: Generator<T> + Send + 'static,
        P: Send + 'static,
    {
        let (sender, requests) = crossbeam_channel::unbounded();
        let mut requester = Requester {
            sender: Some(sender),
            ahead: self.ahead(),
            awaited: vec![0; self.blocks.len()],
        };
        let shared = Arc::new(Mutex::new((self.logs, state)));
        let theirs = shared.clone();
        let splits = job.read_partitioned_splits(
            source,
            |split: Option<Unparsed>, turn: &mut Turn| {
                turn.has_block =
                    split.map(|split| split.parse(&mut turn.parsed, &mut turn.marks)).is_some();
            },
            move |turn: &mut Turn, feeds: &mut Feeds<'_, T, G, P>| {
                let (logs, state) = &mut *lock(&theirs);
                let input = turn.parsed.input;
                if turn.has_block {
                    requester.awaited[input] -= 1;
                    logs.logs[input].supply(mem::take(&mut turn.parsed));
                }
                take(logs, state, feeds)?;
                turn.parsed.rows = logs.logs[input].spent_rows();
                requester.request(logs);
                Ok(())
            },
        );
        FileReader { shared, splits, requests, blocks: self.blocks, has_begun: false }
    }

    /// How many blocks of each log to read before they are needed.
    fn ahead(&self) -> usize {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let has_pipe = self.paths.iter().any(|path| file::length(path).is_none());
        match self.blocks.len() {
            // Waiting for a silent pipe would keep the others' blocks from being read.
            2.. if has_pipe => 0,
            inputs => (4 * cores).min(MOST_AHEAD).div_ceil(inputs),
        }
    }
}

/// What a worker brings to its turn. The first has no block, and reads what came with the headers.
#[derive(Default)]
struct Turn {
    has_block: bool,
    parsed: Parsed,
    marks: Marks,
}

/// For a block of the log at `input`.
struct Request {
    input: usize,
    /// As it is now.
    parser: Parser,
    buffer: Vec<u8>,
}

struct Requester {
    /// Dropped once every log has ended.
    sender: Option<Sender<Request>>,
    ahead: usize,
    /// For each log, the blocks that have been asked for and have yet to come.
    awaited: Vec<usize>,
}

impl Requester {
    fn request(&mut self, logs: &mut Logs) {
        let (Some(sender), Some(starved)) = (&self.sender, logs.starved()) else {
            self.sender = None;
            return;
        };
        for (input, (log, awaited)) in logs.logs.iter_mut().zip(&mut self.awaited).enumerate() {
            let wanted = self.ahead.max(usize::from(input == starved));
            while *awaited + log.queued() < wanted {
                *awaited += 1;
                let (parser, buffer) = (log.parser.clone(), log.spent.pop().unwrap_or_default());
                // It is refused only if the reading has been given up.
                let _ = sender.send(Request { input, parser, buffer });
            }
        }
    }
}

/// The reading thread's end. `S` is what the events go to.
pub struct FileReader<S> {
    shared: Arc<Mutex<(Logs, S)>>,
    splits: Splits<Option<Unparsed>>,
    requests: Receiver<Request>,
    blocks: Vec<Blocks>,
    has_begun: bool,
}

impl<S> FileReader<S> {
    /// Reads a block, if one is asked for soon.
    pub fn read_some(&mut self) -> Result<Progress> {
        if !mem::replace(&mut self.has_begun, true) {
            self.splits.push(None).map_err(Failure::run)?;
        }
        match self.requests.recv_timeout(PATIENCE) {
            Ok(Request { input, parser, buffer }) if !self.blocks[input].has_ended() => {
                let block = self.blocks[input].next(buffer);
                self.splits.push(Some(Unparsed { input, block, parser })).map_err(Failure::run)?;
            }
            Ok(_) => {}
            // This fails if the job has.
            Err(RecvTimeoutError::Timeout) => self.splits.flush().map_err(Failure::run)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(Progress::Ended),
        }
        Ok(Progress::More)
    }

    /// The logs and the state, once every block that has been read has had its turn.
    pub fn settled(&mut self) -> Result<MutexGuard<'_, (Logs, S)>> {
        self.splits.flush().map_err(Failure::run)?;
        Ok(lock(&self.shared))
    }

    /// Closes the source, or fails it, as the reading `ended`. Returns what `summarize` makes of the
    /// logs and the state.
    pub fn finish<R>(mut self, ended: Result<()>, summarize: impl FnOnce(&Logs, &mut S) -> R) -> R {
        let ended = self.settled().map(drop).and(ended);
        match ended {
            Ok(()) => self.splits.close(),
            Err(failure) => self.splits.fail(failure),
        }
        let (logs, state) = &mut *lock(&self.shared);
        summarize(logs, state)
    }
}
