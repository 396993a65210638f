//! The matrices and frames that a worker keeps for one coordinator, and the operands that are made of them.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::select;
use ferrodml_kernels::{Claim, Matrix, Pool, Shape, Share, index};
use ferrodml_ops::split::Cut;
use ferrodml_ops::{Opener, Store, Value};

use super::privacy::Mark;
use crate::protocol::{Kept, Operand, Scalar, TableId};

/// The pool does not count a smaller value, so the session does.
const LEAST_HELD_BYTES: usize = 64 << 10;
const ENTRY_BYTES: usize = 512;

/// The paths of the files that a value was made from, for the log.
pub type Files = BTreeSet<Arc<str>>;

#[derive(Clone)]
pub struct Table {
    pub value: Value,
    /// Nothing if it is public.
    pub mark: Option<Mark>,
    pub files: Files,
}

/// The operands of one command, in memory.
pub struct Operands {
    pub values: Vec<Value>,
    pub cuts: Vec<Cut>,
    pub marks: Vec<Option<Mark>>,
    pub files: Files,
}

pub struct Shelf<'a> {
    store: &'a Store,
    /// Each with the bytes that the claim has for it.
    tables: HashMap<TableId, (Table, usize)>,
    next: u64,
    claimed_bytes: usize,
    claim: Claim,
}

impl<'a> Shelf<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, tables: HashMap::new(), next: 0, claimed_bytes: 0, claim: Claim::new(store.pool()) }
    }

    pub fn keep(&mut self, mut table: Table) -> Result<Kept> {
        let shape = table.value.shape().expect("a table has a shape");
        let head = match &table.value {
            Value::Frame(frame) => {
                let mut head = select::part(frame, 0..0, &(0..shape.cols).collect::<Vec<_>>())?;
                (0..shape.cols).for_each(|col| *head.metadata_mut(col) = Default::default());
                Some(head.into())
            }
            _ => None,
        };
        let mut bytes = ENTRY_BYTES;
        for value in [&mut table.value].into_iter().chain(table.mark.as_mut().map(|mark| &mut mark.stand_in)) {
            match value {
                Value::Matrix(matrix)
                    if matrix.stored_count().max(matrix.rows()) * size_of::<f64>() < LEAST_HELD_BYTES =>
                {
                    bytes += value.bytes()
                }
                Value::Matrix(_) | Value::Frame(_) => *value = Value::Held(self.store.hold(std::mem::take(value))),
                _ => {}
            }
        }
        self.claim.cover(self.claimed_bytes + bytes)?;
        self.claimed_bytes += bytes;
        self.next += 1;
        let (id, budget) = (TableId(self.next), self.store.pool().budget());
        // The size of a private value in memory tells of its cells, so its parts go by its size when dense.
        let nonzeros = table.value.sparse_nonzeros().filter(|_| table.mark.is_none());
        let size = if table.mark.is_none() { table.value.bytes() } else { shape.bytes(None) };
        let is_cut = head.is_none() && table.value.bytes() > Share::AT_EASE.of(budget);
        let parts = if is_cut { size.div_ceil(Share::PIECE.of(budget)) } else { 1 };
        let privacy = table.mark.as_ref().map(|mark| mark.privacy).unwrap_or_default();
        self.tables.insert(id, (table, bytes));
        Ok(Kept { id, shape, nonzeros, privacy, head, most_rows: shape.rows.div_ceil(parts).max(1) })
    }

    pub fn free(&mut self, id: TableId) {
        self.claimed_bytes -= self.tables.remove(&id).map_or(0, |(_, bytes)| bytes);
    }

    /// A number to give [`Self::free_since`].
    pub fn age(&self) -> u64 {
        self.next
    }

    pub fn free_since(&mut self, age: u64) {
        (age + 1..=self.next).for_each(|id| self.free(TableId(id)));
    }

    pub fn open(&self, operands: Vec<Operand>, opener: &mut Opener) -> Result<Operands> {
        let (pool, mut opened) = (self.store.pool(), Vec::<(TableId, Range<usize>, Value)>::new());
        let mut all = Operands { values: Vec::new(), cuts: Vec::new(), marks: Vec::new(), files: Files::new() };
        for operand in operands {
            let (value, cut, mark) = match operand {
                Operand::Kept(id, rows) => {
                    let (table, _) = self.tables.get(&id).ok_or_else(|| error!(Site, "there is no table {}", id.0))?;
                    // An operand that stands twice is one matrix, which tells a product that it is symmetric.
                    let value = match opened.iter().find(|own| (own.0, &own.1) == (id, &rows)) {
                        Some((.., value)) => value.clone(),
                        None => rows_of(pool, &table.value, rows.clone(), opener)?,
                    };
                    opened.push((id, rows.clone(), value.clone()));
                    all.files.extend(table.files.iter().cloned());
                    let mark = table.mark.as_ref().map(|mark| mark.of_rows(pool, rows, opener)).transpose()?;
                    let is_whole = value.shape() == table.value.shape();
                    (value, Cut::Rows, mark.map(|mark| if is_whole { mark } else { mark.derived() }))
                }
                Operand::Rows(table) => (table, Cut::Rows, None),
                Operand::Repeated(Value::Matrix(row), count) if row.rows() == 1 => {
                    (repeated(pool, &row, count)?.into(), Cut::Rows, None)
                }
                Operand::Repeated(..) => bail!(Site, "only one row of a matrix can be repeated"),
                Operand::Whole(table) => (table, Cut::Whole, None),
                Operand::Scalar(scalar) => (scalar.into_value(), Cut::Whole, None),
                Operand::List(items) => (Scalar::into_list(items), Cut::Whole, None),
            };
            // Kernels keep a few numbers for each column, of which a sparse matrix can claim any number.
            pool.reserve::<[f64; 8]>(value.shape().map_or(0, |shape| shape.cols))?;
            all.values.push(value);
            all.cuts.push(cut);
            all.marks.push(mark);
        }
        Ok(all)
    }
}

/// Some rows, at least one, in memory.
pub fn rows_of(pool: &Pool, table: &Value, rows: Range<usize>, opener: &mut Opener) -> Result<Value> {
    let shape = table.shape().expect("a table has a shape");
    if rows.is_empty() || rows.end > shape.rows {
        bail!(Site, "a table of {} rows has not the rows {rows:?}", shape.rows);
    }
    if let Value::Held(held) = table
        && let Some(blocks) = held.in_blocks().filter(|_| rows.len() < shape.rows)
    {
        return blocks.read(pool, rows).map(Value::from);
    }
    let mut whole = table.clone();
    opener.open(&mut whole)?;
    Ok(match &whole {
        _ if rows.len() == shape.rows => whole,
        Value::Matrix(Matrix::Dense(dense)) => dense.view_rows(rows).into(),
        Value::Matrix(sparse) => index::slice(pool, sparse, rows, 0..shape.cols)?.into(),
        Value::Frame(frame) => select::part(frame, rows, &(0..shape.cols).collect::<Vec<_>>())?.into(),
        other => unreachable!("{} has no rows", other.describe()),
    })
}

pub fn repeated(pool: &Pool, row: &Matrix, count: usize) -> Result<Matrix> {
    let shape = Shape::new(count, row.cols()).checked()?;
    pool.reserve::<u8>(shape.bytes(row.sparse_nonzeros().map(|own| own.saturating_mul(count))))?;
    if row.count_nonzeros() == 0 { Matrix::zeros(pool, shape) } else { index::gather_rows(pool, row, count, |_| 0) }
}
