//! The aggregates that kernels fold, and the two kernels that fold whole matrices.

use ferrodml_kernels::Shape;
use ferrodml_kernels::aggregate::Aggregate;

use super::fused_kernel::LONGEST_FOLDED_ROW;
use crate::fault::Outcome;
use crate::kernels::{ENOUGH_BLOCKS, MOST_BLOCKS, THREADS, Unit, words};
use crate::memory::Cells;
use crate::session::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    /// Not compensated, as in a product.
    PlainSum,
    Product,
    Min,
    Max,
    IndexMin,
    IndexMax,
}

/// What a fold of some cells is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Divisor {
    One,
    Count,
    CountLessOne,
}

impl Fold {
    /// For a variance, this is the fold of the squared deviations.
    pub fn of(aggregate: Aggregate) -> (Self, Divisor) {
        match aggregate {
            Aggregate::Sum => (Self::Sum, Divisor::One),
            Aggregate::Mean => (Self::Sum, Divisor::Count),
            Aggregate::Variance => (Self::Sum, Divisor::CountLessOne),
            Aggregate::Product => (Self::Product, Divisor::One),
            Aggregate::Min => (Self::Min, Divisor::One),
            Aggregate::Max => (Self::Max, Divisor::One),
            Aggregate::IndexMin => (Self::IndexMin, Divisor::One),
            Aggregate::IndexMax => (Self::IndexMax, Divisor::One),
        }
    }

    /// Its type in `folding.cuh`.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Sum => "Sum",
            Self::PlainSum => "PlainSum",
            Self::Product => "Product",
            Self::Min => "Min",
            Self::Max => "Max",
            Self::IndexMin => "IndexMin",
            Self::IndexMax => "IndexMax",
        }
    }

    /// The doubles of a partial result.
    pub(super) fn words(self) -> usize {
        match self {
            Self::Sum | Self::Product | Self::IndexMin | Self::IndexMax => 2,
            Self::PlainSum | Self::Min | Self::Max => 1,
        }
    }
}

impl Divisor {
    pub(super) fn of(self, count: usize) -> f64 {
        match self {
            Self::One => 1.0,
            Self::Count => count as f64,
            Self::CountLessOne => (count - 1).max(1) as f64,
        }
    }
}

/// Merges `parts` partial results for each cell of `shape`, in an order that depends on the sizes alone.
pub fn finish(
    session: &Session,
    fold: Fold,
    partials: &Cells,
    parts: usize,
    shape: Shape,
    divisor: f64,
) -> Outcome<Cells> {
    /// Neighbouring threads should read at least a whole sector of memory.
    const LEAST_LANES: usize = 4;
    let (out, width) = (session.allocate(shape)?, shape.cells());
    let lanes = (THREADS / parts.next_power_of_two()).max(LEAST_LANES).min(width.next_power_of_two());
    let arguments = words![partials, parts, width, lanes, divisor, out];
    session.device.kernels.launch(Unit::Folds(fold), c"finish_folds", width.div_ceil(lanes), &arguments)?;
    Ok(out)
}

/// A block runs on one multiprocessor, so rows that are too few to fill a device are shared among several blocks.
pub(super) fn of_long_rows(session: &Session, fold: Fold, divisor: Divisor, cells: &Cells) -> Outcome<Cells> {
    let Shape { rows, cols } = cells.shape;
    let (shape, divisor) = (Shape::new(rows, 1), divisor.of(cols));
    let parts = (ENOUGH_BLOCKS / rows).min(cols / LONGEST_FOLDED_ROW).max(1);
    let out = if parts == 1 { session.allocate(shape) } else { session.scratch(parts * rows * fold.words()) }?;
    let (blocks, arguments) = ((parts * rows).min(MOST_BLOCKS), words![cells, rows, cols, parts, divisor, out]);
    session.device.kernels.launch(Unit::Folds(fold), c"fold_long_rows", blocks, &arguments)?;
    if parts == 1 { Ok(out) } else { finish(session, fold, &out, parts, shape, divisor) }
}
