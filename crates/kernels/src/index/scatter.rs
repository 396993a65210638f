//! Writing to rows and columns by their numbers.

use ferrodml_error::Result;

use crate::cellwise::{self, Operand};
use crate::{BinaryOp, Matrix, Pool, Shape, Sparse, product};

/// `target` with the cell of `source` at `i`, `j` in row `rows[i]` and column `cols[j]`, from 0. Of repeated numbers the
/// last counts, and a row that is out of range is left out. A dense target is written in place if nothing shares it.
pub fn scatter(pool: &Pool, target: Matrix, rows: &[u32], cols: &[u32], source: Operand) -> Result<Matrix> {
    let Shape { rows: height, cols: width } = target.shape();
    let written = Shape::new(rows.len(), cols.len());
    let added = match source {
        Operand::Matrix(matrix) => matrix.count_nonzeros(),
        Operand::Scalar(value) => written.cells() * usize::from(value != 0.0),
    };
    // As for a range, a loop of small writes is quickest on dense storage.
    const MOST_MODEST_CELLS: usize = 1 << 22;
    if let Some(nonzeros) = target.sparse_nonzeros()
        && target.shape().suits_sparse(nonzeros + added)
        && (target.shape().cells() > MOST_MODEST_CELLS || !pool.can_spare(target.shape().bytes(None)))
    {
        return by_products(pool, &target, [rows, cols], source);
    }
    let (mut target, mut line) = (target.into_dense(pool)?, vec![0.0; cols.len()]);
    let cells = target.cells_mut(pool)?;
    for (from, &row) in rows.iter().enumerate().filter(|&(_, &row)| (row as usize) < height) {
        match source {
            Operand::Matrix(matrix) => matrix.copy_row(from, &mut line),
            Operand::Scalar(value) => line.fill(value),
        }
        let out = &mut cells[row as usize * width..][..width];
        cols.iter().zip(&line).for_each(|(&col, &value)| out[col as usize] = value);
    }
    Ok(target.into())
}

/// It keeps a sparse target sparse: the entries that stay, plus the source moved into place from both sides.
fn by_products(pool: &Pool, target: &Matrix, [rows, cols]: [&[u32]; 2], source: Operand) -> Result<Matrix> {
    let (down, across) = (last_writers(pool, rows, target.rows())?, last_writers(pool, cols, target.cols())?);
    let stored = target.to_sparse(pool)?;
    let kept = Sparse::from_row_runs(pool, stored.shape(), stored.rows_per_task(), |rows, out| {
        for row in rows {
            let is_kept = |&(col, _): &(usize, f64)| down.row(row).0.is_empty() || across.row(col).0.is_empty();
            stored.entries(row).filter(is_kept).for_each(|(col, value)| out.push(col, value));
            out.end_row();
        }
    })?;
    let source = match source {
        Operand::Scalar(0.0) => return Ok(kept.into()),
        Operand::Scalar(value) => Matrix::filled(pool, Shape::new(rows.len(), cols.len()), value)?,
        Operand::Matrix(matrix) => matrix.clone(),
    };
    let spread = product::multiply(pool, &source.to_sparse(pool)?.into(), false, &across.into(), true)?;
    let placed = product::multiply(pool, &down.into(), false, &spread.to_sparse(pool)?.into(), false)?;
    cellwise::binary(pool, BinaryOp::Add, Operand::Matrix(&kept.into()), Operand::Matrix(&placed))
}

/// A row for each of `extent` lines, with a 1 at the last place where `numbers` names it.
fn last_writers(pool: &Pool, numbers: &[u32], extent: usize) -> Result<Sparse> {
    let _room = pool.reserve::<Option<u32>>(extent)?;
    let mut writers = vec![None; extent];
    for (place, &number) in (0u32..).zip(numbers).filter(|&(_, &number)| (number as usize) < extent) {
        writers[number as usize] = Some(place);
    }
    Sparse::from_row_runs(pool, Shape::new(extent, numbers.len()), extent.max(1), |lines, out| {
        for line in lines {
            writers[line].inspect(|&place| out.push(place as usize, 1.0));
            out.end_row();
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dense;

    #[test]
    fn the_later_repeat_wins_in_both_storages() {
        let pool = Pool::for_tests();
        let target = Matrix::from(Dense::from_rows(&[[f64::INFINITY, 2.0, 0.0], [0.0, 5.0, 6.0]]));
        let source = Matrix::from(Dense::from_rows(&[[7.0, 8.0, 9.0], [1.0, 1.0, 1.0], [4.0, 0.0, 3.0]]));
        let (rows, cols, source) = ([0, 9, 0], [2, 0, 2], Operand::Matrix(&source));
        let wanted = vec![vec![0.0, 2.0, 3.0], vec![0.0, 5.0, 6.0]];
        assert_eq!(by_products(&pool, &target, [&rows, &cols], source).unwrap().to_rows(), wanted);
        assert_eq!(scatter(&pool, target, &rows, &cols, source).unwrap().to_rows(), wanted);
    }
}
