use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use waterline::window::*;
use waterline::{Timer, Timestamp};

use crate::support::{CountAndSum, Job, bounds, ms, span};

fn window_timer(at: Timestamp) -> Timer {
    Timer::event(at).with_id(u32::MAX)
}

#[test]
fn impossible_windows_are_refused_with_the_reason() {
    for length in [Duration::ZERO, Duration::from_micros(1500), Duration::MAX] {
        let blamed = |error| match error {
            Some(WindowError::Length { what, length, .. }) => (what, length),
            other => panic!("{length:?} gave {other:?}"),
        };
        assert_eq!(blamed(Tumbling::new(length).err()), ("size", length));
        assert_eq!(blamed(Sliding::new(span(1), length).err()), ("slide", length));
        assert_eq!(blamed(Sessions::new(length).err()), ("gap", length));
    }
    let message = Sliding::new(span(86_400_000), span(1)).unwrap_err().to_string();
    assert!(message.contains("each event in 86400000 windows"), "{message}");
    assert!(Sliding::new(span(86_400_000), span(1000)).is_ok());
    assert!(IntervalWindow::new(ms(5), ms(5)).is_err());
}

#[test]
fn windows_are_cut_to_the_bounds_of_time() {
    let (min, max) = (Timestamp::MIN.as_millis(), Timestamp::MAX.as_millis());
    for (size, slide) in [(10, 10), (10, 3), (3, 10), (max, max), (max, max / 3)] {
        for offset in [min, -1, 0, max] {
            let sliding = Sliding::new(span(size), span(slide)).unwrap().aligned_to(ms(offset));
            let tumbling = Tumbling::new(span(size)).unwrap().aligned_to(ms(offset));
            for at in [min, min + 1, -1, 0, max - 1, max] {
                let nearest = offset + (at - offset) / slide * slide;
                let expected: Vec<_> = (-5..=5)
                    .map(|step| nearest + step * slide)
                    .map(|start| [start.max(min), (start + size).min(max)])
                    .filter(|&[start, end]| (start..end).contains(&at))
                    .collect();
                assert_eq!(
                    sliding.assign(ms(at)).map(|w| bounds(&w)).collect::<Vec<_>>(),
                    expected
                );
                assert!(size != slide || tumbling.assign(ms(at)).eq(sliding.assign(ms(at))));
            }
        }
    }
}

#[test]
fn on_time_and_late_firings_are_told_apart_and_expiry_frees() {
    let mut job = Job::new(Tumbling::new(span(10)).unwrap(), 5);
    for (watermark, placement) in [(9, Placement::Joined), (10, Placement::Joined)] {
        assert_eq!(job.event("k", 1, 3, ms(watermark)), placement);
    }
    assert_eq!(job.out.timers["k"], window_timer(ms(14)).with_output(Timestamp::MAX));
    assert_eq!(job.event("first seen late", 1, 3, ms(14)), Placement::Joined);
    assert_eq!(job.event("k", 1, 3, ms(15)), Placement::Dropped);
    job.advance(ms(15));
    let firings: Vec<_> = job.out.rows.iter().map(|row| (row.2[0], row.3)).collect();
    assert_eq!(firings, [(1, Timing::OnTime), (2, Timing::Late), (1, Timing::Late)]);
    assert!(job.keys.is_empty() && job.out.timers.is_empty());
}

#[test]
fn a_timer_of_the_callers_own_fires_no_window() {
    let windowing = Windowing::new(Tumbling::new(span(10)).unwrap(), CountAndSum);
    let mut open = OpenWindows::new();
    assert_eq!(windowing.on_event(&mut open, &1, ms(3), ms(0), |_| {}), Placement::Joined);
    let heartbeat = Timer::processing(ms(1 << 40));
    for own in [heartbeat, heartbeat.with_id(u32::MAX), Timer::event(ms(50))] {
        windowing.on_timer(&mut open, own, |effect| panic!("{own:?} caused {effect:?}"));
    }
    windowing.on_timer(&mut open, window_timer(ms(9)), |_| {});
    assert!(open.is_empty());
}

