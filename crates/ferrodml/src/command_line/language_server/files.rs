//! Files as the editor knows them: by URI, with the unsaved text of those that are open.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ferrodml_compiler::sources::{Files, Origin, SourceFile};
use ferrodml_runtime::FileSystem;
use lsp_types::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The texts of the open files by their identities, in front of the disk.
pub(super) struct Overlay(pub HashMap<PathBuf, std::sync::Arc<String>>);

impl Files for Overlay {
    fn read(&self, path: &Path) -> io::Result<String> {
        match self.0.get(&identity(path)) {
            Some(text) => Ok(String::clone(text)),
            None if path.is_file() => FileSystem.read(path),
            // A pipe or the server's own input would never end.
            None => Err(io::Error::other("it is not a regular file")),
        }
    }

    fn identify(&self, path: &Path) -> Option<PathBuf> {
        Some(identity(path)).filter(|own| self.0.contains_key(own)).or_else(|| FileSystem.identify(path))
    }

    fn holds_matrix(&self, path: &Path) -> bool {
        FileSystem.holds_matrix(path)
    }
}

/// One spelling for the paths of a file, which need not have been saved yet.
pub(super) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

/// Nothing for a text that is in no file.
pub(super) fn path_of(uri: &Uri) -> Option<PathBuf> {
    uri.scheme().filter(|scheme| scheme.eq_lowercase("file"))?;
    let path = percent_decode_str(uri.path().as_str()).decode_utf8().ok()?;
    Some(match uri.authority().map(|host| host.as_str()).filter(|host| !matches!(*host, "" | "localhost")) {
        Some(host) => format!("//{host}{path}").into(),
        None if cfg!(windows) => path.trim_start_matches('/').into(),
        None => (*path).into(),
    })
}

/// Where an editor can open a file. One of the bundled library is written to the user's cache for that.
pub(super) fn uri_of(file: &SourceFile) -> Option<Uri> {
    let path = match file.origin {
        Origin::Bundled => copy_of_bundled(file).ok()?,
        Origin::User | Origin::SystemDs => std::path::absolute(&file.name).ok()?,
    };
    let path = if cfg!(windows) { path.to_str()?.replace('\\', "/") } else { path.to_str()?.into() };
    let start = if path.starts_with("//") {
        ""
    } else if path.starts_with('/') {
        "//"
    } else {
        "///"
    };
    format!("file:{start}{}", utf8_percent_encode(&path, ESCAPED)).parse().ok()
}

pub(super) fn library_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("ferrodml").join(concat!("library-", env!("CARGO_PKG_VERSION"))))
}

fn copy_of_bundled(file: &SourceFile) -> io::Result<PathBuf> {
    let relative = file.name.split_once('/').map_or(&*file.name, |(_, relative)| relative);
    let path = library_folder().ok_or(io::ErrorKind::NotFound)?.join(relative);
    if std::fs::read(&path).is_ok_and(|text| text == file.text.as_bytes()) {
        return Ok(path);
    }
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    std::fs::create_dir_all(folder)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(file.text.as_bytes())?;
    // Editing the copy would have no effect.
    let mut permissions = staged.as_file().metadata()?.permissions();
    permissions.set_readonly(true);
    staged.persist(&path).map_err(|failure| failure.error)?.set_permissions(permissions)?;
    Ok(path)
}
