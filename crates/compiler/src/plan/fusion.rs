//! Choosing what to fuse, what to compute again and what to keep.
//!
//! Each vertex gets a stage. An operator that works row by row can share a stage with the operands whose rows it
//! follows; anything that it needs whole comes from an earlier stage. The connected vertices of one stage that have the
//! same rows become one block program.

use ferrodml_kernels::aggregate::Over;
use ferrodml_ops::primitive::Primitive;

use super::graph::{Graph, Kind, Task, Vertex, VertexId};
use super::steps::{Plan, PlanStep, StepAction};
use super::{Tuning, block, nonzeros};

/// The most cells of a factor or partial result that every tile of a block reads or updates.
const LARGEST_SIDE: usize = 1 << 16;

/// How a vertex can be part of a block program.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub rows: usize,
    /// Its result is an aggregate, complete only when the block has run.
    pub is_sink: bool,
    /// For each argument, whether it is read row by row.
    pub follows: [bool; 3],
}

struct Schedule {
    graph: Graph,
    roles: Vec<Option<Role>>,
    stages: Vec<usize>,
    /// The vertices, each after its arguments.
    order: Vec<VertexId>,
    fuses: bool,
}

/// `numbers` are the values of the scalar inputs, as a hint.
pub(super) fn plan(mut graph: Graph, tuning: Tuning, numbers: &[Option<f64>], most_side_bytes: usize) -> Plan {
    let mut passes = if tuning.fusion { nonzeros::passes(&mut graph, numbers) } else { Vec::new() };
    let is_free = |id| !passes.iter().any(|pass| pass.members.contains(&id));
    let roles = graph
        .iter()
        .map(|(id, vertex)| role(&graph, vertex, tuning.fewest_cells > 0, most_side_bytes).filter(|_| is_free(id)))
        .collect();
    let order = graph.ids().filter(|&id| graph[id].task != Task::Input).collect();
    let mut schedule = Schedule { stages: vec![0; graph.vertices.len()], graph, roles, order, fuses: tuning.fusion };
    if tuning.fusion {
        schedule.stage_early();
        schedule.stage_late();
    } else {
        schedule.stages = (0..schedule.stages.len()).collect();
    }
    let (graph, mut units, mut steps) = (&schedule.graph, schedule.units(), Vec::new());
    passes.retain(|pass| pass.gather(graph, &mut units));
    for members in units {
        steps.extend(passes.iter().find(|pass| pass.members == members).map(|pass| block::sparse_step(graph, pass)));
        let largest = members
            .iter()
            .flat_map(|&id| graph[id].args.iter().copied().chain([id]))
            .map(|id| graph[id].kind.cells())
            .max();
        let may_overwrite = tuning.reuse_buffers
            && matches!(graph[members[0]].task, Task::Primitive(primitive) if primitive.is_cellwise());
        if schedule.roles[members[0]].is_some()
            && (members.len() > 1 || may_overwrite)
            && largest >= Some(tuning.fewest_cells / 4)
        {
            steps.push(block::step(graph, &schedule.roles, &members, tuning.machine_code));
        } else {
            steps.extend(members.iter().map(|&id| {
                PlanStep::new(StepAction::Task(graph[id].task), &graph[id].args, vec![id], graph[id].origin)
            }));
        }
    }
    Plan::new(steps, schedule.graph, tuning.reuse_buffers)
}

/// With `weighs_cost`, a product that is quicker on its own has no role. Nor has one that needs more than
/// `most_side_bytes` whole, since only a product on its own can then be cut another way.
fn role(graph: &Graph, vertex: &Vertex, weighs_cost: bool, most_side_bytes: usize) -> Option<Role> {
    let Task::Primitive(primitive) = vertex.task else { return None };
    let kind = |position: usize| vertex.args.get(position).map_or(Kind::Scalar, |&arg| graph[arg].kind);
    if (0..3)
        .map(kind)
        .chain([vertex.kind])
        .any(|kind| kind == Kind::Entries || (kind.shape().is_some() && kind.cells() == 0))
    {
        return None;
    }
    if primitive.is_cellwise() {
        let rows = vertex.kind.shape().filter(|_| vertex.kind.is_dense())?.rows;
        return Some(Role {
            rows,
            is_sink: false,
            follows: [0, 1, 2].map(|position| kind(position).shape().is_some_and(|shape| shape.rows == rows)),
        });
    }
    let left = kind(0).shape()?;
    let suits_tiles = |side_cells: usize, is_vector: bool| {
        !weighs_cost || is_vector || (side_cells <= LARGEST_SIDE && 8 * side_cells <= left.cells())
    };
    let (is_sink, follows_second) = match primitive {
        Primitive::Aggregate(_, Over::Rows) if kind(0).is_dense() => (false, false),
        Primitive::Aggregate(aggregate, _) if kind(0).is_dense() && aggregate.folding_op().is_some() => (true, false),
        Primitive::Product([transposed, right_transposed]) if kind(1).is_dense() && vertex.kind.is_dense() => {
            let is_vector = vertex.kind.shape()?.cols == 1;
            let side_cells = if transposed { vertex.kind.cells() } else { kind(1).cells() };
            (side_cells <= most_side_bytes / size_of::<f64>()).then_some(())?;
            let is_symmetric = vertex.args[0] == vertex.args[1] && left.cols > 16;
            // A sparse row picks a few rows of the factor, however large that is.
            let picks_rows = kind(0).is_sparse() && !transposed && !right_transposed;
            ((picks_rows || suits_tiles(side_cells, is_vector)) && !(transposed && (right_transposed || is_symmetric)))
                .then_some((transposed, transposed))?
        }
        _ => return None,
    };
    Some(Role { rows: left.rows, is_sink, follows: [true, follows_second, false] })
}

