//! Work that can be done on any run of rows alone, whether those come from disk or lie on another machine.

use std::ops::Range;

use ferrodml_kernels::aggregate::{Over, Summary};
use ferrodml_kernels::block::{Output, Program, Source};
use ferrodml_kernels::{Piece, Pool, Result, Shape, bail, cellwise, index, product, reshape};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Access, Builtin, Facts, Sandbox, Value, builtins};
use serde::{Deserialize, Serialize};

use crate::work::{self, Work};

/// Plain data, which can be sent to where the rows are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    kernel: Kernel,
    /// Never 0.
    pub rows: usize,
    /// For each argument of the work.
    pub cuts: Vec<Cut>,
    /// For each result.
    pub yields: Vec<Yield>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Kernel {
    Block(Program),
    Primitive(Primitive),
    Columns(Range<usize>),
    Builtin { name: String, wanted: usize },
}

/// What a run of rows needs of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cut {
    Whole,
    Rows,
    /// The columns that have the numbers of the rows.
    Columns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Yield {
    /// A [`Piece::Rows`]. Unless it `is_dense` for sure, it may take far less memory than its cells would.
    Rows { cols: usize, is_dense: bool },
    /// Pieces that merge into a matrix of this shape.
    Matrix(Shape),
    /// Pieces that merge into a double.
    Scalar,
}

impl Pass {
    /// Nothing if the work needs all rows at once. An error is the one that the work itself would give.
    pub fn of(work: &Work, args: &[Value]) -> Result<Option<Self>> {
        let parts = match *work {
            Work::Block(program) => of_block(program, args),
            Work::Primitive(primitive) => of_primitive(primitive, args)?,
            Work::Builtin { builtin, wanted, .. } => of_builtin(builtin, wanted, args)?,
            Work::Index { .. } => work.part(args)?.and_then(|(rows, cols)| of_columns(rows, cols, args)),
            Work::Assign(_) | Work::Make(_) => None,
        };
        let Some((kernel, cuts, yields)) = parts else { return Ok(None) };
        let mut cut = args.iter().zip(&cuts).filter(|(_, cut)| **cut == Cut::Rows).map(|(arg, _)| arg.matrix_shape());
        let Some(Some(Shape { rows, .. })) = cut.clone().next() else { return Ok(None) };
        let has_cells = cut.clone().flatten().any(|shape| shape.cells() > 0);
        let fits = has_cells && cut.all(|shape| shape.is_some_and(|shape| shape.rows == rows));
        Ok(fits.then_some(Self { kernel, rows, cuts, yields }))
    }

    /// Runs on arguments in memory that have been cut to the same rows, at least one.
    pub fn run(&self, pool: &Pool, args: &mut [Value]) -> Result<Vec<Piece>> {
        let matrix = |value: &Value| match value {
            Value::Matrix(matrix) => Ok(matrix.clone()),
            other => bail!(Type, "a pass over rows has met {}", other.describe()),
        };
        let results = match &self.kernel {
            Kernel::Block(program) => {
                let first = self.cuts.iter().position(|&cut| cut == Cut::Rows).expect("a pass cuts an argument");
                return work::run_block(pool, &Program { rows: matrix(&args[first])?.rows(), ..program.clone() }, args);
            }
            Kernel::Primitive(Primitive::Aggregate(aggregate, over @ (Over::All | Over::Columns))) => {
                return Ok(vec![Piece::Summary(Summary::of(pool, *aggregate, *over, &matrix(&args[0])?)?)]);
            }
            Kernel::Primitive(primitive) => [primitive.run(pool, &work::references(args))?].into(),
            Kernel::Columns(cols) => {
                let source = matrix(&args[0])?;
                [index::slice(pool, &source, 0..source.rows(), cols.clone())?.into()].into()
            }
            Kernel::Builtin { name, wanted } => {
                let Some(builtin) = builtins::find(name) else { bail!(Name, "there is no builtin `{name}`") };
                builtin.invoke(&Sandbox::new(pool.clone()), args, &[], *wanted)?
            }
        };
        let piece = |(result, kind): (&Value, &Yield)| {
            matrix(result).map(if matches!(kind, Yield::Rows { .. }) { Piece::Rows } else { Piece::Addend })
        };
        results.iter().zip(&self.yields).map(piece).collect()
    }
}

impl Yield {
    /// The result, from the piece that all others have been merged into.
    pub fn finish(self, pool: &Pool, piece: Piece) -> Result<Value> {
        work::finish(pool, piece, self == Self::Scalar)
    }
}

type Parts = Option<(Kernel, Vec<Cut>, Vec<Yield>)>;

fn cut_if(is_cut: bool) -> Cut {
    if is_cut { Cut::Rows } else { Cut::Whole }
}

