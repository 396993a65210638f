//! A matrix or frame that many processes read or write at once: a range of bytes for each reader, a part file for each writer.
//!
//! A reader copies its bytes to a temporary file, wherever they come from, and parses that as any other file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use ferrodml_error::{Result, bail};
use ferrodml_frames::Frame;
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_system::FileAt;

pub use crate::column_metadata::is_in as has_metadata;
use crate::fault::{counted, from_io};
pub use crate::folder::{is_part, order_of_parts, refuse_table_log};
use crate::frame_view::FrameView;
use crate::input::{Input, Source, text_of};
use crate::output::Output;
use crate::progress::Progress;
pub use crate::store::is_output;
use crate::store::{Staging, Target, with_mtd_ending};
use crate::view::View;
use crate::{Context, Data, DataType, Format, Pick, ReadOptions, WriteOptions, binary, csv, mtd, parquet};
use ferrodml_formats::is_gzip;

const COPY_BYTES: usize = 8 << 20;
const SEARCH_BYTES: u64 = 1 << 18;

fn has_parts(format: &Format) -> bool {
    matches!(format, Format::Csv | Format::Parquet | Format::Binary)
}

/// The options of a read with those of its `.mtd` file, if it is of a kind and a format that are read in splits.
pub fn settle(path: &Path, given: &ReadOptions, mtd: Option<&[u8]>) -> Result<Option<ReadOptions>> {
    let mut text = String::new();
    DecodeReaderBytes::new(mtd.unwrap_or_default()).read_to_string(&mut text).map_err(from_io)?;
    let mut options = given.settled(path, mtd.and(Some(&text)))?;
    options.format = options.format.or_else(|| Format::of_ending(path)).filter(has_parts);
    if options.format == Some(Format::Binary) {
        options.required_shape(Format::Binary)?;
    }
    // Only the first split of a csv file has the names.
    let is_split = options.format == Some(Format::Parquet) || options.format.is_some() && options.columns.is_none();
    let fits = match options.data_type {
        None | Some(DataType::Matrix) => true,
        Some(DataType::Frame) => options.format == Some(Format::Csv),
        Some(_) => false,
    };
    Ok((is_split && fits).then_some(options))
}

/// The shape of what the splits gave, which must be the declared one.
pub fn stacked_shape(options: &ReadOptions, splits: impl Iterator<Item = Shape>) -> Result<Shape> {
    let mut whole = Shape::new(0, 0);
    for Shape { rows, cols } in splits {
        if whole.rows > 0 && rows > 0 && cols != whole.cols {
            bail!(File, "row {} has {}, but the first has {}", whole.rows + 1, counted(cols, "cell"), whole.cols);
        }
        whole = Shape::new(whole.rows + rows, if whole.rows > 0 || cols == 0 { whole.cols } else { cols });
    }
    options.check_shape(whole)
}

/// A block of zeros may be left out of a binary file, so only the count tells that one is lost.
pub fn check_nonzeros(options: &ReadOptions, found: usize) -> Result<()> {
    match options.nnz {
        Some(declared) if found < declared => bail!(File, "{found} of {declared} non-zeros are there: data is missing"),
        _ => Ok(()),
    }
}

/// The lines, row groups or runs of records that start in a range of one file.
pub struct Split<'a> {
    /// Gives bytes of the file.
    pub read: &'a dyn Fn(Range<u64>) -> Result<Vec<u8>>,
    pub name: &'a str,
    pub len: u64,
    pub range: Range<u64>,
    /// The first line of the first file, from [`Self::survey`].
    pub header: &'a [u8],
}

