//! The steps that cut, move and join blocks.

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::random::Recipe;
use ferrodml_kernels::sort::Buckets;
use ferrodml_kernels::{Matrix, Piece, Pool, Shape, index, product, reshape};
use ferrodml_ops::Maker;

use super::Block;
use crate::layout::{Layout, overlap, within};
use crate::parcel::{Item, Parcel};
use crate::program::Route;

pub(super) fn make(pool: &Pool, maker: &Maker, rows: Range<usize>) -> Result<Matrix> {
    const SIDE: usize = Recipe::TILE_SIDE;
    match maker {
        // Whole tiles are drawn, and a band of them may be far larger than the block.
        Maker::Random(recipe)
            if rows.len() < SIDE && recipe.shape.cols > SIDE && maker.outline().nonzeros.is_none() =>
        {
            let strips = Layout::even(recipe.shape.cols, SIDE);
            let parts = strips.blocks().map(|cols| recipe.draw_part(pool, rows.clone(), cols));
            reshape::bind_columns(pool, parts.collect::<Result<Vec<_>>>()?)
        }
        _ => maker.rows(pool, rows),
    }
}

fn rows_of(pool: &Pool, matrix: &Matrix, rows: Range<usize>) -> Result<Matrix> {
    index::slice(pool, matrix, rows, 0..matrix.cols())
}

fn stack(pool: &Pool, mut parts: Vec<Matrix>) -> Result<Matrix> {
    if parts.len() == 1 { Ok(parts.remove(0)) } else { reshape::bind_rows(pool, parts) }
}

