//! The block program: the one unit of parallel work.
//!
//! It is plain data. Some inputs are cut by rows and others are seen whole; each step makes a run of rows from runs of
//! rows; an output is either cut by rows too, or a partial aggregate with a rule to combine it. Run over cache-sized
//! tiles, as here, it is operator fusion: no intermediate matrix, and one generated loop for a run of cell-wise steps.

mod check;
mod layout;
mod loops;
mod nonzeros;
mod run;
mod schedule;
mod worker;

pub use layout::LastLayout;
pub use nonzeros::run_on_nonzeros;
pub use run::{run, run_on_some_rows};

use crate::aggregate::Aggregate;
use crate::compressed::Compressed;
use crate::{BinaryOp, Matrix, Shape, UnaryOp};

crate::id!(StepId);
crate::id!(InputId);

/// Whoever makes a program has checked that its shapes fit, and that none is empty.
#[derive(Clone, Debug, Default, Hash, serde::Serialize, serde::Deserialize)]
pub struct BlockProgram {
    pub rows: usize,
    pub steps: Vec<BlockStep>,
    pub outputs: Vec<Output>,
    /// The inputs that an output of their shape is written over, if nothing else holds them.
    pub spent_inputs: Vec<InputId>,
    /// Whether to generate machine code, where the processor allows. The bits are the same.
    pub generates_code: bool,
    /// Only for a run on all rows in memory.
    #[serde(skip)]
    pub inset: Option<Inset>,
    #[serde(skip)]
    pub last_layout: LastLayout,
}

/// Makes the output of a step a window of a larger matrix, whose other cells are not set. An assignment of it to that
/// part of such a matrix then has only to copy those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inset {
    pub step: StepId,
    pub within: Shape,
    pub top: usize,
    pub left: usize,
    /// The input that will be assigned to. It becomes that matrix, if nothing else holds it but a spent view of the same part.
    pub target: Option<InputId>,
}

#[derive(Clone, Debug, Default)]
pub enum Input {
    Matrix(Matrix),
    /// Only for an input that is cut by rows.
    Compressed(Compressed),
    Scalar(f64),
    /// A matrix that an output has taken over.
    #[default]
    Taken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Source {
    /// The result of an earlier step.
    Step(StepId),
    /// An input that is cut by rows. If it has one column, that is repeated across the step's width.
    Rows(InputId),
    /// An input that is a scalar, one cell or one row, and is repeated down the rows.
    Side(InputId),
}

#[derive(Clone, Copy, Debug, Hash, serde::Serialize, serde::Deserialize)]
pub struct BlockStep {
    pub op: StepOp,
    /// The columns of the result.
    pub width: usize,
}

#[derive(Clone, Copy, Debug, Hash, serde::Serialize, serde::Deserialize)]
pub enum StepOp {
    Unary(UnaryOp, Source),
    Binary(BinaryOp, Source, Source),
    Select(Source, Source, Source),
    RowAggregate(Aggregate, Source),
    /// The rows times a whole input, or times its transpose.
    Product {
        left: Source,
        right: InputId,
        transposed: bool,
    },
}

#[derive(Clone, Copy, Debug, Hash, serde::Serialize, serde::Deserialize)]
pub enum Output {
    /// A step's result as a matrix.
    Rows(StepId),
    /// A fold over all cells, as one cell.
    Total(Aggregate, Source),
    /// A fold down each column.
    Columns(Aggregate, Source),
    /// `t(left) %*% right`.
    Cross { left: Source, right: Source },
}

impl BlockProgram {
    /// How far apart the rows of a step's output start, if there are gaps between them.
    fn inset_row_step(&self, step: StepId) -> Option<usize> {
        self.inset
            .filter(|inset| inset.step == step && inset.within.cols > self.steps[step].width)
            .map(|inset| inset.within.cols)
    }

    /// The step of each output that is cut by rows. None stands twice.
    fn stored_steps(&self) -> impl Iterator<Item = StepId> {
        self.outputs.iter().filter_map(|output| if let Output::Rows(step) = *output { Some(step) } else { None })
    }

    /// Whether an input is cut by rows.
    pub fn reads_rows(&self, input: InputId) -> bool {
        let of_steps = self.steps.iter().flat_map(|step| step.op.sources());
        of_steps
            .chain(self.outputs.iter().flat_map(|output| output.sources()))
            .any(|source| source == Source::Rows(input))
    }

    /// Whether an input is only the left factor of products with a vector, so that none of its cells is needed alone.
    pub fn only_multiplies_vectors(&self, input: InputId, width_of: impl Fn(Source) -> usize) -> bool {
        let own = Source::Rows(input);
        let is_wide_step =
            |step: &BlockStep| matches!(step.op, StepOp::Product { left, .. } if left == own && step.width > 1);
        let is_wide_cross =
            |output: &Output| matches!(*output, Output::Cross { left, right } if left == own && width_of(right) > 1);
        !(layout::dense_sources(self).any(|source| source == own)
            || self.steps.iter().any(is_wide_step)
            || self.outputs.iter().any(is_wide_cross))
    }

