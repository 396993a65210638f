//! The explanation as indented statements.

use std::fmt::Write;
use std::sync::Arc;

use ferrodml_ir::{Node, Op, Region, ValueId};

use super::{View, describe};
use crate::plan::Group;
use crate::sources::SourceFile;
use crate::{Optimized, Options};

pub fn text(optimized: &Optimized, texts: &[Arc<SourceFile>], options: &Options) -> String {
    let mut out = format!("Plan at optimization level {}\n", options.level as u8);
    for id in optimized.program.ids() {
        let mut printer = Printer { view: View::new(optimized, texts, id), options, out: &mut out };
        let function = printer.view.function;
        let params: Vec<_> = function.body.params.iter().map(|&param| printer.declaration(param)).collect();
        let _ = writeln!(
            printer.out,
            "\nfunction {}({})  # {}",
            function.name,
            params.join("; "),
            optimized.summaries[id.index()].effects
        );
        printer.nodes(&function.body, 0);
        if !function.body.results.is_empty() {
            printer.line("", 0, &format!("return {}", printer.view.names(&function.body.results).join(", ")), "");
        }
    }
    out += if optimized.rewrites.is_empty() { "\nNo rewrites outside the plans" } else { "\nRewrites" };
    let mut fired: Vec<_> = optimized
        .rewrites
        .iter()
        .map(|rewrite| (rewrite.span.file, texts[rewrite.span.file.0 as usize].line_of(rewrite.span.start), rewrite))
        .collect();
    fired.sort_by_key(|&(file, line, rewrite)| (file, line, rewrite.pass, rewrite.rule));
    for same_line in fired.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let mut rules: Vec<_> =
            same_line.iter().map(|(.., rewrite)| format!("{}/{}", rewrite.pass.name(), rewrite.rule)).collect();
        rules.dedup();
        let _ = write!(out, "\n  {:9} {}", View::place(texts, same_line[0].2.span), rules.join(", "));
    }
    out
}

struct Printer<'a> {
    view: View<'a>,
    options: &'a Options,
    out: &'a mut String,
}

impl Printer<'_> {
    fn declaration(&self, value: ValueId) -> String {
        let name = self.view.name(value);
        self.view.facts.get(value).map_or(name.clone(), |facts| format!("{name}: {}", describe(facts)))
    }

    fn line(&mut self, place: &str, depth: usize, text: &str, remarks: &str) {
        let text = format!("  {place:9} {:indent$}{text}", "", indent = 2 * depth);
        let _ = if remarks.is_empty() {
            writeln!(self.out, "{text}")
        } else {
            writeln!(self.out, "{text:56}  # {remarks}")
        };
    }

    fn nodes(&mut self, region: &Region, depth: usize) {
        region.nodes.iter().filter(|node| !matches!(node.op, Op::Constant(_))).for_each(|node| self.node(node, depth));
    }

    fn node(&mut self, node: &Node, depth: usize) {
        let (place, args) = (View::place(self.view.texts, node.site.span), self.view.names(&node.args));
        let header = match &node.op {
            Op::If => format!("if ({})", args[0]),
            Op::Loop => "repeat".into(),
            Op::For | Op::ParFor(_) => {
                let range =
                    if args[2] == "unset" { args[..2].join(":") } else { format!("seq({})", args[..3].join(", ")) };
                format!("{} ({} in {range})", node.op, self.view.name(node.regions[0].params[0]))
            }
            Op::Once(1) => "once for this loop".into(),
            Op::Once(loops) => format!("once for these {loops} loops"),
            Op::Group => return self.group(node, depth),
            _ => {
                return self.line(
                    &place,
                    depth,
                    &self.view.statement(node),
                    &self.view.remarks(node, self.options.memory),
                );
            }
        };
        if node.op.is_loop() {
            self.hand_over(node.carried()[1], node.carried()[0], depth);
        }
        for (position, region) in node.regions.iter().enumerate() {
            if position == 0 {
                self.line(&place, depth, &header, "");
            } else if !region.nodes.is_empty() || self.view.names(&node.outs) != self.view.names(&region.results) {
                self.line("", depth, "else", "");
            }
            self.nodes(region, depth + 1);
            self.hand_over(&node.outs, &region.results[region.results.len() - node.outs.len()..], depth + 1);
        }
        if matches!(node.op, Op::Loop) {
            self.line("", depth, &format!("while ({})", self.view.name(node.regions[0].results[0])), "");
        }
    }

    /// Shows where a value goes on under another name.
    fn hand_over(&mut self, to: &[ValueId], from: &[ValueId], depth: usize) {
        for (to, from) in self
            .view
            .names(to)
            .into_iter()
            .zip(self.view.names(from))
            .filter(|(to, from)| to != from && from != "unset")
        {
            self.line("", depth, &format!("{to} = {from}"), "");
        }
    }

    fn group(&mut self, node: &Node, depth: usize) {
        self.nodes(&node.regions[0], depth);
        let mut group = Group::new(self.view.function, node, self.options);
        group.name_values(
            self.view.names(&node.regions[0].params),
            node.regions[0].nodes.iter().map(|member| self.view.name(member.outs[0])),
        );
        let Some(plan) = group.expected_plan(&self.view.facts.all(&node.args), self.options.memory) else {
            return self.line("", depth, "| planned when the shapes are known", "");
        };
        for text in group.describe(&plan).into_iter().flatten() {
            let (text, remarks) = text.split_once("  # ").unwrap_or((&text, ""));
            self.line("", depth, &format!("| {text}"), remarks);
        }
    }
}
