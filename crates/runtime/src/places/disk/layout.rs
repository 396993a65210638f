//! Taking rows out of matrices on disk and putting them together. Whole rows are shared, not copied.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::disk::DiskMatrix;
use ferrodml_kernels::{Matrix, Shape, index, reshape};
use ferrodml_ops::Value;

use super::stream::{Source, Stream};

pub(super) fn slice(stream: &Stream, matrix: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Value> {
    let slice = stream.on_disk(matrix)?.slice(rows);
    if cols.len() == slice.shape().cols {
        return stream.result(slice);
    }
    if slice.shape().rows == 0 {
        return Ok(Matrix::zeros(stream.pool, Shape::new(0, cols.len()))?.into());
    }
    let sources = [Source::Blocks(slice.into(), None)];
    let pieces = stream.pieces(sources[0].shape().rows, 2 * sources[0].row_bytes(), 0);
    let work = |rows: Range<usize>| {
        index::slice(stream.pool, &sources[0].rows(stream.pool, rows.clone())?, 0..rows.len(), cols.clone())
    };
    stream.collect(pieces, &sources, work)
}

/// Only the rows that change are written anew.
pub(super) fn assign(
    stream: &Stream,
    target: &Value,
    rows: Range<usize>,
    cols: Range<usize>,
    content: &Value,
) -> Result<Value> {
    let (target, part) = (stream.on_disk(target)?, Shape::new(rows.len(), cols.len()));
    let content = content.number().map_or_else(|| content.clone(), |cell| Matrix::one_cell(cell).into());
    let changed = if part.cols == target.shape().cols {
        content
    } else {
        let sources = [Source::Blocks(target.slice(rows.clone()).into(), None), stream.source(&content)?];
        let pieces = stream.pieces(part.rows, 2 * sources[0].row_bytes() + sources[1].row_bytes(), 0);
        stream.collect(pieces, &sources, |rows| {
            let [old, new] = [0, 1].map(|side| sources[side].rows(stream.pool, rows.clone()));
            index::assign(stream.pool, old?, 0, cols.start, &new?)
        })?
    };
    let mut result = target.slice(0..rows.start);
    result.extend(&*stream.on_disk(&changed)?);
    result.extend(&target.slice(rows.end..target.shape().rows));
    stream.result(result)
}

pub(super) fn stack(stream: &Stream, parts: &[Value]) -> Result<Value> {
    let mut stacked = DiskMatrix::empty(parts[0].shape().map_or(0, |shape| shape.cols));
    for part in parts {
        stacked.extend(&*stream.on_disk(part)?);
    }
    stream.result(stacked)
}

pub(super) fn reshape(stream: &Stream, dense: &Value, Shape { rows, cols }: Shape) -> Result<Value> {
    let (pool, source) = (stream.pool, stream.source(dense)?);
    let old = source.shape();
    let pieces =
        stream.pieces(Shape::new(rows, cols).checked()?.rows, 2 * cols * size_of::<f64>(), 2 * source.row_bytes());
    let work = |rows: Range<usize>| {
        let (first, count) = (rows.start * cols, rows.len() * cols);
        let lines = source.rows(pool, first / old.cols..(first + count).div_ceil(old.cols))?.into_dense(pool)?;
        let cells = pool.copy_of(&lines.cells()[first % old.cols..][..count])?;
        Ok(ferrodml_kernels::Dense::new(Shape::new(rows.len(), cols), cells).into())
    };
    stream.collect(pieces, &[], work)
}

pub(super) fn reverse(stream: &Stream, matrix: &Value) -> Result<Value> {
    let (pool, source) = (stream.pool, stream.source(matrix)?);
    let all = source.shape().rows;
    stream.collect(stream.pieces(all, 2 * source.row_bytes(), 0), &[], |rows| {
        reshape::reverse_rows(pool, &source.rows(pool, all - rows.end..all - rows.start)?)
    })
}
