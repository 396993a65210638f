//! The calls into NVIDIA's driver and libraries, in their own terms. All work goes to one stream, in order.
//!
//! Addresses on the device are plain numbers here. A wrong one can spoil the device's memory, but not the host's.
#![allow(unsafe_code)]

mod blas;
mod driver;
mod functions;
mod installation;
mod nvrtc;
mod solver;
mod sparse;
#[cfg(test)]
mod tests;

pub use blas::{Blas, Factor, Gemm};
pub use driver::{Context, Module, Properties};
pub use installation::Installation;
pub use nvrtc::Nvrtc;
pub use solver::Solver;
pub use sparse::{Csr, SparseBlas};

use crate::fault::{Fault, Outcome};

/// A size for a library that counts in 32 bits. Work that is larger stays on the CPU.
fn int(size: usize) -> Outcome<i32> {
    i32::try_from(size).map_err(|_| Fault::Declined)
}

/// What a library's status means, given its code for a lack of memory.
fn outcome(function: &str, status: u32, out_of_memory: u32) -> Outcome {
    match status {
        0 => Ok(()),
        _ if status == out_of_memory => Err(Fault::OutOfMemory),
        _ => Err(Fault::Failed(format!("{function} gave status {status}"))),
    }
}
