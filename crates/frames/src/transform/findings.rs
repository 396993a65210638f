//! Learning an encoding from a frame that is in parts. Each part tells what the encoders need to know of it.

use std::cmp::Reverse;

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::Sum;
use ferrodml_kernels::{Pool, number_text};
use serde::{Deserialize, Serialize};

use super::dictionary::{Dictionary, words};
use super::spec::{Binning, Impute, Method, Plan};
use super::{Spec, fit, metadata};
use crate::{Cell, Column, ColumnType, Frame};

/// Of some rows of one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The categories in order of appearance, each with the number of its rows.
    pub categories: Vec<(String, usize)>,
    /// Likewise.
    pub words: Vec<(String, usize)>,
    /// What the bins are fitted to: the extremes, or for bins of equal height all numbers.
    pub numbers: Vec<f64>,
    /// The mean and the count of the numbers, if that is to be imputed.
    pub mean: Option<(f64, usize)>,
}

impl Findings {
    /// For each column.
    pub fn of(pool: &Pool, frame: &Frame, spec: &Spec) -> Result<Vec<Self>> {
        frame.each_column(|col, column| {
            let (plan, mut found) = (spec.plan(col), Self::default());
            if plan.method == Method::Recode || matches!(plan.impute, Some(Impute::Mode)) {
                let texts = column.cells().filter(|cell| !cell.is_gap()).filter_map(Cell::text);
                found.categories = counted(pool, texts.map(|text| (text, 1)))?;
            }
            if plan.method == Method::BagOfWords {
                let distinct_words = |text: std::borrow::Cow<str>| {
                    let mut seen = rustc_hash::FxHashSet::default();
                    words(&text).filter(|word| seen.insert(word.clone())).map(String::from).collect::<Vec<_>>()
                };
                let each = column.cells().filter_map(Cell::text).flat_map(distinct_words);
                found.words = counted(pool, each.map(|word| (word, 1)))?;
            }
            if let Method::Bin(binning, _) = plan.method {
                let (numbers, known) = fit::known_numbers(pool, column)?;
                let finite = || numbers[..known].iter().copied().filter(|number| number.is_finite());
                found.numbers = match binning {
                    Binning::Width => [f64::min, f64::max].iter().filter_map(|own| finite().reduce(own)).collect(),
                    Binning::Height | Binning::SampledHeight => numbers[..known].to_vec(),
                };
            }
            if let Some(Impute::Mean) = plan.impute {
                found.mean = Some(fit::mean(pool, column)?);
            }
            Ok(found)
        })
    }

    /// About its memory.
    pub fn bytes(&self) -> usize {
        let entry = |(text, _): &(String, usize)| text.len() + 2 * size_of::<(String, usize)>();
        self.categories.iter().chain(&self.words).map(entry).sum::<usize>() + size_of_val(&self.numbers[..])
    }

    /// Those of all `parts` together, for each of `cols` columns.
    pub fn merged(pool: &Pool, cols: usize, parts: &[Vec<Self>]) -> Result<Vec<Self>> {
        let of_column = |col| {
            let parts = || parts.iter().filter_map(move |part| part.get(col));
            let merged = |of: fn(&Self) -> &Vec<(String, usize)>| {
                counted(pool, parts().flat_map(of).map(|(text, count)| (text, *count)))
            };
            Ok(Self {
                categories: merged(|part| &part.categories)?,
                words: merged(|part| &part.words)?,
                numbers: parts().flat_map(|part: &Self| &part.numbers).copied().collect(),
                mean: parts().any(|part| part.mean.is_some()).then(|| mean(parts().filter_map(|part| part.mean))),
            })
        };
        (0..cols).map(of_column).collect()
    }

    /// The metadata frame for all `parts` together. `head` has the names and types of the columns.
    pub fn metadata(pool: &Pool, head: &Frame, spec: &Spec, parts: &[Vec<Self>]) -> Result<Frame> {
        let all = Self::merged(pool, head.cols(), parts)?;
        let columns = head.each_column(|col, column| {
            let (plan, Self { categories, words, numbers, mean }) = (spec.plan(col), &all[col]);
            let texts = |of: &[(String, usize)]| {
                Column::from_cells(pool, ColumnType::String, of.iter().map(|(text, _)| Cell::Text(text)))
            };
            // A column that is fitted as the whole one would be.
            let digest = match plan.method {
                Method::Recode => texts(categories)?,
                Method::BagOfWords => texts(words)?,
                Method::Bin(..) => {
                    Column::from_cells(pool, ColumnType::Fp64, numbers.iter().map(|&number| Cell::Double(number)))?
                }
                Method::Keep | Method::Hash(_) | Method::Embedding => column.clone(),
            };
            let (mut encoder, _) = fit::fit(pool, &digest, &Plan { impute: None, ..plan.clone() })?;
            encoder.replacement = match &plan.impute {
                None => None,
                Some(Impute::Constant(text)) => Some(text.clone()),
                Some(Impute::Mean) => Some(number_text::double(mean.map_or(f64::NAN, |(mean, _)| mean)).into()),
                Some(Impute::Mode) => {
                    let candidates = categories.iter().filter(|(text, _)| text != "NaN");
                    candidates.min_by_key(|(_, count)| Reverse(count)).map(|(text, _)| text.as_str().into())
                }
            };
            metadata::column_of(pool, &encoder)
        })?;
        metadata::frame_of(head.names().to_vec(), columns)
    }
}

/// The distinct texts in order of appearance, each with the sum of its counts.
fn counted(pool: &Pool, texts: impl Iterator<Item = (impl AsRef<str>, usize)>) -> Result<Vec<(String, usize)>> {
    let (mut dictionary, mut counts) = (Dictionary::new(pool), Vec::new());
    for (text, count) in texts {
        let code = dictionary.learn(text.as_ref())? as usize;
        counts.resize(counts.len().max(code), 0);
        counts[code - 1] = count.saturating_add(counts[code - 1]);
    }
    Ok(dictionary.entries().into_iter().map(|(text, _)| text.into()).zip(counts).collect())
}

fn mean(parts: impl Iterator<Item = (f64, usize)>) -> (f64, usize) {
    let (mut sum, mut total) = (Sum::default(), 0usize);
    for (mean, count) in parts.filter(|&(_, count)| count > 0) {
        sum.add_product(count as f64, mean);
        total = total.saturating_add(count);
    }
    (sum.divided_by(total as f64), total)
}
