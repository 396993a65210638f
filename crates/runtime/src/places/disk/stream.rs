//! The machinery of a pass over rows: where they come from, how many are in flight, and where results go.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_io::Progress;
use ferrodml_kernels::disk::{DiskMatrix, DiskWriter};
use ferrodml_kernels::{Matrix, Pool, Shape, Share, index, reshape};
use ferrodml_ops::{Pin, Value};
use rayon::prelude::*;

use crate::Request;

/// A piece of this size is still in the processor's cache when it has been read.
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Stream<'a> {
    pub request: &'a Request<'a>,
    pub pool: &'a Pool,
    /// The memory for the pieces in flight, and also for one result that is not written to disk.
    pub allowance: usize,
    is_forced: bool,
}

/// A matrix whose rows are read in pieces.
pub(super) enum Source {
    Memory(Matrix, #[allow(dead_code, reason = "a guard")] Option<Pin>),
    /// On disk, or compressed in memory.
    Blocks(Arc<DiskMatrix>, #[allow(dead_code, reason = "a guard")] Option<Pin>),
}

impl Source {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Memory(matrix, _) => matrix.shape(),
            Self::Blocks(matrix, _) => matrix.shape(),
        }
    }

    /// The memory of an average row.
    pub fn row_bytes(&self) -> usize {
        let nonzeros = match self {
            Self::Memory(matrix, _) => matrix.sparse_nonzeros(),
            Self::Blocks(matrix, _) => matrix.sparse_nonzeros(),
        };
        self.shape().bytes(nonzeros).div_ceil(self.shape().rows.max(1))
    }

    /// Its non-zeros, if its rows differ in size and that is quickly told.
    fn uneven_nonzeros(&self) -> Option<usize> {
        match self {
            Self::Memory(matrix, _) => matrix.sparse_nonzeros(),
            Self::Blocks(matrix, _) => matrix.sparse_nonzeros().filter(|_| !matrix.is_compressed()),
        }
    }

    fn nonzeros_in(&self, rows: Range<usize>) -> Result<usize> {
        match self {
            Self::Memory(Matrix::Sparse(sparse), _) => Ok(sparse.entry_range(rows).len()),
            Self::Memory(dense, _) => Ok(rows.len() * dense.cols()),
            Self::Blocks(matrix, _) => matrix.stored_in(rows),
        }
    }

    pub fn rows(&self, pool: &Pool, rows: Range<usize>) -> Result<Matrix> {
        match self {
            Self::Memory(Matrix::Dense(dense), _) => Ok(dense.view_rows(rows).into()),
            Self::Memory(sparse, _) => index::slice(pool, sparse, rows, 0..sparse.cols()),
            Self::Blocks(matrix, _) => matrix.read(pool, rows),
        }
    }
}

/// How a pass is cut.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    pub rows: usize,
    pub piece_rows: usize,
    /// The memory of one piece, with its results.
    pub piece_bytes: usize,
}

impl Pieces {
    fn within(most_bytes: usize, rows: usize, row_bytes: usize, fixed_bytes: usize, is_forced: bool) -> Self {
        let piece_rows = if is_forced { rows.div_ceil(3) } else { most_bytes / row_bytes.max(1) };
        let piece_rows = piece_rows.clamp(1, rows.max(1));
        Self { rows, piece_rows, piece_bytes: piece_rows.saturating_mul(row_bytes).saturating_add(fixed_bytes) }
    }
}

/// The pieces from the top down. One in which non-zeros gather is halved, until it has at most twice its share.
fn cut(pieces: Pieces, sources: &[Source]) -> impl Iterator<Item = Result<Range<usize>>> {
    let Pieces { rows, piece_rows, piece_bytes } = pieces;
    let uneven: Vec<_> =
        sources.iter().filter(|source| source.shape().rows == rows && source.uneven_nonzeros().is_some()).collect();
    let all_nonzeros: usize = uneven.iter().filter_map(|source| source.uneven_nonzeros()).sum();
    // A few more never matter, even where the share is next to nothing.
    let most_nonzeros = 2 * (all_nonzeros as f64 * piece_rows as f64 / rows as f64) as usize + piece_bytes / 32 + 1024;
    let (mut tops, mut halves) = ((0..rows).step_by(piece_rows), Vec::new());
    std::iter::from_fn(move || {
        let mut piece = halves.pop().or_else(|| tops.next().map(|top| top..rows.min(top + piece_rows)))?;
        while piece.len() > 1 {
            match uneven.iter().map(|source| source.nonzeros_in(piece.clone())).sum::<Result<usize>>() {
                Ok(nonzeros) if nonzeros <= most_nonzeros => break,
                Ok(_) => piece.end = halves.push_mut(piece.start.midpoint(piece.end)..piece.end).start,
                Err(error) => return Some(Err(error)),
            }
        }
        Some(Ok(piece))
    })
}

