//! `aggregate`. In parts, it takes a pass for each fold that its statistic needs, and one to count the groups.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::aggregate::{Aggregate, Over, Summary};
use ferrodml_kernels::group::{self, GroupFold, GroupSummary, Statistic};
use ferrodml_kernels::reshape::transpose;
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, Shape, Share};

use crate::derivative::{Derivative, rule_of_formula};
use crate::split::{Kernel, Map, Parts, Split, Yield};
use crate::{Call, Facts, Results, Value, convert, one};

pub(super) fn derivative(args: &[Facts]) -> Derivative {
    let order = if args[5].is_given() { "as.integer(order)" } else { "2" };
    let (weights, params) = match args[3].is_given() {
        true => ("weights", &["target", "weights"][..]),
        false => ("matrix(1, length(groups), 1)", &["target"][..]),
    };
    rule_of_formula(&format!("smooth_aggregate(target, groups, {weights}, tolower(fn), {order}, result)"), params)
}

pub(super) fn run(call: &mut Call) -> Result<Results> {
    let (mut target, groups) = (call.matrix(0)?.clone(), call.column(1)?);
    if target.shape() == Shape::new(1, groups.rows()) {
        target = transpose(call.pool, &target)?;
    }
    let (weights, count) = (call.optional(3, Call::column)?, given_count(call, target.shape())?);
    let weights = weights.as_ref().map(Dense::cells);
    Ok(one(group::summarize_groups(call.pool, &target, &groups, weights, count, statistic(call)?)?))
}

fn given_count(call: &Call, target: Shape) -> Result<Option<usize>> {
    let count = call.optional(4, Call::size)?;
    if target.cols > 1 && (count.is_none() || call.is_given(3)) {
        bail!(Shape, "`aggregate` of a {target} matrix needs `ngroups` and takes no `weights`");
    }
    Ok(count)
}

fn statistic(call: &Call) -> Result<Statistic> {
    let names = [
        ("sum", Some(Statistic::Sum)),
        ("count", Some(Statistic::Count)),
        ("mean", Some(Statistic::Mean)),
        ("variance", Some(Statistic::Variance)),
        ("min", Some(Statistic::Min)),
        ("max", Some(Statistic::Max)),
        ("centralmoment", None),
    ];
    call.choice(2, &names)?.map(Ok).unwrap_or_else(|| match convert::to_int(&call.args[5]) {
        Ok(order @ 2..=4) => Ok(Statistic::CentralMoment(order as u32)),
        _ => bail!(Value, "a central moment needs an `order` of 2, 3 or 4, but got {}", call.args[5].describe()),
    })
}

pub(super) fn split(call: &Call) -> Result<Option<Split>> {
    let (target, groups) = (call.shape(0)?, call.shape(1)?);
    let is_column = |shape| shape == Shape::new(target.rows, 1);
    if target.cells() == 0 || !is_column(groups) || !call.optional(3, Call::shape)?.is_none_or(is_column) {
        return Ok(None);
    }
    let result = Shape::new(given_count(call, target)?.unwrap_or(0), target.cols).checked()?;
    Ok(fits(call, result).then_some(Split::Survey { builtin: call.builtin, steps, result_bytes: result.bytes(None) }))
}

/// Each part keeps a state for every cell of the result, even if that is sparse.
fn fits(call: &Call, result: Shape) -> bool {
    GroupSummary::bytes_for(result) <= Share::AT_EASE.of(call.pool.budget())
}

fn steps(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (target, statistic) = (call.shape(0)?, statistic(call)?);
    let is_declined = std::cell::Cell::new(false);
    let pass = |step, args: &mut [Value], result| {
        let is_cut = |position: usize| position < 3 && args[position].matrix_shape().is_some();
        let map =
            Map::new(Kernel::Aggregate(step), args, is_cut, vec![result]).expect("the split has checked the rows");
        match parts.map(&map, args)?.and_then(|mut results| results.pop()) {
            Some(Value::Matrix(matrix)) => matrix.into_dense(call.pool),
            _ => {
                is_declined.set(true);
                bail!(Unsupported, "the place cannot run a pass of `aggregate`")
            }
        }
    };
    let [cells, groups, weights] = [0, 1, 3].map(|position| &call.args[position]);
    let count = given_count(call, target)?.map(Ok).unwrap_or_else(|| {
        let last =
            pass(AggregateStep::LastGroup, &mut [Value::Unset, groups.clone()], Yield::Matrix(Shape::new(1, 1)))?;
        group::group_count(last.cells()[0] as usize)
    });
    if is_declined.get() {
        return Ok(None);
    }
    let count = count?;
    if !fits(call, Shape::new(count, target.cols)) {
        return Ok(None);
    }
    let result = statistic.from_folds(call.pool, target.cols, &|fold, means| {
        let (cells, cols) = if fold == GroupFold::Size { (groups, 1) } else { (cells, target.cols) };
        let mut args =
            [cells.clone(), groups.clone(), weights.clone(), means.cloned().map_or(Value::Unset, Value::from)];
        pass(AggregateStep::Fold { fold, count }, &mut args, Yield::Groups(Shape::new(count, cols)))
    });
    (!is_declined.get()).then(|| result.map(one)).transpose()
}

/// Its arguments are the target, the groups, the weights and the means, as far as it needs them.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum AggregateStep {
    LastGroup,
    Fold { fold: GroupFold, count: usize },
}

impl AggregateStep {
    pub(crate) fn run(self, pool: &Pool, top: usize, args: &[Value]) -> Result<Piece> {
        let dense = |position: usize| Kernel::matrix(&args[position]).ok().map(|own| own.to_dense(pool)).transpose();
        let groups = Kernel::matrix(&args[1])?.to_dense(pool)?;
        let last = Matrix::one_cell(group::last_group(&groups, top)? as f64);
        let Self::Fold { fold, count } = self else {
            return Summary::of(pool, Aggregate::Max, Over::All, &last).map(Piece::Summary);
        };
        let (weights, means) = (dense(2)?, dense(3)?);
        let rows = (Kernel::matrix(&args[0])?, groups.cells(), weights.as_ref().map(Dense::cells));
        GroupSummary::of(pool, rows, count, fold, means.as_ref()).map(Piece::Groups)
    }
}
