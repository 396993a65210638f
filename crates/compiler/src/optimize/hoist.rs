//! Loop-invariant work. It is not moved out of the loop but wrapped in [`Op::Once`], so it still runs, and fails, only
//! if and when the loop gets there.

use ferrodml_ir::{Node, Op, Region, ValueId};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Effects, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Context;
use super::copy::Renaming;
use super::editor::Editor;
use crate::analysis::is_compact_product;

pub(super) fn run(editor: &mut Editor, context: &mut Context) {
    let mut body = std::mem::take(&mut editor.function.body);
    let levels = vec![0; editor.function.value_count()];
    Hoister { editor, context, levels, unbounded: FxHashSet::default() }.region(&mut body, Nest { depth: 0, floor: 0 });
    editor.function.body = body;
}

#[derive(Clone, Copy)]
struct Nest {
    /// How many loops enclose the region.
    depth: usize,
    /// The depth of the innermost loop that reads the clock. No result is kept across its rounds.
    floor: usize,
}

/// How an operator that changes from round to round needs a value that does not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It can fuse with the value's operator, so a cheap one is better run again than read from memory.
    Fused,
    Whole,
}

struct Hoister<'a, 'c> {
    editor: &'a mut Editor,
    context: &'a mut Context<'c>,
    /// For each value, the depth of the innermost loop that changes it.
    levels: Vec<usize>,
    /// Products that may be too large to form, and what has their shape.
    unbounded: FxHashSet<ValueId>,
}

impl Hoister<'_, '_> {
    fn region(&mut self, region: &mut Region, nest: Nest) {
        region.params.iter().for_each(|param| self.levels[param.index()] = nest.depth);
        for node in &mut region.nodes {
            let operands = node.args.iter().map(|arg| self.levels[arg.index()]);
            let level = match node.op {
                Op::Constant(_) => 0,
                _ if self.is_barrier(node) => nest.depth,
                _ => operands.fold(nest.floor, usize::max),
            };
            node.outs.iter().for_each(|out| self.levels[out.index()] = level);
            self.note_unbounded(node);
            let inner = if node.op.is_loop() { self.inside(node, nest) } else { nest };
            node.regions.iter_mut().for_each(|region| self.region(region, inner));
        }
        if nest.depth > nest.floor {
            self.wrap(region, nest.depth);
        }
    }

    fn inside(&self, node: &Node, nest: Nest) -> Nest {
        let is_timed = self.editor.facts.effects(node, self.context.summaries).includes(Effects::CLOCK);
        Nest { depth: nest.depth + 1, floor: if is_timed { nest.depth + 1 } else { nest.floor } }
    }

    fn is_barrier(&self, node: &Node) -> bool {
        !node.regions.is_empty() || !self.editor.facts.own_effects(node, self.context.summaries).is_pure()
    }

    fn note_unbounded(&mut self, node: &Node) {
        let (Op::Primitive(primitive), facts) = (&node.op, &self.editor.facts) else { return };
        let is_unbounded = match *primitive {
            Primitive::Product(transposed) => {
                !is_compact_product(transposed, &facts[node.args[0]], &facts[node.outs[0]])
            }
            Primitive::Aggregate(..) | Primitive::Extent(_) | Primitive::ShapeCode => false,
            _ => node.args.iter().any(|arg| self.unbounded.contains(arg)),
        };
        self.unbounded.extend(is_unbounded.then_some(node.outs[0]));
    }

    fn level(&self, node: &Node, depth: usize) -> usize {
        node.outs.first().map_or(depth, |out| self.levels[out.index()])
    }

    /// Whether keeping the result beats making it again.
    fn is_worth_keeping(&self, node: &Node, need: Need) -> bool {
        let facts = &self.editor.facts;
        let handles_more_than_scalars =
            node.args.iter().chain(&node.outs).any(|&value| !facts[value].is(Type::SCALAR | Type::UNSET));
        let is_costly = match &node.op {
            Op::Call(_) => return true,
            Op::Primitive(_) if self.unbounded.contains(&node.outs[0]) && need == Need::Fused => false,
            Op::Primitive(Primitive::Unary(op)) if op.is_costly() => true,
            Op::Primitive(primitive) if primitive.is_cellwise() => need == Need::Whole,
            Op::Primitive(primitive) if primitive.is_size() => false,
            Op::Primitive(_) | Op::Builtin(..) | Op::Index(_) | Op::Assign(_) => !node.op.is_builtin(Builtin::AsMatrix),
            _ => false,
        };
        is_costly && handles_more_than_scalars
    }

