//! Work that any run of rows can do alone.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::Over;
use ferrodml_kernels::block::{BlockProgram, InputId, Output, Source};
use ferrodml_kernels::group::GroupSummary;
use ferrodml_kernels::{Matrix, Piece, Pool, Shape, cellwise, product};
use serde::{Deserialize, Serialize};

use super::{Kernel, Move, Split};
use crate::primitive::Primitive;
use crate::{Call, Facts, Opener, Outline, Value};

/// Plain data, which can be sent to where the rows are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Map {
    pub kernel: Kernel,
    /// Never 0.
    pub rows: usize,
    /// For each argument.
    pub cuts: Vec<Cut>,
    /// For each result.
    pub yields: Vec<Yield>,
}

/// What a run of rows needs of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cut {
    Whole,
    Rows,
    /// The columns that have the numbers of the rows.
    Columns,
}

/// What the pieces of a result make, as far as can be told before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Yield {
    /// Each is a [`Piece::Rows`].
    Rows(Outline),
    /// Each is a [`Piece::Addend`].
    Sum(Outline),
    /// They merge into a dense matrix.
    Matrix(Shape),
    /// Each is a [`Piece::Groups`].
    Groups(Shape),
    /// They merge into a double.
    Scalar,
}

impl Yield {
    pub fn bytes(self) -> usize {
        match self {
            Self::Rows(outline) | Self::Sum(outline) => outline.bytes(),
            Self::Matrix(shape) => shape.bytes(None),
            Self::Groups(shape) => GroupSummary::bytes_for(shape),
            Self::Scalar => 0,
        }
    }

    /// The result, from the piece that all others have been merged into.
    pub fn finish(self, pool: &Pool, piece: Piece) -> Result<Value> {
        let matrix = piece.finish(pool)?;
        Ok(if self == Self::Scalar { matrix.get(0, 0).into() } else { matrix.into() })
    }
}

impl Map {
    /// It cuts by rows the matrices at the positions that `is_cut` picks. Nothing unless they have cells, and equally
    /// many rows.
    pub fn new(kernel: Kernel, args: &[Value], is_cut: impl Fn(usize) -> bool, yields: Vec<Yield>) -> Option<Self> {
        let cuts = (0..args.len()).map(|position| if is_cut(position) { Cut::Rows } else { Cut::Whole });
        Self::with_cuts(kernel, args, cuts.collect(), yields)
    }

    fn with_cuts(kernel: Kernel, args: &[Value], cuts: Vec<Cut>, yields: Vec<Yield>) -> Option<Self> {
        let mut cut = args.iter().zip(&cuts).filter(|(_, cut)| **cut == Cut::Rows).map(|(arg, _)| arg.matrix_shape());
        let (rows, has_cells) = (cut.clone().next()??.rows, cut.clone().flatten().any(|shape| shape.cells() > 0));
        let fits = has_cells && cut.all(|shape| shape.is_some_and(|shape| shape.rows == rows));
        fits.then_some(Self { kernel, rows, cuts, yields })
    }

    /// The split of a builtin for which some rows of the arguments that `is_cut` picks give the same rows of each result.
    pub fn of_call(call: &Call, is_cut: impl Fn(usize) -> bool) -> Result<Option<Split>> {
        let facts = (call.builtin.facts)(&call.args.iter().map(Facts::expected_of).collect::<Vec<_>>());
        let yields =
            facts.iter().take(call.wanted).map(|result| result.outline().map(Yield::Rows)).collect::<Option<_>>();
        let kernel = Kernel::Builtin { builtin: call.builtin, wanted: call.wanted };
        Ok(yields.and_then(|yields| Self::new(kernel, call.args, is_cut, yields)).map(Split::Map))
    }

    pub fn of_block(program: &BlockProgram, args: &[Value]) -> Option<Self> {
        if InputId::below(args.len()).any(|input| program.reads_rows(input) && program.reads_whole(input)) {
            return None;
        }
        let width = |source| match source {
            Source::Step(step) => program.steps[step].width,
            Source::Rows(input) | Source::Side(input) => args[input].shape().map_or(1, |shape| shape.cols),
        };
        let yields = program.outputs.iter().map(|&output| match output {
            Output::Rows(step) => Yield::Rows(Outline::dense(Shape::new(program.rows, program.steps[step].width))),
            Output::Total(..) => Yield::Scalar,
            Output::Columns(_, source) => Yield::Matrix(Shape::new(1, width(source))),
            Output::Cross { left, right } => Yield::Matrix(Shape::new(width(left), width(right))),
        });
        Self::new(Kernel::Block(program.clone()), args, |input| program.reads_rows(InputId(input)), yields.collect())
    }

