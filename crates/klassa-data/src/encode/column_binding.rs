//! Writing the network inputs of one column.

use std::{borrow::Cow, f64::consts::TAU, ops::Range};

use foldhash::HashMap;

use super::{
    coding::{Coding, Numbers, interpolate_position},
    encoder::{Encoder, InputOffsets},
    profile::ColumnCounts,
};
use crate::{
    error::{Error, Result, quote_text},
    features::{FeatureData, Features},
    hash::{hash_text, mix_hash},
    parse::missing::{self, MissingValues},
    schema::{ValueBuffer, ValueReader},
    table::{CellValue, DeclaredType},
    target_encoding::{CountTable, hash_words, measure_length},
    vocabulary::Vocabulary,
};

/// The number of values that are scaled at a time.
const SCALED_VALUE_COUNT: usize = 32;

/// The value of a category that is not one of its column's levels.
pub(super) const UNKNOWN_LEVEL: f64 = -1.0;

/// Consecutive rows of the output of an encoder.
pub(super) struct OutputBlock<'a> {
    pub rows: Range<usize>,
    pub dense: &'a mut [f32],
    pub categories: &'a mut [u32],
}

impl OutputBlock<'_> {
    /// Splits the block into blocks of up to `row_count` rows.
    pub fn split_rows(self, row_count: usize) -> impl ExactSizeIterator<Item = Self> {
        const MESSAGE: &str = "the buffer length is a multiple of the row count";
        let Self { rows, mut dense, mut categories } = self;
        let [value_count, category_count] =
            [dense.len(), categories.len()].map(|length| length / rows.len().max(1));
        rows.clone().step_by(row_count).map(move |start| {
            let rows = start..rows.end.min(start + row_count);
            let dense = dense.split_off_mut(..rows.len() * value_count).expect(MESSAGE);
            let categories =
                categories.split_off_mut(..rows.len() * category_count).expect(MESSAGE);
            Self { rows, dense, categories }
        })
    }
}

/// A column of an encoder and its source in some features.
#[derive(Debug)]
pub(super) struct ColumnBinding<'a> {
    encoder: &'a Encoder,
    features: &'a Features<'a>,
    pub coding: &'a Coding,
    offsets: InputOffsets,
    /// Those that were named in training or for these features.
    pub missing_values: MissingValues,
    /// `Some` for a numeric column of a table.
    reader: Option<ValueReader<'a>>,
    pub encoder_index: usize,
    pub source_index: usize,
}

impl<'a> ColumnBinding<'a> {
    pub fn new(
        encoder: &'a Encoder,
        features: &'a Features<'a>,
        coding: &'a Coding,
        offsets: InputOffsets,
        [encoder_index, source_index]: [usize; 2],
    ) -> Result<Self> {
        let (mut missing_values, mut reader) = (encoder.missing_values.clone(), None);
        if let FeatureData::Table(table) = &features.0 {
            if table.columns[source_index].declared_type == DeclaredType::Nested {
                let name = quote_text(&table.names[source_index]);
                return Err(table.create_error(format!(
                    "column {name} has lists or objects, but the model takes single values"
                )));
            }
            missing_values = missing_values.with_tokens(table.options.missing_values.tokens());
            if let Coding::Number(Numbers { format, summary, .. }) = coding {
                reader = Some(ValueReader::new(
                    table,
                    source_index,
                    format,
                    summary.as_ref(),
                    missing_values.clone(),
                ));
            }
        }
        Ok(Self {
            encoder,
            features,
            coding,
            offsets,
            missing_values,
            reader,
            encoder_index,
            source_index,
        })
    }

    /// Writes the column's inputs to `block`, which must be zeroed. `buffer` is scratch space.
    pub fn write_block(
        &self,
        block: &mut OutputBlock<'_>,
        buffer: &mut ValueBuffer,
    ) -> Result<ColumnCounts> {
        let rows = block.rows.clone();
        match self.coding {
            Coding::Number(coding) => {
                self.read_numbers(rows, buffer)?;
                self.write_derived_inputs(coding, buffer, block);
                self.write_numeric(coding, buffer, block)
            }
            Coding::Words { levels, .. } | Coding::Embedded { levels, .. } => {
                Ok(self.write_categorical(levels, rows.map(|row| self.get_value(row)), block))
            }
            &Coding::Text { mean_length } => Ok(self.write_text_lengths(mean_length, block)),
            Coding::Unused { .. } => unreachable!("an unused column has no binding"),
        }
    }

