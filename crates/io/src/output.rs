//! Where a writer puts its bytes.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::{Matrix, Reservation};
use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;

use crate::Context;
use crate::fault::from_io;
use crate::progress::Progress;
use crate::view::View;

/// How many cells make one task.
pub const PIECE_CELLS: usize = 1 << 15;
/// The longest text of a double, and the byte after it.
pub const NUMBER_BYTES: usize = 25;
/// More at once would be no quicker.
const LARGEST_ROUND_BYTES: usize = 1 << 26;

pub struct Output<'a> {
    pub writer: BufWriter<&'a mut (dyn Write + Send)>,
    pub context: Context<'a>,
}

/// A sink that reports what is written to it.
struct Metered<'a> {
    sink: &'a mut (dyn Write + Send),
    progress: &'a Progress,
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&len| self.progress.advance(len))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

impl Output<'_> {
    /// Lets `write` put bytes into `sink`, and flushes them.
    pub fn fill(
        sink: &mut (dyn Write + Send),
        gzip: bool,
        context: Context,
        progress: &Progress,
        write: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<()> {
        let plain = |sink: &mut (dyn Write + Send)| {
            let mut output = Output { writer: BufWriter::with_capacity(1 << 16, sink), context };
            write(&mut output)?;
            output.writer.flush().map_err(from_io)
        };
        let mut sink = Metered { sink, progress };
        if !gzip {
            return plain(&mut sink);
        }
        let mut encoder = GzEncoder::new(sink, Compression::fast());
        plain(&mut encoder)?;
        encoder.finish().and_then(|mut sink| sink.flush()).map_err(from_io)
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.writer.write_all(bytes.as_ref()).map_err(from_io)
    }

    /// The memory that one task should take.
    pub fn piece_bytes(&self) -> usize {
        (self.context.allowance() / 8).clamp(1 << 12, 1 << 20)
    }

    /// Jobs for consecutive ranges that cover `0..len`, where each item takes about `item_bytes`.
    pub fn cut(&self, len: usize, item_bytes: usize) -> impl Iterator<Item = Result<(Range<usize>, usize)>> + use<> {
        let step = (self.piece_bytes() / item_bytes.max(1)).max(1);
        let ranges = (0..len).step_by(step).map(move |start| start..len.min(start.saturating_add(step)));
        ranges.map(move |range| Ok((range.clone(), range.len().saturating_mul(item_bytes))))
    }

    /// Puts what `make` gives for each range of [`Self::cut`].
    pub fn put_pieces<T: AsRef<[u8]> + Send>(
        &mut self,
        len: usize,
        item_bytes: usize,
        make: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<()> {
        self.put_jobs(self.cut(len, item_bytes), make, Self::put)
    }

    /// Hands `put` what `make` gives for each job, in order. A job comes with the memory that it needs. As many as the
    /// budget allows are made in parallel, while the ones before are written.
    pub fn put_jobs<J: Send, T: Send>(
        &mut self,
        jobs: impl Iterator<Item = Result<(J, usize)>>,
        make: impl Fn(J) -> Result<T> + Sync,
        mut put: impl FnMut(&mut Self, T) -> Result<()> + Send,
    ) -> Result<()> {
        let (context, mut jobs) = (self.context, jobs.peekable());
        let most_bytes = (context.allowance() / 2).min(LARGEST_ROUND_BYTES);
        let mut put_all =
            |(pieces, _room): (Vec<Result<T>>, Reservation)| pieces.into_iter().try_for_each(|piece| put(self, piece?));
        let mut ready = None;
        while let Some(first) = jobs.next() {
            (context.check_cancelled)()?;
            let (first, mut bytes) = first?;
            let mut round = vec![first];
            while round.len() < tasks_per_round()
                && let Some(Ok((job, more))) =
                    jobs.next_if(|job| job.as_ref().is_ok_and(|&(_, more)| bytes.saturating_add(more) <= most_bytes))
            {
                round.push(job);
                bytes += more;
            }
            // A job that is large by itself waits until the memory of those before is free.
            ready.take_if(|_| bytes > most_bytes).map(&mut put_all).transpose()?;
            let room = context.pool.reserve::<u8>(bytes)?;
            let make_round = || match round.len() {
                1 => round.into_iter().map(&make).collect(),
                _ => round.into_par_iter().with_max_len(1).map(&make).collect(),
            };
            let (written, pieces) = match ready {
                Some(ready) => rayon::join(|| put_all(ready), make_round),
                None => (Ok(()), make_round()),
            };
            written?;
            ready = Some((pieces, room));
        }
        ready.map_or(Ok(()), put_all)
    }

    /// Puts every cell, row by row, as a little-endian double.
    pub fn put_cells(&mut self, matrix: View) -> Result<()> {
        matrix.for_each_band(self.context, |_, band| {
            self.put_pieces(band.shape().cells(), 2 * size_of::<f64>(), |range| {
                Ok(cell_run(band, range).iter().map(|cell| cell.to_le_bytes()).collect::<Vec<_>>().into_flattened())
            })
        })
    }
}

/// Enough tasks to keep the threads busy.
pub fn tasks_per_round() -> usize {
    (4 * rayon::current_num_threads()).min(64)
}

/// Some consecutive cells, counted row by row.
pub fn cell_run(matrix: &Matrix, range: Range<usize>) -> std::borrow::Cow<'_, [f64]> {
    let sparse = match matrix {
        Matrix::Dense(dense) => return dense.cells()[range].into(),
        Matrix::Sparse(sparse) => sparse,
    };
    let mut cells = vec![0.0; range.len()];
    for row in range.start / sparse.cols()..range.end.div_ceil(sparse.cols()) {
        let position = |col: &u32| row * sparse.cols() + *col as usize;
        let (columns, values) = sparse.row(row);
        let first = columns.partition_point(|col| position(col) < range.start);
        let entries = columns[first..].iter().map(position).zip(&values[first..]);
        entries.take_while(|&(at, _)| at < range.end).for_each(|(at, &value)| cells[at - range.start] = value);
    }
    cells.into()
}

/// Calls `visit(row, col, value)` for the non-zeros among some of [`Matrix::stored`].
pub fn visit_stored(matrix: &Matrix, range: Range<usize>, mut visit: impl FnMut(usize, usize, f64)) {
    let nonzeros = range.clone().zip(&matrix.stored()[range.clone()]).filter(|&(_, &value)| value != 0.0);
    match matrix {
        Matrix::Dense(dense) => nonzeros.for_each(|(at, &value)| visit(at / dense.cols(), at % dense.cols(), value)),
        Matrix::Sparse(sparse) => {
            let mut row = sparse.offsets().partition_point(|&offset| offset <= range.start) - 1;
            for (at, &value) in nonzeros {
                while sparse.offsets()[row + 1] <= at {
                    row += 1;
                }
                visit(row, sparse.columns()[at] as usize, value);
            }
        }
    }
}
