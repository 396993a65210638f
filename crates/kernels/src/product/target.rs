//! The part of a result that one task writes.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::Shape;

/// The only reference to a rectangle of cells. Unlike a slice, it can be split between columns.
pub(super) struct Target<'a> {
    first: *mut f64,
    rows: usize,
    cols: usize,
    row_step: usize,
    /// For a symmetric result, the row of this rectangle in which the diagonal meets its first column.
    diagonal: Option<isize>,
    cells: PhantomData<&'a mut [f64]>,
}

// SAFETY: a target is an exclusive borrow of its cells, as `&mut [f64]` is.
unsafe impl Send for Target<'_> {}

impl<'a> Target<'a> {
    #[inline]
    pub fn new(cells: &'a mut [f64], shape: Shape) -> Self {
        assert_eq!(cells.len(), shape.cells(), "the cells do not fill {shape}");
        let Shape { rows, cols } = shape;
        Self { first: cells.as_mut_ptr(), rows, cols, row_step: cols, diagonal: None, cells: PhantomData }
    }

    /// Allows a kernel to skip the cells below the diagonal.
    pub fn upper_only(self, allowed: bool) -> Self {
        Self { diagonal: allowed.then_some(0), ..self }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// How many rows, from the first, hold a cell that may not be skipped.
    #[inline]
    pub fn needed_rows(&self) -> usize {
        self.diagonal.map_or(self.rows, |diagonal| self.cols.saturating_add_signed(diagonal).min(self.rows))
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f64] {
        assert!(row < self.rows);
        // SAFETY: the row is in the rectangle, which is borrowed for as long as the slice lives.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.row_step), self.cols) }
    }

    /// The `N` rows from `top` on.
    #[inline(always)]
    pub fn row_group<const N: usize>(&mut self, top: usize) -> [&mut [f64]; N] {
        assert!(top < self.rows && N <= self.rows - top);
        // SAFETY: as in `row`, and different rows do not overlap.
        std::array::from_fn(|row| unsafe {
            std::slice::from_raw_parts_mut(self.first.add((top + row) * self.row_step), self.cols)
        })
    }

    /// All cells, if there are no gaps between the rows.
    #[inline]
    pub fn gapless(&mut self) -> Option<&mut [f64]> {
        // SAFETY: without gaps, every cell of the slice is in the rectangle.
        (self.rows == 1 || self.cols == self.row_step)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.first, self.rows * self.cols) })
    }

    #[inline]
    pub fn part(&mut self, rows: Range<usize>, cols: Range<usize>) -> Target<'_> {
        self.alias(rows, cols)
    }

    #[inline]
    pub fn reborrow(&mut self) -> Target<'_> {
        self.part(0..self.rows, 0..self.cols)
    }

    pub fn split_at_row(self, row: usize) -> (Self, Self) {
        (self.alias(0..row, 0..self.cols), self.alias(row..self.rows, 0..self.cols))
    }

    pub fn split_at_col(self, col: usize) -> (Self, Self) {
        (self.alias(0..self.rows, 0..col), self.alias(0..self.rows, col..self.cols))
    }

    /// A part that is not empty. The caller keeps `self` and overlapping parts from being used while it lives.
    #[inline]
    fn alias(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.start < rows.end && rows.end <= self.rows && cols.start < cols.end && cols.end <= self.cols);
        Self {
            first: self.first.wrapping_add(rows.start * self.row_step + cols.start),
            rows: rows.len(),
            cols: cols.len(),
            diagonal: self.diagonal.map(|diagonal| diagonal + cols.start as isize - rows.start as isize),
            ..*self
        }
    }
}
