//! Turning an encoded matrix back into a frame.

use std::ops::Range;

use ferrodml_kernels::{Matrix, Pool, Result, Shape, bail, truncate};
use rustc_hash::FxHashMap;

use super::encoder::{Coding, Encoder};
use super::{Spec, metadata};
use crate::tasks::each_index;
use crate::{Cell, Column, ColumnType, Frame};

/// Recoded, dummycoded and binned columns become `STRING`, and the others `FP64`. An unknown code gives null.
pub fn decode(pool: &Pool, matrix: &Matrix, spec: &Spec, meta: &Frame) -> Result<Frame> {
    let encoders = meta.each_column(|col, column| {
        let encoder = metadata::encoder_of(Some(column), spec.plan(col))?;
        if matches!(encoder.coding, Coding::BagOfWords(_) | Coding::Embedding(_)) {
            bail!(Value, "`{}` cannot be decoded", spec.plan(col).method.key());
        }
        Ok(encoder)
    })?;
    let spread: usize = encoders.iter().filter_map(Encoder::width).map(|width| width.saturating_sub(1)).sum();
    Frame::check_room(pool, Shape::new(matrix.rows(), matrix.cols().saturating_sub(spread)))?;
    let places = places(&encoders, matrix.cols())?;
    let columns = each_index(places.len(), matrix.rows(), |col| {
        let numbers = (0..matrix.rows()).map(|row| match encoders.get(col) {
            Some(Encoder { one_hot: true, .. }) => hot_code(matrix, row, places[col].clone()),
            _ => matrix.get(row, places[col].start),
        });
        let texts = |cell_of: &dyn Fn(i64) -> _| {
            Column::from_cells(pool, ColumnType::String, numbers.clone().map(|code| cell_of(truncate(code))))
        };
        match encoders.get(col).map(|encoder| (&encoder.coding, encoder.one_hot)) {
            Some((Coding::Recode(_), _)) => {
                let entries = metadata::entries(meta.column(col))?.into_iter();
                let values: FxHashMap<_, _> = entries.map(|(value, code)| (i64::from(code), value)).collect();
                texts(&|code| values.get(&code).copied().into())
            }
            Some((Coding::Bin(bins), _)) => texts(&|code| {
                let limits = usize::try_from(code).ok().and_then(|code| bins.limits.get(code.checked_sub(1)?));
                limits.map_or(Cell::Null, |(lower, upper)| Cell::Double(lower + (upper - lower) / 2.0))
            }),
            Some((Coding::Hash(_), true)) => texts(&|bucket| if bucket > 0 { Cell::Int(bucket) } else { Cell::Null }),
            _ => Column::from_cells(pool, ColumnType::Fp64, numbers.map(Cell::Double)),
        }
    })?;
    let name = |col| meta.names().get(col).cloned().unwrap_or_else(|| Frame::default_name(col));
    Frame::named(matrix.rows(), (0..columns.len()).map(name).collect(), columns)
}

/// The columns of the matrix that belong to each column of the frame.
/// Plain columns at the end may be more or fewer than the metadata has.
fn places(encoders: &[Encoder], cols: usize) -> Result<Vec<Range<usize>>> {
    let coded = encoders.iter().rposition(|encoder| !matches!(encoder.coding, Coding::Keep)).map_or(0, |last| last + 1);
    let mut end = 0;
    let mut places = Vec::new();
    for width in encoders[..coded].iter().filter_map(Encoder::width) {
        places.push(end..end + width);
        end += width;
    }
    if end > cols {
        let width: usize = encoders.iter().filter_map(Encoder::width).sum();
        bail!(Shape, "the spec and the metadata describe {width} encoded columns, but the matrix has {cols}");
    }
    places.extend((end..cols).map(|col| col..col + 1));
    Ok(places)
}

/// The place of the first non-zero among `cols`, from 1, or NaN.
fn hot_code(matrix: &Matrix, row: usize, cols: Range<usize>) -> f64 {
    let place = match matrix {
        Matrix::Dense(dense) => dense.row(row)[cols.clone()].iter().position(|&cell| cell != 0.0),
        Matrix::Sparse(sparse) => {
            let stored = sparse.row(row).0;
            let next = stored.get(stored.partition_point(|&col| (col as usize) < cols.start));
            next.map(|&col| col as usize - cols.start).filter(|&place| place < cols.len())
        }
    };
    place.filter(|place| !matrix.get(row, cols.start + place).is_nan()).map_or(f64::NAN, |place| (place + 1) as f64)
}
