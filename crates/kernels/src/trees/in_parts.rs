//! Growing a tree from rows that are in parts, level by level.
//!
//! With many bins, a pass has room for the histograms of only a few nodes. The rows are then divided among the nodes, so
//! that a pass reads only those that it counts, and once they are fewer than their histograms they are grown in memory.

use std::ops::Range;

use ferrodml_error::Result;

use super::examples::{Examples, heaviest, no_examples};
use super::grow::{draws_of, subtree, tree_of};
use super::levels::Stop;
use super::split::{Judge, Split, best};
use super::{Binned, Growth, Impurity, Level, Overview, Training};
use crate::{Dense, Matrix, Pool, Shape, Share};

/// Each task of a cluster holds and sends the tallies of a pass.
const MOST_PASS_BYTES: usize = 64 << 20;
/// Dividing the rows is worth it if the next levels would take more passes than this.
const MOST_PASSES: usize = 8;

/// Training rows that are in parts. Where it gives nothing, the work cannot be done there.
pub trait Rows: Sized {
    /// What [`Level::tally`] gives for each part, merged.
    fn tally(&self, level: &Level) -> Result<Option<[Dense; 2]>>;

    /// What [`Level::reaching`] gives for each part.
    fn reaching(&self, level: &Level) -> Result<Option<Self>>;

    /// If they come from [`Self::reaching`] and take at most so many bytes, their table.
    fn fetched(&self, most_bytes: usize) -> Result<Option<Matrix>>;
}

/// The tree of [`super::grow`], but for rounding, and the same for [`Level::fitted`]. Nothing if `rows` give nothing.
pub fn grow_in_parts(
    pool: &Pool,
    Overview { sums, highest_codes, labels }: Overview<Vec<f64>>,
    ranges: &Dense,
    (impurity, growth): (Impurity, Growth),
    rows: &impl Rows,
) -> Result<Option<(Matrix, Level)>> {
    let growth @ Growth { categorical, least_leaf, ridge, .. } = growth.settled(highest_codes.len(), impurity)?;
    if sums[0] == 0.0 {
        return Err(no_examples());
    }
    let origin = if ridge == 0.0 { sums[1] / sums[0] } else { 0.0 };
    let level = Level { stops: vec![Stop::Leaf(0.0)], buds: 0..0, starts: vec![1], first_feature: 0, labels, origin };
    let judge = Judge { ranges, tally_len: level.tally_len(), impurity, categorical, least_leaf, ridge };
    let bins = highest_codes.iter().map(|&bins| bins as usize).collect();
    let root = Node { number: 1, seed: growth.seed, cells: [0.0; 2] };
    let mut tree = Tree { pool, growth, judge, bins, level, nodes: vec![root] };
    let Some(()) = tree.extend(rows, 0..1)? else { return Ok(None) };
    tree.nodes.sort_unstable_by_key(|node| node.number);
    Ok(Some((tree_of(pool, tree.nodes.iter().map(|node| (node.number, node.cells)))?, tree.level)))
}

#[derive(Clone, Copy)]
struct Node {
    number: usize,
    seed: i64,
    cells: [f64; 2],
}

/// A split, with the two cells of its node if some row goes right.
type Offer = (Split, Option<[f64; 2]>);

struct Tree<'a> {
    pool: &'a Pool,
    growth: Growth<'a>,
    judge: Judge<'a>,
    /// For each feature.
    bins: Vec<usize>,
    level: Level,
    /// For each stop of the level.
    nodes: Vec<Node>,
}

