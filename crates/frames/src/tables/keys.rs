//! Numbering the distinct keys of some columns from 0, in the order in which they appear.

use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::{Claim, Pool, interrupt};
use rustc_hash::FxHashMap;

use super::pooled::Pooled;
use crate::chunk::CHUNK_CELLS;
use crate::datum::{Datum, plain};
use crate::gather::NONE;
use crate::tasks::map_runs;
use crate::{Column, ColumnType};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key<'a> {
    Int(i64),
    Decimal(u64),
    /// The length and both ends of a text, which cover it. Comparing these needs no look into a column.
    Short(u8, u64, u64),
    Long(&'a str),
}

impl<'a> Key<'a> {
    #[inline(always)]
    fn of(datum: Datum<'a>) -> Self {
        let text = match datum {
            Datum::Int(int) => return Self::Int(int),
            Datum::Decimal(number) => return Self::Decimal(number.to_bits()),
            Datum::Text(text) => without_empty_fraction(text),
        };
        let (bytes, len) = (text.as_bytes(), text.len() as u8);
        match (bytes.first_chunk().zip(bytes.last_chunk()), bytes.first_chunk().zip(bytes.last_chunk())) {
            _ if bytes.len() > 16 => Self::Long(text),
            (Some((&first, &last)), _) => Self::Short(len, u64::from_le_bytes(first), u64::from_le_bytes(last)),
            (_, Some((&first, &last))) => {
                Self::Short(len, u32::from_le_bytes(first).into(), u32::from_le_bytes(last).into())
            }
            _ => Self::Short(len, bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
        }
    }

    /// Of the numbers that two keys have.
    #[inline]
    fn of_pair((&first, &second): (&u32, &u32)) -> Option<Self> {
        (first != NONE && second != NONE).then_some(Self::Int(i64::from(first) << 32 | i64::from(second)))
    }
}

/// The table's own hasher all but ignores the high bytes of a word, which is where `item-101` and `item-102` differ.
/// Both halves of a full product depend on every bit.
impl Hash for Key<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (first, second) = match *self {
            Self::Int(int) => (int as u64, 0),
            Self::Decimal(bits) => (bits, 0),
            Self::Short(len, first, last) => (first, last.wrapping_add(u64::from(len) << 56)),
            Self::Long(text) => return state.write(text.as_bytes()),
        };
        let product = u128::from(first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
        state.write_u64(product as u64 ^ (product >> 64) as u64);
    }
}

/// `1.0` is the key `1`. Other texts stay apart, since `1.10` and `007` may be codes.
#[inline(always)]
fn without_empty_fraction(text: &str) -> &str {
    let zeros = text.bytes().rev().take_while(|&byte| byte == b'0').count();
    let is_whole = |digits: &&str| {
        let digits = digits.strip_prefix('-').unwrap_or(digits);
        zeros > 0 && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    text[..text.len() - zeros].strip_suffix('.').filter(is_whole).unwrap_or(text)
}

pub struct KeyColumn {
    column: Column,
    /// Whether it is text that meets numbers.
    is_parsed: bool,
}

impl KeyColumn {
    pub fn new(column: &Column) -> Result<Self> {
        Ok(Self { column: plain(column)?, is_parsed: false })
    }

    /// Two columns whose keys are to meet.
    pub fn pair(left: &Column, right: &Column) -> Result<(Self, Self)> {
        let (mut left, mut right) = (Self::new(left)?, Self::new(right)?);
        let is_mixed = (left.column.kind() == ColumnType::String) != (right.column.kind() == ColumnType::String);
        (left.is_parsed, right.is_parsed) = (is_mixed, is_mixed);
        Ok((left, right))
    }

    #[inline]
    fn keys(&self, rows: Range<usize>) -> impl Iterator<Item = Option<Key<'_>>> {
        let key = |datum| Key::of(if self.is_parsed { Datum::parsed(datum) } else { datum });
        self.column.cells_in(rows).map(move |cell| Datum::of(cell).map(key))
    }
}

/// An entry takes this much in a table that has just grown, beside the old one.
const ENTRY_BYTES: usize = 128;

