//! What the statuses of all APIs have in common.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tranche_domain::{Checkpoint, Ending, Mark, Mode, Stage, Standing, State};

use crate::kruise::status_api::Condition;
use crate::own_status::{TrancheStatus, WorkloadStatus};
use crate::{Object, Settings, Sighting, pod};

/// What status shows that is not in the log.
pub struct Facts<'a> {
    pub log: &'a str,
    pub sighting: Option<&'a Sighting>,
    /// Why the awaited actor is not done.
    pub waiting_for: Option<&'a str>,
    /// Another writer keeps undoing one of ours.
    pub fight: Option<&'a str>,
    /// What its user should know, although no step waits for it.
    pub cautions: &'a [String],
    pub settings: &'a Settings,
    pub now: Timestamp,
}

/// Status, reason and message.
pub(crate) type Verdict = (bool, String, String);

pub fn checkpoint(rollout: &Object) -> serde_json::Result<Option<Checkpoint>> {
    let text = rollout["status"]["tranche"]["checkpoint"].as_str();
    text.map(serde_json::from_str).transpose()
}

/// Where it stands, and then what its user should know.
pub(crate) fn message(state: &State, facts: &Facts) -> String {
    let of_workload = facts.sighting.and_then(|seen| seen.caution.as_deref());
    let cautions = (facts.fight.into_iter().chain(of_workload))
        .chain(facts.cautions.iter().map(String::as_str));
    cautions.fold(in_words(state, facts.waiting_for), |so_far, text| {
        so_far + "; " + text
    })
}

/// Where it stands. Only the cluster can tell what it is `waiting_for`.
pub fn in_words(state: &State, waiting_for: Option<&str>) -> String {
    let release = state.progress.release.as_ref();
    let ending = state.running().and_then(|release| release.ending);
    if let (Some(problem), None) = (&state.problem, ending) {
        return problem.message.clone();
    }
    let tally = state.in_steps().map(|release| &release.tally);
    let concern = tally.and_then(|tally| {
        let of_rounds = tally.last.as_ref().and_then(|last| last.concern.as_deref());
        tally
            .refusal
            .as_deref()
            .or(of_rounds)
            .or(tally.failure.as_deref())
    });
    let reasons: Vec<_> = waiting_for.into_iter().chain(concern).collect();
    let waiting_for = (!reasons.is_empty()).then(|| format!(" ({})", reasons.join("; ")));
    let doing = activity(state) + &waiting_for.unwrap_or_default();
    let steps = state.plan.as_ref().map_or(0, |plan| plan.steps.len());
    let Some(release) = release.filter(|_| state.progress.set_up) else {
        return doing;
    };
    let (revision, why) = (
        &release.revision,
        release.reason.as_deref().unwrap_or_default(),
    );
    match (release.ending, release.ended_at) {
        (_, Some(_)) if state.is_suspended() || state.progress.stage != Stage::Idle => doing,
        (None, _) => format!("step {} of {steps}: {doing}", release.step.max(1)),
        (Some(Ending::Promoted), None) => format!("promoting: {doing}"),
        (Some(Ending::Promoted), Some(_)) => format!("revision {revision} was promoted"),
        (Some(_), None) => format!("{why}; {doing}"),
        (Some(ending), Some(_)) if ending.keeps_hold() => {
            format!(
                "{why}; the workload is held until `tranche undo`, `tranche retry` or a new template"
            )
        }
        (Some(ending), Some(_)) => format!("revision {revision} was {ending}: {why}"),
    }
}

fn activity(state: &State) -> String {
    match &state.progress.stage {
        _ if state.is_suspended() => "halted by spec.suspend".into(),
        _ if state.is_paused() && state.mode == Mode::Paused => {
            "halted by spec.strategy.paused".into()
        }
        _ if state.is_paused() => "halted until `tranche resume`".into(),
        Stage::Idle if state.mode.lets_go() => "the workload is not managed".into(),
        Stage::Idle => "waiting for a new revision".into(),
        Stage::Working { task, .. } => format!("waiting to {task}"),
        Stage::Upgrading => "waiting for new pods".into(),
        Stage::Routing => "shifting traffic".into(),
        Stage::Checking => "running checks".into(),
        Stage::Paused { until: None, .. } => "waiting for approval".into(),
        Stage::Paused {
            until: Some(until), ..
        } => format!("paused until {until:.0}"),
        Stage::Between { .. }
        | Stage::Routed
        | Stage::Checked
        | Stage::Passed
        | Stage::Rerouted => "moving on".into(),
    }
}

