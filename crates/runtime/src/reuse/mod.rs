//! Not doing work twice. Results are cached under a hash of their lineage: the code, and the keys of its inputs.
//!
//! No federated value is cached: its files may change unseen, and storing it would fetch it.

mod keys;
mod partial;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrodml_cache::{Key, Memory, is_worth_storing, weight};
use ferrodml_compiler::bytecode::{Action, Digest, Operation};
use ferrodml_ir::{FunctionId, Site};
use ferrodml_kernels::{Pool, Share};
use ferrodml_ops::{List, Results, Value};

use crate::Work;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use crate::places::at_sites;
use crate::statistics::Done;

/// What one run has cached.
pub(crate) struct Cache {
    memory: Memory,
    warnings: AtomicU64,
}

impl Cache {
    pub fn new(pool: &Pool) -> Self {
        Self { memory: Memory::new(Share::CACHE.of(pool.budget())), warnings: 0.into() }
    }

    pub fn note_warning(&self) {
        self.warnings.fetch_add(1, Relaxed);
    }
}

/// Work that was not found in the cache, and is under way.
#[derive(Clone, Copy)]
struct Ticket {
    key: Key,
    effects: u64,
    /// Since the start of the run.
    start: Duration,
}

impl Ticket {
    /// A loop keeps its ticket in its frame.
    fn to_values(self) -> [Value; 4] {
        [self.key as i64, (self.key >> 64) as i64, self.effects as i64, self.start.as_nanos() as i64].map(Value::Int)
    }

    fn from_values(values: &[Value]) -> Self {
        let word = |position: usize| values[position].whole_number().expect("a ticket is four ints") as u64;
        Self {
            key: u128::from(word(1)) << 64 | u128::from(word(0)),
            effects: word(2),
            start: Duration::from_nanos(word(3)),
        }
    }
}

enum Lookup {
    Found(Results),
    Missing(Ticket),
    /// The work is too small to be worth a key, or an input has none.
    Unkeyed,
}

