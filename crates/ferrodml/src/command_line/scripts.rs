//! Finding the scripts that the paths of a command line stand for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, ErrorKind, Result};

/// The file itself, or the `.dml` files in and below a folder, in order. Hidden ones and links are passed over there.
pub(super) fn scripts_at(path: &str) -> impl Iterator<Item = Result<PathBuf>> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown).filter_map(move |entry| match entry {
        Ok(entry) => {
            let found = entry.path();
            let is_script = match entry.depth() {
                0 => !found.is_dir(),
                _ => {
                    entry.file_type().is_file() && found.extension().is_some_and(|own| own.eq_ignore_ascii_case("dml"))
                }
            };
            is_script.then(|| Ok(found.strip_prefix(".").unwrap_or(found).to_owned()))
        }
        Err(error) => {
            let place = error.path().unwrap_or(Path::new(path)).display();
            let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
            Some(Err(Error::new(ErrorKind::File, format!("cannot read {place}: {cause}"))))
        }
    })
}
