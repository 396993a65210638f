//! Where each piece of work runs. Every place quotes a time for it, and the quickest gets it.

mod compressed;
mod disk;
mod memory;
mod outlook;
mod sites;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_ir::Site;
use ferrodml_kernels::Share;
use ferrodml_kernels::compressed::When;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::Split;
use ferrodml_ops::{Builtin, Call, Effects, Home, Host, Relay, Results, Store, Value, compression, disk_time, one};
pub(crate) use memory::{RAISE_LIMIT, cannot_stream};
pub use outlook::Tariff;
pub(crate) use outlook::{Need, Outlook};
pub use sites::{Sites, at_sites};
use smallvec::SmallVec;

use crate::Work;
use crate::host::BuiltinHost;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use crate::work::references;

/// Memory, its compressed forms, the disk, a cluster or a device. It keeps a result by giving a handle from [`Store::hold_at`], which is
/// fetched when another place needs the cells.
pub trait Place: Send + Sync {
    /// Nothing if it does not take the work. A matrix among `args` is a [`Value::Matrix`] or a [`Value::Held`], and a
    /// list may hold either.
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>>;

    /// The prices behind its quotes, if it is a cluster. With them, the later steps of a plan count too.
    fn tariff(&self, _budget: usize) -> Option<Tariff> {
        None
    }

    /// What would send the matrix whole to all its workers, unless that has been done or would not pay.
    fn broadcast(&self, _matrix: &Value) -> Option<Relay> {
        None
    }

    /// Runs the rounds of a `parfor`, and tells whether it has.
    fn run_parfor(&self, _offer: &crate::remote::Offer) -> Result<bool> {
        Ok(false)
    }

    /// Labelled lines for the statistics.
    fn statistics(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

pub struct Quote<'a> {
    /// About how much longer the work takes than it would in ample memory that has the operands. It may be negative.
    pub seconds: f64,
    /// It may still give nothing, and then leaves the arguments as they are.
    pub run: Box<Runner<'a>>,
}

type Runner<'a> = dyn FnOnce(&Request, &mut [Value]) -> Result<Option<Results>> + 'a;

impl<'a> Quote<'a> {
    /// The time of a place that the user has forced, or that alone can tell whether the work is its own.
    pub const FIRST: f64 = f64::NEG_INFINITY;
    /// The time of a place that will likely fail.
    const LAST: f64 = f64::INFINITY;

    pub fn new(seconds: f64, run: impl FnOnce(&Request, &mut [Value]) -> Result<Option<Results>> + 'a) -> Self {
        Self { seconds, run: Box::new(run) }
    }
}

/// A piece of work, and what it may use.
pub struct Request<'a> {
    pub work: Work<'a>,
    pub(crate) host: &'a BuiltinHost<'a>,
}

impl Context<'_> {
    /// Runs the work, and gives its large results as handles.
    pub fn perform(&self, work: Work, site: &Site, args: &mut [Value]) -> Outcome<Results> {
        let mut host = BuiltinHost::new(*self, site);
        host.work = Some(work);
        let mut results = Request { work, host: &host }.place(args).map_err(|error| host.diagnose(error))?;
        let is_input = work.is_builtin(Builtin::Read) || work.is_builtin(Builtin::Transformencode);
        if let [matrix, ..] = &mut results[..]
            && is_input
            && matrix.matrix_shape().is_some()
            && self.run.resources.store.compression().when == When::AllInputs
        {
            *matrix = compression::compress(&host, std::mem::take(matrix)).map_err(at(site))?;
        }
        results
            .iter_mut()
            .try_for_each(|result| self.hold(result).and_then(|()| self.count(result)))
            .map_err(at(site))?;
        Ok(results)
    }
}

