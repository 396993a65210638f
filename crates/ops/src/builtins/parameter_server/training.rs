//! The rounds of training.
//!
//! In a round all workers compute in parallel, and then the server takes their results in the order of the workers.
//! No task ever waits for another, so there may be more workers than threads, and every run gives the same model.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::{BinaryOp, Pool};
use rayon::prelude::*;

use super::shares::Share;
use crate::{Host, List, Type, Value, arithmetic};

type Model = Arc<List>;

#[derive(Clone, Copy)]
pub enum Exchange {
    /// Each worker's gradients are applied alone, and it goes on from the model that they gave.
    OneByOne,
    /// All gradients are applied at once. The workers take turns to be among those that miss a round.
    Together { absent: usize },
}

pub struct Validation<'a> {
    pub function: &'a str,
    pub features: &'a Value,
    pub labels: &'a Value,
}

pub struct Worker {
    pub share: Share,
    /// Those of one pass over its share.
    pub batches: Vec<Range<usize>>,
    /// An epoch goes on where the last has stopped, and from the last batch to the first.
    pub batches_per_epoch: usize,
    /// The factor on what it sends.
    pub weight: f64,
}

impl Worker {
    pub fn of(share: Share, batch_rows: usize) -> Self {
        let batches = share.batches(batch_rows);
        Self { share, batches_per_epoch: batches.len(), batches, weight: 1.0 }
    }
}

pub struct Training<'a> {
    pub host: &'a dyn Host,
    pub gradient: &'a str,
    pub update: &'a str,
    pub hyperparams: Arc<List>,
    pub batches_per_round: usize,
    pub exchange: Exchange,
    /// Whether workers send their models, and not their gradients.
    pub averages_models: bool,
    pub validation: Option<Validation<'a>>,
}

impl Training<'_> {
    pub fn run(&self, mut model: Model, team: &[Worker], epochs: usize) -> Result<Model> {
        let Some(longest) = team.iter().map(|worker| worker.batches_per_epoch).max() else { return Ok(model) };
        let absent = if let Exchange::Together { absent } = self.exchange { absent } else { 0 };
        let mut copies = vec![model.clone(); team.len()];
        for epoch in 0..epochs {
            for (round, start) in (0..longest).step_by(self.batches_per_round).enumerate() {
                let takes_part = |&worker: &usize| {
                    start < team[worker].batches_per_epoch && (worker + epoch + round) % team.len() >= absent
                };
                let workers: Vec<usize> = (0..team.len()).filter(takes_part).collect();
                let work = |&worker: &usize| self.work(copies[worker].clone(), &team[worker], epoch, start);
                // Gathered before any error is looked at, so that the same one is reported in every run.
                let sent: Vec<Result<Model>> = workers.par_iter().map(work).collect();
                let sent = sent.into_iter().collect::<Result<Vec<_>>>()?;
                if matches!(self.exchange, Exchange::OneByOne) && !self.averages_models {
                    for (worker, gradients) in workers.into_iter().zip(sent) {
                        model = self.updated(model, gradients)?;
                        copies[worker] = model.clone();
                    }
                } else {
                    model = self.merged(model, sent, workers.iter().map(|&worker| team[worker].weight).sum())?;
                    copies.fill(model.clone());
                }
            }
            if let Some(Validation { function, features, labels }) = self.validation {
                self.call(
                    function,
                    model.clone(),
                    [("val_features", features.clone()), ("val_labels", labels.clone())],
                )?;
            }
        }
        Ok(model)
    }

    /// What a worker sends for one round of its batches, from `start` on.
    fn work(&self, mut model: Model, worker: &Worker, epoch: usize, start: usize) -> Result<Model> {
        let (pool, end) =
            (self.host.pool(), worker.batches_per_epoch.min(start.saturating_add(self.batches_per_round)));
        let mut total: Option<Model> = None;
        for batch in start..end {
            let rows = worker.batches[(epoch * worker.batches_per_epoch + batch) % worker.batches.len()].clone();
            let [features, labels] = worker.share.batch(self.host, rows)?;
            let data = [("features", features), ("labels", labels)];
            let gradients = only_list(self.gradient, self.call(self.gradient, model.clone(), data)?)?;
            if batch + 1 < end || self.averages_models {
                model = self.updated(model, gradients.clone())?;
            }
            if !self.averages_models {
                total = Some(if let Some(total) = total { sum(pool, total, &gradients)? } else { gradients });
            }
        }
        scaled(pool, total.unwrap_or(model), BinaryOp::Multiply, worker.weight)
    }

    /// The model after the server has taken what all workers sent.
    fn merged(&self, model: Model, sent: Vec<Model>, total_weight: f64) -> Result<Model> {
        let (pool, mut sent) = (self.host.pool(), sent.into_iter());
        let Some(first) = sent.next() else { return Ok(model) };
        let total = sent.try_fold(first, |total, list| sum(pool, total, &list))?;
        if self.averages_models {
            scaled(pool, total, BinaryOp::Divide, total_weight)
        } else {
            self.updated(model, total)
        }
    }

    fn updated(&self, model: Model, gradients: Model) -> Result<Model> {
        only_list(self.update, self.call(self.update, model, [("gradients", Value::List(gradients))])?)
    }

    fn call<const COUNT: usize>(&self, function: &str, model: Model, more: [(&str, Value); COUNT]) -> Result<List> {
        let common = [("model", Value::List(model)), ("hyperparams", Value::List(self.hyperparams.clone()))];
        let arguments = common.into_iter().chain(more).map(|(name, value)| (Some(name.into()), value));
        self.host.call_function(function, arguments.collect(), false)
    }
}

