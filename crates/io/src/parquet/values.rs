//! The values of a Parquet column as the cells of a frame.

use chrono::DateTime;
use ferrodml_frames::{Cell, ColumnType};
use ferrodml_kernels::{Result, bail, error};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::from_parquet;
use crate::fault::not_utf8;
use crate::npy::half_float;

const BATCH_ROWS: usize = 4096;

/// What the stored values of a column stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: i32 },
    HalfFloat,
    Date,
    Timestamp { per_second: i64 },
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Float16), _) => Meaning::HalfFloat,
        (Some(LogicalType::Timestamp(time)), _) if time.unit == TimeUnit::NANOS => {
            Meaning::Timestamp { per_second: 1_000_000_000 }
        }
        (_, ConvertedType::TIMESTAMP_MICROS) => Meaning::Timestamp { per_second: 1_000_000 },
        (_, ConvertedType::TIMESTAMP_MILLIS) => Meaning::Timestamp { per_second: 1000 },
        (_, ConvertedType::DATE) => Meaning::Date,
        (_, ConvertedType::DECIMAL) => Meaning::Decimal { scale: column.type_scale() },
        (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Meaning::Unsigned,
        _ => Meaning::Plain,
    }
}

pub fn column_type(column: &ColumnDescriptor) -> Result<ColumnType> {
    Ok(match (column.physical_type(), meaning(column)) {
        _ if column.max_rep_level() > 0 => bail!(Unsupported, "column `{}` holds lists", column.name()),
        (_, Meaning::Decimal { .. }) | (Type::DOUBLE, _) => ColumnType::Fp64,
        (_, Meaning::HalfFloat) | (Type::FLOAT, _) => ColumnType::Fp32,
        (_, Meaning::Date | Meaning::Timestamp { .. }) | (Type::INT96 | Type::BYTE_ARRAY, _) => ColumnType::String,
        (Type::BOOLEAN, _) => ColumnType::Boolean,
        (Type::INT64, _) | (Type::INT32, Meaning::Unsigned) => ColumnType::Int64,
        (Type::INT32, _) => ColumnType::Int32,
        (Type::FIXED_LEN_BYTE_ARRAY, _) => bail!(Unsupported, "column `{}` holds raw bytes", column.name()),
    })
}

/// Gives `emit` the `rows` cells of one column of a row group. An error names the row within the group.
pub fn read_cells(
    column: ColumnDescPtr,
    pages: Box<dyn PageReader>,
    rows: usize,
    emit: impl FnMut(Cell) -> Result<()>,
) -> Result<()> {
    let meaning = meaning(&column);
    let mut sink = Sink { rows, emit };
    match get_column_reader(column, pages) {
        ColumnReader::BoolColumnReader(reader) => sink.drain(reader, |&truth, _| Ok(Cell::Bool(truth))),
        ColumnReader::FloatColumnReader(reader) => sink.drain(reader, |&float, _| Ok(Cell::Float(float.into()))),
        ColumnReader::DoubleColumnReader(reader) => sink.drain(reader, |&double, _| Ok(Cell::Double(double))),
        ColumnReader::Int32ColumnReader(reader) => sink.drain(reader, |&int, text| {
            of_integer(if meaning == Meaning::Unsigned { (int as u32).into() } else { int.into() }, meaning, text)
        }),
        ColumnReader::Int64ColumnReader(reader) => sink.drain(reader, |&int, text| of_integer(int, meaning, text)),
        ColumnReader::Int96ColumnReader(reader) => sink.drain(reader, |time, text| {
            of_integer(time.to_micros(), Meaning::Timestamp { per_second: 1_000_000 }, text)
        }),
        ColumnReader::ByteArrayColumnReader(reader) => sink.drain(reader, |bytes, _| of_bytes(bytes.data(), meaning)),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            sink.drain(reader, |bytes, _| of_bytes(bytes.data(), meaning))
        }
    }
}

struct Sink<F> {
    rows: usize,
    emit: F,
}

impl<F: FnMut(Cell) -> Result<()>> Sink<F> {
    fn drain<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        convert: impl for<'a> Fn(&'a T::T, &'a mut String) -> Result<Cell<'a>>,
    ) -> Result<()> {
        let (mut levels, mut values, mut text) = (Vec::new(), Vec::new(), String::new());
        let mut done = 0;
        while done < self.rows {
            levels.clear();
            values.clear();
            let wanted = BATCH_ROWS.min(self.rows - done);
            let (count, ..) =
                reader.read_records(wanted, Some(&mut levels), None, &mut values).map_err(from_parquet)?;
            if count == 0 {
                bail!(File, "the values end after {done} of {} rows", self.rows);
            }
            // A required column has no levels: all its values are there.
            levels.resize(count, 1);
            let mut values = values.iter();
            for (index, &level) in levels.iter().enumerate() {
                let value = if level == 0 { None } else { values.next() };
                let cell = value.map_or(Ok(Cell::Null), |value| convert(value, &mut text));
                cell.and_then(&mut self.emit)
                    .map_err(|error| error.within(format_args!("row {}", done + index + 1)))?;
            }
            done += count;
        }
        Ok(())
    }
}

/// Dates and times become text, in UTC.
#[inline]
fn of_integer(int: i64, meaning: Meaning, text: &mut String) -> Result<Cell<'_>> {
    let out_of_range = || error!(Value, "the time {int} is out of range");
    *text = match meaning {
        Meaning::Unsigned if int < 0 => bail!(Value, "{} is too large for INT64", int as u64),
        Meaning::Plain | Meaning::Unsigned | Meaning::HalfFloat => return Ok(Cell::Int(int)),
        Meaning::Decimal { scale } => return Ok(decimal(int.into(), scale)),
        Meaning::Date => {
            DateTime::from_timestamp(int.saturating_mul(86_400), 0).ok_or_else(out_of_range)?.date_naive().to_string()
        }
        Meaning::Timestamp { per_second } => {
            let nanoseconds = (int.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32;
            DateTime::from_timestamp(int.div_euclid(per_second), nanoseconds)
                .ok_or_else(out_of_range)?
                .naive_utc()
                .to_string()
        }
    };
    Ok(Cell::Text(text))
}

#[inline]
fn of_bytes(bytes: &[u8], meaning: Meaning) -> Result<Cell<'_>> {
    match (meaning, bytes) {
        (Meaning::HalfFloat, &[low, high]) => Ok(Cell::Float(half_float(u16::from_le_bytes([low, high])))),
        (Meaning::Decimal { scale }, [first, rest @ ..]) => {
            let digits = |value: i128, &byte: &u8| value.checked_mul(256)?.checked_add(byte.into());
            let unscaled = rest.iter().try_fold(i128::from(*first as i8), digits);
            Ok(decimal(unscaled.ok_or_else(|| error!(Unsupported, "a decimal has more than 38 digits"))?, scale))
        }
        _ => str::from_utf8(bytes).map(Cell::Text).map_err(|_| not_utf8(bytes)),
    }
}

/// The nearest double. A division gives it when both of its operands are exact.
fn decimal(unscaled: i128, scale: i32) -> Cell<'static> {
    Cell::Double(if unscaled.unsigned_abs() < 1 << 53 && (0..=15).contains(&scale) {
        unscaled as f64 / 10_u64.pow(scale as u32) as f64
    } else {
        format!("{unscaled}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN)
    })
}
