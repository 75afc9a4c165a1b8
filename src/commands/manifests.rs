//! `plan` and `lint`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use tranche_cluster::Settings;
use tranche_manifests::{Line, Options, Plans, Report, Severity, Source};

use crate::cli::Global;
use crate::exit::past_a_closed_pipe;
use crate::flags::RuleFlags;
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
    rules: RuleFlags,
}

impl Files {
    fn read(self, global: &Global) -> (Vec<Source>, Options) {
        let options = Options {
            namespace: global.namespace.as_deref().unwrap_or("default").to_owned(),
            partition_limit: self.rules.partition_percent_limit,
            settings: self.rules.over(Settings::default()),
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
    past_a_closed_pipe(printed)?;
    let has_failed = report.errors > 0 || (is_strict && report.warnings > 0);
    Ok(ExitCode::from(match report.unreadable {
        0 => u8::from(has_failed),
        _ => 2,
    }))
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
