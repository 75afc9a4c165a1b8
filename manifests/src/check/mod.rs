//! Checks each object alone, as the API server and admission would, and then among the others, as
//! the daemon would.

mod alone;
mod catalog;
mod environments;
mod faults;
mod hints;
mod manifest;
mod metrics;
mod neighbours;
mod schema;
mod size;
mod together;
mod values;

use std::collections::HashMap;

use tranche_cluster::Kind;
use tranche_domain::{Mode, Plan, Traffic};

use self::environments::Environments;
use self::faults::Faults;
use self::manifest::Manifest;
use self::neighbours::Neighbours;
use crate::input::{self, Flaw};
use crate::{Finding, ObjectName, Options, Report, Severity, Source};

/// A Rollout or a Canary that can run, with what the files say of its surroundings.
pub(crate) struct Runnable {
    pub(crate) name: ObjectName,
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) mode: Mode,
    pub(crate) plan: Plan,
    pub(crate) replicas: Option<u32>,
    pub(crate) is_autoscaled: bool,
    pub(crate) is_narrowed: bool,
    pub(crate) shared_traffic: Option<Traffic>,
}

pub(crate) fn all(sources: &[Source], options: &Options) -> (Report, Vec<Runnable>) {
    let (mut manifests, mut findings) = (Vec::new(), Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let (objects, flaws) = match &source.content {
            Ok(bytes) => input::parse(bytes, catalog::mentions_a_group),
            Err(error) => {
                let flaw = Flaw {
                    at: None,
                    severity: Severity::Error,
                    message: format!("cannot be read: {error}"),
                };
                (Vec::new(), vec![flaw])
            }
        };
        findings.extend(flaws.into_iter().map(|flaw| (index, of_file(source, flaw))));
        let admit = |written| Manifest::admit(index, &source.name, written, options);
        manifests.extend(objects.into_iter().filter_map(admit));
    }

    let environments = Environments::of(sources, &manifests);
    let mut neighbours = Neighbours::of(&manifests, &environments, options);
    let (mut runnable, mut by_name) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for manifest in manifests.iter().filter(|found| found.is_checked) {
        let mut faults = manifest.faults.clone();
        if !faults.has_errors() {
            let cache = neighbours.around(manifest);
            runnable.extend(together::check(manifest, cache, &mut faults));
            let earlier = by_name.entry(&manifest.name).or_default();
            note_repeat(earlier, manifest, &environments, &mut faults);
            earlier.push(manifest);
        }
        findings.extend(
            manifest
                .findings(faults)
                .map(|found| (manifest.source, found)),
        );
    }

    findings.sort_by_key(|(source, finding)| (*source, finding.line, finding.column));
    let findings: Vec<_> = findings.into_iter().map(|(_, finding)| finding).collect();
    let count = |severity| {
        findings
            .iter()
            .filter(|one| one.severity == severity)
            .count()
    };
    let unreadable = sources.iter().filter(|one| one.content.is_err()).count();
    let report = Report {
        files: sources.len() - unreadable,
        objects: manifests.iter().filter(|found| found.is_checked).count(),
        errors: count(Severity::Error),
        warnings: count(Severity::Warning),
        unreadable,
        findings,
    };
    (report, runnable)
}

fn note_repeat(
    earlier: &[&Manifest],
    manifest: &Manifest,
    environments: &Environments,
    faults: &mut Faults,
) {
    let meets = |other: &&&Manifest| {
        environments.accompanies(other, manifest) || environments.accompanies(manifest, other)
    };
    if let Some(first) = earlier.iter().find(meets)
        && !manifest.name.name.is_empty()
    {
        let place = format!("{}:{}", first.file, first.line());
        faults.warn(
            "metadata.name",
            format!("is also at {place}; the last one applied wins"),
        );
    }
}

fn of_file(source: &Source, flaw: Flaw) -> Finding {
    Finding {
        severity: flaw.severity,
        file: source.name.clone(),
        line: flaw.at.map(|at| at.line),
        column: flaw.at.map(|at| at.column),
        object: None,
        field: None,
        message: flaw.message,
    }
}

/// The field in which a rollout names its workload.
fn workload_field(kind: Kind) -> &'static str {
    match kind {
        Kind::Canary => "spec.targetRef",
        _ => "spec.workloadRef",
    }
}
