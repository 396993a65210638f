//! The operators of the IR, with their effects and what is known of their results.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_kernels::{Matrix, Shape, as_index, product};
use ferrodml_ops::indexing::Selection;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Effects, Facts, Results, Size, Type, Value, convert, one, text};

use crate::FunctionId;

#[derive(Clone, Debug)]
pub enum Op {
    /// A scalar, or [`Value::Unset`].
    Constant(Value),
    Primitive(Primitive),
    /// With the names of the arguments that its rest parameter collects, or none.
    Builtin(Builtin, Arc<[Option<Arc<str>>]>),
    /// Arguments: the source, then the bounds.
    Index(Axes),
    /// `as.scalar(X[i, j])` of a matrix.
    Cell,
    /// Arguments: the target, the bounds, the new content. Gives the changed target.
    Assign(Axes),
    /// Gives its argument, perhaps converted, or fails.
    Check(Check),
    /// Fails as the product of its two arguments would, without forming it. No result.
    CheckProduct([bool; 2]),
    /// Whether the argument has one of the types.
    Is(Type),
    /// An error that was found in compiling, but counts only if the code runs.
    Fail(Error),
    Call(FunctionId),
    /// Argument: the condition. Gives the results of one of its two regions.
    If,
    /// Arguments: the carried values, which are the body's parameters. The body gives whether to go on, then the
    /// carried values.
    Loop,
    /// Arguments: from, to, the step or unset, the carried values. The body's parameters are the index and the carried
    /// values, and it gives the latter. [`ferrodml_ops::Range`] says what the index is.
    For,
    /// As `For`, but iterations run side by side, and each carried value is merged by its rule. A fourth argument
    /// says whether they are independent; if not, one worker runs them in order.
    ParFor(Arc<[Merge]>),
    /// Gives the results of its region, which is the same in every round of this many enclosing loops. It runs when it
    /// is first reached, so a loop that never gets there pays nothing and cannot fail for it.
    Once(usize),
    /// Primitives that are planned together when the shapes of the arguments, the region's parameters, are known.
    Group,
    /// Arguments: the variables, which are the region's parameters. Gives the number that the region does, and its
    /// derivative by each. Lowering ends by replacing it with other operators.
    Grad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axes {
    pub rows: Axis,
    pub cols: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    All,
    One,
    Range,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// The variable of this name was set on the path taken.
    Assigned(Arc<str>),
    /// An argument has the declared type. The text names the parameter.
    Argument(Type, Arc<str>),
    /// A result has the declared type. Unlike an argument, a fraction is not cut to an int.
    Result(Type, Arc<str>),
    /// The expression of `grad` gives a number, which becomes a double.
    Loss,
    /// A value that a backward pass has saved has these types.
    Saved(Type),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Merge {
    /// Each changed cell or element is taken over.
    Changes(Arc<str>),
    /// What the iterations add is summed.
    Sum(Arc<str>),
}

impl Axes {
    pub const CELL: Self = Self { rows: Axis::One, cols: Axis::One };

    /// Cuts the bounds into those of the rows and those of the columns.
    pub fn split<T>(self, bounds: &[T]) -> (&[T], &[T]) {
        let (rows, rest) = bounds.split_at(self.rows.bounds());
        (rows, &rest[..self.cols.bounds()])
    }

    pub fn selections<'a>(self, bounds: &[&'a Value]) -> (Selection<'a>, Selection<'a>) {
        let selection = |bounds: &[&'a Value]| match *bounds {
            [one] => Selection::One(one),
            [from, to] => Selection::Range(from, to),
            _ => Selection::All,
        };
        let (rows, cols) = self.split(bounds);
        (selection(rows), selection(cols))
    }
}

impl Axis {
    /// How many arguments it takes.
    pub fn bounds(self) -> usize {
        match self {
            Self::All => 0,
            Self::One => 1,
            Self::Range => 2,
        }
    }
}

impl Check {
    /// The types that pass unchanged.
    pub fn accepted(&self) -> Type {
        match self {
            Self::Assigned(_) => Type::ANY,
            Self::Argument(types, _) | Self::Result(types, _) | Self::Saved(types) => *types,
            Self::Loss => Type::DOUBLE,
        }
    }

