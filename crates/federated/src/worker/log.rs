//! The record of what has left a site, and of what was refused.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use ferrodml_error::{Result, error};

/// A file that is appended to, or else standard output.
pub struct Log(Option<(PathBuf, File)>);

impl Log {
    pub fn open(path: Option<PathBuf>, port: u16) -> Result<Self> {
        let usual =
            || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join(format!("ferrodml/worker-{port}.log")));
        let path =
            path.or_else(usual).ok_or_else(|| error!(File, "there is no home folder for the log: pass `--log`"))?;
        if path.as_os_str() == "-" {
            return Ok(Self(None));
        }
        let opened =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| ferrodml_system::append_privately(&path));
        match opened {
            Ok(file) => Ok(Self(Some((path, file)))),
            Err(cause) => Err(error!(File, "cannot write the log {}: {cause}", path.display())),
        }
    }

    /// One line, whatever text a coordinator has put into the event. Nothing leaves unless this succeeds.
    pub fn write(&self, coordinator: &str, event: fmt::Arguments) -> Result<()> {
        const LONGEST: usize = 2000;
        let event: String =
            event.to_string().chars().map(|own| if own.is_control() { ' ' } else { own }).take(LONGEST).collect();
        let line = format!("{} {coordinator} {event}\n", chrono::Utc::now().format("%Y-%m-%dT%H:%M:%SZ"));
        let written = match self.0.as_ref().map(|(_, file)| file) {
            Some(mut file) => file.write_all(line.as_bytes()),
            None => io::stdout().write_all(line.as_bytes()),
        };
        written.map_err(|cause| error!(Site, "the worker cannot write its log: {cause}"))
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some((path, _)) => path.display().fmt(f),
            None => f.write_str("standard output"),
        }
    }
}
