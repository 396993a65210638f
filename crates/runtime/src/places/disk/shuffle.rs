//! Moves in which each piece of the result needs some of every piece of the source. They write the pieces once in
//! between, each with its shares side by side.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::disk::DiskMatrix;
use ferrodml_kernels::sort::Buckets;
use ferrodml_kernels::{Matrix, reshape};
use ferrodml_ops::Value;

use super::stream::{Collector, Source, Stream};

/// Writes what `arrange` makes of each piece. Few large pieces keep the number of shares low.
fn staged<T: Send>(
    stream: &Stream,
    matrix: &Value,
    arrange: impl Fn(usize, &Matrix) -> Result<(Matrix, T)> + Sync,
) -> Result<Vec<(DiskMatrix, T)>> {
    let (sources, scratch) = ([stream.source(matrix)?], stream.request.store().scratch());
    scratch.check_room(matrix.bytes().saturating_mul(2))?;
    let (source, mut written): (&Source, _) = (&sources[0], Vec::new());
    let work = |rows: Range<usize>| {
        let (arranged, shares) = arrange(rows.start, &source.rows(stream.pool, rows)?)?;
        Ok((DiskMatrix::write(scratch, &arranged)?, shares))
    };
    stream.run(stream.large_pieces(source.shape().rows, 2 * source.row_bytes() + 8), &sources, work, |piece| {
        written.push(piece);
        Ok(())
    })?;
    Ok(written)
}

pub(super) fn sort(stream: &Stream, matrix: &Value, buckets: &Buckets) -> Result<Value> {
    let (pool, shape, count) = (stream.pool, matrix.shape().expect("it is a matrix"), buckets.count());
    let _offsets = pool.reserve::<u32>(count.saturating_mul(2 * count))?;
    let pieces = staged(stream, matrix, |top, rows| buckets.distribute(pool, top, rows))?;
    let work = |bucket: usize| {
        let mut rows = DiskMatrix::empty(shape.cols);
        for (piece, offsets) in &pieces {
            rows.extend(&piece.slice(offsets[bucket] as usize..offsets[bucket + 1] as usize));
        }
        buckets.sort(pool, &rows.read(pool, 0..rows.shape().rows)?)
    };
    let piece_bytes = 2 * (matrix.bytes() + 16 * shape.rows) / count;
    let mut collector = Collector::new(stream, shape.rows);
    stream.run_each(count, piece_bytes, work, |rows| collector.push(rows))?;
    collector.finish()
}

/// A row of the result must fit in memory.
pub(super) fn transpose(stream: &Stream, matrix: &Value) -> Result<Value> {
    let (pool, result) = (stream.pool, matrix.outline().expect("it is a matrix").transposed_if(true));
    let row_bytes = result.bytes().div_ceil(result.shape.rows);
    drop(pool.reserve::<[u8; 2]>(row_bytes)?);
    let pieces = staged(stream, matrix, |_, rows| Ok((reshape::transpose(pool, rows)?, ())))?;
    stream.collect(stream.large_pieces(result.shape.rows, 2 * row_bytes), &[], |rows| {
        let strips = pieces.iter().map(|(piece, ())| piece.read(pool, rows.clone()));
        reshape::bind_columns(pool, strips.collect::<Result<Vec<_>>>()?)
    })
}
