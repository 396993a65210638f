//! Matrix products by cuBLAS and cuSPARSE.
//!
//! The libraries give NaN for zero times NaN or an infinity, where DML gives nothing. A kernel after each product
//! computes its NaN cells again by that rule, so the host need not wait to look for them.

use ferrodml_kernels::Shape;
use ferrodml_kernels::product::result_shape;
use ferrodml_ops::Outline;
use ferrodml_ops::Value;

use super::layout::transpose;
use super::{Job, may_be_dense};
use crate::cuda::{Csr, Factor, Gemm};
use crate::fault::Outcome;
use crate::fusion::{self, Fold};
use crate::kernels::{Unit, words};
use crate::memory::Cells;
use crate::operand::Operand;
use crate::placement::Effort;
use crate::session::Session;

/// What a sparse multiply-add costs beside a dense one, since it gathers its operand.
const SPARSE_FLOPS: f64 = 8.0;

/// Nothing for a product that the CPU would keep sparse.
pub fn effort(left: Outline, right: Outline) -> Option<Effort> {
    let shape = result_shape(left.shape, right.shape).ok()?;
    let (nonzeros, reach, other) = match (left.nonzeros, right.nonzeros) {
        (None, None) => (None, 0, right),
        (Some(nonzeros), _) => (Some(nonzeros), shape.cols, right),
        (None, Some(nonzeros)) => (Some(nonzeros), shape.rows, left),
    };
    let terms = nonzeros.map(|nonzeros| nonzeros.saturating_mul(reach));
    let result = Outline { shape, nonzeros: terms.map(|terms| terms.max(other.shape.cells())) };
    (nonzeros != Some(0) && may_be_dense(other) && may_be_dense(result)).then(|| {
        let flops =
            2.0 * terms.map_or(shape.cells() as f64 * left.shape.cols as f64, |terms| SPARSE_FLOPS * terms as f64);
        let operands =
            Effort { bytes: left.bytes() as f64 + right.bytes() as f64, flops, launches: 1, ..Effort::default() };
        operands + Effort::moving(0, shape.cells())
    })
}

/// `t(A) %*% t(B)`, the one product that a block program cannot hold.
pub fn of_transposes(args: &[Value]) -> Option<Job> {
    let effort = effort(args[0].outline()?.transposed_if(true), args[1].outline()?.transposed_if(true))?;
    Some(Job::making(effort, |session, operands| multiply(session, [&operands[0], &operands[1]], [true, true])))
}

pub fn multiply(session: &Session, [left, right]: [&Operand; 2], transposed: [bool; 2]) -> Outcome<Cells> {
    let oriented = |operand: &Operand, transposed| {
        let cells = session.dense(operand)?;
        if transposed { transpose(session, &cells) } else { Ok(cells) }
    };
    if left.is_sparse() {
        sparse_times_dense(session, left, transposed[0], &oriented(right, transposed[1])?)
    } else if right.is_sparse() {
        // `A %*% S` is `t(t(S) %*% t(A))`.
        transpose(session, &sparse_times_dense(session, right, !transposed[1], &oriented(left, !transposed[0])?)?)
    } else {
        dense_times_dense(session, [&session.dense(left)?, &session.dense(right)?], transposed)
    }
}

fn sparse_times_dense(session: &Session, left: &Operand, transposed: bool, right: &Cells) -> Outcome<Cells> {
    let (library, left) = (session.device.sparse()?, session.sparse(left, transposed)?);
    let (Csr { shape, offsets, columns, values, .. }, cols) = (left.csr, right.shape.cols);
    // Cleared, since cuSPARSE does not promise to leave the old cells unread when it scales them by zero.
    let out = session.zeros(Shape::new(shape.rows, cols))?;
    for product in library.products(left.csr, right.address(), cols, out.address()) {
        let product = product?;
        let workspace = session.scratch(product.workspace_bytes()?.div_ceil(size_of::<f64>()))?;
        product.run(workspace.address())?;
    }
    let arguments = words![offsets, columns, values, right, shape.rows, cols, out];
    session.launch(Unit::Matrices, c"mend_sparse_product", out.shape.cells(), &arguments).map(|()| out)
}

fn dense_times_dense(
    session: &Session,
    [a, b]: [&Cells; 2],
    [a_transposed, b_transposed]: [bool; 2],
) -> Outcome<Cells> {
    let Shape { rows, cols: terms } = if a_transposed { a.shape.transposed() } else { a.shape };
    let cols = if b_transposed { b.shape.rows } else { b.shape.cols };
    // The cells from one row or column of the result to the next in each factor, and from one term to the next.
    let (a_row, a_term) = if a_transposed { (1, a.shape.cols) } else { (a.shape.cols, 1) };
    let (b_col, b_term) = if b_transposed { (b.shape.cols, 1) } else { (1, b.shape.cols) };

    let shape = Shape::new(rows, cols);
    let run = terms_per_part(shape, terms);
    let parts = terms.div_ceil(run);
    let partials = session.allocate(Shape::new(parts * rows, cols))?;
    let mend = || {
        let arguments = words![a, a_row, a_term, b, b_col, b_term, rows, cols, terms, run, parts, partials];
        session.launch(Unit::Matrices, c"mend_product", partials.shape.cells(), &arguments)
    };
    // As on the CPU, a matrix times its transpose is symmetric to the last bit.
    let is_symmetric = a_transposed != b_transposed && (a.address(), a.shape) == (b.address(), b.shape);
    let mirror = |square: &Cells| session.launch(Unit::Matrices, c"mirror", shape.cells(), &words![square, rows]);
    // One triangle is half the arithmetic, but cuBLAS has no batches of those.
    if is_symmetric && parts == 1 {
        session.device.blas().gram(a.address(), a.shape, a_transposed, partials.address())?;
        // The other triangle holds leftovers until it is mirrored, which must not be taken for NaN to mend.
        mirror(&partials)?;
        return mend().map(|()| partials);
    }
    // The runs of full length, and then what is left.
    for (first, count, terms) in [(0, terms / run, run), (terms / run, 1, terms % run)] {
        let factor = |cells: &Cells, transposed, term: usize| Factor {
            address: cells.address_of(first * run * term),
            width: cells.shape.cols,
            transposed,
            stride: run * term,
        };
        let (left, right) = (factor(a, a_transposed, a_term), factor(b, b_transposed, b_term));
        let out = partials.address_of(first * shape.cells());
        if terms > 0 {
            session.device.blas().multiply(Gemm { left, right, rows, cols, terms, count, out, adds: false })?;
        }
    }
    mend()?;

    let out =
        if parts == 1 { partials } else { fusion::finish(session, Fold::PlainSum, &partials, parts, shape, 1.0)? };
    if is_symmetric {
        mirror(&out)?;
    }
    Ok(out)
}

/// A small result of many terms, such as `t(X) %*% Y` for tall factors, has too few tiles to fill a device. It is
/// computed as a batch of products over runs of terms, which are then added in order.
fn terms_per_part(shape: Shape, terms: usize) -> usize {
    const TILE: usize = 64;
    const ENOUGH_TILES: usize = 512;
    const LEAST_TERMS: usize = 512;
    let tiles = shape.rows.div_ceil(TILE).saturating_mul(shape.cols.div_ceil(TILE));
    match (ENOUGH_TILES / tiles).min(terms / LEAST_TERMS) {
        0 | 1 => terms,
        // A multiple of the tile keeps each part as aligned as the first.
        parts => terms.div_ceil(parts).next_multiple_of(TILE),
    }
}
