//! NVRTC: CUDA source to a binary for one architecture. Unlike PTX, that also loads under a driver older than NVRTC.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt;
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::{self, nvrtcProgram};

use super::Installation;
use super::functions::{call, functions};
use crate::fault::{Fault, Outcome};

functions! { sys:
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(
        *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char,
    );
    nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char);
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
    nvrtcDestroyProgram(*mut nvrtcProgram);
}

pub struct Nvrtc {
    functions: Functions,
    version: (c_int, c_int),
    options: Vec<CString>,
}

impl Nvrtc {
    pub fn open(installation: &Installation, architecture: i32) -> Outcome<Self> {
        let functions = Functions::load(installation.nvrtc()?).map_err(|cause| Fault::too_old("NVRTC", &cause))?;
        // A fused multiply-add would round `a * b + c` otherwise than the CPU does, and spoil compensated sums.
        let options = [&format!("--gpu-architecture=sm_{architecture}"), "--std=c++17", "--fmad=false"];
        let options = options.iter().filter_map(|&option| CString::new(option).ok()).collect();
        let own = Self { functions, version: (0, 0), options };
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer is to as many ints as NVRTC writes.
        let supported = unsafe {
            call!(own, nvrtcVersion(&mut major, &mut minor))?;
            call!(own, nvrtcGetNumSupportedArchs(&mut count))?;
            let mut supported = vec![0; count as usize];
            call!(own, nvrtcGetSupportedArchs(supported.as_mut_ptr()))?;
            supported
        };
        if !supported.contains(&architecture) {
            let capability = format!("{}.{}", architecture / 10, architecture % 10);
            return Err(Fault::Missing(format!(
                "NVRTC of {installation} does not know compute capability {capability}"
            )));
        }
        Ok(Self { version: (major, minor), ..own })
    }

    pub fn compile(&self, source: &str) -> Outcome<Vec<u8>> {
        let (source, mut program) = (CString::new(source).expect("generated source has no NUL"), null_mut());
        // SAFETY: both strings end in NUL and are copied, there are no headers, and the program is destroyed last.
        unsafe {
            call!(self, nvrtcCreateProgram(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
            let binary = self.translate(program);
            call!(self, nvrtcDestroyProgram(&mut program)).and(binary)
        }
    }

    /// # Safety
    /// `program` is alive.
    unsafe fn translate(&self, program: nvrtcProgram) -> Outcome<Vec<u8>> {
        let (options, mut size) = (self.options.iter().map(|option| option.as_ptr()).collect::<Vec<_>>(), 0);
        // SAFETY: the options end in NUL, and each buffer has the size that NVRTC has just named.
        unsafe {
            if let Err(fault) = call!(self, nvrtcCompileProgram(program, options.len() as c_int, options.as_ptr())) {
                call!(self, nvrtcGetProgramLogSize(program, &mut size))?;
                let mut log = vec![0u8; size + 1];
                call!(self, nvrtcGetProgramLog(program, log.as_mut_ptr().cast()))?;
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                return Err(Fault::Failed(format!("{fault}: {}", log.trim_end())));
            }
            call!(self, nvrtcGetCUBINSize(program, &mut size))?;
            let mut binary = vec![0u8; size];
            call!(self, nvrtcGetCUBIN(program, binary.as_mut_ptr().cast())).map(|()| binary)
        }
    }

    fn check(&self, function: &str, status: u32) -> Outcome {
        // Its lack of memory is the host's, which evicting from the device would not help.
        super::outcome(function, status, u32::MAX)
    }
}

/// All that a binary depends on besides its source.
impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {}.{} {:?}", self.version.0, self.version.1, self.options)
    }
}
