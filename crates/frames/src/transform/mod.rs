//! Turning frames into matrices of features, and back.
//!
//! A [`Spec`] gives each column a plan. Fitting the plan to data, or reading a metadata frame, gives the column an
//! encoder. Each encoder makes a block of output columns, and the blocks are laid side by side.

mod assemble;
mod bins;
mod decode;
mod dictionary;
mod encoder;
mod findings;
mod fit;
mod legacy;
mod metadata;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use dictionary::Dictionary;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::{Dense, Matrix, Pool, Shape};

pub use assemble::Encoded;
pub use decode::decode;
pub use findings::Findings;
pub use legacy::LegacyFolder;
pub(crate) use metadata::SEPARATOR;
pub use spec::{Spec, Suggest};

use crate::{Cell, Frame, select};
use assemble::Block;
use encoder::Coding;

/// Calls the function of a spec's `udf` by name, on one encoded column.
pub type CallFunction<'a> = &'a dyn Fn(&str, Matrix) -> Result<Matrix>;

/// Learns the encoding from `frame`, and gives the encoded columns and the metadata frame.
pub fn encode(pool: &Pool, frame: &Frame, spec: &Spec, call: CallFunction) -> Result<(Encoded, Frame)> {
    let kept = without_omitted(frame, spec)?;
    let fitted = frame.each_column(|col, column| {
        let (encoder, codes) = fit::fit(pool, column, spec.plan(col))?;
        let block = match codes.filter(|_| kept.rows() == frame.rows()) {
            Some(codes) => encoder.block_of(codes, None)?,
            None => encoder.encode(pool, kept.column(col), None)?.block,
        };
        Ok((metadata::column_of(pool, &encoder)?, block))
    })?;
    let (meta, blocks) = fitted.into_iter().unzip();
    Ok((finish(pool, &kept, blocks, spec, call)?, metadata::frame_of(frame.names().to_vec(), meta)?))
}

pub struct Applied {
    pub matrix: Matrix,
    /// The recoded columns that hold a value which the metadata lacks.
    pub with_unseen_values: Vec<Arc<str>>,
}

/// The columns of `frame` that `meta` records, in its order. If only one of them has names, or
/// neither has and the spec has numbers, they go by position. `parse` reads the spec for some column names.
pub fn matched(frame: &Frame, meta: &Frame, parse: impl Fn(&[Arc<str>]) -> Result<Spec>) -> Result<(Frame, Spec)> {
    let is_numbered = |name: &Arc<str>| name.strip_prefix('C').is_some_and(|number| number.parse::<usize>().is_ok());
    let has_names = |frame: &Frame| !frame.names().iter().all(is_numbered);
    let (index, own) = (spec::NameIndex::new(frame.names()), spec::NameIndex::new(meta.names()));
    let is_shuffled = frame.cols() == meta.cols() && meta.names().iter().all(|name| index.find(name).is_some());
    let is_by_name = is_shuffled || if has_names(frame) { has_names(meta) } else { parse(frame.names())?.is_by_name() };
    if frame.names() == meta.names() || !is_by_name {
        return Ok((frame.clone(), parse(frame.names())?));
    }
    let find = |(col, name): (usize, &Arc<str>)| {
        if own.find(name) != Some(col) {
            bail!(Name, "the metadata has two columns `{name}`, so names cannot match them");
        }
        let help = "new data needs every column that `transformencode` was given; \
                    `M[, list(\"a\", \"b\")]` is the metadata of some";
        index
            .find(name)
            .ok_or_else(|| error!(Name, "the frame has no column `{name}`, which the metadata has").with_help(help))
    };
    let cols = meta.names().iter().enumerate().map(find).collect::<Result<Vec<_>>>()?;
    let frame = select::part(frame, 0..frame.rows(), &cols)?;
    parse(frame.names()).map(|spec| (frame, spec))
}

