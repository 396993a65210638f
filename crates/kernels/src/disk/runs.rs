//! Rows that lie in stored blocks. Slices and stacks share the blocks of their sources.

use std::ops::Range;
use std::sync::Arc;

/// From the top down. None is empty.
#[derive(Debug)]
pub struct Runs<B>(Vec<Run<B>>);

#[derive(Debug)]
struct Run<B> {
    block: Arc<B>,
    /// The rows of the block that are used.
    rows: Range<usize>,
    /// The row of the whole that follows them.
    end: usize,
}

impl<B> Runs<B> {
    pub fn rows(&self) -> usize {
        self.0.last().map_or(0, |run| run.end)
    }

    /// Adds these rows of a block.
    pub fn push(&mut self, block: Arc<B>, rows: Range<usize>) {
        if !rows.is_empty() {
            self.0.push(Run { end: self.rows() + rows.len(), block, rows });
        }
    }

    /// As [`Self::covering`] all rows.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<B>, Range<usize>)> {
        self.0.iter().map(|run| (&run.block, run.rows.clone()))
    }

    /// The rows of the whole that each run has.
    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|run| run.end - run.rows.len()..run.end)
    }

    /// The blocks that hold `rows`, each with its own numbers of them.
    pub fn covering(&self, rows: Range<usize>) -> impl Iterator<Item = (&Arc<B>, Range<usize>)> {
        self.0[self.0.partition_point(|run| run.end <= rows.start)..].iter().map_while(move |run| {
            let top = run.end - run.rows.len();
            let (start, end) = (rows.start.max(top), rows.end.min(run.end));
            (start < end).then(|| (&run.block, run.rows.start + start - top..run.rows.start + end - top))
        })
    }
}

impl<B> Default for Runs<B> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<B> Clone for Runs<B> {
    fn clone(&self) -> Self {
        self.iter().collect()
    }
}

impl<'a, B> Extend<(&'a Arc<B>, Range<usize>)> for Runs<B> {
    fn extend<I: IntoIterator<Item = (&'a Arc<B>, Range<usize>)>>(&mut self, runs: I) {
        runs.into_iter().for_each(|(block, rows)| self.push(block.clone(), rows));
    }
}

impl<'a, B> FromIterator<(&'a Arc<B>, Range<usize>)> for Runs<B> {
    fn from_iter<I: IntoIterator<Item = (&'a Arc<B>, Range<usize>)>>(runs: I) -> Self {
        let mut all = Self::default();
        all.extend(runs);
        all
    }
}
