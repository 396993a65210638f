//! Seeds for the draws that a script leaves unseeded.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A SplitMix64 sequence.
pub(crate) struct Seeds(AtomicU64);

const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

impl Seeds {
    pub fn new(seed: Option<i64>) -> Self {
        Self(seed.map_or_else(|| RandomState::new().hash_one(0), |seed| seed as u64).into())
    }

    /// Never negative, since -1 means no seed.
    pub fn next(&self) -> i64 {
        (mix(self.0.fetch_add(STEP, Relaxed).wrapping_add(STEP)) >> 1) as i64
    }

    /// The sequence of one iteration of a `parfor`, which does not depend on the thread that runs it.
    pub fn for_iteration(&self, iteration: u64) -> Self {
        Self(mix(mix(self.0.load(Relaxed)) ^ iteration.wrapping_mul(STEP)).into())
    }

    /// Whether anything was drawn since the sequence was `start`.
    pub fn has_left(&self, start: &Self) -> bool {
        self.0.load(Relaxed) != start.0.load(Relaxed)
    }
}

fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}
