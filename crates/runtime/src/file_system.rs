//! The files of this machine, as the compiler sees them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ferrodml_compiler::sources::Files;

const LARGEST_SCRIPT: u64 = 256_000_000;

pub struct FileSystem;

/// The bytes of a script, unless it is too large.
pub fn read_script(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(LARGEST_SCRIPT + 1).read_to_end(&mut bytes)? as u64 > LARGEST_SCRIPT {
        return Err(io::Error::other("it is larger than the limit for a script, 256 MB"));
    }
    Ok(bytes)
}

impl Files for FileSystem {
    fn read(&self, path: &Path) -> io::Result<String> {
        Ok(encoding_rs::UTF_8.decode(&read_script(std::fs::File::open(path)?)?).0.into_owned())
    }

    fn identify(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok().filter(|path| !path.is_dir())
    }

    fn holds_matrix(&self, path: &Path) -> bool {
        ferrodml_io::holds_matrix(path)
    }
}
