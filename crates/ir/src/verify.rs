//! The rules of well-formed IR. A broken one is a fault of the compiler, never of the script.

use crate::{Function, Node, Op, Program, Region, ValueId};

/// Checks `function`, whose calls refer to `program`.
pub fn verify(program: &Program, function: &Function) -> Result<(), String> {
    let mut verifier = Verifier { program, states: vec![State::Undefined; function.value_count()], loops: 0 };
    let signature = (function.param_types.len(), function.result_types.len());
    let outcome = if signature == (function.body.params.len(), function.body.results.len()) {
        verifier.region(&function.body)
    } else {
        Err("the body does not match the signature".into())
    };
    outcome.map_err(|fault| format!("in {}: {fault}", function.name))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    program: &'a Program,
    states: Vec<State>,
    loops: usize,
}

impl Verifier<'_> {
    fn region(&mut self, region: &Region) -> Result<(), String> {
        self.define(&region.params)?;
        for node in &region.nodes {
            self.require(&node.args)?;
            if !self.has_right_form(node) {
                return Err(format!("`{}` has the wrong number of arguments, results or regions", node.op));
            }
            self.loops += usize::from(node.op.is_loop());
            node.regions.iter().try_for_each(|inner| self.region(inner))?;
            self.loops -= usize::from(node.op.is_loop());
            self.define(&node.outs)?;
        }
        self.require(&region.results)?;
        for value in region.params.iter().chain(region.nodes.iter().flat_map(|node| &node.outs)) {
            self.states[value.index()] = State::OutOfScope;
        }
        Ok(())
    }

    fn define(&mut self, values: &[ValueId]) -> Result<(), String> {
        values.iter().try_for_each(|value| match std::mem::replace(&mut self.states[value.index()], State::Visible) {
            State::Undefined => Ok(()),
            _ => Err(format!("%{} is defined twice", value.index())),
        })
    }

    fn require(&self, values: &[ValueId]) -> Result<(), String> {
        match values.iter().find(|value| self.states[value.index()] != State::Visible) {
            Some(value) => Err(format!("%{} is used where it is not visible", value.index())),
            None => Ok(()),
        }
    }

    fn has_right_form(&self, node: &Node) -> bool {
        let (args, outs) = (node.args.len(), node.outs.len());
        let regions: Vec<_> = node.regions.iter().map(|region| (region.params.len(), region.results.len())).collect();
        let is_simple = |wanted_args, wanted_outs| (args, outs) == (wanted_args, wanted_outs) && regions.is_empty();
        match &node.op {
            Op::Constant(_) => is_simple(0, 1),
            Op::Primitive(primitive) => is_simple(primitive.arity(), 1),
            Op::Builtin(builtin, _) => regions.is_empty() && outs <= builtin.signature.results.len(),
            Op::Index(axes) => is_simple(1 + axes.rows.bounds() + axes.cols.bounds(), 1),
            Op::Assign(axes) => is_simple(2 + axes.rows.bounds() + axes.cols.bounds(), 1),
            Op::Check(_) | Op::Is(_) => is_simple(1, 1),
            Op::Cell => is_simple(3, 1),
            Op::Grad => regions == [(args, 1)] && outs == 1 + args,
            Op::Group => regions == [(args, outs)],
            Op::CheckProduct(_) => is_simple(2, 0),
            Op::Fail(_) => is_simple(0, 0),
            Op::Call(callee) => {
                is_simple(self.program[*callee].param_types.len(), self.program[*callee].result_types.len())
            }
            Op::If => args == 1 && regions == [(0, outs), (0, outs)],
            Op::Loop => args == outs && regions == [(outs, 1 + outs)],
            Op::For => args == 3 + outs && regions == [(1 + outs, outs)],
            Op::ParFor(merges) => args == 4 + outs && regions == [(1 + outs, outs)] && merges.len() == outs,
            Op::Once(loops) => args == 0 && regions == [(0, outs)] && (1..=self.loops).contains(loops),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    fn program(read_inner_value: bool) -> Program {
        let mut main = Function::named("main".into());
        let [test, inner, chosen] = ["test", "inner", "chosen"].map(|name| main.new_value(Some(name.into())));
        let constant = |value: i64, out| Node::new(Op::Constant(value.into()), &[], &[out], Site::default());
        let mut branch = Node::new(Op::If, &[test], &[chosen], Site::default());
        branch.regions.push(Region { params: vec![], nodes: vec![constant(2, inner)], results: vec![inner] });
        branch.regions.push(Region { results: vec![if read_inner_value { inner } else { test }], ..Region::default() });
        main.body.nodes = vec![constant(1, test), branch];
        Program { functions: vec![main] }
    }

    #[test]
    fn a_value_is_not_visible_in_another_branch() {
        let (good, bad) = (program(false), program(true));
        assert_eq!(verify(&good, &good.functions[0]), Ok(()));
        assert_eq!(verify(&bad, &bad.functions[0]), Err("in main: %1 is used where it is not visible".into()));
    }

    #[test]
    fn programs_print_with_the_names_of_variables() {
        let text = "function main {\n  test%0 = 1\n  chosen%2 = if test%0 {\n    inner%1 = 2\n    yield inner%1\n  } {\n    yield test%0\n  }\n}\n";
        assert_eq!(program(false).to_string(), text);
    }
}
