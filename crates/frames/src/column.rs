//! A column: cells of one type, in chunks that columns share.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, error};
use ferrodml_kernels::Pool;

use crate::chunk::{CHUNK_CELLS, Chunk};
use crate::{Cell, ColumnBuilder, ColumnType, convert};

/// Runs of fewer cells are copied rather than shared, so that appending row by row does not splinter a column.
const LEAST_SHARED: usize = 256;

/// What is known of a column besides its cells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub distinct: Option<usize>,
    /// What replaces a missing value.
    pub replacement: Option<Arc<str>>,
    /// Whether nobody chose its type, which then widens for a cell that does not fit. Files do not keep this.
    pub is_inferred: bool,
}

/// A clone shares the cells and behaves as a copy. Columns made from this one take their memory from its pool.
#[derive(Clone)]
pub struct Column {
    kind: ColumnType,
    /// Each chunk, after the row that follows its last. None is empty.
    chunks: Vec<(usize, Arc<Chunk>)>,
    pub(crate) pool: Pool,
    pub metadata: Metadata,
    /// What `transformapply` has read from these cells.
    pub(crate) dictionary: std::sync::OnceLock<Arc<crate::transform::Dictionary>>,
}

impl Column {
    pub fn empty(pool: &Pool, kind: ColumnType) -> Self {
        Self {
            kind,
            chunks: Vec::new(),
            pool: pool.clone(),
            metadata: Metadata::default(),
            dictionary: Default::default(),
        }
    }

