//! Traces, their files, and replaying them.

mod files;
mod loops;
mod random;
mod text;
mod values;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::command::{Ended, run_in};

/// A working directory for commands.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, args: &[&str]) -> Ended {
        run_in(self.0.path(), args)
    }

    /// Runs a script under `-lineage`, and gives what it printed.
    #[track_caller]
    fn trace(&self, script: &str) -> String {
        self.command(&["-s", script, "-lineage"]).printed().into()
    }

    /// The trace of the output `name` must give the very same file again.
    #[track_caller]
    fn assert_replays(&self, name: &str) {
        let (trace, again) = (format!("{name}.lineage"), format!("again/{name}"));
        self.command(&["replay", &trace, "--output", &again]).printed();
        assert!(fs::read(self.path(name)).unwrap() == fs::read(self.path(&again)).unwrap(), "{}", self.text(&trace));
    }
}

/// The trace of the `R` that `script` makes, after checking that it replays.
#[track_caller]
fn replayed(script: &str) -> String {
    let folder = Folder::new();
    folder.trace(&format!("{script}\nwrite(R, \"R\", format=\"binary\")"));
    folder.assert_replays("R");
    folder.text("R.lineage")
}
