//! Each reader's own watermark and idleness.

use waterline::operator::Blocking;

use crate::support::*;

#[test]
fn an_idle_reader_does_not_hold_an_active_one() {
    let Chain { flow, readers: [mut busy, mut quiet], middle: [_middle], sink: _sink, .. } =
        Chain::new();
    busy.advance(at(9000), 0).unwrap();
    quiet.advance(at(10), 0).unwrap();
    assert_eq!(flow.watermark("read"), Ok(at(10)));
    quiet.idle().unwrap();
    assert_eq!(flow.watermark("read"), Ok(at(9000)));

    send(&mut quiet, 0, 20);
    busy.advance(at(9500), 0).unwrap();
    assert_eq!(flow.watermark("read"), Ok(at(9000)), "sending wakes it");
}

#[test]
fn readers_that_are_all_idle_give_the_highest_watermark() {
    let Chain::<3, 1> { flow, mut readers, middle: _middle, sink: _sink, .. } = Chain::new();
    for (reader, time) in readers.iter_mut().zip([70, 40, 55]) {
        reader.advance(at(time), 0).unwrap();
    }
    readers.iter_mut().for_each(|reader| reader.idle().unwrap());
    assert_eq!(flow.watermark("read"), Ok(at(70)));
}

#[test]
fn readers_come_and_go() {
    let Chain { flow, readers: [mut first], middle: [mut middle], sink: _sink, .. } = Chain::new();
    first.advance(at(10), 0).unwrap();
    let mut second = first.add_readers(["second"], 1).unwrap().remove(0);
    first.advance(at(50), 1).unwrap();
    first.finish().unwrap();
    assert_eq!(drain(&flow, &mut middle), [watermark(10)]);

    second.send([(0, 12)], at(30), 1).wait().unwrap();
    assert_eq!(drain(&flow, &mut middle), [data(12), watermark(30)]);
    second.finish().unwrap();
    assert_eq!(drain(&flow, &mut middle), [LAST_WATERMARK]);
}

#[test]
fn idleness_passes_a_map_but_not_the_batch_that_it_has() {
    let Union { flow, mut a, mut b, mut middle, mut sink } = Union::new();
    middle.ignore_watermarks();
    a.advance(at(1000), 0).unwrap();
    send(&mut a, 0, 1000);
    a.advance(at(1000), 1).unwrap();
    a.idle().unwrap();
    b.advance(at(5000), 0).unwrap();
    assert_eq!(next(&mut middle), data(1000));
    assert_eq!(drain(&flow, &mut sink), [watermark(1000)]);
    middle.send(0, 1000).wait().unwrap();
    drain(&flow, &mut middle);
    assert_eq!(drain(&flow, &mut sink), [data(1000), watermark(5000)]);
}

#[test]
fn an_idle_source_beside_a_finished_one_never_ends_time() {
    let Union { flow, a, mut b, mut middle, mut sink } = Union::new();
    middle.ignore_watermarks();
    drain(&flow, &mut middle);
    b.advance(at(10), 0).unwrap();
    b.idle().unwrap();
    a.finish().unwrap();
    assert_eq!(drain(&flow, &mut sink), [watermark(10)]);
    assert_eq!(middle.next().wait(), Ok(None));
    assert_eq!(drain(&flow, &mut sink), []);
}

#[test]
fn a_reader_that_only_adds_others_stays_idle() {
    let Chain { flow, readers: [mut watcher], middle: [_middle], sink: _sink, .. } = Chain::new();
    watcher.idle().unwrap();
    let mut found = watcher.add_readers(["found"], 1).unwrap();
    found[0].advance(at(30), 0).unwrap();
    assert_eq!(flow.watermark("read"), Ok(at(30)));
}
