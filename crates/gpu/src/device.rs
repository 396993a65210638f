//! An open device, with its libraries, kernels and memory.

use std::sync::{Arc, OnceLock};

use crate::cuda::{Blas, Context, Installation, Nvrtc, Solver, SparseBlas};
use crate::fault::{Fault, Outcome};
use crate::kernels::Kernels;
use crate::memory::Memory;
use crate::statistics::Counters;

pub struct Device {
    pub context: Arc<Context>,
    pub installation: Installation,
    pub kernels: Kernels,
    pub memory: Arc<Memory>,
    pub counters: Arc<Counters>,
    blas: Blas,
    // Few scripts need these two, and they take long to load.
    sparse: OnceLock<Outcome<SparseBlas>>,
    solver: OnceLock<Outcome<Solver>>,
}

impl Device {
    /// Without a `budget`, a tenth of the free memory is left to the libraries and to other programs.
    pub fn open(budget: Option<usize>) -> Outcome<Self> {
        let context = Context::open()?;
        let (installation, compiler, blas) = libraries(&context)?;
        let budget = budget.unwrap_or(context.properties.free_bytes / 10 * 9);
        let counters = Arc::<Counters>::default();
        Ok(Self {
            installation,
            kernels: Kernels::new(context.clone(), compiler, counters.clone()),
            memory: Memory::new(context.clone(), budget, counters.clone())?,
            counters,
            blas,
            sparse: OnceLock::new(),
            solver: OnceLock::new(),
            context,
        })
    }

    pub fn blas(&self) -> &Blas {
        self.counters.library_calls.add(1);
        &self.blas
    }

    pub fn sparse(&self) -> Outcome<&SparseBlas> {
        self.lazily(&self.sparse, SparseBlas::open)
    }

    pub fn solver(&self) -> Outcome<&Solver> {
        self.lazily(&self.solver, Solver::open)
    }

    fn lazily<'a, Library>(
        &self,
        slot: &'a OnceLock<Outcome<Library>>,
        open: fn(&Installation, &Arc<Context>) -> Outcome<Library>,
    ) -> Outcome<&'a Library> {
        let library = slot.get_or_init(|| open(&self.installation, &self.context)).as_ref().map_err(Fault::clone)?;
        self.counters.library_calls.add(1);
        Ok(library)
    }
}

/// The first installation whose NVRTC and cuBLAS work with this device.
fn libraries(context: &Arc<Context>) -> Outcome<(Installation, Nvrtc, Blas)> {
    let (newest, architecture) = (context.properties.cuda_version, context.properties.architecture);
    if newest < 12 {
        return Err(Fault::Missing(format!("the driver is for CUDA {newest}, but version 12 or 13 is needed")));
    }
    let mut first_fault = None;
    for installation in Installation::candidates(newest) {
        let opened = Nvrtc::open(&installation, architecture)
            .and_then(|compiler| Ok((compiler, Blas::open(&installation, context)?)));
        match opened {
            Ok((compiler, blas)) => return Ok((installation, compiler, blas)),
            Err(Fault::Missing(_)) if installation.is_of_system() => {}
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    let versions = if newest == 12 { "12, which the driver is for," } else { "12 or 13" };
    Err(first_fault.unwrap_or_else(|| {
        Fault::Missing(format!(
            "NVRTC and cuBLAS of CUDA {versions} were not found. Set CUDA_HOME, or install them with \
             `pip install nvidia-cuda-nvrtc-cu12 nvidia-cusolver-cu12`"
        ))
    }))
}
