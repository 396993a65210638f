//! The steps of tree learners.

mod parts;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::trees::{self, Binned, Growth, Impurity, Training};
use ferrodml_kernels::{Dense, Shape};
pub use parts::TreeStep;
use smallvec::smallvec;

use crate::split::Map;
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, one};

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::QuantileBins,
        signature: Signature::new(
            "quantileBins",
            &[Param::required("X"), Param::required("bins")],
            "Bins each column for `growTree`. Each distinct value has its own bin if `bins` allows, and otherwise the \
             bins hold about equally many rows. `codes` numbers the bins from 1 in ascending order. Rows 2b - 1 and 2b \
             of `ranges` hold the least and the greatest value in bin b, or NaN. `bins` is a number, or a row with one \
             for each column; more than 65535 count as that many. From 262144 rows on, an even sample of \
             at least 512 rows for each bin decides where the bins part. `X` must be finite.",
        )
        .named_after(2)
        .returning(&["codes", "ranges"])
        .splitting(parts::split_bins),
        effects: Effects::pure,
        facts: |args| smallvec![args[0].matrix_of_same_shape(), Facts::matrix(Size::Unknown, args[0].cols)],
        run: quantile_bins,
    },
    Declaration {
        id: Builtin::GrowTree,
        signature: Signature::new(
            "growTree",
            &[
                Param::required("codes"),
                Param::required("ranges"),
                Param::required("y"),
                Param::text("impurity", "gini"),
                Param::optional("weights"),
                Param::optional("categorical"),
                Param::int("maxDepth", 10),
                Param::double("minLeaf", 1.0),
                Param::double("minSplit", 2.0),
                Param::optional("tries"),
                Param::double("lambda", 0.0),
                Param::int("seed", 0),
            ],
            "Grows a decision tree that predicts `y` from the columns that `quantileBins` has binned. `tree` is in \
             the layout of `applyTree`, and `fitted` is the value of each row's leaf. With the `impurity` \"gini\" or \
             \"entropy\", a leaf predicts its heaviest label; with \"rss\", its weighted sum of `y` divided by its \
             weight plus `lambda`. Rows weigh 1 unless there are `weights`; one of weight 0 is left out and fitted as \
             0. A path has at most `maxDepth` splits, 29 at the very most. A leaf weighs at least `minLeaf`, and a \
             node that is split at least `minSplit`. In columns where the row `categorical` is not 0, a split may also \
             single out one value. With `tries`, each node looks only at that many columns, which `seed` picks, and at \
             more if these allow no split.",
        )
        .named_after(3)
        .returning(&["tree", "fitted"])
        .splitting(parts::split_growth),
        effects: Effects::pure,
        facts: |args| smallvec![Facts::matrix(Size::ONE, Size::Unknown), Facts::matrix(args[0].rows, Size::ONE)],
        run: grow_tree,
    },
    Declaration {
        id: Builtin::ApplyTree,
        signature: Signature::new(
            "applyTree",
            &[Param::required("X"), Param::required("tree")],
            "The value of the leaf that each row of `X` reaches. `tree` is a row with two cells for each node, and the \
             children of node i are nodes 2i and 2i + 1. The cells (0, v) are a leaf of value v. With (j, v) a row \
             goes to the first child if its column j is at most v, and with (-j, v) if it equals v. A row gives \
             NaN if a node on its way tests a NaN.",
        )
        .named_after(2)
        .splitting(|call| Map::of_call(call, |position| position == 0)),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(args[0].rows, Size::ONE)),
        run: |call| Ok(one(trees::apply(call.pool, call.matrix(0)?, call.matrix(1)?)?)),
    },
];

/// A row with a cell for each column of the first argument; a number stands for a row of it.
fn per_column(call: &Call, position: usize) -> Result<Dense> {
    let shape = Shape::new(1, call.shape(0)?.cols);
    if call.args[position].is_scalar() {
        return Dense::filled(call.pool, shape, call.number(position)?);
    }
    let found = call.shape(position)?;
    if found != shape {
        bail!(Shape, "{} must be {shape}, a cell for each column, but is {found}", call.label(position));
    }
    call.fetched(position)
}

fn bin_counts(call: &Call) -> Result<Vec<usize>> {
    let bins = per_column(call, 1)?;
    if let Some(few) = bins.cells().iter().find(|&&count| count.is_nan() || count < 1.0) {
        bail!(Value, "{} must be at least 1, but is {few}", call.label(1));
    }
    Ok(bins.cells().iter().map(|&count| (count as usize).min(trees::MOST_BINS)).collect())
}

fn quantile_bins(call: &mut Call) -> Result<Results> {
    let bins = bin_counts(call)?;
    let binned = trees::quantile_bins(call.pool, &call.dense(0)?, &bins)?;
    Ok(smallvec![binned.codes.into(), binned.ranges.into()])
}

/// Gives `grow` the options of a call of `growTree`.
fn with_growth<T>(call: &Call, grow: impl FnOnce(Impurity, Growth) -> Result<T>) -> Result<T> {
    let impurities = [("gini", Impurity::Gini), ("entropy", Impurity::Entropy), ("rss", Impurity::Squares)];
    let count = call.shape(0)?.cols;
    let _reserved = call.pool.reserve::<[usize; 8]>(count)?;
    let categorical = match call.optional(5, per_column)? {
        Some(flags) => flags.cells().iter().map(|&flag| flag != 0.0).collect(),
        None => vec![false; count],
    };
    let impurity = call.choice(3, &impurities)?;
    let growth = Growth {
        levels: call.size(6)?,
        least_leaf: call.number(7)?,
        least_split: call.number(8)?,
        categorical: &categorical,
        tries: call.optional(9, Call::size)?.unwrap_or(count),
        ridge: call.number(10)?,
        seed: call.int(11)?,
    };
    grow(impurity, growth)
}

fn grow_tree(call: &mut Call) -> Result<Results> {
    let features = &Binned { codes: call.dense(0)?, ranges: call.dense(1)? };
    let (targets, weights) = (call.column(2)?, call.optional(4, Call::column)?);
    let (targets, weights) = (targets.cells(), weights.as_ref().map(Dense::cells));
    let grown = with_growth(call, |impurity, growth| {
        trees::grow(call.pool, Training { features, targets, weights, impurity }, growth)
    })?;
    Ok(smallvec![grown.tree.into(), grown.fitted.into()])
}
