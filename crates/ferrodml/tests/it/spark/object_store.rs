//! A simulated cluster on a file system with the habits of an object store.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use ferrodml_error::{Result, bail};
use ferrodml_spark::{Hadoop, Spark};
use tempfile::TempDir;

use super::{Cluster, TINY, checks, settings};
use crate::support::case::entries;

const BUCKET: &str = "store://bucket";
const WRITE: &str = "write(rand(rows=12, cols=200, seed=1), 'store://bucket/X', format='parquet')";
const COMPARE: &str = "print(sum(read('store://bucket/X') != rand(rows=12, cols=200, seed=1)))";

/// It lists milliseconds, gives seconds for a single object, and renames object by object.
struct Store {
    folder: TempDir,
    /// The verb and the name of each object that was read or copied.
    log: Mutex<Vec<(&'static str, String)>>,
    /// The name of an object that cannot be copied.
    stuck: Mutex<&'static str>,
}

impl Store {
    fn with_cluster() -> (Arc<Self>, Cluster) {
        let store = Arc::new(Self { folder: tempfile::tempdir().unwrap(), log: Mutex::default(), stuck: "".into() });
        (store.clone(), Cluster::new(Spark::simulated_with(settings("test", true, TINY), store), 1 << 30))
    }

    fn local(&self, path: &str) -> PathBuf {
        self.folder.path().join(path.strip_prefix(BUCKET).unwrap().trim_start_matches('/'))
    }

    fn count(&self, verb: &str, name: &str) -> usize {
        self.log.lock().unwrap().iter().filter(|(own, object)| *own == verb && object.contains(name)).count()
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        if from.is_dir() {
            fs::create_dir_all(to).unwrap();
            entries(from).iter().try_for_each(|entry| self.rename(entry, &to.join(name(entry))))?;
            fs::remove_dir(from).unwrap();
        } else if name(from) == *self.stuck.lock().unwrap() {
            bail!(File, "the store has gone away");
        } else {
            self.log.lock().unwrap().push(("copy", name(to)));
            fs::rename(from, to).unwrap();
        }
        Ok(())
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into()
}

fn describe(path: &Path, unit: u128) -> String {
    let Ok(metadata) = path.metadata() else { return String::new() };
    let millis = metadata.modified().unwrap().duration_since(UNIX_EPOCH).unwrap().as_millis();
    format!("{}\0{}\0{}\0{}\0", name(path), metadata.is_dir(), metadata.len(), millis / unit * unit)
}

impl Hadoop for Store {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        let request = String::from_utf8(request).unwrap();
        let words: Vec<_> = request.split('\0').collect();
        let path = self.local(words[1]);
        match words[0] {
            "status" => return Ok(describe(&path, 1000).into()),
            "list" => return Ok(entries(&path).iter().flat_map(|entry| describe(entry, 1).into_bytes()).collect()),
            "atomic" => return Ok("true\0".into()),
            "read" => {
                self.log.lock().unwrap().push(("read", name(&path)));
                let mut bytes = vec![0; words[3].parse().unwrap()];
                fs::File::open(path).unwrap().read_exact_at(&mut bytes, words[2].parse().unwrap()).unwrap();
                return Ok(bytes);
            }
            "put" => _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::copy(words[2], path)).unwrap(),
            "rename" => self.rename(&path, &self.local(words[2]))?,
            "delete" => _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            verb => panic!("{verb} is no request"),
        }
        Ok(Vec::new())
    }
}

#[test]
fn folders_are_read_where_only_listings_have_milliseconds() {
    let (store, cluster) = Store::with_cluster();
    checks::files(&cluster, store.folder.path(), BUCKET);
}

#[test]
fn a_part_that_changes_after_the_listing_is_refused() {
    /// Moves the time of each part on once it has been listed.
    struct Restless(Arc<Store>);

    impl Hadoop for Restless {
        fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
            let (is_listing, answer) = (request.starts_with(b"list"), self.0.serve(request));
            for part in entries(&self.0.folder.path().join("X")).iter().filter(|_| is_listing) {
                let later = part.metadata().unwrap().modified().unwrap() + Duration::from_secs(2);
                fs::File::open(part).unwrap().set_modified(later).unwrap();
            }
            answer
        }
    }

    let (store, cluster) = Store::with_cluster();
    cluster.printed(WRITE);
    let restless = Spark::simulated_with(settings("test", true, TINY), Arc::new(Restless(store)));
    let error = Cluster::new(restless, 1 << 30).run(COMPARE).failure.unwrap().error;
    assert!(error.message().contains("as it was when the script came to read it"), "{error}");
}

#[test]
fn a_write_copies_each_part_once() {
    let (store, cluster) = Store::with_cluster();
    cluster.printed(WRITE);
    assert_eq!((entries(&store.folder.path().join("X")).len(), store.count("copy", "part-")), (4, 4));
}

#[test]
fn a_write_that_breaks_off_is_not_read_as_a_shorter_matrix_and_can_be_repeated() {
    let (store, cluster) = Store::with_cluster();
    *store.stuck.lock().unwrap() = "part-00002";
    assert!(cluster.run(WRITE).failure.is_some());
    assert!(cluster.run("print(nrow(read('store://bucket/X', format='parquet')))").failure.is_some());
    *store.stuck.lock().unwrap() = "";
    cluster.printed(WRITE);
    assert_eq!(cluster.printed(COMPARE), "0.0\n");
}

#[test]
fn the_columns_of_a_parquet_part_are_read_together() {
    let (store, cluster) = Store::with_cluster();
    cluster.printed(WRITE);
    let whole_parts = Spark::simulated_with(settings("test", true, &[]), store.clone());
    assert_eq!(Cluster::new(whole_parts, 1 << 30).printed(COMPARE), "0.0\n");
    // The footer's length, the footer, and the cells.
    assert_eq!(store.count("read", "part-00001"), 3);
}
