//! Learning the encoder of a column from its cells.

use std::cmp::Reverse;
use std::sync::Arc;

use ferrodml_error::{Result, error};
use ferrodml_kernels::statistics::Sample;
use ferrodml_kernels::{Buffer, Dense, Pool, Shape, number_text, parallel};

use super::bins::Bins;
use super::dictionary::{Dictionary, words};
use super::encoder::{Coding, Encoder};
use super::spec::{Impute, Method, Plan};
use crate::tasks::each_run;
use crate::{Cell, Column, ColumnType};

/// Gives the encoder, and the codes of the cells if learning has found them anyway.
pub fn fit(pool: &Pool, column: &Column, plan: &Plan) -> Result<(Encoder, Option<Dense>)> {
    let replacement = match &plan.impute {
        None => None,
        Some(Impute::Constant(text)) => Some(text.clone()),
        Some(Impute::Mean) => Some(number_text::double(mean(pool, column)?.0).into()),
        Some(Impute::Mode) => mode(pool, column)?,
    };
    let mut codes = None;
    let coding = match plan.method {
        Method::Keep => Coding::Keep,
        Method::Recode => Coding::Recode(recode(column, codes.insert(pool.uncleared(column.len())?))?.into()),
        Method::Bin(binning, count) => {
            let (mut values, known) = known_numbers(pool, column)?;
            Coding::Bin(Bins::fit(pool, binning, count, &mut values[..known])?)
        }
        Method::Hash(buckets) => Coding::Hash(
            buckets.ok_or_else(|| error!(Value, "`hash` needs the key `K`"))?,
            Some(column.kind()).filter(|&kind| kind != ColumnType::String),
        ),
        Method::BagOfWords => Coding::BagOfWords(vocabulary(column)?.into()),
        Method::Embedding => {
            let error = error!(Value, "`word_embedding` is for `transformapply` only");
            return Err(error.with_help("make the metadata with `recode` for this column"));
        }
    };
    let encoder = Encoder { coding, one_hot: plan.one_hot, replacement };
    if let Some(codes) = codes.as_mut().filter(|_| encoder.replacement.is_some()) {
        let fill = encoder.fill(column.kind())?;
        codes.iter_mut().filter(|code| code.is_nan()).for_each(|code| *code = fill);
    }
    Ok((encoder, codes.map(|codes| Dense::new(Shape::new(column.len(), 1), codes))))
}

/// Numbers the texts in order of first appearance, and writes the code of each cell, or NaN.
fn recode(column: &Column, codes: &mut [f64]) -> Result<Dictionary> {
    let (mut dictionary, mut scratch) = (Dictionary::new(column.pool()), String::new());
    column.write_numbers(0, codes, |cell| match cell.text_in(&mut scratch).filter(|_| !cell.is_gap()) {
        None => Ok(f64::NAN),
        Some(text) => Ok(dictionary.learn(text)?.into()),
    })?;
    Ok(dictionary)
}

fn vocabulary(column: &Column) -> Result<Dictionary> {
    let mut dictionary = Dictionary::new(column.pool());
    for text in column.cells().filter_map(Cell::text) {
        words(&text).try_for_each(|word| dictionary.learn(&word).map(drop))?;
    }
    Ok(dictionary)
}

/// A buffer that starts with the numbers of the column that are not NaN, and how many they are.
pub fn known_numbers(pool: &Pool, column: &Column) -> Result<(Buffer, usize)> {
    let mut numbers = pool.uncleared(column.len())?;
    each_run(&mut numbers, 1, parallel::TASK_CELLS, |first, out| {
        column.write_numbers(first, out, |cell| cell.number())
    })?;
    let mut known = 0;
    for index in 0..numbers.len() {
        numbers[known] = numbers[index];
        known += usize::from(!numbers[known].is_nan());
    }
    Ok((numbers, known))
}

/// With the count of the numbers.
pub fn mean(pool: &Pool, column: &Column) -> Result<(f64, usize)> {
    let (numbers, known) = known_numbers(pool, column)?;
    Ok((Sample::new(&numbers[..known], None)?.mean(), known))
}

/// The most frequent text other than `NaN`. Of several, the first to appear.
fn mode(pool: &Pool, column: &Column) -> Result<Option<Arc<str>>> {
    let mut codes = pool.uncleared(column.len())?;
    let dictionary = recode(column, &mut codes)?;
    let mut counts = vec![0_usize; dictionary.largest_code() + 1];
    codes.iter().filter(|code| !code.is_nan()).for_each(|&code| counts[code as usize] += 1);
    let candidates = dictionary.entries().into_iter().filter(|&(text, _)| text != "NaN");
    Ok(candidates.min_by_key(|&(_, code)| Reverse(counts[code as usize])).map(|(text, _)| text.into()))
}
