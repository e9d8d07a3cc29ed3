//! Reading a training file: whole if it fits in the memory budget, and otherwise in passes.

use klassa_data::{
    AsFeatures, Chunk, DataFile, Dataset, DateOrder, Encoder, EncodingMode, LevelCounts, Schema,
    Table, TableEvidence, TableStatistics, TrainingRows, Vocabulary,
};

use super::{
    labels::select_weighted_rows,
    row_analysis::infer_date_order,
    shard_plan::{PartitionSummary, ShardPlan},
};
use crate::{error::Result, settings::Mlp};

/// Fraction of the memory budget for the parsed cells of the file, or of its sample.
const CELL_MEMORY_FRACTION: f64 = 0.3;

/// Fraction of the memory budget for the encoded rows of a file that is not streamed, and for the
/// vectors of the text.
const ENCODED_MEMORY_FRACTION: f64 = 0.45;

/// Fraction of the memory budget for the loaded shards of all members. The validation set has an
/// equal allowance.
const SHARD_MEMORY_FRACTION: f64 = 0.08;

/// Fraction of the memory budget for the parsed cells of a validation file.
const VALIDATION_MEMORY_FRACTION: f64 = 0.1;

/// Adjusts each chunk before it is used: zeroes the weights of excluded rows, or adds split keys.
pub(crate) type RowFilter<'a> = dyn Fn(&mut Dataset<Chunk>) -> Result<()> + Sync + 'a;

/// A file whose rows are read again for each pass.
#[derive(Clone, Copy)]
pub(crate) struct StreamedFile<'a> {
    source: RowSource<'a>,
    pub row_count: usize,
    pub(super) shard_byte_budget: usize,
    /// The memory for fitting the text model.
    pub(super) corpus_byte_budget: usize,
    filter: Option<&'a RowFilter<'a>>,
    /// The order of day and month in the sample's time column. A single chunk may not show it.
    date_order: Option<DateOrder>,
}

#[derive(Clone, Copy)]
enum RowSource<'a> {
    File(&'a DataFile),
    Partitions(&'a dyn RemoteRows),
}

/// The passes over a table whose partitions are in other processes.
pub(crate) trait RemoteRows: Sync {
    /// Merges [`collect_evidence`] of every partition.
    fn collect_evidence(&self, row_count: usize) -> Result<TableEvidence>;

    /// Merges [`collect_statistics`] of every partition.
    fn collect_statistics(&self, schema: &Schema, classes: &Vocabulary) -> Result<TableStatistics>;

    /// Encodes every partition, and keeps it for training.
    fn encode_partitions(&self, plan: ShardPlan) -> Result<Vec<PartitionSummary>>;

    /// Divides `shard_count` shards into rounds. Each of `member_count` members trains on the shards
    /// of a round at once.
    fn list_rounds(&self, shard_count: usize, member_count: usize) -> Vec<Vec<usize>>;
}

fn get_byte_budget(settings: &Mlp, fraction: f64) -> usize {
    (fraction * 1e6 * settings.memory as f64) as usize
}

/// Reads `file` within the `memory` setting. Returns all its rows, or else a sample and the
/// [`StreamedFile`] to train on.
pub(crate) fn sample_file<'a>(
    settings: &Mlp,
    file: &'a DataFile,
    is_default_model: bool,
) -> Result<(Dataset<Chunk>, Option<StreamedFile<'a>>)> {
    let sample = file.sample(get_byte_budget(settings, CELL_MEMORY_FRACTION))?;
    let (row_count, mode) =
        (sample.total_row_count, settings.resolve_encoding_mode(is_default_model));
    // One-hot encoded rows can be far larger than their cells.
    let max_row_size = get_byte_budget(settings, ENCODED_MEMORY_FRACTION) / row_count.max(1);
    let is_streamed =
        sample.data.x.rows() < row_count || exceeds_row_size(&sample.data, mode, max_row_size)?;
    let streamed_file = StreamedFile::new(settings, RowSource::File(file), row_count);
    let time_column = file.get_time_column().filter(|_| is_streamed);
    let tables = [sample.data.x.table(), sample.data.ignored.as_ref()];
    let date_order = time_column.and_then(|name| infer_date_order(tables, name));
    Ok((sample.data, is_streamed.then_some(StreamedFile { date_order, ..streamed_file })))
}

/// Reads all rows of a validation file, or a uniform sample that fits in the `memory` setting.
pub(crate) fn sample_validation_file(settings: &Mlp, file: &DataFile) -> Result<Dataset<Chunk>> {
    Ok(file.sample(get_byte_budget(settings, VALIDATION_MEMORY_FRACTION))?.data)
}

/// Estimates whether an encoded row of `data` has more than `max_byte_count` bytes.
fn exceeds_row_size(
    data: &Dataset<Chunk>,
    mode: EncodingMode,
    max_byte_count: usize,
) -> Result<bool> {
    /// The rows that a trial encoder is fitted on.
    const TRIAL_ROW_COUNT: usize = 10_000;
    let features = data.x.as_features()?;
    if let Some(sparsity) = features.compute_sparse_statistics() {
        return Ok(8 * sparsity.nonzero_count + 8 > max_byte_count);
    }
    let corpus_byte_count = Encoder::get_max_corpus_bytes(&features);
    if 4 * features.column_count() * mode.get_max_input_count() + corpus_byte_count
        <= max_byte_count
    {
        return Ok(false);
    }
    let indices: Vec<_> =
        (0..data.x.rows()).step_by(data.x.rows().div_ceil(TRIAL_ROW_COUNT).max(1)).collect();
    let rows = TrainingRows { indices: &indices, labels: data.y.indices(), weights: None };
    // The fit itself reports any error, which the omitted rows may also resolve.
    Ok(Encoder::fit(&features, rows, mode, 1).is_ok_and(|encoder| {
        4 * encoder.input_count() + encoder.estimate_corpus_bytes() > max_byte_count
    }))
}

