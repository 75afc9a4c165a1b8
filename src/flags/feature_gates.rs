//! Kruise's feature gates, as defaults for what a `ReleasePolicy` can choose.

use tranche_domain::{OnDeletion, Policy};

/// Reads `Name=true,Other=false`.
pub fn defaults(text: &str) -> Result<Policy, String> {
    let mut defaults = Policy::default();
    for gate in text
        .split(',')
        .map(str::trim)
        .filter(|gate| !gate.is_empty())
    {
        let setting = gate.split_once('=');
        let setting = setting.and_then(|(name, value)| Some((name, value.parse().ok()?)));
        match setting.ok_or(format!("{gate:?} is not NAME=true or NAME=false"))? {
            ("AppendPodSelector", on) => defaults.appends_pod_selector = on,
            ("KeepWorkloadPausedOnRolloutDeletion", true) => {
                defaults.on_deletion = OnDeletion::Hold
            }
            ("KeepWorkloadPausedOnRolloutDeletion", false) => {
                defaults.on_deletion = OnDeletion::HandBack;
            }
            ("AdvancedDeployment" | "RolloutHistory", true) => {}
            (name @ ("AdvancedDeployment" | "RolloutHistory"), false) => {
                return Err(format!("{name} cannot be turned off"));
            }
            (name, _) => return Err(format!("there is no feature gate {name}")),
        }
    }
    Ok(defaults)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_set_defaults_and_mistakes_are_named() {
        let all = "AdvancedDeployment=true, KeepWorkloadPausedOnRolloutDeletion=true,AppendPodSelector=true";
        let policy = defaults(all).unwrap();
        assert!(policy.on_deletion == OnDeletion::Hold && policy.appends_pod_selector);
        assert_eq!(defaults(""), Ok(Policy::default()));
        for (text, error) in [
            ("Magic=true", "there is no feature gate Magic"),
            (
                "RolloutHistory=false",
                "RolloutHistory cannot be turned off",
            ),
            (
                "AppendPodSelector",
                r#""AppendPodSelector" is not NAME=true or NAME=false"#,
            ),
        ] {
            assert_eq!(defaults(text).unwrap_err(), error);
        }
    }
}
