//! Growing a tree from the root down.

use std::hint::select_unpredictable;
use std::ops::Range;

use ferrodml_error::{Result, bail};

use super::examples::{AHEAD, Examples};
use super::split::{Judge, Split};
use super::{Impurity, MOST_LEVELS, Training};
use crate::parallel::TASK_CELLS;
use crate::random::Congruential;
use crate::{Buffer, Dense, Matrix, Pool, Shape, Share, Sparse};

/// How far a tree grows, and which splits it tries.
#[derive(Clone, Copy)]
pub struct Growth<'a> {
    /// The most splits on a path.
    pub levels: usize,
    /// The least weight of a leaf, and of a node that is split.
    pub least_leaf: f64,
    pub least_split: f64,
    /// For each feature, whether a split may also set one value against all others.
    pub categorical: &'a [bool],
    /// How many features a node draws. It draws again while it finds no split.
    pub tries: usize,
    /// The penalty on the square of a leaf's value, for regression.
    pub ridge: f64,
    pub seed: i64,
}

impl Growth<'_> {
    /// Checked, and with a ridge only where that applies.
    pub(super) fn settled(self, features: usize, impurity: Impurity) -> Result<Self> {
        if self.levels > MOST_LEVELS {
            bail!(Limit, "a tree can have at most {MOST_LEVELS} levels of splits, but {} are asked for", self.levels);
        }
        if self.categorical.len() != features {
            bail!(Shape, "there are {features} features, but {} types", self.categorical.len());
        }
        if self.ridge.is_nan() || self.ridge < 0.0 {
            bail!(Value, "the penalty must not be negative, but is {}", self.ridge);
        }
        Ok(Self { ridge: if impurity == Impurity::Squares { self.ridge } else { 0.0 }, ..self })
    }

    /// The least weight of a node that may be split.
    pub(super) fn least_parent(&self) -> f64 {
        self.least_split.max(2.0 * self.least_leaf)
    }

    /// Draws features until `best_of` finds a split among them that is worth making.
    pub(super) fn choose(
        &self,
        random: &mut Congruential,
        mut best_of: impl FnMut(&[usize]) -> Result<Option<Split>>,
    ) -> Result<Option<Split>> {
        let (mut features, tries) = ((0..self.categorical.len()).collect::<Vec<_>>(), self.tries.max(1));
        let tries_all = tries >= features.len();
        for start in (0..features.len()).step_by(tries) {
            let drawn = start..features.len().min(start + tries);
            for next in drawn.clone().filter(|_| !tries_all) {
                let other = next + random.below((features.len() - next) as u32) as usize;
                features.swap(next, other);
            }
            if let Some(split) = best_of(&features[drawn])?.filter(|split| self.ridge == 0.0 || split.gain > 0.0) {
                return Ok(Some(split));
            }
        }
        Ok(None)
    }
}

/// The seeds of a node's children, and what draws its features.
pub(super) fn draws_of(seed: i64) -> ([i64; 2], Congruential) {
    let mut random = Congruential::new(seed);
    ([(); 2].map(|()| random.long_below(1 << 48) as i64), random)
}

/// The tree of these nodes, each with its number, in ascending order.
pub(super) fn tree_of(pool: &Pool, nodes: impl ExactSizeIterator<Item = (usize, [f64; 2])> + Clone) -> Result<Matrix> {
    let (levels, count) = (nodes.clone().last().map_or(0, |(number, _)| number.ilog2()), 2 * nodes.len());
    let cells = nodes.flat_map(|(number, [test, value])| [(2 * number - 2, test), (2 * number - 1, value)]);
    Matrix::from(Sparse::from_places(pool, Shape::new(1, (4 << levels) - 2), count, cells)?).with_suitable_storage(pool)
}

pub struct Grown {
    pub tree: Matrix,
    /// The value of each row's leaf, and 0 for a row without weight.
    pub fitted: Dense,
}

