//! The command line.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;
use tranche_cluster::{Kind, apis};

use crate::admission::AdmitArgs;
use crate::commands::{
    AbortArgs, DashboardArgs, HistoryArgs, LintArgs, PlanArgs, PreflightArgs, ReplayArgs,
    StatusArgs, StoreCommand, UninstallArgs, WaitArgs, WhyArgs,
};
use crate::daemon::RunArgs;

/// Releases Kubernetes workloads in batches, and records what it did and why.
#[derive(Parser)]
// So that a chart's extra arguments can overrule its own.
#[command(name = "tranche", version, args_override_self = true)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options shared with kubectl")]
pub struct Global {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = object_name)]
    pub namespace: Option<String>,
    /// Across all namespaces
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Print data instead of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// The daemon to ask for a history, where there are several [default: the one in the object's status]
    #[arg(long, global = true, value_name = "NAME", env = "TRANCHE_DAEMON", value_parser = object_name, help_heading = "Options for a fleet that is split between daemons")]
    pub daemon: Option<String>,
}

impl Global {
    /// Those that take another command to the same cluster and this namespace, quoted for a shell.
    pub fn flags(&self, namespace: &str) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let given = [
            ("-n", Some(namespace)),
            ("--context", self.context.as_deref()),
            ("--kubeconfig", kubeconfig.as_deref()),
        ];
        let words = given
            .into_iter()
            .filter_map(|(flag, value)| Some([flag, value?]));
        shlex::try_join(words.flatten()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    /// Only for history
    Csv,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon
    Run(Box<RunArgs>),
    /// Run a replica of admission, beside a daemon with --admission=separate
    Admit(Box<AdmitArgs>),
    /// Show where each rollout stands
    List,
    /// Show one rollout, step by step
    Status(StatusArgs),
    /// Let the paused step of a release pass, or open the gate that a Canary waits at
    Approve(ApproveArgs),
    /// Return all traffic to the stable version, and keep the workload held
    Abort(AbortArgs),
    /// Release an aborted revision again, from its first step
    Retry(SteerArgs),
    /// Skip the remaining steps, once the present batch is ready
    Promote(SteerArgs),
    /// Keep a release from going further
    Pause(SteerArgs),
    /// Let a paused release go on
    Resume(SteerArgs),
    /// Give a held workload its stable template back
    Undo(SteerArgs),
    /// Wait for a release. Exits 0 released, 1 failed or aborted, 2 usage or connection, 3 timed out, 4 superseded
    Wait(WaitArgs),
    /// Print the audit trail of a rollout, a namespace or the cluster
    History(HistoryArgs),
    /// Say what a release waits for, or why it failed, and what would move it
    Why(WhyArgs),
    /// Show a rollout as it was at a past event or time
    Replay(ReplayArgs),
    /// Say what manifests would do, step by step. It needs no cluster
    Plan(PlanArgs),
    /// Say what is wrong with manifests. It needs no cluster
    Lint(LintArgs),
    /// Say what moving in from Kruise Rollouts or Flagger would change. It only reads, and exits 1 on a blocker
    Preflight(PreflightArgs),
    /// Hand workloads back, or over to Kruise Rollouts or Flagger. It needs no daemon
    Uninstall(UninstallArgs),
    /// Serve the web view on this machine, with your own credentials
    Dashboard(DashboardArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Verify, back up, import or recover the event log
    #[command(subcommand)]
    Store(StoreCommand),
    /// The daemon's way to run one Lua script
    #[command(hide = true)]
    RunScript,
}

#[derive(Args)]
pub struct SteerArgs {
    /// NAME, rollout/NAME or canary/NAME
    pub name: Name,
    /// Why, for the audit trail
    #[arg(long)]
    pub reason: Option<String>,
    /// Refuse unless this revision is being released
    #[arg(long)]
    pub revision: Option<String>,
    /// How long to wait for the daemon's answer
    #[arg(long, default_value = "30s", value_parser = duration)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct ApproveArgs {
    #[command(flatten)]
    pub steer: SteerArgs,
    /// Refuse unless this step is the paused one
    #[arg(long)]
    pub step: Option<u16>,
}

/// A Rollout or a Canary. For `history`, anything that has a stream in the log.
#[derive(Clone)]
pub struct Name {
    /// Absent if it may be either.
    pub kind: Option<Kind>,
    pub name: String,
}

impl Name {
    pub fn kinds(&self) -> Vec<Kind> {
        self.kind.map_or(apis::KINDS.into(), |kind| vec![kind])
    }

    pub fn of(&self, kind: Kind) -> Name {
        Name {
            kind: Some(kind),
            name: self.name.clone(),
        }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Name, String> {
        let (kind, name) = text
            .split_once('/')
            .map_or((None, text), |(kind, name)| (Some(kind), name));
        let kind = kind.map(|kind| match kind.to_lowercase().as_str() {
            "rollout"
            | "rollouts"
            | "rollout.rollouts.kruise.io"
            | "rollouts.rollouts.kruise.io" => Ok(Kind::Rollout),
            "canary" | "canaries" | "canary.flagger.app" | "canaries.flagger.app" => {
                Ok(Kind::Canary)
            }
            _ => Err(format!(
                "{kind} is not a kind of rollout; use rollout/NAME or canary/NAME"
            )),
        });
        Ok(Name {
            kind: kind.transpose()?,
            name: object_name(name)?,
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = self.kinds().into_iter();
        let all: Vec<_> = kinds
            .map(|kind| format!("{}/{}", kind.to_string().to_lowercase(), self.name))
            .collect();
        f.write_str(&all.join(" or "))
    }
}

pub fn stream(text: &str) -> Result<Name, String> {
    let (kind, name) = match text.split_once('/') {
        Some(("deployment" | "deployments" | "deploy", name)) => (Kind::Deployment, name),
        Some(("trafficrouting" | "trafficroutings", name)) => (Kind::TrafficRouting, name),
        _ => return text.parse(),
    };
    Ok(Name {
        kind: Some(kind),
        name: object_name(name)?,
    })
}

/// Names become parts of URLs, so anything that Kubernetes would not allow stops here.
pub fn object_name(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.') {
        Ok(text.to_owned())
    } else {
        Err("a name has only lower-case letters, digits, '-' and '.'".into())
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<SignedDuration>().ok();
    let positive = parsed.and_then(|duration| Duration::try_from(duration).ok());
    positive.ok_or_else(|| "expected a duration such as 30s or 2m".into())
}
