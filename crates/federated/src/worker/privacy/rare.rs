//! `suppressRare`: changing marks so that no sum over them rests on a few rows.

use ferrodml_error::Result;
use ferrodml_kernels::{Matrix, Pool, interrupt};

/// As the manual says, for a site that wants `least` rows.
pub fn suppressed(pool: &Pool, marks: &Matrix, cells: Option<&Matrix>, least: usize) -> Result<Matrix> {
    let _room = pool.reserve::<[u32; 2]>(marks.stored_count().saturating_add(3 * marks.cols()))?;
    let mut groups = vec![Vec::new(); marks.cols()];
    (0..marks.rows()).for_each(|row| marks.for_nonzeros_of_row(row, |col, _| groups[col].push(row as u32)));
    let (is_rare, mut changes) = (|count: usize| (1..least).contains(&count), Vec::new());
    for (col, mut members) in groups.into_iter().enumerate() {
        let mut dropped = cells.map_or(Vec::new(), |cells| drop_odd_rows(&mut members, cells, least));
        if is_rare(members.len()) {
            dropped.append(&mut members);
        } else if dropped.is_empty() && !members.is_empty() && is_rare(marks.rows() - members.len()) {
            changes.extend((0..marks.rows()).filter(|&row| marks.get(row, col) == 0.0).map(|row| (row, col, 1.0)));
        }
        changes.extend(dropped.into_iter().map(|row| (row as usize, col, 0.0)));
    }
    if changes.is_empty() {
        return Ok(marks.clone());
    }
    let mut result = marks.to_dense(pool)?;
    let out = result.cells_mut(pool)?;
    changes.into_iter().for_each(|(row, col, cell)| out[row * marks.cols() + col] = cell);
    Matrix::from(result).with_suitable_storage(pool)
}

/// Takes out, and gives, the members whose cell in some column differs from one that all but a few share.
fn drop_odd_rows(members: &mut Vec<u32>, cells: &Matrix, least: usize) -> Vec<u32> {
    let (mut dropped, mut clean_cols) = (Vec::new(), 0);
    // Without the rows that one column drops, another may have a rare value.
    for col in (0..cells.cols()).cycle() {
        if clean_cols == cells.cols() || members.len() < least {
            break;
        }
        interrupt::poll();
        let cell = |row: &u32| cells.get(*row as usize, col);
        let mut first: Vec<_> = members.iter().take(2 * least - 1).map(cell).collect();
        let middle = first.len() / 2;
        let median = *first.select_nth_unstable_by(middle, f64::total_cmp).1;
        let others =
            |usual: f64| members.iter().copied().filter(|row| cell(row) != usual).take(least).collect::<Vec<_>>();
        let is_shared = first.iter().filter(|&&own| own == median).count() > 1;
        let odd = [0.0, median]
            .into_iter()
            .take(1 + usize::from(is_shared))
            .map(others)
            .find(|odd| (1..least).contains(&odd.len()));
        clean_cols = if odd.is_some() { 0 } else { clean_cols + 1 };
        if let Some(odd) = odd {
            members.retain(|row| !odd.contains(row));
            dropped.extend(odd);
        }
    }
    dropped
}
