//! Starting the driver's JVM with `spark-submit`, and making sure that it ends.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use ferrodml_error::{Error, Result, error};
use tempfile::TempDir;

use super::installation::Installation;
use super::{library, shim};
use crate::Settings;

/// Java only schedules, so compiling it thoroughly would take more time than it saves. Most of it runs once in a job,
/// and would stay interpreted for hundreds of jobs. Java 8 lacks the option against that.
const JAVA_OPTIONS: &str = "-XX:TieredStopAtLevel=1 -XX:+IgnoreUnrecognizedVMOptions -XX:CompileThresholdScaling=0.05";

/// For many short jobs on bytes that hardly compress. The user's configuration overrides them.
const DEFAULTS: [(&str, &str); 13] = [
    ("spark.log.level", "WARN"),
    ("spark.ui.showConsoleProgress", "false"),
    ("spark.broadcast.compress", "false"),
    ("spark.broadcast.blockSize", "512k"),
    ("spark.shuffle.compress", "false"),
    ("spark.shuffle.reduceLocality.enabled", "false"),
    ("spark.task.maxDirectResultSize", "16m"),
    ("spark.driver.maxResultSize", "0"),
    ("spark.cleaner.periodicGC.interval", "2min"),
    ("spark.cleaner.referenceTracking.cleanCheckpoints", "true"),
    ("spark.ui.retainedJobs", "200"),
    ("spark.ui.retainedStages", "200"),
    ("spark.executor.defaultJavaOptions", JAVA_OPTIONS),
];

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// A little more than the JVM allows itself.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(22);

/// The JVM ends when `socket` closes, so it does not outlive this process however that ends.
pub struct Process {
    /// One of a pair that has no name, so nobody else can connect to it.
    pub socket: UnixStream,
    child: Child,
    log: File,
    _folder: TempDir,
}

pub fn unprepared(cause: io::Error) -> Error {
    error!(Cluster, "cannot prepare the start of Spark: {cause}")
}

impl Process {
    /// Its files go to a private folder in `temporary`.
    pub fn start(settings: &Settings, temporary: &Path) -> Result<Self> {
        let installation = Installation::find()?;
        settings.master.as_deref().map_or(Ok(()), check_reachable)?;
        let mut folder = tempfile::Builder::new();
        folder.prefix("ferrodml-spark-").permissions(Permissions::from_mode(0o700));
        let folder = std::path::absolute(temporary).and_then(|parent| folder.tempdir_in(parent)).map_err(unprepared)?;
        library::provide(settings.library.as_deref(), folder.path())?;
        let jar = shim::provide(&installation, folder.path())?;
        let spawn = || {
            let log = settings.log.clone().unwrap_or_else(|| folder.path().join("log"));
            let log = File::options().create(true).read(true).append(true).open(log)?;
            let (socket, theirs) = UnixStream::pair()?;
            let mut command = submission(settings, &installation, folder.path(), &jar)?;
            // In a group of its own, so that Ctrl-C in a shell ends the statement and not the cluster.
            command.stdin(OwnedFd::from(theirs)).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
            Ok((socket, command.spawn()?, log))
        };
        let (socket, child, log) = spawn().map_err(unprepared)?;
        Ok(Self { socket, child, log, _folder: folder })
    }

    /// The line of the log that most likely says why the JVM has ended.
    pub fn last_words(&self) -> String {
        const TAIL_BYTES: u64 = 1 << 16;
        let (mut log, mut tail) = (&self.log, Vec::new());
        let start = log.metadata().map_or(0, |metadata| metadata.len().saturating_sub(TAIL_BYTES));
        _ = log.seek(SeekFrom::Start(start)).and_then(|_| log.read_to_end(&mut tail));
        let tail = String::from_utf8_lossy(&tail);
        let mut lines = tail.lines().rev().filter(|line| line.starts_with(|first: char| !first.is_whitespace()));
        let complaint =
            lines.clone().find(|line| ["ERROR", "Error", "Exception"].iter().any(|word| line.contains(word)));
        complaint.or(lines.next()).unwrap_or("it has left no message").into()
    }
}

impl Drop for Process {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Write);
        _ = self.socket.set_read_timeout(Some(LONGEST_SHUTDOWN));
        _ = io::copy(&mut self.socket, &mut io::sink());
        // SAFETY: the call touches no memory. The child has not been waited for, so the group is still its own.
        unsafe { libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL) };
        _ = self.child.wait();
    }
}

fn submission(settings: &Settings, installation: &Installation, folder: &Path, jar: &Path) -> io::Result<Command> {
    let mut command = Command::new("bash");
    command.arg(installation.home.join("bin/spark-submit")).env("SPARK_HOME", &installation.home);
    command.env("SPARK_SCALA_VERSION", &installation.scala_version);
    command
        .env("SPARK_SUBMIT_OPTS", format!("{JAVA_OPTIONS} {}", std::env::var("SPARK_SUBMIT_OPTS").unwrap_or_default()));
    command.args(["--class", "ferrodml.Driver", "--deploy-mode", "client"]);
    command.args(settings.master.iter().flat_map(|master| ["--master", master]));

    let own = |(key, value): (&str, &str)| format!("{key}={value}");
    let mut defaults = DEFAULTS.map(own).to_vec();
    let master = settings.master.as_deref().unwrap_or_default();
    if master.starts_with("local") {
        command.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_HOSTNAME", "127.0.0.1");
    }
    if let Some(sizes) = master.strip_prefix("local-cluster[").and_then(|sizes| sizes.strip_suffix(']'))
        && let [workers, _, megabytes] = sizes.split(',').map(str::trim).collect::<Vec<_>>()[..]
    {
        defaults.extend([own(("spark.executor.instances", workers)), format!("spark.executor.memory={megabytes}m")]);
        command.env("SPARK_HOME", linked_home(installation, folder)?);
    }

    let given = settings.properties.iter().map(|(key, value)| own((key, value)));
    // Blocks have only Java's own serialization.
    let fixed = own(("spark.serializer", "org.apache.spark.serializer.JavaSerializer"));
    for property in [own(("spark.app.name", "ferrodml"))].into_iter().chain(given).chain([fixed]) {
        command.args(["--conf", &property]);
    }
    command.arg(jar).arg(folder).arg(settings.timeout.as_secs().to_string()).args(defaults);
    Ok(command)
}

/// The workers of a local cluster write into Spark's home, which may be read-only and would never be cleaned.
fn linked_home(installation: &Installation, folder: &Path) -> io::Result<PathBuf> {
    let home = folder.join("home");
    fs::create_dir(&home)?;
    let names = ["bin", "conf", "jars", "RELEASE"].into_iter().filter(|name| installation.home.join(name).exists());
    names.into_iter().try_for_each(|name| symlink(installation.home.join(name), home.join(name)))?;
    Ok(home)
}

/// Spark would try a standalone master for a minute, and then not say what was wrong.
fn check_reachable(master: &str) -> Result<()> {
    let Some(addresses) = master.strip_prefix("spark://") else { return Ok(()) };
    let mut cause = io::Error::other("it has no address");
    for name in addresses.trim_end_matches('/').split(',') {
        for address in name.to_socket_addrs().map_err(|failure| cause = failure).into_iter().flatten() {
            match TcpStream::connect_timeout(&address, LONGEST_CONNECT) {
                Ok(_) => return Ok(()),
                Err(failure) => cause = failure,
            }
        }
    }
    Err(error!(Cluster, "cannot reach the Spark master {master}: {cause}")
        .with_help("check that it runs, and its host and port, as in spark://host:7077"))
}
