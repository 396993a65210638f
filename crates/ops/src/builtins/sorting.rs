//! Sorting rows that are in parts, and finding their distinct values that way.

use ferrodml_error::Result;
use ferrodml_kernels::sort::{Buckets, rows_sampled_by_size, sampled_rows};
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, Shape, Share, group};
use serde::{Deserialize, Serialize};

use crate::split::{Kernel, Map, Move, Parts, Yield, dense_of, shape_of};
use crate::{Outline, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SortStep {
    /// Of one in `step` rows, the cells in these columns and then the row's number from 1.
    Sample { cols: Vec<usize>, step: usize },
    /// The same of one row for so many bytes.
    SampleBySize { cols: Vec<usize>, step: usize },
    /// Those of all cells, as a column.
    Distinct,
    /// The cells of a column that differ from those beside them in a second one.
    Changes,
}

impl SortStep {
    pub(crate) fn run(&self, pool: &Pool, top: usize, args: &[Value]) -> Result<Piece> {
        let matrix = Kernel::matrix(&args[0])?;
        let rows = match self {
            Self::Sample { cols, step } => {
                keys_of(pool, matrix, top, cols, sampled_rows(top..top + matrix.rows(), *step))?
            }
            Self::SampleBySize { cols, step } => {
                keys_of(pool, matrix, top, cols, rows_sampled_by_size(matrix, top, *step))?
            }
            Self::Distinct => group::distinct(pool, matrix)?,
            Self::Changes => {
                let (own, beside) = (matrix.to_dense(pool)?, Kernel::matrix(&args[1])?.to_dense(pool)?);
                let pairs = own.cells().iter().zip(beside.cells());
                let kept: Vec<_> =
                    pairs.filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan())).map(|(&a, _)| a).collect();
                Dense::from_vec(pool, Shape::new(kept.len(), 1), kept)?
            }
        };
        Ok(Piece::Rows(rows.into()))
    }

    /// The arguments have cells, and equally many rows.
    fn filter(self, parts: &dyn Parts, args: &mut [Value], most: Shape) -> Result<Option<Value>> {
        let map = Map::new(Kernel::Sort(self), args, |_| true, vec![Yield::Rows(Outline::dense(most))]);
        parts.filter(&map.expect("the arguments fit"), args)
    }
}

/// A sample of `rows`, which count from the top of the whole.
fn keys_of(
    pool: &Pool,
    matrix: &Matrix,
    top: usize,
    cols: &[usize],
    rows: impl Iterator<Item = usize> + Clone,
) -> Result<Dense> {
    Dense::written(pool, Shape::new(rows.clone().count(), cols.len() + 1), |cells| {
        for (out, row) in cells.chunks_exact_mut(cols.len() + 1).zip(rows) {
            out.iter_mut().zip(cols).for_each(|(out, &col)| *out = matrix.get(row - top, col));
            out[cols.len()] = (row + 1) as f64;
        }
    })
}

/// As [`SortStep::Sample`].
pub(super) fn sample(parts: &dyn Parts, matrix: &Value, cols: &[usize], step: usize) -> Result<Option<Value>> {
    let most = Shape::new(shape_of(matrix).rows.div_ceil(step), cols.len() + 1);
    SortStep::Sample { cols: cols.into(), step }.filter(parts, &mut [matrix.clone()], most)
}

/// As `order`, for a matrix that has cells.
pub(super) fn sorted(parts: &dyn Parts, matrix: Value, by: Vec<usize>, descending: bool) -> Result<Option<Value>> {
    let rows = shape_of(&matrix).rows;
    let bytes = matrix.bytes().saturating_add(Buckets::KEY_BYTES * rows);
    let count = parts.part_count(rows, bytes);
    let wanted = count * Buckets::SAMPLED_ROWS;
    let sample = match matrix.sparse_nonzeros() {
        None => sample(parts, &matrix, &by, (rows / wanted).max(1))?,
        // The rows of one range may have most of the non-zeros.
        Some(_) => {
            let step = SortStep::SampleBySize { cols: by.clone(), step: (bytes / wanted).max(1) };
            step.filter(parts, &mut [matrix.clone()], Shape::new(rows.min(wanted), by.len() + 1))?
        }
    };
    let Some(sample) = sample else { return Ok(None) };
    parts.rearrange(Move::Sort(Buckets::new(&dense_of(parts.host(), sample)?, count, by, descending)), &[matrix])
}

/// As `order` with `index.return=TRUE`.
pub(super) fn old_places(parts: &dyn Parts, matrix: &Value, by: &[usize], descending: bool) -> Result<Option<Value>> {
    let Some(keys) = sample(parts, matrix, by, 1)? else { return Ok(None) };
    let Some(keys) = sorted(parts, keys, (0..by.len()).collect(), descending)? else { return Ok(None) };
    parts.rearrange(Move::Slice(0..shape_of(matrix).rows, by.len()..by.len() + 1), &[keys])
}

/// As `unique` of all cells, of which there are some.
pub(super) fn distinct(parts: &dyn Parts, matrix: &Value) -> Result<Option<Value>> {
    let (host, most) = (parts.host(), Shape::new(matrix.bytes().div_ceil(size_of::<f64>()), 1));
    let Some(found) = SortStep::Distinct.filter(parts, &mut [matrix.clone()], most)? else { return Ok(None) };
    let shape @ Shape { rows, .. } = shape_of(&found);
    if rows == 1 || found.bytes() <= Share::PIECE.of(host.pool().budget()) {
        return Ok(Some(group::distinct(host.pool(), &dense_of(host, found)?.into())?.into()));
    }
    let Some(all) = sorted(parts, found, vec![0], false)? else { return Ok(None) };
    let slice = |rows| parts.rearrange(Move::Slice(rows, 0..1), std::slice::from_ref(&all));
    let (Some(first), Some(later), Some(earlier)) = (slice(0..1)?, slice(1..rows)?, slice(0..rows - 1)?) else {
        return Ok(None);
    };
    let Some(changes) = SortStep::Changes.filter(parts, &mut [later, earlier], shape)? else { return Ok(None) };
    parts.rearrange(Move::Stack, &[first, changes])
}
