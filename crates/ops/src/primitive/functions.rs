//! The builtins that are primitives, or compositions of them.

use std::sync::LazyLock;

use ferrodml_kernels::aggregate::Aggregate::{self, IndexMax, IndexMin, Max, Mean, Min, Product, Sum, Variance};
use ferrodml_kernels::aggregate::Over::{self, All, Columns, Rows};
use ferrodml_kernels::{BinaryOp, Cellwise, UnaryOp};

use super::{Extent, Primitive};
use crate::{Param, Signature, Type};

#[derive(Clone, Copy)]
pub struct Function {
    pub signature: Signature,
    pub form: Form,
}

/// What the compiler makes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain(Primitive),
    /// The aggregate of one argument, or the operator across several.
    Extreme(Aggregate, BinaryOp),
    /// The aggregate, or with weights the builtin of the same name.
    Mean,
    /// That of the columns of a matrix, or with more arguments the builtin of the same name.
    Covariance,
    /// The root of the variance.
    Deviation(Over),
    /// With or without a base.
    Logarithm,
    /// The comparison that a literal names.
    Predicate,
    /// A question about a variable, not a value.
    Exists,
    /// A question about the type of a value.
    Is(Type),
    /// Its first argument is lowered to a region.
    Gradient,
}

impl Form {
    pub(super) fn lowers_to(self, primitive: Primitive) -> bool {
        match self {
            Self::Plain(own) => own == primitive,
            Self::Extreme(aggregate, _) => primitive == Primitive::Aggregate(aggregate, All),
            Self::Mean => primitive == Primitive::Aggregate(Mean, All),
            _ => false,
        }
    }
}

impl Function {
    const fn new(name: &'static str, params: &'static [Param], form: Form, doc: &'static str) -> Self {
        Self { signature: Signature::new(name, params, doc), form }
    }

    const fn also(self, aliases: &'static [&'static str]) -> Self {
        Self { signature: self.signature.also(aliases), ..self }
    }

    /// The heading of the manual that it stands under.
    pub fn topic(&self) -> &'static str {
        match self.form {
            Form::Plain(Primitive::Aggregate(..)) | Form::Extreme(..) | Form::Mean | Form::Deviation(_) => "Aggregates",
            Form::Plain(Primitive::Transpose | Primitive::Extent(_)) => "Reshaping",
            Form::Exists | Form::Is(_) => "Control",
            Form::Covariance => "Statistics",
            Form::Gradient => "Gradients",
            Form::Plain(_) | Form::Logarithm | Form::Predicate => "Cell by cell",
        }
    }
}

const X: &[Param] = &[Param::required("X")];
const A_B: &[Param] = &[Param::required("a"), Param::required("b")];
const THREE: &[Param] = &[Param::required("a"), Param::required("b"), Param::required("c")];
const X_AND_MORE: &[Param] = &[Param::required("X"), Param::rest()];

fn cellwise<Loop, Recipe>(declared: &Cellwise<Loop, Recipe>, primitive: Primitive) -> Option<Function> {
    let params = if primitive.arity() == 1 { X } else { A_B };
    Some(Function::new(declared.names[0], params, Form::Plain(primitive), declared.doc?).also(&declared.names[1..]))
}

const fn aggregate(name: &'static str, aggregate: Aggregate, over: Over, doc: &'static str) -> Function {
    Function::new(name, X, Form::Plain(Primitive::Aggregate(aggregate, over)), doc)
}

const fn extent(name: &'static str, extent: Extent, doc: &'static str) -> Function {
    Function::new(name, X, Form::Plain(Primitive::Extent(extent)), doc)
}

pub static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let unary = UnaryOp::ALL.map(|op| cellwise(op.declaration(), Primitive::Unary(op)));
    let binary = BinaryOp::ALL.map(|op| cellwise(op.declaration(), Primitive::Binary(op)));
    unary.into_iter().chain(binary).flatten().chain(OTHERS.iter().copied()).collect()
});

/// Only the library and the rules for `grad` may call these.
pub const INTERNAL: &[Function] = &[
    Function::new("term", A_B, Form::Plain(Primitive::Binary(BinaryOp::Term)), ""),
    Function::new("shape_code", X, Form::Plain(Primitive::ShapeCode), ""),
    Function::new("broadcast", A_B, Form::Plain(Primitive::Broadcast), ""),
    Function::new("unbroadcast", THREE, Form::Plain(Primitive::Unbroadcast), ""),
    Function::new("is_list", X, Form::Is(Type::LIST), ""),
    Function::new("is_matrix", X, Form::Is(Type::MATRIX), ""),
];

