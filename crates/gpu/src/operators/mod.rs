//! The work that the device can do.
//!
//! Work is recognized only if its arguments are right. Everything else runs on the CPU, so an error is worded once.

mod layout;
mod neural;
pub mod product;
mod rowwise;
mod solve;
mod table;

use ferrodml_kernels::Shape;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Call, Results, Type, Value, one};
use ferrodml_runtime::{Request, Work};

use crate::fault::Outcome;
use crate::memory::Cells;
use crate::operand::Operand;
use crate::placement::Effort;
use crate::session::Session;

type Run = dyn FnOnce(&Session, &[Operand]) -> Outcome<Results>;

/// An operator that is ready to run. It gets one operand for each argument.
pub struct Job {
    pub effort: Effort,
    pub run: Box<Run>,
}

impl Job {
    /// A job whose one result is a new matrix.
    fn making(effort: Effort, make: impl FnOnce(&Session, &[Operand]) -> Outcome<Cells> + 'static) -> Self {
        Self { effort, run: Box::new(|session, operands| Ok(one(session.hold(make(session, operands)?)))) }
    }
}

/// What is known of a matrix without its cells.
#[derive(Clone, Copy, Debug)]
pub struct Matter {
    pub shape: Shape,
    /// If it is stored sparse.
    pub nonzeros: Option<usize>,
}

impl Matter {
    fn of(value: &Value) -> Option<Self> {
        Some(Self { shape: value.matrix_shape()?, nonzeros: value.sparse_nonzeros() })
    }

    pub fn dense(shape: Shape) -> Self {
        Self { shape, nonzeros: None }
    }

    pub fn transposed_if(self, transposed: bool) -> Self {
        if transposed { Self { shape: self.shape.transposed(), ..self } } else { self }
    }

    pub fn bytes(self) -> f64 {
        self.shape.bytes(self.nonzeros) as f64
    }

    /// Whether its dense form is of the order of what the CPU would touch. Results on the device are dense.
    fn may_be_dense(self) -> bool {
        const FEW_CELLS: usize = 1 << 16;
        const CELLS_PER_NONZERO: usize = 16;
        let most = |nonzeros: usize| FEW_CELLS.max(nonzeros.saturating_mul(CELLS_PER_NONZERO));
        self.nonzeros.is_none_or(|nonzeros| self.shape.cells() <= most(nonzeros))
    }
}

/// The shape of a matrix that the device may keep dense.
fn dense_shape(value: &Value) -> Option<Shape> {
    Matter::of(value).filter(|matter| matter.may_be_dense()).map(|matter| matter.shape)
}

pub fn recognize(request: &Request, args: &mut [Value]) -> Option<Job> {
    let mut shapes = args.iter().filter_map(Value::matrix_shape).peekable();
    shapes.peek()?;
    if shapes.any(|shape| shape.cells() == 0) || args.iter().any(|arg| arg.type_of() == Type::FRAME) {
        return None;
    }
    match request.work {
        Work::Block(program) => rowwise::block(program, args),
        Work::Primitive(Primitive::Transpose) => layout::transposition(&args[0]),
        Work::Primitive(Primitive::Product([true, true])) => product::of_transposes(args),
        Work::Primitive(primitive) => rowwise::primitive(primitive, args),
        Work::Index { may_view, .. } => layout::slice(&args[0], request.work.part(args).ok()??, may_view),
        Work::Assign(_) => layout::assignment(args, request.work.part(args).ok()??),
        Work::Builtin { builtin, rest_names, wanted } => {
            let call = Call::new(&builtin.signature, request.host(), args, rest_names, wanted);
            match call.name() {
                "matrix" => layout::reshaping(&call),
                "cbind" | "append" => layout::binding(call.args, false),
                "rbind" => layout::binding(call.args, true),
                "table" => table::one_hot(&call),
                "solve" => solve::solve(call.args),
                "cholesky" => solve::cholesky(&call.args[0]),
                _ => neural::recognize(&call),
            }
        }
        Work::Make(_) => None,
    }
}
