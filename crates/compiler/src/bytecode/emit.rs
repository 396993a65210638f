//! From the IR to instructions: giving each value a place, and finding its last use.

use ferrodml_ir::{Axes, Axis, Function, FunctionId, Node, Op, Region, Site, ValueId};
use ferrodml_ops::{Effects, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Action, Address, Code, Digest, Executable, Instruction, Operand, Operation, Register, Word};
use crate::Optimized;
use crate::analysis::{Summary, Table, demands};
use crate::options::{Level, Options, Pass};
use crate::plan::Group;

pub(crate) fn assemble(Optimized { program, facts, summaries, .. }: &Optimized, options: &Options) -> Executable {
    let code = |((function, facts), own): ((&Function, &Table), &Summary)| Code {
        effects: own.effects,
        ..Emitter::new(function, facts, summaries, options).function()
    };
    let entry = &program[FunctionId::ENTRY];
    let inputs = entry.body.params.iter().map(|&param| entry.value_name(param).cloned().unwrap_or_default());
    let functions = program.functions.iter().zip(facts).zip(summaries).map(code).collect();
    Executable {
        interface: None,
        origin: Default::default(),
        functions,
        traced_inputs: options.traces.then(|| inputs.collect()),
        reuses: options.runs(Pass::Reuse),
        places_plans: options.runs(Pass::Placement),
        prefetches: options.runs(Pass::Prefetch),
        broadcasts: options.runs(Pass::Broadcast),
        demands: demands::of(program, facts, summaries),
    }
}

/// The values whose last use is in the node at hand.
pub(super) type Dying = FxHashSet<ValueId>;

pub(super) struct Emitter<'a> {
    function: &'a Function,
    facts: &'a Table,
    summaries: &'a [Summary],
    pub options: &'a Options,
    places: Vec<Option<Register>>,
    /// The word of each numeric constant, by its bits.
    numbers: FxHashMap<u64, Word>,
    pub code: Code,
    /// For each enclosing loop, what its `Once` nodes keep until it ends.
    pub kept: Vec<Vec<Register>>,
}

impl<'a> Emitter<'a> {
    fn new(function: &'a Function, facts: &'a Table, summaries: &'a [Summary], options: &'a Options) -> Self {
        let code = Code { name: function.name.clone(), ..Code::default() };
        Self {
            function,
            facts,
            summaries,
            options,
            places: vec![None; function.value_count()],
            numbers: FxHashMap::default(),
            code,
            kept: Vec::new(),
        }
    }

    /// Those of a node and of all that is inside it.
    pub fn effects(&self, node: &Node) -> Effects {
        if self.options.level == Level::Plain { Effects::ALL } else { self.facts.effects(node, self.summaries) }
    }

    fn function(mut self) -> Code {
        let body = &self.function.body;
        self.code.params = body.params.iter().map(|&param| self.define(param)).collect();
        let dying = self.region(body, &body.params);
        self.code.results = self.operands(&body.results, &dying);
        self.emit(Instruction::Return);
        self.code.literals = self.numbers.values().copied().collect();
        if self.options.runs(Pass::Reuse) {
            self.code.digest = Digest::of_function(body, self.options);
        }
        self.code
    }

