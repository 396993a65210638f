//! Writing a Parquet file, compressed with Snappy.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ferrodml_error::{Result, bail};
use ferrodml_frames::{Cell, ColumnType, Frame};
use ferrodml_kernels::parallel::{map_ranges, rows_per_task};
use ferrodml_kernels::{Shape, Share, index, reshape};
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl, get_column_writer, get_typed_column_writer_mut};
use parquet::data_type::{ByteArray, DataType, DoubleType};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::Type;

use super::{from_parquet, to_parquet};
use crate::frame_view::FrameView;
use crate::output::Output;
use crate::view::View;

const MOST_BAND_BYTES: usize = 64 << 20;
const GROUP_CELLS: usize = 1 << 21;
const GROUP_ROWS: Range<usize> = 1 << 14..1 << 20;
/// How many cells of a column are converted at a time.
const BATCH_ROWS: usize = 1 << 14;
/// What the footer keeps in memory for each column of each row group.
const CHUNK_METADATA_BYTES: usize = 1024;

pub fn write_matrix(matrix: View, out: &mut Output) -> Result<()> {
    let field = |col| field(&Frame::default_name(col), ColumnType::Fp64, Repetition::REQUIRED);
    let pool = out.context.pool;
    let band = |rows, cols| {
        let part = match matrix {
            View::Memory(matrix) => index::slice(pool, matrix, rows, cols)?.into_dense(pool)?,
            View::Disk(matrix) => matrix.read_part(pool, rows, cols)?,
        };
        reshape::transpose_dense(pool, &part)
    };
    write_table((matrix.shape(), None), field, None, out, band, |columns, at, writer| {
        get_typed_column_writer_mut::<DoubleType>(writer).write_batch(columns.row(at), None, None).map(drop)
    })
}

pub fn write_frame(view: FrameView, out: &mut Output) -> Result<()> {
    let (frame, pool) = (view.head(), out.context.pool);
    let field = |col: usize| field(&frame.names()[col], frame.column(col).kind(), Repetition::OPTIONAL);
    let band = |rows: Range<usize>, cols: Range<usize>| view.part(pool, rows, cols);
    // A row group is read whole, perhaps under the same budget.
    let most_bytes = Share::PIECE.of(pool.budget()).min(MOST_BAND_BYTES);
    let groups = if let FrameView::Disk(frame) = view { Some(frame.bands(most_bytes, most_bytes)) } else { None };
    write_table(
        (view.shape(), groups),
        field,
        Some(super::labels::of_frame(frame)),
        out,
        band,
        |(frame, rows, left), at, writer| write_cells(writer, frame.column(left + at).cells_in(rows.clone())),
    )
}

