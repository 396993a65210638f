//! The connection to one site. A thread of its own does the talking, so all sites work at once, and whoever waits for
//! one can be interrupted.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::interrupt;
use ferrodml_kernels::parallel::lock;

use super::Timeouts;
use crate::protocol::{self, HEARTBEAT, IDLE_BEAT, LONGEST_GREETING, Request, TableId, Tables, Terms};
use crate::protocol::{read_body, read_length, write_frame};
use crate::tls::{self, Client, Gate, Socket};
use crate::{Address, Keyring, Peer};

const WAKING_INTERVAL: Duration = Duration::from_millis(20);
const MOST_FREED: usize = 1 << 15;

/// What has passed between an engine and a site.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub requests: usize,
    pub sent: usize,
    pub received: usize,
    pub seconds: f64,
}

pub struct Link {
    pub address: Address,
    pub account: Arc<Mutex<Account>>,
    jobs: Sender<Job>,
    state: Arc<State>,
    greeted: Mutex<Receiver<Result<Terms>>>,
    terms: OnceLock<Result<Terms>>,
    /// A thread does not survive a `fork`.
    process: u32,
    timeouts: Timeouts,
}

/// What the thread shares with the link.
#[derive(Default)]
struct State {
    freed: Mutex<Vec<TableId>>,
    failure: OnceLock<Error>,
}

struct Job {
    request: Vec<u8>,
    longest_reply: usize,
    reply: Sender<Vec<u8>>,
}

/// A request that is under way.
pub struct Pending(Receiver<Vec<u8>>);

impl Link {
    /// It does not wait for the site: [`Self::terms`] does.
    pub fn open(
        address: &Address,
        keyring: &Keyring,
        timeouts: Timeouts,
        account: Arc<Mutex<Account>>,
    ) -> Result<Arc<Self>> {
        let ((jobs, queue), (greet, greeted), state) = (channel(), channel(), Arc::<State>::default());
        let line = Line { address: address.clone(), keyring: keyring.clone(), timeouts, state: state.clone() };
        let talk = move || match line.connect() {
            Ok((stream, terms)) => greet.send(Ok(terms)).map_or((), |()| line.talk(stream, &queue)),
            Err(error) => _ = greet.send(Err(line.state.failure.get_or_init(|| error).clone())),
        };
        std::thread::Builder::new().spawn(talk).map_err(|cause| error!(Limit, "cannot start a thread: {cause}"))?;
        let (address, greeted, terms, process) = (address.clone(), greeted.into(), OnceLock::new(), std::process::id());
        Ok(Arc::new(Self { address, account, jobs, state, greeted, terms, process, timeouts }))
    }

    pub fn terms(&self) -> Result<Terms> {
        // The system may take longer than that to look up a name.
        let limit = self.timeouts.silence.saturating_add(HEARTBEAT);
        let wait = || {
            let terms = wait(&lock(&self.greeted), Instant::now().checked_add(limit));
            terms
                .unwrap_or_else(|| Err(self.state.failure.get_or_init(|| silent(&self.address, self.timeouts)).clone()))
        };
        self.terms.get_or_init(wait).clone()
    }

    pub fn is_alive(&self) -> bool {
        self.process == std::process::id() && self.state.failure.get().is_none()
    }

    /// With the next request, or soon without one.
    pub fn free(&self, id: TableId) {
        lock(&self.state.freed).push(id);
    }

    pub fn take_freed(&self) -> Vec<TableId> {
        self.state.take_freed()
    }

    pub fn send(&self, request: Vec<u8>, longest_reply: usize) -> Result<Pending> {
        if self.process != std::process::id() {
            return Err(error!(
                Site,
                "the connection to the site {} belongs to the parent of this process", self.address
            ));
        }
        let (reply, pending) = channel();
        self.jobs.send(Job { request, longest_reply, reply }).map(|()| Pending(pending)).map_err(|_| self.failure())
    }

    pub fn receive(&self, pending: &Pending) -> Result<Vec<u8>> {
        wait(&pending.0, None).ok_or_else(|| self.failure())
    }

    fn failure(&self) -> Error {
        self.state.failure.get().cloned().unwrap_or_else(|| error!(Site, "the site {} is lost", self.address))
    }
}

/// Nothing if the sender has gone, or after the deadline.
fn wait<T>(receiver: &Receiver<T>, deadline: Option<Instant>) -> Option<T> {
    loop {
        match receiver.recv_timeout(WAKING_INTERVAL) {
            Err(RecvTimeoutError::Timeout) if deadline.is_none_or(|own| Instant::now() < own) => interrupt::poll(),
            outcome => return outcome.ok(),
        }
    }
}

fn silent(address: &Address, timeouts: Timeouts) -> Error {
    error!(Site, "the site {address} has not answered for {} s", timeouts.silence.as_secs_f64())
        .with_help("check the worker and the network; `sysds.federated.initialization.timeout` sets the limit")
}

