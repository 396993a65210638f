//! Matrices and frames that stay at the sites which own them.

use ferrodml_error::{Result, bail, error};
use ferrodml_formats::{DataType, Shard};
use ferrodml_kernels::{MAX_EXTENT, Matrix, Shape};

use crate::split::{Kernel, Map, Split, Yield};
use crate::{
    Builtin, Call, Cells, Declaration, Effects, Facts, Opener, Outline, Param, Results, Signature, Size, Type, Value,
    one,
};

const TABLE: &[Param] = &[Param::required("X")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Federated,
        signature: Signature::new(
            "federated",
            &[
                Param::required("addresses"),
                Param::required("ranges"),
                Param::text("type", "matrix"),
                Param::optional("local_matrix"),
            ],
            "A matrix, or with `type=\"frame\"` a frame, whose shards stay with the workers that own them. `addresses` \
             lists `host:port/path` for each shard, and the port is 4040 if left out. `ranges` has two lists for each: \
             the row and column of its start, from 0, and of its end, which is excluded. Cells of a matrix that no \
             range covers are 0. `local_matrix` is cut by `ranges` and sent out, to addresses without a path. By \
             position it comes first: `federated(L, addresses, ranges, type)`.",
        )
        .named_after(4)
        .taking_handles(|_| true),
        effects: |_| Effects::READS_FILES,
        facts: |args| {
            let reads_files = args[0].is(Type::LIST) && !args[3].is_given();
            one(Facts::of_type(match args[2].text().filter(|_| reads_files).map(str::parse) {
                Some(Ok(DataType::Matrix)) => Type::MATRIX,
                Some(Ok(DataType::Frame)) => Type::FRAME,
                _ => Type::MATRIX | Type::FRAME,
            }))
        },
        run: federated,
    },
    Declaration {
        id: Builtin::Local,
        signature: Signature::new(
            "local",
            TABLE,
            "The same value, fetched from its sites if it is federated. Unlike an operator that needs all the cells, \
             this gives no warning.",
        )
        .taking_handles(|_| true),
        effects: Effects::pure,
        facts: |args| one(args[0].clone()),
        run: |call| {
            let mut value = call.take(0);
            if value.is_at_sites() || value.type_of() == Type::LIST {
                Opener::new(call.pool).open(&mut value)?;
            }
            Ok(one(value))
        },
    },
    Declaration {
        id: Builtin::IsPrivate,
        signature: Signature::new(
            "isPrivate",
            TABLE,
            "Whether a value is federated and one of its sites keeps its rows from leaving. An algorithm can then do \
             without single rows and extremes.",
        )
        .taking_handles(|_| true),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::BOOL)),
        run: |call| Ok(one(call.args[0].is_private())),
    },
    Declaration {
        id: Builtin::SuppressRare,
        signature: Signature::new(
            "suppressRare",
            &[Param::required("marks"), Param::optional("X")],
            "A matrix of 0 and 1 whose columns can be counted without a site refusing. In a private shard, a column \
             with fewer ones than the worker's `--min-rows` becomes all zeros, and otherwise one with so few zeros \
             becomes all ones. With `X`, a column also loses the few rows that stand out from its others in a column \
             of `X`, so that `t(marks) %*% X` has no rare cell. Any other matrix stays as it is.",
        )
        .taking_handles(|args| !args.iter().any(Value::is_private))
        .splitting(|call| Map::of_call(call, |position| call.is_given(position))),
        effects: Effects::pure,
        facts: |args| one(args[0].matrix_of_same_shape()),
        // A site that has a rule applies it.
        run: |call| check_same_rows(call).map(|()| one(call.take(0))),
    },
    Declaration {
        id: Builtin::CountRefusals,
        signature: Signature::new(
            "countRefusals",
            &[Param::required("A"), Param::required("B")],
            "A 1 x 1 matrix with the number of private shards whose site would refuse `t(A) %*% B`. An algorithm can \
             then take another way.",
        )
        .taking_handles(|args| !args.iter().any(Value::is_private))
        .splitting(|call| {
            let kernel = Kernel::Builtin { builtin: call.builtin, wanted: 1 };
            let count = Yield::Sum(Outline::dense(Shape::new(1, 1)));
            Ok(Map::new(kernel, call.args, |_| true, vec![count]).map(Split::Map))
        }),
        effects: Effects::pure,
        facts: |_| one(Facts::matrix(Size::ONE, Size::ONE)),
        run: |call| check_same_rows(call).map(|()| one(Matrix::one_cell(0.0))),
    },
];

fn check_same_rows(call: &Call) -> Result<()> {
    match (call.shape(0)?, call.optional(1, Call::shape)?) {
        (first, Some(second)) if first.rows != second.rows => {
            bail!(Shape, "the arguments of `{}` need equally many rows, but are {first} and {second}", call.name())
        }
        _ => Ok(()),
    }
}

fn federated(call: &mut Call) -> Result<Results> {
    let tables = Type::MATRIX | Type::FRAME;
    if call.args[0].type_of().is(tables) {
        call.args.rotate_left(1);
    }
    let types = [("matrix", DataType::Matrix), ("frame", DataType::Frame)];
    let data_type = if call.is_given(2) { call.choice(2, &types)? } else { DataType::Matrix };
    let cells = match &call.args[3] {
        Value::Unset => Cells::Files(data_type),
        local if local.type_of().is(tables) => Cells::Local(local),
        _ => return Err(call.mismatch(3, "a matrix or a frame")),
    };
    let (addresses, ranges) = (&call.list(0)?.items, &call.list(1)?.items);
    if ranges.len() != 2 * addresses.len() {
        let (count, needed, given) = (addresses.len(), 2 * addresses.len(), ranges.len());
        return Err(error!(Shape, "{count} addresses need {needed} corners in `ranges`, but it has {given}")
            .with_help("each shard has a start and an end, as in `list(list(0, 0), list(70, 6))`"));
    }
    let shard = |(address, ends): (&Value, &[Value])| {
        let Value::String(text) = address else {
            bail!(Type, "{} must hold strings, but one is {}", call.label(0), address.describe())
        };
        let (address, path) = text.split_once('/').unwrap_or((text, ""));
        let ([top, left], [bottom, right]) = (corner(&ends[0])?, corner(&ends[1])?);
        Ok(Shard { address: address.into(), path: path.into(), rows: top..bottom, cols: left..right })
    };
    let shards = addresses.iter().zip(ranges.chunks(2)).map(shard).collect::<Result<Vec<_>>>()?;
    call.host.federate(&shards, cells).map(one)
}

fn corner(value: &Value) -> Result<[usize; 2]> {
    let position = |item: &Value| usize::try_from(item.whole_number()?).ok().filter(|&own| own <= MAX_EXTENT);
    match value {
        Value::List(list) if let [Some(row), Some(col)] = list.items.iter().map(position).collect::<Vec<_>>()[..] => {
            Ok([row, col])
        }
        _ => bail!(Value, "each corner in `ranges` must be a list of a row and a column, from 0 to {MAX_EXTENT}"),
    }
}