    /// The same work on cells of another shape, if it is all cell-wise, on one width, and gives only cells.
    pub fn for_other_cells(&self, Shape { rows, cols: width }: Shape) -> Option<Self> {
        let is_cellwise = |step: &BlockStep| {
            !matches!(step.op, StepOp::RowAggregate(..) | StepOp::Product { .. }) && step.width == self.steps[0].width
        };
        (self.steps.iter().all(is_cellwise) && self.stored_steps().count() == self.outputs.len()).then(|| Self {
            rows,
            steps: self.steps.iter().map(|&step| BlockStep { width, ..step }).collect(),
            outputs: self.outputs.clone(),
            generates_code: self.generates_code,
            ..Self::default()
        })
    }

    /// Whether every tile needs all of an input, which therefore must not be overwritten.
    pub fn reads_whole(&self, input: InputId) -> bool {
        let is_factor = |op| matches!(op, StepOp::Product { right, .. } if right == input);
        self.steps
            .iter()
            .any(|step| is_factor(step.op) || step.op.sources().any(|source| source == Source::Side(input)))
    }
}

impl StepOp {
    fn dense_sources(self) -> impl Iterator<Item = Source> {
        self.sources().skip(usize::from(matches!(self, Self::Product { .. })))
    }

    pub fn sources(self) -> impl Iterator<Item = Source> {
        let sources = match self {
            Self::Unary(_, a) | Self::RowAggregate(_, a) | Self::Product { left: a, .. } => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        sources.into_iter().flatten()
    }
}

impl Output {
    fn dense_sources(self) -> impl Iterator<Item = Source> {
        self.sources().skip(usize::from(matches!(self, Self::Cross { .. })))
    }

