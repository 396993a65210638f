//! What a script is sure to need of memory and disk, so that a run which cannot succeed is refused before it starts.

use std::sync::Arc;

use ferrodml_ir::{FunctionId, Node, Op, Program, Site, ValueId};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Effects, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Summary, Table};

#[derive(Debug)]
pub struct Demand {
    pub site: Site,
    pub size: Extent,
    /// The operator that needs the matrix in memory. With none, room on disk will do.
    pub operator: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Extent {
    Dense(ferrodml_kernels::Shape),
    /// That of the matrix which is stored at this path when the run starts.
    Stored(Arc<str>),
}

/// Only code that runs on every path counts, and only matrices that are sure to be dense or come from a file.
pub fn of(program: &Program, facts: &[Table], summaries: &[Summary]) -> Vec<Demand> {
    let mut search =
        Search { program, facts, summaries, visited: FxHashSet::default(), may_have_written: false, found: Vec::new() };
    search.function(FunctionId::ENTRY, &[]);
    search.found
}

struct Search<'a> {
    program: &'a Program,
    facts: &'a [Table],
    summaries: &'a [Summary],
    visited: FxHashSet<FunctionId>,
    may_have_written: bool,
    found: Vec<Demand>,
}

type Extents = FxHashMap<ValueId, Extent>;

impl Search<'_> {
    fn function(&mut self, id: FunctionId, args: &[Option<Extent>]) {
        const MOST_FUNCTIONS: usize = 200;
        let (body, facts) = (&self.program[id].body, &self.facts[id.index()]);
        if self.visited.len() == MOST_FUNCTIONS || !self.visited.insert(id) {
            return;
        }
        let mut known: Extents =
            body.params.iter().zip(args).filter_map(|(&param, arg)| Some((param, arg.clone()?))).collect();
        // At level 0 there are no facts.
        for node in body
            .nodes
            .iter()
            .take_while(|node| node.outs.iter().chain(&node.args).all(|&value| facts.get(value).is_some()))
        {
            self.node(node, facts, &mut known);
            self.may_have_written |=
                !node.op.is_builtin(Builtin::Print) && facts.effects(node, self.summaries).includes(Effects::OUTPUT);
        }
    }

    fn node(&mut self, node: &Node, facts: &Table, known: &mut Extents) {
        let args: Vec<_> = node.args.iter().map(|arg| known.get(arg).cloned()).collect();
        match &node.op {
            Op::Call(callee) => self.function(*callee, &args),
            Op::Group => {
                let region = &node.regions[0];
                known.extend(region.params.iter().zip(args).filter_map(|(&param, arg)| Some((param, arg?))));
                for member in &region.nodes {
                    known.extend(passed_on(member, facts, known).map(|extent| (member.outs[0], extent)));
                }
                let results = node
                    .outs
                    .iter()
                    .zip(&region.results)
                    .filter_map(|(&out, result)| Some((out, known.get(result)?.clone())));
                known.extend(results.collect::<Vec<_>>());
            }
            op => {
                let needs_memory = match op {
                    Op::Builtin(builtin, _) => {
                        builtin.signature.split.is_none()
                            && !(builtin.signature.takes_handles)(&vec![Value::Unset; args.len()])
                    }
                    _ => false,
                };
                let demand = |size| Demand { site: node.site.clone(), size, operator: Some(op.to_string()) };
                self.found.extend(args.into_iter().flatten().filter(|_| needs_memory).map(demand));
                if let Some(size) = self.made(node, facts) {
                    self.found.push(Demand { site: node.site.clone(), size: size.clone(), operator: None });
                    known.insert(node.outs[0], size);
                }
                known.extend(passed_on(node, facts, known).map(|extent| (node.outs[0], extent)));
            }
        }
    }

    fn made(&self, node: &Node, facts: &Table) -> Option<Extent> {
        let Op::Builtin(builtin, _) = node.op else { return None };
        let argument =
            |name| Some(&facts[node.args[builtin.signature.params.iter().position(|param| param.name == name)?]]);
        let is_nonzero = |name| argument(name).and_then(|arg| arg.number()).is_some_and(|number| number != 0.0);
        let is_dense = match builtin {
            Builtin::Read if !self.may_have_written && !argument("columns")?.is_given() => {
                return Some(Extent::Stored(argument("path")?.text()?.into()));
            }
            Builtin::Rand => argument("sparsity")?.number()? >= 0.5 && (is_nonzero("min") || is_nonzero("max")),
            Builtin::Matrix => is_nonzero("data"),
            other => other == Builtin::Seq,
        };
        is_dense.then(|| facts[*node.outs.first()?].shape().map(Extent::Dense))?
    }
}

/// A check gives its argument, and arithmetic with a number keeps a dense matrix dense.
fn passed_on(node: &Node, facts: &Table, known: &Extents) -> Option<Extent> {
    let first = known.get(node.args.first()?)?;
    match (&node.op, first) {
        (Op::Check(_), _) => Some(first.clone()),
        (Op::Primitive(Primitive::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Divide)), Extent::Dense(_)) => {
            facts[node.args[1]].is(Type::NUMBER).then(|| first.clone())
        }
        _ => None,
    }
}
