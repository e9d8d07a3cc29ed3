//! Paired differences between the scores of two models on the same rows.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::{
    class_counts::Z_SCORE_95, display::Printable, error::Error, report::Report, tally::Tally,
    text_table::write_table,
};

/// The number of row groups of the jackknife, unless their confusion matrices would be too large.
const MAX_GROUP_COUNT: usize = 40;
const MIN_GROUP_COUNT: usize = 5;
/// The approximate maximum number of confusion cells in the tallies of one model.
const MAX_CELL_COUNT: usize = 1 << 23;

/// With this many rows of every class in each group, the groups are scored one by one.
const MIN_GROUP_CLASS_ROW_COUNT: f64 = 20.0;

type GetScore = fn(&Report) -> Option<f64>;

/// The name and the getter of each compared score, and whether a higher value is better.
const SCORES: [(&str, GetScore, bool); 11] = [
    ("accuracy", |report| Some(report.accuracy), true),
    ("balanced_accuracy", |report| Some(report.balanced_accuracy), true),
    ("macro_f1", |report| Some(report.macro_f1), true),
    ("mcc", |report| Some(report.mcc), true),
    ("kappa", |report| Some(report.kappa), true),
    ("macro_auc", |report| report.macro_auc, true),
    ("macro_average_precision", |report| report.macro_average_precision, true),
    ("log_loss", |report| Some(report.log_loss), false),
    ("brier", |report| Some(report.brier), false),
    ("calibration_error", |report| Some(report.calibration_error), false),
    ("mean_cost", |report| report.mean_cost, false),
];

/// One score of two models.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The name of the [`Report`] field, or of the class.
    pub name: String,
    /// The score of the first model.
    pub first: f64,
    /// The score of the second model.
    pub second: f64,
    /// `second` minus `first`.
    pub difference: f64,
    /// The 95% interval of `difference`. It is `None` if a single row group decides the score.
    pub interval: Option<[f64; 2]>,
    /// Whether the second model is better, if `interval` excludes 0.
    pub is_better: Option<bool>,
}

/// The differences between two models on the same rows. `Display` formats them as tables.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The number of scored rows.
    pub rows: usize,
    /// The overall scores that both models have.
    pub scores: Vec<Difference>,
    /// The accuracy of each class that has rows, from the largest loss to the largest gain.
    pub classes: Vec<Difference>,
}

/// A tally of each of two models for each of several groups of rows.
///
/// The intervals come from the spread of the groups' own scores or, if a class is too small for that,
/// from a jackknife that leaves out one group at a time from both models.
#[derive(Clone, Debug)]
pub struct PairedTallies(pub Vec<[Tally; 2]>);

impl PairedTallies {
    /// Copies the empty `tallies` of the two models for each group.
    pub fn new(tallies: [Tally; 2]) -> Self {
        let class_count = tallies[0].classes().len().max(tallies[1].classes().len());
        Self(vec![
            tallies;
            (MAX_CELL_COUNT / class_count.pow(2)).clamp(MIN_GROUP_COUNT, MAX_GROUP_COUNT)
        ])
    }

    /// Computes each model's report on the groups whose index satisfies `is_included`.
    fn merge_reports(&self, is_included: impl Fn(usize) -> bool) -> Result<[Report; 2], Error> {
        let compute_report = |model_index: usize| {
            let groups = (0..self.0.len()).filter(|&index| is_included(index));
            let mut tallies = groups.map(|index| &self.0[index][model_index]);
            let mut total = tallies.next().ok_or(Error::Empty)?.clone();
            tallies.try_for_each(|tally| total.merge(tally))?;
            total.report()
        };
        Ok([compute_report(0)?, compute_report(1)?])
    }

