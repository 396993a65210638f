//! What the later steps of a plan will cost, once the next has run on the driver or in a cluster. The steps are
//! rehearsed on values that have only their outlines, and each way to divide them between the two sides is priced.

use std::sync::Arc;

use ferrodml_compiler::plan::{PlanStep, StepAction, Task};
use ferrodml_error::{Result, bail};
use ferrodml_kernels::Pool;
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Cut, Map, Split, Yield};
use ferrodml_ops::{Home, Outline, Remote, Store, Value};

use super::{is_in_cluster, spilling_time};

/// How many steps are weighed together. Each doubles the work.
const HORIZON: usize = 10;
/// A step on less costs nothing on either side, and is not counted.
const LEAST_BYTES: usize = 64 << 10;

/// The prices of a cluster, in seconds. Its results of rows are lazy, and stay there.
#[derive(Clone, Copy)]
pub struct Tariff {
    pub job: f64,
    /// Of sending or fetching so many bytes.
    pub transfer: fn(usize) -> f64,
    /// What is sent stays there, so the work at hand pays only this share for a value that outlives it.
    pub share_of_sending: f64,
    /// Whether it has the value, or a copy.
    pub has: fn(&Value) -> bool,
    /// It takes all work on what only it has.
    pub is_forced: bool,
}

/// What a later step wants of a value that is not there yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    OnDriver,
    /// As a side input, which goes by way of the driver.
    InEachTask,
}

/// One bit for each step.
type Steps = u32;

pub(crate) struct Outlook<'a> {
    tariff: Tariff,
    store: &'a Store,
    /// For each register, its value or what stands for that. It is unset if nothing is known.
    values: Vec<Value>,
    flows: Vec<Flow>,
    /// For each step, what it costs on the driver.
    spilling: Vec<f64>,
    /// The steps that have a choice, those that must run in the cluster, and those that take a job there.
    free: Steps,
    forced: Steps,
    merging: Steps,
}

/// A matrix, and the steps that it connects.
#[derive(Default)]
struct Flow {
    register: usize,
    bytes: usize,
    /// None, if it has been made. Then it is on one side or on both.
    maker: Steps,
    is_here: bool,
    is_there: bool,
    /// Whether the cluster keeps it, if it makes it.
    stays: bool,
    readers: Steps,
    whole_readers: Steps,
    last_reader: Steps,
}

impl Flow {
    fn is_only_there(&self, there: Steps) -> bool {
        if self.maker == 0 { !self.is_here } else { self.stays && self.maker & there != 0 }
    }

    fn is_fetched(&self, steps: Steps, there: Steps) -> bool {
        self.is_only_there(there) && (self.readers & steps & !there | self.whole_readers & there) != 0
    }

    fn is_sent(&self, there: Steps) -> bool {
        self.whole_readers & there != 0 || self.readers & there != 0 && !self.is_there && !self.is_only_there(there)
    }
}

impl<'a> Outlook<'a> {
    pub fn new(tariff: Tariff, store: &'a Store, values: Vec<Value>) -> Self {
        Self { tariff, store, values, flows: Vec::new(), spilling: Vec::new(), free: 0, forced: 0, merging: 0 }
    }

    /// Tells whether the step counts.
    pub fn add_step(&mut self, step: &PlanStep) -> bool {
        let args: Vec<_> = step.args.iter().map(|&(register, is_last)| (register.0, is_last)).collect();
        self.add(&step.action, &args, &step.outs.iter().map(|out| out.0).collect::<Vec<_>>())
    }

    /// As [`Self::add_step`]. Each argument is a register, and whether this is its last use.
    pub fn add(&mut self, action: &StepAction, args: &[(usize, bool)], outs: &[usize]) -> bool {
        if self.spilling.len() == HORIZON {
            return false;
        }
        let values: Vec<_> = args.iter().map(|&(register, _)| self.values[register].clone()).collect();
        let Some(Course { cuts, yields }) = Course::of(action, &values) else { return false };
        let results = yields.iter().map(|own| own.bytes());
        let bytes = values.iter().map(Value::bytes).chain(results).fold(0, usize::saturating_add);
        for (&out, &result) in outs.iter().zip(&yields) {
            self.values[out] = self.stand_in(result);
        }
        if bytes < LEAST_BYTES {
            return false;
        }
        let (step, forced, mut meets_cluster) = (1 << self.spilling.len(), self.forced, false);
        self.spilling.push(spilling_time(bytes, self.store.pool().budget()));
        for (position, &(register, is_last)) in args.iter().enumerate() {
            let Some(flow) = self.flow(register) else { continue };
            meets_cluster |= flow.is_only_there(forced);
            flow.readers |= step;
            flow.last_reader |= if is_last { step } else { 0 };
            flow.whole_readers |= if cuts.as_ref().is_some_and(|cuts| cuts[position] == Cut::Whole) { step } else { 0 };
        }
        for (&register, result) in outs.iter().zip(&yields) {
            let stays = matches!(result, Yield::Rows(_));
            self.merging |= if stays { 0 } else { step };
            self.flows.push(Flow { register, bytes: result.bytes(), maker: step, stays, ..Flow::default() });
        }
        match cuts {
            Some(_) if !self.tariff.is_forced => self.free |= step,
            Some(_) if meets_cluster => self.forced |= step,
            _ => {}
        }
        true
    }

    fn flow(&mut self, register: usize) -> Option<&mut Flow> {
        let value = &self.values[register];
        value.matrix_shape()?;
        let known = self.flows.iter().position(|flow| flow.register == register);
        let (bytes, is_here, is_there) = (value.bytes(), !is_in_cluster(value), (self.tariff.has)(value));
        Some(match known {
            Some(position) => &mut self.flows[position],
            None => self.flows.push_mut(Flow { register, bytes, is_here, is_there, ..Flow::default() }),
        })
    }

