//! Batched inference: from rows to the logits, probabilities and classes of an ensemble.

mod column_editor;
mod ensemble;
mod forward_pass;
mod output_value;
mod prediction_sets;
mod predictions;
mod row_source;
mod workspace;

pub(crate) use column_editor::{ColumnInputs, EditableRow, EditableRows, add_anchor, list_columns};
pub(crate) use ensemble::Ensemble;
pub(crate) use forward_pass::OutputKind;
pub(crate) use output_value::OutputValue;
pub use prediction_sets::SetPredictor;
pub use predictions::Predictions;
pub(crate) use predictions::list_unfamiliar;
pub(crate) use row_source::RowSource;
