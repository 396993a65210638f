//! The id of each builtin, which leads to its declaration.

use std::ops::Deref;

use super::{HIDDEN, INTERNAL, TOPICS};
use crate::Declaration;

/// A function that is written in Rust. Code names it by this, and only scripts and stored traces by its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[rustfmt::skip]
pub enum Builtin {
    AsInteger, AsDouble, AsLogical, AsScalar, AsMatrix,
    Outer, Replace, Cumsum, Cumprod, Cummin, Cummax, Rowcumsum, Cumsumprod,
    Assert, Time, Eval, EvalList, LoopRange,
    Cdf, Icdf, Pnorm, Qnorm, Pexp, Qexp, Pchisq, Qchisq, Pt, Qt, Pf, Qf,
    Einsum,
    Read, Write,
    Federated, Local, IsPrivate, SuppressRare, CountRefusals,
    Fft, Ifft, FftLinearized, IfftLinearized, Stft,
    Frame, AsFrame, Colnames, Typeof, DetectSchema, ApplySchema, DropInvalidType, DropInvalidLength, ValueSwap,
    Freplicate, Map, Tokenize,
    Merge, CountMerged, GroupBy, Groups, Head, Summary, ParseTime, TimePart, CompareCells,
    Table, Aggregate, Unique, CountDistinct, RowCountDistinct, ColCountDistinct, CountDistinctApprox,
    RowCountDistinctApprox, ColCountDistinctApprox, RowClassMeet,
    Solve, Inv, Det, Cholesky, Lu, Qr, Eigen, Svd, SqrtMatrixJava,
    List, AsList, Remove, ListElement, WithListElement,
    Which, Selection, Mask, Gather, Scatter,
    StopGradient, IsVaried, Item, WithItem, ItemPosition, AddGradients, GradientLike, ValueAndGradient,
    Substr, Nchar, Toupper, Tolower, Trimws, Paste, Grepl, Gsub,
    Matrix, Seq, Diag, LowerTri, UpperTri,
    NearestNeighbors, NeighborsWithin,
    Conv2d, Conv2dBackwardFilter, Conv2dBackwardData, MaxPool, AvgPool, MaxPoolBackward, AvgPoolBackward, BiasAdd,
    BiasMultiply, BatchNorm2d, BatchNorm2dBackward, Lstm, LstmBackward, ShareAmongMaxima, MeanAtMaxima,
    Paramserv, ShuffleRows,
    Print, ToString, Stop, Warning,
    ProductDiagonal,
    Rand, Sample,
    Rev, Roll, Cbind, Rbind, Append,
    Order, OrderFrame, NonzeroCells, RemoveEmpty, Contains,
    Trace, Mean, Moment, Cov, Quantile, Median, InterQuartileMean,
    Compress, Decompress, QuantizeCompress, Lineage, AutoDiff, InterQuantile, Range,
    Tensor,
    Transformencode, Transformapply, Transformdecode, Transformcolmap, GetCategoricalMask, Transformmeta,
    QuantileBins, GrowTree, ApplyTree,
}

/// It does not compile unless each id is declared once.
static DECLARATIONS: [&Declaration; COUNT] = {
    let mut table = [&HIDDEN[0]; COUNT];
    let mut position = 0;
    while let Some(declaration) = nth(position) {
        table[declaration.id as usize] = declaration;
        position += 1;
    }
    assert!(position == COUNT, "there are more ids than declarations, or fewer");
    while position > 0 {
        position -= 1;
        assert!(table[position].id as usize == position, "an id is declared twice");
    }
    table
};

const COUNT: usize = Builtin::ApplyTree as usize + 1;

const fn nth(mut position: usize) -> Option<&'static Declaration> {
    let mut topics = TOPICS;
    while let [(_, declarations), later @ ..] = topics {
        if position < declarations.len() {
            return Some(&declarations[position]);
        }
        (position, topics) = (position - declarations.len(), later);
    }
    let mut internal = INTERNAL;
    while let [declarations, later @ ..] = internal {
        if position < declarations.len() {
            return Some(&declarations[position]);
        }
        (position, internal) = (position - declarations.len(), later);
    }
    if position < HIDDEN.len() { Some(&HIDDEN[position]) } else { None }
}

impl Builtin {
    pub fn declaration(self) -> &'static Declaration {
        DECLARATIONS[self as usize]
    }
}

impl Deref for Builtin {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        self.declaration()
    }
}
