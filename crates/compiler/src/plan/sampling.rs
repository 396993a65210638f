//! Computing an expression over a product only where a sparse matrix that scales it is not zero, as in
//! `X * log(U %*% t(V))`.
//!
//! The skipped cells are `0 * E` or `0 / E`, which may be NaN. So the plan works out bounds of E from those of the
//! factors, and requires that they prove these cells to be 0.

use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use rustc_hash::FxHashMap;

use super::chain::factors;
use super::graph::{Args, Graph, Kind, Task, VertexId};

const DENSEST: f64 = 0.25;

pub(super) fn rewrite(graph: &Graph) -> Graph {
    let over_product = over_product(graph);
    let rewritten = graph.rebuilt(|new, id, ids| {
        let Task::Primitive(Primitive::Binary(op @ (BinaryOp::Multiply | BinaryOp::Term | BinaryOp::Divide))) =
            graph[id].task
        else {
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
        let side = (0..if op == BinaryOp::Divide { 1 } else { 2 }).find(scales)?;
        let (pattern, entries, bounds) = (ids[args[side]], FxHashMap::default(), FxHashMap::default());
        let mut sampler = Sampler { graph, over_product: &over_product, ids, pattern, entries, bounds };
        if op != BinaryOp::Term {
            let zero = new.add(Task::Int(0), &[], Kind::Scalar);
            let operands = [new.bounds(zero), sampler.bounds(new, args[1 - side])];
            let skipped = new.add(Task::BoundsOf(Primitive::Binary(op)), &operands, Kind::Bounds);
            new.add(Task::RequireFinite, &[skipped], Kind::Scalar);
        }
        new.fired("sampled-product");
        let entries: Args = args.iter().map(|&arg| sampler.entries(new, arg)).collect();
        let entries = new.primitive(Primitive::Binary(op), &entries);
        Some(new.add(Task::Scatter, &[sampler.pattern, entries], graph[args[side]].kind))
    });
    // If something else needs the whole product anyway, sampling only adds work.
    let product_cells = |graph: &Graph| {
        graph.ids().filter(|&id| factors(graph, id).is_some()).map(|id| graph[id].kind.cells() as f64).sum::<f64>()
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
    ids: &'a [VertexId],
    /// In the new graph.
    pattern: VertexId,
    entries: FxHashMap<VertexId, VertexId>,
    bounds: FxHashMap<VertexId, VertexId>,
}

impl Sampler<'_> {
    /// The cells of an old vertex at the pattern's positions.
    fn entries(&mut self, new: &mut Graph, id: VertexId) -> VertexId {
        let vertex = &self.graph[id];
        let entries = match vertex.task {
            _ if let Some(&done) = self.entries.get(&id) => done,
            _ if vertex.kind == Kind::Scalar => self.ids[id],
            _ if let Some([u, v]) = self.sampled_factors(new, id) => {
                new.add(Task::Sample, &[self.pattern, u, v], Kind::Entries)
            }
            Task::Primitive(primitive) if self.is_sampled(new, id) => {
                let args: Args = vertex.args.iter().map(|&arg| self.entries(new, arg)).collect();
                new.primitive(primitive, &args)
            }
            _ => new.add(Task::Gather, &[self.pattern, self.ids[id]], Kind::Entries),
        };
        *self.entries.entry(id).or_insert(entries)
    }

    /// The bounds of all the cells of an old vertex.
    fn bounds(&mut self, new: &mut Graph, id: VertexId) -> VertexId {
        let vertex = &self.graph[id];
        let bounds = match vertex.task {
            _ if let Some(&done) = self.bounds.get(&id) => done,
            _ if let Some(factors) = self.sampled_factors(new, id) => {
                new.add(Task::BoundsOfProduct, &factors, Kind::Bounds)
            }
            Task::Primitive(primitive) if self.is_sampled(new, id) => {
                let args: Args = vertex.args.iter().map(|&arg| self.bounds(new, arg)).collect();
                new.add(Task::BoundsOf(primitive), &args, Kind::Bounds)
            }
            _ => new.bounds(self.ids[id]),
        };
        *self.bounds.entry(id).or_insert(bounds)
    }

    fn is_sampled(&self, new: &Graph, id: VertexId) -> bool {
        self.over_product[id] && self.graph[id].kind.shape() == new[self.pattern].kind.shape()
    }

    /// `u` and `v`, if an old vertex is a sampled `u %*% t(v)`.
    fn sampled_factors(&self, new: &mut Graph, id: VertexId) -> Option<[VertexId; 2]> {
        let [left, right] = factors(self.graph, id).filter(|_| self.is_sampled(new, id))?;
        Some([new.transposed_if(left.1, self.ids[left.0]), new.transposed_if(!right.1, self.ids[right.0])])
    }
}