impl Split<'_> {
    /// Looks at the first file. It gives the header, and names the columns in `options`, so that all splits agree.
    pub fn survey(&self, options: &mut ReadOptions, context: Context) -> Result<Vec<u8>> {
        if options.format == Some(Format::Parquet) {
            let names = self.with_holes(|input, fetch| parquet::survey_names(input, fetch, options, context.pool))?;
            let picks = names.map(|names| names.iter().map(|name| Pick::Name(name.to_string())).collect());
            options.columns = picks.or(options.columns.take());
        }
        if options.data_type == Some(DataType::Frame) && options.cols.is_none() {
            options.cols =
                Some(csv::read_frame(self.copied_start()?, options, context)?.shape().map_or(0, |shape| shape.cols));
        }
        if options.header == Some(true) { self.first_line() } else { Ok(Vec::new()) }
    }

    fn copied_start(&self) -> Result<Source> {
        let mut copy = tempfile::tempfile().map_err(from_io)?;
        copy.write_all(&self.first_line()?).and_then(|()| copy.rewind()).map_err(from_io)?;
        Source::file(copy, "line".as_ref(), None)
    }

    /// Its start, if it is very long.
    fn first_line(&self) -> Result<Vec<u8>> {
        let (start, mut line) = ((self.read)(0..self.len.min(SEARCH_BYTES))?, Vec::new());
        // The text ends too early if it is compressed.
        _ = BufReader::new(text_of(&start[..], is_gzip(self.name.as_ref())).take(SEARCH_BYTES))
            .read_until(b'\n', &mut line);
        Ok(line.trim_ascii().into())
    }

    /// The copy has holes, so that the places in the footer hold.
    fn with_holes<T>(&self, read: impl FnOnce(Input, &dyn Fn(Range<u64>) -> Result<()>) -> Result<T>) -> Result<T> {
        let copy = tempfile::tempfile().map_err(from_io)?;
        let fetch = |range: Range<u64>| self.copy(range.start..range.end.min(self.len), &copy, range.start);
        copy.set_len(self.len).map_err(from_io)?;
        read(self.source(copy.try_clone().map_err(from_io)?)?.single(Format::Parquet)?, &fetch)
    }

    /// For csv and parquet. There may be no rows.
    pub fn read_rows(&self, options: &ReadOptions, context: Context) -> Result<Matrix> {
        if options.format == Some(Format::Parquet) {
            return self.with_holes(|input, fetch| parquet::read_groups(input, &self.range, fetch, options, context));
        }
        match self.read_lines(options, context, csv::read_rows)? {
            Some(Data::Matrix(rows)) => Ok(rows),
            Some(_) => unreachable!("without an overflow, a matrix is read into memory"),
            None => Matrix::zeros(context.pool, Shape::new(0, 0)),
        }
    }

    /// For csv. A split that ends within a quoted cell fails. So if none fails, each has started at a row.
    pub fn read_frame(&self, options: &ReadOptions, context: Context) -> Result<Arc<Frame>> {
        match self
            .read_lines(options, context, |source, options, _, context| csv::read_frame(source, options, context))?
        {
            Some(Data::Frame(rows)) => Ok(rows),
            Some(_) => unreachable!("without an overflow, a frame is read into memory"),
            None => Frame::new(0, Vec::new()).map(Arc::new),
        }
    }

    /// It judges a first line of other bytes as the reader of a whole folder does.
    fn starts_with_header(&self, options: &ReadOptions, context: Context) -> Result<bool> {
        let line = self.first_line()?;
        // In a matrix, names are no numbers and so cannot pass for a row.
        if line == self.header || line.is_empty() || options.data_type != Some(DataType::Frame) {
            return Ok(line == self.header);
        }
        let folder = tempfile::tempdir().map_err(from_io)?;
        for (name, text) in [("1", self.header), ("2", &line)] {
            fs::write(folder.path().join(name), text).map_err(from_io)?;
        }
        let options = ReadOptions { rows: None, schema: None, ..options.clone() };
        let both = csv::read_frame(Source::folder(folder.path(), None)?, &options, Context::new(context.pool))?;
        Ok(both.shape().is_some_and(|shape| shape.rows == 0))
    }

    /// `read` is told whether further lines follow.
    fn read_lines(
        &self,
        options: &ReadOptions,
        context: Context,
        read: impl FnOnce(Source, &ReadOptions, bool, Context) -> Result<Data>,
    ) -> Result<Option<Data>> {
        let (lines, mut copy) = (self.lines()?, tempfile::tempfile().map_err(from_io)?);
        if lines.is_empty() {
            return Ok(None);
        }
        self.copy(lines.clone(), &copy, 0).and_then(|()| copy.rewind().map_err(from_io))?;
        let header =
            Some(options.header == Some(true) && lines.start == 0 && self.starts_with_header(options, context)?);
        let options = ReadOptions { header, rows: None, ..options.clone() };
        let origin = format!("counting from byte {}", lines.start + 1);
        let warn = |message: &str| {
            (context.warn)(&if lines.start == 0 { message.into() } else { format!("{origin}: {message}") })
        };
        match read(self.source(copy)?, &options, lines.end < self.len, Context { warn: &warn, ..context }) {
            Err(error) if lines.start > 0 => Err(error.within(&origin)),
            outcome => outcome.map(Some),
        }
    }

    /// For binary: gives `visit` each block, with the row and column of its corner.
    pub fn read_blocks(
        &self,
        options: &ReadOptions,
        context: Context,
        visit: impl FnMut([usize; 2], Matrix) -> Result<()>,
    ) -> Result<()> {
        let (header, mark) = binary::header_and_mark(&(self.read)(0..self.len.min(SEARCH_BYTES))?)?;
        let next_mark = |from: u64| match from {
            0 => Ok(header),
            _ => self.find(from.max(header), mark.len(), |bytes| memchr::memmem::find(bytes, &mark)),
        };
        let (records, copy) = (next_mark(self.range.start)?..next_mark(self.range.end)?, tempfile::tempfile());
        let copy = copy.map_err(from_io)?;
        self.copy(0..header, &copy, 0).and_then(|()| self.copy(records, &copy, header))?;
        binary::read_blocks(self.source(copy)?, options, context, visit)
    }

    /// A text that is compressed or in UTF-16 all belongs to its first split.
    fn lines(&self) -> Result<Range<u64>> {
        let mark = (self.read)(0..self.len.min(2))?;
        if is_gzip(self.name.as_ref()) || matches!(mark[..], [0xff, 0xfe] | [0xfe, 0xff]) {
            return Ok(0..if self.range.start == 0 { self.len } else { 0 });
        }
        // Blank lines stay with those above, which tell whether they are rows.
        let starts_line = |pair: &[u8]| pair[0] == b'\n' && !matches!(pair[1], b'\n' | b'\r');
        let next_line = |from: u64| match from.checked_sub(1) {
            None => Ok(0),
            Some(before) => self.find(before, 2, |bytes| bytes.windows(2).position(starts_line).map(|end| end + 1)),
        };
        Ok(next_line(self.range.start)?..next_line(self.range.end)?)
    }

    /// The first place from `start` on that `search` finds by looking at `width` bytes, or else the end of the file.
    fn find(&self, start: u64, width: usize, search: impl Fn(&[u8]) -> Option<usize>) -> Result<u64> {
        for from in (start..self.len).step_by(SEARCH_BYTES as usize - width) {
            if let Some(offset) = search(&(self.read)(from..self.len.min(from + SEARCH_BYTES))?) {
                return Ok(from + offset as u64);
            }
        }
        Ok(self.len)
    }

    fn copy(&self, range: Range<u64>, file: &File, place: u64) -> Result<()> {
        range.clone().step_by(COPY_BYTES).try_for_each(|from| {
            let bytes = (self.read)(from..range.end.min(from + COPY_BYTES as u64))?;
            file.write_all_at(&bytes, place + from - range.start).map_err(from_io)
        })
    }

    fn source(&self, copy: File) -> Result<Source> {
        Source::file(copy, self.name.as_ref(), None)
    }
}

