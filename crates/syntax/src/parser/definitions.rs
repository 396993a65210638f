//! What stands at the top level only: functions, `source` and `setwd`.

use std::sync::Arc;

use super::{Parser, Result};
use crate::Problem;
use crate::ast::{DeclaredType, Function, Import, Param};
use crate::token::{Bracket, Keyword, Kind, starts_definition};

const TYPES: &str = "the types are `int`, `double`, `boolean`, `string`, `matrix[double]`, `frame[unknown]` and \
                     `list[unknown]`";

impl Parser<'_> {
    pub(super) fn top_level_item(&mut self) -> Result<()> {
        if self.at_function() {
            let function = self.function()?;
            self.parsed.script.functions.push(function);
        } else if self.at_import() {
            self.import()?;
        } else {
            let statement = self.statement()?;
            self.parsed.script.statements.push(statement);
        }
        self.skip_semicolons();
        Ok(())
    }

    pub(super) fn at_function(&self) -> bool {
        starts_definition(&self.tokens[self.at..])
    }

    pub(super) fn at_import(&self) -> bool {
        matches!(self.kind(), Kind::Keyword(Keyword::Source | Keyword::Setwd)) && !self.kind_ahead(1).is_assignment()
    }

    fn import(&mut self) -> Result<()> {
        let sets_directory = self.kind() == Kind::Keyword(Keyword::Setwd);
        let keyword = self.advance();
        let path = self.enclosed(Bracket::Round, Self::path)?;
        if sets_directory {
            self.directory = Some(path);
            return Ok(());
        }
        if !self.eat(Kind::Keyword(Keyword::As)) {
            return Err(Problem::new(self.span_from(keyword), "`source` needs a name for the module")
                .with_help("write `source(\"file.dml\") as m`, and call its functions as `m::f(...)`"));
        }
        let alias = self.name("a name for the module")?;
        let import = Import { path, directory: self.directory.clone(), alias, span: self.span_from(keyword) };
        self.parsed.script.imports.push(import);
        Ok(())
    }

    fn path(&mut self) -> Result<Arc<str>> {
        const LITERAL: &str = "modules are loaded before the script runs, so the path must be one string in quotes";
        let span = self.expect(Kind::String, "a path in quotes").map_err(|problem| problem.or_help(LITERAL))?;
        if let Kind::Infix(_) = self.kind() {
            return Err(self.unexpected("`)`").with_help(LITERAL));
        }
        Ok(self.string_at(span))
    }

    fn function(&mut self) -> Result<Function> {
        let name = self.name("the name of a function")?;
        self.advance();
        self.advance();
        let params = self.list(Bracket::Round, Self::parameter)?;
        let has_results = self.eat(Kind::Keyword(Keyword::Return));
        let results = if has_results { self.list(Bracket::Round, Self::typed_name)? } else { Vec::new() };
        let header = self.span_from(name.span);
        if self.kind() != Kind::Open(Bracket::Curly) {
            let expected = if has_results { "`{`" } else { "`return` or `{`" };
            return Err(self.unexpected(expected).or_help(super::mistakes::FUNCTION_FORM));
        }
        Ok(Function { name, params, results, body: self.block()?, header })
    }

    fn parameter(&mut self) -> Result<Param> {
        let mut param = self.typed_name()?;
        if self.eat(Kind::Equals) {
            param.default = Some(self.expression()?);
        }
        Ok(param)
    }

    fn typed_name(&mut self) -> Result<Param> {
        Ok(Param { declared: self.declared_type()?, name: self.name("a name after the type")?, default: None })
    }

    fn declared_type(&mut self) -> Result<DeclaredType> {
        if self.kind() != Kind::Name {
            return self.value_type();
        }
        let span = self.advance();
        let word = self.text_of(span);
        if matches!(self.kind(), Kind::Comma | Kind::Equals | Kind::Colon | Kind::Close(Bracket::Round)) {
            let help = format!("put one before the name, as in `double {word}` or `matrix[double] {word}`");
            return Err(Problem::new(span, format!("`{word}` needs a type")).with_help(help));
        }
        let container = match word {
            "matrix" | "Matrix" => Some(DeclaredType::Matrix),
            "frame" | "Frame" => Some(DeclaredType::Frame),
            "list" | "List" => Some(DeclaredType::List),
            "scalar" | "Scalar" => None,
            _ => return Err(Problem::new(span, format!("`{word}` is not a type")).with_help(TYPES)),
        };
        if self.kind() != Kind::Open(Bracket::Square) {
            return Err(Problem::new(span, format!("`{word}` needs the type of its elements")).with_help(TYPES));
        }
        let element = self.enclosed(Bracket::Square, Self::value_type)?;
        Ok(container.unwrap_or(element))
    }

    fn value_type(&mut self) -> Result<DeclaredType> {
        let Kind::ValueType(declared) = self.kind() else { return Err(self.unexpected("a type").or_help(TYPES)) };
        self.advance();
        Ok(declared)
    }
}
