//! Partial dependence: the mean prediction as one column takes each of several values.

use std::collections::HashMap;

use klassa_data::{AsFeatures, Coding, SegmentLimits, Segments, format_value};
use klassa_kernels::{EditedRows, RowOrigin};
use klassa_model::Model;
use serde::Serialize;

use crate::{
    classifier::Classifier,
    error::Result,
    inference::{ColumnInputs, EditableRows, add_anchor, list_columns},
};

/// The maximum number of rows that an effect is averaged over.
const MAX_ROW_COUNT: usize = 300;
/// The maximum number of rows × columns whose changes select the main columns.
const MAX_SCREENING_COUNT: usize = 30_000;
const GRID_LIMITS: SegmentLimits =
    SegmentLimits { category_count: 12, number_count: 12, range_count: 16 };

/// The mean probabilities of a sample of rows when one column is set to each of several values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effect {
    /// The column name or, without names, its index.
    pub column: String,
    /// Whether `values` are ascending quantiles. Otherwise they are the most frequent categories.
    pub is_numeric: bool,
    /// The values, as text.
    pub values: Vec<String>,
    /// For each of `values`, the mean probability of each class.
    pub probabilities: Vec<Vec<f64>>,
}

impl<M: Model> Classifier<M> {
    /// Returns the effects of the `count` columns that change the probabilities of the rows `x` most.
    /// Text columns and sparse rows have none.
    pub fn compute_effects(
        &self,
        x: &(impl AsFeatures + ?Sized),
        count: usize,
    ) -> Result<Vec<Effect>> {
        let features = x.as_features()?;
        if features.is_sparse() || features.row_count() == 0 {
            return Ok(Vec::new());
        }
        let (reader, all_rows) =
            (self.encoder.bind_features(&features)?, Vec::from_iter(0..features.row_count()));
        let rows = EditableRows::new(&self.encoder, features.reborrow(), self.count_threads())?;
        let get_coding = |column: &ColumnInputs<'_>| {
            self.columns().get(column.index).map(|column| &column.coding)
        };
        let mut columns = list_columns(&self.encoder);
        columns.retain(|column| !get_coding(column).is_some_and(Coding::is_text));

        let compute_effect = |column: &ColumnInputs<'_>| {
            let (coding, values) =
                (get_coding(column), reader.read_values(column.index, &all_rows)?);
            let donors = select_donors(&Segments::new(coding, &values, GRID_LIMITS), &values);
            let mut edited_rows = EditedRows::default();
            let sample = all_rows.iter().step_by(all_rows.len().div_ceil(MAX_ROW_COUNT));
            for &row in sample.clone() {
                add_anchor(&mut edited_rows, &self.encoder, rows.get_row(row));
                for &donor in &donors {
                    add_replaced_row(&mut edited_rows, &rows, column, [row, donor]);
                }
            }
            let outputs = self.compute_edited_probabilities(&edited_rows)?;
            let mut means = vec![vec![0.0; self.classes.len()]; 1 + donors.len()];
            for (index, probabilities) in outputs.chunks(self.classes.len()).enumerate() {
                let terms = means[index % (1 + donors.len())].iter_mut().zip(probabilities);
                terms.for_each(|(mean, &probability)| {
                    *mean += f64::from(probability) / sample.len() as f64
                });
            }
            Ok(Effect {
                column: reader.format_column_name(column.index),
                is_numeric: coding.is_none_or(|coding| coding.get_levels().is_none()),
                values: donors.iter().map(|&donor| format_value(coding, values[donor])).collect(),
                probabilities: means.split_off(1),
            })
        };
        let main_columns = self
            .rank_columns(&rows, &columns)?
            .into_iter()
            .take(count)
            .map(|index| &columns[index]);
        let mut effects = self.map_tasks(main_columns, compute_effect)?;
        effects.retain(|effect| effect.values.len() > 1);
        Ok(effects)
    }

    /// Returns the indices of `columns`, by the descending change in probability that another row's value causes.
    fn rank_columns(
        &self,
        rows: &EditableRows<'_>,
        columns: &[ColumnInputs<'_>],
    ) -> Result<Vec<usize>> {
        let (row_count, class_count) = (rows.features.row_count(), self.classes.len());
        let sample_count = (MAX_SCREENING_COUNT / columns.len().max(1)).clamp(10, MAX_ROW_COUNT);
        let measure_changes = |row: usize| {
            let donor = (klassa_data::mix_hash(0, row as u64) % row_count as u64) as usize;
            let mut edited_rows = EditedRows::default();
            add_anchor(&mut edited_rows, &self.encoder, rows.get_row(row));
            for column in columns {
                add_replaced_row(&mut edited_rows, rows, column, [row, donor]);
            }
            let outputs = self.compute_edited_probabilities(&edited_rows)?;
            let measure_change = |changed: &[f32]| {
                changed.iter().zip(&outputs).map(|(new, old)| (new - old).abs()).sum::<f32>()
            };
            Ok(outputs.chunks(class_count).skip(1).map(measure_change).collect::<Vec<_>>())
        };
        let changes = self
            .map_tasks((0..row_count).step_by(row_count.div_ceil(sample_count)), measure_changes)?;
        let totals: Vec<f32> =
            (0..columns.len()).map(|index| changes.iter().map(|row| row[index]).sum()).collect();
        let mut indices = Vec::from_iter(0..columns.len());
        indices.sort_by(|&left, &right| totals[right].total_cmp(&totals[left]));
        Ok(indices)
    }
}

/// Appends the anchor `row` with the value that `column` has in `donor`.
fn add_replaced_row(
    output: &mut EditedRows,
    rows: &EditableRows<'_>,
    column: &ColumnInputs<'_>,
    [row, donor]: [usize; 2],
) {
    column.add_edits(output, [rows.get_row(row), rows.get_row(donor)], |_| false);
    output.end_row(RowOrigin::Anchor);
}

/// Returns the row with the median of `values` in each segment, except those of other and missing values.
fn select_donors(segments: &Segments, values: &[f64]) -> Vec<usize> {
    let mut rows_by_segment = HashMap::<_, Vec<_>>::new();
    (0..values.len()).for_each(|row| {
        rows_by_segment.entry(segments.find_segment(values[row])).or_default().push(row)
    });
    let select_median = |mut rows: Vec<usize>| {
        rows.sort_by(|&left, &right| values[left].total_cmp(&values[right]));
        rows[rows.len() / 2]
    };
    (0..segments.names.len() - 2)
        .filter_map(|segment| rows_by_segment.remove(&segment))
        .map(select_median)
        .collect()
}
