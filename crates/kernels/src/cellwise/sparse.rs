//! Binary operators that can skip the zeros of a sparse operand. Whether one can is computed from the operator.

use ferrodml_error::Result;
use rayon::prelude::*;

use super::{Operand, dense_binary};
use crate::parallel::TASK_CELLS;
use crate::{BinaryOp, Dense, Matrix, Pool, Shape, Sparse, SparseBuilder};

/// `a op b`, if its result is zero wherever the sparse operands are.
pub(super) fn binary(pool: &Pool, op: BinaryOp, a: Operand, b: Operand, shape: Shape) -> Result<Option<Matrix>> {
    let result = match (whole_sparse(a, shape), whole_sparse(b, shape)) {
        (Some(_), Some(_)) if op.apply(0.0, 0.0) != 0.0 => return Ok(None),
        (Some(a), Some(b)) if !a.shares_pattern(b) => merge(pool, op, a, b)?.into(),
        (Some(pattern), Some(_)) => on_pattern(pool, op, pattern, a, b)?,
        (Some(pattern), None) if absorbs(op, b, |other| op.apply(0.0, other)) => on_pattern(pool, op, pattern, a, b)?,
        (None, Some(pattern)) if absorbs(op, a, |other| op.apply(other, 0.0)) => on_pattern(pool, op, pattern, a, b)?,
        _ => return Ok(None),
    };
    Ok(Some(result))
}

fn whole_sparse(operand: Operand<'_>, shape: Shape) -> Option<&Sparse> {
    match operand {
        Operand::Matrix(Matrix::Sparse(sparse)) if sparse.shape() == shape => Some(sparse),
        _ => None,
    }
}

/// Whether `with_zero` gives zero for every cell of `other`.
fn absorbs(op: BinaryOp, other: Operand, with_zero: impl Fn(f64) -> f64) -> bool {
    match other {
        Operand::Scalar(value) => with_zero(value) == 0.0,
        Operand::Matrix(_) if op == BinaryOp::Term => true,
        Operand::Matrix(matrix) if op == BinaryOp::Multiply => matrix.is_finite(),
        Operand::Matrix(matrix) => {
            let has_unstored = matrix.stored().len() < matrix.shape().cells();
            matrix.stored().iter().chain(has_unstored.then_some(&0.0)).all(|&cell| with_zero(cell) == 0.0)
        }
    }
}

fn on_pattern(pool: &Pool, op: BinaryOp, pattern: &Sparse, a: Operand, b: Operand) -> Result<Matrix> {
    let gathered = |operand| match operand {
        Operand::Matrix(_) => gather(pool, pattern, operand).map(|column| Some(Matrix::from(column))),
        Operand::Scalar(_) => Ok(None),
    };
    let (a_cells, b_cells) = (gathered(a)?, gathered(b)?);
    let (a, b) = (a_cells.as_ref().map_or(a, Operand::Matrix), b_cells.as_ref().map_or(b, Operand::Matrix));
    pattern.with_values(pool, dense_binary(pool, op, a, b, Shape::new(pattern.nonzeros(), 1))?)
}

/// The cells of `source` at the stored positions of `pattern`, as a column. A row or column of `source` is repeated.
pub fn gather(pool: &Pool, pattern: &Sparse, source: Operand) -> Result<Dense> {
    let shape = Shape::new(pattern.nonzeros(), 1);
    let source = match source {
        Operand::Scalar(value) => return Dense::filled(pool, shape, value),
        Operand::Matrix(Matrix::Sparse(sparse)) if sparse.shares_pattern(pattern) => {
            return Ok(sparse.value_column().clone());
        }
        Operand::Matrix(matrix) => matrix,
    };
    let (row_step, col_step) = (usize::from(source.rows() > 1), usize::from(source.cols() > 1));
    let fill = |(task, out): (usize, &mut [f64])| {
        let first = task * TASK_CELLS;
        let mut row = pattern.offsets().partition_point(|&offset| offset <= first) - 1;
        for (entry, out) in (first..).zip(out) {
            while pattern.offsets()[row + 1] <= entry {
                row += 1;
            }
            *out = source.get(row * row_step, pattern.columns()[entry] as usize * col_step);
        }
    };
    Dense::written(pool, shape, |cells| cells.par_chunks_mut(TASK_CELLS).enumerate().for_each(fill))
}

/// `yes` at the stored positions of `test`, and `no` elsewhere.
pub(super) fn select(pool: &Pool, test: &Sparse, yes: Operand, no: &Sparse) -> Result<Matrix> {
    let chosen = test.with_values(pool, gather(pool, test, yes)?)?;
    let is_replaced = gather(pool, no, Operand::Matrix(&test.clone().into()))?.into();
    let kept = super::select(
        pool,
        Operand::Matrix(&is_replaced),
        Operand::Scalar(0.0),
        Operand::Matrix(&no.value_column().clone().into()),
    )?;
    let kept = no.with_values(pool, kept.into_dense(pool)?)?;
    super::binary(pool, BinaryOp::Add, Operand::Matrix(&chosen), Operand::Matrix(&kept))
}

fn merge(pool: &Pool, op: BinaryOp, a: &Sparse, b: &Sparse) -> Result<Sparse> {
    Sparse::from_row_runs(pool, a.shape(), a.rows_per_task().min(b.rows_per_task()), |rows, out| {
        rows.for_each(|row| merge_row(op, a.row(row), b.row(row), out));
    })
}

fn merge_row(op: BinaryOp, a: (&[u32], &[f64]), b: (&[u32], &[f64]), out: &mut SparseBuilder) {
    let (mut next_a, mut next_b) = (0, 0);
    while next_a < a.0.len() || next_b < b.0.len() {
        let (col_a, col_b) = (a.0.get(next_a).unwrap_or(&u32::MAX), b.0.get(next_b).unwrap_or(&u32::MAX));
        let (in_a, in_b) = (col_a <= col_b, col_b <= col_a);
        let value = op.apply(if in_a { a.1[next_a] } else { 0.0 }, if in_b { b.1[next_b] } else { 0.0 });
        out.push(*col_a.min(col_b) as usize, value);
        next_a += usize::from(in_a);
        next_b += usize::from(in_b);
    }
    out.end_row();
}
