//! Federated sites as a place. Work on their data goes to them without a quote, since the data does not move for speed.

use ferrodml_error::{ErrorKind, Result, error};
use ferrodml_io::Shard;
use ferrodml_ir::Site;
use ferrodml_kernels::{Bytes, interrupt};
use ferrodml_ops::{Cells, Results, Value};

use super::Request;
use crate::interpreter::Context;
use crate::lock;

pub trait Sites: Send + Sync {
    fn federate(&self, request: &Request, shards: &[Shard], cells: Cells) -> Result<Value>;

    /// Runs work of which an operand is at the sites. Nothing if the operands must be fetched for it.
    fn run(&self, request: &Request, args: &mut [Value]) -> Result<Option<Results>>;

    /// Labelled lines for the statistics.
    fn statistics(&self) -> Vec<(&'static str, String)>;
}

/// Those among the values and in their lists that are at federated sites.
#[inline]
pub fn at_sites(values: &[Value]) -> Vec<Value> {
    let mut found: Vec<_> = values.iter().filter(|value| value.is_at_sites()).cloned().collect();
    let (mut lists, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
    let mut items = values;
    loop {
        for item in items {
            if let Value::List(list) = item
                && seen.insert(std::sync::Arc::as_ptr(list))
            {
                found.extend(list.items.iter().filter(|value| value.is_at_sites()).cloned());
                lists.push(&list.items[..]);
            }
        }
        let Some(next) = lists.pop() else { return found };
        items = next;
    }
}

impl Request<'_> {
    pub(crate) fn federate(&self, shards: &[Shard], cells: Cells) -> Result<Value> {
        interrupt::require_team();
        let left_out = || error!(Unsupported, "ferrodml was built without the Cargo feature `federated`");
        self.host.context.run.resources.sites.as_ref().ok_or_else(left_out)?.federate(self, shards, cells)
    }

    /// Nothing if no operand is at the sites, or none is any more.
    pub(super) fn run_at_sites(&self, args: &mut [Value]) -> Result<Option<Results>> {
        let operands = at_sites(args);
        let Some(sites) = self.host.context.run.resources.sites.as_ref().filter(|_| !operands.is_empty()) else {
            return Ok(None);
        };
        interrupt::require_team();
        let results = sites.run(self, args)?;
        operands.iter().filter(|_| results.is_none()).try_for_each(|operand| self.fetch_from_sites(operand))?;
        Ok(results)
    }

    /// Gives a federated value a home in memory, and tells the user.
    pub fn fetch_from_sites(&self, value: &Value) -> Result<()> {
        self.host.context.fetch_from_sites(&self.host.work.unwrap_or(self.work), self.site(), value)
    }
}

impl Context<'_> {
    /// `user` is what needs the cells. Each place in the script warns once, and none does for a single cell.
    pub(crate) fn fetch_from_sites(&self, user: &dyn std::fmt::Display, site: &Site, value: &Value) -> Result<()> {
        let (Value::Held(held), true) = (value, value.is_at_sites()) else { return Ok(()) };
        let (run, what, size) = (self.run, value.describe(), Bytes(value.bytes()));
        if !value.is_private() && held.shape().cells() > 1 {
            run.output.placed(site.span, &|| format!("{user} fetches {what} of {size} from its sites"));
            if lock(&run.fetching_places).insert(site.span) {
                run.warn(&format!("{user} needs all of {what} in one place, and fetches its {size} from the sites"));
            }
        }
        held.fetch(&run.pool).map(drop).map_err(|error| match error.kind() {
            ErrorKind::Privacy | ErrorKind::Memory => error.within(format_args!("{user} needs the cells of {what}")),
            _ => error,
        })
    }
}
