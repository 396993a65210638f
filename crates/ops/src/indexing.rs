//! Reading and writing parts of matrices, frames and lists.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_kernels::{Matrix, Pool, Shape, index};

use crate::{List, Value, frame_access, suggest};

/// What stands on one side of the comma in `X[rows, cols]`, as the script gave it.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    All,
    One(&'a Value),
    Range(&'a Value, &'a Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Rows,
    Cols,
}

impl Axis {
    pub fn noun(self) -> &'static str {
        if self == Self::Rows { "row" } else { "column" }
    }
}

/// The positions, from 0, that a selection picks of `extent` rows or columns.
#[inline]
pub fn resolve(selection: Selection, extent: usize, axis: Axis) -> Result<Range<usize>> {
    let noun = axis.noun();
    span(selection, extent, noun, |index| position(index, extent, noun))
}

/// `target[rows, cols]`. With `may_view`, a part of a dense matrix may share its cells.
pub fn get(pool: &Pool, target: &Value, rows: Selection, cols: Selection, may_view: bool) -> Result<Value> {
    match target {
        Value::Matrix(matrix) => {
            let (rows, cols) = resolve_both(matrix.shape(), rows, cols)?;
            Ok(if may_view { index::view } else { index::slice }(pool, matrix, rows, cols)?.into())
        }
        Value::List(list) => {
            let range = resolve_in_list(list, rows, cols)?;
            let names = list.names.as_ref().map(|names| names[range.clone()].to_vec());
            Ok(List::new(list.items[range].to_vec(), names).into())
        }
        Value::Frame(frame) => frame_access::get(frame, rows, cols),
        _ => Err(not_indexable(target)),
    }
}

/// `target` after `target[rows, cols] = value`. It is changed in place if nothing else refers to it.
pub fn set(pool: &Pool, target: Value, rows: Selection, cols: Selection, value: Value) -> Result<Value> {
    match target {
        Value::Matrix(matrix) => Ok(set_in_matrix(pool, matrix, rows, cols, value)?.into()),
        Value::List(list) => Ok(Value::List(set_in_list(list, rows, cols, value)?)),
        Value::Frame(frame) => frame_access::set(pool, frame, rows, cols, value),
        _ => Err(not_indexable(&target)),
    }
}

#[inline]
fn set_in_matrix(pool: &Pool, target: Matrix, rows: Selection, cols: Selection, value: Value) -> Result<Matrix> {
    let (rows, cols) = resolve_both(target.shape(), rows, cols)?;
    let part = Shape::new(rows.len(), cols.len());
    match (value.number(), value) {
        (Some(cell), _) if part.cells() == 1 => index::assign_cell(pool, target, rows.start, cols.start, cell),
        (_, Value::Matrix(source)) if source.shape() == part => {
            index::assign_last_use(pool, target, rows.start, cols.start, source)
        }
        (_, value @ Value::String(_)) if part.cells() == 1 => {
            index::assign_cell(pool, target, rows.start, cols.start, crate::convert::to_double(&value)?)
        }
        (_, value) => Err(unfit_for_part(&value, part)),
    }
}

#[cold]
fn unfit_for_part(value: &Value, part: Shape) -> Error {
    let message = format!("cannot assign {} to a {part} part of a matrix", value.describe());
    match value {
        Value::Matrix(source) if source.shape() == part.transposed() => {
            error!(Shape, "{message}").with_help("`t(X)` swaps rows and columns")
        }
        Value::Matrix(_) => error!(Shape, "{message}"),
        Value::Int(_) | Value::Double(_) | Value::Bool(_) => error!(Shape, "{message}")
            .with_help(format!("a scalar fills one cell only: `matrix(x, {}, {})` repeats it", part.rows, part.cols)),
        Value::Frame(_) | Value::List(_) => error!(Type, "{message}").with_help("`as.matrix` converts it"),
        _ => error!(Type, "{message}"),
    }
}

fn set_in_list(mut list: Arc<List>, rows: Selection, cols: Selection, value: Value) -> Result<Arc<List>> {
    let range = resolve_in_list(&list, rows, cols)?;
    match value {
        Value::List(source) if source.items.len() == range.len() => {
            let list = Arc::make_mut(&mut list);
            list.replace(range.clone(), &source.items);
            if let (Some(names), Some(new_names)) = (&mut list.names, &source.names) {
                names[range].clone_from_slice(new_names);
            }
        }
        Value::List(_) if range.len() == 1 => {
            let error = error!(Shape, "cannot assign {} to one element of a list", value.describe());
            return Err(error.with_help("`L[i] = list(M)` makes the list `M` one element"));
        }
        _ if range.len() == 1 => Arc::make_mut(&mut list).replace(range, &[value]),
        _ => bail!(Shape, "cannot assign {} to {} elements of a list", value.describe(), range.len()),
    }
    Ok(list)
}

#[inline]
fn resolve_both(shape: Shape, rows: Selection, cols: Selection) -> Result<(Range<usize>, Range<usize>)> {
    Ok((resolve(rows, shape.rows, Axis::Rows)?, resolve(cols, shape.cols, Axis::Cols)?))
}

