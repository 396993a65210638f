//! What each statistic keeps of a group, how that merges, and what it gives in the end. All leave gaps out.

use std::cmp::Ordering;
use std::ops::Range;

use ferrodml_error::{Error, Result};
use ferrodml_kernels::{Pool, interrupt, parallel};

use super::keys::{BATCH, Buckets};
use super::pooled::Pooled;
use crate::chunk::CHUNK_CELLS;
use crate::datum::{Datum, EXACT_LIMIT, plain};
use crate::gather::{NONE, gather};
use crate::schema::is_padded;
use crate::tasks::{each_run, map_runs};
use crate::{Cell, Column, ColumnType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Count,
    Sum,
    Mean,
    Sd,
    Min,
    Max,
    Median,
    First,
}

use Statistic::*;

impl Statistic {
    pub const ALL: [Self; 8] = [Count, Sum, Mean, Sd, Min, Max, Median, First];

    pub fn name(self) -> &'static str {
        match self {
            Count => "count",
            Sum => "sum",
            Mean => "mean",
            Sd => "sd",
            Min => "min",
            Max => "max",
            Median => "median",
            First => "first",
        }
    }

    /// The number of columns that it keeps.
    pub(super) fn width(self) -> usize {
        match self {
            Sum | Mean | Sd => size_of::<Moments>() / size_of::<f64>(),
            Count | Min | Max | Median | First => 1,
        }
    }

    pub(super) fn tally(self, groups: &Groups, column: &Column) -> Result<Vec<Column>> {
        match self {
            Count => Ok(vec![groups.total(|rows| column.cells_in(rows).map(|cell| (!cell.is_gap()).into()))?]),
            Sum | Mean => groups.moments(column, add_sums),
            Sd => groups.moments(column, add_spreads),
            Min => Ok(vec![groups.extremes(column, Ordering::Less)?]),
            Max => Ok(vec![groups.extremes(column, Ordering::Greater)?]),
            Median => Ok(vec![groups.medians(column)?]),
            First => Ok(vec![groups.firsts(column)?]),
        }
    }

    /// `kept` are the columns of several tallies. Medians do not merge.
    pub(super) fn merge(self, groups: &Groups, kept: &[Column]) -> Result<Vec<Column>> {
        let count = |cell| if let Cell::Int(count) = cell { count } else { 0 };
        let add = match self {
            Count => return Ok(vec![groups.total(|rows| kept[0].cells_in(rows).map(count))?]),
            Min | Max | Median | First => return self.tally(groups, &kept[0]),
            Sum | Mean => add_sums,
            Sd => add_spreads,
        };
        moment_columns(groups.pool, &groups.fold([0.0; 3], |rows| Ok(moments_in(kept, rows)), add)?)
    }

    pub(super) fn finish(self, kept: &[Column]) -> Result<Column> {
        // The lost digits of an infinite sum are NaN.
        let sum = |[_, sum, lost]: Moments| if sum.is_finite() { sum + lost } else { sum };
        let each = |result: &dyn Fn(Moments) -> f64| {
            numbers_column(kept[0].pool(), moments_in(kept, 0..kept[0].len()).map(result))
        };
        match self {
            Sum => each(&sum),
            Mean => each(&|moments| sum(moments) / moments[0]),
            Sd => each(&|[count, _, squares]| if count > 1.0 { (squares / (count - 1.0)).sqrt() } else { f64::NAN }),
            Min | Max if spells_numbers(&kept[0]) => kept[0].clone().converted(ColumnType::Fp64),
            Count | Min | Max | Median | First => Ok(kept[0].clone()),
        }
    }
}

/// Whether it is text of which `FP64` loses nothing: no word, no code such as `007`, and no long identifier.
fn spells_numbers(column: &Column) -> bool {
    let is_number = |cell| match (cell, Datum::ranked(cell)) {
        (Cell::Text(text), _) if is_padded(text.trim_start_matches('-')) => false,
        (_, Some(Datum::Int(int))) => (int.unsigned_abs() as f64) < EXACT_LIMIT,
        (Cell::Text(text), Some(Datum::Decimal(_))) => {
            !text.trim_start_matches('-').bytes().all(|b| b.is_ascii_digit())
        }
        (_, rank) => rank.is_none(),
    };
    column.kind() == ColumnType::String && column.cells().all(is_number)
}