fn of_block(program: &Program, args: &[Value]) -> Parts {
    if (0..args.len()).any(|input| program.reads_rows(input) && program.reads_whole(input)) {
        return None;
    }
    let width = |source| match source {
        Source::Step(step) => program.steps[step].width,
        Source::Rows(input) | Source::Side(input) => args[input].shape().map_or(1, |shape| shape.cols),
    };
    let yields = program.outputs.iter().map(|&output| match output {
        Output::Rows(step) => Yield::Rows { cols: program.steps[step].width, is_dense: true },
        Output::Total(..) => Yield::Scalar,
        Output::Columns(_, source) => Yield::Matrix(Shape::new(1, width(source))),
        Output::Cross { left, right } => Yield::Matrix(Shape::new(width(left), width(right))),
    });
    let cuts = (0..args.len()).map(|input| cut_if(program.reads_rows(input))).collect();
    Some((Kernel::Block(program.clone()), cuts, yields.collect()))
}

fn of_primitive(primitive: Primitive, args: &[Value]) -> Result<Parts> {
    let shapes: Vec<_> = args.iter().filter_map(Value::matrix_shape).collect();
    if shapes.len() + args.iter().filter_map(Value::number).count() < args.len() {
        return Ok(None);
    }
    let is_dense = args.iter().all(|arg| arg.sparse_nonzeros().is_none());
    let cell_by_cell = |shape: Shape| {
        let cuts = args.iter().map(|arg| cut_if(arg.shape().is_some_and(|own| own.rows == shape.rows)));
        (cuts.collect(), Yield::Rows { cols: shape.cols, is_dense })
    };
    let (cuts, result) = match (primitive, &shapes[..]) {
        (Primitive::Unary(_) | Primitive::Binary(_), &[shape]) => cell_by_cell(shape),
        (Primitive::Binary(op), &[a, b]) => cell_by_cell(cellwise::broadcast_shape(op, a, b)?),
        (Primitive::Select, [_, ..]) => cell_by_cell(cellwise::select_shape(shapes.iter().copied())?),
        (Primitive::Aggregate(_, over), &[shape]) => match over {
            Over::All => (vec![Cut::Rows], Yield::Scalar),
            Over::Rows => (vec![Cut::Rows], Yield::Rows { cols: 1, is_dense: true }),
            Over::Columns => (vec![Cut::Rows], Yield::Matrix(Shape::new(1, shape.cols))),
        },
        (Primitive::Product([left, right]), &[a, b]) => {
            let oriented = |shape: Shape, transposed| if transposed { shape.transposed() } else { shape };
            let shape = product::result_shape(oriented(a, left), oriented(b, right))?;
            if left || (!right && args[1].bytes() > args[0].bytes().max(shape.bytes(None))) {
                let along = |is_by_rows| if is_by_rows { Cut::Rows } else { Cut::Columns };
                (vec![along(left), along(!right)], Yield::Matrix(shape))
            } else {
                (vec![Cut::Rows, Cut::Whole], Yield::Rows { cols: shape.cols, is_dense })
            }
        }
        _ => return Ok(None),
    };
    Ok(Some((Kernel::Primitive(primitive), cuts, vec![result])))
}

fn of_builtin(builtin: &Builtin, wanted: usize, args: &[Value]) -> Result<Parts> {
    let cuts = match (builtin.signature.access)(args) {
        Access::RowsOf(position) => (0..args.len()).map(|own| cut_if(own == position)).collect(),
        Access::RowsOfAll => {
            let shapes = args.iter().map(Value::matrix_shape).collect::<Option<Vec<_>>>();
            let Some(shapes) = shapes.filter(|shapes| shapes.len() > 1) else { return Ok(None) };
            reshape::adjoined_shape(&shapes)?;
            vec![Cut::Rows; args.len()]
        }
        Access::Whole | Access::Runs | Access::Handles => return Ok(None),
    };
    let facts = (builtin.facts)(&args.iter().map(Facts::of_value).collect::<Vec<_>>());
    let yields = facts.iter().map(|result| Yield::Rows { cols: result.cols.known().unwrap_or(1), is_dense: false });
    Ok(Some((Kernel::Builtin { name: builtin.signature.name.into(), wanted }, cuts, yields.take(wanted).collect())))
}

fn of_columns(rows: Range<usize>, cols: Range<usize>, args: &[Value]) -> Parts {
    let result = Yield::Rows { cols: cols.len(), is_dense: args[0].sparse_nonzeros().is_none() };
    let cuts = (0..args.len()).map(|position| cut_if(position == 0)).collect();
    (rows.len() == args[0].shape()?.rows).then(|| (Kernel::Columns(cols), cuts, vec![result]))
}
