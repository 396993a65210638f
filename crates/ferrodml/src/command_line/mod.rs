//! Reading the command line. SystemDS's flags have one dash and any number of values, which option libraries cannot express.

mod argument;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use ferrodml_compiler::{Level, Options, Pass};
use ferrodml_ops::closest;

use crate::Failure;
use crate::manual::Topic;

pub const USAGE: &str = include_str!("usage.txt");

const MOST_THREADS: usize = 1024;
const DEFAULT_STATISTICS_ROWS: usize = 10;
const EXPLAIN_LEVELS: [&str; 6] =
    ["hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile"];

/// SystemDS's flags for what ferrodml does not have.
const REFUSED: [(&[&str], &str); 6] = [
    (&["-gpu"], "running on a GPU"),
    (&["-lineage"], "lineage tracing and reuse"),
    (&["-ooc", "-oocStats", "-oocLogEvents"], "out-of-core execution"),
    (
        &[
            "-w",
            "-fedStats",
            "-fedMonitoring",
            "-fedMonitoringAddress",
            "-federatedCompilation",
            "-noFedRuntimeConversion",
        ],
        "federated execution",
    ),
    (&["-ngrams"], "the report on sequences of operators"),
    (&["-python"], "the server of SystemDS's Python package"),
];

pub enum Command {
    Help,
    Version,
    Clean,
    Doc(Topic),
    Script(Box<Job>),
}