/// A count, and then either a sum and what its rounding has lost, or a mean and the squared distances from it.
type Moments = [f64; 3];

#[inline]
fn add_sums([count, sum, lost]: &mut Moments, [more, term, lost_in_term]: Moments) {
    let total = *sum + term;
    let from_term = total - *sum;
    *lost += (*sum - (total - from_term)) + (term - from_term) + lost_in_term;
    (*count, *sum) = (*count + more, total);
}

/// Chan's update, in which an offset costs no digits and a constant has no spread.
#[inline]
fn add_spreads(own: &mut Moments, other @ [more, other_mean, other_squares]: Moments) {
    let [count, mean, squares] = *own;
    if count == 0.0 {
        *own = other;
    } else if more > 0.0 {
        let (distance, share) = (other_mean - mean, more / (count + more));
        *own = [count + more, mean + distance * share, squares + other_squares + distance * distance * count * share];
    }
}

fn moments_in(kept: &[Column], rows: Range<usize>) -> impl Iterator<Item = Moments> {
    let [first, second, third] =
        [0, 1, 2].map(|at| kept[at].cells_in(rows.clone()).map(|cell| cell.number().unwrap_or(f64::NAN)));
    first.zip(second).zip(third).map(|((first, second), third)| [first, second, third])
}

fn moment_columns(pool: &Pool, moments: &[Moments]) -> Result<Vec<Column>> {
    (0..3).map(|at| numbers_column(pool, moments.iter().map(|own| own[at]))).collect()
}

/// NaN becomes null.
fn numbers_column(pool: &Pool, numbers: impl Iterator<Item = f64>) -> Result<Column> {
    let cell = |number: f64| if number.is_nan() { Cell::Null } else { Cell::Double(number) };
    Column::from_cells(pool, ColumnType::Fp64, numbers.map(cell))
}

fn read_numbers(column: &Column, top: usize, out: &mut [f64]) -> Result<()> {
    let help = "if it stands for a gap, name it in `naStrings` of `read`; `count`, `min`, `max` and `first` take text";
    column.write_numbers(top, out, |cell| cell.number()).map_err(|error: Error| error.with_help(help))
}

pub(super) struct Groups<'a> {
    pub pool: &'a Pool,
    /// The group of each row, or [`NONE`].
    pub numbers: &'a [u32],
    pub count: usize,
}

