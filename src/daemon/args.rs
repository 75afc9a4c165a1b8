//! The flags of `tranche run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use tranche_cluster::Settings;
use tranche_domain::Policy;

use crate::cli::object_name;
use crate::flags::feature_gates;
use crate::flags::{
    ElectionFlags, FlaggerFlags, InstallationFlags, LogFlags, OutboundFlags, RuleFlags, ShareFlags,
};
use crate::telemetry::TelemetryFlags;

#[derive(Args)]
pub struct RunArgs {
    /// Where the event log is kept
    #[arg(long, value_name = "DIR", required_unless_present = "store")]
    pub data_dir: Option<PathBuf>,
    /// Keep it in PostgreSQL instead: postgres://USER@HOST/DATABASE
    #[arg(
        long,
        value_name = "URL",
        env = "TRANCHE_STORE",
        hide_env_values = true,
        conflicts_with = "data_dir"
    )]
    pub store: Option<String>,
    /// In this schema, whatever the URL says
    #[arg(long, value_name = "NAME", requires = "store")]
    pub store_schema: Option<String>,
    /// Run outside the cluster: apply the CRDs, and point admission at this process
    #[arg(long)]
    pub local: bool,
    /// With --local: take the place of a Kruise Rollouts or a Flagger that is stopped, CRDs and all
    #[arg(long, requires = "local")]
    pub take_over: bool,
    /// Where to serve admission and the audit trail [default: 127.0.0.1:9443 with --local, else 0.0.0.0:9443]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// Where admission runs
    #[arg(
        long,
        value_name = "WHERE",
        default_value = "own",
        conflicts_with = "local"
    )]
    pub admission: AdmissionMode,
    /// The Service in front of the daemon, in its own namespace [default: the daemon's name]
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "local")]
    pub service: Option<String>,
    /// Kruise's gates, as NAME=true,...: defaults where no ReleasePolicy chooses
    #[arg(long, value_name = "GATES", default_value = "", hide_default_value = true, value_parser = feature_gates::defaults)]
    pub feature_gates: Policy,
    /// The Prometheus for built-in metrics and inline queries, where a Canary or a ReleasePolicy names none
    #[arg(long, value_name = "URL", default_value = "http://prometheus:9090")]
    pub metrics_server: String,
    #[command(flatten)]
    pub installation: InstallationFlags,
    #[command(flatten)]
    pub rules: RuleFlags,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    share: ShareFlags,
    #[command(flatten)]
    pub log: LogFlags,
    #[command(flatten)]
    flagger: FlaggerFlags,
    #[command(flatten)]
    pub outbound: OutboundFlags,
    #[command(flatten)]
    pub telemetry: TelemetryFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AdmissionMode {
    /// In this process, which must then be the installation's only one
    Own,
    /// In replicas of `tranche admit`
    Separate,
}

impl RunArgs {
    pub fn name(&self) -> &str {
        self.share.name(&self.installation.instance)
    }

    pub fn settings(&self, own_namespace: &str) -> Result<Settings> {
        let own = Settings {
            recorded_annotations: self.log.record_annotations.clone(),
            fleet: self.share.fleet(&self.installation.instance),
            ..self.flagger.settings()
        };
        let settings = self.installation.over(self.rules.over(own), own_namespace);
        let fleet = &settings.fleet;
        let is_visible = |name| fleet.visible.is_empty() || fleet.visible.contains(name);
        if let Some(name) = fleet.only.iter().find(|name| !is_visible(name)) {
            bail!("--only-namespace names {name}, which --watch-namespace does not");
        }
        // It would let the changes in all other namespaces pass.
        if self.admission == AdmissionMode::Own && fleet.only.len() + fleet.skipped.len() > 0 {
            bail!("a daemon with a share of the namespaces needs --admission=separate");
        }
        Ok(settings)
    }
}
