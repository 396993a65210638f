//! A hash join: the keys of the right frame are numbered, those of the left are looked up, and columns are gathered.

use std::sync::Arc;

use ferrodml_error::{Error, ErrorKind, Result, error};
use ferrodml_kernels::{MAX_EXTENT, Pool, Shape, interrupt, parallel};
use rustc_hash::FxHashSet;

use super::keys::{Buckets, Index, KeyColumn, renumber};
use super::pooled::Pooled;
use crate::chunk::CHUNK_CELLS;
use crate::gather::{NONE, gather};
use crate::tasks::map_runs;
use crate::{Cell, Column, Frame, bind};

/// Which rows without a match are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Inner,
    Left,
    Outer,
}

#[derive(Clone, Copy)]
pub struct Join<'a> {
    pub pool: &'a Pool,
    pub left: &'a Frame,
    pub right: &'a Frame,
    /// Columns of the left and of the right frame. There is at least one pair.
    pub keys: &'a [(usize, usize)],
    pub kind: Kind,
}

/// The number of the key in each row of either frame, among the keys of the right one.
struct Matches {
    left: Pooled<u32>,
    right: Pooled<u32>,
    keys: usize,
    right_rows: Buckets<u32>,
}

impl Matches {
    fn most_for_a_row(&self) -> usize {
        (0..self.keys as u32).map(|key| self.right_rows.get(key).len()).max().unwrap_or(0)
    }
}

