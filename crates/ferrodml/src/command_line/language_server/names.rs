//! What the name under the cursor means: its description, and where it is defined.

use std::ops::Range;

use ferrodml_compiler::sources::Sources;
use ferrodml_ops::{Facts, Size, Type, Value};
use ferrodml_syntax::Span;
use ferrodml_syntax::token::Kind;

use super::analysis::{Analysis, Callee};
use crate::manual;

/// A longer constant is not shown.
const LONGEST_CONSTANT: usize = 80;

/// Text for the user: some DML, or else prose whose lines and columns matter.
pub(super) enum Block {
    Code(String),
    Text(String),
}

enum Meaning {
    Function(Vec<Callee>),
    /// The name of an argument, in a call of these.
    Parameter(Vec<Callee>),
    Module(Span),
    Variable,
    Keyword,
}

impl Analysis {
    fn meaning(&mut self, at: usize) -> Option<Meaning> {
        let words = &self.words;
        if let Some(alias) = words.alias_at(at) {
            let file = self.sources.imported(Sources::MAIN, alias).ok()?;
            return Some(Meaning::Module(Span { file, start: 0, end: 0 }));
        }
        let names_argument = words.kind(at + 1) == Kind::Equals;
        Some(match words.kind(at) {
            Kind::Keyword(_) => Meaning::Keyword,
            Kind::String => return None,
            _ if words.is_function(at) => Meaning::Function(self.callees(&String::from(words.word(at)))),
            _ if let Some(call) = words.open_call(at).filter(|call| names_argument && call.awaits_argument) => {
                Meaning::Parameter(self.callees(&String::from(call.function)))
            }
            _ => Meaning::Variable,
        })
    }

    /// The description of the name at `offset`, and where that name stands.
    pub fn hover(&mut self, offset: usize) -> Option<(Vec<Block>, Range<usize>)> {
        let at = self.words.at(offset)?;
        let (meaning, word, bytes) = (self.meaning(at)?, self.words.word(at), self.words.bytes(at));
        let blocks = match meaning {
            Meaning::Function(callees) | Meaning::Parameter(callees) => {
                callees.iter().flat_map(Callee::entry).collect()
            }
            Meaning::Module(start) => vec![Block::Text(self.sources.file(start.file).name.clone())],
            Meaning::Keyword => vec![Block::Text(manual::entry(word).ok()?)],
            Meaning::Variable => {
                let mut facts = self.inspection.facts_at(bytes.start as u32)?;
                // A statement that could not be read may have changed it.
                if self.first_error.is_some_and(|error| error < bytes.start) {
                    facts.constant = None;
                }
                vec![Block::Code(format!("{word}: {}", described(&facts)?))]
            }
        };
        Some((blocks, bytes)).filter(|(blocks, _)| !blocks.is_empty())
    }

    /// The definitions of the name at `offset`. That of a variable is where it first gets a value.
    pub fn definitions(&mut self, offset: usize) -> Vec<Span> {
        let Some(at) = self.words.at(offset) else { return Vec::new() };
        match self.meaning(at) {
            Some(Meaning::Function(callees) | Meaning::Parameter(callees)) => {
                callees.iter().filter_map(|callee| callee.place).collect()
            }
            Some(Meaning::Module(start)) => vec![start],
            Some(Meaning::Variable) => {
                let words = &self.words;
                let first = words.bindings(at).into_iter().find(|&own| words.word(own) == words.word(at));
                let span = |bytes: Range<usize>| Span {
                    file: Sources::MAIN,
                    start: bytes.start as u32,
                    end: bytes.end as u32,
                };
                Vec::from_iter(first.map(|first| span(words.bytes(first))))
            }
            Some(Meaning::Keyword) | None => Vec::new(),
        }
    }
}

impl Callee {
    /// What `ferrodml doc` shows of it.
    pub fn entry(&self) -> Vec<Block> {
        std::iter::once(Block::Code(self.signature.clone())).chain(self.description()).collect()
    }

    pub fn description(&self) -> Option<Block> {
        (!self.doc.is_empty()).then(|| Block::Text(self.doc.clone()))
    }
}

/// Nothing if nothing is known.
fn described(facts: &Facts) -> Option<String> {
    let all = [Type::INT, Type::DOUBLE, Type::BOOL, Type::STRING, Type::MATRIX, Type::FRAME, Type::LIST];
    let possible: Vec<_> = all.into_iter().filter(|&own| facts.types.may_be(own)).collect();
    let types = possible.iter().copied().reduce(|a, b| a | b).filter(|_| possible.len() < all.len())?;
    let size = |size: Size| size.known().map_or("?".into(), |size| size.to_string());
    let constant = facts.constant.as_ref().filter(|value| value.is_scalar()).map(|value| match value {
        Value::String(text) => format!("{text:?}"),
        other => crate::Value::from_inner(other.clone()).to_string(),
    });
    let detail = match constant {
        Some(text) if text.len() <= LONGEST_CONSTANT => format!(" = {text}"),
        _ if facts.rows.known().is_some() && types == Type::LIST => format!(" of {}", size(facts.rows)),
        _ if types.is(Type::MATRIX | Type::FRAME) && facts.rows.known().or(facts.cols.known()).is_some() => {
            format!(", {} x {}", size(facts.rows), size(facts.cols))
        }
        _ => String::new(),
    };
    Some(format!("{types}{detail}"))
}
