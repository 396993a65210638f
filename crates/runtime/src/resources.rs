//! What the runs of one engine share.

use std::sync::Arc;

use ferrodml_ops::Store;

use crate::turns::Turns;
use crate::{CacheFolder, Place, Sites};

pub struct Resources {
    pub store: Arc<Store>,
    /// The places besides memory and disk. Of equal quotes the first wins.
    pub backends: Vec<Box<dyn Place>>,
    pub sites: Option<Box<dyn Sites>>,
    pub folder: Option<CacheFolder>,
    pub force: Force,
    pub turns: Turns,
}

impl Resources {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            backends: Vec::new(),
            sites: None,
            folder: None,
            force: Force::default(),
            turns: Turns::default(),
        }
    }
}

/// Treats even tiny values as large ones are treated, so that tests reach that code quickly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Force {
    /// Every matrix and frame goes to disk as soon as it is made.
    pub spill: bool,
    /// All work that can stream does, in a few pieces.
    pub stream: bool,
    /// Every result is cached.
    pub reuse: bool,
    /// Every matrix is compressed as soon as it is made, and all work that can stays on the codes.
    pub compress: bool,
}

impl Force {
    /// From words such as `spill,reuse`.
    pub fn parse(words: &str) -> Self {
        let has = |word| words.split(',').any(|own| own == word);
        Self { spill: has("spill"), stream: has("stream"), reuse: has("reuse"), compress: has("compress") }
    }

    pub(crate) fn any(self) -> bool {
        self.spill || self.stream || self.reuse || self.compress
    }
}
