//! Restoring onto a graph, or a clock, that has changed.

use std::time::Duration;

use waterline::{
    Checkpoint, Commit, Engine, Error, Graph, ManualClock, Migration, RestoreError, Timer,
};

use crate::job::ms;

const YEAR: i64 = 365 * 86_400_000;

/// Each transform writes a collection of its name. `"b: a"` reads `a`.
fn graph(transforms: &[&str]) -> Graph {
    let (mut graph, mut collections) = (Graph::builder(), std::collections::HashMap::new());
    for transform in transforms {
        let (name, inputs) = transform.split_once(':').unwrap_or((transform, ""));
        let inputs = Vec::from_iter(inputs.split_whitespace().map(|input| collections[input]));
        collections.insert(name, graph.collection(name));
        graph.transform(name, &inputs, &[collections[name]]);
    }
    graph.build().unwrap()
}

/// `read` is at 900. `count` has a hold at 500, and a timer 5 s ahead of a clock that reads `now`.
fn checkpoint(now: i64) -> Checkpoint<u8> {
    let graph = graph(&["read", "count: read", "print: count"]);
    let mut builder = Engine::builder(graph.clone()).clock(ManualClock::new(ms(now)));
    let position = builder.initial_bundle(graph.transform("read").unwrap(), ms(0)).unwrap();
    let engine = builder.start().unwrap();
    let hold = Commit::on(graph.transform("count").unwrap()).key(7).hold(ms(500));
    let commits = [
        hold.set_timer(Timer::processing(ms(now + 5000))),
        Commit::completing(position).remainder(ms(900)),
    ];
    let mut batch = commits.into_iter().collect();
    engine.committer().commit_batch(&mut batch).unwrap();
    serde_json::from_str(&serde_json::to_string(&engine.checkpoint().wait().unwrap()).unwrap())
        .unwrap()
}

#[test]
fn steps_can_be_added_renamed_and_removed() {
    let graph = graph(&["read", "more", "clean: read", "total: clean", "join: total more"]);
    assert!(matches!(
        Engine::restore(graph.clone(), checkpoint(0)),
        Err(RestoreError::OtherGraph(_))
    ));
    let migration = Migration::new().rename("count", "total");
    let mut migrated = Engine::migrate(graph.clone(), checkpoint(0), &migration).unwrap();
    let id = |name| graph.transform(name).unwrap();
    assert!(matches!(
        migrated.builder.initial_bundle(id("read"), ms(0)),
        Err(Error::Restored { .. })
    ));
    let more = migrated.builder.initial_bundle(id("more"), ms(100)).unwrap();
    assert!(migrated.bundles[0].id() < more.id() && migrated.discarded.is_empty());

    let engine = migrated.builder.clock(ManualClock::new(ms(0))).start().unwrap();
    let outputs =
        ["clean", "total", "join"].map(|name| engine.watermarks(id(name)).unwrap().output());
    assert_eq!(outputs, [900, 500, 100].map(ms));
    assert_eq!(engine.transform_stats(id("total")).unwrap().timers, 1);
}

#[test]
fn work_is_given_up_only_by_choice_and_is_reported() {
    let refused = Engine::migrate(graph(&["read"]), checkpoint(0), &Migration::new()).unwrap_err();
    assert!(
        refused
            .to_string()
            .starts_with("`count` is not in this graph, and has 0 bundles, 1 holds and 1 timers")
    );

    let (graph, migration) = (graph(&["read", "count: read"]), Migration::new().discard("count"));
    let migrated = Engine::migrate(graph.clone(), checkpoint(0), &migration).unwrap();
    let lost = Vec::from_iter(
        migrated.discarded.iter().map(|it| (it.transform_name(), it.key(), it.timer())),
    );
    assert_eq!(
        lost,
        [("count", Some(&7), None), ("count", Some(&7), Some(Timer::processing(ms(5000))))]
    );
    let engine = migrated.builder.start().unwrap();
    assert_eq!(engine.watermarks(graph.transform("count").unwrap()).unwrap().output(), ms(900));
}

