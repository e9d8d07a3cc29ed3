//! The template context of the curves, the threshold tables and the diagnostics.

use klassa_metrics::Report;
use minijinja::{Value, context};

use super::{
    class_curves::{render_calibration_curves, render_ranking_curves, select_classes},
    effect_chart::{render_effect, select_affected_classes},
    operating_point::build_threshold_rows,
    svg::SERIES_COLORS,
    text::escape_controls,
};
use crate::{
    evaluation::{Diagnostics, WeakSegment},
    explanation::Effect,
};

pub fn build_findings_context(report: &Report, diagnostics: Option<&Diagnostics>) -> Value {
    let classes = select_classes(report);
    let build_threshold_table = |&class: &usize| context! { name => escape_controls(&report.classes[class]), rows => build_threshold_rows(report, class) };
    let build_segment_context = |segment: &WeakSegment| {
        context! {
            column_name => escape_controls(&segment.column),
            name => escape_controls(&segment.segment),
            class_name => segment.class.map(|class| escape_controls(&report.classes[class])),
            row_count => segment.within.rows,
            accuracy => segment.within.accuracy,
            interval => segment.within.interval,
            overall_accuracy => segment.overall_accuracy,
        }
    };
    let build_effect_context = |effect: &Effect| {
        let classes = if effect.probabilities[0].len() == 2 {
            classes.clone()
        } else {
            select_affected_classes(effect)
        };
        context! {
            column_name => escape_controls(&effect.column),
            legend => build_legend(report, &classes),
            chart => Value::from_safe_string(render_effect(effect, &classes)),
        }
    };
    context! {
        legend => build_legend(report, &classes),
        ranking_curves => render_ranking_curves(report, &classes).into_iter().map(Value::from_safe_string).collect::<Vec<_>>(),
        calibration_curves => Value::from_safe_string(render_calibration_curves(report, &classes)),
        threshold_tables => classes.iter().map(build_threshold_table).collect::<Vec<_>>(),
        has_diagnostics => diagnostics.is_some(),
        weak_segments => diagnostics.iter().flat_map(|found| &found.weak_segments).map(build_segment_context).collect::<Vec<_>>(),
        effects => diagnostics.iter().flat_map(|found| &found.effects).map(build_effect_context).collect::<Vec<_>>(),
    }
}

/// Pairs the names of the first `classes` with their CSS colours.
fn build_legend(report: &Report, classes: &[usize]) -> Vec<[String; 2]> {
    let entries = classes.iter().zip(SERIES_COLORS);
    entries
        .map(|(&class, color)| {
            [
                escape_controls(&report.classes[class]),
                format!("rgb({}, {}, {})", color.0, color.1, color.2),
            ]
        })
        .collect()
}
