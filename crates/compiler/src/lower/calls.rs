//! Calls of DML functions, builtins and primitives.

use std::sync::Arc;

use ferrodml_error::error;
use ferrodml_ir::{Check, Diagnostic, Op, ValueId, Values};
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::{BinaryOp, UnaryOp};
use ferrodml_ops::primitive::{self, Extent, Form, Primitive};
use ferrodml_ops::{Binding, Builtin, Facts, Presence, Signature, Type, Value, builtins};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Call, DeclaredType, Expr, ExprKind, Name};

use super::arguments::{Given, Parameters};
use super::body::Body;
use super::{declared_type, visit};
use crate::sources::{Definition, OWN_GRAD, Origin, Overloads};

/// A failure that has not been reported yet, or nothing for one that has.
type Outcome<T> = Result<T, Option<Diagnostic>>;

type RestNames = Arc<[Option<Arc<str>>]>;

impl Body<'_, '_> {
    /// Lowers a call, and gives its first `wanted` results.
    pub fn call(&mut self, call: &Call, wanted: usize) -> Values {
        self.try_call(call, wanted).unwrap_or_else(|failure| {
            if let Some(failure) = failure {
                self.report(failure.error, failure.span);
            }
            (0..wanted).map(|_| self.unknown()).collect()
        })
    }

