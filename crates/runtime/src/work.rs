//! One operator or fused pass, as the runtime hands it to whatever will run it, and how it runs in memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_ir::Axes;
use ferrodml_kernels::block::{BlockProgram, Output};
use ferrodml_kernels::{BinaryOp, Matrix, Piece, Shape};
use ferrodml_ops::indexing::{self, Axis};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Map, Move, Split, run_block};
use ferrodml_ops::{
    Builtin, Call, Effects, Facts, Host, Maker, Results, Type, Value, arithmetic, frame_access, one, text,
};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    Primitive(Primitive),
    /// The arguments are its inputs. An [`Output::Total`] gives a double.
    Block(&'a BlockProgram),
    /// Arguments: the source, then the bounds.
    Index {
        axes: Axes,
        may_view: bool,
    },
    /// Arguments: the target, the bounds, the new content.
    Assign(Axes),
    /// It has one argument for each parameter, and the script takes `wanted` results.
    Builtin {
        builtin: Builtin,
        rest_names: &'a [Option<Arc<str>>],
        wanted: usize,
    },
    /// What `rand`, `matrix` or `seq` has asked for. No arguments.
    Make(&'a Maker),
}

impl Work<'_> {
    pub fn is_builtin(&self, wanted: Builtin) -> bool {
        matches!(self, Self::Builtin { builtin, .. } if *builtin == wanted)
    }

    pub(crate) fn effects(&self, args: &[Value]) -> Effects {
        let Self::Builtin { builtin, .. } = self else { return Effects::NONE };
        (builtin.effects)(&args.iter().map(Facts::of_value).collect::<Vec<_>>())
    }

    /// The rows and columns, from 0, that an index or assignment picks of a matrix. Nothing for other work.
    pub fn part(&self, args: &[Value]) -> Result<Option<(Range<usize>, Range<usize>)>> {
        let (Self::Index { axes, .. } | Self::Assign(axes)) = self else { return Ok(None) };
        let Some(shape) = args[0].matrix_shape() else { return Ok(None) };
        let (rows, cols) = axes.selections(&references(&args[1..]));
        Ok(Some((indexing::resolve(rows, shape.rows, Axis::Rows)?, indexing::resolve(cols, shape.cols, Axis::Cols)?)))
    }

    /// Whether it only passes its matrices on or asks for their shapes, so that they can stay where they are.
    pub(crate) fn takes_handles(&self, args: &[Value]) -> bool {
        match self {
            Self::Primitive(primitive) => primitive.is_size(),
            Self::Index { .. } | Self::Assign(_) => args[0].type_of() == Type::LIST,
            Self::Builtin { builtin, .. } => (builtin.signature.takes_handles)(args),
            Self::Block(_) | Self::Make(_) => false,
        }
    }

    pub fn split(&self, host: &dyn Host, args: &mut [Value]) -> Result<Option<Split>> {
        Ok(match *self {
            Self::Primitive(primitive) => primitive.split(args)?,
            Self::Block(program) => Map::of_block(program, args).map(Split::Map),
            Self::Index { axes, .. } if let Some((head, shape)) = args[0].head().zip(args[0].shape()) => {
                let (rows, cols) = axes.selections(&references(&args[1..]));
                let rows = frame_access::resolve_rows(shape.rows, rows)?;
                Some(Split::Move(Move::FramePart(rows, frame_access::resolve_columns(&head, cols)?)))
            }
            Self::Index { .. } => self.part(args)?.map(|(rows, cols)| Split::of_slice(rows, cols, args)),
            Self::Assign(Axes { rows: ferrodml_ir::Axis::All, .. }) if args[0].type_of() == Type::FRAME => {
                ferrodml_ops::builtins::split_assigning(args)
            }
            Self::Assign(_) => {
                let (Some((rows, cols)), [.., content]) = (self.part(args)?, &*args) else { return Ok(None) };
                let part = Shape::new(rows.len(), cols.len());
                match content.number().map_or(content.matrix_shape(), |_| Some(Shape::new(1, 1))) {
                    Some(shape) if shape == part && part.cells() > 0 => Some(Split::Move(Move::Assign(rows, cols))),
                    _ if args[0].bytes() <= host.pool().budget() => None,
                    _ => bail!(Shape, "cannot assign {} to a {part} part of a matrix", content.describe()),
                }
            }
            Self::Builtin { builtin, rest_names, wanted } => match builtin.signature.split {
                Some(split) => split(&Call::new(builtin, host, args, rest_names, wanted))?,
                None => None,
            },
            Self::Make(maker) => Some(Split::Make(*maker)),
        })
    }

    /// How many of its first arguments it can read as windows of wider matrices.
    fn reads_windows(&self) -> usize {
        match self {
            Self::Block(_)
            | Self::Assign(_)
            | Self::Primitive(Primitive::Product(_) | Primitive::Extent(_) | Primitive::ShapeCode) => usize::MAX,
            Self::Index { .. } | Self::Builtin { builtin: Builtin::Cbind | Builtin::Append, .. } => 1,
            _ => 0,
        }
    }

    /// Runs it on values in memory. An argument that it consumes, to write over it, is left unset.
    pub fn run_here(&self, host: &dyn Host, args: &mut [Value]) -> Result<Results> {
        let pool = host.pool();
        for arg in args.iter_mut().skip(self.reads_windows()) {
            if let Value::Matrix(Matrix::Dense(dense)) = arg {
                dense.pack(pool)?;
            }
        }
        let mut results = self.apply(host, args)?;
        // An operator may give a view back in another shape, which must not keep a large matrix alive for long.
        for result in results.iter_mut().filter(|_| !matches!(self, Self::Index { .. })) {
            if let Value::Matrix(Matrix::Dense(dense)) = result
                && dense.is_small_part()
            {
                *dense = dense.copied(pool)?;
            }
        }
        Ok(results)
    }

    #[inline]
    fn apply(&self, host: &dyn Host, args: &mut [Value]) -> Result<Results> {
        let pool = host.pool();
        match (*self, args) {
            (Self::Primitive(Primitive::Binary(BinaryOp::Add)), args @ [Value::String(_), _]) => {
                match text::joined_in_place(pool, args, "") {
                    Some(joined) => Ok(one(joined)),
                    None => arithmetic::binary(pool, BinaryOp::Add, &args[0], &args[1]).map(one),
                }
            }
            (Self::Primitive(primitive), args) => primitive.run(pool, &references(args)).map(one),
            (Self::Block(program), args) => {
                let finish = |(piece, output): (Piece, &Output)| {
                    let matrix = piece.finish(pool)?;
                    Ok(if let Output::Total(..) = output { matrix.get(0, 0).into() } else { matrix.into() })
                };
                run_block(pool, program, args)?.into_iter().zip(&program.outputs).map(finish).collect()
            }
            (Self::Index { axes, may_view }, args) => {
                let (rows, cols) = axes.selections(&references(&args[1..]));
                indexing::get(pool, &args[0], rows, cols, may_view).map(one)
            }
            (Self::Assign(axes), [target, bounds @ .., content]) => {
                let (rows, cols) = axes.selections(&references(bounds));
                // After a lack of memory the content would be needed again.
                let is_view = matches!(content, Value::Matrix(Matrix::Dense(dense)) if dense.is_view())
                    && target.shape().is_some_and(|shape| pool.can_spare(shape.bytes(None)));
                let content = if is_view { std::mem::take(content) } else { content.clone() };
                indexing::set(pool, std::mem::take(target), rows, cols, content).map(one)
            }
            (Self::Assign(_), _) => unreachable!("an assignment has a target and a content"),
            (Self::Builtin { builtin, rest_names, wanted }, args) => builtin.invoke(host, args, rest_names, wanted),
            (Self::Make(maker), _) => maker.whole(pool).map(one),
        }
    }
}

/// The name that a script uses, for messages.
impl fmt::Display for Work<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(primitive) => write!(f, "`{primitive}`"),
            Self::Block(_) => f.write_str("a fused pass"),
            Self::Index { .. }
            | Self::Builtin {
                builtin: Builtin::Gather | Builtin::Mask | Builtin::Selection | Builtin::ListElement,
                ..
            } => f.write_str("indexing"),
            Self::Assign(_) | Self::Builtin { builtin: Builtin::Scatter | Builtin::WithListElement, .. } => {
                f.write_str("assigning to a part")
            }
            Self::Builtin { builtin, .. } => write!(f, "`{}`", builtin.signature.name),
            Self::Make(Maker::Random(_)) => f.write_str("`rand`"),
            Self::Make(Maker::Filled(..)) => f.write_str("`matrix`"),
            Self::Make(Maker::Sequence(_)) => f.write_str("`seq`"),
        }
    }
}

pub(crate) fn references(values: &[Value]) -> SmallVec<[&Value; 4]> {
    values.iter().collect()
}
