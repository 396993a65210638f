//! The training rows in a compact form, and their histograms.

use ferrodml_error::{Error, Result, bail, error};
use rayon::prelude::*;

use super::{Binned, MOST_BINS};
use crate::parallel::{TASK_CELLS, map_ranges, rows_per_task};
use crate::product::prefetch;
use crate::simd::vectorized;
use crate::sort::few_values;
use crate::{Buffer, Dense, Pool, Reservation};

/// How many examples ahead memory is asked for. The processor cannot guess the members of a node.
pub(super) const AHEAD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Impurity {
    Gini,
    Entropy,
    /// The weighted sum of squared residuals, for regression.
    Squares,
}

/// What a tree learns from.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    pub features: &'a Binned,
    pub targets: &'a [f64],
    /// A row of weight 0 is left out.
    pub weights: Option<&'a [f64]>,
    pub impurity: Impurity,
}

/// The rows that have weight, numbered anew from 0.
///
/// Sets of examples are summed up in *tallies*: the weight of each class, or for regression the sum of the weights and
/// that of the weighted targets. A histogram has a tally for each bin of each of some features.
pub(super) struct Examples<'a> {
    pub training: Training<'a>,
    /// The row that each example came from.
    pub rows: Vec<u32>,
    /// The bins, counted from 0, row by row.
    codes: Vec<u16>,
    /// The number of bins of each feature.
    pub bins: Vec<usize>,
    /// The weight, and the weight times the distance of the target from a common origin.
    amounts: Vec<[f64; 2]>,
    /// The distinct targets, and which of them each example has. Both are empty for regression.
    labels: Vec<f64>,
    classes: Vec<u32>,
    _reserved: Reservation,
}

impl<'a> Examples<'a> {
    /// `centered` measures targets from their mean, which keeps the digits of a small spread around a large value.
    pub fn new(pool: &Pool, training: Training<'a>, centered: bool) -> Result<Self> {
        training.check(0)?;
        let Training { features: Binned { codes, ranges }, targets, weights, .. } = training;
        let _reserved = pool.reserve::<u16>(codes.rows().saturating_mul(codes.cols() + 20))?;
        let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
        let target = |row: u32| targets[row as usize];
        let (mut rows, mut kept) = (vec![0; targets.len()], 0);
        for row in 0..targets.len() as u32 {
            rows[kept] = row;
            kept += usize::from(weight(row) > 0.0);
        }
        rows.truncate(kept);
        if rows.is_empty() {
            return Err(no_examples());
        }
        let sums =
            rows.iter().fold([0.0; 2], |sums, &row| [sums[0] + weight(row), sums[1] + weight(row) * target(row)]);
        let origin = if centered { sums[1] / sums[0] } else { 0.0 };
        let amounts = rows.iter().map(|&row| [weight(row), weight(row) * (target(row) - origin)]).collect();
        let (mut labels, mut classes) = (Vec::new(), Vec::new());
        if training.impurity != Impurity::Squares {
            labels.extend(few_values(rows.iter().map(|&row| target(row)), usize::MAX).into_iter().flatten());
            classes.extend(rows.iter().map(|&row| labels.partition_point(|&label| label < target(row)) as u32));
        }
        let (codes, bins) = narrowed(codes, &rows, (ranges.rows() / 2).min(MOST_BINS))?;
        Ok(Self { training, rows, codes, bins, amounts, labels, classes, _reserved })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn tally_len(&self) -> usize {
        if self.labels.is_empty() { 2 } else { self.labels.len() }
    }

    #[inline]
    pub fn code(&self, example: u32, feature: usize) -> u16 {
        self.codes[example as usize * self.bins.len() + feature]
    }

    #[inline]
    pub fn prefetch(&self, example: u32, feature: usize) {
        prefetch(&self.codes, example as usize * self.bins.len() + feature);
    }

    fn target(&self, example: u32) -> f64 {
        self.training.targets[self.rows[example as usize] as usize]
    }

    /// Whether all of some examples have the same target.
    pub fn agree(&self, members: &[u32]) -> bool {
        members.iter().all(|&example| self.target(example) == self.target(members[0]))
    }

    #[inline]
    pub fn add(&self, example: u32, tally: &mut [f64]) {
        let [weight, moment] = self.amounts[example as usize];
        match self.classes.get(example as usize) {
            Some(&class) => tally[class as usize] += weight,
            None => (tally[0], tally[1]) = (tally[0] + weight, tally[1] + moment),
        }
    }

    pub fn weight(&self, members: &[u32]) -> f64 {
        members.iter().map(|&example| self.amounts[example as usize][0]).sum()
    }

    /// The heaviest class, the lowest of several, or the weighted mean with `ridge` added to the weight.
    pub fn prediction(&self, members: &[u32], ridge: f64) -> f64 {
        if self.labels.is_empty() {
            let origin = if ridge == 0.0 { self.target(members[0]) } else { 0.0 };
            let (weight, moment) = members.iter().fold((ridge, 0.0), |(total, moment), &example| {
                let weight = self.amounts[example as usize][0];
                (total + weight, moment + weight * (self.target(example) - origin))
            });
            return origin + moment / weight;
        }
        let mut tally = vec![0.0; self.tally_len()];
        members.iter().for_each(|&example| self.add(example, &mut tally));
        self.labels[heaviest(&tally)]
    }

    /// Each of `features` with the number of its first tally in a histogram, and the number of all tallies.
    pub fn layout(&self, features: &[usize]) -> (Vec<(usize, usize)>, usize) {
        let mut end = 0;
        let starts = features.iter().map(|&feature| {
            end += self.bins[feature];
            (feature, end - self.bins[feature])
        });
        (starts.collect(), end)
    }

    pub fn histogram(&self, pool: &Pool, members: &[u32], features: &[usize]) -> Result<Buffer> {
        const MOST_PARTS: usize = 8;
        let (starts, tallies) = self.layout(features);
        let cells = tallies.saturating_mul(self.tally_len());
        // A part has to repay clearing a histogram and adding it to the others.
        let least = (4 * TASK_CELLS).max(cells.saturating_mul(8)) / features.len();
        let parts = (members.len() / least.max(1)).clamp(1, MOST_PARTS);
        let parts = map_ranges(members.len(), members.len().div_ceil(1 << parts.ilog2()), |part| {
            let mut histogram = pool.zeros(cells)?;
            self.fill(&mut histogram, &members[part], &starts);
            Ok(histogram)
        });
        let merged = parts.into_iter().reduce(|total, part| {
            let mut total: Buffer = total?;
            total.iter_mut().zip(part?.iter()).for_each(|(total, cell)| *total += cell);
            Ok(total)
        });
        merged.expect("there is always a part")
    }

    fn fill(&self, histogram: &mut [f64], members: &[u32], starts: &[(usize, usize)]) {
        let (width, tally_len) = (self.bins.len(), self.tally_len());
        for (at, &example) in members.iter().enumerate() {
            if let Some(&later) = members.get(at + AHEAD) {
                self.prefetch(later, 0);
                self.prefetch(later, width - 1);
                prefetch(&self.amounts, later as usize);
            }
            let codes = &self.codes[example as usize * width..][..width];
            let [weight, moment] = self.amounts[example as usize];
            if let Some(&class) = self.classes.get(example as usize) {
                let weights = &mut histogram[class as usize..];
                for &(feature, start) in starts {
                    weights[(start + usize::from(codes[feature])) * tally_len] += weight;
                }
            } else {
                let (tallies, _) = histogram.as_chunks_mut::<2>();
                for &(feature, start) in starts {
                    let tally = &mut tallies[start + usize::from(codes[feature])];
                    *tally = [tally[0] + weight, tally[1] + moment];
                }
            }
        }
    }
}

impl Training<'_> {
    /// Its first row is row `top` of all.
    pub(super) fn check(&self, top: usize) -> Result<()> {
        let (shape, ranges) = (self.features.codes.shape(), self.features.ranges.shape());
        if shape.cols == 0 {
            bail!(Shape, "a tree needs at least one feature, but the features are {shape}");
        }
        if ranges.cols != shape.cols {
            bail!(Shape, "the features are {shape}, but the ranges of their bins are {ranges}");
        }
        for (name, column) in [("targets", self.targets), ("weights", self.weights.unwrap_or(self.targets))] {
            if column.len() != shape.rows {
                bail!(Shape, "the features have {} rows, but there are {} {name}", shape.rows, column.len());
            }
            if let Some(row) = column.iter().position(|cell| !cell.is_finite()) {
                bail!(Value, "the {name} must be finite, but row {} is {}", top + row + 1, column[row]);
            }
        }
        if let Some(row) = self.weights.and_then(|weights| weights.iter().position(|&weight| weight < 0.0)) {
            bail!(Value, "the weights must not be negative, but that of row {} is", top + row + 1);
        }
        Ok(())
    }
}

