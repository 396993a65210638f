//! A matrix of known shape from cells that come in any order.

use ferrodml_kernels::{Buffer, Dense, MAX_EXTENT, Matrix, Pool, Result, Shape, Sparse, bail};

use super::Claim;

/// Lists the cells until they are too many for a sparse result. Of two for one position the later wins.
pub struct Cells<'a> {
    pool: &'a Pool,
    shape: Shape,
    listed: Listed,
    dense: Option<Buffer>,
    /// The length of the list at which memory and density are looked at again.
    next_review: usize,
}

struct Listed {
    rows: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
    claim: Claim,
}

impl Listed {
    const ENTRY_BYTES: usize = 16;

    fn new(pool: &Pool) -> Self {
        Self { rows: Vec::new(), columns: Vec::new(), values: Vec::new(), claim: Claim::new(pool) }
    }
}

impl<'a> Cells<'a> {
    /// `expected` is a guess at the non-zeros, which the caller has bounded by the size of the file.
    pub fn new(pool: &'a Pool, shape: Shape, expected: usize) -> Result<Self> {
        let mut cells = Self { pool, shape: shape.checked()?, listed: Listed::new(pool), dense: None, next_review: 0 };
        if cells.is_crowded_by(expected) {
            cells.make_dense()?;
        } else {
            // If the system refuses so much, the list grows step by step.
            let Listed { rows, columns, values, .. } = &mut cells.listed;
            _ = (rows.try_reserve(expected), columns.try_reserve(expected), values.try_reserve(expected));
        }
        Ok(cells)
    }

    /// The position must be within the shape.
    #[inline]
    pub fn put(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        if let Some(dense) = &mut self.dense {
            dense[row * self.shape.cols + col] = value;
            return Ok(());
        }
        self.listed.rows.push(row as u32);
        self.listed.columns.push(col as u32);
        self.listed.values.push(value);
        if self.listed.values.len() > self.next_review { self.review() } else { Ok(()) }
    }

    /// As [`Self::put`], for a position that has not been given before.
    #[inline]
    pub fn put_new(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        if value.to_bits() == 0 { Ok(()) } else { self.put(row, col, value) }
    }

    /// As [`Self::put_new`], for neighbouring cells of one row.
    #[inline]
    pub fn put_run(&mut self, row: usize, col: usize, values: impl ExactSizeIterator<Item = f64>) -> Result<()> {
        if let Some(dense) = &mut self.dense {
            dense[row * self.shape.cols + col..].iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
            return Ok(());
        }
        (col..).zip(values).try_for_each(|(col, value)| self.put_new(row, col, value))
    }

    pub fn finish(mut self) -> Result<Matrix> {
        if self.dense.is_none() && !self.shape.suits_sparse(self.listed.values.len()) {
            self.make_dense()?;
        }
        match self.dense {
            Some(cells) => Matrix::from(Dense::new(self.shape, cells)).with_suitable_storage(self.pool),
            None => Ok(compress(self.listed, self.shape, self.pool)?.into()),
        }
    }

    /// A shape that is always dense is still listed at first, so that a false one costs nothing before it is found out.
    fn is_crowded_by(&self, entries: usize) -> bool {
        entries > self.shape.cells() / 5
    }

    #[cold]
    fn review(&mut self) -> Result<()> {
        let len = self.listed.values.len();
        if self.is_crowded_by(len) {
            return self.make_dense();
        }
        if len > MAX_EXTENT {
            bail!(Limit, "a sparse matrix cannot have more than {MAX_EXTENT} non-zeros");
        }
        self.next_review = len + Claim::STEP / Listed::ENTRY_BYTES;
        self.listed.claim.cover(len * Listed::ENTRY_BYTES)
    }

    fn make_dense(&mut self) -> Result<()> {
        let shape = self.shape;
        let mut cells =
            self.pool.zeros(shape.cells()).map_err(|error| error.within(format_args!("a {shape} matrix")))?;
        let listed = std::mem::replace(&mut self.listed, Listed::new(self.pool));
        for ((&row, &col), &value) in listed.rows.iter().zip(&listed.columns).zip(&listed.values) {
            cells[row as usize * shape.cols + col as usize] = value;
        }
        self.dense = Some(cells);
        Ok(())
    }
}

fn compress(listed: Listed, shape: Shape, pool: &Pool) -> Result<Sparse> {
    let Listed { mut rows, mut columns, mut values, claim } = listed;
    let offsets_room = pool.reserve::<usize>(shape.rows + 1)?;
    let mut offsets = vec![0; shape.rows + 1];
    rows.iter().for_each(|&row| offsets[row as usize + 1] += 1);
    for row in 0..shape.rows {
        offsets[row + 1] += offsets[row];
    }
    if !rows.is_sorted() {
        // A stable counting sort. Each row number gives way to the place of its entry.
        for row in &mut rows {
            let next = &mut offsets[*row as usize];
            (*row, *next) = (*next as u32, *next + 1);
        }
        offsets.rotate_right(1);
        offsets[0] = 0;
        let _room = pool.reserve::<f64>(values.len())?;
        columns = scattered(columns, &rows);
        values = scattered(values, &rows);
    }
    drop(rows);
    tidy_rows(&mut offsets, &mut columns, &mut values);
    drop((claim, offsets_room));
    Sparse::from_parts(pool, shape, offsets, columns, values)
}

fn scattered<T: Copy + Default>(items: Vec<T>, places: &[u32]) -> Vec<T> {
    let mut moved = vec![T::default(); items.len()];
    items.into_iter().zip(places).for_each(|(item, &place)| moved[place as usize] = item);
    moved
}

/// Sorts each row, and drops zeros and all but the last entry for a column.
fn tidy_rows(offsets: &mut [usize], columns: &mut Vec<u32>, values: &mut Vec<f64>) {
    let (mut start, mut kept) = (0, 0);
    let mut entries = Vec::new();
    for offset in &mut offsets[1..] {
        let end = *offset;
        if !columns[start..end].is_sorted() {
            entries.extend((start..end).map(|entry| (columns[entry], values[entry])));
            entries.sort_by_key(|&(col, _)| col);
            (start..).zip(entries.drain(..)).for_each(|(at, entry)| (columns[at], values[at]) = entry);
        }
        for entry in start..end {
            if values[entry] != 0.0 && (entry + 1 == end || columns[entry + 1] != columns[entry]) {
                (columns[kept], values[kept]) = (columns[entry], values[entry]);
                kept += 1;
            }
        }
        (start, *offset) = (end, kept);
    }
    columns.truncate(kept);
    columns.shrink_to_fit();
    values.truncate(kept);
    values.shrink_to_fit();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_for_a_position_wins_in_any_order_and_density() {
        let (pool, shape) = (Pool::for_tests(), Shape::new(60, 200));
        let mut random = fastrand::Rng::with_seed(2);
        for (count, expected) in [(0, 0), (10, 10), (2000, 0), (2000, 12_000), (9000, 0)] {
            let mut cells = Cells::new(&pool, shape, expected).unwrap();
            let mut plain = vec![vec![0.0; shape.cols]; shape.rows];
            for _ in 0..count {
                let (row, col, value) = (random.usize(..60), random.usize(..200), f64::from(random.u8(..4)));
                plain[row][col] = value;
                cells.put(row, col, value).unwrap();
            }
            let matrix = cells.finish().unwrap();
            assert_eq!((matrix.to_rows(), matrix.is_sparse()), (plain, count < 9000));
        }
    }
}
