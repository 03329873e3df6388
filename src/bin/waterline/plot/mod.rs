//! Pictures, as SVG whose size does not depend on the number of events.

mod axis;
mod timeline;

use plotters::coord::Shift;
use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::types::RangedCoordi64;
use plotters::prelude::*;

pub use self::axis::Axis;
pub use self::timeline::{Fate, Point, Timeline};
use crate::failure::{Failure, Result};
use crate::text::printable;

const WIDTH: u32 = 960;

// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(230, 159, 0);
pub const VERMILION: RGBColor = RGBColor(213, 60, 0);
pub const GREEN: RGBColor = RGBColor(0, 158, 115);
const GREY: RGBColor = RGBColor(165, 172, 180);
const GRID: RGBColor = RGBColor(232, 234, 237);
const INK: RGBColor = RGBColor(40, 44, 48);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Scale = WithKeyPoints<RangedCoordi64>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// A picture with a title, and whatever `body` draws below it.
pub fn picture(height: u32, title: &str, body: impl FnOnce(&Area) -> Drawn) -> Result<String> {
    let mut svg = String::new();
    let draw = |root: Area| {
        root.fill(&WHITE)?;
        root.draw_text(title, &font(22), (20, 16))?;
        body(&root.margin(44, 0, 0, 0))?;
        root.present()
    };
    draw(SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area())
        .map_err(|error| Failure::run(format!("cannot draw the picture: {error}")))?;
    Ok(svg.replace(" opacity=\"1\"", "").replace(" stroke=\"none\" stroke-width=\"1\"", ""))
}

/// The end of a file's name, with only what XML allows. The backend escapes the markup.
pub fn file_name(path: &str) -> String {
    let name = path.rsplit(std::path::is_separator).next().unwrap_or(path);
    let name: String = name.chars().filter(|c| !matches!(c, '\u{fffe}' | '\u{ffff}')).collect();
    printable(&name).chars().take(40).collect()
}

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// An empty chart with its grid and labels.
pub fn chart<'a, 'b>(area: &'a Area<'b>, x: &Axis, y: &Axis) -> Drawn<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .margin_right(40)
        .x_label_area_size(46)
        .y_label_area_size(y.label_width() + 36)
        .build_cartesian_2d(x.scale(), y.scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .axis_style(GREY)
        .label_style(font(15))
        .axis_desc_style(font(16))
        .x_desc(x.title)
        .y_desc(y.title)
        .x_label_formatter(&|&at| x.label(at))
        .y_label_formatter(&|&at| y.label(at))
        .draw()?;
    Ok(chart)
}

pub fn legend<'a, 'b: 'a>(chart: &mut Chart<'a, 'b>, position: SeriesLabelPosition) -> Drawn {
    chart
        .configure_series_labels()
        .position(position)
        .background_style(WHITE.mix(0.9))
        .border_style(GRID)
        .label_font(font(15))
        .draw()
}

/// Adds a line to the chart and to its legend.
pub fn line(chart: &mut Chart, name: String, colour: RGBColor, points: Vec<(i64, i64)>) -> Drawn {
    let style = colour.stroke_width(2);
    chart
        .draw_series([PathElement::new(points, style)])?
        .label(name)
        .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    Ok(())
}

/// Adds dots to the chart and, if they have a name, to its legend.
pub fn dots(
    chart: &mut Chart,
    name: Option<String>,
    (colour, radius): (RGBColor, i32),
    points: impl IntoIterator<Item = (i64, i64)>,
) -> Drawn {
    let style = colour.filled();
    let series = chart.draw_series(points.into_iter().map(|at| Circle::new(at, radius, style)))?;
    if let Some(name) = name {
        series.label(name).legend(move |(x, y)| Circle::new((x + 10, y), 4, style));
    }
    Ok(())
}
