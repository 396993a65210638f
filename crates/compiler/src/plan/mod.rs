//! Planning late. A group of primitives is planned when it first runs, from the real shapes and storage of its
//! inputs, and the plan is cached under what it relied on.

mod block;
mod chain;
mod chain_order;
mod describe;
mod fusion;
mod graph;
mod nonzeros;
mod ordering;
mod reordering;
mod sampling;
mod steps;
mod sums;
mod updates;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, PoisonError, RwLock};

use ferrodml_ir::{Axes, Function, Node, Op, Site, ValueId};
use ferrodml_kernels::{Pool, Share};
use ferrodml_ops::primitive::{Primitive, ShapeCode};
use ferrodml_ops::{Facts, Outline, Type, Value};
use graph::Graph;
pub use graph::{Kind, Task, VertexId};
use reordering::Reordering;
pub use reordering::Safeguard;
use smallvec::SmallVec;
pub use steps::{Plan, PlanStep, StepAction};

use crate::options::{Options, Pass};

/// With no matrix this large, a group takes about as long as planning it would. It then runs as it was written, so a
/// loop over small matrices of ever new sizes never plans.
const FEWEST_PLANNED_CELLS: usize = 8192;
const MOST_CACHED_PLANS: usize = 8;

#[derive(Debug)]
pub struct Group {
    members: Vec<Member>,
    /// Values are numbered with the inputs first, and then the members.
    input_names: Vec<Option<Arc<str>>>,
    /// The inputs that stand for shapes. A plan relies on their values.
    code_inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// An output that is next assigned to a part. The target and the bounds then follow the inputs, and the target
    /// follows the outputs.
    pub assigned: Option<(usize, Axes)>,
    tuning: Tuning,
    written: Arc<Plan>,
    plans: RwLock<VecDeque<(Key, Arc<Plan>)>>,
}

#[derive(Debug)]
struct Member {
    primitive: Primitive,
    args: SmallVec<[usize; 3]>,
    name: Option<Arc<str>>,
    site: Site,
}

/// What the options allow a plan.
#[derive(Clone, Copy, Debug)]
struct Tuning {
    sums: bool,
    chains: bool,
    sampling: bool,
    fusion: bool,
    reuse_buffers: bool,
    machine_code: bool,
    orders: bool,
    always_orders: bool,
    overlaps: bool,
    fewest_cells: usize,
}

type Codes = Vec<(usize, ShapeCode)>;
type Key = (SmallVec<[Kind; 8]>, Codes, Option<Safeguard>);

/// Where a plan came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Known,
    First,
    /// Planned again, for other inputs.
    Again,
}

impl Group {
    pub fn new(function: &Function, node: &Node, options: &Options) -> Self {
        let region = &node.regions[0];
        let values: Vec<_> =
            region.params.iter().copied().chain(region.nodes.iter().map(|member| member.outs[0])).collect();
        let number =
            |value: &ValueId| values.iter().position(|own| own == value).expect("a group reads only its own values");
        let member = |node: &Node| {
            let Op::Primitive(primitive) = node.op else { unreachable!("a group holds only primitives") };
            let name = function.value_name(node.outs[0]).cloned();
            Member { primitive, args: node.args.iter().map(number).collect(), name, site: node.site.clone() }
        };
        let members: Vec<_> = region.nodes.iter().map(member).collect();
        let outputs: Vec<_> = region.results.iter().map(number).collect();
        let tuning = Tuning {
            sums: options.runs(Pass::SumProduct),
            chains: options.runs(Pass::Chains),
            sampling: options.runs(Pass::Sampling),
            fusion: options.runs(Pass::Fusion),
            reuse_buffers: options.runs(Pass::ReuseBuffers),
            machine_code: options.runs(Pass::MachineCode),
            orders: options.runs(Pass::OperatorOrder),
            overlaps: options.runs(Pass::Overlap),
            always_orders: options.always_saves_memory,
            fewest_cells: if options.plans_tiny_work { 0 } else { FEWEST_PLANNED_CELLS },
        };
        let input_names = region.params.iter().map(|&param| function.value_name(param).cloned()).collect();
        let written = Arc::new(Plan::as_written(region.params.len(), &members, &outputs));
        let spreading =
            members.iter().filter(|own| matches!(own.primitive, Primitive::Broadcast | Primitive::Unbroadcast));
        let codes = spreading.flat_map(|member| &member.args[1..]).copied();
        let code_inputs = BTreeSet::from_iter(codes.filter(|&arg| arg < region.params.len())).into_iter().collect();
        Self { members, input_names, code_inputs, outputs, assigned: None, tuning, written, plans: RwLock::default() }
    }

