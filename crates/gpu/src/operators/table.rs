//! The one-hot `table(seq(1, n), classes, n, k)`, which stands between the passes of clustering and classification.

use ferrodml_kernels::Shape;
use ferrodml_ops::Call;

use super::{Job, dense_shape};
use crate::kernels::{Unit, words};
use crate::placement::Effort;

/// The result is dense. Beyond this, the CPU's sparse one is the better.
const MOST_CLASSES: usize = 128;
/// What the CPU spends on each row, to check it and to make its entry.
const STEPS_PER_ROW: f64 = 12.0;

pub fn one_hot(call: &Call) -> Option<Job> {
    // With four arguments, the last two are the sizes. With more, weights come before them.
    let sizes = match call.args[2].number() {
        _ if !call.is_given(4) => 2,
        Some(1.0) => 3,
        _ => return None,
    };
    let (rows, cols) = (call.size(sizes).ok()?, call.size(sizes + 1).ok()?);
    let is_column = |at: usize| dense_shape(&call.args[at]) == Some(Shape::new(rows, 1));
    if !(is_column(0) && is_column(1) && (1..=MOST_CLASSES).contains(&cols)) {
        return None;
    }
    let shape = Shape::new(rows, cols);
    let (result_bytes, steps) = (shape.bytes(None) as f64, STEPS_PER_ROW * rows as f64);
    let effort = Effort { launches: 3, waits: 1, result_bytes, steps, ..Effort::moving(2 * rows, 3 * rows) };
    Some(Job::making(effort, move |session, operands| {
        let (positions, classes) = (session.dense(&operands[0])?, session.dense(&operands[1])?);
        let (out, refused) = (session.zeros(shape)?, session.zeros(Shape::new(1, 1))?);
        session.launch(Unit::Matrices, c"one_hot", rows, &words![positions, classes, rows, cols, out, refused])?;
        session.require_clear(&refused).map(|()| out)
    }))
}