    /// Computes the differences, and each model's report. Returns an error if no row has a positive weight.
    pub fn compare(&self) -> Result<(Comparison, [Report; 2]), Error> {
        let (reports, group_count) = (self.merge_reports(|_| true)?, self.0.len() as f64);
        let support = reports[0].support.iter().filter(|&&weight| weight > 0.0);
        let min_row_count = support.clone().fold(f64::INFINITY, |min, &weight| min.min(weight))
            / support.sum::<f64>()
            * reports[0].rows as f64;
        let is_jackknife = min_row_count < MIN_GROUP_CLASS_ROW_COUNT * group_count;
        // Leaving out a group moves a score by 1 / (group count - 1) of that group's own deviation.
        let scale = if is_jackknife { group_count - 1.0 } else { 1.0 };
        let classes = &reports[0].classes;
        let has_same_rule = reports[0].decision_rule == reports[1].decision_rule;
        let list_values = |reports: &[Report; 2]| -> Vec<_> {
            let read_pair = |get_score: &dyn Fn(&Report) -> Option<f64>| {
                let [first, second] = reports
                    .each_ref()
                    .map(|report| get_score(report).filter(|score| score.is_finite()));
                Some([first?, second?])
            };
            // Mean costs are comparable only under one cost matrix.
            let scores = SCORES.iter().map(|(name, get_score, _)| {
                read_pair(get_score).filter(|_| *name != "mean_cost" || has_same_rule)
            });
            let accuracies = classes
                .iter()
                .enumerate()
                .map(|(index, name)| read_pair(&|report| get_class_accuracy(report, index, name)));
            scores.chain(accuracies).collect()
        };
        let replicates: Vec<_> = (0..self.0.len())
            .map(|index| {
                Some(list_values(
                    &self.merge_reports(|group| (group == index) != is_jackknife).ok()?,
                ))
            })
            .collect();
        let names = (SCORES.iter().map(|&(name, _, is_higher_better)| (name, is_higher_better)))
            .chain(classes.iter().map(|class| (class.as_str(), true)));
        let mut differences = list_values(&reports).into_iter().zip(names).enumerate().map(
            |(index, (pair, score))| {
                let replicates = replicates.iter().map(|values| {
                    values.as_ref()?[index].map(|[first, second]| scale * (second - first))
                });
                Some(Difference::new(score, pair?, replicates.collect()))
            },
        );
        let scores = differences.by_ref().take(SCORES.len()).flatten().collect();
        let mut classes: Vec<_> = differences.flatten().collect();
        classes.sort_by(|left, right| left.difference.total_cmp(&right.difference));
        Ok((Comparison { rows: reports[0].rows, scores, classes }, reports))
    }
}

/// Returns the accuracy of the class `name`, whose index in `report` is probably `index`.
fn get_class_accuracy(report: &Report, index: usize, name: &String) -> Option<f64> {
    let index = match report.classes.get(index) == Some(name) {
        true => index,
        false => report.classes.iter().position(|class| class == name)?,
    };
    report.class_accuracy[index]
}

impl Difference {
    fn new(
        (name, is_higher_better): (&str, bool),
        [first, second]: [f64; 2],
        replicates: Option<Vec<f64>>,
    ) -> Self {
        let difference = second - first;
        let interval = replicates.map(|values| {
            let count = values.len() as f64;
            let mean = values.iter().sum::<f64>() / count;
            let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
                / (count * (count - 1.0));
            let half_width = approximate_t_quantile(count - 1.0) * variance.sqrt();
            [difference - half_width, difference + half_width]
        });
        let is_significant = interval.is_some_and(|[lower, upper]| lower > 0.0 || upper < 0.0);
        let is_better = is_significant.then_some((difference > 0.0) == is_higher_better);
        Self { name: name.into(), first, second, difference, interval, is_better }
    }

    fn format_cells(&self, verdicts: [&str; 2]) -> Vec<String> {
        vec![
            Printable(&self.name).to_string(),
            format!("{:.4}", self.first),
            format!("{:.4}", self.second),
            format!("{:+.4}", self.difference),
            self.interval
                .map_or("-".into(), |[lower, upper]| format!("{lower:+.4} to {upper:+.4}")),
            self.is_better.map_or("-", |is_better| verdicts[usize::from(is_better)]).into(),
        ]
    }
}

/// Returns the 97.5th percentile of Student's t, within 2% for 4 or more `degrees_of_freedom`.
fn approximate_t_quantile(degrees_of_freedom: f64) -> f64 {
    let z = Z_SCORE_95;
    z + (z.powi(3) + z) / (4.0 * degrees_of_freedom)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * degrees_of_freedom.powi(2))
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        /// With more classes, only those that gained or lost are listed.
        const MAX_LISTED_CLASS_COUNT: usize = 30;
        let format_headings = |first: &str| {
            Vec::from([first, "A", "B", "B - A", "95% interval", "B"].map(String::from))
        };
        let scores = self.scores.iter().map(|score| score.format_cells(["worse", "better"]));
        write_table(f, &[format_headings("score")].into_iter().chain(scores).collect::<Vec<_>>())?;
        f.write_str("\n\n")?;
        let is_listed = |class: &&Difference| {
            self.classes.len() <= MAX_LISTED_CLASS_COUNT || class.is_better.is_some()
        };
        let classes = self
            .classes
            .iter()
            .filter(is_listed)
            .map(|class| class.format_cells(["lost", "gained"]));
        write_table(
            f,
            &[format_headings("accuracy of class")].into_iter().chain(classes).collect::<Vec<_>>(),
        )
    }
}
