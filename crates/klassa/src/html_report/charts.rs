//! The learning curves and the reliability diagram.

use klassa_metrics::Report;
use klassa_train::{History, Monitors};
use plotters::prelude::*;

use super::svg::{
    ACCENT_COLOR, NEUTRAL_COLOR, PRIMARY_COLOR, build_chart, configure_axes, render_svg,
};

/// Renders the cross-entropy and the accuracy by epoch.
pub fn render_learning_curves(history: &History) -> [String; 2] {
    [
        render_learning_curve(history, "cross-entropy", |monitors| monitors.err),
        render_learning_curve(history, "accuracy", |monitors| monitors.acc),
    ]
}

fn render_learning_curve(
    history: &History,
    name: &str,
    get_metric: fn(&Monitors) -> f64,
) -> String {
    let epochs = history.epochs.iter();
    let training_points: Vec<_> =
        epochs.clone().map(|epoch| (epoch.number as f64, get_metric(&epoch.train))).collect();
    let validation_points: Vec<_> = epochs
        .filter_map(|epoch| Some((epoch.number as f64, get_metric(epoch.valid.as_ref()?))))
        .collect();
    let [y_min, y_max] = compute_axis_limits(training_points.iter().chain(&validation_points));
    let epoch_count = training_points.len();
    render_svg((500, 320), |canvas| {
        let mut chart = build_chart(canvas, 0.0..epoch_count as f64 + 0.5, y_min..y_max)?;
        configure_axes(&mut chart.configure_mesh(), ["epoch", name])
            .x_labels(epoch_count.min(7) + 1)
            .x_label_formatter(&|epoch| format!("{epoch:.0}"))
            .draw()?;
        let best_epoch_line = [y_min, y_max].map(|y| (history.kept as f64, y));
        chart.draw_series(DashedLineSeries::new(best_epoch_line, 4, 4, NEUTRAL_COLOR.into()))?;
        for (points, color) in [(training_points, PRIMARY_COLOR), (validation_points, ACCENT_COLOR)]
        {
            let point_size = if points.len() < 30 { 2 } else { 0 };
            let series = LineSeries::new(points, color.stroke_width(2).filled());
            chart.draw_series(series.point_size(point_size))?;
        }
        Ok(())
    })
}

/// Returns the y range of `points`, padded by 5%.
fn compute_axis_limits<'a>(points: impl Iterator<Item = &'a (f64, f64)>) -> [f64; 2] {
    let (y_min, y_max) =
        points.fold((f64::MAX, f64::MIN), |(y_min, y_max), &(_, y)| (y.min(y_min), y.max(y_max)));
    let padding = 0.05 * (y_max - y_min).max(0.01 * y_max).max(1e-3);
    [y_min - padding, y_max + padding]
}

/// Renders accuracy against confidence. The marker area grows with the row fraction of each bin.
pub fn render_reliability_diagram(report: &Report) -> String {
    render_svg((330, 320), |canvas| {
        let mut chart = build_chart(canvas, 0.0..1.0, 0.0..1.0)?;
        configure_axes(
            &mut chart.configure_mesh(),
            ["probability of the predicted class", "accuracy"],
        )
        .draw()?;
        let diagonal = [(0.0, 0.0), (1.0, 1.0)];
        chart.draw_series(DashedLineSeries::new(diagonal, 4, 4, NEUTRAL_COLOR.into()))?;
        let markers = report.reliability.iter().map(|bin| {
            let radius = 2.0 + 13.0 * bin.share.sqrt();
            Circle::new((bin.confidence, bin.accuracy), radius, PRIMARY_COLOR.mix(0.7).filled())
        });
        chart.draw_series(markers).map(drop)
    })
}
