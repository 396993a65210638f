//! A real cluster, by messages to `Driver.java`. Numbers are big-endian, and bytes follow their length.

use std::io::{self, ErrorKind::*, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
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
}

pub struct Jvm {
    process: Mutex<Process>,
    capacity: Mutex<Capacity>,
    /// Why the JVM is gone.
    end: OnceLock<Error>,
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
        let answer = receive(&process, &mut is_patient).unwrap_or_else(|cause| {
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
        Ok(Self { process: process.into(), capacity: capacity.into(), end: OnceLock::new() })
    }

    fn talk<T>(&self, talk: impl FnOnce(&Process) -> io::Result<T>) -> Result<T> {
        let process = lock(&self.process);
        if let Some(end) = self.end.get() {
            return Err(end.clone());
        }
        let ended = || error!(Cluster, "Spark's driver has ended: {}", process.last_words()).with_help(SEE_LOG);
        talk(&process).map_err(|_| self.end.get_or_init(ended).clone())
    }

    fn tell(&self, message: &Message, tail: &[u8]) -> Result<()> {
        self.talk(|process| message.write(process, tail))
    }

    /// A cancelled job is waited for, so that the next answer is that of the next question.
    fn ask(&self, message: &Message, watch: Watch) -> Answer {
        let answer = self.talk(|process| {
            message.write(process, &[])?;
            receive(process, &mut || if watch().is_ok() { Ok(()) } else { Message::CANCEL.write(process, &[]) })
        });
        watch().and(answer?)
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
        let mut results = self.ask(Message::new(Kind::Run).id(id).int(partitions.start).int(partitions.end), watch)?;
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
        Ok(self.ask(Message::new(Kind::Files).bytes(&request), &|| Ok(()))?.remove(0))
    }
}

struct Message(Vec<u8>);

impl Message {
    const CANCEL: Self = Self(Vec::new());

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

/// Calls `idle` while nothing comes, and gives up if that fails.
fn receive(process: &Process, idle: &mut dyn FnMut() -> io::Result<()>) -> io::Result<Answer> {
    let mut reader = Patient { process, idle };
    let (status, count) = (reader.int()?, reader.int()?);
    let parts = (0..count).map(|_| reader.part()).collect::<io::Result<Vec<_>>>()?;
    Ok(match status {
        0 => Ok(parts),
        1 => from_bytes(&parts[0]).and_then(Err),
        _ => {
            let text = String::from_utf8_lossy(&parts[0]);
            Err(error!(Cluster, "Spark says: {}", text.lines().next().unwrap_or_default()).with_help(SEE_LOG))
        }
    })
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