    fn wrap(&mut self, region: &mut Region, depth: usize) {
        let kept = self.choose(region, depth);
        if kept.is_empty() {
            return;
        }
        let (nodes, mut replaced) = (std::mem::take(&mut region.nodes), Renaming::default());
        let runs: Vec<_> = nodes.split_inclusive(|node| self.is_barrier(node)).collect();
        for run in runs {
            let mut levels: Vec<_> =
                run.iter().filter(|node| is_among(node, &kept)).map(|node| self.level(node, depth)).collect();
            levels.sort_unstable();
            levels.dedup();
            // Work that is free of effects may move to the start of its run.
            region.nodes.extend(levels.into_iter().map(|level| self.once(run, &kept, level, depth, &mut replaced)));
            region.nodes.extend(run.iter().cloned());
        }
        region.rename_uses(&|value| replaced.of(value));
    }

    /// The invariant values that changing operators need, looking through those that are cheap to make again.
    fn choose(&self, region: &Region, depth: usize) -> FxHashSet<ValueId> {
        let mut needs: FxHashMap<_, _> = region.results.iter().map(|&result| (result, Need::Whole)).collect();
        let (mut kept, mut run) = (FxHashSet::default(), 0);
        // For a value that only kept work reads: the level and the run of its reader.
        let mut readers = FxHashMap::<ValueId, Vec<(usize, usize)>>::default();
        for node in region.nodes.iter().rev() {
            run += usize::from(self.is_barrier(node));
            let level = self.level(node, depth);
            let is_read_elsewhere =
                node.outs.iter().flat_map(|out| readers.get(out)).flatten().any(|&reader| reader != (level, run));
            let need = node
                .outs
                .iter()
                .filter_map(|out| needs.get(out).copied())
                .max()
                .or(is_read_elsewhere.then_some(Need::Fused));
            let is_kept = level < depth && need.is_some_and(|need| self.is_worth_keeping(node, need));
            if is_kept {
                kept.extend(node.outs.iter().copied());
            }
            if is_kept || (level < depth && need.is_none()) {
                node.args.iter().for_each(|&arg| readers.entry(arg).or_default().push((level, run)));
                continue;
            }
            let fuses = matches!(node.op, Op::Primitive(primitive) if !matches!(primitive, Primitive::Product(_) | Primitive::Transpose));
            node.for_each_use(&mut |arg| {
                let need = if fuses || (matches!(node.op, Op::Primitive(_)) && self.unbounded.contains(&arg)) {
                    Need::Fused
                } else {
                    Need::Whole
                };
                needs.entry(arg).and_modify(|earlier| *earlier = need.max(*earlier)).or_insert(need);
            });
        }
        kept
    }

    /// Copies the kept nodes of one level, with what they need from their run, into a `Once`. The originals fall dead.
    fn once(
        &mut self,
        run: &[Node],
        kept: &FxHashSet<ValueId>,
        level: usize,
        depth: usize,
        replaced: &mut Renaming,
    ) -> Node {
        let (mut needed, mut members, mut originals) = (FxHashSet::default(), Vec::new(), Vec::new());
        for node in run.iter().rev() {
            let is_root = is_among(node, kept) && self.level(node, depth) == level;
            if is_root || (!is_among(node, kept) && is_among(node, &needed)) {
                needed.extend(node.args.iter().copied());
                members.push(node);
            }
            if is_root {
                self.context.fired("loop-invariant", node.site.span);
                originals.extend(node.outs.iter().copied());
            }
        }
        let mut inside = Renaming::default();
        let nodes = members.iter().rev().map(|node| inside.copy(node, &mut |value| self.editor.twin(value))).collect();
        let outs: Vec<_> = originals.iter().map(|&original| self.editor.twin(original)).collect();
        replaced.bind(&originals, &outs);
        let mut once = Node::new(Op::Once(depth - level), &[], &outs, members[0].site.clone());
        once.regions.push(Region { params: Vec::new(), nodes, results: inside.all(&originals) });
        once
    }
}

fn is_among(node: &Node, values: &FxHashSet<ValueId>) -> bool {
    node.outs.iter().any(|out| values.contains(out))
}
