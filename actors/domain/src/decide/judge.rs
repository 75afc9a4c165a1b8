//! What measurements and missed deadlines mean for a release.

use jiff::Timestamp;

use super::{Decision, after};
use crate::tally::{concern, verdicts};
use crate::{
    Analysis, Check, CheckRole, Event, Finding, Measurement, OnDoubt, OnFailure, Round, Stage,
    State, Tally, Task, TaskList, Verdict,
};

/// A long pause has its measured time recorded this often, so that a restart loses little of it.
const RECORDS_IN_A_PAUSE: i64 = 10;

pub(super) fn round(decision: &mut Decision, round: &Round, pods_are_ready: bool) {
    let state = &decision.state;
    let Some((tally, analysis)) = tally_of(state) else {
        return;
    };
    let Some(running) = state.rounds().filter(|running| running.seq == round.seq) else {
        return;
    };
    let (rollbacks, mut measurements): (Vec<_>, Vec<_>) =
        (round.measurements.iter().cloned()).partition(|one| one.check.role == CheckRole::Rollback);
    if let Some(asking) = rollbacks.iter().find(|one| one.verdict == Verdict::Pass) {
        let reason = format!("the hook {} asked for a rollback", asking.check.name);
        return decision.record(Event::ReleaseFailed { reason });
    }
    let checks = state
        .plan
        .iter()
        .filter_map(|plan| plan.step(running.step))
        .flat_map(|step| &step.checks);
    let is_whole = checks.count() == round.measurements.len();
    let is_waived = tally.failure.is_some() && state.on_failure() == OnFailure::Report;
    // What is left of a batch says nothing of the pods that have dropped out.
    let stage = &state.progress.stage;
    let lacks_pods = !pods_are_ready
        && (matches!(
            stage,
            Stage::Checking | Stage::Paused { .. } | Stage::Passed
        ) || stage.list() == Some(TaskList::BeforePromotion));
    // A Canary waits for such pods until its progress deadline, and counts no failure meanwhile.
    let judged = measurements.len() + usize::from(!state.has_primary());
    let for_pods = (state.plan.as_ref().filter(|_| state.has_primary()))
        .and_then(|plan| plan.policy.progress_deadline_seconds);
    measurements.extend(lacks_pods.then(unready));
    let findings = (measurements.iter().take(judged)).map(|one| finding(&analysis, one.verdict));
    let mut finding = findings
        .filter(|_| !is_waived)
        .max()
        .unwrap_or(Finding::Passed);
    let waits = measurements
        .iter()
        .filter_map(|one| match on_doubt(&analysis, one.verdict)? {
            OnDoubt::Wait(seconds) => Some(seconds),
            OnDoubt::Fail | OnDoubt::Pass => None,
        });
    let patience = waits
        .min()
        .or(for_pods)
        .unwrap_or(OnDoubt::DEADLINE_SECONDS);
    if lacks_pods {
        finding = finding.max(Finding::Inconclusive);
    }

    let (now, mut counts) = (decision.now, tally.counts);
    match finding {
        // It has left out metrics whose windows are not free of earlier releases yet.
        Finding::Passed if !is_whole && !is_waived => return,
        Finding::Failed if counts.failed < analysis.failures => counts.failed += 1,
        Finding::Passed if state.progress.stage == Stage::Checking => {
            let is_settled = round.began >= state.settled_at(running.since);
            counts.passed += u32::from(is_settled && counts.passed < analysis.passes);
        }
        Finding::Passed => counts.paused_millis = paused_millis(state, tally, round, now),
        Finding::Failed | Finding::Inconclusive => {}
    }
    let is_repeat = (tally.last.as_ref())
        .is_some_and(|last| last.finding == finding && last.verdicts == verdicts(&measurements));
    let concern = concern(&measurements).unwrap_or_default();
    let failure = match finding {
        Finding::Failed if counts.failed >= analysis.failures => Some(concern),
        Finding::Inconclusive
            if tally
                .doubt_since
                .is_some_and(|since| now >= after(since, patience)) =>
        {
            Some(format!("{concern}, for {patience} s"))
        }
        _ => None,
    };
    let failure = failure.and_then(|reason| self::failure(state, reason));
    if !is_repeat || counts != tally.counts || failure.is_some() {
        let step = running.step;
        decision.record(Event::ChecksMeasured {
            step,
            finding,
            measurements,
            counts,
        });
    }
    decision.record_any(failure);
}

