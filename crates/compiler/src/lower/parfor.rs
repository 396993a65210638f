//! `parfor`: its options, and which variables are its results.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferrodml_error::error;
use ferrodml_ir::{Diagnostic, Merge, Op};
use ferrodml_ops::{Type, suggest};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Expr, ExprKind};
use ferrodml_syntax::ast::{ForLoop, Name, StatementKind};

use super::body::Body;
use super::dependence::{self, Dependence};
use super::polynomial::Polynomial;
use super::visit;

/// With or without an ending such as `_DP`.
const REMOTE_MODE: &str = "REMOTE_SPARK";
const OPTIONS: [&str; 10] =
    ["check", "par", "mode", "opt", "taskpartitioner", "tasksize", "datapartitioner", "resultmerge", "log", "profile"];

/// How the body writes a variable that exists before the loop. Each holds the first place where it does.
#[derive(Default)]
struct Writes<'a> {
    whole: Option<&'a Name>,
    added: Option<&'a Name>,
    indexed: Option<&'a Name>,
}

impl Body<'_, '_> {
    pub fn parfor(&mut self, header: &ForLoop, span: Span) {
        let is_checked = self.is_checked(header);
        self.note_mode(header, span);
        let range = self.range(header);
        let (mut results, mut merges) = (Vec::new(), Vec::new());
        let (mut runs_in_order, mut premises) = (false, Vec::new());
        for (name, writes) in self.outer_writes(header) {
            let is_scalar = self.variable(&name).is_some_and(|variable| self.facts(variable.value).is(Type::SCALAR));
            let only_added = writes.whole.is_none() && writes.indexed.is_none();
            match is_checked.then(|| check(header, &name, &writes, is_scalar)) {
                // SystemDS runs such a loop, and running it in order gives the answer of `for`.
                Some(Err(Dependence { failure, only_steers: true })) => {
                    self.warn(failure.error.with_help("so they run one after another, as with `for`"), failure.span);
                    runs_in_order = true;
                }
                Some(Err(Dependence { failure, .. })) => self.report(failure.error, failure.span),
                Some(Ok(needed)) => premises.extend(needed),
                None => {}
            }
            if !is_scalar {
                merges.push(if only_added { Merge::Sum(name.clone()) } else { Merge::Changes(name.clone()) });
                results.push(name);
            }
        }
        let is_independent =
            if runs_in_order { self.constant(false, span) } else { self.premises_hold(&premises, &range, span) };
        self.counted((Op::ParFor(merges.into()), &[is_independent]), &range, &results, header, &header.body, span);
        // The index ends as it would after `for`.
        self.counted((Op::For, &[]), &range, std::slice::from_ref(&header.variable.text), header, &[], span);
    }

    fn note_mode(&mut self, header: &ForLoop, span: Span) {
        let sources = &mut *self.unit.sources;
        let mut modes = header.options.iter().filter(|(name, _)| name.text.eq_ignore_ascii_case("mode"));
        // The mode is a bare word or a string.
        let is_remote = |mode: &Expr| match &mode.kind {
            ExprKind::Read(word) => word.name.text.to_ascii_uppercase().starts_with(REMOTE_MODE),
            ExprKind::String(text) => text.to_ascii_uppercase().starts_with(REMOTE_MODE),
            _ => false,
        };
        if modes.any(|(_, mode)| is_remote(mode)) && !sources.remote_loops.contains(&span) {
            sources.remote_loops.push(span);
        }
    }

    /// Only `check` changes the meaning; the other options tune SystemDS's own scheduler.
    fn is_checked(&mut self, header: &ForLoop) -> bool {
        let mut is_checked = true;
        for (name, value) in &header.options {
            if !OPTIONS.iter().any(|option| option.eq_ignore_ascii_case(&name.text)) {
                let error = error!(Name, "`parfor` has no option `{}`", name.text)
                    .with_help(format!("its options are {}", OPTIONS.join(", ")));
                self.report(suggest(error, &name.text, OPTIONS), name.span);
            } else if name.text.eq_ignore_ascii_case("check") {
                let given = self.expression(value);
                match self.facts(given).number() {
                    Some(number) => is_checked = number != 0.0,
                    None if self.unit.lacks_arguments() && matches!(value.kind, ExprKind::Argument(_)) => {
                        is_checked = false
                    }
                    None => self.report(error!(Value, "`check` of `parfor` must be 0 or 1"), value.span),
                }
            }
        }
        is_checked
    }

    fn outer_writes<'h>(&self, header: &'h ForLoop) -> BTreeMap<Arc<str>, Writes<'h>> {
        let mut found = BTreeMap::<_, Writes>::new();
        visit::statements(&header.body, &mut |statement| {
            for target in visit::targets(statement) {
                if self.is_visible(&target.name.text) && target.name.text != header.variable.text {
                    let writes = found.entry(target.name.text.clone()).or_default();
                    let way = match (&target.index, &statement.kind) {
                        _ if !target.elements.is_empty() => &mut writes.whole,
                        (Some(_), _) => &mut writes.indexed,
                        (None, StatementKind::Accumulate { .. }) => &mut writes.added,
                        (None, _) => &mut writes.whole,
                    };
                    way.get_or_insert(&target.name);
                }
            }
        });
        found
    }
}

fn check(header: &ForLoop, name: &str, writes: &Writes, is_scalar: bool) -> Result<Vec<Polynomial>, Dependence> {
    let is_shared_sum = is_scalar || writes.indexed.is_some() || dependence::is_read(header, name);
    let Some(write) = writes.whole.or(writes.added.filter(|_| is_shared_sum)) else {
        return if writes.added.is_some() { Ok(Vec::new()) } else { dependence::check(header, name) };
    };
    let help = format!(
        "give each iteration its own cell, as in `R[{}, 1] = ...`, and combine them after the loop; \
         or, if it is a temporary, use a name that is not set before the loop",
        header.variable.text
    );
    let error = error!(Value, "the iterations of `parfor` depend on each other: all of them assign `{name}`");
    Err(Dependence { failure: Diagnostic::at(error.with_help(help), write.span), only_steers: false })
}