    /// Emits the nodes, and gives the results that nothing needs after the region. `handed` are the values from outside
    /// that nothing needs after it either.
    pub fn region(&mut self, region: &Region, handed: &[ValueId]) -> Dying {
        const UNUSED: usize = usize::MAX;
        let made = region
            .nodes
            .iter()
            .filter(|node| !matches!(node.op, Op::Once(_) | Op::Constant(_)))
            .flat_map(|node| &node.outs);
        let mut last_uses: FxHashMap<ValueId, usize> =
            handed.iter().chain(made).map(|&value| (value, UNUSED)).collect();
        let mut note = |value, at| _ = last_uses.entry(value).and_modify(|last| *last = at);
        region.nodes.iter().enumerate().for_each(|(at, node)| node.for_each_use(&mut |value| note(value, at)));
        region.results.iter().for_each(|&value| note(value, region.nodes.len()));
        let is_last = |value: &ValueId, at| last_uses.get(value) == Some(&at);

        handed.iter().filter(|value| is_last(value, UNUSED)).for_each(|&value| self.release(value));
        let views = self.short_lived_slices(region, &last_uses);
        for (at, node) in region.nodes.iter().enumerate() {
            let mut dying = Dying::default();
            node.for_each_use(&mut |value| dying.extend(Some(value).filter(|value| is_last(value, at))));
            match region.nodes.get(at + 1).and_then(|next| self.assignment_of(node, next)) {
                Some((assigned, place)) if is_last(&node.outs[assigned.0], at + 1) && is_last(&place[0], at + 1) => {
                    self.group_for_part(node, &dying, assigned, place)
                }
                _ if self
                    .is_replaced_next(node, &region.nodes[at + 1..], |list, later| is_last(list, at + 1 + later)) =>
                {
                    self.lend(node, &dying)
                }
                _ => self.node(node, &dying, views.contains(&at)),
            }
            node.outs.iter().filter(|value| is_last(value, UNUSED)).for_each(|&value| self.release(value));
        }
        region.results.iter().copied().filter(|value| is_last(value, region.nodes.len())).collect()
    }

