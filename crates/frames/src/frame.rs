//! A frame: named columns of one length.

use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::{Pool, Shape};

use crate::tasks::each_index;
use crate::{Cell, Column, ColumnType, Metadata};

/// A table of named, typed columns. A clone shares the cells and behaves as a copy.
#[derive(Clone, Debug)]
pub struct Frame {
    rows: usize,
    names: Vec<Arc<str>>,
    columns: Vec<Column>,
}

impl Frame {
    /// Columns of `rows` cells each, named `C1`, `C2` and so on.
    pub fn new(rows: usize, columns: Vec<Column>) -> Result<Self> {
        Self::named(rows, (0..columns.len()).map(Self::default_name).collect(), columns)
    }

    /// Columns of `rows` cells each, with a name for each.
    pub fn named(rows: usize, names: Vec<Arc<str>>, columns: Vec<Column>) -> Result<Self> {
        Shape::new(rows, columns.len()).checked()?;
        if names.len() != columns.len() {
            bail!(Shape, "{} columns need as many names, not {}", columns.len(), names.len());
        }
        if let Some(col) = columns.iter().position(|column| column.len() != rows) {
            bail!(Shape, "column {} has {} cells, but the frame has {rows} rows", col + 1, columns[col].len());
        }
        Ok(Self { rows, names, columns })
    }

    pub fn default_name(col: usize) -> Arc<str> {
        format!("C{}", col + 1).into()
    }

    /// Adds columns that fit. Without names for them, all columns get the default ones.
    pub(crate) fn extend(&mut self, columns: impl Iterator<Item = Column>, names: Option<Vec<Arc<str>>>) {
        self.columns.extend(columns);
        if let Some(names) = names {
            return self.names.extend(names);
        }
        let is_default = |(name, number): &(&Arc<str>, usize)| {
            name.strip_prefix('C')
                .is_some_and(|digits| digits.as_bytes().first() > Some(&b'0') && digits.parse() == Ok(*number))
        };
        let kept = self.names.iter().zip(1..).take_while(is_default).count();
        self.names.splice(kept.., (kept..self.columns.len()).map(Self::default_name));
    }

    /// The same columns with no rows.
    pub fn head(&self) -> Self {
        let empty = |column: &Column| {
            let mut empty = Column::empty(column.pool(), column.kind());
            empty.metadata = column.metadata.clone();
            empty
        };
        Self { rows: 0, names: self.names.clone(), columns: self.columns.iter().map(empty).collect() }
    }

    /// The memory that the cells would take if none were shared.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum()
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.rows, self.cols())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.columns.len()
    }

    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    pub fn has_default_names(&self) -> bool {
        self.names.iter().enumerate().all(|(col, name)| *name == Self::default_name(col))
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn column(&self, col: usize) -> &Column {
        &self.columns[col]
    }

    pub fn metadata_mut(&mut self, col: usize) -> &mut Metadata {
        &mut self.columns[col].metadata
    }

    /// Makes the columns that are made from these take their memory from `pool`.
    pub fn set_pool(&mut self, pool: &Pool) {
        self.columns.iter_mut().for_each(|column| column.pool = pool.clone());
    }

    /// One cell, which must be in range.
    pub fn get(&self, row: usize, col: usize) -> Cell<'_> {
        self.columns[col].get(row)
    }

    /// Converts `cell` to the column's type and stores it. The position must be in range.
    pub fn set(&mut self, row: usize, col: usize, cell: Cell) -> Result<()> {
        self.columns[col].set(row, cell).map_err(|error| error.within(self.column_label(col)))
    }

    /// One row of text, with default names.
    pub fn of_texts<T: AsRef<str>>(pool: &Pool, texts: impl IntoIterator<Item = T>) -> Result<Self> {
        let column = |text: T| Column::from_cells(pool, ColumnType::String, [Cell::Text(text.as_ref())]);
        Self::new(1, texts.into_iter().map(column).collect::<Result<_>>()?)
    }

    /// Fails unless the pool has room for a frame of this shape. Columns are counted only as they are filled, so a
    /// frame whose shape comes from a script is better refused before.
    pub fn check_room(pool: &Pool, shape: Shape) -> Result<()> {
        const WORDS_PER_COLUMN: usize = 48;
        let words = (shape.checked()?.rows + WORDS_PER_COLUMN).saturating_mul(shape.cols);
        pool.reserve::<u64>(words).map(drop)
    }

    /// The same cells, with a dictionary wherever a column repeats itself. Writing to a part makes that plain again.
    pub fn compressed(&self) -> Result<Self> {
        self.map_columns(self.rows, |_, column| column.recoded(|chunk| chunk.coded()))
    }

    pub fn decompressed(&self) -> Result<Self> {
        self.map_columns(self.rows, |_, column| {
            column.recoded(|chunk| chunk.is_coded().then(|| chunk.copied(column.pool())).transpose())
        })
    }

    /// The results of `work` on each column, in parallel for a large frame. An error names the first column that fails.
    pub(crate) fn each_column<T: Send>(&self, work: impl Fn(usize, &Column) -> Result<T> + Sync) -> Result<Vec<T>> {
        each_index(self.cols(), self.rows, |col| {
            work(col, &self.columns[col]).map_err(|error| error.within(self.column_label(col)))
        })
    }

    /// A frame with the same names and what `work` makes of each column.
    pub(crate) fn map_columns(
        &self,
        rows: usize,
        work: impl Fn(usize, &Column) -> Result<Column> + Sync,
    ) -> Result<Self> {
        Self::named(rows, self.names.clone(), self.each_column(work)?)
    }

    pub(crate) fn replace_column(&mut self, col: usize, mut column: Column) {
        debug_assert_eq!(column.len(), self.rows);
        column.metadata = std::mem::take(&mut self.columns[col].metadata);
        self.columns[col] = column;
    }

    /// A column as a message names it: ``column 2 (`age`)``.
    pub fn column_label(&self, col: usize) -> String {
        match &self.names[col] {
            name if *name == Self::default_name(col) => format!("column {}", col + 1),
            name => format!("column {} (`{name}`)", col + 1),
        }
    }
}