/// Encodes a frame from [`matched`] as the metadata frame `meta` records.
pub fn apply(
    pool: &Pool,
    frame: &Frame,
    spec: &Spec,
    meta: &Frame,
    embedding: Option<&Dense>,
    call: CallFunction,
) -> Result<Applied> {
    let kept = without_omitted(frame, spec)?;
    let meta_names = spec::NameIndex::new(meta.names());
    let encoded = kept.each_column(|col, column| {
        let meta_col = if spec.is_by_name() { meta_names.find(&frame.names()[col]) } else { Some(col) };
        let encoder = metadata::encoder_of(meta_col.and_then(|meta_col| meta.columns().get(meta_col)), spec.plan(col))?;
        if spec.plan(col).impute.is_some() && encoder.replacement.is_none() && column.cells().any(Cell::is_gap) {
            let help =
                "fit the encoder again: its frame has that value, unless its cells were changed or a file lost it";
            return Err(error!(Value, "the column has gaps, but the metadata has no value to impute").with_help(help));
        }
        encoder.encode(pool, column, embedding)
    })?;
    let unseen = encoded.iter().zip(frame.names()).filter(|(encoded, _)| encoded.has_unseen);
    let with_unseen_values = unseen.map(|(_, name)| name.clone()).collect();
    let blocks = encoded.into_iter().map(|encoded| encoded.block).collect();
    Ok(Applied { matrix: finish(pool, &kept, blocks, spec, call)?.to_matrix(pool)?, with_unseen_values })
}

fn without_omitted(frame: &Frame, spec: &Spec) -> Result<Frame> {
    let columns: Vec<_> = (0..frame.cols()).filter(|&col| spec.plan(col).omit).map(|col| frame.column(col)).collect();
    if columns.is_empty() {
        return Ok(frame.clone());
    }
    let omitted = select::rows_with_any(frame.rows(), columns, |cell: Cell| cell.is_gap());
    select::rows_where(frame, &omitted.into_iter().map(|omitted| !omitted).collect::<Vec<_>>())
}

fn finish(pool: &Pool, frame: &Frame, mut blocks: Vec<Block>, spec: &Spec, call: CallFunction) -> Result<Encoded> {
    for (col, block) in blocks.iter_mut().enumerate() {
        let Some(name) = &spec.plan(col).udf else { continue };
        let Block::Values(values) = block else {
            bail!(Value, "`udf` takes single columns, but {} is encoded as several", frame.column_label(col));
        };
        let result = call(name, values.clone().into())?;
        if result.shape() != values.shape() {
            bail!(Shape, "the udf `{name}` must keep the shape {}, but gave {}", values.shape(), result.shape());
        }
        *values = result.into_dense(pool)?;
    }
    Ok(Encoded { rows: frame.rows(), blocks })
}

/// For each input column: its number, and its first and last output column, all from 1.
pub fn column_map(pool: &Pool, meta: &Frame, spec: &Spec) -> Result<Matrix> {
    let mut last = 0;
    let rows = output_blocks(meta, spec)?.into_iter().enumerate().flat_map(|(col, (width, _))| {
        last += width;
        [col + 1, last + 1 - width, last].map(|number| number as f64)
    });
    Ok(Dense::from_vec(pool, Shape::new(meta.cols(), 3), rows.collect())?.into())
}

/// One row with 1 for each output column that stands for categories, and 0 for the others.
pub fn categorical_mask(pool: &Pool, meta: &Frame, spec: &Spec) -> Result<Matrix> {
    let blocks = output_blocks(meta, spec)?;
    let shape = Shape::new(1, blocks.iter().map(|(width, _)| width).sum());
    let marks = blocks.into_iter().flat_map(|(width, is_categorical)| std::iter::repeat_n(is_categorical, width));
    Ok(Dense::written(pool, shape, |cells| cells.iter_mut().zip(marks).for_each(|(cell, mark)| *cell = mark.into()))?
        .into())
}

/// The width of each input column in the output, and whether it stands for categories.
fn output_blocks(meta: &Frame, spec: &Spec) -> Result<Vec<(usize, bool)>> {
    meta.each_column(|col, column| {
        let encoder = metadata::encoder_of(Some(column), spec.plan(col))?;
        let width = encoder.width().ok_or_else(|| error!(Value, "the metadata lacks the width of an embedding"))?;
        Ok((width, matches!(encoder.coding, Coding::Recode(_) | Coding::Bin(_) | Coding::Hash(..))))
    })
}
