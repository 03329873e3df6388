//! The order in which commits, tokens and slots pass between threads.

use waterline_loom::{Bundle, Commit, Committer, Key, Propagator, Reader, Shutdown, Timestamp};

use crate::support::{Chain, Hook, advance, at, complete, finish, model, spawn, spawn_with};

#[test]
fn two_committers_and_a_reader() {
    model(2, || {
        let (chain, engine, propagator, [left, right]) = Chain::inline();
        let committers = [(left, 10), (right, 20)].map(|(position, to)| {
            let mut committer = engine.committer();
            spawn(move || advance(&mut committer, position, to))
        });
        propagator.step().unwrap();
        let early = chain.reached(&engine);
        assert!(early == at(0) || early == at(10), "the watermark passed a position");

        let _positions = committers.map(|committer| committer.join().unwrap());
        finish();
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(10), "a commit is missing");
    });
}

#[test]
fn a_bundle_handed_on_is_never_overtaken() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut first, mut second) = (engine.committer(), engine.committer());
        let theirs = chain.clone();
        let stepper = spawn_with(&engine, move |engine| {
            propagator.step().unwrap();
            assert!(theirs.reached(engine) <= at(7), "the bundle was overtaken");
        });
        let commit = Commit::completing(position).output(chain.lines, at(5));
        let bundle = first.commit(commit).unwrap().next().unwrap();
        let _rest = advance(&mut second, bundle, 7);
        stepper.join().unwrap();
        finish();
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(7), "the remainder was overtaken");
    });
}

/// The second commit depends on the first, and goes through a lane that was active before it.
#[test]
fn changes_to_a_key_are_applied_in_the_order_of_their_calls() {
    model(3, || {
        let (chain, engine, propagator, [_position]) = Chain::inline();
        let (mut first, mut second) = (engine.committer(), engine.committer());
        let hold = |time| Commit::on(chain.sink).hold(at(time));
        drop(second.commit(hold(1)).unwrap());
        let stepper = spawn(move || propagator.step().unwrap());
        drop(first.commit(hold(2)).unwrap());
        drop(second.commit(hold(3)).unwrap());
        stepper.join().unwrap();
        finish();
        let abandoned = engine.shutdown(Shutdown::Abort).wait().unwrap();
        assert_eq!(abandoned.last().unwrap().at(), at(3), "they were applied out of order");
    });
}

/// The token goes from one lane to the other and back, all in one cut or across two.
#[test]
fn a_bundle_that_crosses_between_threads_twice_is_applied_in_order() {
    model(2, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut ours, mut theirs) = (engine.committer(), engine.committer());
        let stepper = spawn(move || propagator.step().unwrap());
        let position = advance(&mut ours, position, 1);
        let position = spawn(move || advance(&mut theirs, position, 2)).join().unwrap();
        let _position = advance(&mut ours, position, 3);
        stepper.join().unwrap();
        finish();
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(3), "they were applied out of order");
    });
}

/// Makes two commits with no token in common during a step: one emits, and then one ends the source.
fn emit_and_then_end<K: Key>(
    chain: &Chain,
    propagator: Propagator<K>,
    mut reader: Reader,
    [mut first, mut second]: [Committer<K>; 2],
    position: Bundle,
) {
    let stepper = spawn(move || {
        propagator.step().unwrap();
        assert!(reader.get().input() <= at(5), "a cut had only the later commit");
    });
    let _output = first.commit(Commit::on(chain.source).output(chain.lines, at(5))).unwrap();
    complete(&mut second, position);
    stepper.join().unwrap();
    finish();
}

#[test]
fn a_cut_has_what_came_before_in_an_active_lane() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let mut committers = [engine.committer(), engine.committer()];
        for committer in committers.iter_mut().rev() {
            drop(committer.commit(Commit::on(chain.source)).unwrap());
        }
        let reader = engine.reader(chain.sink).unwrap();
        emit_and_then_end(&chain, propagator, reader, committers, position);
    });
}

/// The second lane gets a commit during an earlier step, and so is active with nothing announced.
#[test]
fn a_cut_has_what_came_before_in_a_lane_that_is_being_announced() {
    model(3, || {
        let (chain, builder, [position]) = Chain::builder::<Hook, 1>();
        let (engine, propagator) = builder.inline().unwrap();
        let (mut second, source) = (engine.committer(), chain.source);
        drop(second.commit(Commit::on(source)).unwrap());
        let (give_back, given_back) = std::sync::mpsc::channel();
        let commit_again = move || {
            drop(second.commit(Commit::on(source)).unwrap());
            give_back.send(second).unwrap();
        };
        drop(engine.committer().commit(Hook::commit(chain.sink, commit_again)).unwrap());
        propagator.step().unwrap();

        let committers = [engine.committer(), given_back.try_recv().unwrap()];
        let reader = engine.reader(chain.sink).unwrap();
        emit_and_then_end(&chain, propagator, reader, committers, position);
    });
}

/// A page has room for only one or two of these, so pages go through the channel as well as keys.
#[test]
fn neither_end_of_a_channel_waits_for_the_other() {
    model(2, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let mut committer = engine.committer();
        complete(&mut committer, position);
        let stepper = spawn(move || propagator.step().unwrap());
        for key in [1, 2] {
            drop(committer.commit(Commit::on(chain.sink).key(key).hold(at(key.into()))).unwrap());
        }
        stepper.join().unwrap();
        finish();
        engine.flush().unwrap();
        assert_eq!(engine.transform_stats(chain.sink).unwrap().holds, 2, "a key is missing");
    });
}

#[test]
fn a_slot_freed_by_one_committer_is_reused_by_another() {
    model(2, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let (mut producer, mut consumer) = (engine.committer(), engine.committer());
        let commit = Commit::completing(position).remainder(at(3));
        let commit = commit.output(chain.lines, at(1)).output(chain.lines, at(4));
        let mut bundles = producer.commit(commit).unwrap();
        let (position, first) = (bundles.take_remainder().unwrap(), bundles.next().unwrap());

        let consumer = spawn(move || {
            complete(&mut consumer, first);
            propagator.step().unwrap();
        });
        // This read is where the other thread may come first, and offer its slots.
        assert!(chain.reached(&engine) <= at(3));
        let commit = Commit::completing(position).remainder(at(9));
        let commit = commit.output(chain.lines, at(5)).output(chain.lines, at(6));
        let mut more = producer.commit(commit).unwrap();
        let position = more.take_remainder();
        consumer.join().unwrap();

        finish();
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), at(4), "two bundles shared a slot");
        bundles.chain(more).chain(position).for_each(|bundle| complete(&mut producer, bundle));
        engine.flush().unwrap();
        assert_eq!(chain.reached(&engine), Timestamp::MAX, "two bundles shared a slot");
    });
}

#[test]
fn a_dropped_token_is_heard_of_after_its_commit() {
    model(3, || {
        let (chain, engine, propagator, [position]) = Chain::inline();
        let stepper = spawn(move || propagator.step().unwrap());
        let commit = Commit::completing(position).output(chain.lines, at(5));
        let lost = engine.committer().commit(commit).unwrap().next().unwrap().id();
        stepper.join().unwrap();

        finish();
        let found = engine.reclaim().unwrap();
        let found: Vec<_> = found.iter().map(|bundle| (bundle.id(), bundle.earliest())).collect();
        assert_eq!(found, [(lost, at(5))], "the wrong bundle was reclaimed");
        assert!(chain.reached(&engine) <= at(5), "the dropped token let the watermark go");
    });
}
