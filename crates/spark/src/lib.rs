//! The Apache Spark back end. Spark schedules, shuffles, caches and recovers; our kernels do the arithmetic.
//!
//! On the driver, `placement` quotes for work and `operators` turn its split into lazy nodes of a `graph`. When a
//! result is needed, the `planner` makes stages of them, which a `session` runs on a `cluster`. Each task hands its
//! stage's `program` to the `executor`, through the shim in `java/`.
#![cfg(unix)]

mod cluster;
mod executor;
mod files;
mod frame;
mod graph;
mod layout;
mod matrix;
mod operators;
mod parcel;
mod parfor;
mod placement;
mod planner;
mod program;
mod session;
mod settings;
mod side;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cluster::{Cluster, Jvm, Simulated, Watch};
use ferrodml_error::Result;
use ferrodml_kernels::Bytes;
use ferrodml_kernels::parallel::lock;
use ferrodml_ops::{Relay, Value};
use ferrodml_runtime::remote::Offer;
use ferrodml_runtime::{Place, Quote, Request, Tariff};
pub use files::Hadoop;
use session::{Count, Counts, Session};
pub use settings::Settings;

/// It starts Spark when work first needs it, and keeps it for later runs.
pub struct Spark {
    settings: Settings,
    /// Where the JVM's private folder goes. With none, the cluster is simulated.
    temporary: Option<PathBuf>,
    /// What a simulated cluster has for Hadoop's file systems.
    files: Option<Arc<dyn Hadoop + Send>>,
    session: Mutex<Option<Arc<Session>>>,
    counts: Arc<Counts>,
    /// The operators that have had their operands collected, because they do not run on Spark.
    collected_for: Mutex<BTreeSet<String>>,
}

impl Spark {
    pub fn new(settings: Settings, temporary: PathBuf) -> Self {
        Self { temporary: Some(temporary), ..Self::simulated(settings) }
    }

    /// Runs the tasks in this process, for tests.
    pub fn simulated(settings: Settings) -> Self {
        let (session, counts, collected_for) = Default::default();
        Self { settings, temporary: None, files: None, session, counts, collected_for }
    }

    /// As [`Self::simulated`], with `files` behind every path that has a scheme.
    pub fn simulated_with(settings: Settings, files: Arc<dyn Hadoop + Send>) -> Self {
        Self { files: Some(files), ..Self::simulated(settings) }
    }

    /// A cluster that has died is started anew.
    fn session(&self, budget: usize, watch: Watch) -> Result<Arc<Session>> {
        let mut current = lock(&self.session);
        if let Some(session) = current.as_ref().filter(|session| session.cluster.is_alive()) {
            return Ok(session.clone());
        }
        let cluster: Box<dyn Cluster> = match &self.temporary {
            Some(temporary) => Box::new(Jvm::start(&self.settings, temporary, watch)?),
            None => Box::new(Simulated::new(self.files.clone())),
        };
        let session = Session::new(cluster, self.settings.clone(), self.counts.clone(), budget);
        Ok(current.insert(session.into()).clone())
    }
}

impl Place for Spark {
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>> {
        placement::quote(self, request, args)
    }

    fn tariff(&self, budget: usize) -> Option<Tariff> {
        Some(placement::tariff(self, budget))
    }

    fn broadcast(&self, matrix: &Value) -> Option<Relay> {
        // Another thread may be starting the cluster, which is not worth waiting for.
        side::relay(self.session.try_lock().ok()?.clone()?, matrix)
    }

    fn run_parfor(&self, offer: &Offer) -> Result<bool> {
        parfor::run(self, offer)
    }

    fn statistics(&self) -> Vec<(&'static str, String)> {
        let count = |count: Count| self.counts[count as usize].load(Relaxed);
        let [sent, moved, collected] = [Count::Sent, Count::Moved, Count::Collected].map(|kind| Bytes(count(kind)));
        let mut lines = vec![
            ("Spark jobs", format!("{}, with {} checkpoints", count(Count::Jobs), count(Count::Checkpoints))),
            ("Spark bytes", format!("{sent} sent, {moved} shuffled, {collected} collected")),
        ];
        let names: Vec<_> = lock(&self.collected_for).iter().cloned().collect();
        lines.extend((!names.is_empty()).then(|| ("collected for", names.join(", "))));
        lines
    }
}
