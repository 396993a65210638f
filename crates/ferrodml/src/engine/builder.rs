//! The settings of an engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ferrodml_compiler::{Level, Options, Pass};
use ferrodml_kernels::Bytes;
use ferrodml_kernels::compressed::{self, When};
use ferrodml_ops::{Settings, Store};
use ferrodml_runtime::{CacheFolder, Force, Place, Resources, Threads};

use super::{Engine, Shared, config, default_memory};
use crate::{Error, ErrorKind, Result, Warning};

/// The settings of an [`Engine`]. [`build`](Self::build) checks them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineBuilder {
    pub(super) threads: Option<usize>,
    pub(super) optimization: Option<Optimization>,
    pub(super) disabled: Vec<String>,
    pub(super) always_saves_memory: bool,
    pub(super) settings: Settings,
    pub(super) compression: compressed::Options,
    pub(super) temp_dir: Option<PathBuf>,
    memory: Option<usize>,
    spark_master: Option<String>,
    spark_properties: Vec<(String, String)>,
    execution: Execution,
    gpu: Gpu,
    #[cfg_attr(not(all(feature = "gpu", unix)), expect(dead_code))]
    gpu_memory: Option<usize>,
    cache: Option<PathBuf>,
    cache_size: Option<u64>,
    library: Option<PathBuf>,
    configuration: Option<PathBuf>,
    #[cfg_attr(not(feature = "federated"), allow(dead_code, reason = "only a coordinator shows a key"))]
    pub(crate) keys: Option<PathBuf>,
    /// For a sign of life from a site, and for the whole of a request.
    pub(super) site_timeouts: [Option<Duration>; 2],
}

/// How far the compiler may depart from the script as it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Optimization {
    /// Level 0 runs the script as written.
    None,
    /// Level 1 plans memory.
    Memory,
    /// Level 2 also rewrites and fuses.
    #[default]
    Full,
}

/// Whether work may leave this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Execution {
    /// Spark is never used.
    SingleNode,
    /// If a Spark master is named, what does not fit in memory runs there.
    #[default]
    Hybrid,
    /// What can be distributed runs on Spark. If no master is named, Spark's own configuration chooses it.
    Spark,
}

/// Whether work runs on an NVIDIA GPU. That back end is experimental, and has not run on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gpu {
    /// Nothing of CUDA is loaded.
    #[default]
    Off,
    /// Each operator runs where it is quicker. Without a device the engine has a warning, and runs on the CPU.
    Auto,
    /// Each operator that can runs on the device. It is an error if there is none.
    Force,
}

impl EngineBuilder {
    /// The most that [`threads`](Self::threads) takes.
    pub const MOST_THREADS: usize = 1024;