/// Grows a tree greedily, as CART does. A node whose targets differ is split even if that gains nothing by itself,
/// unless there is a ridge: the next level may gain from it.
pub fn grow(pool: &Pool, training: Training, growth: Growth) -> Result<Grown> {
    let Shape { rows, cols: features } = training.features.codes.shape();
    let growth = growth.settled(features, training.impurity)?;
    let examples = Examples::new(pool, training, growth.ridge == 0.0)?;
    let _reserved = pool.reserve::<[Node; 2]>(examples.len().min(1 << growth.levels))?;
    let (nodes, members) = subtree(pool, &examples, growth, 1)?;
    let tree = tree_of(pool, nodes.iter().map(|node| (node.number, [node.test, node.value])))?;
    let fitted = Dense::from_zeros(pool, Shape::new(rows, 1), |fitted| {
        for Node { value, held, .. } in &nodes {
            members[held.clone()].iter().for_each(|&example| fitted[examples.rows[example as usize] as usize] = *value);
        }
    })?;
    Ok(Grown { tree, fitted })
}

/// The nodes from `number` down, in ascending order, and the examples leaf by leaf. The growth is settled, and has the
/// seed of that node.
pub(super) fn subtree(
    pool: &Pool,
    examples: &Examples,
    growth: Growth,
    number: usize,
) -> Result<(Vec<Node>, Vec<u32>)> {
    let (Growth { categorical, least_leaf, ridge, seed, .. }, training) = (growth, examples.training);
    let (ranges, tally_len) = (&training.features.ranges, examples.tally_len());
    let judge = Judge { ranges, tally_len, impurity: training.impurity, categorical, least_leaf, ridge };
    // Only a tree that does not fit is grown in subtrees. Each level of each thread's path may keep a histogram.
    let most_histogram_bytes = if number == 1 { usize::MAX } else { Share::BUFFER.of(pool.budget()) };
    let grower =
        Grower { pool, examples, judge, growth, most_histogram_bytes, features: (0..categorical.len()).collect() };
    let (mut members, scratch) = ((0..examples.len() as u32).collect::<Vec<_>>(), &mut vec![0; examples.len()]);
    let mut nodes = Vec::new();
    grower.extend(Bud { number, start: 0, seed, members: &mut members, scratch, histogram: None }, &mut nodes)?;
    nodes.sort_unstable_by_key(|node| node.number);
    Ok((nodes, members))
}

/// A finished node, with its two cells.
pub(super) struct Node {
    number: usize,
    pub test: f64,
    pub value: f64,
    pub split: Option<Split>,
    /// Where the examples of a leaf are among the members of the root.
    held: Range<usize>,
}

/// A node that is yet to be grown.
struct Bud<'a> {
    number: usize,
    seed: i64,
    /// Where `members` begins among those of the root.
    start: usize,
    /// Its examples, in ascending order, and room for as many.
    members: &'a mut [u32],
    scratch: &'a mut [u32],
    /// Of all features, if the parent could provide it cheaply.
    histogram: Option<Buffer>,
}

struct Grower<'a> {
    pool: &'a Pool,
    examples: &'a Examples<'a>,
    judge: Judge<'a>,
    growth: Growth<'a>,
    most_histogram_bytes: usize,
    features: Vec<usize>,
}

