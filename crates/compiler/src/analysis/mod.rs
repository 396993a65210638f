//! What is known of each value before the script runs. Facts flow through branches, loops and calls.

pub mod demands;
mod evaluate;
pub mod input_uses;
pub mod memory;

use ferrodml_ir::{Function, Node, Op, Region, ValueId};
use ferrodml_ops::{Effects, Facts, Results, Size, Type};
use smallvec::SmallVec;

/// A loop whose facts still change after this many rounds is assumed to change everything.
const MOST_ROUNDS: usize = 8;
/// So is, from the start, a loop inside this many others: each of their rounds visits it again.
const DEEPEST_ANALYZED_LOOP: usize = 12;

/// What a caller may assume of a function.
#[derive(Clone, Debug)]
pub struct Summary {
    pub results: Vec<Facts>,
    pub effects: Effects,
}

/// The facts of each value of one function. Code that cannot be reached has the type [`Type::NEVER`].
#[derive(Clone, Debug, Default)]
pub struct Table(Vec<Facts>);

impl std::ops::Index<ValueId> for Table {
    type Output = Facts;

    fn index(&self, value: ValueId) -> &Facts {
        &self.0[value.index()]
    }
}

impl Table {
    /// `summaries` has an entry for each function of the program.
    pub fn of(function: &Function, params: &[Facts], summaries: &[Summary]) -> Self {
        let mut analysis =
            Analysis { table: Self(vec![Facts::of_type(Type::NEVER); function.value_count()]), summaries, depth: 0 };
        function.body.params.iter().zip(params).for_each(|(&param, facts)| analysis.table.set(param, facts.clone()));
        analysis.region(&function.body);
        analysis.table
    }

    /// Nothing in the empty table of level 0.
    pub fn get(&self, value: ValueId) -> Option<&Facts> {
        self.0.get(value.index())
    }

    pub fn all(&self, values: &[ValueId]) -> SmallVec<[&Facts; 4]> {
        values.iter().map(|&value| &self[value]).collect()
    }

    /// A size that is not known gets a symbol of its own, so that sizes derived from it can be compared.
    pub fn set(&mut self, value: ValueId, mut facts: Facts) {
        if facts.is(Type::MATRIX | Type::FRAME | Type::LIST) {
            for (axis, size) in [&mut facts.rows, &mut facts.cols].into_iter().enumerate() {
                if *size == Size::Unknown {
                    *size = Size::Symbol((2 * value.index() + axis) as u32);
                }
            }
        }
        if self.0.len() <= value.index() {
            self.0.resize(value.index() + 1, Facts::of_type(Type::NEVER));
        }
        self.0[value.index()] = facts;
    }

    /// The facts of an operator without regions, with constants computed.
    pub fn results_of(&self, op: &Op, args: &[ValueId], summaries: &[Summary]) -> Results<Facts> {
        match op {
            Op::Call(callee) => summaries[callee.index()].results.iter().cloned().collect(),
            _ => evaluate::facts(op, &self.all(args)),
        }
    }

    pub fn set_all(&mut self, values: &[ValueId], facts: Results<Facts>) {
        let facts = facts.into_iter().chain(std::iter::repeat_with(|| Facts::of_type(Type::ANY)));
        values.iter().zip(facts).for_each(|(&value, facts)| self.set(value, facts));
    }

    /// Whether a condition is known to hold, or known not to.
    pub fn truth(&self, condition: ValueId) -> Option<bool> {
        self[condition].number().map(|number| number != 0.0)
    }

    /// The effects of a node itself and of its callee.
    pub fn own_effects(&self, node: &Node, summaries: &[Summary]) -> Effects {
        match node.op {
            Op::Call(callee) => summaries[callee.index()].effects,
            Op::Builtin(..) => node.op.effects(&self.all(&node.args)),
            _ => node.op.effects(&[]),
        }
    }

    /// The effects of a node with all that is inside it, whichever branches are taken.
    pub fn effects(&self, node: &Node, summaries: &[Summary]) -> Effects {
        let mut effects = Effects::NONE;
        node.walk(&mut |inner| effects = effects | self.own_effects(inner, summaries));
        effects
    }
}

/// Facts as they hold outside the function whose symbols they use.
pub fn without_symbols(facts: &Facts) -> Facts {
    let plain = |size: Size| Size::from(size.known());
    Facts { rows: plain(facts.rows), cols: plain(facts.cols), equals_size: Size::Unknown, ..facts.clone() }
}

/// Whether a product is sure to be small, or is expected to be no larger than a factor. Any other may be far too
/// large to form, and is left where the planner can avoid forming it.
pub fn is_compact_product(transposed: [bool; 2], left: &Facts, result: &Facts) -> bool {
    const THIN: usize = 64;
    const FEW_CELLS: usize = 1 << 22;
    let inner = if transposed[0] { left.rows } else { left.cols };
    let is_thin = |side: Size| {
        side.equals(inner) || side.known().is_some_and(|side| side <= inner.known().unwrap_or(0).max(THIN))
    };
    match result.shape() {
        _ if is_thin(result.rows) || is_thin(result.cols) => true,
        Some(shape) => shape.cells() <= FEW_CELLS,
        None => transposed == [true, false],
    }
}

