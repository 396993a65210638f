//! Fourier transforms.

use ferrodml_error::Result;
use ferrodml_kernels::Pool;
use ferrodml_kernels::fft::{self, Direction, Signal, Spectrum};
use smallvec::smallvec;

use crate::derivative::{Derivative, rule};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Value};

const REAL: &[Param] = &[Param::required("X")];
const COMPLEX: &[Param] = &[Param::required("re"), Param::optional("im")];
const PARTS: &[&str] = &["re", "im"];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Fft,
        signature: Signature::new(
            "fft",
            REAL,
            "The two-dimensional Fourier transform of a real matrix, unscaled, as its real and its imaginary part. \
             Both sides must be powers of two.",
        )
        .returning(PARTS)
        .deriving(|_| rule("[back, rest] = ifft(d_re, d_im); d_X = back * length(X)")),
        effects: Effects::pure,
        facts: same_shapes,
        run: |call| transform(call, fft::two_dimensional, Direction::Forward),
    },
    Declaration {
        id: Builtin::Ifft,
        signature: Signature::new(
            "ifft",
            COMPLEX,
            "The inverse of `fft`, which divides by the number of cells. `im` is zero if left out.",
        )
        .returning(PARTS)
        .deriving(|_| of_inverse("fft", "length")),
        effects: Effects::pure,
        facts: same_shapes,
        run: |call| transform(call, fft::two_dimensional, Direction::Inverse),
    },
    Declaration {
        id: Builtin::FftLinearized,
        signature: Signature::new(
            "fft_linearized",
            REAL,
            "The Fourier transform of each row, unscaled. The number of columns must be a power of two.",
        )
        .returning(PARTS)
        .deriving(|_| rule("[back, rest] = ifft_linearized(d_re, d_im); d_X = back * ncol(X)")),
        effects: Effects::pure,
        facts: same_shapes,
        run: |call| transform(call, fft::of_rows, Direction::Forward),
    },
    Declaration {
        id: Builtin::IfftLinearized,
        signature: Signature::new(
            "ifft_linearized",
            COMPLEX,
            "The inverse of `fft_linearized`, which divides by the number of columns. `im` is zero if left out.",
        )
        .returning(PARTS)
        .deriving(|_| of_inverse("fft_linearized", "ncol")),
        effects: Effects::pure,
        facts: same_shapes,
        run: |call| transform(call, fft::of_rows, Direction::Inverse),
    },
    Declaration {
        id: Builtin::Stft,
        signature: Signature::new(
            "stft",
            &[Param::required("re"), Param::required("im"), Param::required("window"), Param::optional("overlap")],
            "The Fourier transforms of windows along each row, side by side. A real signal is given as \
             `stft(re, window, overlap)`. The window is a power of two and is not tapered; each starts \
             `window - overlap` cells after the one before, and the last is filled with zeros.",
        )
        .returning(PARTS),
        effects: Effects::pure,
        facts: |args| smallvec![Facts::matrix(args[0].rows, Size::Unknown); 2],
        run: short_time,
    },
];

/// The parameters and the results have the same names, so the rule reads both gradients before it assigns any.
fn of_inverse(forward: &str, count: &str) -> Derivative {
    rule(format!(
        "[a, b] = {forward}(d_re); [c, d] = {forward}(d_im); d_re = (a - d) / {count}(a); d_im = (b + c) / {count}(a)"
    ))
}

fn same_shapes(args: &[Facts]) -> Results<Facts> {
    smallvec![args[0].matrix_of_same_shape(); 2]
}

fn transform(
    call: &Call,
    kernel: fn(&Pool, Signal, Direction) -> Result<Spectrum>,
    direction: Direction,
) -> Result<Results> {
    let (real, imaginary) = (call.dense(0)?, call.optional(1, Call::dense)?);
    let spectrum = kernel(call.pool, Signal { real: &real, imaginary: imaginary.as_ref() }, direction)?;
    Ok(spectrum.into_iter().map(Value::from).collect())
}

fn short_time(call: &mut Call) -> Result<Results> {
    if !call.is_given(3) && call.args[1].is_scalar() {
        call.args[1..].rotate_right(1);
    }
    let (real, imaginary) = (call.dense(0)?, call.optional(1, Call::dense)?);
    let signal = Signal { real: &real, imaginary: imaginary.as_ref() };
    Ok(fft::short_time(call.pool, signal, call.size(2)?, call.size(3)?)?.into_iter().map(Value::from).collect())
}
