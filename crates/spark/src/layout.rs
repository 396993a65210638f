//! How the rows of a matrix are cut into blocks. Each block is one partition of an RDD.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The first row of each block, and then the number of rows. No block of a matrix is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout(Vec<usize>);

impl Layout {
    pub fn even(rows: usize, height: usize) -> Self {
        Self((0..rows).step_by(height).chain([rows]).collect())
    }

    pub fn of_heights(heights: impl IntoIterator<Item = usize>) -> Self {
        let ends = heights.into_iter().scan(0, |end, height| {
            *end += height;
            Some(*end)
        });
        Self([0].into_iter().chain(ends).collect())
    }

    /// For tasks that hold no rows of a matrix.
    pub fn of_tasks(count: usize) -> Self {
        Self::even(count, 1)
    }

    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    pub fn rows(&self) -> usize {
        self.0[self.count()]
    }

    pub fn block(&self, index: usize) -> Range<usize> {
        self.0[index]..self.0[index + 1]
    }

    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub fn tallest(&self) -> usize {
        self.blocks().map(|rows| rows.len()).max().unwrap_or(0)
    }

    /// The blocks that hold some of `rows`, which are not none.
    pub fn covering(&self, rows: &Range<usize>) -> Range<usize> {
        self.0.partition_point(|&start| start <= rows.start) - 1..self.0.partition_point(|&start| start < rows.end)
    }

    /// The same cells in rows of `to` columns where they had `from`, if every block is still whole rows.
    pub fn reshaped(&self, from: usize, to: usize) -> Option<Self> {
        let start = |&row: &usize| (row * from).is_multiple_of(to).then(|| row * from / to);
        self.0.iter().map(start).collect::<Option<_>>().map(Self)
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// `range`, counted from `origin`.
pub fn within(range: &Range<usize>, origin: usize) -> Range<usize> {
    range.start - origin..range.end - origin
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_covering_blocks_are_those_that_overlap() {
        let layout = Layout::of_heights([3, 1, 4, 2]);
        for (start, end) in (0..10).flat_map(|start| (start + 1..=10).map(move |end| (start, end))) {
            let touched = (0..4).filter(|&index| !overlap(&layout.block(index), &(start..end)).is_empty());
            assert_eq!(layout.covering(&(start..end)).collect::<Vec<_>>(), touched.collect::<Vec<_>>());
        }
    }

    #[test]
    fn blocks_are_reshaped_only_into_whole_rows() {
        assert_eq!(Layout::even(10, 4).reshaped(3, 6), Some(Layout::even(5, 2)));
        assert_eq!(Layout::even(10, 3).reshaped(3, 6), None);
    }
}