#[test]
fn a_migration_that_does_not_fit_is_refused_with_the_reason() {
    let same = &["read", "count: read", "print: count"][..];
    for (transforms, migration, reason) in [
        (same, Migration::new().discard("cuont"), "the checkpoint has no `cuont`"),
        (same, Migration::new().rename("print", "show"), "this graph has no `show`"),
        (same, Migration::new().rename("print", "count"), "two transforms would become `count`"),
        (
            &["read", "count"],
            Migration::new(),
            "`count` is a source in one graph and not in the other",
        ),
    ] {
        let error =
            Engine::migrate(graph(transforms), checkpoint(0), &migration).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_input_that_had_ended_is_not_given_more() {
    let checkpoint = Engine::<u8>::builder(graph(&["read", "count: read"]))
        .start()
        .unwrap()
        .checkpoint()
        .wait()
        .unwrap();
    let migrate =
        |transforms| Engine::migrate(graph(transforms), checkpoint.clone(), &Migration::new());
    assert!(migrate(&["read", "clean: read", "count: clean"]).is_ok());
    let error =
        migrate(&["read", "more", "clean: more", "count: read clean"]).unwrap_err().to_string();
    assert!(error.contains("the input of `count` had ended, and `clean` has not"), "{error}");
}

#[test]
fn the_work_of_a_drain_is_given_up_only_by_choice() {
    let (builder, _pending) =
        Engine::restore(graph(&["read", "count: read", "print: count"]), checkpoint(0)).unwrap();
    let engine = builder.clock(ManualClock::new(ms(0))).start().unwrap();
    let mut change = engine.change_graph();
    engine.graph().transforms()[1..].iter().for_each(|&id| change.drain(id));
    change.apply().wait().unwrap();
    let checkpoint = engine.checkpoint().wait().unwrap();

    let refused = Engine::restore(engine.graph(), checkpoint.clone());
    assert!(matches!(refused, Err(RestoreError::Draining { .. })));
    let migrate = |migration| Engine::migrate(graph(&["read"]), checkpoint.clone(), &migration);
    assert!(matches!(migrate(Migration::new()), Err(RestoreError::Draining { .. })));
    assert_eq!(migrate(Migration::new().discard_draining()).unwrap().discarded.len(), 2);
}

#[test]
fn timers_from_a_fast_clock_can_be_moved_to_a_true_one() {
    for (migration, fired) in [(Migration::new(), 0), (Migration::new().processing_time(ms(0)), 1)]
    {
        let migrated =
            Engine::migrate(graph(&["read", "count: read"]), checkpoint(YEAR), &migration).unwrap();
        let clock = ManualClock::new(ms(0));
        let engine = migrated.builder.clock(clock.clone()).start().unwrap();
        let taken = [5000, 1].map(|by| {
            clock.advance(Duration::from_millis(by));
            engine.take_timers(1).unwrap().len()
        });
        assert_eq!(taken, [0, fired]);
    }
}

/// Restores a checkpoint of `count` alone, taken at 0 once `prepare` has run.
fn migrated(prepare: impl FnOnce(&Engine<u8>), migration: Migration) -> (Engine<u8>, ManualClock) {
    let (graph, clock) = (graph(&["count"]), ManualClock::new(ms(0)));
    let mut builder = Engine::builder(graph.clone()).clock(clock.clone());
    let _position = builder.initial_bundle(graph.transforms()[0], ms(0)).unwrap();
    let engine = builder.start().unwrap();
    prepare(&engine);
    let checkpoint = engine.checkpoint().wait().unwrap();
    let builder = Engine::migrate(graph, checkpoint, &migration).unwrap().builder;
    (builder.clock(clock.clone()).start().unwrap(), clock)
}

fn set(engine: &Engine<u8>, timer: Timer) {
    let commit = Commit::on(engine.graph().transforms()[0]).set_timer(timer);
    _ = engine.committer().commit(commit).unwrap();
}

#[test]
fn processing_time_goes_on_after_a_restore_on_a_clock_that_is_behind() {
    let (engine, _) = migrated(|it| set(it, Timer::processing(ms(10))), Migration::new());
    let checkpoint = engine.checkpoint().wait().unwrap();
    let (builder, _positions) = Engine::restore(engine.graph(), checkpoint).unwrap();
    let clock = ManualClock::new(ms(-3_600_000));
    let engine = builder.clock(clock.clone()).start().unwrap();
    assert_eq!((engine.processing_time(), engine.take_timers(1).unwrap().len()), (ms(0), 0));
    clock.advance(std::time::Duration::from_millis(44));
    assert_eq!((engine.processing_time(), engine.take_timers(1).unwrap().len()), (ms(11), 1));
}

#[test]
fn a_timer_that_goes_by_its_time_goes_by_the_new_one_once_it_is_moved() {
    for make in [Timer::processing, Timer::synchronized] {
        let by_time = |at| make(ms(at)).by_time();
        let named = |at| make(ms(at)).with_namespace(3);
        let prepare =
            |it: &Engine<u8>| [by_time(50), named(60)].into_iter().for_each(|t| set(it, t));
        let (engine, clock) = migrated(prepare, Migration::new().processing_time(ms(-20)));
        set(&engine, by_time(50));
        clock.set(ms(99));
        let due = engine.take_timers(1).unwrap();
        assert_eq!(due[0].timers(), [by_time(30), named(40), by_time(50)]);
    }
}

#[test]
fn a_cancelled_take_leaves_a_restored_delivery_as_it_was() {
    let first = Timer::processing(ms(-5));
    let prepare = |engine: &Engine<u8>| {
        set(engine, first);
        drop(engine.take_timers(1).unwrap());
        set(engine, Timer::processing(ms(100)));
    };
    let (engine, _) = migrated(prepare, Migration::new());
    let cancelled = engine.next_timers(0, 1);
    (0..2).for_each(|_| engine.flush().unwrap());
    drop(cancelled);
    let due = engine.take_timers(9).unwrap();
    assert_eq!(Vec::from_iter(due.iter().map(|it| it.timers())), [[first]]);
}

#[test]
fn an_engine_whose_graph_has_changed_is_restored_onto_its_present_graph() {
    let first = graph(&["read", "old: read"]);
    let mut builder = Engine::<u8>::builder(first.clone()).shard_timers(2, |_, _| 1);
    let _position = builder.initial_bundle(first.transforms()[0], ms(9)).unwrap();
    let engine = builder.start().unwrap();
    let mut change = engine.change_graph();
    let new = change.transform("new", &[first.collection("read").unwrap()], &[]);
    change.retire(first.transforms()[1]);
    change.apply().wait().unwrap();
    drop(engine.committer().commit(Commit::on(new).key(3).set_timer(Timer::event(ms(1)))).unwrap());
    let _unfinished = engine.next_timers(1, 1).wait().unwrap();

    let (graph, checkpoint) = (engine.graph(), engine.checkpoint().wait().unwrap());
    let (builder, _pending) = Engine::restore(graph, checkpoint).unwrap();
    let restored = builder.shard_timers(4, |_, key| *key.unwrap() as usize).start().unwrap();
    assert_eq!(restored.next_timers(3, 1).wait().unwrap()[0].transform(), new);
}
