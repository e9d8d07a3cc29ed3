//! The statistics of a text column.

use serde::{Deserialize, Serialize};

use super::{coding::Coding, training_rows::TrainingRows};
use crate::{parse::missing, schema::Unused, table::Cells, target_encoding::measure_length};

/// The total length of the training texts of a column. Those of a file's chunks can be merged.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct TextStatistics {
    row_count: usize,
    text_count: usize,
    total_length: usize,
}

impl TextStatistics {
    pub fn collect(cells: &Cells, rows: TrainingRows<'_>) -> Self {
        let mut statistics = Self { row_count: rows.indices.len(), ..Self::default() };
        let texts = rows.indices.iter().map(|&row| cells.get_value(row).to_text());
        for text in texts.filter(|text| !missing::is_placeholder(text)) {
            statistics.text_count += 1;
            statistics.total_length += measure_length(&text);
        }
        statistics
    }

    /// Adds the statistics of later rows.
    pub fn merge(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.text_count += other.text_count;
        self.total_length += other.total_length;
    }

    pub fn fit_coding(self) -> Coding {
        match self.text_count {
            0 => Coding::Unused { reason: Unused::Constant },
            _ => Coding::Text { mean_length: self.total_length as f64 / self.row_count as f64 },
        }
    }
}
