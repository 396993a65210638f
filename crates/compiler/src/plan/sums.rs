//! Sums of a product from sums of its factors: `rowSums(A %*% B)` is `A %*% rowSums(B)`, and so on.
//!
//! This and the reordering of chains distribute a product over a sum, which holds only for finite cells: with
//! `A = (1, -1)'` and `B = Inf`, the sum is NaN one way and 0 the other. So the plan requires finite factors.

use ferrodml_kernels::BinaryOp;
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_ops::primitive::Primitive;

use super::graph::{Graph, Kind, Task};

/// Products that share factors could unfold without bound.
const MOST_VERTICES: usize = 1000;

pub(super) fn rewrite(graph: &Graph) -> Graph {
    let avoidable = avoidable_products(graph);
    graph.rebuilt(|new, id, ids| {
        let Task::Primitive(Primitive::Aggregate(kind @ (Aggregate::Sum | Aggregate::Mean), over)) = graph[id].task
        else {
            return None;
        };
        let product = graph[id].args[0];
        let ([left, right], shape) =
            (factors(graph, product).filter(|_| avoidable[product])?, graph[product].kind.shape()?);
        let (left_kind, right_kind) = (graph[left.0].kind, graph[right.0].kind);
        let (work, pass) =
            (left_kind.stored() * right_kind.density() * shape.cols as f64, left_kind.stored() + right_kind.stored());
        if work <= 4.0 * pass || shape.cells() == 0 {
            return None;
        }
        new.fired("sum-of-product");
        let sums = Summer { graph, avoidable: &avoidable, ids }.sums(new, (product, false), over != Over::Columns);
        let sums = match over {
            Over::All => new.primitive(Primitive::Aggregate(Aggregate::Sum, Over::All), &[sums]),
            _ => new.transposed_if(over == Over::Columns, sums),
        };
        let count = shape.cells() / graph[id].kind.cells().max(1);
        Some(if kind == Aggregate::Mean {
            let count = new.add(Task::Int(count), &[], Kind::Scalar);
            new.primitive(Primitive::Binary(BinaryOp::Divide), &[sums, count])
        } else {
            sums
        })
    })
}

/// A vertex, and whether it is taken transposed.
pub(super) type Factor = (usize, bool);

pub(super) fn factors(graph: &Graph, id: usize) -> Option<[Factor; 2]> {
    let Task::Primitive(Primitive::Product(transposed)) = graph[id].task else { return None };
    Some([0, 1].map(|side| (graph[id].args[side], transposed[side])))
}

/// The factors of a product that is itself perhaps transposed.
pub(super) fn oriented([left, right]: [Factor; 2], transposed: bool) -> [Factor; 2] {
    if transposed { [(right.0, !right.1), (left.0, !left.1)] } else { [left, right] }
}

/// The products that only sums and other products read: one of them, or several if the product dwarfs its factors.
pub(super) fn avoidable_products(graph: &Graph) -> Vec<bool> {
    let absorbs = |&reader: &usize| {
        matches!(
            graph[reader].task,
            Task::Primitive(Primitive::Product(_) | Primitive::Aggregate(Aggregate::Sum | Aggregate::Mean, _))
        )
    };
    let is_avoidable = |(id, readers): (usize, &smallvec::SmallVec<_>)| {
        let dwarfs = |factors: [Factor; 2]| {
            graph[id].kind.stored() > 4.0 * factors.map(|(factor, _)| graph[factor].kind.stored()).iter().sum::<f64>()
        };
        factors(graph, id).is_some_and(|factors| readers.len() == 1 || dwarfs(factors))
            && !graph.outputs.contains(&id)
            && readers.iter().all(absorbs)
    };
    graph.readers().iter().enumerate().map(is_avoidable).collect()
}

struct Summer<'a> {
    graph: &'a Graph,
    avoidable: &'a [bool],
    ids: &'a [usize],
}

impl Summer<'_> {
    /// The sums of the rows of a factor, or else of its columns, as a column.
    fn sums(&self, new: &mut Graph, (id, transposed): Factor, of_rows: bool) -> usize {
        let transposed = transposed == of_rows;
        let Some(factors) = factors(self.graph, id).filter(|_| self.avoidable[id]) else {
            new.require(self.ids[id]);
            let sums = new.primitive(
                Primitive::Aggregate(Aggregate::Sum, if transposed { Over::Columns } else { Over::Rows }),
                &[self.ids[id]],
            );
            return new.transposed_if(transposed, sums);
        };
        let [left, right] = oriented(factors, transposed);
        let column = self.sums(new, right, true);
        self.times(new, left, column)
    }

    /// A factor times a column, from right to left.
    fn times(&self, new: &mut Graph, (id, transposed): Factor, column: usize) -> usize {
        if let Some(factors) =
            factors(self.graph, id).filter(|_| self.avoidable[id] && new.vertices.len() < MOST_VERTICES)
        {
            let [left, right] = oriented(factors, transposed);
            let column = self.times(new, right, column);
            return self.times(new, left, column);
        }
        new.require(self.ids[id]);
        new.primitive(Primitive::Product([transposed, false]), &[self.ids[id], column])
    }
}
