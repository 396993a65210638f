//! Passes in which a piece depends on those above it: running sums, and dropping rows.

use std::ops::Range;

use ferrodml_kernels::cumulative::{Running, Scan};
use ferrodml_kernels::{Matrix, Result, Shape, select};
use ferrodml_ops::Value;

use super::stream::{Collector, Stream};

/// `cumsum` and its like. Nothing for any other builtin.
pub(super) fn cumulate(stream: &Stream, name: &str, args: &[Value]) -> Result<Option<Value>> {
    let running = match name {
        "cumsum" => Running::Sum,
        "cumprod" => Running::Product,
        "cummin" => Running::Min,
        "cummax" => Running::Max,
        _ => return Ok(None),
    };
    let Some(shape) = args[0].matrix_shape().filter(|shape| shape.cells() > 0) else { return Ok(None) };
    let (pool, sources) = (stream.pool, stream.sources(args)?);
    let (mut scan, mut collector) = (Scan::new(pool, running, shape.cols)?, Collector::new(stream, shape.rows));
    let pieces = stream.pieces(shape.rows, 2 * shape.cols * size_of::<f64>(), 0);
    let read = |rows| sources[0].rows(pool, rows)?.into_dense(pool);
    stream.run(pieces, &sources, read, |rows| collector.push(scan.next(pool, &rows)?.into()))?;
    collector.finish().map(Some)
}

/// `removeEmpty` of rows.
pub(super) fn remove_empty(stream: &Stream, args: &[Value]) -> Result<Option<Value>> {
    let [target, Value::String(margin), selection, leaves_a_row] = args else { return Ok(None) };
    let (Some(shape), Some(leaves_a_row)) = (target.matrix_shape(), leaves_a_row.number()) else { return Ok(None) };
    let is_selected = selection.matrix_shape() == Some(Shape::new(shape.rows, 1));
    if &**margin != "rows" || shape.cells() == 0 || !(is_selected || matches!(selection, Value::Unset)) {
        return Ok(None);
    }
    let (pool, sources) = (stream.pool, stream.sources([target].into_iter().chain(is_selected.then_some(selection)))?);
    let work = |rows: Range<usize>| {
        let marks = sources.get(1).map(|marks| marks.rows(pool, rows.clone())).transpose()?;
        select::nonempty_rows(pool, &sources[0].rows(pool, rows)?, marks.as_ref())
    };
    let mut collector = Collector::new(stream, 0);
    stream
        .run(stream.pieces(shape.rows, 2 * sources[0].row_bytes(), 0), &sources, work, |rows| collector.push(rows))?;
    let kept = collector.finish()?;
    let is_blank = leaves_a_row != 0.0 && kept.shape().is_some_and(|kept| kept.rows == 0);
    Ok(Some(if is_blank { Matrix::zeros(pool, Shape::new(1, shape.cols))?.into() } else { kept }))
}
