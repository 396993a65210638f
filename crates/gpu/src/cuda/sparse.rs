//! cuSPARSE: products of a sparse and a dense matrix.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::cusparse::sys::{
    self, cudaDataType, cudaStream_t, cusparseConstDnMatDescr_t, cusparseConstDnVecDescr_t, cusparseConstSpMatDescr_t,
    cusparseDnMatDescr_t, cusparseDnVecDescr_t, cusparseHandle_t, cusparseIndexBase_t, cusparseIndexType_t,
    cusparseOperation_t, cusparseOrder_t, cusparseSpMMAlg_t, cusparseSpMVAlg_t, cusparseSpMatDescr_t, cusparseStatus_t,
};
use ferrodml_kernels::Shape;

use super::functions::{call, functions};
use super::{Context, Installation};
use crate::fault::{Fault, Outcome};
use crate::lock;

functions! { sys:
    cusparseCreate(*mut cusparseHandle_t);
    cusparseSetStream(cusparseHandle_t, cudaStream_t);
    cusparseDestroy(cusparseHandle_t);
    cusparseCreateCsr(
        *mut cusparseSpMatDescr_t, i64, i64, i64, *mut c_void, *mut c_void, *mut c_void,
        cusparseIndexType_t, cusparseIndexType_t, cusparseIndexBase_t, cudaDataType,
    );
    cusparseCreateDnMat(*mut cusparseDnMatDescr_t, i64, i64, i64, *mut c_void, cudaDataType, cusparseOrder_t);
    cusparseCreateDnVec(*mut cusparseDnVecDescr_t, i64, *mut c_void, cudaDataType);
    cusparseDestroySpMat(cusparseConstSpMatDescr_t);
    cusparseDestroyDnMat(cusparseConstDnMatDescr_t);
    cusparseDestroyDnVec(cusparseConstDnVecDescr_t);
    cusparseSpMV_bufferSize(
        cusparseHandle_t, cusparseOperation_t, *const c_void, cusparseConstSpMatDescr_t, cusparseConstDnVecDescr_t,
        *const c_void, cusparseDnVecDescr_t, cudaDataType, cusparseSpMVAlg_t, *mut usize,
    );
    cusparseSpMV(
        cusparseHandle_t, cusparseOperation_t, *const c_void, cusparseConstSpMatDescr_t, cusparseConstDnVecDescr_t,
        *const c_void, cusparseDnVecDescr_t, cudaDataType, cusparseSpMVAlg_t, *mut c_void,
    );
    cusparseSpMM_bufferSize(
        cusparseHandle_t, cusparseOperation_t, cusparseOperation_t, *const c_void, cusparseConstSpMatDescr_t,
        cusparseConstDnMatDescr_t, *const c_void, cusparseDnMatDescr_t, cudaDataType, cusparseSpMMAlg_t, *mut usize,
    );
    cusparseSpMM(
        cusparseHandle_t, cusparseOperation_t, cusparseOperation_t, *const c_void, cusparseConstSpMatDescr_t,
        cusparseConstDnMatDescr_t, *const c_void, cusparseDnMatDescr_t, cudaDataType, cusparseSpMMAlg_t, *mut c_void,
    );
}

const DOUBLE: cudaDataType = cudaDataType::CUDA_R_64F;
/// With a transposed sparse factor, cuSPARSE's results vary from run to run.
const PLAIN: cusparseOperation_t = cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE;
/// It gives the same bits in each run.
const FOR_VECTORS: cusparseSpMVAlg_t = cusparseSpMVAlg_t::CUSPARSE_SPMV_CSR_ALG2;
/// The one for matrices that are stored by rows.
const FOR_MATRICES: cusparseSpMMAlg_t = cusparseSpMMAlg_t::CUSPARSE_SPMM_CSR_ALG2;
/// A grid has at most 65,535 blocks across, and cuSPARSE gives each as few as 16 columns of the dense factor. CUDA 12
/// is reported to leave zeros, without an error, if they do not fit.
const MOST_COLUMNS: usize = 1 << 19;
static ONE: f64 = 1.0;
static ZERO: f64 = 0.0;

/// Compressed sparse rows on the device, with 32-bit offsets and columns.
#[derive(Clone, Copy, Debug)]
pub struct Csr {
    pub shape: Shape,
    pub nonzeros: usize,
    pub offsets: u64,
    pub columns: u64,
    pub values: u64,
}

pub struct SparseBlas {
    functions: Functions,
    context: Arc<Context>,
    handle: Mutex<cusparseHandle_t>,
}

// SAFETY: a handle may be used by any thread, and the lock lets one do so at a time.
unsafe impl Send for SparseBlas {}
// SAFETY: as above.
unsafe impl Sync for SparseBlas {}

/// The descriptors of one product. A dense operand is a vector or a matrix.
pub struct SparseProduct<'a> {
    library: &'a SparseBlas,
    sparse: cusparseSpMatDescr_t,
    vectors: [cusparseDnVecDescr_t; 2],
    matrices: [cusparseDnMatDescr_t; 2],
}

impl SparseBlas {
    pub fn open(installation: &Installation, context: &Arc<Context>) -> Outcome<Self> {
        let functions = Functions::load(installation.sparse()?).map_err(|cause| Fault::too_old("cuSPARSE", &cause))?;
        let own = Self { functions, context: context.clone(), handle: Mutex::new(null_mut()) };
        let (_current, mut handle) = (context.enter()?, null_mut());
        // SAFETY: cuSPARSE writes one handle, and the stream outlives it.
        unsafe {
            call!(own, cusparseCreate(&mut handle))?;
            *lock(&own.handle) = handle;
            call!(own, cusparseSetStream(handle, context.stream().cast()))?;
        }
        Ok(own)
    }