/// The first of several.
pub(super) fn heaviest(tally: &[f64]) -> usize {
    (0..tally.len()).fold(0, |best, class| if tally[class] > tally[best] { class } else { best })
}

pub(super) fn no_examples() -> Error {
    error!(Value, "a tree needs at least one row with a weight above 0")
}

/// The codes of `rows` as small integers from 0, and how many bins each column needs, which may be at most `most`.
pub(super) fn narrowed(codes: &Dense, rows: &[u32], most: usize) -> Result<(Vec<u16>, Vec<usize>)> {
    let (cols, step) = (codes.cols(), rows_per_task(codes.cols().div_ceil(4)));
    let mut narrow = vec![0; rows.len() * cols];
    let convert = |(narrow, rows): (&mut [u16], &[u32])| {
        let mut highest = vec![0; cols];
        narrow_rows(codes, rows, narrow, &mut highest).then_some(highest)
    };
    let parts: Option<Vec<_>> = if rows.len() <= step {
        convert((&mut narrow, rows)).map(|highest| vec![highest])
    } else {
        narrow.par_chunks_mut(step * cols).zip(rows.par_chunks(step)).map(convert).collect()
    };
    let Some(parts) = parts.filter(|parts| parts.iter().flatten().all(|&highest| usize::from(highest) < most)) else {
        bail!(Value, "the codes must be whole numbers from 1 to {most}, the number of bins that have a range");
    };
    let bins = (0..cols).map(|col| 1 + parts.iter().fold(0, |most, highest| most.max(usize::from(highest[col]))));
    Ok((narrow, bins.collect()))
}

vectorized! {
    /// Returns whether every code fits.
    fn narrow_rows(codes: &Dense, rows: &[u32], narrow: &mut [u16], highest: &mut [u16]) -> bool {
        // Adding 2^52 moves a whole number into the low bits, which vectorizes where a cast does not.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let (cells, cols) = (codes.cells(), highest.len());
        let (mut fits, mut next) = (true, 0);
        for run in rows.chunk_by(|row, following| row + 1 == *following) {
            let cells = &cells[run[0] as usize * cols..][..run.len() * cols];
            for (code, &cell) in narrow[next..].iter_mut().zip(cells) {
                *code = (cell + (SHIFT - 1.0)).to_bits() as u16;
                fits &= f64::from(*code) + 1.0 == cell;
            }
            next += cells.len();
        }
        for row in narrow.chunks_exact(cols) {
            for (highest, &code) in highest.iter_mut().zip(row) {
                *highest = code.max(*highest);
            }
        }
        fits
    }
}