impl Block<'_> {
    pub(super) fn window(&self, items: &[usize], skipped: usize, cols: &Range<usize>) -> Result<Matrix> {
        let (mut skipped, mut missing) = (if self.task.partition() == 0 { skipped } else { 0 }, self.rows.len());
        let mut parts = Vec::new();
        for (position, &item) in items.iter().enumerate() {
            for parcel in self.stream(position) {
                let parcel = parcel?;
                let block = parcel.items[item].matrix();
                let rows = std::mem::take(&mut skipped);
                let rows = rows..block.rows().min(rows + missing);
                missing -= rows.len();
                parts.push(index::slice(self.pool, block, rows, cols.clone())?);
            }
        }
        stack(self.pool, parts)
    }

    pub(super) fn reshape(&self, block: &Matrix, cols: usize) -> Result<Matrix> {
        reshape::reshape(self.pool, block.clone(), Shape::new(self.rows.len(), cols))
    }

    pub(super) fn reverse(&self, item: usize) -> Result<Matrix> {
        reshape::reverse_rows(self.pool, self.stream(0).next().expect("there is a block")?.items[item].matrix())
    }

    pub(super) fn distribute(&self, block: &Matrix, buckets: &Buckets) -> Result<()> {
        let (rows, offsets) = buckets.distribute(self.pool, self.rows.start, block)?;
        offsets.windows(2).enumerate().filter(|(_, ends)| ends[0] < ends[1]).try_for_each(|(key, ends)| {
            let items = vec![rows_of(self.pool, &rows, ends[0] as usize..ends[1] as usize)?.into()];
            self.task.emit(key, Parcel { place: [self.rows.start, 0], items }.encode()?)
        })
    }

    pub(super) fn sort(&self, buckets: &Buckets, cols: usize) -> Result<Matrix> {
        let parts: Vec<_> = self.sorted_stream()?.iter().map(|parcel| parcel.items[0].matrix().clone()).collect();
        if parts.is_empty() {
            return Matrix::zeros(self.pool, Shape::new(0, cols));
        }
        buckets.sort(self.pool, &stack(self.pool, parts)?)
    }

    pub(super) fn scatter(&self, block: &Matrix, targets: &Layout, route: Route) -> Result<()> {
        match route {
            Route::At([top, left]) => self.emit_rows(block, targets, [top + self.rows.start, left]),
            Route::Transposed => self.emit_rows(&reshape::transpose(self.pool, block)?, targets, [0, self.rows.start]),
            Route::Term => targets.blocks().enumerate().try_for_each(|(key, rows)| {
                let term = Item::Partial(Piece::Addend(rows_of(self.pool, block, rows)?));
                self.task.emit(key, Parcel { place: [self.task.partition(), 0], items: vec![term] }.encode()?)
            }),
        }
    }

    /// Emits a matrix whose upper left corner is at this row and column of the target.
    pub fn emit_rows(&self, matrix: &Matrix, targets: &Layout, [top, left]: [usize; 2]) -> Result<()> {
        let own = top..top + matrix.rows();
        targets.covering(&own).try_for_each(|key| {
            let rows = overlap(&own, &targets.block(key));
            let items = vec![rows_of(self.pool, matrix, within(&rows, top))?.into()];
            self.task.emit(key, Parcel { place: [rows.start, left], items }.encode()?)
        })
    }

    /// Pieces that start in one row are of one height.
    pub(super) fn assemble(&self, cols: usize) -> Result<Matrix> {
        let zeros = |rows, cols| Matrix::zeros(self.pool, Shape::new(rows, cols));
        let (pieces, mut bands, mut bottom) = (self.sorted_stream()?, Vec::new(), self.rows.start);
        for band in pieces.chunk_by(|a, b| a.place[0] == b.place[0]) {
            let (top, height) = (band[0].place[0], band[0].items[0].matrix().rows());
            let (mut parts, mut right) = (Vec::new(), 0);
            for Parcel { place: [_, left], items } in band {
                if *left < right {
                    bail!(File, "the block at row {} and column {} occurs twice", top + 1, left + 1);
                }
                parts.extend((*left > right).then(|| zeros(height, left - right)).transpose()?);
                parts.push(items[0].matrix().clone());
                right = left + items[0].matrix().cols();
            }
            parts.extend((cols > right).then(|| zeros(height, cols - right)).transpose()?);
            bands.extend((top > bottom).then(|| zeros(top - bottom, cols)).transpose()?);
            bands.push(if parts.len() == 1 { parts.remove(0) } else { reshape::bind_columns(self.pool, parts)? });
            bottom = top + height;
        }
        drop(pieces);
        bands.extend((self.rows.end > bottom).then(|| zeros(self.rows.end - bottom, cols)).transpose()?);
        stack(self.pool, bands)?.with_suitable_storage(self.pool)
    }

    pub(super) fn patch(&self, mut args: Vec<Item>, [top, left]: [usize; 2]) -> Result<Matrix> {
        let target = args.remove(0).matrix().clone();
        let assign = |target, row: usize, col, content: &Matrix| {
            index::assign(self.pool, target, row - self.rows.start, col, content)
        };
        let Some(content) = args.first().map(Item::matrix) else {
            return self.stream(0).try_fold(target, |target, piece| {
                let Parcel { place: [row, col], items } = piece?;
                assign(target, row, col, items[0].matrix())
            });
        };
        match overlap(&self.rows, &(top..top + content.rows())) {
            rows if rows.is_empty() => Ok(target),
            rows => assign(target, rows.start, left, &rows_of(self.pool, content, within(&rows, top))?),
        }
    }

    /// Only one block of the right factor is here at a time.
    pub(super) fn multiply(&self, left: &Matrix, layout: &Layout, item: usize) -> Result<Matrix> {
        let mut sum: Option<Piece> = None;
        for (cols, right) in layout.blocks().zip(self.stream(0)) {
            let strip = index::slice(self.pool, left, 0..left.rows(), cols)?;
            let term = Piece::Addend(product::multiply(self.pool, &strip, false, right?.items[item].matrix(), false)?);
            sum = Some(match sum {
                Some(sum) => sum.merged(self.pool, term)?,
                None => term,
            });
        }
        sum.expect("a factor has blocks").finish(self.pool)
    }

    pub(super) fn total(&self, block: &Matrix, running: Running) -> Result<Matrix> {
        let mut carry = running.start(self.pool, block.cols())?;
        running.go_on(self.pool, block, carry.cells_mut(self.pool)?)?;
        Ok(carry.into())
    }

    pub(super) fn scan(&self, block: &Matrix, carry: &Matrix, running: Running) -> Result<Matrix> {
        running.go_on(self.pool, block, &mut carry.to_dense(self.pool)?.cells().to_vec())
    }
}