    /// Describes `out = left %*% right`, where both dense matrices have `width` columns and are stored by rows, as
    /// products that each give a run of the columns.
    pub fn products(
        &self,
        left: Csr,
        right: u64,
        width: usize,
        out: u64,
    ) -> impl Iterator<Item = Outcome<SparseProduct<'_>>> {
        (0..width).step_by(MOST_COLUMNS).map(move |first| {
            let [right, out] = [right, out].map(|address| address + (first * size_of::<f64>()) as u64);
            self.product(left, [right, out], MOST_COLUMNS.min(width - first), width as i64)
        })
    }

    fn product(&self, left: Csr, [right, out]: [u64; 2], cols: usize, width: i64) -> Outcome<SparseProduct<'_>> {
        let mut own =
            SparseProduct { library: self, sparse: null_mut(), vectors: [null_mut(); 2], matrices: [null_mut(); 2] };
        let [rows, terms, nonzeros, cols] = [left.shape.rows, left.shape.cols, left.nonzeros, cols].map(|n| n as i64);
        let [offsets, columns, values, right, out] =
            [left.offsets, left.columns, left.values, right, out].map(|address| address as *mut c_void);
        let (index, base) = (cusparseIndexType_t::CUSPARSE_INDEX_32I, cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO);
        let (_current, sparse, order) = (self.context.enter()?, &mut own.sparse, cusparseOrder_t::CUSPARSE_ORDER_ROW);
        // SAFETY: each call writes one descriptor.
        unsafe {
            call!(
                self,
                cusparseCreateCsr(sparse, rows, terms, nonzeros, offsets, columns, values, index, index, base, DOUBLE)
            )?;
            for (at, (rows, cells)) in [(terms, right), (rows, out)].into_iter().enumerate() {
                match width {
                    1 => call!(self, cusparseCreateDnVec(&mut own.vectors[at], rows, cells, DOUBLE)),
                    _ => {
                        call!(self, cusparseCreateDnMat(&mut own.matrices[at], rows, cols, width, cells, DOUBLE, order))
                    }
                }?;
            }
        }
        Ok(own)
    }

    fn check(&self, function: &str, status: u32) -> Outcome {
        super::outcome(function, status, cusparseStatus_t::CUSPARSE_STATUS_ALLOC_FAILED as u32)
    }
}

impl SparseProduct<'_> {
    pub fn workspace_bytes(&self) -> Outcome<usize> {
        let Self { library, sparse: a, vectors: [x, y], matrices: [b, c] } = *self;
        let (alpha, beta, mut bytes) = ((&raw const ONE).cast(), (&raw const ZERO).cast(), 0);
        let (_current, handle) = (library.context.enter()?, lock(&library.handle));
        let (h, size) = (*handle, &raw mut bytes);
        // SAFETY: the descriptors are alive, and cuSPARSE reads two doubles and writes one size.
        unsafe {
            if b.is_null() {
                call!(library, cusparseSpMV_bufferSize(h, PLAIN, alpha, a, x, beta, y, DOUBLE, FOR_VECTORS, size))
            } else {
                call!(
                    library,
                    cusparseSpMM_bufferSize(h, PLAIN, PLAIN, alpha, a, b, beta, c, DOUBLE, FOR_MATRICES, size)
                )
            }
        }?;
        Ok(bytes)
    }

    pub fn run(&self, workspace: u64) -> Outcome {
        let Self { library, sparse: a, vectors: [x, y], matrices: [b, c] } = *self;
        let (alpha, beta, space) = ((&raw const ONE).cast(), (&raw const ZERO).cast(), workspace as *mut c_void);
        let (_current, handle) = (library.context.enter()?, lock(&library.handle));
        // SAFETY: the descriptors are alive, and of the host's memory cuSPARSE reads two doubles.
        unsafe {
            if b.is_null() {
                call!(library, cusparseSpMV(*handle, PLAIN, alpha, a, x, beta, y, DOUBLE, FOR_VECTORS, space))
            } else {
                call!(library, cusparseSpMM(*handle, PLAIN, PLAIN, alpha, a, b, beta, c, DOUBLE, FOR_MATRICES, space))
            }
        }
    }
}

impl Drop for SparseProduct<'_> {
    fn drop(&mut self) {
        let (library, _current) = (self.library, self.library.context.enter());
        // SAFETY: descriptors are on the host, and queued work has copied what it needs of them.
        unsafe {
            if !self.sparse.is_null() {
                call!(library, cusparseDestroySpMat(self.sparse)).ok();
            }
            for vector in self.vectors.into_iter().filter(|vector| !vector.is_null()) {
                call!(library, cusparseDestroyDnVec(vector)).ok();
            }
            for matrix in self.matrices.into_iter().filter(|matrix| !matrix.is_null()) {
                call!(library, cusparseDestroyDnMat(matrix)).ok();
            }
        }
    }
}

impl Drop for SparseBlas {
    fn drop(&mut self) {
        let handle = *lock(&self.handle);
        if let (Ok(_current), false) = (self.context.enter(), handle.is_null()) {
            // SAFETY: the handle is not used again.
            unsafe { call!(self, cusparseDestroy(handle)) }.ok();
        }
    }
}
