//! Frames from matrices, and matrices from frames.

use ferrodml_error::{ErrorKind, Result};
use ferrodml_kernels::{Dense, Matrix, Pool, number_text, parallel};

use crate::tasks::{build_rows, each_index, each_run};
use crate::{Cell, Column, ColumnType, Frame};

/// Each column gets the narrowest type that suits it, and [`to_matrix`] gives back the same cells.
pub fn from_matrix(pool: &Pool, matrix: &Matrix) -> Result<Frame> {
    Frame::check_room(pool, matrix.shape())?;
    let dense = matrix.to_dense(pool)?;
    let columns = each_index(dense.cols(), dense.rows(), |col| {
        let numbers: Vec<f64> = dense.cells().iter().skip(col).step_by(dense.cols()).copied().collect();
        let cells = numbers.iter().map(|&number| Cell::Float(number));
        let mut column = Column::from_cells(pool, exact_type(ColumnType::Boolean, cells.clone()), cells)?;
        column.metadata.is_inferred = true;
        Ok(column)
    })?;
    Frame::new(dense.rows(), columns)
}

/// The first type, from `least` on, that holds all the cells exactly.
pub(crate) fn exact_type<'a>(least: ColumnType, cells: impl Iterator<Item = Cell<'a>> + Clone) -> ColumnType {
    std::iter::successors(Some(least), |&kind| next_exact_type(kind))
        .find(|&kind| cells.clone().all(|cell| fits_exactly(cell, kind)))
        .unwrap_or(ColumnType::String)
}

/// The type that is tried if a cell does not fit this one exactly.
pub(crate) fn next_exact_type(kind: ColumnType) -> Option<ColumnType> {
    use ColumnType::*;
    [Boolean, Int32, Int64, Fp32, Fp64].into_iter().skip_while(|&own| own != kind).nth(1)
}

/// Whether a column of this type gives the cell back, and shows it with the same digits.
pub(crate) fn fits_exactly(cell: Cell, kind: ColumnType) -> bool {
    let is_double = || !matches!(cell, Cell::Int(int) if whole(int as f64) != Some(int));
    match kind {
        _ if cell.is_missing() => true,
        ColumnType::Fp64 => is_double() && cell.number().is_ok(),
        ColumnType::Fp32 => is_double() && cell.number().is_ok_and(prints_alike_as_float),
        _ => cell.converted(kind).is_ok_and(|cell| !cell.is_null()),
    }
}

/// A matrix of one column as `FP64`.
pub fn doubles(pool: &Pool, matrix: &Dense) -> Result<Column> {
    let cells = matrix.cells();
    let built = build_rows(pool, &[ColumnType::Fp64], matrix.rows(), |mut rows, out| {
        rows.try_for_each(|row| out[0].push(Cell::Double(cells[row])))
    })?;
    Ok(built.column(0).clone())
}

/// The frame as a file can keep it: an `FP32` column whose cells are doubles that no float equals becomes `FP64`.
pub fn for_storing(frame: &Frame) -> Result<Frame> {
    let is_rounded =
        |cell: Cell| matches!(cell, Cell::Float(number) if f64::from(number as f32) != number && !number.is_nan());
    frame.map_columns(frame.rows(), |_, column| match column.kind() {
        ColumnType::Fp32 if column.cells().any(is_rounded) => column.clone().converted(ColumnType::Fp64),
        _ => Ok(column.clone()),
    })
}

/// The number as an integer, if it is exactly one.
pub(crate) fn whole(number: f64) -> Option<i64> {
    Some(number as i64).filter(|&int| int as f64 == number && int != i64::MAX)
}

/// Whether the shortest text of the number is the same as a float and as a double.
pub(crate) fn prints_alike_as_float(number: f64) -> bool {
    let mut digits = ryu::Buffer::new();
    number.is_nan() || number_text::parse_double(digits.format(number as f32)) == Some(number) || number.is_infinite()
}

/// Each cell as [`Cell::number`] makes it.
pub fn to_matrix(pool: &Pool, frame: &Frame) -> Result<Matrix> {
    each_as_number(pool, frame, || |cell: Cell| cell.number()).map_err(|error| match error.kind() {
        ErrorKind::Value => error.with_help("`transformencode` turns categories into numbers"),
        _ => error,
    })
}

/// A number for each cell. `reader` gives the function for a run of one column. An error names the column and the row.
pub(crate) fn each_as_number<F>(pool: &Pool, frame: &Frame, reader: impl Fn() -> F + Sync) -> Result<Matrix>
where
    F: FnMut(Cell) -> Result<f64>,
{
    let width = frame.cols();
    let mut cells = pool.uncleared(frame.shape().cells())?;
    each_run(&mut cells, width, parallel::rows_per_task(width), |first, out| {
        let mut numbers = vec![0.0; out.len() / width.max(1)];
        for (col, column) in frame.columns().iter().enumerate() {
            column
                .write_numbers(first, &mut numbers, reader())
                .map_err(|error| error.within(frame.column_label(col)))?;
            out.iter_mut().skip(col).step_by(width).zip(&numbers).for_each(|(cell, &number)| *cell = number);
        }
        Ok(())
    })?;
    Ok(Dense::new(frame.shape(), cells).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ColumnType::*;
    use crate::testing::{frame, kinds};

    #[test]
    fn columns_are_narrow_and_lose_nothing() {
        let pool = Pool::for_tests();
        let rows = [[1.0, 7.0, 3e9, 0.1, 0.123456789, 16777217.0, 2f64.powi(63)], [0.0, 1.0, 1.0, 1e20, 1.0, 0.5, 1.0]];
        let table = from_matrix(&pool, &Dense::from_rows(&rows).into()).unwrap();
        assert_eq!(kinds(&table), [Boolean, Int32, Int64, Fp32, Fp64, Fp64, Fp64]);
        assert_eq!(to_matrix(&pool, &table).unwrap().to_rows(), rows);
    }

    #[test]
    fn text_is_parsed_or_located() {
        let pool = Pool::for_tests();
        let matrix = to_matrix(&pool, &frame(&[["-Inf", "T", "1e2", "null"]])).unwrap();
        assert_eq!(matrix.stored()[..3], [f64::NEG_INFINITY, 1.0, 100.0]);
        assert!(matrix.get(0, 3).is_nan());
        let error = to_matrix(&pool, &frame(&[["1", "2"], ["3", "Oslo"]])).unwrap_err();
        assert_eq!(error.message(), "column 2: row 2: \"Oslo\" is not a number");
    }
}
