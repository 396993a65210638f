//! Distribution functions and their inverses, of a scalar or of each cell.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::distributions::Distribution;
use ferrodml_kernels::{Dense, parallel};

use crate::derivative::{Derivative, rule};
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
    derivative: fn(&[Facts]) -> Derivative,
    doc: &'static str,
) -> Declaration {
    let signature =
        Signature::new(name, params, doc).named_after(1).splitting(|call| Map::of_call(call, |own| own == 0));
    let signature = signature.deriving(derivative);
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
        |args| derivative(args[1].text(), false),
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
        |args| derivative(args[1].text(), true),
        "The inverse of `cdf`: the value below which the share `target`, from 0 to 1, of the distribution lies.",
    ),
    builtin(
        Builtin::Pnorm,
        "pnorm",
        &[TARGET, MEAN, SD, LOWER_TAIL],
        |call| chance(call, normal),
        |_| derivative(Some("normal"), false),
        "`cdf` of the normal distribution.",
    ),
    builtin(
        Builtin::Qnorm,
        "qnorm",
        &[TARGET, MEAN, SD],
        |call| quantile(call, normal),
        |_| derivative(Some("normal"), true),
        "`icdf` of the normal distribution.",
    ),
    builtin(
        Builtin::Pexp,
        "pexp",
        &[TARGET, RATE, LOWER_TAIL],
        |call| chance(call, exp),
        |_| derivative(Some("exp"), false),
        "`cdf` of the exponential distribution.",
    ),
    builtin(
        Builtin::Qexp,
        "qexp",
        &[TARGET, RATE],
        |call| quantile(call, exp),
        |_| derivative(Some("exp"), true),
        "`icdf` of the exponential distribution.",
    ),
    builtin(
        Builtin::Pchisq,
        "pchisq",
        &[TARGET, DF, LOWER_TAIL],
        |call| chance(call, chisq),
        |_| derivative(Some("chisq"), false),
        "`cdf` of the chi-squared distribution.",
    ),
    builtin(
        Builtin::Qchisq,
        "qchisq",
        &[TARGET, DF],
        |call| quantile(call, chisq),
        |_| derivative(Some("chisq"), true),
        "`icdf` of the chi-squared distribution.",
    ),
    builtin(
        Builtin::Pt,
        "pt",
        &[TARGET, DF, LOWER_TAIL],
        |call| chance(call, student),
        |_| derivative(Some("t"), false),
        "`cdf` of Student's t distribution.",
    ),
    builtin(
        Builtin::Qt,
        "qt",
        &[TARGET, DF],
        |call| quantile(call, student),
        |_| derivative(Some("t"), true),
        "`icdf` of Student's t distribution.",
    ),
    builtin(
        Builtin::Pf,
        "pf",
        &[TARGET, DF1, DF2, LOWER_TAIL],
        |call| chance(call, fisher),
        |_| derivative(Some("f"), false),
        "`cdf` of the F distribution.",
    ),
    builtin(
        Builtin::Qf,
        "qf",
        &[TARGET, DF1, DF2],
        |call| quantile(call, fisher),
        |_| derivative(Some("f"), true),
        "`icdf` of the F distribution.",
    ),
];

/// `shifts` say how far each parameter moves the value `x` that has a given chance.
fn derivative(family: Option<&str>, is_inverse: bool) -> Derivative {
    const REFUSED: &str = "no_derivative('a distribution by its degrees of freedom')";
    let (density, shifts): (_, &[_]) = match family.map(str::to_lowercase).as_deref() {
        Some("normal") => {
            ("exp(-((x - mean) / sd) ^ 2 / 2) / (sd * sqrt(2 * pi))", &[("mean", "1"), ("sd", "(x - mean) / sd")])
        }
        Some("exp") => ("term(x >= 0, rate * exp(-rate * x))", &[("rate", "-x / rate")]),
        Some("chisq") => {
            ("term(x > 0, exp((df / 2 - 1) * log(x / 2) - x / 2 - lgamma(df / 2)) / 2)", &[("df", REFUSED)])
        }
        Some("t") => (
            "exp(lgamma((df + 1) / 2) - lgamma(df / 2) - (df + 1) / 2 * log1p(x ^ 2 / df)) / sqrt(df * pi)",
            &[("df", REFUSED)],
        ),
        Some("f") => (
            "term(x > 0, exp(lgamma((df1 + df2) / 2) - lgamma(df1 / 2) - lgamma(df2 / 2) + df1 / 2 * log(x * df1 / df2)
                 - (df1 + df2) / 2 * log1p(x * df1 / df2)) / x)",
            &[("df1", REFUSED), ("df2", REFUSED)],
        ),
        _ => return Derivative::Missing,
    };
    let start = match is_inverse {
        true => format!("x = result; d_target = term(d_result, 1 / ({density})); by_shift = d_result\n"),
        false => format!(
            "x = target; d_target = term(d_result, ifelse(lower.tail, 1, -1) * {density}); by_shift = -d_target\n"
        ),
    };
    let of_params = shifts.iter().map(|(param, shift)| format!("d_{param} = sum(as_cells(term(by_shift, {shift})))\n"));
    rule(start + &of_params.collect::<String>())
}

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
