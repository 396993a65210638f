//! The worker: it listens for coordinators, and gives each one that it admits a session of its own.

mod actions;
mod log;
mod privacy;
mod session;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::parallel::lock;
use ferrodml_kernels::{Bytes, Share};
use ferrodml_ops::Store;
use ferrodml_runtime::Threads;
use log::Log;
pub use privacy::Policy;
use rcgen::{KeyPair, PublicKeyData};
use session::Session;

use crate::protocol::{self, HEARTBEAT, IDLE_BEAT, LONGEST_GREETING, Reply, Tables, Terms};
use crate::protocol::{read_body, read_length, write_frame};
use crate::tls::{Gate, Server, Socket};
use crate::{Address, Keyring, Peer, PublicKey};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// A coordinator that is silent for so long has gone.
const LONGEST_SILENCE: Duration = IDLE_BEAT.saturating_mul(20);
/// Beyond this many, the oldest handshake is dropped. So strangers who say nothing keep no coordinator out.
const MOST_HANDSHAKES: usize = 64;
const LONGEST_REQUEST: usize = 256_000_000;

#[derive(Clone, Debug)]
pub struct WorkerSettings {
    pub port: u16,
    /// Without it the worker listens on loopback, and admits only its own user.
    pub listen: Option<String>,
    pub root: PathBuf,
    pub policy: Policy,
    pub most_connections: usize,
    /// `-` is standard output. By default it is in the user's folder for state.
    pub log: Option<PathBuf>,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        let (port, root, policy) = (Address::DEFAULT_PORT, ".".into(), Policy::default());
        Self { port, listen: None, root, policy, most_connections: 64, log: None }
    }
}

pub struct Worker<'a> {
    settings: WorkerSettings,
    listener: TcpListener,
    address: SocketAddr,
    keyring: Keyring,
    own: KeyPair,
    log: Log,
    store: &'a Store,
    threads: &'a Threads,
    handshakes: Mutex<VecDeque<(SocketAddr, TcpStream)>>,
    sessions: AtomicUsize,
}

impl<'a> Worker<'a> {
    pub fn bind(
        mut settings: WorkerSettings,
        keyring: Keyring,
        store: &'a Store,
        threads: &'a Threads,
    ) -> Result<Self> {
        let root = settings.root.canonicalize().ok().filter(|root| root.is_dir());
        settings.root = root.ok_or_else(|| error!(File, "there is no folder {} to serve", settings.root.display()))?;
        let (own, wanted) = (keyring.own_pair()?, settings.listen.as_deref().unwrap_or("127.0.0.1"));
        let wanted = Address::parse(wanted, settings.port)?;
        keyring.trusted()?;
        let bound = TcpListener::bind((&*wanted.host, wanted.port)).and_then(|own| Ok((own.local_addr()?, own)));
        let (address, listener) = bound.map_err(|cause| error!(Site, "cannot listen on {wanted}: {cause}"))?;
        let (log, (handshakes, sessions)) = (Log::open(settings.log.clone(), address.port())?, Default::default());
        Ok(Self { settings, listener, address, keyring, own, log, store, threads, handshakes, sessions })
    }

    /// For its owner, at the start.
    pub fn description(&self) -> String {
        let WorkerSettings { listen, root, policy, .. } = &self.settings;
        let admitted = if listen.is_some() { "this user, and those of `ferrodml trust`" } else { "only this user" };
        let (address, root, key, log) = (self.address, root.display(), self.key(), &self.log);
        format!(
            "listening on {address}\n  serves   {root}\n  admits   {admitted}\n  privacy  {policy}\n  log      {log}\n  \
             key      {key}"
        )
    }

    pub fn serve(&self) -> ! {
        std::thread::scope(|scope| {
            loop {
                let started = self.listener.accept().and_then(|(stream, from)| {
                    let mut handshakes = lock(&self.handshakes);
                    handshakes.push_back((from, stream.try_clone()?));
                    if handshakes.len() > MOST_HANDSHAKES {
                        handshakes.pop_front().inspect(|(_, oldest)| _ = oldest.shutdown(Shutdown::Both));
                    }
                    std::thread::Builder::new().spawn_scoped(scope, move || self.attend(stream, from))
                });
                if started.is_err() {
                    // The system is short of files or threads.
                    std::thread::sleep(HEARTBEAT);
                }
            }
        })
    }

    fn key(&self) -> PublicKey {
        PublicKey(self.own.subject_public_key_info())
    }