/// A gate's answer counts even while the release is halted, so that it is not asked again.
pub(super) fn gate(decision: &mut Decision, seq: u64, measurement: &Measurement) {
    let state = &decision.state;
    let (Some((tally, analysis)), Some(check)) = (tally_of(state), state.gate()) else {
        return;
    };
    if seq != state.progress.stage_seq {
        return;
    }
    if measurement.verdict == Verdict::Pass {
        let task = Task::Gate(check.clone());
        decision.record_any(measurement.redefined.then(|| Event::GateRedefined {
            measurement: measurement.clone(),
        }));
        return decision.record(Event::TaskCompleted {
            task,
            pod_hash: None,
        });
    }
    let counts = check.role == CheckRole::PreRollout && tally.counts.failed < analysis.failures;
    let (failed, refusal) = (
        tally.counts.failed + u32::from(counts),
        measurement.to_string(),
    );
    let is_news = counts || tally.refusal.as_ref() != Some(&refusal);
    let failure = (counts && failed >= analysis.failures)
        .then(|| failure(state, refusal))
        .flatten();
    let measurement = measurement.clone();
    decision.record_any(is_news.then_some(Event::GateRefused {
        measurement,
        failed,
    }));
    decision.record_any(failure);
}

/// What the policy makes of a failure, unless that has been done.
pub(super) fn failure(state: &State, reason: String) -> Option<Event> {
    let is_first = state.running()?.tally.failure.is_none();
    match state.on_failure() {
        OnFailure::RollBack => Some(Event::ReleaseFailed { reason }),
        OnFailure::Hold => is_first.then_some(Event::ReleaseHeld { reason }),
        OnFailure::Report => is_first.then_some(Event::FailureReported { reason }),
    }
}

fn tally_of(state: &State) -> Option<(&Tally, Analysis)> {
    let analysis = state.plan.as_ref()?.policy.analysis.clone();
    Some((&state.running()?.tally, analysis.unwrap_or_default()))
}

fn on_doubt(analysis: &Analysis, verdict: Verdict) -> Option<OnDoubt> {
    match verdict {
        Verdict::Pass | Verdict::Fail => None,
        Verdict::NoData => Some(analysis.on_no_data),
        Verdict::ProviderDown => Some(analysis.on_provider_down),
    }
}

fn finding(analysis: &Analysis, verdict: Verdict) -> Finding {
    match (verdict, on_doubt(analysis, verdict)) {
        (Verdict::Fail, _) | (_, Some(OnDoubt::Fail)) => Finding::Failed,
        (_, Some(OnDoubt::Wait(_))) => Finding::Inconclusive,
        _ => Finding::Passed,
    }
}

/// Only the time between two passing rounds counts, and none in which the daemon was down.
fn paused_millis(state: &State, tally: &Tally, round: &Round, now: Timestamp) -> i64 {
    let on_record = tally.counts.paused_millis;
    let last = tally
        .last
        .as_ref()
        .filter(|last| last.finding == Finding::Passed);
    let Some(((since, length), last)) = state.measured_pause().zip(last) else {
        return on_record;
    };
    let gained = now.duration_since(since.max(last.at).max(round.awake_since));
    let gained = i64::try_from(gained.as_millis()).unwrap_or(i64::MAX).max(0);
    let total = on_record.saturating_add(gained).min(length);
    if total == length || gained >= length / RECORDS_IN_A_PAUSE {
        total
    } else {
        on_record
    }
}

fn unready() -> Measurement {
    let batch = Check {
        name: "the batch".into(),
        ..Check::default()
    };
    Measurement::of(&batch, Verdict::NoData, "its pods are not all ready")
}
