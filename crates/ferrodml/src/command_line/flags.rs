//! Reading the command line. SystemDS's flags have one dash and any number of values, which option libraries cannot express.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use ferrodml_federated::{Policy, WorkerSettings};
use ferrodml_ops::closest;

use super::Failure;
use super::job::Job;
use crate::{EngineBuilder, Execution, Explain, Gpu, Optimization, Source, Value};

pub const USAGE: &str = include_str!("usage.txt");

const DEFAULT_STATISTICS_ROWS: usize = 10;
const EXPLAIN_LEVELS: [&str; 6] =
    ["hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile"];

/// Loops are always deduplicated and results always reused, so none of these changes anything.
const LINEAGE_MODES: &str = "none, dedup, reuse, reuse_full, reuse_partial, reuse_multilevel, reuse_hybrid, \
    policy_costnsize, policy_lru, policy_dagheight, estimate, debugger";

/// SystemDS's flags for what ferrodml does not have.
const REFUSED: [(&[&str], &str); 4] = [
    (&["-oocLogEvents"], "a log of out-of-core events"),
    (&["-fedMonitoring", "-fedMonitoringAddress"], "a monitoring server for federated workers"),
    (&["-ngrams"], "the report on sequences of operators"),
    (&["-python"], "the server of SystemDS's Python package"),
];

pub(super) enum Command {
    Help,
    Version,
    Clean,
    Doc(Topic),
    Run(Box<Source>, Box<Job>),
    Check(Box<Source>, Box<Job>),
    Shell(Option<Box<Source>>, Box<Job>),
    Format {
        paths: Vec<String>,
        only_checks: bool,
    },
    Test {
        paths: Vec<String>,
        filter: String,
        job: Box<Job>,
    },
    LanguageServer(Box<Job>),
    Worker(Box<WorkerSettings>, Box<Job>),
    /// With the words after `trust`.
    Trust(Vec<String>, Box<Job>),
    Replay {
        trace: String,
        output: Option<String>,
        job: Box<Job>,
    },
}

pub(super) enum Topic {
    Index,
    Everything,
    Named(String),
    /// A file, and perhaps one of its functions.
    File(String, Option<String>),
}

pub(super) fn parse(words: Vec<OsString>) -> Result<Command, Failure> {
    let words = words.into_iter().map(|word| word.into_string().map_err(|word| format!("{word:?} is not valid UTF-8")));
    words
        .collect::<Result<_, _>>()
        .and_then(|words| Parser { words, ..Parser::default() }.command())
        .map_err(Failure::CommandLine)
}

/// The word that may come before the script.
#[derive(Clone, Copy, Default, PartialEq)]
enum Verb {
    #[default]
    Run,
    Check,
    Shell,
    Worker,
    Trust,
}

#[derive(Default)]
struct Parser {
    words: VecDeque<String>,
    verb: Verb,
    script: Option<Source>,
    job: Job,
    /// How many of `$1`, `$2`, ... are set.
    positional: usize,
    worker: WorkerSettings,
    /// The first flag that only a worker takes.
    worker_flag: Option<String>,
    trust_words: Vec<String>,
}

impl Parser {
    fn command(mut self) -> Result<Command, String> {
        while let Some(word) = self.words.pop_front() {
            let is_first = self.script.is_none() && self.verb == Verb::Run;
            match word.as_str() {
                "-help" | "--help" | "-h" => return Ok(Command::Help),
                "--version" | "-V" => return Ok(Command::Version),
                "-clean" => return Ok(Command::Clean),
                "doc" if is_first => return self.doc(),
                "replay" if is_first => return self.replay(),
                "fmt" if is_first => return self.format(),
                "test" if is_first => return self.test(),
                "lsp" if is_first => return self.language_server(),
                "check" if is_first => self.verb = Verb::Check,
                "repl" if is_first => self.verb = Verb::Shell,
                "-w" => self.verb = Verb::Worker,
                "worker" | "WORKER" if is_first => self.verb = Verb::Worker,
                "trust" if is_first => self.verb = Verb::Trust,
                _ if is_flag(&word) => self.flag(&word)?,
                _ if self.verb == Verb::Trust => self.trust_words.push(word),
                _ if self.verb == Verb::Worker => self.worker.port = number("worker", &word, "a port", |_| true)?,
                _ if self.verb == Verb::Shell && name_and_value(&word).is_some() => self.named_argument(&word)?,
                _ if self.script.is_none() => self.script(Source::file(word))?,
                _ => self.named_argument(&word)?,
            }
        }
        if let Some(flag) = self.worker_flag.filter(|_| self.verb != Verb::Worker) {
            return Err(format!("`{flag}` is for `ferrodml worker`: each site decides that for itself"));
        }
        let job = Box::new(self.job);
        match (self.verb, self.script.map(Box::new)) {
            (Verb::Worker, None) => Ok(Command::Worker(self.worker.into(), job)),
            (Verb::Trust, None) => Ok(Command::Trust(self.trust_words, job)),
            (Verb::Worker | Verb::Trust, Some(_)) => Err("`worker` and `trust` take no script".into()),
            (Verb::Run, Some(script)) => Ok(Command::Run(script, job)),
            (Verb::Shell, first) => Ok(Command::Shell(first, job)),
            (Verb::Check, Some(script)) => Ok(Command::Check(script, job)),
            (Verb::Run | Verb::Check, None) => Err("no script is given: run `ferrodml SCRIPT.dml`".into()),
        }
    }

