//! Aggregates down columns, or over all cells, that are fed a tile at a time and combine across tasks.

use super::Aggregate;
use super::product::{multiply_scaled, product_of_scaled};
use super::sum::{Sum, add_exactly};
use crate::BinaryOp;
use crate::simd::{overwrite_all, vectorized};

/// Narrow rows are folded several at a time, so that there are at least this many independent lanes.
const LEAST_LANES: usize = ferrodml_codegen::CYCLE;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Fold {
    op: BinaryOp,
    width: usize,
    /// Lane `i` belongs to column `i % width`.
    lanes: Vec<f64>,
    /// What each lane of a sum has rounded away, or the exponent of each lane of a product.
    lost: Vec<f64>,
}

impl Fold {
    /// A fold of `width` columns; one column serves for all cells. The aggregate must have a `folding_op`.
    pub fn new(aggregate: Aggregate, width: usize) -> Self {
        let (op, start) = aggregate.folding_op().expect("the aggregate can be folded");
        let lanes = width * LEAST_LANES.div_ceil(width.max(1));
        let rounds = matches!(op, BinaryOp::Add | BinaryOp::Multiply);
        Self { op, width, lanes: vec![start; lanes], lost: vec![0.0; if rounds { lanes } else { 0 }] }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Takes in whole rows.
    pub fn add(&mut self, cells: &[f64]) {
        if !cells.is_empty() {
            fold_runs(self.op, &mut self.lanes, &mut self.lost, cells);
        }
    }

    /// The lanes and what they have lost, for generated code that does the work of [`Self::add`].
    pub(crate) fn lanes_mut(&mut self) -> [&mut [f64]; 2] {
        [&mut self.lanes, &mut self.lost]
    }

    /// Takes in one cell of a sum.
    #[inline]
    pub(super) fn add_to_column(&mut self, col: usize, value: f64) {
        add_exactly(&mut self.lanes[col], &mut self.lost[col], value);
    }

    pub fn merge(&mut self, later: &Self) {
        self.add(&later.lanes);
        self.lost.iter_mut().zip(&later.lost).for_each(|(lost, more)| *lost += more);
    }

    /// Adds up the lanes of each column, since a lane of a short column holds a single row. Not for a product.
    pub(super) fn join_lanes(&mut self, aggregate: Aggregate) {
        let mut joined = Self::new(aggregate, self.width);
        let mut totals = vec![0.0; self.width];
        self.finish(1.0, &mut totals);
        joined.lanes[..self.width].copy_from_slice(&totals);
        for (col, rest) in joined.lost.iter_mut().take(self.width).enumerate() {
            let mut sum = Sum::from(-totals[col]);
            (col..self.lanes.len())
                .step_by(self.width)
                .for_each(|lane| sum.add_parts(self.lanes[lane], self.lost[lane]));
            *rest = Some(sum.total()).filter(|rest| rest.is_finite()).unwrap_or(0.0);
        }
        *self = joined;
    }

    /// Writes each column's result, divided by `divisor`.
    pub fn finish(&self, divisor: f64, out: &mut [f64]) {
        for (col, out) in out.iter_mut().enumerate() {
            let lanes = (col..self.lanes.len()).step_by(self.width);
            *out = if self.op == BinaryOp::Add {
                let mut sum = Sum::default();
                lanes.for_each(|lane| sum.add_parts(self.lanes[lane], self.lost[lane]));
                sum.divided_by(divisor)
            } else if self.op == BinaryOp::Multiply {
                product_of_scaled(lanes.map(|lane| (self.lanes[lane], self.lost[lane])))
            } else {
                lanes.map(|lane| self.lanes[lane]).reduce(|a, b| self.op.apply(a, b)).expect("each column has a lane")
            };
        }
    }
}

vectorized! {
    fn fold_runs(op: BinaryOp, lanes: &mut [f64], lost: &mut [f64], cells: &[f64]) {
        match op {
            BinaryOp::Add => {
                for run in cells.chunks(lanes.len()) {
                    for ((plain, lost), &x) in lanes.iter_mut().zip(lost.iter_mut()).zip(run) {
                        add_exactly(plain, lost, x);
                    }
                }
            }
            BinaryOp::Min => fold_plainly(BinaryOp::Min, lanes, cells),
            BinaryOp::Max => fold_plainly(BinaryOp::Max, lanes, cells),
            _ => {
                for run in cells.chunks(lanes.len()) {
                    for ((fraction, exponent), &x) in lanes.iter_mut().zip(lost.iter_mut()).zip(run) {
                        multiply_scaled(fraction, exponent, x);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn fold_plainly(op: BinaryOp, lanes: &mut [f64], cells: &[f64]) {
    for run in cells.chunks(lanes.len()) {
        overwrite_all(
            lanes,
            run.iter(),
            #[inline(always)]
            |lane, &x| op.apply(lane, x),
        );
    }
}
