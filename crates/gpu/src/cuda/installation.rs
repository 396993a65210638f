//! Finding NVIDIA's libraries: in a CUDA installation, in pip's packages, or where the system looks.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use libloading::Library;

use crate::fault::{Fault, Outcome};

/// Where the libraries of one major version of CUDA lie. All are taken from one installation, since the file of
/// cuSPARSE has the same name in both versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    major: i32,
    /// None for the folders that the system searches.
    folders: Vec<PathBuf>,
}

impl Installation {
    /// The installations that have NVRTC and are no newer than `newest`, the preferred ones first, and then the system.
    pub fn candidates(newest: i32) -> Vec<Self> {
        let named = |variables: &[&str]| -> Vec<_> {
            variables.iter().filter_map(|variable| std::path::absolute(env::var_os(variable)?).ok()).collect()
        };
        let toolkits = named(&["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]).into_iter().map(toolkit_folders);
        let packages = package_folders(named(&["VIRTUAL_ENV", "CONDA_PREFIX"])).into_iter().flat_map(wheel_folders);
        let places = toolkits.chain(packages).chain([toolkit_folders("/usr/local/cuda".into()), Vec::new()]);
        let mut found = Vec::new();
        for folders in places {
            for major in [13, 12].into_iter().filter(|&major| major <= newest) {
                let own = Self { major, folders: folders.clone() };
                if own.path(&format!("libnvrtc.so.{major}")).is_some() && !found.contains(&own) {
                    found.push(own);
                }
            }
        }
        found
    }

    pub(super) fn nvrtc(&self) -> Outcome<&'static Library> {
        // NVRTC opens this one by name when it first compiles.
        let prefix = format!("libnvrtc-builtins.so.{}.", self.major);
        let files = self.folders.iter().flat_map(|folder| entries(folder));
        for builtins in files.filter(|file| name_of(file).starts_with(&prefix)) {
            open(&builtins).ok();
        }
        self.library("NVRTC", &[format!("libnvrtc.so.{}", self.major)])
    }

    pub(super) fn blas(&self) -> Outcome<&'static Library> {
        self.library("cuBLAS", &["libcublasLt", "libcublas"].map(|stem| format!("{stem}.so.{}", self.major)))
    }

    pub(super) fn sparse(&self) -> Outcome<&'static Library> {
        self.library("cuSPARSE", &self.sparse_files())
    }

    pub(super) fn solver(&self) -> Outcome<&'static Library> {
        self.blas()?;
        // Its own version is one behind that of CUDA.
        self.library("cuSOLVER", &[&self.sparse_files()[..], &[format!("libcusolver.so.{}", self.major - 1)]].concat())
    }

    fn sparse_files(&self) -> [String; 2] {
        [format!("libnvJitLink.so.{}", self.major), "libcusparse.so.12".into()]
    }

    /// Opens the last of `files`. The others are what it may need: once they are open, the loader finds them by name.
    fn library(&self, title: &str, files: &[String]) -> Outcome<&'static Library> {
        let mut last = Err(String::new());
        for file in files {
            last = self.path(file).ok_or_else(|| format!("there is no {file}")).and_then(|path| open(&path));
        }
        last.map_err(|cause| Fault::Missing(format!("cannot load {title} of {self}: {cause}")))
    }

    fn path(&self, file: &str) -> Option<PathBuf> {
        if self.folders.is_empty() {
            return Some(file.into());
        }
        self.folders.iter().map(|folder| folder.join(file)).find(|path| path.exists())
    }

    pub fn is_of_system(&self) -> bool {
        self.folders.is_empty()
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holds_all = |root: &&Path| self.folders.iter().all(|folder| folder.starts_with(root));
        match self.folders.first().and_then(|first| first.ancestors().find(holds_all)) {
            Some(root) => write!(f, "CUDA {} in {}", self.major, root.display()),
            None => write!(f, "CUDA {} in the system's folders", self.major),
        }
    }
}

/// The driver installs the name with the version. The bare one is for linking, and is often a toolkit's stub.
pub(super) fn driver() -> Outcome<&'static Library> {
    let opened = ["libcuda.so.1", "libcuda.so"].into_iter().find_map(|file| open(Path::new(file)).ok());
    opened.ok_or_else(|| Fault::Missing("NVIDIA's driver is not installed".into()))
}

/// The library stays open, since NVIDIA's have threads and exit handlers of their own.
fn open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: this runs the initializers of one of NVIDIA's libraries, which are made for being loaded.
    match unsafe { Library::new(path.as_os_str()) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)),
    }
}

fn toolkit_folders(root: PathBuf) -> Vec<PathBuf> {
    vec![root.join("lib64"), root.join("lib")]
}

/// Version 13 has one folder for all its packages, and version 12 has one for each.
fn wheel_folders(packages: PathBuf) -> [Vec<PathBuf>; 2] {
    let folders = |names: &[&str]| names.iter().map(|name| packages.join("nvidia").join(name).join("lib")).collect();
    [folders(&["cu13"]), folders(&["cuda_nvrtc", "cublas", "nvjitlink", "cusparse", "cusolver"])]
}

/// Where pip has put packages: beside this code, in the active `environments`, and for the first Python on the path.
fn package_folders(environments: Vec<PathBuf>) -> Vec<PathBuf> {
    let listed = |variable| env::split_paths(&env::var_os(variable).unwrap_or_default()).collect::<Vec<_>>();
    // This is `packages/ferrodml/module.so` or `prefix/bin/ferrodml`.
    let own = ferrodml_system::own_file().and_then(|file| Some(file.parent()?.parent()?.to_owned()));
    let python = listed("PATH").into_iter().find(|folder| folder.join("python3").exists());
    let prefixes = (own.clone().into_iter().chain(environments))
        .chain(python.and_then(|folder| Some(folder.parent()?.to_owned())))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local".into()]);
    let versions = prefixes.flat_map(|prefix| entries(&prefix.join("lib")));
    let versions = versions.filter(|folder| name_of(folder).starts_with("python3"));
    let sites = versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
    // A relative folder would load code from wherever a script is run.
    own.into_iter().chain(listed("PYTHONPATH")).chain(sites).filter(|folder| folder.is_absolute()).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