struct Table<'a> {
    numbers: FxHashMap<Key<'a>, u32>,
    first_rows: Vec<u32>,
    claim: Claim,
}

impl<'a> Table<'a> {
    fn new(pool: &Pool) -> Self {
        Self { numbers: FxHashMap::default(), first_rows: Vec::new(), claim: Claim::new(pool) }
    }

    #[inline]
    fn learn(&mut self, key: Key<'a>, row: usize) -> Result<u32> {
        match self.numbers.entry(key) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(place) => {
                let number = self.first_rows.len();
                self.claim.cover(number * ENTRY_BYTES)?;
                self.first_rows.push(row as u32);
                Ok(*place.insert(number as u32))
            }
        }
    }

    /// The table of all rows, and the number of each row. Each thread numbers a stretch of rows alone. The stretches are
    /// then merged from the top down, which gives the same numbers however many there are.
    fn of<I>(pool: &Pool, rows: usize, keys: impl Fn(Range<usize>) -> I + Sync) -> Result<(Self, Pooled<u32>)>
    where
        I: Iterator<Item = Option<Key<'a>>>,
    {
        let mut numbers = Pooled::filled(pool, 0, rows)?;
        let mut step = CHUNK_CELLS;
        if rows > step {
            interrupt::require_team();
            step = step.max(rows.div_ceil(rayon::current_num_threads()));
        }
        let stretches = map_runs(&mut numbers, step, |top, out| {
            let mut table = Self::new(pool);
            for (out, top) in out.chunks_mut(CHUNK_CELLS).zip((top..).step_by(CHUNK_CELLS)) {
                interrupt::poll();
                keys(top..top + out.len()).enumerate().try_for_each(|(at, key)| {
                    key.map_or(Ok(NONE), |key| table.learn(key, top + at)).map(|number| out[at] = number)
                })?;
            }
            Ok(table)
        })?;
        let mut stretches = stretches.into_iter();
        let mut whole = stretches.next().unwrap_or_else(|| Self::new(pool));
        let renumberings = stretches.map(|below| whole.take_in(pool, below)).collect::<Result<Vec<_>>>()?;
        if !renumberings.is_empty() {
            map_runs(&mut numbers[step..], step, |top, out| {
                renumber(out, &renumberings[top / step]);
                Ok(())
            })?;
        }
        Ok((whole, numbers))
    }

    /// Gives the number that each key of `below` has here.
    fn take_in(&mut self, pool: &Pool, below: Self) -> Result<Pooled<u32>> {
        let mut keys = Pooled::filled(pool, Key::Int(0), below.first_rows.len())?;
        below.numbers.into_iter().for_each(|(key, number)| keys[number as usize] = key);
        let mut numbers = Pooled::filled(pool, 0, keys.len())?;
        for ((number, &key), &row) in numbers.iter_mut().zip(&*keys).zip(&below.first_rows) {
            interrupt::poll();
            *number = self.learn(key, row as usize)?;
        }
        Ok(numbers)
    }

    fn find<I>(&self, pool: &Pool, rows: usize, keys: impl Fn(Range<usize>) -> I + Sync) -> Result<Pooled<u32>>
    where
        I: Iterator<Item = Option<Key<'a>>>,
    {
        let mut numbers = Pooled::filled(pool, 0, rows)?;
        map_runs(&mut numbers, CHUNK_CELLS, |top, out| {
            interrupt::poll();
            let number = |key: Option<Key<'a>>| key.and_then(|key| self.numbers.get(&key).copied()).unwrap_or(NONE);
            keys(top..top + out.len()).enumerate().for_each(|(at, key)| out[at] = number(key));
            Ok(())
        })?;
        Ok(numbers)
    }
}

/// Replaces each number by its entry in `new`. [`NONE`] stays.
pub fn renumber(numbers: &mut [u32], new: &[u32]) {
    numbers.iter_mut().for_each(|number| *number = new.get(*number as usize).copied().unwrap_or(NONE));
}

fn pairs<'a, 'n>(first: &'n [u32], second: &'n [u32], rows: Range<usize>) -> impl Iterator<Item = Option<Key<'a>>> {
    first[rows.clone()].iter().zip(&second[rows]).map(Key::of_pair)
}

