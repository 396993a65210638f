//! Distribution functions and their inverses, of a scalar or of each cell.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::distributions::Distribution;
use ferrodml_kernels::{Dense, parallel};

use crate::split::Map;
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, one};

const TARGET: Param = Param::required("target");
const DIST: Param = Param::required("dist");
const MEAN: Param = Param::int("mean", 0);
const SD: Param = Param::int("sd", 1);
const RATE: Param = Param::int("rate", 1);
const DF: Param = Param::required("df");
const DF1: Param = Param::required("df1");
const DF2: Param = Param::required("df2");
const LOWER_TAIL: Param = Param::flag("lower.tail", true);

/// Reads a distribution from its parameters, of which the first is at the given position.
type Reader = fn(&Call, usize) -> Result<Distribution>;

const fn builtin(
    id: Builtin,
    name: &'static str,
    params: &'static [Param],
    run: fn(&mut Call) -> Result<Results>,
    doc: &'static str,
) -> Declaration {
    let signature =
        Signature::new(name, params, doc).named_after(1).splitting(|call| Map::of_call(call, |own| own == 0));
    let facts = |args: &[Facts]| match &args[0] {
        target if target.is(Type::MATRIX) => one(target.matrix_of_same_shape()),
        target if target.types.may_be(Type::MATRIX) => one(Facts::of_type(Type::DOUBLE | Type::MATRIX)),
        _ => one(Facts::of_type(Type::DOUBLE)),
    };
    Declaration { id, signature, effects: Effects::pure, facts, run }
}

const fn optional(param: Param) -> Param {
    Param::optional(param.name)
}

pub const BUILTINS: &[Declaration] = &[
    builtin(
        Builtin::Cdf,
        "cdf",
        &[TARGET, DIST, MEAN, SD, RATE, optional(DF), optional(DF1), optional(DF2), LOWER_TAIL],
        |call| chance(call, by_name),
        "The chance of a value up to `target`, or with `lower.tail=FALSE` of one above it. `dist` is `\"normal\"` (with \
         `mean` and `sd`), `\"exp\"` (`rate`), `\"chisq\"` or `\"t\"` (`df`), or `\"f\"` (`df1` and `df2`). All \
         parameters but the mean must be above 0, and degrees of freedom may be fractional. A matrix \
         `target` gives a matrix.",
    ),
    builtin(
        Builtin::Icdf,
        "icdf",
        &[TARGET, DIST, MEAN, SD, RATE, optional(DF), optional(DF1), optional(DF2)],
        |call| quantile(call, by_name),
        "The inverse of `cdf`: the value below which the share `target`, from 0 to 1, of the distribution lies.",
    ),
    builtin(
        Builtin::Pnorm,
        "pnorm",
        &[TARGET, MEAN, SD, LOWER_TAIL],
        |call| chance(call, normal),
        "`cdf` of the normal distribution.",
    ),
    builtin(
        Builtin::Qnorm,
        "qnorm",
        &[TARGET, MEAN, SD],
        |call| quantile(call, normal),
        "`icdf` of the normal distribution.",
    ),
    builtin(
        Builtin::Pexp,
        "pexp",
        &[TARGET, RATE, LOWER_TAIL],
        |call| chance(call, exp),
        "`cdf` of the exponential distribution.",
    ),
    builtin(
        Builtin::Qexp,
        "qexp",
        &[TARGET, RATE],
        |call| quantile(call, exp),
        "`icdf` of the exponential distribution.",
    ),
    builtin(
        Builtin::Pchisq,
        "pchisq",
        &[TARGET, DF, LOWER_TAIL],
        |call| chance(call, chisq),
        "`cdf` of the chi-squared distribution.",
    ),
    builtin(
        Builtin::Qchisq,
        "qchisq",
        &[TARGET, DF],
        |call| quantile(call, chisq),
        "`icdf` of the chi-squared distribution.",
    ),
    builtin(
        Builtin::Pt,
        "pt",
        &[TARGET, DF, LOWER_TAIL],
        |call| chance(call, student),
        "`cdf` of Student's t distribution.",
    ),
    builtin(Builtin::Qt, "qt", &[TARGET, DF], |call| quantile(call, student), "`icdf` of Student's t distribution."),
    builtin(
        Builtin::Pf,
        "pf",
        &[TARGET, DF1, DF2, LOWER_TAIL],
        |call| chance(call, fisher),
        "`cdf` of the F distribution.",
    ),
    builtin(Builtin::Qf, "qf", &[TARGET, DF1, DF2], |call| quantile(call, fisher), "`icdf` of the F distribution."),
];