/// The conditions that are there only while something is wrong.
pub(crate) fn troubles(state: &State, facts: &Facts) -> [(&'static str, Option<Verdict>); 2] {
    let blocked = (state.problem.as_ref()).map(|problem| {
        (
            true,
            format!("{:?}", problem.reason),
            problem.message.clone(),
        )
    });
    let contested = (facts.fight).map(|fight| (true, "AnotherWriter".into(), fight.into()));
    [("Blocked", blocked), ("Contested", contested)]
}

/// Times move only when the condition does, so that a settled status is never rewritten.
pub(crate) fn dated(
    kind: &str,
    verdict: (impl Into<Option<bool>>, String, String),
    old: Option<&Condition>,
    now: Timestamp,
) -> Condition {
    let (holds, reason, message) = verdict;
    let status = match holds.into() {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let same_status = old.filter(|old| old.status == status);
    let unchanged = same_status.filter(|old| old.reason == reason && old.message == message);
    let since = |kept: Option<&Option<_>>| kept.cloned().flatten().or(Some(time(now)));
    Condition {
        r#type: kind.to_owned(),
        status: status.to_owned(),
        last_update_time: since(unchanged.map(|old| &old.last_update_time)),
        last_transition_time: since(same_status.map(|old| &old.last_transition_time)),
        reason,
        message,
    }
}

pub(crate) fn tranche_status(state: &State, facts: &Facts) -> TrancheStatus {
    let checkpoint = Checkpoint {
        mark: Mark {
            log: facts.log.to_owned(),
            seq: state.seq,
        },
        progress: state.progress.clone(),
        policy: state
            .fixed_policy()
            .filter(|policy| policy.name.is_some())
            .cloned(),
    };
    let release = state.progress.release.as_ref();
    let in_steps = state.in_steps().is_some();
    let counted = facts.sighting.filter(|_| in_steps);
    let has_troubled_pods = facts.waiting_for.and_then(pod::trouble_in).is_some();
    TrancheStatus {
        release: release.map(|release| release.number),
        revision: release.map(|release| release.revision.to_string()),
        outcome: release.and_then(|release| release.ending),
        standing: Some(match state.standing() {
            Standing::Progressing if has_troubled_pods => Standing::Doubtful,
            standing => standing,
        }),
        workload: facts.sighting.map(|seen| WorkloadStatus {
            uid: seen.uid.clone(),
            generation: seen.generation,
            revision: seen.workload.revision.to_string(),
            stable_revision: (seen.workload.stable.as_ref()).map(|s| s.revision.to_string()),
            fate: Some(state.fate(&seen.workload)),
        }),
        stable_pods: counted.map(|seen| seen.stable_pods),
        ready_stable_pods: counted.map(|seen| seen.ready_stable_pods),
        weight: state.progress.weight.percent(),
        paused_until: match state.progress.stage {
            Stage::Paused { until, .. } => until.map(time),
            _ => None,
        },
        failed_checks: release.map_or(0, |r| r.tally.counts.failed),
        policy: (state.plan.as_ref()).and_then(|plan| plan.policy.name.clone()),
        daemon: facts.settings.fleet.daemon.clone(),
        checkpoint: serde_json::to_string(&checkpoint).unwrap_or_default(),
        // With a plan, it has been judged by now. A newer one makes this write stale.
        direct_abort: None,
    }
}

/// Kubernetes keeps whole seconds.
pub(crate) fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

pub(crate) fn number(value: impl TryInto<i32>) -> i32 {
    value.try_into().unwrap_or(i32::MAX)
}
