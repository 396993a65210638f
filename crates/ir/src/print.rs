//! The IR as text.

use std::fmt::{self, Display, Formatter, Write};

use ferrodml_ops::{Value, text};

use crate::{Check, Function, Node, Op, Program, Region, ValueId};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for function in &self.functions {
            write!(f, "function {} ", function.name)?;
            Printer { program: self, function }.region(f, &function.body, 0)?;
            f.write_char('\n')?;
        }
        Ok(())
    }
}

struct Printer<'a> {
    program: &'a Program,
    function: &'a Function,
}

impl Printer<'_> {
    fn region(&self, f: &mut Formatter<'_>, region: &Region, indent: usize) -> fmt::Result {
        if !region.params.is_empty() {
            write!(f, "|{}| ", self.values(&region.params))?;
        }
        f.write_str("{\n")?;
        region.nodes.iter().try_for_each(|node| self.node(f, node, indent + 2))?;
        if !region.results.is_empty() {
            writeln!(f, "{:indent$}  yield {}", "", self.values(&region.results))?;
        }
        write!(f, "{:indent$}}}", "")
    }

    fn node(&self, f: &mut Formatter<'_>, node: &Node, indent: usize) -> fmt::Result {
        write!(f, "{:indent$}", "")?;
        if !node.outs.is_empty() {
            write!(f, "{} = ", self.values(&node.outs))?;
        }
        match &node.op {
            Op::Call(callee) => write!(f, "call {}", self.program[*callee].name)?,
            op => write!(f, "{op}")?,
        }
        if !node.args.is_empty() {
            write!(f, " {}", self.values(&node.args))?;
        }
        for region in &node.regions {
            f.write_char(' ')?;
            self.region(f, region, indent)?;
        }
        f.write_char('\n')
    }

    fn values(&self, values: &[ValueId]) -> String {
        let name =
            |&value: &ValueId| format!("{}%{}", self.function.value_name(value).map_or("", |name| name), value.index());
        values.iter().map(name).collect::<Vec<_>>().join(", ")
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(Value::String(text)) => write!(f, "{text:?}"),
            Self::Constant(value) => f.write_str(&text::scalar(value).unwrap_or("unset".into())),
            Self::Primitive(primitive) => primitive.fmt(f),
            Self::Builtin(builtin, _) => f.write_str(builtin.signature.name),
            Self::Index(_) => f.write_str("index"),
            Self::Cell => f.write_str("cell"),
            Self::Grad => f.write_str("grad"),
            Self::Group => f.write_str("group"),
            Self::Assign(_) => f.write_str("assign"),
            Self::Check(Check::Assigned(_)) => f.write_str("assigned"),
            Self::Check(check) => write!(f, "as[{}]", check.accepted()),
            Self::CheckProduct(_) => f.write_str("check_product"),
            Self::Is(types) => write!(f, "is[{types}]"),
            Self::Fail(_) => f.write_str("fail"),
            Self::Call(_) => f.write_str("call"),
            Self::If => f.write_str("if"),
            Self::Loop => f.write_str("loop"),
            Self::For => f.write_str("for"),
            Self::ParFor(_) => f.write_str("parfor"),
            Self::Once(loops) => write!(f, "once[{loops}]"),
        }
    }
}