fn chance(call: &Call, read: Reader) -> Result<Results> {
    let (distribution, is_lower) = (read(call, 1)?, call.flag(call.args.len() - 1)?);
    of_each(call, |target| {
        let tails = distribution.tails(target);
        if is_lower { tails.lower } else { tails.upper }
    })
}

fn quantile(call: &Call, read: Reader) -> Result<Results> {
    let is_wrong = |share: &f64| !share.is_nan() && !(0.0..=1.0).contains(share);
    let wrong = match &call.args[0] {
        Value::Matrix(shares) => shares.stored().iter().copied().find(is_wrong),
        _ => Some(call.number(0)?).filter(is_wrong),
    };
    if let Some(share) = wrong {
        bail!(Value, "{} must be between 0 and 1, but is {share:?}", call.label(0));
    }
    let distribution = read(call, 1)?;
    of_each(call, |share| distribution.quantile(share))
}

/// The function of the target, or of each of its cells.
fn of_each(call: &Call, function: impl Fn(f64) -> f64 + Sync) -> Result<Results> {
    const COST: usize = 64;
    let Value::Matrix(targets) = &call.args[0] else { return Ok(one(function(call.number(0)?))) };
    let targets = targets.to_dense(call.pool)?;
    let results = Dense::written(call.pool, targets.shape(), |out| {
        parallel::for_costly_cells(out, COST, |cells, out| {
            out.iter_mut().zip(&targets.cells()[cells]).for_each(|(out, &target)| *out = function(target))
        })
    });
    results.map(one)
}

/// After `dist` come the parameters of all the distributions.
fn by_name(call: &Call, dist: usize) -> Result<Distribution> {
    let readers: [(_, (Reader, _, _)); 5] = [
        ("normal", (normal, 1, 2)),
        ("exp", (exp, 3, 3)),
        ("chisq", (chisq, 4, 4)),
        ("t", (student, 4, 4)),
        ("f", (fisher, 5, 6)),
    ];
    let (read, first, last) = call.choice(dist, &readers)?;
    if let Some(foreign) = (1..=6).find(|offset| !(first..=last).contains(offset) && !call.is_default(dist + offset)) {
        bail!(Name, "{} does not apply to the distribution {:?}", call.label(dist + foreign), call.text(dist)?);
    }
    read(call, dist + first)
}

fn normal(call: &Call, first: usize) -> Result<Distribution> {
    Ok(Distribution::Normal { mean: call.number(first)?, sd: positive(call, first + 1)? })
}

fn exp(call: &Call, first: usize) -> Result<Distribution> {
    Ok(Distribution::Exponential { rate: positive(call, first)? })
}

fn chisq(call: &Call, first: usize) -> Result<Distribution> {
    Ok(Distribution::ChiSquared { df: positive(call, first)? })
}

fn student(call: &Call, first: usize) -> Result<Distribution> {
    Ok(Distribution::StudentT { df: positive(call, first)? })
}

fn fisher(call: &Call, first: usize) -> Result<Distribution> {
    Ok(Distribution::F { df1: positive(call, first)?, df2: positive(call, first + 1)? })
}

fn positive(call: &Call, position: usize) -> Result<f64> {
    match call.optional(position, Call::number)? {
        Some(number) if number > 0.0 => Ok(number),
        Some(number) => bail!(Value, "{} must be above 0, but is {number:?}", call.label(position)),
        None => bail!(Name, "{} must be given for this distribution", call.label(position)),
    }
}