pub enum Script {
    File(PathBuf),
    Text(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Explain {
    Text,
    Dot,
    Ir,
}

#[derive(Default)]
pub struct Job {
    pub script: Option<Script>,
    pub only_check: bool,
    /// All but the level, which a configuration file may still set.
    pub options: Options,
    pub level: Option<Level>,
    pub threads: Option<usize>,
    pub seed: Option<i64>,
    pub config: Option<PathBuf>,
    pub explain: Option<Explain>,
    /// How many rows each table of the statistics has.
    pub statistics: Option<usize>,
    pub whole_stack: bool,
}

pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Command, Failure> {
    let words = words.map(|word| word.into_string().map_err(|word| format!("{word:?} is not valid UTF-8")));
    words
        .collect::<Result<_, _>>()
        .and_then(|words| Parser { words, job: Job::default(), positional: 0 }.command())
        .map_err(Failure::CommandLine)
}

struct Parser {
    words: VecDeque<String>,
    job: Job,
    /// How many of `$1`, `$2`, ... are set.
    positional: usize,
}

impl Parser {
    fn command(mut self) -> Result<Command, String> {
        while let Some(word) = self.words.pop_front() {
            let is_first = self.job.script.is_none() && !self.job.only_check;
            match word.as_str() {
                "-help" | "--help" | "-h" => return Ok(Command::Help),
                "--version" | "-V" => return Ok(Command::Version),
                "-clean" => return Ok(Command::Clean),
                "doc" if is_first => return self.doc(),
                "check" if is_first => self.job.only_check = true,
                _ if is_flag(&word) => self.flag(&word)?,
                _ if self.job.script.is_none() => self.script(Script::File(word.into()))?,
                _ => self.named_argument(&word)?,
            }
        }
        if self.job.script.is_none() {
            return Err("no script is given: run `ferrodml SCRIPT.dml`".into());
        }
        Ok(Command::Script(Box::new(self.job)))
    }

    fn doc(mut self) -> Result<Command, String> {
        Ok(Command::Doc(match self.words.make_contiguous() {
            [] => Topic::Index,
            [all] if all == "--all" => Topic::Everything,
            [name] => Topic::Named(name.clone()),
            _ => return Err("`doc` takes one name".into()),
        }))
    }

    fn flag(&mut self, word: &str) -> Result<(), String> {
        let (flag, attached) = word
            .split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut value =
            || attached.map(String::from).or_else(|| self.words.pop_front()).ok_or(format!("`{flag}` needs a value"));
        match flag {
            "-f" => return value().and_then(|path| self.script(Script::File(path.into()))),
            "-s" => return value().and_then(|text| self.script(Script::Text(text))),
            "-config" => self.job.config = Some(value()?.into()),
            "-exec" => execution_mode(&value()?)?,
            "-seed" | "--seed" => self.job.seed = Some(number(flag, &value()?, "a whole number", |_| true)?),
            "--threads" => {
                let expected = format!("a number from 1 to {MOST_THREADS}");
                self.job.threads =
                    Some(number(flag, &value()?, &expected, |count| (1..=MOST_THREADS).contains(count))?);
            }
            "--opt-level" => {
                let level: usize = number(flag, &value()?, "0, 1 or 2", |level| *level <= 2)?;
                self.job.level = Some([Level::Plain, Level::Memory, Level::Full][level]);
            }
            "--disable" => {
                self.job.options.disabled.extend(value()?.split(',').map(pass_named).collect::<Result<Vec<_>, _>>()?)
            }
            "--library" => self.job.options.library = Some(library_folder(value()?.into())?),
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

    fn flag_with_optional_values(&mut self, flag: &str) -> Result<(), String> {
        match flag {
            "-args" => {
                while let Some(word) = self.words.pop_front_if(|word| !is_flag(word)) {
                    self.positional += 1;
                    self.job.options.arguments.insert(self.positional.to_string().into(), argument::value_of(&word));
                }
            }
            "-nvargs" => {
                while let Some(word) = self.words.pop_front_if(|word| !is_flag(word)) {
                    self.named_argument(&word)?;
                }
            }
            "-explain" => {
                let has_script = self.job.script.is_some();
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
            "-stats" => {
                let rows = self.words.pop_front_if(|word| word.parse::<usize>().is_ok());
                self.job.statistics = Some(rows.and_then(|rows| rows.parse().ok()).unwrap_or(DEFAULT_STATISTICS_ROWS));
            }
            _ => return Err(unknown_flag(flag)),
        }
        Ok(())
    }

    fn script(&mut self, script: Script) -> Result<(), String> {
        self.job.script.replace(script).map_or(Ok(()), |_| Err("more than one script is given".into()))
    }

    fn named_argument(&mut self, word: &str) -> Result<(), String> {
        let (name, value) = argument::named(word)
            .ok_or(format!("`{word}` is not NAME=VALUE; values for $1, $2, ... come after `-args`"))?;
        self.job.options.arguments.insert(name.into(), argument::value_of(value));
        Ok(())
    }
}

/// `-2` and `-Infinity` are values.
fn is_flag(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|rest| rest.starts_with(|next: char| next == '-' || next.is_ascii_lowercase()))
}

fn is_explain_level(word: &str) -> bool {
    EXPLAIN_LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word))
}

fn number<T: FromStr>(flag: &str, text: &str, expected: &str, is_allowed: impl Fn(&T) -> bool) -> Result<T, String> {
    text.parse().ok().filter(is_allowed).ok_or(format!("`{flag}` takes {expected}, not `{text}`"))
}

fn execution_mode(mode: &str) -> Result<(), String> {
    match mode.to_lowercase().as_str() {
        "singlenode" | "hybrid" => Ok(()),
        "spark" => Err("`-exec spark` is not supported: ferrodml does not run on Spark yet".into()),
        _ => Err(format!("`-exec` takes singlenode, hybrid or spark, not `{mode}`")),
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

fn pass_named(name: &str) -> Result<Pass, String> {
    Pass::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| {
        let passes: Vec<_> = Pass::ALL.iter().map(|pass| format!("  {:16} {}", pass.name(), pass.purpose())).collect();
        format!("there is no pass `{name}`. The passes are:\n{}", passes.join("\n"))
    })
}

fn library_folder(folder: PathBuf) -> Result<PathBuf, String> {
    if folder.join("builtin").is_dir() || folder.join("nn").is_dir() {
        return Ok(folder);
    }
    Err(format!(
        "`--library` needs the `scripts` folder of SystemDS, but {} holds neither `builtin` nor `nn`",
        folder.display()
    ))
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
