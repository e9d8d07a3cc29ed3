//! The stored form of a [`TargetEncoding`]. Its keys and array names are part of model format 2.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    comparison::Comparison,
    count_table::{ClassSums, CountTable},
    model::TargetEncoding,
    text_model::{TextModel, TokenVocabulary},
    tokenizer::TOKEN_BIT_COUNT,
};

const ROW_HASHES_NAME: &str = "row_hashes";
const TOKENS_NAME: &str = "text.tokens";
const INVERSE_FREQUENCIES_NAME: &str = "text.idf";
const WEIGHTS_NAME: &str = "text.weights";

/// The metadata of a [`TargetEncoding`].
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredTargetEncoding {
    /// The columns and the overall sums of each count table.
    #[serde(rename = "tables")]
    tables: Vec<(Vec<usize>, Vec<f32>)>,
    /// The columns and the output count of the text model.
    #[serde(rename = "text")]
    text_model: Option<(Vec<usize>, usize)>,
    #[serde(rename = "comparisons")]
    comparisons: Vec<Comparison>,
}

/// The arrays of a [`TargetEncoding`], by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StoredArrays {
    /// Keys and hashes.
    pub integers: BTreeMap<String, Vec<u32>>,
    /// Sums and weights.
    pub floats: BTreeMap<String, Vec<f32>>,
}

impl StoredArrays {
    fn take_integers(&mut self, name: &str) -> Result<Vec<u32>, String> {
        self.integers.remove(name).ok_or_else(|| format!("missing u32 array {name:?}"))
    }

    fn take_floats(&mut self, name: &str, expected_len: usize) -> Result<Vec<f32>, String> {
        (self.floats.remove(name))
            .filter(|values| {
                values.len() == expected_len && values.iter().all(|value| value.is_finite())
            })
            .ok_or_else(|| format!("array {name:?} must have {expected_len} finite f32 values"))
    }
}

/// Returns the names of the keys and of the sums of the count table at `index`.
fn format_table_names(index: usize) -> [String; 2] {
    ["keys", "sums"].map(|name| format!("table{index}.{name}"))
}

impl TargetEncoding {
    /// Returns the stored form.
    pub fn to_stored(&self) -> (StoredTargetEncoding, StoredArrays) {
        let mut arrays = StoredArrays::default();
        arrays.integers.insert(ROW_HASHES_NAME.into(), self.row_hashes.clone());
        for (index, table) in self.tables.iter().enumerate() {
            let [keys_name, sums_name] = format_table_names(index);
            arrays.integers.insert(keys_name, table.iter_keys().flatten().collect());
            arrays.floats.insert(sums_name, table.sums.cells.clone());
        }
        if let Some(TextModel { vocabulary, weights, .. }) = &self.text_model {
            arrays.integers.insert(TOKENS_NAME.into(), vocabulary.tokens.iter().copied().collect());
            arrays
                .floats
                .insert(INVERSE_FREQUENCIES_NAME.into(), vocabulary.inverse_frequencies.clone());
            arrays.floats.insert(WEIGHTS_NAME.into(), weights.clone());
        }
        let describe_table =
            |table: &CountTable| (table.columns.clone(), table.sums.totals.clone());
        let stored = StoredTargetEncoding {
            tables: self.tables.iter().map(describe_table).collect(),
            comparisons: self.comparisons.clone(),
            text_model: self
                .text_model
                .as_ref()
                .map(|model| (model.columns.clone(), model.output_count)),
        };
        (stored, arrays)
    }

    /// Validates and loads the stored form.
    pub fn from_stored(
        stored: StoredTargetEncoding,
        mut arrays: StoredArrays,
    ) -> Result<Self, String> {
        let load_table = |(index, (columns, totals)): (usize, (Vec<usize>, Vec<f32>))| {
            if !(1..=2).contains(&columns.len()) || totals.len() < 2 {
                return Err(format!("table {index} must have 1 or 2 columns and at least 2 sums"));
            }
            let [keys_name, sums_name] = format_table_names(index);
            let keys: indexmap::IndexSet<_, _> =
                arrays.take_integers(&keys_name)?.as_chunks().0.iter().copied().collect();
            let cells = arrays.take_floats(&sums_name, keys.len() * totals.len())?;
            Ok(CountTable { columns, keys, sums: ClassSums { cells, totals } })
        };
        let tables =
            stored.tables.into_iter().enumerate().map(load_table).collect::<Result<_, _>>()?;
        let load_text_model = |(columns, output_count): (Vec<usize>, usize)| {
            let tokens: indexmap::IndexSet<_, _> =
                arrays.take_integers(TOKENS_NAME)?.into_iter().collect();
            if !(1..=u16::MAX.into()).contains(&output_count) || tokens.len() > 1 << TOKEN_BIT_COUNT
            {
                return Err(format!(
                    "invalid text model of {} tokens and {output_count} outputs",
                    tokens.len()
                ));
            }
            let inverse_frequencies = arrays.take_floats(INVERSE_FREQUENCIES_NAME, tokens.len())?;
            let weights = arrays.take_floats(WEIGHTS_NAME, tokens.len() * output_count)?;
            let vocabulary = TokenVocabulary { tokens, inverse_frequencies };
            Ok(TextModel { columns, output_count, vocabulary, weights })
        };
        let text_model = stored.text_model.map(load_text_model).transpose()?;
        let comparisons = stored.comparisons;
        if !comparisons
            .iter()
            .all(|Comparison { center, scale, .. }| center.is_finite() && scale.is_normal())
        {
            return Err(
                "a comparison must have a finite `center` and a finite, non-zero `scale`".into()
            );
        }
        Ok(Self {
            tables,
            text_model,
            comparisons,
            row_hashes: arrays.take_integers(ROW_HASHES_NAME)?,
        })
    }
}
