//! The indices of a `for` or `parfor` loop.

use ferrodml_kernels::{Result, error};
use ferrodml_ops::Value;

#[derive(Clone, Copy)]
pub struct Range {
    pub first: i64,
    step: i64,
    pub rounds: u64,
}

impl Range {
    /// Without a step, it goes up or down by 1 and is never empty.
    pub fn between(from: &Value, to: &Value, step: &Value) -> Result<Self> {
        let (first, last) = (bound(from)?, bound(to)?);
        let step = match step {
            Value::Unset => 1 - 2 * i64::from(first > last),
            step => bound(step)?,
        };
        let points_away = step == 0 || (first != last && (first < last) != (step > 0));
        let rounds = if points_away { 0 } else { (first.abs_diff(last) / step.unsigned_abs()).saturating_add(1) };
        Ok(Self { first, step, rounds })
    }

    pub fn from_values(values: &[Value]) -> Self {
        let [first, step, rounds] = [0, 1, 2].map(|position| values[position].whole_number().unwrap_or_default());
        Self { first, step, rounds: rounds as u64 }
    }

    pub fn index(self, round: u64) -> i64 {
        self.first.wrapping_add(self.step.wrapping_mul(round as i64))
    }
}

impl From<Range> for Vec<Value> {
    fn from(range: Range) -> Self {
        vec![range.first.into(), range.step.into(), Value::Int(range.rounds as i64)]
    }
}

fn bound(value: &Value) -> Result<i64> {
    value.whole_number().ok_or_else(|| {
        let error = error!(Type, "the bounds of a loop must be numbers, but one is {}", value.describe());
        if matches!(value, Value::Matrix(_)) {
            error.with_help("`as.scalar(X[i, j])` gives a cell as a number")
        } else {
            error
        }
    })
}
