//! The contribution of each column to the prediction for one row.

use std::collections::{BTreeMap, HashSet};

use klassa_data::{AsFeatures, Encoder};
use klassa_kernels::{EditedRows, InputEdit, RowOrigin};
use klassa_metrics::compute_log_odds;
use klassa_model::Model;
use serde::Serialize;

use super::shapley::Design;
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    inference::{ColumnInputs, EditableRow, EditableRows, OutputKind, add_anchor, list_columns},
};

/// The number of rows that one task explains.
const TASK_ROW_COUNT: usize = 8;

/// The columns that moved one row's logit furthest from that of the baseline row.
///
/// The logit is ln(p / (1 − p)) for the probability p of `class`. The values of `contributions` and
/// `remainder` sum to `logit` − `baseline_logit`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The index of the predicted class.
    pub class: usize,
    /// The logit of this row.
    pub logit: f64,
    /// The logit of the baseline row.
    pub baseline_logit: f64,
    /// By descending magnitude. A column that has the baseline's value is never listed.
    pub contributions: Vec<Contribution>,
    /// The sum of the contributions of all other columns.
    pub remainder: f64,
}

/// The Shapley value of one column. It is exact for up to 6 columns, and otherwise estimated.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Contribution {
    /// The column name or, without names, its index.
    pub column: String,
    /// Positive if the column's value favours the predicted class.
    pub value: f64,
}

/// A column whose value differs from the baseline's.
enum Player<'a> {
    Column(&'a ColumnInputs<'a>),
    /// A non-zero of a sparse row.
    Entry(usize, f32),
}

impl Player<'_> {
    fn get_column_index(&self) -> usize {
        match *self {
            Self::Column(column) => column.index,
            Self::Entry(index, _) => index,
        }
    }
}

/// What the tasks of one call share.
struct Explainer<'a> {
    encoder: &'a Encoder,
    /// Empty for sparse rows.
    columns: &'a [ColumnInputs<'a>],
    baseline: EditableRow<'a>,
}

