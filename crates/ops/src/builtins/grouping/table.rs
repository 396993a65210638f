//! `table`. In parts, a one-hot encoding stays with its labels, and any other table is a sum of those of the parts.

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::aggregate::{Aggregate, Over, Summary};
use ferrodml_kernels::group::{self, Operand};
use ferrodml_kernels::reshape::Sequence;
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, Shape, Share};

use crate::derivative::{Derivative, rule};
use crate::split::{HoldsPositions, Kernel, Map, Parts, Split, Yield};
use crate::{Call, Facts, Maker, Outline, Results, Size, Value, one};

/// The arguments of a call, checked.
pub struct TableCall {
    /// The row indices, the column indices and the weights. The last two may be numbers.
    pub entries: [Value; 3],
    pub shape: Option<Shape>,
}

impl TableCall {
    pub fn of(call: &Call) -> Result<Self> {
        let (weights, sizes) = table_layout(|position| call.is_given(position));
        let shape = sizes.map_or(Ok(None), |[rows, cols]| table_shape(&call.args[rows], &call.args[cols]))?;
        let wanted = call.shape(0)?;
        for position in weights.into_iter().chain([1]).rev().filter(|&position| call.args[position].number().is_none())
        {
            let found = call.shape(position).map_err(|_| call.mismatch(position, "a number or a matrix"))?;
            let is_same_vector = (wanted.rows == 1 || wanted.cols == 1) && found == wanted.transposed();
            if found != wanted && !is_same_vector {
                bail!(Shape, "{} must be a number or {wanted} like `A`, but is a {found} matrix", call.label(position));
            }
        }
        let weights = weights.map_or(Value::Double(1.0), |position| call.args[position].clone());
        Ok(Self { entries: [call.args[0].clone(), call.args[1].clone(), weights], shape })
    }
}

/// The positions of the weights and of the sizes, which depend on how many arguments a `table` has.
fn table_layout(is_given: impl Fn(usize) -> bool) -> (Option<usize>, Option<[usize; 2]>) {
    match (is_given(2), is_given(3), is_given(4)) {
        (true, false, true) => (None, Some([2, 4])),
        (has_weights, _, true) => (has_weights.then_some(2), Some([3, 4])),
        (_, true, false) => (None, Some([2, 3])),
        (true, false, false) => (Some(2), None),
        (false, false, false) => (None, None),
    }
}

/// Nothing if either size is -1. The errors of [`Call`] would name the wrong parameter where the weights are left out.
fn table_shape(rows: &Value, cols: &Value) -> Result<Option<Shape>> {
    match (rows.whole_number(), cols.whole_number()) {
        (Some(-1), Some(_)) | (Some(_), Some(-1)) => Ok(None),
        (Some(rows @ 0..), Some(cols @ 0..)) => Ok(Some(Shape::new(rows as usize, cols as usize))),
        _ => bail!(Value, "the sizes of a table must be counts, but are {} and {}", rows.describe(), cols.describe()),
    }
}

pub(super) fn facts(args: &[Facts]) -> Results<Facts> {
    // If either size may be -1, neither is sure to count.
    let sizes =
        table_layout(|position| args[position].is_given()).1.map(|sizes| sizes.map(|size| args[size].as_size()));
    let [rows, cols] = sizes.filter(|sizes| !sizes.contains(&Size::Unknown)).unwrap_or_default();
    one(Facts::matrix(rows, cols).with_most_nonzeros(args[0].shape().map(Shape::cells)))
}

/// Each weight gets the gradient of its cell.
pub(super) fn derivative(args: &[Facts]) -> Derivative {
    if table_layout(|position| args[position].is_given()).0.is_none() {
        return Derivative::Zero;
    }
    rule(
        "cells = cells_at(d_result, matrix(A, length(A), 1), matrix(B, length(A), 1))
         if (is_matrix(W)) d_W = matrix(cells, nrow(W), ncol(W)) else d_W = sum(cells)",
    )
}

pub(super) fn run(call: &mut Call) -> Result<Results> {
    let TableCall { entries, shape } = TableCall::of(call)?;
    with_entries(call.pool, &entries, |rows, cols, weights| group::table(call.pool, rows, cols, weights, shape))
        .map(one)
}

fn with_entries<T>(
    pool: &Pool,
    entries: &[Value],
    work: impl FnOnce(&[f64], Operand, Operand) -> Result<T>,
) -> Result<T> {
    let cells = |position: usize| match &entries[position] {
        Value::Matrix(matrix) => matrix.to_dense(pool).map(Some),
        _ => Ok(None),
    };
    let (rows, others) = (Kernel::matrix(&entries[0])?.to_dense(pool)?, [cells(1)?, cells(2)?]);
    let [cols, weights] = [0, 1].map(|other| match &others[other] {
        Some(cells) => Operand::Each(cells.cells()),
        None => Operand::Same(entries[other + 1].number().unwrap_or(f64::NAN)),
    });
    work(rows.cells(), cols, weights)
}

pub(super) fn split(call: &Call) -> Result<Option<Split>> {
    let (TableCall { entries, shape }, wanted) = (TableCall::of(call)?, call.shape(0)?);
    let is_alike = entries.iter().filter_map(Value::shape).all(|own| own == wanted);
    let result_bytes = shape.map_or(call.args[0].bytes(), |shape| Outline::new(shape, Some(wanted.cells())).bytes());
    Ok((is_alike && wanted.cells() > 0).then_some(Split::Survey { builtin: call.builtin, steps, result_bytes }))
}

