//! The ROC, precision-recall, lift and calibration curves of the classes.

use klassa_metrics::Report;
use plotters::prelude::*;

use super::{
    operating_point::OperatingPoint,
    svg::{NEUTRAL_COLOR, SERIES_COLORS, build_chart, configure_axes, render_svg},
};

/// Maximum number of classes with a curve. Those without a colour are drawn in grey.
const MAX_CURVE_COUNT: usize = 100;

type Point = (f64, f64);

/// Returns the classes that have curves, by ascending average precision. Of two classes only the
/// smaller is listed, since the other's curves follow from its own.
pub fn select_classes(report: &Report) -> Vec<usize> {
    let mut classes: Vec<_> =
        (0..report.class_reliability.len()).filter(|&class| report.support[class] > 0.0).collect();
    if report.class_reliability.len() == 2 {
        return Vec::from_iter(
            classes
                .into_iter()
                .rev()
                .min_by(|&left, &right| report.support[left].total_cmp(&report.support[right])),
        );
    }
    let get_score =
        |class: usize| report.average_precision[class].or(report.f1[class]).unwrap_or(0.0);
    classes.sort_by(|&left, &right| get_score(left).total_cmp(&get_score(right)));
    classes.truncate(MAX_CURVE_COUNT);
    classes
}

/// Renders the ROC, precision-recall and lift curves of `classes`, if the report has them.
pub fn render_ranking_curves(report: &Report, classes: &[usize]) -> Vec<String> {
    let list_curves =
        |first_point: Option<Point>, project: fn(OperatingPoint) -> Point| -> Vec<_> {
            let create_curve = |&class: &usize| {
                let points = report.curves[class].iter().map(|&point| project(point.into()));
                let last_point = project(OperatingPoint::from_all_rows(report, class));
                Curve {
                    points: first_point.into_iter().chain(points).chain([last_point]).collect(),
                    markers: Vec::from_iter(
                        OperatingPoint::from_decision_rule(report, class).map(project),
                    ),
                }
            };
            classes.iter().map(create_curve).collect()
        };
    if classes.iter().all(|&class| report.curves[class].is_empty()) {
        return Vec::new();
    }
    let roc = list_curves(Some((0.0, 0.0)), |point| (point.false_positive_rate, point.recall));
    let precision = list_curves(None, |point| (point.recall, point.precision));
    let lift = list_curves(None, |point| {
        (point.selected_fraction, point.recall / point.selected_fraction)
    });
    let max_lift = lift
        .iter()
        .take(SERIES_COLORS.len())
        .flat_map(|curve| &curve.points)
        .fold(1.0, |max, point| point.1.max(max));
    vec![
        render_curves(["false positive rate", "recall"], 1.0, Some([(0.0, 0.0), (1.0, 1.0)]), &roc),
        render_curves(["recall", "precision"], 1.0, None, &precision),
        render_curves(
            ["fraction of rows selected", "lift"],
            1.05 * max_lift,
            Some([(0.0, 1.0), (1.0, 1.0)]),
            &lift,
        ),
    ]
}

/// Renders the frequency of each coloured one of `classes` against its probability.
pub fn render_calibration_curves(report: &Report, classes: &[usize]) -> String {
    /// A bin with fewer rows is mostly noise.
    const MIN_ROW_COUNT: f64 = 5.0;
    let create_curve = |&class: &usize| {
        let bins = report.class_reliability[class]
            .iter()
            .filter(|bin| bin.share * report.rows as f64 >= MIN_ROW_COUNT);
        let points: Vec<_> = bins.map(|bin| (bin.probability, bin.frequency)).collect();
        Curve { markers: points.clone(), points }
    };
    let curves: Vec<_> = classes.iter().take(SERIES_COLORS.len()).map(create_curve).collect();
    render_curves(
        ["probability of the class", "frequency of the class"],
        1.0,
        Some([(0.0, 0.0), (1.0, 1.0)]),
        &curves,
    )
}

struct Curve {
    points: Vec<Point>,
    markers: Vec<Point>,
}

fn render_curves(
    axis_names: [&str; 2],
    y_max: f64,
    reference_line: Option<[Point; 2]>,
    curves: &[Curve],
) -> String {
    render_svg((330, 320), |canvas| {
        let mut chart = build_chart(canvas, 0.0..1.0, 0.0..y_max)?;
        configure_axes(&mut chart.configure_mesh(), axis_names).draw()?;
        chart.draw_series(DashedLineSeries::new(
            reference_line.into_iter().flatten(),
            4,
            4,
            NEUTRAL_COLOR.into(),
        ))?;
        for (index, Curve { points, markers }) in curves.iter().enumerate().rev() {
            let color = SERIES_COLORS.get(index);
            let style = color.map_or(NEUTRAL_COLOR.mix(0.25).into(), |color| color.stroke_width(2));
            chart.draw_series(LineSeries::new(points.iter().copied(), style))?;
            if let Some(color) = color {
                chart.draw_series(
                    markers.iter().map(|&point| Circle::new(point, 4, color.filled())),
                )?;
            }
        }
        Ok(())
    })
}
