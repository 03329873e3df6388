//! The share of events behind the watermark, against the bound. Both scales are logarithmic, since
//! the choice is made far out in the tail, and both are bent to have a place for zero.

use std::time::Duration;

use itertools::Itertools;
use plotters::prelude::SeriesLabelPosition;

use super::report::Report;
use crate::failure::Result;
use crate::plot::{
    Axis, BLUE, GREEN, ORANGE, VERMILION, chart, dots, file_name, legend, line, picture,
};
use crate::text::{counted, duration, percent};

/// Steps across the picture at which the curve is sampled.
const SAMPLES: i64 = 800;
/// Coordinates for each factor of ten.
const DECADE: f64 = 10_000.0;

/// A bound, and the share of events that it leaves behind.
type Point = (Duration, f64);

pub fn draw(report: &Report, name: &str) -> Result<String> {
    let Report { histogram, target, .. } = report;
    let point = |(bound, behind)| (bound, report.share(behind));
    let fixed = |bound| point((bound, histogram.behind(bound)));
    let listed: Vec<Point> = report.bounds.iter().copied().map(fixed).collect();
    let recommended = fixed(report.recommended.unwrap_or(report.smallest));
    let adaptive = report.adaptive.map(point);

    let marked = || listed.iter().chain([&recommended]).chain(&adaptive);
    let bounds = || marked().map(|point| point.0).filter(|bound| !bound.is_zero());
    let unit = bounds().min().unwrap_or(Duration::from_secs(1));
    let x = |bound: Duration| ((1.0 + bound.div_duration_f64(unit)).log10() * DECADE) as i64;
    let shares = marked().map(|point| point.1).chain([target.fraction()]);
    let least = shares.filter(|&share| share > 0.0).fold(0.01, f64::min);
    // One decade below the least share stands for none.
    let decades = (-least.log10()).ceil() + 1.0;
    let y = |share: f64| ((share.log10() + decades).max(0.0) * DECADE) as i64;
    let place = |&(bound, share): &Point| (x(bound), y(share));

    let right = x(bounds().max().unwrap_or(unit)) * 21 / 20;
    let mut ticks: Vec<_> = listed.iter().map(|p| (x(p.0), duration(p.0))).collect();
    ticks.sort();
    ticks.dedup_by(|next, kept| next.0 - kept.0 < right / 16);
    let across = Axis { title: "bound (out-of-orderness)", range: 0..right, ticks };
    let powers = (0..decades as i32).map(|power| {
        let label = format!("{:.*}%", (power - 2).max(0) as usize, 10_f64.powi(2 - power));
        (((decades - f64::from(power)) * DECADE) as i64, label)
    });
    let ticks = powers.chain([(0, "none".into())]).collect();
    let up = Axis { title: "share behind the watermark", range: 0..y(1.0), ticks };

    let sample = |at: &(i64, i64)| at.0 * SAMPLES / right;
    let curve = histogram.curve().map(|it| place(&point(it))).filter(|at| at.0 <= right);
    let curve =
        curve.coalesce(|a, b| if sample(&a) == sample(&b) { Ok((a.0, b.1)) } else { Err((a, b)) });
    let curve: Vec<_> = curve.collect();
    let ends = curve.iter().skip(1).map(|at| at.0).chain([right]);
    let steps = curve.iter().zip(ends).flat_map(|(&at, end)| [at, (end, at.1)]).collect();

    let (name, events) = (file_name(name), counted(histogram.events, "event"));
    picture(520, &format!("How long to wait for stragglers: {name}, {events}"), |area| {
        let mut chart = chart(area, &across, &up)?;
        let level = y(target.fraction());
        line(&mut chart, "fixed bound".into(), BLUE, steps)?;
        line(&mut chart, format!("target: {target}"), ORANGE, vec![(0, level), (right, level)])?;
        let listed = listed.iter().map(place).dedup_by(|a, b| sample(a) == sample(b));
        dots(&mut chart, None, (BLUE, 4), listed)?;
        let marks = [
            ("recommended:", VERMILION, Some(recommended)),
            ("adaptive: on average", GREEN, adaptive),
        ];
        for (what, colour, point) in marks {
            let Some(point @ (bound, share)) = point else { continue };
            let name = format!("{what} {}, {} behind", duration(bound), percent(share));
            dots(&mut chart, Some(name), (colour, 6), [place(&point)])?;
        }
        legend(&mut chart, SeriesLabelPosition::UpperRight)
    })
}
