//! Statistics of a column, and the trace.

mod surveys;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::statistics::Sample;
use ferrodml_kernels::{Dense, aggregate, reshape};

use crate::derivative::{Derivative, rule, rule_of_formula};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, one};

const WEIGHTED: &[Param] = &[Param::required("x"), Param::optional("w")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Trace,
        signature: Signature::new("trace", &[Param::required("X")], "The sum of the diagonal of a square matrix.")
            .also(&["tr"])
        .deriving(|_| rule("d_X = diag(matrix(d_result, nrow(X), 1))")),
        effects: Effects::pure,
        facts: double,
        run: |call| {
            let matrix = call.matrix(0)?;
            if matrix.rows() != matrix.cols() {
                bail!(Shape, "`trace` needs a square matrix, but got a {} matrix", matrix.shape());
            }
            Ok(one(aggregate::sum(reshape::diagonal(call.pool, matrix)?.cells())))
        },
    },
    Declaration {
        id: Builtin::Mean,
        signature: Signature::new(
            "mean",
            &[Param::required("x"), Param::required("w")],
            "The mean of the column `x` with the weights `w`: `sum(w * x) / sum(w)`.",
        )
        .also(&["avg"]).splitting(surveys::split)
        .deriving(|_| rule_of_formula("sum(w * x) / sum(w)", &["x", "w"])),
        effects: Effects::pure,
        facts: double,
        run: |call| with_sample(call, Some(1), |sample| Ok(sample.mean())),
    },
    Declaration {
        id: Builtin::Moment,
        signature: Signature::new(
            "moment",
            &[Param::required("x"), Param::optional("w"), Param::optional("k")],
            "The central moment of order `k` of the column `x`, called as `moment(x, k)` or with weights as \
             `moment(x, w, k)`. The divisor is the total weight. `k` is 2, 3 or 4, or 0 for the mean.",
        )
        .also(&["centralMoment"]).splitting(surveys::split)
        .deriving(|args| match args[2].is_given() {
            true => rule_of_formula("weighted_moment(x, w, k)", &["x", "w"]),
            false => rule_of_formula("weighted_moment(x, matrix(1, nrow(x), 1), w)", &["x"]),
        }),
        effects: Effects::pure,
        facts: double,
        run: |call| {
            let (weights, order) = weights_and_last(call);
            with_sample(call, weights, |sample| match call.args[order].whole_number() {
                Some(0) => Ok(sample.mean()),
                Some(order @ 2..=4) => Ok(sample.central_moment(order as u32)),
                _ => bail!(Value, "the order of a moment must be 0, 2, 3 or 4, but is {}", call.args[order].describe()),
            })
        },
    },
    Declaration {
        id: Builtin::Cov,
        signature: Signature::new(
            "cov",
            &[Param::required("x"), Param::required("y"), Param::optional("w")],
            "The covariance of two columns. The divisor is the number of rows, or the sum of the weights `w`, less 1. \
             So weights count rows, and must add up to more than 1. A single row gives 0.",
        )
.splitting(surveys::split)
        .deriving(|args| match args[2].is_given() {
            true => {
                let products = "sum(w * (x - mean(x, w)) * (y - mean(y, w)))";
                rule_of_formula(&format!("{products} / (sum(w) - 1)"), &["x", "y", "w"])
            }
            false => rule_of_formula("sum((x - mean(x)) * (y - mean(y))) / max(nrow(x) - 1, 1)", &["x", "y"]),
        }),
        effects: Effects::pure,
        facts: double,
        run: |call| with_sample(call, Some(2), |sample| sample.covariance(call.column(1)?.cells())),
    },
    Declaration {
        id: Builtin::Quantile,
        signature: Signature::new(
            "quantile",
            &[Param::required("x"), Param::optional("w"), Param::optional("p")],
            "The value of rank `ceil(p * W)` among the `W` sorted values of the column `x`, called as `quantile(x, p)`, \
             or as `quantile(x, w, p)` with whole weights that repeat their values. For a scalar `p` with a whole \
             `p * W`, it is averaged with the next value (R's type 2). A matrix `p` gives a matrix of its shape, and \
             is never averaged (type 1). With NaN in `x`, or no rows, it is NaN.",
        )
.splitting(surveys::split)
        .deriving(|args| of_ranks(args[2].is_given(), "quantiles", "as_cells(result), as_cells(d_result)")),
        effects: Effects::pure,
        facts: |args| one(quantile_facts(&args[if args[2].is_given() { 2 } else { 1 }])),
        run: |call| {
            let (weights, shares) = weights_and_last(call);
            with_sample(call, weights, |sample| quantile(call, sample, shares))
        },
    },
    Declaration {
        id: Builtin::Median,
        signature: Signature::new(
            "median",
            WEIGHTED,
            "The `quantile` at 0.5 of a column, which may have whole weights.",
        )
.splitting(surveys::split)
        .deriving(|args| of_ranks(args[1].is_given(), "quantiles", "as_cells(result), as_cells(d_result)")),
        effects: Effects::pure,
        facts: double,
        run: |call| with_sample(call, Some(1), |sample| sample.quantile(call.pool, 0.5)),
    },
    Declaration {
        id: Builtin::InterQuartileMean,
        signature: Signature::new(
            "interQuartileMean",
            WEIGHTED,
            "The mean of the middle half of the sorted values of a column, which may have whole weights. A value on \
             the border counts in part.",
        )
        .deriving(|args| of_ranks(args[1].is_given(), "middle_half", "d_result")),
        effects: Effects::pure,
        facts: double,
        run: |call| with_sample(call, Some(1), |sample| sample.interquartile_mean(call.pool)),
    },
];

