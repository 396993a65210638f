//! How an operator says what its derivative is. The compiler's `gradient` pass applies these rules.
//!
//! A *gradient* here is the derivative of the loss by one value. That of a matrix may be *spread*: a number, a row or a
//! column that stands for its repetition. That of a list is a list, in which the number 0 or a missing end stands for
//! zeros.

use std::borrow::Cow;

pub enum Derivative {
    /// It is an error if the loss depends on a variable through the operator.
    Missing,
    /// Its results count as constants.
    Zero,
    /// Of a cell-wise operator: for each operand, the formula that the result's gradient is multiplied by.
    Slopes(&'static [&'static str]),
    Rule(Rule),
}

/// Statements of DML. They read the parameters and results by their names, what a rest parameter collects as `x1`, `x2`
/// and so on, and the gradient of a result `r` as `d_r`. They assign `d_p` for each parameter `p` that the results vary
/// with. Only what is wanted of them runs.
///
/// A rule that reads `earlier` gets the gradient that its first parameter has so far, to add to in place.
/// Rules may call the library's private functions, and [`crate::primitive::INTERNAL`] and the internal builtins.
pub struct Rule {
    pub text: Cow<'static, str>,
    /// Whether the gradients that it takes and gives may be spread.
    pub is_spread: bool,
    /// The results that count as constants. It is an error if the loss needs another whose gradient the rule ignores.
    pub constants: &'static [usize],
}

/// A rule whose gradients have the shapes of their values.
pub fn rule(text: impl Into<Cow<'static, str>>) -> Derivative {
    rule_but_for(&[], text)
}

pub fn rule_but_for(constants: &'static [usize], text: impl Into<Cow<'static, str>>) -> Derivative {
    Derivative::Rule(Rule { text: text.into(), is_spread: false, constants })
}

pub fn spread_rule(text: impl Into<Cow<'static, str>>) -> Derivative {
    Derivative::Rule(Rule { text: text.into(), is_spread: true, constants: &[] })
}

/// The rule of an operator whose result equals `formula`, a number or a matrix, of these parameters.
pub fn rule_of_formula(formula: &str, params: &[&str]) -> Derivative {
    let (gradients, params) = (params.join(", d_"), params.join(", "));
    rule(format!("[total, d_{gradients}] = grad(sum(as_cells(term(d_result, {formula}))), {params})"))
}
