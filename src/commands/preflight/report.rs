//! What `preflight` prints. Programs read this: only add fields.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::peers::{Installation, Peers};
use crate::cli::Format;
use crate::output::{self, Cell, printable};
use crate::paint::Tone;

#[derive(Serialize)]
pub(super) struct Report {
    peers: Vec<Installation>,
    /// For Tranche's chart.
    values: Value,
    notes: Vec<String>,
    rollouts: Vec<Verdict>,
    counts: Counts,
    /// Beside the rollouts that are refused.
    blockers: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    pub(super) kind: &'static str,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) class: Class,
    pub(super) refusals: Vec<String>,
    pub(super) differences: Vec<String>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Class {
    Same,
    Different,
    MidRelease,
    Refused,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    same: usize,
    different: usize,
    mid_release: usize,
    refused: usize,
}

impl Report {
    pub(super) fn of(peers: Peers, rollouts: Vec<Verdict>, blockers: Vec<String>) -> Report {
        let count = |class| rollouts.iter().filter(|it| it.class == class).count();
        Report {
            counts: Counts {
                same: count(Class::Same),
                different: count(Class::Different),
                mid_release: count(Class::MidRelease),
                refused: count(Class::Refused),
            },
            values: peers.values(),
            notes: peers.notes(),
            peers: peers.installations,
            rollouts,
            blockers,
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.counts.refused > 0 || !self.blockers.is_empty()
    }

    pub(super) fn print(&self, format: Option<Format>, only_values: bool) -> Result<()> {
        match format {
            _ if only_values => {
                output::data(format.unwrap_or(Format::Yaml), &self.values)?;
                self.conclusion().try_for_each(|line| output::aside(&line))
            }
            Some(format) => output::data(format, self),
            None => output::text(&self.text()?),
        }
    }

    fn conclusion(&self) -> impl Iterator<Item = String> {
        let blockers = self.blockers.iter().map(|it| format!("Blocker: {it}"));
        blockers.chain([self.summary()])
    }

    fn text(&self) -> Result<String> {
        let mut parts = Vec::new();
        let peers = self.peers.iter().map(|it| format!("Found {it}."));
        parts.push(lines(peers.chain(self.notes.iter().cloned())));
        if self.values.as_object().is_some_and(|all| !all.is_empty()) {
            let yaml = serde_saphyr::to_string(&Peers::without_secrets(&self.values))?;
            let indented = lines(yaml.lines().map(|line| format!("  {line}")));
            parts.push(format!(
                "Helm values, which --values prints in full:\n{indented}"
            ));
        }
        if !self.rollouts.is_empty() {
            let heading = ["NAMESPACE", "NAME", "CLASS", "WHAT TO KNOW"];
            let heading = heading.map(|text| Cell::new(Tone::Faint, text)).to_vec();
            let rows = self.rollouts.iter().flat_map(Verdict::rows);
            parts.push(output::columns(&Vec::from_iter(
                [heading].into_iter().chain(rows),
            )));
        }
        parts.push(lines(self.conclusion()));
        parts.retain(|part| !part.is_empty());
        Ok(parts.join("\n"))
    }

    fn summary(&self) -> String {
        let Counts {
            same,
            different,
            mid_release,
            refused,
        } = self.counts;
        let advice = match self.is_blocked() {
            true => "Do not move in yet: what is refused would have no controller.",
            false => "Nothing blocks moving in.",
        };
        format!(
            "{same} the same, {different} different, {mid_release} mid-release, {refused} refused. {advice}"
        )
    }
}

impl Verdict {
    /// One for each thing that there is to say.
    fn rows(&self) -> Vec<Vec<Cell>> {
        let class = match self.class {
            Class::Same => Cell::new(Tone::Good, "same"),
            Class::Different => Cell::new(Tone::Wary, "different"),
            Class::MidRelease => Cell::new(Tone::Busy, "mid-release"),
            Class::Refused => Cell::new(Tone::Bad, "refused"),
        };
        let name = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let mut said = (self
            .refusals
            .iter()
            .chain(&self.notes)
            .chain(&self.differences))
        .map(Cell::from);
        let first = [(&self.namespace).into(), name.into(), class]
            .into_iter()
            .chain(said.next());
        let rest = said.map(|more| vec!["".into(), "".into(), "".into(), more]);
        [first.collect()].into_iter().chain(rest).collect()
    }
}

fn lines(all: impl Iterator<Item = String>) -> String {
    all.map(|line| printable(&line) + "\n").collect()
}
