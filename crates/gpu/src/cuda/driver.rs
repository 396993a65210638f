//! The driver: a device's context and stream, memory, copies, modules and launches.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdevice_attribute, CUfunction, CUmodule, CUresult, CUstream};

use super::functions::{call, functions};
use super::{installation, int};
use crate::fault::{Fault, Outcome};

functions! { sys:
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamSynchronize(CUstream);
    cuStreamDestroy_v2(CUstream);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemsetD8Async(u64, u8, usize, CUstream);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, CUstream);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuModuleUnload(CUmodule);
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void,
    );
    cuGetErrorString(CUresult, *mut *const c_char);
}

#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub name: String,
    /// The compute capability: 90 for 9.0.
    pub architecture: i32,
    /// The newest major version of CUDA that the driver runs.
    pub cuda_version: i32,
    pub free_bytes: usize,
    /// Peak rates, in double precision.
    pub bytes_per_second: f64,
    pub flops_per_second: f64,
}

/// The primary context of the first visible device, with a stream of our own.
pub struct Context {
    functions: Functions,
    device: CUdevice,
    context: CUcontext,
    stream: CUstream,
    pub properties: Properties,
}

// SAFETY: the driver's functions may be called from any thread, and its handles belong to none.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// While it lives, the context is the current one of its thread. The thread may be a caller's that has another.
pub(super) struct Current<'a>(&'a Context);

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread has pushed a context, and the driver writes one handle.
        unsafe { call!(self.0, cuCtxPopCurrent_v2(&mut null_mut())) }.ok();
    }
}

