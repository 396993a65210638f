//! A real cluster, by messages to `Driver.java`. Numbers are big-endian, and bytes follow their length.
//!
//! A question has a ticket, which its answer repeats, so several jobs can run at once.

use std::collections::HashMap;
use std::io::{self, ErrorKind::*, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::interrupt;

use super::launch::{Process, unprepared};
use super::{Capacity, Cluster, Definition, Id, Input, Outcome, Watch};
use crate::files::Hadoop;
use crate::parcel::from_bytes;
use crate::{Settings, lock};

/// How often a waiting driver looks whether its run was cancelled.
const POLL: Duration = Duration::from_millis(100);
/// What the JVM may take to start, beside the time that it waits for executors.
const START_ALLOWANCE: Duration = Duration::from_secs(30);
const SEE_LOG: &str = "`--spark-conf spark.ferrodml.log=FILE` keeps the log of Spark's driver";

#[derive(Clone, Copy)]
enum Kind {
    Send,
    Define,
    Forget,
    Run,
    Files,
    Cancel,
}

/// The ticket of what the JVM says unasked: how its start went, or why it ends.
const UNASKED: u64 = 0;

pub struct Jvm {
    process: Process,
    writing: Mutex<()>,
    last_ticket: AtomicU64,
    inbox: Mutex<Inbox>,
    delivered: Condvar,
    capacity: Mutex<Capacity>,
    /// Why the JVM is gone.
    end: OnceLock<Error>,
}

/// One of the threads that wait reads for all.
#[derive(Default)]
struct Inbox {
    answers: HashMap<u64, Answer>,
    has_reader: bool,
}

/// The parts of an answer, or the failure that it reports.
type Answer = Result<Vec<Vec<u8>>>;

impl Jvm {
    pub fn start(settings: &Settings, temporary: &Path, watch: Watch) -> Result<Self> {
        let process = Process::start(settings, temporary)?;
        process.socket.set_read_timeout(Some(POLL)).map_err(unprepared)?;
        let (patience, start) = (settings.timeout + START_ALLOWANCE, Instant::now());
        let mut is_patient =
            || if watch().is_ok() && start.elapsed() < patience { Ok(()) } else { Err(TimedOut.into()) };
        let answer = receive(&process, &mut is_patient).map(|(_, answer)| answer).unwrap_or_else(|cause| {
            Err(match cause.kind() {
                TimedOut => error!(Cluster, "the cluster has not answered in {} seconds", patience.as_secs()),
                _ => error!(Cluster, "{}", process.last_words()),
            })
        });
        watch()?;
        let parts = answer.map_err(|error| {
            let master = settings.master.as_ref().map(|master| format!(" on {master}")).unwrap_or_default();
            error.within(format_args!("cannot start Spark{master}")).with_help(SEE_LOG)
        })?;
        let [cores, executor_cores, executor_bytes, driver_bytes] = numbers(&parts[0]).map(|number| number.max(1));
        let capacity = Capacity { cores, executor_cores, executor_bytes, driver_bytes };
        Ok(Self {
            process,
            writing: Mutex::default(),
            last_ticket: UNASKED.into(),
            inbox: Mutex::default(),
            delivered: Condvar::new(),
            capacity: capacity.into(),
            end: OnceLock::new(),
        })
    }

    fn check_alive(&self) -> Result<()> {
        self.end.get().cloned().map_or(Ok(()), Err)
    }

    fn ended(&self) -> Error {
        let ended = || error!(Cluster, "Spark's driver has ended: {}", self.process.last_words()).with_help(SEE_LOG);
        self.end.get_or_init(ended).clone()
    }

    fn tell(&self, message: &Message, tail: &[u8]) -> Result<()> {
        let _alone = lock(&self.writing);
        self.check_alive()?;
        message.write(&self.process, tail).map_err(|_| self.ended())
    }

    /// A cancelled job is waited for, so that no answer is left over.
    fn ask(&self, kind: Kind, fill: impl FnOnce(&mut Message) -> &mut Message, watch: Watch) -> Answer {
        let ticket = self.last_ticket.fetch_add(1, Relaxed) + 1;
        self.tell(fill(Message::new(kind).id(ticket)), &[])?;
        let idle = || watch().or_else(|_| self.tell(Message::new(Kind::Cancel).id(ticket), &[]));
        loop {
            let mut inbox = lock(&self.inbox);
            if let Some(answer) = inbox.answers.remove(&ticket) {
                drop(inbox);
                return watch().and(answer);
            }
            self.check_alive()?;
            if std::mem::replace(&mut inbox.has_reader, true) {
                drop(self.delivered.wait_timeout(inbox, POLL));
                idle()?;
                continue;
            }
            drop(inbox);
            let received = receive(&self.process, &mut || idle().map_err(io::Error::other));
            let mut inbox = lock(&self.inbox);
            match received {
                Ok((UNASKED, Err(last_words))) => _ = self.end.set(last_words),
                Ok((ticket, answer)) => _ = inbox.answers.insert(ticket, answer),
                Err(_) => _ = self.ended(),
            }
            inbox.has_reader = false;
            self.delivered.notify_all();
        }
    }
}

impl Cluster for Jvm {
    fn capacity(&self) -> Capacity {
        *lock(&self.capacity)
    }

    fn send(&self, id: Id, parcel: Vec<u8>) -> Result<()> {
        self.tell(Message::new(Kind::Send).id(id).int(parcel.len()), &parcel)
    }

    fn define(&self, id: Id, stage: Definition) -> Result<()> {
        let mut message = Message::new(Kind::Define);
        message.id(id).int(stage.partitions).int(stage.keeping as usize).bytes(&stage.program).int(stage.inputs.len());
        for input in &stage.inputs {
            match input {
                Input::Blocks(parent, ranges) => {
                    message.int(0).id(*parent).int(2 * ranges.len());
                    ranges.iter().for_each(|range| _ = message.int(range.start).int(range.end));
                }
                Input::Shuffled(parent) => _ = message.int(1).id(*parent).int(0),
                Input::Sent(ids) => {
                    message.int(2).int(ids.len());
                    ids.iter().for_each(|&id| _ = message.id(id));
                }
            }
        }
        self.tell(&message, &[])
    }

    fn forget(&self, id: Id) -> Result<()> {
        self.tell(Message::new(Kind::Forget).id(id), &[])
    }

    fn run(&self, id: Id, partitions: Range<usize>, watch: Watch) -> Result<Outcome> {
        // A matrix is also collected where no run is at hand to watch, but its thread still knows.
        let watch = &|| watch().and_then(|()| interrupt::cancellable(interrupt::poll));
        let mut results =
            self.ask(Kind::Run, |message| message.id(id).int(partitions.start).int(partitions.end), watch)?;
        let [moved, cores, executor_cores] = numbers(&results.remove(0));
        let mut capacity = lock(&self.capacity);
        (capacity.cores, capacity.executor_cores) = (cores.max(1), executor_cores.max(1));
        Ok(Outcome { results, moved })
    }

    fn is_alive(&self) -> bool {
        self.end.get().is_none()
    }
}

impl Hadoop for Jvm {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.ask(Kind::Files, |message| message.bytes(&request), &|| Ok(()))?.remove(0))
    }
}

