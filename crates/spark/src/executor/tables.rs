//! The steps of `table`. Their arguments are the row indices, the column indices and the weights.

use ferrodml_kernels::group::{self, Operand};
use ferrodml_kernels::reshape::Sequence;
use ferrodml_kernels::{Dense, Matrix, Pool, Result, Shape};
use ferrodml_ops::Value;

use super::Block;
use crate::parcel::Item;

/// The cells of a matrix, or the one number that stands for all.
enum Entries {
    Each(Dense),
    Same(f64),
}

impl Entries {
    fn of(pool: &Pool, args: &[Item]) -> Result<[Self; 3]> {
        let of = |arg: &Item| match arg.clone().into_value().number() {
            Some(number) => Ok(Self::Same(number)),
            None => arg.matrix().to_dense(pool).map(Self::Each),
        };
        Ok([of(&args[0])?, of(&args[1])?, of(&args[2])?])
    }

    fn get(&self, entry: usize) -> f64 {
        match self {
            Self::Each(cells) => cells.cells()[entry],
            Self::Same(number) => *number,
        }
    }

    fn operand(&self) -> Operand<'_> {
        match self {
            Self::Each(cells) => Operand::Each(cells.cells()),
            Self::Same(number) => Operand::Same(*number),
        }
    }
}

pub(super) fn survey(block: &Block, args: &[Item]) -> Result<Vec<Item>> {
    let (count, [rows, cols, weights]) = (args[0].matrix().shape().cells(), Entries::of(block.pool, args)?);
    let (mut least, mut most_row, mut most_col) = (1f64, 0f64, 0f64);
    for [row, col, weight] in (0..count).map(|entry| [rows.get(entry), cols.get(entry), weights.get(entry)]) {
        if !(row.is_nan() || col.is_nan() || weight.is_nan()) {
            (least, most_row, most_col) = (least.min(row).min(col), most_row.max(row), most_col.max(col));
        }
    }
    let first = block.rows.start * args[0].matrix().cols() + 1;
    let counts_rows = (0..count).all(|entry| rows.get(entry) == (first + entry) as f64);
    Ok([least, most_row, most_col, counts_rows.into()].map(|number| Value::Double(number).into()).into())
}

pub(super) fn table(pool: &Pool, args: &[Item], shape: Shape) -> Result<Matrix> {
    let [Entries::Each(rows), cols, weights] = Entries::of(pool, args)? else { unreachable!("it has row indices") };
    group::table(pool, rows.cells(), cols.operand(), weights.operand(), Some(shape))
}

/// It is given no row indices.
pub(super) fn one_hot(block: &Block, mut args: Vec<Item>, cols: usize) -> Result<Matrix> {
    let count = block.rows.len();
    args.insert(0, Sequence::new(1.0, count as f64, 1.0)?.rows(block.pool, 0..count)?.into());
    table(block.pool, &args, Shape::new(count, cols))
}
