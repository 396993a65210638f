//! Advisory locks on folders. They leave nothing on disk, and end with their process.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use ferrodml_kernels::{Result, bail};

/// Our own locks last for a few renames, so only another program keeps one for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Holds nothing where the system cannot lock a folder.
pub struct Lock {
    _folder: Option<File>,
}

impl Lock {
    pub fn shared(folder: &Path) -> Result<Self> {
        Self::wait(folder, File::try_lock_shared)
    }

    pub fn exclusive(folder: &Path) -> Result<Self> {
        Self::wait(folder, File::try_lock)
    }

    /// Whether `folder` is sure to be locked by nobody.
    pub fn is_free(folder: &Path) -> bool {
        File::open(folder).is_ok_and(|folder| folder.try_lock().is_ok())
    }

    fn wait(path: &Path, try_lock: fn(&File) -> std::result::Result<(), TryLockError>) -> Result<Self> {
        let folder = if path.is_dir() { File::open(path).ok() } else { None };
        let started = Instant::now();
        while let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(try_lock) {
            if started.elapsed() > LONGEST_WAIT {
                bail!(File, "another program keeps the folder {} locked", path.display());
            }
            thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(20), Duration::from_millis(5)));
        }
        Ok(Self { _folder: folder })
    }
}
