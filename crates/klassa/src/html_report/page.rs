//! The page builder and its template context.

use klassa_metrics::{Mistake, Report};
use klassa_train::History;
use minijinja::{Environment, Value, context};

use super::{
    charts::{render_learning_curves, render_reliability_diagram},
    findings::build_findings_context,
    heat_map::render_heat_map,
    text::{escape_controls, truncate_text},
};
use crate::{
    evaluation::{Diagnostics, Importance},
    provenance::Provenance,
};

/// Maximum number of listed (true class, predicted class) pairs.
const MAX_CONFUSED_PAIR_COUNT: usize = 12;

/// Maximum number of cells shown for a misclassified row.
const MAX_CELL_COUNT: usize = 60;

/// Maximum number of characters shown for a cell or a column name.
const MAX_CELL_LENGTH: usize = 80;

/// A [`Report`] as a self-contained HTML page, without scripts or network requests.
///
/// ```
/// let (x, y) = ([[0.0], [1.0]], ["<b>", "plain"]);
/// let model = klassa::Mlp::linear().fit(&x, &y)?;
/// let html = klassa::Page::new("Two rows", &model.report(&x, &y)?).history(model.history()).to_html();
/// assert!(html.contains("&lt;b&gt;") && html.contains("<svg") && !html.contains("<b>"));
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Page<'a> {
    title: &'a str,
    report: &'a Report,
    history: Option<&'a History>,
    importance: &'a [Importance],
    diagnostics: Option<&'a Diagnostics>,
    provenance: Option<&'a Provenance>,
    warnings: Vec<String>,
    row_details: Vec<RowDetails>,
}

/// The source data of a misclassified row.
#[derive(Clone, Debug)]
struct RowDetails {
    row_index: usize,
    location: String,
    cells: Vec<(String, String)>,
}

impl<'a> Page<'a> {
    /// Creates a page for `report` with the heading `title`.
    pub fn new(title: &'a str, report: &'a Report) -> Self {
        Self {
            title,
            report,
            history: None,
            importance: &[],
            diagnostics: None,
            provenance: None,
            warnings: Vec::new(),
            row_details: Vec::new(),
        }
    }

    /// Adds the learning curves of `history`.
    pub fn history(self, history: &'a History) -> Self {
        Self { history: Some(history), ..self }
    }

    /// Adds a table of permutation importances.
    pub fn importance(self, importance: &'a [Importance]) -> Self {
        Self { importance, ..self }
    }

    /// Adds the weak segments and the effect curves, which must be those of the report's model.
    pub fn diagnostics(self, diagnostics: &'a Diagnostics) -> Self {
        Self { diagnostics: Some(diagnostics), ..self }
    }

    /// Adds the model's [provenance](crate::Classifier::provenance), if it has one.
    pub fn provenance(self, provenance: Option<&'a Provenance>) -> Self {
        Self { provenance, ..self }
    }

    /// Adds `warnings`, such as a fit's [notices](crate::Classifier::notices), below the headline figures.
    pub fn warnings(mut self, warnings: impl IntoIterator<Item = impl ToString>) -> Self {
        self.warnings
            .extend(warnings.into_iter().map(|warning| escape_controls(&warning.to_string())));
        self
    }

    /// Adds the source `location` and the (column name, value) `cells` of the misclassified row
    /// whose [`Mistake::row`] is `row_index`.
    pub fn row(
        mut self,
        row_index: usize,
        location: impl Into<String>,
        cells: Vec<(String, String)>,
    ) -> Self {
        self.row_details.push(RowDetails { row_index, location: location.into(), cells });
        self
    }

    /// Renders the page.
    pub fn to_html(&self) -> String {
        let mut environment = Environment::new();
        environment
            .add_filter("format_percent", |fraction: f64| format!("{:.1}%", 100.0 * fraction));
        environment.add_filter("format_metric", |metric: Option<f64>| {
            metric.map_or("–".into(), |metric| format!("{metric:.3}"))
        });
        environment.add_filter("format_count", |count: f64| {
            if count.fract() == 0.0 { count.to_string() } else { format!("{count:.3}") }
        });
        // The `.html` extension enables auto-escaping.
        environment
            .render_named_str("template.html", include_str!("template.html"), self.build_context())
            .expect("the context matches the template")
    }