impl Context<'_> {
    /// Whether work on these arguments may be costly enough for the cache.
    #[inline]
    fn is_worth_a_key(&self, args: &[Value]) -> bool {
        let resources = self.run.resources;
        let is_large = |arg: &Value| matches!(arg, Value::Held(_) | Value::List(_));
        self.executable.reuses && (resources.folder.is_some() || resources.force.reuse || args.iter().any(is_large))
    }

    /// Gives the cached results of the work, or else performs it.
    #[inline]
    pub fn perform_unless_cached(&self, work: Work, site: &Site, args: &mut [Value]) -> Outcome<(Results, Done)> {
        if !self.is_worth_a_key(args) || work.takes_handles(args) {
            return Ok((self.perform(work, site, args)?, Done::Computed));
        }
        let source = self.source_of(&work, args);
        let lookup = self.look_up(site, self.key_of_work(&work, args, source.as_ref()));
        if let Lookup::Found(results) = lookup {
            return Ok((results, Done::Reused));
        }
        let (joint, is_gram) = (self.joint_of(&work, args), partial::is_tall_gram(&work, args));
        let results = match if is_gram { self.gram_from_part(&args[0], site)? } else { None } {
            Some(results) => results,
            None => self.perform(work, site, args)?,
        };
        joint.inspect(|joint| joint.mark(&results[0]));
        if let Lookup::Missing(ticket) = lookup
            && self.had_no_effect(ticket)
            && source.is_none_or(|source| source.is_unchanged())
            && at_sites(&results).is_empty()
        {
            keys::pass_on(ticket.key, &results);
            self.admit(site, ticket, &results, is_gram);
        }
        Ok((results, Done::Computed))
    }

    fn had_no_effect(&self, ticket: Ticket) -> bool {
        ticket.effects == self.effects_so_far()
    }

    /// Changes with each warning and each draw. All other effects are known before the run.
    fn effects_so_far(&self) -> u64 {
        self.run.cache.warnings.load(Relaxed).wrapping_add_signed(self.seeds.state())
    }

    /// Replaces the arguments in `values` by the results.
    pub fn call_unless_cached(&self, callee: FunctionId, site: &Site, values: &mut Vec<Value>) -> Outcome<Done> {
        let code = &self.executable.functions[callee.index()];
        let lookup = if code.effects.allow_reuse() { self.recall(&code.digest, site, values) } else { Lookup::Unkeyed };
        if let Lookup::Found(results) = lookup {
            *values = results.into_vec();
            return Ok(Done::Reused);
        }
        let outcome = self.deeper().map_err(at(site))?.call(callee, values);
        outcome.map_err(|failure| Box::new(failure.called_from(&code.name, site)))?;
        if let Lookup::Missing(ticket) = lookup {
            self.remember(site, ticket, values);
        }
        Ok(Done::Computed)
    }

    /// Does one of the three actions that surround a loop.
    pub fn act_on_cache(&self, operation: &Operation, values: &mut Vec<Value>) -> Done {
        let results = match (&operation.action, &values[..]) {
            (Action::Recall(digest), inputs) => match self.recall(digest, &operation.site, inputs) {
                Lookup::Found(results) => vec![true.into(), List::unnamed(results.into_vec()).into()],
                Lookup::Missing(ticket) => {
                    [&[false.into(), Value::Unset, true.into()][..], &ticket.to_values()].concat()
                }
                Lookup::Unkeyed => vec![false.into(), Value::Unset, false.into()],
            },
            (Action::Unpack, [Value::List(results)]) => results.items.to_vec(),
            (_, values) => {
                let (ticket, results) = values.split_at(4);
                self.remember(&operation.site, Ticket::from_values(ticket), results);
                Vec::new()
            }
        };
        values.splice(.., results);
        Done::Computed
    }

    /// Looks for the results of a call or a loop.
    #[inline]
    fn recall(&self, code: &Digest, site: &Site, inputs: &[Value]) -> Lookup {
        // A trace needs the operators inside.
        if self.tracer.is_some() || !self.is_worth_a_key(inputs) {
            return Lookup::Unkeyed;
        }
        self.look_up(site, self.key_of(code.with_callees(self.executable), inputs))
    }

    /// Offers the results of a call or a loop to the cache.
    fn remember(&self, site: &Site, ticket: Ticket, results: &[Value]) {
        if self.had_no_effect(ticket) && at_sites(results).is_empty() {
            self.admit(site, ticket, results, false);
        }
    }

    fn look_up(&self, site: &Site, key: Option<Key>) -> Lookup {
        let Some(key) = key else { return Lookup::Unkeyed };
        let (run, start) = (self.run, Instant::now());
        let stored = || {
            let (mut results, cost) = run.resources.folder.as_ref()?.load(key, &run.resources.store)?;
            results.iter_mut().try_for_each(|result| self.hold(result)).ok()?;
            // What counts from now on is the cost of loading it again.
            run.cache.memory.offer(site.span, key, &results, start.elapsed(), run.resources.force.reuse);
            Some((results, cost))
        };
        match run.cache.memory.get(key).or_else(stored) {
            Some((results, cost)) => {
                run.statistics.inspect(|statistics| statistics.count_reuse(cost));
                Lookup::Found(results)
            }
            None => Lookup::Missing(Ticket { key, effects: self.effects_so_far(), start: start - run.start }),
        }
    }

    fn admit(&self, site: &Site, ticket: Ticket, results: &[Value], is_sure: bool) {
        let (run, cost) = (self.run, self.run.start.elapsed().saturating_sub(ticket.start));
        run.cache.memory.offer(site.span, ticket.key, results, cost, is_sure || run.resources.force.reuse);
        if let Some(folder) = &run.resources.folder
            && let Some(bytes) = weight(results)
            && (run.resources.force.reuse || is_worth_storing(cost, bytes))
            && run.cache.memory.may_store(site.span, bytes)
            && let Err(error) = folder.store(ticket.key, results, cost, &run.resources.store)
        {
            run.warn(error.message());
        }
    }
}