impl State {
    fn take_freed(&self) -> Vec<TableId> {
        let mut freed = lock(&self.freed);
        let rest = freed.len().saturating_sub(MOST_FREED);
        freed.split_off(rest)
    }
}

/// The thread's end of a link.
struct Line {
    address: Address,
    keyring: Keyring,
    timeouts: Timeouts,
    state: Arc<State>,
}

impl Line {
    fn connect(&self) -> Result<(Client, Terms)> {
        let (address, own) = (&self.address, self.keyring.own_key()?);
        let trusted = self.keyring.trusted()?.into_iter().filter(|(peer, _)| *peer == Peer::Site(address.clone()));
        let gate = Gate::new(trusted.map(|(_, key)| key).chain([own.clone()]).collect());
        let socket = self.dial().map_err(|cause| match cause.kind() {
            io::ErrorKind::TimedOut => silent(address, self.timeouts),
            _ => error!(Site, "cannot reach the site {address}: {cause}").with_help(format!(
                "start `ferrodml worker {}` there; for other machines it needs `--listen`",
                address.port
            )),
        })?;
        let mut stream = gate.client(&self.keyring.own_pair()?, socket)?;
        let mut greet = || {
            let mut frame =
                || read_length(&mut stream).and_then(|length| read_body(&mut stream, length, LONGEST_GREETING));
            let said = (frame()?, frame()?);
            write_frame(&mut stream, protocol::greeting().as_bytes()).map(|()| said)
        };
        let (greeting, terms) = greet().map_err(|cause: io::Error| match gate.stranger() {
            Some(key) => error!(Site, "the site {address} has the key {key}, which is not trusted for it")
                .with_help(format!("if the site's owner confirms that key, run `ferrodml trust site {address} KEY`")),
            None if tls::is_rejection(&cause) => error!(Site, "the site {address} does not admit this coordinator")
                .with_help(format!(
                    "its owner runs `ferrodml trust coordinator NAME {own}`, and its worker needs `--listen`"
                )),
            None if cause.kind() == io::ErrorKind::TimedOut => silent(address, self.timeouts),
            None => error!(Site, "what listens at {address} does not answer as a worker of ferrodml: {cause}"),
        })?;
        let (theirs, ours) = (String::from_utf8_lossy(&greeting), protocol::greeting());
        if theirs != ours {
            return Err(error!(Site, "the site {address} runs {theirs:?}, but this is {ours:?}")
                .with_help("a coordinator and its workers must be the same release"));
        }
        let (terms, _): (Result<Terms>, _) = protocol::decode_head(&terms, LONGEST_GREETING)?;
        Ok((stream, terms.map_err(|error| error.within(format_args!("the site {address}")))?))
    }

    fn dial(&self) -> io::Result<Socket> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for candidate in (&*self.address.host, self.address.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, self.timeouts.silence));
        }
        Socket::new(outcome?, self.timeouts.silence.min(self.timeouts.request))
    }

    /// Until the link is dropped, or the site fails.
    fn talk(&self, mut stream: Client, queue: &Receiver<Job>) {
        let mut last_word = Instant::now();
        loop {
            let job = match queue.recv_timeout(HEARTBEAT) {
                Ok(job) => job,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    let request = Request { freed: self.state.take_freed(), ..Request::default() };
                    if request.freed.is_empty() && last_word.elapsed() < IDLE_BEAT {
                        continue;
                    }
                    let request = protocol::encode(&request, &Tables::default()).expect("it has no tables");
                    Job { request, longest_reply: LONGEST_GREETING, reply: channel().0 }
                }
            };
            let start = Instant::now();
            stream.sock.deadline = start.checked_add(self.timeouts.request);
            let length = write_frame(&mut stream, &job.request).and_then(|()| read_length(&mut stream));
            match length.and_then(|length| read_body(&mut stream, length, job.longest_reply)) {
                Ok(reply) => _ = job.reply.send(reply),
                Err(cause) => return drop(self.state.failure.set(self.lost(&cause, start))),
            }
            last_word = Instant::now();
        }
    }

    fn lost(&self, cause: &io::Error, start: Instant) -> Error {
        let (address, limit) = (&self.address, self.timeouts.request);
        match cause.kind() {
            io::ErrorKind::TimedOut if start.elapsed() >= limit => {
                error!(Site, "the site {address} has not finished a request in {} s", limit.as_secs_f64())
                    .with_help("`sysds.federated.timeout` sets the limit")
            }
            io::ErrorKind::TimedOut => silent(address, self.timeouts),
            io::ErrorKind::UnexpectedEof => error!(Site, "the site {address} has closed the connection")
                .with_help("its worker has stopped, and the values that were there are lost: run `federated` again"),
            _ => error!(Site, "the connection to the site {address} is lost: {cause}"),
        }
    }
}
