//! What may leave a site.
//!
//! Whatever is made from private data has a [`Mark`], and keeps one row for each row of that data: work that would mix
//! rows is refused. So every number that leaves is a sum of one *term* for each row. `terms` finds those, and `spread`
//! judges whether enough rows count in the sum.

mod frames;
mod maps;
mod mark;
mod rare;
mod spread;
mod terms;

use std::fmt;
use std::hash::RandomState;

use ferrodml_error::{Error, Result, error};
use ferrodml_io::Privacy;
pub use mark::Mark;

/// The choices of a site's owner.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// For a file whose `.mtd` file names no privacy.
    pub unmarked: Privacy,
    pub least_rows: usize,
    /// Extremes and quantiles may leave too.
    pub allows_extremes: bool,
}

impl Policy {
    pub const MOST_LEAST_ROWS: usize = 1_000_000;
}

impl Default for Policy {
    fn default() -> Self {
        Self { unmarked: Privacy::Public, least_rows: 5, allows_extremes: false }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extremes = if self.allows_extremes { "may leave" } else { "may not leave" };
        let (unmarked, least) = (self.unmarked, self.least_rows);
        write!(f, "{unmarked} unless a .mtd file says otherwise; aggregates need {least} rows; extremes {extremes}")
    }
}

/// The policy, for one session.
pub struct Guard {
    policy: Policy,
    /// Names the orders that rows are put in. A coordinator cannot tell two that get one name.
    hasher: RandomState,
}

impl Guard {
    pub fn new(policy: Policy) -> Self {
        Self { policy, hasher: RandomState::new() }
    }

    /// The rule, and then why it applies.
    fn refusal(&self, privacy: Privacy, reason: &str, help: &str) -> Error {
        match (privacy, self.policy.least_rows) {
            (Privacy::Private, _) => error!(Privacy, "nothing that is derived from it may leave")
                .with_help("only the site's owner can change that, by `privacy` in its .mtd file"),
            (_, least) => {
                error!(Privacy, "only aggregates over at least {least} rows may leave, {reason}").with_help(help)
            }
        }
    }

    pub fn refuse_cells(&self, mark: &Mark) -> Error {
        self.refusal(mark.privacy, "and no cells", "use sums, means or products over the rows, such as `colMeans(X)`")
    }

    pub fn refuse_mixing(&self, mark: &Mark) -> Error {
        let help = "combine only the same rows of private matrices: no shifted slices, running totals or reshaping";
        self.refusal(mark.privacy, "so no row may be mixed with another", help)
    }

    fn refuse_few(&self, privacy: Privacy) -> Error {
        let help = "the rule holds at each site, and for each cell of a result: use wider slices, filters or batches, merge rare \
                    categories and small groups, or cap outliers";
        self.refusal(privacy, "but here fewer count, or a few outweigh all others", help)
    }

    /// Fails unless any aggregate of so many rows may leave.
    fn check_rows(&self, privacy: Privacy, rows: usize) -> Result<()> {
        if privacy == Privacy::Private || rows < self.policy.least_rows {
            Err(self.refuse_few(privacy))
        } else {
            Ok(())
        }
    }

    /// Fails unless it may be told that `kept` of `all` rows meet a condition.
    fn check_share(&self, privacy: Privacy, kept: usize, all: usize) -> Result<()> {
        [kept, all - kept]
            .into_iter()
            .try_for_each(|count| self.check_rows(privacy, if count == 0 { all } else { count }))
    }

    fn check_leave(&self, privacy: Privacy) -> Result<()> {
        let help = "use the mean and the standard deviation, or ask the site's owner for `--allow-extremes`";
        let refusal = || self.refusal(privacy, "but an extreme or a quantile is one row's value", help);
        if self.policy.allows_extremes { Ok(()) } else { Err(refusal()) }
    }
}
