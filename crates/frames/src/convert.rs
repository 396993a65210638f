//! Frames from matrices, and matrices from frames.

use ferrodml_kernels::{Dense, Matrix, Pool, Result, number_text, parallel};

use crate::tasks::{each_index, each_run};
use crate::{Cell, Column, ColumnType, Frame};

/// Each column gets the narrowest type that suits it, and [`to_matrix`] gives back the same cells.
pub fn from_matrix(pool: &Pool, matrix: &Matrix) -> Result<Frame> {
    Frame::check_room(pool, matrix.shape())?;
    let dense = matrix.to_dense(pool)?;
    let columns = each_index(dense.cols(), dense.rows(), |col| {
        let numbers: Vec<f64> = dense.cells().iter().skip(col).step_by(dense.cols()).copied().collect();
        let kind = narrowest_type(&numbers);
        Column::from_cells(pool, kind, numbers.into_iter().map(Cell::Float))
    })?;
    Frame::new(dense.rows(), columns)
}

fn narrowest_type(numbers: &[f64]) -> ColumnType {
    use ColumnType::*;
    let mut scratch = std::string::String::new();
    let mut kind = Boolean;
    for &number in numbers {
        kind = match whole(number) {
            Some(0 | 1) if kind == Boolean => Boolean,
            Some(int) if matches!(kind, Boolean | Int32) && i32::try_from(int).is_ok() => Int32,
            Some(_) if kind != Fp32 => Int64,
            _ if prints_alike_as_float(number, &mut scratch) => Fp32,
            _ => return Fp64,
        };
    }
    kind
}

/// The number as an integer, if it is exactly one.
pub(crate) fn whole(number: f64) -> Option<i64> {
    Some(number as i64).filter(|&int| int as f64 == number && int != i64::MAX)
}

/// Whether the shortest text of the number is the same as a float and as a double.
pub(crate) fn prints_alike_as_float(number: f64, scratch: &mut String) -> bool {
    scratch.clear();
    number_text::write_float(scratch, number as f32);
    number.is_nan() || number_text::parse_double(scratch) == Some(number)
}

/// Each cell as [`Cell::number`] makes it.
pub fn to_matrix(pool: &Pool, frame: &Frame) -> Result<Matrix> {
    let width = frame.cols();
    let mut cells = pool.uncleared(frame.shape().cells())?;
    each_run(&mut cells, width, parallel::rows_per_task(width), |first, out| {
        let mut numbers = vec![0.0; out.len() / width.max(1)];
        for (col, column) in frame.columns().iter().enumerate() {
            column.write_numbers(first, &mut numbers, |cell| cell.number()).map_err(|error| {
                error.within(frame.column_label(col)).with_help("`transformencode` turns categories into numbers")
            })?;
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
        assert_eq!(kinds(&table), [Boolean, Int32, Int64, Fp32, Fp64, Fp32, Fp64]);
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
