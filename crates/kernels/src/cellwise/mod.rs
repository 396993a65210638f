//! Cell-wise operators on whole matrices. They follow IEEE 754 whatever the storage.

mod sparse;
pub(crate) mod tile;

use std::ops::Range;

use ferrodml_error::{Result, advice, bail, error};
pub use sparse::gather;
use tile::Tile;

use crate::{BinaryOp, Dense, Matrix, Pool, Shape, UnaryOp, parallel};

#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Matrix(&'a Matrix),
    Scalar(f64),
}

impl Operand<'_> {
    fn shape(self) -> Option<Shape> {
        match self {
            Self::Matrix(matrix) => Some(matrix.shape()),
            Self::Scalar(_) => None,
        }
    }

    /// This operand for `rows` of a result of shape `whole`. Sparse rows are expanded into `space`.
    fn tile<'t>(&'t self, whole: Shape, rows: Range<usize>, space: &'t mut Vec<f64>) -> Tile<'t> {
        let matrix = match *self {
            Self::Scalar(value) => return Tile::Scalar(value),
            Self::Matrix(matrix) => matrix,
        };
        let own_rows = if matrix.rows() == whole.rows { rows } else { 0..1 };
        let cells = match matrix {
            Matrix::Dense(dense) => dense.row_run(own_rows),
            Matrix::Sparse(sparse) => {
                space.resize(own_rows.len() * sparse.cols(), 0.0);
                sparse.expand_rows(own_rows, space);
                space
            }
        };
        match (matrix.rows() == whole.rows, matrix.cols() == whole.cols) {
            (true, true) => Tile::Cells(cells),
            (true, false) => Tile::PerRow(cells),
            (false, true) => Tile::PerColumn(cells),
            (false, false) => Tile::Scalar(cells[0]),
        }
    }
}

/// The shape of `a op b` for two matrices. Either may be a row, a column or one cell, and a column with a row gives
/// every pair. A row with a column is more likely a missing transpose, unless a gradient pairs them.
pub fn broadcast_shape(op: BinaryOp, a: Shape, b: Shape) -> Result<Shape> {
    let covers =
        |whole: Shape, part: Shape| [1, whole.rows].contains(&part.rows) && [1, whole.cols].contains(&part.cols);
    match (a, b) {
        _ if covers(a, b) => return Ok(a),
        _ if covers(b, a) => return Ok(b),
        (Shape { rows, cols: 1 }, Shape { rows: 1, cols }) => return Ok(Shape::new(rows, cols)),
        (Shape { rows: 1, cols }, Shape { rows, cols: 1 }) if op == BinaryOp::Term => {
            return Ok(Shape::new(rows, cols));
        }
        _ => {}
    }
    let error = error!(Shape, "the shapes of `{}` do not match: {a} on the left and {b} on the right", op.name());
    Err(advice::on_cellwise(error, op == BinaryOp::Multiply, [a.rows, a.cols], [b.rows, b.cols]))
}

pub fn unary(pool: &Pool, op: UnaryOp, x: &Matrix) -> Result<Matrix> {
    match x {
        Matrix::Sparse(sparse) if op.keeps_zeros() => {
            sparse.with_values(pool, dense_unary(pool, op, &sparse.value_column().clone().into())?)
        }
        _ => Ok(dense_unary(pool, op, x)?.into()),
    }
}

fn dense_unary(pool: &Pool, op: UnaryOp, x: &Matrix) -> Result<Dense> {
    by_tiles(pool, x.shape(), [Operand::Matrix(x)], |[x], out| match x {
        Tile::Cells(cells) => tile::unary(op, cells, out),
        _ => unreachable!("the operand has the shape of the result"),
    })
}

/// Two scalars give one cell.
pub fn binary(pool: &Pool, op: BinaryOp, a: Operand, b: Operand) -> Result<Matrix> {
    let shape = match (a.shape(), b.shape()) {
        (Some(a), Some(b)) => broadcast_shape(op, a, b)?,
        (a, b) => a.or(b).unwrap_or(Shape::new(1, 1)),
    };
    match sparse::binary(pool, op, a, b, shape)? {
        Some(result) => Ok(result),
        None => Ok(dense_binary(pool, op, a, b, shape)?.into()),
    }
}

fn dense_binary(pool: &Pool, op: BinaryOp, a: Operand, b: Operand, shape: Shape) -> Result<Dense> {
    by_tiles(pool, shape, [a, b], |[a, b], out| tile::binary(op, a, b, shape.cols, out))
}

/// `op` of every pair of a cell of `column` and a cell of `row`.
pub fn outer(pool: &Pool, op: BinaryOp, column: &Matrix, row: &Matrix) -> Result<Matrix> {
    check_outer(column.shape(), row.shape())?;
    binary(pool, op, Operand::Matrix(column), Operand::Matrix(row))
}

pub fn check_outer(column: Shape, row: Shape) -> Result<()> {
    if column.cols != 1 || row.rows != 1 {
        bail!(Shape, "`outer` needs a column and then a row, but has {column} and {row}");
    }
    Ok(())
}

/// The one shape of the matrices among the operands of [`select`].
pub fn select_shape(shapes: impl IntoIterator<Item = Shape>) -> Result<Shape> {
    let mut shapes = shapes.into_iter();
    let first = shapes.next().unwrap_or(Shape::new(1, 1));
    match shapes.find(|&shape| shape != first) {
        Some(other) => bail!(Shape, "the matrices of `ifelse` must have one shape, but they are {first} and {other}"),
        None => Ok(first),
    }
}

