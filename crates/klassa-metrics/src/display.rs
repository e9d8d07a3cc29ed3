//! Formatting a report as terminal text.

use std::fmt::{self, Display, Formatter, Write};

use crate::{
    decision_rule::DecisionRule,
    report::Report,
    text_table::{TextRow, measure_column_widths, write_table},
};

/// The maximum class count for which the confusion matrix is narrow enough to print.
const MAX_MATRIX_CLASS_COUNT: usize = 30;

/// The number of classes, and of confused pairs, listed above [`MAX_MATRIX_CLASS_COUNT`].
const TRUNCATED_LIST_LENGTH: usize = 15;

/// The matrix width above which column headings are class indices instead of class names.
const MAX_LINE_WIDTH: usize = 100;

/// Displays untrusted text with control characters and bidirectional overrides escaped, which
/// prevents terminal escape injection.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let is_bidi_control =
                matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || is_bidi_control {
                character.escape_default().fmt(f)
            } else {
                f.write_char(character)
            }
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let class_names: Vec<_> =
            self.classes.iter().map(|class| Printable(class).to_string()).collect();
        self.write_class_metrics(f, &class_names)?;
        f.write_str("\n\n")?;
        self.write_overall_metrics(f)?;
        f.write_str("\n\n")?;
        if class_names.len() > MAX_MATRIX_CLASS_COUNT {
            self.write_confused_pairs(f, &class_names)
        } else {
            self.write_confusion_matrix(f, &class_names)
        }
    }
}

impl Report {
    fn write_class_metrics(&self, f: &mut Formatter<'_>, class_names: &[String]) -> fmt::Result {
        let class_count = class_names.len();
        let mut class_indices: Vec<_> = (0..class_count).collect();
        if class_count > MAX_MATRIX_CLASS_COUNT {
            let get_recall = |class: usize| self.class_accuracy[class].unwrap_or(f64::INFINITY);
            class_indices.sort_by(|&left, &right| get_recall(left).total_cmp(&get_recall(right)));
            class_indices.truncate(TRUNCATED_LIST_LENGTH);
            writeln!(f, "The {TRUNCATED_LIST_LENGTH} least accurate of {class_count} classes")?;
        }
        let headings = ["class", "rows", "accuracy (recall)", "precision", "F1", "AUC"];
        let mut table = vec![headings.map(String::from).into()];
        for class in class_indices {
            let mut row = vec![class_names[class].clone(), self.format_count(self.support[class])];
            let metrics = [&self.class_accuracy, &self.precision, &self.f1, &self.auc];
            row.extend(
                metrics
                    .map(|scores| scores[class].map_or("-".into(), |score| format!("{score:.4}"))),
            );
            table.push(row);
        }
        write_table(f, &table)
    }

    fn write_overall_metrics(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [lower_bound, upper_bound] = self.accuracy_interval;
        write!(f, "{:17}  {:.4}", "accuracy", self.accuracy)?;
        write!(f, "  (95% interval {lower_bound:.4} to {upper_bound:.4})")?;
        let metrics = [
            ("majority baseline", self.baseline_accuracy),
            ("balanced accuracy", self.balanced_accuracy),
            ("macro F1", self.macro_f1),
            ("Matthews", self.mcc),
            ("kappa", self.kappa),
            ("log-loss", self.log_loss),
            ("Brier", self.brier),
            ("calibration error", self.calibration_error),
        ];
        for (name, value) in
            metrics.into_iter().chain(self.mean_cost.map(|cost| ("mean cost", cost)))
        {
            write!(f, "\n{name:17}  {value:.4}")?;
        }
        match self.decision_rule {
            Some(DecisionRule::MostProbable) => Ok(()),
            _ => write!(f, "\n{:17}  {}", "decision rule", self.describe_decision_rule()),
        }
    }

    fn write_confused_pairs(&self, f: &mut Formatter<'_>, class_names: &[String]) -> fmt::Result {
        let mut table = vec![["most confused: true", "predicted", "rows"].map(String::from).into()];
        let pairs = self.confusion.most_confused().into_iter().take(TRUNCATED_LIST_LENGTH);
        for (true_class, predicted_class, count) in pairs {
            table.push(vec![
                class_names[true_class].clone(),
                class_names[predicted_class].clone(),
                self.format_count(count),
            ]);
        }
        write_table(f, &table)
    }

    fn write_confusion_matrix(&self, f: &mut Formatter<'_>, class_names: &[String]) -> fmt::Result {
        let mut table =
            self.format_matrix(class_names.iter().map(|name| (name.clone(), name.clone())));
        let measure_width = |table: &Vec<TextRow>| -> usize {
            measure_column_widths(table).iter().map(|width| width + 2).sum()
        };
        if measure_width(&table) > MAX_LINE_WIDTH {
            let indexed_headings = (class_names.iter().enumerate())
                .map(|(index, name)| (format!("#{index} {name}"), format!("#{index}")));
            table =
                std::cmp::min_by_key(table, self.format_matrix(indexed_headings), measure_width);
        }
        write_table(f, &table)
    }

    /// Formats a row count, or a weight sum with enough decimals to resolve the mean row weight.
    fn format_count(&self, count: f64) -> String {
        let mean_weight = self.support.iter().sum::<f64>() / self.rows as f64;
        let precision = if count.fract() == 0.0 { 0.0 } else { 2.0 - mean_weight.log10().floor() };
        format!("{count:.0$}", precision.clamp(0.0, 12.0) as usize)
    }

    /// Formats the confusion matrix. `headings` yields (row heading, column heading) per class.
    fn format_matrix(&self, headings: impl Iterator<Item = (String, String)>) -> Vec<TextRow> {
        let mut table = vec![vec![String::from("true \\ predicted")]];
        for ((row_heading, column_heading), counts) in headings.zip(self.confusion.iter_rows()) {
            let cells = counts.iter().map(|&count| self.format_count(count));
            table[0].push(column_heading);
            table.push([row_heading].into_iter().chain(cells).collect());
        }
        table
    }
}
