//! The storage of consecutive cells of one column, with no allocation for a single cell.

use std::collections::hash_map::Entry;

use bytemuck::cast_slice;
use ferrodml_error::{Result, bail};
use ferrodml_kernels::{Pool, Reservation};
use rustc_hash::FxHashMap;

use crate::{Cell, ColumnType};

/// A chunk is closed when it has this many cells or this much text.
pub(crate) const CHUNK_CELLS: usize = 1 << 15;
const CHUNK_TEXT: usize = 1 << 22;

/// The span of a null cell. No text has it, because a span ends within 32 bits.
const NULL_SPAN: u64 = u64::MAX;

#[derive(Debug)]
pub(crate) struct Chunk {
    kind: ColumnType,
    /// For each cell, the bits of its number, or the start and length of its text.
    words: Vec<u64>,
    /// If there are any, `words` has each distinct cell once, and these say which each cell is: in one byte, or in two
    /// if there are more than 256.
    codes: Vec<u8>,
    text: String,
    /// Bytes of `text` that belonged to cells since overwritten.
    garbage: usize,
    /// Which cells of a typed column are null. It may stop after the last such cell.
    nulls: Vec<bool>,
    reservation: Reservation,
    reserved_bytes: usize,
}

impl Chunk {
    pub fn new(kind: ColumnType) -> Self {
        let (words, text, nulls, reservation) = Default::default();
        Self { kind, words, codes: Vec::new(), text, garbage: 0, nulls, reservation, reserved_bytes: 0 }
    }

    pub fn with_capacity(kind: ColumnType, cells: usize, text_bytes: usize) -> Self {
        let text = String::with_capacity(text_bytes.min(CHUNK_TEXT));
        Self { words: Vec::with_capacity(cells.min(CHUNK_CELLS)), text, ..Self::new(kind) }
    }

    /// An empty chunk with room for what `model` holds.
    pub fn sized_like(model: &Self) -> Self {
        Self::with_capacity(model.kind, model.len(), model.text.len() / 8 * 9)
    }

    #[inline]
    pub fn len(&self) -> usize {
        if self.codes.is_empty() { self.words.len() } else { self.codes.len() / self.code_bytes() }
    }

    pub fn is_coded(&self) -> bool {
        !self.codes.is_empty()
    }

    #[inline]
    fn code_bytes(&self) -> usize {
        if self.words.len() <= 1 << 8 { 1 } else { 2 }
    }

    /// Where `words` and `nulls` have a cell.
    #[inline(always)]
    fn position(&self, index: usize) -> usize {
        match self.code_bytes() {
            _ if self.codes.is_empty() => index,
            1 => self.codes[index].into(),
            _ => u16::from_ne_bytes(self.codes.as_chunks().0[index]).into(),
        }
    }

    /// The same cells with a dictionary, if that is clearly smaller.
    pub fn coded(&self) -> Result<Option<Self>> {
        let (mut coded, mut known, mut codes) =
            (Self::new(self.kind), FxHashMap::default(), Vec::with_capacity(self.len()));
        for index in 0..self.len() {
            let (cell, next) = (self.get(index), known.len());
            let key = match cell {
                Cell::Null => (None, ""),
                Cell::Text(text) => (Some(0), text),
                _ => (Some(self.words[self.position(index)].swap_bytes()), ""),
            };
            let code = *known.entry(key).or_insert(next);
            if code == next {
                coded.push(cell)?;
            }
            let (Ok(code), true) = (u16::try_from(code), 2 * known.len() <= self.len()) else { return Ok(None) };
            codes.push(code);
        }
        coded.codes = if coded.code_bytes() == 1 {
            codes.iter().map(|&code| code as u8).collect()
        } else {
            cast_slice(&codes).into()
        };
        Ok((4 * coded.bytes() <= 3 * self.bytes()).then_some(coded))
    }