/// `yes` where `test` is not zero, and `no` elsewhere.
pub fn select(pool: &Pool, test: Operand, yes: Operand, no: Operand) -> Result<Matrix> {
    let shape = select_shape([test, yes, no].into_iter().filter_map(Operand::shape))?;
    match (test, no) {
        (Operand::Scalar(test), _) => match if test != 0.0 { yes } else { no } {
            Operand::Matrix(chosen) => Ok(chosen.clone()),
            Operand::Scalar(value) => Matrix::filled(pool, shape, value),
        },
        (Operand::Matrix(Matrix::Sparse(pattern)), Operand::Scalar(0.0)) => {
            pattern.with_values(pool, gather(pool, pattern, yes)?)
        }
        (Operand::Matrix(Matrix::Sparse(pattern)), Operand::Matrix(Matrix::Sparse(no))) => {
            sparse::select(pool, pattern, yes, no)
        }
        _ => {
            let loops = |[test, yes, no]: [Tile; 3], out: &mut [f64]| tile::select(test, yes, no, shape.cols, out);
            Ok(by_tiles(pool, shape, [test, yes, no], loops)?.into())
        }
    }
}

fn by_tiles<const N: usize>(
    pool: &Pool,
    shape: Shape,
    operands: [Operand; N],
    loops: impl Fn([Tile; N], &mut [f64]) + Sync,
) -> Result<Dense> {
    Dense::written(pool, shape, |cells| {
        parallel::for_rows(cells, shape.cols, |rows, out| {
            let mut spaces = [const { Vec::new() }; N];
            let mut tiles =
                operands.iter().zip(&mut spaces).map(|(operand, space)| operand.tile(shape, rows.clone(), space));
            loops(std::array::from_fn(|_| tiles.next().expect("there is a tile for each operand")), out);
        });
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BinaryOp::*;

    fn random(rng: &mut fastrand::Rng, shape: Shape, sparse: bool) -> Matrix {
        let pool = Pool::for_tests();
        let tame = [0.0, 0.0, 0.0, 1.0, -2.0, 0.5, 3.0];
        let wild = [0.0, 0.0, 0.0, 2.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let choices = if rng.bool() { tame } else { wild };
        let cells = (0..shape.cells()).map(|_| choices[rng.usize(..choices.len())]).collect();
        let dense = Matrix::from(Dense::from_vec(&pool, shape, cells).unwrap());
        if sparse { dense.to_sparse(&pool).unwrap().into() } else { dense }
    }

    #[test]
    fn every_storage_and_broadcast_agrees_with_the_scalar_function() {
        let (pool, rng) = (Pool::for_tests(), &mut fastrand::Rng::with_seed(1));
        let ops = [
            Add, Subtract, Multiply, Divide, Power, Remainder, Quotient, Less, Equal, NotEqual, And, Xor, Min, Max,
            Term,
        ];
        for round in 0..4000 {
            let (op, shape) = (ops[round % ops.len()], Shape::new(rng.usize(..5), rng.usize(..7)));
            let right = Shape::new(if rng.bool() { 1 } else { shape.rows }, if rng.bool() { 1 } else { shape.cols });
            let (a_sparse, b_sparse) = (rng.bool(), rng.bool());
            let (a, b) = (random(rng, shape, a_sparse), random(rng, right, b_sparse));
            let (a, b) = if rng.bool() { (a, b) } else { (b, a) };
            let result = binary(&pool, op, Operand::Matrix(&a), Operand::Matrix(&b)).unwrap();
            assert_eq!(result.shape(), shape);
            for (row, col) in (0..shape.rows).flat_map(|row| (0..shape.cols).map(move |col| (row, col))) {
                let cell = |operand: &Matrix| operand.get(row % operand.rows(), col % operand.cols());
                let (wanted, got) = (op.apply(cell(&a), cell(&b)), result.get(row, col));
                let close = wanted == got || (wanted - got).abs() < 1e-14 || (wanted.is_nan() && got.is_nan());
                assert!(close, "{op:?} gave {got}, not {wanted}");
            }
        }
    }

    #[test]
    fn a_huge_sparse_matrix_stays_sparse() {
        let pool = Pool::new(100_000_000);
        let zeros = Matrix::zeros(&pool, Shape::new(1_000_000, 1_000_000)).unwrap();
        assert!(binary(&pool, Multiply, Operand::Scalar(2.0), Operand::Matrix(&zeros)).unwrap().is_sparse());
        assert!(binary(&pool, Add, Operand::Matrix(&zeros), Operand::Matrix(&zeros)).unwrap().is_sparse());
        assert!(unary(&pool, UnaryOp::Exp, &zeros).is_err());
    }

    #[test]
    fn a_choice_between_sparse_matrices_is_sparse() {
        let pool = Pool::for_tests();
        let sparse = |row| Matrix::from(Matrix::from(Dense::from_rows(&[row])).to_sparse(&pool).unwrap());
        let (test, no) = (sparse([1.0, 2.0, 0.0, 0.0]), sparse([f64::NAN, 0.0, 5.0, 0.0]));
        let chosen = select(&pool, Operand::Matrix(&test), Operand::Scalar(7.0), Operand::Matrix(&no)).unwrap();
        assert_eq!((chosen.is_sparse(), chosen.to_rows()), (true, vec![vec![7.0, 7.0, 5.0, 0.0]]));
    }

    #[test]
    fn a_row_with_a_column_is_refused_with_advice() {
        let error = broadcast_shape(Add, Shape::new(1, 3), Shape::new(3, 1)).unwrap_err();
        assert!(error.help().unwrap().contains("`t()`"));
    }
}