/// A list counts as a column, whose elements may also be picked by name.
pub(crate) fn resolve_in_list(list: &List, rows: Selection, cols: Selection) -> Result<Range<usize>> {
    resolve(cols, 1, Axis::Cols).map_err(|error| error.with_help("a list takes one index: `L[i]`"))?;
    let len = list.items.len();
    span(rows, len, "element", |index| match (index, &list.names) {
        (Value::String(name), Some(names)) => names.iter().position(|own| **own == **name).ok_or_else(|| {
            suggest(error!(Name, "the list has no element named `{name}`"), name, names.iter().map(|own| &**own))
        }),
        (Value::String(name), None) => bail!(Name, "the list has no element named `{name}`: it has no names"),
        _ => position(index, len, "element"),
    })
}

#[inline]
fn span(
    selection: Selection,
    extent: usize,
    noun: &str,
    find: impl Fn(&Value) -> Result<usize>,
) -> Result<Range<usize>> {
    let (first, last) = match selection {
        Selection::All => return Ok(0..extent),
        Selection::One(index) => return find(index).map(|position| position..position + 1),
        Selection::Range(first, last) => (find(first)?, find(last)?),
    };
    if first > last {
        let error = error!(Index, "the {noun} range {}:{} ends before it starts", first + 1, last + 1);
        return Err(error.with_help("a range cannot be empty or run backwards"));
    }
    Ok(first..last + 1)
}

#[inline]
fn position(index: &Value, extent: usize, noun: &str) -> Result<usize> {
    match index.whole_number() {
        Some(number) if number >= 1 && number as u64 <= extent as u64 => Ok(number as usize - 1),
        _ => Err(bad_index(index, extent, noun)),
    }
}

#[cold]
fn bad_index(index: &Value, extent: usize, noun: &str) -> Error {
    let Some(number) = index.whole_number() else {
        let error = error!(Type, "the {noun} index must be a number, but is {}", index.describe());
        return match index {
            Value::Matrix(matrix) if matrix.shape().cells() == 1 => {
                error.with_help("`as.scalar(X)` gives its one cell")
            }
            Value::Matrix(_) => error.with_help("a vector of positions stands alone, not at an end of a range"),
            _ => error,
        };
    };
    let count = if extent == 1 { format!("is 1 {noun}") } else { format!("are {extent} {noun}s") };
    let error = error!(Index, "{noun} index {number} is out of range: there {count}");
    if number < 1 { error.with_help("indices count from 1") } else { error }
}

#[cold]
fn not_indexable(target: &Value) -> Error {
    error!(Type, "only a matrix, frame or list can be indexed, but this is {}", target.describe())
}

#[cfg(test)]
mod tests {
    use ferrodml_error::ErrorKind;
    use ferrodml_kernels::Dense;

    use super::Selection::{All, One};
    use super::*;

    #[test]
    fn indices_are_truncated_and_checked() {
        let rows = |first: f64, last: f64| resolve(Selection::Range(&first.into(), &last.into()), 3, Axis::Rows);
        assert_eq!(rows(1.9, 3.9), Ok(0..3));
        assert_eq!(rows(1.0, 4.0).unwrap_err().message(), "row index 4 is out of range: there are 3 rows");
        assert!(rows(f64::NAN, 1.0).unwrap_err().message().contains("NaN"));
        for (first, last) in [(0.0, 1.0), (-1.0, 1.0), (3.0, 2.0), (1.0, f64::INFINITY)] {
            assert_eq!(rows(first, last).unwrap_err().kind(), ErrorKind::Index);
        }
    }

    #[test]
    fn rows_are_shared_only_if_a_view_is_allowed() {
        let (pool, dense) = (Pool::for_tests(), Dense::from_rows(&[[1.0, 2.0], [3.0, 4.0]]));
        for may_view in [false, true] {
            let row = get(&pool, &dense.clone().into(), One(&2.into()), All, may_view).unwrap();
            assert!(matches!(&row, Value::Matrix(row) if row.stored() == [3.0, 4.0]));
            assert_eq!(dense.is_unique(), !may_view);
        }
    }

    #[test]
    fn a_scalar_fills_one_cell_only() {
        let (pool, target) = (Pool::for_tests(), Value::from(Dense::from_rows(&[[1.0, 2.0]])));
        assert!(set(&pool, target.clone(), All, All, 7.into()).is_err());
        let written = set(&pool, target, All, One(&2.into()), true.into()).unwrap();
        assert!(matches!(written, Value::Matrix(matrix) if matrix.stored() == [1.0, 1.0]));
    }

    #[test]
    fn a_list_is_written_by_name_and_its_copy_is_not() {
        let pool = Pool::for_tests();
        let list = Value::from(List::new(vec![1.into(), 2.into()], Some(vec!["a".into(), "b".into()])));
        let written = set(&pool, list.clone(), One(&"b".into()), All, List::unnamed(vec![9.into()]).into()).unwrap();
        for (list, expected) in [(list, 2), (written, 9)] {
            let second = get(&pool, &list, One(&2.into()), All, false).unwrap();
            assert!(matches!(second, Value::List(second) if second.items[0].is_same_scalar(&expected.into())));
        }
    }
}
