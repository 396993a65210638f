//! `ferrodml test`: finding the tests, and reporting on them.

mod assertions;
mod suite;

use std::collections::HashSet;
use std::io::IsTerminal;

use suite::Suite;

use super::job::Job;
use super::scripts::scripts_at;
use super::{Failure, show, tell};
use crate::{Statistics, Style};

pub(super) fn run(paths: &[String], filter: &str, job: &Job) -> Result<(), Failure> {
    let (engine, here) = (job.engine()?, [String::from(".")]);
    let paths = if paths.is_empty() { &here } else { paths };
    let style = if std::io::stdout().is_terminal() { job.style() } else { Style::new().whole_stack(job.whole_stack) };
    let (mut report, mut seen, mut statistics) = (Report::default(), HashSet::new(), Statistics::new());
    for script in paths.iter().flat_map(|path| scripts_at(path)) {
        let path = match script {
            Ok(path) if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) => continue,
            Ok(path) => path,
            Err(error) => return Err(Failure::CommandLine(error.message().into())),
        };
        let suite = match Suite::read(&engine, job, &path) {
            Ok(suite) => suite,
            Err(error) => {
                report.add(&path.display().to_string(), Err(error.render(style)))?;
                continue;
            }
        };
        for test in suite.tests().filter(|test| test.contains(filter)) {
            let outcome = suite.run(test, job.options(&mut statistics), style);
            report.add(&format!("{}::{test}", path.display()), outcome)?;
        }
    }
    job.report(&statistics);
    let Report { passed, failed } = report;
    if passed + failed == 0 {
        let wanted = if filter.is_empty() { String::new() } else { format!(" with `{filter}` in its name") };
        tell(&format!("error: there is no function named test_*{wanted} in {}", paths.join(", ")));
    }
    show(&format!("{passed} passed, {failed} failed"))?;
    if passed > 0 && failed == 0 { Ok(()) } else { Err(Failure::Reported) }
}

#[derive(Default)]
struct Report {
    passed: usize,
    failed: usize,
}

impl Report {
    fn add(&mut self, name: &str, outcome: Result<(), String>) -> Result<(), Failure> {
        let Err(account) = outcome else {
            self.passed += 1;
            return show(&format!("ok    {name}"));
        };
        self.failed += 1;
        show(&format!("FAIL  {name}\n{account}\n"))
    }
}