impl Join<'_> {
    /// The left rows in their order, each with its matches in theirs; then the right rows that an outer join adds.
    pub fn run(&self) -> Result<Frame> {
        let mut matches = self.matches()?;
        let below = (self.kind == Kind::Outer).then(|| self.unmatched(&matches)).transpose()?;
        let (rows, others) = (self.count(&matches), self.other_columns());
        let keeps_left = rows == self.left.rows() && matches.most_for_a_row() <= 1;
        let new_cols = others.len() + if keeps_left { 0 } else { self.left.cols() + 1 };
        Frame::check_room(self.pool, Shape::new(rows, new_cols)).map_err(|error| self.too_large(rows, error))?;
        let (mut columns, right_rows) = if keeps_left {
            let mut only_rows = Pooled::filled(self.pool, 0, matches.keys)?;
            only_rows.iter_mut().zip(0..).for_each(|(row, key)| *row = matches.right_rows.get(key)[0]);
            map_runs(&mut matches.left, CHUNK_CELLS, |_, keys| {
                renumber(keys, &only_rows);
                Ok(())
            })?;
            (self.left.columns().to_vec(), matches.left)
        } else {
            let [left_rows, right_rows] = self.pairs(&matches, rows)?;
            (self.left.each_column(|_, column| gather(column, &left_rows))?, right_rows)
        };
        for &col in &others {
            columns.push(gather(self.right.column(col), &right_rows)?);
        }
        let joined = Frame::named(rows, self.names(), columns)?;
        match below {
            Some(below) if below.rows() > 0 => bind::rows(&[&joined, &below]),
            _ => Ok(joined),
        }
    }

    /// How many rows the left ones give.
    pub fn rows_from_left(&self) -> Result<usize> {
        Ok(self.count(&self.matches()?))
    }

    /// The most right rows that have one key.
    pub fn most_matches(&self) -> Result<usize> {
        Ok(self.matches()?.most_for_a_row())
    }

    /// The rows that an outer join adds. They depend only on which keys the left frame has.
    pub fn rows_only_in_right(&self) -> Result<Frame> {
        self.unmatched(&self.matches()?)
    }

    /// Explains the lack of room for so many rows.
    pub fn too_large(&self, rows: usize, cause: Error) -> Error {
        let help = "each row is paired with every match: join on more columns, or `groupBy` one side first";
        let has_grown = rows > self.left.rows().max(self.right.rows());
        let error = match cause.kind() {
            ErrorKind::Limit => error!(Limit, "the join has {rows} rows, but the limit is {MAX_EXTENT}"),
            _ => cause.within(format_args!("the join has {rows} rows")),
        };
        if has_grown { error.with_help(help) } else { error }
    }

    fn matches(&self) -> Result<Matches> {
        let pair = |&(left, right): &(usize, usize)| KeyColumn::pair(self.left.column(left), self.right.column(right));
        let (left, right): (Vec<_>, Vec<_>) = self.keys.iter().map(pair).collect::<Result<_>>()?;
        let index = Index::of(self.pool, &right)?;
        let keys = index.first_rows().len();
        let right_rows = Buckets::of(self.pool, keys, index.numbers.iter().copied().zip(0..))?;
        Ok(Matches { left: index.find(self.pool, &left)?, right: index.numbers, keys, right_rows })
    }

    /// The right rows that go with a left one.
    #[inline]
    fn partners<'m>(&self, matches: &'m Matches, key: u32) -> &'m [u32] {
        if key == NONE && self.kind != Kind::Inner { &[NONE] } else { matches.right_rows.get(key) }
    }

    fn count(&self, matches: &Matches) -> usize {
        let counts = parallel::map_ranges(matches.left.len(), CHUNK_CELLS, |rows| {
            matches.left[rows].iter().map(|&key| self.partners(matches, key).len()).sum::<usize>()
        });
        counts.into_iter().fold(0, usize::saturating_add)
    }

    /// For each of the `count` rows of the result, its left and its right row.
    fn pairs(&self, matches: &Matches, count: usize) -> Result<[Pooled<u32>; 2]> {
        let (mut left, mut right) = (Pooled::filled(self.pool, 0, count)?, Pooled::filled(self.pool, 0, count)?);
        let mut next = 0;
        for (&key, row) in matches.left.iter().zip(0..) {
            interrupt::poll();
            for &partner in self.partners(matches, key) {
                (left[next], right[next]) = (row, partner);
                next += 1;
            }
        }
        Ok([left, right])
    }

    fn unmatched(&self, matches: &Matches) -> Result<Frame> {
        let mut is_met = Pooled::filled(self.pool, false, matches.keys)?;
        matches.left.iter().filter(|&&key| key != NONE).for_each(|&key| is_met[key as usize] = true);
        let _room = self.pool.reserve::<u32>(self.right.rows())?;
        let is_alone = |row: &u32| is_met.get(matches.right[*row as usize] as usize) != Some(&true);
        let rows: Vec<_> = (0..self.right.rows() as u32).filter(is_alone).collect();
        let mut columns = self.left.each_column(|col, column| match self.keys.iter().find(|key| key.0 == col) {
            Some(&(_, key)) => gather(self.right.column(key), &rows),
            None => Column::repeated(self.pool, column.kind(), Cell::Null, rows.len()),
        })?;
        for col in self.other_columns() {
            columns.push(gather(self.right.column(col), &rows)?);
        }
        Frame::named(rows.len(), self.names(), columns)
    }

    /// Those of the right frame that are no keys.
    fn other_columns(&self) -> Vec<usize> {
        (0..self.right.cols()).filter(|&col| self.keys.iter().all(|key| key.1 != col)).collect()
    }

    /// As in R, a name that both sides have ends in `.x` on the left and `.y` on the right, as often as makes it new.
    fn names(&self) -> Vec<Arc<str>> {
        let left = self.left.names();
        let right: Vec<_> = self.other_columns().into_iter().map(|col| self.right.names()[col].clone()).collect();
        let (in_left, in_right): (FxHashSet<_>, FxHashSet<_>) = (left.iter().collect(), right.iter().collect());
        let distinct = |name: &Arc<str>, ending| {
            let mut name = name.clone();
            if in_left.contains(&name) && in_right.contains(&name) {
                while in_left.contains(&name) || in_right.contains(&name) {
                    name = format!("{name}{ending}").into();
                }
            }
            name
        };
        left.iter().map(|name| distinct(name, ".x")).chain(right.iter().map(|name| distinct(name, ".y"))).collect()
    }
}
