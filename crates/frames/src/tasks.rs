//! Parallel work that can fail. The error is that of the first piece in order, whatever the number of threads.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::{Pool, parallel};
use rayon::prelude::*;

use crate::{Column, ColumnBuilder, ColumnType, Frame};

/// The results of `work` on `0..count`, where each call touches about `cost` cells.
pub fn each_index<T: Send>(count: usize, cost: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let step = parallel::rows_per_task(cost);
    if count <= step {
        return (0..count).map(work).collect();
    }
    let runs = parallel::map_ranges(count, step, |run| run.map(&work).collect::<Result<Vec<T>>>());
    Ok(runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Calls `work(first_row, cells)` on runs of `step` rows of `out`, which has `width` cells in a row.
pub fn each_run(
    out: &mut [f64],
    width: usize,
    step: usize,
    work: impl Fn(usize, &mut [f64]) -> Result<()> + Sync,
) -> Result<()> {
    if out.len() <= step * width {
        return work(0, out);
    }
    ferrodml_kernels::interrupt::require_team();
    let failure = |(run, cells)| work(run * step, cells).err();
    out.par_chunks_mut(step * width).enumerate().find_map_first(failure).map_or(Ok(()), Err)
}

/// The results of `work(first, items)` on runs of `step` items.
pub fn map_runs<I: Send, T: Send>(
    items: &mut [I],
    step: usize,
    work: impl Fn(usize, &mut [I]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if items.len() <= step {
        return Ok(vec![work(0, items)?]);
    }
    ferrodml_kernels::interrupt::require_team();
    let results: Vec<_> = items.par_chunks_mut(step).enumerate().map(|(run, items)| work(run * step, items)).collect();
    results.into_iter().collect()
}

/// A frame of the rows that `write` adds to one builder for each column, for runs of `0..count` in turn.
pub fn build_rows(
    pool: &Pool,
    kinds: &[ColumnType],
    count: usize,
    write: impl Fn(Range<usize>, &mut [ColumnBuilder]) -> Result<()> + Sync,
) -> Result<Frame> {
    // Shorter runs would give many small chunks.
    const RUN: usize = 4096;
    let runs = parallel::map_ranges(count, RUN, |run| {
        let mut builders: Vec<_> = kinds.iter().map(|&kind| ColumnBuilder::new(pool, kind)).collect();
        write(run, &mut builders)?;
        builders.into_iter().map(ColumnBuilder::finish).collect::<Result<Vec<_>>>().map(Vec::into_iter)
    });
    let mut runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
    let next_column = |&kind| Column::concatenate(pool, kind, runs.iter_mut().flat_map(Iterator::next));
    let columns = kinds.iter().map(next_column).collect::<Result<Vec<_>>>()?;
    Frame::new(columns.first().map_or(0, Column::len), columns)
}