    fn build_context(&self) -> Value {
        let report = self.report;
        // `plotters` escapes the text inside its SVG output, so the markup is safe.
        let learning_curves = (self.history.filter(|history| !history.epochs.is_empty()))
            .map(|history| render_learning_curves(history).map(Value::from_safe_string));
        let mistakes = report.mistakes.iter().map(|mistake| self.build_mistake_context(mistake));
        context! {
            title => escape_controls(self.title),
            row_count => report.rows,
            accuracy => report.accuracy,
            accuracy_interval => report.accuracy_interval,
            baseline_accuracy => report.baseline_accuracy,
            has_rare_class => report.has_rare_class(),
            balanced_metrics => [
                ("balanced accuracy", Some(report.balanced_accuracy)),
                ("macro F1", Some(report.macro_f1)),
                ("average precision", report.macro_average_precision),
            ],
            metrics => [("log-loss", report.log_loss), ("calibration error", report.calibration_error)],
            mean_cost => report.mean_cost,
            decision_rule => report.describe_decision_rule(),
            warnings => self.warnings.clone(),
            provenance => self.provenance.map(build_provenance_context),
            classes => self.build_class_contexts(),
            confused_pairs => self.build_confused_pair_contexts(),
            mistakes => mistakes.collect::<Vec<_>>(),
            importances => self.importance.iter().map(build_importance_context).collect::<Vec<_>>(),
            heat_map => Value::from_safe_string(render_heat_map(report)),
            reliability_diagram => Value::from_safe_string(render_reliability_diagram(report)),
            learning_curves,
            ..build_findings_context(report, self.diagnostics)
        }
    }

    /// Returns the per-class metrics by ascending accuracy. Classes without support are last.
    fn build_class_contexts(&self) -> Vec<Value> {
        let report = self.report;
        let get_accuracy = |class: usize| report.class_accuracy[class].unwrap_or(f64::INFINITY);
        let mut class_indices: Vec<_> = (0..report.classes.len()).collect();
        class_indices.sort_by(|&left, &right| get_accuracy(left).total_cmp(&get_accuracy(right)));
        let build_class_context = |class: usize| {
            context! {
                name => self.format_class_name(class),
                support => report.support[class],
                accuracy => report.class_accuracy[class],
                interval => report.class_accuracy_interval[class],
                precision => report.precision[class],
                f1 => report.f1[class],
                auc => report.auc[class],
                average_precision => report.average_precision[class],
                calibration_error => report.class_reliability.get(class).map(|bins| {
                    bins.iter().map(|bin| bin.share * (bin.probability - bin.frequency).abs()).sum::<f64>()
                }),
            }
        };
        class_indices.into_iter().map(build_class_context).collect()
    }

    fn build_confused_pair_contexts(&self) -> Vec<Value> {
        let build_pair_context = |(true_class, predicted_class, count): (usize, usize, f64)| {
            context! {
                true_class => self.format_class_name(true_class),
                predicted_class => self.format_class_name(predicted_class),
                count,
                class_fraction => count / self.report.support[true_class],
            }
        };
        let pairs = self.report.confusion.most_confused();
        pairs.into_iter().take(MAX_CONFUSED_PAIR_COUNT).map(build_pair_context).collect()
    }

    fn build_mistake_context(&self, mistake: &Mistake) -> Value {
        let details = self.row_details.iter().find(|details| details.row_index == mistake.row);
        let location = match details {
            Some(details) => escape_controls(&details.location),
            None => format!("row {}", mistake.row),
        };
        let cells = (details.iter().flat_map(|details| &details.cells).take(MAX_CELL_COUNT))
            .map(|(name, value)| [name, value].map(|text| truncate_text(text, MAX_CELL_LENGTH)));
        context! {
            location,
            true_class => self.format_class_name(mistake.truth),
            predicted_class => self.format_class_name(mistake.predicted),
            confidence => mistake.confidence,
            cells => cells.collect::<Vec<_>>(),
        }
    }

    fn format_class_name(&self, class_index: usize) -> String {
        escape_controls(&self.report.classes[class_index])
    }
}

fn build_provenance_context(provenance: &Provenance) -> Value {
    context! {
        version => escape_controls(&provenance.version),
        seed => provenance.seed,
        row_count => provenance.row_count,
        data_hash => escape_controls(&provenance.data_hash),
        has_class_weights => provenance.class_weights.is_some(),
    }
}

fn build_importance_context(importance: &Importance) -> Value {
    context! {
        column_name => escape_controls(&importance.column),
        accuracy_decrease => importance.accuracy_drop,
        log_loss_increase => importance.log_loss_rise,
    }
}