#[test]
fn a_lower_watermark_does_not_reopen_a_window() {
    let mut job = Job::new(Tumbling::new(span(10)).unwrap(), 0);
    assert_eq!(job.event("k", 1, 25, ms(20)), Placement::Joined);
    assert_eq!(job.event("k", 1, 5, ms(0)), Placement::Dropped);
}

#[test]
fn an_event_in_a_hole_is_not_called_dropped() {
    let mut job = Job::new(Sliding::new(span(3), span(10)).unwrap(), 0);
    assert_eq!(job.event("k", 1, 5, ms(100)), Placement::Unassigned);
}

#[test]
fn a_late_event_bridges_a_fired_session_and_an_open_one() {
    let windowing = Windowing::new(Sessions::new(span(10)).unwrap(), CountAndSum)
        .with_allowed_lateness(span(100));
    let (mut open, mut merges, mut firings) = (OpenWindows::new(), Vec::new(), Vec::new());
    for (at, watermark) in [(0, 0), (15, 12), (8, 12), (500, 400)] {
        let placement = windowing.on_event(&mut open, &at, ms(at), ms(watermark), |e| match e {
            Effect::Merged { from, into, .. } => merges.push([from, into].map(bounds)),
            Effect::Fired { window, accumulator, .. } => {
                firings.push([bounds(window), *accumulator])
            }
            _ => {}
        });
        assert_eq!(placement, Placement::Joined);
    }
    assert_eq!(merges, [[[0, 10], [0, 25]], [[15, 25], [0, 25]]]);
    assert_eq!(firings, [[[0, 10], [1, 0]], [[0, 25], [3, 23]]]);
    assert_eq!(open.iter().map(|(window, _)| bounds(window)).collect::<Vec<_>>(), [[500, 510]]);
}

#[test]
fn the_global_window_fires_at_the_end_of_input() {
    let (windowing, mut open) = (Windowing::new(Global, CountAndSum), OpenWindows::new());
    let (timer, mut fired) = (window_timer(Timestamp::END_OF_GLOBAL_WINDOW), None);
    let placement = windowing.on_event(&mut open, &7, ms(-5), ms(1 << 50), |effect| {
        assert!(effect == Effect::Joined(&GlobalWindow) || effect == Effect::SetTimer(timer));
    });
    windowing.on_timer(&mut open, timer, |effect| {
        if let Effect::Fired { accumulator, .. } = effect {
            fired = Some(*accumulator);
        }
    });
    assert_eq!((placement, fired, open.is_empty()), (Placement::Joined, Some([1, 7]), true));
}

/// An aggregate and its accumulator, which count how often it is cloned.
struct Copies(Rc<Cell<usize>>, usize);

impl Clone for Copies {
    fn clone(&self) -> Self {
        self.0.set(self.0.get() + 1);
        Self(self.0.clone(), self.1)
    }
}

impl Aggregate<()> for Copies {
    type Accumulator = Self;

    fn empty(&self) -> Self {
        Self(self.0.clone(), 0)
    }

    fn add(&self, accumulator: &mut Self, (): &()) {
        accumulator.1 += 1;
    }

    fn merge(&self, accumulator: &mut Self, later: Self) {
        accumulator.1 += later.1;
    }
}

#[test]
fn a_copy_of_a_key_with_many_windows_is_cheap_and_separate() {
    let copies = Rc::new(Cell::new(0));
    let windowing = Windowing::new(Tumbling::new(span(1)).unwrap(), Copies(copies.clone(), 0));
    let add = |open: &mut OpenWindows<_, _>, at| {
        assert_eq!(windowing.on_event(open, &(), ms(at), ms(0), |_| {}), Placement::Joined);
    };
    let mut original = OpenWindows::new();
    (0..100_000).for_each(|at| add(&mut original, at * 7919 % 100_000));
    let mut copy = original.clone();
    add(&mut copy, 54_321);
    assert!(copies.get() <= 16, "{} accumulators were copied", copies.get());

    let events = [&original, &copy].map(|open| open.iter().map(|(_, n)| n.1).sum::<usize>());
    assert_eq!(events, [100_000, 100_001]);
    windowing.on_timer(&mut copy, window_timer(ms(99_999)), |_| {});
    drop(original);
    assert_eq!(Rc::strong_count(&copies), 2, "expiry frees every accumulator");
}
