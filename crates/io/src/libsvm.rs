//! LIBSVM: a line for each row, with the label and then `index:value` for each feature. The label is the last column.

use ferrodml_kernels::number_text::write_double;
use ferrodml_kernels::{Matrix, Result, Shape, bail, error};
use memchr::memmem::Finder;

use crate::collect::{Rows, Run, SparseRun};
use crate::fault::shown;
use crate::input::Source;
use crate::output::{Output, visit_stored};
use crate::text::{self, Chunk, Chunks, check_number_separator, check_separator, trim, write_count};
use crate::view::View;
use crate::{Context, Data, ReadOptions, WriteOptions};

pub fn read(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let Some(features) = options.cols else {
        return Err(
            error!(File, "the format libsvm does not record the number of features").with_help("pass it as `cols=`")
        );
    };
    let parser = Parser {
        sep: Finder::new(check_separator("sep", options.sep.as_deref().unwrap_or(","))?),
        ind_sep: check_separator("indSep", options.ind_sep.as_deref().unwrap_or(":"))?.as_bytes(),
        features,
    };
    let mut rows = Rows::new(context, Shape::new(0, features + 1).checked()?.cols);
    source.for_each_part(|input| {
        Chunks::of_lines(input, context).parse_all(|chunk| parser.parse(chunk), |run, share| rows.push(run, share))
    })?;
    options.check_shape(Shape::new(rows.count(), features))?;
    rows.finish()
}

struct Parser<'a> {
    sep: Finder<'a>,
    ind_sep: &'a [u8],
    features: usize,
}

impl Parser<'_> {
    fn parse(&self, chunk: &Chunk) -> Result<Run> {
        let mut run = SparseRun::with_capacity(0, chunk.bytes().len() / 12);
        let mut entries = Vec::new();
        chunk.for_each_line(|line| {
            entries.clear();
            let label = self.parse_line(line, &mut entries)?;
            entries.sort_by_key(|&(col, _)| col);
            // Of two values for one feature the later wins, as in the format `text`.
            let lasts = entries.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
            lasts.for_each(|&(col, value)| run.push(col, value));
            run.push(self.features as u32, label);
            run.end_row();
            Ok(())
        })?;
        Ok(Run::of_entries(run, self.features + 1))
    }

    /// Gives the label, and adds the features to `entries`.
    fn parse_line(&self, line: &[u8], entries: &mut Vec<(u32, f64)>) -> Result<f64> {
        let mut start = 0;
        let mut fields = self.sep.find_iter(line).chain([line.len()]).map(|end| {
            let field = trim(&line[start..end]);
            start = end + self.sep.needle().len();
            field
        });
        let label = fields.next().unwrap_or_default();
        let label = text::expect_number(label).map_err(|error| match text::words(label).nth(1) {
            Some(_) => error.with_help("the default separator is a comma; for spaces, pass `sep=\" \"`"),
            None => error.within("the label"),
        })?;
        for (cell, field) in (2..).zip(fields.filter(|field| !field.is_empty())) {
            entries.push(self.parse_feature(field).map_err(|error| error.within(format_args!("cell {cell}")))?);
        }
        Ok(label)
    }

    fn parse_feature(&self, field: &[u8]) -> Result<(u32, f64)> {
        let is_gap = |&at: &usize| field[at] == self.ind_sep[0] && field[at..].starts_with(self.ind_sep);
        let Some(gap) = (0..field.len()).find(is_gap) else {
            bail!(File, "{} is not an index and a value with {} between them", shown(field), shown(self.ind_sep));
        };
        let col = text::position(trim(&field[..gap]), "feature", self.features)?;
        Ok((col, text::expect_number(trim(&field[gap + self.ind_sep.len()..]))?))
    }
}

pub fn write(matrix: View, options: &WriteOptions, out: &mut Output) -> Result<()> {
    let (sep, ind_sep) =
        (check_number_separator("sep", &options.sep)?, check_number_separator("indSep", &options.ind_sep)?);
    if ind_sep.contains(sep) {
        bail!(Value, "`sep` is {sep:?} and `indSep` is {ind_sep:?}, so a reader could not tell them apart");
    }
    if matrix.shape().cols == 0 {
        bail!(Shape, "the format libsvm takes the last column for the label, but the matrix is {}", matrix.shape());
    }
    matrix.for_each_band(out.context, |_, band| write_rows(band, sep, ind_sep, out))
}

fn write_rows(matrix: &Matrix, sep: &str, ind_sep: &str, out: &mut Output) -> Result<()> {
    const FEATURE_BYTES: usize = 36;
    let label_col = matrix.cols() - 1;
    let stored_in = |rows: std::ops::Range<usize>| match matrix {
        Matrix::Dense(_) => rows.start * matrix.cols()..rows.end * matrix.cols(),
        Matrix::Sparse(sparse) => sparse.entry_range(rows),
    };
    let pieces = View::Memory(matrix).bands(0..matrix.rows(), 1, out.piece_bytes() / 3);
    let jobs = pieces.map(|piece| piece.map(|(rows, stored)| (rows.clone(), FEATURE_BYTES * (rows.len() + stored))));
    let make = |rows: std::ops::Range<usize>| {
        let mut text = String::new();
        for row in rows {
            write_double(&mut text, matrix.get(row, label_col));
            visit_stored(matrix, stored_in(row..row + 1), |_, col, value| {
                if col != label_col {
                    text.push_str(sep);
                    write_count(&mut text, col + 1);
                    text.push_str(ind_sep);
                    write_double(&mut text, value);
                }
            });
            text.push('\n');
        }
        Ok(text)
    };
    out.put_jobs(jobs, make, Output::put)
}
