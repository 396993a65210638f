//! One tile of a random matrix: its stream of values, and the cells that take them.

use super::generators::{Congruential, philox};
use super::poisson::{Poisson, Source};
use super::{Density, Recipe, normal};
use crate::Shape;

/// The rows and columns of a tile that is not at the lower or right edge.
pub const SIDE: usize = 1000;

pub struct Tile<'a> {
    pub recipe: &'a Recipe,
    pub top: usize,
    pub left: usize,
    pub seed: i64,
}

impl Tile<'_> {
    pub fn shape(&self) -> Shape {
        Shape::new(SIDE.min(self.recipe.shape.rows - self.top), SIDE.min(self.recipe.shape.cols - self.left))
    }

    /// Sets every cell. `runs` hold them in row-major order, and are of one length.
    pub fn fill(&self, runs: &mut [&mut [f64]]) {
        if self.recipe.sparsity == 1.0 {
            let mut values = self.start().0;
            return runs.iter_mut().for_each(|run| values.fill(run));
        }
        runs.iter_mut().for_each(|run| run.fill(0.0));
        let length = runs[0].len() as u32;
        self.scatter(|cell, value| runs[(cell / length) as usize][(cell % length) as usize] = value);
    }

    /// For a sparsity below 1, gives `put` each cell that takes a value, by its place in row-major order.
    pub fn scatter(&self, mut put: impl FnMut(u32, f64)) {
        let (mut values, mut positions) = self.start();
        let (sparsity, cells) = (self.recipe.sparsity, self.shape().cells() as u32);
        if !self.is_thin() {
            return (0..cells).filter(|_| positions.real() <= sparsity).for_each(|cell| put(cell, values.draw()));
        }
        let log_of_miss = if 1.0 - sparsity < 1.0 { (1.0 - sparsity).ln() } else { -sparsity };
        let mut passed = 0_u32;
        while passed < cells {
            passed = passed.saturating_add((positions.real().ln() / log_of_miss).ceil() as u32);
            if passed <= cells {
                put(passed - 1, values.draw());
            }
        }
    }

    /// Whether the gaps between values are drawn, and not the fate of each cell. SystemDS does so where it expects
    /// sparse rows to take less memory than a dense block, so the numbers here are sizes in bytes in its layout.
    fn is_thin(&self) -> bool {
        let (rows, cols) = (self.shape().rows as f64, self.shape().cols as f64);
        let expected = (self.recipe.sparsity * rows * cols).trunc();
        let share = expected / rows / cols;
        let entries = (share * rows * cols).ceil();
        let used_rows = rows.min(entries);
        let sparse_size = 104.0 + 8.0 * rows + used_rows * (88.0 + 12.0 * (entries / used_rows).max(4.0)).trunc();
        cols > 1.0 && share < 0.4 && (expected == 0.0 || sparse_size < 152.0 + 8.0 * rows * cols)
    }

    /// The values for the cells, and the generator that picks the cells. The first value is spent on seeding it.
    fn start(&self) -> (Values, Congruential) {
        let mut reals = Congruential::new(self.seed);
        let (first, values) = match self.recipe.density {
            Density::Uniform { min, max } => (reals.real(), Values::Uniform { reals, min, width: max - min }),
            Density::Normal => {
                let [first, second] = normal::precise_pair(reals.real(), reals.real());
                (first, Values::Normal { reals, spare: Some(second) })
            }
            Density::Poisson { mean } => {
                let mut poisson = Box::new(Poisson::new(mean, self.seed));
                (poisson.draw(), Values::Poisson(poisson))
            }
            Density::Gamma { shape } => (reals.real(), Values::Gamma(Source::new(self.seed).into(), shape)),
            Density::Beta { shapes } => (reals.real(), Values::Beta(Source::new(self.seed).into(), shapes)),
            Density::CounterUniform | Density::CounterNormal => {
                let cells_before = self.top * self.recipe.shape.cols + self.shape().rows * self.left;
                let is_normal = self.recipe.density == Density::CounterNormal;
                (0.0, Values::Counter { seed: self.seed, is_normal, position: cells_before, group: [0.0; 4] })
            }
        };
        (values, Congruential::new((first * (1_u64 << 63) as f64) as i64))
    }
}

enum Values {
    Uniform {
        reals: Congruential,
        min: f64,
        width: f64,
    },
    Normal {
        reals: Congruential,
        spare: Option<f64>,
    },
    Poisson(Box<Poisson>),
    Gamma(Box<Source>, f64),
    Beta(Box<Source>, [f64; 2]),
    /// `position` runs on from tile to tile, and is a multiple of four at the start of each.
    Counter {
        seed: i64,
        is_normal: bool,
        position: usize,
        group: [f64; 4],
    },
}

impl Values {
    #[inline]
    fn draw(&mut self) -> f64 {
        match self {
            Self::Uniform { reals, min, width } => *min + *width * reals.real(),
            Self::Normal { reals, spare } => spare.take().unwrap_or_else(|| {
                let [first, second] = normal::pair(reals.real(), reals.real());
                *spare = Some(second);
                first
            }),
            Self::Poisson(poisson) => poisson.draw(),
            Self::Gamma(source, shape) => source.gamma(*shape),
            Self::Beta(source, shapes) => source.beta(*shapes),
            Self::Counter { seed, is_normal, position, group } => {
                if *position % 4 == 0 {
                    *group = philox(*seed, *position as u64 / 4);
                    if *is_normal {
                        normal::convert_pairs(group.as_chunks_mut().0);
                    }
                }
                *position += 1;
                group[(*position - 1) % 4]
            }
        }
    }

    /// Gives each cell what [`Self::draw`] would, with vector instructions where it can.
    fn fill(&mut self, cells: &mut [f64]) {
        const CACHED_PAIRS: usize = 512;
        let rest = match self {
            Self::Uniform { reals, min, width } => return reals.fill(cells, *min, *width),
            Self::Normal { reals, spare } => {
                let start = spare.take().map_or(0, |value| {
                    cells[0] = value;
                    1
                });
                let (pairs, odd_one) = cells[start..].as_chunks_mut();
                for pairs in pairs.chunks_mut(CACHED_PAIRS) {
                    reals.fill(pairs.as_flattened_mut(), 0.0, 1.0);
                    normal::convert_pairs(pairs);
                }
                odd_one
            }
            Self::Poisson(_) | Self::Gamma(..) | Self::Beta(..) | Self::Counter { .. } => cells,
        };
        rest.fill_with(|| self.draw());
    }
}
