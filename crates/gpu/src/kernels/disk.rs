//! Compiled kernels on disk, so that only a user's first run waits for the compiler.
//!
//! A file is named by a hash of the source and of what compiled it. It holds a checksum and then the binary. What
//! cannot be read or written is compiled again, and is no error.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use xxhash_rust::xxh3::xxh3_128;

/// The name has the version of the format.
const FOLDER: &str = "ferrodml/kernels-v1";
const MOST_FILES: usize = 4096;

pub struct Cache {
    folder: Option<PathBuf>,
    /// The device, the compiler and its options.
    maker: String,
}

impl Cache {
    pub fn of_user(maker: String) -> Self {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let root = named.or_else(|| Some(env::home_dir()?.join(".cache")));
        Self { folder: root.map(|root| root.join(FOLDER)), maker }
    }

    pub fn read(&self, source: &str) -> Option<Vec<u8>> {
        let content = fs::read(self.folder.as_ref()?.join(self.name(source))).ok()?;
        let (checksum, binary) = content.split_first_chunk()?;
        (u128::from_le_bytes(*checksum) == xxh3_128(binary)).then(|| binary.to_vec())
    }

    pub fn write(&self, source: &str, binary: &[u8]) {
        if let Some(folder) = &self.folder {
            store(folder, &self.name(source), binary).ok();
        }
    }

    fn name(&self, source: &str) -> String {
        format!("{:032x}.cubin", xxh3_128(format!("{}\n{source}", self.maker).as_bytes()))
    }
}

fn store(folder: &Path, name: &str, binary: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    make_room(folder, MOST_FILES)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[&xxh3_128(binary).to_le_bytes(), binary].concat())?;
    file.persist(folder.join(name))?;
    Ok(())
}

/// A full folder loses its older half.
fn make_room(folder: &Path, most_files: usize) -> io::Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    if files.len() >= most_files {
        files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
        files[..files.len() / 2].iter().try_for_each(|file| fs::remove_file(file.path()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(folder: &Path, maker: &str) -> Cache {
        Cache { folder: Some(folder.into()), maker: maker.into() }
    }

    #[test]
    fn a_binary_is_found_only_for_its_source_and_maker_and_only_if_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let own = cache(folder.path(), "one");
        own.write("source", b"binary");
        assert_eq!(own.read("source").unwrap(), b"binary");
        assert_eq!((own.read("other"), cache(folder.path(), "two").read("source")), (None, None));

        let path = folder.path().join(own.name("source"));
        let content = fs::read(&path).unwrap();
        for length in 0..content.len() {
            fs::write(&path, &content[..length]).unwrap();
            assert_eq!(own.read("source"), None);
        }
    }

    #[test]
    fn version_1_is_read() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels-v1");
        assert_eq!(cache(&folder, "maker").read("source").unwrap(), b"binary");
    }

    #[test]
    fn a_full_folder_is_halved() {
        let folder = tempfile::tempdir().unwrap();
        (0..6).for_each(|number| cache(folder.path(), "").write(&number.to_string(), b"binary"));
        make_room(folder.path(), 6).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }
}
