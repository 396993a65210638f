//! What a map does with one run of rows.

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::aggregate::{Aggregate, Over, Summary};
use ferrodml_kernels::block::{self, BlockProgram, Input, Output, StepOp};
use ferrodml_kernels::compressed::Compressed;
use ferrodml_kernels::sort::Descent;
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, index, select};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Yield;
use crate::builtins::{AggregateStep, DiagonalStep, SortStep, TableStep, TallStep, TreeStep, windows};
use crate::primitive::Primitive;
use crate::{Builtin, Sandbox, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kernel {
    Block(BlockProgram),
    Primitive(Primitive),
    Columns(Range<usize>),
    /// The builtin as it is.
    Builtin {
        builtin: Builtin,
        wanted: usize,
    },
    /// A builtin whose `input_shape` starts with the number of rows.
    Images(Builtin),
    /// The rows of the first argument that are not empty, or those that the third marks.
    NonemptyRows,
    /// Assigning by positions to a matrix of so many rows. If it `is_aligned`, a mask stands for the positions of the
    /// rows, and the value has a row beside each of the target's.
    Scatter {
        rows: usize,
        is_aligned: bool,
    },
    // The steps of surveys stand beside their builtins.
    Aggregate(AggregateStep),
    Diagonal(DiagonalStep),
    Table(TableStep),
    Sort(SortStep),
    Tall(TallStep),
    Tree(TreeStep),
    /// Its arguments are the values, and perhaps their weights.
    Ranks(Descent),
}

impl Kernel {
    pub(super) fn run(
        &self,
        pool: &Pool,
        rows: Range<usize>,
        args: &mut [Value],
        yields: &[Yield],
    ) -> Result<Vec<Piece>> {
        let results = match self {
            Self::Block(program) => {
                return run_block(pool, &BlockProgram { rows: rows.len(), inset: None, ..program.clone() }, args);
            }
            Self::Aggregate(step) => return Ok(vec![step.run(pool, rows.start, args)?]),
            Self::Diagonal(step) => return Ok(vec![step.run(pool, args)?]),
            Self::Table(step) => return Ok(vec![step.run(pool, rows, args)?]),
            Self::Sort(step) => return Ok(vec![step.run(pool, rows.start, args)?]),
            Self::Tall(step) => return Ok(vec![step.run(pool, rows.start, args)?]),
            Self::Tree(step) => return step.run(pool, rows.start, args),
            Self::Ranks(descent) => {
                let values = Self::matrix(&args[0])?.to_dense(pool)?;
                let weights = Self::matrix(&args[1]).ok().map(|own| own.to_dense(pool)).transpose()?;
                let counts = descent.count(pool, rows.start, values.cells(), weights.as_ref().map(Dense::cells))?;
                return Ok(vec![Piece::Addend(counts.into())]);
            }
            Self::Images(builtin) => {
                windows::set_image_count(*builtin, args, rows.len());
                builtin.invoke(&Sandbox::new(pool.clone()), args, &[], 1)?
            }
            Self::Primitive(Primitive::Aggregate(aggregate, over @ (Over::All | Over::Columns))) => {
                return Ok(vec![Piece::Summary(Summary::of(pool, *aggregate, *over, Self::matrix(&args[0])?)?)]);
            }
            Self::Primitive(primitive) => [primitive.run(pool, &args.iter().collect::<Vec<_>>())?].into(),
            Self::Columns(cols) => {
                [index::slice(pool, Self::matrix(&args[0])?, 0..rows.len(), cols.clone())?.into()].into()
            }
            Self::Scatter { is_aligned: true, .. } => [crate::builtins::scatter_aligned(pool, args)?].into(),
            Self::Scatter { rows: all, .. } => [crate::builtins::scatter_in(pool, args, rows.start, *all)?].into(),
            Self::NonemptyRows => {
                [select::nonempty_rows(pool, Self::matrix(&args[0])?, Self::matrix(&args[2]).ok())?.into()].into()
            }
            Self::Builtin { builtin, wanted } => builtin.invoke(&Sandbox::new(pool.clone()), args, &[], *wanted)?,
        };
        let piece = |(result, kind): (&Value, &Yield)| {
            Self::matrix(result).cloned().map(if let Yield::Rows(_) = kind { Piece::Rows } else { Piece::Addend })
        };
        results.iter().zip(yields).map(piece).collect()
    }

    /// An argument that has been cut.
    pub fn matrix(value: &Value) -> Result<&Matrix> {
        match value {
            Value::Matrix(matrix) => Ok(matrix),
            other => bail!(Type, "a pass over rows has met {}", other.describe()),
        }
    }

    pub(super) fn gives_positions(&self, item: usize) -> bool {
        let aggregate = match self {
            Self::Primitive(Primitive::Aggregate(aggregate, _)) => *aggregate,
            Self::Block(program)
                if let Output::Rows(step) = program.outputs[item]
                    && let StepOp::RowAggregate(aggregate, _) = program.steps[step].op =>
            {
                aggregate
            }
            _ => return matches!((self, item), (Self::Builtin { builtin: Builtin::NearestNeighbors, .. }, 0)),
        };
        matches!(aggregate, Aggregate::IndexMin | Aggregate::IndexMax)
    }
}

/// An argument that an output is written over is left unset.
pub fn run_block(pool: &Pool, program: &BlockProgram, args: &mut [Value]) -> Result<Vec<Piece>> {
    run_block_on_compressed(pool, program, args, &[])
}

/// Where `compressed` has a matrix, that stands for the argument.
pub fn run_block_on_compressed(
    pool: &Pool,
    program: &BlockProgram,
    args: &mut [Value],
    compressed: &[Option<Compressed>],
) -> Result<Vec<Piece>> {
    let input = |(position, value): (usize, &mut Value)| match (compressed.get(position), value.number()) {
        (Some(Some(matrix)), _) => Input::Compressed(matrix.clone()),
        (_, Some(number)) => Input::Scalar(number),
        _ => match std::mem::take(value) {
            Value::Matrix(matrix) => Input::Matrix(matrix),
            other => unreachable!("a plan is made for numbers and matrices, not {}", other.describe()),
        },
    };
    let mut inputs: SmallVec<[_; 6]> = args.iter_mut().enumerate().map(input).collect();
    let outcome = block::run_on_some_rows(pool, program, &mut inputs);
    for (arg, input) in args.iter_mut().zip(inputs) {
        if let Input::Matrix(matrix) = input {
            *arg = matrix.into();
        }
    }
    outcome
}