    pub fn apply(&self, value: Value) -> Result<Value> {
        let (declared, what) = match self {
            _ if value.type_of().is(self.accepted()) => return Ok(value),
            Self::Assigned(name) => {
                let help =
                    "it is set only in a branch that was not taken or a loop that did not run: give it a value before";
                return Err(error!(Name, "`{name}` has no value here").with_help(help));
            }
            Self::Loss => {
                let error = error!(Type, "the expression of `grad` must give a number, but gives {}", value.describe());
                let help = "`sum` or `mean` makes a number of a matrix";
                return value.number().map(Value::Double).ok_or_else(|| error.with_help(help));
            }
            Self::Saved(types) => bail!(Internal, "internal error: {} was saved as {types}", value.describe()),
            Self::Argument(declared, what) | Self::Result(declared, what) => (*declared, what),
        };
        let value = match value {
            Value::Double(double) if declared == Type::INT && as_index(double) != double as i64 => {
                double.round().into()
            }
            value => value,
        };
        let loses_fraction =
            matches!((self, &value), (Self::Result(..), Value::Double(double)) if double.fract() != 0.0);
        let converted = match declared {
            _ if !value.is_scalar() => None,
            Type::INT if !loses_fraction => Some(convert::to_int(&value).map(Value::Int)),
            Type::DOUBLE => Some(convert::to_double(&value).map(Value::Double)),
            Type::BOOL => Some(convert::to_bool(&value).map(Value::Bool)),
            Type::STRING => text::scalar(&value).map(|text| Ok(Value::from(&*text))),
            _ => None,
        };
        converted.ok_or_else(|| wrong_kind(what, declared, &value))?.map_err(|error| error.within(what))
    }
}

fn wrong_kind(what: &str, declared: Type, value: &Value) -> Error {
    let error = error!(Type, "{what} is declared {declared}, but is {}", value.describe());
    let cast = match (declared, value) {
        (Type::INT, Value::Double(_)) => Builtin::AsInteger,
        (Type::MATRIX, _) => Builtin::AsMatrix,
        (Type::FRAME, _) => Builtin::AsFrame,
        (Type::LIST, _) => Builtin::List,
        _ if value.shape().is_some_and(|shape| shape.cells() == 1) => Builtin::AsScalar,
        _ => return error,
    };
    error.with_help(format!("convert it with `{}`", cast.signature.name))
}

impl Op {
    pub fn builtin(builtin: Builtin) -> Self {
        Self::Builtin(builtin, Arc::default())
    }

    pub fn is_builtin(&self, builtin: Builtin) -> bool {
        matches!(self, Self::Builtin(own, _) if *own == builtin)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Loop | Self::For | Self::ParFor(_))
    }

    /// The effects of the operator itself, without those of its regions or its callee.
    pub fn effects(&self, args: &[&Facts]) -> Effects {
        match self {
            Self::Builtin(builtin, _) => (builtin.effects)(&owned(args)),
            // The derivatives of a loss that is no number mean nothing, even if its value is not used.
            Self::Fail(_) | Self::CheckProduct(_) | Self::Check(Check::Loss) => Effects::STOPS,
            Self::Constant(_)
            | Self::Primitive(_)
            | Self::Index(_)
            | Self::Cell
            | Self::Assign(_)
            | Self::Check(_)
            | Self::Is(_) => Effects::NONE,
            Self::Call(_)
            | Self::If
            | Self::Loop
            | Self::For
            | Self::ParFor(_)
            | Self::Once(_)
            | Self::Group
            | Self::Grad => Effects::NONE,
        }
    }

    /// What is sure of the results if the operator succeeds. Calls and regions are for the analysis to look into.
    pub fn facts(&self, args: &[&Facts]) -> Results<Facts> {
        match self {
            Self::Constant(value) => one(Facts::of_value(value)),
            Self::Primitive(primitive) => one(primitive.facts(args)),
            Self::Builtin(builtin, _) => (builtin.facts)(&owned(args)),
            Self::Index(axes) => one(indexed(*axes, args)),
            Self::Cell => one(Facts::of_type(Type::DOUBLE)),
            Self::Assign(axes) => one(assigned(*axes, args)),
            Self::Check(check) => one(checked(check, args[0])),
            Self::Is(types) if args[0].is(*types) => one(Facts::of_value(&true.into())),
            Self::Is(types) if !args[0].types.may_be(*types) => one(Facts::of_value(&false.into())),
            Self::Is(_) => one(Facts::of_type(Type::BOOL)),
            Self::Fail(_) | Self::CheckProduct(_) => Results::new(),
            Self::Call(_)
            | Self::If
            | Self::Loop
            | Self::For
            | Self::ParFor(_)
            | Self::Once(_)
            | Self::Group
            | Self::Grad => Results::new(),
        }
    }

    /// What [`Self::CheckProduct`] does.
    pub fn check_product(transposed: [bool; 2], args: [&Value; 2]) -> Result<Shape> {
        let shape = |side: usize| {
            let shape = args[side]
                .matrix_shape()
                .map_or_else(|| Primitive::PRODUCT.matrix(args[side]).map(Matrix::shape), Ok)?;
            Ok(if transposed[side] { shape.transposed() } else { shape })
        };
        product::result_shape(shape(0)?, shape(1)?)
    }
}

fn owned(args: &[&Facts]) -> Vec<Facts> {
    args.iter().copied().cloned().collect()
}

