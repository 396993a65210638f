//! Bringing work into a form that the sites can run: on operands that are federated by rows.
//!
//! Work on a transposed operand is mirrored, and work on one of several strips is done strip by strip.

use std::ops::Range;

use ferrodml_error::{Error, ErrorKind, Result};
use ferrodml_io::Format;
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::block::{BlockProgram, BlockStep, InputId, Output, Source, StepId, StepOp};
use ferrodml_kernels::reshape::Sequence;
use ferrodml_kernels::{BinaryOp, Matrix, Shape};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Cut, Kernel, Map, Parts, Split, Yield, spread};
use ferrodml_ops::{Builtin, Maker, Results, Type, Value, one};
use ferrodml_runtime::Work;
use rayon::prelude::*;

use super::dispatch::{Dispatch, lead};
use super::parts::Gathered;
use super::sharded::Sharded;

/// For the builtins that run in parts elsewhere.
fn why_not_at_sites(builtin: Builtin) -> Option<&'static str> {
    Some(match builtin {
        Builtin::Order | Builtin::OrderFrame => "since it moves rows between them",
        Builtin::QuantileBins | Builtin::GrowTree => "since bins and leaves tell of single rows",
        Builtin::Qr | Builtin::Svd => "since they cannot check which rows a triangular factor shows",
        Builtin::Map => "since they cannot check what a lambda does to single rows",
        _ => return None,
    })
}

