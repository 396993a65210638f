//! Taking rows out of matrices on disk and putting them together. Whole rows are shared, not copied.

use std::ops::Range;

use ferrodml_kernels::disk::DiskMatrix;
use ferrodml_kernels::{Matrix, Result, Shape, bail, index, reshape};
use ferrodml_ops::text::Layout;
use ferrodml_ops::{Results, Value};

use super::stream::{Source, Stream};

pub(super) fn slice(stream: &Stream, args: &[Value]) -> Result<Option<Value>> {
    let Some((rows, cols)) = stream.request.work.part(args)? else { return Ok(None) };
    part(stream, &args[0], rows, cols).map(Some)
}

fn part(stream: &Stream, matrix: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Value> {
    let slice = stream.on_disk(matrix)?.slice(rows);
    if cols.len() == slice.shape().cols {
        return stream.result(slice);
    }
    if slice.shape().rows == 0 {
        return Ok(Matrix::zeros(stream.pool, Shape::new(0, cols.len()))?.into());
    }
    let sources = [Source::Disk(slice.into())];
    let pieces = stream.pieces(sources[0].shape().rows, 2 * sources[0].row_bytes(), 0);
    let work = |rows: Range<usize>| {
        index::slice(stream.pool, &sources[0].rows(stream.pool, rows.clone())?, 0..rows.len(), cols.clone())
    };
    stream.collect(pieces, &sources, work)
}

/// Only the rows that change are written anew.
pub(super) fn assign(stream: &Stream, args: &[Value]) -> Result<Option<Value>> {
    let Some((rows, cols)) = stream.request.work.part(args)? else { return Ok(None) };
    let (content, part) = (&args[args.len() - 1], Shape::new(rows.len(), cols.len()));
    let content = match content.number().filter(|_| part.cells() == 1) {
        Some(cell) => Matrix::one_cell(cell).into(),
        None if content.matrix_shape() == Some(part) && part.cells() > 0 => content.clone(),
        None if args[0].bytes() <= stream.request.budget() => return Ok(None),
        None => bail!(Shape, "cannot assign {} to a {part} part of a matrix", content.describe()),
    };
    let target = stream.on_disk(&args[0])?;
    let changed = if part.cols == target.shape().cols {
        content
    } else {
        let sources = [Source::Disk(target.slice(rows.clone()).into()), stream.source(&content)?];
        let pieces = stream.pieces(part.rows, 2 * sources[0].row_bytes() + sources[1].row_bytes(), 0);
        stream.collect(pieces, &sources, |rows| {
            let [old, new] = [0, 1].map(|side| sources[side].rows(stream.pool, rows.clone()));
            index::assign(stream.pool, old?, 0, cols.start, &new?)
        })?
    };
    let mut result = target.slice(0..rows.start);
    result.extend(&*stream.on_disk(&changed)?);
    result.extend(&target.slice(rows.end..target.shape().rows));
    stream.result(result).map(Some)
}

/// `rbind`.
pub(super) fn stack(stream: &Stream, args: &[Value]) -> Result<Option<Value>> {
    let parts = match args {
        [Value::List(list)] => &list.items[..],
        [_] => return Ok(None),
        parts => parts,
    };
    let Some(shapes) = parts.iter().map(Value::matrix_shape).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    else {
        return Ok(None);
    };
    let mut stacked = DiskMatrix::empty(reshape::stacked_shape(&shapes)?.cols);
    for part in parts {
        stacked.extend(&*stream.on_disk(part)?);
    }
    stream.result(stacked).map(Some)
}

/// `matrix(X, rows, cols)`, row by row.
pub(super) fn reshape(stream: &Stream, args: &[Value]) -> Result<Option<Value>> {
    let size = |value: &Value| usize::try_from(value.whole_number()?).ok();
    let (Some(old), Some(rows), Some(cols)) = (args[0].matrix_shape(), size(&args[1]), size(&args[2])) else {
        return Ok(None);
    };
    if args[3].number().is_none_or(|by_row| by_row == 0.0)
        || args[0].sparse_nonzeros().is_some()
        || Shape::new(rows, cols).cells() != old.cells()
        || old.cells() == 0
    {
        return Ok(None);
    }
    let (pool, source) = (stream.pool, stream.source(&args[0])?);
    let pieces =
        stream.pieces(Shape::new(rows, cols).checked()?.rows, 2 * cols * size_of::<f64>(), 2 * source.row_bytes());
    let work = |rows: Range<usize>| {
        let (first, count) = (rows.start * cols, rows.len() * cols);
        let lines = source.rows(pool, first / old.cols..(first + count).div_ceil(old.cols))?.into_dense(pool)?;
        let cells = pool.copy_of(&lines.cells()[first % old.cols..][..count])?;
        Ok(ferrodml_kernels::Dense::new(Shape::new(rows.len(), cols), cells).into())
    };
    stream.collect(pieces, &[], work).map(Some)
}

/// `print` and `toString` look only at the upper left corner.
pub(super) fn show(stream: &Stream, args: &[Value]) -> Result<Option<Results>> {
    let Some(shape) = args[0].matrix_shape() else { return Ok(None) };
    let shown = |position: usize, default: usize, extent: usize| {
        let limit = args.get(position).map_or(Some(default as i64), Value::whole_number);
        0..limit.and_then(|limit| usize::try_from(limit).ok()).map_or(extent, |limit| limit.min(extent))
    };
    let (rows, cols) = (shown(1, Layout::DEFAULT.rows, shape.rows), shown(2, Layout::DEFAULT.cols, shape.cols));
    let mut args = args.to_vec();
    args[0] = part(stream, &args[0], rows, cols)?;
    let mut opener = ferrodml_ops::Opener::new(stream.pool);
    args.iter_mut().try_for_each(|arg| opener.open(arg))?;
    stream.request.work.run_here(stream.request.host(), &mut args).map(Some)
}
