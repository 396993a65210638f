//! Numbering the distinct keys of some columns from 0, in the order in which they appear.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::{Claim, Pool, interrupt};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pooled::Pooled;
use crate::chunk::CHUNK_CELLS;
use crate::datum::{Datum, plain};
use crate::gather::NONE;
use crate::tasks::map_runs;
use crate::{Column, ColumnType};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key<'a> {
    /// A number, or a text of up to 15 bytes by its two ends. Comparing these needs no look into a column. The top byte
    /// of the second word is the length of a text, or the kind of a number.
    Packed(u64, u64),
    Long(&'a str),
}

const INT: u64 = 16 << 56;
const DECIMAL: u64 = 17 << 56;

impl<'a> Key<'a> {
    #[inline(always)]
    fn of(datum: Datum<'a>) -> Self {
        let text = match datum {
            Datum::Int(int) => return Self::Packed(int as u64, INT),
            Datum::Decimal(number) => return Self::Packed(number.to_bits(), DECIMAL),
            Datum::Text(text) => without_empty_fraction(text),
        };
        let (bytes, len) = (text.as_bytes(), (text.len() as u64) << 56);
        match (bytes.first_chunk().zip(bytes.last_chunk()), bytes.first_chunk().zip(bytes.last_chunk())) {
            _ if bytes.len() > 15 => Self::Long(text),
            (Some((&first, &last)), _) => Self::Packed(u64::from_le_bytes(first), u64::from_le_bytes(last) >> 8 | len),
            (_, Some((&first, &last))) => {
                Self::Packed(u32::from_le_bytes(first).into(), u64::from(u32::from_le_bytes(last)) | len)
            }
            _ => Self::Packed(bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), len),
        }
    }

    /// Of the numbers that two keys have.
    #[inline]
    fn of_pair((&first, &second): (&u32, &u32)) -> Option<Self> {
        (first != NONE && second != NONE).then_some(Self::Packed(u64::from(first) << 32 | u64::from(second), INT))
    }
}

/// The table's own hasher all but ignores the high bytes of a word, which is where `item-101` and `item-102` differ.
/// Both halves of a full product depend on every bit.
impl Hash for Key<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        #[inline(never)]
        fn hash_long(text: &str) -> u64 {
            FxBuildHasher.hash_one(text)
        }
        let (first, second) = match *self {
            Self::Packed(first, second) => (first, second),
            Self::Long(text) => (hash_long(text), 0),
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

/// So many rows are made ready at once, within the processor's nearest cache.
pub const BATCH: usize = 512;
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

    #[inline(always)]
    fn learn(&mut self, key: &Key<'a>, row: usize) -> Result<u32> {
        match self.numbers.get(key) {
            Some(&known) => Ok(known),
            None => self.add(*key, row),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: Key<'a>, row: usize) -> Result<u32> {
        let number = self.first_rows.len();
        self.claim.cover(number * ENTRY_BYTES)?;
        self.first_rows.push(row as u32);
        self.numbers.insert(key, number as u32);
        Ok(number as u32)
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
            number_rows(top, out, &keys, |key, row| table.learn(key, row))?;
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
        let mut keys = Pooled::filled(pool, Key::Long(""), below.first_rows.len())?;
        below.numbers.into_iter().for_each(|(key, number)| keys[number as usize] = key);
        let mut numbers = Pooled::filled(pool, 0, keys.len())?;
        for ((number, key), &row) in numbers.iter_mut().zip(&*keys).zip(&below.first_rows) {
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
            number_rows(top, out, &keys, |key, _| Ok(self.numbers.get(key).copied().unwrap_or(NONE)))
        })?;
        Ok(numbers)
    }
}

/// Fills `out` with the numbers of the rows from `top` on. Keys are made in batches, so that the look-ups of a large
/// table follow each other closely and wait for memory together.
#[inline(always)]
fn number_rows<'a, I: Iterator<Item = Option<Key<'a>>>>(
    top: usize,
    out: &mut [u32],
    keys: impl Fn(Range<usize>) -> I,
    mut number: impl FnMut(&Key<'a>, usize) -> Result<u32>,
) -> Result<()> {
    let mut batch = [None; BATCH];
    for (out, top) in out.chunks_mut(BATCH).zip((top..).step_by(BATCH)) {
        interrupt::poll();
        keys(top..top + out.len()).enumerate().for_each(|(at, key)| batch[at] = key);
        for ((out, key), row) in out.iter_mut().zip(&batch).zip(top..) {
            *out = key.as_ref().map_or(Ok(NONE), |key| number(key, row))?;
        }
    }
    Ok(())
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
    use rustc_hash::FxHashSet;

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
