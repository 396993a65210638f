//! Checking and running a script.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ferrodml_compiler::plan::{Group, Plan};
use ferrodml_compiler::sources::{Disk, Files};
use ferrodml_compiler::{Compiler, explain};
use ferrodml_kernels::ErrorKind;
use ferrodml_ops::{Settings, Store};
use ferrodml_runtime::statistics::Statistics;
use ferrodml_runtime::{Output, Resources, Run, STACK_BYTES};

use crate::command_line::{Explain, Job, Script};
use crate::report::Reporter;
use crate::{Failure, config, statistics, tell};

pub fn perform(mut job: Job) -> Result<(), Failure> {
    let mut settings = Settings { show_progress: std::io::stderr().is_terminal(), ..Settings::default() };
    if let Some(warning) = config::apply(&mut job, &mut settings).map_err(Failure::CommandLine)? {
        tell(&format!("warning: {warning}"));
    }
    job.options.level = job.level.unwrap_or_default();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(job.threads.unwrap_or(0)).stack_size(STACK_BYTES).build();
    let threads = threads.map_err(|cause| Failure::Script(format!("error: cannot start the threads: {cause}")))?;
    threads.install(|| compile_and_run(job, settings))
}

fn compile_and_run(mut job: Job, settings: Settings) -> Result<(), Failure> {
    let start = Instant::now();
    let (name, text) = read(job.script.take().expect("the command line has a script"))?;
    let mut compiler = Compiler::new(Arc::new(Disk), job.options.clone());
    let reporter = |compiler: &Compiler| Reporter { texts: compiler.sources.texts(), whole_stack: job.whole_stack };

    let lowered = compiler.lower(&name, text);
    compiler.sources.warnings.iter().for_each(|warning| tell(&reporter(&compiler).warning(warning)));
    let lowered = lowered.map_err(|errors| Failure::Script(reporter(&compiler).errors(&errors)))?;
    if job.only_check && !lowered.sure_failures.is_empty() {
        return Err(Failure::Script(reporter(&compiler).errors(&lowered.sure_failures)));
    }
    let optimized = compiler.optimize(lowered.program);
    let executable = compiler.assemble(&optimized);
    let compile_time = start.elapsed();
    match job.explain {
        Some(Explain::Text) => tell(&explain::text(&optimized, &compiler.sources.texts(), &job.options)),
        Some(Explain::Dot) => tell(&explain::dot(&optimized, &compiler.sources.texts())),
        Some(Explain::Ir) => tell(optimized.program.to_string().trim_end()),
        None => {}
    }
    drop(optimized);

    let console = Console { explains_plans: (job.explain == Some(Explain::Text)).then(|| reporter(&compiler)) };
    let (compiler, resources) =
        (Mutex::new(compiler), Resources::new(Store::new(memory_limit(), std::env::temp_dir())));
    let recorded = job.statistics.map(|_| Statistics::default());
    let run = Run::new(&compiler, &resources, settings, &console).recording(recorded.as_ref());
    let outcome = if job.only_check { Ok(()) } else { run.execute(&executable, job.seed) };
    drop(run);
    let reporter = reporter(&compiler.into_inner().unwrap_or_else(PoisonError::into_inner));
    if let Some((recorded, rows)) = recorded.zip(job.statistics) {
        let (total_time, peak) = (start.elapsed(), resources.store.pool().peak());
        tell(
            &statistics::Report { recorded: &recorded, reporter: &reporter, rows, compile_time, total_time, peak }
                .to_string(),
        );
    }
    match outcome {
        Err(failure) if failure.error.kind() != ErrorKind::OutputClosed => {
            Err(Failure::Script(reporter.errors(&[*failure])))
        }
        _ => Ok(()),
    }
}

/// The name of the script for messages, and its text.
fn read(script: Script) -> Result<(String, String), Failure> {
    match script {
        Script::Text(text) => Ok(("<script>".into(), text)),
        Script::File(path) => match Disk.read(&path) {
            Ok(text) => Ok((path.display().to_string(), text)),
            Err(cause) => Err(Failure::Script(format!("error: cannot read the script {}: {cause}", path.display()))),
        },
    }
}

/// Nine tenths of what the machine or the container has.
fn memory_limit() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(total / 10 * 9).unwrap_or(usize::MAX)
}

struct Console {
    explains_plans: Option<Reporter>,
}

impl Output for Console {
    fn print(&self, text: &str) -> std::io::Result<()> {
        writeln!(std::io::stdout().lock(), "{text}")
    }

    fn warn(&self, message: &str) {
        tell(&format!("warning: {message}"));
    }

    fn planned(&self, group: &Group, plan: &Plan) {
        // A function that `eval` has loaded since the start has no text here.
        if let Some(reporter) = self.explains_plans.as_ref().filter(|reporter| reporter.knows(group.span()))
            && let Some(lines) = group.describe(plan)
        {
            tell(&format!("Planned at run time, for {}:\n  {}", reporter.place(group.span()), lines.join("\n  ")));
        }
    }
}