    /// Sets what explanations call the inputs and the members.
    pub(crate) fn name_values(&mut self, inputs: Vec<String>, members: impl Iterator<Item = String>) {
        self.input_names = inputs.into_iter().map(|name| Some(name.into())).collect();
        self.members.iter_mut().zip(members).for_each(|(member, name)| member.name = Some(name.into()));
    }

    pub fn input_count(&self) -> usize {
        self.input_names.len()
    }

    /// Where the group starts in the script.
    pub fn span(&self) -> ferrodml_syntax::Span {
        self.members[0].site.span
    }

    /// The place in the script of the operator that a step comes from.
    pub fn site(&self, step: &PlanStep) -> &Site {
        &self.members[step.origin].site
    }

    /// Whether its remote jobs may run at once.
    pub fn overlaps(&self) -> bool {
        self.tuning.overlaps
    }

    /// As [`Self::site`], for each operator of a fused step.
    pub fn sites(&self, plan: &Plan, step: &PlanStep) -> Vec<&Site> {
        match (&step.action, &plan.graph) {
            (StepAction::Block { members, .. } | StepAction::Nonzeros { members, .. }, Some(graph)) => {
                members.iter().map(|&id| &self.members[graph[id].origin].site).collect()
            }
            _ => vec![self.site(step)],
        }
    }

    /// Each primitive with its operands. Values are numbered with the inputs first, and then the members.
    pub fn members(&self) -> impl Iterator<Item = (Primitive, &[usize])> {
        self.members.iter().map(|member| (member.primitive, &member.args[..]))
    }

    /// The numbers of the values that the group gives.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// Whether the plan for these inputs may round otherwise than the members would one by one.
    pub fn may_reorder(&self, inputs: &[Value]) -> bool {
        let Tuning { sums, chains, sampling, fusion, .. } = self.tuning;
        (sums || chains || sampling || fusion) && !self.is_surely_small(inputs)
    }

    fn is_surely_small(&self, inputs: &[Value]) -> bool {
        let longest = inputs.iter().filter_map(Value::shape).map(|shape| shape.rows.max(shape.cols)).max().unwrap_or(0);
        longest * longest < self.tuning.fewest_cells
    }

    /// The plan for these inputs. Without a safeguard it assumes nothing of their cells, and is never abandoned.
    pub fn plan(&self, inputs: &[Value], safeguard: Option<Safeguard>, pool: &Pool) -> (Arc<Plan>, Freshness) {
        let (plan, freshness) = self.cached_plan(inputs, safeguard, pool.budget());
        (self.ordered(plan, |peak| pool.can_spare(peak)), freshness)
    }

    /// The plan in the order with the lowest peak, unless memory can spare the peak that it has.
    fn ordered(&self, plan: Arc<Plan>, can_spare: impl FnOnce(usize) -> bool) -> Arc<Plan> {
        let Tuning { orders, always_orders, reuse_buffers, .. } = self.tuning;
        let is_wanted = orders && plan.peak > 0 && (always_orders || !can_spare(plan.peak));
        is_wanted.then(|| plan.leaner(reuse_buffers)).flatten().unwrap_or(plan)
    }

