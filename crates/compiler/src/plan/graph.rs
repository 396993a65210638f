//! A group as a graph whose every shape is known.

use ferrodml_kernels::aggregate::Over;
use ferrodml_kernels::{BinaryOp, Shape, cellwise, product};
use ferrodml_ops::primitive::{Folding, Primitive, ShapeCode};
use ferrodml_ops::{Facts, Outline};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Member;

ferrodml_kernels::id!(
    /// It is also the register of the vertex's value.
    VertexId
);

pub(super) type Args = SmallVec<[VertexId; 3]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Input,
    Int(usize),
    Primitive(Primitive),
    Ones(Shape),
    /// Random cells from -1 to 1.
    Probes {
        shape: Shape,
        seed: i64,
    },
    /// The least and the greatest cell of a matrix, or of a scalar.
    Bounds,
    /// Of `u` and `v`: bounds of the cells of `u %*% t(v)`.
    BoundsOfProduct,
    /// Of the bounds of each operand of a cell-wise operator: those of its result.
    BoundsOf(Primitive),
    /// Of bounds. This and the next two abandon the plan unless they hold.
    RequireFinite,
    /// Of the bounds and the number of columns of each factor of a chain: no run of them overflows or vanishes.
    RequireInRange,
    /// Of the number of rows in which terms cancel.
    RequireNoCancellation,
    /// The product of its arguments in twice the precision. Bit `i` says that the `i`-th is taken transposed.
    PreciseChain {
        transposed: u64,
    },
    /// Of a sparse pattern, `u` and `v`: the cells of `u %*% t(v)` at the pattern's positions, as a column.
    /// This and the next two abandon the plan if the pattern turns out to be dense.
    Sample,
    /// Of a pattern and a matrix: the matrix's cells at those positions.
    Gather,
    /// Of a pattern and such a column: the sparse matrix with those cells.
    Scatter,
    /// Of a table, a sparse `s`, a dense `d` and perhaps a scalar: the table plus or minus that times `t(s) %*% d`.
    UpdateRows(BinaryOp),
}

impl Task {
    pub(super) fn is_requirement(self) -> bool {
        matches!(self, Self::RequireFinite | Self::RequireInRange | Self::RequireNoCancellation)
    }

