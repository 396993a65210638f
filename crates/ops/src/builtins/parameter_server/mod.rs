//! Data-parallel training with a parameter server.

mod shares;
mod sites;
mod training;

use std::sync::Arc;

use ferrodml_error::{Result, bail};

use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, one};
use shares::{Scheme, Share};
pub use sites::SHUFFLE_ROWS;
use sites::Size;
use training::{Exchange, Training, Validation, Worker};

const PARAMS: &[Param] = &[
    Param::required("model"),
    Param::required("features"),
    Param::required("labels"),
    Param::required("upd"),
    Param::required("agg"),
    Param::required("epochs"),
    Param::optional("hyperparams"),
    Param::optional("k"),
    Param::int("batchsize", 64),
    Param::text("scheme", "DISJOINT_CONTIGUOUS"),
    Param::text("utype", "ASP"),
    Param::int("num_backup_workers", 1),
    Param::text("freq", "EPOCH"),
    Param::int("nbatches", 1),
    Param::text("mode", "LOCAL"),
    Param::flag("modelAvg", false),
    Param::optional("val"),
    Param::optional("val_features"),
    Param::optional("val_labels"),
    Param::optional("seed"),
    Param::flag("he", false),
    Param::optional("checkpointing"),
    Param::optional("runtime_balancing"),
    Param::optional("weighting"),
];

pub const BUILTINS: &[Declaration] = &[Declaration {
    id: Builtin::Paramserv,
    signature: Signature::new(
        "paramserv",
        PARAMS,
        "Trains `model`, a list, with `k` workers, by default one for each thread. `upd` and `agg` name functions as for \
         `eval`: `upd(model, hyperparams, features, labels)` gives a list of gradients for one batch, and \
         `agg(model, hyperparams, gradients)` gives the new model. `scheme` deals the rows out: `DISJOINT_CONTIGUOUS`, \
         `DISJOINT_ROUND_ROBIN`, `DISJOINT_RANDOM`, or `OVERLAP_RESHUFFLE`, which gives each worker all of them; `seed` \
         fixes the last two. `freq` says when a worker sends the sum of its gradients: after each `BATCH`, each `EPOCH`, \
         or `nbatches` with `NBATCHES`; until then it updates its own copy. With `utype=\"BSP\"` the workers' gradients \
         are summed and applied once. `SBP` is the same, but `num_backup_workers` take turns to miss a round. `ASP` \
         applies them one by one, in the order of the workers. `modelAvg` averages the workers' models instead. \
         `val(model, hyperparams, val_features, val_labels)` is called after each epoch. `checkpointing` has no effect, and \
         `he` and `mode=\"REMOTE_SPARK\"` are refused. If `features` is federated by rows, each shard is one worker, \
         whose rows stay at its site. `scheme` is then `KEEP_DATA_ON_WORKER`, `SHUFFLE`, `REPLICATE_TO_MAX`, \
         `SUBSAMPLE_TO_MIN` or `BALANCE_TO_AVG`. `runtime_balancing` gives all sites as many batches in an epoch as \
         the mean shard has (`NONE`, `CYCLE_AVG`), the least (`CYCLE_MIN`, `BASELINE`) or the largest (`CYCLE_MAX`); \
         a site goes on where it stopped, and `SCALE_BATCH` scales its batches instead. `weighting` weights each site \
         by its rows.",
    )
    .named_after(0)
    .taking_handles(|args| args[1].federation().is_some()),
    effects: |_| Effects::ALL,
    facts: |_| one(Facts::of_type(Type::LIST)),
    run,
}];

#[derive(Clone, Copy)]
enum Update {
    Asynchronous,
    Synchronous,
    WithBackups,
}

fn at(name: &str) -> usize {
    PARAMS.iter().position(|param| param.name == name).expect("the name is one of PARAMS")
}

