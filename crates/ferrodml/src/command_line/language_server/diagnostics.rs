//! The errors and warnings of a document, and their fixes.

use std::collections::HashSet;
use std::ops::Range;

use ferrodml_compiler::sources::Sources;
use ferrodml_ir::Diagnostic;
use ferrodml_syntax::Span;
use lsp_types::{DiagnosticSeverity, TextEdit};

use super::analysis::Analysis;
use super::positions::Lines;

pub(super) struct Finding {
    pub diagnostic: lsp_types::Diagnostic,
    /// With its title.
    pub fix: Option<(String, TextEdit)>,
}

impl Analysis {
    pub fn findings(&self) -> Vec<Finding> {
        let lines = Lines::of(&self.words.text);
        let errors = self.inspection.errors.iter().map(|error| (error, DiagnosticSeverity::ERROR));
        let warnings = self.sources.warnings.iter().filter(|warning| warning.span.file == Sources::MAIN);
        let all = errors.chain(warnings.map(|warning| (warning, DiagnosticSeverity::WARNING)));
        all.map(|(found, severity)| self.finding(found, severity, &lines)).collect()
    }

    fn finding(&self, found: &Diagnostic, severity: DiagnosticSeverity, lines: &Lines) -> Finding {
        let mut message = found.error.message().to_owned();
        if found.span.file != Sources::MAIN {
            let file = self.sources.file(found.span.file);
            message = format!("{}:{}: {message}", file.name, file.line_of(found.span.start));
        }
        if let Some(help) = found.error.help() {
            message = format!("{message}\nhelp: {help}");
        }
        let diagnostic = lsp_types::Diagnostic {
            range: lines.range(self.place_of(found).range()),
            severity: Some(severity),
            source: Some("ferrodml".into()),
            message,
            ..Default::default()
        };
        let fix = self.fix(found).map(|(bytes, new_text)| {
            let title = match new_text.as_str() {
                "" => format!("Remove `{}`", &self.words.text[bytes.clone()]),
                _ => format!("Change to `{new_text}`"),
            };
            (title, TextEdit { range: lines.range(bytes), new_text })
        });
        Finding { diagnostic, fix }
    }

    /// An error in another file is shown at the call or the `source` that leads there.
    fn place_of(&self, found: &Diagnostic) -> Span {
        let mut places = std::iter::once(found.span).chain(found.stack.iter().map(|caller| caller.call));
        let leads_there = |alias: &str| {
            let mut pending = Vec::from_iter(self.sources.imported(Sources::MAIN, alias));
            let mut reached = HashSet::new();
            while let Some(file) = pending.pop() {
                if reached.insert(file) {
                    pending.extend(self.sources.imports(file).map(|(_, module)| module));
                }
            }
            reached.contains(&found.span.file)
        };
        let import = || self.imports.iter().find(|(alias, _)| leads_there(alias)).map(|&(_, span)| span);
        places.find(|span| span.file == Sources::MAIN).or_else(import).unwrap_or_default()
    }

    fn fix(&self, found: &Diagnostic) -> Option<(Range<usize>, String)> {
        let bytes = Some(found.span).filter(|span| span.file == Sources::MAIN)?.range();
        if let Some(problem) = self.problems.iter().find(|problem| problem.span == found.span) {
            return Some((bytes, problem.fix.clone()?));
        }
        // The advice of `suggest` is about the name that starts the span.
        let meant = found.error.help()?.strip_prefix("did you mean `")?.strip_suffix("`?")?;
        let is_part = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '.');
        let name = self.words.text[bytes.clone()].split(|character| !is_part(character)).next()?;
        found
            .error
            .message()
            .contains(&format!("`{name}`"))
            .then(|| (bytes.start..bytes.start + name.len(), meant.into()))
    }
}
