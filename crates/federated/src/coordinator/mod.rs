//! The coordinator's side: federated values, and the sites as a place that runs splits.

mod dispatch;
mod exchange;
mod federate;
mod layout;
mod link;
mod operators;
mod parts;
mod sharded;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use dispatch::Dispatch;
use ferrodml_error::Result;
use ferrodml_io::Shard;
use ferrodml_kernels::Bytes;
use ferrodml_kernels::parallel::lock;
use ferrodml_ops::{Cells, Results, Value};
use ferrodml_runtime::{Request, Sites};
use link::{Account, Link};

use crate::{Address, Keyring};

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For reaching a site, and for a sign of life from one that is at work.
    pub silence: Duration,
    /// For the whole of one request.
    pub request: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { silence: Duration::from_secs(10), request: Duration::from_secs(86_400) }
    }
}

/// It reads no key and opens no connection until a script names a site.
pub struct Coordinator {
    keys: Option<PathBuf>,
    timeouts: Timeouts,
    sites: Mutex<BTreeMap<Address, Site>>,
    /// How often each operator has run at the sites.
    operators: Mutex<BTreeMap<String, usize>>,
}

#[derive(Default)]
struct Site {
    /// A connection lasts as long as a value that is at its site.
    link: Weak<Link>,
    account: Arc<Mutex<Account>>,
}

impl Coordinator {
    /// `keys` is the folder of the keyring, unless that is the user's own.
    pub fn new(keys: Option<PathBuf>, timeouts: Timeouts) -> Self {
        Self { keys, timeouts, sites: Mutex::default(), operators: Mutex::default() }
    }

    /// One for each address. New ones are made at the same time.
    fn links(&self, addresses: &[Address]) -> Result<Vec<Arc<Link>>> {
        let (keyring, mut sites) = (Keyring::find(self.keys.as_deref())?, lock(&self.sites));
        let link = |address: &Address| {
            let Site { link: known, account } = sites.entry(address.clone()).or_default();
            let link = match known.upgrade().filter(|link| link.is_alive()) {
                Some(link) => link,
                None => Link::open(address, &keyring, self.timeouts, account.clone())?,
            };
            *known = Arc::downgrade(&link);
            Ok(link)
        };
        let links = addresses.iter().map(link).collect::<Result<Vec<_>>>()?;
        drop(sites);
        links.iter().try_for_each(|link| link.terms().map(drop))?;
        Ok(links)
    }
}

impl Sites for Coordinator {
    fn federate(&self, request: &Request, shards: &[Shard], cells: Cells) -> Result<Value> {
        Dispatch::new(self, request).federate(shards, cells)
    }

    fn run(&self, request: &Request, args: &mut [Value]) -> Result<Option<Results>> {
        Dispatch::new(self, request).run(args)
    }

    fn statistics(&self) -> Vec<(&'static str, String)> {
        let site = |(address, Site { account, .. }): (&Address, &Site)| {
            let Account { requests, sent, received, seconds } = *lock(account);
            let (sent, received) = (Bytes(sent), Bytes(received));
            (
                "site",
                format!("{address}: {requests} requests, {sent} sent, {received} received, {seconds:.3} s of work"),
            )
        };
        let mut lines: Vec<_> = lock(&self.sites).iter().map(site).collect();
        let operators: Vec<_> = lock(&self.operators).iter().map(|(name, count)| format!("{count} x {name}")).collect();
        lines.extend((!operators.is_empty()).then(|| ("at the sites", operators.join(", "))));
        lines
    }
}
