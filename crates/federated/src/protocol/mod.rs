//! What a coordinator and a worker say to each other. Both must be one build, so none of it is a stored format.
//!
//! The worker starts with its [`greeting`] and its [`Terms`], and the coordinator answers with its own greeting. From
//! then on each [`Request`] gets one [`Reply`].

mod frames;

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_frames::transform::Findings;
use ferrodml_io::{DataType, Privacy};
use ferrodml_kernels::aggregate::Summary;
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::group::GroupSummary;
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_ops::split::Kernel;
use ferrodml_ops::{Builtin, List, Value};
pub use frames::{Tables, decode_head, decode_tables, encode, read_body, read_length, write_frame};
use serde::{Deserialize, Serialize};

/// How often a worker shows that it is still at work, and a coordinator frees what it no longer needs.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_millis(250);
/// The longest that an idle coordinator is silent.
pub const IDLE_BEAT: std::time::Duration = std::time::Duration::from_secs(30);
pub const LONGEST_GREETING: usize = 4096;

pub fn greeting() -> String {
    format!("ferrodml {} ({})", env!("CARGO_PKG_VERSION"), ferrodml_build_id::BUILD_ID)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// The bytes of the longest request.
    pub longest_request: usize,
    pub least_rows: usize,
}

/// A matrix or frame that a worker keeps for one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableId(pub u64);

/// The position of a matrix or frame among those that follow the head of a message.
pub type Attached = usize;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub freed: Vec<TableId>,
    pub commands: Vec<Command<Attached>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command<T = Value> {
    pub action: Action,
    pub operands: Vec<Operand<T>>,
}

/// The worker keeps each result of rows, and sends the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Read {
        path: String,
        data_type: DataType,
        shape: Shape,
    },
    Keep,
    Fetch,
    /// The rows of its operands are those from `top` on of the whole.
    Map {
        kernel: Kernel,
        top: usize,
    },
    FrameMap(Builtin),
    FrameColumns(Vec<usize>),
    /// The findings for a transform spec.
    Survey(String),
    /// The carry of a scan over the operand.
    Total(Running),
    /// The second operand is the carry from above.
    Scan(Running),
    /// To so many columns.
    Reshape(usize),
    Reverse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operand<T = Value> {
    Kept(TableId, Range<usize>),
    /// The coordinator's rows that go with those of the site.
    Rows(T),
    /// As `Rows`, where so many are all this one.
    Repeated(T, usize),
    Whole(T),
    Scalar(Scalar),
    List(Vec<Scalar>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scalar {
    Unset,
    Int(i64),
    Double(f64),
    Bool(bool),
    String(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// For each command, unless one has failed. Then the worker keeps no result of any.
    pub answers: Result<Vec<Vec<Answer<Attached>>>>,
    pub warnings: Vec<String>,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer<T = Value> {
    Kept(Kept<T>),
    Cells(T),
    Summary(Summary),
    Groups(GroupSummary),
    Findings(Vec<Findings>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept<T = Value> {
    pub id: TableId,
    pub shape: Shape,
    /// Of a sparse matrix that is public.
    pub nonzeros: Option<usize>,
    pub privacy: Privacy,
    /// Of a frame: the names and types of its columns, with no rows.
    pub head: Option<T>,
    /// The most rows that one command should take, for the sake of the worker's memory.
    pub most_rows: usize,
}

impl<T> Command<T> {
    pub fn map_tables<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Command<U>> {
        let operand = |operand| {
            Ok(match operand {
                Operand::Kept(id, rows) => Operand::Kept(id, rows),
                Operand::Rows(table) => Operand::Rows(convert(table)?),
                Operand::Repeated(row, count) => Operand::Repeated(convert(row)?, count),
                Operand::Whole(table) => Operand::Whole(convert(table)?),
                Operand::Scalar(scalar) => Operand::Scalar(scalar),
                Operand::List(items) => Operand::List(items),
            })
        };
        Ok(Command { action: self.action, operands: self.operands.into_iter().map(operand).collect::<Result<_>>()? })
    }
}

impl<T> Answer<T> {
    pub fn map_tables<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Answer<U>> {
        Ok(match self {
            Self::Kept(Kept { id, shape, nonzeros, privacy, head, most_rows }) => {
                Answer::Kept(Kept { id, shape, nonzeros, privacy, head: head.map(convert).transpose()?, most_rows })
            }
            Self::Cells(table) => Answer::Cells(convert(table)?),
            Self::Summary(summary) => Answer::Summary(summary),
            Self::Groups(summary) => Answer::Groups(summary),
            Self::Findings(findings) => Answer::Findings(findings),
        })
    }
}

impl Operand {
    /// For a value in memory that every site needs whole.
    pub fn whole(value: Value) -> Result<Self> {
        Ok(match &value {
            Value::Matrix(_) | Value::Frame(_) => Self::Whole(value),
            Value::List(list) => Self::List(list.items.iter().map(Scalar::of).collect::<Result<_>>()?),
            scalar => Self::Scalar(Scalar::of(scalar)?),
        })
    }
}

impl Scalar {
    fn of(value: &Value) -> Result<Self> {
        Ok(match value {
            Value::Unset => Self::Unset,
            Value::Int(int) => Self::Int(*int),
            Value::Double(double) => Self::Double(*double),
            Value::Bool(truth) => Self::Bool(*truth),
            Value::String(text) => Self::String(text.to_string()),
            other => bail!(Type, "{} cannot be sent to a site", other.describe()),
        })
    }

    pub fn into_value(self) -> Value {
        match self {
            Self::Unset => Value::Unset,
            Self::Int(int) => int.into(),
            Self::Double(double) => double.into(),
            Self::Bool(truth) => truth.into(),
            Self::String(text) => text.into(),
        }
    }

    pub fn into_list(items: Vec<Self>) -> Value {
        List::unnamed(items.into_iter().map(Self::into_value).collect()).into()
    }
}

/// Whether it can be [`Operand::Repeated`].
pub fn has_equal_rows(matrix: &Matrix) -> bool {
    let is_same = |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits());
    (1..matrix.rows()).all(|row| match matrix {
        Matrix::Dense(dense) => is_same(dense.row(0), dense.row(row)),
        Matrix::Sparse(sparse) => sparse.row(0).0 == sparse.row(row).0 && is_same(sparse.row(0).1, sparse.row(row).1),
    })
}
