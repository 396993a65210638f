//! The layers of neural networks, with their backward passes.
//!
//! A batch holds one image in each row, channel after channel, each channel by rows.

mod batch;
mod batch_norm;
mod bias;
mod convolution;
mod geometry;
mod lstm;
mod patches;
mod pooling;
mod sparse_images;
#[cfg(test)]
mod testing;

pub use batch_norm::{Moments, NormGradients, batch_norm, batch_norm_backward, channel_moments};
pub use bias::{bias_add, bias_multiply};
pub use convolution::Convolution;
pub use geometry::{Axis, Geometry};
pub use lstm::{Lstm, LstmGradients, LstmStates};
pub use pooling::{Pooling, mean_at_maxima, pool_backward, pool_forward};
