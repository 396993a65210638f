//! `svd` and `qr` of a tall matrix whose rows are in parts. Only small matrices are factored in one place.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::sort::mixed;
use ferrodml_kernels::triangle::triangle_of;
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, Shape, Share, index, product, reshape};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::primitive::Primitive;
use crate::split::{Kernel, Map, Move, Parts, Split, Yield, dense_of, shape_of};
use crate::{Builtin, Call, Maker, Outline, Results, Value};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum TallStep {
    Triangle,
    /// The product with a second argument, but with arbitrary numbers from this column on.
    Image(usize),
}

impl TallStep {
    pub(crate) fn run(self, pool: &Pool, top: usize, args: &[Value]) -> Result<Piece> {
        let rows = Kernel::matrix(&args[0])?;
        let Self::Image(rank) = self else { return Ok(Piece::Triangle(triangle_of(pool, rows)?.into())) };
        let mut image = product::multiply(pool, rows, false, Kernel::matrix(&args[1])?, false)?.into_dense(pool)?;
        let cols = image.cols();
        for (row, cells) in (top..).zip(image.cells_mut(pool)?.chunks_exact_mut(cols)) {
            for (col, cell) in cells.iter_mut().enumerate().skip(rank) {
                *cell = mixed(mixed(row as u64) << 32 | col as u64) as f64 / f64::from(u32::MAX) - 0.5;
            }
        }
        Ok(Piece::Rows(image.into()))
    }

    fn pass(self, parts: &dyn Parts, args: &mut [Value], result: Yield) -> Result<Option<Value>> {
        let map = Map::new(Kernel::Tall(self), args, |position| position == 0, vec![result]);
        Ok(parts.map(&map.expect("the matrix has cells"), args)?.and_then(|mut results| results.pop()))
    }
}

pub(super) fn split_tall(call: &Call) -> Result<Option<Split>> {
    const LEAST_ROWS: usize = 256;
    let (shape, steps) = (call.shape(0)?, if call.builtin == Builtin::Svd { svd_in_parts } else { qr_in_parts });
    let is_tall = shape.cols > 0 && shape.rows >= LEAST_ROWS.max(8 * shape.cols);
    Ok(is_tall.then_some(Split::Survey { builtin: call.builtin, steps, result_bytes: shape.bytes(None) }))
}

fn triangle(parts: &dyn Parts, matrix: Value) -> Result<Option<Dense>> {
    let cols = shape_of(&matrix).cols;
    let found = TallStep::Triangle.pass(parts, &mut [matrix], Yield::Matrix(Shape::new(cols, cols)))?;
    found.map(|triangle| dense_of(parts.host(), triangle)).transpose()
}

/// As [`TallStep::Image`], with a square factor.
fn image(parts: &dyn Parts, matrix: Value, factor: Value, rank: usize) -> Result<Option<Value>> {
    let result = Yield::Rows(Outline::dense(shape_of(&matrix)));
    TallStep::Image(rank).pass(parts, &mut [matrix, factor], result)
}

/// The results of `svd`, for the matrix with each column divided by its unit.
///
/// Its triangle has the singular values and `V`. `A V / D` would be `U`, but loses digits with each small value, which
/// a second triangle restores. Where a value is mere rounding, any direction will do.
fn decomposed(parts: &dyn Parts, matrix: &Value, mut first: Dense, units: &[f64]) -> Result<Option<Results>> {
    let (host, cols) = (parts.host(), units.len());
    first.cells_mut(host.pool())?.iter_mut().zip(units.iter().cycle()).for_each(|(cell, unit)| *cell /= unit);
    let mut results = Builtin::Svd.invoke(host, &mut [first.into()], &[], 3)?;
    let (values, mut factor) = (dense_of(host, results[1].clone())?, dense_of(host, results[2].clone())?);
    let noise = (values.row(0)[0] * f64::EPSILON * 4.0 * (cols + 8) as f64).max(f64::MIN_POSITIVE);
    let rank = (0..cols).take_while(|&col| values.row(col)[col] > noise).count();
    for (row, unit) in factor.cells_mut(host.pool())?.chunks_exact_mut(cols).zip(units) {
        (0..rank).for_each(|col| row[col] = row[col] / values.row(col)[col] / unit);
    }
    let Some(rough) = image(parts, matrix.clone(), factor.into(), rank)? else { return Ok(None) };
    let Some(second) = triangle(parts, rough.clone())?.filter(Dense::is_finite) else { return Ok(None) };
    let inverse = Builtin::Inv.invoke(host, &mut [second.into()], &[], 1)?.remove(0);
    Ok(image(parts, rough, inverse, cols)?.map(|left| {
        results[0] = left;
        results
    }))
}