/// The keys of at least one column. Those of several are numbered as pairs: of the columns so far, and the next.
pub struct Index<'a> {
    first: Table<'a>,
    /// For each further column, its own table and that of the pairs.
    further: Vec<[Table<'a>; 2]>,
    /// For each row. One with a gap in any column has [`NONE`].
    pub numbers: Pooled<u32>,
}

impl<'a> Index<'a> {
    pub fn of(pool: &Pool, columns: &'a [KeyColumn]) -> Result<Self> {
        let rows = columns[0].column.len();
        let (first, mut numbers) = Table::of(pool, rows, |rows| columns[0].keys(rows))?;
        let mut further = Vec::new();
        for column in &columns[1..] {
            let (own, next) = Table::of(pool, rows, |rows| column.keys(rows))?;
            let (of_pairs, paired) = Table::of(pool, rows, |rows| pairs(&numbers, &next, rows))?;
            further.push([own, of_pairs]);
            numbers = paired;
        }
        Ok(Self { first, further, numbers })
    }

    /// For each key, the first row that has it.
    pub fn first_rows(&self) -> &[u32] {
        &self.further.last().map_or(&self.first, |[_, of_pairs]| of_pairs).first_rows
    }

    /// Frees the tables.
    pub fn into_numbers(self) -> Pooled<u32> {
        self.numbers
    }

    /// The number that the key of each row of other columns has here, or [`NONE`].
    pub fn find(&self, pool: &Pool, columns: &'a [KeyColumn]) -> Result<Pooled<u32>> {
        let rows = columns[0].column.len();
        let mut numbers = self.first.find(pool, rows, |rows| columns[0].keys(rows))?;
        for (column, [own, of_pairs]) in columns[1..].iter().zip(&self.further) {
            let next = own.find(pool, rows, |rows| column.keys(rows))?;
            numbers = of_pairs.find(pool, rows, |rows| pairs(&numbers, &next, rows))?;
        }
        Ok(numbers)
    }
}

/// Items in the order of the numbers of their keys, and otherwise as they came.
pub struct Buckets<T> {
    /// Where the items of each key start, and where the last end.
    starts: Pooled<u32>,
    items: Pooled<T>,
}

impl<T: Copy + Default> Buckets<T> {
    /// Items with [`NONE`] are left out.
    pub fn of(pool: &Pool, keys: usize, items: impl Iterator<Item = (u32, T)> + Clone) -> Result<Self> {
        let items = items.filter(|&(number, _)| number != NONE);
        // Each start is counted one place late, and comes to its own as the items of the key before are filled in.
        let mut starts = Pooled::filled(pool, 0, keys + 2)?;
        items.clone().for_each(|(number, _)| starts[number as usize + 2] += 1);
        (2..keys + 2).for_each(|at| starts[at] += starts[at - 1]);
        let mut sorted = Pooled::filled(pool, T::default(), starts[keys + 1] as usize)?;
        items.for_each(|(number, item)| {
            let next = &mut starts[number as usize + 1];
            sorted[*next as usize] = item;
            *next += 1;
        });
        Ok(Self { starts, items: sorted })
    }

    /// [`NONE`] has none.
    #[inline]
    pub fn get(&self, number: u32) -> &[T] {
        match number as usize {
            _ if number == NONE => &[],
            at => &self.items[self.starts[at] as usize..self.starts[at + 1] as usize],
        }
    }

    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        let (mut rest, starts) = (&mut *self.items, &self.starts[..self.starts.len() - 1]);
        starts.windows(2).filter_map(move |ends| rest.split_off_mut(..(ends[1] - ends[0]) as usize))
    }
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use rustc_hash::{FxBuildHasher, FxHashSet};

    use super::*;

    #[test]
    fn keys_that_differ_only_at_their_end_spread_over_a_table() {
        for stem in ["", "k", "item-", "a customer, ", "a text of more than sixteen bytes "] {
            let place = |number| FxBuildHasher.hash_one(Key::of(Datum::Text(&format!("{stem}{number:03}")))) % 1024;
            // Chance would give about 640.
            assert!((0..1000).map(place).collect::<FxHashSet<_>>().len() > 500, "{stem}");
        }
    }
}
