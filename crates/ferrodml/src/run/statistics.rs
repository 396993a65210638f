//! Time, calls and memory by line, operator and function: the report of `--stats`.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use ferrodml_kernels::Bytes;
use ferrodml_runtime::Resources;
use ferrodml_runtime::statistics::{Entry, Statistics as Recorded};
use ferrodml_syntax::Span;

use crate::error::Texts;

/// The sums of the runs that [`RunOptions::record`](crate::RunOptions::record) was given this value for.
///
/// It displays as a report whose tables have the ten costliest rows, or as many as a precision says: `{:.25}`.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    compile_time: Duration,
    run_time: Duration,
    peak_memory: usize,
    plans: usize,
    replans: usize,
    streams: usize,
    reuses: usize,
    saved_time: Duration,
    /// Labelled lines about the engine, over all its runs.
    engine: Vec<(&'static str, String)>,
    compressions: BTreeMap<String, usize>,
    lines: Table,
    operators: Table,
    functions: Table,
}

#[derive(Clone, Debug, Default)]
struct Table(BTreeMap<String, Entry>);

impl Statistics {
    /// Nothing recorded.
    pub fn new() -> Self {
        Self::default()
    }

    /// The time that the runs took, without compiling.
    pub fn run_time(&self) -> Duration {
        self.run_time
    }

    /// The most bytes of matrices and frames that the engine has had at once, in any run.
    pub fn peak_memory(&self) -> usize {
        self.peak_memory
    }

    pub(crate) fn add_compiling(&mut self, time: Duration) {
        self.compile_time += time;
    }

    pub(crate) fn add_run(&mut self, recorded: &Recorded, texts: &Texts, time: Duration, resources: &Resources) {
        let (store, (reuses, saved_time)) = (&resources.store, recorded.reuses());
        let (plans, replans) = recorded.plans();
        self.run_time += time;
        self.peak_memory = self.peak_memory.max(store.pool().peak());
        self.streams += recorded.streams();
        self.reuses += reuses;
        self.saved_time = self.saved_time.saturating_add(saved_time);
        let (written, read) = store.scratch().traffic();
        self.engine = vec![(
            "spills",
            format!("{} spilled, {} written to disk, {} read", store.spills(), Bytes(written), Bytes(read)),
        )];
        self.engine.extend(resources.backends.iter().flat_map(|backend| backend.statistics()));
        self.engine.extend(resources.sites.iter().flat_map(|sites| sites.statistics()));
        self.plans += plans;
        self.replans += replans;
        for ((span, description), times) in recorded.compressions() {
            *self.compressions.entry(format!("{}  {description}", texts.place(span))).or_default() += times;
        }
        for (span, name, entry) in recorded.entries() {
            if entry.is_function {
                self.functions.add(name, entry);
            } else {
                self.lines.add(line(texts, span), entry);
                self.operators.add(name, Entry { calls: if entry.is_share { 0 } else { entry.calls }, ..entry });
            }
        }
    }
}

impl Display for Statistics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const DEFAULT_ROWS: usize = 10;
        writeln!(f, "Statistics")?;
        writeln!(f, "  compile time  {:.3} s", self.compile_time.as_secs_f64())?;
        writeln!(f, "  run time      {:.3} s", self.run_time.as_secs_f64())?;
        writeln!(f, "  peak memory   {}", Bytes(self.peak_memory))?;
        self.engine.iter().try_for_each(|(label, text)| writeln!(f, "  {label:13} {text}"))?;
        writeln!(f, "  out of core   {} passes streamed", self.streams)?;
        writeln!(
            f,
            "  reuse         {} results reused, which had taken {:.3} s",
            self.reuses,
            self.saved_time.as_secs_f64()
        )?;
        write!(f, "  planning      {} planned, {} re-planned", self.plans, self.replans)?;
        let rows = f.precision().unwrap_or(DEFAULT_ROWS);
        if !self.compressions.is_empty() {
            write!(f, "\n\n{:>10}  compression", "times")?;
            self.compressions.iter().try_for_each(|(text, times)| write!(f, "\n{times:>10}  {text}"))?;
        }
        self.lines.write(f, "line", rows)?;
        self.operators.write(f, "operator", rows)?;
        self.functions.write(f, "function, with all that it calls", rows)
    }
}

impl Table {
    fn add(&mut self, label: String, entry: Entry) {
        self.0.entry(label).or_default().add(entry);
    }

    fn write(&self, f: &mut Formatter<'_>, title: &str, most_rows: usize) -> fmt::Result {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.time));
        if !rows.is_empty() {
            write!(f, "\n\n{:>10} {:>9} {:>11}  {title}", "seconds", "calls", "peak memory")?;
        }
        rows.iter().take(most_rows).try_for_each(|(label, entry)| {
            let (seconds, peak) = (entry.time.as_secs_f64(), Bytes(entry.peak_bytes));
            write!(f, "\n{seconds:>10.3} {:>9} {peak:>11}  {label}", entry.calls)
        })
    }
}

fn line(texts: &Texts, span: Span) -> String {
    const LONGEST: usize = 70;
    let file = texts.file(span);
    let text = file.text[file.line_range(file.line_of(span.start))].trim_start();
    format!("{}  {}", texts.place(span), &text[..text.floor_char_boundary(LONGEST)])
}