/// The triangle of `rows`. If that is not finite, it is left to memory to say what the call gives, where it can.
fn finite_triangle(call: &Call, parts: &dyn Parts, rows: &Value) -> Result<Option<Dense>> {
    let found = triangle(parts, rows.clone())?;
    if found.as_ref().is_some_and(|own| !own.is_finite()) && rows.bytes() > Share::AT_EASE.of(call.pool.budget()) {
        let (label, shape) = (call.label(0), call.shape(0)?);
        bail!(Value, "{label}, a {shape} matrix, holds NaN or an infinity, or a column whose length overflows");
    }
    Ok(found.filter(Dense::is_finite))
}

fn svd_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    if !parts.shows_rows() {
        return Ok(None);
    }
    let Some(first) = finite_triangle(call, parts, &call.args[0])? else { return Ok(None) };
    decomposed(parts, &call.args[0], first, &vec![1.0; call.shape(0)?.cols])
}

/// Orthonormal columns that span those of `rows`, whatever their units.
fn basis_of(call: &Call, parts: &dyn Parts, rows: &Value) -> Result<Option<Value>> {
    let Some(first) = finite_triangle(call, parts, rows)? else { return Ok(None) };
    let largest = |col: usize| (0..first.rows()).map(|row| first.row(row)[col].abs()).fold(0.0, f64::max);
    let units: Vec<_> = (0..first.cols()).map(largest).map(|own| if own.is_normal() { own } else { 1.0 }).collect();
    Ok(decomposed(parts, rows, first, &units)?.map(|mut results| results.remove(0)))
}

/// Reflections see only the lengths and angles of the rows below the top square. So their coordinates in an orthonormal
/// basis stand for them.
fn qr_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (Shape { rows, cols }, host, pool) = (call.shape(0)?, call.host, call.pool);
    if !parts.shows_rows() {
        return Ok(None);
    }
    let slice = |rows| parts.rearrange(Move::Slice(rows, 0..cols), &call.args[..1]);
    let (Some(upper), Some(lower)) = (slice(0..cols)?, slice(cols..rows)?) else { return Ok(None) };
    let Some(basis) = basis_of(call, parts, &lower)? else { return Ok(None) };
    let (args, square) = (&mut [basis.clone(), lower], Yield::Sum(Outline::dense(Shape::new(cols, cols))));
    let map = Map::new(Kernel::Primitive(Primitive::Product([true, false])), args, |_| true, vec![square]);
    let Some(mut coordinates) = parts.map(&map.expect("the factors fit"), args)? else { return Ok(None) };
    let small = [upper, coordinates.remove(0)].into_iter().map(|own| dense_of(host, own).map(Matrix::from));
    let small = reshape::bind_rows(pool, small.collect::<Result<_>>()?)?;
    let factors = Builtin::Qr.invoke(host, &mut [small.into()], &[], 2)?;
    let part = |item: usize, rows| index::slice(pool, Kernel::matrix(&factors[item])?, rows, 0..cols).map(Value::from);
    let Some(below) = image(parts, basis, part(0, cols..2 * cols)?, cols)? else { return Ok(None) };
    let reflections = parts.rearrange(Move::Stack, &[part(0, 0..cols)?, below])?;
    let zeros = parts.make(&Maker::Filled(Shape::new(rows - cols, cols), 0.0))?;
    let triangle = parts.rearrange(Move::Stack, &[part(1, 0..cols)?, zeros])?;
    Ok(reflections.zip(triangle).map(|(reflections, triangle)| smallvec![reflections, triangle]))
}
