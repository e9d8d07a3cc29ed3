//! The network inputs that belong to each column, and those of a neutral row.

use super::{
    coding::{Coding, interpolate_position},
    encoder::Encoder,
};
use crate::encoded_features::{EncodedFeatures, RowMajor};

impl Encoder {
    /// Returns the indices of the inputs that depend only on the column at `column_index`. They count
    /// the dense values first, and then the category indices.
    pub fn list_column_inputs(&self, column_index: usize) -> Vec<usize> {
        let Some(column) = self.columns.get(column_index) else { return vec![column_index] };
        let (coding, offsets) = (&column.coding, self.input_offsets()[column_index]);
        let direct_inputs = (offsets.direct_count..).take(coding.direct_input_count());
        let position_inputs = (self.layout().direct_count + offsets.numeric_embedding_count..)
            .take(coding.numeric_embedding_count());
        let category_input = matches!(coding, Coding::Embedded { .. })
            .then(|| self.column_counts()[0] + offsets.categorical_embedding_count);
        let text_inputs = (self.target_encoding().iter_text_columns())
            .filter(|(text_column, _)| *text_column == column_index)
            .flat_map(|(_, range)| range.map(|input| self.get_target_offset() + input));
        direct_inputs.chain(position_inputs).chain(category_input).chain(text_inputs).collect()
    }

    /// Returns the inputs of a row in which every number is at its training centre, every category is
    /// unknown, and text gives no evidence. For unscaled features, that is a row of zeros.
    pub fn create_neutral_row(&self) -> EncodedFeatures<'static> {
        let [dense_count, category_count] = self.column_counts();
        let (mut dense, mut categories) = (vec![0.0; dense_count], vec![0; category_count]);
        let max_position = self.knot_count().map_or(0.0, |count| (count - 1) as f64);
        for (column, offsets) in self.columns.iter().zip(self.input_offsets()) {
            match &column.coding {
                Coding::Number(numbers) => {
                    dense[offsets.direct_count] = numbers.scale_value(numbers.center);
                    let positions =
                        &mut dense[self.layout().direct_count + offsets.numeric_embedding_count..];
                    if let [position, calendar_positions @ ..] =
                        &mut positions[..column.coding.numeric_embedding_count()]
                    {
                        *position = (interpolate_position(&numbers.knots, numbers.center)
                            * max_position) as f32;
                        calendar_positions.fill(0.5 * max_position as f32);
                    }
                }
                Coding::Embedded { .. } => {
                    categories[offsets.categorical_embedding_count] = offsets.level_count as u32
                }
                _ => {}
            }
        }
        let (dense, categories) =
            (RowMajor::new(dense, dense_count), RowMajor::new(categories, category_count));
        EncodedFeatures { dense, categories, tokens: None }
    }
}
