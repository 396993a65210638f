//! What the rounds of a `parfor` have printed, so that running one again does not print it twice.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The prints of one attempt at one round.
pub(crate) struct Echo<'a> {
    /// How many an earlier attempt has shown.
    shown: u64,
    count: AtomicU64,
    outer: Option<&'a Echo<'a>>,
}

impl<'a> Echo<'a> {
    pub(super) fn new(shown: u64, outer: Option<&'a Echo<'a>>) -> Self {
        Self { shown, count: 0.into(), outer }
    }

    /// Counts a print, and tells whether it has been shown before.
    pub fn is_repeat(&self) -> bool {
        self.count.fetch_add(1, Relaxed) < self.shown || self.outer.is_some_and(Self::is_repeat)
    }

    pub(super) fn shown(&self) -> u64 {
        self.shown.max(self.count.load(Relaxed))
    }
}
