//! Event time against arrival, with the watermark. Over a whole log, minutes of disorder are less
//! than a pixel, so a second chart shows one stretch event by event.

use plotters::prelude::*;
use waterline::Timestamp;

use super::{Area, Axis, BLUE, Drawn, GREY, ORANGE, VERMILION};
use super::{chart, dots, file_name, font, legend, line, picture};
use crate::failure::Result;
use crate::text::{counted, grouped};

/// The overview keeps between this many slices of the log and twice as many.
const SLICES: usize = 200;
/// The events in the close-up.
const STRETCH: usize = 400;

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    OnTime,
    /// Behind the watermark, but a window could still take it.
    Behind,
    Dropped,
}

impl Fate {
    const ALL: [(Self, &str, RGBColor); 3] = [
        (Self::OnTime, "on time", GREY),
        (Self::Behind, "behind the watermark, but counted", ORANGE),
        (Self::Dropped, "dropped as too late", VERMILION),
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: Timestamp,
    /// The watermark that the event met.
    pub watermark: Timestamp,
    pub fate: Fate,
}

/// An event time in milliseconds, and the event's number.
type Mark = (i64, i64);

/// A run of consecutive events.
#[derive(Clone, Copy, Debug)]
struct Slice {
    first: i64,
    last: i64,
    /// The watermark that the last one met.
    watermark: Timestamp,
    /// For each fate, the earliest and the latest event.
    extremes: [Option<(Mark, Mark)>; 3],
}

impl Slice {
    fn of(number: i64, point: Point) -> Self {
        let (mut extremes, mark) = ([None; 3], (point.time.as_millis(), number));
        extremes[point.fate as usize] = Some((mark, mark));
        Self { first: number, last: number, watermark: point.watermark, extremes }
    }

    fn followed_by(self, next: Self) -> Self {
        let extremes =
            std::array::from_fn(|fate| match (self.extremes[fate], next.extremes[fate]) {
                (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
                (a, b) => a.or(b),
            });
        Self { first: self.first, extremes, ..next }
    }
}

/// A summary of any number of events, in fixed memory.
#[derive(Debug, Default)]
pub struct Timeline {
    counts: [u64; 3],
    slices: Vec<Slice>,
    /// Each slice holds 2 to this power of events.
    doublings: u32,
    stretch: Vec<Slice>,
    worst: Vec<Slice>,
}

impl Timeline {
    /// Adds the next event in order of arrival.
    pub fn record(&mut self, point: Point) {
        self.counts[point.fate as usize] += 1;
        let event = Slice::of(self.events() as i64, point);
        match self.slices.last_mut() {
            Some(last) if event.last - last.first < 1 << self.doublings => {
                *last = last.followed_by(event);
            }
            _ => {
                if self.slices.len() == 2 * SLICES {
                    self.slices = self.slices.chunks(2).map(|p| p[0].followed_by(p[1])).collect();
                    self.doublings += 1;
                }
                self.slices.push(event);
            }
        }
        self.stretch.push(event);
        if self.stretch.len() == STRETCH {
            if self.worst.is_empty() || disorder(&self.stretch) > disorder(&self.worst) {
                std::mem::swap(&mut self.stretch, &mut self.worst);
            }
            self.stretch.clear();
        }
    }

