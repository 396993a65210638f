//! Trees of the library's `raJoin` and `raSelection`: selecting before joining, and leaving the order of joins to a
//! function that sees the tables.
//!
//! The written calls stay where they are, on tables without rows. So they check their arguments as before, and the
//! work, which follows the last of them, has none left to refuse. `library/relational/planning.dml` has the helpers.

use std::ops::Range;

use ferrodml_ir::{Function, FunctionId, Node, Op, Site, ValueId, Values};
use ferrodml_ops::primitive::{Extent, Primitive};
use ferrodml_ops::{Builtin, Effects, Facts, Type};
use ferrodml_syntax::FileId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::editor::Editor;
use super::{Optimizer, Rewrite, dead_code};
use crate::analysis::Table;
use crate::options::Pass;
use crate::sources::Origin;

/// Each join that is chosen weighs all that are left, and each selection visits each table.
const MOST_CALLS: usize = 16;
/// Tables that cannot give this many rows are joined in less time than planning takes.
const FEWEST_ROWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Join,
    Selection,
}

/// Calls of which each but the last only feeds another.
#[derive(Default)]
struct Tree {
    /// In the order of their columns in the result.
    tables: Vec<ValueId>,
    /// Each after those that feed it.
    calls: Vec<Call>,
}

struct Call {
    operator: Operator,
    node: Node,
    /// The tables of the first operand. Those of a join's second follow them.
    first: Range<usize>,
}

struct Helpers {
    without_rows: FunctionId,
    selected_if_own: FunctionId,
    joined_by_cost: FunctionId,
}

