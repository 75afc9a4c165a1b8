//! What a release waits for, or why it ended as it did, and what would move it.

use jiff::Timestamp;
use serde::Serialize;
use tranche_cluster::{Kind, pod};
use tranche_domain::{
    Command, Ending, Event, Input, Mode, ProblemKind, Release, Stage, Standing, State, Verb, Via,
    decide,
};

use super::{Dossier, Reading};
use crate::output::quoted;

const VERBS: [Verb; 7] = [
    Verb::Approve,
    Verb::Abort,
    Verb::Retry,
    Verb::Promote,
    Verb::Pause,
    Verb::Resume,
    Verb::Undo,
];

/// Programs read this: only add fields.
#[derive(Serialize)]
pub struct Why {
    pub standing: Standing,
    pub headline: String,
    pub cause: Option<String>,
    /// What the cluster says, as against the log.
    pub now: Option<String>,
    pub checks: Vec<Reading>,
    pub next: Vec<Move>,
    /// The commands that the release would accept.
    pub verbs: Vec<Verb>,
}

#[derive(Serialize)]
pub struct Move {
    pub command: String,
    pub does: &'static str,
}

/// The object that is asked about.
pub struct Asked<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// Those that take a command to its cluster and namespace, quoted for a shell.
    pub flags: &'a str,
    /// Its status, if it exists and could be read.
    pub live: Option<(Standing, &'a str)>,
}

pub fn explain(dossier: &Dossier, asked: &Asked) -> Why {
    let (state, is_newest) = (&dossier.state, dossier.is_of_the_newest_release());
    let is_present = is_newest && !state.has_let_go();
    let live = asked.live.filter(|_| is_newest);
    let standing = match (state.standing(), live) {
        (Standing::Progressing, Some((Standing::Doubtful, _))) => Standing::Doubtful,
        (standing, _) => standing,
    };
    let now = live.map(|(_, message)| message.to_owned());
    let verbs = VERBS
        .into_iter()
        .filter(|verb| is_present && accepts(state, *verb));
    let mut why = Why {
        standing,
        headline: headline(dossier, standing),
        cause: cause(dossier, now.as_deref()),
        now,
        checks: dossier.readings.clone(),
        next: Vec::new(),
        verbs: verbs.collect(),
    };
    if is_present {
        why.next = moves(state, &why, asked);
    }
    why
}

/// Asks the machine itself, so that no command is offered that would be refused.
fn accepts(state: &State, verb: Verb) -> bool {
    let release = state.progress.release.as_ref();
    let command = Command {
        id: String::new(),
        verb,
        revision: release.map(|release| release.revision.clone()),
        step: release.map(|release| release.step),
        reason: None,
        by: String::new(),
        via: Via::ReleaseCommand,
        gate: None,
        objection: None,
    };
    let events = decide(state, &Input::Commanded(command), Timestamp::MIN);
    !matches!(events.first(), None | Some(Event::CommandRefused { .. }))
}

