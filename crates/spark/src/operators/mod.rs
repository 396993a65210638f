//! The operators that run on Spark, as they turn work into nodes.

mod dispatch;
mod passes;
mod products;
mod rearranging;
mod tables;

use std::ops::Range;

pub use dispatch::Dispatch;
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::{Result, Shape, product, reshape};
use ferrodml_ops::builtins::PRODUCT_DIAGONAL;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Maker, Results, Value, one};
use ferrodml_runtime::Work;
use ferrodml_runtime::rowwise::{Pass, Yield};

use crate::graph::Node;
use crate::matrix::Blocks;
use crate::program::Op;

/// Work that Spark can do. Unless it is a pass, its operands and its result have cells.
pub enum Operator {
    Make(Maker),
    Pass(Pass),
    Product([bool; 2], Shape),
    Diagonal { transposed: [bool; 2], is_trace: bool },
    Transpose,
    Slice(Range<usize>, Range<usize>),
    Assign(Range<usize>, Range<usize>),
    Stack,
    Reshape(Shape),
    Table(tables::Table),
    Scan(Running),
    RemoveEmpty { leaves_a_row: bool },
    Show,
}

/// The matrices among the arguments, and in a list that is the only one.
pub fn matrices(args: &[Value]) -> impl Iterator<Item = &Value> {
    spread(args).iter().filter(|arg| arg.matrix_shape().is_some())
}

fn spread(args: &[Value]) -> &[Value] {
    if let [Value::List(list)] = args { &list.items } else { args }
}

impl Operator {
    /// An error is the one that the work itself would give.
    pub fn of(work: &Work, args: &[Value]) -> Result<Option<Self>> {
        let shapes: Vec<_> = args.iter().map(Value::matrix_shape).collect();
        let has_cells = shapes.iter().flatten().all(|shape| shape.cells() > 0);
        Ok(match (*work, &shapes[..]) {
            (Work::Make(maker), _) => (maker.shape().checked()?.cells() > 0).then_some(Self::Make(*maker)),
            (Work::Primitive(Primitive::Product(transposed)), &[Some(a), Some(b)]) if has_cells => {
                let oriented = |shape: Shape, transposed| if transposed { shape.transposed() } else { shape };
                let shape = product::result_shape(oriented(a, transposed[0]), oriented(b, transposed[1]))?;
                Some(Self::Product(transposed, shape))
            }
            (Work::Primitive(Primitive::Product(_)), _) => None,
            _ if let Some(pass) = Pass::of(work, args)? => Some(Self::Pass(pass)),
            _ if work.is_builtin("rbind") => {
                let shapes: Option<Vec<_>> = spread(args).iter().map(Value::matrix_shape).collect();
                let shape = shapes.filter(|all| all.len() > 1).map(|all| reshape::stacked_shape(&all)).transpose()?;
                shape.filter(|shape| shape.cells() > 0).map(|_| Self::Stack)
            }
            (_, [None, ..] | []) => None,
            _ if !has_cells => None,
            (Work::Primitive(Primitive::Transpose), _) => Some(Self::Transpose),
            (Work::Index { .. }, _) => work
                .part(args)?
                .filter(|(rows, cols)| !rows.is_empty() && !cols.is_empty())
                .map(|(rows, cols)| Self::Slice(rows, cols)),
            (Work::Assign(_), [.., content]) => work.part(args)?.and_then(|(rows, cols)| {
                let part = Shape::new(rows.len(), cols.len());
                let is_cell = part.cells() == 1 && args[args.len() - 1].number().is_some();
                (is_cell || *content == Some(part)).then_some(Self::Assign(rows, cols))
            }),
            (Work::Builtin { builtin, .. }, &[Some(shape), ..]) => {
                Self::of_builtin(builtin.signature.name, shape, args)
            }
            _ => None,
        })
    }