    /// All but the requirements also give up if their matrices do not fit in memory.
    pub(super) fn may_abandon(self) -> bool {
        self.is_requirement()
            || matches!(
                self,
                Self::BoundsOfProduct | Self::PreciseChain { .. } | Self::Sample | Self::Gather | Self::Scatter
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Bounds,
    /// With an estimate of the non-zeros, if it may be stored sparse. Any storage runs correctly under any plan.
    Matrix(Outline),
    /// A column with a cell for each stored position of a sparse matrix.
    Entries,
}

impl Kind {
    pub fn outline(self) -> Option<Outline> {
        if let Self::Matrix(outline) = self { Some(outline) } else { None }
    }

    pub fn shape(self) -> Option<Shape> {
        self.outline().map(|outline| outline.shape)
    }

    pub fn is_sparse(self) -> bool {
        self.outline().is_some_and(|outline| outline.nonzeros.is_some())
    }

    pub fn is_dense(self) -> bool {
        self.outline().is_some_and(|outline| outline.nonzeros.is_none())
    }

    pub fn cells(self) -> usize {
        self.shape().map_or(0, Shape::cells)
    }

    pub fn stored(self) -> f64 {
        self.outline().and_then(|outline| outline.nonzeros).unwrap_or(usize::MAX).min(self.cells()) as f64
    }

    pub fn density(self) -> f64 {
        self.stored() / self.cells().max(1) as f64
    }

    #[must_use]
    pub fn transposed_if(self, transposed: bool) -> Self {
        self.outline().map_or(self, |outline| Self::Matrix(outline.transposed_if(transposed)))
    }

    pub(super) fn dense(shape: Shape) -> Self {
        Self::Matrix(Outline::dense(shape))
    }

    /// The kind of a product, if the shapes fit.
    pub(super) fn times(self, right: Self) -> Option<Self> {
        let (left, right) = (self.outline()?, right.outline()?);
        product::result_shape(left.shape, right.shape).ok()?;
        Primitive::PRODUCT.facts(&[&Facts::of_outline(left), &Facts::of_outline(right)]).outline().map(Self::Matrix)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Vertex {
    pub task: Task,
    pub args: Args,
    pub kind: Kind,
    /// The member that it is, or was rewritten from.
    pub origin: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    /// The inputs come first, and each other vertex after its arguments.
    pub vertices: Vec<Vertex>,
    pub outputs: Vec<VertexId>,
    /// The rules that have fired.
    pub rules: Vec<&'static str>,
    /// The origin of the vertices that are added next.
    origin: usize,
    known: FxHashMap<(Task, Args), VertexId>,
}

impl std::ops::Index<VertexId> for Graph {
    type Output = Vertex;

    fn index(&self, id: VertexId) -> &Vertex {
        &self.vertices[id]
    }
}

impl Graph {
    /// Nothing if an operator's operands do not fit. `codes` are the values of the inputs that stand for shapes.
    pub fn of(inputs: &[Kind], codes: &[(usize, ShapeCode)], members: &[Member], outputs: &[usize]) -> Option<Self> {
        let vertices =
            inputs.iter().map(|&kind| Vertex { task: Task::Input, args: Args::new(), kind, origin: 0 }).collect();
        let (mut graph, mut ids) =
            (Self { vertices, ..Self::default() }, VertexId::below(inputs.len()).collect::<Vec<_>>());
        for (origin, member) in members.iter().enumerate() {
            graph.origin = origin;
            let args: Args = member.args.iter().map(|&arg| ids[arg]).collect();
            ids.push(match member.primitive {
                Primitive::Broadcast | Primitive::Unbroadcast => graph.spreading(member.primitive, &args, codes)?,
                primitive => graph.kind_of(primitive, &args).map(|_| graph.primitive(primitive, &args))?,
            });
        }
        graph.outputs = outputs.iter().map(|&output| ids[output]).collect();
        Some(graph.pruned())
    }

    /// Adds what a broadcast or its reverse comes to, which mostly is nothing.
    fn spreading(&mut self, primitive: Primitive, args: &[VertexId], codes: &[(usize, ShapeCode)]) -> Option<VertexId> {
        let code = |at: usize| match self[args[at]].task {
            Task::Int(code) => ShapeCode::from_int(code as i64),
            _ => codes.iter().find(|(input, _)| *input == args[at].0).map(|&(_, code)| code),
        };
        let own = ShapeCode(self[args[0]].kind.shape());
        if primitive == Primitive::Broadcast {
            let wider = code(1)?.0.filter(|&shape| Some(shape) != own.0);
            return Some(wider.map_or(args[0], |shape| self.add(Task::Primitive(primitive), args, Kind::dense(shape))));
        }
        let Folding { sums, factor } = Folding::new(own, code(1)?, code(2)?);
        let summed = sums.into_iter().fold(args[0], |terms, sum| self.primitive(sum, &[terms]));
        let factor = (factor != 1).then(|| self.add(Task::Int(factor), &[], Kind::Scalar));
        Some(factor.map_or(summed, |factor| self.primitive(Primitive::Binary(BinaryOp::Term), &[summed, factor])))
    }

    pub fn ids(&self) -> impl Iterator<Item = VertexId> + use<> {
        VertexId::below(self.vertices.len())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (VertexId, &Vertex)> {
        VertexId::below(self.vertices.len()).zip(&self.vertices)
    }

    pub fn most_cells(&self) -> usize {
        self.vertices.iter().map(|vertex| vertex.kind.cells()).max().unwrap_or(0)
    }

    /// Adds an operator whose operands fit. A size is known already, and needs no matrix.
    pub fn primitive(&mut self, primitive: Primitive, args: &[VertexId]) -> VertexId {
        match (primitive, self[args[0]].kind.shape()) {
            (Primitive::Extent(extent), Some(shape)) => self.add(Task::Int(extent.of(shape)), &[], Kind::Scalar),
            (Primitive::ShapeCode, shape) => self.add(Task::Int(ShapeCode(shape).to_int() as usize), &[], Kind::Scalar),
            _ => self.add(Task::Primitive(primitive), args, self.kind_of(primitive, args).expect("the operands fit")),
        }
    }

    /// Equal vertices are shared.
    pub fn add(&mut self, task: Task, args: &[VertexId], kind: Kind) -> VertexId {
        *self.known.entry((task, args.into())).or_insert_with(|| {
            self.vertices.push(Vertex { task, args: args.into(), kind, origin: self.origin });
            VertexId(self.vertices.len() - 1)
        })
    }

    /// Gives some vertices a sparse kind, and passes that on. No vertex becomes dense.
    pub fn make_sparse(&mut self, kinds: &[(VertexId, Kind)]) {
        for id in self.ids() {
            let kind = kinds.iter().find(|own| own.0 == id).map(|own| own.1).or_else(|| match self[id].task {
                Task::Primitive(primitive) if self[id].kind.is_dense() => self.kind_of(primitive, &self[id].args),
                _ => None,
            });
            self.vertices[id].kind = kind.unwrap_or(self[id].kind);
        }
    }

    pub fn bounds(&mut self, id: VertexId) -> VertexId {
        self.add(Task::Bounds, &[id], Kind::Bounds)
    }

    pub fn transposed_if(&mut self, transposed: bool, id: VertexId) -> VertexId {
        if transposed { self.primitive(Primitive::Transpose, &[id]) } else { id }
    }

    pub fn fired(&mut self, rule: &'static str) {
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
    }

    /// For each vertex, those that read it, once for each mention.
    pub fn readers(&self) -> Vec<SmallVec<[VertexId; 2]>> {
        let mut readers = vec![SmallVec::new(); self.vertices.len()];
        self.iter().for_each(|(id, vertex)| vertex.args.iter().for_each(|&arg| readers[arg].push(id)));
        readers
    }

    /// A copy in which `rewrite` may replace each vertex. It gets the copy so far, the vertex, and the new id of each
    /// vertex before it.
    pub fn rebuilt(&self, rewrite: impl FnMut(&mut Self, VertexId, &[VertexId]) -> Option<VertexId>) -> Self {
        self.copied(|_| true, rewrite).pruned()
    }

    fn pruned(&self) -> Self {
        let mut is_needed: Vec<_> =
            self.vertices.iter().map(|vertex| vertex.task == Task::Input || vertex.task.is_requirement()).collect();
        self.outputs.iter().for_each(|&output| is_needed[output] = true);
        for (id, vertex) in self.iter().rev() {
            if is_needed[id] {
                vertex.args.iter().for_each(|&arg| is_needed[arg] = true);
            }
        }
        self.copied(|id| is_needed[id], |_, _, _| None)
    }

    fn copied(
        &self,
        is_kept: impl Fn(VertexId) -> bool,
        mut rewrite: impl FnMut(&mut Self, VertexId, &[VertexId]) -> Option<VertexId>,
    ) -> Self {
        let vertices: Vec<_> = self.vertices.iter().take_while(|vertex| vertex.task == Task::Input).cloned().collect();
        let mut ids: Vec<_> = VertexId::below(vertices.len()).collect();
        let mut copy = Self { vertices, rules: self.rules.clone(), ..Self::default() };
        for (id, vertex) in self.iter().skip(ids.len()) {
            copy.origin = vertex.origin;
            let new_id = is_kept(id).then(|| {
                rewrite(&mut copy, id, &ids).unwrap_or_else(|| {
                    copy.add(vertex.task, &vertex.args.iter().map(|&arg| ids[arg]).collect::<Args>(), vertex.kind)
                })
            });
            ids.push(new_id.unwrap_or(VertexId(usize::MAX)));
        }
        copy.outputs = self.outputs.iter().map(|&output| ids[output]).collect();
        copy
    }

    fn kind_of(&self, primitive: Primitive, args: &[VertexId]) -> Option<Kind> {
        let kinds: SmallVec<[_; 3]> = args.iter().map(|&arg| self[arg].kind).collect();
        let first = kinds[0];
        Some(match primitive {
            Primitive::Unary(_) | Primitive::Binary(_) | Primitive::Select
                if kinds.iter().all(|kind| kind.shape().is_none()) =>
            {
                if kinds.contains(&Kind::Entries) {
                    Kind::Entries
                } else {
                    Kind::Scalar
                }
            }
            Primitive::Unary(op) if op.keeps_zeros() => first,
            Primitive::Unary(_) => Kind::dense(first.shape()?),
            Primitive::Binary(op) => binary_kind(op, first, kinds[1])?,
            Primitive::Select => {
                let shape = cellwise::select_shape(kinds.iter().filter_map(|kind| kind.shape())).ok()?;
                kinds.iter().copied().find(|kind| kind.is_sparse()).unwrap_or(Kind::dense(shape))
            }
            Primitive::Aggregate(_, Over::All) | Primitive::Extent(_) => first.shape().map(|_| Kind::Scalar)?,
            Primitive::Aggregate(..) => Kind::dense(primitive.facts(&[&Facts::of_outline(first.outline()?)]).shape()?),
            Primitive::Product([left, right]) => first.transposed_if(left).times(kinds[1].transposed_if(right))?,
            Primitive::ShapeCode => Kind::Scalar,
            Primitive::Broadcast | Primitive::Unbroadcast => return None,
            Primitive::Transpose => first.shape().map(|_| first.transposed_if(true))?,
        })
    }
}

/// This is no estimate, but decides what is fused. A plan does not know the values of scalars, so with one a sparse
/// matrix may always stay sparse.
fn binary_kind(op: BinaryOp, a: Kind, b: Kind) -> Option<Kind> {
    const NARROW: usize = 32;
    let shape = match (a.shape(), b.shape()) {
        (Some(a), Some(b)) => cellwise::broadcast_shape(op, a, b).ok()?,
        (a, b) => a.or(b)?,
    };
    let whole = || [a, b].into_iter().filter(|kind| kind.shape() == Some(shape));
    // Beside a dense matrix, expanding a sparse one adds little to the work, unless its zeros would absorb that.
    let absorbs =
        matches!(op, BinaryOp::Multiply | BinaryOp::Term | BinaryOp::Divide | BinaryOp::And) && shape.cols > NARROW;
    let is_dense = whole().any(Kind::is_dense) && !absorbs;
    let sparse = whole().filter(|kind| kind.is_sparse() && !is_dense).max_by(|a, b| a.stored().total_cmp(&b.stored()));
    Some(sparse.unwrap_or(Kind::dense(shape)))
}
