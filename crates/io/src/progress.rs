//! How far a read, or another pass over much data, has come.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A shorter pass draws nothing.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Progress {
    /// The size of all parts. That of a pipe is not known.
    total: Option<u64>,
    done: AtomicU64,
    display: Option<Display>,
}

struct Display {
    label: String,
    started: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Progress {
    /// With a label, a long pass draws a bar on standard error if that is a terminal.
    pub fn new(total: Option<u64>, label: Option<String>) -> Self {
        let display = label.map(|label| Display { label, started: Instant::now(), bar: OnceLock::new() });
        Self { total, done: 0.into(), display }
    }

    pub fn advance(&self, bytes: usize) {
        let done = self.done.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        if let Some(display) = self.display.as_ref().filter(|display| display.started.elapsed() >= PATIENCE) {
            display.bar.get_or_init(|| self.bar(&display.label)).set_position(done);
        }
    }

    pub fn total(&self) -> Option<u64> {
        self.total
    }

    /// The share of the input that has been read, or 1 if there is no telling.
    pub fn share(&self) -> f64 {
        self.total.map_or(1.0, |total| (self.done.load(Relaxed) as f64 / total as f64).min(1.0))
    }

    fn bar(&self, label: &str) -> ProgressBar {
        let (bar, layout) = match self.total {
            Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}"),
            None => (ProgressBar::no_length(), "{msg} {decimal_bytes}"),
        };
        let style = ProgressStyle::with_template(layout).expect("the layouts are valid");
        bar.with_style(style).with_message(label.to_owned()).with_finish(ProgressFinish::AndClear)
    }
}
