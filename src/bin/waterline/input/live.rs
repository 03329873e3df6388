//! Input that can keep us waiting, such as a pipe. It is read on a thread of its own, so that the
//! wait can end with Ctrl-C, and need not be silent.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::bytes::{CHUNK, Stream};
use crate::failure::{Failure, note};
use crate::interrupt;
use crate::text::printable;

const POLL: Duration = Duration::from_millis(20);

/// What looks like a mistake, though more input could still put it right. If it stands for a
/// second, it is printed as a warning.
#[derive(Clone, Debug, Default)]
pub struct Doubt(Arc<Mutex<Option<Raised>>>);

/// Since when it has stood, until it is printed, and its message.
type Raised = (Option<Instant>, String);

impl Doubt {
    /// Raises a doubt, words the present one anew, or ends it.
    pub fn set(&self, message: Option<String>) {
        let Ok(mut doubt) = self.0.lock() else { return };
        let since = doubt.as_ref().map_or_else(|| Some(Instant::now()), |doubt| doubt.0);
        *doubt = message.map(|message| (since, message));
    }

    pub fn warn_if_due(&self) {
        if let Ok(Some((since, message))) = self.0.lock().as_deref_mut()
            && since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some()
        {
            note(format_args!("warning: {}", printable(message)));
        }
    }
}

pub struct Live {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    doubt: Doubt,
    ended: bool,
}

impl Live {
    /// Even opening a named pipe waits, so the thread does that too.
    pub fn spawn(
        open: impl FnOnce() -> io::Result<Stream> + Send + 'static,
        doubt: Doubt,
    ) -> io::Result<Self> {
        let (sender, chunks) = crossbeam_channel::bounded(4);
        thread::Builder::new().name("waterline-input".into()).spawn(move || {
            let copy = |stream| {
                let mut stream = BufReader::with_capacity(CHUNK, stream);
                while !stream.fill_buf()?.is_empty()
                    && sender.send(Ok(stream.buffer().into())).is_ok()
                {
                    stream.consume(stream.buffer().len());
                }
                Ok(())
            };
            open().and_then(copy).err().map(|error| sender.send(Err(error)))
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), doubt, ended: false })
    }
}

impl Read for Live {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !interrupt::requested() {
            match self.chunk.read(buffer)? {
                0 if !self.ended => {}
                read => return Ok(read),
            }
            match self.chunks.recv_timeout(POLL) {
                Ok(chunk) => self.chunk = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => self.doubt.warn_if_due(),
                // If Ctrl-C killed the writer, our own signal may be a moment behind.
                Err(RecvTimeoutError::Disconnected) => {
                    thread::sleep(POLL);
                    self.ended = true;
                }
            }
        }
        Err(io::Error::other(Failure::Interrupted))
    }
}