    /// How many threads a run uses. By default, one for each core. A small [`memory`](Self::memory) lowers it.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// The budget in bytes for the matrices and frames of all its runs together. What does not fit goes to disk.
    /// By default, 70% of what the machine or the container has.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The folder for what does not fit in memory. By default, the system's folder for temporary files.
    pub fn temp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { temp_dir: Some(folder.into()), ..self }
    }

    /// A folder that keeps costly results for later runs, also of other processes. It is made if it is missing.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// The most bytes in the folder of the [`cache`](Self::cache). By default, 10 GB.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { cache_size: Some(bytes), ..self }
    }

    /// The master of a Spark cluster, such as `spark://host:7077`, `yarn` or `local[4]`. Spark starts when a run first
    /// needs it, and stops with the engine.
    pub fn spark(self, master: impl Into<String>) -> Self {
        Self { spark_master: Some(master.into()), ..self }
    }

    /// Sets one of Spark's properties, such as `spark.executor.memory`.
    pub fn spark_conf(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spark_properties.push((key.into(), value.into()));
        self
    }

    /// Whether Spark is forbidden, used where it is needed, or forced.
    pub fn execution(self, execution: Execution) -> Self {
        Self { execution, ..self }
    }

    /// The level of optimization.
    pub fn optimization(self, level: Optimization) -> Self {
        Self { optimization: Some(level), ..self }
    }

    /// Switches off one pass of the optimizer, such as `fusion`.
    pub fn disable_pass(mut self, name: impl Into<String>) -> Self {
        self.disabled.push(name.into());
        self
    }

    /// The `scripts` folder of a SystemDS installation, whose functions then come before the bundled ones.
    pub fn library(self, folder: impl Into<PathBuf>) -> Self {
        Self { library: Some(folder.into()), ..self }
    }

    /// A file of SystemDS's XML settings. What is set on the builder wins over it.
    pub fn configuration(self, file: impl Into<PathBuf>) -> Self {
        Self { configuration: Some(file.into()), ..self }
    }

    /// Whether long passes over data draw their progress on standard error. By default they do not.
    pub fn progress(mut self, is_shown: bool) -> Self {
        self.settings.show_progress = is_shown;
        self
    }

    /// Whether `write` stores how its value was made in `FILE.lineage`, for [`Engine::replay`].
    pub fn lineage(mut self, is_stored: bool) -> Self {
        self.settings.lineage = is_stored;
        self
    }

    /// Whether to use the first GPU that `CUDA_VISIBLE_DEVICES` leaves visible. By default it is not used.
    pub fn gpu(self, usage: Gpu) -> Self {
        Self { gpu: usage, ..self }
    }

    /// The most bytes that matrices take on the GPU. By default, nine tenths of what is free on it.
    pub fn gpu_memory(self, bytes: usize) -> Self {
        Self { gpu_memory: Some(bytes), ..self }
    }

    /// The folder with the key that this user shows to federated sites, and with the keys of the sites that the user
    /// trusts. By default, `ferrodml` in the user's configuration folder.
    pub fn keys(self, folder: impl Into<PathBuf>) -> Self {
        Self { keys: Some(folder.into()), ..self }
    }

    /// The engine, or an error that names the setting at fault.
    pub fn build(mut self) -> Result<Engine> {
        let warning = self.configuration.take().map(|file| config::apply(&file, &mut self));
        let mut warnings = warning.transpose().map_err(refusal)?.flatten().map(Warning::new).into_iter().collect();
        if let Some(count) = self.threads.filter(|count| !(1..=Self::MOST_THREADS).contains(count)) {
            return Err(refusal(format!("an engine has from 1 to {} threads, not {count}", Self::MOST_THREADS)));
        }
        self.library.as_deref().map(check_library).transpose()?;
        let mut resources = self.resources()?;
        resources.backends.extend(self.open_gpu(&mut warnings)?);
        let options = Options {
            traces: self.settings.lineage,
            level: match self.optimization.unwrap_or_default() {
                Optimization::None => Level::Plain,
                Optimization::Memory => Level::Memory,
                Optimization::Full => Level::Full,
            },
            disabled: self.disabled.iter().map(|name| pass_named(name)).collect::<Result<_>>()?,
            library: self.library,
            memory: Some(resources.store.pool().budget()),
            always_saves_memory: self.always_saves_memory,
            has_lasting_cache: resources.folder.is_some() || resources.force.reuse,
            ..Options::default()
        };
        let threads = Threads::new(self.threads, resources.store.pool().budget());
        Ok(Engine(Arc::new(Shared { options, settings: self.settings, threads, resources, warnings })))
    }

    #[cfg(all(feature = "gpu", unix))]
    fn open_gpu(&self, warnings: &mut Vec<Warning>) -> Result<Option<Box<dyn Place>>> {
        if self.gpu == Gpu::Off {
            return Ok(None);
        }
        match ferrodml_gpu::Gpu::open(self.gpu == Gpu::Force, self.gpu_memory) {
            Ok(gpu) => Ok(Some(Box::new(gpu))),
            Err(cause) if self.gpu == Gpu::Force => {
                Err(Error::new(ErrorKind::Unsupported, format!("the GPU is forced, but none can be used: {cause}")))
            }
            Err(cause) => {
                warnings.push(Warning::new(format!("the script runs on the CPU, since no GPU can be used: {cause}")));
                Ok(None)
            }
        }
    }

    #[cfg(not(all(feature = "gpu", unix)))]
    fn open_gpu(&self, _: &mut Vec<Warning>) -> Result<Option<Box<dyn Place>>> {
        if self.gpu == Gpu::Off { Ok(None) } else { Err(left_out("a GPU", "gpu")) }
    }

    #[cfg(all(feature = "spark", unix))]
    fn open_spark(&self) -> Result<Option<Box<dyn Place>>> {
        let is_forced = self.execution == Execution::Spark;
        let spark = ferrodml_spark::Settings::new(self.spark_master.clone(), is_forced, &self.spark_properties);
        let spark = spark.map_err(Error::plain)?;
        let temporary = self.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        let is_used = spark.is_in_use() && self.execution != Execution::SingleNode;
        Ok(is_used.then(|| Box::new(ferrodml_spark::Spark::new(spark, temporary)) as _))
    }

    #[cfg(not(all(feature = "spark", unix)))]
    fn open_spark(&self) -> Result<Option<Box<dyn Place>>> {
        let is_named = self.spark_master.is_some() || !self.spark_properties.is_empty();
        let is_used = self.execution == Execution::Spark || is_named && self.execution != Execution::SingleNode;
        if is_used { Err(left_out("Spark", "spark")) } else { Ok(None) }
    }

    fn resources(&self) -> Result<Resources> {
        const LEAST_MEMORY: usize = 1_000_000;
        const DEFAULT_CACHE_SIZE: u64 = 10_000_000_000;
        let memory = self.memory.unwrap_or_else(default_memory);
        if memory < LEAST_MEMORY {
            return Err(refusal(format!(
                "the memory limit must be at least 1 MB, such as `256M`, but is {}",
                Bytes(memory)
            )));
        }
        if let Some(folder) = self.temp_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(refusal(format!("there is no folder {} for temporary files", folder.display())));
        }
        let is_off = self.optimization.unwrap_or_default() != Optimization::Full
            || self.disabled.iter().any(|name| name == Pass::Compress.name());
        let compression =
            compressed::Options { when: if is_off { When::Never } else { self.compression.when }, ..self.compression };
        let folder = self.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        let mut resources = Resources::new(Store::compressing(memory, folder, compression));
        let cache_size = self.cache_size.unwrap_or(DEFAULT_CACHE_SIZE);
        let folder = self.cache.clone().map(|path| CacheFolder::open(path, cache_size, ferrodml_build_id::BUILD_ID));
        resources.folder = folder.transpose().map_err(Error::plain)?;
        resources.backends.extend(self.open_spark()?);
        #[cfg(feature = "federated")]
        {
            let (usual, [silence, request]) = (ferrodml_federated::Timeouts::default(), self.site_timeouts);
            let (silence, request) = (silence.unwrap_or(usual.silence), request.unwrap_or(usual.request));
            let timeouts = ferrodml_federated::Timeouts { silence, request };
            resources.sites = Some(Box::new(ferrodml_federated::Coordinator::new(self.keys.clone(), timeouts)));
        }
        resources.force = Force::parse(&std::env::var("FERRODML_FORCE").unwrap_or_default());
        Ok(resources)
    }
}

