//! The explanation as a Graphviz graph: an operator is a box, and a region a cluster.

use std::fmt::Write;
use std::sync::Arc;

use ferrodml_ir::{Node, Op, Region, ValueId};
use rustc_hash::FxHashMap;

use super::View;
use crate::Optimized;
use crate::sources::SourceFile;

pub fn dot(optimized: &Optimized, texts: &[Arc<SourceFile>]) -> String {
    let (mut out, mut count) = ("digraph plan {\n  node [shape=box, fontname=monospace];\n".to_owned(), 0);
    for id in optimized.program.ids() {
        let view = View::new(optimized, texts, id);
        let mut drawing =
            Drawing { view: &view, out: &mut out, count: &mut count, makers: FxHashMap::default(), edges: Vec::new() };
        drawing.cluster(&format!("function {}", view.function.name), &view.function.body);
        for (from, to) in drawing.edges {
            let _ = writeln!(out, "  n{from} -> n{to};");
        }
    }
    out + "}"
}

/// A string literal of the DOT language, in which the script's text stays text.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n"))
}

struct Drawing<'a> {
    view: &'a View<'a>,
    out: &'a mut String,
    count: &'a mut usize,
    /// The box that gives each value.
    makers: FxHashMap<ValueId, usize>,
    edges: Vec<(usize, usize)>,
}

impl Drawing<'_> {
    fn cluster(&mut self, label: &str, region: &Region) {
        *self.count += 1;
        let _ = writeln!(self.out, "  subgraph cluster_{} {{\n  label={};", self.count, quoted(label));
        for &param in &region.params {
            if !self.makers.contains_key(&param) && !self.view.shown_as.contains_key(&param) {
                self.add(&self.view.name(param), &[], &[param]);
            }
        }
        region.nodes.iter().for_each(|node| self.node(node));
        self.out.push_str("  }\n");
    }

    fn node(&mut self, node: &Node) {
        let place = View::place(self.view.texts, node.site.span);
        match &node.op {
            Op::Constant(_) => {}
            Op::Group => {
                self.pass_on(&node.args, &node.regions[0].params);
                self.cluster("planned together", &node.regions[0]);
                self.pass_on(&node.regions[0].results, &node.outs);
            }
            op if !node.regions.is_empty() => {
                for (region, label) in node.regions.iter().zip([op.to_string(), "else".into()]) {
                    self.cluster(&format!("{place}: {label}"), region);
                }
                let inputs: Vec<_> =
                    node.args.iter().chain(node.regions.iter().flat_map(|region| &region.results)).copied().collect();
                self.add(
                    &format!("{place}: after {op}\n{}", self.view.names(&node.outs).join(", ")),
                    &inputs,
                    &node.outs,
                );
            }
            _ => self.add(
                &format!(
                    "{place}: {}\n{}",
                    self.view.statement(node),
                    self.view.remarks(node, None).replace("; ", "\n")
                ),
                &node.args,
                &node.outs,
            ),
        }
    }

    fn add(&mut self, label: &str, args: &[ValueId], outs: &[ValueId]) {
        *self.count += 1;
        let id = *self.count;
        let _ = writeln!(self.out, "  n{id} [label={}];", quoted(label.trim_end()));
        self.edges.extend(args.iter().filter_map(|arg| self.makers.get(arg)).map(|&maker| (maker, id)));
        self.makers.extend(outs.iter().map(|&out| (out, id)));
    }

    fn pass_on(&mut self, from: &[ValueId], to: &[ValueId]) {
        let known: Vec<_> = from.iter().zip(to).filter_map(|(from, &to)| Some((to, *self.makers.get(from)?))).collect();
        self.makers.extend(known);
    }
}
