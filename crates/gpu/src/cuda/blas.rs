//! cuBLAS: dense products.

use std::ffi::{c_int, c_longlong};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::cublas::sys::{self, cublasFillMode_t, cublasHandle_t, cublasOperation_t, cublasStatus_t, cudaStream_t};
use ferrodml_kernels::Shape;

use super::functions::{call, functions};
use super::{Context, Installation, int};
use crate::fault::{Fault, Outcome};
use crate::lock;

functions! { sys:
    cublasCreate_v2(*mut cublasHandle_t);
    cublasSetStream_v2(cublasHandle_t, cudaStream_t);
    cublasDestroy_v2(cublasHandle_t);
    cublasDgemm_v2(
        cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
        *const f64, *const f64, c_int, *const f64, c_int, *const f64, *mut f64, c_int,
    );
    cublasDsyrk_v2(
        cublasHandle_t, cublasFillMode_t, cublasOperation_t, c_int, c_int,
        *const f64, *const f64, c_int, *const f64, *mut f64, c_int,
    );
    cublasDgemmStridedBatched(
        cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
        *const f64, *const f64, c_int, c_longlong, *const f64, c_int, c_longlong,
        *const f64, *mut f64, c_int, c_longlong, c_int,
    );
}

/// `count` products of `rows x cols` cells with `terms` terms each. All matrices are stored by rows, and the results
/// follow each other at `out`.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub left: Factor,
    pub right: Factor,
    pub rows: usize,
    pub cols: usize,
    pub terms: usize,
    pub count: usize,
    pub out: u64,
    /// Whether they are added to what is there.
    pub adds: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Factor {
    pub address: u64,
    /// The cells from one stored row to the next.
    pub width: usize,
    pub transposed: bool,
    /// The cells from the factor of one product to that of the next.
    pub stride: usize,
}

pub struct Blas {
    functions: Functions,
    context: Arc<Context>,
    handle: Mutex<cublasHandle_t>,
}

// SAFETY: a handle may be used by any thread, and the lock lets one do so at a time.
unsafe impl Send for Blas {}
// SAFETY: as above.
unsafe impl Sync for Blas {}

impl Blas {
    pub fn open(installation: &Installation, context: &Arc<Context>) -> Outcome<Self> {
        let functions = Functions::load(installation.blas()?).map_err(|cause| Fault::too_old("cuBLAS", &cause))?;
        let own = Self { functions, context: context.clone(), handle: Mutex::new(null_mut()) };
        let (_current, mut handle) = (context.enter()?, null_mut());
        // SAFETY: cuBLAS writes one handle, and the stream outlives it.
        unsafe {
            call!(own, cublasCreate_v2(&mut handle))?;
            *lock(&own.handle) = handle;
            call!(own, cublasSetStream_v2(handle, context.stream().cast()))?;
        }
        Ok(own)
    }

    /// cuBLAS stores by columns, so it sees each matrix transposed. It is asked for `t(right) %*% t(left)`, which is
    /// the transpose of the result.
    pub fn multiply(&self, gemm: Gemm) -> Outcome {
        let operation = |factor: Factor| match factor.transposed {
            true => cublasOperation_t::CUBLAS_OP_T,
            false => cublasOperation_t::CUBLAS_OP_N,
        };
        let (transa, a, lda) = (operation(gemm.right), gemm.right.address as *const f64, int(gemm.right.width)?);
        let (transb, b, ldb) = (operation(gemm.left), gemm.left.address as *const f64, int(gemm.left.width)?);
        let (m, n, k, c) = (int(gemm.cols)?, int(gemm.rows)?, int(gemm.terms)?, gemm.out as *mut f64);
        let [sa, sb, sc] =
            [gemm.right.stride, gemm.left.stride, gemm.rows * gemm.cols].map(|cells| cells as c_longlong);
        let (alpha, beta, count) = (&1.0, &f64::from(gemm.adds), int(gemm.count)?);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        let h = *handle;
        // SAFETY: of the host's memory, cuBLAS reads `alpha` and `beta` alone, and before it returns.
        unsafe {
            if count == 1 {
                return call!(self, cublasDgemm_v2(h, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, m));
            }
            call!(
                self,
                cublasDgemmStridedBatched(
                    h, transa, transb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, m, sc, count
                )
            )
        }
    }

    /// Writes the upper triangle of `t(X) %*% X` if `of_columns`, or else of `X %*% t(X)`. To cuBLAS, which sees both
    /// matrices transposed, that is the lower one.
    pub fn gram(&self, x: u64, shape: Shape, of_columns: bool, out: u64) -> Outcome {
        let (rows, cols) = (int(shape.rows)?, int(shape.cols)?);
        let (trans, n, k) = match of_columns {
            true => (cublasOperation_t::CUBLAS_OP_N, cols, rows),
            false => (cublasOperation_t::CUBLAS_OP_T, rows, cols),
        };
        let (uplo, a, c) = (cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, x as *const f64, out as *mut f64);
        let (_current, handle) = (self.context.enter()?, lock(&self.handle));
        // SAFETY: of the host's memory, cuBLAS reads the two scalars alone, and before it returns.
        unsafe { call!(self, cublasDsyrk_v2(*handle, uplo, trans, n, k, &1.0, a, cols, &0.0, c, n)) }
    }

    fn check(&self, function: &str, status: u32) -> Outcome {
        super::outcome(function, status, cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED as u32)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        let handle = *lock(&self.handle);
        if let (Ok(_current), false) = (self.context.enter(), handle.is_null()) {
            // SAFETY: the handle is not used again.
            unsafe { call!(self, cublasDestroy_v2(handle)) }.ok();
        }
    }
}
