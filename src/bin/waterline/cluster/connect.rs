//! Connects every pair of processes, for timely to talk over.
//!
//! Timely's own code for this prints to standard output, never gives up, and takes any caller for
//! a peer. As there, a process calls those before it and opens with eight bytes that say who it is.
//! Here both ends do, and the bytes also tell a peer from a stranger.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use super::Cluster;
use crate::failure::{Failure, Result};
use crate::text;

/// Before the number of processes and the sender's. It changes when what is sent after it does.
const MARK: [u8; 6] = *b"wline3";
const RETRY: Duration = Duration::from_millis(20);
const LONGEST_DIAL: Duration = Duration::from_secs(1);
/// Callers that have not said who they are. Beyond this, the oldest is dropped.
const MOST_UNKNOWN: usize = 300;

pub fn listen(cluster: &Cluster) -> Result<TcpListener> {
    let (own, address) = (cluster.own, &cluster.addresses[cluster.own]);
    let listener = TcpListener::bind(address);
    listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener)).map_err(|why| {
        Failure::run(format!(
            "cannot listen on {address}: {why}; `--process {own}` must be a free port on this machine"
        ))
    })
}

/// A socket for each other process. It stops listening when it has them, or when `go_on` fails.
pub fn connect(
    cluster: &Cluster,
    listener: TcpListener,
    mut go_on: impl FnMut() -> Result<()>,
) -> Result<Vec<Option<TcpStream>>> {
    let began = Instant::now();
    let mut sockets: Vec<_> = cluster.addresses.iter().map(|_| None).collect();
    let mut errors = vec![None; sockets.len()];
    let mut calls = Vec::<Call>::new();
    loop {
        while let Ok((socket, _)) = listener.accept() {
            calls.extend(Call::open(cluster, socket, None));
            let mut unknown = (0..calls.len()).filter(|&i| calls[i].dialled.is_none());
            if let (Some(oldest), true) = (unknown.next(), unknown.count() >= MOST_UNKNOWN) {
                calls.remove(oldest);
            }
        }
        for peer in (0..cluster.own).filter(|&peer| sockets[peer].is_none()) {
            if calls.iter().all(|call| call.dialled != Some(peer))
                && began.elapsed() < cluster.timeout
            {
                let call = dial(&cluster.addresses[peer]);
                let call = call.and_then(|socket| Call::open(cluster, socket, Some(peer)));
                errors[peer] = call.map(|call| calls.push(call)).err().map(|why| why.to_string());
            }
        }
        for mut call in std::mem::take(&mut calls) {
            match call.hear() {
                Ok(claim) => {
                    let peer = identify(cluster, &sockets, call.dialled, claim)?;
                    sockets[peer] = Some(call.socket);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => calls.push(call),
                // A stranger, or a process that has gone again.
                Err(_) => {}
            }
        }

        let missing = (0..sockets.len()).filter(|&i| i != cluster.own && sockets[i].is_none());
        let missing: Vec<_> = missing.collect();
        if missing.is_empty() {
            return Ok(sockets);
        }
        if began.elapsed() > cluster.timeout {
            return Err(absent(cluster, &missing, &errors));
        }
        go_on()?;
        thread::sleep(RETRY);
    }
}

fn dial(address: &str) -> io::Result<TcpStream> {
    let mut socket = Err(ErrorKind::NotFound.into());
    for address in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&address, LONGEST_DIAL));
    }
    let socket = socket?;
    // A call to a local port that nobody has yet can be given that very port, and answer itself.
    if socket.local_addr()? == socket.peer_addr()? {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Ok(socket)
}

/// A connection whose other end has yet to say who it is.
struct Call {
    socket: TcpStream,
    dialled: Option<usize>,
    heard: Vec<u8>,
}

impl Call {
    fn open(cluster: &Cluster, mut socket: TcpStream, dialled: Option<usize>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        socket.write_all(
            &[&MARK[..], &[cluster.addresses.len() as u8, cluster.own as u8]].concat(),
        )?;
        Ok(Self { socket, dialled, heard: Vec::new() })
    }

    /// How many processes the other end counts, and which it is.
    fn hear(&mut self) -> io::Result<(usize, usize)> {
        let wanted = MARK.len() + 2 - self.heard.len();
        (&self.socket).take(wanted as u64).read_to_end(&mut self.heard)?;
        match self.heard.strip_prefix(&MARK) {
            Some(&[count, process]) => Ok((count.into(), process.into())),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }
}

fn identify(
    cluster: &Cluster,
    sockets: &[Option<TcpStream>],
    dialled: Option<usize>,
    (count, peer): (usize, usize),
) -> Result<usize> {
    let (own, own_count) = (cluster.own, sockets.len());
    let mistake = match dialled {
        _ if count != own_count => {
            format!("process {peer} has {count} addresses, and process {own} has {own_count}")
        }
        Some(wanted) if wanted != peer => {
            format!("{} answers as process {peer}", cluster.name(wanted))
        }
        None if peer <= own || !matches!(sockets.get(peer), Some(None)) => {
            format!("process {own} had a call from a process {peer} that it did not expect")
        }
        _ => return Ok(peer),
    };
    Err(Failure::usage(format!(
        "{mistake}; give every process the same `--cluster`, and a `--process` of its own"
    )))
}

fn absent(cluster: &Cluster, missing: &[usize], errors: &[Option<String>]) -> Failure {
    let waited = text::duration(cluster.timeout);
    let lines = missing.iter().map(|&peer| {
        let why = errors[peer].as_ref().map_or(String::new(), |why| format!(": {why}"));
        format!("{} did not join within {waited}{why}\n", cluster.name(peer))
    });
    let advice = "start every process with the same `--cluster`, or raise `--peer-timeout`";
    Failure::run(lines.collect::<String>() + advice)
}