fn run(call: &mut Call) -> Result<Results> {
    let is_federated = is_federated(call)?;
    let (rows, labels) = (call.shape(at("features"))?.rows, call.shape(at("labels"))?.rows);
    if rows != labels {
        bail!(Shape, "`paramserv` has {rows} rows of `features`, but {labels} of `labels`");
    }
    let data = ["features", "labels"].map(|name| call.args[at(name)].clone());
    let given_seed = call.optional(at("seed"), Call::int)?.filter(|&seed| seed != -1);
    let seed = || given_seed.unwrap_or_else(|| call.host.fresh_seed());
    let (batch_rows, scheme) = (positive(call, at("batchsize"))?, at("scheme"));
    let team = if is_federated {
        balanced(call, call.choice(scheme, sites::Scheme::NAMES)?.deal(call.host, &data, seed)?, batch_rows)?
    } else {
        let workers = call.optional(at("k"), positive)?.unwrap_or_else(rayon::current_num_threads).min(rows);
        let shares = call.choice(scheme, Scheme::NAMES)?.deal(call.pool, &data, workers, seed)?;
        shares.into_iter().map(|share| Worker::of(share, batch_rows)).collect()
    };
    let (nbatches, frequency) = (positive(call, at("nbatches"))?, at("freq"));
    let training = Training {
        host: call.host,
        gradient: call.text(at("upd"))?,
        update: call.text(at("agg"))?,
        hyperparams: call.optional(at("hyperparams"), Call::list)?.map_or_else(Arc::default, Arc::clone),
        batches_per_round: call.choice(frequency, &[("BATCH", 1), ("EPOCH", usize::MAX), ("NBATCHES", nbatches)])?,
        exchange: exchange(call, team.len())?,
        averages_models: call.flag(at("modelAvg"))?,
        validation: call.optional(at("val"), validation)?,
    };
    let model = call.list(at("model"))?.clone();
    Ok(one(Value::List(training.run(model, &team, call.size(at("epochs"))?)?)))
}

fn is_federated(call: &Call) -> Result<bool> {
    let modes = [("LOCAL", Some(false)), ("FEDERATED", Some(true)), ("REMOTE_SPARK", None)];
    let Some(is_asked) = call.choice(at("mode"), &modes)? else {
        bail!(Unsupported, "`mode=\"REMOTE_SPARK\"` of `paramserv` is not supported: use \"LOCAL\" or \"FEDERATED\"");
    };
    if call.flag(at("he"))? {
        bail!(Unsupported, "`he` of `paramserv`, homomorphic encryption between federated sites, is not supported");
    }
    Ok(is_asked || call.args[at("features")].federation().is_some())
}

/// The sites as workers, which all take equally many batches in an epoch.
fn balanced(call: &Call, shares: Vec<Share>, batch_rows: usize) -> Result<Vec<Worker>> {
    let ways = [
        ("NONE", Some(Size::Mean)),
        ("CYCLE_AVG", Some(Size::Mean)),
        ("SCALE_BATCH", None),
        ("CYCLE_MIN", Some(Size::Least)),
        ("BASELINE", Some(Size::Least)),
        ("CYCLE_MAX", Some(Size::Most)),
    ];
    let way = call.optional(at("runtime_balancing"), |call, own| call.choice(own, &ways))?.unwrap_or(Some(Size::Mean));
    let count = way.unwrap_or(Size::Mean).among(shares.iter().map(|share| share.len)).div_ceil(batch_rows);
    let is_weighted = call.optional(at("weighting"), Call::flag)?.unwrap_or(false);
    let mean_rows = shares.iter().map(Share::stored_rows).sum::<usize>() as f64 / shares.len() as f64;
    let worker = |share: Share| {
        let weight = if is_weighted { share.stored_rows() as f64 / mean_rows } else { 1.0 };
        let batch_rows = if way.is_some() { batch_rows } else { share.len.div_ceil(count) };
        Worker { weight, batches_per_epoch: count, ..Worker::of(share, batch_rows) }
    };
    Ok(shares.into_iter().map(worker).collect())
}

fn positive(call: &Call, position: usize) -> Result<usize> {
    match call.size(position)? {
        0 => bail!(Value, "{} must be at least 1, but is 0", call.label(position)),
        count => Ok(count),
    }
}

fn exchange(call: &Call, workers: usize) -> Result<Exchange> {
    let updates = [("ASP", Update::Asynchronous), ("BSP", Update::Synchronous), ("SBP", Update::WithBackups)];
    Ok(match call.choice(at("utype"), &updates)? {
        Update::Asynchronous => Exchange::OneByOne,
        Update::Synchronous => Exchange::Together { absent: 0 },
        Update::WithBackups => match call.size(at("num_backup_workers"))? {
            absent if absent < workers.max(1) => Exchange::Together { absent },
            absent => {
                bail!(Value, "`num_backup_workers` of `paramserv` is {absent}, but there are only {workers} workers")
            }
        },
    })
}

fn validation<'a>(call: &'a Call, position: usize) -> Result<Validation<'a>> {
    let table = |name| call.shape(at(name)).map(|_| &call.args[at(name)]);
    let (features, labels) = (table("val_features")?, table("val_labels")?);
    Ok(Validation { function: call.text(position)?, features, labels })
}