    fn doc(mut self) -> Result<Command, String> {
        Ok(Command::Doc(match self.words.make_contiguous() {
            [] => Topic::Index,
            [all] if all == "--all" => Topic::Everything,
            [path] if path.contains('.') && Path::new(path).is_file() => Topic::File(path.clone(), None),
            [name] => Topic::Named(name.clone()),
            [path, name] if path.contains('.') => Topic::File(path.clone(), Some(name.clone())),
            _ => return Err("`doc` takes one name, or a file and one of its functions".into()),
        }))
    }

    fn format(self) -> Result<Command, String> {
        let (flags, paths): (Vec<_>, Vec<_>) = self.words.into_iter().partition(|word| is_flag(word));
        match flags.iter().find(|&flag| flag != "--check").map(String::as_str) {
            Some("-help" | "--help" | "-h") => Ok(Command::Help),
            Some(flag) => Err(format!("`fmt` has no option `{flag}`: its only one is `--check`")),
            None if paths.is_empty() => Err("`fmt` needs files or folders: `ferrodml fmt .` formats this one".into()),
            None => Ok(Command::Format { paths, only_checks: !flags.is_empty() }),
        }
    }

    fn test(mut self) -> Result<Command, String> {
        let (mut paths, mut filter) = (Vec::new(), String::new());
        while let Some(word) = self.words.pop_front() {
            match word.as_str() {
                "-help" | "--help" | "-h" => return Ok(Command::Help),
                "--filter" => filter = self.words.pop_front().ok_or("`--filter` needs a value")?,
                _ if let Some(text) = word.strip_prefix("--filter=") => filter = text.into(),
                _ if is_flag(&word) => self.flag(&word)?,
                _ if name_and_value(&word).is_some() => self.named_argument(&word)?,
                _ => paths.push(word),
            }
        }
        Ok(Command::Test { paths, filter, job: self.job_of_tool("test")? })
    }

    fn language_server(mut self) -> Result<Command, String> {
        while let Some(word) = self.words.pop_front() {
            match word.as_str() {
                "-help" | "--help" | "-h" => return Ok(Command::Help),
                // Many clients add it.
                "--stdio" => {}
                _ if is_flag(&word) => self.flag(&word)?,
                _ => self.named_argument(&word)?,
            }
        }
        self.job_of_tool("lsp").map(Command::LanguageServer)
    }

    fn job_of_tool(self, tool: &str) -> Result<Box<Job>, String> {
        match self.worker_flag.or(self.script.map(|_| "-f` or `-s".into())) {
            Some(flag) => Err(format!("`{tool}` takes no `{flag}`")),
            None => Ok(Box::new(self.job)),
        }
    }

    fn replay(mut self) -> Result<Command, String> {
        let (mut traces, mut output) = (Vec::new(), None);
        while let Some(word) = self.words.pop_front() {
            match word.as_str() {
                "-help" | "--help" | "-h" => return Ok(Command::Help),
                "--output" => output = Some(self.words.pop_front().ok_or("`--output` needs a value")?),
                _ if let Some(path) = word.strip_prefix("--output=") => output = Some(path.into()),
                _ if is_flag(&word) => self.flag(&word)?,
                _ => traces.push(word),
            }
        }
        match (<[_; 1]>::try_from(traces), self.script) {
            (Ok([trace]), None) => Ok(Command::Replay { trace, output, job: Box::new(self.job) }),
            _ => Err("`replay` takes one trace: run `ferrodml replay FILE.lineage`".into()),
        }
    }

