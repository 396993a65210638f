//! Errors and warnings as the user sees them: the place, the source line with a caret, advice, and the call stack.

use std::fmt::Write;
use std::io::IsTerminal;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ferrodml_compiler::sources::{Origin, SourceFile};
use ferrodml_ir::{Caller, Diagnostic};
use ferrodml_kernels::ErrorKind;
use ferrodml_syntax::Span;

/// How much of a very long line is quoted on either side of the fault, in bytes.
const CONTEXT: usize = 200;
/// How many calls are shown from each end of a deep stack.
const STACK_END: usize = 8;

pub struct Reporter {
    pub texts: Vec<Arc<SourceFile>>,
    pub whole_stack: bool,
}

impl Reporter {
    pub fn errors(&self, diagnostics: &[Diagnostic]) -> String {
        diagnostics.iter().map(|diagnostic| self.render(Level::ERROR, diagnostic)).collect::<Vec<_>>().join("\n\n")
    }

    pub fn warning(&self, diagnostic: &Diagnostic) -> String {
        self.render(Level::WARNING, diagnostic)
    }

    pub fn knows(&self, span: Span) -> bool {
        (span.file.0 as usize) < self.texts.len()
    }

    pub fn file(&self, span: Span) -> &SourceFile {
        &self.texts[span.file.0 as usize]
    }

    /// `file:line`.
    pub fn place(&self, span: Span) -> String {
        format!("{}:{}", self.file(span).name, self.file(span).line_of(span.start))
    }

    fn render(&self, level: Level, diagnostic: &Diagnostic) -> String {
        // A library function that refuses its arguments is best mended where the user called it.
        let mut places = std::iter::once(diagnostic.span).chain(diagnostic.stack.iter().map(|caller| caller.call));
        let users = places.find(|&span| self.file(span).origin != Origin::Bundled);
        let is_refusal = diagnostic.error.kind() == ErrorKind::Stopped;
        let span = users.filter(|_| is_refusal).unwrap_or(diagnostic.span);

        let mut group = level.primary_title(diagnostic.error.message()).element(self.snippet(span));
        if let Some(call) = users.filter(|&call| call != span) {
            group = group.element(self.snippet(call));
        }
        let group = group.elements(diagnostic.error.help().map(|help| Level::HELP.message(help)));
        let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group]) + &self.stack(&diagnostic.stack)
    }

    /// The first line of a span, with a mark under it.
    fn snippet(&self, span: Span) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
        let file = self.file(span);
        let number = file.line_of(span.start);
        let (line, start) = (file.line_range(number), span.start as usize);
        let from = file.text.ceil_char_boundary(line.start.max(start.saturating_sub(CONTEXT)));
        let to = file.text.floor_char_boundary(line.end.min(start + CONTEXT));
        let marked = start.min(to) - from..(span.end as usize).min(to) - from;
        Snippet::source(&file.text[from..to])
            .line_start(number)
            .path(&file.name)
            .annotation(AnnotationKind::Primary.span(marked))
    }

    fn stack(&self, callers: &[Caller]) -> String {
        let mut text = String::new();
        let hidden = if self.whole_stack || callers.len() <= 2 * STACK_END + 1 {
            0..0
        } else {
            STACK_END..callers.len() - STACK_END
        };
        for (depth, caller) in callers.iter().enumerate() {
            if !hidden.contains(&depth) {
                let _ = write!(text, "\n  in {}, called at {}", caller.function, self.place(caller.call));
            } else if depth == hidden.start {
                let _ = write!(text, "\n  ... {} more calls", hidden.len());
            }
        }
        text
    }
}
