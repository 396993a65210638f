//! Computing an expression over a product only where a sparse matrix that scales it is not zero, as in
//! `X * log(U %*% t(V))`.
//!
//! The language allows this for `*`. For `X / E` the skipped cells are `0 / E`, which is 0 only if E is neither zero
//! nor NaN, so the plan requires a lower bound of E to be positive.

use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::{BinaryOp, UnaryOp};
use ferrodml_ops::primitive::Primitive;
use rustc_hash::FxHashMap;

use super::graph::{Args, Graph, Kind, Task};
use super::sums::factors;

const DENSEST: f64 = 0.25;

pub(super) fn rewrite(graph: &Graph) -> Graph {
    let over_product = over_product(graph);
    let rewritten = graph.rebuilt(|new, id, ids| {
        let Task::Primitive(Primitive::Binary(op @ (BinaryOp::Multiply | BinaryOp::Divide))) = graph[id].task else {
            return None;
        };
        let (args, shape) = (&graph[id].args, graph[id].kind.shape());
        let scales = |side: &usize| {
            let (pattern, other) = (graph[args[*side]].kind, args[1 - side]);
            pattern.is_sparse()
                && pattern.density() <= DENSEST
                && pattern.shape() == shape
                && over_product[other]
                && graph[other].kind.shape() == shape
        };
        let side = (0..if op == BinaryOp::Multiply { 2 } else { 1 }).find(scales)?;
        let mut sampler =
            Sampler { graph, over_product: &over_product, ids, pattern: ids[args[side]], done: FxHashMap::default() };
        if op == BinaryOp::Divide {
            sampler.require_positive(new, args[1])?;
        }
        new.fired("sampled-product");
        let entries: Args = args.iter().map(|&arg| sampler.entries(new, arg)).collect();
        let entries = new.primitive(Primitive::Binary(op), &entries);
        Some(new.add(Task::Scatter, &[sampler.pattern, entries], graph[args[side]].kind))
    });
    // If something else needs the whole product anyway, sampling only adds work.
    let product_cells = |graph: &Graph| {
        (0..graph.vertices.len())
            .filter(|&id| factors(graph, id).is_some())
            .map(|id| graph[id].kind.cells() as f64)
            .sum::<f64>()
    };
    if product_cells(&rewritten) < product_cells(graph) { rewritten } else { graph.clone() }
}

/// The vertices that are a product of factors that are dense or cheap to make so, or cell-wise over one of their own shape.
fn over_product(graph: &Graph) -> Vec<bool> {
    let mut found: Vec<bool> = Vec::new();
    for vertex in &graph.vertices {
        found.push(match vertex.task {
            Task::Primitive(Primitive::Product(_)) => {
                let is_thin = |kind: Kind| kind.cells() <= vertex.kind.cells() / 4;
                vertex.args.iter().all(|&arg| graph[arg].kind.is_dense() || is_thin(graph[arg].kind))
            }
            Task::Primitive(Primitive::Unary(_) | Primitive::Binary(_)) => {
                vertex.args.iter().any(|&arg| found[arg] && graph[arg].kind.shape() == vertex.kind.shape())
            }
            _ => false,
        });
    }
    found
}

struct Sampler<'a> {
    graph: &'a Graph,
    over_product: &'a [bool],
    ids: &'a [usize],
    /// In the new graph.
    pattern: usize,
    done: FxHashMap<usize, usize>,
}

impl Sampler<'_> {
    /// The cells of an old vertex at the pattern's positions.
    fn entries(&mut self, new: &mut Graph, id: usize) -> usize {
        let vertex = &self.graph[id];
        let is_whole = self.over_product[id] && vertex.kind.shape() == new[self.pattern].kind.shape();
        let entries = match (vertex.task, factors(self.graph, id)) {
            _ if let Some(&done) = self.done.get(&id) => done,
            _ if vertex.kind == Kind::Scalar => self.ids[id],
            (_, Some([left, right])) if is_whole => {
                let (u, v) =
                    (new.transposed_if(left.1, self.ids[left.0]), new.transposed_if(!right.1, self.ids[right.0]));
                new.add(Task::Sample, &[self.pattern, u, v], Kind::Entries)
            }
            (Task::Primitive(primitive), _) if is_whole => {
                let args: Args = vertex.args.iter().map(|&arg| self.entries(new, arg)).collect();
                new.primitive(primitive, &args)
            }
            _ => new.add(Task::Gather, &[self.pattern, self.ids[id]], Kind::Entries),
        };
        *self.done.entry(id).or_insert(entries)
    }

    fn require_positive(&self, new: &mut Graph, id: usize) -> Option<()> {
        let mut factor_minima = Vec::new();
        let bound = self.lower_bound(new, id, &mut factor_minima, 8)?;
        let zero = new.add(Task::Int(0), &[], Kind::Scalar);
        for (op, value) in
            factor_minima.into_iter().map(|least| (BinaryOp::GreaterEqual, least)).chain([(BinaryOp::Greater, bound)])
        {
            let holds = new.primitive(Primitive::Binary(op), &[value, zero]);
            new.require(holds);
        }
        Some(())
    }

    /// A scalar that no cell is below, or NaN, provided that none of `factor_minima` is negative.
    fn lower_bound(&self, new: &mut Graph, id: usize, factor_minima: &mut Vec<usize>, depth: usize) -> Option<usize> {
        let vertex = &self.graph[id];
        let least = |new: &mut Graph, id: usize| {
            new.primitive(Primitive::Aggregate(Aggregate::Min, Over::All), &[self.ids[id]])
        };
        let (primitive, args): (_, Args) = match vertex.task {
            _ if vertex.kind == Kind::Scalar => return Some(self.ids[id]),
            _ if !self.over_product[id] => return Some(least(new, id)),
            Task::Primitive(Primitive::Product(_))
                if vertex.args.iter().all(|&arg| self.graph[arg].kind.cells() > 0) =>
            {
                let minima: Args = vertex.args.iter().map(|&arg| least(new, arg)).collect();
                factor_minima.extend(minima.iter().copied());
                (Primitive::Binary(BinaryOp::Multiply), minima)
            }
            // These rise with each operand.
            Task::Primitive(
                primitive @ (Primitive::Binary(BinaryOp::Add | BinaryOp::Max) | Primitive::Unary(UnaryOp::Sqrt)),
            ) => {
                let depth = depth.checked_sub(1)?;
                (
                    primitive,
                    vertex
                        .args
                        .iter()
                        .map(|&arg| self.lower_bound(new, arg, factor_minima, depth))
                        .collect::<Option<_>>()?,
                )
            }
            _ => return None,
        };
        Some(new.primitive(primitive, &args))
    }
}
