//! Work that goes row by row. Its results of rows stay lazy, and its aggregates take one job.

use ferrodml_kernels::aggregate::Aggregate;
use ferrodml_kernels::block::{self, StepOp};
use ferrodml_kernels::cumulative::{self, Running};
use ferrodml_kernels::{Matrix, Piece, Result, Shape, reshape};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Opener, Results, Type, Value};
use ferrodml_runtime::Work;
use ferrodml_runtime::rowwise::{Cut, Pass, Yield};

use super::{Dispatch, products};
use crate::graph::Node;
use crate::matrix::Blocks;
use crate::program::Op;

/// The shape of a result and, if it may be sparse, about its non-zeros.
type Form = (Shape, Option<usize>);

impl Dispatch<'_> {
    /// The pass cuts no argument by columns.
    pub(super) fn pass(&self, work: Work, pass: Pass, args: &mut [Value]) -> Result<Option<Results>> {
        let is_plain = |arg: &Value| arg.type_of().is(Type::MATRIX | Type::SCALAR | Type::UNSET);
        let cut = |wanted| args.iter().zip(&pass.cuts).filter(move |(_, cut)| **cut == wanted).map(|(arg, _)| arg);
        if !args.iter().all(is_plain) || !cut(Cut::Whole).all(|side| self.fits_as_side(side)) {
            return Ok(None);
        }
        let forms = match self.forms(work, &pass, args) {
            // On the driver, the error names the real shapes.
            Err(_) if args.iter().all(|arg| arg.bytes() <= self.session.budget / 4) => return Ok(None),
            forms => forms?,
        };
        let widest = forms.iter().flatten().map(|&(shape, nonzeros)| shape.bytes(nonzeros)).max().unwrap_or(0);
        forms.iter().flatten().try_for_each(|&(shape, nonzeros)| self.check_size(shape, nonzeros))?;
        let layout = self.layout_for(&cut(Cut::Rows).collect::<Vec<_>>(), widest);
        let mut inputs = Vec::new();
        for (position, (arg, &cut)) in args.iter().zip(&pass.cuts).enumerate() {
            // One block for an argument that stands twice also tells a product that it is symmetric.
            inputs.push(match (0..position).find(|&earlier| pass.cuts[earlier] == cut && args[earlier].is_same(arg)) {
                Some(earlier) => Clone::clone(&inputs[earlier]),
                None if cut == Cut::Rows => self.blocks_in(arg, &layout)?.output,
                None => self.side(arg)?,
            });
        }
        let yields = pass.yields.clone();
        let node = Node::map(&layout, Op::Pass(pass), inputs);
        // The job caches only what a variable still holds.
        args.iter_mut().for_each(|arg| *arg = Value::Unset);

        let mut results = Results::new();
        for (item, form) in forms.iter().enumerate() {
            let publish = |(shape, nonzeros): (Shape, _)| {
                let blocks = Blocks::of(node.clone(), shape.cols, nonzeros);
                self.publish(Blocks {
                    output: node.output(item),
                    holds_positions: gives_positions(work, item),
                    ..blocks
                })
            };
            results.push(form.map(publish).transpose()?.unwrap_or_default());
        }
        let partial: Vec<_> = (0..forms.len()).filter(|&item| forms[item].is_none()).collect();
        if !partial.is_empty() {
            self.request.explain(|| format!("runs on Spark: one job over {} blocks", layout.count()));
            let bytes = |kind: &Yield| if let Yield::Matrix(shape) = kind { shape.bytes(None) } else { 0 };
            let merged =
                self.session.aggregate(self.pool, &node, &partial, yields.iter().map(bytes).sum(), &self.watch());
            for (item, piece) in partial.into_iter().zip(merged?) {
                results[item] = yields[item].finish(self.pool, piece)?;
            }
        }
        Ok(Some(results))
    }

    /// The forms of the results of rows, with nothing for each aggregate.
    fn forms(&self, work: Work, pass: &Pass, args: &[Value]) -> Result<Vec<Option<Form>>> {
        let is_unsure = |kind: &Yield| matches!(kind, Yield::Rows { is_dense: false, .. });
        let needs_sample = match work {
            Work::Primitive(primitive) => primitive.is_cellwise() && pass.yields.iter().any(is_unsure),
            _ => matches!(work, Work::Builtin { .. }),
        };
        let samples = if needs_sample { self.sample(pass, args)? } else { Vec::new() };
        let cut = args.iter().zip(&pass.cuts).filter(|(_, cut)| **cut == Cut::Rows);
        let given = cut.filter_map(|(arg, _)| arg.sparse_nonzeros()).reduce(usize::saturating_add);
        let form = |(item, kind): (usize, &Yield)| {
            let &Yield::Rows { cols, is_dense } = kind else { return None };
            let shape = Shape::new(pass.rows, cols);
            let (shape, nonzeros) = match (samples.get(item), work) {
                (Some(Piece::Rows(row)), _) => {
                    let own = pass.rows.saturating_mul(row.count_nonzeros());
                    let nonzeros =
                        given.or(row.is_sparse().then_some(pass.rows)).map(|given| given.saturating_add(own));
                    (Shape::new(pass.rows, row.cols()), nonzeros)
                }
                _ if is_dense => (shape, None),
                (_, Work::Primitive(Primitive::Product(flags))) => (shape, products::nonzeros(flags, shape, args)),
                _ => (shape, given.zip(args[0].shape()).map(|(given, old)| given.div_ceil(old.cols) * cols)),
            };
            Some((shape, nonzeros.filter(|&count| shape.suits_sparse(count))))
        };
        Ok(pass.yields.iter().enumerate().map(form).collect())
    }

    /// The results for one made-up row, with zeros in sparse operands and ones in the others. They show a builtin's
    /// errors and widths now, and whether zeros stay zeros.
    fn sample(&self, pass: &Pass, args: &[Value]) -> Result<Vec<Piece>> {
        let (mut sample, mut opener) = (args.to_vec(), Opener::new(self.pool));
        for (arg, &cut) in sample.iter_mut().zip(&pass.cuts) {
            match arg.shape().filter(|_| cut == Cut::Rows) {
                Some(shape) => {
                    let cell = arg.sparse_nonzeros().is_none().into();
                    *arg = Matrix::filled(self.pool, Shape::new(1, shape.cols), cell)?.into();
                }
                None => opener.open(arg)?,
            }
        }
        pass.run(self.pool, &mut sample)
    }

    /// One job finds what each block adds, and then the blocks need not wait for each other.
    pub(super) fn scan(&self, value: &Value, running: Running) -> Result<Option<Blocks>> {
        let blocks = self.blocks(value)?;
        if Shape::new(blocks.layout.count(), blocks.cols).bytes(None) > self.session.side_bytes() {
            return Ok(None);
        }
        let parcels = self.gather(&Node::map(&blocks.layout, Op::Total(running), vec![blocks.output.clone()]), &[0])?;
        let totals = reshape::bind_rows(self.pool, parcels.iter().map(|own| own.items[0].matrix().clone()).collect())?;
        let totals = self.side(&cumulative::down_columns(self.pool, &totals, running)?.into())?;
        let node = Node::map(&blocks.layout, Op::Scan(running), vec![blocks.output, totals]);
        Ok(Some(Blocks::of(node, blocks.cols, None)))
    }
}

fn gives_positions(work: Work, item: usize) -> bool {
    let aggregate = match work {
        Work::Primitive(Primitive::Aggregate(aggregate, _)) => aggregate,
        Work::Block(program)
            if let block::Output::Rows(step) = program.outputs[item]
                && let StepOp::RowAggregate(aggregate, _) = program.steps[step].op =>
        {
            aggregate
        }
        _ => return work.is_builtin("nearestNeighbors") && item == 0,
    };
    matches!(aggregate, Aggregate::IndexMin | Aggregate::IndexMax)
}