    /// The index nodes whose result only feeds operators that make new matrices, before anything is written in place.
    /// A view that lived longer would keep its whole source alive, and make a writer of the source copy it.
    fn short_lived_slices(&self, region: &Region, last_uses: &FxHashMap<ValueId, usize>) -> FxHashSet<usize> {
        const FARTHEST_USE: usize = 200;
        let is_short_lived = |&(at, node): &(usize, &Node)| {
            let (slice, last) = (node.outs[0], last_uses[&node.outs[0]]);
            let is_harmless = |later: &Node| match &later.op {
                Op::Assign(_) => later.args[0] != node.args[0] && later.args[0] != slice,
                Op::Builtin(..) if later.args.contains(&slice) => {
                    later.outs.iter().all(|&out| !self.may_be(out, Type::LIST))
                }
                op => !matches!(op, Op::Call(_)) && (later.regions.is_empty() || matches!(op, Op::Group)),
            };
            last < region.nodes.len()
                && last - at <= FARTHEST_USE
                && region.nodes[at + 1..=last].iter().all(is_harmless)
        };
        let slices = region
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| matches!(node.op, Op::Index(_)) && self.options.runs(Pass::Views));
        slices.filter(is_short_lived).map(|(at, _)| at).collect()
    }

    /// If `next` assigns a result of `group` to a part: which, and the target and bounds.
    fn assignment_of<'n>(&self, group: &Node, next: &'n Node) -> Option<((usize, Axes), &'n [ValueId])> {
        let (Op::Group, Op::Assign(axes), [place @ .., content]) = (&group.op, &next.op, &next.args[..]) else {
            return None;
        };
        let is_ready =
            !place.iter().any(|value| group.outs.contains(value)) && axes.rows != Axis::One && axes.cols != Axis::One;
        let output = group.outs.iter().position(|out| out == content)?;
        (is_ready
            && matches!(self.places[place[0].index()], Some(Register::Slot(_)))
            && self.options.runs(Pass::Fusion)
            && self.options.runs(Pass::UpdateInPlace)
            && !self.options.traces)
            .then_some(((output, *axes), place))
    }

    fn group_for_part(&mut self, node: &Node, dying: &Dying, assigned: (usize, Axes), place: &[ValueId]) {
        let mut group = Group::new(self.function, node, self.options);
        group.assigned = Some(assigned);
        let target = Dying::from_iter([place[0]]);
        let args = [self.operands(&node.args, dying), self.operands(place, &target)].concat();
        let mut outs: Vec<_> = node.outs.iter().map(|&out| self.define(out)).collect();
        outs.push(self.place(place[0]));
        self.run(Action::Group(Box::new(group)), &args, &outs, &node.site);
    }

    /// Whether `node` takes an element of a list whose next use, and last, replaces that element. `is_last` gets a position
    /// in `later`.
    fn is_replaced_next(&self, node: &Node, later: &[Node], is_last: impl Fn(&ValueId, usize) -> bool) -> bool {
        const FARTHEST_USE: usize = 200;
        let (Op::Index(axes), &[list, index]) = (&node.op, &node.args[..]) else { return false };
        if axes.rows != Axis::One || !self.types(list).is(Type::LIST) || !self.options.runs(Pass::UpdateInPlace) {
            return false;
        }
        let uses_list = |node: &Node| {
            let mut found = false;
            node.for_each_use(&mut |value| found |= value == list);
            found
        };
        later.iter().take(FARTHEST_USE).position(uses_list).is_some_and(|at| {
            matches!((&later[at].op, &later[at].args[..]), (Op::Assign(own), &[target, position, content])
                if own == axes && target == list && content != list && self.places[position.index()] == Some(self.place(index)))
                && is_last(&list, at)
        })
    }

    fn lend(&mut self, node: &Node, dying: &Dying) {
        let (Op::Index(axes), mut args) = (&node.op, self.operands(&node.args, dying)) else {
            unreachable!("it is an index")
        };
        args[0].is_last = true;
        let outs = [self.define(node.outs[0]), args[0].place];
        self.run(Action::Lend(*axes), &args, &outs, &node.site);
    }

    fn may_be(&self, value: ValueId, types: Type) -> bool {
        self.facts.get(value).is_none_or(|facts| facts.types.may_be(types))
    }

    fn node(&mut self, node: &Node, dying: &Dying, is_view: bool) {
        let action = match &node.op {
            Op::Constant(value) => return self.places[node.outs[0].index()] = Some(self.constant(value)),
            Op::If => return self.branch(node, dying),
            Op::Loop | Op::For | Op::ParFor(_) => return self.repeat_unless_cached(node, dying),
            Op::Once(loops) => return self.once(node, *loops, dying),
            Op::Call(callee) => Action::Call(*callee),
            Op::Group => Action::Group(Box::new(Group::new(self.function, node, self.options))),
            Op::Index(axes) if is_view => Action::View(*axes),
            op => Action::Apply(op.clone()),
        };
        let mut args = self.operands(&node.args, dying);
        if matches!(node.op, Op::Assign(_)) && args[0].is_last {
            // The changed value stays in its slot, so a loop need not move it back.
            self.places[node.outs[0].index()] = Some(args[0].place);
            args[0].is_last = self.options.runs(Pass::UpdateInPlace);
        }
        let outs: Vec<_> = node.outs.iter().map(|&out| self.define(out)).collect();
        match self.on_words(node, &args, &outs) {
            Some(instruction) => {
                self.emit_for(instruction, action, &args, &outs, &node.site);
                let spent = args.iter().zip(&node.args).filter(|(arg, _)| arg.is_last && !outs.contains(&arg.place));
                spent.for_each(|(_, &value)| self.release(value));
            }
            None => self.run(action, &args, &outs, &node.site),
        }
    }

    pub fn place(&self, value: ValueId) -> Register {
        self.places[value.index()].expect("a value is defined before it is used")
    }

    pub fn put(&mut self, value: ValueId, place: Register) {
        self.places[value.index()] = Some(place);
    }

    /// The place of a new value: a word if its type allows.
    pub fn define(&mut self, value: ValueId) -> Register {
        let place = self.places[value.index()].unwrap_or_else(|| self.new_place(self.types(value)));
        *self.places[value.index()].insert(place)
    }

    pub fn types(&self, value: ValueId) -> Type {
        self.facts
            .get(value)
            .filter(|_| self.options.runs(Pass::Unbox))
            .map_or(Type::ANY | Type::UNSET, |facts| facts.types)
    }

    pub fn new_place(&mut self, types: Type) -> Register {
        match types {
            Type::INT => Register::Int(self.new_word()),
            Type::DOUBLE => Register::Double(self.new_word()),
            Type::BOOL => Register::Bool(self.new_word()),
            _ => {
                self.code.slots += 1;
                Register::Slot(self.code.slots as u32 - 1)
            }
        }
    }

    pub fn new_word(&mut self) -> Word {
        self.code.words.push(0);
        self.code.words.len() as Word - 1
    }

    pub fn number(&mut self, bits: u64) -> Word {
        let words = &mut self.code.words;
        // Doubles differ in their high bits, which the hash would waste.
        *self.numbers.entry(bits.swap_bytes()).or_insert_with(|| {
            words.push(bits);
            words.len() as Word - 1
        })
    }

    /// The bits in a word, if it holds a constant.
    pub fn number_in(&self, word: Word) -> Option<u64> {
        Some(self.code.words[word as usize]).filter(|bits| self.numbers.get(&bits.swap_bytes()) == Some(&word))
    }

    fn constant(&mut self, value: &Value) -> Register {
        match *value {
            Value::Int(int) => Register::Int(self.number(int as u64)),
            Value::Double(double) => Register::Double(self.number(double.to_bits())),
            Value::Bool(truth) => Register::Bool(self.number(truth.into())),
            _ => {
                self.code.constants.push(value.clone());
                Register::Constant(self.code.constants.len() as u32 - 1)
            }
        }
    }

    /// A value that stands several times is moved only by its last mention.
    pub fn operands(&self, values: &[ValueId], dying: &Dying) -> Vec<Operand> {
        let mut moved = Dying::default();
        let operand = |value: &ValueId| {
            let place = self.place(*value);
            Operand {
                place,
                is_last: matches!(place, Register::Slot(_)) && dying.contains(value) && moved.insert(*value),
            }
        };
        let mut operands: Vec<_> = values.iter().rev().map(operand).collect();
        operands.reverse();
        operands
    }

    pub fn here(&self) -> Address {
        self.code.instructions.len() as Address
    }

    pub fn emit(&mut self, instruction: Instruction) -> Address {
        self.code.instructions.push(instruction);
        self.code.origins.push(self.code.operations.len().saturating_sub(1) as u32);
        self.here() - 1
    }

    fn emit_for(&mut self, instruction: Instruction, action: Action, args: &[Operand], outs: &[Register], site: &Site) {
        self.code.operations.push(Operation { action, args: args.into(), outs: outs.into(), site: site.clone() });
        self.emit(instruction);
    }

    pub fn run(&mut self, action: Action, args: &[Operand], outs: &[Register], site: &Site) {
        self.emit_for(Instruction::Run, action, args, outs, site);
    }

    /// Frees the memory of a value. A number has none.
    pub fn release(&mut self, value: ValueId) {
        if !self.types(value).is(Type::NUMBER) {
            self.clear(self.place(value));
        }
    }

    pub fn clear(&mut self, place: Register) {
        if let Register::Slot(slot) = place {
            self.emit(Instruction::Clear(slot));
        }
    }

    /// Gives each place of `to` the value that its operand had before any of them was written.
    pub fn transfer(&mut self, from: &[Operand], to: &[Register], site: &Site) {
        let moves: Vec<_> =
            from.iter().copied().zip(to.iter().copied()).filter(|(from, to)| from.place != *to).collect();
        let sources: FxHashSet<_> = from.iter().map(|from| from.place).collect();
        let staying: FxHashSet<_> =
            from.iter().zip(to).filter(|(from, to)| from.place == **to).map(|(_, to)| *to).collect();
        let is_tangled = moves.iter().any(|(from, to)| sources.contains(to) || staying.contains(&from.place));
        if is_tangled || (self.options.traces && !moves.is_empty()) {
            return self.run(Action::Transfer, from, to, site);
        }
        for (from, to) in moves {
            match (from.place, to) {
                (Register::Int(from), Register::Int(to))
                | (Register::Double(from), Register::Double(to))
                | (Register::Bool(from), Register::Bool(to)) => {
                    self.emit(Instruction::Copy { from, to });
                }
                (Register::Double(from), Register::Slot(to)) => _ = self.emit(Instruction::BoxDouble { from, to }),
                (Register::Slot(slot), Register::Slot(to)) if from.is_last => {
                    _ = self.emit(Instruction::Move { from: slot, to })
                }
                _ => self.run(Action::Transfer, &[from], &[to], site),
            }
        }
    }
}
