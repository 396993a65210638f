//! The distinct values of columns, as long as they are few.

use ferrodml_error::Result;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{key_of, value_of};
use crate::{Dense, Pool, Shape};

/// In ascending order. Nothing if there are more than `most`.
pub(crate) fn few_values(values: impl IntoIterator<Item = f64>, most: usize) -> Option<Vec<f64>> {
    // The low bits of a round number are zero, and the hash needs them.
    let mut seen = FxHashSet::default();
    values.into_iter().all(|value| !seen.insert(key_of(value).swap_bytes()) || seen.len() <= most).then_some(())?;
    let mut keys: Vec<_> = seen.into_iter().map(u64::swap_bytes).collect();
    keys.sort_unstable();
    Some(keys.into_iter().map(value_of).collect())
}

/// For each column, how many values are few, and those in some of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FewValues(pub(crate) Vec<(usize, Option<Vec<f64>>)>);

impl FewValues {
    pub fn merge(&mut self, other: Self) {
        for ((most, own), (_, other)) in self.0.iter_mut().zip(other.0) {
            *own = own.take().zip(other).and_then(|(own, other)| few_values(own.into_iter().chain(other), *most));
        }
    }

    /// Each column has its values and then NaN, or only NaN if they are many.
    pub fn finish(&self, pool: &Pool) -> Result<Dense> {
        let (cols, values) = (self.0.len(), |col: usize| self.0[col].1.as_deref().unwrap_or_default());
        let rows = (0..cols).map(|col| values(col).len()).fold(1, usize::max);
        Dense::written(pool, Shape::new(rows, cols), |cells| {
            for (at, cell) in cells.iter_mut().enumerate() {
                *cell = values(at % cols).get(at / cols).copied().unwrap_or(f64::NAN);
            }
        })
    }
}
