//! The rules of the operators for `grad`. Those of indexing stand here, and the others in their declarations.

use ferrodml_ops::derivative::{Derivative, spread_rule};
use ferrodml_ops::{Facts, Presence, Type};

use crate::{Axes, Axis, Check, Op};

impl Check {
    /// Whether a gradient passes through it. A conversion to an int rounds.
    pub fn keeps_gradient(&self) -> bool {
        matches!(self, Self::Saved(_)) || self.accepted().may_be(Type::DOUBLE | Type::MATRIX | Type::LIST | Type::FRAME)
    }
}

impl Op {
    /// Not for checks, calls and operators with regions, which the pass looks into.
    pub fn derivative(&self, args: &[Facts]) -> Derivative {
        match self {
            Self::Primitive(primitive) => primitive.derivative(),
            Self::Builtin(builtin, _) => (builtin.signature.derivative)(args),
            Self::Index(axes) => of_index(*axes),
            Self::Assign(axes) => of_assignment(*axes),
            _ => Derivative::Zero,
        }
    }

    /// What its rule calls its `count` arguments.
    pub fn argument_names(&self, count: usize) -> Vec<String> {
        let (first, last): (Vec<_>, _) = match self {
            Self::Primitive(primitive) => (primitive.operand_names().into(), None),
            Self::Builtin(builtin, _) => {
                let fixed = builtin.signature.params.iter().filter(|param| param.presence != Presence::Rest);
                (fixed.map(|param| param.name).collect(), None)
            }
            _ => (vec!["X"], matches!(self, Self::Assign(_)).then_some("value")),
        };
        let others = (1..=count - first.len() - last.iter().len()).map(|number| format!("x{number}"));
        first.into_iter().map(String::from).chain(others).chain(last.map(String::from)).collect()
    }

    pub fn result_names(&self) -> &'static [&'static str] {
        if let Self::Builtin(builtin, _) = self { builtin.signature.results } else { &["result"] }
    }
}

/// The index as a script has it, and the statements that find the `first` and `last` item that it picks of a list.
fn written(axes: Axes) -> (String, &'static str) {
    let side = |axis, first: usize| match axis {
        Axis::All => String::new(),
        Axis::One => format!("x{first}"),
        Axis::Range => format!("x{first}:x{}", first + 1),
    };
    let ends = match axes.rows {
        Axis::All => "first = 1; last = length(X)",
        Axis::One => "first = item_position(X, x1); last = first",
        Axis::Range => "first = item_position(X, x1); last = item_position(X, x2)",
    };
    (format!("[{}, {}]", side(axes.rows, 1), side(axes.cols, 1 + axes.rows.bounds())), ends)
}

fn of_index(axes: Axes) -> Derivative {
    let (index, ends) = written(axes);
    spread_rule(format!(
        "d_X = earlier
         if (is_matrix(X)) {{ d_X = broadcast(earlier, shape_code(X)); d_X{index} += d_result }}
         else if (is_list(X)) {{
           {ends}
           for (k in seq(first, last, 1))
             d_X = with_item(d_X, k, add_gradients(item(d_X, k), item(d_result, k - first + 1)))
         }}"
    ))
}

fn of_assignment(axes: Axes) -> Derivative {
    let (index, ends) = written(axes);
    spread_rule(format!(
        "if (is_matrix(X)) {{
           d_X = broadcast(d_result, shape_code(X)); part = d_X{index}; code = shape_code(part)
           d_X{index} = broadcast(0.0, code); d_value = unbroadcast(part, code, shape_code(value))
         }} else if (is_list(X)) {{
           {ends}; d_X = d_result; d_value = 0.0
           for (k in seq(first, last, 1)) {{
             d_value = with_item(d_value, k - first + 1, item(d_X, k)); d_X = with_item(d_X, k, 0.0)
           }}
           if (!is_list(value)) d_value = item(d_value, 1)
         }} else {{ d_X = d_result; d_value = no_derivative('assigning to a frame') }}"
    ))
}
