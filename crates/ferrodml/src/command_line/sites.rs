//! `ferrodml worker` and `ferrodml trust`.

use ferrodml_federated::{Keyring, Peer, Worker, WorkerSettings};

use super::job::Job;
use super::{Failure, show, tell};
use crate::Error;

/// It ends only if it cannot start.
pub(super) fn serve(settings: WorkerSettings, job: &Job) -> Result<(), Failure> {
    let (engine, keyring) = (job.engine()?, keyring(job)?);
    let worker = Worker::bind(settings, keyring, &engine.0.resources.store, &engine.0.threads).map_err(Error::plain)?;
    tell(&worker.description());
    worker.serve()
}

pub(super) fn trust(words: &[String], job: &Job) -> Result<(), Failure> {
    let misuse = |error: ferrodml_error::Error| Failure::CommandLine(error.to_string());
    let (keyring, words) = (keyring(job)?, words.iter().map(String::as_str).collect::<Vec<_>>());
    let own = keyring.own_key().map_err(Error::plain)?;
    match words[..] {
        [] => {
            let trusted = keyring.trusted().map_err(Error::plain)?;
            let lines: String = trusted.iter().map(|(peer, key)| format!("\n{peer} {key}")).collect();
            show(&format!("own key {own}{lines}"))
        }
        ["remove", kind, name] => Ok(keyring.set(Peer::new(kind, name).map_err(misuse)?, None).map_err(Error::plain)?),
        [kind, name, key] => {
            let (peer, key) = (Peer::new(kind, name).map_err(misuse)?, key.parse().map_err(misuse)?);
            keyring.set(peer.clone(), Some(key)).map_err(Error::plain)?;
            show(&match peer {
                Peer::Site(_) => format!("The {peer} is trusted. Its owner admits you with:\n  ferrodml trust coordinator NAME {own}"),
                Peer::Coordinator(_) => format!("The {peer} is admitted by each of your workers that has `--listen`."),
            })
        }
        _ => Err(Failure::CommandLine(
            "`trust` takes `site ADDRESS KEY`, `coordinator NAME KEY`, `remove site ADDRESS` or `remove coordinator NAME`".into(),
        )),
    }
}

fn keyring(job: &Job) -> Result<Keyring, Error> {
    Keyring::find(job.engine.keys.as_deref()).map_err(Error::plain)
}
