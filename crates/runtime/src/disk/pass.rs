//! Streaming a [`Pass`]: cell-wise work, aggregates, products, fused blocks and builtins that go row by row.

use std::ops::Range;

use ferrodml_kernels::{ErrorKind, Piece, Result, index};
use ferrodml_ops::{Opener, Results, Value};

use super::stream::{Collector, Stream};
use crate::placement::distinct_bytes;
use crate::rowwise::{Cut, Pass, Yield};

/// Nothing if what each piece needs whole does not fit in memory.
pub(super) fn run(stream: &Stream, pass: &Pass, args: &[Value]) -> Result<Option<Results>> {
    let blank = |(arg, &cut): (&Value, &Cut)| if cut == Cut::Rows { Value::Unset } else { arg.clone() };
    let mut wholes: Vec<_> = args.iter().zip(&pass.cuts).map(blank).collect();
    if distinct_bytes(&wholes) > stream.pool.budget() {
        return Ok(None);
    }
    let mut opener = Opener::new(stream.pool);
    wholes.iter_mut().try_for_each(|whole| opener.open(whole))?;
    match in_pieces(stream, pass, args, &wholes, false) {
        Err(error) if error.kind() == ErrorKind::Memory => in_pieces(stream, pass, args, &wholes, true),
        outcome => outcome,
    }
    .map(Some)
}

/// Unless it `expects_dense` results, a result that may be sparse is taken to be, so that pieces are not tiny.
fn in_pieces(stream: &Stream, pass: &Pass, args: &[Value], wholes: &[Value], expects_dense: bool) -> Result<Results> {
    const SPARSE_ROW_CELLS: usize = 64;
    let pool = stream.pool;
    // An argument that stands twice is read once, which also tells a product that it is symmetric.
    let cut: Vec<_> = (0..args.len()).filter(|&position| pass.cuts[position] == Cut::Rows).collect();
    let first_of = |position: usize| {
        *cut.iter().find(|&&own| own == position || args[own].is_same(&args[position])).expect("it is cut")
    };
    let (distinct, repeated): (Vec<usize>, Vec<usize>) =
        cut.iter().partition(|&&position| first_of(position) == position);
    let sources = stream.sources(distinct.iter().map(|&position| &args[position]))?;

    let mut row_bytes: usize = sources.iter().map(|source| source.row_bytes()).sum();
    let sides = wholes.iter().zip(&pass.cuts).filter(|(_, cut)| **cut == Cut::Whole).map(|(whole, _)| whole.bytes());
    let (side_bytes, mut partial_bytes) = (sides.sum::<usize>(), 0usize);
    for kind in &pass.yields {
        match *kind {
            Yield::Rows { cols, is_dense } => {
                row_bytes +=
                    size_of::<f64>() * if is_dense || expects_dense { cols } else { cols.min(SPARSE_ROW_CELLS) }
            }
            Yield::Matrix(shape) => partial_bytes = partial_bytes.saturating_add(shape.bytes(None)),
            Yield::Scalar => {}
        }
    }
    let pieces = stream.pieces(pass.rows, row_bytes, partial_bytes.saturating_add(side_bytes));

    let work = |rows: Range<usize>| {
        let mut parts = wholes.to_vec();
        for (&position, source) in distinct.iter().zip(&sources) {
            parts[position] = source.rows(pool, rows.clone())?.into();
        }
        repeated.iter().for_each(|&position| parts[position] = parts[first_of(position)].clone());
        for (part, cut) in parts.iter_mut().zip(&pass.cuts) {
            if let (Value::Matrix(matrix), Cut::Columns) = (part, cut) {
                *matrix = index::slice(pool, matrix, 0..matrix.rows(), rows.clone())?;
            }
        }
        pass.run(pool, &mut parts)
    };
    let mut results: Vec<_> = pass.yields.iter().map(|_| (Collector::new(stream, pass.rows), None::<Piece>)).collect();
    stream.run(pieces, &sources, work, |pieces| {
        for ((collector, merged), piece) in results.iter_mut().zip(pieces) {
            match (merged.take(), piece) {
                (_, Piece::Rows(rows)) => collector.push(rows)?,
                (None, first) => *merged = Some(first),
                (Some(above), piece) => *merged = Some(above.merged(pool, piece)?),
            }
        }
        Ok(())
    })?;
    let finish = |((collector, merged), kind): ((Collector, Option<Piece>), &Yield)| match merged {
        Some(piece) => kind.finish(pool, piece),
        None => collector.finish(),
    };
    results.into_iter().zip(&pass.yields).map(finish).collect()
}
