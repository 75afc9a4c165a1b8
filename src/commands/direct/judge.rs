//! What a direct abort does next, by one reading of the cluster, and what its user must be told.

use anyhow::{Result, bail, ensure};
use tranche_cluster::role::Unfinished;
use tranche_cluster::{Object, Write, direct_abort, names, status, workloads};
use tranche_domain::{DirectAbort, Ending, Event, Promotion, Release, State, Style, evolve};
use tranche_routing::Withdrawal;

use super::report::{Record, Report};
use crate::output::quoted;

const ROLL_FORWARD: &str =
    "release the old template once admission runs, or ship it by hand as docs/emergencies.md says";

pub(super) enum Next<'a> {
    LeaveNote,
    Write(&'a Write),
    Wait(String),
    Done,
}

/// The release that is meant, if its traffic can go back.
pub(super) fn release<'a>(
    rollout: &Object,
    state: &'a State,
    revision: Option<&str>,
    report: &mut Report,
) -> Result<&'a Release> {
    ensure!(
        status::checkpoint(rollout).is_ok(),
        "status.tranche.checkpoint is not readable; apply your own route again"
    );
    let Some(release) = &state.progress.release else {
        bail!("no release is running, so no route gives a new version any traffic");
    };
    let (number, found) = (release.number, &release.revision);
    if let Some(first) = report.release.filter(|first| *first != number) {
        bail!("release {first} is over, and a daemon has started release {number}");
    }
    if let Some(meant) = revision {
        let is_named = found.0 == meant || release.pod_hash.as_deref() == Some(meant);
        ensure!(
            is_named,
            "it is for revision {meant}, but release {number} is of {found}"
        );
    }
    (report.release, report.revision) = (Some(number), Some(found.to_string()));
    let is_let_go = matches!(release.ending, Some(Ending::HandedBack | Ending::Abandoned));
    if release.promotion == Promotion::NotStarted && !is_let_go {
        return Ok(release);
    }
    report.manual_steps = vec![ROLL_FORWARD.into()];
    match (release.ending, release.ended_at) {
        (Some(ending), Some(_)) => bail!("no release is running: revision {found} was {ending}"),
        _ if is_let_go => bail!("the workload is being let go, so there is no release to abort"),
        _ => bail!(
            "revision {found} is replacing the stable pods, so traffic has no stable side to return to"
        ),
    }
}

/// As the daemon will have it.
pub(super) fn after(state: State, note: &DirectAbort) -> State {
    match note.judge(&state) {
        Some(aborted @ Event::ReleaseAborted(_)) => evolve(state, &aborted, note.at),
        _ => state,
    }
}

pub(super) struct Situation<'a> {
    pub(super) rollout: &'a Object,
    /// With the abort.
    pub(super) state: &'a State,
    pub(super) survey: Option<&'a Withdrawal>,
    pub(super) note: &'a DirectAbort,
}

