//! Binning and growing when the rows are in parts.

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::{Aggregate, Over, Summary};
use ferrodml_kernels::trees::{self, Binned, Bins, Impurity, Level, Overview, Training};
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, Shape, Share, index};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::{bin_counts, with_growth};
use crate::builtins::sorting::sample;
use crate::split::{Kernel, Map, Parts, Split, Yield, dense_of, shape_of};
use crate::{Call, Outline, Results, Value};

/// The first three take `X`. The others take the codes, the targets and perhaps the weights, or else one table of all
/// three.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TreeStep {
    /// With the number of bins of each column.
    FewValues(Vec<usize>),
    Extremes(Bins),
    Codes(Bins),
    /// With the number of bins that have a range.
    Overview(Impurity, usize),
    Reaching(Level),
    Tally(Level),
    Fitted(Level),
}

impl TreeStep {
    pub(crate) fn run(&self, pool: &Pool, top: usize, args: &[Value]) -> Result<Vec<Piece>> {
        let matrix = Kernel::matrix(&args[0])?;
        let step = (Share::BUFFER.of(pool.budget()) / Shape::new(1, matrix.cols()).bytes(None)).max(1);
        // A sparse piece may have far more rows than would fit dense.
        if matches!(self, Self::FewValues(_) | Self::Extremes(_)) && matrix.is_sparse() && matrix.rows() > step {
            let band = |first: usize| {
                let rows = index::slice(pool, matrix, first..matrix.rows().min(first + step), 0..matrix.cols())?;
                Ok(self.run(pool, top + first, &[rows.into()])?.remove(0))
            };
            let merged = (0..matrix.rows()).step_by(step).map(band).reduce(|above, below| above?.merged(pool, below?));
            return merged.into_iter().collect();
        }
        let dense = |position: usize| Kernel::matrix(&args[position])?.to_dense(pool);
        let row = |cells: Vec<f64>| Dense::from_vec(pool, Shape::new(1, cells.len()), cells).map(Into::into);
        let greatest = |cells| Summary::of(pool, Aggregate::Max, Over::Columns, &row(cells)?).map(Piece::Summary);
        let given = |position: usize| args.get(position).and_then(Value::shape).map(|_| dense(position)).transpose();
        let (first, targets, weights) = match (self, args) {
            (Self::Tally(_) | Self::Reaching(_), [_]) => {
                let [codes, targets, weights] = Level::unpacked(pool, matrix)?;
                (codes, Some(targets), Some(weights))
            }
            _ => (dense(0)?, given(1)?, given(2)?),
        };
        let (targets, weights) = (targets.as_ref().map_or(&[][..], Dense::cells), weights.as_ref().map(Dense::cells));
        Ok(match self {
            Self::FewValues(bins) => vec![Piece::Few(Bins::few_values(&first, bins)?)],
            Self::Extremes(bins) => vec![greatest(bins.extremes(&first))?],
            Self::Codes(bins) => vec![Piece::Rows(bins.codes(pool, &first)?.into())],
            &Self::Overview(impurity, bins) => {
                let features = &Binned { ranges: Dense::filled(pool, Shape::new(0, first.cols()), 0.0)?, codes: first };
                let found = Overview::of(pool, Training { features, targets, weights, impurity }, bins, top)?;
                vec![Piece::Addend(row(found.sums)?), greatest(found.highest_codes)?, Piece::Few(found.labels)]
            }
            Self::Tally(level) => {
                let (tallies, extremes) = level.tally(pool, &first, targets, weights)?;
                vec![Piece::Addend(tallies.into()), greatest(extremes)?]
            }
            Self::Reaching(level) => vec![Piece::Rows(level.reaching(pool, &first, targets, weights)?.into())],
            Self::Fitted(level) => vec![Piece::Rows(level.fitted(pool, &first, weights)?.into())],
        })
    }

    fn map(self, args: &[Value], yields: &[Yield]) -> Map {
        let is_cut = |position: usize| args[position].shape().is_some();
        Map::new(Kernel::Tree(self), args, is_cut, yields.into()).expect("the split has seen the shapes")
    }

    fn pass(self, parts: &dyn Parts, args: &[Value], yields: &[Yield]) -> Result<Option<Results>> {
        parts.map(&self.map(args, yields), &mut args.to_vec())
    }

    /// A pass whose results are small.
    fn summary(self, parts: &dyn Parts, args: &[Value], shapes: &[Shape]) -> Result<Option<Vec<Dense>>> {
        let results = self.pass(parts, args, &shapes.iter().copied().map(Yield::Matrix).collect::<Vec<_>>())?;
        results.map(|all| all.into_iter().map(|own| dense_of(parts.host(), own)).collect()).transpose()
    }
}

struct RowsInParts<'a> {
    parts: &'a dyn Parts,
    args: Vec<Value>,
}

