//! Fits a [`TargetEncoding`], and the cross-fitted inputs that training uses in its place.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    comparison::Comparison,
    comparison_selection::select_comparisons,
    count_table::CountTable,
    model::TargetEncoding,
    partition::{CrossFitting, Partition},
    table_selection::{KeyColumn, Selection, Tester},
    text_corpus::{TextSource, build_corpus},
    text_model::TextModel,
    text_training::{MAX_OUTPUT_COUNT, train_text_model},
};
use crate::{
    encoded_features::{InputOverrides, RowMajor},
    error::Result,
    huge_pages::allocate_zeros,
    parallel,
};

/// With more classes, a value's frequencies are too many and too noisy, and its embedding does better.
const MAX_COUNTED_CLASS_COUNT: usize = 15;

/// Returns the keys of a column in the given ascending rows.
type KeySource<'a> = dyn Fn(usize, &[usize]) -> Result<Vec<u32>> + Sync + 'a;

/// The columns that a target encoding can read, in input order.
pub(crate) struct TargetSources<'a> {
    pub key_columns: Vec<KeyColumn>,
    pub text_columns: Vec<usize>,
    pub read_keys: &'a KeySource<'a>,
    pub get_text: &'a TextSource<'a>,
}

/// The inputs of a [`TargetEncoding`] for the members that hold out one fold.
#[derive(Clone, Debug)]
struct FoldInputs {
    values: Arc<RowMajor<'static, f32>>,
    is_selected: Vec<bool>,
}

/// The inputs that training uses in place of those of a [`TargetEncoding`].
#[derive(Clone, Debug, Default)]
pub struct CrossFitted(Vec<FoldInputs>);

impl CrossFitted {
    /// Returns the inputs for the members that hold out `fold`, or `None` if there are no inputs.
    fn get_fold(&self, fold: usize) -> Option<&FoldInputs> {
        self.0.get(fold.checked_rem(self.0.len())?)
    }

    /// Returns the inputs of `fold`, as replacements for the inputs from `offset` on. They are zero for
    /// a row that was not fitted on.
    pub fn create_overrides(&self, fold: usize, offset: usize) -> Option<InputOverrides> {
        let inputs = self.get_fold(fold).filter(|inputs| inputs.values.column_count > 0)?;
        Some(InputOverrides { offset, values: inputs.values.clone() })
    }

    /// Iterates over the indices of the inputs that the training rows of `fold` do not select, which
    /// its members must ignore.
    pub fn iter_unselected_inputs(&self, fold: usize) -> impl Iterator<Item = usize> {
        let flags = self.get_fold(fold).into_iter().flat_map(|inputs| &inputs.is_selected);
        flags.enumerate().filter(|(_, is_selected)| !**is_selected).map(|(index, _)| index)
    }
}

/// Fits a new encoding or, for a warm start, adds the new rows to `previous`.
pub(crate) fn fit_target_encoding(
    sources: &TargetSources<'_>,
    fitting: &CrossFitting<'_>,
    previous: Option<&TargetEncoding>,
) -> Result<(TargetEncoding, CrossFitted)> {
    if previous.is_none() && !fitting.selects_key_features && sources.text_columns.is_empty() {
        return Ok(Default::default());
    }
    let mut row_hashes: Vec<_> =
        fitting.row_indices.iter().map(|&row| fitting.row_hashes[row] as u32).collect();
    row_hashes.sort_unstable();
    row_hashes.dedup();
    let mut encoding =
        previous.map(|previous| previous.prepare_update(&row_hashes)).unwrap_or_default();
    let partition = Partition::new(fitting, |row| !encoding.contains_row(fitting.row_hashes[row]));
    let mut selections =
        vec![vec![true; partition.list_held_out_parts().len()]; encoding.tables.len()];
    let mut comparison_selections = Vec::new();
    if previous.is_none() {
        let output_count = if fitting.class_count == 2 { 1 } else { fitting.class_count };
        let (tables, comparisons) =
            select_key_features(sources, fitting, &partition, output_count)?;
        (encoding.comparisons, comparison_selections) = comparisons.into_iter().unzip();
        for Selection { columns, is_selected } in tables {
            encoding.tables.push(CountTable::new(columns, output_count));
            selections.push(is_selected);
        }
        encoding.text_model = (!sources.text_columns.is_empty()).then(|| {
            TextModel::new(sources.text_columns.clone(), output_count.min(MAX_OUTPUT_COUNT))
        });
    }
    if encoding.input_count() == 0 {
        return Ok(Default::default());
    }
    let mut writer = InputWriter::new(&partition, encoding.count_cross_fitted_inputs());
    writer.fit_tables(&mut encoding, sources, &selections, fitting.thread_count)?;
    writer.fit_text_model(&mut encoding, sources, fitting.thread_count);
    writer.append_comparison_flags(&comparison_selections);
    if writer.input_count > 0 {
        encoding.row_hashes.extend(row_hashes);
    }
    encoding.row_hashes.sort_unstable();
    encoding.row_hashes.dedup();
    Ok((encoding, writer.finish()))
}