    fn stand_in(&self, result: Yield) -> Value {
        let outline = match result {
            Yield::Rows(outline) | Yield::Sum(outline) => outline,
            Yield::Matrix(shape) | Yield::Groups(shape) => Outline::dense(shape),
            Yield::Scalar => return Value::Double(1.0),
        };
        self.store.hold_at(outline, Home::Remote(Arc::new(Unmade)))
    }

    /// Of these steps, which come first, if those of `there` run in the cluster.
    fn time(&self, steps: Steps, there: Steps) -> f64 {
        let Tariff { job, transfer, share_of_sending, .. } = self.tariff;
        let on_driver = self.spilling.iter().enumerate().filter(|(step, _)| (steps & !there) >> step & 1 == 1);
        let (mut seconds, mut jobs) = (on_driver.map(|(_, seconds)| seconds).sum::<f64>(), self.merging & there);
        for flow in &self.flows {
            let (is_fetched, lives_on) = (flow.is_fetched(steps, there), flow.last_reader & steps == 0);
            if flow.is_only_there(there) && (is_fetched || lives_on) {
                jobs |= flow.maker;
            }
            let share = if flow.maker == 0 || lives_on { share_of_sending } else { 1.0 };
            seconds += transfer(flow.bytes) * (f64::from(is_fetched) + share * f64::from(flow.is_sent(there)));
        }
        // A fetch takes a job too. Later work on the driver repays that, unless its results go back.
        let goes_back = self.flows.iter().any(|flow| flow.maker & !there != 0 && flow.stays && flow.is_sent(there));
        let fetches = self.flows.iter().filter(|flow| goes_back && flow.maker == 0 && flow.is_fetched(steps, there));
        seconds + job * (jobs.count_ones() as usize + fetches.count()) as f64
    }

    /// Of the first step on the driver and in the cluster: the least time of all, and the steps that then run there.
    fn quickest(&self) -> [(f64, Steps); 2] {
        let (all, mut quickest) = ((1 << self.spilling.len()) - 1, [(f64::INFINITY, 0); 2]);
        for there in (0..=self.free).filter(|there| there & !self.free == 0).map(|there| there | self.forced) {
            let (seconds, best) = (self.time(all, there), &mut quickest[there as usize & 1]);
            if seconds < best.0 {
                *best = (seconds, there);
            }
        }
        quickest
    }

    pub fn advice(&self) -> Advice {
        let [on_driver, in_cluster] = self.quickest();
        let there = if in_cluster.0 < on_driver.0 { in_cluster.1 } else { on_driver.1 };
        let need = |flow: &Flow| match flow.whole_readers & there {
            _ if flow.maker != 0 => None,
            0 => flow.is_fetched(Steps::MAX, there).then_some((flow.register, Need::OnDriver)),
            _ => Some((flow.register, Need::InEachTask)),
        };
        // The quotes have what the first step costs alone.
        let leaning = match self.free & 1 {
            0 => 0.0,
            _ => in_cluster.0 - on_driver.0 - (self.time(1, 1) - self.time(1, 0)),
        };
        Advice { leaning, needs: self.flows.iter().filter_map(need).collect() }
    }
}

pub(crate) struct Advice {
    /// How much longer the later steps take if the first runs in the cluster. It may be negative.
    pub leaning: f64,
    /// By register.
    pub needs: Vec<(usize, Need)>,
}

/// How a step would run.
struct Course {
    /// Nothing if only the driver can run it.
    cuts: Option<Vec<Cut>>,
    /// None, if they cannot be told.
    yields: Vec<Yield>,
}

impl Course {
    /// Nothing if it moves no value, or cannot be told.
    fn of(action: &StepAction, args: &[Value]) -> Option<Self> {
        let of_map = |map: Map| Self { cuts: Some(map.cuts), yields: map.yields };
        let of_rows = |outline| Self { cuts: Some(vec![Cut::Rows; args.len()]), yields: vec![Yield::Rows(outline)] };
        let of_primitive = |primitive: Primitive| match primitive.split(args).ok()?? {
            Split::Map(map) => Some(of_map(map)),
            _ => primitive.outline(args).map(of_rows),
        };
        let on_driver = |yields| Some(Self { cuts: None, yields });
        match action {
            _ if args.iter().any(|arg| arg.matrix_shape().is_none() && arg.number().is_none()) => None,
            StepAction::Block { program, .. } => {
                Map::of_block(program, args).map(of_map).or_else(|| on_driver(Vec::new()))
            }
            // It declines what is not at hand, and the steps of its members follow.
            StepAction::Nonzeros { .. } => None,
            StepAction::Task(task) => match *task {
                Task::Ones(shape) | Task::Probes { shape, .. } => Some(of_rows(Outline::dense(shape))),
                Task::Int(_) | Task::Primitive(Primitive::Extent(_)) => {
                    on_driver(vec![Yield::Scalar]).filter(|_| args.is_empty())
                }
                _ if args.iter().all(Value::is_scalar) => on_driver(vec![Yield::Scalar]),
                Task::Primitive(primitive) => of_primitive(primitive),
                Task::Bounds => of_primitive(Primitive::Aggregate(Aggregate::Max, Over::All)),
                Task::UpdateRows(_) => args[0].outline().map(of_rows),
                _ => on_driver(Vec::new()),
            },
        }
    }
}

/// The home of a result that is only rehearsed.
#[derive(Debug)]
struct Unmade;

impl Remote for Unmade {
    fn fetch(&self, _: &Pool) -> Result<Value> {
        bail!(Internal, "internal error: a matrix is read before it is made")
    }

    fn bytes(&self) -> usize {
        0
    }

    fn fetch_time(&self) -> f64 {
        0.0
    }
}
