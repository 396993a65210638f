//! `groupBy`. In parts, each part gives a tally of its groups, and the tallies are merged from the top down.

use std::collections::HashSet;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::tables::{Grouping, Statistic};
use ferrodml_frames::{Frame, bind};
use ferrodml_kernels::Share;

use super::{fetched, head, key_columns, rows_of};
use crate::indexing::Selection;
use crate::split::{Move, Parts, Split};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, List, Param, Results, Signature, Type, Value, frame_access, one,
};

pub const GROUP_BY: Declaration = Declaration {
    id: Builtin::GroupBy,
    signature: Signature::new(
        "groupBy",
        &[Param::required("F"), Param::required("by"), Param::rest()],
        "A row for each group of the columns that `by` names, in order of appearance: the keys, and then a column for \
         each further argument, such as `total=list(\"sum\", \"x\")`. The statistics are `count`, `sum`, `mean`, `sd`, \
         `min`, `max`, `median` and `first`, and leave gaps out. `list(\"count\")` counts rows. A row with a gap in \
         its key is in no group.",
    )
    .named_after(usize::MAX)
    .taking_handles(|_| true),
    effects: Effects::pure,
    facts: |_| one(Facts::of_type(Type::FRAME)),
    run: group_by,
};

/// The work of `groupBy`, whose arguments have no names, so that any place can run it. It gives the keys and the
/// statistics under default names, or their tally. Columns go by their numbers from 0.
pub const GROUPS: Declaration = Declaration {
    id: Builtin::Groups,
    signature: Signature::new(
        "groupBy",
        &[
            Param::required("F"),
            Param::required("keys"),
            Param::required("statistics"),
            Param::required("columns"),
            Param::required("is_part"),
        ],
        "",
    )
    .splitting(|call| {
        Ok(Split::survey_of_frame(call, |call, parts| {
            Ok(in_parts(call, parts, &call.args[0], &decoded(call)?)?.map(one))
        }))
    }),
    effects: Effects::pure,
    facts: |_| one(Facts::of_type(Type::FRAME)),
    run: |call| {
        let grouping = decoded(call)?;
        let tally = grouping.tally(call.pool, call.frame(0)?)?;
        Ok(one(if call.flag(4)? { tally } else { grouping.finish(&tally)? }))
    },
};

/// The arguments of [`GROUPS`].
fn encoded(frame: Value, grouping: &Grouping, is_part: bool) -> [Value; 5] {
    let list = |numbers: Vec<usize>| List::unnamed(numbers.into_iter().map(|own| Value::Int(own as i64)).collect());
    let (statistics, columns) = grouping.statistics.iter().map(|&(statistic, col)| (statistic as usize, col)).unzip();
    let [keys, statistics, columns] = [grouping.keys.clone(), statistics, columns].map(|own| list(own).into());
    [frame, keys, statistics, columns, is_part.into()]
}

fn decoded(call: &Call) -> Result<Grouping> {
    let numbers = |position| -> Result<Vec<_>> {
        Ok(call.list(position)?.items.iter().filter_map(Value::whole_number).map(|own| own as usize).collect())
    };
    let statistics = numbers(2)?.into_iter().map(|number| Statistic::ALL[number]).zip(numbers(3)?).collect();
    Ok(Grouping { keys: numbers(1)?, statistics })
}

fn group_by(call: &mut Call) -> Result<Results> {
    let head = head(call, 0)?;
    let mut grouping = Grouping { keys: key_columns(call, 1, &head)?, statistics: Vec::new() };
    let mut names: Vec<Arc<str>> = grouping.keys.iter().map(|&col| head.names()[col].clone()).collect();
    for (at, wanted) in call.args[2..].iter().enumerate() {
        let Some(Some(name)) = call.rest_names.get(at) else {
            let error = error!(Name, "{} needs a name, for its column", call.label(at + 2));
            return Err(error.with_help("write `total=list(\"sum\", \"x\")`"));
        };
        let statistic = statistic(wanted, &head, grouping.keys[0]);
        grouping.statistics.push(statistic.map_err(|error| error.within(format_args!("`{name}` of `groupBy`")))?);
        names.push(name.clone());
    }
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
        bail!(Name, "the result of `groupBy` would have two columns named `{name}`");
    }
    // It may be the whole frame, which could not leave memory while this holds it.
    drop(head);
    let groups = anywhere(call, call.args[0].clone(), &grouping)?;
    Ok(one(Frame::named(groups.rows(), names, groups.columns().to_vec())?))
}

