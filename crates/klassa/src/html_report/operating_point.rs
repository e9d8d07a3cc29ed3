//! The outcome of one way of selecting the rows of a class, and the table of such outcomes.

use klassa_metrics::{CurvePoint, Report};
use minijinja::{Value, context};

/// The rates of one class when some set of rows is predicted to have it.
#[derive(Clone, Copy)]
pub struct OperatingPoint {
    pub recall: f64,
    pub precision: f64,
    pub false_positive_rate: f64,
    pub selected_fraction: f64,
}

impl From<CurvePoint> for OperatingPoint {
    fn from(
        CurvePoint { recall, precision, false_positive_rate, selected_fraction, .. }: CurvePoint,
    ) -> Self {
        Self { recall, precision, false_positive_rate, selected_fraction }
    }
}

impl OperatingPoint {
    /// `selected_fraction` of all rows are selected, and `correct_fraction` of all rows rightly so.
    fn new(report: &Report, class: usize, selected_fraction: f64, correct_fraction: f64) -> Self {
        let class_fraction = get_class_fraction(report, class);
        Self {
            recall: correct_fraction / class_fraction,
            precision: correct_fraction / selected_fraction,
            false_positive_rate: (selected_fraction - correct_fraction)
                / (1.0 - class_fraction).max(f64::MIN_POSITIVE),
            selected_fraction,
        }
    }

    pub fn from_all_rows(report: &Report, class: usize) -> Self {
        Self::new(report, class, 1.0, get_class_fraction(report, class))
    }

    /// Returns the point of the report's own predictions, unless `class` is never predicted.
    pub fn from_decision_rule(report: &Report, class: usize) -> Option<Self> {
        let total_weight: f64 = report.support.iter().sum();
        let selected_weight: f64 =
            (0..report.classes.len()).map(|row| report.confusion.row(row)[class]).sum();
        let correct_weight = report.confusion.row(class)[class];
        (selected_weight > 0.0).then(|| {
            Self::new(report, class, selected_weight / total_weight, correct_weight / total_weight)
        })
    }

    fn build_context(self, threshold: Option<f64>, extra: Value) -> Value {
        let Self { recall, precision, false_positive_rate, selected_fraction } = self;
        let f1 = if recall > 0.0 { 2.0 / (1.0 / recall + 1.0 / precision) } else { 0.0 };
        context! { threshold, recall, precision, f1, false_positive_rate, selected_fraction, ..extra }
    }
}

fn get_class_fraction(report: &Report, class: usize) -> f64 {
    report.support[class] / report.support.iter().sum::<f64>()
}

/// Returns a row for each probability bin of `class` and one for the decision rule, by descending threshold.
pub fn build_threshold_rows(report: &Report, class: usize) -> Vec<Value> {
    let (mut rows, mut selected_fraction, mut correct_fraction) = (Vec::new(), 0.0, 0.0);
    for bin in report.class_reliability[class].iter().rev() {
        selected_fraction += bin.share;
        correct_fraction += bin.share * bin.frequency;
        let calibration = context! { probability => bin.probability, frequency => bin.frequency };
        let point = OperatingPoint::new(report, class, selected_fraction, correct_fraction);
        rows.push((selected_fraction, point.build_context(Some(bin.threshold), calibration)));
    }
    if let Some(point) = OperatingPoint::from_decision_rule(report, class) {
        let threshold = report
            .decision_rule
            .as_ref()
            .and_then(|rule| rule.find_threshold(class, report.class_reliability.len()));
        let index = rows.partition_point(|row| row.0 <= point.selected_fraction + 1e-9);
        rows.insert(
            index,
            (point.selected_fraction, point.build_context(threshold, context! { is_rule => true })),
        );
    }
    rows.into_iter().map(|(_, row)| row).collect()
}
