//! From the syntax tree to the IR. Names are resolved and calls are matched to signatures here.

mod accesses;
mod arguments;
mod body;
mod calls;
mod control;
mod dependence;
mod evident;
mod exits;
mod expressions;
mod gradients;
mod interface;
mod masks;
mod parfor;
mod parts;
mod polynomial;
mod premises;
mod statements;
pub mod visit;

use std::sync::Arc;

use body::Body;
pub use expressions::named_constant;
use ferrodml_error::error;
use ferrodml_ir::{Check, Diagnostic, Function, FunctionId, Op, Program, ValueId};
use ferrodml_ops::{Facts, Type, Value, closest};
use ferrodml_syntax::ast::{self, DeclaredType};
use ferrodml_syntax::{FileId, Span};
pub use interface::Interface;
use rustc_hash::FxHashMap;

use crate::inspect::Notes;
use crate::sources::{Definition, Origin, Sources, plain_name};

/// The values of `$name` and `$1`.
pub type ScriptArguments = FxHashMap<Arc<str>, Value>;

/// Lowers an entry and, as calls reach them, the functions that it needs.
pub struct Lowering<'a> {
    pub(crate) sources: &'a mut Sources,
    arguments: &'a ScriptArguments,
    pub(crate) program: Program,
    /// By the place of a function's name, or of a default's expression.
    ids: FxHashMap<Span, FunctionId>,
    pending: Vec<(FunctionId, Pending)>,
    has_gradients: bool,
    /// Errors that the script is sure to meet, unless something stops it before.
    pub sure_failures: Vec<Diagnostic>,
    /// Present if the script is lowered for an editor.
    pub(crate) notes: Option<Notes>,
}

enum Pending {
    Function(Definition),
    /// The default of the parameter at this position.
    Default(Definition, usize),
}

impl<'a> Lowering<'a> {
    pub fn new(sources: &'a mut Sources, arguments: &'a ScriptArguments) -> Self {
        let program = Program { functions: vec![Function::default()] };
        Self {
            sources,
            arguments,
            program,
            ids: FxHashMap::default(),
            pending: Vec::new(),
            has_gradients: false,
            sure_failures: Vec::new(),
            notes: None,
        }
    }

    /// The script. Its own functions are lowered even if nothing calls them, so that their errors are reported.
    pub fn script(&mut self, statements: &[ast::Statement], interface: &Interface) -> Program {
        let mut body = Body::new(self, Sources::MAIN, Function::named("main".into()));
        (body.runs_surely, body.sees_initial_files) = (true, true);
        let outputs = body.entry(statements, interface);
        self.program[FunctionId::ENTRY] = body.finish(outputs);
        for definition in self.sources.definitions(Sources::MAIN) {
            // The functions of a session's earlier texts were checked with those.
            if !interface.is_checked && definition.function.header.file == Sources::MAIN {
                self.function_id(&definition);
            }
        }
        self.finish()
    }

    /// An entry that passes its parameters, which have these names or none, to `callee`.
    pub fn call_by_name(&mut self, callee: &Definition, names: &[Option<Arc<str>>]) -> Program {
        let span = callee.function.name.span;
        let mut body = Body::new(self, callee.file, Function::named("eval".into()));
        let given: Vec<_> = names
            .iter()
            .map(|name| arguments::Given { name: name.clone(), value: body.param(None, Type::ANY), span })
            .collect();
        let results = body.call_definition(callee, &given, span).unwrap_or_default();
        let mut entry = body.finish(results);
        entry.result_types = vec![Type::ANY; entry.body.results.len()];
        self.program[FunctionId::ENTRY] = entry;
        self.finish()
    }

    fn finish(&mut self) -> Program {
        self.lower_pending();
        if self.has_gradients && self.sources.errors.is_empty() && !self.lacks_arguments() {
            crate::gradient::expand(self);
        }
        std::mem::take(&mut self.program)
    }

