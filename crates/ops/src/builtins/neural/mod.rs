//! The layers of neural networks: their signatures and manual entries.

mod normalization;
mod recurrent;
pub mod windows;

use ferrodml_kernels::neural::{self, Pooling};
use smallvec::smallvec;

use crate::split::Map;
use crate::{Builtin, Declaration, Effects, Facts, Param, Results, Signature, Size, one};

const CONVOLUTION: &[Param] = &required(["X", "F", "input_shape", "filter_shape", "stride", "padding"]);
const FILTER_GRADIENT: &[Param] = &required(["X", "dout", "input_shape", "filter_shape", "stride", "padding"]);
const DATA_GRADIENT: &[Param] = &required(["F", "dout", "input_shape", "filter_shape", "stride", "padding"]);
const POOLING_GRADIENT: &[Param] = &required(["X", "dout", "input_shape", "pool_size", "stride", "padding"]);
const POOLING: &[Param] = &required(["X", "input_shape", "pool_size", "stride", "padding"]);
const BIAS: &[Param] = &required(["X", "b"]);

const fn required<const COUNT: usize>(names: [&'static str; COUNT]) -> [Param; COUNT] {
    let mut params = [Param::rest(); COUNT];
    let mut position = 0;
    while position < COUNT {
        params[position] = Param::required(names[position]);
        position += 1;
    }
    params
}

const fn optional_after<const COUNT: usize>(mut position: usize, mut params: [Param; COUNT]) -> [Param; COUNT] {
    while position < COUNT {
        params[position] = Param::optional(params[position].name);
        position += 1;
    }
    params
}

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Conv2d,
        signature: Signature::new(
            "conv2d",
            CONVOLUTION,
            "Slides filters over images, without flipping them. With `input_shape=[N,C,H,W]`, `X` has N images in its \
             rows, each of C channels that are stored by rows. With `filter_shape=[K,C,R,S]`, `F` has K filters in the \
             same layout. `stride=[sh,sw]` and `padding=[ph,pw]` give heights and widths; the padding is zeros. An \
             output image has K channels of height `(H + 2 * ph - R) %/% sh + 1`, and its width follows alike.",
        )
        .named_after(2)
        .ignoring(&[("bias", Some("it adds nothing: `bias_add(conv2d(...), b)` adds a bias"))])
.splitting(windows::split),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[0]),
        run: |call| Ok(one(windows::convolution(call)?.forward(call.pool, call.matrix(0)?, call.matrix(1)?)?)),
    },
    Declaration {
        id: Builtin::Conv2dBackwardFilter,
        signature: Signature::new(
            "conv2d_backward_filter",
            FILTER_GRADIENT,
            "The gradient of the filters of `conv2d`, summed over the batch, from the gradient `dout` of its result.",
        )
        .named_after(2)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: |_| one(Facts::matrix(Size::Unknown, Size::Unknown)),
        run: |call| Ok(one(windows::convolution(call)?.backward_filter(call.pool, call.matrix(0)?, call.matrix(1)?)?)),
    },
    Declaration {
        id: Builtin::Conv2dBackwardData,
        signature: Signature::new(
            "conv2d_backward_data",
            DATA_GRADIENT,
            "The gradient of the images of `conv2d`, from its filters and the gradient `dout` of its result.",
        )
        .named_after(2)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[1]),
        run: |call| Ok(one(windows::convolution(call)?.backward_data(call.pool, call.matrix(0)?, call.matrix(1)?)?)),
    },
    Declaration {
        id: Builtin::MaxPool,
        signature: Signature::new(
            "max_pool",
            POOLING,
            "The maximum of each window of `pool_size=[R,S]` in each channel, with the layout of `conv2d`. NaN wins. \
             The padding is ignored, and a window of nothing else gives the most negative finite double.",
        )
        .named_after(1)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[0]),
        run: |call| windows::pool(call, Pooling::Max),
    },
    Declaration {
        id: Builtin::AvgPool,
        signature: Signature::new("avg_pool", POOLING, "As `max_pool`, but the mean. The padding counts as zeros.")
            .named_after(1)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[0]),
        run: |call| windows::pool(call, Pooling::Average),
    },
    Declaration {
        id: Builtin::MaxPoolBackward,
        signature: Signature::new(
            "max_pool_backward",
            POOLING_GRADIENT,
            "The gradient of the images of `max_pool`. Each cell of `dout` is added at the first maximum of its \
             window, in row order.",
        )
        .named_after(2)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| windows::pool_backward(call, Pooling::Max),
    },
    Declaration {
        id: Builtin::AvgPoolBackward,
        signature: Signature::new(
            "avg_pool_backward",
            POOLING_GRADIENT,
            "The gradient of the images of `avg_pool`. Each cell of `dout` is shared equally over its window.",
        )
        .named_after(2)
        .splitting(windows::split),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| windows::pool_backward(call, Pooling::Average),
    },
    Declaration {
        id: Builtin::BiasAdd,
        signature: Signature::new(
            "bias_add",
            BIAS,
            "Adds one value to each channel of the images in the rows of `X`. `b` is a column whose length divides \
             `ncol(X)`.",
        )
        .splitting(|call| Map::of_call(call, |position| position == 0)),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| {
            let bias = call.column(1)?;
            Ok(one(neural::bias_add(call.pool, call.take_matrix(0)?, bias.cells())?))
        },
    },
    Declaration {
        id: Builtin::BiasMultiply,
        signature: Signature::new("bias_multiply", BIAS, "As `bias_add`, but multiplies.").splitting(|call| Map::of_call(call, |position| position == 0)),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| {
            let factors = call.column(1)?;
            Ok(one(neural::bias_multiply(call.pool, call.take_matrix(0)?, factors.cells())?))
        },
    },
    Declaration {
        id: Builtin::BatchNorm2d,
        signature: Signature::new(
            "batch_norm2d",
            &required(["X", "gamma", "beta", "mean0", "var0", "mode", "eps", "mu"]),
            "Normalizes each channel: `out` is `(X - used_mean) * inv_sd * gamma + beta`, and `inv_sd` is \
             `1 / sqrt(variance + eps)`. All matrices but `X` and `out` are columns with a value for each channel. The \
             mode `\"train\"` uses the batch's own mean and variance, divided by the count, and gives `mean1` as \
             `mu * mean0 + (1 - mu) * mean` and `var1` alike. The mode `\"test\"` uses and gives `mean0` and `var0`.",
        )
        .returning(&["out", "mean1", "var1", "used_mean", "inv_sd"]),
        effects: Effects::pure,
        facts: |args| shapes_of(args, &[0, 1, 1, 1, 1]),
        run: normalization::forward,
    },
    Declaration {
        id: Builtin::BatchNorm2dBackward,
        signature: Signature::new(
            "batch_norm2d_backward",
            &required(["X", "dout", "gamma", "eps", "used_mean", "inv_sd"]),
            "The gradients of `batch_norm2d` in training, from the gradient `dout` of its first result and its last two \
             results.",
        )
        .returning(&["dX", "dgamma", "dbeta"]),
        effects: Effects::pure,
        facts: |args| shapes_of(args, &[0, 2, 2]),
        run: normalization::backward,
    },
    Declaration {
        id: Builtin::Lstm,
        signature: Signature::new(
            "lstm",
            &required(["X", "W", "b", "h0", "c0", "sequences"]),
            "A layer of M units of long short-term memory. Each of the N rows of `X` is a sequence of steps of D \
             features. `W` is (D + M) x 4M with the input's rows first, `b` is 1 x 4M, and their columns are the input, \
             forget, output and candidate gates. `h0` and `c0` are N x M. `out` holds the hidden states of all steps if \
             `sequences` is true, or else the last, and `c` is the last cell state. The other results have a row for \
             each step and are for `lstm_backward`.",
        )
        .returning(&["out", "c", "hs", "cs", "gates"]),
        effects: Effects::pure,
        facts: |args| {
            let (state, unknown) = (args[4].matrix_of_same_shape(), Size::Unknown);
            let out = Facts::matrix(args[0].rows, if args[5].number() == Some(0.0) { state.cols } else { unknown });
            let history = Facts::matrix(unknown, state.rows.times(state.cols));
            smallvec![out, state, history.clone(), history, Facts::matrix(unknown, args[0].rows.times(args[1].cols))]
        },
        run: recurrent::forward,
    },
    Declaration {
        id: Builtin::LstmBackward,
        signature: Signature::new(
            "lstm_backward",
            &optional_after(8, required(["X", "W", "b", "h0", "c0", "sequences", "dout", "dc", "hs", "cs", "gates"])),
            "The gradients of `lstm`, from its arguments, the gradients of its first two results, and its other results. \
             If those three are left out, they are computed again.",
        )
        .returning(&["dX", "dW", "db", "dh0", "dc0"]),
        effects: Effects::pure,
        facts: |args| shapes_of(args, &[0, 1, 2, 3, 4]),
        run: recurrent::backward,
    },
];

fn one_image_per_row(batch: &Facts) -> Results<Facts> {
    one(Facts::matrix(batch.rows, Size::Unknown))
}

fn same_shape(args: &[Facts]) -> Results<Facts> {
    shapes_of(args, &[0])
}

fn shapes_of(args: &[Facts], positions: &[usize]) -> Results<Facts> {
    positions.iter().map(|&position| args[position].matrix_of_same_shape()).collect()
}
