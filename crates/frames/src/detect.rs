//! Finding the narrowest type of each column, in a few passes down its cells.

use std::sync::Mutex;

use ferrodml_error::Result;
use ferrodml_kernels::parallel::lock;
use ferrodml_kernels::{Claim, Pool};
use rustc_hash::FxHashMap;

use crate::convert::{fits_exactly, next_exact_type, prints_alike_as_float, whole};
use crate::schema::{NULL_MARK, first_suited, is_padded};
use crate::{Cell, Column, ColumnType, Frame, select};

/// One row with the name of the narrowest type for each column.
pub fn detect(pool: &Pool, frame: &Frame) -> Result<Frame> {
    let found = detect_in_parts(pool, frame, |cols, read| read(&select::part(frame, 0..frame.rows(), cols)?).map(Some));
    Ok(found?.expect("each pass is made"))
}

/// As [`detect`], for a frame with the types of `head`. `pass` has the parts of some columns read from the top down, or
/// gives nothing, and then so does this.
pub fn detect_in_parts(
    pool: &Pool,
    head: &Frame,
    pass: impl Fn(&[usize], &dyn Fn(&Frame) -> Result<()>) -> Result<Option<()>>,
) -> Result<Option<Frame>> {
    let searches: Vec<_> = head.columns().iter().map(|column| Mutex::new(Search::new(pool, column.kind()))).collect();
    loop {
        let open: Vec<_> = (0..head.cols()).filter(|&col| lock(&searches[col]).name().is_none()).collect();
        if open.is_empty() {
            return Frame::of_texts(pool, searches.iter().filter_map(|search| lock(search).name())).map(Some);
        }
        let read = |part: &Frame| part.each_column(|at, column| lock(&searches[open[at]]).read(column)).map(drop);
        let Some(()) = pass(&open, &read)? else { return Ok(None) };
        open.iter().for_each(|&col| lock(&searches[col]).end_pass());
    }
}

/// What the next pass down a column does.
#[derive(Clone, Copy)]
enum Stage {
    /// It widens this type until all cells suit it.
    Widening(Option<ColumnType>),
    /// It tests whether the type keeps all cells, with whether it has so far.
    Testing(ColumnType, bool),
    /// It looks for two texts such as `1.1` and `1.10`, which are one number. `1` and `1.0` count as one text.
    Comparing(ColumnType),
    Found(ColumnType),
}

struct Search {
    declared: ColumnType,
    stage: Stage,
    has_gap: bool,
    /// The least and the greatest of its texts.
    lens: [usize; 2],
    /// The numbers that are not written in the plainest way, each with one such text, and their memory.
    unusual: FxHashMap<u64, Box<str>>,
    unusual_bytes: usize,
    claim: Claim,
}

impl Search {
    fn new(pool: &Pool, declared: ColumnType) -> Self {
        let (stage, unusual, claim) = (Stage::Widening(None), FxHashMap::default(), Claim::new(pool));
        Self { declared, stage, has_gap: false, lens: [usize::MAX, 0], unusual, unusual_bytes: 0, claim }
    }

    fn name(&self) -> Option<String> {
        let Stage::Found(kind) = self.stage else { return None };
        Some(format!("{kind}{}", if self.has_gap && kind != ColumnType::String { NULL_MARK } else { "" }))
    }

    fn read(&mut self, column: &Column) -> Result<()> {
        match self.stage {
            Stage::Widening(so_far) => self.stage = self.widened(so_far, column),
            Stage::Testing(kind, true) if self.declared == ColumnType::String => {
                let common_len = Some(self.lens[0]).filter(|&len| len == self.lens[1]);
                let fits = texts(column).all(|text| stays_distinct(text, kind, common_len));
                self.stage = Stage::Testing(kind, fits);
                if fits && kind.is_decimal() {
                    self.note_unusual(column)?;
                }
            }
            Stage::Testing(kind, true) => {
                self.stage = Stage::Testing(kind, column.cells().all(|cell| fits_exactly(cell, kind)))
            }
            Stage::Comparing(_) => {
                let other = |text: &str| number_of(text).and_then(|number| self.unusual.get(&number));
                if texts(column).map(plain).any(|text| other(text).is_some_and(|other| **other != *text)) {
                    self.stage = Stage::Found(ColumnType::String);
                }
            }
            Stage::Testing(_, false) | Stage::Found(_) => {}
        }
        Ok(())
    }

    fn end_pass(&mut self) {
        let is_text = self.declared == ColumnType::String;
        self.stage = match self.stage {
            Stage::Widening(None) => Stage::Found(self.declared),
            Stage::Widening(Some(kind)) => Stage::Testing(kind, true),
            Stage::Testing(kind, false) => next_exact_type(kind)
                .filter(|_| !is_text || kind == ColumnType::Fp32)
                .map_or(Stage::Found(ColumnType::String), |wider| Stage::Testing(wider, true)),
            Stage::Testing(kind, true) if !self.unusual.is_empty() => Stage::Comparing(kind),
            Stage::Testing(kind, true) | Stage::Comparing(kind) | Stage::Found(kind) => Stage::Found(kind),
        };
    }

