//! The layers of neural networks: their signatures and manual entries.

mod normalization;
mod recurrent;
pub mod windows;

use ferrodml_kernels::neural::{self, Pooling};
use smallvec::smallvec;

use crate::derivative::{Derivative, rule};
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
.splitting(windows::split)
        .deriving(|_| of_convolution([("X", "_backward_data(F, d_result"), ("F", "_backward_filter(X, d_result")])),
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
        .splitting(windows::split)
        .deriving(|_| of_convolution([("X", "_backward_data(d_result, dout"), ("dout", "(X, d_result")])),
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
        .splitting(windows::split)
        .deriving(|_| of_convolution([("F", "_backward_filter(d_result, dout"), ("dout", "(d_result, F")])),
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
        .splitting(windows::split)
        .deriving(|_| of_pooling("X", "share_among_maxima(X, d_result")),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[0]),
        run: |call| windows::pool(call, Pooling::Max),
    },
    Declaration {
        id: Builtin::AvgPool,
        signature: Signature::new("avg_pool", POOLING, "As `max_pool`, but the mean. The padding counts as zeros.")
            .named_after(1)
        .splitting(windows::split)
        .deriving(|_| of_pooling("X", "avg_pool_backward(X, d_result")),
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
        .splitting(windows::split)
        .deriving(|_| of_pooling("dout", "avg_pool(d_result")),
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
        .splitting(|call| Map::of_call(call, |position| position == 0))
        .deriving(|_| rule("d_X = d_result; d_b = sums_by_channel(d_result, nrow(b))")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| {
            let bias = call.column(1)?;
            Ok(one(neural::bias_add(call.pool, call.take_matrix(0)?, bias.cells())?))
        },
    },
    Declaration {
        id: Builtin::BiasMultiply,
        signature: Signature::new("bias_multiply", BIAS, "As `bias_add`, but multiplies.").splitting(|call| Map::of_call(call, |position| position == 0))
        .deriving(|_| {
            rule(
                "d_X = bias_multiply(d_result, b); d_b = sums_by_channel(term(d_result, X), nrow(b))",
            )
        }),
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
        .returning(&["out", "mean1", "var1", "used_mean", "inv_sd"])
        .deriving(|_| rule(normalization::RULE)),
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
        .returning(&["out", "c", "hs", "cs", "gates"])
        .deriving(|_| {
            rule(
                "[d_X, d_W, d_b, d_h0, d_c0] = lstm_backward(X, W, b, h0, c0, sequences, d_out, d_c, hs, cs, gates)",
            )
        }),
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

/// The gradient of `max_pool` in which ties share, and its transpose.
pub const INTERNAL: &[Declaration] = &[
    Declaration {
        id: Builtin::ShareAmongMaxima,
        signature: Signature::new("share_among_maxima", POOLING_GRADIENT, "")
            .splitting(windows::split)
            .deriving(|_| of_pooling("dout", "mean_at_maxima(X, d_result")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| windows::pool_backward(call, Pooling::SharedMax),
    },
    Declaration {
        id: Builtin::MeanAtMaxima,
        signature: Signature::new("mean_at_maxima", POOLING_GRADIENT, "")
            .deriving(|_| of_pooling("dout", "share_among_maxima(X, d_result")),
        effects: Effects::pure,
        facts: |args| one_image_per_row(&args[0]),
        run: |call| {
            let geometry = windows::pooling_geometry(call, true)?;
            Ok(one(neural::mean_at_maxima(call.pool, &geometry, call.matrix(0)?, call.matrix(1)?)?))
        },
    },
];

/// For each parameter, the start of a call of a convolution with the same geometry.
fn of_convolution(calls: [(&str, &str); 2]) -> Derivative {
    const GEOMETRY: &str = "input_shape=input_shape, filter_shape=filter_shape, stride=stride, padding=padding";
    rule(calls.map(|(param, call)| format!("d_{param} = conv2d{call}, {GEOMETRY})\n")).concat())
}

fn of_pooling(param: &str, call: &str) -> Derivative {
    rule(format!("d_{param} = {call}, input_shape=input_shape, pool_size=pool_size, stride=stride, padding=padding)"))
}

fn one_image_per_row(batch: &Facts) -> Results<Facts> {
    one(Facts::matrix(batch.rows, Size::Unknown))
}

fn same_shape(args: &[Facts]) -> Results<Facts> {
    shapes_of(args, &[0])
}

fn shapes_of(args: &[Facts], positions: &[usize]) -> Results<Facts> {
    positions.iter().map(|&position| args[position].matrix_of_same_shape()).collect()
}
