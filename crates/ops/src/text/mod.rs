//! Values as text.

use std::borrow::Cow;

use ferrodml_kernels::number_text;

use crate::Value;

/// The printed form of a scalar.
pub fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Int(int) => Some(int.to_string().into()),
        Value::Double(double) => Some(number_text::double(*double).into()),
        Value::Bool(truth) => Some(if *truth { "TRUE" } else { "FALSE" }.into()),
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Unset | Value::Matrix(_) | Value::Frame(_) | Value::List(_) | Value::Tensor(_) => None,
    }
}