#[rustfmt::skip]
const OTHERS: &[Function] = &[
    Function::new("log", &[Param::required("X"), Param::optional("base")], Form::Logarithm,
        "The logarithm of each cell, natural or to the base. 0 gives -Infinity and a negative cell NaN."),
    Function::new("atan2", &[Param::required("y"), Param::required("x")], Form::Plain(Primitive::Binary(BinaryOp::Atan2)),
        "The angle of the point (x, y), above -pi and up to pi, cell by cell."),
    Function::new("ifelse", &[Param::required("test"), Param::required("yes"), Param::required("no")],
        Form::Plain(Primitive::Select),
        "`yes` where `test` is not zero, else `no`. Any of them may be a scalar; the matrices must have one shape. \
        All three are evaluated."),
    Function::new("ppred", &[Param::required("a"), Param::required("b"), Param::required("op")], Form::Predicate,
        "The comparison `a op b`, where op is a literal such as \">=\". Write the operator instead."),
    Function::new("min", X_AND_MORE, Form::Extreme(Min, BinaryOp::Min),
        "The smallest cell of one matrix, or cell by cell the smallest of several arguments. NaN wins.").also(&["pmin"]),
    Function::new("max", X_AND_MORE, Form::Extreme(Max, BinaryOp::Max),
        "The largest cell of one matrix, or cell by cell the largest of several arguments. NaN wins.").also(&["pmax"]),
    aggregate("sum", Sum, All, "The sum of all cells, compensated for rounding."),
    aggregate("prod", Product, All, "The product of all cells."),
    Function::new("mean", &[Param::required("X"), Param::optional("weights")], Form::Mean,
        "The mean of all cells, or the weighted mean of a column.").also(&["avg"]),
    aggregate("var", Variance, All, "The variance of all cells, with a divisor of one less than their number."),
    Function::new("cov", &[Param::required("x"), Param::optional("y"), Param::optional("w")], Form::Covariance,
        "The covariance of two columns, or for `x` alone the matrix of the covariances of its columns. The divisor is \
        the number of rows, or the sum of the weights `w`, less 1. So weights count rows, and must add up to more than \
        1. A single row gives 0."),
    Function::new("sd", X, Form::Deviation(All), "The standard deviation of all cells: the root of `var`."),
    aggregate("rowSums", Sum, Rows, "The sum of each row, as a column."),
    aggregate("rowMeans", Mean, Rows, "The mean of each row, as a column."),
    aggregate("rowMins", Min, Rows, "The smallest cell of each row, as a column."),
    aggregate("rowMaxs", Max, Rows, "The largest cell of each row, as a column."),
    aggregate("rowProds", Product, Rows, "The product of each row, as a column."),
    aggregate("rowVars", Variance, Rows, "The variance of each row, as a column."),
    Function::new("rowSds", X, Form::Deviation(Rows), "The standard deviation of each row, as a column."),
    aggregate("rowIndexMin", IndexMin, Rows, "The column of each row's smallest cell. Of ties the last wins. \
        NaN is left out, and a row of nothing else gives NaN."),
    aggregate("rowIndexMax", IndexMax, Rows, "The column of each row's largest cell. Of ties the last wins. \
        NaN is left out, and a row of nothing else gives NaN."),
    aggregate("colSums", Sum, Columns, "The sum of each column, as a row."),
    aggregate("colMeans", Mean, Columns, "The mean of each column, as a row."),
    aggregate("colMins", Min, Columns, "The smallest cell of each column, as a row."),
    aggregate("colMaxs", Max, Columns, "The largest cell of each column, as a row."),
    aggregate("colProds", Product, Columns, "The product of each column, as a row."),
    aggregate("colVars", Variance, Columns, "The variance of each column, as a row."),
    Function::new("colSds", X, Form::Deviation(Columns), "The standard deviation of each column, as a row."),
    Function::new("t", X, Form::Plain(Primitive::Transpose), "The transpose. A product uses it without forming it."),
    extent("nrow", Extent::Rows, "The number of rows of a matrix or frame, or the length of a list."),
    extent("ncol", Extent::Cols, "The number of columns of a matrix or frame."),
    extent("length", Extent::Cells, "The number of cells of a matrix or frame, or of elements of a list."),
    Function::new("exists", &[Param::required("variable")], Form::Exists,
        "Whether the variable is set at this point. Its name may be bare or a string literal."),
    Function {
        signature: Signature::new("grad", &[Param::required("expression"), Param::rest()],
            "The value of an expression that gives a number, and its derivative by each variable that follows it, as in \
            `[value, dW, db] = grad(loss(X, y, W, b), W, b)`. A derivative has the form of its variable: a double, a \
            matrix, or a list with the same names. The expression is evaluated once. Comparisons, rounding, positions \
            and draws are constants, and tied extremes share a gradient equally.")
            .returning(&["value", "..."]),
        form: Form::Gradient,
    },
];
