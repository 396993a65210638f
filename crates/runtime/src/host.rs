//! What a builtin can ask of the run.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferrodml_error::{Error, Result, error};
use ferrodml_io::Shard;
use ferrodml_ir::{Axes, Axis, Diagnostic, Site};
use ferrodml_kernels::{Pool, Share, interrupt};
use ferrodml_ops::{Builtin, Call, Cells, Host, List, Maker, Opener, Results, Settings, Store, Value};

use crate::interpreter::Context;
use crate::places::at_sites;
use crate::{Request, Work, lock};

pub(crate) struct BuiltinHost<'a> {
    pub context: Context<'a>,
    pub site: &'a Site,
    /// What `--explain` and `--stats` name.
    pub work: Option<Work<'a>>,
    /// The failures in DML code that the builtin called. It sees only their errors, each marked with its position here.
    inner_failures: Mutex<Vec<Diagnostic>>,
}

impl<'a> BuiltinHost<'a> {
    pub fn new(context: Context<'a>, site: &'a Site) -> Self {
        Self { context, site, work: None, inner_failures: Mutex::default() }
    }

    /// Gives the builtin's error its place.
    pub fn diagnose(&self, error: Error) -> Box<Diagnostic> {
        match error.mark().and_then(|position| lock(&self.inner_failures).get(position).cloned()) {
            Some(inner) => Box::new(Diagnostic { error: error.marked(None), ..inner }),
            _ => Box::new(Diagnostic::new(error, self.site)),
        }
    }
}

impl Host for BuiltinHost<'_> {
    fn pool(&self) -> &Pool {
        &self.context.run.pool
    }

    fn settings(&self) -> &Settings {
        &self.context.run.settings
    }

    fn overflow(&self) -> Option<(&Store, usize)> {
        let resources = self.context.run.resources;
        Some((&resources.store, if resources.force.stream { 0 } else { Share::RESIDENT.of(self.pool().budget()) }))
    }

    fn note_compression(&self, description: &dyn Fn() -> String) {
        let (run, Some(work)) = (self.context.run, self.work) else { return };
        let text = || format!("{work} {}", description());
        run.output.placed(self.site.span, &text);
        run.statistics.inspect(|statistics| statistics.count_compression(self.site.span, text()));
    }

    fn make(&self, maker: Maker) -> Result<Value> {
        Ok(Request { work: Work::Make(&maker), host: self }.place(&mut [])?.remove(0))
    }

    fn part(&self, table: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Value> {
        let work = Work::Index { axes: Axes { rows: Axis::Range, cols: Axis::Range }, may_view: false };
        let [top, bottom, left, right] =
            [rows.start + 1, rows.end, cols.start + 1, cols.end].map(|bound| Value::Int(bound as i64));
        Ok(Request { work, host: self }.place(&mut [table.clone(), top, bottom, left, right])?.remove(0))
    }

    fn perform(&self, builtin: Builtin, args: &mut [Value]) -> Result<Value> {
        Ok(Request { work: Work::Builtin { builtin, rest_names: &[], wanted: 1 }, host: self }.place(args)?.remove(0))
    }

    fn federate(&self, shards: &[Shard], cells: Cells) -> Result<Value> {
        let work = Work::Builtin { builtin: Builtin::Federated, rest_names: &[], wanted: 1 };
        Request { work, host: self }.federate(shards, cells)
    }

    fn fetch(&self, mut value: Value) -> Result<Value> {
        let user = self.work.map_or("a call".into(), |work| work.to_string());
        let federated = at_sites(std::slice::from_ref(&value));
        federated.iter().try_for_each(|own| self.context.fetch_from_sites(&user, self.site, own))?;
        Opener::new(self.pool()).open(&mut value).map(|()| value)
    }

    fn run_external(&self, call: &mut Call) -> Result<Results> {
        ferrodml_external::run(call)
    }

    fn print(&self, text: &str) -> Result<()> {
        interrupt::require_team();
        if self.context.round.is_some_and(|round| round.repeats_print()) {
            return Ok(());
        }
        self.context.run.output.print(text).map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe => error!(OutputClosed, "the output was closed"),
            _ => error!(File, "cannot write the output: {cause}"),
        })
    }

    fn warn(&self, message: &str) {
        interrupt::require_team();
        self.context.run.cache.note_warning();
        self.context.run.warn(message);
    }

    fn fresh_seed(&self) -> i64 {
        self.context.seeds.next()
    }

    fn lineage_to_store(&self) -> Option<Arc<str>> {
        self.context.tracer?.stored_text()
    }

    fn clock(&self) -> i64 {
        self.context.run.start.elapsed().as_nanos() as i64
    }

    fn check_cancelled(&self) -> Result<()> {
        self.context.run.check_cancelled()
    }

    fn call_function(&self, name: &str, arguments: Vec<(Option<Arc<str>>, Value)>, spread: bool) -> Result<List> {
        let mut results = self.context.call_by_name(name, arguments, spread, self.site).map_err(|failure| {
            let mut failures = lock(&self.inner_failures);
            let mark = Some(failures.len());
            failures.push_mut(*failure).error.clone().marked(mark)
        })?;
        // Only `eval` spreads, and it passes the results on. Other callers compute with them.
        if !spread {
            for result in results.items.iter_mut() {
                *result = self.fetch(std::mem::take(result))?;
            }
        }
        Ok(results)
    }
}
