//! Whether enough rows count in each cell of `t(weights) %*% values`.
//!
//! A cell has a term for each row. Two things are measured: the terms themselves, and how far each is from what it
//! would be without the row's own data, which is the term of its stand-in plus what most rows add to that. So a row is not
//! hidden among zeros, nor among constants or numbers that the coordinator knows. Either measure must be zero for all
//! rows, or be spread over enough of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, OnceLock};

use ferrodml_error::Result;
use ferrodml_kernels::{Matrix, Pool, Shape, index, interrupt, reshape};

/// A row does not count if its term is a smaller share of the largest.
const NEGLIGIBLE: f64 = 1e-6;
/// The rows beyond the few largest must come to this share of the largest term, as the root of their squares.
const LEAST_COVER: f64 = 0.02;
/// Cells are looked at again after so many rows, since most are settled by their first few dozen.
const ROWS_BETWEEN_LOOKS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sums,
    /// A single sum.
    Total,
    /// The size of a term does not matter.
    Extreme,
    /// Sums of which only the first rows are given, with bounds on all. They must settle the matter.
    FirstRows,
}

pub struct Factor {
    pub cells: Matrix,
    /// It may have one row for all.
    pub stand_in: Matrix,
    pub is_stored: bool,
    pub largest: Largest,
}

/// The largest magnitude in each column of a matrix, once that is needed. A loop finds it once.
pub type Largest = Arc<OnceLock<Vec<f64>>>;

impl Factor {
    pub fn new(cells: Matrix, stand_in: Matrix, is_stored: bool) -> Self {
        Self { cells, stand_in, is_stored, largest: Largest::default() }
    }

    pub fn ones(pool: &Pool, rows: usize) -> Result<Self> {
        let ones = Self::new(Matrix::filled(pool, Shape::new(rows, 1), 1.0)?, Matrix::one_cell(1.0), true);
        Ok(Self { largest: Arc::new(vec![1.0].into()), ..ones })
    }

    /// Some rows of a factor whose stand-in is the same for all, and so does not matter.
    pub fn bounded(pool: &Pool, cells: Matrix, largest: Vec<f64>) -> Result<Self> {
        let stand_in = Matrix::zeros(pool, Shape::new(1, cells.cols()))?;
        Ok(Self { largest: Arc::new(largest.into()), ..Self::new(cells, stand_in, false) })
    }

    /// Of the cells, and of the stand-in.
    fn largest(&self) -> [Vec<f64>; 2] {
        [self.largest.get_or_init(|| largest_of_columns(&self.cells)).clone(), largest_of_columns(&self.stand_in)]
    }

    fn stand_in_row(&self, row: usize) -> usize {
        row.min(self.stand_in.rows() - 1)
    }

    fn column(&self, pool: &Pool, col: usize) -> Result<Self> {
        let of = |matrix: &Matrix| index::slice(pool, matrix, 0..matrix.rows(), col..col + 1);
        Ok(Self::new(of(&self.cells)?, of(&self.stand_in)?, false))
    }
}

