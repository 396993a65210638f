//! The jar of the Java shim. The Janino compiler among Spark's own jars makes it, so no JDK is needed.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ferrodml_error::{Result, bail, error};

use super::installation::{Installation, java};
use super::launch::unprepared;

macro_rules! sources {
    ($($class:literal)+) => {
        [$((concat!($class, ".java"), include_str!(concat!("../../java/", $class, ".java")))),+]
    };
}

const SOURCES: [(&str, &str); 16] = sources! {
    "Allocation" "Block" "Channel" "Cores" "Driver" "Executors" "Failure" "Hadoop" "Memory" "Native" "Pack" "Reach" "Scala"
    "Sent" "Stage" "Task"
};

/// Puts the jar into the private `folder`. It is compiled unless the user's cache has it.
pub fn provide(installation: &Installation, folder: &Path) -> Result<PathBuf> {
    let jar = folder.join("ferrodml.jar");
    let hash = xxhash_rust::xxh3::xxh3_128(SOURCES.map(|(_, text)| text).concat().as_bytes());
    let name = format!("spark-{}-{}-{hash:032x}.jar", installation.version, installation.scala_version);
    let cached = cache_folder(folder).map(|cache| cache.join(name));
    if cached.as_ref().is_none_or(|cached| fs::copy(cached, &jar).is_err()) {
        compile(installation, folder, &jar)?;
        // Without a cache, each start only takes longer.
        _ = cached.map(|cached| keep(&jar, &cached));
    }
    Ok(jar)
}

/// Nothing if it is not the owner's of `private` alone, since we run the code in it.
fn cache_folder(private: &Path) -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("ferrodml/spark");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let metadata = folder.metadata().ok()?;
    (metadata.uid() == private.metadata().ok()?.uid() && metadata.mode() & 0o077 == 0).then_some(folder)
}

fn keep(jar: &Path, cached: &Path) -> io::Result<()> {
    let copy = tempfile::NamedTempFile::new_in(cached.parent().expect("it is in the cache"))?;
    fs::copy(jar, copy.path())?;
    copy.as_file().sync_data()?;
    Ok(copy.persist(cached).map(drop)?)
}

fn compile(installation: &Installation, folder: &Path, jar: &Path) -> Result<()> {
    SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)).map_err(unprepared)?;
    let jars = installation.home.join("jars").read_dir().map_err(unprepared)?.flatten().map(|jar| jar.path());
    let class_path = std::env::join_paths(jars).map_err(|cause| unprepared(io::Error::other(cause)))?;
    let run = |command: &mut Command| {
        let outcome = command.current_dir(folder).stdin(Stdio::null()).output().map_err(|cause| {
            error!(Cluster, "Spark needs Java, but {} cannot be started: {cause}", java().display())
                .with_help("install Java 17, or set JAVA_HOME")
        })?;
        if !outcome.status.success() {
            let (said, version) = ([outcome.stdout, outcome.stderr].concat(), &installation.version);
            let said = String::from_utf8_lossy(&said).lines().take(3).collect::<Vec<_>>().join(" ");
            bail!(Cluster, "the classes for Spark {version} cannot be compiled: {said}");
        }
        Ok(())
    };
    run(Command::new(java())
        .args(["-XX:TieredStopAtLevel=1", "-cp"])
        .arg(installation.home.join("jars/*"))
        .args(["org.codehaus.commons.compiler.samples.CompilerDemo", "-d", "classes", "-classpath"])
        .arg(class_path)
        .args(SOURCES.map(|(name, _)| name)))?;
    run(Command::new(java()).args(["-cp", "classes", "ferrodml.Pack", "classes/ferrodml"]).arg(jar))
}