    fn cached_plan(&self, inputs: &[Value], safeguard: Option<Safeguard>, budget: usize) -> (Arc<Plan>, Freshness) {
        let written = || (self.written.clone(), Freshness::Known);
        if self.is_surely_small(inputs) {
            return written();
        }
        let Some(kinds) = inputs.iter().map(Kind::of).collect() else { return written() };
        let key: Key = (kinds, self.codes(|input| Some(&inputs[input])), safeguard);
        if let Some((_, plan)) =
            self.plans.read().unwrap_or_else(PoisonError::into_inner).iter().find(|(own, _)| *own == key)
        {
            return (plan.clone(), Freshness::Known);
        }
        let numbers: Vec<_> = inputs.iter().map(Value::number).collect();
        let fresh = self.make_plan(&key.0, &key.1, &numbers, safeguard, Some(budget)).map(Arc::new);
        let mut plans = self.plans.write().unwrap_or_else(PoisonError::into_inner);
        let freshness = match fresh {
            None => Freshness::Known,
            Some(_) if plans.iter().all(|(_, plan)| Arc::ptr_eq(plan, &self.written)) => Freshness::First,
            Some(_) => Freshness::Again,
        };
        let plan = fresh.unwrap_or_else(|| self.written.clone());
        plans.truncate(MOST_CACHED_PLANS - 1);
        plans.push_front((key, plan.clone()));
        (plan, freshness)
    }

    fn codes<'v>(&self, value: impl Fn(usize) -> Option<&'v Value>) -> Codes {
        self.code_inputs.iter().filter_map(|&input| Some((input, ShapeCode::read(value(input)?)?))).collect()
    }

    /// The plan that a run is expected to make, if the facts give every shape.
    pub fn expected_plan(&self, inputs: &[&Facts], budget: Option<usize>) -> Option<Arc<Plan>> {
        let kind =
            |facts: &&Facts| facts.outline().map(Kind::Matrix).or(facts.is(Type::NUMBER).then_some(Kind::Scalar));
        let kinds: Vec<_> = inputs.iter().map(kind).collect::<Option<_>>()?;
        let numbers: Vec<_> = inputs.iter().map(|facts| facts.number()).collect();
        let plan = self.make_plan(
            &kinds,
            &self.codes(|input| inputs[input].constant.as_ref()),
            &numbers,
            Some(Safeguard::Cheapest),
            budget,
        );
        let with_inputs = |peak| {
            kinds.iter().filter_map(|kind| kind.outline()).map(|own| own.bytes()).fold(peak, usize::saturating_add)
        };
        let can_spare = |peak| budget.is_none_or(|budget| with_inputs(peak) <= Share::AT_EASE.of(budget));
        Some(self.ordered(plan.map_or_else(|| self.written.clone(), Arc::new), can_spare))
    }

    /// Nothing if the work is small, or if an operator is going to fail: as written, it fails in its turn.
    fn make_plan(
        &self,
        inputs: &[Kind],
        codes: &Codes,
        numbers: &[Option<f64>],
        safeguard: Option<Safeguard>,
        budget: Option<usize>,
    ) -> Option<Plan> {
        let mut graph = Graph::of(inputs, codes, &self.members, &self.outputs)
            .filter(|graph| graph.most_cells() >= self.tuning.fewest_cells)?;
        if let Some(safeguard) = safeguard {
            let reordering = Reordering { safeguard, weighs_safeguard: self.tuning.fewest_cells > 0 };
            if self.tuning.sums {
                graph = sums::rewrite(&graph, reordering);
            }
            if self.tuning.chains {
                graph = chain_order::rewrite(&graph, reordering);
            }
            if self.tuning.sampling {
                graph = updates::rewrite(&sampling::rewrite(&graph));
            }
        }
        Some(fusion::plan(graph, self.tuning, numbers, budget.map_or(usize::MAX, |budget| Share::AT_EASE.of(budget))))
    }
}

impl Kind {
    fn of(value: &Value) -> Option<Self> {
        // Rounded, so that a count that drifts from round to round needs no new plan.
        let nonzeros = value.sparse_nonzeros().map(usize::next_power_of_two);
        value
            .matrix_shape()
            .map(|shape| Self::Matrix(Outline { shape, nonzeros }))
            .or(value.number().map(|_| Self::Scalar))
    }
}