fn steps(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (TableCall { entries, shape }, count) = (TableCall::of(call)?, call.shape(0)?);
    let pass = |step, mut entries: [Value; 3], result| {
        let map = Map::new(Kernel::Table(step), &entries, |own| entries[own].shape().is_some(), vec![result]);
        map.map_or(Ok(None), |map| parts.map(&map, &mut entries))
    };
    // The survey is a pass, which a loop over the labels of clusters can do without.
    let has_positions = matches!(&entries[1], Value::Held(labels) if labels.note::<HoldsPositions>().is_some());
    let (shape, counts_rows) = match shape {
        Some(shape) if has_positions && is_known_to_count(call.pool, &entries[0]) => (shape, true),
        given => {
            let step = if given.is_some() { TableStep::Counting } else { TableStep::Survey };
            let found = pass(step, entries.clone(), Yield::Matrix(Shape::new(1, 3)))?;
            let Some([Value::Matrix(found)]) = found.as_deref() else { return Ok(None) };
            let ([rows, cols], counts_rows) = ([0, 1].map(|at| found.get(0, at) as usize), found.get(0, 2) == 0.0);
            // A one-hot encoding keeps a row for each entry.
            let rows = if counts_rows && entries[2].number().is_some() { count.cells() } else { rows };
            (given.unwrap_or(Shape::new(rows, cols)), counts_rows)
        }
    };
    let result = Outline::new(shape.checked()?, Some(count.cells()));
    if shape.cells() == 0 {
        Ok(Some(one(Matrix::zeros(call.pool, shape)?)))
    } else if counts_rows && count == Shape::new(shape.rows, 1) && entries[1..].iter().any(|own| own.shape().is_some())
    {
        let [_, cols, weights] = entries;
        pass(TableStep::OneHot(shape.cols), [Value::Unset, cols, weights], Yield::Rows(result))
    } else {
        let is_dense = result.nonzeros.is_none() && result.bytes() <= Share::AT_EASE.of(call.pool.budget());
        pass(if is_dense { TableStep::DenseTerm(shape) } else { TableStep::Term(shape) }, entries, Yield::Sum(result))
    }
}

/// Whether the matrix holds 1, 2, 3 and so on, as far as that shows without a pass over parts.
fn is_known_to_count(pool: &Pool, value: &Value) -> bool {
    let counts =
        |matrix: &Matrix| !matrix.is_sparse() && (1..).zip(matrix.stored()).all(|(row, &cell)| cell == f64::from(row));
    match value {
        Value::Matrix(matrix) => counts(matrix),
        Value::Held(held) => match held.note::<Maker>().as_deref() {
            Some(maker @ Maker::Sequence(sequence)) => {
                maker.rows(pool, 0..sequence.count().min(2)).is_ok_and(|start| counts(&start))
            }
            _ => held.here().is_some_and(|here| is_known_to_count(pool, &here)),
        },
        _ => false,
    }
}

/// Its arguments are the [`TableCall::entries`].
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum TableStep {
    /// The rows and columns that the entries need, and 0 if the row indices count the entries.
    Survey,
    /// The same with zeros for the sizes, which a site may not want to tell.
    Counting,
    /// The part's term of a table of this shape.
    Term(Shape),
    /// The same, in a form that is added in place.
    DenseTerm(Shape),
    /// The part's rows of a table of this many columns with one entry in each row. It is given no row indices.
    OneHot(usize),
}

impl TableStep {
    pub(crate) fn run(self, pool: &Pool, part: Range<usize>, entries: &mut [Value]) -> Result<Piece> {
        let table = |entries: &[Value], shape| {
            with_entries(pool, entries, |rows, cols, weights| group::table(pool, rows, cols, weights, Some(shape)))
        };
        match self {
            Self::Survey | Self::Counting => {
                let first = part.start * Kernel::matrix(&entries[0])?.cols();
                let (needed, counts) =
                    with_entries(pool, entries, |rows, cols, weights| group::survey_table(rows, cols, weights, first))?;
                let needed = if matches!(self, Self::Survey) { needed } else { Shape::new(0, 0) };
                let found = Dense::from_rows(&[[needed.rows as f64, needed.cols as f64, (!counts).into()]]);
                Summary::of(pool, Aggregate::Max, Over::Columns, &found.into()).map(Piece::Summary)
            }
            Self::Term(shape) => table(entries, shape).map(Piece::Addend),
            Self::DenseTerm(shape) => with_entries(pool, entries, |rows, cols, weights| {
                Ok(Piece::Addend(group::dense_table(pool, rows, cols, weights, shape)?.into()))
            }),
            Self::OneHot(cols) => {
                entries[0] = Sequence::new(1.0, part.len() as f64, 1.0)?.rows(pool, 0..part.len())?.into();
                table(entries, Shape::new(part.len(), cols)).map(Piece::Rows)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Type;

    #[test]
    fn the_sizes_of_a_table_are_known_only_together() {
        let rows = |cols: Facts| {
            let [indices, unset] = [Type::MATRIX, Type::UNSET].map(Facts::of_type);
            facts(&[indices.clone(), indices, Facts::of_value(&5.into()), cols, unset.clone(), unset])[0].rows
        };
        assert_eq!(rows(Facts::of_value(&3.into())), Size::Known(5));
        assert_eq!(rows(Facts::of_value(&(-1).into())), Size::Unknown);
        assert_eq!(rows(Facts::of_type(Type::INT)), Size::Unknown);
    }
}
