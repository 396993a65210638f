//! Where a writer puts its bytes.

use std::io::{BufWriter, Write};
use std::ops::Range;

use ferrodml_kernels::parallel::map_ranges;
use ferrodml_kernels::{Matrix, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::fault::from_io;

/// How many cells one task turns into bytes.
pub const PIECE_CELLS: usize = 1 << 15;

pub struct Output<'a> {
    pub writer: BufWriter<&'a mut (dyn Write + Send)>,
}

impl Output<'_> {
    /// Lets `write` put bytes into `sink`, and flushes them.
    pub fn fill(
        sink: &mut (dyn Write + Send),
        gzip: bool,
        write: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<()> {
        let plain = |sink: &mut (dyn Write + Send)| {
            let mut output = Output { writer: BufWriter::with_capacity(1 << 16, sink) };
            write(&mut output)?;
            output.writer.flush().map_err(from_io)
        };
        if !gzip {
            return plain(sink);
        }
        let mut encoder = GzEncoder::new(sink, Compression::fast());
        plain(&mut encoder)?;
        encoder.finish().and_then(|sink| sink.flush()).map_err(from_io)
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.writer.write_all(bytes.as_ref()).map_err(from_io)
    }

    /// Puts what `make` gives for consecutive ranges of `step` that cover `0..len`. A few pieces are made in parallel
    /// while the ones before are written.
    pub fn put_pieces<T: AsRef<[u8]> + Send>(
        &mut self,
        len: usize,
        step: usize,
        make: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<()> {
        let step = step.max(1);
        let round = step.saturating_mul(tasks_per_round());
        let make_round = |start: usize| {
            map_ranges(round.min(len - start), step, |range| make(start + range.start..start + range.end))
        };
        let mut put_all = |pieces: Vec<Result<T>>| pieces.into_iter().try_for_each(|piece| self.put(piece?));
        let mut starts = (0..len).step_by(round);
        let mut ready = starts.next().map(make_round).unwrap_or_default();
        for start in starts {
            let (written, next) = rayon::join(|| put_all(ready), || make_round(start));
            written?;
            ready = next;
        }
        put_all(ready)
    }

    /// Puts every cell, row by row, as a little-endian double.
    pub fn put_cells(&mut self, matrix: &Matrix) -> Result<()> {
        self.put_pieces(matrix.shape().cells(), PIECE_CELLS, |range| {
            Ok(cell_run(matrix, range).iter().map(|cell| cell.to_le_bytes()).collect::<Vec<_>>().into_flattened())
        })
    }
}

/// Enough tasks to keep the threads busy, and few enough that their buffers stay small.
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