    fn events(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn draw(&self, name: &str, job: &str) -> Result<String> {
        let title = format!("{}: {}, {job}", file_name(name), counted(self.events(), "event"));
        if self.doublings == 0 {
            return picture(460, &title, |area| panel(area, &self.slices, Some(self.counts), None));
        }
        let last_is_worse = disorder(&self.stretch) > disorder(&self.worst);
        let worst = if last_is_worse { &self.stretch } else { &self.worst };
        let (first, last) = (worst[0].first, worst[worst.len() - 1].last);
        picture(760, &title, |area| {
            let (above, below) = area.split_vertically(340);
            panel(&above, &self.slices, Some(self.counts), Some((first, last)))?;
            let [first, last] = [first, last].map(|number| grouped(number.unsigned_abs()));
            let heading =
                format!("The worst stretch (shaded above), event by event: {first} to {last}");
            below.draw_text(&heading, &font(18), (20, 10))?;
            panel(&below.margin(28, 0, 0, 0), worst, None, None)
        })
    }
}

/// How many were dropped, then how many others were behind.
fn disorder(events: &[Slice]) -> [usize; 2] {
    [Fate::Dropped, Fate::Behind]
        .map(|fate| events.iter().filter(|event| event.extremes[fate as usize].is_some()).count())
}

fn panel(
    area: &Area,
    slices: &[Slice],
    counts: Option<[u64; 3]>,
    shaded: Option<(i64, i64)>,
) -> Drawn {
    let marks = || slices.iter().flat_map(|slice| slice.extremes.into_iter().flatten());
    let watermarks = || slices.iter().filter(|slice| slice.watermark > Timestamp::MIN);
    let earliest = marks().map(|(earliest, _)| earliest.0).min().unwrap_or(0);
    let latest = marks().map(|(_, latest)| latest.0).max().unwrap_or(0);
    let lowest = watermarks().next().map_or(earliest, |slice| slice.watermark.as_millis());
    let (first, last) =
        (slices.first().map_or(1, |s| s.first), slices.last().map_or(1, |s| s.last));
    let up = Axis::times(earliest.min(lowest), latest);
    // Room for a time of day even beside bare dates, so that the two charts line up.
    let area = &area.margin(0, 0, 120_u32.saturating_sub(up.label_width()), 0);
    let mut chart = chart(area, &Axis::arrivals(first, last), &up)?;

    if let Some((from, to)) = shaded {
        // In a long log the stretch is thinner than a pixel.
        let more = ((last - first) / 150 - (to - from)).max(0) / 2;
        let corners = [(from - more, up.range.start), (to + more, up.range.end)];
        chart.draw_series([Rectangle::new(corners, BLUE.mix(0.16).filled())])?;
    }
    for (fate, name, colour) in Fate::ALL {
        let name = counts.map(|counts| format!("{name} ({})", grouped(counts[fate as usize])));
        let points = slices.iter().filter_map(|slice| slice.extremes[fate as usize]);
        // Of the late ones in a slice, the earliest says the most.
        let points = points.flat_map(|(earliest, latest)| {
            [Some(earliest), Some(latest).filter(|_| fate == Fate::OnTime && latest != earliest)]
        });
        dots(&mut chart, name, (colour, 2), points.flatten().map(|(time, number)| (number, time)))?;
    }
    let path = watermarks().map(|slice| (slice.last, slice.watermark.as_millis())).collect();
    line(&mut chart, "watermark".into(), BLUE, path)?;
    if counts.is_some() { legend(&mut chart, SeriesLabelPosition::UpperLeft) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_million_events_make_a_small_picture_that_shows_the_one_dropped() {
        let mut timeline = Timeline::default();
        for n in 0..1_000_000 {
            let fate = if n == 654_321 { Fate::Dropped } else { Fate::ALL[n as usize % 2].0 };
            let time = Timestamp::from_millis(1_357_035_300_000 + n * 15_000);
            timeline.record(Point { time, watermark: time, fate });
        }
        let svg = timeline.draw("<a&b>\x1b.csv", "job").unwrap();
        assert!(svg.len() < 150_000, "{} bytes", svg.len());
        for text in ["654,001 to 654,400", "too late (1)", "2013-03-", r"&lt;a&amp;b&gt;\u{1b}"] {
            assert!(svg.contains(text), "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_times_can_be_drawn(times in prop::collection::vec((any::<i64>(), 0..64), 0..4)) {
            let mut timeline = Timeline::default();
            for (millis, shift) in times {
                let time = Timestamp::from_millis(millis >> shift);
                timeline.record(Point { time, watermark: Timestamp::MIN, fate: Fate::OnTime });
            }
            prop_assert!(timeline.draw("log", "job").unwrap().contains("event time (UTC)"));
        }
    }
}