    fn flag(&mut self, word: &str) -> Result<(), String> {
        let (flag, attached) = word
            .split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut value =
            || attached.map(String::from).or_else(|| self.words.pop_front()).ok_or(format!("`{flag}` needs a value"));
        match flag {
            "-f" => return value().and_then(|path| self.script(Source::file(path))),
            "-s" => return value().and_then(|text| self.script(Source::text(text))),
            "-config" => self.job.configuration = Some(value()?.into()),
            "-exec" => self.job.set(EngineBuilder::execution, execution_mode(&value()?)?),
            "--spark" => self.job.set(EngineBuilder::spark, value()?),
            "--spark-conf" => {
                let text = value()?;
                let (key, value) = text.split_once('=').ok_or(format!("`{flag}` takes KEY=VALUE, not `{text}`"))?;
                self.job.set(|builder, (key, value)| builder.spark_conf(key, value), (key, value))
            }
            "-seed" | "--seed" => self.job.seed = Some(number(flag, &value()?, "a whole number", |_| true)?),
            "--threads" => self.job.set(EngineBuilder::threads, threads(flag, &value()?)?),
            "--opt-level" => self.job.set(EngineBuilder::optimization, optimization(flag, &value()?)?),
            "--disable" => value()?.split(',').for_each(|pass| self.job.set(EngineBuilder::disable_pass, pass)),
            "--memory" => self.job.set(EngineBuilder::memory, size(flag, &value()?)?.try_into().unwrap_or(usize::MAX)),
            "--gpu" | "-gpu" => {
                let next = self.words.pop_front_if(|word| attached.is_none() && word.eq_ignore_ascii_case("force"));
                self.job.set(EngineBuilder::gpu, gpu_usage(attached.or(next.as_deref()))?);
            }
            "--gpu-memory" => {
                self.job.set(EngineBuilder::gpu_memory, size(flag, &value()?)?.try_into().unwrap_or(usize::MAX))
            }
            "--temp-dir" => self.job.set(EngineBuilder::temp_dir, value()?),
            "--cache" => self.job.set(EngineBuilder::cache, value()?),
            "--cache-size" => self.job.set(EngineBuilder::cache_size, size(flag, &value()?)?),
            "--keys" => self.job.set(EngineBuilder::keys, value()?),
            "--allow-extremes" if attached.is_none() => self.worker_flag(flag, "")?,
            "--listen" | "--root" | "--privacy" | "--min-rows" | "--max-connections" | "--log" => {
                return value().and_then(|value| self.worker_flag(flag, &value));
            }
            "-ooc" | "-noFedRuntimeConversion" => {}
            "--library" => self.job.set(EngineBuilder::library, value()?),
            "--explain" => self.job.explain = Some(explain_form(attached)?),
            "--stats" if attached.is_some() => {
                self.job.statistics = Some(number(flag, &value()?, "a number of rows", |_| true)?)
            }
            "--stats" | "-mem" => self.job.statistics = self.job.statistics.or(Some(DEFAULT_STATISTICS_ROWS)),
            "-debug" => self.job.whole_stack = true,
            _ => return self.flag_with_optional_values(flag),
        }
        Ok(())
    }

    fn worker_flag(&mut self, flag: &str, value: &str) -> Result<(), String> {
        let WorkerSettings { listen, root, policy, most_connections, log, .. } = &mut self.worker;
        let count =
            |most: usize| number(flag, value, &format!("a number from 1 to {most}"), |own| (1..=most).contains(own));
        match flag {
            "--listen" => *listen = Some(value.into()),
            "--root" => *root = value.into(),
            "--privacy" => policy.unmarked = value.parse().map_err(|error| format!("`{flag}`: {error}"))?,
            "--min-rows" => policy.least_rows = count(Policy::MOST_LEAST_ROWS)?,
            "--max-connections" => *most_connections = count(4096)?,
            "--log" => *log = Some(value.into()),
            _ => policy.allows_extremes = true,
        }
        self.worker_flag.get_or_insert(flag.into());
        Ok(())
    }

    fn flag_with_optional_values(&mut self, flag: &str) -> Result<(), String> {
        match flag {
            "-args" => {
                while let Some(word) = self.words.pop_front_if(|word| !is_flag(word)) {
                    self.positional += 1;
                    self.job.arguments.push((self.positional.to_string(), Value::from_argument(&word)));
                }
            }
            "-nvargs" => {
                while let Some(word) = self.words.pop_front_if(|word| !is_flag(word)) {
                    self.named_argument(&word)?;
                }
            }
            "-explain" => {
                let has_script = self.script.is_some();
                let level = self.words.pop_front_if(|word| {
                    !is_flag(word) && !word.contains('=') && (has_script || is_explain_level(word))
                });
                if let Some(level) = level.filter(|level| !is_explain_level(level)) {
                    return Err(format!(
                        "`-explain` has no level `{level}`: its levels are {}",
                        EXPLAIN_LEVELS.join(", ")
                    ));
                }
                self.job.explain = Some(Explain::Text);
            }
            "-lineage" => self.lineage()?,
            "-federatedCompilation" => {
                let is_pair =
                    |word: &mut String| word.split_once('=').is_some_and(|(line, _)| line.parse::<usize>().is_ok());
                while self.words.pop_front_if(is_pair).is_some() {}
            }
            "-stats" | "-oocStats" | "-fedStats" => {
                let rows = self.words.pop_front_if(|word| word.parse::<usize>().is_ok());
                self.job.statistics = Some(rows.and_then(|rows| rows.parse().ok()).unwrap_or(DEFAULT_STATISTICS_ROWS));
            }
            _ => return Err(unknown_flag(flag)),
        }
        Ok(())
    }

