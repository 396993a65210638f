//! Sorting the rows of a frame.

use std::cmp::Ordering;

use ferrodml_error::Result;

use crate::{Cell, Column, Frame, java};

/// The rows sorted by the column `by`. In both directions ties keep their order, and gaps come last.
pub fn by_column(frame: &Frame, by: usize, descending: bool) -> Result<Frame> {
    let keys = frame.column(by);
    // The sort takes as much again.
    let _room = keys.pool().reserve::<[(Cell, usize); 2]>(frame.rows())?;
    let mut keyed: Vec<_> = keys.cells().zip(0..).collect();
    keyed.sort_by(|&(a, _), &(b, _)| {
        ferrodml_kernels::interrupt::poll();
        order(a, b, descending)
    });
    frame.map_columns(frame.rows(), |_, column| column.with_cells(keyed.iter().map(|&(_, row)| column.get(row))))
}

/// Ranges of that order, for a frame that is in parts. The numbers of the rows spread ties over them.
pub struct Ranges {
    /// Of the row with which each range but the first starts, the key and the number.
    keys: Column,
    rows: Vec<usize>,
    descending: bool,
}

impl Ranges {
    /// `keys` are those of some `rows`, which ascend. No range is empty.
    pub fn new(keys: &Column, rows: &[usize], count: usize, descending: bool) -> Result<Self> {
        let (mut sorted, count): (Vec<_>, _) = (keys.cells().zip(rows).collect(), count.min(rows.len()));
        sorted.sort_by(|&(a, _), &(b, _)| order(a, b, descending));
        let starts = (1..count).map(|range| sorted[range * sorted.len() / count]);
        let keys = keys.with_cells(starts.clone().map(|(key, _)| key))?;
        Ok(Self { keys, rows: starts.map(|(_, &row)| row).collect(), descending })
    }

    pub fn count(&self) -> usize {
        self.rows.len() + 1
    }

    /// For each range, the rows of a part that are in it. The first is row `top` of all, and column `by` has the keys.
    pub fn distribute(&self, part: &Frame, by: usize, top: usize) -> Result<Vec<Frame>> {
        let _room = self.keys.pool().reserve::<[usize; 2]>(part.rows())?;
        let (starts, mut shares): (Vec<_>, _) =
            (self.keys.cells().zip(&self.rows).collect(), vec![Vec::new(); self.count()]);
        for (row, key) in part.column(by).cells().enumerate() {
            let is_reached = |&(start, &number): &(Cell, &usize)| {
                order(start, key, self.descending).then(number.cmp(&(top + row))).is_le()
            };
            shares[starts.partition_point(is_reached)].push(row);
        }
        shares.iter().map(|rows| gathered(part, rows)).collect()
    }
}

pub fn gathered(frame: &Frame, rows: &[usize]) -> Result<Frame> {
    frame.map_columns(rows.len(), |_, column| column.with_cells(rows.iter().map(|&row| column.get(row))))
}

fn order(a: Cell, b: Cell, descending: bool) -> Ordering {
    match (a.is_gap(), b.is_gap()) {
        (false, false) if descending => compare(b, a),
        (false, false) => compare(a, b),
        (a_is_gap, b_is_gap) => a_is_gap.cmp(&b_is_gap),
    }
}

/// The order of two cells of one column.
fn compare(left: Cell, right: Cell) -> Ordering {
    match (left, right) {
        (Cell::Text(a), Cell::Text(b)) => java::compare(a, b),
        (Cell::Double(a), Cell::Double(b)) | (Cell::Float(a), Cell::Float(b)) => (a + 0.0).total_cmp(&(b + 0.0)),
        (Cell::Int(a), Cell::Int(b)) => a.cmp(&b),
        (Cell::Bool(a), Cell::Bool(b)) => a.cmp(&b),
        (Cell::Char(a), Cell::Char(b)) => a.cmp(&b),
        (Cell::Hash(a), Cell::Hash(b)) => a.cmp(&b),
        _ => Ordering::Equal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ColumnType::*;
    use crate::testing::{lines, typed};

    #[test]
    fn each_type_has_its_order_and_ties_stay() {
        let table = typed([String, Fp64], &[["9", "NaN"], ["null", "10"], ["10", "9"], ["9", "-1"]]);
        let sorted = |by, descending| lines(&by_column(&table, by, descending).unwrap());
        assert_eq!(sorted(0, false), ["10|9.0", "9|NaN", "9|-1.0", "null|10.0"]);
        assert_eq!(sorted(0, true), ["9|NaN", "9|-1.0", "10|9.0", "null|10.0"]);
        assert_eq!(sorted(1, false), ["9|-1.0", "10|9.0", "null|10.0", "9|NaN"]);
    }
}
