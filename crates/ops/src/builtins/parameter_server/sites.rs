//! Dealing out federated rows: each shard is one worker, and its rows never leave it.

use std::ops::Range;

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::index;
use ferrodml_kernels::random::{Sampling, sample};

use super::shares::Share;
use crate::split::Map;
use crate::{Builtin, Declaration, Effects, Host, Param, Signature, Value, one};

/// Only `paramserv` calls it, with one shard. Each part of the rows is shuffled by itself.
pub const SHUFFLE_ROWS: Declaration = Declaration {
    id: Builtin::ShuffleRows,
    signature: Signature::new(
        "shuffling",
        &[Param::required("X"), Param::required("seed")],
        "The rows in a random order.",
    )
    .splitting(|call| Map::of_call(call, |position| position == 0)),
    effects: Effects::pure,
    facts: |args| one(args[0].matrix_of_same_shape()),
    run: |call| {
        let (pool, matrix) = (call.pool, call.matrix(0)?);
        let order =
            sample(pool, matrix.rows() as i64, matrix.rows(), Sampling::WithoutReplacementQuickly, call.int(1)?)?;
        Ok(one(index::gather_rows(pool, matrix, matrix.rows(), |row| order.cells()[row] as usize - 1)?))
    },
};

/// One of the sizes of the shards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Least,
    Mean,
    Most,
}

impl Size {
    pub fn among(self, sizes: impl ExactSizeIterator<Item = usize>) -> usize {
        let count = sizes.len();
        match self {
            Self::Least => sizes.min().unwrap_or(0),
            Self::Mean => sizes.sum::<usize>().div_ceil(count.max(1)),
            Self::Most => sizes.max().unwrap_or(0),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Scheme {
    Keep,
    Shuffle,
    /// A shard drops rows, or repeats some, until it has this size.
    Resize(Size),
}

impl Scheme {
    pub const NAMES: &[(&str, Self)] = &[
        ("KEEP_DATA_ON_WORKER", Self::Keep),
        ("DISJOINT_CONTIGUOUS", Self::Keep),
        ("SHUFFLE", Self::Shuffle),
        ("REPLICATE_TO_MAX", Self::Resize(Size::Most)),
        ("SUBSAMPLE_TO_MIN", Self::Resize(Size::Least)),
        ("BALANCE_TO_AVG", Self::Resize(Size::Mean)),
    ];

    /// `data` are the features and the labels, of which the labels may be local.
    pub fn deal(self, host: &dyn Host, data: &[Value; 2], seed: impl Fn() -> i64) -> Result<Vec<Share>> {
        let shards = shards_of(data)?;
        let private = data.iter().filter(|own| own.is_private()).filter_map(Value::federation);
        let least_batch = private.map(|own| own.least_rows).max().unwrap_or(1);
        let share = |(worker, rows): (usize, &Range<usize>)| {
            let len = match self {
                Self::Resize(size) => size.among(shards.iter().map(Range::len)),
                Self::Keep | Self::Shuffle => rows.len(),
            };
            let is_shuffled = matches!(self, Self::Shuffle) || len != rows.len();
            let seed = is_shuffled.then(|| seed().wrapping_add(worker as i64));
            let own = |table: &Value| {
                let part = host.part(table, rows.clone(), 0..table.shape().map_or(0, |shape| shape.cols))?;
                seed.map_or(Ok(part.clone()), |seed| host.perform(Builtin::ShuffleRows, &mut [part, seed.into()]))
            };
            Ok(Share::of_shard([own(&data[0])?, own(&data[1])?], len, least_batch))
        };
        shards.iter().enumerate().map(share).collect()
    }
}

fn shards_of([features, labels]: &[Value; 2]) -> Result<Vec<Range<usize>>> {
    let Some(features) = features.federation() else {
        return Err(error!(Value, "`paramserv` is federated only if its `features` are")
            .with_help("make them with `federated`, or use `mode=\"LOCAL\"` on local data"));
    };
    let Some(shards) = features.rows else { bail!(Shape, "the `features` of `paramserv` must be federated by rows") };
    if labels.federation().is_some_and(|labels| labels.rows.as_ref() != Some(&shards)) {
        bail!(Shape, "the `labels` of `paramserv` must be cut at the same rows as its `features`");
    }
    Ok(shards)
}
