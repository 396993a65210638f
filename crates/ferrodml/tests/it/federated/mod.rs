//! Federated execution, with real workers on loopback.

mod faults;
mod frames;
mod operators;
#[cfg(unix)]
mod page;
mod privacy;
mod training;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::command::{Ended, command, run_in};

/// A worker's process. It ends with the test.
struct Site {
    process: Child,
    address: String,
    key: String,
}

impl Site {
    fn start(folder: &Path, flags: &[&str]) -> Self {
        let process = command().current_dir(folder).args(["worker", "0"]).args(flags).stderr(Stdio::piped()).spawn();
        let mut process = process.unwrap();
        let said: Vec<_> =
            BufReader::new(process.stderr.as_mut().unwrap()).lines().take(6).map(Result::unwrap).collect();
        let last_word = |line: &String| line.rsplit(' ').next().unwrap().to_owned();
        assert!(said[0].starts_with("listening on "), "{said:?}");
        Self { address: last_word(&said[0]), key: last_word(&said[5]), process }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Two workers that serve the folder `root`, and a coordinator with their key.
struct Sites {
    folder: TempDir,
    workers: Vec<Site>,
}

/// `stored(name)` has three fifths of the rows of `root/name.csv` at `$a`, and the others at `$b`.
const PRELUDE: &str = r#"
    share = function(matrix[double] X, string name) {
      cut = (nrow(X) * 3) %/% 5
      write(X, "root/" + name + ".csv")
      write(X[1:cut, ], "root/" + name + "_a.csv")
      write(X[cut + 1:nrow(X), ], "root/" + name + "_b.csv")
    }
    stored = function(string name) return (matrix[double] X) {
      X = read("root/" + name + ".csv")
      [n, m, cut] = sizes(X)
      if (!$local)
        X = federated(list($a + "/" + name + "_a.csv", $b + "/" + name + "_b.csv"),
          list(list(0, 0), list(cut, m), list(cut, 0), list(n, m)))
    }
    sizes = function(matrix[double] X) return (int n, int m, int cut) { n = nrow(X); m = ncol(X); cut = (n * 3) %/% 5 }
"#;

impl Sites {
    fn new(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("root")).unwrap();
        let start =
            |log| Site::start(folder.path(), &[&["--root", "root", "--keys", "keys", "--log", log], flags].concat());
        Self { workers: vec![start("a.log"), start("b.log")], folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn put(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.path("a.log")).unwrap()
    }

    /// The script is on its own lines in `main.dml`, with the prelude after it.
    fn run_with(&self, script: &str, is_local: bool, flags: &[&str]) -> Ended {
        self.put("main.dml", &format!("{script}\n{PRELUDE}"));
        let [a, b] = [("a", 0), ("b", 1)].map(|(name, own)| format!("{name}={}", self.workers[own].address));
        let local = if is_local { "local=TRUE" } else { "local=FALSE" };
        run_in(self.folder.path(), &[&["main.dml", &a, &b, local, "--keys", "keys"], flags].concat())
    }

    fn run(&self, script: &str) -> Ended {
        self.run_with(script, false, &[])
    }

    /// It must print what it does on whole tables, without a warning.
    #[track_caller]
    fn agrees(&self, script: &str, tolerance: f64) {
        let [local, federated] = [true, false].map(|is_local| self.run_with(script, is_local, &[]));
        assert_eq!((federated.status, &federated.stderr), (Some(0), &local.stderr), "{script}");
        assert_eq!(crate::printed::difference(local.printed(), federated.printed(), tolerance), None, "{script}");
    }
}
