//! Moving cells about: transposes, slices, assignments, `rbind`, reshaping and dropping rows.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_kernels::sort::Buckets;
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_ops::{Outline, Value};

use super::Dispatch;
use super::dispatch::scatter;
use crate::graph::{Node, Stream};
use crate::layout::{Layout, overlap};
use crate::matrix::Blocks;
use crate::program::{Op, Route};
use crate::session::LEAST_BLOCK_BYTES;

impl Dispatch<'_> {
    pub(super) fn transpose(&self, blocks: &Blocks) -> Blocks {
        let shape = blocks.shape().transposed();
        let layout = self.session.layout(shape.rows, shape.bytes(blocks.nonzeros));
        let node = Node::shuffled(&layout, Op::Assemble(shape.cols), scatter(blocks, &layout, Route::Transposed));
        Blocks::of(node, shape.cols, blocks.nonzeros)
    }

    pub(super) fn reverse(&self, blocks: Blocks) -> Blocks {
        let order = || (0..blocks.layout.count()).rev();
        let layout = Layout::of_heights(order().map(|index| blocks.layout.block(index).len())).into();
        let stream = Stream::Blocks(blocks.output.node.clone(), order().map(|index| index..index + 1).collect());
        Blocks::of(
            Node::new(&layout, Op::Reverse(blocks.output.item), Vec::new(), vec![stream]),
            blocks.cols,
            blocks.nonzeros,
        )
    }

    /// Each bucket becomes a block.
    pub(super) fn sort(&self, blocks: Blocks, buckets: Buckets) -> Result<Value> {
        let tasks = Layout::of_tasks(buckets.count()).into();
        let shares = Node::map(&blocks.layout, Op::Distribute(buckets.clone()), vec![blocks.output]);
        self.kept_rows(Node::shuffled(&tasks, Op::Sort(buckets, blocks.cols), shares))
    }

    /// The rows stay in their blocks, unless they are few enough for one.
    pub(super) fn slice(&self, value: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Blocks> {
        let blocks = self.blocks(value)?;
        if blocks.output.node.is_held() {
            // A job on the slice would cache only some of the blocks.
            self.session.cache(self.pool, &blocks.output.node, &self.watch())?;
        }
        let (shape, covering) = (Shape::new(rows.len(), cols.len()), blocks.layout.covering(&rows));
        let (nonzeros, skipped) = (blocks.nonzeros_in(shape), rows.start - blocks.layout.block(covering.start).start);
        let is_few = self.session.settings.block_rows.is_none() && shape.bytes(nonzeros) <= LEAST_BLOCK_BYTES;
        let (layout, ranges) = if is_few && covering.len() <= 2 {
            (Layout::of_heights([rows.len()]), vec![covering])
        } else {
            let heights = covering.clone().map(|index| overlap(&blocks.layout.block(index), &rows).len());
            (Layout::of_heights(heights), covering.map(|index| index..index + 1).collect())
        };
        let op = Op::Window { items: vec![blocks.output.item], skipped, cols };
        let node = Node::new(&layout.into(), op, Vec::new(), vec![Stream::Blocks(blocks.output.node, ranges)]);
        Ok(Blocks::of(node, shape.cols, nonzeros))
    }

    /// The target keeps its layout. `content` is a number, or a matrix that fits in at `corner`.
    pub(super) fn assign(&self, target: &Value, corner: [usize; 2], content: &Value) -> Result<Blocks> {
        let content = &content.number().map_or_else(|| content.clone(), |cell| Matrix::one_cell(cell).into());
        let target = self.blocks(target)?;
        let (mut args, mut streams) = (vec![target.output.clone()], Vec::new());
        if self.resident(content).is_none() && content.bytes() <= LEAST_BLOCK_BYTES && self.fits_as_side(content) {
            args.push(self.side(content)?);
        } else {
            streams.push(Stream::Shuffled(scatter(&self.blocks(content)?, &target.layout, Route::At(corner))));
        }
        let nonzeros = target.nonzeros.map(|count| count.saturating_add(stored_cells(content)));
        Ok(Blocks::of(Node::new(&target.layout, Op::Patch(corner), args, streams), target.cols, nonzeros))
    }

    /// `rbind` moves nothing, until it has piled up many small blocks.
    pub(super) fn stack(&self, values: &[Value]) -> Result<Blocks> {
        let values: Vec<_> = values.iter().filter(|value| value.shape().is_some_and(|shape| shape.rows > 0)).collect();
        let parts = values.iter().map(|value| self.blocks(value)).collect::<Result<Vec<_>>>()?;
        let (layout, streams) =
            one_below_another(parts.iter().map(|part| (part.output.node.clone(), part.layout.clone())).collect());
        let (items, cols) = (parts.iter().map(|part| part.output.item).collect(), parts[0].cols);
        let node = Node::new(&layout.into(), Op::Window { items, skipped: 0, cols: 0..cols }, Vec::new(), streams);
        Ok(self.balanced(Blocks::of(node, cols, Some(values.into_iter().map(stored_cells).sum()))))
    }

    fn balanced(&self, blocks: Blocks) -> Blocks {
        let suitable = self.session.layout(blocks.layout.rows(), blocks.bytes());
        if blocks.layout.count() > 4 * suitable.count() + 8 { self.realign(&blocks, &suitable) } else { blocks }
    }

    /// The blocks of `node`, of which [`Self::describe`] has told, without the empty ones. Nothing if all are.
    pub fn described(&self, node: Arc<Node>, descriptions: &[[usize; 4]]) -> Option<Blocks> {
        let filled = || descriptions.iter().enumerate().filter(|(_, [rows, ..])| *rows > 0);
        let (_, &[_, cols, ..]) = filled().next()?;
        let layout = Arc::new(Layout::of_heights(filled().map(|(_, &[rows, ..])| rows)));
        let nonzeros = filled().map(|(_, &[_, _, count, _])| count).sum();
        let nonzeros = filled().any(|(_, &[.., is_sparse])| is_sparse == 1).then_some(nonzeros);
        let node = if layout.count() == descriptions.len() {
            node
        } else {
            let stream = Stream::Blocks(node, filled().map(|(index, _)| index..index + 1).collect());
            Node::new(&layout, Op::Window { items: vec![0], skipped: 0, cols: 0..cols }, Vec::new(), vec![stream])
        };
        Some(self.balanced(Blocks { output: node.output(0), layout, cols, nonzeros }))
    }

    /// The result of a filter.
    pub(super) fn kept_rows(&self, node: Arc<Node>) -> Result<Value> {
        let descriptions = self.describe(&node)?;
        match self.described(node, &descriptions) {
            Some(blocks) => self.publish(blocks),
            None => Ok(Matrix::zeros(self.pool, Shape::new(0, descriptions[0][1]))?.into()),
        }
    }

    /// Nothing for a sparse matrix whose blocks would not be whole rows.
    pub(super) fn reshape(&self, value: &Value, shape: Shape) -> Result<Option<Blocks>> {
        let in_place = |blocks: Blocks, cols| {
            let layout = blocks.layout.reshaped(blocks.cols, cols)?.into();
            Some(Blocks::of(Node::map(&layout, Op::Reshape(cols), vec![blocks.output]), cols, blocks.nonzeros))
        };
        self.check_size(Outline { shape, nonzeros: value.sparse_nonzeros() })?;
        let blocks = self.blocks(value)?;
        let by_cells = || {
            let column = in_place(blocks.clone(), 1).filter(|_| blocks.nonzeros.is_none())?;
            let target = self.session.layout(shape.rows, blocks.bytes()).reshaped(shape.cols, 1)?;
            in_place(self.realign(&column, &target.into()), shape.cols)
        };
        Ok(in_place(blocks.clone(), shape.cols).or_else(by_cells))
    }
}

fn stored_cells(matrix: &Value) -> usize {
    matrix.sparse_nonzeros().or(matrix.shape().map(Shape::cells)).unwrap_or(0)
}

/// The layout of the blocks of all these nodes, and a stream for each node, which is empty but for its own blocks.
/// Each comes with the layout of its result, which for a filter is not the node's.
pub(super) fn one_below_another(nodes: Vec<(Arc<Node>, Arc<Layout>)>) -> (Layout, Vec<Stream>) {
    let layout = Layout::of_heights(nodes.iter().flat_map(|(_, layout)| layout.blocks()).map(|rows| rows.len()));
    let (mut streams, mut first) = (Vec::new(), 0);
    for (node, blocks) in nodes {
        let own = first..first + blocks.count();
        let range = |index| if own.contains(&index) { index - own.start..index - own.start + 1 } else { 0..0 };
        streams.push(Stream::Blocks(node, (0..layout.count()).map(range).collect()));
        first = own.end;
    }
    (layout, streams)
}