fn selected(bounds: &[&Facts], whole: Size) -> Size {
    match bounds {
        [] => whole,
        [_] => Size::ONE,
        [from, to, ..] => match (from.as_size(), to.as_size()) {
            (Size::Known(from), Size::Known(to)) => (to + 1).checked_sub(from).into(),
            (Size::ONE, to) => to,
            _ => Size::Unknown,
        },
    }
}

fn indexed(axes: Axes, args: &[&Facts]) -> Facts {
    let (source, (rows, cols)) = (args[0], axes.split(&args[1..]));
    let (rows, cols) = (selected(rows, source.rows), selected(cols, source.cols));
    match source.types {
        Type::MATRIX => {
            Facts { most_nonzeros: source.most_nonzeros, density: source.density, ..Facts::matrix(rows, cols) }
        }
        // A list of names selects any number of columns.
        Type::FRAME => {
            Facts::frame(rows, if args[1..].iter().all(|bound| bound.is(Type::NUMBER)) { cols } else { Size::Unknown })
        }
        Type::LIST => Facts::of_type(Type::LIST),
        _ => Facts::of_type(Type::MATRIX | Type::FRAME | Type::LIST),
    }
}

fn assigned(axes: Axes, args: &[&Facts]) -> Facts {
    let (target, content) = (args[0], args[args.len() - 1]);
    if !target.is(Type::MATRIX) {
        let types =
            if target.is(Type::FRAME | Type::LIST) { target.types } else { Type::MATRIX | Type::FRAME | Type::LIST };
        // A new name adds a column to a frame.
        let may_add = types.may_be(Type::FRAME)
            && axes == Axes { rows: Axis::All, cols: Axis::One }
            && args[1].types.may_be(Type::STRING);
        let cols = if may_add { Size::Unknown } else { target.cols };
        return Facts { rows: target.rows, cols, ..Facts::of_type(types) };
    }
    let (rows, cols) = axes.split(&args[1..]);
    let written = selected(rows, target.rows).times(selected(cols, target.cols)).known();
    let added = written.into_iter().chain(content.nonzero_bound()).min();
    let share = written
        .zip(target.shape())
        .map_or(1.0, |(written, shape)| (written as f64 / shape.cells().max(1) as f64).min(1.0));
    Facts {
        most_nonzeros: target.most_nonzeros.zip(added).map(|(before, added)| before.saturating_add(added)),
        density: target.density * (1.0 - share) + content.density * share,
        ..target.matrix_of_same_shape()
    }
}

fn checked(check: &Check, arg: &Facts) -> Facts {
    let accepted = check.accepted();
    match check {
        _ if arg.is(accepted) => arg.clone(),
        Check::Assigned(_) if arg.types.may_be(Type::ANY) => {
            Facts { types: arg.types.without(Type::UNSET), ..arg.clone() }
        }
        _ => Facts::of_type(accepted),
    }
}

/// Two operators are equal if they give the same results from the same arguments. One that has regions equals none.
impl PartialEq for Op {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Constant(Value::Unset), Self::Constant(Value::Unset)) => true,
            (Self::Constant(a), Self::Constant(b)) => a.is_same_scalar(b),
            (Self::Primitive(a), Self::Primitive(b)) => a == b,
            (Self::Builtin(a, a_names), Self::Builtin(b, b_names)) => a == b && a_names == b_names,
            (Self::Index(a), Self::Index(b)) | (Self::Assign(a), Self::Assign(b)) => a == b,
            (Self::Cell, Self::Cell) => true,
            (Self::Check(a), Self::Check(b)) => a == b,
            (Self::Is(a), Self::Is(b)) => a == b,
            (Self::Call(a), Self::Call(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Op {}

/// It takes in all that the operator holds, since the keys of the cache rest on it.
impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Constant(Value::String(text)) => (Type::STRING, &**text).hash(state),
            Self::Constant(Value::Int(int)) => (Type::INT, int).hash(state),
            Self::Constant(value) => {
                (value.type_of(), value.number().map(|own| own.to_bits().swap_bytes())).hash(state)
            }
            Self::Primitive(primitive) => primitive.hash(state),
            Self::Builtin(builtin, names) => (builtin, names).hash(state),
            Self::Index(axes) | Self::Assign(axes) => axes.hash(state),
            Self::Check(check) => check.hash(state),
            Self::CheckProduct(transposed) => transposed.hash(state),
            Self::Is(types) => types.hash(state),
            Self::Fail(error) => error.hash(state),
            Self::Call(function) => function.hash(state),
            Self::ParFor(merges) => merges.hash(state),
            Self::Once(loops) => loops.hash(state),
            Self::Cell | Self::If | Self::Loop | Self::For | Self::Group | Self::Grad => {}
        }
    }
}