    /// The call that `expr` is, if it is one of a DML function without results.
    pub fn call_without_results<'e>(&self, expr: &'e Expr) -> Option<&'e Call> {
        let (ExprKind::Call(call), sources) = (&expr.kind, &self.unit.sources) else { return None };
        let file =
            call.namespace.as_ref().map_or(Ok(self.file), |alias| sources.imported(self.file, &alias.text)).ok()?;
        sources.defined_in(file, &call.function.text)?.function.results.is_empty().then_some(call)
    }

    fn try_call(&mut self, call: &Call, wanted: usize) -> Outcome<Values> {
        let name = &*call.function.text;
        if name == OWN_GRAD {
            return self.gradient(call, wanted).map_err(Some);
        }
        let at_name = |error| Some(Diagnostic::at(error, call.function.span));
        let is_ours = self.unit.sources.file(self.file).origin == Origin::Bundled;
        let mut primitives = primitive::FUNCTIONS.iter().chain(primitive::INTERNAL.iter().filter(|_| is_ours));
        let overloads = if let Some(namespace) = &call.namespace {
            let file = self
                .unit
                .sources
                .imported(self.file, &namespace.text)
                .map_err(|error| Diagnostic::at(error, namespace.span))?;
            self.unit.sources.exported(file, name).map_err(at_name)?.into()
        } else if let Some(own) = self.unit.sources.defined_in(self.file, name) {
            own.into()
        } else if let Some(function) = primitives.find(|function| function.signature.answers_to(name)) {
            if function.form == Form::Gradient {
                return self.gradient(call, wanted).map_err(Some);
            }
            check_results(call, 1, wanted, true)?;
            return Ok([self.call_primitive(function, call)?][..].into());
        } else if let Some(builtin) = builtins::find(name).or_else(|| builtins::find_internal(name).filter(|_| is_ours))
        {
            let given = self.arguments(call);
            return self.call_builtin(builtin, call, &given, wanted);
        } else if self.has_enough_errors() {
            return Err(None);
        } else {
            self.unit.sources.library_function(self.file, name).map_err(at_name)?
        };
        let given = self.arguments(call);
        self.call_overloads(&overloads, call, &given, wanted)
    }

    fn arguments(&mut self, call: &Call) -> Vec<Given> {
        let lower = |argument: &ferrodml_syntax::ast::Argument| Given {
            name: argument.name.as_ref().map(|name| name.text.clone()),
            value: self.expression(&argument.value),
            span: argument.name.as_ref().map_or(argument.value.span, |name| name.span.to(argument.value.span)),
        };
        call.arguments.iter().map(lower).collect()
    }

    /// The first argument chooses among the forms of a library function, if need be when the script runs.
    fn call_overloads(
        &mut self,
        overloads: &Overloads,
        call: &Call,
        given: &[Given],
        wanted: usize,
    ) -> Outcome<Values> {
        let first = given.first().map(|first| (first.value, self.facts(first.value).types));
        let ((types, definition), others) = overloads.0.split_first().expect("a function has a form");
        let Some((first, _)) = first.filter(|&(_, own)| !others.is_empty() && own.may_be(*types) && !own.is(*types))
        else {
            let definition = overloads.for_first_argument(first.map_or(Type::ANY, |(_, own)| own));
            if self.unit.sources.is_broken(definition.file) {
                return Err(None);
            }
            check_results(call, definition.function.results.len(), wanted, false)?;
            return Ok(self.call_definition(definition, given, call.span).ok_or(None)?[..wanted].into());
        };
        let test = self.emit(Op::Is(*types), &[first], call.span);
        let mut regions = Vec::new();
        for choice in [definition.clone().into(), Overloads(others.to_vec())] {
            let (mut region, _, results) = self.region(|body| body.call_overloads(&choice, call, given, wanted));
            region.results = results?.to_vec();
            regions.push(region);
        }
        let outs: Values = (0..wanted).map(|_| self.new_value(None, Facts::of_type(Type::ANY))).collect();
        self.push(Op::If, &[test], &outs, regions, call.span);
        Ok(outs)
    }

    /// Gives all the results, or nothing after reporting an error.
    pub fn call_definition(&mut self, callee: &Definition, given: &[Given], span: Span) -> Option<Vec<ValueId>> {
        let (function, name) = (&callee.function, self.unit.name_of(callee));
        let params = function.params.iter().map(|param| (&*param.name.text, param.default.is_none())).collect();
        let usage = || {
            let labels = function
                .params
                .iter()
                .map(|param| format!("{}{}", param.name.text, if param.default.is_some() { "=..." } else { "" }));
            format!("{name}({})", labels.collect::<Vec<_>>().join(", "))
        };
        let given = &self.with_further_arguments(callee, given, span);
        let matched = Parameters { function: &name, params, takes_more: false, usage: &usage }.bind(given, span);
        let matched = matched.map_err(|failure| self.report(failure.error, failure.span)).ok()?;
        // A default may read the given arguments, and the defaults before it.
        let mut args = vec![None; function.params.len()];
        let (given, defaulted): (Vec<_>, Vec<_>) = (0..args.len()).partition(|&at| matched.fixed[at].is_some());
        for position in given.into_iter().chain(defaulted) {
            let (value, span) = matched.fixed[position]
                .map_or_else(|| (self.default(callee, position, &args, span), span), |given| (given.value, given.span));
            let param = &function.params[position];
            let what = format!("the parameter `{}` of `{name}`", param.name.text);
            args[position] = Some(self.check(Check::Argument(declared_type(param.declared), what.into()), value, span));
        }
        let args: Vec<_> = args.into_iter().flatten().collect();
        let id = self.unit.function_id(callee);
        let types = self.unit.program[id].result_types.clone();
        let outs: Vec<_> = types.into_iter().map(|types| self.new_value(None, Facts::of_type(types))).collect();
        self.push(Op::Call(id), &args, &outs, Vec::new(), span);
        Some(outs)
    }

    /// A bundled function whose last parameter is the list `more` gets there the named arguments that match no other.
    fn with_further_arguments(&mut self, callee: &Definition, given: &[Given], span: Span) -> Vec<Given> {
        let params = &callee.function.params;
        let is_ours = self.unit.sources.file(callee.file).origin == Origin::Bundled;
        let collector = params.last().filter(|last| is_ours && &*last.name.text == "more");
        let Some(collector) = collector.filter(|last| last.declared == DeclaredType::List) else {
            return given.to_vec();
        };
        let is_further = |name: &Arc<str>| params.iter().all(|param| param.name.text != *name);
        let (further, mut own): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|argument| argument.name.as_ref().is_some_and(is_further));
        if let Some(first) = further.first() {
            let values: Values = further.iter().map(|argument| argument.value).collect();
            let names = further.iter().map(|argument| argument.name.clone()).collect();
            let value = self.emit(Op::Builtin(Builtin::List, names), &values, span);
            own.push(Given { name: Some(collector.name.text.clone()), value, span: first.span });
        }
        own
    }

    fn default(&mut self, callee: &Definition, position: usize, known: &[Option<ValueId>], span: Span) -> ValueId {
        match &callee.function.params[position].default {
            Some(literal)
                if matches!(
                    literal.kind,
                    ExprKind::Int(_) | ExprKind::Double(_) | ExprKind::Bool(_) | ExprKind::String(_)
                ) =>
            {
                self.expression(literal)
            }
            default => {
                let variables = default.iter().flat_map(visit::variables);
                let args: Values = variables.map(|name| self.read_for_default(callee, position, known, name)).collect();
                let id = self.unit.default_id(callee, position);
                self.emit(Op::Call(id), &args, span)
            }
        }
    }

    /// A variable in a default is the other parameter of that name, or else, as in SystemDS, the caller's.
    fn read_for_default(&mut self, callee: &Definition, own: usize, known: &[Option<ValueId>], name: &Name) -> ValueId {
        let (function, variable) = (self.unit.name_of(callee), &name.text);
        if let Some(other) =
            callee.function.params.iter().position(|param| param.name.text == *variable).filter(|&at| at != own)
        {
            let error = error!(Name, "a default of `{function}` reads `{variable}`, whose own default comes later");
            return known[other]
                .unwrap_or_else(|| self.fail(error.with_help("give this argument in the call"), name.span));
        }
        let help = "make it a parameter, or give this argument in the call";
        if !self.is_visible(variable) {
            let error =
                error!(Name, "a default of `{function}` reads `{variable}`, but the caller has no such variable");
            return self.fail(error.with_help(help), name.span);
        }
        self.warn(error!(Name, "a default of `{function}` reads the caller's `{variable}`").with_help(help), name.span);
        self.read(name)
    }

    fn call_builtin(&mut self, builtin: Builtin, call: &Call, given: &[Given], wanted: usize) -> Outcome<Values> {
        let signature = &builtin.signature;
        let bound = self.bind_native(signature, call, given);
        let (args, names) = match bound.and_then(|bound| self.check_shifted(builtin, call, &bound.0).map(|()| bound)) {
            // SystemDS only warns of such a call in a branch or loop, and its own scripts have some.
            Err(Some(failure)) if !self.runs_surely && self.unit.sources.is_from_systemds(self.file) => {
                self.fail_when_reached(failure.error, failure.span);
                return Ok((0..wanted).map(|_| self.constant(f64::NAN, call.span)).collect());
            }
            bound => bound?,
        };
        if signature.needs_all_results && wanted < signature.results.len() {
            let error = error!(Type, "all {} results of `{}` must be taken", signature.results.len(), signature.name);
            return Err(Some(Diagnostic::at(error.with_help(format!("it is called as `{signature}`")), call.span)));
        }
        if let Some(error) = self.evident_error(builtin, call, &args) {
            self.fail_when_reached(error, call.span);
        }
        let op = Op::Builtin(builtin, names);
        let is_pure = op.effects(&args.iter().map(|&arg| self.facts(arg)).collect::<Vec<_>>()).is_pure();
        check_results(call, signature.results.len(), wanted, is_pure)?;
        let mut outs = self.emit_many(op, &args, wanted, call.span);
        if let (Builtin::Read, [data]) = (builtin, &mut outs[..]) {
            *data = self.as_stored(args[0], *data, call.span);
        }
        Ok(outs)
    }

    /// These builtins take their last arguments one place earlier if the weights are left out. An argument that
    /// is named for its place must not be taken for the next one.
    fn check_shifted(&self, builtin: Builtin, call: &Call, args: &[ValueId]) -> Outcome<()> {
        let (weights, last) = match builtin {
            Builtin::Quantile | Builtin::Moment => (1, 2),
            Builtin::Table => (2, 4),
            _ => return Ok(()),
        };
        let params = builtin.signature.params;
        let is_given = |at: usize| self.facts(args[at]).is_given();
        let is_named =
            |at: usize| call.arguments.iter().flat_map(|given| &given.name).any(|name| &*name.text == params[at].name);
        let is_shifted = !is_given(last) && is_given(last - 1);
        let is_short = last == 2 && !is_given(1) && !is_given(2);
        if is_short || (is_shifted && (weights..last).any(is_named)) {
            let error = error!(Type, "`{}` needs the argument `{}`", builtin.signature.name, params[last].name);
            return Err(Some(Diagnostic::at(
                error.with_help(format!("it is called as `{}`", builtin.signature)),
                call.span,
            )));
        }
        Ok(())
    }

    /// What `read` gives depends on the `.mtd` file, and most rewrites need to know that it is a matrix.
    fn as_stored(&mut self, path: ValueId, data: ValueId, span: Span) -> ValueId {
        let is_open = self.sees_initial_files && self.facts(data).types.may_be(Type::MATRIX);
        match self.facts(path).text().filter(|path| is_open && self.unit.sources.files.holds_matrix(path.as_ref())) {
            Some(path) => self.check(
                Check::Argument(Type::MATRIX, format!("{path}, as it was when the script started,").into()),
                data,
                span,
            ),
            None => data,
        }
    }

    /// An argument for each parameter and then the rest, with the names of the latter if any has one.
    fn bind_native(&mut self, signature: &Signature, call: &Call, given: &[Given]) -> Outcome<(Values, RestNames)> {
        let function = &*call.function.text;
        let fixed = || signature.params.iter().filter(|param| param.presence != Presence::Rest);
        let params = fixed().map(|param| (param.name, param.presence == Presence::Required)).collect();
        let takes_more = fixed().count() < signature.params.len();
        let parameters = Parameters { function, params, takes_more, usage: &|| signature.to_string() };
        let given = &self.without_idle_names(signature, given);
        if let Binding::Named { unnamed } = signature.binding
            && let Some(argument) = given.iter().filter(|given| given.name.is_none()).nth(unnamed)
        {
            let error = parameters.misuse(error!(Type, "`{function}` takes this argument by name"));
            return Err(Some(Diagnostic::at(error, argument.span)));
        }
        let matched = parameters.bind(given, call.span)?;
        let mut args = Values::new();
        for (param, argument) in fixed().zip(matched.fixed) {
            args.push(match (argument, param.presence) {
                (Some(argument), _) => argument.value,
                (None, Presence::Default(literal)) => self.constant(literal, call.span),
                (None, _) => self.constant(Value::Unset, call.span),
            });
        }
        args.extend(matched.more.iter().map(|argument| argument.value));
        let has_names = matched.more.iter().any(|argument| argument.name.is_some());
        Ok((args, matched.more.iter().filter(|_| has_names).map(|argument| argument.name.clone()).collect()))
    }

    /// Drops the arguments that the builtin ignores. In a call of a positional one, the named arguments go to their
    /// parameters first, as in R; a name that it lacks is passed over, as in SystemDS, if one argument has no name.
    fn without_idle_names(&mut self, signature: &Signature, given: &[Given]) -> Vec<Given> {
        let (function, is_positional) = (signature.name, signature.binding == Binding::Positional);
        let passes_over = is_positional && given.iter().any(|given| given.name.is_none());
        let mut kept = Vec::new();
        for argument in given {
            let name = argument.name.as_deref().unwrap_or_default();
            if let Some((_, advice)) = signature.ignored.iter().find(|(ignored, _)| *ignored == name) {
                let warning = error!(Name, "`{function}` ignores `{name}`");
                advice.inspect(|advice| self.warn(warning.with_help(*advice), argument.span));
            } else if passes_over && !name.is_empty() && signature.params.iter().all(|param| param.name != name) {
                let warning = error!(Name, "`{function}` has no parameter `{name}`, so this argument goes by position");
                self.warn(warning.with_help(format!("it is called as `{signature}`")), argument.span);
                kept.push(Given { name: None, ..argument.clone() });
            } else {
                kept.push(argument.clone());
            }
        }
        kept.sort_by_key(|argument| is_positional && argument.name.is_none());
        kept
    }

    fn call_primitive(&mut self, function: &primitive::Function, call: &Call) -> Outcome<ValueId> {
        let span = call.span;
        if function.form == Form::Exists {
            return self.exists(call);
        }
        let given = self.arguments(call);
        let args = self.bind_native(&function.signature, call, &given)?.0;
        let first = &args[..1];
        Ok(match function.form {
            Form::Plain(primitive) => self.primitive(primitive, &args, span),
            Form::Extreme(aggregate, _) if args.len() == 1 => {
                self.primitive(Primitive::Aggregate(aggregate, Over::All), first, span)
            }
            Form::Extreme(_, op) => {
                args[1..].iter().fold(args[0], |best, &next| self.primitive(Primitive::Binary(op), &[best, next], span))
            }
            Form::Mean if given.len() == 1 => {
                self.primitive(Primitive::Aggregate(Aggregate::Mean, Over::All), first, span)
            }
            Form::Mean => self.emit(Op::builtin(Builtin::Mean), &args, span),
            Form::Covariance if given.len() == 1 => self.covariances(args[0], span),
            Form::Covariance => self.emit(Op::builtin(Builtin::Cov), &args, span),
            Form::Is(types) => self.emit(Op::Is(types), first, span),
            Form::Deviation(over) => {
                let variance = self.primitive(Primitive::Aggregate(Aggregate::Variance, over), first, span);
                self.primitive(Primitive::Unary(UnaryOp::Sqrt), &[variance], span)
            }
            Form::Logarithm if given.len() == 1 => self.primitive(Primitive::Unary(UnaryOp::Log), first, span),
            Form::Logarithm => self.primitive(Primitive::Binary(BinaryOp::Log), &args, span),
            Form::Predicate => {
                use BinaryOp::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};
                let named = self.facts(args[2]).text();
                let op = [Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual]
                    .into_iter()
                    .find(|op| Some(op.name()) == named);
                let refusal = || {
                    Diagnostic::at(
                        error!(Value, "`op` of `ppred` must be a literal comparison such as \">=\""),
                        call.span,
                    )
                };
                self.primitive(Primitive::Binary(op.ok_or_else(refusal)?), &args[..2], span)
            }
            Form::Exists | Form::Gradient => unreachable!("its arguments are not evaluated first"),
        })
    }

    fn covariances(&mut self, matrix: ValueId, span: Span) -> ValueId {
        let means = self.primitive(Primitive::Aggregate(Aggregate::Mean, Over::Columns), &[matrix], span);
        let centred = self.binary(BinaryOp::Subtract, matrix, means, span);
        let products = self.primitive(Primitive::Product([true, false]), &[centred, centred], span);
        let (rows, one) = (self.primitive(Primitive::Extent(Extent::Rows), &[matrix], span), self.constant(1, span));
        let divisor = self.binary(BinaryOp::Subtract, rows, one, span);
        let divisor = self.binary(BinaryOp::Max, divisor, one, span);
        self.binary(BinaryOp::Divide, products, divisor, span)
    }

    fn exists(&mut self, call: &Call) -> Outcome<ValueId> {
        let name = match call.arguments.iter().map(|argument| &argument.value.kind).collect::<Vec<_>>()[..] {
            [ExprKind::String(name)] => name,
            [ExprKind::Read(target)] if target.is_whole() => &target.name.text,
            [ExprKind::Argument(name)] => return Ok(self.constant(self.unit.arguments.contains_key(name), call.span)),
            _ => {
                return Err(Some(Diagnostic::at(
                    error!(Type, "`exists` takes one variable name, bare or as a string literal"),
                    call.span,
                )));
            }
        };
        let value = self.current(name, call.span);
        Ok(self.emit(Op::Is(Type::ANY), &[value], call.span))
    }
}

/// `must_be_used` is for a builtin that does nothing but give its results.
pub(super) fn check_results(call: &Call, results: usize, wanted: usize, must_be_used: bool) -> Result<(), Diagnostic> {
    let name = &call.function.text;
    let error = match (results, wanted) {
        (1.., 0) if must_be_used => {
            error!(Type, "the result of `{name}` is not used").with_help("assign it to a variable, or `print` it")
        }
        (0, 1..) => error!(Type, "`{name}` gives no result").with_help("call it as a statement of its own"),
        _ if wanted > results => error!(Type, "{wanted} results are taken from `{name}`, but it gives only {results}"),
        _ => return Ok(()),
    };
    Err(Diagnostic::at(error, call.span))
}
