//! An outline in words.

use jiff::SignedDuration;
use tranche_domain::{Bounds, CheckRole, OnFailure};

use super::outline::{Check, Outline, Step, Task, Traffic};

/// Its text is users' own, and not yet fit for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Blank,
    Heading(String),
    /// With a label.
    Row(&'static str, String),
}

impl Outline {
    pub fn lines(&self) -> Vec<Line> {
        let title = format!(
            "{} in {} ({}:{})",
            self.name, self.name.namespace, self.file, self.line
        );
        let mut lines = vec![Line::Heading(title)];
        lines.extend(self.facts());
        let mut section = |heading: String, rows: Vec<Line>| {
            lines.extend(
                [Line::Blank, Line::Heading(heading)]
                    .into_iter()
                    .chain(rows),
            );
        };
        section("Set-up, once".into(), rows("do", &self.setup));
        section(
            "When a new version arrives".into(),
            rows("do", &self.opening),
        );
        for step in &self.steps {
            section(
                format!("Step {} of {}", step.step, self.steps.len()),
                self.step(step),
            );
        }
        section("Promotion".into(), rows("do", &self.promotion));
        let cause = match self.policy.on_failure {
            OnFailure::RollBack => "Abort or failure",
            OnFailure::Hold | OnFailure::Report => "Abort",
        };
        section(
            format!("{cause}, as from step {}", self.abort_step),
            rows("do", &self.abort),
        );
        lines
    }

    fn step(&self, step: &Step) -> Vec<Line> {
        let mut lines = rows("first", &step.before);
        let pods = match step.new_pods.zip(step.old_pods) {
            Some((new, old)) if step.replicas.ends_with('%') => {
                format!("{new} new ({}), {old} old", step.replicas)
            }
            Some((new, old)) => format!("{new} new, {old} old"),
            None => format!("{} new", step.replicas),
        };
        let range = if self.autoscaled {
            ", within the autoscaler's range"
        } else {
            ""
        };
        lines.push(Line::Row("pods", format!("{pods}{range}")));
        lines.extend(rows("then", &step.before_traffic));
        let share = |traffic| share(traffic, self.narrowed);
        let shared = self
            .shared_routing
            .as_ref()
            .map(|shared| match &shared.traffic {
                Some(traffic) => share(traffic),
                None => format!("as TrafficRouting/{} says", shared.name),
            });
        let traffic = step.traffic.as_ref().map(share).or(shared);
        lines.push(Line::Row(
            "traffic",
            traffic.unwrap_or_else(|| "follows the pod counts".into()),
        ));
        lines.extend(step.checks.iter().map(|one| Line::Row("check", check(one))));
        lines.extend(match step.pause_seconds {
            None => Some(Line::Row(
                "pause",
                "until someone runs tranche approve".into(),
            )),
            Some(0) => None,
            Some(seconds) => Some(Line::Row("pause", span(seconds.into()))),
        });
        lines
    }
}

fn rows(label: &'static str, tasks: &[Task]) -> Vec<Line> {
    let row = |task: &Task| {
        Line::Row(
            if task.gate.is_some() { "gate" } else { label },
            task.text.clone(),
        )
    };
    tasks.iter().map(row).collect()
}

fn share(traffic: &Traffic, is_narrowed: bool) -> String {
    let matching = format!(
        "requests that match by {}",
        traffic.matches.join(", or by ")
    );
    let requests = match (traffic.matches.is_empty(), traffic.weight) {
        _ if traffic.mirror > 0 => format!("a copy of {}%", traffic.mirror),
        (true, 0) => "none".to_owned(),
        (true, weight) if is_narrowed => format!("{weight}% of the requests that match"),
        (true, weight) => format!("{weight}%"),
        (false, 0) => matching,
        (false, weight) => format!("{matching}, and {weight}% of the rest,"),
    };
    let changes = if traffic.changes_headers {
        ", with changed headers"
    } else {
        ""
    };
    format!("{requests} to the new version{changes}")
}

fn check(check: &Check) -> String {
    let (name, min, max) = (&check.name, check.min, check.max);
    match check.role {
        CheckRole::Metric => format!("{name} is {}", Bounds { min, max }),
        CheckRole::Rollback => format!("the hook {name} asks for no rollback"),
        _ => format!("the hook {name} succeeds"),
    }
}

pub(super) fn span(seconds: u64) -> String {
    format!(
        "{:#}",
        SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX))
    )
}
