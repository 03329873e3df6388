//! A thread that stops for good, at any step of a call, holds up no other.

use std::cell::Cell;

use waterline_loom::{Bundle, Commit, Committer, Engine, freeze};

use crate::support::{Chain, advance, finish, model, spawn};

thread_local!(static FROZE: Cell<bool> = const { Cell::new(false) });

/// Freezes `victim` before each of its steps in turn, while another thread runs `bystander`.
/// Being frozen is one more preemption than the bound counts.
fn holds_nobody_up(bystander: fn(Engine<u8>, Bundle), victim: fn(&mut Committer<u8>, Bundle)) {
    for steps in 0.. {
        FROZE.set(false);
        model(1, move || {
            freeze::reset();
            let (_, builder, [ours, theirs]) = Chain::builder();
            let engine = builder.start().unwrap();
            let mut other = engine.committer();
            let bystander = spawn(move || bystander(engine, ours));
            let froze = freeze::after(steps, || victim(&mut other, theirs)).1;
            bystander.join().unwrap();
            FROZE.set(FROZE.get() || froze);
        });
        if !FROZE.get() {
            return assert!(steps > 3, "it was hardly ever frozen");
        }
    }
}

fn commit(committer: &mut Committer<u8>, position: Bundle) {
    drop(committer.try_commit(Commit::completing(position)));
}

fn commit_and_flush(engine: Engine<u8>, position: Bundle) {
    let _position = advance(&mut engine.committer(), position, -5);
    engine.flush().unwrap();
    assert_ne!(engine.stats().commits, 0, "the commit is missing");
    finish();
    freeze::thaw();
}

#[test]
fn a_frozen_committer_holds_up_no_commit_or_flush() {
    holds_nobody_up(commit_and_flush, commit);
}

#[test]
fn a_frozen_request_holds_up_no_commit_or_flush() {
    holds_nobody_up(commit_and_flush, |_, position| drop(position));
}

#[test]
fn a_frozen_committer_holds_up_no_checkpoint_or_stop() {
    let stop = |engine: Engine<u8>, _position| {
        engine.checkpoint().wait().unwrap();
        drop(engine);
        finish();
        freeze::thaw();
    };
    holds_nobody_up(stop, commit);
}