    fn read_numbers(&self, rows: Range<usize>, buffer: &mut ValueBuffer) -> Result<()> {
        if let FeatureData::Array(array) = &self.features.0 {
            let is_missing = |value: &f64| self.missing_values.numbers().contains(value);
            let values = rows.map(|row| array.get_value(row, self.source_index));
            buffer.values.clear();
            buffer
                .values
                .extend(values.map(|value| if is_missing(&value) { f64::NAN } else { value }));
            return Ok(());
        }
        self.reader.iter().try_for_each(|reader| reader.read_rows(rows.clone(), buffer))
    }

    #[inline]
    fn get_value(&self, row: usize) -> CellValue<'a> {
        match &self.features.0 {
            FeatureData::Table(table) => table.columns[self.source_index].get_value(row),
            FeatureData::Array(array) => {
                CellValue::from_number(array.get_value(row, self.source_index))
            }
            FeatureData::Sparse(_) => unreachable!("sparse features have no bindings"),
        }
    }

    /// Returns the text in `row`, which is empty for a missing value.
    pub fn get_text(&self, row: usize) -> Cow<'a, str> {
        Some(self.get_value(row).to_text())
            .filter(|text| {
                !missing::is_placeholder(text) && !self.missing_values.contains_text(text)
            })
            .unwrap_or_default()
    }

    /// Writes the logarithm of the length of each text over `mean_length`.
    fn write_text_lengths(&self, mean_length: f64, block: &mut OutputBlock<'_>) -> ColumnCounts {
        let mut counts = ColumnCounts::default();
        let output_rows = block.dense.chunks_exact_mut(self.encoder.column_counts()[0]);
        for (row, inputs) in block.rows.clone().zip(output_rows) {
            let text = self.get_text(row);
            let length = measure_length(&text);
            counts.missing_count += usize::from(text.is_empty());
            inputs[self.offsets.direct_count] =
                ((length as f64).ln_1p() - mean_length.ln_1p()).clamp(-3.0, 3.0) as f32 / 2.0;
        }
        counts
    }

    /// Adds a hash of the column's value in each of `rows` to the row's entry in `hashes`.
    pub fn add_hashes(&self, rows: Range<usize>, hashes: &mut [u64]) -> Result<()> {
        let salt = self.encoder.get_column_rank(self.encoder_index) as u64;
        let add_hash = |(hash, value): (&mut u64, u64)| {
            *hash = hash.wrapping_add(if value == 0 { 0 } else { mix_hash(salt, value) });
        };
        if self.coding.is_text() {
            let text_hashes = rows.map(|row| hash_words(&self.get_text(row)));
            hashes.iter_mut().zip(text_hashes).for_each(add_hash);
            return Ok(());
        }
        let Some(levels) = self.coding.get_levels() else {
            let mut buffer = ValueBuffer::default();
            self.read_numbers(rows, &mut buffer)?;
            // Rounding makes `f32` and `f64` sources agree. It would merge nearby timestamps.
            let round_value =
                |value: f64| if value.abs() < 1e4 { f64::from(value as f32) } else { value };
            let get_bits = |&value: &f64| {
                if value.is_nan() { 1 } else { (round_value(value) + 0.0).to_bits() }
            };
            hashes.iter_mut().zip(buffer.values.iter().map(get_bits)).for_each(add_hash);
            return Ok(());
        };
        let mut hash_cache = HashMap::default();
        let hash_value = |value: CellValue<'a>| {
            *hash_cache.entry(value).or_insert_with(|| {
                let text = value.to_text();
                let level =
                    self.find_level(levels, &text).map_or(&*text, |index| &levels[index as usize]);
                hash_text(&levels.create_key(level))
            })
        };
        hashes
            .iter_mut()
            .zip(rows.map(|row| self.get_value(row)).map(hash_value))
            .for_each(add_hash);
        Ok(())
    }

    /// Returns the index in a dense row of the first knot position, and the largest position.
    fn locate_knot_positions(&self) -> (usize, f64) {
        let max_position = self.encoder.knot_count().map_or(0.0, |count| (count - 1) as f64);
        (self.encoder.layout().direct_count + self.offsets.numeric_embedding_count, max_position)
    }

    fn write_numeric(
        &self,
        coding: &Numbers,
        buffer: &ValueBuffer,
        block: &mut OutputBlock<'_>,
    ) -> Result<ColumnCounts> {
        let (offset, (position_offset, max_position)) =
            (self.offsets.direct_count, self.locate_knot_positions());
        let row_length = self.encoder.column_counts()[0];
        let (mut missing_count, mut is_finite) = (0, true);
        // Scaling contiguous values vectorises, unlike writing them to their rows.
        for (values, rows) in buffer
            .values
            .chunks(SCALED_VALUE_COUNT)
            .zip(block.dense.chunks_mut(SCALED_VALUE_COUNT * row_length))
        {
            let mut scaled_values = [0.0; SCALED_VALUE_COUNT];
            coding.scale_values(values, &mut scaled_values);
            is_finite &=
                scaled_values.iter().fold(true, |is_finite, value| is_finite & value.is_finite());
            missing_count += values.iter().filter(|value| value.is_nan()).count();
            for (inputs, scaled_value) in rows.chunks_exact_mut(row_length).zip(scaled_values) {
                inputs[offset] = scaled_value;
            }
        }
        if !is_finite {
            return Err(self.create_overflow_error(coding, &buffer.values, block.rows.start));
        }
        if coding.gaps && std::mem::take(&mut missing_count) > 0 {
            for (value, inputs) in
                buffer.values.iter().zip(block.dense.chunks_exact_mut(row_length))
            {
                inputs[offset + 1] = f32::from(value.is_nan());
            }
        }
        if !coding.knots.is_empty() {
            for (&value, inputs) in
                buffer.values.iter().zip(block.dense.chunks_exact_mut(row_length))
            {
                let imputed_value = if value.is_nan() { coding.center } else { value };
                inputs[position_offset] =
                    (interpolate_position(&coding.knots, imputed_value) * max_position) as f32;
            }
        }
        let profile = self
            .encoder
            .columns()
            .get(self.encoder_index)
            .and_then(|column| column.profile.as_ref());
        let mut counts = ColumnCounts::from_numbers(&buffer.values, profile);
        counts.unfamiliar.invalid_count = buffer.invalid_count;
        counts.unfamiliar.gaps = missing_count - buffer.invalid_count.min(missing_count);
        Ok(counts)
    }

    /// Names the first of `values`, which start at `first_row`, that does not scale to a finite number.
    #[cold]
    fn create_overflow_error(&self, coding: &Numbers, values: &[f64], first_row: usize) -> Error {
        let overflows = |&value: &f64| !value.is_nan() && !coding.scale_value(value).is_finite();
        let index = values.iter().position(overflows).unwrap_or(0);
        let (name, value) =
            (quote_text(&self.encoder.columns()[self.encoder_index].name), values[index]);
        let message = format!(
            "column {name}: {value:e} is too far from the training range: scaling overflows `f32`"
        );
        Error::new(self.features.format_row_location(first_row + index), message)
    }

    /// Writes the bound indicator and the calendar fields.
    fn write_derived_inputs(
        &self,
        coding: &Numbers,
        buffer: &ValueBuffer,
        block: &mut OutputBlock<'_>,
    ) {
        let (offset, row_length) = (self.offsets.direct_count, self.encoder.column_counts()[0]);
        for &(row, bound) in buffer.bounds.iter().filter(|_| coding.format.has_bounds) {
            block.dense[row * row_length + offset + coding.get_bound_offset()] = bound.into();
        }
        let (position_offset, max_position) = self.locate_knot_positions();
        for (index, field) in coding.calendar.iter().enumerate() {
            let sine_offset = offset + coding.get_calendar_offset() + 2 * index;
            for (&days, inputs) in
                buffer.values.iter().zip(block.dense.chunks_exact_mut(row_length))
            {
                let phase =
                    if days.is_nan() { 0.5 } else { field.compute_position(days) / field.period() };
                if !days.is_nan() {
                    (inputs[sine_offset], inputs[sine_offset + 1]) =
                        ((TAU * phase) as f32).sin_cos();
                }
                if !coding.knots.is_empty() {
                    inputs[position_offset + 1 + index] = (phase * max_position) as f32;
                }
            }
        }
    }

    /// Returns the number or the level index in each of the ascending `rows`, NaN for a missing
    /// value, and [`UNKNOWN_LEVEL`] for an unknown category or a text.
    pub fn read_values(&self, rows: &[usize]) -> Result<Vec<f64>> {
        if self.coding.is_text() {
            let convert_row =
                |&row| if self.get_text(row).is_empty() { f64::NAN } else { UNKNOWN_LEVEL };
            return Ok(rows.iter().map(convert_row).collect());
        }
        let Some(levels) = self.coding.get_levels() else {
            let (mut values, mut buffer) = (Vec::with_capacity(rows.len()), ValueBuffer::default());
            for run in rows.chunk_by(|left, right| left + 1 == *right) {
                self.read_numbers(run[0]..run[0] + run.len(), &mut buffer)?;
                values.extend(&buffer.values);
            }
            return Ok(values);
        };
        let (missing_level, mut value_cache) = (levels.find(""), HashMap::default());
        let convert_text = |text: &str| match self.find_level(levels, text) {
            level if level.is_some() && level == missing_level => f64::NAN,
            None if self.is_missing(text) => f64::NAN,
            level => level.map_or(UNKNOWN_LEVEL, f64::from),
        };
        let convert_value = |value: CellValue<'a>| {
            *value_cache.entry(value).or_insert_with(|| convert_text(&value.to_text()))
        };
        Ok(rows.iter().map(|&row| self.get_value(row)).map(convert_value).collect())
    }

    /// Returns the key for a count table in each of the ascending `rows`.
    pub fn read_keys(&self, rows: &[usize]) -> Result<Vec<u32>> {
        let Some(levels) = self.coding.get_levels() else {
            return Ok(self
                .read_values(rows)?
                .into_iter()
                .map(CountTable::create_number_key)
                .collect());
        };
        let find_level = |&row: &usize| self.find_level(levels, &self.get_value(row).to_text());
        Ok(rows.iter().map(find_level).map(|level| level.map_or(0, |level| level + 1)).collect())
    }

    fn is_missing(&self, text: &str) -> bool {
        missing::is_null_token(text) || self.missing_values.contains_text(text)
    }

    fn find_level(&self, levels: &Vocabulary, text: &str) -> Option<u32> {
        levels.find(if self.missing_values.contains_text(text) { "" } else { text })
    }

    fn write_categorical<'v>(
        &self,
        levels: &Vocabulary,
        values: impl Iterator<Item = CellValue<'v>>,
        block: &mut OutputBlock<'_>,
    ) -> ColumnCounts {
        let (offsets, [row_length, category_count]) = (self.offsets, self.encoder.column_counts());
        let (mut counts, missing_level) = (ColumnCounts::default(), levels.find(""));
        // Avoids formatting the same number repeatedly.
        let mut level_cache = HashMap::default();
        for (block_row, value) in values.enumerate() {
            let dense_index = block_row * row_length + offsets.direct_count;
            let find_level = |text: &str| {
                self.find_level(levels, text).or_else(|| levels.find(&value.to_stored_text()?))
            };
            let level = match value {
                CellValue::Text(text) => find_level(text),
                typed => *level_cache.entry(typed).or_insert_with(|| find_level(&typed.to_text())),
            };
            match (self.coding, level.map(|level| level as usize)) {
                (Coding::Embedded { .. }, level) => {
                    block.categories
                        [block_row * category_count + offsets.categorical_embedding_count] =
                        (offsets.level_count + level.map_or(0, |level| level + 1)) as u32;
                }
                (_, Some(level)) if levels.len() == 2 => {
                    block.dense[dense_index] = [-1.0, 1.0][level]
                }
                (_, Some(level)) => block.dense[dense_index + level] = 1.0,
                (_, None) => {}
            }
            match (level, value) {
                (Some(_), _) => counts.missing_count += usize::from(level == missing_level),
                (None, CellValue::Text(text)) if self.is_missing(text) => {
                    counts.missing_count += 1;
                    counts.unfamiliar.gaps += 1;
                }
                (None, _) => counts.unfamiliar.words += 1,
            }
        }
        counts
    }
}
