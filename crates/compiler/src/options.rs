//! Which passes run.

use std::path::PathBuf;

use crate::lower::ScriptArguments;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Options {
    pub level: Level,
    pub disabled: Vec<Pass>,
    #[serde(skip)]
    pub arguments: ScriptArguments,
    /// The `scripts` folder of a SystemDS installation.
    pub library: Option<PathBuf>,
    /// The memory budget in bytes, for explanations.
    pub memory: Option<usize>,
    /// Whether groups are ordered for the lowest peak of memory even while there is plenty.
    pub always_saves_memory: bool,
    /// Whether results outlive the run. Then even a loop over scalars may be found in the cache.
    pub has_lasting_cache: bool,
    /// Plans, fuses and translates even tiny work, where it does not pay, so that tests reach that code quickly.
    pub plans_tiny_work: bool,
    /// Whether runs keep the lineage of their values, even if the script does not ask for any.
    pub traces: bool,
}

impl Options {
    pub fn runs(&self, pass: Pass) -> bool {
        let hides_values = self.traces && matches!(pass, Pass::Unbox | Pass::MachineCode);
        self.level >= pass.level() && !self.disabled.contains(&pass) && !hides_values
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Level {
    /// The IR as it was lowered: the reference for the other levels.
    Plain,
    /// Plans where values live, and rewrites nothing.
    Memory,
    #[default]
    Full,
}

macro_rules! passes {
    ($($variant:ident $name:literal $level:ident $purpose:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Pass {
            $(#[doc = $purpose] $variant,)*
        }

        impl Pass {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn purpose(self) -> &'static str {
                match self {
                    $(Self::$variant => $purpose,)*
                }
            }

            /// The lowest level at which it runs.
            pub fn level(self) -> Level {
                match self {
                    $(Self::$variant => Level::$level,)*
                }
            }
        }
    };
}

passes! {
    UpdateInPlace "update-in-place" Plain "Writes `X[i, j] = v` into X when nothing else needs the old X",
    Unbox "unbox" Memory "Keeps scalars of a proved type in machine words",
    Views "views" Memory "Lets a short-lived slice share the cells of its source",
    ReuseBuffers "reuse-buffers" Memory "Writes a cell-wise result over an operand that is no longer needed",
    OperatorOrder "operator-order" Memory "Orders the operators of a group for the lowest peak, when memory is short",
    Fold "fold" Full "Computes what is constant, sizes included",
    Branches "branches" Full "Removes constant branches and loops that never run, and merges what is left",
    Casts "casts" Full "Removes casts and checks that cannot change their value",
    Algebra "algebra" Full "Applies identities that hold for every input, NaN included",
    CommonSubexpressions "cse" Full "Computes a repeated expression once",
    DeadCode "dead-code" Full "Removes unused work, empty loops and functions that nothing calls",
    Inline "inline" Full "Copies small functions into their callers",
    Specialize "specialize" Full "Compiles a function anew for the literals and sizes of a call",
    DirectCalls "direct-calls" Full "Turns `eval` of a known name into a call",
    Vectorize "vectorize" Full "Turns simple loops over cells into matrix operators",
    Hoist "hoist" Full "Computes once what is the same in every round of a loop",
    SumProduct "sum-product" Full "Takes sums, diagonals and cells of a product without forming it",
    Chains "chains" Full "Orders a chain of products by cost",
    Sampling "sampling" Full "Computes a product only where a sparse matrix lets it matter",
    EarlySelection "early-selection" Full "Moves `raSelection` before `raJoin`",
    JoinOrder "join-order" Full "Orders a tree of `raJoin` by cost, and keeps the order of its rows",
    MachineCode "machine-code" Full "Translates fused passes and hot loops to machine code, on x86-64",
    Fusion "fusion" Full "Runs chains of operators in one pass over cache-sized tiles",
    Overlap "overlap" Full "Runs the independent Spark jobs of a group at once",
    Placement "placement" Full "Weighs the later steps of a plan in choosing between the driver and Spark",
    Prefetch "prefetch" Full "Fetches a result from Spark ahead of its use",
    Broadcast "broadcast" Full "Sends a side input to Spark ahead of its use",
    Compress "compress" Full "Compresses tables that do not fit in memory, and what a long loop multiplies",
    Reuse "reuse" Full "Caches the results of costly operators, calls and loops, and gives them again",
}