impl Schedule {
    /// Whether `reader` can take its argument at `position` tile by tile, as it is made.
    fn streams(&self, reader: VertexId, position: usize) -> bool {
        let maker = self.roles[self.graph[reader].args[position]];
        self.roles[reader].is_some_and(|role| role.follows[position]) && maker.is_some_and(|role| !role.is_sink)
    }

    fn stage_early(&mut self) {
        for &id in &self.order {
            let after = |(position, &arg): (usize, &VertexId)| {
                self.stages[arg] + usize::from(self.graph[arg].task != Task::Input && !self.streams(id, position))
            };
            self.stages[id] = self.graph[id].args.iter().enumerate().map(after).max().unwrap_or(0);
        }
    }

    /// Moves each vertex but the aggregates up to its first reader. One that is cheaper to make again than to store
    /// and load is copied into the stage of each later reader.
    fn stage_late(&mut self) {
        let mut readers = self.graph.readers();
        let is_cheap = self.cheap_to_repeat();
        for at in (0..self.order.len()).rev() {
            let id = self.order[at];
            let mut uses: Vec<_> = readers[id].iter().flat_map(|&reader| self.uses(reader, id)).collect();
            uses.sort_unstable();
            let Some(&(first, ..)) = uses.first().filter(|_| !self.roles[id].is_some_and(|role| role.is_sink)) else {
                continue;
            };
            self.stages[id] = first;
            if !is_cheap[id]
                || self.graph.outputs.contains(&id)
                || !uses.iter().all(|&(_, reader, position)| self.streams(reader, position))
            {
                continue;
            }
            for same_stage in uses.chunk_by(|a, b| a.0 == b.0).skip(1) {
                let copy = VertexId(self.graph.vertices.len());
                self.graph.fired("recompute");
                self.graph.vertices.push(self.graph[id].clone());
                self.graph[id].args.iter().for_each(|&arg| readers[arg].push(copy));
                self.roles.push(self.roles[id]);
                self.stages.push(same_stage[0].0);
                self.order.insert(at, copy);
                same_stage.iter().for_each(|&(_, reader, position)| self.graph.vertices[reader].args[position] = copy);
            }
        }
    }

    /// For each mention of `id` by `reader`: the last stage that `id` could be in, the reader and the position.
    fn uses(&self, reader: VertexId, id: VertexId) -> impl Iterator<Item = (usize, VertexId, usize)> {
        let positions =
            (0..self.graph[reader].args.len()).filter(move |&position| self.graph[reader].args[position] == id);
        positions
            .map(move |position| (self.stages[reader] - usize::from(!self.streams(reader, position)), reader, position))
    }

    /// The short chains of simple operators that read no more memory than storing and loading their result would take.
    fn cheap_to_repeat(&self) -> Vec<bool> {
        const MOST_OPERATORS: usize = 4;
        // For each vertex, the cells that making it reads and the operators that it takes.
        let mut efforts: Vec<(usize, usize)> = Vec::new();
        let mut is_cheap = Vec::new();
        for (id, vertex) in self.graph.iter() {
            let is_simple = match vertex.task {
                Task::Primitive(Primitive::Unary(op)) => !op.is_costly(),
                Task::Primitive(Primitive::Binary(op)) => !op.is_costly(),
                _ => false,
            };
            let effort = |(position, &arg): (usize, &VertexId)| match self.streams(id, position) {
                true if is_cheap[arg] => efforts[arg],
                // It would have to be stored in turn.
                true => (self.graph[arg].kind.cells().saturating_mul(2), 0),
                false => (self.graph[arg].kind.cells(), 0),
            };
            let total = vertex
                .args
                .iter()
                .enumerate()
                .map(effort)
                .fold((0usize, 1), |sum, one| (sum.0.saturating_add(one.0), sum.1 + one.1));
            is_cheap.push(
                self.roles[id].is_some() && is_simple && total.0 / 2 < vertex.kind.cells() && total.1 <= MOST_OPERATORS,
            );
            efforts.push(total);
        }
        is_cheap
    }

    /// The vertices in the order of running, with those that share a pass together.
    fn units(&self) -> Vec<Vec<VertexId>> {
        let mut order = self.order.clone();
        order.sort_by_key(|&id| self.stages[id]);
        let place: Vec<_> = self.graph.ids().map(|id| order.iter().position(|&own| own == id)).collect();
        let mut units = Vec::new();
        for stage in order.chunk_by(|&a, &b| self.stages[a] == self.stages[b]) {
            let mut open: Vec<Vec<VertexId>> = Vec::new();
            for &id in stage {
                let (joined, apart): (Vec<_>, _) =
                    open.into_iter().partition(|unit| unit.iter().any(|&member| self.share_rows(member, id)));
                let mut unit: Vec<_> = joined.into_iter().flatten().chain([id]).collect();
                unit.sort_by_key(|&member| place[member]);
                open = apart;
                open.push(unit);
            }
            units.extend(open);
        }
        units
    }

    /// Whether `later` reads the rows of `earlier`, or rows that `earlier` reads too.
    fn share_rows(&self, earlier: VertexId, later: VertexId) -> bool {
        let followed = |id: VertexId| {
            let follows = self.roles[id].map_or([false; 3], |role| role.follows);
            self.graph[id].args.iter().zip(follows).filter_map(|(&arg, follows)| follows.then_some(arg))
        };
        self.fuses && followed(later).any(|arg| arg == earlier || followed(earlier).any(|other| other == arg))
    }
}
