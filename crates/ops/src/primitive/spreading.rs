//! Broadcasting a gradient, and summing it back. Both stand for other primitives, which the shapes choose.

use ferrodml_error::{Result, error};
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::{BinaryOp, Shape};
use smallvec::SmallVec;

use super::Primitive;
use crate::{Facts, Maker, Size, Type, Value};

/// The shape of a matrix, or nothing for any other value. As one int, it lets a backward pass know the shape of a matrix
/// that is gone, or that a plan never formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShapeCode(pub Option<Shape>);

impl ShapeCode {
    pub fn to_int(self) -> i64 {
        self.0.map_or(0, |shape| 1 + ((shape.rows as i64) << 32 | shape.cols as i64))
    }

    pub fn from_int(code: i64) -> Option<Self> {
        let Some(sides) = u64::try_from(code).ok()?.checked_sub(1) else { return Some(Self(None)) };
        Shape::new((sides >> 32) as usize, sides as u32 as usize).checked().ok().map(|shape| Self(Some(shape)))
    }

    pub fn read(code: &Value) -> Option<Self> {
        if let Value::Int(code) = code { Self::from_int(*code) } else { None }
    }

    /// The facts of the code of a value. Those of a matrix's code have its sizes, which may be symbols.
    pub fn facts_of(value: &Facts) -> Facts {
        match value.shape() {
            _ if !value.types.may_be(Type::MATRIX) => Facts::of_value(&Self(None).to_int().into()),
            _ if !value.is(Type::MATRIX) => Facts::of_type(Type::INT),
            Some(shape) => Facts::of_value(&Self(Some(shape)).to_int().into()),
            None => Facts { rows: value.rows, cols: value.cols, ..Facts::of_type(Type::INT) },
        }
    }

    /// What a code with these facts stands for: a matrix, a number for any other value, or else either.
    pub fn described(code: &Facts) -> Facts {
        match code.constant.as_ref().and_then(Self::read) {
            Some(Self(Some(shape))) => Facts::matrix(Size::Known(shape.rows), Size::Known(shape.cols)),
            Some(Self(None)) => Facts::of_type(Type::NUMBER),
            None if (code.rows, code.cols) != (Size::Unknown, Size::Unknown) => code.matrix_of_same_shape(),
            None => Facts::of_type(Type::NUMBER | Type::MATRIX),
        }
    }
}

/// What [`Primitive::Unbroadcast`] comes to.
pub struct Folding {
    pub sums: SmallVec<[Primitive; 2]>,
    /// How many repetitions the gradient stood for without holding them.
    pub factor: usize,
}

impl Folding {
    pub fn new(gradient: ShapeCode, from: ShapeCode, to: ShapeCode) -> Self {
        let [own, from, kept] = [gradient, from, to].map(|code| code.0.unwrap_or(Shape::new(1, 1)));
        let sides = [(Over::Rows, own.cols, from.cols, kept.cols), (Over::Columns, own.rows, from.rows, kept.rows)];
        let (mut sums, mut factor) = (SmallVec::new(), 1);
        for (over, own, from, _) in sides.into_iter().filter(|&(.., kept)| kept == 1) {
            if own == 1 { factor *= from } else { sums.push(Primitive::Aggregate(Aggregate::Sum, over)) }
        }
        if gradient.0.is_some() && to.0.is_none() {
            sums = [Primitive::Aggregate(Aggregate::Sum, Over::All)][..].into();
        }
        Self { sums, factor }
    }
}

impl Primitive {
    /// Whether it is a broadcast or its reverse that is sure to give its first argument.
    pub fn spreads_nothing(self, args: &[&Facts]) -> bool {
        let described = |at: usize| ShapeCode::described(args[at]);
        match self {
            Self::Broadcast => described(1).is(Type::NUMBER) || args[0].has_shape_of(&described(1)),
            Self::Unbroadcast if described(1).is(Type::NUMBER) => !args[0].types.may_be(Type::MATRIX),
            Self::Unbroadcast => described(1).has_shape_of(&described(2)),
            _ => false,
        }
    }

    /// Runs [`Self::Broadcast`] or [`Self::Unbroadcast`] by the work that it stands for.
    pub fn run_in_steps(
        self,
        args: &[&Value],
        run: &dyn Fn(Self, &mut [Value]) -> Result<Value>,
        make: &dyn Fn(Maker) -> Result<Value>,
    ) -> Result<Value> {
        let code =
            |at: usize| ShapeCode::read(args[at]).ok_or_else(|| error!(Type, "`{self}` needs the code of a shape"));
        let (gradient, own) = (args[0].clone(), ShapeCode(args[0].matrix_shape()));
        if self == Self::Unbroadcast {
            let Folding { sums, factor } = Folding::new(own, code(1)?, code(2)?);
            let summed = sums.into_iter().try_fold(gradient, |terms, sum| run(sum, &mut [terms]))?;
            let scale = |summed| run(Self::Binary(BinaryOp::Term), &mut [summed, (factor as f64).into()]);
            return if factor == 1 { Ok(summed) } else { scale(summed) };
        }
        match (code(1)?.0.filter(|&shape| Some(shape) != own.0), gradient.number()) {
            (None, _) => Ok(gradient),
            (Some(shape), Some(number)) => make(Maker::Filled(shape, number)),
            (Some(shape), None) => run(Self::Binary(BinaryOp::Add), &mut [make(Maker::Filled(shape, 0.0))?, gradient]),
        }
    }
}