    /// Converts the cells as [`ColumnBuilder::push`] does.
    pub fn from_cells<'a>(pool: &Pool, kind: ColumnType, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<Self> {
        let mut builder = ColumnBuilder::new(pool, kind);
        cells.into_iter().try_for_each(|cell| builder.push(cell))?;
        builder.finish()
    }

    /// `len` times one cell, in the memory of two chunks at most.
    pub fn repeated(pool: &Pool, kind: ColumnType, cell: Cell, len: usize) -> Result<Self> {
        let run = |len| Self::from_cells(pool, kind, std::iter::repeat_n(cell, len));
        if len <= CHUNK_CELLS {
            return run(len);
        }
        let _room = pool.reserve::<(usize, Arc<Chunk>)>(len / CHUNK_CELLS)?;
        let whole_runs = std::iter::repeat_n(run(CHUNK_CELLS)?, len / CHUNK_CELLS);
        Self::concatenate(pool, kind, whole_runs.chain([run(len % CHUNK_CELLS)?]))
    }

    /// Random cells: ten letters, an integer of the type's range, or a decimal from 0 to 1.
    pub fn random(pool: &Pool, kind: ColumnType, len: usize, seed: u64) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut builder = ColumnBuilder::new(pool, kind);
        for _ in 0..len {
            match kind {
                ColumnType::String => builder.push_text(&(0..10).map(|_| random.lowercase()).collect::<String>()),
                ColumnType::Fp32 | ColumnType::Fp64 => builder.push(Cell::Double(random.f64())),
                ColumnType::Int32 => builder.push(Cell::Int(random.i32(..).into())),
                ColumnType::Int64 | ColumnType::Hash64 => builder.push(Cell::Int(random.i64(..))),
                ColumnType::Hash32 => builder.push(Cell::Hash(random.u32(..).into())),
                ColumnType::Boolean => builder.push(Cell::Bool(random.bool())),
                ColumnType::Character => builder.push(Cell::Char(random.lowercase())),
            }?;
        }
        builder.finish()
    }

    /// The cells of `parts`, one after another, as type `kind`. Long parts of that type are not copied.
    pub fn concatenate(pool: &Pool, kind: ColumnType, parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut joined = Self::empty(pool, kind);
        for part in parts {
            for (_, chunk) in part.converted(kind)?.chunks {
                joined.append(chunk)?;
            }
        }
        Ok(joined)
    }

    pub fn kind(&self) -> ColumnType {
        self.kind
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |&(end, _)| end)
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The cells as bytes, run by run, in a layout that only this build knows.
    pub fn raw_runs(&self) -> impl Iterator<Item = [&[u8]; 4]> {
        self.chunks.iter().map(|(_, chunk)| chunk.raw())
    }

    /// The number of cells in each of the [`Self::raw_runs`].
    pub(crate) fn run_lens(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().map(|(_, chunk)| chunk.len())
    }

    /// Adds one of the [`Self::raw_runs`] of a column of this type.
    pub fn push_raw_run(&mut self, run: [Vec<u8>; 4]) -> Result<()> {
        self.push_chunk(Chunk::from_raw(self.kind, run).ok_or_else(|| error!(File, "stored cells are damaged"))?)
    }

    /// The memory that the cells would take if no chunk were shared.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|(_, chunk)| chunk.bytes()).sum()
    }

    /// One cell, which must be in range. [`Self::cells_in`] is quicker for many.
    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        let (end, chunk) = &self.chunks[self.chunk_of(row)];
        chunk.get(row + chunk.len() - end)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.cells_in(0..self.len())
    }

    pub fn cells_in(&self, rows: Range<usize>) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.pieces(rows).flat_map(|(chunk, within)| within.map(|index| chunk.get(index)))
    }

    /// Each chunk, after the row that follows its last.
    pub(crate) fn chunks(&self) -> &[(usize, Arc<Chunk>)] {
        &self.chunks
    }

    /// The cells at `rows`, and null beyond the last. It is quickest where neighbours lie in one chunk.
    pub(crate) fn cells_at(&self, rows: &[u32]) -> impl Iterator<Item = Cell<'_>> {
        let (mut held, mut chunk) = (0..0, None);
        rows.iter().map(move |&row| {
            let row = row as usize;
            if !held.contains(&row) {
                let Some((end, found)) = self.chunks.get(self.chunk_of(row)) else { return Cell::Null };
                (held, chunk) = (end - found.len()..*end, Some(&**found));
            }
            chunk.map_or(Cell::Null, |chunk| chunk.get(row - held.start))
        })
    }

    /// A column of the same type and metadata that holds `cells`.
    pub(crate) fn with_cells<'a>(&self, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<Self> {
        Ok(Self { metadata: self.metadata.clone(), ..Self::from_cells(&self.pool, self.kind, cells)? })
    }

    /// Writes the cells from row `first` on into `out`, each as `number` makes it. An error names the row.
    pub(crate) fn write_numbers(
        &self,
        first: usize,
        out: &mut [f64],
        mut number: impl FnMut(Cell) -> Result<f64>,
    ) -> Result<()> {
        self.cells_in(first..first + out.len()).enumerate().try_for_each(|(index, cell)| {
            out[index] = number(cell).map_err(|error| error.in_row(first + index))?;
            Ok(())
        })
    }

    /// Converts `cell` to the column's type and stores it at `row`, which must be in range.
    pub fn set(&mut self, row: usize, cell: Cell) -> Result<()> {
        self.dictionary.take();
        let cell = if self.metadata.is_inferred { self.make_fit(cell)? } else { cell };
        let position = self.chunk_of(row);
        let (end, shared) = &mut self.chunks[position];
        let index = row + shared.len() - *end;
        if let Some(chunk) = Arc::get_mut(shared) {
            return chunk.set(&self.pool, index, cell);
        }
        let mut chunk = shared.copied(&self.pool)?;
        chunk.set(&self.pool, index, cell)?;
        *shared = Arc::new(chunk);
        Ok(())
    }

    /// Widens the column until it holds `cell` exactly, and gives the cell to store.
    fn make_fit<'c>(&mut self, cell: Cell<'c>) -> Result<Cell<'c>> {
        if !convert::fits_exactly(cell, self.kind) {
            let kind = convert::exact_type(self.kind, self.cells().chain([cell]));
            *self = self.clone().converted(kind)?;
        }
        Ok(if self.kind == ColumnType::Fp32 { Cell::Float(cell.number()?) } else { cell })
    }

    /// Some rows, with the column's metadata.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let mut slice = Self { metadata: self.metadata.clone(), ..Self::empty(&self.pool, self.kind) };
        for (chunk, within) in self.pieces(rows) {
            if within.len() == chunk.len() {
                slice.push_shared(Arc::clone(chunk));
            } else {
                let mut part = Chunk::new(self.kind);
                within.into_iter().try_for_each(|index| part.push(chunk.get(index)))?;
                slice.push_chunk(part)?;
            }
        }
        Ok(slice)
    }

    /// The same cells, in the chunks that `recode` gives in place of some.
    pub(crate) fn recoded(&self, recode: impl Fn(&Chunk) -> Result<Option<Chunk>>) -> Result<Self> {
        let mut recoded = Self { metadata: self.metadata.clone(), ..Self::empty(&self.pool, self.kind) };
        for (_, chunk) in &self.chunks {
            match recode(chunk)? {
                Some(new) => recoded.push_chunk(new)?,
                None => recoded.push_shared(chunk.clone()),
            }
        }
        Ok(recoded)
    }

    /// The same cells as another type. Nulls stay, and an error names the row.
    pub fn converted(self, kind: ColumnType) -> Result<Self> {
        if kind == self.kind {
            return Ok(self);
        }
        let mut builder = ColumnBuilder::new(&self.pool, kind);
        for (row, cell) in self.cells().enumerate() {
            builder.push(cell).map_err(|error| error.in_row(row))?;
        }
        Ok(Self { metadata: self.metadata, ..builder.finish()? })
    }

    pub(crate) fn push_chunk(&mut self, mut chunk: Chunk) -> Result<()> {
        if chunk.len() > 0 {
            chunk.close(&self.pool)?;
            self.push_shared(Arc::new(chunk));
        }
        Ok(())
    }

    fn push_shared(&mut self, chunk: Arc<Chunk>) {
        self.dictionary.take();
        self.chunks.push((self.len() + chunk.len(), chunk));
    }

    fn append(&mut self, chunk: Arc<Chunk>) -> Result<()> {
        let is_small = |chunk: &Chunk| chunk.len() < LEAST_SHARED && !chunk.is_full() && !chunk.is_coded();
        let Some((_, last)) = self.chunks.pop_if(|(_, last)| is_small(last) && is_small(&chunk)) else {
            self.push_shared(chunk);
            return Ok(());
        };
        let mut merged = Arc::try_unwrap(last).or_else(|shared| shared.copied(&self.pool))?;
        (0..chunk.len()).try_for_each(|index| merged.push(chunk.get(index)))?;
        self.push_chunk(merged)
    }

    #[inline]
    fn chunk_of(&self, row: usize) -> usize {
        self.chunks.partition_point(|&(end, _)| end <= row)
    }

    /// Each chunk that holds some of `rows`, with their positions in it.
    fn pieces(&self, rows: Range<usize>) -> impl Iterator<Item = (&Arc<Chunk>, Range<usize>)> + Clone {
        self.chunks[self.chunk_of(rows.start)..].iter().map_while(move |(end, chunk)| {
            let start = end - chunk.len();
            let (from, to) = (rows.start.max(start), rows.end.min(*end));
            (from < to).then(|| (chunk, from - start..to - start))
        })
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} ", self.len(), self.kind)?;
        f.debug_list().entries(self.cells().take(20)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(pool: &Pool, kind: ColumnType, numbers: Range<i64>) -> Column {
        Column::from_cells(pool, kind, numbers.map(Cell::Int)).unwrap()
    }

    #[test]
    fn slices_and_joins_keep_cells_in_order_across_chunks() {
        let pool = Pool::for_tests();
        let parts = [0..3, 3..5, 5..70_000, 70_000..70_000, 70_000..70_010];
        let parts = parts.map(|numbers| counting(&pool, ColumnType::Int32, numbers));
        let column = Column::concatenate(&pool, ColumnType::Int64, parts).unwrap();
        for rows in [0..70_010, 4..4, 2..40_000, 32_773..32_774, 70_010..70_010] {
            let expected = rows.clone().map(|row| Cell::Int(row as i64));
            assert!(column.slice(rows).unwrap().cells().eq(expected));
        }
    }

    #[test]
    fn writing_a_cell_leaves_clones_alone() {
        let original = counting(&Pool::for_tests(), ColumnType::Fp64, 0..3);
        let mut copy = original.clone();
        copy.set(1, Cell::Null).unwrap();
        copy.set(2, Cell::Text("2.5")).unwrap();
        assert!(copy.set(0, Cell::Text("none")).is_err());
        assert!(copy.cells().eq([Cell::Double(0.0), Cell::Null, Cell::Double(2.5)]));
        assert!(original.cells().eq([0.0, 1.0, 2.0].map(Cell::Double)));
    }

    #[test]
    fn overwritten_text_does_not_pile_up() {
        let mut column = counting(&Pool::for_tests(), ColumnType::String, 0..10);
        (0..10_000).for_each(|round| column.set(round % 10, Cell::Text("a longer text")).unwrap());
        assert!(column.bytes() < 1000);
        assert!(column.cells().all(|cell| cell == Cell::Text("a longer text")));
    }

    #[test]
    fn cells_count_against_the_budget() {
        let pool = Pool::new(1_000_000);
        assert!(Column::from_cells(&pool, ColumnType::Int64, (0..200_000).map(Cell::Int)).is_err());
        assert_eq!(pool.used(), 0);
        let repeated = Column::repeated(&pool, ColumnType::String, Cell::Text("a"), 10_000_000).unwrap();
        assert_eq!((repeated.len(), repeated.get(9_999_999)), (10_000_000, Cell::Text("a")));
    }
}
