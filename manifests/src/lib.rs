//! Checks manifests, and says what they would do, with no cluster.
//!
//! No rule lives here. The schemas are the CRDs', the verdicts are those of admission and the
//! actors over a cache that holds the files' objects, and a plan is the machine's own run.

mod check;
mod input;
mod plan;
mod report;

use tranche_cluster::Settings;
use tranche_domain::Weight;

pub use crate::input::{Source, read};
pub use crate::plan::{Line, Outline, Plans, plan};
pub use crate::report::{Finding, ObjectName, Report, Severity};

/// What a kubeconfig and the daemon's flags would say.
#[derive(Clone, Debug)]
pub struct Options {
    /// For objects that name none.
    pub namespace: String,
    pub partition_limit: Weight,
    pub settings: Settings,
}

pub fn lint(sources: &[Source], options: &Options) -> Report {
    check::all(sources, options).0
}
