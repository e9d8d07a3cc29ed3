//! The dense or sparse input of a layer.

use crate::{Matrix, SparseBatch, cpu};

/// The input rows of a layer.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Dense rows.
    Dense(&'a Matrix),
    /// A batch of sparse rows for each member.
    Sparse(&'a [SparseBatch]),
}

impl<'a> Input<'a> {
    /// Returns the maximum row count over the members.
    pub fn row_count(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.shape()[0],
            Self::Sparse(batches) => {
                batches.iter().map(|batch| batch.shape()[0]).max().unwrap_or(0)
            }
        }
    }

    /// The first member's batch, if it is sparse.
    pub fn as_sparse(self) -> Option<&'a SparseBatch> {
        if let Self::Sparse(batches) = self { batches.first() } else { None }
    }

    pub(crate) fn as_cpu(self) -> cpu::InputView<'a> {
        match self {
            Self::Dense(matrix) => cpu::InputView::Dense(matrix.as_cpu()),
            Self::Sparse(batches) => cpu::InputView::Sparse(get_only(batches)),
        }
    }
}

/// Returns the item of the only member.
#[track_caller]
pub(crate) fn get_only<T>(items: impl IntoIterator<Item = T>) -> T {
    let mut items = items.into_iter();
    items
        .next()
        .filter(|_| items.next().is_none())
        .expect("`member_count` must be 1 except on a GPU")
}