/// Rows are counted by a `key`, in which no row of a group has a gap.
fn statistic(wanted: &Value, frame: &Frame, key: usize) -> Result<(Statistic, usize)> {
    let items = if let Value::List(list) = wanted { &list.items[..] } else { &[] };
    let ([Value::String(name)] | [Value::String(name), Value::String(_)]) = items else {
        let error = error!(Type, "it must list a statistic and the name of a column, but is {}", wanted.describe());
        return Err(error.with_help("write `list(\"sum\", \"x\")`, or `list(\"count\")` for the number of rows"));
    };
    let Some(statistic) = Statistic::ALL.into_iter().find(|own| own.name().eq_ignore_ascii_case(name)) else {
        let known = Statistic::ALL.map(Statistic::name).join(", ");
        return Err(error!(Value, "there is no statistic `{name}`").with_help(format!("the statistics are {known}")));
    };
    match items.get(1) {
        Some(column) => Ok((statistic, frame_access::resolve_columns(frame, Selection::One(column))?[0])),
        None if statistic == Statistic::Count => Ok((statistic, key)),
        None => Err(error!(Type, "`{name}` needs a column").with_help(format!("write `list({name:?}, \"x\")`"))),
    }
}

/// The groups of a frame, found wherever that is best done.
pub(super) fn anywhere(call: &Call, frame: Value, grouping: &Grouping) -> Result<Arc<Frame>> {
    fetched(call, call.host.perform(Builtin::Groups, &mut encoded(frame, grouping, false))?)
}

/// The groups must fit in memory. For a median, so must the columns that are used.
pub(super) fn in_parts(call: &Call, parts: &dyn Parts, frame: &Value, grouping: &Grouping) -> Result<Option<Frame>> {
    let mut used: Vec<_> = grouping.keys.iter().copied().chain(grouping.statistics.iter().map(|own| own.1)).collect();
    used.sort_unstable();
    used.dedup();
    let place = |col: usize| used.partition_point(|&own| own < col);
    let grouping = Grouping {
        keys: grouping.keys.iter().map(|&col| place(col)).collect(),
        statistics: grouping.statistics.iter().map(|&(statistic, col)| (statistic, place(col))).collect(),
    };
    let narrow = || parts.rearrange(Move::FramePart(0..rows_of(frame), used.clone()), std::slice::from_ref(frame));
    let Some(frame) = parts.shows_rows().then(narrow).transpose()?.flatten() else { return Ok(None) };
    // Where parts decline, as they do to let the whole name an error, these columns may fit and all may not.
    let tally = if grouping.is_mergeable()
        && let Some(tallies) = parts.map_frame(Builtin::Groups, &encoded(frame.clone(), &grouping, true), &[0])?
    {
        merged(call, &grouping, tallies)?
    } else {
        grouping.tally(call.pool, &*fetched(call, frame)?)?
    };
    grouping.finish(&tally).map(Some)
}

/// Every part may have every group, so together the tallies may not fit where the groups do.
fn merged(call: &Call, grouping: &Grouping, tallies: Value) -> Result<Frame> {
    let shape = tallies.shape().expect("it is a frame");
    let pieces = tallies.bytes() / Share::BUFFER.of(call.pool.budget()).max(1);
    if pieces == 0 {
        return grouping.merge(call.pool, &*fetched(call, tallies)?);
    }
    let (mut tally, mut top) = (tallies.head().expect("it is a frame").head(), 0);
    while top < shape.rows {
        call.host.check_cancelled()?;
        // Taking at least as many rows as are carried along keeps the time linear.
        let end = shape.rows.min(top + shape.rows.div_ceil(pieces).max(tally.rows()));
        let band = fetched(call, call.host.part(&tallies, top..end, 0..shape.cols)?)?;
        (tally, top) = (grouping.merge(call.pool, &bind::rows(&[&tally, &band])?)?, end);
    }
    Ok(tally)
}
