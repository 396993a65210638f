//! The rules of the primitives for `grad`. Those of cell-wise operators stand in their declarations.

use ferrodml_kernels::aggregate::{Aggregate, Over};

use super::Primitive;
use crate::derivative::{Derivative, rule, spread_rule};

impl Primitive {
    /// What its rule calls its operands.
    pub fn operand_names(self) -> &'static [&'static str] {
        match self {
            Self::Select => &["test", "yes", "no"],
            Self::Broadcast => &["x", "to"],
            Self::Unbroadcast => &["x", "from", "to"],
            _ if self.arity() == 1 => &["x"],
            _ => &["a", "b"],
        }
    }

    pub fn derivative(self) -> Derivative {
        match self {
            Self::Unary(op) => Derivative::Slopes(op.declaration().slopes),
            Self::Binary(op) => Derivative::Slopes(op.declaration().slopes),
            Self::Select => Derivative::Slopes(&["0", "test != 0", "test == 0"]),
            Self::Aggregate(aggregate, over) => of_aggregate(aggregate, over),
            Self::Product([left, right]) => {
                let (a, b) = (turned("a", !left), turned("b", !right));
                let d_a =
                    if left { format!("{} %*% t(d_result)", turned("b", right)) } else { format!("d_result %*% {b}") };
                let d_b =
                    if right { format!("t(d_result) %*% {}", turned("a", left)) } else { format!("{a} %*% d_result") };
                rule(format!("d_a = {d_a}; d_b = {d_b}"))
            }
            Self::Transpose => rule("d_x = t(d_result)"),
            Self::Extent(_) | Self::ShapeCode => Derivative::Zero,
            Self::Broadcast => spread_rule("d_x = unbroadcast(d_result, shape_code(result), shape_code(x))"),
            // The result is spread over `to`, so each of its cells is the mean of those that it stands for.
            Self::Unbroadcast => spread_rule(
                "count = unbroadcast(1.0, to, shape_code(result))
                 if (is_list(d_result)) d_x = d_result else d_x = unbroadcast(d_result / count, from, shape_code(x))",
            ),
        }
    }

    /// A cheaper rule for a gradient that is one number for all cells, if there is one. So the sum of a product that is
    /// too large to form has a gradient too.
    pub fn derivative_for_number(self) -> Option<Derivative> {
        // The sums of the other factor along its outer side, laid along the inner side of this one.
        let sums = |other: &str, by_rows: bool, is_turned: bool| {
            turned(&format!("{}Sums({other})", if by_rows { "row" } else { "col" }), is_turned)
        };
        match self {
            Self::Transpose => Some(spread_rule("d_x = d_result")),
            Self::Product([left, right]) => {
                let (of_b, of_a) = (sums("b", !right, left == right), sums("a", left, left == right));
                Some(spread_rule(format!("d_a = term(d_result, {of_b}); d_b = term(d_result, {of_a})")))
            }
            _ => None,
        }
    }
}

fn turned(matrix: &str, is_turned: bool) -> String {
    if is_turned { format!("t({matrix})") } else { matrix.into() }
}

fn of_aggregate(aggregate: Aggregate, over: Over) -> Derivative {
    let (sum, mean, product, count) = match over {
        Over::All => ("sum", "mean", "prod", "length"),
        Over::Rows => ("rowSums", "rowMeans", "rowProds", "ncol"),
        Over::Columns => ("colSums", "colMeans", "colProds", "nrow"),
    };
    spread_rule(match aggregate {
        Aggregate::Sum => "d_x = d_result".into(),
        Aggregate::Mean => format!("d_x = d_result / {count}(x)"),
        Aggregate::Variance => format!("d_x = term(x - {mean}(x), d_result * (2 / max({count}(x) - 1, 1)))"),
        Aggregate::Min | Aggregate::Max => format!("ties = x == result; d_x = term(ties, d_result / {sum}(ties))"),
        // Each cell gets the product of the others. `zeros` is 0, but has the slope that a second derivative needs.
        Aggregate::Product => format!(
            "is_zero = x == 0; nonzero = ifelse(is_zero, 1, x); zeros = ifelse(is_zero, x, 0)
             other_count = {sum}(is_zero) - is_zero
             other_zeros = (other_count == 0) + (other_count == 1) * ({sum}(zeros) - zeros)
             d_x = term(term({product}(nonzero) / nonzero, other_zeros), d_result)"
        ),
        Aggregate::IndexMin | Aggregate::IndexMax => return Derivative::Zero,
    })
}