impl TargetEncoding {
    /// Returns the encoding that the rows with `row_hashes` are added to. A label cannot be removed,
    /// so a row that it contains gets no inputs. If most of its rows recur, it starts empty instead.
    fn prepare_update(&self, row_hashes: &[u32]) -> Self {
        let recurring_count =
            row_hashes.iter().filter(|&&hash| self.contains_row(hash.into())).count();
        if 2 * recurring_count < self.row_hashes.len() {
            return self.clone();
        }
        let clear_table =
            |table: &CountTable| CountTable::new(table.columns.clone(), table.input_count() - 1);
        let clear_model =
            |model: &TextModel| TextModel::new(model.columns.clone(), model.output_count);
        Self {
            tables: self.tables.iter().map(clear_table).collect(),
            text_model: self.text_model.as_ref().map(clear_model),
            comparisons: self.comparisons.clone(),
            row_hashes: Vec::new(),
        }
    }
}

type SelectedFeatures = (Vec<Selection>, Vec<(Comparison, Vec<bool>)>);

fn select_key_features(
    sources: &TargetSources<'_>,
    fitting: &CrossFitting<'_>,
    partition: &Partition,
    output_count: usize,
) -> Result<SelectedFeatures> {
    if !fitting.selects_key_features || fitting.class_count > MAX_COUNTED_CLASS_COUNT {
        return Ok(Default::default());
    }
    let (columns, thread_count) = (&sources.key_columns, fitting.thread_count);
    let tester =
        Tester::new(partition, fitting.unit_keys, [columns.len(), output_count], thread_count);
    let rows: Vec<_> = tester.samples.iter().map(|sample| sample.row).collect();
    let columns = parallel::map(thread_count, columns.iter(), |&column| {
        Ok((column, (sources.read_keys)(column.index, &rows)?))
    });
    let columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
    Ok((tester.select_tables(&columns), select_comparisons(&tester, &columns)))
}

/// Collects the cross-fitted inputs for each held-out part.
struct InputWriter<'a> {
    partition: &'a Partition,
    input_count: usize,
    /// The values and the selection flags of [`FoldInputs`].
    folds: Vec<(Vec<f32>, Vec<bool>)>,
}

impl<'a> InputWriter<'a> {
    fn new(partition: &'a Partition, input_count: usize) -> Self {
        let create_fold =
            |_| (allocate_zeros(partition.row_count * input_count), vec![false; input_count]);
        let folds = partition.list_held_out_parts().into_iter().map(create_fold).collect();
        Self { partition, input_count, folds }
    }

    /// Writes the inputs at `input_indices`. `fold_values` has those of each sample for each fold,
    /// or none if the fold does not select them.
    fn write_inputs(&mut self, input_indices: &[usize], fold_values: Vec<Vec<f32>>) {
        for ((values, is_selected), sample_values) in self.folds.iter_mut().zip(fold_values) {
            input_indices.iter().for_each(|&index| is_selected[index] = !sample_values.is_empty());
            for (sample, inputs) in
                self.partition.samples.iter().zip(sample_values.chunks(input_indices.len()))
            {
                let row = &mut values[sample.row * self.input_count..];
                input_indices.iter().zip(inputs).for_each(|(&index, &input)| row[index] = input);
            }
        }
    }

    fn fit_tables(
        &mut self,
        encoding: &mut TargetEncoding,
        sources: &TargetSources<'_>,
        selections: &[Vec<bool>],
        thread_count: usize,
    ) -> Result<()> {
        let all_rows: Vec<_> = (0..self.partition.row_count).collect();
        let mut columns = encoding.list_key_columns();
        columns.retain(|column| encoding.tables.iter().any(|table| table.columns.contains(column)));
        let keys = parallel::map(thread_count, columns.into_iter(), |column| {
            Ok((column, (sources.read_keys)(column, &all_rows)?))
        });
        let keys: HashMap<_, _> = keys.into_iter().collect::<Result<_>>()?;
        let ranges: Vec<_> = encoding.iter_tables().map(|(_, range)| range).collect();
        let tables = encoding.tables.iter_mut().zip(selections);
        let results = parallel::map(thread_count, tables, |(table, is_selected)| {
            table.add_partition(self.partition, |column, row| keys[&column][row], is_selected)
        });
        for (range, fold_values) in ranges.into_iter().zip(results) {
            self.write_inputs(&Vec::from_iter(range), fold_values);
        }
        Ok(())
    }

    fn fit_text_model(
        &mut self,
        encoding: &mut TargetEncoding,
        sources: &TargetSources<'_>,
        thread_count: usize,
    ) {
        let starts: Vec<_> = encoding.iter_text_columns().map(|(_, range)| range.start).collect();
        let Some(model) = &mut encoding.text_model else { return };
        let documents =
            build_corpus(model, &self.partition.samples, sources.get_text, thread_count);
        let scores = train_text_model(model, self.partition, &documents, thread_count);
        for (output, fold_values) in scores.into_iter().enumerate() {
            self.write_inputs(
                &Vec::from_iter(starts.iter().map(|start| start + output)),
                fold_values,
            );
        }
    }

    /// `selections` tells, for each comparison, whether each fold selects it.
    fn append_comparison_flags(&mut self, selections: &[Vec<bool>]) {
        for (fold, (_, is_selected)) in self.folds.iter_mut().enumerate() {
            is_selected
                .extend(selections.iter().flat_map(|flags| [flags[fold]; Comparison::INPUT_COUNT]));
        }
    }

    fn finish(self) -> CrossFitted {
        let create_inputs = |(values, is_selected)| FoldInputs {
            values: RowMajor::new(values, self.input_count).into(),
            is_selected,
        };
        CrossFitted(self.folds.into_iter().map(create_inputs).collect())
    }
}
