//! The terms that each row gives to the aggregates of a map.

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::{self, Aggregate, Over};
use ferrodml_kernels::block::{BlockProgram, BlockStep, Output, Source, StepId, StepOp};
use ferrodml_kernels::cellwise::{self, Operand};
use ferrodml_kernels::group::GroupFold;
use ferrodml_kernels::{BinaryOp, Dense, Matrix, Piece, Pool, Shape, Sparse, as_index, index, reshape};
use ferrodml_ops::Value;
use ferrodml_ops::builtins::{AggregateStep, TableStep};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Cut, Kernel, Map, run_block};

use super::spread::Fold;
use crate::worker::tables::Operands;

/// The numbers that leave are `t(weights) %*% values`, or follow from those.
pub struct Terms {
    /// Nothing for a column of ones.
    pub weights: Option<Matrix>,
    pub values: Matrix,
    pub fold: Fold,
}

/// For each result of a map, or nothing where there is no rule.
pub type AllTerms = Vec<Option<Vec<Terms>>>;

/// `args` are the `real` operands or their stand-ins, and
/// `pieces` are the results for the real ones.
pub fn of(pool: &Pool, map: &Map, args: &[Value], real: &Operands, pieces: &[Piece]) -> Result<AllTerms> {
    let matrix = |position: usize| Kernel::matrix(&args[position]).cloned();
    let found = || pieces[0].clone().finish(pool);
    Ok(vec![match map.kernel {
        Kernel::Block(ref program) => return of_block(pool, map, program, args),
        Kernel::Primitive(Primitive::Aggregate(Aggregate::Variance, over)) => {
            let mean = Primitive::Aggregate(Aggregate::Mean, over).run(pool, &[&real.values[0]])?;
            let squares = power_of_distances(pool, &matrix(0)?, operand(&mean), 2)?;
            [matrix(0)?, squares]
                .into_iter()
                .map(|own| folded(pool, Aggregate::Sum, over, own))
                .collect::<Result<_>>()?
        }
        Kernel::Primitive(Primitive::Aggregate(aggregate, over)) => {
            folded(pool, aggregate, over, matrix(0)?)?.map(|terms| vec![terms])
        }
        Kernel::Primitive(Primitive::Product(_)) => Some(vec![weighted(matrix(0)?, matrix(1)?)]),
        Kernel::Diagonal(step) => {
            let products = cellwise::binary(pool, BinaryOp::Multiply, operand(&args[0]), operand(&args[1]))?;
            let over = if step.is_trace { Over::All } else { Over::Columns };
            folded(pool, Aggregate::Sum, over, products)?.map(|terms| vec![terms])
        }
        Kernel::Ranks(_) => {
            let weights = matrix(1).ok();
            let values = Terms { weights: weights.clone(), values: matrix(0)?, fold: Fold::Extreme };
            Some([values].into_iter().chain(weights.map(plain)).collect())
        }
        Kernel::Aggregate(AggregateStep::LastGroup) => Some(vec![holding(pool, &matrix(1)?, found()?.get(0, 0))?]),
        Kernel::Aggregate(AggregateStep::Fold { fold, count }) => Some(of_groups(pool, fold, count, args)?),
        Kernel::Table(_) if matrix(0)?.cols() > 1 => None,
        Kernel::Table(TableStep::Term(shape) | TableStep::DenseTerm(shape)) => {
            let rows = matrix(0)?.rows();
            let members = members(pool, rows, [&args[0], &args[2]], shape.rows)?;
            Some(vec![weighted(members, self::members(pool, rows, [&args[1], &1.into()], shape.cols)?)])
        }
        Kernel::Table(TableStep::Counting) => Some(Vec::new()),
        Kernel::Table(_) => Some(of_extents(pool, args, real, &found()?)?),
        Kernel::Builtin { .. } | Kernel::Images(_) => Some(vec![row_by_row(pool, map, args)?]),
        Kernel::Primitive(_)
        | Kernel::Columns(_)
        | Kernel::NonemptyRows
        | Kernel::Scatter { .. }
        | Kernel::Sort(_)
        | Kernel::Tall(_)
        | Kernel::Tree(_) => None,
    }])
}

fn plain(values: Matrix) -> Terms {
    Terms { weights: None, values, fold: Fold::Sums }
}