struct Analysis<'a> {
    table: Table,
    summaries: &'a [Summary],
    /// How many loops enclose the node at hand.
    depth: usize,
}

impl Analysis<'_> {
    fn region(&mut self, region: &Region) {
        region.nodes.iter().for_each(|node| self.node(node));
    }

    fn node(&mut self, node: &Node) {
        match node.op {
            Op::If => {
                let taken = self.table.truth(node.args[0]).map(|truth| usize::from(!truth));
                self.alternatives(node, taken.map_or(&node.regions[..], |side| &node.regions[side..=side]));
            }
            Op::Once(_) | Op::Group => {
                node.regions[0]
                    .params
                    .iter()
                    .zip(&node.args)
                    .for_each(|(&param, &arg)| self.table.set(param, self.table[arg].clone()));
                self.alternatives(node, &node.regions);
            }
            Op::Grad => {
                self.table.set(node.outs[0], Facts::of_type(Type::DOUBLE));
                for ((&param, &out), &arg) in node.regions[0].params.iter().zip(&node.outs[1..]).zip(&node.args) {
                    // A backward pass must not take a variable for the constant that it happens to be.
                    self.table.set(param, Facts { constant: None, ..self.table[arg].clone() });
                    self.table.set(out, crate::gradient::facts_of_derivative(&self.table[arg]));
                }
                self.region(&node.regions[0]);
            }
            Op::Loop | Op::For => self.repeat(node),
            Op::ParFor(_) => self.parfor(node),
            _ => self.table.set_all(&node.outs, self.table.results_of(&node.op, &node.args, self.summaries)),
        }
    }

    fn alternatives(&mut self, node: &Node, regions: &[Region]) {
        regions.iter().for_each(|region| self.region(region));
        for (position, &out) in node.outs.iter().enumerate() {
            let results = regions.iter().map(|region| &self.table[region.results[position]]);
            self.table.set(out, results.fold(Facts::of_type(Type::NEVER), |all, one| all.join(one)));
        }
    }

    /// The parameters keep their facts from earlier visits, so nested loops do not start over in each outer round.
    fn repeat(&mut self, node: &Node) {
        let (body, [initial, params, results]) = (&node.regions[0], node.carried());
        let is_counted = matches!(node.op, Op::For);
        if is_counted {
            self.table.set(body.params[0], Facts::of_type(Type::INT));
        }
        self.widen(params, initial);
        for round in 0.. {
            if round == MOST_ROUNDS || self.depth >= DEEPEST_ANALYZED_LOOP {
                params.iter().for_each(|&param| self.table.set(param, Facts::of_type(Type::ANY | Type::UNSET)));
            }
            self.depth += 1;
            self.region(body);
            self.depth -= 1;
            let ends_at_once = !is_counted && self.table.truth(body.results[0]) == Some(false);
            if ends_at_once || !self.widen(params, results) {
                break;
            }
        }
        for ((&out, &first), &last) in node.outs.iter().zip(initial).zip(results) {
            self.table.set(
                out,
                if is_counted { self.table[first].join(&self.table[last]) } else { self.table[last].clone() },
            );
        }
    }

    /// Makes the facts of `params` cover `incoming` too. Tells whether any changed.
    fn widen(&mut self, params: &[ValueId], incoming: &[ValueId]) -> bool {
        let mut changed = false;
        for (&param, &value) in params.iter().zip(incoming) {
            let before = self.table[param].clone();
            let mut joined = before.join(&self.table[value]);
            if before.types != Type::NEVER && joined.most_nonzeros != before.most_nonzeros {
                (joined.most_nonzeros, joined.density) = (None, 1.0);
            }
            self.table.set(param, joined);
            let proved = |facts: &Facts| {
                (facts.types, facts.constant.is_some(), facts.equals_size, facts.rows, facts.cols, facts.most_nonzeros)
            };
            changed |= proved(&before) != proved(&self.table[param]);
        }
        changed
    }

    /// The runtime keeps the type and shape of each result.
    fn parfor(&mut self, node: &Node) {
        let (body, [initial, params, _]) = (&node.regions[0], node.carried());
        self.table.set(body.params[0], Facts::of_type(Type::INT));
        for ((&first, &param), &out) in initial.iter().zip(params).zip(&node.outs) {
            let facts = Facts {
                rows: self.table[first].rows,
                cols: self.table[first].cols,
                ..Facts::of_type(self.table[first].types)
            };
            self.table.set(param, facts.clone());
            self.table.set(out, facts);
        }
        self.region(body);
    }
}