    /// Runs on arguments in memory that have been cut to the rows from `top` on, at least one.
    pub fn run(&self, pool: &Pool, top: usize, args: &mut [Value]) -> Result<Vec<Piece>> {
        let first = self.cuts.iter().position(|&cut| cut == Cut::Rows).expect("a map cuts an argument");
        let rows = args[first].shape().map_or(0, |shape| shape.rows);
        self.kernel.run(pool, top..top + rows, args, &self.yields)
    }

    /// Gives now the error that a builtin would have for its arguments, by a run on one made-up row.
    pub fn check(&self, pool: &Pool, args: &[Value]) -> Result<()> {
        let Kernel::Builtin { .. } = self.kernel else { return Ok(()) };
        let (mut sample, mut opener) = (args.to_vec(), Opener::new(pool));
        for (arg, &cut) in sample.iter_mut().zip(&self.cuts) {
            match arg.shape().filter(|_| cut == Cut::Rows) {
                Some(shape) => *arg = Matrix::zeros(pool, Shape::new(1, shape.cols))?.into(),
                None => opener.open(arg)?,
            }
        }
        self.run(pool, 0, &mut sample).map(drop)
    }
}

impl Primitive {
    /// An error is the one that the operator itself would give.
    pub fn split(self, args: &[Value]) -> Result<Option<Split>> {
        if let Self::Binary(op) = self
            && let Some(split) = crate::builtins::split_comparison(op, args)
        {
            return Ok(Some(split));
        }
        let shapes: Vec<_> = args.iter().filter_map(Value::matrix_shape).collect();
        if shapes.is_empty() || shapes.len() + args.iter().filter_map(Value::number).count() < args.len() {
            return Ok(None);
        }
        match (self, &shapes[..]) {
            (Self::Transpose, _) => return Ok(Some(Split::Move(Move::Transpose))),
            (Self::Extent(_) | Self::ShapeCode | Self::Broadcast | Self::Unbroadcast, _) | (Self::Product(_), [_]) => {
                return Ok(None);
            }
            (Self::Binary(op), &[a, b]) => _ = cellwise::broadcast_shape(op, a, b)?,
            (Self::Select, _) => _ = cellwise::select_shape(shapes.iter().copied())?,
            (Self::Product([left, right]), &[a, b]) => {
                let oriented = |shape, transposed| Outline::dense(shape).transposed_if(transposed).shape;
                product::result_shape(oriented(a, left), oriented(b, right))?;
            }
            _ => {}
        }
        let kernel = Kernel::Primitive(self);
        let map = match (self, self.outline(args)) {
            (_, None) => Map::new(kernel, args, |_| true, vec![Yield::Scalar]),
            (Self::Aggregate(_, Over::Columns), Some(result)) => {
                Map::new(kernel, args, |_| true, vec![Yield::Matrix(result.shape)])
            }
            (Self::Product([left, right]), Some(result))
                if left || (!right && args[1].bytes() > args[0].bytes().max(result.shape.bytes(None))) =>
            {
                let along = |is_by_rows| if is_by_rows { Cut::Rows } else { Cut::Columns };
                Map::with_cuts(kernel, args, vec![along(left), along(!right)], vec![Yield::Sum(result)])
            }
            (Self::Product(_), Some(result)) => Map::new(kernel, args, |side| side == 0, vec![Yield::Rows(result)]),
            (_, Some(result)) => {
                let is_cut = |position: usize| args[position].shape().is_some_and(|own| own.rows == result.shape.rows);
                Map::new(kernel, args, is_cut, vec![Yield::Rows(result)])
            }
        };
        Ok(map.map(Split::Map))
    }

    /// What a result that is a matrix is expected to be, if the arguments fit.
    pub fn outline(self, args: &[Value]) -> Option<Outline> {
        let facts: Vec<_> = args.iter().map(Facts::expected_of).collect();
        self.facts(&facts.iter().collect::<Vec<_>>()).outline()
    }
}

impl Split {
    /// Of taking these rows and columns of the first argument, which is a matrix.
    pub fn of_slice(rows: Range<usize>, cols: Range<usize>, args: &[Value]) -> Self {
        let columns = args[0]
            .outline()
            .filter(|whole| rows.len() == whole.shape.rows && cols.len() < whole.shape.cols)
            .and_then(|whole| {
                let result = whole.of_columns(cols.len());
                Map::new(Kernel::Columns(cols.clone()), args, |position| position == 0, vec![Yield::Rows(result)])
            });
        columns.map_or(Self::Move(Move::Slice(rows, cols)), Self::Map)
    }
}