    fn attend(&self, stream: TcpStream, from: SocketAddr) {
        let closer = stream.try_clone();
        let admitted = self.admit(stream, from);
        let Some((mut stream, name)) = admitted else {
            // Closing with unread bytes would reset the connection, and the reason might be lost.
            _ = closer
                .and_then(|own| own.shutdown(Shutdown::Write).and(io::copy(&mut own.take(1 << 12), &mut io::sink())));
            return lock(&self.handshakes).retain(|(own, _)| *own != from);
        };
        lock(&self.handshakes).retain(|(own, _)| *own != from);
        let most = self.settings.most_connections;
        let terms = match self.sessions.fetch_add(1, Relaxed) < most {
            true => Ok(Terms { longest_request: self.longest_request(), least_rows: self.settings.policy.least_rows }),
            false => Err(error!(Site, "it has its limit of {most} connections")
                .with_help("try again later, or raise the worker's `--max-connections`")),
        };
        _ = self.log.write(&name, format_args!("connected from {from}"));
        match self.converse(&mut stream, terms, &name) {
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => {
                _ = self.log.write(&name, format_args!("was disconnected: {cause}"))
            }
            _ => _ = self.log.write(&name, format_args!("left")),
        }
        self.sessions.fetch_sub(1, Relaxed);
    }

    /// The connection and the coordinator's name, once it has proved that it has an admitted key.
    fn admit(&self, stream: TcpStream, from: SocketAddr) -> Option<(Server, String)> {
        let mut known = vec![("owner".to_owned(), self.key())];
        match self.settings.listen.as_ref().map_or(Ok(Vec::new()), |_| self.keyring.trusted()) {
            Ok(trusted) => known.extend(trusted.into_iter().filter_map(|(peer, key)| match peer {
                Peer::Coordinator(name) => Some((name, key)),
                Peer::Site(_) => None,
            })),
            Err(error) => _ = self.log.write("-", format_args!("{error}")),
        }
        let gate = Gate::new(known.iter().map(|(_, key)| key.clone()).collect());
        let mut stream = gate.server(&self.own, Socket::new(stream, HANDSHAKE_TIME).ok()?).ok()?;
        while stream.conn.is_handshaking() {
            if stream.conn.complete_io(&mut stream.sock).is_err() {
                gate.stranger()
                    .inspect(|key| _ = self.log.write("-", format_args!("turned away the key {key} from {from}")));
                return None;
            }
        }
        known.into_iter().find(|(_, key)| gate.shown.get() == Some(key)).map(|(name, _)| (stream, name))
    }

    fn longest_request(&self) -> usize {
        LONGEST_REQUEST.min(Share::AT_EASE.of(self.store.pool().budget()))
    }

    fn converse(&self, stream: &mut Server, terms: Result<Terms>, name: &str) -> io::Result<()> {
        write_frame(stream, protocol::greeting().as_bytes())?;
        write_frame(stream, &protocol::encode(&terms, &Tables::default()).map_err(io::Error::other)?)?;
        let length = read_length(stream)?;
        if read_body(stream, length, LONGEST_GREETING)? != protocol::greeting().as_bytes() {
            return Err(io::Error::other("it is another build of ferrodml"));
        }
        let longest = terms.map_err(io::Error::other)?.longest_request;
        stream.sock.deadline = None;
        stream.sock.set_silence(LONGEST_SILENCE)?;
        let mut session = Session::new(self.store, &self.settings, &self.log, name);
        loop {
            let length = read_length(stream)?;
            if length > longest {
                let error = error!(Limit, "a request has {}, but the limit is {}", Bytes(length), Bytes(longest));
                write_frame(stream, &failure(error.clone()))?;
                return Err(io::Error::other(error));
            }
            let reply = match self.store.pool().reserve::<u8>(length) {
                Ok(_room) => {
                    let request = read_body(stream, length, longest)?;
                    self.work(stream, || session.reply(&request))
                }
                Err(error) => io::copy(&mut stream.take(length as u64), &mut io::sink()).map(|_| failure(error))?,
            };
            write_frame(stream, &reply)?;
        }
    }

    /// It sends heartbeats meanwhile, and gives up the work if the coordinator has gone.
    fn work(&self, stream: &mut Server, work: impl FnOnce() -> Vec<u8> + Send) -> Vec<u8> {
        let (mut last_beat, mut is_gone) = (Instant::now(), false);
        let mut beat = || {
            if last_beat.elapsed() >= HEARTBEAT && !is_gone {
                (is_gone, last_beat) = (write_frame(stream, &[]).is_err(), Instant::now());
            }
            is_gone
        };
        // The text of a panic might quote a cell.
        let hidden = |error: Error| failure(Error::new(error.kind(), "the worker could not finish the request"));
        self.threads.run(work, Some(&mut beat)).unwrap_or_else(hidden)
    }
}

fn failure(error: Error) -> Vec<u8> {
    let reply = Reply { answers: Err(error), warnings: Vec::new(), seconds: 0.0 };
    protocol::encode(&reply, &Tables::default()).expect("it has no tables")
}