pub fn weighted(weights: Matrix, values: Matrix) -> Terms {
    Terms { weights: Some(weights), ..plain(values) }
}

fn operand(value: &Value) -> Operand<'_> {
    if let Value::Matrix(matrix) = value {
        Operand::Matrix(matrix)
    } else {
        Operand::Scalar(value.number().unwrap_or(f64::NAN))
    }
}

/// The digits of a product can tell its factors.
fn folded(pool: &Pool, aggregate: Aggregate, over: Over, values: Matrix) -> Result<Option<Terms>> {
    let fold = match (aggregate, over) {
        (Aggregate::Sum | Aggregate::Mean, Over::All) => Fold::Total,
        (Aggregate::Sum | Aggregate::Mean, _) => Fold::Sums,
        (Aggregate::Min | Aggregate::Max, _) => Fold::Extreme,
        _ => return Ok(None),
    };
    let is_wide = over == Over::All && values.cols() > 1;
    let values = if is_wide { aggregate::of_rows(pool, aggregate, &values)?.into() } else { values };
    Ok(Some(Terms { weights: None, values, fold }))
}

/// The program runs again, to keep what it folds.
fn of_block(pool: &Pool, map: &Map, program: &BlockProgram, args: &[Value]) -> Result<AllTerms> {
    let mut keeping =
        BlockProgram { rows: rows_of_cut(args, &map.cuts), last_layout: Default::default(), ..program.clone() };
    let width = |source| match source {
        Source::Step(step) => program.steps[step].width,
        Source::Rows(input) | Source::Side(input) => args[input].shape().map_or(1, |shape| shape.cols),
    };
    let mut folds = std::mem::take(&mut keeping.outputs);
    for fold in &mut folds {
        if let Output::Total(aggregate, source @ Source::Step(_)) = fold
            && width(*source) > 1
        {
            keeping.steps.push(BlockStep { op: StepOp::RowAggregate(*aggregate, *source), width: 1 });
            *source = Source::Step(StepId(keeping.steps.len() - 1));
        }
    }
    let place =
        |outputs: &[Output], step| outputs.iter().position(|own| matches!(*own, Output::Rows(own) if own == step));
    for source in folds.iter().filter(|fold| !matches!(fold, Output::Rows(_))).flat_map(|fold| fold.sources()) {
        if let Source::Step(step) = source
            && place(&keeping.outputs, step).is_none()
        {
            keeping.outputs.push(Output::Rows(step));
        }
    }
    let pieces = if keeping.outputs.is_empty() { Vec::new() } else { run_block(pool, &keeping, &mut args.to_vec())? };
    let matrix = |source| match source {
        Source::Step(step) => pieces[place(&keeping.outputs, step).expect("it is kept")].clone().finish(pool),
        Source::Rows(input) | Source::Side(input) => Kernel::matrix(&args[input]).cloned(),
    };
    let terms = |&fold| {
        let terms = match fold {
            Output::Rows(_) => None,
            Output::Total(aggregate, source) => folded(pool, aggregate, Over::All, matrix(source)?)?,
            Output::Columns(aggregate, source) => folded(pool, aggregate, Over::Columns, matrix(source)?)?,
            Output::Cross { left, right } => Some(weighted(matrix(left)?, matrix(right)?)),
        };
        Ok(terms.map(|terms| vec![terms]))
    };
    folds.iter().map(terms).collect()
}

fn rows_of_cut(args: &[Value], cuts: &[Cut]) -> usize {
    args.iter().zip(cuts).find(|(_, cut)| **cut == Cut::Rows).and_then(|(arg, _)| arg.shape()).map_or(0, |own| own.rows)
}

fn of_groups(pool: &Pool, fold: GroupFold, count: usize, args: &[Value]) -> Result<Vec<Terms>> {
    let target = Kernel::matrix(&args[0])?.clone();
    let weights = if let Value::Unset = args[2] { &Value::Int(1) } else { &args[2] };
    let (groups, rows) = (members(pool, target.rows(), [&args[1], weights], count)?, target.rows());
    let values = match fold {
        GroupFold::Size => return Ok(vec![plain(groups)]),
        GroupFold::Deviation(order) => {
            let marks = members(pool, rows, [&args[1], &1.into()], count)?;
            let means = Primitive::PRODUCT.run(pool, &[&marks.into(), &args[3]])?;
            power_of_distances(pool, &target, operand(&means), order)?
        }
        GroupFold::Sum | GroupFold::Mean | GroupFold::Extreme(_) => target,
    };
    let fold = if let GroupFold::Extreme(_) = fold { Fold::Extreme } else { Fold::Sums };
    Ok(vec![Terms { fold, ..weighted(groups.clone(), values) }, plain(groups)])
}