impl Context {
    pub fn open() -> Outcome<Arc<Self>> {
        let library = installation::driver()?;
        let functions =
            Functions::load(library).map_err(|cause| Fault::Missing(format!("the driver is too old: {cause}")))?;
        let mut own =
            Self { functions, device: 0, context: null_mut(), stream: null_mut(), properties: Properties::default() };
        let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
        // SAFETY: each pointer is to a local of the type that the driver writes.
        unsafe {
            call!(own, cuInit(0))?;
            call!(own, cuDeviceGet(&mut device, 0))?;
            call!(own, cuDevicePrimaryCtxRetain(&mut context, device))?;
            (own.device, own.context) = (device, context);
            let _current = own.enter()?;
            call!(own, cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint))?;
        }
        own.stream = stream;
        own.properties = own.ask_properties()?;
        Ok(Arc::new(own))
    }

    fn ask_properties(&self) -> Outcome<Properties> {
        const SINGLE_LANES_PER_MULTIPROCESSOR: f64 = 128.0;
        let _current = self.enter()?;
        let (mut name, mut version, mut free_bytes) = ([0u8; 256], 0, 0);
        // SAFETY: each pointer is to a local of the type and length that the driver writes.
        unsafe {
            call!(self, cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device))?;
            call!(self, cuDriverGetVersion(&mut version))?;
            call!(self, cuMemGetInfo_v2(&mut free_bytes, &mut 0))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the driver writes one int.
            unsafe { call!(self, cuDeviceGetAttribute(&mut value, which, self.device)) }.map(|()| value)
        };
        // The rates only guide placement, so a device that does not tell one gets that of a modest card.
        let rate = |which, usual| attribute(which).ok().filter(|&value| value > 0).map_or(usual, f64::from);
        let lanes = rate(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 32.0) * SINGLE_LANES_PER_MULTIPROCESSOR
            / rate(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 32.0);
        let bus_bytes = rate(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256.0) / 8.0;
        Ok(Properties {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            architecture: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            cuda_version: version / 1000,
            free_bytes,
            // Clocks are in kHz. Memory moves data twice in a cycle, and a multiply-add counts as two.
            bytes_per_second: 2e3 * rate(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 5e6) * bus_bytes,
            flops_per_second: 2e3 * rate(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1.5e6) * lanes,
        })
    }

    pub(super) fn enter(&self) -> Outcome<Current<'_>> {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { call!(self, cuCtxPushCurrent_v2(self.context)) }.map(|()| Current(self))
    }

    pub(super) fn stream(&self) -> CUstream {
        self.stream
    }

    pub fn allocate(&self, bytes: usize) -> Outcome<u64> {
        let (_current, mut address) = (self.enter()?, 0);
        // SAFETY: the driver writes one address.
        unsafe { call!(self, cuMemAlloc_v2(&mut address, bytes)) }.map(|()| address)
    }

    /// Waits for the work that may still use the memory.
    pub fn free(&self, address: u64) -> Outcome {
        let _current = self.enter()?;
        self.wait()?;
        // SAFETY: no memory of the host is involved.
        unsafe { call!(self, cuMemFree_v2(address)) }
    }

    pub fn clear(&self, address: u64, bytes: usize) -> Outcome {
        let _current = self.enter()?;
        // SAFETY: no memory of the host is involved.
        unsafe { call!(self, cuMemsetD8Async(address, 0, bytes, self.stream)) }
    }

    /// Waits for the copy: the driver need not have read the memory when its call returns.
    pub fn upload(&self, from: &[u8], to: u64) -> Outcome {
        let _current = self.enter()?;
        // SAFETY: `from` stays borrowed until the stream has finished.
        unsafe { call!(self, cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.stream)) }?;
        self.wait()
    }

    /// Waits for the copy, and so for all earlier work.
    pub fn download(&self, from: u64, to: &mut [u8]) -> Outcome {
        let _current = self.enter()?;
        // SAFETY: `to` stays borrowed until the stream has finished.
        unsafe { call!(self, cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), self.stream)) }?;
        self.wait()
    }

    pub fn wait(&self) -> Outcome {
        let _current = self.enter()?;
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(self, cuStreamSynchronize(self.stream)) }
    }

    /// `binary` must be whole, as the compiler gave it: the driver takes its length from its header.
    pub fn load(self: &Arc<Self>, binary: &[u8]) -> Outcome<Module> {
        let (_current, mut handle) = (self.enter()?, null_mut());
        // SAFETY: the driver copies the binary, and writes one handle.
        unsafe { call!(self, cuModuleLoadData(&mut handle, binary.as_ptr().cast())) }?;
        Ok(Module { context: self.clone(), handle })
    }

    fn check(&self, function: &str, status: u32) -> Outcome {
        match status {
            0 => Ok(()),
            _ if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 => Err(Fault::OutOfMemory),
            _ => Err(Fault::Failed(format!("{function} gave status {status}: {}", self.describe(status)))),
        }
    }

    fn describe(&self, status: u32) -> String {
        type ByNumber = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
        type ByEnum = unsafe extern "C" fn(CUresult, *mut *const c_char) -> u32;
        let mut text = null();
        // SAFETY: a `CUresult` is passed as a `u32`. The driver gives a static string, or null for an unknown status.
        unsafe {
            std::mem::transmute::<ByEnum, ByNumber>(self.functions.cuGetErrorString)(status, &mut text);
            if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy().into() }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: all that uses the stream or the context holds `self`, and so is gone.
        unsafe {
            if let Some(Ok(_current)) = (!self.stream.is_null()).then(|| self.enter()) {
                call!(self, cuStreamDestroy_v2(self.stream)).ok();
            }
            if !self.context.is_null() {
                call!(self, cuDevicePrimaryCtxRelease_v2(self.device)).ok();
            }
        }
    }
}

/// Compiled kernels on the device.
pub struct Module {
    context: Arc<Context>,
    handle: CUmodule,
}

// SAFETY: as for `Context`.
unsafe impl Send for Module {}
// SAFETY: as for `Context`.
unsafe impl Sync for Module {}

impl Module {
    /// `arguments` has a word for each parameter of the kernel.
    pub fn launch(&self, name: &CStr, blocks: usize, threads: usize, arguments: &[u64]) -> Outcome {
        let (context, mut kernel, size) = (&*self.context, null_mut(), size_of_val(arguments));
        let (blocks, threads) = (int(blocks)? as c_uint, int(threads)? as c_uint);
        let mut extra = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize as *mut c_void,
            arguments.as_ptr().cast_mut().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize as *mut c_void,
            (&raw const size).cast_mut().cast(),
            sys::CU_LAUNCH_PARAM_END_AS_INT as usize as *mut c_void,
        ];
        let (_current, extra, stream) = (context.enter()?, extra.as_mut_ptr(), context.stream);
        // SAFETY: the driver only reads `extra` and what it points to, and copies the arguments before it returns.
        unsafe {
            call!(context, cuModuleGetFunction(&mut kernel, self.handle, name.as_ptr()))?;
            call!(context, cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, null_mut(), extra))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let (Ok(_current), Ok(())) = (self.context.enter(), self.context.wait()) {
            // SAFETY: none of its kernels is running.
            unsafe { call!(self.context, cuModuleUnload(self.handle)) }.ok();
        }
    }
}