/// The options with their format, if a write of a matrix to `path` can make a folder of parts.
pub fn writable(path: &Path, options: WriteOptions) -> Option<WriteOptions> {
    let format = Some(options.format.unwrap_or_else(|| Format::default_for(path))).filter(has_parts);
    let is_stream = matches!(Target::of(path), Ok(Target::Stream(_)));
    (format.is_some() && !is_stream && !is_gzip(path)).then_some(WriteOptions { format, ..options })
}

/// Writes the rows from `top` on as a part. For binary, `top` is a multiple of the block size.
pub fn write(rows: &Matrix, top: usize, options: &WriteOptions, context: Context, file: &mut File) -> Result<()> {
    let (rows, options) = (View::Memory(rows), WriteOptions { header: options.header && top == 0, ..options.clone() });
    Output::fill(file, false, context, &Progress::new(None, None), |out| match options.format {
        Some(Format::Binary) => binary::write_strips(rows, top / options.block_size, &options, out),
        Some(Format::Parquet) => parquet::write_matrix(rows, out),
        _ => csv::write_matrix(rows, &options, out),
    })
}

/// As [`write`], for csv and parquet.
pub fn write_frame(rows: &Frame, top: usize, options: &WriteOptions, context: Context, file: &mut File) -> Result<()> {
    let (rows, options) =
        (FrameView::Memory(rows), WriteOptions { header: options.header && top == 0, ..options.clone() });
    Output::fill(file, false, context, &Progress::new(None, None), |out| match options.format {
        Some(Format::Parquet) => parquet::write_frame(rows, out),
        _ => csv::write_frame(rows, &options, out),
    })
}

pub fn describe_frame(head: &Frame, rows: usize, options: &WriteOptions) -> String {
    mtd::describe_frame(head, rows, options.format.unwrap_or(Format::Csv), options)
}

/// The text of the `.mtd` file.
pub fn describe(shape: Shape, nonzeros: usize, options: &WriteOptions) -> String {
    mtd::describe_matrix(shape, nonzeros, options.format.unwrap_or(Format::Csv), options)
}

/// Replaces the value at `path`, whole or not at all, by the folder that `fill` fills and gives the `.mtd` text of.
pub fn replace(path: &Path, options: &WriteOptions, fill: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
    let Target::Stored(place) = Target::of(path)? else { bail!(File, "a pipe or device cannot take a folder") };
    let staging = Staging::claim(place)?;
    let folder = std::path::absolute(staging.data_path()).map_err(from_io)?;
    fs::create_dir(&folder).map_err(from_io)?;
    let text = fill(&folder)?;
    let mut mtd = File::create_new(with_mtd_ending(&folder)).map_err(from_io)?;
    mtd.write_all(text.as_bytes()).and_then(|()| mtd.sync_data()).map_err(from_io)?;
    options.lineage.iter().try_for_each(|text| staging.add_lineage(text))?;
    staging.commit()
}