    /// Any number of cells for [`Self::picked`], with each distinct text once. Nothing if the texts are long or many.
    pub fn for_picking<'a>(
        pool: &Pool,
        kind: ColumnType,
        cells: impl Iterator<Item = Cell<'a>>,
    ) -> Result<Option<Self>> {
        let (mut chunk, mut spans) = (Self::new(kind), FxHashMap::default());
        for cell in cells {
            let Cell::Text(text) = cell else {
                chunk.push(cell)?;
                continue;
            };
            if text.len() > CHUNK_TEXT / CHUNK_CELLS || chunk.text.len() > 2 * CHUNK_CELLS {
                return Ok(None);
            }
            let span = match spans.entry(text) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(place) => *place.insert(chunk.store(chunk.len(), cell)?),
            };
            chunk.words.push(span);
        }
        chunk.close(pool).map(|()| Some(chunk))
    }

    /// The cells at `rows`, of which its first is `top`, and null beyond its last. Their spans point into one copy of
    /// all the text. It must not be coded.
    pub fn picked(&self, rows: &[u32], top: usize) -> Self {
        let (is_text, places) = (self.kind == ColumnType::String, || rows.iter().map(|&row| row as usize - top));
        let absent = if is_text { NULL_SPAN } else { 0 };
        let words = places().map(|at| self.words.get(at).copied().unwrap_or(absent)).collect();
        let is_null = |at: usize| self.nulls.get(at).copied().unwrap_or(at >= self.words.len());
        let nulls = if !is_text && places().any(is_null) { places().map(is_null).collect() } else { Vec::new() };
        Self { words, nulls, text: self.text.clone(), ..Self::new(self.kind) }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= CHUNK_CELLS || self.text.len() >= CHUNK_TEXT
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..]) + self.codes.len() + self.text.len() + self.nulls.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Cell<'_> {
        let index = self.position(index);
        let word = self.words[index];
        match self.kind {
            ColumnType::String if word == NULL_SPAN => Cell::Null,
            ColumnType::String => {
                let start = (word >> 32) as usize;
                Cell::Text(&self.text[start..start + word as u32 as usize])
            }
            _ if self.nulls.get(index) == Some(&true) => Cell::Null,
            ColumnType::Fp64 => Cell::Double(f64::from_bits(word)),
            ColumnType::Fp32 => Cell::Float(f64::from_bits(word)),
            ColumnType::Int32 | ColumnType::Int64 => Cell::Int(word as i64),
            ColumnType::Boolean => Cell::Bool(word != 0),
            ColumnType::Character => Cell::Char(char::from_u32(word as u32).unwrap_or_default()),
            ColumnType::Hash32 | ColumnType::Hash64 => Cell::Hash(word),
        }
    }

    /// It must not be coded.
    #[inline]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        let word = self.store(self.len(), cell)?;
        self.words.push(word);
        Ok(())
    }

    /// Takes constant time on average: new text goes to the end, and old text is cleared out once it is the greater part.
    pub fn set(&mut self, pool: &Pool, index: usize, cell: Cell) -> Result<()> {
        if self.is_coded() {
            *self = self.copied(pool)?;
        }
        let word = self.store(index, cell)?;
        if let Cell::Text(old) = self.get(index) {
            self.garbage += old.len();
        }
        self.words[index] = word;
        if self.garbage > self.bytes() / 2 {
            *self = self.copied(pool)?;
        } else if self.bytes() > self.reserved_bytes + self.reserved_bytes / 8 {
            self.reserve(pool)?;
        }
        Ok(())
    }

    /// The copy is not coded.
    pub fn copied(&self, pool: &Pool) -> Result<Self> {
        let mut copy = Self::sized_like(self);
        (0..self.len()).try_for_each(|index| copy.push(self.get(index)))?;
        copy.close(pool)?;
        Ok(copy)
    }

    /// Gives back spare room, and counts the rest against the budget.
    pub fn close(&mut self, pool: &Pool) -> Result<()> {
        self.words.shrink_to_fit();
        self.text.shrink_to_fit();
        self.reserve(pool)
    }

    /// The words, the text, the nulls and the codes, as they lie in memory.
    pub fn raw(&self) -> [&[u8]; 4] {
        [cast_slice(&self.words), self.text.as_bytes(), cast_slice(&self.nulls), &self.codes]
    }

    /// Nothing unless the parts are those of a chunk.
    pub fn from_raw(kind: ColumnType, [words, text, nulls, codes]: [Vec<u8>; 4]) -> Option<Self> {
        let words: Vec<_> = words.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        let text = String::from_utf8(text).ok()?;
        let mut used = 0;
        for &span in words.iter().filter(|&&span| kind == ColumnType::String && span != NULL_SPAN) {
            used += text.get((span >> 32) as usize..)?.get(..span as u32 as usize)?.len();
        }
        let (garbage, nulls) = (text.len().saturating_sub(used), nulls.into_iter().map(|null| null != 0).collect());
        let chunk = Self { words, codes, text, garbage, nulls, ..Self::new(kind) };
        (0..chunk.len()).all(|index| chunk.position(index) < chunk.words.len()).then_some(chunk)
    }

    fn reserve(&mut self, pool: &Pool) -> Result<()> {
        self.reservation = Reservation::default();
        self.reservation = pool.reserve_exactly(size_of::<Self>() + self.bytes())?;
        self.reserved_bytes = self.bytes();
        Ok(())
    }

    /// Keeps the text or nullness of the cell at `index`, and gives its word.
    #[inline]
    fn store(&mut self, index: usize, cell: Cell) -> Result<u64> {
        if self.kind != ColumnType::String {
            return self.store_typed(index, cell);
        }
        let start = self.text.len();
        match cell {
            Cell::Null => return Ok(NULL_SPAN),
            Cell::Text(text) => self.text.push_str(text),
            _ => cell.write(&mut self.text),
        }
        if self.text.len() >= u32::MAX as usize {
            self.text.truncate(start);
            bail!(Limit, "neighbouring cells of a column cannot hold more than 4 GB of text");
        }
        Ok((start as u64) << 32 | (self.text.len() - start) as u64)
    }

    fn store_typed(&mut self, index: usize, cell: Cell) -> Result<u64> {
        let cell = cell.converted(self.kind)?;
        let word = match cell {
            Cell::Null | Cell::Text(_) => 0,
            Cell::Double(number) | Cell::Float(number) => number.to_bits(),
            Cell::Int(int) => int as u64,
            Cell::Bool(truth) => truth.into(),
            Cell::Char(character) => character.into(),
            Cell::Hash(hash) => hash,
        };
        if cell.is_null() && self.nulls.len() <= index {
            self.nulls.resize(index + 1, false);
        }
        if let Some(null) = self.nulls.get_mut(index) {
            *null = cell.is_null();
        }
        Ok(word)
    }
}