impl Request<'_> {
    /// If other runs have the memory that it lacks, it waits for them.
    pub(crate) fn place(&self, args: &mut [Value]) -> Result<Results> {
        let (context, given) = (&self.host.context, count_given(args));
        loop {
            match self.choose(args, given) {
                Err(error)
                    if error.kind() == ErrorKind::Memory
                        // A `parfor` first gives up its workers, and the code that a builtin calls waits by itself.
                        && context.workers == 1
                        && count_given(args) == given
                        && self.work.effects(args) != Effects::ALL
                        && context.run.turn.wait(&|| context.run.check_cancelled())? => {}
                outcome => return outcome,
            }
        }
    }

    /// What work needs besides its arguments often shows only when it runs. So if a place lacks memory, and has not yet
    /// written over an argument, the next quickest gets its turn.
    fn choose(&self, args: &mut [Value], given: usize) -> Result<Results> {
        let resources = self.host.context.run.resources;
        if let Work::Primitive(primitive @ (Primitive::Broadcast | Primitive::Unbroadcast)) = self.work {
            let run = |step, args: &mut [Value]| Ok(self.perform(Work::Primitive(step), args)?.remove(0));
            return primitive.run_in_steps(&references(args), &run, &|maker| self.host.make(maker)).map(one);
        }
        if self.work.takes_handles(args) && !self.work.is_builtin(Builtin::Write) {
            return self.work.run_here(self.host, args);
        }
        if !memory::is_small(&self.work, args)
            && let Some(results) = self.run_at_sites(args)?
        {
            return Ok(results);
        }
        // No quote can beat memory for small work, so none is asked for.
        let is_small = resources.backends.is_empty() && !resources.force.stream && memory::is_small(&self.work, args);
        let mut shortage = match is_small.then(|| memory::run(self, args)) {
            Some(Err(error)) if error.kind() == ErrorKind::Memory && count_given(args) == given => Some(error),
            Some(outcome) => return outcome,
            None => None,
        };
        let own = [&memory::Memory as &dyn Place, &disk::Disk, &compressed::OnCodes].into_iter().skip(is_small.into());
        let mut quotes = SmallVec::<[_; 4]>::new();
        for place in resources.backends.iter().map(Box::as_ref).chain(own) {
            let later = self.later_time(place);
            quotes.extend(place.quote(self, args)?.map(|quote| Quote { seconds: quote.seconds + later, ..quote }));
        }
        quotes.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        for Quote { seconds, run } in quotes {
            match run(self, args) {
                Ok(Some(results)) => return Ok(results),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Memory && count_given(args) == given => {
                    shortage = Some(shortage.filter(|_| seconds == Quote::LAST).unwrap_or(error));
                }
                Err(error) => return Err(error),
            }
        }
        Err(shortage.expect("memory takes all work"))
    }

    /// What running there adds to the later steps of the plan at hand.
    fn later_time(&self, place: &dyn Place) -> f64 {
        let context = &self.host.context;
        if context.executable.places_plans && place.tariff(self.budget()).is_some() { context.leaning } else { 0.0 }
    }

    /// Runs a part of the work, wherever that is best done.
    pub fn perform(&self, work: Work, args: &mut [Value]) -> Result<Results> {
        Request { work, host: self.host }.place(args)
    }

    /// How the work divides, if it does. An error is the one that the work itself would give.
    pub fn split(&self, args: &mut [Value]) -> Result<Option<Split>> {
        self.work.split(self.host, args)
    }

    /// If the work is a builtin, its view of the arguments.
    pub fn call<'c>(&'c self, args: &'c mut [Value]) -> Option<Call<'c>> {
        let Work::Builtin { builtin, rest_names, wanted } = self.work else { return None };
        Some(Call::new(builtin, self.host, args, rest_names, wanted))
    }

    pub fn host(&self) -> &dyn Host {
        self.host
    }

    pub fn site(&self) -> &Site {
        self.host.site
    }

    pub fn store(&self) -> &Store {
        &self.host.context.run.resources.store
    }

    pub(crate) fn force(&self) -> crate::Force {
        self.host.context.run.resources.force
    }

    pub fn budget(&self) -> usize {
        self.store().pool().budget()
    }

    /// Tells `--explain` where the work runs, in words that follow its name: "streams 1000 rows".
    pub fn explain(&self, placement: impl Fn() -> String) {
        self.host.context.run.output.placed(self.site().span, &|| format!("{} {}", self.work, placement()));
    }
}

fn count_given(args: &[Value]) -> usize {
    args.iter().filter(|arg| !matches!(arg, Value::Unset)).count()
}

/// The arguments, or the elements of a list that is the only one. One that stands again among the first is left out.
pub fn distinct(args: &[Value]) -> impl Iterator<Item = &Value> {
    const FIRST: usize = 8;
    let args = ferrodml_ops::split::spread(args);
    let is_new =
        |&(position, arg): &(usize, &Value)| !args[..position].iter().take(FIRST).any(|earlier| earlier.is_same(arg));
    args.iter().enumerate().filter(is_new).map(|(_, arg)| arg)
}

/// The memory that the arguments take together.
pub fn distinct_bytes(args: &[Value]) -> usize {
    distinct(args).map(Value::bytes).fold(0, usize::saturating_add)
}

/// Whether only a cluster has it.
pub(crate) fn is_in_cluster(value: &Value) -> bool {
    matches!(value, Value::Held(held) if matches!(held.nearest(), Home::Remote(own) if own.is_worked_on_elsewhere()))
}

/// On the driver, work on so many bytes may push as much out of memory.
pub fn spilling_time(bytes: usize, budget: usize) -> f64 {
    if bytes > Share::CROWDING.of(budget) { disk_time(bytes) } else { 0.0 }
}

/// About the seconds to bring these values into memory.
pub fn fetch_time<'v>(values: impl Iterator<Item = &'v Value>) -> f64 {
    values.map(|value| if let Value::Held(held) = value { held.nearest().fetch_time() } else { 0.0 }).sum()
}
