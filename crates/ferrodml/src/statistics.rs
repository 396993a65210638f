//! The report of `--stats`.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use ferrodml_kernels::Bytes;
use ferrodml_runtime::statistics::{Entry, Statistics};
use ferrodml_syntax::Span;

use crate::report::Reporter;

pub struct Report<'a> {
    pub recorded: &'a Statistics,
    pub reporter: &'a Reporter,
    /// The most rows in a table.
    pub rows: usize,
    pub compile_time: Duration,
    pub total_time: Duration,
    pub peak: usize,
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (plans, replans) = self.recorded.plans();
        writeln!(f, "Statistics")?;
        writeln!(f, "  compile time  {:.3} s", self.compile_time.as_secs_f64())?;
        writeln!(f, "  run time      {:.3} s", (self.total_time - self.compile_time).as_secs_f64())?;
        writeln!(f, "  peak memory   {}", Bytes(self.peak))?;
        write!(f, "  planning      {plans} planned, {replans} re-planned")?;
        let (functions, operators): (Vec<_>, Vec<_>) =
            self.recorded.entries().into_iter().partition(|(.., entry)| entry.is_function);
        self.table(f, "line", operators.iter().map(|(span, _, entry)| (self.line(*span), *entry)))?;
        self.table(f, "operator", operators.into_iter().map(|(_, name, entry)| (name, entry)))?;
        self.table(f, "function, with all that it calls", functions.into_iter().map(|(_, name, entry)| (name, entry)))
    }
}

impl Report<'_> {
    fn line(&self, span: Span) -> String {
        const LONGEST: usize = 70;
        let file = self.reporter.file(span);
        let text = file.text[file.line_range(file.line_of(span.start))].trim_start();
        format!("{}  {}", self.reporter.place(span), &text[..text.floor_char_boundary(LONGEST)])
    }

    fn table(&self, f: &mut Formatter<'_>, title: &str, entries: impl Iterator<Item = (String, Entry)>) -> fmt::Result {
        let mut totals = BTreeMap::<String, Entry>::new();
        entries.for_each(|(label, entry)| totals.entry(label).or_default().add(entry));
        let mut rows: Vec<_> = totals.into_iter().collect();
        rows.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.time));
        if !rows.is_empty() {
            write!(f, "\n\n{:>10} {:>9} {:>11}  {title}", "seconds", "calls", "peak memory")?;
        }
        rows.iter().take(self.rows).try_for_each(|(label, entry)| {
            write!(
                f,
                "\n{:>10.3} {:>9} {:>11}  {label}",
                entry.time.as_secs_f64(),
                entry.calls,
                Bytes(entry.peak_bytes)
            )
        })
    }
}
