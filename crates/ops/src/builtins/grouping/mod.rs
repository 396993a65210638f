//! Tables, statistics by group, and distinct values.

mod aggregate;
mod table;

pub use aggregate::AggregateStep;
use ferrodml_error::Result;
use ferrodml_kernels::Shape;
use ferrodml_kernels::group;
use ferrodml_kernels::reshape::transpose;
use smallvec::smallvec;
pub use table::{TableCall, TableStep};

use crate::derivative::rule;
use crate::split::{Parts, Split};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, one};

const DATA: &[Param] = &[Param::required("data")];
const DATA_AND_DIRECTION: &[Param] = &[Param::required("data"), Param::text("dir", "rc")];
const DATA_AND_SKETCH: &[Param] = &[Param::required("data"), Param::text("type", "KMV")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Table,
        signature: Signature::new(
            "table",
            &[Param::required("A"), Param::required("B"), Param::optional("W"), Param::optional("rows"), Param::optional("cols"), Param::optional("flag")],
            "The matrix that has the sum of the weights `W[i]`, or else a count, at row `A[i]` and column `B[i]`. `B` and \
             `W` are scalars or have the shape of `A`, though a row and a column may be mixed. Indices count from 1, \
             and entries with a NaN are skipped. The table is as large as its indices need, unless `rows` and `cols` \
             are given and are not -1: then entries beyond them are dropped. Four arguments mean \
             `table(A, B, rows, cols)`. `flag` has no effect.",
        )
        .also(&["ctable"])
        .splitting(table::split)
        .deriving(table::derivative),
        effects: Effects::pure,
        facts: table::facts,
        run: table::run,
    },
    Declaration {
        id: Builtin::Aggregate,
        signature: Signature::new(
            "aggregate",
            &[Param::required("target"), Param::required("groups"), Param::required("fn"), Param::optional("weights"), Param::optional("ngroups"), Param::optional("order")],
            "A row for each group, with a statistic of the target's rows in it. `groups` is a column of numbers from 1; \
             those above `ngroups` are dropped. `fn` is `\"sum\"`, `\"count\"`, `\"mean\"`, `\"variance\"`, `\"min\"`, \
             `\"max\"`, or `\"centralmoment\"` with an `order` of 2, 3 or 4. An empty group gives 0, but NaN for a \
             moment. A weight counts its row that often. A target \
             of several columns needs `ngroups` and takes no weights. A single row with a cell for each entry of \
             `groups` counts as a column.",
        )
        .also(&["groupedAggregate"])
        .named_after(1)
        .splitting(aggregate::split)
        .deriving(aggregate::derivative),
        effects: Effects::pure,
        facts: |args| {
            let may_be_turned = args[0].rows.known().is_none_or(|rows| rows == 1) && args[0].cols != Size::ONE;
            one(Facts::matrix(args[4].as_size(), if may_be_turned { Size::Unknown } else { args[0].cols }))
        },
        run: aggregate::run,
    },
    Declaration {
        id: Builtin::Unique,
        signature: Signature::new(
            "unique",
            DATA_AND_DIRECTION,
            "The distinct values of a matrix, as a column in ascending order with NaN last. `dir=\"r\"` gives those of \
             each row and `dir=\"c\"` those of each column, padded with zeros to the longest.",
        )
        .named_after(1)
        .splitting(split_distinct)
        .deriving(|_| {
            rule(
                "if (tolower(dir) != 'rc') refuse_derivative('`unique` of rows or columns')
                 d_data = matrix(shared_among_equals(matrix(data, length(data), 1), d_result), nrow(data), ncol(data))",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            one(match known_direction(&args[1]) {
                Some(Direction::Whole) => Facts::matrix(Size::Unknown, Size::ONE),
                Some(Direction::Rows) => Facts::matrix(args[0].rows, Size::Unknown),
                Some(Direction::Cols) => Facts::matrix(Size::Unknown, args[0].cols),
                None => Facts::of_type(Type::MATRIX),
            })
        },
        run: |call| {
            let (pool, data) = (call.pool, call.matrix(0)?);
            Ok(one(match call.choice(1, DIRECTIONS)? {
                Direction::Whole => group::distinct(pool, data)?.into(),
                Direction::Rows => group::distinct_by_row(pool, data)?,
                Direction::Cols => transpose(pool, &group::distinct_by_row(pool, &transpose(pool, data)?)?)?,
            }))
        },
    },
    Declaration {
        id: Builtin::CountDistinct,
        signature: Signature::new(
            "countDistinct",
            DATA_AND_DIRECTION,
            "The number of distinct values, as an int. Zero is a value, and all NaNs are one. `dir=\"r\"` gives a column \
             with the number for each row, and `dir=\"c\"` a row with that for each column.",
        )
        .named_after(1)
        .splitting(split_distinct)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], known_direction(&args[1])),
        run: |call| count_distinct(call, call.choice(1, DIRECTIONS)?),
    },
    Declaration {
        id: Builtin::RowCountDistinct,
        signature: Signature::new("rowCountDistinct", DATA, "The number of distinct values in each row.").named_after(1)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], Some(Direction::Rows)),
        run: |call| count_distinct(call, Direction::Rows),
    },
    Declaration {
        id: Builtin::ColCountDistinct,
        signature: Signature::new("colCountDistinct", DATA, "The number of distinct values in each column.").named_after(1)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], Some(Direction::Cols)),
        run: |call| count_distinct(call, Direction::Cols),
    },
    Declaration {
        id: Builtin::CountDistinctApprox,
        signature: Signature::new(
            "countDistinctApprox",
            &[Param::required("data"), Param::text("type", "KMV"), Param::text("dir", "rc")],
            "As `countDistinct`. An estimate would do, but the count is exact, and `type` has no effect.",
        )
        .named_after(1)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], known_direction(&args[2])),
        run: |call| count_distinct(call, call.choice(2, DIRECTIONS)?),
    },
    Declaration {
        id: Builtin::RowCountDistinctApprox,
        signature: Signature::new("rowCountDistinctApprox", DATA_AND_SKETCH, "As `rowCountDistinct`; `type` has no effect.").named_after(1)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], Some(Direction::Rows)),
        run: |call| count_distinct(call, Direction::Rows),
    },
    Declaration {
        id: Builtin::ColCountDistinctApprox,
        signature: Signature::new("colCountDistinctApprox", DATA_AND_SKETCH, "As `colCountDistinct`; `type` has no effect.").named_after(1)
        .constant(),
        effects: Effects::pure,
        facts: |args| count_facts(&args[0], Some(Direction::Cols)),
        run: |call| count_distinct(call, Direction::Cols),
    },
    Declaration {
        id: Builtin::RowClassMeet,
        signature: Signature::new(
            "rowClassMeet",
            &[Param::required("A"), Param::required("B")],
            "For each cell, the label and the size of its class: the cells of its row that have the same whole values in \
             both `A` and `B`. Labels count from 1 in each row, in order of appearance. Both are 0 where `A` or `B` is. \
             `B` has the shape of `A`, or is one row.",
        )
        .also(&["rcm"])
        .returning(&["label", "size"])
        .constant(),
        effects: Effects::pure,
        facts: |args| smallvec![args[0].matrix_of_same_shape().with_most_nonzeros(args[0].most_nonzeros); 2],
        run: |call| Ok(group::meet_row_classes(call.pool, call.matrix(0)?, call.matrix(1)?)?.into_iter().map(Value::from).collect()),
    },
];

