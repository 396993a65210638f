//! Grouping rows by their keys.
//!
//! A *tally* is a frame with a row for each group: its keys, and then the columns that each statistic keeps. The
//! tallies of the parts of a frame merge into that of the whole.

use ferrodml_error::Result;
use ferrodml_kernels::Pool;

use super::keys::{Index, KeyColumn};
use super::statistics::{Groups, Statistic};
use crate::gather::gather;
use crate::tasks::each_index;
use crate::{Column, Frame};

#[derive(Clone, Debug)]
pub struct Grouping {
    /// At least one column. A row with a gap in any of them is in no group.
    pub keys: Vec<usize>,
    /// Each with its column. To count rows, that is a key.
    pub statistics: Vec<(Statistic, usize)>,
}

impl Grouping {
    /// Whether its tallies can be merged.
    pub fn is_mergeable(&self) -> bool {
        self.statistics.iter().all(|(statistic, _)| *statistic != Statistic::Median)
    }

    pub fn tally(&self, pool: &Pool, frame: &Frame) -> Result<Frame> {
        let keys: Vec<_> = self.keys.iter().map(|&col| frame.column(col)).collect();
        self.by_keys(pool, &keys, |groups, at| match self.statistics[at] {
            (Statistic::Count, col) if self.keys.contains(&col) => Ok(vec![groups.sizes()?]),
            (statistic, col) => statistic.tally(groups, frame.column(col)).map_err(|error| {
                error.within(format_args!("the {} of column `{}`", statistic.name(), frame.names()[col]))
            }),
        })
    }

    /// One tally from several that stand one below another.
    pub fn merge(&self, pool: &Pool, tallies: &Frame) -> Result<Frame> {
        let (keys, kept) = self.divide(tallies);
        self.by_keys(pool, &Vec::from_iter(keys), |groups, at| self.statistics[at].0.merge(groups, kept[at]))
    }

    /// The keys and a column for each statistic, with default names.
    pub fn finish(&self, tally: &Frame) -> Result<Frame> {
        let (keys, kept) = self.divide(tally);
        let results = each_index(kept.len(), tally.rows(), |at| self.statistics[at].0.finish(kept[at]))?;
        Frame::new(tally.rows(), keys.iter().cloned().chain(results).collect())
    }

    /// The keys of a tally, and the columns of each statistic.
    fn divide<'t>(&self, tally: &'t Frame) -> (&'t [Column], Vec<&'t [Column]>) {
        let (keys, mut rest) = tally.columns().split_at(self.keys.len());
        (keys, self.statistics.iter().filter_map(|(statistic, _)| rest.split_off(..statistic.width())).collect())
    }

    fn by_keys(
        &self,
        pool: &Pool,
        keys: &[&Column],
        keep: impl Fn(&Groups, usize) -> Result<Vec<Column>> + Sync,
    ) -> Result<Frame> {
        let key_columns = keys.iter().map(|column| KeyColumn::new(column)).collect::<Result<Vec<_>>>()?;
        let index = Index::of(pool, &key_columns)?;
        let mut columns = keys.iter().map(|column| gather(column, index.first_rows())).collect::<Result<Vec<_>>>()?;
        let (count, numbers) = (index.first_rows().len(), index.into_numbers());
        let groups = Groups { pool, numbers: &numbers, count };
        columns.extend(each_index(self.statistics.len(), numbers.len(), |at| keep(&groups, at))?.into_iter().flatten());
        Frame::new(count, columns)
    }
}