    fn widened(&mut self, mut so_far: Option<ColumnType>, column: &Column) -> Stage {
        use ColumnType::*;
        if self.declared != String && !self.declared.is_decimal() {
            self.has_gap = self.has_gap || column.cells().any(Cell::is_missing);
            return Stage::Widening(None);
        }
        let mut scratch = std::string::String::new();
        for cell in column.cells() {
            let cell = match cell {
                _ if cell.is_missing() => {
                    self.has_gap = true;
                    continue;
                }
                Cell::Double(number) | Cell::Float(number) => whole(number).map_or(cell, Cell::Int),
                _ => cell,
            };
            let text = cell.text_in(&mut scratch).unwrap_or_default();
            self.lens = [self.lens[0].min(text.len()), self.lens[1].max(text.len())];
            let kind = first_suited(text, so_far.unwrap_or(Boolean));
            let clashes = |before: ColumnType| {
                (before == Character) != (kind == Character) || (before.is_decimal() && kind.is_hash())
            };
            if kind == String || so_far.is_some_and(clashes) {
                return Stage::Found(String);
            }
            so_far = Some(kind);
        }
        Stage::Widening(so_far)
    }

    fn note_unusual(&mut self, column: &Column) -> Result<()> {
        const ENTRY_BYTES: usize = 64;
        let is_unusual = |text: &&str| text.contains(['e', 'E', '+']) || text.contains('.') && text.ends_with('0');
        for text in texts(column).map(plain).filter(is_unusual) {
            if let Some(number) = number_of(text).filter(|number| !self.unusual.contains_key(number)) {
                self.unusual_bytes += ENTRY_BYTES + text.len();
                self.claim.cover(self.unusual_bytes)?;
                self.unusual.insert(number, text.into());
            }
        }
        Ok(())
    }
}

fn texts(column: &Column) -> impl Iterator<Item = &str> {
    column
        .cells()
        .filter_map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None })
        .filter(|text| !text.is_empty())
}

fn plain(text: &str) -> &str {
    text.strip_suffix(".0").unwrap_or(text)
}

fn number_of(text: &str) -> Option<u64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(f64::to_bits)
}

/// Whether no other text of its column becomes the same cell, but another spelling of the same number or truth value.
fn stays_distinct(text: &str, kind: ColumnType, common_len: Option<usize>) -> bool {
    let digits = text.trim_start_matches(['-', '+']);
    let is_count = digits.bytes().all(|byte| byte.is_ascii_digit());
    let number = text.parse::<f64>().ok().filter(|_| !is_padded(digits));
    match kind {
        ColumnType::Int32 | ColumnType::Int64 => number.is_some(),
        ColumnType::Fp32 => number.is_some_and(prints_alike_as_float),
        ColumnType::Fp64 => number.is_some_and(|number| !is_count || number.abs() < (1u64 << 53) as f64),
        ColumnType::Hash32 | ColumnType::Hash64 => {
            u64::from_str_radix(text, 16).is_ok() && (!text.starts_with('0') || common_len == Some(text.len()))
        }
        ColumnType::Boolean | ColumnType::Character | ColumnType::String => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{frame, lines};

    fn detected(cells: &[&str]) -> String {
        let rows: Vec<_> = cells.iter().map(|&cell| [cell]).collect();
        let (pool, whole) = (Pool::for_tests(), frame(&rows));
        let cell_by_cell = detect_in_parts(&pool, &whole, |cols, read| {
            (0..whole.rows()).try_for_each(|row| read(&select::part(&whole, row..row + 1, cols)?)).map(Some)
        });
        let found = lines(&detect(&pool, &whole).unwrap());
        assert_eq!(lines(&cell_by_cell.unwrap().unwrap()), found);
        found.concat()
    }

    #[test]
    fn a_column_takes_the_widest_type_of_its_cells() {
        let cases: &[(&[&str], &str)] = &[
            (&["1.0", "F"], "BOOLEAN"),
            (&["1", "-2.00", "null"], "INT32·n"),
            (&["t", "1", "2"], "STRING"),
            (&["00501", "501"], "STRING"),
            (&["16777217", "0.5"], "FP64"),
            (&["12345678901234567890", "12345678901234567891"], "STRING"),
            (&["0face", "face"], "STRING"),
            (&["3000000000", ""], "INT64·n"),
            (&["+3", "1e5", "nan", "0.12345678"], "FP32"),
            (&["12345.678"], "FP64"),
            (&["1e300"], "FP64"),
            (&["x", "1"], "CHARACTER"),
            (&["12", "face"], "HASH32"),
            (&["123456789ab", "face"], "HASH64"),
            (&["1", "x"], "STRING"),
            (&["1.5", "face"], "STRING"),
            (&["null"], "STRING"),
            (&["1.1", "2.5", "1.10"], "STRING"),
            (&["1.10", "2.5", "1.10"], "FP32"),
            (&["0face", "1face"], "HASH32"),
        ];
        for (cells, expected) in cases {
            assert_eq!(detected(cells), *expected, "{cells:?}");
        }
    }
}
