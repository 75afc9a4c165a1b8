//! The flags that decide which manifests are valid.

use clap::{ArgAction, Args};
use tranche_cluster::Settings;
use tranche_cluster::flagger::Provider;
use tranche_domain::Weight;

#[derive(Args)]
#[command(next_help_heading = "Options to give run, admit, lint, plan and preflight alike")]
pub struct RuleFlags {
    /// The largest percentage of pods that a partition step with traffic may replace
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = percent)]
    pub partition_percent_limit: Weight,
    /// The router of a Canary that names none
    #[arg(long, value_name = "NAME", default_value = Settings::ROUTER, value_parser = router)]
    mesh_provider: String,
    /// The labels that can tell a target's pods from the primary's, best first
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_values = Settings::SELECTOR_LABELS)]
    selector_labels: Vec<String>,
    /// Refuse a MetricTemplate or an AlertProvider of another namespace, for Rollouts too
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = ArgAction::Set)]
    no_cross_namespace_refs: bool,
}

impl RuleFlags {
    pub fn over(&self, others: Settings) -> Settings {
        Settings {
            router: self.mesh_provider.clone(),
            selector_labels: self.selector_labels.clone(),
            no_cross_namespace_refs: self.no_cross_namespace_refs,
            ..others
        }
    }
}

fn percent(text: &str) -> Result<Weight, String> {
    let number = text.parse::<u32>().ok();
    let percent = number.and_then(|number| number.try_into().ok());
    percent.ok_or_else(|| "expected a number from 0 to 100".into())
}

fn router(name: &str) -> Result<String, String> {
    Provider::named(name).map(|_| name.to_owned())
}
