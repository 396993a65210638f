//! The files that a federated worker may read for a coordinator.

use std::path::{Component, Path, PathBuf};

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_formats::Privacy;
use ferrodml_frames::json::Json;

use crate::folder::parts_in;
use crate::read::read_snapshot;
use crate::store::{Content, Snapshot, with_mtd_ending};
use crate::{Context, Data, DataType, Format, ReadOptions, mtd};

/// A matrix or frame under a worker's root, opened together with the `.mtd` file that has its privacy.
pub struct Served {
    path: PathBuf,
    snapshot: Snapshot,
    pub privacy: Option<Privacy>,
}

impl Served {
    /// `root` has no links in it. No error tells whether something outside it exists.
    pub fn open(root: &Path, given: &Path) -> Result<Self> {
        let path = root.join(given);
        let check = |path: &Path| match path.canonicalize() {
            Ok(real) if real.starts_with(root) && (real.is_file() || real.is_dir()) => Ok(()),
            _ => Err(outside()),
        };
        if given.components().any(|part| part == Component::ParentDir) {
            bail!(File, "a worker follows no `..`: give the path from its root");
        }
        check(&path)?;
        if check(&with_mtd_ending(&path)).is_err() {
            let help = "a worker serves only what a `.mtd` file describes, such as \
                        `{\"data_type\": \"matrix\", \"format\": \"csv\"}`";
            return Err(error!(File, "there is no .mtd file beside it under the worker's root").with_help(help));
        }
        let snapshot = Snapshot::take(&path, true)?;
        let (mtd_path, text) = snapshot.mtd.as_ref().ok_or_else(outside)?;
        check(mtd_path)?;
        if let Content::Folder(folder) = &snapshot.content {
            check(folder)?;
            parts_in(folder).map_err(|_| outside())?.iter().try_for_each(|part| check(&part.path))?;
        }
        let described = || Ok((mtd::parse(text)?, privacy(&Json::parse(text)?)?));
        let (options, privacy) = described().map_err(|error: Error| error.within("its .mtd file"))?;
        if options.format == Some(Format::Federated) {
            bail!(File, "a shard cannot be federated itself");
        }
        Ok(Self { path, snapshot, privacy })
    }

    pub fn read(self, data_type: DataType, context: Context) -> Result<Data> {
        let options = ReadOptions { data_type: Some(data_type), ..ReadOptions::default() };
        read_snapshot(self.snapshot, &self.path, &options, context)
    }
}

fn outside() -> Error {
    error!(File, "there is no such file under the worker's root").with_help(
        "the path starts at the worker's `--root`, by default its working directory, and no link may leave that",
    )
}

/// A mark on some cells counts for all of them.
fn privacy(mtd: &Json) -> Result<Option<Privacy>> {
    let mut marks = Vec::new();
    for (key, value) in mtd.members().unwrap_or_default() {
        match (key.as_str(), value.text(), value.members()) {
            ("privacy", Some(mark), _) => marks.push(mark.parse()?),
            ("fine_grained_privacy", _, Some(ranges)) => {
                for (mark, _) in ranges.iter().filter(|(_, cells)| cells.items().is_none_or(|own| !own.is_empty())) {
                    marks.extend(Some(mark.parse::<Privacy>()?).filter(|&mark| mark != Privacy::Public));
                }
            }
            ("privacy" | "fine_grained_privacy", ..) => bail!(Value, "`{key}` cannot be {}", value.describe()),
            _ => {}
        }
    }
    Ok(marks.into_iter().max())
}
