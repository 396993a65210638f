//! Other places to run work: a cluster, a device.
//!
//! A back end is offered each piece of work before it runs here. It keeps a result in its own place by giving a handle
//! from [`Store::hold_away`], which is fetched when an operator here needs the cells.

use ferrodml_ir::Site;
use ferrodml_kernels::Result;
use ferrodml_ops::{Host, Results, Store, Value};

use crate::Work;
use crate::host::BuiltinHost;

pub trait Backend: Send + Sync {
    /// Runs the work and gives its results, or declines and leaves `args` as they are.
    /// A matrix among them is a [`Value::Matrix`] or a [`Value::Held`], and a list may hold either.
    fn run(&self, request: &Request, args: &mut [Value]) -> Result<Option<Results>>;

    /// Runs the rounds of a `parfor`, and tells whether it has.
    fn run_parfor(&self, _offer: &crate::remote::Offer) -> Result<bool> {
        Ok(false)
    }

    /// Labelled lines for the statistics.
    fn statistics(&self) -> Vec<(&'static str, String)>;
}

/// A piece of work, and what it may use.
pub struct Request<'a> {
    pub work: Work<'a>,
    pub(crate) host: &'a BuiltinHost<'a>,
}

impl Request<'_> {
    pub fn host(&self) -> &dyn Host {
        self.host
    }

    pub fn site(&self) -> &Site {
        self.host.site
    }

    pub fn store(&self) -> &Store {
        &self.host.context.run.resources.store
    }

    pub fn budget(&self) -> usize {
        self.store().pool().budget()
    }

    /// Tells `--explain` where the work runs, in words that follow its name: "streams 1000 rows".
    pub fn explain(&self, placement: impl Fn() -> String) {
        self.host.context.run.output.placed(self.site().span, &|| format!("{} {}", self.work, placement()));
    }
}
