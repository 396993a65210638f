//! Seeded random matrices and samples. A seed gives the values that it gives in SystemDS.
//!
//! A matrix is cut into tiles with a seed each, so the tiles can be drawn in any order and on any thread.

mod gamma;
mod generators;
mod normal;
mod poisson;
mod sample;
mod tile;

use std::ops::Range;

use ferrodml_error::{Result, bail};
use rayon::prelude::*;
pub use sample::{Sampling, sample};

pub(crate) use self::generators::Congruential;
use self::generators::Well;
use self::tile::{SIDE, Tile};
use crate::parallel::{self, TASK_CELLS};
use crate::{Dense, Matrix, Pool, Shape, Sparse, SparseBuilder, index};

/// Every tile takes time, even an empty one.
const MOST_TILES: usize = 1 << 32;

/// Where the values of a random matrix come from.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Density {
    Uniform {
        min: f64,
        max: f64,
    },
    Normal,
    Poisson {
        mean: f64,
    },
    /// Between 0 and 1, from a counter-based generator.
    CounterUniform,
    CounterNormal,
    /// With a scale of 1.
    Gamma {
        shape: f64,
    },
    Beta {
        shapes: [f64; 2],
    },
}

/// All that decides the cells of a random matrix.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Recipe {
    pub shape: Shape,
    pub density: Density,
    /// The chance that a cell gets a value, and does not stay zero.
    pub sparsity: f64,
    pub seed: i64,
}

impl Recipe {
    /// The rows and columns of a tile. A part that cuts through tiles takes as long to draw as they do.
    pub const TILE_SIDE: usize = SIDE;

    pub fn draw(&self, pool: &Pool) -> Result<Matrix> {
        self.draw_part(pool, 0..self.shape.rows, 0..self.shape.cols)
    }

    /// The cells that the whole matrix has in `rows` and `cols`.
    pub fn draw_part(&self, pool: &Pool, rows: Range<usize>, cols: Range<usize>) -> Result<Matrix> {
        self.check()?;
        let shape = Shape::new(rows.len(), cols.len());
        match self.density {
            _ if self.sparsity == 0.0 || shape.cells() == 0 => return Matrix::zeros(pool, shape),
            Density::Uniform { min, max } if min == max && (min == 0.0 || self.sparsity == 1.0) => {
                return Matrix::filled(pool, shape, min);
            }
            _ => {}
        }
        let widened =
            |part: &Range<usize>, extent| part.start / SIDE * SIDE..part.end.next_multiple_of(SIDE).min(extent);
        let tiles =
            Tiles { recipe: self, rows: widened(&rows, self.shape.rows), cols: widened(&cols, self.shape.cols) };
        let is_sparse = self.shape.suits_sparse(self.expected_nonzeros());
        let drawn = if is_sparse { tiles.draw_sparse(pool)?.into() } else { tiles.draw_dense(pool)?.into() };
        let within = |part: Range<usize>| part.start % SIDE..part.start % SIDE + part.len();
        index::slice(pool, &drawn, within(rows), within(cols))
    }

    pub fn expected_nonzeros(&self) -> usize {
        (self.sparsity * self.shape.cells() as f64) as usize
    }

    /// Fails if no matrix can be drawn by it.
    pub fn check(&self) -> Result<()> {
        let sparsity = self.sparsity;
        self.shape.checked()?;
        if !(0.0..=1.0).contains(&sparsity) {
            bail!(Value, "the sparsity must be between 0 and 1, but is {sparsity}");
        }
        let is_shape = |shape: &f64| *shape > 0.0 && shape.is_finite();
        match self.density {
            Density::Gamma { shape } if !is_shape(&shape) => {
                bail!(Value, "the shape of a gamma distribution must be finite and above 0, but is {shape:?}")
            }
            Density::Beta { shapes: shapes @ [a, b] } if !shapes.iter().all(is_shape) => {
                bail!(Value, "the shapes of a beta distribution must be finite and above 0, but are {a:?} and {b:?}")
            }
            Density::Poisson { mean } if !(mean > 0.0 && mean <= poisson::LARGEST_MEAN) => {
                bail!(Value, "lambda must be above 0 and at most {:e}, but is {mean:?}", poisson::LARGEST_MEAN)
            }
            Density::CounterUniform | Density::CounterNormal if sparsity > 0.0 && sparsity < 1.0 => {
                bail!(Value, "a counter-based density needs a sparsity of 1, but it is {sparsity}")
            }
            _ => Ok(()),
        }
    }

    fn tiles_across(&self) -> usize {
        self.shape.cols.div_ceil(SIDE)
    }
}

/// A rectangle of whole tiles.
struct Tiles<'a> {
    recipe: &'a Recipe,
    rows: Range<usize>,
    cols: Range<usize>,
}

