//! The indices of a `for` or `parfor` loop.

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::number_text::double;
use ferrodml_kernels::reshape::Sequence;

use crate::Value;

#[derive(Clone, Copy)]
pub struct Range {
    pub first: i64,
    pub step: i64,
    pub rounds: u64,
}

impl Range {
    /// Without a step, the bounds are cut to whole numbers, and it goes up or down by 1 and is never empty. With one,
    /// it has a round for each number of `seq`. If those are not whole, its indices count the steps from 0.
    pub fn between(from: &Value, to: &Value, step: &Value) -> Result<Self> {
        let (first, last) = (bound(from)?, bound(to)?);
        if let Value::Unset = step {
            return Ok(Self::of_ints(first, last, 1 - 2 * i64::from(first > last)));
        }
        let stride = bound(step)?;
        let [start, end, by] = [from, to, step].map(|value| value.number().expect("a bound is a number"));
        if !start.is_finite() || !by.is_finite() || by == 0.0 {
            let [start, by] = [start, by].map(double);
            bail!(Value, "a loop from {start} by {by} is not possible: both must be finite, and the step not 0");
        }
        let rounds = Sequence::count_between(start, end, by) as u64;
        Ok(match (start.fract() == 0.0 && by.fract() == 0.0, end.fract() == 0.0) {
            (true, true) => Self::of_ints(first, last, stride),
            (true, false) => Self { first, step: stride, rounds },
            (false, _) => Self { first: 0, step: 1, rounds },
        })
    }

    fn of_ints(first: i64, last: i64, step: i64) -> Self {
        let points_away = first != last && (first < last) != (step > 0);
        let rounds = if points_away { 0 } else { (first.abs_diff(last) / step.unsigned_abs()).saturating_add(1) };
        Self { first, step, rounds }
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