impl trees::Rows for RowsInParts<'_> {
    fn tally(&self, level: &Level) -> Result<Option<[Dense; 2]>> {
        let found = TreeStep::Tally(level.clone()).summary(self.parts, &self.args, &level.shapes())?;
        Ok(found.and_then(|found| found.try_into().ok()))
    }

    fn reaching(&self, level: &Level) -> Result<Option<Self>> {
        let Shape { rows, cols } = shape_of(&self.args[0]);
        let most = Outline::dense(Shape::new(rows, if self.args.len() == 1 { cols } else { cols + 2 }));
        let map = TreeStep::Reaching(level.clone()).map(&self.args, &[Yield::Rows(most)]);
        Ok(self.parts.filter(&map, &mut self.args.clone())?.map(|table| Self { args: vec![table], ..*self }))
    }

    fn fetched(&self, most_bytes: usize) -> Result<Option<Matrix>> {
        match &self.args[..] {
            [table] if table.bytes() <= most_bytes => Ok(Some(dense_of(self.parts.host(), table.clone())?.into())),
            _ => Ok(None),
        }
    }
}

pub(super) fn split_bins(call: &Call) -> Result<Option<Split>> {
    let shape = call.shape(0)?;
    let survey = Split::Survey { builtin: call.builtin, steps: bin_in_parts, result_bytes: shape.bytes(None) };
    Ok((shape.cells() > 0).then_some(survey))
}

fn bin_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (counts, shape, args) = (bin_counts(call)?, call.shape(0)?, &call.args[..1]);
    if !parts.shows_rows() {
        return Ok(None);
    }
    let most = Shape::new(counts.iter().fold(1, |most, &count| most.max(count)).min(shape.rows), shape.cols);
    let Some(few) = TreeStep::FewValues(counts.clone()).summary(parts, args, &[most])? else { return Ok(None) };
    let (mut bins, step) = (Bins::of_few(&few[0]), trees::sampling_step(shape.rows, &counts));
    let (uncut, column_bytes) = (bins.uncut_columns(), Shape::new(shape.rows / step, 1).bytes(None));
    for cols in uncut.chunks((Share::IN_FLIGHT.of(call.pool.budget()) / column_bytes).max(1)) {
        let Some(sample) = sample(parts, &args[0], cols, step)? else { return Ok(None) };
        bins.cut(cols, &dense_of(call.host, sample)?, &counts);
    }
    if !uncut.is_empty() && step > 1 {
        let row = Shape::new(1, 2 * bins.count());
        let Some(extremes) = TreeStep::Extremes(bins.clone()).summary(parts, args, &[row])? else { return Ok(None) };
        bins.widen(extremes[0].cells());
    }
    let ranges = bins.ranges(call.pool)?;
    let codes = TreeStep::Codes(bins).pass(parts, args, &[Yield::Rows(Outline::dense(shape))])?;
    Ok(codes.map(|mut codes| smallvec![codes.remove(0), ranges.into()]))
}

pub(super) fn split_growth(call: &Call) -> Result<Option<Split>> {
    let (shape, ranges) = (call.shape(0)?, call.shape(1)?);
    let column = Shape::new(shape.rows, 1);
    let fits = shape.cells() > 0
        && ranges.cols == shape.cols
        && call.args[2].matrix_shape() == Some(column)
        && (!call.is_given(4) || call.args[4].matrix_shape() == Some(column));
    Ok(fits.then_some(Split::Survey { builtin: call.builtin, steps: grow_in_parts, result_bytes: column.bytes(None) }))
}

fn grow_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    if !parts.shows_rows() {
        return Ok(None);
    }
    let (Shape { rows, cols }, ranges) = (call.shape(0)?, call.fetched(1)?);
    let args = [0, 2, 4].map(|position| call.args[position].clone());
    let grown = with_growth(call, |impurity, growth| {
        let (step, shapes) =
            (TreeStep::Overview(impurity, ranges.rows() / 2), [2, cols, 1].map(|cols| Shape::new(1, cols)));
        let Some(found) = step.summary(parts, &args, &shapes)? else { return Ok(None) };
        let [sums, highest_codes, mut labels] = [0, 1, 2].map(|item| found[item].cells().to_vec());
        labels.retain(|label| !label.is_nan());
        let (overview, all) = (Overview { sums, highest_codes, labels }, RowsInParts { parts, args: args.to_vec() });
        trees::grow_in_parts(call.pool, overview, &ranges, (impurity, growth), &all)
    })?;
    let Some((tree, level)) = grown else { return Ok(None) };
    let fitted = TreeStep::Fitted(level).pass(parts, &args, &[Yield::Rows(Outline::dense(Shape::new(rows, 1)))])?;
    Ok(fitted.map(|mut fitted| smallvec![tree.into(), fitted.remove(0)]))
}
