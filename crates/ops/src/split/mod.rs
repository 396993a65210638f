//! How work divides when its rows are in parts: on disk, or in a cluster.
//!
//! An operator reads its arguments and declares one of a few forms. A place runs the forms, and knows no operator.

mod check;
mod kernel;
mod map;

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_frames::Frame;
use ferrodml_frames::transform::Findings;
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::sort::Buckets;
use ferrodml_kernels::{Dense, Matrix, Shape, Share};
pub use kernel::{Kernel, run_block, run_block_on_compressed};
pub use map::{Cut, Map, Yield};

use crate::primitive::Primitive;
use crate::{Builtin, Call, Home, Host, Maker, Opener, Outline, Results, Type, Value, one};

pub enum Split {
    /// Rows give rows, and partial aggregates.
    Map(Map),
    /// A map whose first argument or whose result is a frame. Only the first is cut, and the pieces tell the shape.
    FrameMap(Builtin),
    /// Each part of the one argument goes on from the total of those above it.
    Scan(Running),
    /// A map that leaves out rows. If it leaves out all, the result has `least_rows` of zeros.
    Filter {
        map: Map,
        least_rows: usize,
    },
    /// Other forms, one after another: what one finds out, such as a size or a mean, decides the next.
    Survey {
        builtin: Builtin,
        steps: Steps,
        result_bytes: usize,
    },
    Move(Move),
    /// Each part comes from nothing.
    Make(Maker),
}

/// It gives nothing if a step does.
pub type Steps = fn(&Call, &dyn Parts) -> Result<Option<Results>>;

/// Cells change their part.
pub enum Move {
    Transpose,
    /// These rows and columns of the first argument.
    Slice(Range<usize>, Range<usize>),
    /// The first argument, with the last in these rows and columns. That is a matrix which fits, or one number.
    Assign(Range<usize>, Range<usize>),
    /// The arguments, one below another.
    Stack,
    /// The cells of the first argument, row by row.
    Reshape(Shape),
    /// The rows of the first argument, last first.
    Reverse,
    /// The rows of the first argument, in order.
    Sort(Buckets),
    /// These rows and columns of the first argument, which is a frame.
    FramePart(Range<usize>, Vec<usize>),
    /// The arguments, which are frames with the same names and types, one below another.
    StackFrames,
    /// The rows of the first argument, which is a frame, in the order of this column, and whether that descends.
    SortFrame(usize, bool),
}

/// A place that has matrices in parts. Where it gives nothing, it cannot run the form and has left the arguments alone.
pub trait Parts {
    fn host(&self) -> &dyn Host;

    fn map(&self, map: &Map, args: &mut [Value]) -> Result<Option<Results>>;

    fn scan(&self, running: Running, matrix: &Value) -> Result<Option<Value>>;

    /// The map has one result, of which the outline is a bound.
    fn filter(&self, map: &Map, args: &mut [Value]) -> Result<Option<Value>>;

    fn rearrange(&self, how: Move, args: &[Value]) -> Result<Option<Value>>;

    fn make(&self, maker: &Maker) -> Result<Value>;

    /// Whether a survey may look at single rows, and move them to another part. Sites keep theirs.
    fn shows_rows(&self) -> bool {
        true
    }

    /// Into how many parts it would cut so many rows, if each is to be in memory whole.
    fn part_count(&self, _rows: usize, _bytes: usize) -> usize {
        1
    }