impl Optimizer<'_> {
    /// `function` is as it was lowered, so that its calls are not yet of instances.
    pub fn plan_relations(&mut self, function: Function, params: &[Facts]) -> Function {
        let mut found = Vec::new();
        function.body.walk(&mut |node| found.extend(self.relational(node)));
        let runs = self.options.runs(Pass::EarlySelection) || self.options.runs(Pass::JoinOrder);
        let [(_, file), _, ..] = found[..] else { return function };
        if !runs || found.iter().all(|&(operator, _)| operator != Operator::Join) {
            return function;
        }
        let facts = Table::of(&function, params, &self.summaries);
        let mut editor = Editor::new(function, facts);
        // A branch or loop gives all that it assigns, which would count as a use.
        self.run(Pass::DeadCode, &mut editor, dead_code::remove);
        let uses = uses_of_cells(&editor.function);
        editor.rebuild(&mut |editor, nodes, _| {
            let trees = self.trees(editor, &nodes, &uses);
            match (!trees.is_empty()).then(|| self.helpers(file)).flatten() {
                Some(helpers) => self.rewrite_trees(editor, nodes, &trees, &helpers),
                None => editor.nodes = nodes,
            }
        });
        self.verify(&editor.function, "planning joins");
        editor.function
    }

    /// What a node calls, and the file of that. A user's function of the same name, or SystemDS's, may do otherwise.
    fn relational(&self, node: &Node) -> Option<(Operator, FileId)> {
        let Op::Call(callee) = node.op else { return None };
        let operator = match &*self.program[callee].name {
            "raJoin" => Operator::Join,
            "raSelection" => Operator::Selection,
            _ => return None,
        };
        let file = self.program[callee].body.nodes.first()?.site.span.file;
        (self.sources.file(file).origin == Origin::Bundled).then_some((operator, file))
    }

    fn helpers(&mut self, from: FileId) -> Option<Helpers> {
        let mut lowered = |name| {
            let (_, definition) = self.sources.library_function(from, name).ok()?.0.pop()?;
            let entry = self.entry_for(&definition, vec![None; definition.function.params.len()])?;
            let callee = |node: &Node| if let Op::Call(callee) = node.op { Some(callee) } else { None };
            self.program[entry].body.nodes.iter().find_map(callee)
        };
        Some(Helpers {
            without_rows: lowered("without_rows")?,
            selected_if_own: lowered("selected_if_own")?,
            joined_by_cost: lowered("joined_by_cost")?,
        })
    }

    /// The trees among `nodes` that are worth a rewrite, by their results.
    fn trees(&self, editor: &Editor, nodes: &[Node], uses: &[usize]) -> FxHashMap<ValueId, Tree> {
        let (mut open, mut trees) = (FxHashMap::<ValueId, Tree>::default(), FxHashMap::default());
        for node in nodes {
            let Some((operator, _)) = self.relational(node) else {
                if !open.is_empty() && editor.facts.effects(node, &self.summaries).includes(Effects::CLOCK) {
                    trees.extend(open.drain());
                }
                continue;
            };
            let mut tree = Tree::default();
            let mut take = |tree: &mut Tree, operand: ValueId| {
                let fits = |own: &Tree| uses[operand.index()] == 1 && tree.calls.len() + own.calls.len() < MOST_CALLS;
                let inner = open.get(&operand).is_some_and(fits).then(|| open.remove(&operand)).flatten();
                tree.append(inner.unwrap_or(Tree { tables: vec![operand], calls: Vec::new() }));
            };
            if operator == Operator::Join || self.options.runs(Pass::EarlySelection) {
                take(&mut tree, node.args[0]);
            }
            let first = 0..tree.tables.len();
            if operator == Operator::Join {
                take(&mut tree, node.args[2]);
            }
            if tree.tables.len() > 1 {
                tree.calls.push(Call { operator, node: node.clone(), first });
                open.insert(node.outs[0], tree);
            }
        }
        trees.extend(open);
        trees.retain(|_, tree| {
            let times_rows = |most: usize, &table: &ValueId| most.checked_mul(editor.facts[table].rows.known()?);
            let is_tiny = tree.tables.iter().try_fold(1, times_rows).is_some_and(|most| most < FEWEST_ROWS);
            (self.orders(tree) || tree.each(Operator::Selection).next().is_some())
                && (self.options.plans_tiny_work || !is_tiny)
        });
        trees
    }

    fn orders(&self, tree: &Tree) -> bool {
        tree.tables.len() > 2 && self.options.runs(Pass::JoinOrder)
    }

    fn rewrite_trees(
        &mut self,
        editor: &mut Editor,
        nodes: Vec<Node>,
        trees: &FxHashMap<ValueId, Tree>,
        helpers: &Helpers,
    ) {
        let members: FxHashSet<_> = trees.values().flat_map(|tree| &tree.calls).map(|call| call.node.outs[0]).collect();
        for mut node in nodes {
            let Some(&out) = node.outs.first().filter(|out| members.contains(out)) else {
                editor.nodes.push(node);
                continue;
            };
            if matches!(self.relational(&node), Some((Operator::Join, _))) {
                for side in [0, 2] {
                    [node.args[side]] = add(editor, Op::Call(helpers.without_rows), &[node.args[side]], &node.site);
                }
            }
            let Some(tree) = trees.get(&out) else {
                editor.nodes.push(node);
                continue;
            };
            node.outs[0] = editor.twin(out);
            let site = node.site.clone();
            editor.nodes.push(node);
            let tables = self.select(editor, tree, helpers);
            let (op, args) = self.join(editor, tree, tables, helpers, &site);
            editor.nodes.push(Node::new(op, &args, &[out], site));
        }
    }

    /// Gives the tables with only the rows that pass. Their widths may be unknown, so each is asked for the column.
    fn select(&mut self, editor: &mut Editor, tree: &Tree, helpers: &Helpers) -> Vec<ValueId> {
        let mut tables = tree.tables.clone();
        for Call { node, first, .. } in tree.each(Operator::Selection) {
            self.rewrites.push(Rewrite {
                span: node.site.span,
                pass: Pass::EarlySelection,
                rule: "select-before-join",
            });
            let mut column = node.args[1];
            for table in &mut tables[first.clone()] {
                let args = [*table, column, node.args[2], node.args[3]];
                [*table, column] = add(editor, Op::Call(helpers.selected_if_own), &args, &node.site);
            }
        }
        tables
    }

    /// Adds the joins but for their last operator, which it gives.
    fn join(
        &mut self,
        editor: &mut Editor,
        tree: &Tree,
        mut tables: Vec<ValueId>,
        helpers: &Helpers,
        site: &Site,
    ) -> (Op, Values) {
        let mut joins: Vec<_> = tree.each(Operator::Join).collect();
        if self.orders(tree) {
            self.rewrites.push(Rewrite { span: site.span, pass: Pass::JoinOrder, rule: "joins-by-cost" });
            let sides = joins
                .iter()
                .flat_map(|Call { node, first, .. }| [(first.start, node.args[1]), (first.end, node.args[3])]);
            let keys: Vec<_> =
                sides.flat_map(|(table, column)| [editor.constant(table as i64 + 1, site), column]).collect();
            let lists = [tables, keys].map(|items| add::<1>(editor, Op::builtin(Builtin::List), &items, site)[0]);
            return (Op::Call(helpers.joined_by_cost), lists[..].into());
        }
        let args = |Call { node, first, .. }: &Call, tables: &[ValueId]| {
            let mut args = node.args.clone();
            (args[0], args[2]) = (tables[first.start], tables[first.end]);
            args
        };
        let last = joins.pop().expect("a tree has a join");
        for call in joins {
            [tables[call.first.start]] = add(editor, call.node.op.clone(), &args(call, &tables), &call.node.site);
        }
        (last.node.op.clone(), args(last, &tables))
    }
}

impl Tree {
    fn append(&mut self, other: Self) {
        let before = self.tables.len();
        let shifted = |call: Call| Call { first: call.first.start + before..call.first.end + before, ..call };
        self.calls.extend(other.calls.into_iter().map(shifted));
        self.tables.extend(other.tables);
    }

    fn each(&self, operator: Operator) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.operator == operator)
    }
}

/// The next analysis finds the facts of its results.
fn add<const RESULTS: usize>(editor: &mut Editor, op: Op, args: &[ValueId], site: &Site) -> [ValueId; RESULTS] {
    let outs = std::array::from_fn(|_| editor.new_value(None, Facts::of_type(Type::ANY)));
    editor.nodes.push(Node::new(op, args, &outs, site.clone()));
    outs
}

/// How often each value is used, other than for its width, which a table without rows has too.
fn uses_of_cells(function: &Function) -> Vec<usize> {
    let mut uses = vec![0; function.value_count()];
    function.body.for_each_use(&mut |value| uses[value.index()] += 1);
    function.body.walk(&mut |node| {
        if matches!(node.op, Op::Primitive(Primitive::Extent(Extent::Cols))) {
            uses[node.args[0].index()] -= 1;
        }
    });
    uses
}