    fn of_builtin(name: &str, shape: Shape, args: &[Value]) -> Option<Self> {
        let size = |value: &Value| usize::try_from(value.whole_number()?).ok();
        let flag = |value: &Value| value.number().map(|number| number != 0.0);
        match (name, args) {
            ("cumsum", _) => Some(Self::Scan(Running::Sum)),
            ("cummin", _) => Some(Self::Scan(Running::Min)),
            ("cummax", _) => Some(Self::Scan(Running::Max)),
            ("table", _) => tables::Table::of(args).map(Self::Table),
            ("matrix", [_, rows, cols, by_row]) => {
                let new = Shape::new(size(rows)?, size(cols)?).checked().ok()?;
                (flag(by_row)? && new.cells() == shape.cells()).then_some(Self::Reshape(new))
            }
            ("removeEmpty", [_, Value::String(margin), marks, leaves_a_row]) if &**margin == "rows" => {
                let fits = matches!(marks, Value::Unset) || marks.matrix_shape() == Some(Shape::new(shape.rows, 1));
                fits.then_some(Self::RemoveEmpty { leaves_a_row: flag(leaves_a_row)? })
            }
            (_, [_, other, left, right, is_trace]) if name == PRODUCT_DIAGONAL.signature.name => {
                let transposed = [flag(left)?, flag(right)?];
                let alike = if transposed[0] == transposed[1] { shape.transposed() } else { shape };
                (other.matrix_shape()? == alike).then_some(Self::Diagonal { transposed, is_trace: flag(is_trace)? })
            }
            ("toString" | "print", _) => Some(Self::Show),
            _ => None,
        }
    }

    /// Whether it costs less than sending its operands would, however large they are.
    pub fn is_slight(&self) -> bool {
        matches!(self, Self::Slice(..) | Self::Assign(..) | Self::Reshape(_) | Self::Show)
    }

    /// About the memory that it would take on the driver, beside its operands.
    pub fn result_bytes(&self, args: &[Value]) -> usize {
        let operands = matrices(args).map(Value::bytes).fold(0, usize::saturating_add);
        match self {
            Self::Make(maker) => maker.shape().bytes(maker.sparse_nonzeros()),
            Self::Pass(pass) => {
                // The operator of an `outer` that makes a one-hot encoding.
                let is_equality = |arg: &Value| matches!(arg, Value::String(text) if &**text == "==");
                let may_be_sparse = args.iter().any(|arg| arg.sparse_nonzeros().is_some() || is_equality(arg));
                let bytes = |kind: &Yield| match *kind {
                    Yield::Rows { cols, is_dense: false } if may_be_sparse => {
                        Shape::new(pass.rows, cols).bytes(None).min(operands)
                    }
                    Yield::Rows { cols, .. } => Shape::new(pass.rows, cols).bytes(None),
                    Yield::Matrix(shape) => shape.bytes(None),
                    Yield::Scalar => 0,
                };
                pass.yields.iter().map(bytes).fold(0, usize::saturating_add)
            }
            Self::Product(transposed, shape) => shape.bytes(products::nonzeros(*transposed, *shape, args)),
            Self::Scan(_) => args[0].shape().map_or(0, |shape| shape.bytes(None)),
            Self::Transpose | Self::Stack | Self::Table(_) | Self::RemoveEmpty { .. } => operands,
            Self::Slice(..) | Self::Assign(..) | Self::Reshape(_) | Self::Diagonal { .. } | Self::Show => 0,
        }
    }

    /// Nothing if it turns out that the work cannot be distributed, and then `args` are as they were.
    pub fn run(self, on: &Dispatch, args: &mut [Value]) -> Result<Option<Results>> {
        let blocks = match self {
            Self::Pass(pass) => return on.pass(on.request.work, pass, args),
            Self::Product(transposed, shape) => return on.product(transposed, shape, args),
            Self::Table(table) => return on.table(table, args).map(|table| Some(one(table))),
            Self::RemoveEmpty { leaves_a_row } => {
                return on.remove_empty(args, leaves_a_row).map(|kept| Some(one(kept)));
            }
            Self::Diagonal { transposed, is_trace } => {
                return on.diagonal(args, transposed, is_trace).map(|own| Some(one(own)));
            }
            Self::Show => return on.show(args),
            Self::Make(maker) => Some(make(on, maker)?),
            Self::Transpose => Some(on.transpose(&on.blocks(&args[0])?)),
            Self::Slice(rows, cols) => Some(on.slice(&args[0], rows, cols)?),
            Self::Assign(rows, cols) => Some(on.assign(&args[0], [rows.start, cols.start], &args[args.len() - 1])?),
            Self::Stack => Some(on.stack(spread(args))?),
            Self::Reshape(shape) => on.reshape(&args[0], shape)?,
            Self::Scan(running) => on.scan(&args[0], running)?,
        };
        blocks.map(|blocks| on.publish(blocks).map(one)).transpose()
    }
}

fn make(on: &Dispatch, maker: Maker) -> Result<Blocks> {
    if let Maker::Random(recipe) = maker {
        recipe.check()?;
    }
    let (shape, nonzeros) = (maker.shape(), maker.sparse_nonzeros());
    on.check_size(shape, nonzeros)?;
    let layout = on.session.layout(shape.rows, shape.bytes(nonzeros));
    Ok(Blocks::of(Node::map(&layout, Op::Make(maker), Vec::new()), shape.cols, nonzeros))
}
