//! Reading CSV as a frame.

use ferrodml_error::{Result, error};
use ferrodml_frames::{Cell, Column, ColumnBuilder, ColumnType};
use ferrodml_kernels::{Pool, Shape, number_text};

use super::header::Header;
use super::layout::{LONG_CHUNK_BYTES, Layout, Separator, locate_cell, width_of_empty_file};
use super::scan::{Span, unescape, unquote};
use super::{REPLACEMENTS, metadata_tag};
use crate::collect::{Claim, Table};
use crate::fault::counted;
use crate::input::Source;
use crate::text::{self, Chunk, Chunks};
use crate::{Context, Data, ReadOptions, column_metadata};

/// A chunk gives each column a run of cells, which should be worth an allocation of its own.
const CHUNK_BYTES_PER_COLUMN: usize = 4096;

pub fn read_frame(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (sep, pool) = (Separator::of(options)?, context.pool);
    let cut = sep.cut();
    let mut begun: Option<(Parser, Table)> = None;
    let mut short_rows = ShortRows::default();
    source.for_each_part(|input| {
        let mut chunks = Chunks::new(input, context, &cut);
        let Some(first) = chunks.peek()? else { return Ok(()) };
        let (parser, table) = match &mut begun {
            Some((parser, table)) => parser.header.skip_repeat(first, parser.layout).map(|()| (&*parser, table))?,
            None => {
                let (parser, table) = begun.insert(begin(first, sep, options, context)?);
                (&*parser, table)
            }
        };
        while let Some(chunk) = chunks.peek()?
            && parser.take_metadata(chunk, table)?
        {}
        chunks.grow_to((parser.layout.width * CHUNK_BYTES_PER_COLUMN).min(LONG_CHUNK_BYTES));
        let absorb = |piece: Piece, _| {
            short_rows.add(piece.short_rows);
            table.push(piece.rows, piece.columns)
        };
        chunks.parse_all(|chunk| parser.parse(chunk), absorb)
    })?;
    if let Some(line) = short_rows.first_line {
        let rows = counted(short_rows.count, "short row");
        (context.warn)(&format!("padded {rows} with empty cells, starting at line {line}"));
    }
    match begun {
        Some((_, table)) => table.finish(),
        None => Table::of_width(pool, width_of_empty_file(options)?, options)?.finish(),
    }
}

/// Learns the columns from the start of the first chunk, and consumes the header.
fn begin<'a>(
    first: &mut Chunk,
    sep: Separator<'a>,
    options: &'a ReadOptions,
    context: Context<'a>,
) -> Result<(Parser<'a>, Table<'a>)> {
    let layout = Layout::find(first, sep, options.cols.filter(|_| options.columns.is_none()))?;
    if layout.width == 1
        && options.cols != Some(1)
        && let Some((_, line)) = text::lines(first.bytes()).find(|(_, line)| !text::trim(line).is_empty())
        && let Some(advice) = sep.suggest_other(line)
    {
        (context.warn)(&format!("the frame has a single column; {advice}"));
    }
    first.utf8()?;
    let header = Header::take(first, layout, options, context)?;
    let (picks, picked) = header.pick(options)?.unwrap_or_else(|| ((0..layout.width).collect(), options.clone()));
    let mut table = Table::of_width(context.pool, picks.len(), &picked)?.overflowing(context);
    if !header.names.is_empty() {
        table.names = picks.iter().map(|&col| header.names[col].clone()).collect();
    }
    let parser = Parser {
        layout,
        header,
        picks,
        pool: context.pool,
        kinds: table.kinds.clone(),
        na_strings: options.na_strings.as_deref().unwrap_or_default(),
        filler: options.default.map(number_text::double),
        keeps_quotes: options.keep_quotes == Some(true),
    };
    Ok((parser, table))
}

#[derive(Clone, Copy, Default)]
struct ShortRows {
    count: usize,
    first_line: Option<usize>,
}

impl ShortRows {
    fn add(&mut self, later: Self) {
        *self = Self { count: self.count + later.count, first_line: self.first_line.or(later.first_line) };
    }
}

struct Piece {
    rows: usize,
    columns: Vec<Column>,
    short_rows: ShortRows,
}

