//! Draws the times of TPC-H's queries.

use std::error::Error;

use plotters::prelude::*;

const COLOURS: [RGBColor; 5] = [
    RGBColor(160, 160, 160),
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
];

/// Each route has a name, and the seconds of each query.
pub fn draw(path: &str, routes: &[(&str, Vec<f64>)]) -> Result<(), Box<dyn Error>> {
    let area = SVGBackend::new(path, (900, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut builder = ChartBuilder::on(&area);
    builder.margin(12).margin_right(140).x_label_area_size(40).y_label_area_size(55);
    let mut chart = builder.build_cartesian_2d(0..23, (0.01..100.0).log_scale())?;
    let mut mesh = chart.configure_mesh();
    mesh.x_labels(24)
        .x_label_formatter(&|number: &i32| if (1..=22).contains(number) { number.to_string() } else { String::new() });
    mesh.y_label_formatter(&|seconds: &f64| format!("{}", (seconds * 100.0).round() / 100.0));
    mesh.x_desc("TPC-H query").y_desc("seconds (lower is better)").label_style(("sans-serif", 14));
    mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.1)).draw()?;
    for ((place, (name, seconds)), colour) in (0..).zip(routes).zip(COLOURS) {
        chart.draw_series(
            (1..).zip(seconds).map(|(number, seconds)| Circle::new((number, *seconds), 5, colour.filled())),
        )?;
        area.draw(&Circle::new((775, 30 + 24 * place), 5, colour.filled()))?;
        area.draw(&Text::new(*name, (787, 24 + 24 * place), ("sans-serif", 15)))?;
    }
    Ok(area.present()?)
}
