//! Conversions between scalar types, and between scalars and what holds them.

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::{Dense, Matrix, Shape};

use crate::derivative::spread_rule;
use crate::split::Split;
use crate::{
    Builtin, Call, Declaration, Effects, Facts, List, Param, Results, Signature, Size, Type, Value, convert,
    frame_access, one,
};

const X: &[Param] = &[Param::required("x")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::AsInteger,
        signature: Signature::new(
            "as.integer",
            X,
            "A scalar as an int. A double is cut toward zero, and must not be NaN or out of range; a boolean \
             gives 0 or 1; a string must spell a number.",
        )
        .constant(),
        effects: Effects::pure,
        facts: |args| {
            let equals_size = if args[0].is(Type::INT) { args[0].equals_size } else { Size::Unknown };
            one(Facts { equals_size, ..Facts::of_type(Type::INT) })
        },
        run: |call| Ok(one(convert::to_int(&call.args[0])?)),
    },
    Declaration {
        id: Builtin::AsDouble,
        signature: Signature::new(
            "as.double",
            X,
            "A scalar as a double. A boolean gives 0 or 1; a string must spell a number, `NaN` or `Infinity`.",
        )
        .deriving(|_| spread_rule("d_x = d_result")),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::DOUBLE)),
        run: |call| Ok(one(convert::to_double(&call.args[0])?)),
    },
    Declaration {
        id: Builtin::AsLogical,
        signature: Signature::new(
            "as.logical",
            X,
            "A scalar as a boolean. Every number but 0 is true, and a string must spell `TRUE`, `FALSE`, `T` or `F` \
             in any letter case, or 1 or 0.",
        )
        .also(&["as.boolean"])
        .constant(),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::BOOL)),
        run: |call| Ok(one(convert::to_bool(&call.args[0])?)),
    },
    Declaration {
        id: Builtin::AsScalar,
        signature: Signature::new(
            "as.scalar",
            X,
            "The one value in a 1 x 1 matrix, a 1 x 1 frame or a list of one scalar. A matrix gives a double; the \
             others keep the value's type.",
        )
        .also(&["castAsScalar"])
        .deriving(|_| spread_rule("if (is_list(x)) d_x = list(d_result) else d_x = d_result")),
        effects: Effects::pure,
        facts: |args| one(Facts::of_type(if args[0].is(Type::MATRIX) { Type::DOUBLE } else { Type::SCALAR })),
        run: |call| as_scalar(call).map(one),
    },
    Declaration {
        id: Builtin::AsMatrix,
        signature: Signature::new(
            "as.matrix",
            X,
            "A scalar as a 1 x 1 matrix, a frame as a matrix of its numbers, a list of scalars as a column, or the \
             matrix in a list of one.",
        )
        .taking_handles(|args| held_element(&args[0], Type::MATRIX).is_some())
        .splitting(Split::of_frame)
        .deriving(|_| {
            spread_rule(
                "if (is_list(x)) d_x = gradient_of_items(x, broadcast(d_result, shape_code(result)))
                 else d_x = unbroadcast(d_result, shape_code(result), 0)",
            )
        }),
        effects: Effects::pure,
        facts: as_matrix_facts,
        run: |call| {
            held_element(&call.args[0], Type::MATRIX)
                .map_or_else(|| as_matrix(call).map(one), |held| Ok(one(held.clone())))
        },
    },
];

fn as_scalar(call: &Call) -> Result<Value> {
    let value = &call.args[0];
    match value {
        Value::Matrix(matrix) if matrix.shape().cells() == 1 => Ok(matrix.get(0, 0).into()),
        Value::Matrix(_) => Err(error!(Shape, "`as.scalar` needs a 1 x 1 matrix, but is given {}", value.describe())
            .with_help("pick a cell, as in `as.scalar(X[1, 1])`, or aggregate them, as in `sum(X)`")),
        Value::Frame(frame) => frame_access::to_scalar(frame),
        Value::List(list) => match &list.items[..] {
            [element] if element.is_scalar() => Ok(element.clone()),
            [element] => {
                Err(error!(Type, "`as.scalar` needs a list of one scalar, but it holds {}", element.describe())
                    .with_help("`as.matrix`, `as.frame` and `as.list` unwrap the other kinds of element"))
            }
            _ => Err(error!(Shape, "`as.scalar` needs a list of one scalar, but is given {}", value.describe())
                .with_help("pick an element, as in `as.scalar(L[1])`")),
        },
        _ if value.is_scalar() => {
            Err(call.mismatch(0, "a matrix, frame or list").with_help("it is a scalar already: leave out `as.scalar`"))
        }
        _ => Err(call.mismatch(0, "a matrix, frame or list")),
    }
}

fn as_matrix_facts(args: &[Facts]) -> Results<Facts> {
    one(match &args[0] {
        scalar if scalar.is(Type::SCALAR) => Facts::matrix(Size::ONE, Size::ONE),
        frame if frame.is(Type::FRAME) => frame.matrix_of_same_shape(),
        list if list.is(Type::LIST) && list.rows.known().is_some_and(|length| length != 1) => {
            Facts::matrix(list.rows, Size::ONE)
        }
        _ => Facts::of_type(Type::MATRIX),
    })
}

/// The only element of a list, if that is of this type and may not be in memory.
pub(super) fn held_element(value: &Value, wanted: Type) -> Option<&Value> {
    let Value::List(list) = value else { return None };
    list.items
        .first()
        .filter(|only| list.items.len() == 1 && matches!(only, Value::Held(_)) && only.type_of() == wanted)
}

fn as_matrix(call: &Call) -> Result<Matrix> {
    const ACCEPTED: &str = "a scalar, frame or list";
    match &call.args[0] {
        Value::Frame(frame) => frame_access::to_matrix(call.pool, frame),
        Value::List(list) => match &list.items[..] {
            [Value::Matrix(matrix)] => Ok(matrix.clone()),
            _ => column_of(call, list),
        },
        Value::Matrix(_) => Err(call.mismatch(0, ACCEPTED).with_help("it is a matrix already: leave out `as.matrix`")),
        scalar if scalar.is_scalar() => convert::to_double(scalar).map(Matrix::one_cell),
        _ => Err(call.mismatch(0, ACCEPTED)),
    }
}

fn column_of(call: &Call, list: &List) -> Result<Matrix> {
    let cells = list.items.iter().zip(1..).map(|(element, position)| {
        if !element.is_scalar() {
            let found = element.describe();
            bail!(Type, "`as.matrix` needs a list of scalars or of one matrix, but element {position} is {found}");
        }
        convert::to_double(element).map_err(|error| error.within(format!("element {position}")))
    });
    Ok(Dense::from_vec(call.pool, Shape::new(list.items.len(), 1), cells.collect::<Result<_>>()?)?.into())
}