pub fn is_enough(pool: &Pool, [weights, values]: [&Factor; 2], fold: Fold, least: usize) -> Result<bool> {
    let is_turned =
        values.cells.is_sparse() && (!weights.cells.is_sparse() || values.cells.cols() > weights.cells.cols());
    let [outer, inner] = if is_turned { [values, weights] } else { [weights, values] };
    let is_mixed = outer.stand_in.rows() > 1 || inner.stand_in.rows() > 1;
    let rows = outer.cells.rows();
    let _room =
        pool.reserve::<[f64; 32]>(inner.cells.cols().saturating_mul(least).saturating_add(outer.cells.cols()))?;
    // With fewer rows, those that may be picked could be most of the first ones.
    let sample_rows = Some(2 * least - 1).filter(|&count| count <= rows).unwrap_or(0);
    let audit = Audit { pool, outer, inner, fold, least, sample_rows, is_mixed };
    let by_columns =
        outer.cells.is_sparse().then(|| reshape::transpose(pool, &outer.cells)?.to_sparse(pool)).transpose()?;
    let [outer_sizes, inner_sizes] = [outer, inner].map(Factor::largest);
    for (col, (&size, &stand_in_size)) in outer_sizes[0].iter().zip(&outer_sizes[1]).enumerate() {
        interrupt::poll();
        let centres = audit.centres(col);
        let cell = |(other, &centre): (usize, &f64)| {
            let (real, stand_in) =
                (product(size, inner_sizes[0][other]), product(stand_in_size, inner_sizes[1][other]));
            let stand_in = if audit.uses_stand_ins() { stand_in } else { 0.0 };
            Cell { col: other, centre, terms: Tally::new(real), distances: Tally::new(real + stand_in + centre.abs()) }
        };
        let cells = centres.iter().enumerate().map(cell).collect();
        let has_stand_in = audit.uses_stand_ins() && stand_in_size != 0.0;
        let open = match &by_columns {
            Some(columns) if !has_stand_in && centres.iter().all(|&centre| centre == 0.0) => {
                audit.unsettled(col, cells, columns.entries(col).map(|(row, _)| row))
            }
            _ => audit.unsettled(col, cells, 0..rows),
        };
        for cell in open {
            if fold == Fold::FirstRows || !audit.passes(col, &cell)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

struct Audit<'a> {
    pool: &'a Pool,
    /// Its columns are taken one at a time, each with all those of `inner`.
    outer: &'a Factor,
    inner: &'a Factor,
    fold: Fold,
    least: usize,
    /// How many of the first rows tell what most rows add.
    sample_rows: usize,
    is_mixed: bool,
}

struct Cell {
    /// Of the inner factor.
    col: usize,
    centre: f64,
    terms: Tally,
    distances: Tally,
}

impl Audit<'_> {
    /// A stand-in that is the same for all rows would only move the centre.
    fn uses_stand_ins(&self) -> bool {
        self.is_mixed || self.sample_rows == 0
    }

    /// The weights of a row in this column: its own, and its stand-in's.
    fn weights(&self, row: usize, col: usize) -> [f64; 2] {
        let stand_in =
            if self.uses_stand_ins() { self.outer.stand_in.get(self.outer.stand_in_row(row), col) } else { 0.0 };
        [self.outer.cells.get(row, col), stand_in]
    }

    /// A term, and its distance from that of the stand-in.
    fn term(&self, row: usize, col: usize, [weight, stand_in_weight]: [f64; 2]) -> [f64; 2] {
        let term = product(weight, self.inner.cells.get(row, col));
        let stand_in = if stand_in_weight == 0.0 {
            0.0
        } else {
            product(stand_in_weight, self.inner.stand_in.get(self.inner.stand_in_row(row), col))
        };
        [term, distance(term, if stand_in.is_finite() || stand_in == term { stand_in } else { 0.0 })]
    }

    /// For each inner column, the median distance in the sample. Too few rows cannot move it.
    fn centres(&self, col: usize) -> Vec<f64> {
        let weights: Vec<_> = (0..self.sample_rows).map(|row| self.weights(row, col)).collect();
        let is_mostly_zero = weights.iter().filter(|&&own| own != [0.0; 2]).count() < self.least;
        let median = |other| {
            let mut sample: Vec<_> =
                weights.iter().enumerate().map(|(row, &own)| self.term(row, other, own)[1]).collect();
            Some(*sample.select_nth_unstable_by(self.least - 1, f64::total_cmp).1).filter(|own| !own.is_nan())
        };
        (0..self.inner.cells.cols())
            .map(|other| if is_mostly_zero { 0.0 } else { median(other).unwrap_or(0.0) })
            .collect()
    }

    /// The cells that the bounds do not settle, with all of `rows` in their tallies.
    fn unsettled(&self, col: usize, mut open: Vec<Cell>, rows: impl Iterator<Item = usize>) -> Vec<Cell> {
        let (has_centres, mut count) = (open.iter().any(|cell| cell.centre != 0.0), 0);
        open.retain(|cell| cell.terms.bound != 0.0);
        for row in rows {
            let weights = self.weights(row, col);
            if open.is_empty() {
                break;
            } else if weights == [0.0; 2] && !has_centres {
                continue;
            }
            for cell in &mut open {
                let [term, from_stand_in] = self.term(row, cell.col, weights);
                cell.terms.add(term, self.least);
                cell.distances.add(distance(from_stand_in, cell.centre), self.least);
            }
            count += 1;
            if count % ROWS_BETWEEN_LOOKS == 0 {
                interrupt::poll();
                open.retain(|cell| !(cell.terms.is_settled(self.least) && cell.distances.is_settled(self.least)));
            }
        }
        open
    }

    fn passes(&self, col: usize, Cell { col: other, terms, distances, .. }: &Cell) -> Result<bool> {
        let (least, are_stored) = (self.least, self.outer.is_stored && self.inner.is_stored);
        let is_spread = |needed| terms.is_spread(needed) && distances.is_spread(needed);
        if self.fold == Fold::Extreme {
            let count = distances.count + distances.unbounded.iter().sum::<usize>();
            return Ok(self.outer.is_stored && self.inner.is_stored
                || count == 0
                || count >= least
                || self.is_whole_group(col, *other)?);
        }
        if terms.unbounded != [0; 3] {
            // Such a sum has no digits. One of them tells no more than a refusal would, but many could spell out a row.
            let [nans, ..] = terms.unbounded;
            let is_common = nans >= least || terms.unbounded.iter().all(|&count| count == 0 || count >= least);
            return Ok(is_common || are_stored || (self.fold == Fold::Total && !self.is_mixed));
        }
        if terms.count == 0 || is_spread(least) {
            return Ok(true);
        }
        // In a small group that counts by itself, a few stored cells may happen to be zero.
        for (group, col, cells) in [(self.outer, col, self.inner), (self.inner, *other, self.outer)] {
            let members = (0..group.cells.rows()).filter(|&row| group.cells.get(row, col) != 0.0).count();
            if cells.is_stored && members < 2 * least && is_spread(members / 2 + 1) && self.counts_alone(group, col)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether one factor is stored, and the other picks enough of its rows.
    fn is_whole_group(&self, col: usize, other: usize) -> Result<bool> {
        Ok(self.inner.is_stored && self.counts_alone(self.outer, col)?
            || self.outer.is_stored && self.counts_alone(self.inner, other)?)
    }

    /// Whether the sum of one column could leave.
    fn counts_alone(&self, factor: &Factor, col: usize) -> Result<bool> {
        let ones = Factor { is_stored: false, ..Factor::ones(self.pool, factor.cells.rows())? };
        is_enough(self.pool, [&ones, &factor.column(self.pool, col)?], Fold::Sums, self.least)
    }
}

/// As in a matrix product, a zero factor hides the other.
fn product(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

fn distance(a: f64, b: f64) -> f64 {
    if a == b { 0.0 } else { a - b }
}

/// Infinity for a column with a NaN.
pub fn largest_of_columns(matrix: &Matrix) -> Vec<f64> {
    // The bits of magnitudes are in their order, and those of NaN come last.
    let mut largest = vec![0; matrix.cols()];
    let include = |largest: &mut u64, cell: f64| *largest = cell.abs().to_bits().max(*largest);
    match matrix {
        Matrix::Dense(column) if column.cols() == 1 => {
            column.cells().iter().for_each(|&cell| include(&mut largest[0], cell))
        }
        Matrix::Dense(dense) => dense.cells().chunks_exact(dense.cols().max(1)).for_each(|row| {
            largest.iter_mut().zip(row).for_each(|(largest, &cell)| include(largest, cell));
        }),
        Matrix::Sparse(sparse) => sparse
            .columns()
            .iter()
            .zip(sparse.values())
            .for_each(|(&col, &cell)| include(&mut largest[col as usize], cell)),
    }
    largest.into_iter().map(|bits| f64::from_bits(bits.min(f64::INFINITY.to_bits()))).collect()
}

/// The magnitudes of some terms.
struct Tally {
    /// None is greater.
    bound: f64,
    /// The bits of the largest, as many as there must be rows.
    largest: BinaryHeap<Reverse<u64>>,
    /// The root of the squares of the others.
    rest: f64,
    /// Of the finite ones that are not zero.
    count: usize,
    /// How many are NaN, infinite, and minus infinite.
    unbounded: [usize; 3],
}

impl Tally {
    fn new(bound: f64) -> Self {
        Self { bound, largest: BinaryHeap::new(), rest: 0.0, count: 0, unbounded: [0; 3] }
    }

    #[inline]
    fn add(&mut self, term: f64, least: usize) {
        match term {
            0.0 => {}
            f64::INFINITY => self.unbounded[1] += 1,
            f64::NEG_INFINITY => self.unbounded[2] += 1,
            _ if term.is_nan() => self.unbounded[0] += 1,
            _ => {
                self.count += 1;
                self.largest.push(Reverse(term.abs().to_bits()));
                if self.largest.len() > least {
                    self.rest = self.rest.hypot(self.largest.pop().map_or(0.0, |own| f64::from_bits(own.0)));
                }
            }
        }
    }

    /// Whether it is spread, whatever terms are still to come.
    fn is_settled(&self, least: usize) -> bool {
        let last = self.largest.peek().filter(|_| self.count >= least).map_or(0.0, |own| f64::from_bits(own.0));
        self.bound.is_finite() && last >= NEGLIGIBLE * self.bound && last.hypot(self.rest) >= LEAST_COVER * self.bound
    }

    /// Whether all terms are zero, or `needed` of them count and the few largest do not outweigh the others.
    fn is_spread(&self, needed: usize) -> bool {
        let sizes: Vec<_> =
            self.largest.clone().into_sorted_vec().into_iter().map(|own| f64::from_bits(own.0)).collect();
        let Some(&largest) = sizes.first() else { return true };
        // Of only a few rows, the least is often small by chance.
        let few = (needed - 1).min(self.count / 2);
        let cover = sizes.iter().skip(few).fold(self.rest, |cover, &size| cover.hypot(size));
        sizes.get(needed - 1).is_some_and(|&last| last >= NEGLIGIBLE * largest) && cover >= LEAST_COVER * largest
    }
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::Dense;

    use super::*;

    fn column(cells: Vec<f64>) -> Matrix {
        Dense::unpooled(Shape::new(cells.len(), 1), cells).unwrap().into()
    }

    /// Of `sum(term(row, x))` over 200 rows, whose stand-in has an `x` of 0.3.
    fn may_leave(term: impl Fn(usize, f64) -> f64) -> bool {
        let (pool, mut random) = (Pool::for_tests(), fastrand::Rng::with_seed(1));
        let cells = column((0..200).map(|row| term(row, random.f64() + 0.5)).collect());
        let values = Factor::new(cells, column((0..200).map(|row| term(row, 0.3)).collect()), false);
        is_enough(&pool, [&Factor::ones(&pool, 200).unwrap(), &values], Fold::Sums, 5).unwrap()
    }

    #[test]
    fn a_few_rows_cannot_hide_wherever_they_stand() {
        for first in [0, 3, 100, 195] {
            let picks = |count: usize| move |row: usize| f64::from((first..first + count).contains(&row));
            let (four, five, one) = (picks(4), picks(5), picks(1));
            assert!(may_leave(|row, x| five(row) * x) && may_leave(|row, x| five(row) * x + row as f64));
            assert!(!may_leave(|row, x| four(row) * x));
            assert!(!may_leave(|row, x| four(row) * x + 7.0));
            assert!(!may_leave(|row, x| one(row) * x + (row as f64).sin()));
            assert!(!may_leave(|row, x| (four(row) + 1e-9 * five(row)) * x));
            assert!(!may_leave(|row, x| (1e4 * one(row) + 1.0) * x));
            assert!(!may_leave(|row, x| if one(row) == 1.0 { x / 0.0 } else { x }));
        }
    }

    #[test]
    fn a_high_power_is_an_extreme() {
        assert!(may_leave(|_, x| x.powi(4)) && may_leave(|_, _| 0.0) && may_leave(|_, _| 2.0));
        assert!(!may_leave(|_, x| (x / 1.5).powi(2000)));
    }
}
