//! Constant folding. It calls the operators themselves, so it cannot disagree with a run.

use ferrodml_ir::Op;
use ferrodml_kernels::Pool;
use ferrodml_ops::{Facts, Host, Results, Sandbox, Type, Value, one};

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
    let host = Sandbox::new(Pool::new(1 << 20));
    let value = match op {
        Op::Primitive(primitive) => primitive.run(host.pool(), &values.iter().collect::<Vec<_>>()).ok()?,
        Op::Check(check) => check.apply(values.pop()?).ok()?,
        Op::Builtin(builtin, names) if op.effects(args).is_pure() => {
            builtin.invoke(&host, &mut values, names, 1).ok()?.pop()?
        }
        _ => return None,
    };
    (!matches!(&value, Value::String(text) if text.len() > LONGEST_TEXT)).then_some(value)
}
