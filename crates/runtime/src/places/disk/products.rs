//! A product of which the right factor or the result does not fit in memory, such as a gather of most rows of a matrix.

use std::ops::Range;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_kernels::disk::DiskMatrix;
use ferrodml_kernels::{Claim, Matrix, Pool, Share, index};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Cut, Kernel, Map, Yield};
use ferrodml_ops::{Results, Value, one};

use super::maps;
use super::stream::{Collector, Stream};
use crate::Work;

/// As [`maps::run`]. A product that lacks memory so is cut along its sum instead, or else made in bands of its rows.
pub(super) fn run(stream: &Stream, map: &Map, args: &[Value]) -> Result<Option<Results>> {
    let (&Kernel::Primitive(Primitive::Product([is_turned, false])), &[Yield::Sum(result) | Yield::Rows(result)]) =
        (&map.kernel, &map.yields[..])
    else {
        return maps::run(stream, map, map.rows, args);
    };
    let lacks_memory = |outcome: &Result<Option<Results>>| {
        outcome.as_ref().map_or_else(|error| error.kind() == ErrorKind::Memory, Option::is_none)
    };
    let (rows, inner) = (result.shape.rows, args[1].shape().map_or(0, |shape| shape.rows));
    let height = stream.allowance / result.bytes().saturating_add(args[0].bytes()).div_ceil(rows.max(1)).max(1);
    let has_bands = (1..rows).contains(&height) && result.bytes() > stream.allowance;
    let may_sum = !has_bands || result.bytes() <= Share::RESIDENT.of(stream.pool.budget());

    let is_by_rows = matches!(map.yields[0], Yield::Rows(_));
    let mut outcome = if is_by_rows || may_sum { maps::run(stream, map, map.rows, args) } else { Ok(None) };
    if lacks_memory(&outcome) && is_by_rows && result.bytes() <= stream.allowance && args[1].bytes() > stream.allowance
    {
        let (cuts, yields) = (vec![Cut::Columns, Cut::Rows], vec![Yield::Sum(result)]);
        outcome = maps::run(stream, &Map { kernel: map.kernel.clone(), rows: inner, cuts, yields }, 0, args);
    }
    if !(lacks_memory(&outcome) && has_bands) {
        return outcome;
    }
    let bands: Vec<_> = (0..rows).step_by(height).map(|top| top..rows.min(top + height)).collect();
    Banded { stream, left: &args[0], right: &args[1], is_turned, inner }.product(&bands).map(one).map(Some)
}

struct Banded<'a> {
    stream: &'a Stream<'a>,
    left: &'a Value,
    right: &'a Value,
    /// Whether the left factor is transposed.
    is_turned: bool,
    /// The rows of the right factor.
    inner: usize,
}

impl Banded<'_> {
    /// Each band of a dense left factor takes a pass over the right one. Those of a sparse one are first dealt the rows
    /// that they need, so a gather takes linear time.
    fn product(&self, bands: &[Range<usize>]) -> Result<Value> {
        let (mut needs, mut claim, mut count) = (Vec::new(), Claim::new(self.stream.pool), 0);
        for band in bands.iter().filter(|_| self.left.sparse_nonzeros().is_some()) {
            count += needs.push_mut(self.needs_of(&self.left_of(band)?)).len();
            claim.cover(count * size_of::<u32>())?;
        }
        let mut shares = needs.iter().zip(self.dealt(&needs)?);
        let mut collector = Collector::new(self.stream, bands.last().map_or(0, |band| band.end));
        for band in bands {
            let (pool, left) = (self.stream.pool, self.left_of(band)?);
            let (left, right) = match shares.next() {
                Some((needs, share)) if self.is_turned => (rows_at(pool, &left, needs, 0)?, self.stream.result(share)?),
                Some((needs, share)) => (index::gather_cols(pool, &left, needs)?, self.stream.result(share)?),
                None => (left, self.right.clone()),
            };
            let product = Work::Primitive(Primitive::Product([self.is_turned, false]));
            collector
                .push(self.fetched(self.stream.request.perform(product, &mut [left.into(), right])?.remove(0))?)?;
        }
        collector.finish()
    }

    fn left_of(&self, band: &Range<usize>) -> Result<Matrix> {
        let (band, inner) = (band.clone(), 0..self.inner);
        let (rows, cols) = if self.is_turned { (inner, band) } else { (band, inner) };
        self.fetched(self.stream.request.host().part(self.left, rows, cols)?)
    }

    /// The rows of the right factor that meet a non-zero of this band, in order.
    fn needs_of(&self, left: &Matrix) -> Vec<u32> {
        let mut needs = Vec::new();
        for row in 0..left.rows() {
            left.for_nonzeros_of_row(row, |col, _| needs.push(if self.is_turned { row } else { col } as u32));
        }
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    /// For each band, those rows.
    fn dealt(&self, needs: &[Vec<u32>]) -> Result<Vec<DiskMatrix>> {
        if needs.is_empty() {
            return Ok(Vec::new());
        }
        let (stream, sources) = (self.stream, [self.stream.source(self.right)?]);
        let (cols, scratch) = (sources[0].shape().cols, stream.request.store().scratch());
        let work = |rows: Range<usize>| {
            let piece = sources[0].rows(stream.pool, rows.clone())?;
            let share = |needs: &Vec<u32>| {
                let [first, end] = [rows.start, rows.end].map(|row| needs.partition_point(|&own| (own as usize) < row));
                if first == end {
                    return Ok(DiskMatrix::empty(cols));
                }
                DiskMatrix::write(scratch, &rows_at(stream.pool, &piece, &needs[first..end], rows.start)?)
            };
            needs.iter().map(share).collect::<Result<Vec<_>>>()
        };
        let mut shares: Vec<_> = needs.iter().map(|_| DiskMatrix::empty(cols)).collect();
        stream.run(stream.large_pieces(self.inner, 2 * sources[0].row_bytes()), &sources, work, |pieces| {
            shares.iter_mut().zip(pieces).for_each(|(share, piece)| share.extend(&piece));
            Ok(())
        })?;
        Ok(shares)
    }

    fn fetched(&self, matrix: Value) -> Result<Matrix> {
        Kernel::matrix(&self.stream.request.host().fetch(matrix)?).cloned()
    }
}

/// These rows, each once, of a matrix whose first is the row `top`.
fn rows_at(pool: &Pool, matrix: &Matrix, rows: &[u32], top: usize) -> Result<Matrix> {
    index::gather_rows(pool, matrix, rows.len(), |at| rows[at] as usize - top)
}