fn field(name: &str, kind: ColumnType, repetition: Repetition) -> ParquetResult<Arc<Type>> {
    let (physical, logical) = match kind {
        ColumnType::Boolean => (Physical::BOOLEAN, None),
        ColumnType::Int32 => (Physical::INT32, None),
        ColumnType::Int64 => (Physical::INT64, None),
        ColumnType::Fp32 => (Physical::FLOAT, None),
        ColumnType::Fp64 => (Physical::DOUBLE, None),
        ColumnType::String | ColumnType::Character | ColumnType::Hash32 | ColumnType::Hash64 => {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
    };
    Type::primitive_type_builder(name, physical)
        .with_logical_type(logical)
        .with_repetition(repetition)
        .build()
        .map(Arc::new)
}

/// `band` fetches some rows of some columns, and `write_column` gets that with the position of one of them in it.
fn write_table<Band: Sync>(
    (shape, groups): (Shape, Option<Vec<Range<usize>>>),
    field: impl Fn(usize) -> ParquetResult<Arc<Type>>,
    labels_of_frame: Option<Vec<KeyValue>>,
    out: &mut Output,
    band: impl Fn(Range<usize>, Range<usize>) -> Result<Band>,
    write_column: impl Fn(&Band, usize, &mut ColumnWriter) -> ParquetResult<()> + Sync,
) -> Result<()> {
    if shape.cols == 0 {
        bail!(Shape, "the format parquet cannot hold a table with no columns");
    }
    let step = (GROUP_CELLS / shape.cols).clamp(GROUP_ROWS.start, GROUP_ROWS.end);
    let even = || (0..shape.rows).step_by(step).map(|top| top..shape.rows.min(top + step)).collect();
    let groups = groups.unwrap_or_else(even);
    let context = out.context;
    let _room = context.pool.reserve::<[u8; CHUNK_METADATA_BYTES]>(shape.cols * (1 + groups.len()))?;
    let write = |sink: &mut (dyn Write + Send)| {
        let fields = (0..shape.cols).map(&field).collect::<ParquetResult<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        // A matrix has no dictionaries: doubles seldom repeat, and zeros compress well without.
        let properties = properties.set_dictionary_enabled(labels_of_frame.is_some());
        let properties = properties.set_key_value_metadata(labels_of_frame.clone()).build();
        let mut file = SerializedFileWriter::new(sink, schema.into(), properties.into())?;
        let (columns, properties) = (file.schema_descr().columns().to_vec(), file.properties().clone());
        for rows in &groups {
            // A band is there as it was fetched, by columns, and encoded.
            let most = (context.allowance().min(MOST_BAND_BYTES) / Shape::new(rows.len(), 3).bytes(None)).max(1);
            let mut group = file.next_row_group()?;
            for cols in (0..shape.cols).step_by(most).map(|left| left..shape.cols.min(left + most)) {
                (context.check_cancelled)().map_err(to_parquet)?;
                let band = band(rows.clone(), cols.clone()).map_err(to_parquet)?;
                let encode = |at: usize| {
                    let mut sink = TrackedWrite::new(Vec::new());
                    let pages = Box::new(SerializedPageWriter::new(&mut sink));
                    let mut writer = get_column_writer(columns[cols.start + at].clone(), properties.clone(), pages);
                    write_column(&band, at, &mut writer)?;
                    let closed = writer.close()?;
                    ParquetResult::Ok((Bytes::from(sink.into_inner()?), closed))
                };
                let runs = map_ranges(cols.len(), rows_per_task(rows.len()), |run| run.map(encode).collect::<Vec<_>>());
                runs.into_iter()
                    .flatten()
                    .try_for_each(|chunk| chunk.and_then(|(bytes, closed)| group.append_column(&bytes, closed)))?;
            }
            group.close()?;
        }
        file.close().map(drop)
    };
    write(&mut out.writer).map_err(from_parquet)
}

/// The cells are of the type that [`field`] gave the writer.
fn write_cells<'a>(writer: &mut ColumnWriter, cells: impl Iterator<Item = Cell<'a>>) -> ParquetResult<()> {
    let int = |cell| if let Cell::Int(int) = cell { int } else { 0 };
    let number = |cell: Cell| cell.number().unwrap_or(f64::NAN);
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => write_batches(writer, cells, |cell| cell == Cell::Bool(true)),
        ColumnWriter::Int32ColumnWriter(writer) => write_batches(writer, cells, |cell| int(cell) as i32),
        ColumnWriter::Int64ColumnWriter(writer) => write_batches(writer, cells, int),
        ColumnWriter::FloatColumnWriter(writer) => write_batches(writer, cells, |cell| number(cell) as f32),
        ColumnWriter::DoubleColumnWriter(writer) => write_batches(writer, cells, number),
        ColumnWriter::ByteArrayColumnWriter(writer) => {
            write_batches(writer, cells, |cell| ByteArray::from(&*cell.text().unwrap_or_default()))
        }
        ColumnWriter::Int96ColumnWriter(_) | ColumnWriter::FixedLenByteArrayColumnWriter(_) => {
            unreachable!("no field has these types")
        }
    }
}

fn write_batches<'a, T: DataType>(
    writer: &mut ColumnWriterImpl<T>,
    mut cells: impl Iterator<Item = Cell<'a>>,
    convert: impl Fn(Cell<'a>) -> T::T,
) -> ParquetResult<()> {
    let is_optional = writer.get_descriptor().max_def_level() > 0;
    loop {
        let mut levels = Vec::new();
        let batch = cells.by_ref().take(BATCH_ROWS).inspect(|cell| levels.push(i16::from(!cell.is_null())));
        let values: Vec<_> = batch.filter(|cell| !cell.is_null()).map(&convert).collect();
        if levels.is_empty() {
            return Ok(());
        }
        writer.write_batch(&values, is_optional.then_some(&levels), None)?;
    }
}
