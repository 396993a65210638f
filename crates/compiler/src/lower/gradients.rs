//! Lowering a call of `grad`, and the rules that the pass in [`crate::gradient`] applies.

use std::sync::Arc;

use ferrodml_error::error;
use ferrodml_ir::{Check, Diagnostic, Function, Op, Region, Values};
use ferrodml_ops::{Facts, Type};
use ferrodml_syntax::ast::{Argument, Call, ExprKind, Name};

use super::body::Body;
use super::calls::check_results;
use super::{Lowering, visit};
use crate::gradient::facts_of_derivative;

const USAGE: &str = "it is called as `[value, dW, db] = grad(loss(X, y, W, b), W, b)`";

impl Body<'_, '_> {
    pub fn gradient(&mut self, call: &Call, wanted: usize) -> Result<Values, Diagnostic> {
        let [Argument { name: None, value: expression }, variables @ ..] = &call.arguments[..] else {
            let error = error!(Type, "`grad` needs an expression and then its variables, without names");
            return Err(Diagnostic::at(error.with_help(USAGE), call.span));
        };
        let (used, mut names) = (visit::variables(expression), Vec::<&Name>::new());
        for Argument { name: label, value } in variables {
            let error = match &value.kind {
                ExprKind::Read(target) if label.is_none() && target.is_whole() => match &target.name.text {
                    name if used.iter().all(|own| own.text != *name) => {
                        error!(Name, "the expression of `grad` does not use `{name}`").with_help(
                            "other variables are constants, even if they were made from it: move that step into the \
                             expression, or into a function that it calls",
                        )
                    }
                    name if names.iter().any(|own| own.text == *name) => error!(Name, "`grad` is given `{name}` twice"),
                    _ => {
                        names.push(&target.name);
                        continue;
                    }
                },
                _ => error!(Type, "the arguments of `grad` after the first must be plain variables").with_help(USAGE),
            };
            return Err(Diagnostic::at(error, value.span));
        }
        if names.is_empty() {
            return Err(Diagnostic::at(error!(Type, "`grad` needs a variable").with_help(USAGE), call.span));
        }
        if wanted == 1 {
            let error = error!(Type, "the first result of `grad` is only the value of its expression");
            return Err(Diagnostic::at(error.with_help(USAGE), call.span));
        }
        check_results(call, 1 + names.len(), wanted, true)?;
        let args: Values = names.iter().map(|name| self.read(name)).collect();
        let (region, _, (params, loss)) = self.region(|body| {
            let param = |(name, &arg): (&&Name, _)| {
                let param = body.new_value(None, Facts::of_type(body.facts(arg).types));
                body.set(&name.text, param);
                param
            };
            let (params, value) = (names.iter().zip(&args).map(param).collect(), body.expression(expression));
            (params, body.check(Check::Loss, value, expression.span))
        });
        let mut outs = vec![self.new_value(None, Facts::of_type(Type::DOUBLE))];
        outs.extend(args.iter().map(|&arg| self.new_value(None, facts_of_derivative(self.facts(arg)))));
        self.push(Op::Grad, &args, &outs, vec![Region { params, results: vec![loss], ..region }], call.span);
        self.unit.has_gradients = true;
        Ok(outs[..wanted].into())
    }
}

impl Lowering<'_> {
    /// A function of `inputs` that runs `text`. It gives those of `outputs` that the text assigns, and these are marked.
    pub fn rule(&mut self, text: &str, inputs: &[(Arc<str>, Type)], outputs: &[String]) -> (Function, Vec<bool>) {
        let file = self.sources.file_of_rules();
        let parsed = ferrodml_syntax::parse(file, text);
        assert!(parsed.errors.is_empty(), "a rule is not DML: {text}");
        let assigned = visit::assigned(&parsed.script.statements);
        let are_given: Vec<_> = outputs.iter().map(|name| assigned.iter().any(|own| **own == **name)).collect();
        let mut body = Body::new(self, file, Function::named("rule".into()));
        for (name, types) in inputs {
            let param = body.param(None, *types);
            body.set(name, param);
        }
        body.statements(&parsed.script.statements);
        let given = outputs.iter().zip(&are_given).filter(|(_, is_given)| **is_given);
        let results = given.map(|(name, _)| body.current(name, Default::default())).collect();
        let function = body.finish(results);
        self.lower_pending();
        (function, are_given)
    }
}
