//! The optimizer. It starts at the entry and optimizes each function as calls reach it, for what they know.
//!
//! The lowered functions stay as they are. A call is pointed at an *instance* of one: a copy that is optimized for
//! some literals and sizes, or for none.

mod branches;
mod calls;
pub(crate) mod copy;
mod dead_code;
pub(crate) mod editor;
mod group;
mod hoist;
mod instances;
mod relational;
mod rules;
mod simplify;
mod sum_product;
mod vectorize;

use editor::Editor;
use ferrodml_ir::{Function, FunctionId, Op, Program};
use ferrodml_ops::{Effects, Facts};
use ferrodml_syntax::Span;
use instances::Instances;
use rustc_hash::FxHashMap;
use simplify::Simplifier;

use crate::analysis::{Summary, Table, without_symbols};
use crate::options::{Level, Options, Pass};
use crate::sources::Sources;

/// The rewrites of one function repeat until none fires, but at most this often.
const MOST_ROUNDS: usize = 5;

/// A program that is ready to be assembled or explained.
pub struct Optimized {
    pub program: Program,
    /// For each function; empty at level 0.
    pub facts: Vec<Table>,
    pub summaries: Vec<Summary>,
    pub rewrites: Vec<Rewrite>,
}

/// One firing of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rewrite {
    pub span: Span,
    pub pass: Pass,
    pub rule: &'static str,
}

struct Optimizer<'a> {
    sources: &'a mut Sources,
    options: &'a Options,
    program: Program,
    summaries: Vec<Summary>,
    instances: Instances,
    rewrites: Vec<Rewrite>,
}

pub(crate) fn optimize(program: Program, sources: &mut Sources, options: &Options) -> Optimized {
    let (summaries, instances, rewrites) = Default::default();
    let mut optimizer = Optimizer { sources, options, program: Program::default(), summaries, instances, rewrites };
    optimizer.adopt(program);
    optimizer.program.functions.iter().for_each(|function| optimizer.verify(function, "lowering"));
    if options.level == Level::Plain {
        let facts = vec![Table::default(); optimizer.program.functions.len()];
        return Optimized { program: optimizer.program, facts, summaries: optimizer.summaries, rewrites: Vec::new() };
    }
    let entry = if options.level == Level::Full { optimizer.optimize_entry() } else { FunctionId::ENTRY };
    optimizer.finish(entry)
}

impl Optimizer<'_> {
    /// Runs the passes that feed each other to a bounded fixed point, and gives what callers may then assume.
    fn simplify(&mut self, function: Function, params: &[Facts]) -> (Function, Summary) {
        let (mut function, mut round) = (self.plan_relations(function, params), 0);
        loop {
            let (before, facts) = (self.rewrites.len(), Table::of(&function, params, &self.summaries));
            let mut editor = Simplifier::run(self, Editor::new(function, facts));
            self.run(Pass::DeadCode, &mut editor, dead_code::remove);
            round += 1;
            if round == MOST_ROUNDS || self.rewrites.len() == before {
                let body = &editor.function.body;
                let effects = body
                    .nodes
                    .iter()
                    .fold(Effects::NONE, |all, node| all | editor.facts.effects(node, &self.summaries));
                let results = body.results.iter().map(|&result| without_symbols(&editor.facts[result])).collect();
                return (editor.function, Summary { results, effects });
            }
            function = editor.function;
        }
    }

    fn run(&mut self, pass: Pass, editor: &mut Editor, perform: fn(&mut Editor, &mut Context)) {
        if self.options.runs(pass) {
            perform(
                editor,
                &mut Context { pass, options: self.options, summaries: &self.summaries, rewrites: &mut self.rewrites },
            );
        }
        self.verify(&editor.function, pass.name());
    }

    fn verify(&self, function: &Function, after: &str) {
        if cfg!(debug_assertions)
            && let Err(fault) = ferrodml_ir::verify(&self.program, function)
        {
            panic!("the IR is broken after {after}: {fault}");
        }
    }

    /// Keeps the functions that the entry reaches, and runs on each the passes that must come last.
    fn finish(mut self, entry: FunctionId) -> Optimized {
        let (mut reached, mut new_ids) = (vec![entry], FxHashMap::from_iter([(entry, FunctionId::ENTRY)]));
        let (mut program, mut facts) = (Program::default(), Vec::new());
        while let Some(&id) = reached.get(program.functions.len()) {
            let Editor { mut function, facts: table, .. } = self.last_passes(id);
            function.body.walk_mut(&mut |node| {
                if let Op::Call(callee) = &mut node.op {
                    *callee = *new_ids.entry(*callee).or_insert_with(|| {
                        reached.push(*callee);
                        FunctionId(reached.len() as u32 - 1)
                    });
                }
            });
            program.add(function);
            facts.push(table);
        }
        let summaries = reached.iter().map(|id| self.summaries[id.index()].clone()).collect();
        Optimized { program, facts, summaries, rewrites: self.rewrites }
    }

    fn last_passes(&mut self, id: FunctionId) -> Editor {
        let body = std::mem::take(&mut self.program[id].body);
        let mut function = self.program[id].clone();
        function.body = body;
        let facts = Table::of(&function, &self.assumptions(id), &self.summaries);
        let mut editor = Editor::new(function, facts);
        let before = self.rewrites.len();
        self.run(Pass::Vectorize, &mut editor, vectorize::run);
        self.run(Pass::SumProduct, &mut editor, sum_product::run);
        self.run(Pass::Hoist, &mut editor, hoist::run);
        if self.rewrites.len() > before {
            self.run(Pass::DeadCode, &mut editor, dead_code::remove);
        }
        group::run(&mut editor, &self.summaries);
        self.verify(&editor.function, "grouping");
        editor
    }
}

/// What a pass has besides the function that it edits.
struct Context<'a> {
    pass: Pass,
    options: &'a Options,
    summaries: &'a [Summary],
    rewrites: &'a mut Vec<Rewrite>,
}

impl Context<'_> {
    fn fired(&mut self, rule: &'static str, span: Span) {
        self.rewrites.push(Rewrite { span, pass: self.pass, rule });
    }
}
