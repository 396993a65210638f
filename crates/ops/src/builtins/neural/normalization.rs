//! The modes and running statistics of batch normalization.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::neural::{self, Moments};
use ferrodml_kernels::{Dense, Shape};
use smallvec::smallvec;

use crate::{Call, Results, Value};

/// `by_mean` and `by_variance` are the gradients of the statistics that were used.
pub const RULE: &str = "
    channels = nrow(gamma); count = length(X) / channels; centred = bias_add(X, -used_mean)
    d_beta = sums_by_channel(d_out, channels); spread = sums_by_channel(d_out * centred, channels)
    d_gamma = spread * inv_sd
    by_mean = d_used_mean - gamma * inv_sd * d_beta; by_variance = -0.5 * inv_sd ^ 3 * (gamma * spread + d_inv_sd)
    d_eps = sum(by_variance); trains = as.double(tolower(mode) == 'train')
    d_mean0 = trains * mu * d_mean1 + (1 - trains) * (by_mean + d_mean1)
    d_var0 = trains * mu * d_var1 + (1 - trains) * (by_variance + d_var1)
    d_mu = trains * sum(d_mean1 * (mean0 - used_mean) + d_var1 * (var0 - 1 / inv_sd ^ 2 + eps))
    by_mean = trains * (by_mean + (1 - mu) * d_mean1); by_variance = trains * (by_variance + (1 - mu) * d_var1)
    d_X = bias_multiply(d_out, gamma * inv_sd)
      + bias_add(bias_multiply(centred, 2 * by_variance / count), by_mean / count)";

pub fn forward(call: &mut Call) -> Result<Results> {
    let (batch, [gamma, beta, old_mean, old_variance]) = (call.dense(0)?, by_channel(call, [1, 2, 3, 4])?);
    let is_training = call.choice(5, &[("train", true), ("test", false)])?;
    let (epsilon, momentum) = (call.number(6)?, call.number(7)?);
    let Moments { mean, variance } = if is_training {
        neural::channel_moments(call.pool, &batch, gamma.rows())?
    } else {
        Moments { mean: old_mean.cells().to_vec(), variance: old_variance.cells().to_vec() }
    };
    let inv_sd: Vec<f64> = variance.iter().map(|variance| 1.0 / (variance + epsilon).sqrt()).collect();
    let out = neural::batch_norm(call.pool, &batch, [&mean, &inv_sd], [gamma.cells(), beta.cells()])?;
    let running = |old: Dense, new: &[f64]| {
        if !is_training {
            return Ok(old.into());
        }
        column(call, old.cells().iter().zip(new).map(|(old, new)| momentum * old + (1.0 - momentum) * new).collect())
    };
    let (running_mean, running_variance) = (running(old_mean, &mean)?, running(old_variance, &variance)?);
    Ok(smallvec![out.into(), running_mean, running_variance, column(call, mean)?, column(call, inv_sd)?])
}

pub fn backward(call: &mut Call) -> Result<Results> {
    let (batch, dout, [gamma, mean, inv_sd]) = (call.dense(0)?, call.dense(1)?, by_channel(call, [2, 4, 5])?);
    // `eps` is already part of `inv_sd`.
    call.number(3)?;
    let found = neural::batch_norm_backward(call.pool, &batch, &dout, [mean.cells(), inv_sd.cells()], gamma.cells())?;
    Ok(smallvec![found.batch.into(), column(call, found.gamma)?, column(call, found.beta)?])
}

/// Columns of one length, of which the first is `gamma`.
fn by_channel<const COUNT: usize>(call: &Call, positions: [usize; COUNT]) -> Result<[Dense; COUNT]> {
    let gamma = call.column(positions[0])?;
    let mut columns = positions.map(|_| gamma.clone());
    for (column, position) in columns.iter_mut().zip(positions) {
        *column = call.column(position)?;
        if column.rows() != gamma.rows() {
            bail!(Shape, "{} has {} rows, but `gamma` has {}", call.label(position), column.rows(), gamma.rows());
        }
    }
    Ok(columns)
}

fn column(call: &Call, cells: Vec<f64>) -> Result<Value> {
    Ok(Dense::from_vec(call.pool, Shape::new(cells.len(), 1), cells)?.into())
}