impl<'a> StreamedFile<'a> {
    fn new(settings: &Mlp, source: RowSource<'a>, row_count: usize) -> Self {
        let [shard_byte_budget, corpus_byte_budget] =
            [SHARD_MEMORY_FRACTION, ENCODED_MEMORY_FRACTION]
                .map(|fraction| get_byte_budget(settings, fraction));
        Self {
            source,
            row_count,
            shard_byte_budget,
            corpus_byte_budget,
            filter: None,
            date_order: None,
        }
    }

    pub fn from_partitions(
        settings: &Mlp,
        partitions: &'a dyn RemoteRows,
        row_count: usize,
    ) -> Self {
        Self::new(settings, RowSource::Partitions(partitions), row_count)
    }

    pub fn get_remote_rows(&self) -> Option<&'a dyn RemoteRows> {
        if let RowSource::Partitions(partitions) = self.source { Some(partitions) } else { None }
    }

    pub fn with_filter(self, filter: &'a RowFilter<'a>) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Applies `map_chunk` to the labelled chunks in parallel, and `consume_result` in file order.
    pub fn process_chunks<T: Send>(
        &self,
        max_row_count: usize,
        map_chunk: impl Fn(Dataset<Chunk>) -> Result<T> + Sync,
        consume_result: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let RowSource::File(file) = self.source else {
            unreachable!("each pass over partitions has a method of `RemoteRows`")
        };
        let label_chunk = |chunk| {
            let mut dataset = file.labelled_with_date_order(chunk, self.date_order)?;
            self.filter.iter().try_for_each(|filter| filter(&mut dataset))?;
            map_chunk(dataset)
        };
        file.each_chunk(max_row_count, label_chunk, consume_result)
    }

    /// Counts the values of the categorical columns of `encoder` in the entire file.
    pub(super) fn count_levels(
        &self,
        encoder: &Encoder,
        classes: &Vocabulary,
    ) -> Result<LevelCounts> {
        let count_chunk = |mut dataset: Dataset<Chunk>| {
            let rows = select_weighted_rows(&mut dataset, classes)?;
            Ok(encoder.count_levels(&dataset.x.as_features()?, rows.as_training_rows())?)
        };
        self.merge_chunks(count_chunk, LevelCounts::merge)
    }

    /// Returns the results of `map_chunk` for all chunks, combined in file order by `merge`.
    fn merge_chunks<T: Send>(
        &self,
        map_chunk: impl Fn(Dataset<Chunk>) -> Result<T> + Sync,
        merge: impl Fn(&mut T, T),
    ) -> Result<T> {
        let mut total = None;
        self.process_chunks(usize::MAX, map_chunk, |next| {
            match &mut total {
                Some(total) => merge(total, next),
                None => total = Some(next),
            }
            Ok(())
        })?;
        Ok(total.expect("a file has at least one chunk"))
    }

    /// Fits an encoder with the column types and the levels of the entire file. That takes two
    /// passes. `sample_rows` of `sample` provide the quantiles.
    pub(super) fn fit_encoder(
        &self,
        (sample, sample_rows): (&Table, TrainingRows<'_>),
        classes: &Vocabulary,
        mode: EncodingMode,
        thread_count: usize,
    ) -> Result<Encoder> {
        let evidence = match self.get_remote_rows() {
            Some(partitions) => partitions.collect_evidence(self.row_count),
            None => self.merge_chunks(
                |dataset| Ok(collect_evidence(&dataset, self.row_count)),
                |total, next| total.merge(&next),
            ),
        };
        let schema = evidence?.infer_schema(sample);
        let statistics = match self.get_remote_rows() {
            Some(partitions) => partitions.collect_statistics(&schema, classes),
            None => self.merge_chunks(
                |dataset| collect_statistics(dataset, &schema, classes),
                TableStatistics::merge,
            ),
        }?;
        Ok(Encoder::fit_streamed(sample, sample_rows, (&schema, &statistics), mode, thread_count)?)
    }
}

/// Returns the evidence for the column types in one chunk of a table of `row_count` rows.
pub(crate) fn collect_evidence(dataset: &Dataset<Chunk>, row_count: usize) -> TableEvidence {
    TableEvidence::collect(get_table(dataset), row_count, 1)
}

/// Returns the statistics of the columns in one chunk of a table.
pub(crate) fn collect_statistics(
    mut dataset: Dataset<Chunk>,
    schema: &Schema,
    classes: &Vocabulary,
) -> Result<TableStatistics> {
    let rows = select_weighted_rows(&mut dataset, classes)?;
    Ok(TableStatistics::collect(get_table(&dataset), schema, rows.as_training_rows())?)
}

fn get_table(dataset: &Dataset<Chunk>) -> &Table {
    dataset.x.table().expect("every chunk of a table is a table")
}