impl<'a> Explainer<'a> {
    fn list_players(&self, row: EditableRow<'a>) -> Vec<Player<'a>> {
        let Some(tokens) = row.get_tokens() else {
            return self
                .columns
                .iter()
                .filter(|column| column.differs([self.baseline, row]))
                .map(Player::Column)
                .collect();
        };
        let mut sums = BTreeMap::new();
        tokens.iter().for_each(|&(index, value)| *sums.entry(index as usize).or_default() += value);
        sums.into_iter()
            .filter(|entry| entry.1 != 0.0)
            .map(|(index, value)| Player::Entry(index, value))
            .collect()
    }

    /// Appends the coalitions of `design` to `output`, whose anchor is the baseline.
    fn add_coalitions(
        &self,
        output: &mut EditedRows,
        row: EditableRow<'a>,
        players: &[Player<'a>],
        design: &Design,
    ) {
        let (mut changed_columns, has_key_features) =
            (HashSet::new(), self.encoder.target_encoding().iter_key_features().next().is_some());
        design.for_each_coalition(|is_extension, additions| {
            if !is_extension {
                changed_columns.clear();
            }
            for player in additions.iter().map(|&index| &players[index]) {
                match *player {
                    Player::Column(column) => {
                        column.add_edits(output, [self.baseline, row], |index| {
                            changed_columns.contains(&index)
                        })
                    }
                    Player::Entry(input, new_value) => {
                        output.add_edits([InputEdit { input, old_value: Some(0.0), new_value }])
                    }
                }
                changed_columns.extend(has_key_features.then(|| player.get_column_index()));
            }
            output.end_row(if is_extension { RowOrigin::Previous } else { RowOrigin::Anchor });
        });
    }
}

impl<M: Model> Classifier<M> {
    /// Returns the `count` most influential columns of each row, against a neutral baseline: every
    /// number at its training centre, every category unknown, and no evidence from text. For sparse
    /// rows and unscaled arrays, the baseline is a row of zeros.
    ///
    /// ```
    /// let x: Vec<_> = (0..90).map(|row| [f64::from(row % 5), f64::from(row % 2)]).collect();
    /// let y: Vec<_> = (0..90).map(|row| row % 2).collect();
    /// let model = klassa::Mlp::linear().learning_rate(0.1).fit(&x, &y)?;
    /// let explanation = &model.explain(&[[3.0, 1.0]], 1)?[0];
    /// assert_eq!((explanation.class, &*explanation.contributions[0].column), (1, "1"));
    /// # Ok::<(), klassa::Error>(())
    /// ```
    pub fn explain(
        &self,
        x: &(impl AsFeatures + ?Sized),
        count: usize,
    ) -> Result<Vec<Explanation>> {
        self.explain_rows(x, &EditableRows::from_neutral_row(&self.encoder), count)
    }

    /// Like [`Classifier::explain`], against the only row of the table or array `baseline`.
    pub fn explain_against(
        &self,
        x: &(impl AsFeatures + ?Sized),
        baseline: &(impl AsFeatures + ?Sized),
        count: usize,
    ) -> Result<Vec<Explanation>> {
        let baseline = baseline.as_features()?;
        if baseline.row_count() != 1 || baseline.is_sparse() || x.as_features()?.is_sparse() {
            return Err(Error::Settings(format!(
                "`baseline` must be one row, and neither it nor `x` may be sparse; got {} rows",
                baseline.row_count()
            )));
        }
        self.explain_rows(x, &EditableRows::new(&self.encoder, baseline, 1)?, count)
    }

    fn explain_rows(
        &self,
        x: &(impl AsFeatures + ?Sized),
        baseline: &EditableRows<'_>,
        count: usize,
    ) -> Result<Vec<Explanation>> {
        let (features, predictions) = (x.as_features()?, self.predictions(x)?);
        let (names, class_count) = (self.encoder.bind_features(&features)?, self.classes.len());
        let rows = EditableRows::new(&self.encoder, features.reborrow(), self.count_threads())?;
        let columns = if features.is_sparse() { Vec::new() } else { list_columns(&self.encoder) };
        let explainer =
            Explainer { encoder: &self.encoder, columns: &columns, baseline: baseline.get_row(0) };
        let classes: Vec<_> = predictions.indices().into_iter().enumerate().collect();

        let explain_task = |task: &[(usize, usize)]| {
            let mut coalitions = EditedRows::default();
            match features.is_sparse() {
                true => coalitions.end_row(RowOrigin::Empty),
                false => add_anchor(&mut coalitions, &self.encoder, explainer.baseline),
            }
            let add_row = |&(index, _): &(usize, usize)| {
                let players = explainer.list_players(rows.get_row(index));
                let design = Design::new(players.len());
                explainer.add_coalitions(&mut coalitions, rows.get_row(index), &players, &design);
                (players, design)
            };
            let games: Vec<_> = task.iter().map(add_row).collect();
            let logits = self.ensemble.compute_edited_outputs(
                &coalitions,
                self.encoder.column_counts(),
                OutputKind::Logits,
            )?;
            let mut coalition_logits = logits.chunks(class_count).skip(1);
            let create_explanation = |(&(index, class), (players, design)): (
                &(usize, usize),
                &(Vec<Player<'_>>, Design),
            )| {
                let baseline_logit = compute_log_odds(&logits[..class_count], class);
                let logit = compute_log_odds(
                    &predictions.logits[index * class_count..][..class_count],
                    class,
                );
                let mut log_odds =
                    coalition_logits.by_ref().map(|logits| compute_log_odds(logits, class));
                let mut values: Vec<_> = players
                    .iter()
                    .zip(design.compute_values([baseline_logit, logit], &mut log_odds))
                    .collect();
                values.sort_by(|left, right| right.1.abs().total_cmp(&left.1.abs()));
                let (listed, others) = values.split_at(count.min(values.len()));
                let contributions = listed.iter().map(|&(player, value)| Contribution {
                    column: names.format_column_name(player.get_column_index()),
                    value,
                });
                let remainder = others.iter().fold(0.0, |sum, (_, value)| sum + value);
                Explanation {
                    class,
                    logit,
                    baseline_logit,
                    contributions: contributions.collect(),
                    remainder,
                }
            };
            Ok(task.iter().zip(&games).map(create_explanation).collect::<Vec<_>>())
        };
        Ok(self.map_tasks(classes.chunks(TASK_ROW_COUNT), explain_task)?.concat())
    }
}