impl Tiles<'_> {
    fn shape(&self) -> Shape {
        Shape::new(self.rows.len(), self.cols.len())
    }

    /// How many rows make one task, as whole bands of tiles, and the source of tile seeds at the start of each task.
    fn tasks(&self) -> (usize, Vec<Well>) {
        let bands = TASK_CELLS.div_ceil(SIDE * self.cols.len());
        let mut seeds = Well::for_tile_seeds(self.recipe.seed);
        let mut after = |bands: usize| {
            (0..bands * self.recipe.tiles_across()).for_each(|_| _ = seeds.long());
            seeds.clone()
        };
        let mut starts = vec![after(self.rows.start / SIDE)];
        starts.extend((1..self.rows.len().div_ceil(bands * SIDE)).map(|_| after(bands)));
        (bands * SIDE, starts)
    }

    /// The tiles of each band in `rows`, which count from the top of the rectangle, from left to right.
    fn bands(&self, rows: Range<usize>, mut seeds: Well) -> impl Iterator<Item = Vec<Tile<'_>>> {
        rows.step_by(SIDE).map(move |row| {
            (0..self.recipe.shape.cols)
                .step_by(SIDE)
                .map(|left| Tile { recipe: self.recipe, top: self.rows.start + row, left, seed: seeds.long() })
                .filter(|tile| self.cols.contains(&tile.left))
                .collect()
        })
    }

    fn draw_dense(&self, pool: &Pool) -> Result<Dense> {
        let cols = self.cols.len();
        Dense::written(pool, self.shape(), |cells| {
            let (step, starts) = self.tasks();
            let run = |(task, cells): (usize, &mut [f64])| {
                let bands = self.bands(task * step..task * step + cells.len() / cols, starts[task].clone());
                bands.zip(cells.chunks_mut(SIDE * cols)).for_each(|(tiles, band)| fill_band(&tiles, band, cols));
            };
            if cells.len() < 2 * TASK_CELLS || starts.len() == 1 {
                cells.chunks_mut(step * cols).enumerate().for_each(run);
            } else {
                cells.par_chunks_mut(step * cols).enumerate().for_each(run);
            }
        })
    }

    fn draw_sparse(&self, pool: &Pool) -> Result<Sparse> {
        let (shape, whole) = (self.shape(), self.recipe.shape);
        let expected = Recipe { shape, ..*self.recipe }.expected_nonzeros();
        let refusal = |error: ferrodml_error::Error| error.within(format!("cannot make a sparse {shape} matrix"));
        drop(pool.reserve::<Entry>(expected.saturating_add(shape.rows / 2)).map_err(refusal)?);
        if whole.rows.div_ceil(SIDE) * self.recipe.tiles_across() > MOST_TILES {
            bail!(Limit, "a random matrix of {whole} is too large: the limit is {} cells", MOST_TILES * SIDE * SIDE);
        }
        let (step, starts) = self.tasks();
        Sparse::from_row_runs(pool, shape, step, |rows, out| {
            self.bands(rows.clone(), starts[rows.start / step].clone()).for_each(|tiles| push_band(&tiles, out));
        })
    }
}

fn fill_band(tiles: &[Tile], band: &mut [f64], cols: usize) {
    if let [tile] = tiles {
        return tile.fill(&mut [band]);
    }
    let is_small = band.len() < 2 * TASK_CELLS;
    let mut rows_of_tiles: Vec<Vec<&mut [f64]>> = tiles.iter().map(|_| Vec::new()).collect();
    for row in band.chunks_mut(cols) {
        rows_of_tiles.iter_mut().zip(row.chunks_mut(SIDE)).for_each(|(rows, part)| rows.push(part));
    }
    if is_small {
        tiles.iter().zip(&mut rows_of_tiles).for_each(|(tile, rows)| tile.fill(rows));
    } else {
        tiles.par_iter().zip(&mut rows_of_tiles).for_each(|(tile, rows)| tile.fill(rows));
    }
}

/// A drawn cell. Its row counts from the top of its band.
#[derive(Clone, Copy, Default)]
struct Entry {
    row: u32,
    col: u32,
    value: f64,
}

fn push_band(tiles: &[Tile], out: &mut SparseBuilder) {
    let first = &tiles[0];
    let cells_per_tile = (first.recipe.sparsity * first.shape().cells() as f64) as usize;
    let parts = parallel::map_ranges(tiles.len(), parallel::rows_per_task(cells_per_tile), |range| {
        let mut entries = Vec::new();
        for tile in &tiles[range] {
            let (left, width) = ((tile.left - first.left) as u32, tile.shape().cols as u32);
            tile.scatter(|cell, value| entries.push(Entry { row: cell / width, col: left + cell % width, value }));
        }
        entries
    });

    // A counting sort by row keeps the columns of each row in order.
    let mut ends = vec![0; first.shape().rows];
    parts.iter().flatten().for_each(|entry| ends[entry.row as usize] += 1);
    let mut total = 0;
    for end in &mut ends {
        total += std::mem::replace(end, total);
    }
    let mut sorted = vec![Entry::default(); total];
    for entry in parts.into_iter().flatten() {
        sorted[ends[entry.row as usize]] = entry;
        ends[entry.row as usize] += 1;
    }
    let mut start = 0;
    for end in ends {
        sorted[start..end].iter().for_each(|entry| out.push(entry.col as usize, entry.value));
        out.end_row();
        start = end;
    }
}

#[cfg(test)]
mod tests;