impl<'a> Stream<'a> {
    pub fn new(request: &'a Request<'a>) -> Self {
        let is_forced = request.force().stream;
        Self {
            request,
            pool: request.store().pool(),
            allowance: Share::IN_FLIGHT.of(request.budget()) / request.host.context.workers,
            is_forced,
        }
    }

    /// The sources of matrices. Those in memory stay there as long as they leave half of it free.
    pub fn sources<'v>(&self, matrices: impl IntoIterator<Item = &'v Value>) -> Result<Vec<Source>> {
        let mut room = Share::RESIDENT.of(self.request.budget());
        let source = |value: &Value| {
            let held = match value {
                Value::Held(held) => held,
                Value::Matrix(matrix) => return Ok(Source::Memory(matrix.clone(), None)),
                other => unreachable!("{} has no rows to stream", other.describe()),
            };
            let is_worth_fetching = !self.is_forced && value.bytes() <= self.allowance;
            if value.bytes() > room || !(is_worth_fetching || held.here().is_some()) {
                self.request.store().evict(held)?;
                held.copy_from_cluster(self.pool, self.request.store().scratch())?;
                if held.compressed().is_some_and(|own| own.bytes() > room) {
                    self.request.store().evict_nearest(held)?;
                }
                if let Some(blocks) = held.in_blocks() {
                    if blocks.is_resident() {
                        room = room.saturating_sub(blocks.bytes());
                        self.request.host().note_compression(&|| format!("decompresses {} in pieces", held.shape()));
                    }
                    return Ok(Source::Blocks(blocks, Some(held.pin())));
                }
            }
            room = room.saturating_sub(value.bytes());
            let pin = held.pin();
            let Value::Matrix(matrix) = held.fetch(self.pool)? else { unreachable!("it is a matrix") };
            Ok(Source::Memory(matrix, Some(pin)))
        };
        matrices.into_iter().map(source).collect()
    }

    pub fn source(&self, matrix: &Value) -> Result<Source> {
        Ok(self.sources([matrix])?.remove(0))
    }

    /// The matrix on disk. One that is in memory is written there.
    pub fn on_disk(&self, matrix: &Value) -> Result<Arc<DiskMatrix>> {
        if let Value::Held(held) = matrix
            && let Some(on_disk) = held.on_disk()
        {
            return Ok(on_disk);
        }
        match self.source(matrix)? {
            Source::Memory(matrix, _) => Ok(Arc::new(DiskMatrix::write(self.request.store().scratch(), &matrix)?)),
            Source::Blocks(blocks, _) => Ok(blocks.written(self.request.store().scratch())?.into()),
        }
    }

    /// A result that is on disk, or in memory if it is small.
    pub fn result(&self, matrix: DiskMatrix) -> Result<Value> {
        if matrix.shape().bytes(matrix.sparse_nonzeros()) <= self.kept_bytes() {
            return Ok(matrix.read(self.pool, 0..matrix.shape().rows)?.into());
        }
        Ok(self.request.store().hold_on_disk(matrix))
    }

    pub fn kept_bytes(&self) -> usize {
        if self.is_forced { 0 } else { self.allowance }
    }

    /// The cut of `rows` rows of `row_bytes` each, of which every piece also works on `fixed_bytes`.
    /// It does not depend on the number of threads, so neither does a result.
    pub fn pieces(&self, rows: usize, row_bytes: usize, fixed_bytes: usize) -> Pieces {
        let most_bytes = (Share::PIECE.of(self.pool.budget())).min(PIECE_BYTES.max(fixed_bytes.saturating_mul(8)));
        Pieces::within(most_bytes, rows, row_bytes, fixed_bytes, self.is_forced)
    }

    /// As [`Self::pieces`], for work that gains from few of them.
    pub fn large_pieces(&self, rows: usize, row_bytes: usize) -> Pieces {
        const MOST_BYTES: usize = 256 << 20;
        Pieces::within(Share::PIECE.of(self.pool.budget()).min(MOST_BYTES), rows, row_bytes, 0, self.is_forced)
    }

    /// Runs `work` on the pieces, several at a time, and gives `take` the results from the top down.
    /// The system reads the `sources` ahead meanwhile.
    pub fn run<T: Send>(
        &self,
        pieces: Pieces,
        sources: &[Source],
        work: impl Fn(Range<usize>) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.request.explain(|| format!("streams {} rows, {} at a time", pieces.rows, pieces.piece_rows));
        self.in_waves(pieces, sources, work, take)
    }

    /// As [`Self::run`], for `count` pieces that differ in their rows.
    pub fn run_each<T: Send>(
        &self,
        count: usize,
        piece_bytes: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.request.explain(|| format!("streams {count} pieces"));
        self.in_waves(Pieces { rows: count, piece_rows: 1, piece_bytes }, &[], |piece| work(piece.start), take)
    }

    fn in_waves<T: Send>(
        &self,
        pieces @ Pieces { rows, piece_rows, piece_bytes }: Pieces,
        sources: &[Source],
        work: impl Fn(Range<usize>) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        const MOST_PIECES_FOR_A_THREAD: usize = 16;
        let (request, host) = (self.request, self.request.host());
        request.host.context.run.statistics.inspect(|statistics| statistics.count_stream());
        let in_flight = self.allowance / piece_bytes.max(1);
        let wave_len = in_flight.clamp(1, MOST_PIECES_FOR_A_THREAD * rayon::current_num_threads());
        let label = host.settings().show_progress.then(|| format!("streaming {}", request.work));
        let progress =
            Progress::new(Some((rows.div_ceil(piece_rows) as u64).saturating_mul(piece_bytes as u64)), label);
        let mut uncut = cut(pieces, sources);
        loop {
            host.check_cancelled()?;
            let wave = uncut.by_ref().take(wave_len).collect::<Result<Vec<_>>>()?;
            let Some((top, end)) = wave.first().zip(wave.last()).map(|(first, last)| (first.start, last.end)) else {
                return Ok(());
            };
            let next_wave = || {
                for source in sources {
                    if let Source::Blocks(matrix, _) = source {
                        matrix.read_ahead(end..rows.min(2 * end - top));
                    }
                }
            };
            let run = || wave.par_iter().with_max_len(1).map(|rows| work(rows.clone())).collect::<Vec<_>>();
            for (result, rows) in rayon::join(next_wave, run).1.into_iter().zip(&wave) {
                take(result?)?;
                progress.advance(piece_bytes.div_ceil(piece_rows).saturating_mul(rows.len()));
            }
        }
    }

    /// A matrix of at most `rows` rows, which `work` makes in pieces.
    pub fn collect(
        &self,
        pieces: Pieces,
        sources: &[Source],
        work: impl Fn(Range<usize>) -> Result<Matrix> + Sync,
    ) -> Result<Value> {
        let mut collector = Collector::new(self, pieces.rows);
        self.run(pieces, sources, work, |rows| collector.push(rows))?;
        collector.finish()
    }
}

