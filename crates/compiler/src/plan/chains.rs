//! The cheapest order of a chain of products, by dynamic programming over shapes and sparsity.

use ferrodml_ops::primitive::Primitive;

use super::graph::{Graph, Kind};
use super::sums::{Factor, avoidable_products, factors, oriented};

const LONGEST_CHAIN: usize = 48;
/// A new order must save enough to repay checking that the factors are finite.
const WORTHWHILE: f64 = 0.75;

pub(super) fn rewrite(graph: &Graph) -> Graph {
    let (avoidable, readers) = (avoidable_products(graph), graph.readers());
    graph.rebuilt(|new, id, ids| {
        let is_inner = avoidable[id] && readers[id].iter().all(|&reader| factors(graph, reader).is_some());
        let mut links = Vec::new();
        let written_cost = unfold(graph, &avoidable, factors(graph, id).filter(|_| !is_inner)?, &mut links);
        let kinds: Vec<_> =
            links.iter().map(|&(link, transposed)| graph[link].kind.transposed_if(transposed)).collect();
        let orders = Orders::of(&kinds);
        if orders.best[0][links.len() - 1].cost >= WORTHWHILE * written_cost {
            return None;
        }
        new.fired("chain-order");
        let links: Vec<_> = links.into_iter().map(|(link, transposed)| (ids[link], transposed)).collect();
        links.iter().for_each(|&(link, _)| new.require(link));
        Some(orders.build(new, &links, 0, links.len() - 1).0)
    })
}

/// Collects the factors of a product from left to right, and gives the cost of multiplying them as written.
fn unfold(graph: &Graph, avoidable: &[bool], pair: [Factor; 2], links: &mut Vec<Factor>) -> f64 {
    let mut total = cost(pair.map(|(id, transposed)| graph[id].kind.transposed_if(transposed)));
    for (id, transposed) in pair {
        match factors(graph, id).filter(|_| avoidable[id] && links.len() < LONGEST_CHAIN) {
            Some(inner) => total += unfold(graph, avoidable, oriented(inner, transposed), links),
            None => links.push((id, transposed)),
        }
    }
    total
}

/// Multiplications, and cells read and written.
fn cost([left, right]: [Kind; 2]) -> f64 {
    const SPARSE_SLOWDOWN: f64 = 8.0;
    let cols = right.shape().map_or(0, |shape| shape.cols) as f64;
    let slowdown = if left.is_sparse() || right.is_sparse() { SPARSE_SLOWDOWN } else { 1.0 };
    let traffic = left.stored() + right.stored() + left.times(right).map_or(0.0, Kind::stored);
    slowdown * left.stored() * right.density() * cols + 4.0 * traffic
}

#[derive(Clone, Copy)]
struct Order {
    cost: f64,
    kind: Kind,
    /// The last link of the left part.
    split: usize,
}

/// The best order of the links from the first index to the second.
struct Orders {
    best: Vec<Vec<Order>>,
}

impl Orders {
    fn of(kinds: &[Kind]) -> Self {
        let count = kinds.len();
        let mut best: Vec<_> = kinds.iter().map(|&kind| vec![Order { cost: 0.0, kind, split: 0 }; count]).collect();
        for (first, last) in (1..count).flat_map(|length| (0..count - length).map(move |first| (first, first + length)))
        {
            let orders = (first..last).map(|split| {
                let (left, right) = (best[first][split], best[split + 1][last]);
                let kind = left.kind.times(right.kind).expect("neighbours in a chain fit");
                Order { cost: left.cost + right.cost + cost([left.kind, right.kind]), kind, split }
            });
            best[first][last] = orders.min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("two links have an order");
        }
        Self { best }
    }

    fn build(&self, graph: &mut Graph, links: &[Factor], first: usize, last: usize) -> Factor {
        if first == last {
            return links[first];
        }
        let split = self.best[first][last].split;
        let (left, right) = (self.build(graph, links, first, split), self.build(graph, links, split + 1, last));
        (graph.primitive(Primitive::Product([left.1, right.1]), &[left.0, right.0]), false)
    }
}
