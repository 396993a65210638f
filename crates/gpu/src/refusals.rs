//! The places in a script whose work a sound device has refused.
//!
//! The cause may pass, or depend on the sizes, so such work is tried again. But a try may cost a compilation, so each
//! further refusal doubles the pause.

use std::collections::HashMap;
use std::sync::Mutex;

use ferrodml_syntax::Span;

use crate::lock;

#[derive(Default)]
pub struct Refusals(Mutex<HashMap<Span, Pause>>);

/// In turns of the work at one place.
#[derive(Default)]
struct Pause {
    length: usize,
    left: usize,
}

impl Refusals {
    pub fn note(&self, place: Span) {
        const MOST_PLACES: usize = 1 << 14;
        const LONGEST_PAUSE: usize = 1 << 16;
        let mut places = lock(&self.0);
        if places.len() >= MOST_PLACES {
            places.clear();
        }
        let pause = places.entry(place).or_default();
        pause.length = (2 * pause.length).clamp(1, LONGEST_PAUSE);
        pause.left = pause.length;
    }

    /// Whether the work at `place` sits out this turn.
    pub fn skips(&self, place: Span) -> bool {
        lock(&self.0).get_mut(&place).filter(|pause| pause.left > 0).map(|pause| pause.left -= 1).is_some()
    }
}