impl Tree<'_> {
    /// Grows all below some buds of one depth. The `rows` include theirs.
    fn extend(&mut self, rows: &impl Rows, mut buds: Range<usize>) -> Result<Option<()>> {
        let budget = self.pool.budget();
        while !buds.is_empty() {
            let levels_below = self.growth.levels - self.nodes[buds.start].number.ilog2() as usize;
            let features = if levels_below == 0 { 0 } else { self.bins.len() };
            let bud_bytes = self.tally_bytes(0..features);
            if let Some(table) = rows.fetched(Share::IN_FLIGHT.of(budget).min(bud_bytes.saturating_mul(buds.len())))? {
                return self.finish_in_memory(&table, buds).map(Some);
            }
            let most = (Share::BUFFER.of(budget).min(MOST_PASS_BYTES) / bud_bytes).max(1);
            if buds.len() > most && buds.len().div_ceil(most) * ((1 << levels_below) - 1) > MOST_PASSES {
                let middle = buds.start.midpoint(buds.end);
                for half in [buds.start..middle, middle..buds.end] {
                    self.level.buds = half.clone();
                    let Some(own) = rows.reaching(&self.level)? else { return Ok(None) };
                    let Some(()) = self.extend(&own, half)? else { return Ok(None) };
                }
                break;
            }
            let first_child = self.nodes.len();
            for start in buds.clone().step_by(most) {
                let Some(()) = self.decide(rows, start..buds.end.min(start + most), features)? else { return Ok(None) };
            }
            buds = first_child..self.nodes.len();
        }
        Ok(Some(()))
    }

    /// Of one bud.
    fn tally_bytes(&self, features: Range<usize>) -> usize {
        Shape::new(1 + self.bins[features].iter().sum::<usize>(), self.judge.tally_len).bytes(None)
    }

    /// Makes each bud a fork on one of the first `features`, or a leaf. It takes one pass, unless they do not all fit.
    fn decide(&mut self, rows: &impl Rows, buds: Range<usize>, features: usize) -> Result<Option<()>> {
        let (room, len) = (Share::IN_FLIGHT.of(self.pool.budget()).min(MOST_PASS_BYTES), self.judge.tally_len);
        let (mut offers, mut first) = (vec![Vec::new(); buds.len()], 0);
        self.level.buds = buds.clone();
        let [tallies, extremes] = loop {
            let mut starts = vec![1];
            for &bins in &self.bins[first..features] {
                let end = starts[starts.len() - 1] + bins;
                if starts.len() > 1 && Shape::new(end, len).bytes(None) > room {
                    break;
                }
                starts.push(end);
            }
            (self.level.starts, self.level.first_feature) = (starts.clone(), first);
            let Some([tallies, extremes]) = rows.tally(&self.level)? else { return Ok(None) };
            for (bud, offers) in offers.iter_mut().enumerate() {
                let own = starts.windows(2).map(|ends| &tallies.row(bud)[ends[0] * len..ends[1] * len]);
                offers.extend((first..).zip(own).map(|(feature, tallies)| self.offer(feature, tallies)));
            }
            first += starts.len() - 1;
            if first == features {
                break [tallies, extremes];
            }
        };
        for (bud, &[negated, greatest]) in extremes.cells().as_chunks().0.iter().enumerate() {
            let (at, total) = (buds.start + bud, &tallies.row(bud)[..len]);
            let only_target = (-negated == greatest).then_some(greatest);
            let may_split =
                features > 0 && only_target.is_none() && self.judge.weight(total) >= self.growth.least_parent();
            let offers: &[Option<Offer>] = &offers[bud];
            let best_of = |drawn: &[usize]| Ok(best(drawn.iter().map(|&feature| offers[feature].map(|own| own.0))));
            let split =
                if may_split { self.growth.choose(&mut draws_of(self.nodes[at].seed).1, best_of)? } else { None };
            match split.and_then(|split| offers[split.feature]) {
                Some((split, Some(cells))) => self.settle(at, Some(split), cells),
                _ => self.settle(at, None, [0.0, self.prediction(total, only_target)]),
            }
        }
        Ok(Some(()))
    }

    fn offer(&self, feature: usize, tallies: &[f64]) -> Option<Offer> {
        let (judge, mut bins) = (&self.judge, tallies.chunks_exact(self.judge.tally_len).zip(0..=u16::MAX));
        let split = judge.sweep(feature, tallies, |bin| bin as u16)?;
        let first_right = bins.find(|&(tally, code)| judge.weight(tally) > 0.0 && !split.sends_left(code));
        Some((split, first_right.map(|(_, code)| judge.cells_of(split, code))))
    }

    fn prediction(&self, total: &[f64], only_target: Option<f64>) -> f64 {
        let (Level { labels, origin, .. }, ridge) = (&self.level, self.growth.ridge);
        match only_target {
            _ if !labels.is_empty() => labels[heaviest(total)],
            Some(target) if ridge == 0.0 => target,
            _ => origin + total[1] / (total[0] + ridge),
        }
    }

    /// A split adds two buds.
    fn settle(&mut self, at: usize, split: Option<Split>, cells: [f64; 2]) {
        let Node { number, seed, .. } = self.nodes[at];
        self.nodes[at].cells = cells;
        self.level.stops[at] = split.map_or(Stop::Leaf(cells[1]), |split| Stop::Fork(split, self.nodes.len()));
        if split.is_some() {
            let children = [2 * number, 2 * number + 1].into_iter().zip(draws_of(seed).0);
            self.nodes.extend(children.map(|(number, seed)| Node { number, seed, cells: [0.0; 2] }));
            self.level.stops.resize(self.nodes.len(), Stop::Leaf(0.0));
        }
    }

    fn finish_in_memory(&mut self, table: &Matrix, buds: Range<usize>) -> Result<()> {
        let [codes, targets, weights] = Level::unpacked(self.pool, table)?;
        let _reserved = self.pool.reserve::<[usize; 2]>(codes.rows())?;
        let ends: Vec<_> = (0..codes.rows()).map(|row| self.level.end_of(codes.row(row))).collect();
        let (features, impurity) = (&Binned { codes, ranges: self.judge.ranges.clone() }, self.judge.impurity);
        for bud in buds {
            let own = ends.iter().zip(weights.cells()).map(|(&end, &weight)| if end == bud { weight } else { 0.0 });
            let (own, Node { number, seed, .. }): (Vec<_>, _) = (own.collect(), self.nodes[bud]);
            let training = Training { features, targets: targets.cells(), weights: Some(&own), impurity };
            let examples = Examples::new(self.pool, training, self.growth.ridge == 0.0)?;
            let (grown, _) = subtree(self.pool, &examples, Growth { seed, ..self.growth }, number)?;
            // Both come level by level.
            for (at, node) in [bud].into_iter().chain(self.nodes.len()..).zip(grown) {
                self.settle(at, node.split, [node.test, node.value]);
            }
        }
        Ok(())
    }
}
