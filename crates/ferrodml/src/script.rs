//! Checking and running a script.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ferrodml_compiler::Compiler;
use ferrodml_compiler::sources::{Disk, Files};
use ferrodml_kernels::{ErrorKind, Pool};
use ferrodml_ops::Settings;
use ferrodml_runtime::statistics::Statistics;
use ferrodml_runtime::{Output, Run, STACK_BYTES};

use crate::command_line::{Job, Script};
use crate::report::Reporter;
use crate::{Failure, config, statistics, tell};

pub fn perform(mut job: Job) -> Result<(), Failure> {
    let mut settings = Settings { show_progress: std::io::stderr().is_terminal(), ..Settings::default() };
    if let Some(warning) = config::apply(&mut job, &mut settings).map_err(Failure::CommandLine)? {
        Console.warn(&warning);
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
    if job.only_check {
        return match &lowered.sure_failures[..] {
            [] => Ok(()),
            failures => Err(Failure::Script(reporter(&compiler).errors(failures))),
        };
    }
    let executable = compiler.assemble(lowered.program);
    let compile_time = start.elapsed();

    let (compiler, pool) = (Mutex::new(compiler), Pool::new(memory_limit()));
    let recorded = job.statistics.map(|_| Statistics::default());
    let outcome = Run::new(&compiler, pool.clone(), settings, &Console)
        .recording(recorded.as_ref())
        .execute(&executable, job.seed);
    let reporter = reporter(&compiler.into_inner().unwrap_or_else(PoisonError::into_inner));
    if let Some((recorded, rows)) = recorded.zip(job.statistics) {
        tell(
            &statistics::Report {
                recorded: &recorded,
                reporter: &reporter,
                rows,
                compile_time,
                total_time: start.elapsed(),
                peak: pool.peak(),
            }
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

struct Console;

impl Output for Console {
    fn print(&self, text: &str) -> std::io::Result<()> {
        writeln!(std::io::stdout().lock(), "{text}")
    }

    fn warn(&self, message: &str) {
        tell(&format!("warning: {message}"));
    }
}
