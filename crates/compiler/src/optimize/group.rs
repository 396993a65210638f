//! Gathering the primitives of straight-line code into groups, which are planned when their shapes are known.
//!
//! Nothing moves across an effect, a call or a region. Between those, another operator that does not depend on the
//! open group goes before it, so that the group can grow.

use ferrodml_ir::{Node, Op, Region, ValueId};
use ferrodml_ops::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use super::copy::Renaming;
use super::editor::Editor;
use crate::analysis::Summary;

const MOST_MEMBERS: usize = 128;
/// Matrices that are made early live longer, so only a few may overtake one group.
const MOST_OVERTAKING: usize = 3;

pub(super) fn run(editor: &mut Editor, summaries: &[Summary]) {
    editor.rebuild(&mut |editor, nodes, results| {
        let mut last_uses: FxHashMap<_, _> = FxHashMap::default();
        nodes.iter().enumerate().for_each(|(at, node)| node.for_each_use(&mut |value| _ = last_uses.insert(value, at)));
        last_uses.extend(results.iter().map(|&result| (result, nodes.len())));
        let (members, made, read) = Default::default();
        let mut open = OpenGroup { editor, last_uses, members, made, read, overtaking: 0 };
        let count = nodes.len();
        nodes.into_iter().enumerate().for_each(|(at, node)| open.add(at, node, summaries));
        open.close(count);
    });
}

struct OpenGroup<'a> {
    editor: &'a mut Editor,
    last_uses: FxHashMap<ValueId, usize>,
    members: Vec<Node>,
    made: FxHashSet<ValueId>,
    read: FxHashSet<ValueId>,
    overtaking: usize,
}

impl OpenGroup<'_> {
    fn add(&mut self, at: usize, node: Node, summaries: &[Summary]) {
        let facts = &self.editor.facts;
        let depends = node.args.iter().any(|arg| self.made.contains(arg));
        let is_numeric = matches!(node.op, Op::Primitive(_))
            && node.args.iter().all(|&arg| facts[arg].types.may_be(Type::NUMBER | Type::MATRIX));
        let has_matrix = node.args.iter().any(|&arg| facts[arg].types.may_be(Type::MATRIX));
        let is_extent = matches!(node.op, Op::Primitive(primitive) if primitive.is_size());
        if is_numeric && (depends || (has_matrix && !is_extent)) {
            if self.members.len() == MOST_MEMBERS {
                self.close(at);
            }
            self.made.insert(node.outs[0]);
            self.read.extend(node.args.iter().copied());
            return self.members.push(node);
        }
        let is_barrier = !node.regions.is_empty()
            || matches!(node.op, Op::Call(_))
            || !facts.own_effects(&node, summaries).is_pure();
        // Going first, it would have to copy what it could otherwise write in place.
        let consumes_operand =
            node.args.first().is_some_and(|first| self.read.contains(first) && self.last_uses[first] == at);
        // A slice that only feeds the group is a view.
        let makes_matrix =
            !matches!(node.op, Op::Index(_)) && node.outs.iter().any(|&out| !facts[out].is(Type::SCALAR | Type::UNSET));
        self.overtaking += usize::from(makes_matrix && !self.members.is_empty());
        if depends || is_barrier || (makes_matrix && consumes_operand) || self.overtaking > MOST_OVERTAKING {
            self.close(at);
        }
        self.editor.nodes.push(node);
    }

    /// Adds the group before the node at `at`.
    fn close(&mut self, at: usize) {
        let (members, made) = (std::mem::take(&mut self.members), std::mem::take(&mut self.made));
        self.read.clear();
        self.overtaking = 0;
        // Alone, only a cell-wise operator gains from a plan: it can overwrite its operand.
        if members.len() <= 1
            && !members.iter().any(|node| matches!(node.op, Op::Primitive(primitive) if primitive.is_cellwise()))
        {
            return self.editor.nodes.extend(members);
        }
        let mut args = Vec::new();
        for &arg in members.iter().flat_map(|node| &node.args) {
            if !made.contains(&arg) && !args.contains(&arg) {
                args.push(arg);
            }
        }
        let outs: Vec<_> = members
            .iter()
            .map(|node| node.outs[0])
            .filter(|out| self.last_uses.get(out).is_none_or(|&last| last >= at))
            .collect();
        let params: Vec<_> = args.iter().map(|&arg| self.editor.twin(arg)).collect();
        let mut inside = Renaming::default();
        inside.bind(&args, &params);
        let mut fresh = |value| if outs.contains(&value) { self.editor.twin(value) } else { value };
        let nodes = members.iter().map(|node| inside.copy(node, &mut fresh)).collect();
        let region = Region { params, nodes, results: inside.all(&outs) };
        self.editor
            .nodes
            .push(Node { regions: vec![region], ..Node::new(Op::Group, &args, &outs, members[0].site.clone()) });
    }
}
