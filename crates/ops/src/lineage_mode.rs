//! The words that may follow SystemDS's flag `-lineage`.

use std::str::FromStr;

use ferrodml_kernels::{Error, Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineageMode {
    /// Traces alone. Those of loops are always deduplicated.
    Trace,
    ReuseFull,
    ReusePartial,
    ReuseMultilevel,
    ReuseHybrid,
    PolicyCostAndSize,
    PolicyLeastRecentlyUsed,
    PolicyHeight,
    /// A report of SystemDS that ferrodml does not make.
    Report,
}

const NAMES: [(&str, LineageMode); 12] = [
    ("none", LineageMode::Trace),
    ("dedup", LineageMode::Trace),
    ("reuse", LineageMode::ReuseFull),
    ("reuse_full", LineageMode::ReuseFull),
    ("reuse_partial", LineageMode::ReusePartial),
    ("reuse_multilevel", LineageMode::ReuseMultilevel),
    ("reuse_hybrid", LineageMode::ReuseHybrid),
    ("policy_costnsize", LineageMode::PolicyCostAndSize),
    ("policy_lru", LineageMode::PolicyLeastRecentlyUsed),
    ("policy_dagheight", LineageMode::PolicyHeight),
    ("estimate", LineageMode::Report),
    ("debugger", LineageMode::Report),
];

impl FromStr for LineageMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, mode)| mode).ok_or_else(|| {
            error!(Value, "`-lineage` has no mode `{text}`: its modes are {}", NAMES.map(|(name, _)| name).join(", "))
        })
    }
}
