//! The rules for private frames, and for what encoders learn of them.

use std::hash::BuildHasher;

use ferrodml_error::Result;
use ferrodml_frames::transform::Findings;
use ferrodml_frames::{ColumnType, Frame, convert, select};
use ferrodml_kernels::{Dense, Matrix, Pool, Shape};
use ferrodml_ops::{Builtin, Value};

use super::mark::{Origin, made_up_row};
use super::spread::{self, Factor, Fold};
use super::{Guard, Mark};
use crate::worker::actions::Outcome;

impl Guard {
    /// The `result` of a builtin on the private `source`. A frame has no stand-in, so a matrix that is made from one starts
    /// afresh, and none that is mixed with the coordinator's rows becomes one.
    pub fn frame_map(
        &self,
        pool: &Pool,
        builtin: Builtin,
        mark: Mark,
        source: &Value,
        mut result: Value,
    ) -> Result<Outcome> {
        let [before, rows] = [source, &result].map(|own| own.shape().map_or(0, |shape| shape.rows));
        if builtin == Builtin::Tokenize || rows > before || mark.is_mixed() {
            return Err(self.refuse_mixing(&mark));
        }
        if let Value::Frame(frame) = &result {
            // A type that is inferred tells of the cells.
            let plain = |column: &ferrodml_frames::Column| match column.metadata.is_inferred {
                true => column.clone().converted(ColumnType::Fp64),
                false => Ok(column.clone()),
            };
            let columns = frame.columns().iter().map(plain).collect::<Result<_>>()?;
            result = Frame::named(rows, frame.names().to_vec(), columns)?.into();
        }
        let mut origin = mark.origin;
        if rows < before {
            self.check_share(mark.privacy, rows, before)?;
            // No other value is known to have the rows that are left.
            origin = Origin { order: std::hash::RandomState::new().hash_one(0), top: 0 };
        }
        let is_stored = mark.is_stored && builtin == Builtin::AsMatrix;
        let mark = Mark { origin, stand_in: made_up_row(pool, &result)?, is_stored, ..mark.derived() };
        Ok(Outcome::Stays(result, Some(mark)))
    }

    /// Fails unless the findings may leave. It sorts them, since their order tells of the first rows.
    pub fn findings(&self, pool: &Pool, mark: &Mark, frame: &Frame, findings: &mut [Findings]) -> Result<()> {
        let (privacy, least) = (mark.privacy, self.policy.least_rows);
        self.check_rows(privacy, frame.rows())?;
        for (col, Findings { categories, words, numbers, mean }) in findings.iter_mut().enumerate() {
            let within = |error: ferrodml_error::Error| error.within(frame.column_label(col));
            if categories.iter().chain(&*words).any(|&(_, count)| count < least) {
                let help = "`hash` encodes a column without telling its values; or the owner merges the rare ones";
                return Err(within(self.refusal(privacy, "but a category or a word is rarer at this site", help)));
            }
            if !numbers.is_empty() {
                self.check_leave(privacy).map_err(within)?;
            }
            if !numbers.is_empty() || mean.is_some() {
                let column = convert::to_matrix(pool, &select::part(frame, 0..frame.rows(), &[col])?)?;
                let known: Vec<_> =
                    (0..frame.rows()).map(|row| column.get(row, 0)).filter(|cell| !cell.is_nan()).collect();
                self.check_rows(privacy, if known.is_empty() { frame.rows() } else { known.len() }).map_err(within)?;
                if mean.is_some() && !known.is_empty() && !self.may_average(pool, known, mark)? {
                    return Err(within(self.refuse_few(privacy)));
                }
            }
            categories.sort();
            words.sort();
            numbers.sort_by(f64::total_cmp);
        }
        Ok(())
    }

    fn may_average(&self, pool: &Pool, numbers: Vec<f64>, mark: &Mark) -> Result<bool> {
        let (ones, shape) = (Factor::ones(pool, numbers.len())?, Shape::new(numbers.len(), 1));
        let cells = Matrix::from(Dense::from_vec(pool, shape, numbers)?);
        let Value::Matrix(stand_in) = made_up_row(pool, &cells.clone().into())? else { unreachable!("it has rows") };
        spread::is_enough(
            pool,
            [&ones, &Factor::new(cells, stand_in, mark.is_stored)],
            Fold::Sums,
            self.policy.least_rows,
        )
    }
}
