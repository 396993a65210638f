//! cuSOLVER: factorizations of square matrices that are stored by columns.
//!
//! Each call writes an int at `info` on the device, which is 0 if it succeeded. Workspaces are counted in doubles.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::cusolver::sys::{
    self, cublasFillMode_t, cublasOperation_t, cudaStream_t, cusolverDnHandle_t, cusolverStatus_t,
};

use super::functions::{call, functions};
use super::{Context, Installation, int};
use crate::fault::{Fault, Outcome};
use crate::lock;

functions! { sys:
    cusolverDnCreate(*mut cusolverDnHandle_t);
    cusolverDnSetStream(cusolverDnHandle_t, cudaStream_t);
    cusolverDnDestroy(cusolverDnHandle_t);
    cusolverDnDgetrf_bufferSize(cusolverDnHandle_t, c_int, c_int, *mut f64, c_int, *mut c_int);
    cusolverDnDgetrf(cusolverDnHandle_t, c_int, c_int, *mut f64, c_int, *mut f64, *mut c_int, *mut c_int);
    cusolverDnDgetrs(
        cusolverDnHandle_t, cublasOperation_t, c_int, c_int, *const f64, c_int, *const c_int, *mut f64, c_int, *mut c_int,
    );
    cusolverDnDpotrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, c_int, *mut f64, c_int, *mut c_int);
    cusolverDnDpotrf(cusolverDnHandle_t, cublasFillMode_t, c_int, *mut f64, c_int, *mut f64, c_int, *mut c_int);
}

const LOWER: cublasFillMode_t = cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;

pub struct Solver {
    functions: Functions,
    context: Arc<Context>,
    handle: Mutex<cusolverDnHandle_t>,
}

// SAFETY: a handle may be used by any thread, and the lock lets one do so at a time.
unsafe impl Send for Solver {}
// SAFETY: as above.
unsafe impl Sync for Solver {}

impl Solver {
    pub fn open(installation: &Installation, context: &Arc<Context>) -> Outcome<Self> {
        let functions = Functions::load(installation.solver()?).map_err(|cause| Fault::too_old("cuSOLVER", &cause))?;
        let own = Self { functions, context: context.clone(), handle: Mutex::new(null_mut()) };
        let (_current, mut handle) = (context.enter()?, null_mut());
        // SAFETY: cuSOLVER writes one handle, and the stream outlives it.
        unsafe {
            call!(own, cusolverDnCreate(&mut handle))?;
            *lock(&own.handle) = handle;
            call!(own, cusolverDnSetStream(handle, context.stream().cast()))?;
        }
        Ok(own)
    }

    pub fn lu_workspace(&self, a: u64, side: usize) -> Outcome<usize> {
        let (n, mut cells) = (extent(side, side)?, 0);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        // SAFETY: cuSOLVER writes one int.
        unsafe { call!(self, cusolverDnDgetrf_bufferSize(*handle, n, n, a as _, n, &mut cells)) }?;
        usize::try_from(cells).map_err(|_| Fault::Declined)
    }

    /// Replaces `a` by its factors, and writes `side` ints at `pivots`.
    pub fn lu(&self, a: u64, side: usize, workspace: u64, pivots: u64, info: u64) -> Outcome {
        let (n, _current, handle) = (extent(side, side)?, self.context.enter()?, lock(&self.handle));
        // SAFETY: no memory of the host is involved.
        unsafe { call!(self, cusolverDnDgetrf(*handle, n, n, a as _, n, workspace as _, pivots as _, info as _)) }
    }

    /// Replaces the `cols` columns of `b` by the solutions for the matrix that [`Self::lu`] factored, or its transpose.
    pub fn solve(&self, [a, pivots, info]: [u64; 3], side: usize, transposed: bool, b: u64, cols: usize) -> Outcome {
        let operation = if transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N };
        let (n, cols) = (extent(side, cols)?, int(cols)?);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        // SAFETY: no memory of the host is involved.
        unsafe {
            call!(self, cusolverDnDgetrs(*handle, operation, n, cols, a as _, n, pivots as _, b as _, n, info as _))
        }
    }

    pub fn cholesky_workspace(&self, a: u64, side: usize) -> Outcome<usize> {
        let (n, mut cells) = (extent(side, side)?, 0);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        // SAFETY: cuSOLVER writes one int.
        unsafe { call!(self, cusolverDnDpotrf_bufferSize(*handle, LOWER, n, a as _, n, &mut cells)) }?;
        usize::try_from(cells).map_err(|_| Fault::Declined)
    }

    /// Replaces the lower triangle of `a` by its factor.
    pub fn cholesky(&self, a: u64, side: usize, workspace: u64, workspace_cells: usize, info: u64) -> Outcome {
        let (n, cells) = (extent(side, side)?, int(workspace_cells)?);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        // SAFETY: no memory of the host is involved.
        unsafe { call!(self, cusolverDnDpotrf(*handle, LOWER, n, a as _, n, workspace as _, cells, info as _)) }
    }

    fn check(&self, function: &str, status: u32) -> Outcome {
        super::outcome(function, status, cusolverStatus_t::CUSOLVER_STATUS_ALLOC_FAILED as u32)
    }
}

/// The rows of a matrix, if these functions can count all its cells in 32 bits.
fn extent(rows: usize, cols: usize) -> Outcome<c_int> {
    int(rows * cols).and(int(rows))
}

impl Drop for Solver {
    fn drop(&mut self) {
        let handle = *lock(&self.handle);
        if let (Ok(_current), false) = (self.context.enter(), handle.is_null()) {
            // SAFETY: the handle is not used again.
            unsafe { call!(self, cusolverDnDestroy(handle)) }.ok();
        }
    }
}