impl Dispatch<'_> {
    /// Nothing if the work needs its operands in one place.
    pub fn run(&self, args: &mut [Value]) -> Result<Option<Results>> {
        let request = self.request;
        let has_empty = args.iter().any(|arg| arg.matrix_shape().is_some_and(|shape| shape.cells() == 0));
        let result = match request.work {
            // A column beside a matrix without columns gives no cells for a shard.
            Work::Primitive(_) | Work::Block(_) if has_empty => None,
            Work::Block(program) => return self.block(program, args),
            Work::Index { axes, .. } if args[0].type_of() == Type::FRAME => {
                let (rows, cols) = axes.selections(&args[1..].iter().collect::<Vec<_>>());
                self.slice_frame(&args[0], rows, cols)?
            }
            work @ Work::Index { .. } if let Some((rows, cols)) = work.part(args)? => {
                self.slice(&args[0], rows, cols)?
            }
            Work::Builtin { builtin: Builtin::Write, .. } => {
                let names_shards = matches!(&args[2], Value::String(format) if format.parse() == Ok(Format::Federated));
                return names_shards.then(|| request.work.run_here(self.host(), args)).transpose();
            }
            Work::Builtin { builtin: builtin @ (Builtin::LowerTri | Builtin::UpperTri | Builtin::Diag), .. } => {
                return self.by_position(builtin, args);
            }
            work => match (work, request.split(args)?) {
                (_, None) => None,
                (Work::Builtin { builtin: Builtin::Cbind | Builtin::Append, .. }, Some(Split::Map(_))) => {
                    self.bind(Builtin::Cbind, spread(args))?
                }
                (Work::Primitive(Primitive::Product(transposed)), Some(_)) => self.product(transposed, args)?,
                (Work::Primitive(primitive), Some(Split::Map(_))) if !is_by_rows(args) => {
                    self.in_strips(primitive, args)?
                }
                (Work::Builtin { builtin: Builtin::Replace, .. }, Some(Split::Map(_))) if !is_by_rows(args) => {
                    self.cellwise(work, args)?
                }
                (Work::Builtin { builtin, .. }, Some(_)) if let Some(reason) = why_not_at_sites(builtin) => {
                    let within = |error: Error| match error.kind() {
                        ErrorKind::Privacy => error.within(format_args!("{work} does not run at the sites, {reason}")),
                        _ => error,
                    };
                    let mut private = args.iter().filter(|arg| arg.is_private());
                    private.try_for_each(|arg| request.fetch_from_sites(arg)).map_err(within)?;
                    None
                }
                (_, Some(split)) => return split.run(self, args),
            },
        };
        Ok(result.map(one))
    }

    /// A program that does not run down the rows of the shards is taken apart again.
    fn block(&self, program: &BlockProgram, args: &mut [Value]) -> Result<Option<Results>> {
        let follows_shards =
            |map: &Map| args.iter().zip(&map.cuts).all(|(arg, &cut)| cut == Cut::Rows || !arg.is_at_sites());
        if let Some(map) = Map::of_block(program, args).filter(|map| is_by_rows(args) && follows_shards(map)) {
            return Split::Map(map).run(self, args);
        }
        let mut steps: Vec<Value> = Vec::new();
        let value = |steps: &[Value], source| match source {
            Source::Step(step) => Value::clone(&steps[step]),
            Source::Rows(input) | Source::Side(input) => args[input].clone(),
        };
        for step in &program.steps {
            let primitive = match step.op {
                StepOp::Unary(op, _) => Primitive::Unary(op),
                StepOp::Binary(op, ..) => Primitive::Binary(op),
                StepOp::Select(..) => Primitive::Select,
                StepOp::RowAggregate(aggregate, _) => Primitive::Aggregate(aggregate, Over::Rows),
                StepOp::Product { transposed, .. } => Primitive::Product([false, transposed]),
            };
            let factor = if let StepOp::Product { right, .. } = step.op { Some(Source::Side(right)) } else { None };
            let operands: Vec<_> = step.op.sources().chain(factor).map(|source| value(&steps, source)).collect();
            steps.push(self.primitive(primitive, &operands.iter().collect::<Vec<_>>())?);
        }
        let result = |&output| match output {
            Output::Rows(step) => Ok(steps[step].clone()),
            Output::Total(aggregate, own) => {
                self.primitive(Primitive::Aggregate(aggregate, Over::All), &[&value(&steps, own)])
            }
            Output::Columns(aggregate, own) => {
                self.primitive(Primitive::Aggregate(aggregate, Over::Columns), &[&value(&steps, own)])
            }
            Output::Cross { left, right } => {
                self.primitive(Primitive::Product([true, false]), &[&value(&steps, left), &value(&steps, right)])
            }
        };
        program.outputs.iter().map(result).collect::<Result<_>>().map(Some)
    }

    fn product(&self, transposed: [bool; 2], args: &[Value]) -> Result<Option<Value>> {
        let Some((leader, sharded)) =
            lead(args).filter(|_| args.iter().all(|own| own.shape().is_some_and(|own| own.cells() > 0)))
        else {
            return Ok(None);
        };
        let ([left, right], [a, b]) = (transposed, [&args[0], &args[1]]);
        let product = |transposed, a: &Value, b: &Value| self.primitive(Primitive::Product(transposed), &[a, b]);
        let is_turned = |factor: &Value| lead([factor]).is_some_and(|(_, own)| own.is_transposed);
        Ok(Some(match sharded.by_rows() {
            _ if is_turned(a) => product([!left, right], &self.transposed(a)?, b)?,
            _ if is_turned(b) => product([left, !right], a, &self.transposed(b)?)?,
            Some(_) if !leader.is_same(a) && transposed == [false, false] => {
                self.request.fetch_from_sites(a)?;
                product([true, false], &self.transposed(a)?, b)?
            }
            by_rows if !leader.is_same(a) && (by_rows.is_none() || right) => {
                self.transposed(&product([!right, !left], b, a)?)?
            }
            _ if left && right => {
                self.request.fetch_from_sites(b)?;
                product([true, false], a, &self.transposed(b)?)?
            }
            Some(_) => {
                let primitive = Primitive::Product(transposed);
                let result = primitive.outline(args).expect("the factors fit");
                let result = if left { Yield::Sum(result) } else { Yield::Rows(result) };
                let map = Map::new(Kernel::Primitive(primitive), args, |side| left || side == 0, vec![result]);
                return Ok(self.map(&map.expect("the factors fit"), &mut args.to_vec())?.and_then(|mut own| own.pop()));
            }
            None if left => {
                self.bound(Builtin::Rbind, self.each_strip(&sharded, |strip, _| product(transposed, strip, b))?)?
            }
            None => {
                let inner = b.shape().map_or(0, |own| if right { own.rows } else { own.cols });
                let terms = self.each_strip(&sharded, |strip, cols| {
                    let part =
                        if right { self.host().part(b, 0..inner, cols) } else { self.host().part(b, cols, 0..inner) };
                    self.collected(product(transposed, strip, &part?)?)
                });
                self.folded(BinaryOp::Add, terms?)?
            }
        }))
    }

    /// A primitive that splits as a map, on an operand that is transposed or has several strips.
    fn in_strips(&self, primitive: Primitive, args: &[Value]) -> Result<Option<Value>> {
        let (Primitive::Aggregate(aggregate, over), Some((matrix, sharded))) = (primitive, lead(args)) else {
            return self.cellwise(Work::Primitive(primitive), args);
        };
        let of = |aggregate, over, matrix: &Value| self.primitive(Primitive::Aggregate(aggregate, over), &[matrix]);
        let cols = sharded.outline().shape.cols as f64;
        let divided =
            |sums: Value, count: f64| self.primitive(Primitive::Binary(BinaryOp::Divide), &[&sums, &count.into()]);
        Ok(Some(match (aggregate, over) {
            (Aggregate::IndexMin | Aggregate::IndexMax, _) => return Ok(None),
            _ if sharded.is_transposed => {
                let mirrored = match over {
                    Over::All => Over::All,
                    Over::Rows => Over::Columns,
                    Over::Columns => Over::Rows,
                };
                self.transposed(&of(aggregate, mirrored, &self.transposed(matrix)?)?)?
            }
            (_, Over::Columns) => {
                self.bound(Builtin::Cbind, self.each_strip(&sharded, |own, _| of(aggregate, over, own))?)?
            }
            (_, Over::All) => {
                let pieces = self.each_strip(&sharded, |strip, _| {
                    let strip = std::slice::from_ref(strip);
                    let map = Map::new(Kernel::Primitive(primitive), strip, |_| true, vec![Yield::Scalar]);
                    match self.gather(&map.expect("a strip has cells"), strip)?.and_then(|mut own| own.pop()) {
                        Some(Gathered::Piece(piece)) => Ok(piece),
                        _ => unreachable!("a strip is federated by rows"),
                    }
                });
                let mut pieces = pieces?.into_iter();
                let first = pieces.next().expect("there is a strip");
                Yield::Scalar.finish(self.pool, pieces.try_fold(first, |all, next| all.merged(self.pool, next))?)?
            }
            // The partial results would be rounded otherwise than the whole row, or would overflow.
            (Aggregate::Product, Over::Rows) => return Ok(None),
            (Aggregate::Mean, Over::Rows) => divided(of(Aggregate::Sum, over, matrix)?, cols)?,
            (Aggregate::Variance, Over::Rows) => {
                let binary = |op, a: &Value, b: &Value| self.primitive(Primitive::Binary(op), &[a, b]);
                let distances = binary(BinaryOp::Subtract, matrix, &of(Aggregate::Mean, over, matrix)?)?;
                divided(of(Aggregate::Sum, over, &binary(BinaryOp::Power, &distances, &2.into())?)?, cols - 1.0)?
            }
            (Aggregate::Sum | Aggregate::Min | Aggregate::Max, Over::Rows) => {
                let parts = self.each_strip(&sharded, |strip, _| self.collected(of(aggregate, over, strip)?))?;
                self.folded(aggregate.folding_op().expect("it can be folded").0, parts)?
            }
        }))
    }

    /// Work on each cell, with an operand that is transposed or has several strips.
    fn cellwise(&self, work: Work, args: &[Value]) -> Result<Option<Value>> {
        let Some((_, sharded)) = lead(args) else { return Ok(None) };
        let whole = sharded.outline().shape;
        let fits = |own: Shape| [1, whole.rows].contains(&own.rows) && [1, whole.cols].contains(&own.cols);
        // A row or a column is repeated only on the right.
        if args.iter().find_map(Value::shape) != Some(whole) || !args.iter().filter_map(Value::shape).all(fits) {
            return Ok(None);
        }
        let on = |operands: Result<Vec<Value>>| Ok(self.request.perform(work, &mut operands?)?.remove(0));
        if sharded.is_transposed {
            return self.transposed(&on(args.iter().map(|arg| self.transposed(arg)).collect())?).map(Some);
        }
        if sharded.by_rows().is_some() {
            // Another operand is at fault.
            args.iter()
                .filter(|arg| !is_by_rows(std::slice::from_ref(arg)))
                .try_for_each(|arg| self.request.fetch_from_sites(arg))?;
            return on(Ok(args.to_vec())).map(Some);
        }
        let results = self.each_strip(&sharded, |_, cols| {
            let part = |arg: &Value| match arg.shape().filter(|own| own.cols == whole.cols) {
                Some(own) => self.host().part(arg, 0..own.rows, cols.clone()),
                None => Ok(arg.clone()),
            };
            on(args.iter().map(part).collect())
        });
        self.bound(Builtin::Cbind, results?).map(Some)
    }

    /// Triangles, and the diagonal of a square: each cell is kept or not, by its row and column.
    fn by_position(&self, builtin: Builtin, args: &mut [Value]) -> Result<Option<Results>> {
        let call = self.request.call(args).expect("it is a builtin");
        let shape @ Shape { rows, cols } = call.shape(0)?;
        let op = match builtin {
            Builtin::Diag if rows == cols && cols > 1 => BinaryOp::Equal,
            Builtin::Diag => return Ok(None),
            _ if !call.flag(2)? => {
                call.args[0] = Matrix::zeros(self.pool, shape)?.into();
                return self.request.perform(self.request.work, args).map(Some);
            }
            Builtin::LowerTri => {
                if call.flag(1)? {
                    BinaryOp::GreaterEqual
                } else {
                    BinaryOp::Greater
                }
            }
            _ => {
                if call.flag(1)? {
                    BinaryOp::LessEqual
                } else {
                    BinaryOp::Less
                }
            }
        };
        let numbers = |count: usize| self.host().make(Maker::Sequence(Sequence::new(1.0, count as f64, 1.0)?));
        let mut operands = [args[0].clone(), numbers(rows)?, self.transposed(&numbers(cols)?)?, 0.0.into()];
        let [is_kept, kept] = [0, 1].map(|step| Source::Step(StepId(step)));
        let mut steps = vec![
            BlockStep { op: StepOp::Binary(op, Source::Rows(InputId(1)), Source::Side(InputId(2))), width: cols },
            BlockStep { op: StepOp::Select(is_kept, Source::Rows(InputId(0)), Source::Side(InputId(3))), width: cols },
        ];
        steps.extend(
            (builtin == Builtin::Diag)
                .then_some(BlockStep { op: StepOp::RowAggregate(Aggregate::Sum, kept), width: 1 }),
        );
        let program = BlockProgram {
            rows,
            outputs: vec![Output::Rows(StepId(steps.len() - 1))],
            steps,
            ..BlockProgram::default()
        };
        self.block(&program, &mut operands)
    }

    /// The results of `work` on each strip and its columns. The sites work at the same time.
    fn each_strip<T: Send>(
        &self,
        sharded: &Sharded,
        work: impl Fn(&Value, Range<usize>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let strips: Vec<_> =
            sharded.placed().map(|(cols, own)| (self.publish(Sharded::new(vec![own.clone()])), cols)).collect();
        let results: Vec<_> = strips.into_par_iter().map(|(strip, cols)| work(&strip, cols)).collect();
        results.into_iter().collect()
    }

    /// A partial result comes to the coordinator, which is no fetch to warn of.
    fn collected(&self, partial: Value) -> Result<Value> {
        self.host().perform(Builtin::Local, &mut [partial])
    }

    fn folded(&self, op: BinaryOp, parts: Vec<Value>) -> Result<Value> {
        parts[1..].iter().try_fold(parts[0].clone(), |all, next| self.primitive(Primitive::Binary(op), &[&all, next]))
    }
}

/// Whether each operand that is at its sites is so by rows.
fn is_by_rows(args: &[Value]) -> bool {
    args.iter().filter_map(|arg| lead([arg])).all(|(_, own)| own.by_rows().is_some())
}