#[derive(Clone, Copy)]
enum Direction {
    Whole,
    Rows,
    Cols,
}

const DIRECTIONS: &[(&str, Direction)] = &[("rc", Direction::Whole), ("r", Direction::Rows), ("c", Direction::Cols)];

fn known_direction(argument: &Facts) -> Option<Direction> {
    DIRECTIONS.iter().find(|&&(name, _)| argument.text() == Some(name)).map(|&(_, direction)| direction)
}

fn split_distinct(call: &Call) -> Result<Option<Split>> {
    let is_whole = matches!(call.choice(1, DIRECTIONS)?, Direction::Whole) && call.shape(0)?.cells() > 0;
    Ok(is_whole.then_some(Split::Survey { builtin: call.builtin, steps: distinct_in_parts, result_bytes: 0 }))
}

fn distinct_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let values = if parts.shows_rows() { super::sorting::distinct(parts, &call.args[0])? } else { None };
    Ok(values.map(|values| match values.shape() {
        Some(shape) if call.builtin == Builtin::CountDistinct => one(shape.rows as i64),
        _ => one(values),
    }))
}

fn count_distinct(call: &Call, direction: Direction) -> Result<Results> {
    let (pool, data) = (call.pool, call.matrix(0)?);
    Ok(match direction {
        Direction::Whole => one(group::distinct(pool, data)?.rows() as i64),
        Direction::Rows => one(group::count_distinct_by_row(pool, data)?),
        Direction::Cols => {
            one(group::count_distinct_by_row(pool, &transpose(pool, data)?)?.reshaped(Shape::new(1, data.cols())))
        }
    })
}

fn count_facts(data: &Facts, direction: Option<Direction>) -> Results<Facts> {
    one(match direction {
        Some(Direction::Whole) => Facts::of_type(Type::INT),
        Some(Direction::Rows) => Facts::matrix(data.rows, Size::ONE),
        Some(Direction::Cols) => Facts::matrix(Size::ONE, data.cols),
        None => Facts::of_type(Type::INT | Type::MATRIX),
    })
}
