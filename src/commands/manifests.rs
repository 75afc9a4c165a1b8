//! `plan` and `lint`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::TypedValueParser;
use clap::{ArgAction, Args, value_parser};
use tranche_cluster::Settings;
use tranche_cluster::flagger::Provider;
use tranche_domain::Weight;
use tranche_manifests::{Line, Options, Plans, Report, Severity, Source};

use crate::cli::Global;
use crate::output::{self, printable};
use crate::paint::{Tone, paint};

#[derive(Args)]
pub struct PlanArgs {
    /// Count pods for a workload of this size [default: its size in the files]
    #[arg(long, value_name = "N")]
    replicas: Option<u32>,
    #[command(flatten)]
    files: Files,
}

#[derive(Args)]
pub struct LintArgs {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    files: Files,
}

#[derive(Args)]
struct Files {
    /// A file, a directory, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Read the directories inside a directory too
    #[arg(short = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    daemon: DaemonFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Options to give as your daemon has them")]
struct DaemonFlags {
    /// The largest percentage of pods that a partition step with traffic may replace
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = value_parser!(u32).try_map(Weight::try_from))]
    partition_percent_limit: Weight,
    /// The router of a Canary that names none
    #[arg(long, value_name = "NAME", default_value = Settings::ROUTER, value_parser = |name: &str| Provider::named(name).map(|_| name.to_owned()))]
    mesh_provider: String,
    /// The labels that can tell a target's pods from the primary's, best first
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_values = Settings::SELECTOR_LABELS)]
    selector_labels: Vec<String>,
    /// Refuse a MetricTemplate or an AlertProvider of another namespace
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = ArgAction::Set)]
    no_cross_namespace_refs: bool,
}

impl Files {
    fn read(self, global: &Global) -> (Vec<Source>, Options) {
        let options = Options {
            namespace: global.namespace.as_deref().unwrap_or("default").to_owned(),
            partition_limit: self.daemon.partition_percent_limit,
            settings: Settings {
                router: self.daemon.mesh_provider,
                selector_labels: self.daemon.selector_labels,
                no_cross_namespace_refs: self.daemon.no_cross_namespace_refs,
                ..Settings::default()
            },
        };
        (
            tranche_manifests::read(&self.filename, self.recursive),
            options,
        )
    }
}

pub fn lint(global: &Global, args: LintArgs) -> Result<ExitCode> {
    let (sources, options) = args.files.read(global);
    let report = tranche_manifests::lint(&sources, &options);
    let printed = match global.output {
        Some(format) => output::data(format, &report),
        None => print_findings(&report).and_then(|()| output::line(&report.summary())),
    };
    verdict(printed, &report, args.strict)
}

pub fn plan(global: &Global, args: PlanArgs) -> Result<ExitCode> {
    let (sources, options) = args.files.read(global);
    let found = tranche_manifests::plan(&sources, &options, args.replicas);
    let printed = match global.output {
        Some(format) => output::data(format, &found),
        None => print_plans(&found),
    };
    if found.plans.is_empty() && found.report.errors == 0 {
        bail!("the files hold no Rollout of rollouts.kruise.io, and no Canary of flagger.app");
    }
    verdict(printed, &found.report, false)
}

fn verdict(printed: Result<()>, report: &Report, is_strict: bool) -> Result<ExitCode> {
    // A reader that stops early, such as `head`, must not turn errors into a success.
    let is_closed = |error: &anyhow::Error| {
        (error.downcast_ref::<std::io::Error>())
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match printed {
        Err(error) if !is_closed(&error) => Err(error),
        _ if report.unreadable > 0 => Ok(ExitCode::from(2)),
        _ if report.errors > 0 || (is_strict && report.warnings > 0) => Ok(ExitCode::FAILURE),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn print_findings(report: &Report) -> Result<()> {
    report.findings.iter().try_for_each(|finding| {
        let tone = match finding.severity {
            Severity::Error => Tone::Bad,
            Severity::Warning => Tone::Wary,
        };
        output::line(&format!(
            "{}: {}: {}",
            paint(Tone::Strong, &finding.place()),
            paint(tone, &finding.severity.to_string()),
            printable(&finding.detail())
        ))
    })
}

fn print_plans(Plans { report, plans }: &Plans) -> Result<()> {
    print_findings(report)?;
    if report.errors > 0 {
        return output::line(&report.summary());
    }
    for (index, plan) in plans.iter().enumerate() {
        let gap = (index > 0 || report.warnings > 0).then_some(Line::Blank);
        for line in gap.into_iter().chain(plan.lines()) {
            output::line(&match line {
                Line::Blank => String::new(),
                Line::Heading(text) => paint(Tone::Strong, &text),
                Line::Row(label, text) => {
                    format!(
                        "  {}{}",
                        paint(Tone::Faint, &format!("{label:<10}")),
                        printable(&text)
                    )
                }
            })?;
        }
    }
    Ok(())
}
