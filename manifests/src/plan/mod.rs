//! What each rollout in the files would do with a new version.

mod describe;
mod facts;
mod outline;
mod rehearsal;
mod text;

use serde::Serialize;

pub use self::outline::Outline;
pub use self::text::Line;
use crate::{Finding, Options, Report, Severity, Source, check};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plans {
    #[serde(flatten)]
    pub report: Report,
    /// None if anything has an error: a policy that was left out would make them wrong.
    pub plans: Vec<Outline>,
}

/// `replicas` overrules the size of every workload.
pub fn plan(sources: &[Source], options: &Options, replicas: Option<u32>) -> Plans {
    let (mut report, runnable) = check::all(sources, options);
    let mut plans = Vec::new();
    if report.errors > 0 {
        return Plans { report, plans };
    }
    for mut rollout in runnable {
        rollout.replicas = replicas.or(rollout.replicas);
        match rehearsal::run(&rollout.plan, rollout.replicas) {
            Some(run) => plans.push(describe::outline(&rollout, &run)),
            None => {
                report.errors += 1;
                report.findings.push(Finding {
                    severity: Severity::Error,
                    file: rollout.file,
                    line: Some(rollout.line),
                    column: Some(1),
                    object: Some(rollout.name),
                    field: None,
                    message: "a release would not reach its end, even if every check passed".into(),
                });
            }
        }
    }
    Plans { report, plans }
}
