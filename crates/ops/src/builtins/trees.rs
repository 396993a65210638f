//! The steps of tree learners.

use ferrodml_kernels::trees::{self, Growth, Impurity, MOST_BINS, Training};
use ferrodml_kernels::{Dense, Result, Shape, bail};

use crate::{Builtin, Call, Effects, Facts, Param, Results, Signature, Size, one};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: Signature::new(
            "quantileBins",
            &[Param::required("X"), Param::required("bins")],
            "Replaces the values of each column by the numbers of their bins, from 1 in ascending order. Each distinct \
             value has its own bin if `bins` allows, and otherwise the bins hold about equally many rows. `bins` is a \
             number, or a row with one for each column; more than 65535 count as that many. `X` must be finite.",
        )
        .named_after(2),
        effects: Effects::pure,
        facts: |args| one(args[0].matrix_of_same_shape()),
        run: quantile_bins,
    },
    Builtin {
        signature: Signature::new(
            "growTree",
            &[
                Param::required("X"),
                Param::required("y"),
                Param::text("impurity", "gini"),
                Param::optional("weights"),
                Param::optional("codes"),
                Param::optional("categorical"),
                Param::int("maxDepth", 10),
                Param::double("minLeaf", 1.0),
                Param::double("minSplit", 2.0),
                Param::optional("tries"),
                Param::double("lambda", 0.0),
                Param::int("seed", 0),
            ],
            "A decision tree that predicts `y` from the columns of `X`, in the layout of `applyTree`. With the \
             `impurity` \"gini\" or \"entropy\", a leaf predicts its heaviest label; with \"rss\", its weighted sum of \
             `y` divided by its weight plus `lambda`. Rows weigh 1 unless there are `weights`. A path has at most \
             `maxDepth` splits, 29 at the very most; a leaf weighs at least `minLeaf`, and a node that is split at \
             least `minSplit`. Splits fall between the bins that `codes` gives, a result of `quantileBins`: pass it to \
             bin once for many trees. In columns where the row `categorical` is not 0, a split may also single out one \
             value. With `tries`, each node looks only at that many columns, which `seed` picks, and at more if these \
             allow no split.",
        )
        .named_after(2),
        effects: Effects::pure,
        facts: |_| one(Facts::matrix(Size::ONE, Size::Unknown)),
        run: grow_tree,
    },
    Builtin {
        signature: Signature::new(
            "applyTree",
            &[Param::required("X"), Param::required("tree")],
            "The value of the leaf that each row of `X` reaches. `tree` is a row with two cells for each node, and the \
             children of node i are nodes 2i and 2i + 1. The cells (0, v) are a leaf of value v. With (j, v) a row \
             goes to the first child if its column j is at most v, and with (-j, v) if it equals v.",
        )
        .named_after(2),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(args[0].rows, Size::ONE)),
        run: |call| Ok(one(trees::apply(call.pool, call.matrix(0)?, call.matrix(1)?)?)),
    },
];

/// A row with a cell for each column of the first argument; a number stands for a row of it.
fn per_column(call: &Call, position: usize) -> Result<Dense> {
    let shape = Shape::new(1, call.matrix(0)?.cols());
    if call.args[position].is_scalar() {
        return Dense::filled(call.pool, shape, call.number(position)?);
    }
    let found = call.matrix(position)?.shape();
    if found != shape {
        bail!(Shape, "{} must be {shape}, a cell for each column of `X`, but is {found}", call.label(position));
    }
    call.dense(position)
}

fn quantile_bins(call: &mut Call) -> Result<Results> {
    let bins = per_column(call, 1)?;
    if let Some(few) = bins.cells().iter().find(|&&count| count.is_nan() || count < 1.0) {
        bail!(Value, "{} must be at least 1, but is {few}", call.label(1));
    }
    Ok(one(trees::quantile_bins(call.pool, &call.dense(0)?, &|col| bins.cells()[col] as usize)?))
}

fn grow_tree(call: &mut Call) -> Result<Results> {
    let impurities = [("gini", Impurity::Gini), ("entropy", Impurity::Entropy), ("rss", Impurity::Squares)];
    let (features, targets, weights) = (call.dense(0)?, call.column(1)?, call.optional(3, Call::column)?);
    let codes = match call.optional(4, Call::dense)? {
        Some(codes) => codes,
        None => trees::quantile_bins(call.pool, &features, &|_| MOST_BINS)?,
    };
    let _reserved = call.pool.reserve::<[usize; 8]>(features.cols())?;
    let categorical = match call.optional(5, per_column)? {
        Some(flags) => flags.cells().iter().map(|&flag| flag != 0.0).collect(),
        None => vec![false; features.cols()],
    };
    let training = Training {
        features: &features,
        codes: &codes,
        targets: targets.cells(),
        weights: weights.as_ref().map(Dense::cells),
        impurity: call.choice(2, &impurities)?,
    };
    let growth = Growth {
        levels: call.size(6)?,
        least_leaf: call.number(7)?,
        least_split: call.number(8)?,
        categorical: &categorical,
        tries: call.optional(9, Call::size)?.unwrap_or(features.cols()),
        ridge: call.number(10)?,
        seed: call.int(11)?,
    };
    Ok(one(trees::grow(call.pool, training, growth)?))
}
