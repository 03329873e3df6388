//! Single commits on two threads, each of which completes only the tokens that the other made.

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::contenders::{Locked, Outcome, locked_tracker, race, run_engine};
use crate::flow::{Load, Setup, Worker};

/// Each thread's tokens travel in this many parcels, of about 64.
const PARCELS: usize = 8;

struct Link<T> {
    inbox: Receiver<Vec<T>>,
    peer: Sender<Vec<T>>,
}

/// A link for each of two threads, with its first tokens in its inbox.
fn links<T>(starts: Vec<Vec<T>>) -> Vec<Link<T>> {
    let channels = [unbounded(), unbounded()];
    let link = |(thread, tokens): (usize, Vec<T>)| {
        let mut parcels = Vec::from_iter((0..PARCELS).map(|_| Vec::new()));
        for (nth, token) in tokens.into_iter().enumerate() {
            parcels[nth % PARCELS].push(token);
        }
        for parcel in parcels {
            channels[thread].0.send(parcel).unwrap();
        }
        Link { inbox: channels[thread].1.clone(), peer: channels[1 - thread].0.clone() }
    };
    starts.into_iter().enumerate().map(link).collect()
}

/// Does one thread's share, and returns what holds the tokens that are still in flight.
fn drive<W: Worker>(load: Load<'_>, mut worker: W, link: Link<W::Token>) -> Link<W::Token> {
    let (step, mut left) = (load.steps::<W>(), load.commits / load.threads);
    let (mut made, mut remainders) = (Vec::new(), Vec::new());
    while left > 0 {
        let mut parcel = link.inbox.recv().unwrap();
        for token in parcel.drain(..parcel.len().min(left)) {
            worker.commit(std::iter::once(step(token)), &mut made, &mut remainders);
            left -= 1;
        }
        made.append(&mut remainders);
        made.append(&mut parcel);
        link.peer.send(std::mem::replace(&mut made, parcel)).unwrap();
    }
    link
}

pub fn engine(load: Load<'_>) -> Outcome {
    let mut setup = Setup::start(load);
    let links = links(std::mem::take(&mut setup.positions));
    run_engine(&setup, load, links, |link| drive(load, setup.singly(), link))
}

pub fn mutex(load: Load<'_>, every: usize) -> Outcome {
    let (shared, starts) = locked_tracker(load, every);
    let (tokens, free): (Vec<_>, Vec<_>) = starts.into_iter().unzip();
    let starts = links(tokens).into_iter().zip(free).collect();
    let work = |(link, free)| drive(load, Locked::new(&shared, free), link);
    let (seconds, _) = race(starts, work, || shared.lock().unwrap().walk());
    let watermarks = shared.into_inner().unwrap().watermarks(load);
    Outcome { rate: load.total() as f64 / seconds, watermarks, every }
}
