//! Products of which only a part or a summary is used. Each use gets a product of its own, right before it, so that
//! the whole need not be formed: slices and diagonals are rewritten here, and sums and chains by the planner.

use ferrodml_ir::{Axes, Axis, Node, Op, Region, ValueId};
use ferrodml_kernels::aggregate::Aggregate;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Effects};
use rustc_hash::FxHashMap;

use super::Context;
use super::editor::Editor;
use crate::analysis::is_compact_product;

/// Each use costs about a pass over the factors.
const MOST_USES: usize = 32;

pub(super) fn run(editor: &mut Editor, context: &mut Context) {
    let mut survey = Survey { editor, context, products: FxHashMap::default(), here: Position::default(), runs: 0 };
    survey.region(&editor.function.body);
    let mut products = survey.products;
    products.retain(|_, product| product.is_worth_deferring());
    // Deferring a whole chain would compute its start again for every link.
    let is_link = |product: &Product| product.factors.iter().any(|factor| products.contains_key(factor));
    let links: Vec<_> = products.iter().filter(|(_, product)| is_link(product)).map(|(&value, _)| value).collect();
    links.iter().for_each(|link| _ = products.remove(link));
    if products.is_empty() {
        return;
    }
    editor
        .rebuild(&mut |editor, nodes, _| nodes.into_iter().for_each(|node| rewrite(editor, context, &products, node)));
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    /// Counts loops and calls of `time()`, into and across which no work may move.
    period: usize,
    /// Counts the stretches of code between effects and regions.
    run: usize,
}

struct Product {
    transposed: [bool; 2],
    factors: [ValueId; 2],
    position: Position,
    is_compact: bool,
    /// How many uses take a slice or the diagonal, and how many a sum, a size or a further product.
    parts: usize,
    summaries: usize,
    is_needed_whole: bool,
    is_used_later: bool,
}

impl Product {
    fn is_worth_deferring(&self) -> bool {
        let only_part = self.parts == 1 && self.summaries == 0;
        let has_few_uses = self.parts + self.summaries <= MOST_USES;
        !self.is_needed_whole
            && (only_part || (!self.is_compact && has_few_uses && (self.parts > 0 || self.is_used_later)))
    }
}

struct Survey<'a, 'c> {
    editor: &'a Editor,
    context: &'a Context<'c>,
    products: FxHashMap<ValueId, Product>,
    here: Position,
    runs: usize,
}

impl Survey<'_, '_> {
    fn region(&mut self, region: &Region) {
        let facts = &self.editor.facts;
        for node in &region.nodes {
            node.args.iter().enumerate().for_each(|(position, &arg)| self.note_use(arg, Some((&node.op, position))));
            if let Op::Primitive(Primitive::Product(transposed)) = node.op {
                let (factors, is_compact) = (
                    [node.args[0], node.args[1]],
                    is_compact_product(transposed, &facts[node.args[0]], &facts[node.outs[0]]),
                );
                let product = Product {
                    transposed,
                    factors,
                    position: self.here,
                    is_compact,
                    parts: 0,
                    summaries: 0,
                    is_needed_whole: false,
                    is_used_later: false,
                };
                self.products.insert(node.outs[0], product);
            }
            for inner in &node.regions {
                let outer_period = self.here.period;
                self.start_run(node.op.is_loop());
                self.region(inner);
                self.here.period = outer_period;
            }
            let effects = facts.effects(node, self.context.summaries);
            if !node.regions.is_empty() || !effects.is_pure() {
                self.start_run(effects.includes(Effects::CLOCK));
            }
        }
        region.results.iter().for_each(|&result| self.note_use(result, None));
    }

    fn start_run(&mut self, starts_period: bool) {
        self.runs += 1;
        self.here = Position { run: self.runs, period: if starts_period { self.runs } else { self.here.period } };
    }

    fn note_use(&mut self, value: ValueId, user: Option<(&Op, usize)>) {
        let Some(product) = self.products.get_mut(&value) else { return };
        product.is_used_later |= product.position.run != self.here.run;
        product.is_needed_whole |= product.position.period != self.here.period;
        match user {
            Some((op, 0)) if takes_part(op) => product.parts += 1,
            Some((
                Op::Primitive(
                    Primitive::Aggregate(Aggregate::Sum | Aggregate::Mean, _)
                    | Primitive::Extent(_)
                    | Primitive::ShapeCode
                    | Primitive::Product(_),
                ),
                _,
            )) => {
                product.summaries += 1;
            }
            _ => product.is_needed_whole = true,
        }
    }
}

fn takes_part(op: &Op) -> bool {
    matches!(op, Op::Index(_) | Op::Cell) || op.is_builtin(Builtin::Trace) || op.is_builtin(Builtin::Diag)
}

type Deferred = FxHashMap<ValueId, Product>;

fn rewrite(editor: &mut Editor, context: &mut Context, products: &Deferred, mut node: Node) {
    if let Some(product) = node.outs.first().and_then(|out| products.get(out)) {
        // Shapes that do not fit must still stop the script here, before anything else is printed.
        if product.is_used_later {
            editor.nodes.push(Node::new(Op::CheckProduct(product.transposed), &product.factors, &[], node.site));
        }
        return;
    }
    match node.args.first().and_then(|source| products.get(source)) {
        Some(product) if takes_part(&node.op) => {
            context.fired(
                if matches!(node.op, Op::Builtin(..)) { "diagonal-of-product" } else { "slice-of-product" },
                node.site.span,
            );
            take_part(editor, product.transposed, product.factors, &mut node);
        }
        _ if node.args.iter().any(|arg| products.contains_key(arg)) => {
            context.fired("product-at-its-use", node.site.span);
            node.args = node.args.iter().map(|&arg| formed(editor, products, arg, &node)).collect();
        }
        _ => {}
    }
    editor.nodes.push(node);
}

/// The value itself, or a deferred product made right here.
fn formed(editor: &mut Editor, products: &Deferred, value: ValueId, user: &Node) -> ValueId {
    products.get(&value).map_or(value, |product| {
        editor.emit(Op::Primitive(Primitive::Product(product.transposed)), &product.factors, &user.site)
    })
}

/// Turns `node` into the last step of computing its part from the factors.
fn take_part(editor: &mut Editor, transposed: [bool; 2], factors: [ValueId; 2], node: &mut Node) {
    let site = &node.site;
    let axes = match node.op {
        Op::Index(axes) => axes,
        Op::Cell => Axes::CELL,
        _ => {
            let flags = [transposed[0], transposed[1], node.op.is_builtin(Builtin::Trace)]
                .map(|flag| editor.constant(flag, site));
            (node.op, node.args) = (Op::builtin(Builtin::ProductDiagonal), factors.into_iter().chain(flags).collect());
            return;
        }
    };
    let (rows, cols) = axes.split(&node.args[1..]);
    let parts = [(0, axes.rows, rows), (1, axes.cols, cols)].map(|(side, axis, bounds)| {
        let cuts_rows = (side == 0) != transposed[side];
        let axes = if cuts_rows { Axes { rows: axis, cols: Axis::All } } else { Axes { rows: Axis::All, cols: axis } };
        if axis == Axis::All {
            factors[side]
        } else {
            editor.emit(Op::Index(axes), &[&[factors[side]], bounds].concat(), site)
        }
    });
    let product = Op::Primitive(Primitive::Product(transposed));
    (node.op, node.args) = match node.op {
        Op::Cell => (Op::builtin(Builtin::AsScalar), [editor.emit(product, &parts, site)][..].into()),
        _ => (product, parts[..].into()),
    };
}