struct Message(Vec<u8>);

impl Message {
    fn new(kind: Kind) -> Self {
        Self((kind as u32).to_be_bytes().into())
    }

    fn int(&mut self, int: usize) -> &mut Self {
        self.0.extend((int as u32).to_be_bytes());
        self
    }

    fn id(&mut self, id: Id) -> &mut Self {
        self.0.extend(id.to_be_bytes());
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.int(bytes.len()).0.extend_from_slice(bytes);
        self
    }

    fn write(&self, process: &Process, tail: &[u8]) -> io::Result<()> {
        let (mut socket, len) = (&process.socket, (self.0.len() + tail.len()) as u32);
        socket.write_all(&[&len.to_be_bytes(), &self.0[..]].concat())?;
        socket.write_all(tail)
    }
}

fn numbers<const N: usize>(bytes: &[u8]) -> [usize; N] {
    std::array::from_fn(|index| u64::from_be_bytes(bytes.as_chunks().0[index]) as usize)
}

/// An answer with its ticket. It calls `idle` while nothing comes, and gives up if that fails.
fn receive(process: &Process, idle: &mut dyn FnMut() -> io::Result<()>) -> io::Result<(u64, Answer)> {
    let mut reader = Patient { process, idle };
    let ticket = (reader.int()? as u64) << 32 | reader.int()? as u64;
    let (status, count) = (reader.int()?, reader.int()?);
    let parts = (0..count).map(|_| reader.part()).collect::<io::Result<Vec<_>>>()?;
    let answer = match status {
        0 => Ok(parts),
        1 => from_bytes(&parts[0]).and_then(Err),
        _ => {
            let text = String::from_utf8_lossy(&parts[0]);
            Err(error!(Cluster, "Spark says: {}", text.lines().next().unwrap_or_default()).with_help(SEE_LOG))
        }
    };
    Ok((ticket, answer))
}

struct Patient<'a> {
    process: &'a Process,
    idle: &'a mut dyn FnMut() -> io::Result<()>,
}

impl Patient<'_> {
    fn int(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    }

    fn part(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.int()?];
        self.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match (&self.process.socket).read(buffer) {
                Err(cause) if cause.kind() == WouldBlock => (self.idle)()?,
                outcome => return outcome,
            }
        }
    }
}
