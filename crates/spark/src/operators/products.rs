//! Matrix products, by the one of three ways that the sizes allow.

use ferrodml_kernels::{Result, Shape, aggregate};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Maker, Opener, Results, Value, one};
use ferrodml_runtime::Work;
use ferrodml_runtime::rowwise::{Cut, Pass};

use super::Dispatch;
use crate::graph::{Node, Stream};
use crate::matrix::{Blocks, Resident};
use crate::program::Op;

/// About the non-zeros of a product of this shape, if it is sparse.
pub(super) fn nonzeros(transposed: [bool; 2], shape: Shape, factors: &[Value]) -> Option<usize> {
    let left = factors[0].shape()?;
    let inner = if transposed[0] { left.rows } else { left.cols };
    let count = |factor: &Value| factor.sparse_nonzeros().or(factor.shape().map(Shape::cells)).unwrap_or(0) as f64;
    Some((count(&factors[0]) * count(&factors[1]) / inner as f64) as usize).filter(|&count| shape.suits_sparse(count))
}

impl Dispatch<'_> {
    pub(super) fn product(&self, transposed: [bool; 2], shape: Shape, args: &mut [Value]) -> Result<Option<Results>> {
        let [left, right] = transposed;
        let nonzeros = nonzeros(transposed, shape, args);
        self.check_size(shape, nonzeros)?;
        let is_small = shape.bytes(None) <= self.session.side_bytes().min(self.session.budget / 4);
        let is_tall = !left && args[0].bytes().max(shape.bytes(None)) >= args[1].bytes();
        let [a, b] = [0, 1].map(|side| std::mem::take(&mut args[side]));
        let (transposed, mut factors) = match is_small && !(is_tall && self.fits_as_side(&b)) {
            // A sum over the rows that the factors share.
            true => ([true, false], [self.turned(a, !left)?, self.turned(b, right)?]),
            // Each block of rows times a side input.
            false if self.fits_as_side(&b) => ([false, right], [self.turned(a, left)?, b]),
            false => ([false, false], [self.turned(a, left)?, self.turned(b, right)?]),
        };
        let work = Work::Primitive(Primitive::Product(transposed));
        if let Some(pass) = Pass::of(&work, &factors)?.filter(|pass| !pass.cuts.contains(&Cut::Columns))
            && let Some(results) = self.pass(work, pass, &mut factors)?
        {
            return Ok(Some(results));
        }
        let [a, b] = factors;
        let factors = [self.turned(a, transposed[0])?, self.turned(b, transposed[1])?];
        self.publish(self.multiply_large(&factors, shape, nonzeros)?).map(|product| Some(one(product)))
    }

    /// `diag` or `trace` of a square product, which the optimizer has kept from being formed.
    pub(super) fn diagonal(&self, args: &[Value], [left, right]: [bool; 2], is_trace: bool) -> Result<Value> {
        let (of_columns, [a, b]) = (left && !right, [0, 1].map(|side| args[side].clone()));
        let factors = if of_columns { [a, b] } else { [self.turned(a, left)?, self.turned(b, !right)?] };
        let layout = self.layout_for(&[&factors[0], &factors[1]], 0);
        let inputs = factors.iter().map(|factor| Ok(self.blocks_in(factor, &layout)?.output)).collect::<Result<_>>()?;
        let mut node = Node::map(&layout, Op::Diagonal { of_columns }, inputs);
        if !of_columns && !is_trace {
            return self.publish(Blocks::of(node, 1, None));
        }
        if !of_columns {
            let ones = Op::Make(Maker::Filled(Shape::new(layout.rows(), 1), 1.0));
            let inputs = vec![node.output(0), Node::map(&layout, ones, Vec::new()).output(0)];
            node = Node::map(&layout, Op::Diagonal { of_columns: true }, inputs);
        }
        let bytes = factors[0].shape().map_or(0, |shape| Shape::new(shape.cols, 1).bytes(None));
        let sums = self.session.aggregate(self.pool, &node, &[0], bytes, &self.watch())?.remove(0).finish(self.pool)?;
        Ok(if is_trace { aggregate::sum(sums.stored()).into() } else { sums.into() })
    }

    /// Each block of rows meets all blocks of the right factor, one after another.
    fn multiply_large(&self, [a, b]: &[Value; 2], shape: Shape, nonzeros: Option<usize>) -> Result<Blocks> {
        let layout = self.layout_for(&[a], shape.bytes(nonzeros));
        let (a, b) = (self.blocks_in(a, &layout)?, self.blocks(b)?);
        self.session.cache(self.pool, &b.output.node, &self.watch())?;
        let all = Stream::Blocks(b.output.node, vec![0..b.layout.count(); layout.count()]);
        let node = Node::new(&layout, Op::Product((*b.layout).clone(), b.output.item), vec![a.output], vec![all]);
        Ok(Blocks::of(node, shape.cols, nonzeros))
    }

    /// The matrix, or its transpose, which is made where the matrix is.
    fn turned(&self, mut value: Value, is_turned: bool) -> Result<Value> {
        if !is_turned {
            return Ok(value);
        }
        let bytes = value.shape().map_or(0, |shape| shape.transposed().bytes(value.sparse_nonzeros()));
        if Resident::of_remote(&value).is_some() || bytes > self.session.budget / 4 {
            return self.publish(self.transpose(&self.blocks(&value)?));
        }
        Opener::new(self.pool).open(&mut value)?;
        Primitive::Transpose.run(self.pool, &[&value])
    }
}