fn headline(dossier: &Dossier, standing: Standing) -> String {
    let state = &dossier.state;
    let steps = dossier.plan.as_ref().map_or(0, |plan| plan.steps.len());
    let of_release = (state.progress.release.as_ref()).map(|one| course(one, steps, standing));
    let has_skipped = (dossier.frames.iter()).any(|frame| frame.r#type == "ReleaseSkipped");
    let since = if has_skipped {
        ". A later template passed with no release"
    } else {
        ""
    };
    let of_release = of_release.map(|course| course + since);
    let of_rollout = match (state.mode, standing) {
        (Mode::Deleted, _) if state.has_let_go() => "It was deleted",
        (Mode::Deleted, _) => "It is being deleted",
        (Mode::Disabled, _) => "It is disabled",
        _ if state.running().is_some() => return of_release.unwrap_or_default(),
        (_, Standing::Blocked) => "No release can run",
        (_, Standing::Paused) => "It is suspended",
        (_, Standing::Progressing) => "It is being set up",
        _ => return of_release.unwrap_or_else(|| "There has been no release yet".into()),
    };
    of_release.map_or(of_rollout.into(), |last| format!("{of_rollout}. {last}"))
}

fn course(release: &Release, steps: usize, standing: Standing) -> String {
    let at = match release.step {
        0 => "before its first step".to_owned(),
        step => format!("at step {step} of {steps}"),
    };
    let is = release.ended_at.map_or("is being", |_| "was");
    let what = match (release.ending, standing) {
        (Some(Ending::Promoted), _) => format!("{is} promoted"),
        (Some(Ending::PromotionFailed), _) => "passed, but could not be made stable".into(),
        (Some(Ending::Failed), _) => format!("failed {at}"),
        (Some(Ending::Aborted), _) => format!("was aborted {at}"),
        (Some(ending), _) => format!("{is} {ending} {at}"),
        (None, Standing::Blocked) => format!("is blocked {at}"),
        (None, Standing::Failed) => format!("failed {at}, and is held for a decision"),
        (None, Standing::Paused) => format!("is halted {at}"),
        (None, Standing::AwaitingApproval) => format!("waits for approval {at}"),
        (None, Standing::Doubtful) => format!("is in trouble {at}"),
        (None, _) => format!("is running, {at}"),
    };
    format!("Release {} {what}", release.number)
}

fn cause(dossier: &Dossier, now: Option<&str>) -> Option<String> {
    let (state, outline) = (&dossier.state, dossier.release.as_ref());
    let tally = state.in_steps().map(|release| &release.tally);
    let concern = tally.and_then(|tally| {
        let of_round = tally.last.as_ref().and_then(|last| last.concern.clone());
        tally.failure.clone().or(tally.refusal.clone()).or(of_round)
    });
    let of_pod = now.and_then(pod::trouble_in);
    let halt = (dossier.frames.iter().rev())
        .find(|frame| ["ReleasePaused", "RolloutPaused"].contains(&frame.r#type.as_str()))
        .filter(|_| state.is_paused());
    (state.problem.as_ref().map(|found| found.message.clone()))
        .or_else(|| outline?.failure.clone())
        .or_else(|| outline?.reason.clone())
        .or(concern)
        .or(of_pod.map(|(name, reason)| format!("pod {name}: {reason}")))
        .or(halt.map(|frame| frame.text.clone()))
}

fn moves(state: &State, why: &Why, asked: &Asked) -> Vec<Move> {
    let Asked { kind, flags, .. } = asked;
    let (name, resource) = (quoted(asked.name), kind.resource());
    let object = format!("{}.{}/{name}", resource.plural, resource.group);
    let kubectl = |words: String, does| Move {
        command: format!("kubectl {words} {flags}"),
        does,
    };
    let mut moves = Vec::new();
    if let Some(problem) = &state.problem {
        use ProblemKind::{InvalidPolicy, PolicyConflict};
        moves.push(match problem.reason {
            InvalidPolicy | PolicyConflict => {
                kubectl("edit releasepolicies".into(), "mend the policy")
            }
            _ => kubectl(format!("edit {object}"), "mend it, or what it names"),
        });
    }
    if state.mode == Mode::Paused {
        let spec = match kind {
            Kind::Canary => r#"{"suspend":false}"#,
            _ => r#"{"strategy":{"paused":false}}"#,
        };
        let patch = format!(r#"patch {object} --type merge -p '{{"spec":{spec}}}'"#);
        moves.push(kubectl(patch, "let it go on"));
    }
    if let Some((pod, _)) = why.now.as_deref().and_then(pod::trouble_in) {
        let describe = format!("describe pod {}", quoted(pod));
        moves.push(kubectl(describe, "see what is wrong with the pod"));
    }
    let steering = suggestions(state, why.standing).into_iter();
    for (verb, does) in steering.filter(|(verb, _)| why.verbs.contains(verb)) {
        let release = state.running().filter(|_| verb == Verb::Approve);
        let pin = release.map(|at| format!(" --step {} --revision {}", at.step, at.revision));
        let (kind, pin) = (kind.to_string().to_lowercase(), pin.unwrap_or_default());
        let command = format!("tranche {verb} {kind}/{name} {flags}{pin}");
        moves.push(Move { command, does });
    }
    moves
}

fn suggestions(state: &State, standing: Standing) -> Vec<(Verb, &'static str)> {
    let abort = (Verb::Abort, "return all traffic to the stable version");
    let approve = match state.progress.stage {
        Stage::Paused { until: None, .. } => "pass this step",
        Stage::Paused { .. } => "cut the pause short",
        _ => "open the gate in its hook's stead",
    };
    let is_rejected = standing == Standing::Failed && !state.is_paused();
    let is_ending = (state.running()).is_some_and(|release| release.ending.is_some());
    match standing {
        _ if is_rejected => vec![
            (Verb::Undo, "give the workload its stable template back"),
            (Verb::Retry, "release the same revision again"),
        ],
        _ if is_ending => Vec::new(),
        Standing::Failed => vec![abort, (Verb::Resume, "pardon the failure, and go on")],
        Standing::Paused => vec![(Verb::Resume, "let it go on"), abort],
        Standing::Blocked | Standing::Doubtful => vec![abort],
        _ => vec![(Verb::Approve, approve), abort],
    }
}