struct Parser<'a> {
    layout: Layout<'a>,
    header: Header,
    /// The columns that are read.
    picks: Vec<usize>,
    pool: &'a Pool,
    kinds: Vec<ColumnType>,
    na_strings: &'a [String],
    /// The text that stands in for an empty cell.
    filler: Option<String>,
    keeps_quotes: bool,
}

impl Parser<'_> {
    #[inline]
    fn content<'t>(&self, cell: &'t str, scratch: &'t mut String) -> &'t str {
        match cell.starts_with('"') && !self.keeps_quotes {
            true if self.layout.sep.has_escapes => unescape(cell, scratch),
            true => unquote(cell, scratch),
            false => cell,
        }
    }

    /// Consumes the next line if it holds column metadata.
    fn take_metadata(&self, chunk: &mut Chunk, table: &mut Table) -> Result<bool> {
        let Some(tag) = metadata_tag(chunk.bytes()) else { return Ok(false) };
        let (text, layout) = (chunk.utf8()?, Layout { width: self.layout.width + 1, ..self.layout });
        let (mut records, mut cells) = (layout.sep.records(text.as_bytes()), Vec::new());
        records.seek(tag.len());
        if layout.next_row(&mut records, chunk, &mut cells)? != layout.width {
            return Err(chunk.locate(0, error!(File, "{tag} must be followed by one cell for each column")));
        }
        let set = if tag == REPLACEMENTS { column_metadata::set_replacement } else { column_metadata::set_distinct };
        for (&col, metadata) in self.picks.iter().zip(&mut table.metadata) {
            let span = cells[col + 1];
            set(metadata, self.content(&text[span.trimmed(text.as_bytes())], &mut String::new()))
                .map_err(|error| locate_cell(chunk, span, col + 1, error))?;
        }
        let end = records.at;
        chunk.consume(end);
        Ok(true)
    }

    /// Finds all cells first, and then fills one column at a time.
    fn parse(&self, chunk: &Chunk) -> Result<Piece> {
        let (text, width) = (chunk.utf8()?, self.layout.width);
        let _room = self.layout.sep.reserve_cells(chunk.bytes(), self.pool)?;
        let mut records = self.layout.sep.records(text.as_bytes());
        let mut cells = Vec::with_capacity(text.len() / 6);
        let mut short_rows = ShortRows::default();
        let mut claim = Claim::new(self.pool);
        while records.has_more() {
            let start = records.at;
            match self.layout.next_row(&mut records, chunk, &mut cells)? {
                count if count == 0 || count == width => {}
                count if count > width => return Err(self.layout.misfit(chunk, start, count)),
                count => {
                    // Padding is the one way for a short text to make many cells.
                    claim.cover(size_of::<Span>() * (cells.len() + width))?;
                    cells.resize(cells.len() + width - count, Span::default());
                    short_rows.count += 1;
                    short_rows.first_line.get_or_insert_with(|| chunk.line_at(start));
                }
            }
        }
        if !self.keeps_quotes {
            self.layout.sep.refuse_escapes(chunk)?;
        }
        let rows = cells.len() / width;
        Table::check_room(self.pool, Shape::new(rows, self.picks.len()))?;
        let picked = self.picks.iter().zip(&self.kinds);
        let columns = picked.map(|(&col, &kind)| self.column(chunk, text, &cells, col, kind)).collect::<Result<_>>()?;
        Ok(Piece { rows, columns, short_rows })
    }

    fn column(&self, chunk: &Chunk, text: &str, cells: &[Span], col: usize, kind: ColumnType) -> Result<Column> {
        let spans = cells.chunks_exact(self.layout.width).map(|row| row[col]);
        let text_bytes =
            if kind == ColumnType::String { spans.clone().map(|span| span.range().len()).sum() } else { 0 };
        let mut builder = ColumnBuilder::with_capacity(self.pool, kind, spans.len(), text_bytes);
        // Tools put `default: 0` into the `.mtd` file of any table.
        let empty = self.filler.as_deref().filter(|&filler| filler != "0.0" || kind != ColumnType::String).into();
        let mut scratch = String::new();
        for span in spans {
            let pushed = match self.content(&text[span.trimmed(text.as_bytes())], &mut scratch) {
                "" => builder.push(empty),
                content if self.na_strings.iter().any(|na| na == content) => builder.push(Cell::Null),
                content => builder.push_text(content),
            };
            pushed.map_err(|error| locate_cell(chunk, span, col, error))?;
        }
        builder.finish()
    }
}
