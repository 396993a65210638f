//! What files say of federated data: where its shards are, and what may leave them.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use ferrodml_error::{Error, Result, error};

/// A rectangle of a matrix or frame, and the file at a site that has its cells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// `host` or `host:port`.
    pub address: String,
    /// Empty for cells that the coordinator deals out.
    pub path: String,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

/// What may leave a site, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Privacy {
    #[default]
    Public,
    Aggregates,
    Private,
}

/// It also reads the spellings of SystemDS 2.
impl FromStr for Privacy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "public" | "none" => Ok(Self::Public),
            "private-aggregate" | "privateaggregation" => Ok(Self::Aggregates),
            "private" => Ok(Self::Private),
            _ => Err(error!(Value, "the privacy must be public, private-aggregate or private, not {text:?}")),
        }
    }
}

impl fmt::Display for Privacy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::Aggregates => "private-aggregate",
            Self::Private => "private",
        })
    }
}
