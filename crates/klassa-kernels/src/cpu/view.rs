//! Borrowed matrices with padded rows.
//!
//! Padding values are arbitrary and never affect a result, because reductions exclude them.

use std::{marker::PhantomData, ops::Range};

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub values: &'a [f32],
    pub shape: [usize; 2],
    pub stride: usize,
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], shape: [usize; 2], stride: usize) -> Self {
        Self { values: &values[..shape[0] * stride], shape, stride }
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        Self::new(self.values_from_row(rows.start), [rows.len(), self.shape[1]], self.stride)
    }

    /// Returns the values from the start of `row` to the end of the matrix.
    #[inline(always)]
    pub fn values_from_row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..]
    }

    /// Returns `row`, including its padding.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.stride]
    }
}

/// A matrix whose disjoint elements can be written concurrently.
pub(crate) struct ViewMut<'a> {
    start: *mut f32,
    pub shape: [usize; 2],
    pub stride: usize,
    lifetime: PhantomData<&'a mut [f32]>,
}

// SAFETY: a shared reference accesses the values only through `borrow_elements`, whose callers
// guarantee disjoint ranges.
unsafe impl Sync for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    pub fn new(values: &'a mut [f32], shape: [usize; 2], stride: usize) -> Self {
        let start = values[..shape[0] * stride].as_mut_ptr();
        Self { start, shape, stride, lifetime: PhantomData }
    }

    /// Returns `row`, including its padding.
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        // SAFETY: `&mut self` excludes any other borrow.
        unsafe { self.borrow_elements(row, 0..self.stride) }
    }

    /// Returns all rows, including their padding.
    pub fn values_mut(&mut self) -> &mut [f32] {
        // SAFETY: this is the slice that `new` borrowed, and `&mut self` excludes any other borrow.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.shape[0] * self.stride) }
    }

    /// # Safety
    ///
    /// No other borrow of these elements may be live while the returned slice is.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller guarantees exclusive access")]
    pub unsafe fn borrow_elements(&self, row: usize, columns: Range<usize>) -> &mut [f32] {
        // SAFETY: the caller guarantees exclusive access.
        unsafe { self.select_columns(columns).borrow_row(row) }
    }

    /// Returns `columns` of every row.
    #[inline(always)]
    pub fn select_columns(&self, columns: Range<usize>) -> ColumnsMut<'_> {
        assert!(columns.start <= columns.end && columns.end <= self.stride);
        ColumnsMut {
            start: self.start.wrapping_add(columns.start),
            shape: [self.shape[0], columns.len()],
            stride: self.stride,
            lifetime: PhantomData,
        }
    }
}

/// Some columns of a [`ViewMut`]. A loop over rows keeps its fields in registers.
#[derive(Clone, Copy)]
pub(crate) struct ColumnsMut<'a> {
    start: *mut f32,
    shape: [usize; 2],
    stride: usize,
    lifetime: PhantomData<&'a [f32]>,
}

impl<'a> ColumnsMut<'a> {
    /// # Safety
    ///
    /// No other borrow of these elements may be live while the returned slice is.
    #[inline(always)]
    pub unsafe fn borrow_row(self, row: usize) -> &'a mut [f32] {
        assert!(row < self.shape[0]);
        // SAFETY: the elements are within the slice that `ViewMut::new` borrowed, and the caller guarantees
        // exclusive access.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.shape[1]) }
    }
}
