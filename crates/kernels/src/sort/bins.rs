//! A histogram of keys: the first step in sorting or selecting among many.

use crate::parallel::{self, TASK_CELLS};

const BIN_BITS: u32 = 15;
pub(super) const BINS: usize = 1 << BIN_BITS;

/// With fewer keys, the bins cost more than they save.
pub(super) const LEAST_KEYS: usize = 2 * TASK_CELLS;

/// Equally wide, ascending ranges of keys.
#[derive(Clone, Copy)]
pub(super) struct Bins {
    low: u64,
    shift: u32,
}

impl Bins {
    /// Bins for the range of a sample, so that a few outliers do not crowd all other keys into one.
    pub fn sampled(len: usize, key: impl Fn(usize) -> u64) -> Self {
        const SAMPLES: usize = 1021;
        let sample = (0..SAMPLES).map(|draw| key((2 * draw + 1) * len / (2 * SAMPLES)));
        let (low, high) = range_of(sample);
        Self::covering(low, high, BIN_BITS)
    }

    /// At most `2^bits` bins from `low` to `high`.
    pub fn covering(low: u64, high: u64, bits: u32) -> Self {
        Self { low, shift: (u64::BITS - (high - low).leading_zeros()).saturating_sub(bits) }
    }

    /// Keys beyond the range go to the first or the last bin.
    #[inline]
    pub fn of(self, key: u64) -> usize {
        (key.saturating_sub(self.low) >> self.shift).min(BINS as u64 - 1) as usize
    }

    /// For each run of `step` keys, how many are in each bin.
    pub fn count(self, len: usize, step: usize, key: impl Fn(usize) -> u64 + Sync) -> Vec<Vec<u32>> {
        parallel::map_ranges(len, step, |run| {
            let mut counts = vec![0; BINS];
            run.for_each(|place| counts[self.of(key(place))] += 1);
            counts
        })
    }
}

/// How many keys one task takes. Each task has bins of its own, so there are few.
pub(super) fn keys_per_task(len: usize) -> usize {
    len.div_ceil(2 * rayon::current_num_threads()).clamp(LEAST_KEYS, u32::MAX as usize)
}

pub(super) fn count_in(counts: &[Vec<u32>], bin: usize) -> usize {
    counts.iter().map(|run| run[bin] as usize).sum()
}

pub(super) fn range_of(keys: impl Iterator<Item = u64>) -> (u64, u64) {
    keys.fold((u64::MAX, 0), |(low, high), key| (low.min(key), high.max(key)))
}