/// The bytes of a size as the command line takes it: a number with K, M, G or T for powers of 1000, or KiB, MiB, GiB or
/// TiB for powers of 1024, in any letter case.
///
/// ```
/// assert_eq!(ferrodml::parse_size("1.5G"), Some(1_500_000_000));
/// assert_eq!(ferrodml::parse_size("2 MiB"), Some(2 << 20));
/// assert_eq!(ferrodml::parse_size("much"), None);
/// ```
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|own| *own == prefix)?;
    Some((number.parse::<f64>().ok()? * base.powi(power as i32)).round() as u64)
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Value, message)
}

#[cfg(not(all(feature = "gpu", feature = "spark", unix)))]
fn left_out(place: &str, feature: &str) -> Error {
    let build = if cfg!(unix) { format!("without the Cargo feature `{feature}`") } else { "for Windows".into() };
    Error::new(ErrorKind::Unsupported, format!("{place} cannot be used, since ferrodml was built {build}"))
}

fn pass_named(name: &str) -> Result<Pass> {
    Pass::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| {
        let passes: Vec<_> = Pass::ALL.iter().map(|pass| format!("  {:16} {}", pass.name(), pass.purpose())).collect();
        refusal(format!("there is no pass `{name}`. The passes are:\n{}", passes.join("\n")))
    })
}

fn check_library(folder: &Path) -> Result<()> {
    if folder.join("builtin").is_dir() || folder.join("nn").is_dir() {
        return Ok(());
    }
    Err(refusal(format!(
        "`--library` needs the `scripts` folder of SystemDS, but {} holds neither `builtin` nor `nn`",
        folder.display()
    )))
}
