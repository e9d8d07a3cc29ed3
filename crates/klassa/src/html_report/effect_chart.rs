//! The effect of one column as a chart.

use plotters::prelude::*;

use super::{
    svg::{FONT, NEUTRAL_COLOR, SERIES_COLORS, build_chart, configure_axes, render_svg},
    text::truncate_text,
};
use crate::explanation::Effect;

/// Maximum number of classes in one chart.
const MAX_CLASS_COUNT: usize = 4;
const MAX_LABEL_LENGTH: usize = 16;

/// Returns the classes whose probability `effect` changes most.
pub fn select_affected_classes(effect: &Effect) -> Vec<usize> {
    let measure_range = |class: usize| {
        let values = effect.probabilities.iter().map(|row| row[class]);
        values.clone().fold(0.0, f64::max) - values.fold(1.0, f64::min)
    };
    let mut classes = Vec::from_iter(0..effect.probabilities[0].len());
    classes.sort_by(|&left, &right| measure_range(right).total_cmp(&measure_range(left)));
    classes.truncate(MAX_CLASS_COUNT);
    classes.sort_unstable();
    classes
}

/// Renders the mean probability of each of `classes`: as a line over numbers, or as a row of markers
/// for each category.
pub fn render_effect(effect: &Effect, classes: &[usize]) -> String {
    let (value_count, list_probabilities) = (effect.values.len(), |class: usize| {
        effect.probabilities.iter().map(move |row| row[class])
    });
    let max_probability =
        1.08 * classes.iter().flat_map(|&class| list_probabilities(class)).fold(0.001, f64::max);
    let format_value = |position: &f64| {
        let value = effect
            .values
            .get(position.abs().round() as usize)
            .filter(|_| (position - position.round()).abs() < 1e-6);
        value.map_or(String::new(), |value| truncate_text(value, MAX_LABEL_LENGTH))
    };
    render_svg((330, 280), |canvas| {
        if effect.is_numeric {
            let mut chart =
                build_chart(canvas, -0.4..value_count as f64 - 0.6, 0.0..max_probability)?;
            let label_count = if effect.values.iter().any(|value| value.len() > 6) { 3 } else { 5 };
            configure_axes(&mut chart.configure_mesh(), ["", "mean probability"])
                .x_labels(label_count)
                .x_label_formatter(&format_value)
                .draw()?;
            for (&class, color) in classes.iter().zip(SERIES_COLORS) {
                let points = list_probabilities(class)
                    .enumerate()
                    .map(|(index, probability)| (index as f64, probability));
                chart.draw_series(
                    LineSeries::new(points, color.stroke_width(2).filled()).point_size(2),
                )?;
            }
            return Ok(());
        }
        let mut chart = ChartBuilder::on(canvas)
            .margin(12)
            .x_label_area_size(42)
            .y_label_area_size(125)
            .build_cartesian_2d(0.0..max_probability, 0.5 - value_count as f64..0.5)?;
        let mut mesh = chart.configure_mesh();
        configure_axes(&mut mesh, ["mean probability", ""])
            .x_labels(4)
            .y_labels(2 * value_count)
            .y_label_formatter(&format_value);
        mesh.label_style((FONT.0, 14)).bold_line_style(NEUTRAL_COLOR.mix(0.15)).draw()?;
        for (&class, color) in classes.iter().zip(SERIES_COLORS) {
            let points = list_probabilities(class)
                .enumerate()
                .map(|(index, probability)| (probability, -(index as f64)));
            chart.draw_series(points.map(|point| Circle::new(point, 5, color.filled())))?;
        }
        Ok(())
    })
}