/// Gathers the rows of a result: in memory at first, and on disk once they outgrow the allowance.
pub(super) struct Collector<'a> {
    stream: &'a Stream<'a>,
    /// How many rows are sure to come, or 0.
    rows: usize,
    kept: Vec<Matrix>,
    bytes: usize,
    writer: Option<DiskWriter>,
}

impl<'a> Collector<'a> {
    pub fn new(stream: &'a Stream<'a>, rows: usize) -> Self {
        Self { stream, rows, kept: Vec::new(), bytes: 0, writer: None }
    }

    pub fn push(&mut self, rows: Matrix) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            return writer.append(&rows);
        }
        let (shape, bytes) = (Shape::new(self.rows, rows.cols()), rows.shape().bytes(rows.sparse_nonzeros()));
        // A piece that is too small to be stored sparse says nothing of the others.
        let is_dense = !rows.is_sparse() && self.kept.is_empty() && (rows.shape().suits_sparse(0) || shape.cols == 1);
        let expected = if is_dense { shape.bytes(None) } else { 0 };
        self.bytes += bytes;
        self.kept.push(rows);
        if self.bytes.max(expected) > self.stream.kept_bytes() {
            let scratch = self.stream.request.store().scratch();
            scratch.check_room(expected).map_err(|error| error.within(format_args!("cannot make a {shape} matrix")))?;
            let writer = self.writer.insert(DiskWriter::new(scratch, shape.cols));
            self.kept.drain(..).try_for_each(|rows| writer.append(&rows))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Value> {
        match self.writer {
            Some(writer) => Ok(self.stream.request.store().hold_on_disk(writer.finish()?)),
            None => Ok(reshape::bind_rows(self.stream.pool, self.kept)?.into()),
        }
    }
}
