//! Cell-wise operators on a run of rows: one vector loop for each operator and kind of operand.

use crate::scalar::Vector;
use crate::simd::vectorized;
use crate::{BinaryOp, UnaryOp, vector_math};

/// One operand of a tile of whole rows.
#[derive(Clone, Copy, Debug)]
pub enum Tile<'a> {
    Cells(&'a [f64]),
    Scalar(f64),
    /// A column: one value for each row.
    PerRow(&'a [f64]),
    /// A row: one value for each column.
    PerColumn(&'a [f64]),
}

impl Tile<'_> {
    #[inline(always)]
    fn at(self, cell: usize, width: usize) -> f64 {
        match self {
            Self::Cells(cells) => cells[cell],
            Self::Scalar(value) => value,
            Self::PerRow(column) => column[cell / width],
            Self::PerColumn(row) => row[cell % width],
        }
    }
}

pub fn unary(op: UnaryOp, cells: &[f64], out: &mut [f64]) {
    match op.declaration().vector {
        Vector::Own(own) => own(cells, out),
        _ => simple_unary(op, cells, out),
    }
}

vectorized! {
    fn simple_unary(op: UnaryOp, cells: &[f64], out: &mut [f64]) {
        if !op.inlined(#[inline(always)] |op| unary_loop(op, cells, out)) {
            unary_loop(op, cells, out)
        }
    }
}

#[inline(always)]
fn unary_loop(op: UnaryOp, cells: &[f64], out: &mut [f64]) {
    for (out, &x) in out.iter_mut().zip(cells) {
        *out = op.apply(x);
    }
}

/// `out` holds whole rows of `width` cells.
pub fn binary(op: BinaryOp, a: Tile, b: Tile, width: usize, out: &mut [f64]) {
    match op.declaration().vector {
        _ if out.is_empty() => {}
        Vector::Own(own) => own(a, b, width, out),
        _ => simple_binary(op, a, b, width, out),
    }
}

pub(crate) fn power(base: Tile, exponent: Tile, width: usize, out: &mut [f64]) {
    match (base, exponent) {
        (Tile::Cells(_), Tile::Scalar(2.0)) => simple_binary(BinaryOp::Multiply, base, base, width, out),
        (Tile::Cells(base), Tile::Scalar(exponent)) => vector_math::pow_scalar(base, exponent, out),
        (Tile::Cells(base), Tile::Cells(exponents)) => vector_math::pow(base, exponents, out),
        (Tile::Scalar(base), Tile::Cells(exponents)) => vector_math::powers_of(base, exponents, out),
        _ => repeated_power(base, exponent, width, out),
    }
}

/// Powers whose base or exponent is a row or a column.
fn repeated_power(base: Tile, exponent: Tile, width: usize, out: &mut [f64]) {
    const RUN: usize = 64;
    for (out, first) in out.chunks_mut(RUN).zip((0..).step_by(RUN)) {
        let last = first + out.len() - 1;
        let cells = |tile: Tile| -> [f64; RUN] { std::array::from_fn(|at| tile.at(last.min(first + at), width)) };
        vector_math::pow(&cells(base)[..out.len()], &cells(exponent)[..out.len()], out);
    }
}

vectorized! {
    fn simple_binary(op: BinaryOp, a: Tile, b: Tile, width: usize, out: &mut [f64]) {
        if !op.inlined(#[inline(always)] |op| binary_loops(op, a, b, width, out)) {
            cell_by_cell(op, a, b, width, out)
        }
        if op == BinaryOp::Remainder && out.iter().fold(false, |found, cell| found | cell.is_nan()) {
            cell_by_cell(op, a, b, width, out);
        }
    }
}

#[inline(always)]
fn binary_loops(op: BinaryOp, a: Tile, b: Tile, width: usize, out: &mut [f64]) {
    match (a, b) {
        (Tile::Cells(a), Tile::Cells(b)) => with_cells(op, a, b, out),
        (Tile::Cells(a), Tile::Scalar(b)) => with_right_scalar(op, a, b, out),
        (Tile::Scalar(a), Tile::Cells(b)) => with_left_scalar(op, a, b, out),
        (Tile::Cells(a), Tile::PerRow(column)) => {
            for ((out, a), &b) in out.chunks_exact_mut(width).zip(a.chunks_exact(width)).zip(column) {
                with_right_scalar(op, a, b, out);
            }
        }
        (Tile::Cells(a), Tile::PerColumn(row)) => {
            for (out, a) in out.chunks_exact_mut(width).zip(a.chunks_exact(width)) {
                with_cells(op, a, row, out);
            }
        }
        (Tile::PerRow(column), Tile::Cells(b)) => {
            for ((out, b), &a) in out.chunks_exact_mut(width).zip(b.chunks_exact(width)).zip(column) {
                with_left_scalar(op, a, b, out);
            }
        }
        (Tile::PerColumn(row), Tile::Cells(b)) => {
            for (out, b) in out.chunks_exact_mut(width).zip(b.chunks_exact(width)) {
                with_cells(op, row, b, out);
            }
        }
        (Tile::PerRow(column), Tile::PerColumn(row)) => {
            for (out, &a) in out.chunks_exact_mut(width).zip(column) {
                with_left_scalar(op, a, row, out);
            }
        }
        _ => cell_by_cell(op, a, b, width, out),
    }
}

#[inline(always)]
fn with_cells(op: BinaryOp, a: &[f64], b: &[f64], out: &mut [f64]) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = op.apply_in_lane(a, b);
    }
}

#[inline(always)]
fn with_right_scalar(op: BinaryOp, a: &[f64], b: f64, out: &mut [f64]) {
    for (out, &a) in out.iter_mut().zip(a) {
        *out = op.apply_in_lane(a, b);
    }
}

#[inline(always)]
fn with_left_scalar(op: BinaryOp, a: f64, b: &[f64], out: &mut [f64]) {
    for (out, &b) in out.iter_mut().zip(b) {
        *out = op.apply_in_lane(a, b);
    }
}

#[inline(never)]
fn cell_by_cell(op: BinaryOp, a: Tile, b: Tile, width: usize, out: &mut [f64]) {
    for (cell, out) in out.iter_mut().enumerate() {
        *out = op.apply(a.at(cell, width), b.at(cell, width));
    }
}

vectorized! {
    /// `yes` where `test` is not zero, and `no` elsewhere.
    pub fn select(test: Tile, yes: Tile, no: Tile, width: usize, out: &mut [f64]) {
        let pick = |test: f64, yes: f64, no: f64| if test != 0.0 { yes } else { no };
        match (test, yes, no) {
            (Tile::Cells(test), Tile::Cells(yes), Tile::Cells(no)) => {
                for (((out, &test), &yes), &no) in out.iter_mut().zip(test).zip(yes).zip(no) {
                    *out = pick(test, yes, no);
                }
            }
            (Tile::Cells(test), Tile::Cells(yes), Tile::Scalar(no)) => {
                for ((out, &test), &yes) in out.iter_mut().zip(test).zip(yes) {
                    *out = pick(test, yes, no);
                }
            }
            (Tile::Cells(test), Tile::Scalar(yes), Tile::Cells(no)) => {
                for ((out, &test), &no) in out.iter_mut().zip(test).zip(no) {
                    *out = pick(test, yes, no);
                }
            }
            _ => {
                for (cell, out) in out.iter_mut().enumerate() {
                    *out = pick(test.at(cell, width), yes.at(cell, width), no.at(cell, width));
                }
            }
        }
    }
}