    /// As [`Split::FrameMap`], but it cuts the arguments at these positions, which have equally many rows.
    fn map_frame(&self, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>>;

    /// The names and types of a frame, and what each part of it tells the encoders of `spec`.
    fn survey_frame(&self, frame: &Value, spec: &str) -> Result<Option<FrameSurvey>>;

    /// The matrix or its transpose, which is made where the matrix is.
    fn turned(&self, mut matrix: Value, is_turned: bool) -> Result<Option<Value>> {
        let (pool, is_remote) =
            (self.host().pool(), matches!(&matrix, Value::Held(held) if matches!(held.nearest(), Home::Remote(_))));
        let bytes = matrix.outline().map_or(0, |outline| outline.transposed_if(true).bytes());
        if !is_turned {
            return Ok(Some(matrix));
        }
        if is_remote || bytes > Share::AT_EASE.of(pool.budget()) {
            return self.rearrange(Move::Transpose, &[matrix]);
        }
        Opener::new(pool).open(&mut matrix)?;
        Primitive::Transpose.run(pool, &[&matrix]).map(Some)
    }
}

pub struct FrameSurvey {
    /// It has no rows.
    pub head: Arc<Frame>,
    pub parts: Vec<Vec<Findings>>,
}

/// A note on a matrix whose cells are sure to be at least 1, or NaN. Like the [`Maker`] that is noted on what it made,
/// it can spare a survey.
pub(crate) struct HoldsPositions;

impl Split {
    /// Nothing if the place cannot run it. The split is one of the [`spread`] arguments.
    pub fn run(self, on: &dyn Parts, args: &mut [Value]) -> Result<Option<Results>> {
        if let [Value::List(list)] = args {
            return self.run(on, &mut list.items.clone());
        }
        let result = match self {
            Self::Map(map) => {
                let results = on.map(&map, args)?;
                for (item, result) in results.iter().flatten().enumerate() {
                    if let (Value::Held(held), true) = (result, map.kernel.gives_positions(item)) {
                        held.attach(Arc::new(HoldsPositions));
                    }
                }
                return Ok(results);
            }
            Self::Survey { builtin, steps, .. } => return steps(&Call::new(builtin, on.host(), args, &[], 1), on),
            Self::FrameMap(builtin) => on.map_frame(builtin, args, &[0])?,
            Self::Scan(running) => on.scan(running, &args[0])?,
            Self::Filter { map, least_rows } => match on.filter(&map, args)? {
                Some(kept) if let Some(Shape { rows: 0, cols }) = kept.shape() => {
                    Some(Matrix::zeros(on.host().pool(), Shape::new(least_rows, cols))?.into())
                }
                kept => kept,
            },
            Self::Move(how) => on.rearrange(how, args)?,
            Self::Make(maker) => {
                let made = on.make(&maker)?;
                if let Value::Held(held) = &made {
                    held.attach(Arc::new(maker));
                }
                Some(made)
            }
        };
        Ok(result.map(one))
    }

    /// Of a builtin that takes the rows of a frame one by one, if its first argument is one.
    pub(crate) fn of_frame(call: &Call) -> Result<Option<Self>> {
        Ok((call.args[0].type_of() == Type::FRAME).then_some(Self::FrameMap(call.builtin)))
    }

    /// Of a builtin whose first argument is a frame with cells.
    pub(crate) fn survey_of_frame(call: &Call, steps: Steps) -> Option<Self> {
        let fits = call.args[0].type_of() == Type::FRAME && call.args[0].shape()?.cells() > 0;
        fits.then_some(Self::Survey { builtin: call.builtin, steps, result_bytes: call.args[0].bytes() })
    }

    /// About the memory that the results would take beside the operands, if it all ran there.
    pub fn result_bytes(&self, args: &[Value]) -> usize {
        match self {
            Self::Map(map) | Self::Filter { map, .. } => {
                map.yields.iter().map(|own| own.bytes()).fold(0, usize::saturating_add)
            }
            Self::Scan(_) => args[0].shape().map_or(0, |shape| Outline::dense(shape).bytes()),
            Self::Survey { result_bytes, .. } => *result_bytes,
            Self::FrameMap(_) | Self::Move(Move::Transpose | Move::Stack | Move::Reverse | Move::Sort(_)) => {
                matrices(args).map(Value::bytes).fold(0, usize::saturating_add)
            }
            Self::Move(Move::SortFrame(..)) => args[0].bytes(),
            Self::Move(
                Move::Slice(..) | Move::Assign(..) | Move::Reshape(_) | Move::FramePart(..) | Move::StackFrames,
            ) => 0,
            Self::Make(maker) => maker.outline().bytes(),
        }
    }
}

/// As [`Parts::map_frame`], for a builtin that sites do not run.
pub(crate) fn map_shown_frame(call: &Call, parts: &dyn Parts, cut: &[usize]) -> Result<Option<Results>> {
    Ok(if parts.shows_rows() { parts.map_frame(call.builtin, call.args, cut)?.map(one) } else { None })
}

/// An error of a part about its arguments names the shapes of that part. So where the whole `may_run_instead`, and name
/// the real ones, this gives nothing.
pub fn unless_about_arguments<T>(outcome: Result<T>, may_run_instead: impl FnOnce() -> bool) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Type | ErrorKind::Shape | ErrorKind::Value) => {
            if may_run_instead() {
                Ok(None)
            } else {
                Err(error)
            }
        }
        outcome => outcome.map(Some),
    }
}

pub(crate) fn shape_of(matrix: &Value) -> Shape {
    matrix.shape().expect("it is a matrix")
}

/// A small matrix, wherever it is.
pub(crate) fn dense_of(host: &dyn Host, matrix: Value) -> Result<Dense> {
    Kernel::matrix(&host.fetch(matrix)?)?.to_dense(host.pool())
}

/// The arguments, or the elements of a list that is the only one.
pub fn spread(args: &[Value]) -> &[Value] {
    if let [Value::List(list)] = args { &list.items } else { args }
}

/// The matrices among the [`spread`] arguments.
pub fn matrices(args: &[Value]) -> impl Iterator<Item = &Value> {
    spread(args).iter().filter(|arg| arg.matrix_shape().is_some())
}
