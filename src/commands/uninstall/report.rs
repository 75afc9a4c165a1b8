//! What `uninstall` prints. Programs read this: only add fields.

use anyhow::Result;
use serde::Serialize;
use tranche_cluster::Owner;
use tranche_cluster::departure::Departure;

use super::judge::Course;
use crate::cli::Format;
use crate::commands::objects::title;
use crate::output::{self, Cell};
use crate::paint::Tone;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) dry_run: bool,
    pub(super) rollouts: Vec<Entry>,
}

#[derive(Serialize)]
pub(super) struct Entry {
    kind: &'static str,
    namespace: String,
    name: String,
    pub(super) outcome: Outcome,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
    #[serde(skip)]
    pub(super) owner: Owner,
    #[serde(skip)]
    pub(super) course: Course,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    /// In a dry run, or beside one that is refused.
    Ready,
    Done,
    Skipped,
    Refused,
    Unfinished,
}

impl Entry {
    pub(super) fn of(owner: &Owner, course: Course) -> Entry {
        let (outcome, message, advice) = match &course {
            Course::Leave { what, .. } | Course::Complete { what } => (Outcome::Ready, what, None),
            Course::Stay { why } => (Outcome::Skipped, why, None),
            Course::Refuse { why, advice } => (Outcome::Refused, why, Some(advice.clone())),
        };
        Entry {
            kind: owner.kind.names().2,
            namespace: owner.namespace.clone(),
            name: owner.name.clone(),
            message: message.clone(),
            owner: owner.clone(),
            outcome,
            advice,
            course,
        }
    }

    pub(super) fn is_the_daemons(&self) -> bool {
        matches!(
            self.course,
            Course::Leave {
                is_the_daemons: true,
                ..
            }
        )
    }

    pub(super) fn goes_back(&self) -> bool {
        matches!(
            self.course,
            Course::Leave {
                departure: Departure::Back(_),
                ..
            }
        )
    }

    pub(super) fn end(&mut self, failure: Option<String>) {
        match failure {
            Some(why) => {
                (self.outcome, self.message) = (Outcome::Unfinished, why);
                self.advice = Some("run this again; no daemon has it meanwhile".into());
            }
            None if self.outcome == Outcome::Ready => self.outcome = Outcome::Done,
            None => {}
        }
    }

    fn rows(&self) -> Vec<Vec<Cell>> {
        let outcome = match self.outcome {
            Outcome::Ready => Cell::from("ready"),
            Outcome::Done => Cell::new(Tone::Good, "done"),
            Outcome::Skipped => Cell::new(Tone::Faint, "skipped"),
            Outcome::Refused => Cell::new(Tone::Bad, "refused"),
            Outcome::Unfinished => Cell::new(Tone::Bad, "unfinished"),
        };
        let name = title(self.owner.kind, &self.name);
        let first = vec![
            (&self.namespace).into(),
            name.into(),
            outcome,
            (&self.message).into(),
        ];
        let advice =
            (self.advice.iter()).map(|it| vec!["".into(), "".into(), "".into(), it.into()]);
        [first].into_iter().chain(advice).collect()
    }
}

impl Report {
    pub(super) fn is_success(&self) -> bool {
        self.count(Outcome::Refused) + self.count(Outcome::Unfinished) == 0
    }

    pub(super) fn print(&self, format: Option<Format>) -> Result<()> {
        if let Some(format) = format {
            return output::data(format, self);
        }
        if self.rollouts.is_empty() {
            return output::aside(
                "No rollouts match. Without -A, only one namespace is looked at.",
            );
        }
        let heading =
            ["NAMESPACE", "NAME", "OUTCOME", "MESSAGE"].map(|it| Cell::new(Tone::Faint, it));
        let rows = [heading.to_vec()]
            .into_iter()
            .chain(self.rollouts.iter().flat_map(Entry::rows));
        output::text(&output::columns(&Vec::from_iter(rows)))?;
        match self.count(Outcome::Refused) {
            0 if self.dry_run => output::line("\nThis was a dry run. Nothing was changed."),
            0 => Ok(()),
            refused => output::line(&format!("\n{refused} refused, so nothing was changed.")),
        }
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.rollouts
            .iter()
            .filter(|it| it.outcome == outcome)
            .count()
    }
}
