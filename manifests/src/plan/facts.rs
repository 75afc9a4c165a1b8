//! What holds for a whole plan, in words.

use tranche_domain::{Mode, OnFailure, Style};

use super::outline::Outline;
use super::text::{Line, span};
use crate::report::counted;

impl Outline {
    pub(super) fn facts(&self) -> Vec<Line> {
        let size = match self.replicas {
            Some(replicas) => counted(replicas, "replica"),
            None => "size unknown (--replicas gives pod counts)".to_owned(),
        };
        let style = match self.style {
            Style::Canary => "canary: new pods run in a temporary copy of the workload",
            Style::Partition => "partition: new pods replace old ones, batch by batch",
            Style::BlueGreen => "blue-green: new pods run beside all the old ones",
            Style::Primary => {
                "primary: a permanent copy serves; the workload runs only in a release"
            }
        };
        let state = match self.mode {
            Mode::Paused => Some("paused by its spec: nothing below goes ahead until that changes"),
            Mode::Disabled => {
                Some("disabled by its spec: new versions roll out without these steps")
            }
            Mode::Active | Mode::Deleted => None,
        };
        let mut facts = Vec::from_iter(state.map(|state| Line::Row("state", state.into())));
        facts.push(Line::Row("workload", format!("{}, {size}", self.workload)));
        facts.push(Line::Row("style", style.into()));
        facts.extend(
            self.routes()
                .into_iter()
                .map(|text| Line::Row("routing", text)),
        );
        facts.extend(self.rules());
        let approvals = match self.approvals {
            0 => "no approval".to_owned(),
            count => counted(count, "approval"),
        };
        let time = match self.least_seconds {
            0 => "the time that pods need to start".to_owned(),
            seconds => format!("at least {} besides starting pods", span(seconds)),
        };
        facts.push(Line::Row("takes", format!("{time}, and {approvals}")));
        facts
    }

    fn routes(&self) -> Vec<String> {
        let own = (self.routing.iter()).map(|routing| {
            format!(
                "{}, to Service/{}",
                routing.routes.join(" and "),
                routing.service
            )
        });
        let shared = self.shared_routing.iter();
        let shared =
            shared.map(|shared| format!("TrafficRouting/{}, which rollouts share", shared.name));
        match own.chain(shared).collect::<Vec<_>>() {
            none if none.is_empty() => vec!["none: requests follow the pod counts".into()],
            some => some,
        }
    }

    fn rules(&self) -> Vec<Line> {
        let policy = &self.policy;
        let name = policy
            .name
            .as_ref()
            .map(|name| format!("ReleasePolicy/{name}"));
        let mut rules = vec![Line::Row(
            "policy",
            name.unwrap_or_else(|| "none in these files selects it".into()),
        )];
        let rounds = policy.rounds.as_ref().map(|rounds| {
            let (interval, passes) = (
                span(rounds.interval_seconds.into()),
                counted(rounds.passes, "passing round"),
            );
            Line::Row(
                "checks",
                format!("every {interval}; each step needs {passes}"),
            )
        });
        rules.extend(rounds);
        let causes = [
            (policy.rounds.as_ref()).map(|rounds| counted(rounds.failures, "failed round")),
            (policy.progress_deadline_seconds)
                .map(|seconds| format!("{} without a new ready pod", span(seconds.into()))),
        ];
        let causes: Vec<_> = causes.into_iter().flatten().collect();
        let effect = match policy.on_failure {
            OnFailure::RollBack => "it rolls back",
            OnFailure::Hold => "it waits for you",
            OnFailure::Report => "it says so, and goes on",
        };
        if !causes.is_empty() {
            rules.push(Line::Row(
                "fails",
                format!("after {}; then {effect}", causes.join(", or ")),
            ));
        }
        rules.extend(policy.approval_deadline_seconds.map(|seconds| {
            Line::Row(
                "fails",
                format!(
                    "after {} without approval; then it rolls back",
                    span(seconds.into())
                ),
            )
        }));
        if !policy.notifies.is_empty() {
            rules.push(Line::Row("notifies", policy.notifies.join(", ")));
        }
        rules
    }
}
