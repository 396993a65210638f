//! One coordinator's requests, from their bytes to those of the replies.

use std::path::Path;
use std::time::Instant;

use ferrodml_error::{Error, ErrorKind, Result, bail, error};
use ferrodml_io::{Context, Data, DataType, Overflow, Privacy, Served};
use ferrodml_kernels::{Bytes, Shape, Share, interrupt};
use ferrodml_ops::{Host, Opener, Sandbox, Store, Value};

use super::WorkerSettings;
use super::actions::{Outcome, Step};
use super::log::Log;
use super::privacy::{Guard, Mark};
use super::tables::{Files, Shelf, Table};
use crate::protocol::{self, Action, Answer, Command, Reply, Request, Tables};

/// Of a request without its matrices and frames. In memory it takes many times as much.
const LONGEST_HEAD: usize = 1 << 20;

pub struct Session<'a> {
    store: &'a Store,
    settings: &'a WorkerSettings,
    log: &'a Log,
    coordinator: &'a str,
    guard: Guard,
    shelf: Shelf<'a>,
    host: Sandbox,
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Store, settings: &'a WorkerSettings, log: &'a Log, coordinator: &'a str) -> Self {
        let (guard, host) = (Guard::new(settings.policy), Sandbox::new(store.pool().clone()));
        Self { store, settings, log, coordinator, guard, shelf: Shelf::new(store), host }
    }

    pub fn reply(&mut self, request: &[u8]) -> Vec<u8> {
        let (start, age) = (Instant::now(), self.shelf.age());
        self.host.take_warnings();
        self.answer(request, start).unwrap_or_else(|error| {
            self.shelf.free_since(age);
            super::failure(error)
        })
    }

    fn answer(&mut self, request: &[u8], start: Instant) -> Result<Vec<u8>> {
        let (Request { freed, commands }, tables) = protocol::decode_head(request, LONGEST_HEAD)?;
        freed.into_iter().for_each(|id| self.shelf.free(id));
        let (pool, mut sent) = (self.store.pool(), Tables::default());
        let (tables, mut answers, mut rooms) = (protocol::decode_tables(pool, tables)?, Vec::new(), Vec::new());
        for command in commands {
            interrupt::poll();
            let own = self.obey(command.map_tables(|position| tables.get(position))?)?;
            // The reply is a copy.
            rooms.push(pool.reserve_exactly(own.iter().map(bytes_of).sum())?);
            let attached = own.into_iter().map(|answer| answer.map_tables(|table| Ok(sent.attach(table))));
            answers.push(attached.collect::<Result<_>>()?);
        }
        let (warnings, seconds) = (self.host.take_warnings(), start.elapsed().as_secs_f64());
        protocol::encode(&Reply { answers: Ok(answers), warnings, seconds }, &sent)
    }

    fn obey(&mut self, Command { action, operands }: Command) -> Result<Vec<Answer>> {
        if let Action::Read { path, data_type, shape } = &action {
            let table =
                self.read(path, *data_type, *shape).map_err(|error| error.within(format_args!("cannot read {path}")));
            let table = table.inspect_err(|error| _ = self.note(format_args!("failed: {error}")))?;
            return Ok(vec![Answer::Kept(self.shelf.keep(table)?)]);
        }
        let mut opener = Opener::new(self.store.pool());
        let operands = self.shelf.open(operands, &mut opener)?;
        let privacy = operands.marks.iter().flatten().map(|mark| mark.privacy).max().unwrap_or_default();
        let (files, rows) = (operands.files.clone(), operands.rows());
        let step = Step::checked(self.store.pool(), action, &operands)?;
        let what = format!("{step} of {rows} rows from {} ({privacy})", listed(&files));
        // A warning is about the cells.
        let silent = Sandbox::new(self.store.pool().clone());
        let host = if privacy == Privacy::Public { &self.host } else { &silent };
        let outcomes = step.run(host, &self.guard, operands).map_err(|error| match error.kind() {
            ErrorKind::Privacy => {
                _ = self.note(format_args!("was refused {what}: {error}"));
                let verb = if files.len() == 1 { "is" } else { "are" };
                error.within(format_args!("{} {verb} {privacy}", listed(&files)))
            }
            _ if privacy == Privacy::Public => error,
            _ => self.hidden(&what, error),
        })?;
        let mut answer = |outcome| match outcome {
            Outcome::Stays(value, mark) => {
                self.shelf.keep(Table { value, mark, files: files.clone() }).map(Answer::Kept)
            }
            Outcome::Leaves(answer) => {
                let size = Bytes(bytes_of(&answer));
                self.log.write(self.coordinator, format_args!("was sent {size}: {what}")).map(|()| answer)
            }
        };
        let answers: Result<_> = outcomes.into_iter().map(&mut answer).collect();
        answers.map_err(|error| if privacy == Privacy::Public { error } else { self.hidden(&what, error) })
    }

    fn read(&self, path: &str, data_type: DataType, range: Shape) -> Result<Table> {
        let served = Served::open(&self.settings.root, Path::new(path))?;
        let (pool, privacy) = (self.store.pool(), served.privacy.unwrap_or(self.settings.policy.unmarked));
        let warn = |message: &str| match privacy {
            Privacy::Public => self.host.warn(message),
            _ => _ = self.note(format_args!("was not told: {message}")),
        };
        let overflow = Overflow { scratch: self.store.scratch(), kept_bytes: Share::RESIDENT.of(pool.budget()) };
        let check_cancelled = &|| interrupt::cancellable(interrupt::poll);
        let context = Context { warn: &warn, check_cancelled, overflow: Some(overflow), ..Context::new(pool) };
        if !matches!(data_type, DataType::Matrix | DataType::Frame) {
            bail!(Type, "a shard is a matrix or a frame");
        }
        let value = match served.read(data_type, context) {
            Ok(Data::Matrix(matrix)) => Value::Matrix(matrix),
            Ok(Data::Frame(frame)) => Value::Frame(frame),
            Ok(Data::DiskFrame(frame)) => self.store.hold_disk_frame(frame),
            Ok(Data::DiskMatrix(matrix)) => self.store.hold_on_disk(std::sync::Arc::unwrap_or_clone(matrix)),
            Ok(_) => unreachable!("a matrix or frame was asked for"),
            Err(error) if privacy == Privacy::Public => return Err(error),
            Err(error) => return Err(self.hidden(&format!("reading {path:?} as a {data_type}"), error)),
        };
        if value.shape() != Some(range) {
            return Err(error!(Shape, "it holds {}, but its range is {range}", value.describe())
                .with_help("a range starts at 0 and excludes its end, so its size is the end less the start"));
        }
        self.note(format_args!("opened {path:?}, {} ({privacy})", value.describe()))?;
        let mark = (privacy != Privacy::Public).then(|| Mark::of_file(pool, privacy, &value)).transpose()?;
        Ok(Table { value, mark, files: Files::from([path.into()]) })
    }

    /// An error about private data may quote a cell, so only the log has it.
    fn hidden(&self, what: &str, error: Error) -> Error {
        _ = self.note(format_args!("failed in {what}: {error}"));
        let cause = match error.kind() {
            ErrorKind::Memory => "the worker lacks memory",
            ErrorKind::File => "the file is damaged, or is not as its .mtd file says",
            ErrorKind::Index => "an index or a group is out of range",
            _ => "a value or a shape does not suit the operator",
        };
        Error::new(error.kind(), format!("{what} has failed: {cause}"))
            .with_help("the whole message may quote private data, so only the worker's log has it")
    }

    fn note(&self, event: std::fmt::Arguments) -> Result<()> {
        self.log.write(self.coordinator, event)
    }
}

fn listed(files: &Files) -> String {
    let names: Vec<_> = files.iter().map(|path| format!("{path:?}")).collect();
    if names.is_empty() { "the coordinator".into() } else { names.join(" and ") }
}

fn bytes_of(answer: &Answer) -> usize {
    match answer {
        Answer::Cells(table) => table.bytes(),
        Answer::Kept(_) => size_of::<Answer>(),
        Answer::Summary(summary) => encoded_bytes(summary),
        Answer::Groups(summary) => encoded_bytes(summary),
        Answer::Findings(findings) => encoded_bytes(findings),
    }
}

fn encoded_bytes(plain: &impl serde::Serialize) -> usize {
    postcard::serialize_with_flavor(plain, postcard::ser_flavors::Size::default()).unwrap_or(0)
}