impl<'a> Situation<'a> {
    pub(super) fn next(&self, report: &mut Report) -> Result<Next<'a>> {
        if self.survey.is_some_and(|survey| survey.is_promoting) {
            report.manual_steps = vec![ROLL_FORWARD.into()];
            bail!(
                "the primary has been given the new revision, so traffic has no stable side to return to"
            );
        }
        let published = status::checkpoint(self.rollout)?.and_then(|at| at.progress.release);
        let is_ending =
            published.is_some_and(|found| !matches!(found.ending, None | Some(Ending::Promoted)));
        let is_noted = direct_abort::read(self.rollout).as_ref() == Some(self.note);
        let was_noted = report.record.is_some();
        match (is_noted, is_ending) {
            (true, _) => report.noted(self.note),
            (false, true) if was_noted => report.record = Some(Record::Recorded),
            (false, false) if was_noted => bail!(
                "the note did not stay in status, or the daemon refused it; see `tranche history`"
            ),
            _ => {}
        }
        let has_writes = self
            .survey
            .is_some_and(|survey| survey.writes().next().is_some());
        // An ending needs no note, but whoever changes its routes goes on record.
        if report.record.is_none() && (!is_ending || (has_writes && self.state.running().is_some()))
        {
            return Ok(Next::LeaveNote);
        }
        let Some(survey) = self.survey else {
            bail!("its spec is not valid, so its routes are not known; apply your own route again");
        };
        self.describe(survey, report);
        self.move_traffic(survey, report)
    }

    fn move_traffic(&self, survey: &'a Withdrawal, report: &mut Report) -> Result<Next<'a>> {
        let sharing = survey.routes.iter().find(|route| route.has_share);
        if self.state.running().is_none() {
            if let Some(route) = sharing {
                bail!(
                    "status shows no running release, yet {} gives a new version traffic; apply your own route again",
                    route.name
                );
            }
            return Ok(Next::Done);
        }
        let write = survey.writes().next();
        let empty = survey.stable_sides.iter().find(|side| side.ready == 0);
        if let Some(side) = empty.filter(|_| write.is_some() || sharing.is_some()) {
            report.manual_steps = vec!["get a stable pod ready, and run this command again".into()];
            bail!(
                "Service {} has no ready endpoint, so the traffic stays where it is",
                side.service
            );
        }
        if let Some(write) = write {
            return Ok(Next::Write(write));
        }
        match survey
            .routes
            .iter()
            .find_map(|route| route.next.as_ref().err())
        {
            Some(Unfinished::NotYet(why) | Unfinished::Unconfirmed(why, _)) => {
                return Ok(Next::Wait(why.clone()));
            }
            Some(Unfinished::Failed(why)) => bail!("{why}"),
            Some(Unfinished::Write(_)) | None => {}
        }
        if let Some(route) = sharing {
            bail!(
                "{} still gives the new version traffic; apply your own route again",
                route.name
            );
        }
        self.what_routes_cannot_do(survey, report)
            .map(|()| Next::Done)
    }

    fn what_routes_cannot_do(&self, survey: &Withdrawal, report: &mut Report) -> Result<()> {
        if !survey.other_members.is_empty() {
            let abort = |name| format!("tranche abort rollout/{name} --direct {}", report.flags);
            report.manual_steps = survey.other_members.iter().map(abort).collect();
            bail!(
                "the shared routes stay in force, and reach the new pods, while these Rollouts use them: {}",
                survey.other_members.join(", ")
            );
        }
        if let Some(side) = survey.stable_sides.iter().find(|side| side.new > 0) {
            report.manual_steps = self.ways_past_new_pods(&side.service, &report.flags);
            bail!(
                "Service {} selects {} of the new pods, so its requests reach them whenever they are ready",
                side.service,
                side.new
            );
        }
        if survey.stable_sides.is_empty() {
            report.manual_steps = self.ways_past_new_pods("SERVICE", &report.flags);
            bail!(
                "no route steers this release, so requests follow the pods, and new ones still get theirs"
            );
        }
        Ok(())
    }

    /// Neither passes through admission.
    fn ways_past_new_pods(&self, service: &str, flags: &str) -> Vec<String> {
        let Some(plan) = self.state.plan.as_deref() else {
            return Vec::new();
        };
        if plan.style == Style::Canary {
            let label = format!("{}={}", names::CANARY_DEPLOYMENT_LABEL, plan.workload.name);
            return vec![format!(
                "kubectl scale deployment --replicas=0 -l {} {flags}",
                quoted(&label)
            )];
        }
        let stable = self
            .state
            .running()
            .and_then(|release| release.stable.as_ref());
        let pin = workloads::shape_of(&plan.workload).zip(stable).map(|(shape, stable)| {
            let label = shape.revision_label();
            let patch = serde_json::json!({"spec": {"selector": {label: stable.pod_hash}}});
            vec![
                format!("kubectl patch service {} --type=merge -p {} {flags}", quoted(service), quoted(&patch.to_string())),
                format!("do that only if the stable pods can take the load, and take {label} out of the selector again before the next release"),
            ]
        });
        pin.unwrap_or_default()
    }

    fn describe(&self, survey: &Withdrawal, report: &mut Report) {
        let clear = (survey.routes.iter()).filter(|route| route.next.is_ok() && !route.has_share);
        report.confirmed = clear.map(|route| route.name.clone()).collect();
        (report.cautions, report.left) = (Vec::new(), Vec::new());
        let (Some(plan), Some(_)) = (self.state.plan.as_deref(), self.state.running()) else {
            return;
        };
        for side in &survey.stable_sides {
            let (service, old) = (&side.service, side.ready_old);
            report.cautions.extend((side.wanted.filter(|wanted| old < *wanted)).map(|wanted| {
                format!("the stable side is short of pods: Service {service} has {old} of {wanted} ready")
            }));
        }
        let status = &self.rollout["status"];
        let seen = (status["observedGeneration"].as_i64())
            .or(status["tranche"]["observedGeneration"].as_i64());
        if seen != Some(self.rollout.generation()) {
            report.cautions.push("its spec was edited since a daemon last saw it, and only the routes that it names now were looked at".into());
        }
        if self.state.mode.lets_go() {
            report.cautions.push(
                "it is disabled or being deleted, so a daemon may go on to ship the new revision"
                    .into(),
            );
        }
        report.left.push(format!(
            "the new pods of {} {}",
            plan.workload.kind, plan.workload.name
        ));
        if plan.style == Style::Partition {
            report
                .left
                .push("bringing back the stable pods that they replaced".into());
        }
        let routing = plan
            .routing
            .as_ref()
            .filter(|_| plan.style != Style::Primary);
        report
            .left
            .extend(routing.map(|routing| match routing.has_canary_service() {
                true => format!(
                    "Service {}, and the pin on Service {}",
                    routing.canary_service, routing.stable_service
                ),
                false => "the subset for the new pods, if there is one".into(),
            }));
    }
}