impl Groups<'_> {
    /// For each group, what `add` makes of the items of its rows, from the top down. Stretches of rows are folded in
    /// parallel, and the shape alone decides where they end.
    fn fold<S, I>(
        &self,
        empty: S,
        items: impl Fn(Range<usize>) -> Result<I> + Sync,
        add: impl Fn(&mut S, S) + Sync,
    ) -> Result<Pooled<S>>
    where
        S: Copy + Send + Sync,
        I: Iterator<Item = S>,
    {
        let rows = self.numbers.len();
        // Each stretch has a state for every group, which must not cost more than its rows.
        let step = parallel::even_step(rows, (8 * self.count).max(CHUNK_CELLS).max(rows / 64)).max(1);
        let stretches = parallel::map_ranges(rows, step, |stretch| {
            let mut states = Pooled::filled(self.pool, empty, self.count)?;
            // With the items at hand, the visits to many groups wait for memory together.
            let mut batch = [empty; BATCH];
            for (numbers, top) in self.numbers[stretch.clone()].chunks(BATCH).zip(stretch.step_by(BATCH)) {
                interrupt::poll();
                items(top..top + numbers.len())?.enumerate().for_each(|(at, item)| batch[at] = item);
                for (&number, &item) in numbers.iter().zip(&batch) {
                    if let Some(state) = states.get_mut(number as usize) {
                        add(state, item);
                    }
                }
            }
            Ok(states)
        });
        let mut stretches = stretches.into_iter().collect::<Result<Vec<_>>>()?;
        let mut whole = stretches.remove(0);
        for below in stretches {
            whole.iter_mut().zip(&*below).for_each(|(state, &more)| add(state, more));
        }
        Ok(whole)
    }

    pub fn sizes(&self) -> Result<Column> {
        self.total(|rows| rows.map(|_| 1))
    }

    fn total<I: Iterator<Item = i64>>(&self, counts: impl Fn(Range<usize>) -> I + Sync) -> Result<Column> {
        let totals = self.fold(0, |rows| Ok(counts(rows)), |total, more| *total += more)?;
        Column::from_cells(self.pool, ColumnType::Int64, totals.iter().map(|&total| Cell::Int(total)))
    }

    fn moments(&self, column: &Column, add: impl Fn(&mut Moments, Moments) + Sync) -> Result<Vec<Column>> {
        let of_one = |number: f64| if number.is_nan() { [0.0; 3] } else { [1.0, number, 0.0] };
        let items = |rows: Range<usize>| {
            let mut numbers = vec![0.0; rows.len()];
            read_numbers(column, rows.start, &mut numbers).map(|()| numbers.into_iter().map(of_one))
        };
        moment_columns(self.pool, &self.fold([0.0; 3], items, add)?)
    }

    fn firsts(&self, column: &Column) -> Result<Column> {
        let items = |rows: Range<usize>| {
            let row = move |(at, cell): (usize, Cell)| if cell.is_gap() { NONE } else { (rows.start + at) as u32 };
            Ok(column.cells_in(rows).enumerate().map(row))
        };
        gather(column, &self.fold(NONE, items, |first, row| *first = row.min(*first))?)
    }

    /// The first cell of each group that none other lies beyond.
    fn extremes(&self, column: &Column, beyond: Ordering) -> Result<Column> {
        let ranked = plain(column)?;
        let items = |rows: Range<usize>| {
            let top = rows.start;
            Ok(ranked.cells_in(rows).enumerate().map(move |(at, cell)| Some((Datum::ranked(cell)?, (top + at) as u32))))
        };
        let best = self.fold(None, items, |best, next| {
            if next.is_some_and(|(rank, _)| best.is_none_or(|(best, _)| rank.compare(best) == beyond)) {
                *best = next;
            }
        })?;
        let mut rows = Pooled::filled(self.pool, NONE, self.count)?;
        rows.iter_mut().zip(&*best).for_each(|(row, best)| *row = best.map_or(NONE, |(_, row)| row));
        gather(column, &rows)
    }

    fn medians(&self, column: &Column) -> Result<Column> {
        let mut numbers = self.pool.uncleared(column.len())?;
        each_run(&mut numbers, 1, CHUNK_CELLS, |top, out| read_numbers(column, top, out))?;
        let items = self.numbers.iter().copied().zip(numbers.iter().copied()).filter(|(_, number)| !number.is_nan());
        let mut buckets = Buckets::of(self.pool, self.count, items)?;
        let _room = self.pool.reserve::<(&mut [f64], f64)>(self.count)?;
        let mut members: Vec<_> = buckets.each_mut().collect();
        let step = parallel::rows_per_task(column.len() / self.count.max(1));
        let medians = map_runs(&mut members, step, |_, groups| {
            interrupt::poll();
            Ok(groups.iter_mut().map(|numbers| median(numbers)).collect::<Vec<_>>())
        })?;
        numbers_column(self.pool, medians.into_iter().flatten())
    }
}

fn median(numbers: &mut [f64]) -> f64 {
    let count = numbers.len();
    if count == 0 {
        return f64::NAN;
    }
    let (lower, &mut middle, _) = numbers.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 { middle } else { middle.midpoint(lower.iter().copied().fold(f64::NEG_INFINITY, f64::max)) }
}