impl Grower<'_> {
    /// Adds the nodes of the subtree that `bud` becomes.
    fn extend(&self, mut bud: Bud, nodes: &mut Vec<Node>) -> Result<()> {
        let (seeds, mut random) = draws_of(bud.seed);
        let split = if self.may_split(&bud) { self.choose(&mut bud, &mut random)? } else { None };
        let parted = split.and_then(|split| self.partition(&mut bud, split));
        let Some((node, left_len)) = parted else {
            let value = self.examples.prediction(bud.members, self.growth.ridge);
            nodes.push(Node {
                number: bud.number,
                test: 0.0,
                value,
                split: None,
                held: bud.start..bud.start + bud.members.len(),
            });
            return Ok(());
        };
        nodes.push(node);
        let (members, scratch) = (bud.members.split_at_mut(left_len), bud.scratch.split_at_mut(left_len));
        let child = |side: usize, members, scratch| Bud {
            number: 2 * bud.number + side,
            seed: seeds[side],
            start: bud.start + side * left_len,
            members,
            scratch,
            histogram: None,
        };
        let mut children = [child(0, members.0, scratch.0), child(1, members.1, scratch.1)];
        crate::interrupt::poll();
        children.sort_by_key(|child| child.members.len());
        let [mut small, mut large] = children;
        if let Some(mut whole) = bud.histogram.filter(|_| self.is_above_last_level(&large))
            && self.suits_histogram(large.members, &self.features)
        {
            let part = self.examples.histogram(self.pool, small.members, &self.features)?;
            whole.iter_mut().zip(part.iter()).for_each(|(whole, part)| *whole -= part);
            (small.histogram, large.histogram) = (Some(part), Some(whole));
        }
        if small.members.len() * self.features.len() < TASK_CELLS / 4 {
            self.extend(small, nodes)?;
            return self.extend(large, nodes);
        }
        crate::interrupt::require_team();
        let mut others = Vec::new();
        let (first, second) = rayon::join(|| self.extend(large, nodes), || self.extend(small, &mut others));
        nodes.append(&mut others);
        first.and(second)
    }

    fn is_above_last_level(&self, bud: &Bud) -> bool {
        (bud.number.ilog2() as usize) < self.growth.levels
    }

    fn may_split(&self, bud: &Bud) -> bool {
        let least = self.growth.least_parent();
        let mut weight = 0.0;
        let is_heavy = |members: &[u32]| {
            weight += self.examples.weight(members);
            weight >= least
        };
        self.is_above_last_level(bud) && !self.examples.agree(bud.members) && bud.members.chunks(64).any(is_heavy)
    }

    fn suits_histogram(&self, members: &[u32], features: &[usize]) -> bool {
        const CELLS_PER_SORTED_EXAMPLE: usize = 16;
        let bins: usize = features.iter().map(|&feature| self.examples.bins[feature]).sum();
        let cells = bins.saturating_mul(self.examples.tally_len());
        cells / CELLS_PER_SORTED_EXAMPLE <= members.len() * features.len()
            && cells <= self.most_histogram_bytes / size_of::<f64>()
    }

    fn choose(&self, bud: &mut Bud, random: &mut Congruential) -> Result<Option<Split>> {
        self.growth.choose(random, |drawn| {
            if bud.histogram.is_none() && self.suits_histogram(bud.members, drawn) {
                bud.histogram = Some(self.examples.histogram(self.pool, bud.members, drawn)?);
            }
            let split = match &bud.histogram {
                Some(histogram) => self.judge.best_in_histogram(self.examples, histogram, drawn),
                None => self.judge.best_by_sorting(self.pool, self.examples, bud.members, drawn)?,
            };
            bud.histogram.take_if(|_| drawn.len() < self.features.len());
            Ok(split)
        })
    }

    /// Moves the members that go left to the front, and returns the node and their number. There is no node if only
    /// the rounding error of a histogram made a side look occupied.
    fn partition(&self, bud: &mut Bud, split: Split) -> Option<(Node, usize)> {
        let (mut lefts, mut rights) = (0, 0);
        let mut first_right = u16::MAX;
        for at in 0..bud.members.len() {
            if let Some(&later) = bud.members.get(at + 2 * AHEAD) {
                self.examples.prefetch(later, split.feature);
            }
            let example = bud.members[at];
            let code = self.examples.code(example, split.feature);
            let goes_left = split.sends_left(code);
            (bud.members[lefts], bud.scratch[rights]) = (example, example);
            (lefts, rights) = (lefts + usize::from(goes_left), rights + usize::from(!goes_left));
            first_right = first_right.min(select_unpredictable(goes_left, u16::MAX, code));
        }
        bud.members[lefts..].copy_from_slice(&bud.scratch[..rights]);
        if lefts == 0 || rights == 0 {
            return None;
        }
        let [test, value] = self.judge.cells_of(split, first_right);
        Some((Node { number: bud.number, test, value, split: Some(split), held: 0..0 }, lefts))
    }
}