/// A column for each of `count` groups, with the weight of each row that is in it.
fn members(pool: &Pool, rows: usize, [groups, weights]: [&Value; 2], count: usize) -> Result<Matrix> {
    let cell = |of: &Value, row| {
        if let Value::Matrix(column) = of { column.get(row, 0) } else { of.number().unwrap_or(f64::NAN) }
    };
    pool.reserve::<[f64; 8]>(count)?;
    let members = Sparse::from_row_runs(pool, Shape::new(rows, count), rows, |rows, out| {
        for (group, weight) in rows.map(|row| (as_index(cell(groups, row)), cell(weights, row))) {
            if (1..=count as i64).contains(&group) && weight != 0.0 && !weight.is_nan() {
                out.push(group as usize - 1, weight);
            }
            out.end_row();
        }
    });
    members.map(Matrix::from)
}

fn power_of_distances(pool: &Pool, values: &Matrix, centres: Operand, order: u32) -> Result<Matrix> {
    let distances = cellwise::binary(pool, BinaryOp::Subtract, Operand::Matrix(values), centres)?;
    cellwise::binary(pool, BinaryOp::Power, Operand::Matrix(&distances), Operand::Scalar(order.into()))
}

/// The last index may leave if its rows could be counted.
fn holding(pool: &Pool, indices: &Matrix, last: f64) -> Result<Terms> {
    let marks = (0..indices.rows()).map(|row| f64::from(as_index(indices.get(row, 0)) as f64 == last)).collect();
    Ok(plain(Dense::from_vec(pool, Shape::new(indices.rows(), 1), marks)?.into()))
}

/// The size of a table is that of its last row and column. Entries with a NaN do not count.
fn of_extents(pool: &Pool, args: &[Value], real: &Operands, found: &Matrix) -> Result<Vec<Terms>> {
    let mut entered = Matrix::filled(pool, Kernel::matrix(&args[0])?.shape(), 1.0)?;
    for entries in args {
        let is_number = cellwise::binary(pool, BinaryOp::Equal, operand(entries), operand(entries))?;
        entered = cellwise::binary(pool, BinaryOp::Multiply, Operand::Matrix(&entered), Operand::Matrix(&is_number))?;
    }
    let mut terms = Vec::new();
    for (axis, indices) in
        args[..2].iter().enumerate().filter_map(|(axis, own)| Some((axis, Kernel::matrix(own).ok()?)))
    {
        // The coordinator knows the last of its own indices, as in `table(seq(1, n), y)`.
        let last = found.get(0, axis);
        if real.marks[axis].is_some() || as_index(Kernel::matrix(&real.values[axis])?.bounds().high) as f64 != last {
            terms.push(Terms { weights: Some(entered.clone()), ..holding(pool, indices, last)? });
        }
    }
    Ok(terms)
}

/// For a sum that no formula takes apart: the term of each row alone.
fn row_by_row(pool: &Pool, map: &Map, args: &[Value]) -> Result<Terms> {
    let term = |row: usize| {
        let own = |(arg, &cut): (&Value, &Cut)| match arg {
            Value::Matrix(matrix) if cut == Cut::Rows => {
                index::slice(pool, matrix, row..row + 1, 0..matrix.cols()).map(Value::from)
            }
            _ => Ok(arg.clone()),
        };
        let mut args = args.iter().zip(&map.cuts).map(own).collect::<Result<Vec<_>>>()?;
        let term = map.run(pool, row, &mut args)?.remove(0).finish(pool)?;
        let flat = Shape::new(1, term.shape().cells());
        reshape::reshape(pool, term, flat)
    };
    reshape::bind_rows(pool, (0..rows_of_cut(args, &map.cuts)).map(term).collect::<Result<_>>()?).map(plain)
}
