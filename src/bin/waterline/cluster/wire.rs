//! A timely worker on our sockets.
//!
//! Timely's network threads panic when a socket fails, and wait for ever on a silent one. So they
//! are never shown an error: the loss is reported to the worker, and the reading thread sleeps
//! until the process ends. Nor is timely ever shut down, which would wait for those threads. The
//! [peers](super::peers) decide when it is safe to exit instead.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};
use std::time::Instant;

use timely::WorkerConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{Allocator, Hooks};
use timely::worker::Worker;

use super::Cluster;

/// Nothing more will come from a process. All that came before is with the worker already.
pub struct Loss {
    pub peer: usize,
    pub timed_out: bool,
}

/// The worker belongs to the calling thread, which a loss unparks.
pub fn worker(
    cluster: &Cluster,
    sockets: Vec<Option<TcpStream>>,
) -> io::Result<(&'static mut Worker, Receiver<Loss>)> {
    for socket in sockets.iter().flatten() {
        socket.set_read_timeout(Some(cluster.timeout))?;
    }
    let (report, losses) = mpsc::channel();
    let wires = sockets.into_iter().enumerate().map(|(peer, socket)| {
        socket.map(|socket| Wire { socket, peer, report: report.clone(), main: thread::current() })
    });
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
    let (mut builders, threads) =
        initialize_networking_from_sockets(local, wires.collect(), cluster.own, 1, hooks)?;
    std::mem::forget(threads);
    let allocator = Allocator::Tcp(builders.remove(0).build());
    let worker = Worker::new(WorkerConfig::default(), allocator, Some(Instant::now()));
    Ok((Box::leak(Box::new(worker)), losses))
}

struct Wire {
    socket: TcpStream,
    peer: usize,
    report: Sender<Loss>,
    main: Thread,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timed_out = loop {
            match self.socket.read(buffer).map_err(|error| error.kind()) {
                Ok(read @ 1..) => return Ok(read),
                Err(ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => break true,
                Ok(0) | Err(_) => break false,
            }
        };
        // Nobody listens once the run is over.
        let _ = self.report.send(Loss { peer: self.peer, timed_out });
        self.main.unpark();
        loop {
            thread::park();
        }
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.socket.write_all(bytes).is_err() {
            // Nothing may follow a gap. The reading threads at both ends report the loss.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Wire {
    fn try_clone(&self) -> io::Result<Self> {
        let (report, main) = (self.report.clone(), self.main.clone());
        Ok(Self { socket: self.socket.try_clone()?, peer: self.peer, report, main })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.shutdown(how)
    }
}