    fn lineage(&mut self) -> Result<(), String> {
        let is_mode = |word: &str| LINEAGE_MODES.split(", ").any(|mode| mode.eq_ignore_ascii_case(word));
        let has_script = self.script.is_some();
        while let Some(word) =
            self.words.pop_front_if(|word| !is_flag(word) && !word.contains('=') && (has_script || is_mode(word)))
        {
            if !is_mode(&word) {
                return Err(format!("`-lineage` has no mode `{word}`: its modes are {LINEAGE_MODES}"));
            }
            if matches!(&*word.to_lowercase(), "estimate" | "debugger") {
                super::tell(&format!("warning: `-lineage {word}` traces, but ferrodml does not make that report"));
            }
        }
        self.job.set(EngineBuilder::lineage, true);
        Ok(())
    }

    fn script(&mut self, script: Source) -> Result<(), String> {
        self.script.replace(script).map_or(Ok(()), |_| Err("more than one script is given".into()))
    }

    fn named_argument(&mut self, word: &str) -> Result<(), String> {
        let (name, value) = name_and_value(word)
            .ok_or(format!("`{word}` is not NAME=VALUE; values for $1, $2, ... come after `-args`"))?;
        self.job.arguments.push((name.into(), Value::from_argument(value)));
        Ok(())
    }
}

/// `-2` and `-Infinity` are values.
fn is_flag(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|rest| rest.starts_with(|next: char| next == '-' || next.is_ascii_lowercase()))
}

/// Splits `name=value`. The value may hold further `=`.
fn name_and_value(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

fn is_explain_level(word: &str) -> bool {
    EXPLAIN_LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word))
}

fn number<T: FromStr>(flag: &str, text: &str, expected: &str, is_allowed: impl Fn(&T) -> bool) -> Result<T, String> {
    text.parse().ok().filter(is_allowed).ok_or(format!("`{flag}` takes {expected}, not `{text}`"))
}

fn size(flag: &str, text: &str) -> Result<u64, String> {
    crate::parse_size(text).ok_or(format!("`{flag}` takes a size such as 256M or 8G, not `{text}`"))
}

fn threads(flag: &str, text: &str) -> Result<usize, String> {
    let most = EngineBuilder::MOST_THREADS;
    number(flag, text, &format!("a number from 1 to {most}"), |count| (1..=most).contains(count))
}

fn optimization(flag: &str, text: &str) -> Result<Optimization, String> {
    let level: usize = number(flag, text, "0, 1 or 2", |level| *level <= 2)?;
    Ok([Optimization::None, Optimization::Memory, Optimization::Full][level])
}

fn execution_mode(mode: &str) -> Result<Execution, String> {
    match mode.to_lowercase().as_str() {
        "singlenode" => Ok(Execution::SingleNode),
        "hybrid" => Ok(Execution::Hybrid),
        "spark" => Ok(Execution::Spark),
        _ => Err(format!("`-exec` takes singlenode, hybrid or spark, not `{mode}`")),
    }
}

fn gpu_usage(word: Option<&str>) -> Result<Gpu, String> {
    match word {
        None => Ok(Gpu::Auto),
        Some(word) if word.eq_ignore_ascii_case("force") => Ok(Gpu::Force),
        Some(other) => Err(format!("`--gpu` takes force or no value, not `{other}`")),
    }
}

fn explain_form(form: Option<&str>) -> Result<Explain, String> {
    match form {
        None | Some("text") => Ok(Explain::Text),
        Some("dot") => Ok(Explain::Dot),
        Some("ir") => Ok(Explain::Ir),
        Some(other) => Err(format!("`--explain` takes text, dot or ir, not `{other}`")),
    }
}

fn unknown_flag(flag: &str) -> String {
    let one_dash = flag.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(flag);
    if let Some((_, feature)) = REFUSED.iter().find(|(flags, _)| flags.contains(&one_dash)) {
        return format!("`{flag}` is not supported: ferrodml does not have {feature} yet");
    }
    let known = USAGE.split(|c: char| !(c.is_ascii_alphabetic() || c == '-')).filter(|word| is_flag(word));
    let hint = closest(flag, known).map(|meant| format!(": did you mean `{meant}`?"));
    format!("there is no option `{flag}`{}", hint.unwrap_or_default())
}
