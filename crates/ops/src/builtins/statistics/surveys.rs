//! Moments and quantiles of a column that is in parts.

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::{self, Aggregate};
use ferrodml_kernels::block::{BlockProgram, BlockStep, InputId, Output, Source, StepId, StepOp};
use ferrodml_kernels::sort::Descent;
use ferrodml_kernels::statistics::{covariance_of, place_of};
use ferrodml_kernels::{BinaryOp, Dense, Shape};

use super::weights_and_last;
use crate::split::{Kernel, Map, Parts, Split, Yield};
use crate::{Builtin, Call, Outline, Results, Value, one};

/// The positions of the weights, and of the argument that is neither those nor the values.
fn layout(call: &Call) -> (Option<usize>, usize) {
    match call.builtin {
        Builtin::Moment | Builtin::Quantile => weights_and_last(call),
        Builtin::Cov => (call.is_given(2).then_some(2), 1),
        _ => (call.is_given(1).then_some(1), 0),
    }
}

/// Arguments that do not fit are left to the call itself, for its error.
pub(super) fn split(call: &Call) -> Result<Option<Split>> {
    let (column, (weights, last)) = (Shape::new(call.shape(0)?.rows, 1), layout(call));
    let is_column = |position: usize| call.args[position].matrix_shape() == Some(column);
    let fits = match (call.builtin, &call.args[last]) {
        (Builtin::Moment, order) => matches!(order.whole_number(), Some(0 | 2..=4)),
        (Builtin::Cov, _) => is_column(last),
        (Builtin::Quantile, shares) => shares
            .matrix_shape()
            .map_or(shares.number().is_some(), |shape| (1..=Descent::MOST_RANKS).contains(&shape.cells())),
        _ => true,
    };
    let survey = Split::Survey { builtin: call.builtin, steps, result_bytes: 0 };
    Ok((fits && column.rows > 0 && is_column(0) && weights.is_none_or(is_column)).then_some(survey))
}

fn steps(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (weights, last) = layout(call);
    let (values, last) = (&call.args[0], &call.args[last]);
    let column = Column { parts, rows: call.shape(0)?.rows, weights: weights.map(|position| &call.args[position]) };
    let single = |share| Ok(column.at_shares(values, &[share], true)?.map(|own| one(own[0].midpoint(own[1]))));
    match (call.builtin, last.number()) {
        (Builtin::Median, _) => single(0.5),
        (Builtin::Quantile, Some(share)) => single(share),
        (Builtin::Quantile, None) => {
            let shares = Kernel::matrix(&call.host.fetch(last.clone())?)?.to_dense(call.pool)?;
            let found = column.at_shares(values, shares.cells(), false)?;
            found.map(|found| Dense::from_vec(call.pool, shares.shape(), found).map(one)).transpose()
        }
        _ => column.moment(call.builtin, values, last).map(|found| found.map(one)),
    }
}

struct Column<'a> {
    parts: &'a dyn Parts,
    rows: usize,
    weights: Option<&'a Value>,
}

impl Column<'_> {
    /// The mean, a central moment of the order `last`, or the covariance with the column `last`.
    fn moment(&self, builtin: Builtin, values: &Value, last: &Value) -> Result<Option<f64>> {
        let total = if self.weights.is_some() { self.weighted_sum(&[])? } else { Some(self.rows as f64) };
        let Some(total) = total else { return Ok(None) };
        let Some(mean) = self.mean(values, total)? else { return Ok(None) };
        Ok(match (builtin, last.whole_number()) {
            (Builtin::Cov, _) => {
                let Some(other) = self.mean(last, total)? else { return Ok(None) };
                let products = self.weighted_sum(&[(values, mean), (last, other)])?;
                products.map(|products| covariance_of(products, self.rows, total)).transpose()?
            }
            (Builtin::Moment, Some(order @ 2..)) => {
                self.weighted_sum(&vec![(values, mean); order as usize])?.map(|sum| sum / total)
            }
            _ => Some(mean),
        })
    }

    /// The correction makes the mean of equal values that value.
    fn mean(&self, values: &Value, total: f64) -> Result<Option<f64>> {
        let Some(rough) = self.weighted_sum(&[(values, 0.0)])?.map(|sum| sum / total) else { return Ok(None) };
        let corrected = self.weighted_sum(&[(values, rough)])?.map(|rest| rough + rest / total);
        Ok(corrected.map(|mean| if mean.is_finite() { mean } else { rough }))
    }

    /// Of the product of these columns, each less its centre. A row of weight 0 is not there.
    fn weighted_sum(&self, factors: &[(&Value, f64)]) -> Result<Option<f64>> {
        let (mut program, mut args) = (BlockProgram { rows: self.rows, ..BlockProgram::default() }, Vec::new());
        let mut input = |value: Value| {
            args.push(value);
            InputId(args.len() - 1)
        };
        let mut step = |op| {
            program.steps.push(BlockStep { op, width: 1 });
            Source::Step(StepId(program.steps.len() - 1))
        };
        let weights = self.weights.map(|weights| Source::Rows(input(weights.clone())));
        let mut terms = weights;
        for &(values, centre) in factors {
            let (values, centre) = (Source::Rows(input(values.clone())), Source::Side(input(centre.into())));
            let factor = step(StepOp::Binary(BinaryOp::Subtract, values, centre));
            terms = Some(terms.map_or(factor, |terms| step(StepOp::Binary(BinaryOp::Multiply, terms, factor))));
        }
        let terms = terms.expect("there are weights or a factor");
        let terms = weights.map_or(terms, |weights| step(StepOp::Select(weights, terms, weights)));
        program.outputs.push(Output::Total(Aggregate::Sum, terms));
        let map = Map::of_block(&program, &args).expect("the split has checked the rows");
        Ok(self.parts.map(&map, &mut args)?.and_then(|results| results[0].number()))
    }

    /// The value of each share's rank. With `and_next` there is one share, and the value to average it with follows.
    fn at_shares(&self, values: &Value, shares: &[f64], and_next: bool) -> Result<Option<Vec<f64>>> {
        let (mut descent, mut ranks) = (Descent::new(shares.len() + usize::from(and_next)), Vec::new());
        loop {
            let mut args = [values.clone(), self.weights.cloned().unwrap_or_default()];
            let (kernel, result) = (Kernel::Ranks(descent.clone()), Yield::Sum(Outline::dense(descent.shape())));
            let map = Map::new(kernel, &args, |position| position == 0 || self.weights.is_some(), vec![result]);
            let results = self.parts.map(&map.expect("the split has checked the rows"), &mut args)?;
            let Some(mut results) = results else { return Ok(None) };
            let (host, counts) = (self.parts.host(), results.remove(0));
            let counts = &Kernel::matrix(&host.fetch(counts)?)?.to_dense(host.pool())?;
            if ranks.is_empty() {
                let total = aggregate::sum(counts.row(0));
                for &share in shares {
                    let place = place_of(share, total)?;
                    ranks.extend([place.ceil()].into_iter().chain(and_next.then_some(place.floor() + 1.0)));
                }
                ranks.iter_mut().for_each(|rank| *rank = rank.max(1.0).min(total));
                if total == 0.0 || counts.row(0).last() != Some(&0.0) {
                    return Ok(Some(vec![f64::NAN; ranks.len()]));
                }
            }
            if let Some(found) = descent.advance(counts, &mut ranks) {
                return Ok(Some(found));
            }
        }
    }
}
