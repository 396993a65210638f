//! The file systems that all of a cluster sees: a mounted one, or one of Hadoop's.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use ferrodml_error::{Error, Result, error};
use serde::{Deserialize, Serialize};

/// The JVM at hand, which answers the requests that `Hadoop.java` describes.
pub trait Hadoop: Sync {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub len: u64,
    /// In nanoseconds, and on Hadoop's file systems in milliseconds.
    pub modified: i64,
}

/// With no JVM, the paths are this machine's.
#[derive(Clone, Copy)]
pub struct System<'a>(pub Option<&'a dyn Hadoop>);

/// Whether the path has a scheme, such as `hdfs://`, that only Hadoop knows.
pub fn is_of_hadoop(path: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.split_once("://").is_some_and(|(scheme, _)| scheme != "file" && is_scheme(scheme))
}

pub fn fault(cause: io::Error) -> Error {
    error!(File, "{cause}")
}

impl<'a> System<'a> {
    pub fn of(path: &str, hadoop: &'a dyn Hadoop) -> Self {
        Self(is_of_hadoop(path).then_some(hadoop))
    }

    fn ask(self, words: &[&str]) -> Option<Result<Vec<u8>>> {
        Some(self.0?.serve(words.join("\0").into()))
    }

    pub fn status(self, path: &str) -> Result<Option<Entry>> {
        if let Some(answer) = self.ask(&["status", path]) {
            return Ok(entries(&answer?).pop());
        }
        match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            metadata => {
                let (metadata, name) = (metadata.map_err(fault)?, Path::new(path).file_name().unwrap_or_default());
                let (name, modified) = (name.to_string_lossy().into(), metadata.mtime());
                let modified = modified.wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec());
                Ok(Some(Entry { name, is_folder: metadata.is_dir(), len: metadata.len(), modified }))
            }
        }
    }

    /// Whether the file is still the one that `seen` describes, as far as its size and time tell.
    pub fn is_unchanged(self, path: &str, seen: &Entry) -> Result<bool> {
        const SECOND: i64 = 1000;
        // A store may list milliseconds, but tells of a single object in an HTTP header, which has whole seconds.
        let is_rounded =
            |now: i64| self.0.is_some() && now % SECOND == 0 && now.abs_diff(seen.modified) < SECOND as u64;
        Ok(self.status(path)?.is_some_and(|now| {
            !now.is_folder && now.len == seen.len && (now.modified == seen.modified || is_rounded(now.modified))
        }))
    }

    pub fn list(self, folder: &str) -> Result<Vec<Entry>> {
        Ok(match self.ask(&["list", folder]) {
            Some(answer) => entries(&answer?),
            None => {
                let status =
                    |entry: io::Result<fs::DirEntry>| self.status(&entry.map_err(fault)?.path().to_string_lossy());
                fs::read_dir(folder)
                    .map_err(fault)?
                    .filter_map(|entry| status(entry).transpose())
                    .collect::<Result<_>>()?
            }
        })
    }

    pub fn read(self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let len = range.end - range.start;
        self.ask(&["read", path, &range.start.to_string(), &len.to_string()]).unwrap_or_else(|| {
            let mut bytes = vec![0; len as usize];
            File::open(path).and_then(|file| file.read_exact_at(&mut bytes, range.start)).map_err(fault).map(|()| bytes)
        })
    }

    /// Makes the file `name` in `folder` of what `fill` writes. Of several attempts at once, one wins whole.
    pub fn create(self, folder: &str, name: &str, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let (path, mut draft) = (format!("{folder}/{name}"), tempfile::Builder::new());
        draft.prefix(DRAFT).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        if self.0.is_none() {
            let mut draft = draft.tempfile_in(folder).map_err(|cause| fault(cause).with_help(SHARE))?;
            fill(draft.as_file_mut())?;
            return draft.as_file().sync_data().and_then(|()| Ok(draft.persist(path).map(drop)?)).map_err(fault);
        }
        let mut local = tempfile::Builder::new().prefix(DRAFT).tempfile().map_err(fault)?;
        fill(local.as_file_mut())?;
        let put = |to: &str| self.ask(&["put", to, &local.path().to_string_lossy()]).transpose().map(drop);
        // An object store needs no draft, and would rename one by copying it.
        if self.ask(&["atomic", &path]).transpose()?.is_some_and(|answer| answer == b"true\0") {
            return put(&path);
        }
        let draft = format!("{folder}/{}", local.path().file_name().unwrap_or_default().display());
        put(&draft)?;
        if self.status(&path)?.is_none() { self.rename(&draft, &path) } else { Ok(()) }
    }

    /// Deletes what failed attempts have left in the folder.
    pub fn delete_drafts(self, folder: &str) -> Result<()> {
        let drafts = self.list(folder)?.into_iter().filter(|entry| entry.name.starts_with(DRAFT));
        drafts.into_iter().try_for_each(|draft| self.delete(&format!("{folder}/{}", draft.name)))
    }

    pub fn rename(self, from: &str, to: &str) -> Result<()> {
        self.ask(&["rename", from, to]).map_or_else(|| fs::rename(from, to).map_err(fault), |answer| answer.map(drop))
    }

    /// Only Hadoop's may be a folder.
    pub fn delete(self, path: &str) -> Result<()> {
        self.ask(&["delete", path]).map_or_else(|| fs::remove_file(path).map_err(fault), |answer| answer.map(drop))
    }
}

/// Readers pass over names that start so.
pub const DRAFT: &str = "_ferrodml-";
pub const SHARE: &str =
    "every executor must see the file at this path: use a shared mount, or a path such as hdfs://...";

fn entries(answer: &[u8]) -> Vec<Entry> {
    let text = String::from_utf8_lossy(answer);
    let words: Vec<_> = text.split_terminator('\0').collect();
    let entry = |&[name, is_folder, len, modified]: &[&str; 4]| {
        let (len, modified) = (len.parse().ok()?, modified.parse().ok()?);
        Some(Entry { name: name.into(), is_folder: is_folder == "true", len, modified })
    };
    words.as_chunks().0.iter().filter_map(entry).collect()
}
