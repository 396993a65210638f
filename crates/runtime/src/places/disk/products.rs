//! A product of which neither the result nor the right factor fits in memory, such as a gather of most rows of a matrix.

use std::ops::Range;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_kernels::{Matrix, Shape, Share};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Kernel, Map, Yield};
use ferrodml_ops::{Outline, Results, Value, one};

use super::maps;
use super::stream::{Collector, Stream};
use crate::Work;

/// As [`maps::run`]. A product that cannot be made in one pass takes one for each band of its result.
pub(super) fn run(stream: &Stream, map: &Map, args: &[Value]) -> Result<Option<Results>> {
    let in_one_pass = || maps::run(stream, map, map.rows, args);
    let (
        &Kernel::Primitive(Primitive::Product([is_turned, false])),
        [own @ (Yield::Sum(result) | Yield::Rows(result))],
    ) = (&map.kernel, &map.yields[..])
    else {
        return in_one_pass();
    };
    let rows = result.shape.rows;
    let height = stream.allowance / result.bytes().saturating_add(args[0].bytes()).div_ceil(rows.max(1)).max(1);
    if !(1..rows).contains(&height) || result.bytes() <= stream.allowance {
        return in_one_pass();
    }
    let is_hopeless = matches!(own, Yield::Sum(_)) && result.bytes() > Share::RESIDENT.of(stream.pool.budget());
    match if is_hopeless { Ok(None) } else { in_one_pass() } {
        Ok(None) => {}
        Err(error) if error.kind() == ErrorKind::Memory => {}
        outcome => return outcome,
    }
    let mut collector = Collector::new(stream, rows);
    for top in (0..rows).step_by(height) {
        collector.push(band(stream, args, is_turned, top..rows.min(top + height), *result)?)?;
    }
    collector.finish().map(one).map(Some)
}

/// These rows of the product. A sparse left factor needs only some rows of the right one, so a mask takes linear time.
fn band(stream: &Stream, args: &[Value], is_turned: bool, rows: Range<usize>, result: Outline) -> Result<Matrix> {
    let (host, cols) = (stream.request.host(), result.shape.cols);
    let part_of_left = |inner: Range<usize>| {
        if is_turned { host.part(&args[0], inner, rows.clone()) } else { host.part(&args[0], rows.clone(), inner) }
    };
    let mut inner = 0..args[1].shape().map_or(0, |shape| shape.rows);
    let mut left = part_of_left(inner.clone())?;
    if left.sparse_nonzeros().is_some() {
        let (cells, mut first, mut end) = (Kernel::matrix(&host.fetch(left)?)?.clone(), inner.end, 0);
        for row in 0..cells.rows() {
            cells.for_nonzeros_of_row(row, |col, _| {
                let at = if is_turned { row } else { col };
                (first, end) = (first.min(at), end.max(at + 1));
            });
        }
        if end == 0 {
            return Matrix::zeros(stream.pool, Shape::new(rows.len(), cols));
        }
        (inner, left) = (first..end, part_of_left(first..end)?);
    }
    let product = Work::Primitive(Primitive::Product([is_turned, false]));
    let made = stream.request.perform(product, &mut [left, host.part(&args[1], inner, 0..cols)?])?.remove(0);
    Kernel::matrix(&host.fetch(made)?).cloned()
}
