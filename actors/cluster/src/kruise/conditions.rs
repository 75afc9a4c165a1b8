//! A `Rollout`'s conditions.

use tranche_domain::{Ending, Release, State};

use super::status_api::{Condition, RolloutStatus};
use crate::status::{self, Facts, Verdict, dated};

pub(super) fn project(
    state: &State,
    phase: &str,
    old: &RolloutStatus,
    facts: &Facts,
) -> Vec<Condition> {
    let release = state.progress.release.as_ref();
    let release = release.filter(|_| phase != "Initial");
    [
        (
            "Progressing",
            release.map(|r| progressing(r, state.is_paused())),
        ),
        ("Succeeded", release.and_then(succeeded)),
        (
            "Terminating",
            (phase == "Terminating").then(|| terminating(state)),
        ),
    ]
    .into_iter()
    .chain(status::troubles(state, facts))
    .filter_map(|(kind, verdict)| Some(dated(kind, verdict?, old.condition(kind), facts.now)))
    .collect()
}

fn progressing(release: &Release, paused: bool) -> Verdict {
    let (status, reason) = match (release.ending, release.ended_at) {
        (None, _) if paused => (true, "Paused"),
        (None, _) if release.step == 0 => (true, "Initializing"),
        (None | Some(Ending::Superseded), _) => (true, "InRolling"),
        (Some(Ending::Promoted | Ending::HandedBack | Ending::Abandoned), None) => {
            (true, "Finalising")
        }
        (Some(_), None) => (true, "Cancelling"),
        (Some(ending), Some(_)) if ending.keeps_hold() => (true, "Held"),
        (Some(_), Some(_)) => (false, "Completed"),
    };
    let message = format!(
        "release {} of revision {}",
        release.number, release.revision
    );
    (status, reason.to_owned(), message)
}

fn succeeded(release: &Release) -> Option<Verdict> {
    let plain = |status| (status, String::new(), String::new());
    match release.ending? {
        Ending::Promoted => release.ended_at.map(|_| plain(true)),
        Ending::RolledBack => release.ended_at.map(|_| plain(false)),
        ending @ (Ending::Aborted | Ending::Failed | Ending::PromotionFailed) => {
            let why = release.reason.clone().unwrap_or_default();
            Some((false, format!("{ending:?}"), why))
        }
        Ending::Superseded | Ending::HandedBack | Ending::Abandoned => None,
    }
}

fn terminating(state: &State) -> Verdict {
    let (status, reason) = if state.has_let_go() {
        (false, "Completed")
    } else {
        (true, "InTerminating")
    };
    (status, reason.to_owned(), String::new())
}
