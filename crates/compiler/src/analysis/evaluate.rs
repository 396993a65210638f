//! Constant folding. It calls the operators themselves, so it cannot disagree with a run.

use std::sync::Arc;

use ferrodml_ir::Op;
use ferrodml_kernels::{Pool, Result, bail};
use ferrodml_ops::{Facts, Host, List, Results, Settings, Type, Value, one};

/// Longer text is left to the run: a few doublings would fill memory.
const LONGEST_TEXT: usize = 1000;

/// The operator's own rule, or its result if that is a scalar made from constants.
pub(super) fn facts(op: &Op, args: &[&Facts]) -> Results<Facts> {
    let facts = op.facts(args);
    match &facts[..] {
        [only] if only.is(Type::SCALAR) && only.constant.is_none() => {
            constant(op, args).map_or(facts, |value| one(Facts::of_value(&value)))
        }
        _ => facts,
    }
}

fn constant(op: &Op, args: &[&Facts]) -> Option<Value> {
    let known = |facts: &&Facts| facts.constant.clone().or((!facts.is_given()).then_some(Value::Unset));
    let mut values: Vec<_> = args.iter().map(known).collect::<Option<_>>()?;
    let host = Sandbox { pool: Pool::new(1 << 20), settings: Settings::default() };
    let value = match op {
        Op::Primitive(primitive) => primitive.run(&host.pool, &values.iter().collect::<Vec<_>>()).ok()?,
        Op::Check(check) => check.apply(values.pop()?).ok()?,
        Op::Builtin(builtin, names) if op.effects(args).is_pure() => {
            builtin.invoke(&host, &mut values, names, 1).ok()?.pop()?
        }
        _ => return None,
    };
    (!matches!(&value, Value::String(text) if text.len() > LONGEST_TEXT)).then_some(value)
}

/// The host of a builtin without effects, which asks for nothing but memory.
struct Sandbox {
    pool: Pool,
    settings: Settings,
}

impl Host for Sandbox {
    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn print(&self, _: &str) -> Result<()> {
        bail!(Unsupported, "nothing is printed while compiling")
    }

    fn warn(&self, _: &str) {}

    fn fresh_seed(&self) -> i64 {
        0
    }

    fn clock(&self) -> i64 {
        0
    }

    fn call_function(&self, _: &str, _: Vec<(Option<Arc<str>>, Value)>, _: bool) -> Result<List> {
        bail!(Unsupported, "nothing is called while compiling")
    }
}
