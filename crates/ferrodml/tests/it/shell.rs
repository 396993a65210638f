//! `ferrodml repl`, through a pipe and on a terminal.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::command::{Ended, command, repository};

fn piped(input: &str, args: &[&str]) -> Ended {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    command().arg("repl").args(args).stdin(file.reopen().unwrap()).output().unwrap().into()
}

#[test]
fn piped_entries_span_lines_and_go_on_after_an_error() {
    let input = "x = 1 +\n  2\nif (x > 5) {\n  print('large')\n}\n# Otherwise:\n\nelse\n  print('small')\nelsewhere = 4
        stop('first')\nf = function() {\n  y = * 2\n  print('never')\n}\nif (TRUE) x = 7\n:vars\nx * (";
    let ended = piped(input, &[]);
    ended.assert_says(1, &["<input from line 11>:1", "first", "y = * 2", "x * ("]);
    assert_eq!(ended.stdout, "small\nelsewhere  the int 4\nx          the int 7\n");
}

#[test]
fn the_shell_takes_a_first_script_and_the_options_of_a_run() {
    let args = ["k=3", "-s", "a = $k", "--seed", "1", "--threads", "1", "--stats"];
    let run = || piped("a + $k\nsum(rand(rows=2, cols=2))\n:quit\nprint('never')", &args);
    let ended = run();
    ended.assert_says(0, &["Statistics"]);
    assert!(ended.stdout.starts_with("6\n") && ended.stdout.lines().count() == 2 && ended.stdout == run().stdout);
    assert!(piped(":doc lm", &[]).printed().contains("icpt"));
    assert_eq!(piped("quit = 2\nquit\nexit()\nprint('never')", &[]).printed(), "2");
    piped(":nope", &[]).assert_says(1, &["`:help`"]);
}

#[test]
fn the_session_in_the_manual_is_what_the_shell_shows() {
    let page = std::fs::read_to_string(repository().join("docs/command-line.md")).unwrap();
    let lines = page.lines().skip_while(|line| !line.starts_with("dml> ")).take_while(|&line| line != "```");
    let (typed, shown): (Vec<_>, Vec<_>) =
        lines.partition(|line| line.starts_with("dml> ") || line.starts_with("...  "));
    let input: Vec<_> = typed.iter().map(|line| &line[5..]).collect();
    assert_eq!(piped(&input.join("\n"), &[]).printed(), shown.join("\n"));
}

/// The shell on a pseudo-terminal, which util-linux's `script` provides.
struct Terminal {
    child: Child,
    output: Receiver<u8>,
}

impl Terminal {
    fn open(state: &Path) -> Self {
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", "exec \"$FERRODML\" repl", "/dev/null"]);
        script.env("FERRODML", env!("CARGO_BIN_EXE_ferrodml")).env("XDG_STATE_HOME", state);
        script.envs([("TERM", "xterm"), ("SHELL", "/bin/sh")]);
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, output)) = (std::io::BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || stdout.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte)));
        let mut terminal = Self { child, output };
        terminal.press("", &["dml> "]);
        terminal
    }

    /// Types `keys`, and waits for each of `answers` in turn.
    #[track_caller]
    fn press(&mut self, keys: &str, answers: &[&str]) {
        self.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        let mut seen = Vec::new();
        for answer in answers {
            while !seen.ends_with(answer.as_bytes()) {
                let byte = self.output.recv_timeout(Duration::from_secs(60));
                seen.push(byte.unwrap_or_else(|_| panic!("no {answer:?} in {:?}", String::from_utf8_lossy(&seen))));
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs the `script` of util-linux")]
fn a_terminal_has_completion_interruption_and_history() {
    let state = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::open(state.path());
    terminal.press("quantity = 40 +\r", &["...  "]);
    terminal.press("2\r", &["\n", "dml> "]);
    terminal.press("print(6 * 111); while (quantity > 0) quantity = quantity %% 5 + 1\r", &["666"]);
    terminal.press("\x03", &["interrupted", "dml> "]);
    terminal.press("if (TRUE) {\r", &["...  "]);
    terminal.press("\x03", &["dml> "]);
    terminal.press("quantit\t * 100\r", &["4200", "dml> "]);
    terminal.press("\x04", &[]);
    assert!(terminal.child.wait().unwrap().success());

    let mut later = Terminal::open(state.path());
    later.press("\x1b[A", &["quantity * 100"]);
}