fn only_list(function: &str, results: List) -> Result<Model> {
    match &results.items[..] {
        [Value::List(list)] => Ok(list.clone()),
        [other] => bail!(Type, "`{function}` must give `paramserv` a list, but gave {}", other.describe()),
        all => bail!(Type, "`{function}` must give `paramserv` one list, but has {} results", all.len()),
    }
}

fn scaled(pool: &Pool, mut model: Model, op: BinaryOp, factor: f64) -> Result<Model> {
    if factor != 1.0 {
        for item in &mut *Arc::make_mut(&mut model).items {
            *item = arithmetic::binary(pool, op, item, &factor.into())?;
        }
    }
    Ok(model)
}

fn sum(pool: &Pool, mut total: Model, more: &List) -> Result<Model> {
    if total.items.len() != more.items.len() {
        bail!(Shape, "`paramserv` cannot add lists of {} and {} elements", total.items.len(), more.items.len());
    }
    for (number, (item, term)) in (1..).zip(Arc::make_mut(&mut total).items.iter_mut().zip(&more.items)) {
        if !(item.type_of() | term.type_of()).is(Type::MATRIX | Type::NUMBER) || item.shape() != term.shape() {
            bail!(
                Type,
                "`paramserv` cannot add element {number} of two lists: {} and {}",
                item.describe(),
                term.describe()
            );
        }
        *item = arithmetic::binary(pool, BinaryOp::Add, item, term)?;
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::{Dense, Shape};

    use super::*;
    use crate::Settings;
    use crate::builtins::parameter_server::shares::Scheme;

    /// A model of one number. Its gradient is the batch's sum less the model, and an update adds the gradient.
    struct Script(Pool, Settings);

    fn number(list: &Value) -> f64 {
        let Value::List(list) = list else { panic!("not a list") };
        list.items[0].number().unwrap()
    }

    fn list_of(value: impl Into<Value>) -> List {
        List::unnamed(vec![value.into()])
    }

    impl Host for Script {
        fn pool(&self) -> &Pool {
            &self.0
        }

        fn settings(&self) -> &Settings {
            &self.1
        }

        fn print(&self, _: &str) -> Result<()> {
            Ok(())
        }

        fn warn(&self, _: &str) {}

        fn fresh_seed(&self) -> i64 {
            0
        }

        fn clock(&self) -> i64 {
            0
        }

        fn call_function(&self, _: &str, arguments: Vec<(Option<Arc<str>>, Value)>, _: bool) -> Result<List> {
            let model = number(&arguments[0].1);
            Ok(list_of(list_of(match &arguments[2].1 {
                Value::Matrix(features) => features.stored().iter().sum::<f64>() - model,
                gradients => model + number(gradients),
            })))
        }
    }

    /// One epoch over the rows 1, 2, 3 and so on, a row to a batch, on one thread.
    fn trained(rows: usize, workers: usize, change: impl FnOnce(&mut Training)) -> f64 {
        let host = Script(Pool::for_tests(), Settings::default());
        let data: Value =
            Dense::from_vec(&host.0, Shape::new(rows, 1), (1..=rows).map(|row| row as f64).collect()).unwrap().into();
        let mut training = Training {
            host: &host,
            gradient: "gradient",
            update: "update",
            hyperparams: Arc::default(),
            batches_per_round: 1,
            exchange: Exchange::Together { absent: 0 },
            averages_models: false,
            validation: None,
        };
        change(&mut training);
        let shares = Scheme::Contiguous.deal(&host.0, &[data.clone(), data], workers, || 0).unwrap();
        let team: Vec<_> = shares.into_iter().map(|share| Worker::of(share, 1)).collect();
        let thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        number(&Value::List(thread.install(|| training.run(list_of(0.0).into(), &team, 1)).unwrap()))
    }

    #[test]
    fn each_way_of_exchanging_has_its_own_result() {
        // The workers have the rows 1, 2 and 3, 4.
        assert_eq!(trained(4, 2, |_| {}), 4.0 + (2.0 - 4.0) + (4.0 - 4.0));
        assert_eq!(trained(4, 2, |training| training.exchange = Exchange::OneByOne), 4.0 + (2.0 - 1.0) + (4.0 - 4.0));
        assert_eq!(trained(4, 2, |training| training.exchange = Exchange::Together { absent: 1 }), 3.0 + (2.0 - 3.0));
        assert_eq!(trained(4, 2, |training| training.batches_per_round = usize::MAX), 2.0 + 4.0);
        assert_eq!(trained(4, 2, |training| training.averages_models = true), (2.0 + 4.0) / 2.0);
    }

    #[test]
    fn workers_may_outnumber_threads_and_run_out_of_rows() {
        assert_eq!(trained(50, 50, |_| {}), 1275.0);
        assert_eq!(trained(3, 2, |_| {}), 4.0 + (2.0 - 4.0));
        assert_eq!(trained(0, 0, |_| {}), 0.0);
    }
}