    pub fn sources(self) -> impl Iterator<Item = Source> {
        let sources = match self {
            Self::Rows(step) => [Some(Source::Step(step)), None],
            Self::Total(_, a) | Self::Columns(_, a) => [Some(a), None],
            Self::Cross { left, right } => [Some(left), Some(right)],
        };
        sources.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cellwise::{self, Operand};
    use crate::{Dense, Pool, aggregate, product};

    fn numbered(pool: &Pool, rows: usize, cols: usize) -> Matrix {
        let cells = (0..rows * cols).map(|cell| (cell * 7 % 5) as f64 - 2.0).collect();
        Dense::from_vec(pool, Shape::new(rows, cols), cells).unwrap().into()
    }

    /// `t(X) %*% (X %*% v)`.
    fn normal_product(rows: usize) -> BlockProgram {
        let product = BlockStep {
            op: StepOp::Product { left: Source::Rows(InputId(0)), right: InputId(1), transposed: false },
            width: 1,
        };
        BlockProgram {
            rows,
            steps: vec![product],
            outputs: vec![Output::Cross { left: Source::Rows(InputId(0)), right: Source::Step(StepId(0)) }],
            ..BlockProgram::default()
        }
    }

    #[test]
    fn a_pipeline_of_products_equals_its_parts_in_both_storages() {
        let pool = Pool::for_tests();
        let (x, v) = (numbered(&pool, 9_001, 17), numbered(&pool, 17, 1));
        let inner = product::multiply(&pool, &x, false, &v, false).unwrap();
        let wanted = product::multiply(&pool, &x, true, &inner, false).unwrap();
        for x in [x.to_sparse(&pool).unwrap().into(), x] {
            let got = run(&pool, &normal_product(9_001), &mut [Input::Matrix(x), Input::Matrix(v.clone())]).unwrap();
            assert_eq!(got[0].cells(), wanted.stored());
        }
    }

    fn random_program(random: &mut fastrand::Rng, rows: usize, width: usize) -> BlockProgram {
        let generated = |op: &BinaryOp| op.recipe().is_some() || *op == BinaryOp::Power;
        let binary: Vec<_> = BinaryOp::ALL.iter().copied().filter(generated).collect();
        let is_flat = random.bool();
        let mut whole = vec![Source::Rows(InputId(0)), Source::Rows(InputId(1))];
        let mut repeated = vec![Source::Side(InputId(2)), Source::Side(InputId(3))];
        repeated.extend([Source::Side(InputId(4)), Source::Rows(InputId(5))].into_iter().filter(|_| !is_flat));
        let mut program = BlockProgram { rows, spent_inputs: vec![InputId(0)], ..BlockProgram::default() };
        for step in StepId::below(random.usize(1..40)) {
            let a = *random.choice(&whole).unwrap();
            let [b, c] = [(); 2].map(|()| *random.choice([&whole[..], &repeated].concat().iter()).unwrap());
            let op = match random.u8(..10) {
                0 if !is_flat => StepOp::RowAggregate(Aggregate::Max, a),
                1 => StepOp::Select(b, a, c),
                2..5 => StepOp::Unary(random.choice(UnaryOp::ALL).unwrap(), a),
                5 => StepOp::Binary(*random.choice(&binary).unwrap(), b, a),
                _ => StepOp::Binary(*random.choice(&binary).unwrap(), a, b),
            };
            let is_narrow = matches!(op, StepOp::RowAggregate(..));
            program.steps.push(BlockStep { op, width: if is_narrow { 1 } else { width } });
            (if is_narrow { &mut repeated } else { &mut whole }).push(Source::Step(step));
            let aggregate = random.choice([Aggregate::Sum, Aggregate::Min, Aggregate::Max]).unwrap();
            let outputs = [Output::Rows(step), Output::Total(aggregate, Source::Step(step))];
            program.outputs.extend(outputs.into_iter().filter(|_| random.u8(..4) == 0));
        }
        program
    }

    #[test]
    fn generated_loops_give_the_bits_of_the_interpreter() {
        let (pool, mut random) = (Pool::for_tests(), fastrand::Rng::with_seed(17));
        let special = [0.0, -0.0, 0.5, -2.5, 1.0, 1e300, f64::INFINITY, f64::NAN];
        for _ in 0..400 {
            let (rows, width, seed) = (random.usize(1..90), random.usize(1..40), random.u64(..));
            let (program, has_window, rarity) =
                (random_program(&mut random, rows, width), random.bool(), random.usize(8..9000));
            let bits = |generates_code| {
                let mut random = fastrand::Rng::with_seed(seed);
                let mut matrix = |rows, cols| {
                    let cell =
                        |_| special.get(random.usize(..rarity)).copied().unwrap_or_else(|| random.f64() * 6.0 - 3.0);
                    Dense::from_vec(&pool, Shape::new(rows, cols), (0..rows * cols).map(cell).collect()).unwrap()
                };
                let window = matrix(rows + 2, width + 3).window(&pool, 1..rows + 1, 2..width + 2).unwrap();
                let second = if has_window { window } else { window.copied(&pool).unwrap() };
                let [a, b, row, column] = [matrix(rows, width), second, matrix(1, width), matrix(rows, 1)]
                    .map(|own| Input::Matrix(own.into()));
                let program = BlockProgram { generates_code, last_layout: LastLayout::default(), ..program.clone() };
                let results = run(&pool, &program, &mut [a, b, Input::Scalar(2.0), Input::Scalar(-0.3), row, column]);
                let cells: Vec<_> = results.unwrap().iter().flat_map(Dense::cells).copied().collect();
                cells.into_iter().map(|cell| (!cell.is_nan()).then(|| cell.to_bits())).collect::<Vec<_>>()
            };
            assert!(bits(true) == bits(false), "{program:?}");
        }
    }

    #[test]
    fn a_zero_factor_hides_nan_in_a_fused_product() {
        let x = Dense::from_rows(&[[1.0, 0.0], [0.0, 2.0]]).into();
        let v = Dense::from_rows(&[[f64::NAN], [1.0]]).into();
        let got = run(&Pool::for_tests(), &normal_product(2), &mut [Input::Matrix(x), Input::Matrix(v)]).unwrap();
        assert!(got[0].cells()[0].is_nan());
        assert_eq!(got[0].cells()[1], 4.0);
    }

    #[test]
    fn an_output_overwrites_an_input_that_nothing_else_holds() {
        let pool = Pool::for_tests();
        let x = numbered(&pool, 30_000, 5);
        let sums = aggregate::of_rows(&pool, Aggregate::Sum, &x).unwrap().into();
        let wanted = cellwise::binary(&pool, BinaryOp::Subtract, Operand::Matrix(&x), Operand::Matrix(&sums)).unwrap();
        let steps = vec![
            BlockStep { op: StepOp::RowAggregate(Aggregate::Sum, Source::Rows(InputId(0))), width: 1 },
            BlockStep {
                op: StepOp::Binary(BinaryOp::Subtract, Source::Rows(InputId(0)), Source::Step(StepId(0))),
                width: 5,
            },
        ];
        let outputs = vec![Output::Rows(StepId(1)), Output::Total(Aggregate::Max, Source::Rows(InputId(0)))];
        let address = x.stored().as_ptr();
        let got = run(
            &pool,
            &BlockProgram { rows: 30_000, steps, outputs, spent_inputs: vec![InputId(0)], ..BlockProgram::default() },
            &mut [Input::Matrix(x)],
        )
        .unwrap();
        assert_eq!((got[0].cells(), got[0].cells().as_ptr(), got[1].cells()), (wanted.stored(), address, &[2.0][..]));
    }
}