/// The rule of a statistic of the sorted values. Weights that repeat them are constants.
fn of_ranks(is_weighted: bool, statistic: &str, further: &str) -> Derivative {
    let weights = if is_weighted { "w" } else { "matrix(1, nrow(x), 1)" };
    rule(format!("d_x = gradient_of_{statistic}(x, {weights}, {further})"))
}

fn double(_: &[Facts]) -> Results<Facts> {
    one(Facts::of_type(Type::DOUBLE))
}

/// The positions of the weights and of the last argument in `f(x, last)` or `f(x, w, last)`.
fn weights_and_last(call: &Call) -> (Option<usize>, usize) {
    if call.is_given(2) { (Some(1), 2) } else { (None, 1) }
}

/// The statistic of the first argument, weighted by the one at the position `weights` if that is given.
fn with_sample<T: Into<Value>>(
    call: &Call,
    weights: Option<usize>,
    statistic: impl FnOnce(Sample) -> Result<T>,
) -> Result<Results> {
    let values = call.column(0)?;
    let weights = weights.map_or(Ok(None), |position| call.optional(position, Call::column))?;
    Ok(one(statistic(Sample::new(values.cells(), weights.as_ref().map(Dense::cells))?)?.into()))
}

fn quantile(call: &Call, sample: Sample, shares: usize) -> Result<Value> {
    match (&call.args[shares], call.args[shares].number()) {
        (_, Some(share)) => Ok(sample.quantile(call.pool, share)?.into()),
        (Value::Matrix(matrix), _) => {
            let found = sample.quantiles(call.pool, call.dense(shares)?.cells())?;
            Ok(Dense::from_vec(call.pool, matrix.shape(), found)?.into())
        }
        (other, _) => {
            bail!(Type, "the probability of a quantile must be a number or a matrix, but is {}", other.describe())
        }
    }
}

fn quantile_facts(shares: &Facts) -> Facts {
    if shares.is(Type::MATRIX) {
        shares.matrix_of_same_shape()
    } else if shares.is(Type::SCALAR) {
        Facts::of_type(Type::DOUBLE)
    } else {
        Facts::of_type(Type::DOUBLE | Type::MATRIX)
    }
}
