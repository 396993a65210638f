//! What the code of a loop leaves to the kernels. They work on its words, and make no matrix.

use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::product::View;
use ferrodml_kernels::small::{self, Tile};
use ferrodml_kernels::{BinaryOp, Shape, UnaryOp};
use ferrodml_ops::Range;
use ferrodml_ops::Value;

use super::steps::{Number, Small};
use crate::bytecode::Word;

#[derive(Debug)]
pub(super) struct Routine {
    pub task: Task,
    /// It overlaps no operand.
    pub result: Small,
}

/// A number is a matrix of one cell here.
#[derive(Debug)]
pub(super) enum Task {
    Unary(UnaryOp, Small),
    Binary(BinaryOp, [Small; 2]),
    Select([Small; 3]),
    Aggregate(Aggregate, Over, Small),
    Product([Small; 2], [bool; 2]),
    /// Without a right side, the inverse.
    Solve(Small, Option<Small>),
    Fill(Word),
    Copy(Small),
    Transpose(Small),
    /// Of the bounds and the step of a loop.
    Range([Option<(Number, Word)>; 3]),
}

impl Number {
    pub fn value(self, bits: u64) -> Value {
        match self {
            Self::Int => Value::Int(bits as i64),
            Self::Double => Value::Double(f64::from_bits(bits)),
            Self::Bool => Value::Bool(bits != 0),
        }
    }
}

impl Routine {
    /// Tells whether it has succeeded. If not, the interpreter must do the operation.
    pub fn run(&self, words: &mut [f64]) -> bool {
        let Small { first, shape } = self.result;
        let (before, rest) = words.split_at_mut(first as usize);
        let (out, after) = rest.split_at_mut(shape.cells());
        let from = |word: Word| match (word as usize).checked_sub(before.len() + shape.cells()) {
            Some(position) => &after[position..],
            None => &before[word as usize..],
        };
        let cells = |small: Small| &from(small.first)[..small.shape.cells()];
        let tile = |small: Small| match small.shape {
            own if own == shape => Tile::Cells(cells(small)),
            Shape { rows: 1, cols: 1 } => Tile::Scalar(cells(small)[0]),
            Shape { rows: 1, .. } => Tile::PerColumn(cells(small)),
            _ => Tile::PerRow(cells(small)),
        };
        match self.task {
            Task::Unary(op, x) => small::unary(op, cells(x), out),
            Task::Binary(op, [a, b]) => small::binary(op, tile(a), tile(b), shape.cols, out),
            Task::Select([test, yes, no]) => small::select(tile(test), tile(yes), tile(no), shape.cols, out),
            Task::Aggregate(aggregate, Over::All, x) => out[0] = small::of_all(aggregate, cells(x)),
            Task::Aggregate(aggregate, Over::Rows, x) => small::of_rows(aggregate, cells(x), out),
            Task::Aggregate(aggregate, Over::Columns, x) => small::of_columns(aggregate, cells(x), out),
            Task::Product(factors, transposed) => {
                let [a, b] = [0, 1].map(|side| {
                    let view = View::new(cells(factors[side]), factors[side].shape.rows, factors[side].shape.cols);
                    if transposed[side] { view.t() } else { view }
                });
                return small::multiply(out, a, b);
            }
            Task::Solve(a, b) => {
                match b {
                    Some(b) => out.copy_from_slice(cells(b)),
                    None => {
                        out.fill(0.0);
                        out.iter_mut().step_by(shape.cols + 1).for_each(|cell| *cell = 1.0);
                    }
                }
                return small::solve(cells(a), shape.rows, out);
            }
            Task::Fill(value) => out.fill(from(value)[0]),
            Task::Copy(x) => out.copy_from_slice(cells(x)),
            Task::Transpose(x) => {
                for (row, line) in cells(x).chunks_exact(shape.rows).enumerate() {
                    out[row..].iter_mut().step_by(shape.cols).zip(line).for_each(|(out, &cell)| *out = cell);
                }
            }
            Task::Range(numbers) => {
                let [first, last, step] =
                    numbers.map(|own| own.map_or(Value::Unset, |(kind, word)| kind.value(from(word)[0].to_bits())));
                let Ok(range) = Range::between(&first, &last, &step) else { return false };
                out.copy_from_slice(&[range.first as u64, range.step as u64, range.rounds].map(f64::from_bits));
            }
        }
        true
    }
}
