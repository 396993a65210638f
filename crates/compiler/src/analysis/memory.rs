//! Estimates of the memory that an operator needs.

use ferrodml_ir::Op;
use ferrodml_kernels::Shape;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Facts, Type};

/// Bytes, where the sizes are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub inputs: Option<usize>,
    pub scratch: Option<usize>,
    pub output: Option<usize>,
}

impl Estimate {
    pub fn of(op: &Op, args: &[&Facts], results: &[&Facts]) -> Self {
        let total = |values: &[&Facts]| {
            values.iter().try_fold(0, |total: usize, facts| Some(total.saturating_add(bytes(facts)?)))
        };
        let (inputs, output) = (total(args), total(results));
        let scratch = match op {
            // The right factor is packed or transposed.
            Op::Primitive(Primitive::Product(_)) => bytes(args[1]),
            // Sorts and decompositions work on a copy; few builtins need more.
            Op::Builtin(..) => inputs,
            _ => Some(0),
        };
        Self { inputs, scratch, output }
    }
}

/// The expected non-zeros of a matrix, if they are few enough for it to be stored sparse.
pub fn sparse_nonzeros(shape: Shape, density: f64) -> Option<usize> {
    Some((shape.cells() as f64 * density).ceil() as usize).filter(|&nonzeros| shape.suits_sparse(nonzeros))
}

pub fn matrix_bytes(shape: Shape, density: f64) -> usize {
    shape.bytes(sparse_nonzeros(shape, density))
}

fn bytes(facts: &Facts) -> Option<usize> {
    if facts.is(Type::SCALAR | Type::UNSET) {
        return Some(0);
    }
    facts.shape().filter(|_| facts.is(Type::MATRIX)).map(|shape| matrix_bytes(shape, facts.density))
}
