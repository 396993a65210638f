//! What an editor shows of a script: its errors, and what is known of each variable where it stands.

use ferrodml_ir::{Diagnostic, Function, Program, ValueId};
use ferrodml_ops::{Effects, Facts, Type};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::Statement;

use crate::analysis::{Summary, Table};
use crate::lower::Lowering;
use crate::sources::Sources;
use crate::{Compiler, Interface};

pub struct Inspection {
    /// Those of `check`, except that a `$name` may lack its value.
    pub errors: Vec<Diagnostic>,
    functions: Vec<(Function, Vec<Mention>)>,
    summaries: Vec<Summary>,
}

/// A variable at one place in the script.
struct Mention {
    span: Span,
    value: ValueId,
    /// What straight-line code shows.
    facts: Facts,
}

/// What lowering keeps for an editor.
#[derive(Default)]
pub(crate) struct Notes {
    /// Whether an unknown scalar stands in for some `$name`.
    pub lacks_arguments: bool,
    /// Those of the function that is being lowered.
    mentions: Vec<Mention>,
    functions: Vec<(Function, Vec<Mention>)>,
}

impl Notes {
    pub fn add(&mut self, span: Span, value: ValueId, facts: &Facts) {
        if span.file == Sources::MAIN {
            self.mentions.push(Mention { span, value, facts: facts.clone() });
        }
    }

    pub fn finish(&mut self, function: &Function) {
        if !self.mentions.is_empty() {
            self.functions.push((function.clone(), std::mem::take(&mut self.mentions)));
        }
    }
}

impl Compiler {
    /// Lowers as much as there is of the script that the sources have loaded, whatever its errors.
    pub fn inspect(&mut self, statements: &[Statement]) -> Inspection {
        let loading_errors = self.sources.errors.len();
        let mut lowering = Lowering::new(&mut self.sources, &self.options.arguments);
        lowering.notes = Some(Notes::default());
        let summaries = declared_results(&lowering.script(statements, &Interface::default()));
        let (notes, sure_failures) = (lowering.notes.unwrap_or_default(), lowering.sure_failures);
        if loading_errors > 0 {
            // The others may only follow from what could not be read.
            self.sources.errors.truncate(loading_errors);
        }
        let errors = self.take_errors().err().unwrap_or(sure_failures);
        Inspection { errors, functions: notes.functions, summaries }
    }
}

impl Inspection {
    /// What is known of the variable whose name starts at `offset`: where it is assigned, of its new value.
    pub fn facts_at(&self, offset: u32) -> Option<Facts> {
        self.functions.iter().find_map(|(function, mentions)| {
            let mention = mentions.iter().rfind(|mention| mention.span.start == offset)?;
            let params: Vec<_> = function.param_types.iter().map(|&types| Facts::of_type(types)).collect();
            let table = Table::of(function, &params, &self.summaries);
            // The analysis sees through loops, but skips the branches that cannot be taken.
            Some(table.get(mention.value).filter(|facts| facts.types != Type::NEVER).unwrap_or(&mention.facts).clone())
        })
    }
}

fn declared_results(program: &Program) -> Vec<Summary> {
    let results = |function: &Function| function.result_types.iter().map(|&types| Facts::of_type(types)).collect();
    // Facts do not depend on effects.
    program.functions.iter().map(|function| Summary { results: results(function), effects: Effects::NONE }).collect()
}
