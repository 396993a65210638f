//! Maps and scans. Their results of rows stay lazy, and their aggregates take one job.

use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::{Dense, Shape, Share};
use ferrodml_ops::split::{Cut, Map, Yield};
use ferrodml_ops::{Outline, Results, Type, Value, one};

use super::Dispatch;
use crate::graph::Node;
use crate::layout::Layout;
use crate::matrix::Blocks;
use crate::program::{Op, Route};

impl Dispatch<'_> {
    /// Unless it gives nothing, it takes the arguments, since a job caches only what a variable still holds.
    pub(super) fn map_node(&self, map: &Map, args: &mut [Value]) -> Result<Option<Arc<Node>>> {
        let is_plain = |arg: &Value| match arg {
            Value::List(list) => list.items.iter().all(|item| item.type_of().is(Type::SCALAR)),
            _ => arg.type_of().is(Type::MATRIX | Type::SCALAR | Type::UNSET),
        };
        let cut = |wanted| args.iter().zip(&map.cuts).filter(move |(_, cut)| **cut == wanted).map(|(arg, _)| arg);
        if !args.iter().all(is_plain)
            || map.cuts.contains(&Cut::Columns)
            || !cut(Cut::Whole).all(|side| self.fits_as_side(side))
        {
            return Ok(None);
        }
        match map.check(self.pool, args) {
            // On the driver, the error names the real shapes.
            Err(_) if args.iter().all(|arg| arg.bytes() <= Share::AT_EASE.of(self.session.budget)) => return Ok(None),
            outcome => outcome?,
        }
        let results =
            || map.yields.iter().filter_map(|own| if let Yield::Rows(result) = *own { Some(result) } else { None });
        results().try_for_each(|result| self.check_size(result))?;
        let layout =
            self.layout_for(&cut(Cut::Rows).collect::<Vec<_>>(), results().map(Outline::bytes).max().unwrap_or(0));
        let mut inputs = Vec::new();
        for (position, (arg, &cut)) in args.iter().zip(&map.cuts).enumerate() {
            // One block for an argument that stands twice also tells a product that it is symmetric.
            inputs.push(match (0..position).find(|&earlier| map.cuts[earlier] == cut && args[earlier].is_same(arg)) {
                Some(earlier) => Clone::clone(&inputs[earlier]),
                None if cut == Cut::Rows => self.blocks_in(arg, &layout)?.output,
                None => self.side(arg)?,
            });
        }
        args.fill(Value::Unset);
        Ok(Some(Node::map(&layout, Op::Map(map.clone()), inputs)))
    }

    pub(super) fn results_of(&self, map: &Map, node: Arc<Node>) -> Result<Results> {
        if let [Yield::Sum(sum)] = map.yields[..]
            && !self.fits_on_driver(sum.bytes())
        {
            return self.shuffled_sum(&node, sum).map(one);
        }
        let (mut results, mut partial, mut bytes) = (Results::new(), Vec::new(), 0);
        for (item, own) in map.yields.iter().enumerate() {
            let Yield::Rows(rows) = own else {
                partial.push(item);
                bytes += own.bytes();
                results.push(Value::Unset);
                continue;
            };
            let blocks = Blocks::of(node.clone(), rows.shape.cols, rows.nonzeros);
            results.push(self.publish(Blocks { output: node.output(item), ..blocks })?);
        }
        if !partial.is_empty() {
            self.request.explain(|| format!("runs on Spark: one job over {} blocks", node.layout.count()));
            let merged = self.session.aggregate(self.pool, &node, &partial, bytes, &self.watch())?;
            for (item, piece) in partial.into_iter().zip(merged) {
                results[item] = map.yields[item].finish(self.pool, piece)?;
            }
        }
        Ok(results)
    }

    /// Whether a sum of terms of this size is collected.
    pub(super) fn fits_on_driver(&self, bytes: usize) -> bool {
        bytes <= self.session.side_bytes().min(Share::AT_EASE.of(self.session.budget))
    }

    fn shuffled_sum(&self, terms: &Arc<Node>, sum: Outline) -> Result<Value> {
        let targets = self.session.layout(sum.shape.rows, sum.bytes());
        let scatter = Op::Scatter { targets: (*targets).clone(), route: Route::Term };
        let sums = Node::shuffled(&targets, Op::Merge, Node::map(&terms.layout, scatter, vec![terms.output(0)]));
        self.publish(Blocks::of(Node::map(&targets, Op::Finish, vec![sums.output(0)]), sum.shape.cols, sum.nonzeros))
    }

    /// One job finds what each block adds, and then the blocks need not wait for each other.
    pub(super) fn scanned(&self, value: &Value, running: Running) -> Result<Option<Blocks>> {
        let dense_bytes = value.shape().map_or(0, |shape| shape.bytes(None));
        let blocks = self.blocks_in(value, &self.layout_for(&[value], dense_bytes))?;
        let mut carry = running.start(self.pool, blocks.cols)?;
        let shape = Shape::new(blocks.layout.count(), carry.cols());
        if shape.bytes(None) > Share::AT_EASE.of(self.session.budget) {
            return Ok(None);
        }
        let totals = self.gather(&Node::map(&blocks.layout, Op::Total(running), vec![blocks.output.clone()]), &[0])?;
        let carry = carry.cells_mut(self.pool)?;
        let carries = Dense::written(self.pool, shape, |out| {
            for (start, total) in out.chunks_exact_mut(shape.cols).zip(&totals) {
                start.copy_from_slice(carry);
                running.merge(carry, total.items[0].matrix().stored());
            }
        });
        let carries = self.blocks_in(&carries?.into(), &Layout::of_tasks(shape.rows).into())?;
        let node = Node::map(&blocks.layout, Op::Scan(running), vec![blocks.output, carries.output]);
        Ok(Some(Blocks::of(node, blocks.cols, None)))
    }
}
