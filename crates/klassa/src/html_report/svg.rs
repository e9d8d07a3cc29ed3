//! The SVG backend and the style shared by all charts.

use std::ops::Range;

use plotters::{
    chart::MeshStyle,
    coord::{Shift, types::RangedCoordf64},
    prelude::*,
};

pub const PRIMARY_COLOR: RGBColor = RGBColor(31, 95, 170);
pub const ACCENT_COLOR: RGBColor = RGBColor(205, 85, 20);
pub const NEUTRAL_COLOR: RGBColor = RGBColor(150, 155, 160);
/// The colours of the first series of a chart. They remain distinct with colour blindness.
pub const SERIES_COLORS: [RGBColor; 6] = [
    PRIMARY_COLOR,
    ACCENT_COLOR,
    RGBColor(0, 150, 115),
    RGBColor(190, 105, 165),
    RGBColor(215, 165, 0),
    RGBColor(40, 40, 40),
];
pub const FONT: (&str, u32) = ("sans-serif", 15);

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type DrawResult<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// Returns the SVG markup that `draw_chart` draws on a canvas of `size` pixels.
pub fn render_svg(size: (u32, u32), draw_chart: impl FnOnce(&Canvas<'_>) -> DrawResult) -> String {
    let mut markup = String::new();
    draw_chart(&SVGBackend::with_string(&mut markup, size).into_drawing_area())
        .expect("writing to a `String` is infallible");
    markup
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Mesh<'a, 'b, 'c> = MeshStyle<'a, 'b, RangedCoordf64, RangedCoordf64, SVGBackend<'c>>;

/// Lays out a chart with these axis ranges on `canvas`.
pub fn build_chart<'a, 'b>(
    canvas: &'a Canvas<'b>,
    x_range: Range<f64>,
    y_range: Range<f64>,
) -> DrawResult<Chart<'a, 'b>> {
    ChartBuilder::on(canvas)
        .margin(14)
        .x_label_area_size(42)
        .y_label_area_size(58)
        .build_cartesian_2d(x_range, y_range)
}

/// Applies the shared grid style and the names of the x and the y axis to `mesh`.
pub fn configure_axes<'m, 'a, 'b, 'c>(
    mesh: &'m mut Mesh<'a, 'b, 'c>,
    [x_name, y_name]: [&str; 2],
) -> &'m mut Mesh<'a, 'b, 'c> {
    mesh.max_light_lines(0)
        .bold_line_style(NEUTRAL_COLOR.mix(0.2))
        .label_style(FONT)
        .x_labels(6)
        .y_labels(6)
        .x_desc(x_name)
        .y_desc(y_name)
}
