//! The commands of `docs/federated.md` print what it shows.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use regex::Regex;

use super::Site;
use crate::command::{Ended, command, repository};

/// Runs the page. Each host has a folder and keys of its own, and its name and ports stand for free ones on loopback.
struct Reader {
    folder: tempfile::TempDir,
    /// From the page's addresses and keys to the real ones.
    words: HashMap<String, String>,
    workers: Vec<Site>,
}

impl Reader {
    fn real(&self, text: &str) -> String {
        self.words.iter().fold(text.into(), |text, (shown, real)| text.replace(shown, real))
    }

    /// Gives all that the command says.
    fn run(&mut self, host: &str, line: &str, shown: &str) -> String {
        let (home, words) = (self.folder.path().join(host), shlex::split(&self.real(line)).unwrap());
        let mut process = command();
        process
            .current_dir(self.folder.path())
            .envs(["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"].map(|name| (name, &home)));
        let said = if words[1] == "worker" {
            let flags = words[3..].iter().filter(|word| *word != "&").map(|word| word.replace("0.0.0.0", "127.0.0.1"));
            let mut process = process.args(["worker", "0"]).args(flags).stderr(Stdio::piped()).spawn().unwrap();
            let lines: Vec<_> =
                BufReader::new(process.stderr.as_mut().unwrap()).lines().take(6).map(Result::unwrap).collect();
            let address = lines[0].rsplit(' ').next().unwrap().to_owned();
            let name = if host.is_empty() { "localhost".into() } else { format!("{host}.example") };
            self.words.insert(format!("{name}:{}", words[2]), address.clone());
            self.workers.push(Site { process, address, key: String::new() });
            lines.join("\n")
        } else {
            let ended = Ended::from(process.args(&words[1..]).output().unwrap());
            assert_eq!(ended.status, Some(shown.starts_with("error").into()), "{line}: {}", ended.stderr);
            ended.stdout + &ended.stderr
        };
        let key = Regex::new("MCow[A-Za-z0-9+/]+(\\.\\.\\.)?").unwrap();
        if let Some((shown, real)) = key.find(shown).zip(key.find(&said)) {
            self.words.insert(shown.as_str().into(), real.as_str().into());
        }
        said
    }
}

#[test]
fn its_commands_work() {
    let page = std::fs::read_to_string(repository().join("docs/federated.md")).unwrap();
    let mut reader = Reader { folder: tempfile::tempdir().unwrap(), words: HashMap::new(), workers: Vec::new() };
    let prompts = Regex::new(r"(?m)^(\w*)\$ (.*)\n").unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        if let Some((name, script)) = block.strip_prefix("r\n# ").and_then(|rest| rest.split_once('\n')) {
            std::fs::write(reader.folder.path().join(name), script).unwrap();
        }
        let Some(session) = block.strip_prefix("console\n") else { continue };
        for (prompt, shown) in prompts.captures_iter(session).zip(prompts.split(session).skip(1)) {
            let said = reader.run(&prompt[1], &prompt[2], shown);
            for line in reader.real(shown).lines().map(str::trim).filter(|line| *line != "...") {
                assert!(said.contains(line), "`{}` does not say {line:?}:\n{said}", &prompt[2]);
            }
        }
    }
    assert_eq!(reader.workers.len(), 4);
}
