//! Which inputs a script uses as matrices, for a caller whose tables of numbers could go in as either kind.

use ferrodml_ir::{Check, FunctionId, Node, Op, Program, Region, ValueId};
use ferrodml_ops::builtins::TOPICS;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The headings of the manual under which no builtin takes a frame.
const MATRIX_TOPICS: [&str; 9] = [
    "Making matrices",
    "Statistics",
    "Linear algebra",
    "Fourier transforms",
    "Distributions",
    "Neighbour search",
    "Decision trees",
    "Cell by cell",
    "Grouping and counting",
];
const FRAME_TOPICS: [&str; 4] = ["Frames", "Tables", "Text", "Feature transformation"];

/// For each input of a lowered script: whether it, or a part of it, gets to where a frame would be an error, and
/// nothing that needs a frame is done with it.
pub fn matrix_inputs(program: &Program) -> Vec<bool> {
    let body = &program[FunctionId::ENTRY].body;
    let mut uses = Uses::default();
    uses.note_all(body);
    let is_matrix = |&input| {
        let reached = uses.reached_from(input);
        !reached.is_disjoint(&uses.as_matrix) && reached.is_disjoint(&uses.as_frame)
    };
    body.params.iter().map(is_matrix).collect()
}

#[derive(Default)]
struct Uses {
    /// From each value to those that are frames if it is one.
    heirs: FxHashMap<ValueId, Vec<ValueId>>,
    as_matrix: FxHashSet<ValueId>,
    as_frame: FxHashSet<ValueId>,
    /// The values that may be names of columns.
    names: FxHashSet<ValueId>,
    /// From the result of each test of a type to the value that it tests.
    tests: FxHashMap<ValueId, ValueId>,
    /// The values whose type the enclosing branches have chosen by, so that either kind will do.
    tested: Vec<ValueId>,
}

impl Uses {
    fn note_all(&mut self, region: &Region) {
        for node in &region.nodes {
            self.note(node);
            let outer = self.tested.len();
            if matches!(node.op, Op::If) {
                self.tested.extend(self.tests.get(&node.args[0]));
            }
            node.regions.iter().for_each(|region| self.note_all(region));
            self.tested.truncate(outer);
        }
    }

    fn note(&mut self, node: &Node) {
        let (args, outs) = (&node.args[..], &node.outs[..]);
        match &node.op {
            Op::Constant(Value::String(_)) => self.names.extend(outs),
            Op::Is(_) => self.tests.extend([(outs[0], args[0])]),
            Op::Primitive(primitive) if primitive.is_size() => {}
            Op::Primitive(Primitive::Binary(op)) if op.is_comparison() => {}
            Op::Primitive(_) | Op::Grad => self.need_matrix(args),
            Op::Index(_) => self.select(args, outs),
            Op::Assign(_) => {
                self.select(&args[..args.len() - 1], outs);
                self.pass(&args[args.len() - 1..], outs);
            }
            Op::Check(Check::Argument(Type::MATRIX, _)) => self.need_matrix(args),
            Op::Check(Check::Argument(Type::FRAME, _)) => self.need_frame(args),
            Op::Check(_) => self.pass(args, outs),
            Op::Builtin(builtin, _) => self.note_builtin(*builtin, args, outs),
            Op::If => node.regions.iter().for_each(|region| self.pass_each(&region.results, outs)),
            op if op.is_loop() => {
                let [initial, inside, last] = node.carried();
                for (from, to) in [(initial, inside), (last, inside), (initial, outs), (last, outs)] {
                    self.pass_each(from, to);
                }
            }
            _ => {}
        }
    }

    fn note_builtin(&mut self, builtin: Builtin, args: &[ValueId], outs: &[ValueId]) {
        let first = &args[..args.len().min(1)];
        let topic = TOPICS.iter().find(|(_, declared)| declared.iter().any(|each| each.id == builtin));
        let is_under = |topics: &[&str]| topic.is_some_and(|(heading, _)| topics.contains(heading));
        match builtin {
            Builtin::Cbind | Builtin::Rbind | Builtin::Append => self.pass(args, outs),
            Builtin::Replace | Builtin::RemoveEmpty | Builtin::Rev | Builtin::Gather | Builtin::Scatter => {
                self.pass(first, outs);
            }
            Builtin::List if args.iter().any(|arg| self.names.contains(arg)) => self.names.extend(outs),
            Builtin::Order | Builtin::Roll | Builtin::Transformdecode => self.need_matrix(first),
            Builtin::Which | Builtin::Selection | Builtin::Mask => self.need_matrix(first),
            Builtin::AsFrame => {}
            Builtin::AsMatrix | Builtin::OrderFrame => self.need_frame(first),
            _ if is_under(&FRAME_TOPICS) => self.need_frame(args),
            _ if is_under(&MATRIX_TOPICS) => self.need_matrix(args),
            _ => {}
        }
    }

    /// The arguments are a source and its bounds.
    fn select(&mut self, args: &[ValueId], outs: &[ValueId]) {
        let (source, bounds) = args.split_at(1);
        if bounds.iter().any(|bound| self.names.contains(bound)) {
            self.need_frame(source);
        }
        self.pass(source, outs);
    }

    fn need_matrix(&mut self, values: &[ValueId]) {
        self.as_matrix.extend(values.iter().filter(|value| !self.tested.contains(value)));
    }

    fn need_frame(&mut self, values: &[ValueId]) {
        self.as_frame.extend(values.iter().filter(|value| !self.tested.contains(value)));
    }

    fn pass(&mut self, from: &[ValueId], to: &[ValueId]) {
        from.iter().for_each(|&value| self.heirs.entry(value).or_default().extend(to));
    }

    fn pass_each(&mut self, from: &[ValueId], to: &[ValueId]) {
        from.iter().zip(to).for_each(|(&value, &heir)| self.pass(&[value], &[heir]));
    }

    fn reached_from(&self, input: ValueId) -> FxHashSet<ValueId> {
        let (mut reached, mut pending) = (FxHashSet::default(), vec![input]);
        while let Some(value) = pending.pop() {
            if reached.insert(value) {
                pending.extend(self.heirs.get(&value).into_iter().flatten());
            }
        }
        reached
    }
}