    fn lacks_arguments(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| notes.lacks_arguments)
    }

    fn lower_pending(&mut self) {
        while let Some((id, pending)) = self.pending.pop() {
            let declared = self.program[id].clone();
            self.program[id] = match pending {
                Pending::Function(definition) => self.function(&definition, declared),
                Pending::Default(definition, position) => self.default(&definition, position, declared),
            };
        }
    }

    fn function_id(&mut self, definition: &Definition) -> FunctionId {
        let function = &definition.function;
        let mut declared = Function::named(self.name_of(definition));
        declared.result_types =
            function.results.iter().map(|result| self.result_type(definition.file, result)).collect();
        self.id(function.name.span, declared, Pending::Function(definition.clone()))
    }

    /// SystemDS does not check results as it runs, and its library has some that are declared int and hold fractions.
    fn result_type(&self, file: FileId, result: &ast::Param) -> Type {
        match result.declared {
            DeclaredType::Int if self.sources.file(file).origin == Origin::SystemDs => Type::NUMBER,
            declared => declared_type(declared),
        }
    }

    /// A default is a function of the variables that it reads, so that it may recurse like any other.
    fn default_id(&mut self, definition: &Definition, position: usize) -> FunctionId {
        let param = &definition.function.params[position];
        let mut declared = Function::named(format!("the default of {}", param.name.text).into());
        declared.result_types = vec![Type::ANY];
        self.id(param.name.span, declared, Pending::Default(definition.clone(), position))
    }

    fn id(&mut self, place: Span, declared: Function, pending: Pending) -> FunctionId {
        *self.ids.entry(place).or_insert_with(|| {
            let id = self.program.add(declared);
            self.pending.push((id, pending));
            id
        })
    }

    /// The name that a script calls it by.
    fn name_of(&self, definition: &Definition) -> Arc<str> {
        let name = &definition.function.name.text;
        if self.sources.file(definition.file).origin == Origin::User { name.clone() } else { plain_name(name).into() }
    }

    fn function(&mut self, definition: &Definition, declared: Function) -> Function {
        let function = &definition.function;
        let mut body = Body::new(self, definition.file, declared);
        for param in &function.params {
            let value = body.param(Some(param.name.text.clone()), declared_type(param.declared));
            body.set(&param.name.text, value);
            body.note(&param.name, value);
        }
        body.surroundings.is_function = true;
        if visit::farthest_exit(&function.body).is_some() {
            body.note_exit(None, function.header);
        }
        body.statements(&function.body);
        let results = function.results.iter().map(|result| body.result(result)).collect();
        body.finish(results)
    }

    fn default(&mut self, definition: &Definition, position: usize, declared: Function) -> Function {
        let mut body = Body::new(self, definition.file, declared);
        let default = &definition.function.params[position].default;
        for name in default.iter().flat_map(visit::variables) {
            let value = body.param(Some(name.text.clone()), Type::ANY);
            body.set(&name.text, value);
        }
        let result = default.iter().map(|default| body.expression(default)).collect();
        body.finish(result)
    }
}

impl Body<'_, '_> {
    fn result(&mut self, result: &ast::Param) -> ValueId {
        let (name, declared) = (&result.name, self.unit.result_type(self.file, result));
        let what = format!("the result `{}` of `{}`", name.text, self.function.name);
        if !self.is_visible(&name.text) {
            let error =
                error!(Name, "{what} is never assigned").with_help(format!("assign to `{}` in the body", name.text));
            let error = match closest(&name.text, self.visible_names()) {
                Some(near) => error.with_help(format!("the body assigns `{near}`: is one of the two misspelt?")),
                None => error,
            };
            return self.fail(error, name.span);
        }
        let value = self.read(name);
        if declared == Type::INT && self.facts(value).is(Type::DOUBLE) && self.is_users() {
            self.report(
                error!(Type, "{what} is declared int, but is a double")
                    .with_help("convert it with `as.integer`, which drops a fraction, or declare it double"),
                name.span,
            );
        }
        self.check(Check::Result(declared, what.into()), value, name.span)
    }

    /// Passes `value` through a check, unless it is sure to come out unchanged.
    fn check(&mut self, check: Check, value: ValueId, span: Span) -> ValueId {
        if self.facts(value).is(check.accepted()) { value } else { self.emit(Op::Check(check), &[value], span) }
    }

    fn param(&mut self, name: Option<Arc<str>>, types: Type) -> ValueId {
        let value = self.new_value(name, Facts::of_type(types));
        self.function.body.params.push(value);
        self.function.param_types.push(types);
        value
    }

    fn is_users(&self) -> bool {
        self.unit.sources.file(self.file).origin == Origin::User
    }
}

pub fn declared_type(declared: DeclaredType) -> Type {
    match declared {
        DeclaredType::Int => Type::INT,
        DeclaredType::Double => Type::DOUBLE,
        DeclaredType::Boolean => Type::BOOL,
        DeclaredType::String => Type::STRING,
        DeclaredType::AnyScalar => Type::SCALAR,
        DeclaredType::Matrix => Type::MATRIX,
        DeclaredType::Frame => Type::FRAME,
        DeclaredType::List => Type::LIST,
    }
}
