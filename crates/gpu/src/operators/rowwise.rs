//! Block programs, and the single operators that are programs of one step.

use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::block::{BlockProgram, BlockStep, InputId, Output, Source, StepId, StepOp};
use ferrodml_kernels::cellwise::{broadcast_shape, select_shape};
use ferrodml_kernels::product::result_shape;
use ferrodml_kernels::{BinaryOp, Shape};
use ferrodml_ops::Outline;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Results, Value};

use super::{Job, dense_shape};
use crate::fault::Outcome;
use crate::fusion::Graph;
use crate::memory::Cells;
use crate::session::Session;

pub fn block(program: &BlockProgram, args: &[Value]) -> Option<Job> {
    let input = |arg: &Value| arg.outline().map(Some).or(arg.number().map(|_| None));
    let graph = Graph::new(program, args.iter().map(input).collect::<Option<_>>()?)?;
    let outputs = program.outputs.clone();
    Some(Job {
        effort: graph.effort,
        run: Box::new(move |session, operands| values(session, &outputs, graph.run(session, operands)?)),
    })
}

pub fn primitive(primitive: Primitive, args: &[Value]) -> Option<Job> {
    if let Primitive::Product(transposed) = primitive {
        return block(&product(transposed, args)?, args);
    }
    let matrices = args.iter().filter(|arg| arg.number().is_none());
    let shapes: Vec<_> = matrices.map(dense_shape).collect::<Option<_>>()?;
    let shape = match (primitive, &shapes[..]) {
        (Primitive::Binary(op), &[a, b]) => broadcast_shape(op, a, b).ok()?,
        _ => select_shape(shapes).ok()?,
    };
    let source = |at: usize| match args[at].matrix_shape() {
        Some(own) if own.rows == shape.rows => Source::Rows(InputId(at)),
        _ => Source::Side(InputId(at)),
    };
    let step = |op, width| program(shape.rows, vec![BlockStep { op, width }], Output::Rows(StepId(0)));
    let program = match primitive {
        Primitive::Unary(op) => step(StepOp::Unary(op, source(0)), shape.cols),
        Primitive::Binary(op) => step(StepOp::Binary(op, source(0), source(1)), shape.cols),
        Primitive::Select => step(StepOp::Select(source(0), source(1), source(2)), shape.cols),
        Primitive::Aggregate(aggregate, Over::Rows) => step(StepOp::RowAggregate(aggregate, source(0)), 1),
        Primitive::Aggregate(Aggregate::Variance, over) => return variance(shape, over),
        Primitive::Aggregate(Aggregate::IndexMin | Aggregate::IndexMax, _) => return None,
        Primitive::Aggregate(aggregate, over) => program(shape.rows, Vec::new(), fold(aggregate, over, source(0))),
        Primitive::Product(_) | Primitive::Transpose | Primitive::Extent(_) => return None,
        Primitive::ShapeCode | Primitive::Broadcast | Primitive::Unbroadcast => return None,
    };
    block(&program, args)
}

pub fn program(rows: usize, steps: Vec<BlockStep>, output: Output) -> BlockProgram {
    BlockProgram { rows, steps, outputs: vec![output], ..BlockProgram::default() }
}

fn fold(aggregate: Aggregate, over: Over, source: Source) -> Output {
    if over == Over::All { Output::Total(aggregate, source) } else { Output::Columns(aggregate, source) }
}

/// At most one factor is transposed.
fn product([left_transposed, transposed]: [bool; 2], args: &[Value]) -> Option<BlockProgram> {
    let (left, right) = (args[0].outline()?, args[1].outline()?);
    let shape = result_shape(left.transposed_if(left_transposed).shape, right.transposed_if(transposed).shape).ok()?;
    Some(if left_transposed {
        program(
            left.shape.rows,
            Vec::new(),
            Output::Cross { left: Source::Rows(InputId(0)), right: Source::Rows(InputId(1)) },
        )
    } else {
        let op = StepOp::Product { left: Source::Rows(InputId(0)), right: InputId(1), transposed };
        program(shape.rows, vec![BlockStep { op, width: shape.cols }], Output::Rows(StepId(0)))
    })
}

/// Two passes: the means, and then the squared deviations from them.
fn variance(shape: Shape, over: Over) -> Option<Job> {
    let (cells, deviations, width) = (Source::Rows(InputId(0)), Source::Step(StepId(0)), shape.cols);
    let steps = vec![
        BlockStep { op: StepOp::Binary(BinaryOp::Subtract, cells, Source::Side(InputId(1))), width },
        BlockStep { op: StepOp::Binary(BinaryOp::Multiply, deviations, deviations), width },
    ];
    let output = fold(Aggregate::Variance, over, Source::Step(StepId(1)));
    let [matrix, centre] = [shape, Shape::new(1, if over == Over::All { 1 } else { width })].map(Outline::dense);
    let means = Graph::new(&program(shape.rows, Vec::new(), fold(Aggregate::Mean, over, cells)), vec![Some(matrix)])?;
    let squares = Graph::new(&program(shape.rows, steps, output), vec![Some(matrix), Some(centre)])?;
    Some(Job {
        effort: means.effort + squares.effort,
        run: Box::new(move |session, operands| {
            let inputs = [session.dense(&operands[0])?.into(), means.run(session, operands)?.remove(0).into()];
            values(session, &[output], squares.run(session, &inputs)?)
        }),
    })
}

/// A total is a number, and so comes to the host at once.
fn values(session: &Session, outputs: &[Output], results: Vec<Cells>) -> Outcome<Results> {
    let value = |(output, cells): (&Output, Cells)| match output {
        Output::Total(..) => session.first::<f64>(&cells).map(Value::Double),
        _ => Ok(session.hold(cells)),
    };
    outputs.iter().zip(results).map(value).collect()
}
